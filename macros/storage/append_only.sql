{# Make the model append those rows of the call block's query whose `unique_by` values are not yet stored. #}
{% macro append_only(unique_by, format_version, added_columns=[]) -%}
    {%- if caller is not defined -%}
        {%- do exceptions.raise_compiler_error(
            "holdout.append_only: it wraps the model's query, got none. "
            ~ "Write {% call holdout.append_only(unique_by, format_version) %} select ... {% endcall %}."
        ) -%}
    {%- endif -%}
    {%- do config(holdout.get_append_only_config()) -%}
    {%- set is_rewrite = execute and holdout.should_rewrite_stored_rows() -%}
    {%- set stored_table = holdout.get_stored_table() -%}
    {%- set new_rows -%}
        select cast({{ format_version }} as {{ dbt.type_int() }}) as format_version, model_rows.* from (
            {{ caller() }}
        ) as model_rows
    {%- endset -%}

    {%- if stored_table -%}
        {%- set column_list = holdout.list_stored_columns(stored_table, added_columns) -%}
        {%- do holdout.check_stored_format(stored_table, format_version) -%}
        {%- set unique_columns = [unique_by] if unique_by is string else unique_by -%}
        select {{ column_list }}
        from ({{ new_rows }}) as new_rows
        where not exists (
            select 1 from {{ stored_table }} as stored_rows
            where {% for column in unique_columns -%}
                {{ 'and ' if not loop.first }}stored_rows.{{ column }} = new_rows.{{ column }}
            {% endfor -%}
        )
        {#- Even with no rows, this branch keeps the stored types, so that on_schema_change narrows none. #}
        union all
        select {{ column_list }} from {{ stored_table }} {{ '' if is_rewrite else 'where false' }}
    {%- else -%}
        {{ new_rows }}
    {%- endif -%}
{%- endmacro %}
