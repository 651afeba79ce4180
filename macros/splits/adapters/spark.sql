{# Databricks inherits the macros in this file. Spark constant-folds typeof(), but first type-checks every branch
   against the key's type, so each branch starts from a string or from JSON, to which any type converts. #}
{% macro spark__key_text(key) -%}
    {%- set text = 'cast(' ~ key ~ ' as string)' -%}
    {%- set double = 'cast(' ~ text ~ ' as double)' -%}
    {#- Outside ANSI mode, a tiny decimal prints as 1E-7. -#}
    {%- set decimal -%}
        if({{ text }} like '%E%', format_number(cast({{ text }} as decimal(38, 38)), 38), {{ text }})
    {%- endset -%}
    {#- A timestamp's string is in the session's zone, and ambiguous when daylight saving time ends. -#}
    {%- set json = holdout.build_spark_json("named_struct('v', " ~ key ~ ")") -%}
    {%- set time = "get_json_object(" ~ json ~ ", '$.v')" -%}
    case
        when typeof({{ key }}) rlike '^((tiny|small|big)?int|boolean|decimal[(][0-9]+,0[)])$'
            or typeof({{ key }}) rlike '^(string|char|varchar)' then {{ text }}
        when typeof({{ key }}) like 'decimal%' then {{ holdout.strip_trailing_zeros(decimal) }}
        when typeof({{ key }}) in ('double', 'float') then case
            when {{ holdout.is_exact_integer(double, 'typeof(' ~ key ~ ") = 'float'") }}
                then cast(cast({{ double }} as bigint) as string)
            when {{ key }} is not null then raise_error({{ holdout.build_key_error('float', text) }})
        end
        when typeof({{ key }}) in ('date', 'timestamp', 'timestamp_ntz') then case
            when {{ time }} rlike '^(?!0000)[0-9]{4}-' then {{ holdout.shorten_time_text(time) }}
            when {{ key }} is not null then raise_error({{ holdout.build_key_error('year', text) }})
        end
        when {{ key }} is not null then raise_error({{ holdout.build_key_error('type', 'typeof(' ~ key ~ ')') }})
    end
{%- endmacro %}


{# Build the SQL that serialises `struct` as JSON, regardless of session settings and with full-precision times. #}
{% macro build_spark_json(struct) -%}
    {%- set time_format = "'yyyy-MM-dd HH:mm:ss.SSSSSSSSS'" -%}
    to_json({{ struct }}, map('timeZone', 'UTC', 'ignoreNullFields', 'true',
        'timestampFormat', {{ time_format }}, 'timestampNTZFormat', {{ time_format }}))
{%- endmacro %}


{% macro spark__md5_prefix(text) -%}
    cast(conv(substr(md5({{ text }}), 1, 15), 16, 10) as bigint)
{%- endmacro %}


{% macro spark__byte_length_text(text) -%}
    cast(octet_length({{ text }}) as string)
{%- endmacro %}


{# Outside ANSI mode, a cast that overflows returns NULL, so the text is checked by a round trip through bigint. #}
{% macro spark__key_int64(key, text) -%}
    case
        when typeof({{ key }}) rlike '^(tiny|small|big)?int$' then cast(cast({{ key }} as string) as bigint)
        when cast(try_cast({{ text }} as bigint) as string) = {{ text }} then cast({{ text }} as bigint)
        when {{ key }} is not null
            then raise_error({{ holdout.build_key_error('crc32', 'cast(' ~ key ~ ' as string)') }})
    end
{%- endmacro %}


{# hex() is big-endian, so reverse its digits and then swap the two digits of each byte. #}
{% macro spark__int64_crc32(number) -%}
    crc32(unhex(regexp_replace(reverse(lpad(hex({{ number }}), 16, '0')), '(.)(.)', '$2$1')))
{%- endmacro %}


{# xxhash64(*) skips NULLs, so that (1, NULL) equals (NULL, 1), and rejects maps. JSON includes each column's name. #}
{% macro spark__row_digest(alias) -%}
    {%- set all_columns = alias ~ '.*' if alias else '*' -%}
    cast(xxhash64({{ holdout.build_spark_json('struct(' ~ all_columns ~ ')') }}) as string)
{%- endmacro %}
