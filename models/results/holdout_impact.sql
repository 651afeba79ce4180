select
    comparison,
    {{ holdout.record_field('metric') }},
    {{ holdout.record_field('model') }},
    {{ holdout.record_field('decides_harm', 'boolean') }},
    {{ holdout.metric_fields() }},
    {{ holdout.record_field('by_labels', 'boolean') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'impact'
