-- dbt parses even a disabled model, and a user's warehouse may have no split macros.
{% if project_name == 'holdout' %}
    select
        *,
        lag(temp_max) over (order by date) as forecast,
        {{ holdout.split_by_time('date', cutoff='2015-01-01') }} as split
    from {{ ref('holdout', 'demo_seattle_weather') }}
{% endif %}
