select
    comparison,
    {{ holdout.record_field('problem', 'int') }},
    {{ holdout.record_field('kind') }},
    {{ holdout.record_field('code') }},
    {{ holdout.record_field('feature') }},
    {{ holdout.record_field('severity') }},
    {{ holdout.record_field('finding') }},
    {{ holdout.record_field('action') }},
    {{ holdout.record_field('cost', 'double') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'problems'
