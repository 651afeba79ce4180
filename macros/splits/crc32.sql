{# Build the SQL for zlib's CRC-32 of a 64-bit integer key's eight little-endian bytes. #}
{% macro build_key_crc32(key) -%}
    {%- set number = adapter.dispatch('key_int64', 'holdout')(key, holdout.key_text(key)) | trim -%}
    {{- return(adapter.dispatch('int64_crc32', 'holdout')(number)) -}}
{%- endmacro %}


{# The macros below serve engines that have no CRC function. CRC is linear: a key's CRC is that of zero, XOR one
   constant for each bit that is set in the key. Jinja has no XOR, so a number is represented as the set of its powers
   of two, and XOR as the symmetric difference. #}

{# Return the CRC-32 of eight zero bytes. #}
{% macro get_zero_crc32() -%}
    {{- return(1696784233) -}}
{%- endmacro %}


{# Return the constant of each of the key's 64 bits, least significant first. #}
{% macro compute_crc32_bit_constants() -%}
    {%- set polynomial = [] -%}
    {%- for exponent in [0, 1, 2, 4, 5, 7, 8, 10, 11, 12, 16, 22, 23, 26] -%}
        {%- do polynomial.append(2 ** (31 - exponent)) -%}
    {%- endfor -%}
    {%- set constants = [set(polynomial)] -%}
    {%- for _ in range(63) -%}
        {%- set shifted = [] -%}
        {%- for power in constants[0] if power > 1 -%}
            {%- do shifted.append(power // 2) -%}
        {%- endfor -%}
        {%- set feedback = polynomial if 1 in constants[0] else [] -%}
        {%- do constants.insert(0, set(shifted).symmetric_difference(feedback)) -%}
    {%- endfor -%}
    {{- return(constants) -}}
{%- endmacro %}


{# Return a lookup table of 256 constants for each of the key's bytes, least significant first. #}
{% macro compute_crc32_tables() -%}
    {%- set tables = [] -%}
    {%- for constants in holdout.compute_crc32_bit_constants() | batch(8) -%}
        {%- set table = [set([])] -%}
        {%- for constant in constants -%}
            {%- for entry in table[:] -%}
                {%- do table.append(entry.symmetric_difference(constant)) -%}
            {%- endfor -%}
        {%- endfor -%}
        {%- do tables.append(table | map('sum') | list) -%}
    {%- endfor -%}
    {{- return(tables) -}}
{%- endmacro %}


{# Build the SQL for `table[byte]` on an engine without typed arrays. The table is a string of ten digits an entry. #}
{% macro build_text_table_lookup(table, byte) -%}
    cast(substring('{% for entry in table %}{{ '%010d' | format(entry) }}{% endfor %}',
        cast(1 + 10 * ({{ byte }}) as int), 10) as bigint)
{%- endmacro %}


{# Build the SQL that reduces `terms` with the two-argument function `function_name`. #}
{% macro build_nested_calls(function_name, terms) -%}
    {%- for term in terms[:-1] -%}
        {{ function_name }}({{ term }},
    {% endfor -%}
    {{ terms[-1] }}{{ ')' * (terms | length - 1) }}
{%- endmacro %}


{# Return the SQL literal of a regular expression for an integer's canonical text. It does not check the range. #}
{% macro get_integer_pattern() -%}
    '^0$|^-?[1-9][0-9]{0,18}$'
{%- endmacro %}
