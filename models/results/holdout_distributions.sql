select
    comparison,
    {{ holdout.record_field('feature') }},
    {{ holdout.record_field('bin', 'int') }},
    {{ holdout.record_field('label') }},
    {{ holdout.record_field('lowest', 'double') }},
    {{ holdout.record_field('highest', 'double') }},
    {{ holdout.record_field('train_share', 'double') }},
    {{ holdout.record_field('test_share', 'double') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'distributions'
