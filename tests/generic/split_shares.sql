{# Select the splits that are invalid, or whose share of the keys differs significantly from the expected share. #}
{% test split_shares(model, key, split_column='split', test=0.2, validation=0) %}

{%- set rows = holdout.build_split_rows('split_shares', model, key, split_column) %}
{%- do holdout.check_split_shares('split_shares', test, validation) %}
{%- set total_positions = holdout.count_positions(1) %}
{%- set position_counts = {'test': holdout.count_positions(test), 'validation': holdout.count_positions(validation)} %}
{%- do position_counts.update(train=total_positions - position_counts.test - position_counts.validation) %}
{%- set expected_positions -%}
    case split {% for name, count in position_counts.items() %}when '{{ name }}' then {{ count }} {% endfor %}end
{%- endset %}

with assigned as ({{ rows.query }}),

memberships as (
    select distinct {{ rows.key_columns }}, has_key, split from assigned
),

{# The extra rows give a split with no keys its count of 0. -#}
partial_counts as (
    select split, has_key, count(*) as key_count from memberships group by split, has_key
    {%- for name in position_counts %}
    union all select '{{ name }}', true, 0
    {%- endfor %}
),

counts as (
    select
        split,
        has_key,
        sum(key_count) as key_count,
        sum(sum(key_count)) over () as total_keys,
        {{ holdout.cast_to_double(expected_positions) }} / {{ total_positions }} as expected_share
    from partial_counts
    group by split, has_key
),

shares as (
    select counts.*, {{ holdout.cast_to_double('key_count') }} / nullif(total_keys, 0) as actual_share from counts
),

checked as (
    select
        split,
        key_count,
        total_keys,
        actual_share,
        expected_share,
        case
            when not has_key then 'Some rows have a NULL key. Filter them out, or give them a key.'
            when split is null then 'These keys have a NULL split.'
            when expected_share is null then 'This split is not train, validation or test.'
            when expected_share = 0 and key_count > 0 then 'This split should be empty.'
            when {{ holdout.build_chernoff_exponent('total_keys', 'actual_share', 'expected_share') }}
                > {{ holdout.build_exponent_threshold(position_counts | length) }}
                then case
                    when actual_share > expected_share then 'This split has more keys than chance can explain.'
                    else 'This split has fewer keys than chance can explain.'
                end
        end as problem
    from shares
    where total_keys > 0
)

select * from checked where problem is not null

{% endtest %}
