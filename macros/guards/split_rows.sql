{# Validate the argument `name`, and return it as a parenthesised SQL expression. An error suggests `example`. #}
{% macro validate_expression(caller_name, name, expression, example) -%}
    {%- if expression is not string or not expression.strip() -%}
        {%- do holdout.raise_argument_error(caller_name, name ~ ' must be a column or a SQL expression', expression,
            "Write it in quotes, such as '" ~ example ~ "'.") -%}
    {%- endif -%}
    {{- return('(' ~ expression ~ ')') -}}
{%- endmacro %}


{# Validate `split_column`, and build the SQL that casts it to text. #}
{% macro build_split_text(caller_name, split_column) -%}
    {%- set expression = holdout.validate_expression(caller_name, 'split_column', split_column, 'split') -%}
    cast({{ expression }} as {{ dbt.type_string() }})
{%- endmacro %}


{# Return the SQL literal that split_by_time assigns to a row that belongs to no split. #}
{% macro get_unused_label() -%}
    'unused'
{%- endmacro %}


{# Build the input of the generic tests, as a dict of SQL fragments:

     query          selects the key's parts, then has_key, split and, if `label` is given, label
     key_columns    the names of the key's parts in that query
     key_partition  the key in a PARTITION BY clause

   `relation` gets no alias, since under `where` or --empty dbt renders it as a subquery that already has one. #}
{% macro build_split_rows(caller_name, relation, key, split_column, label=none) %}
    {% set parts = holdout.validate_key(caller_name, key) %}
    {% set column_names = [] %}
    {% set query %}
        select
            {%- for part in parts %}
            {%- do column_names.append('key_' ~ loop.index) %}
            {{ part }} as {{ column_names[-1] }},
            {%- endfor %}
            ({{ parts | join(' is not null and ') }} is not null) as has_key,
            {{ holdout.build_split_text(caller_name, split_column) }} as split
            {{- ', ' ~ label ~ ' as label' if label }}
        from {{ relation }}
    {% endset %}
    {% set key_columns = column_names | join(', ') %}
    {% set key_partition = adapter.dispatch('key_partition', 'holdout')(key_columns) %}
    {% do return({'query': query, 'key_columns': key_columns, 'key_partition': key_partition}) %}
{% endmacro %}


{# Build the PARTITION BY expressions for `key_columns`. #}
{% macro default__key_partition(key_columns) -%}
    {{ key_columns }}
{%- endmacro %}


{# BigQuery groups by a FLOAT64, but does not partition by one. #}
{% macro bigquery__key_partition(key_columns) -%}
    to_json_string(struct({{ key_columns }}))
{%- endmacro %}
