select
    comparison,
    {{ holdout.summary_fields() }},
    {{ holdout.record_field('fit_train_rows', 'bigint') }},
    {{ holdout.record_field('fit_test_rows', 'bigint') }},
    {{ holdout.record_field('max_auc', 'double') }},
    {{ holdout.record_field('on_drift') }},
    {{ holdout.record_field('run_at', 'timestamp') }},
    run_id,
    {{ holdout.record_field('action') }},
    {{ holdout.record_field('harm') }},
    {{ holdout.record_field('on_harm') }},
    {{ holdout.record_field('period', 'date') }},
    {{ holdout.record_field('since', 'date') }},
    {{ holdout.record_field('train_source') }},
    {{ holdout.record_field('test_source') }}
from {{ ref('holdout', 'holdout_results') }}
where record = 'summary'
