{# Canonical key text. Each engine's rules are in adapters/; docs/splits.md defines the result. #}

{# Build the SQL for the canonical text of one `part` of a key. #}
{% macro key_text(part) -%}
    {{- return(adapter.dispatch('key_text', 'holdout')(part) | trim) -}}
{%- endmacro %}


{# Raise an error, since standard SQL cannot determine a key's type. #}
{% macro default__key_text(key) -%}
    {%- do exceptions.raise_compiler_error(
        "holdout: keys can be hashed on DuckDB, PostgreSQL, Spark, Databricks, Snowflake, BigQuery, Redshift "
        ~ "and Trino, but this target is " ~ target.type ~ ". The package's docs/warehouses.md shows how to add one."
    ) -%}
{%- endmacro %}


{# Build the SQL for the error message of a key that has no canonical text. `value` is a SQL expression of type text. #}
{% macro build_key_error(error_kind, value) -%}
    {%- set rule, fix = {
        'float': ('a floating-point key must be whole and below 2^53 (2^24 in single precision)',
                  'Cast it to a decimal or to text.'),
        'year': ('a date or timestamp key must lie in the years 1 to 9999', 'Cast it to text.'),
        'type': ('a key must be a number, text, UUID, boolean, date or timestamp', 'Cast it to one of these.'),
        'crc32': ('the crc32 method needs an integer key that fits 64 bits', 'Use the default method, md5.'),
    }[error_kind] -%}
    'holdout: {{ rule }}, got ' || {{ value }} || '. {{ fix }}'
{%- endmacro %}


{# Build the SQL that raises `message` at run time, by a cast whose error quotes its input. #}
{% macro build_failing_cast(message) -%}
    cast(cast({{ message }} as int) as varchar)
{%- endmacro %}


{# Build the SQL that removes the trailing zeros of a fraction in `text`, and then a trailing decimal point. #}
{% macro strip_trailing_zeros(text) -%}
    case when {{ text }} like '%.%' then regexp_replace({{ text }}, '[.]?0+$', '') else {{ text }} end
{%- endmacro %}


{# Build the SQL that converts 'YYYY-MM-DD[ HH:MM:SS[.FFF]]' to canonical text. #}
{% macro shorten_time_text(text) -%}
    regexp_replace({{ holdout.strip_trailing_zeros(text) }}, ' 00:00:00$', '')
{%- endmacro %}


{# Build the SQL condition that `double` is an integer below 2^53, or below 2^24 where `is_single_precision` holds.
   From that magnitude up, adjacent integers share one float, so an id may already have lost its last digits. #}
{% macro is_exact_integer(double, is_single_precision=none) -%}
    {{ double }} = floor({{ double }}) and abs({{ double }}) < {% if is_single_precision -%}
        case when {{ is_single_precision }} then {{ 2 ** 24 }} else {{ 2 ** 53 }} end
    {%- else -%}
        {{ 2 ** 53 }}
    {%- endif -%}
{%- endmacro %}
