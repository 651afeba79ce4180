select
    comparison,
    {{ holdout.record_field('period', 'date') }},
    {{ holdout.record_field('segment') }},
    {{ holdout.record_field('rows', 'bigint') }},
    {{ holdout.record_field('status') }},
    {{ holdout.record_field('verdict') }},
    {{ holdout.record_field('message') }},
    {{ holdout.record_field('harm') }},
    {{ holdout.record_field('auc', 'double') }},
    {{ holdout.record_field('usual_auc', 'double') }},
    {{ holdout.record_field('usual_auc_low', 'double') }},
    {{ holdout.record_field('usual_auc_high', 'double') }},
    {{ holdout.record_field('top_feature') }},
    {{ holdout.record_field('metric') }},
    {{ holdout.metric_fields() }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'periods'
