-- noqa: disable=RF04
{{ config(post_hook="{{ holdout.store_ephemeral_inputs() }}") }}

{%- set comparisons = holdout.get_comparisons() -%}
{%- do holdout.check_project(comparisons) %}

{# dbt injects ephemeral models after the first WITH, which would otherwise be any in a user's text. -#}
with inputs as (
    select
        0 as position,
        'run' as kind,
        {{ holdout.text_literal(tojson(holdout.build_run_input() if comparisons else none)) }} as payload
    {%- for comparison in comparisons %}
        union all
        select
            {{ loop.index }} as position,
            'comparison' as kind,
            {{ holdout.text_literal(tojson(holdout.build_comparison_input(comparison))) }} as payload
    {%- endfor %}
)

-- Some engines would size each column to these rows, and the post-hook inserts longer ones.
select
    cast(position as int) as position,
    cast(kind as {{ dbt.type_string() }}) as kind,
    cast(payload as {{ dbt.type_string() }}) as payload
from inputs
