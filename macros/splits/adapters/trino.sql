{# Trino type-checks every branch, so each starts from a cast to varchar or from format(), which accept any type. #}
{% macro trino__key_text(key) -%}
    {%- set type_name = 'typeof(' ~ key ~ ')' -%}
    {%- set text = 'cast(' ~ key ~ ' as varchar)' -%}
    {#- A cast to varchar rounds a real to seven digits. -#}
    {%- set digits = "format('%s', " ~ key ~ ')' -%}
    {%- set double = 'try_cast(' ~ digits ~ ' as double)' -%}
    {#- A local time with a zone name is ambiguous when daylight saving time ends. Epoch seconds are not. -#}
    {%- set utc -%}
        (date_format(from_unixtime(cast(format('%ts', {{ key }}) as bigint), 'UTC'), '%Y-%m-%d %H:%i:%s')
            || coalesce(regexp_extract({{ text }}, '[.][0-9]+'), ''))
    {%- endset -%}
    {%- set time = 'if(' ~ type_name ~ " like '%with time zone', " ~ utc ~ ', ' ~ text ~ ')' -%}
    case
        when {{ key }} is null then null
        when regexp_like({{ type_name }}, '^(tinyint|smallint|integer|bigint|boolean|uuid|varchar)') then {{ text }}
        when {{ type_name }} like 'char(%' then regexp_replace({{ text }}, ' +$', '')
        when {{ type_name }} like 'decimal(%' then {{ holdout.strip_trailing_zeros(text) }}
        when {{ type_name }} in ('double', 'real') then case
            when {{ holdout.is_exact_integer(double, type_name ~ " = 'real'") }}
                then cast(cast({{ double }} as bigint) as varchar)
            else {{ holdout.build_failing_cast(holdout.build_key_error('float', digits)) }}
        end
        when {{ type_name }} = 'date' or {{ type_name }} like 'timestamp%' then case
            when regexp_like({{ text }}, '^[0-9]{4}-') and {{ text }} not like '0000%'
                then {{ holdout.shorten_time_text(time) }}
            else {{ holdout.build_failing_cast(holdout.build_key_error('year', text)) }}
        end
        else {{ holdout.build_failing_cast(holdout.build_key_error('type', type_name)) }}
    end
{%- endmacro %}


{% macro trino__byte_length_text(text) -%}
    cast(length(to_utf8({{ text }})) as varchar)
{%- endmacro %}


{% macro trino__md5_prefix(text) -%}
    from_base(substr(to_hex(md5(to_utf8({{ text }}))), 1, 15), 16)
{%- endmacro %}


{% macro trino__key_int64(key, text) -%}
    cast(case
        when regexp_like({{ text }}, {{ holdout.get_integer_pattern() }}) then {{ text }}
        when {{ key }} is not null then {{ holdout.build_key_error('crc32', 'cast(' ~ key ~ ' as varchar)') }}
    end as bigint)
{%- endmacro %}


{% macro trino__int64_crc32(number) -%}
    crc32(reverse(to_big_endian_64({{ number }})))
{%- endmacro %}
