select
    comparison,
    {{ holdout.record_field('segment', 'int') }},
    {{ holdout.record_field('predicate') }},
    {{ holdout.record_field('description') }},
    {{ holdout.record_field('direction') }},
    {{ holdout.record_field('train_share', 'double') }},
    {{ holdout.record_field('test_share', 'double') }},
    {{ holdout.record_field('is_pocket', 'boolean') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'segments'
