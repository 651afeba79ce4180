{# Build a WITH clause that compares the splits in `relation` with `stored_table`, which is none before the first build.

   It defines `current_keys`, with one row for each key, and `problems`. The ledger and its test both use it, so the
   ledger records exactly the builds that pass the test. #}
{% macro build_ledger_audit(relation, stored_table, settings) %}
{%- set text_type = dbt.type_string() %}
{%- set null_text = 'cast(null as ' ~ text_type ~ ')' %}
{%- set edition_advice = 'or accept the new split with edition=' ~ (settings.edition + 1) ~ ' in the ledger model.' %}

with assigned as (
    select
        {{ holdout.row_key(settings.key) }} as row_key,
        {{ holdout.build_split_text('ledger', settings.split_column) }} as label
    from {{ relation }}
),

current_keys as (
    select
        row_key,
        min(nullif(label, {{ holdout.get_unused_label() }})) as split,
        max(nullif(label, {{ holdout.get_unused_label() }})) as max_split,
        count(label) as labelled_row_count
    from assigned
    group by row_key
),

recorded as (
    {%- if stored_table %}
    {#- Concurrent builds can each store the same key. #}
    select row_key, split, key_expression, min(recorded_at) as recorded_at
    from {{ stored_table }}
    where edition = {{ settings.edition }}
    group by row_key, split, key_expression
    {%- else %}
    select row_key, split, {{ null_text }} as key_expression, {{ null_text }} as recorded_at
    from current_keys
    where false
    {%- endif %}
),

compared as (
    select
        current_keys.row_key,
        recorded.split as recorded_split,
        case
            when current_keys.split = current_keys.max_split then current_keys.split
            else current_keys.split || ' and ' || current_keys.max_split
        end as current_split,
        recorded.recorded_at,
        case
            when current_keys.row_key is null and current_keys.split is not null
                then 'Some rows have a split but a NULL key. Filter them out, or give them a key.'
            when current_keys.split <> current_keys.max_split
                then 'This key is in more than one split. Split on this key, not on a finer one.'
            when current_keys.split <> recorded.split
                then 'This key changed side. Restore the salt, shares and key of the split, {{ edition_advice }}'
            when current_keys.labelled_row_count = 0 and recorded.split is not null
                then 'This key now has a NULL split. Restore the split, {{ edition_advice }}'
        end as problem
    from current_keys
    left join recorded on recorded.row_key = current_keys.row_key
),

{# Reformatted keys look like new keys. Growth keeps the old keys and deletion adds none, so both pass this check. -#}
overlap_counts as (
    select
        count(recorded_split) as known_key_count,
        count(coalesce(recorded_split, current_split)) as current_key_count,
        min(case when recorded_split is null and current_split is not null then row_key end) as new_key
    from compared
    where row_key is not null
),

problems as (
    select row_key, recorded_split, current_split, recorded_at, problem from compared where problem is not null

    union all

    select
        {{ null_text }}, {{ null_text }}, {{ null_text }}, min(recorded_at),
        'The ledger was recorded by the key ' || key_expression || ', but its key is now '
            || {{ holdout.build_ledger_key_literal(settings) }} || '. Restore the key, {{ edition_advice }}'
    from recorded
    where key_expression <> {{ holdout.build_ledger_key_literal(settings) }}
    group by key_expression

    union all

    select
        new_key, {{ null_text }}, {{ null_text }}, {{ null_text }},
        'Only ' || cast(known_key_count as {{ text_type }}) || ' of ' || cast(current_key_count as {{ text_type }})
            || ' keys are among the ' || cast(recorded_key_count as {{ text_type }})
            || ' recorded; this is one of the rest. '
            || 'If entities turn over this fast, lower min_overlap. '
            || 'If the key was edited, restore it, {{ edition_advice }}'
    from overlap_counts
    cross join (select count(*) as recorded_key_count from recorded) as ledger_size
    where known_key_count < {{ settings.min_overlap }} * least(current_key_count, recorded_key_count)
)
{% endmacro %}
