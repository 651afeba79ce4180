-- dbt parses even a disabled model, and a user's warehouse may have no split macros.
{% if project_name == 'holdout' %}
    select
        *,
        {{ holdout.split('tailnum', test=0.2, validation=0.1) }} as split
    from {{ ref('holdout', 'demo_planes') }}
{% endif %}
