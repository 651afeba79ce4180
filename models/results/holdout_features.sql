select
    comparison,
    {{ holdout.record_field('feature') }},
    {{ holdout.record_field('status') }},
    {{ holdout.record_field('importance', 'double') }},
    {{ holdout.record_field('solo_auc', 'double') }},
    {{ holdout.record_field('train_null_share', 'double') }},
    {{ holdout.record_field('test_null_share', 'double') }},
    {{ holdout.record_field('finding') }},
    run_id,
    {{ holdout.record_field('relevance', 'double') }}
from {{ ref('holdout', 'holdout_results') }}
where record = 'features'
