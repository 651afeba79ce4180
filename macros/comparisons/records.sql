{# Select the field `name` from the JSON payload of a record in holdout_results, as a column of that name. #}
{% macro record_field(name, type='string') -%}
    {#- ROWS is a reserved word on some engines. -#}
    {%- set quoted_name = holdout.quote_name(name | upper if target.type == 'snowflake' else name) -%}
    {{ holdout.record_value(name, type) }} as {{ quoted_name if name == 'rows' else name }}
{%- endmacro %}


{# Return the SQL for the field `name`, cast to string, int, bigint, double, boolean, date or timestamp. #}
{% macro record_value(name, type) -%}
    {{- return(adapter.dispatch('record_value', 'holdout')(name, type)) -}}
{%- endmacro %}


{% macro default__record_value(name, type) -%}
    cast(json_extract_string(payload, '$.{{ name }}') as {{ type }})
{%- endmacro %}


{# Timestamps are stored in UTC, and Spark would otherwise parse them in the session's time zone. #}
{% macro spark__record_value(name, type) -%}
    cast(get_json_object(payload, '$.{{ name }}'){{ " || 'Z'" if type == 'timestamp' }} as {{ type }})
{%- endmacro %}


{# PostgreSQL cannot extract any field from JSON that contains an escaped NUL character. #}
{% macro postgres__record_value(name, type) -%}
    {%- set json = "cast(replace(payload, chr(92) || 'u0000', chr(92) || 'ufffd') as json)" -%}
    {%- set sql_type = {'string': 'text', 'double': 'double precision'}.get(type, type) -%}
    cast({{ json }} ->> '{{ name }}' as {{ sql_type }})
{%- endmacro %}


{% macro trino__record_value(name, type) -%}
    {%- set sql_type = {'string': 'varchar', 'timestamp': 'timestamp(6)'}.get(type, type) -%}
    cast(json_extract_scalar(payload, '$.{{ name }}') as {{ sql_type }})
{%- endmacro %}


{% macro snowflake__record_value(name, type) -%}
    cast(parse_json(payload):"{{ name }}" as {{ 'timestamp_ntz' if type == 'timestamp' else type }})
{%- endmacro %}


{# Select the columns that holdout_summary and holdout_history share. #}
{% macro summary_fields() -%}
    {{ holdout.record_field('verdict') }},
    {{ holdout.record_field('auc', 'double') }},
    {{ holdout.record_field('auc_low', 'double') }},
    {{ holdout.record_field('auc_high', 'double') }},
    {{ holdout.record_field('p_value', 'double') }},
    {{ holdout.record_field('top_feature') }},
    {{ holdout.record_field('train_rows', 'bigint') }},
    {{ holdout.record_field('test_rows', 'bigint') }},
    {{ holdout.record_field('shared_rows', 'bigint') }},
    {{ holdout.record_field('effective_train_rows', 'bigint') }},
    {{ holdout.record_field('message') }}
{%- endmacro %}


{# Select the columns that holdout_impact and holdout_periods share. #}
{% macro metric_fields() -%}
    {{ holdout.record_field('train_value', 'double') }},
    {{ holdout.record_field('expected_value', 'double') }},
    {{ holdout.record_field('expected_low', 'double') }},
    {{ holdout.record_field('expected_high', 'double') }},
    {{ holdout.record_field('actual_value', 'double') }},
    {{ holdout.record_field('actual_low', 'double') }},
    {{ holdout.record_field('actual_high', 'double') }},
    {{ holdout.record_field('labelled_rows', 'bigint') }}
{%- endmacro %}
