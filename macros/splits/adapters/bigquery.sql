{# BigQuery type-checks every branch against the key's type, so each starts from a string. JSON formats times in UTC. #}
{% macro bigquery__key_text(key) -%}
    {%- set text = 'cast(' ~ key ~ ' as string)' -%}
    {%- set double = 'safe_cast(' ~ text ~ ' as float64)' -%}
    {%- set time = 'replace(trim(to_json_string(' ~ key ~ "), '\"Z'), 'T', ' ')" -%}
    case
        when {{ key }} is null then null
        when typeof({{ key }}) in ('INT64', 'STRING', 'BOOL') then {{ text }}
        when typeof({{ key }}) in ('NUMERIC', 'BIGNUMERIC') then {{ holdout.strip_trailing_zeros(text) }}
        when typeof({{ key }}) = 'FLOAT64' then case
            when {{ holdout.is_exact_integer(double) }} then cast(safe_cast({{ double }} as int64) as string)
            else error({{ holdout.build_key_error('float', text) }})
        end
        when typeof({{ key }}) in ('DATE', 'DATETIME', 'TIMESTAMP') then {{ holdout.shorten_time_text(time) }}
        else error({{ holdout.build_key_error('type', 'typeof(' ~ key ~ ')') }})
    end
{%- endmacro %}


{% macro bigquery__byte_length_text(text) -%}
    cast(byte_length({{ text }}) as string)
{%- endmacro %}


{% macro bigquery__md5_prefix(text) -%}
    cast('0x' || left(to_hex(md5({{ text }})), 15) as int64)
{%- endmacro %}


{% macro bigquery__key_int64(key, text) -%}
    case
        when regexp_contains({{ text }}, {{ holdout.get_integer_pattern() }}) then cast({{ text }} as int64)
        when {{ key }} is not null
            then error({{ holdout.build_key_error('crc32', 'cast(' ~ key ~ ' as string)') }})
    end
{%- endmacro %}


{% macro bigquery__int64_crc32(number) -%}
    ({{ holdout.get_zero_crc32() }}
    {%- for table in holdout.compute_crc32_tables() %}
        ^ {{ table }}[offset(({{ number }} >> {{ 8 * loop.index0 }}) & 255)]
    {%- endfor -%}
    )
{%- endmacro %}
