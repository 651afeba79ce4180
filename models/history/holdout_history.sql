-- Reads holdout_results, not holdout_summary: a failing drift test skips every model downstream of the summary.
{{ config(pre_hook=[
    "{{ holdout.add_column_if_missing('harm', dbt.type_string()) }}",
    "{{ holdout.add_column_if_missing('period', 'date') }}",
]) }}

{% call holdout.append_only(unique_by=['run_id', 'comparison'], format_version=2, added_columns=['harm', 'period']) %}
    select
        run_id,
        {{ holdout.record_field('run_at', 'timestamp') }},
        comparison,
        {{ holdout.summary_fields() }},
        {{ holdout.record_field('leading_features') }},
        {{ holdout.record_field('settings') }},
        {{ holdout.record_field('package_version') }},
        {{ holdout.record_field('harm') }},
        {{ holdout.record_field('period', 'date') }}
    from {{ ref('holdout', 'holdout_results') }}
    where record = 'summary' and {{ holdout.record_value('in_history', 'boolean') }}
{% endcall %}
