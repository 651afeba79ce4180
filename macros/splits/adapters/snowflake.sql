{# Every type converts to a variant, and as_<type>() returns NULL for another type rather than failing to compile. #}
{% macro snowflake__key_text(key) -%}
    {%- set variant = 'to_variant(' ~ key ~ ')' -%}
    {%- set type_name = 'typeof(' ~ variant ~ ')' -%}
    {#- Regex functions may reject text that has a collation, even in a branch that is never taken. -#}
    {%- set text = 'collate(to_varchar(' ~ key ~ "), '')" -%}
    {%- set double = 'as_double(' ~ variant ~ ')' -%}
    {%- set time -%}
        to_varchar(coalesce(
            as_timestamp_ntz({{ variant }}),
            cast(as_date({{ variant }}) as timestamp_ntz),
            cast(convert_timezone('UTC', as_timestamp_tz({{ variant }})) as timestamp_ntz),
            cast(convert_timezone('UTC', as_timestamp_ltz({{ variant }})) as timestamp_ntz)
        ), 'YYYY-MM-DD HH24:MI:SS.FF9')
    {%- endset -%}
    case
        when {{ key }} is null or {{ type_name }} = 'NULL_VALUE' then null
        when {{ type_name }} in ('VARCHAR', 'UUID', 'BOOLEAN') then {{ text }}
        when {{ type_name }} in ('INTEGER', 'DECIMAL') and regexp_like({{ text }}, '-?[0-9]+([.][0-9]+)?')
            then {{ holdout.strip_trailing_zeros(text) }}
        when {{ type_name }} = 'DOUBLE' then case
            when {{ holdout.is_exact_integer(double) }} then to_varchar(cast({{ double }} as bigint))
            else {{ holdout.build_failing_cast(holdout.build_key_error('float', text)) }}
        end
        when {{ type_name }} in ('DATE', 'TIMESTAMP_NTZ', 'TIMESTAMP_TZ', 'TIMESTAMP_LTZ') then case
            when regexp_instr({{ time }}, '^[0-9]{4}-') = 1 and left({{ time }}, 4) <> '0000'
                then {{ holdout.shorten_time_text(time) }}
            else {{ holdout.build_failing_cast(holdout.build_key_error('year', text)) }}
        end
        else {{ holdout.build_failing_cast(holdout.build_key_error('type', type_name)) }}
    end
{%- endmacro %}


{% macro snowflake__md5_prefix(text) -%}
    to_number(upper(left(md5({{ text }}), 15)), '{{ 'X' * 15 }}')
{%- endmacro %}


{# Snowflake's bigint has 38 digits, so the cast checks no range. #}
{% macro snowflake__key_int64(key, text) -%}
    cast(case
        when cast(regexp_substr({{ text }}, {{ holdout.get_integer_pattern() }}) as bigint)
            between {{ -(2 ** 63) }} and {{ 2 ** 63 - 1 }} then {{ text }}
        when {{ key }} is not null then {{ holdout.build_key_error('crc32', 'to_varchar(' ~ key ~ ')') }}
    end as bigint)
{%- endmacro %}


{% macro snowflake__int64_crc32(number) -%}
    {%- set terms = [holdout.get_zero_crc32()] -%}
    {%- for table in holdout.compute_crc32_tables() -%}
        {%- set byte = 'bitand(bitshiftright(' ~ number ~ ', ' ~ 8 * loop.index0 ~ '), 255)' -%}
        {%- do terms.append(holdout.build_text_table_lookup(table, byte)) -%}
    {%- endfor -%}
    {{- holdout.build_nested_calls('bitxor', terms) -}}
{%- endmacro %}
