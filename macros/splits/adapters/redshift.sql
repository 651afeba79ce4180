{# dbt falls back from Redshift to PostgreSQL, whose functions Redshift lacks, so every macro is overridden here. #}

{# Redshift has no typeof(). But in a CASE, an untyped literal is coerced to the key's type, and '00010101' then prints
   unchanged for text, as 10101 for a number and as 0001-01-01 for a date. That does not distinguish a float from a
   decimal, so a float's text is its printed digits, and one that prints with an exponent is an error. #}
{% macro redshift__key_text(key) -%}
    {#- The planner must be able to evaluate the probe. Otherwise it evaluates every branch of a constant key. -#}
    {%- set probe = 'cast(case when false then ' ~ key ~ " else '00010101' end as varchar)" -%}
    {%- set text = 'cast(' ~ key ~ ' as varchar(65535))' -%}
    {#- Redshift prints the decimal 0.5 as .5 -#}
    {%- set number = 'regexp_replace(regexp_replace(' ~ text ~ ", '^[.]', '0.'), '^-[.]', '-0.')" -%}
    {%- set utc = 'to_char(cast(' ~ text ~ " as timestamptz) at time zone 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')" -%}
    case
        when {{ key }} is null then null
        when {{ probe }} = '00010101' then {{ text }}
        when {{ probe }} ~ '^10101([.]0*)?$' then case
            when {{ text }} = '-0' then '0'
            when {{ text }} ~ '^-?[0-9.]+$' then {{ holdout.strip_trailing_zeros(number) }}
            else {{ holdout.build_failing_cast(holdout.build_key_error('float', text)) }}
        end
        when {{ probe }} like '0001-01-01%' then case
            when {{ text }} ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9:.]+)?$' then {{ holdout.shorten_time_text(text) }}
            when {{ text }} ~ '^[0-9]{4}-[-0-9 :.+]+$' then {{ holdout.shorten_time_text(utc) }}
            else {{ holdout.build_failing_cast(holdout.build_key_error('year', text)) }}
        end
        else {{ holdout.build_failing_cast(holdout.build_key_error('type', text)) }}
    end
{%- endmacro %}


{% macro redshift__byte_length_text(text) -%}
    {{- return(holdout.default__byte_length_text(text)) -}}
{%- endmacro %}


{% macro redshift__md5_prefix(text) -%}
    strtol(left(md5({{ text }}), 15), 16)
{%- endmacro %}


{% macro redshift__key_int64(key, text) -%}
    cast(case
        when {{ text }} ~ {{ holdout.get_integer_pattern() }} then {{ text }}
        when {{ key }} is not null then {{ holdout.build_key_error('crc32', 'cast(' ~ key ~ ' as varchar)') }}
    end as bigint)
{%- endmacro %}


{% macro redshift__int64_crc32(number) -%}
    ({{ holdout.get_zero_crc32() }}
    {%- for table in holdout.compute_crc32_tables() %}
        # {{ holdout.build_text_table_lookup(table, '(' ~ number ~ ' >> ' ~ 8 * loop.index0 ~ ') & 255') }}
    {%- endfor -%}
    )
{%- endmacro %}
