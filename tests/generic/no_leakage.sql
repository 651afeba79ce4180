{# Select the keys that have rows in more than one split, and the rows that have a split but no key. #}
{% test no_leakage(model, key, split_column='split') %}

{%- set rows = holdout.build_split_rows('no_leakage', model, key, split_column) %}

with assigned as ({{ rows.query }}),

memberships as (
    select
        {{ rows.key_columns }},
        has_key,
        split,
        count(*) as row_count,
        count(*) over (partition by {{ rows.key_partition }}) as split_count
    from assigned
    where split <> {{ holdout.get_unused_label() }}
    group by {{ rows.key_columns }}, has_key, split
)

select
    {{ rows.key_columns }},
    split,
    row_count,
    case
        when has_key then 'This key also has rows in another split. Split on this key, not on a finer one.'
        else 'These rows have a split but no key, so they could belong to an entity of any split.'
    end as problem
from memberships
where split_count > 1 or not has_key

{% endtest %}
