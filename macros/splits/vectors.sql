{# The test vectors that every engine, and the Python library, must reproduce. #}

{# Return tuples of a key's type, the literal that is cast to that type, and the key's canonical text. #}
{% macro get_key_text_vectors() -%}
    {{- return([
        ('integer', '42', '42'),
        ('integer', '0', '0'),
        ('integer', none, none),
        ('bigint', '-9223372036854775808', '-9223372036854775808'),
        ('bigint', '9223372036854775807', '9223372036854775807'),
        ('decimal38', '12345678901234567890123456789012345670', '12345678901234567890123456789012345670'),
        ('int128', '-170141183460469231731687303715884105727', '-170141183460469231731687303715884105727'),
        ('decimal', '42.00', '42'),
        ('decimal', '100', '100'),
        ('decimal', '0', '0'),
        ('decimal', '-10.50', '-10.5'),
        ('decimal', '0.00000001', '0.00000001'),
        ('decimal', none, none),
        ('fraction', '-0.250', '-0.25'),
        ('double', '42.0', '42'),
        ('double', '-0.0', '0'),
        ('double', '100000000000000', '100000000000000'),
        ('double', none, none),
        ('exact_double', '-9007199254740991', '-9007199254740991'),
        ('float', '16777215', '16777215'),
        ('float', '12345679', '12345679'),
        ('text', '42', '42'),
        ('text', '042.0', '042.0'),
        ('text', '', ''),
        ('text', ' Zoë 日本 🙂 ', ' Zoë 日本 🙂 '),
        ('text', "it's \"a\\b\"\n${env:HOME} --", "it's \"a\\b\"\n${env:HOME} --"),
        ('text', '2024-03-01 00:00:00', '2024-03-01 00:00:00'),
        ('text', none, none),
        ('uuid', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'),
        ('boolean', 'true', 'true'),
        ('boolean', 'false', 'false'),
        ('boolean', none, none),
        ('date', '2024-02-29', '2024-02-29'),
        ('date', '0987-06-05', '0987-06-05'),
        ('date', '9999-12-31', '9999-12-31'),
        ('date', none, none),
        ('timestamp', '2024-02-29 00:00:00', '2024-02-29'),
        ('timestamp', '2024-03-10 02:30:00', '2024-03-10 02:30:00'),
        ('timestamp', '2024-02-29 00:00:00.120', '2024-02-29 00:00:00.12'),
        ('timestamp', '1969-12-31 23:59:59.000001', '1969-12-31 23:59:59.000001'),
        ('timestamp', none, none),
        ('timestamptz', '2024-02-29 05:30:00+05:30', '2024-02-29'),
        ('timestamptz', '2024-11-03 01:30:00-04:00', '2024-11-03 05:30:00'),
        ('timestamptz', '2024-11-03 01:30:00-05:00', '2024-11-03 06:30:00'),
        ('timestamptz', '1969-12-31 23:59:59.500+00:00', '1969-12-31 23:59:59.5'),
        ('timestamptz', none, none),
    ]) -}}
{%- endmacro %}


{# Return tuples of a key's parts, the purpose, the salt and the hash. #}
{% macro get_hash_vectors() -%}
    {{- return([
        ([42], 'split', '', 656953187784993703),
        (['N10156'], 'split', '', 439402959167332414),
        ([42], 'split', 'v2', 1100083533607606455),
        (['a-b', 'c'], 'split', '', 946185069493321724),
        (['Zoë', 7], 'split', '', 58196919854289723),
        ([42], 'fold', '', 181817376784955570),
    ]) -}}
{%- endmacro %}


{# Return tuples of a key's type, the literal that is cast to that type, and zlib's CRC-32 of the key's eight bytes. #}
{% macro get_crc32_vectors() -%}
    {{- return([
        ('bigint', '0', 1696784233),
        ('integer', '42', 227844599),
        ('bigint', '-1', 558161692),
        ('bigint', '81985529216486895', 1144775239),
        ('bigint', '-9223372036854775808', 2291817545),
        ('bigint', '9223372036854775807', 3439090748),
        ('decimal', '42.00', 227844599),
        ('double', '42', 227844599),
        ('text', '42', 227844599),
        ('bigint', none, none),
    ]) -}}
{%- endmacro %}


{# Return the adapter's SQL type for each of the vectors' types. Vectors whose SQL type is none are skipped. #}
{% macro default__vector_types() -%}
    {{- return({
        'integer': 'integer', 'bigint': 'bigint', 'decimal38': 'decimal(38, 0)', 'int128': none,
        'decimal': 'decimal(20, 9)', 'fraction': 'decimal(3, 3)',
        'double': 'double precision', 'exact_double': 'double precision', 'float': 'real',
        'text': 'varchar', 'uuid': 'uuid', 'boolean': 'boolean',
        'date': 'date', 'timestamp': 'timestamp(6)', 'timestamptz': 'timestamp(6) with time zone',
    }) -}}
{%- endmacro %}


{% macro duckdb__vector_types() -%}
    {{- return(dict(holdout.default__vector_types(), int128='hugeint', timestamptz='timestamptz')) -}}
{%- endmacro %}


{% macro postgres__vector_types() -%}
    {{- return(dict(holdout.default__vector_types(), int128='numeric')) -}}
{%- endmacro %}


{% macro spark__vector_types() -%}
    {{- return(dict(holdout.default__vector_types(), double='double', exact_double='double', text='string', uuid=none,
        timestamp='timestamp_ntz', timestamptz='timestamp_ltz')) -}}
{%- endmacro %}


{% macro snowflake__vector_types() -%}
    {{- return(dict(holdout.default__vector_types(), uuid=none, timestamp='timestamp_ntz',
        timestamptz='timestamp_tz')) -}}
{%- endmacro %}


{% macro bigquery__vector_types() -%}
    {{- return(dict(holdout.default__vector_types(), integer='int64', bigint='int64', decimal38='bignumeric',
        int128='bignumeric', decimal='numeric', fraction='numeric', double='float64', exact_double='float64',
        float=none, text='string', uuid=none, boolean='bool', timestamp='datetime', timestamptz='timestamp')) -}}
{%- endmacro %}


{# Redshift cannot cast a boolean to text, and prints a float's sixteenth digit only as an exponent. #}
{% macro redshift__vector_types() -%}
    {{- return(dict(holdout.default__vector_types(), exact_double=none, float=none, uuid=none, boolean=none,
        timestamp='timestamp', timestamptz='timestamptz')) -}}
{%- endmacro %}
