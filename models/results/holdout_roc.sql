select
    comparison,
    {{ holdout.record_field('fold', 'int') }},
    {{ holdout.record_field('false_positive_rate', 'double') }},
    {{ holdout.record_field('true_positive_rate', 'double') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'roc'
