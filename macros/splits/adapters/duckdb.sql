{# typeof() is a constant to DuckDB's planner, so only the branch for the key's type reaches execution.
   error() would mark the whole expression as volatile, which prevents its use in PARTITION BY or through an alias. #}
{% macro duckdb__key_text(key) -%}
    {%- set text = 'cast(' ~ key ~ ' as varchar)' -%}
    {%- set double = 'cast(' ~ key ~ ' as double)' -%}
    {%- set utc = 'make_timestamp(epoch_us(cast(' ~ key ~ ' as timestamptz)))' -%}
    {%- set utc_or_infinity = 'if(isinf(cast(' ~ key ~ " as timestamptz)), 'infinity', " ~ utc ~ ')' -%}
    {#- A decimal type with no integer digits prints 0.5 as .5 -#}
    {%- set decimal = "regexp_replace(" ~ text ~ ", '^(-?)\\.', '\\10.')" -%}
    case
        when regexp_full_match(typeof({{ key }}), 'U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|DECIMAL\(\d+,0\)')
            or regexp_full_match(typeof({{ key }}), '(?s)VARCHAR|UUID|BOOLEAN|ENUM\(.*\)') then {{ text }}
        when regexp_full_match(typeof({{ key }}), 'DECIMAL\(\d+,\d+\)')
            then {{ holdout.strip_trailing_zeros(decimal) }}
        when typeof({{ key }}) in ('DOUBLE', 'FLOAT') then case
            when {{ holdout.is_exact_integer(double, 'typeof(' ~ key ~ ") = 'FLOAT'") }}
                then cast(cast({{ double }} as bigint) as varchar)
            when {{ key }} is not null then {{ holdout.build_failing_cast(holdout.build_key_error('float', text)) }}
        end
        when regexp_full_match(typeof({{ key }}), 'DATE|TIMESTAMP(_S|_MS|_NS)?')
            then {{ holdout.build_duckdb_time_text(key) }}
        when typeof({{ key }}) = 'TIMESTAMP WITH TIME ZONE'
            then {{ holdout.build_duckdb_time_text(utc_or_infinity) }}
        when {{ key }} is not null
            then {{ holdout.build_failing_cast(holdout.build_key_error('type', 'typeof(' ~ key ~ ')')) }}
    end
{%- endmacro %}


{# Build the SQL for the canonical text of `time`. DuckDB prints a year outside 1 to 9999 with five digits or "(BC)". #}
{% macro build_duckdb_time_text(time) -%}
    {%- set text = 'cast(' ~ time ~ ' as varchar)' -%}
    case
        when regexp_full_match({{ text }}, '\d{4}-[-\d :.]*') then regexp_replace({{ text }}, ' 00:00:00$', '')
        when {{ time }} is not null then {{ holdout.build_failing_cast(holdout.build_key_error('year', text)) }}
    end
{%- endmacro %}


{% macro duckdb__byte_length_text(text) -%}
    cast(strlen({{ text }}) as varchar)
{%- endmacro %}


{# md5_number() reads the digest as little-endian. Reversing its first eight bytes is faster than parsing hex digits,
   and the lambda lets the digest be referenced eight times but computed once. #}
{% macro duckdb__md5_prefix(text) -%}
    list_transform([cast(md5_number({{ text }}) & {{ 2 ** 64 - 1 }}::uhugeint as ubigint)], lambda digest: cast(
        {%- for byte in range(7) -%}
            {%- set shift = 52 - 16 * byte %}
        ((digest & {{ 255 * 256 ** byte }}::ubigint) {{ '<<' if shift > 0 else '>>' }} {{ shift | abs }}::ubigint) |
        {%- endfor %}
        (digest >> 60::ubigint)
    as bigint))[1]
{%- endmacro %}


{% macro duckdb__key_int64(key, text) -%}
    case
        when regexp_full_match(typeof({{ key }}), 'U?(TINYINT|SMALLINT|INTEGER)|BIGINT') then cast({{ key }} as bigint)
        else cast(coalesce(
            regexp_extract_all({{ text }}, {{ holdout.get_integer_pattern() }})[1],
            {{ holdout.build_key_error('crc32', 'cast(' ~ key ~ ' as varchar)') }}
        ) as bigint)
    end
{%- endmacro %}


{# Each table is one literal rather than 256, to reduce the load on dbt's SQL parser. Referencing `number` only once,
   through a lambda, would double the run time. #}
{% macro duckdb__int64_crc32(number) -%}
    {%- set terms = [holdout.get_zero_crc32()] -%}
    {%- for table in holdout.compute_crc32_tables() -%}
        {%- set byte = '(' ~ number ~ ' >> ' ~ 8 * loop.index0 ~ ') & 255' -%}
        {%- do terms.append("cast('" ~ table ~ "' as bigint[])[1 + (" ~ byte ~ ')]') -%}
    {%- endfor -%}
    {{- holdout.build_nested_calls('xor', terms) -}}
{%- endmacro %}


{# hash() alone gives an empty list the hash of NULL, and a day that of a month. A sort key encodes every value.
   A join condition cannot contain `*`, but it can contain a table alias, which evaluates to the whole row. #}
{% macro duckdb__row_digest(alias) -%}
    {%- set row = alias or 'row(*columns(*))' -%}
    {%- set digest = 'cast(hash(create_sort_key(' ~ row ~ ", 'asc nulls last')) as varchar)" -%}
    {%- if alias is none -%}
        {{ digest }}
    {%- else -%}
        {%- set message = holdout.text_literal(
            'holdout.row_key: alias must not be the name of a column too, got ' ~ alias ~ '. Choose another alias.'
        ) -%}
        if(starts_with(typeof({{ alias }}), 'STRUCT('), {{ digest }}, {{ holdout.build_failing_cast(message) }})
    {%- endif -%}
{%- endmacro %}
