select
    comparison,
    {{ holdout.record_field('fold', 'int') }},
    {{ holdout.record_field('auc', 'double') }},
    {{ holdout.record_field('train_rows', 'bigint') }},
    {{ holdout.record_field('test_rows', 'bigint') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'folds'
