select
    comparison,
    {{ holdout.record_field('period', 'date') }},
    {{ holdout.record_field('segment') }},
    {{ holdout.record_field('feature') }},
    {{ holdout.record_field('drift', 'double') }},
    {{ holdout.record_field('usual_drift', 'double') }},
    {{ holdout.record_field('is_unusual', 'boolean') }},
    {{ holdout.record_field('null_share', 'double') }},
    {{ holdout.record_field('train_null_share', 'double') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'period_features'
