{# PostgreSQL type-checks every branch against the key's type, and evaluates a constant branch at planning time even
   if it is never taken. concat() and to_jsonb() accept any type and are evaluated at run time. coalesce() converts a
   domain to its base type, and an untyped literal to text. #}
{% macro postgres__key_text(key) -%}
    {%- set value = 'coalesce(' ~ key ~ ', null)' -%}
    {%- set type_oid = 'cast(pg_typeof(' ~ value ~ ') as oid)' -%}
    {%- set text = 'concat(' ~ key ~ ')' -%}
    {%- set double = 'cast(' ~ text ~ ' as float8)' -%}
    {#- JSON formats times as ISO 8601, regardless of the session's DateStyle. -#}
    {%- set iso = '(to_jsonb(' ~ value ~ ") #>> '{}')" -%}
    {%- set utc_iso = '(to_jsonb(cast(' ~ iso ~ " as timestamptz) at time zone 'UTC') #>> '{}')" -%}
    case
        when {{ key }} is null then null
        when {{ holdout.is_postgres_type(value, 'int2 int4 int8 text varchar bpchar uuid bool') }}
            then cast({{ key }} as text)
        when {{ holdout.is_postgres_type(value, 'numeric') }} then case
            when {{ text }} ~ '^-?[0-9]' then {{ holdout.strip_trailing_zeros(text) }}
            else {{ holdout.build_failing_cast(holdout.build_key_error('type', text)) }}
        end
        when {{ holdout.is_postgres_type(value, 'float4 float8') }} then case
            when cast(current_setting('extra_float_digits') as int) < 1 then {{ holdout.build_failing_cast(
                "concat('holdout: extra_float_digits below 1 drops digits of a floating-point key. Set it to 1.')"
            ) }}
            when {{ holdout.is_exact_integer(double, holdout.is_postgres_type(value, 'float4')) }}
                then cast(cast({{ double }} as bigint) as text)
            else {{ holdout.build_failing_cast(holdout.build_key_error('float', text)) }}
        end
        when {{ holdout.is_postgres_type(value, 'date timestamp') }} then {{ holdout.build_postgres_time_text(iso) }}
        when {{ holdout.is_postgres_type(value, 'timestamptz') }} then {{ holdout.build_postgres_time_text(utc_iso) }}
        {#- Enums, and text types from extensions, such as citext. #}
        when {{ type_oid }} in (select pg_type.oid from pg_catalog.pg_type where pg_type.typcategory in ('E', 'S'))
            then cast({{ key }} as text)
        else {{ holdout.build_failing_cast(holdout.build_key_error('type', 'concat(pg_typeof(' ~ value ~ '))')) }}
    end
{%- endmacro %}


{# Build the SQL condition that the type of `value` is one of the space-separated `type_names`. #}
{% macro is_postgres_type(value, type_names) -%}
    pg_typeof({{ value }}) = any(cast('{ {{- type_names.split() | join(',') -}} }' as regtype[]))
{%- endmacro %}


{# Build the SQL that converts the ISO 8601 text `iso` to canonical text. #}
{% macro build_postgres_time_text(iso) -%}
    case
        when {{ iso }} ~ '^[0-9]{4}-[-0-9T:.]*$' then replace(regexp_replace({{ iso }}, 'T00:00:00$', ''), 'T', ' ')
        else {{ holdout.build_failing_cast(holdout.build_key_error('year', iso)) }}
    end
{%- endmacro %}


{# octet_length() of text counts bytes in the database's encoding, which need not be UTF-8. #}
{% macro postgres__byte_length_text(text) -%}
    cast(octet_length(convert_to({{ text }}, 'UTF8')) as text)
{%- endmacro %}


{% macro postgres__md5_prefix(text) -%}
    cast(cast('x' || left(md5(convert_to({{ text }}, 'UTF8')), 15) as bit(60)) as bigint)
{%- endmacro %}


{# Regular expressions do not support a case-insensitive collation, so the text is collated as "C". #}
{% macro postgres__key_int64(key, text) -%}
    cast(case
        when {{ key }} is null then null
        when {{ holdout.is_postgres_type('coalesce(' ~ key ~ ', null)', 'int2 int4 int8') }}
            then cast({{ key }} as text)
        else coalesce(
            substring(({{ text }}) collate "C" from {{ holdout.get_integer_pattern() }}),
            {{ holdout.build_failing_cast(holdout.build_key_error('crc32', 'concat(' ~ key ~ ')')) }}
        )
    end as bigint)
{%- endmacro %}


{% macro postgres__int64_crc32(number) -%}
    ({{ holdout.get_zero_crc32() }}
    {%- for table in holdout.compute_crc32_tables() %}
        # (cast('{ {{- table | join(',') -}} }' as bigint[]))[1 + (({{ number }} >> {{ 8 * loop.index0 }}) & 255)]
    {%- endfor -%}
    )
{%- endmacro %}
