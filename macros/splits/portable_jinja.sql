{# dbt 2 has its own Jinja implementation, without Python's methods. These macros behave the same on dbt 1 and 2. #}

{# Round a non-negative `number` as Python's round() does. dbt 2's `round` filter rounds halves up, which moves keys. #}
{% macro round_half_even(number) -%}
    {%- set integer_part = number | int -%}
    {%- set fraction = number - integer_part -%}
    {%- set rounds_up = fraction > 0.5 or (fraction == 0.5 and integer_part is odd) -%}
    {{- return(integer_part + 1 if rounds_up else integer_part) -}}
{%- endmacro %}


{# Return whether minimum <= number <= maximum. dbt 2 parses 0 <= x <= 1 as (0 <= x) <= 1, which is always true. #}
{% macro is_between(number, minimum, maximum) -%}
    {{- return(minimum <= number and number <= maximum) -}}
{%- endmacro %}


{# Return the length of `text` in UTF-8 bytes. `urlencode` writes each byte either as itself or as %XX. #}
{% macro count_utf8_bytes(text) -%}
    {{- return(modules.re.sub('%..', '.', text | urlencode) | length) -}}
{%- endmacro %}


{# Return the Unicode code point of a `character` that `urlencode` escapes. #}
{% macro get_code_point(character) -%}
    {%- set hex_bytes = (character | urlencode).split('%')[1:] -%}
    {#- The number of payload bits in a UTF-8 sequence's leading byte. Each continuation byte has six. -#}
    {%- set leading_bit_count = 7 if hex_bytes | length == 1 else 7 - hex_bytes | length -%}
    {%- set terms = [] -%}
    {%- for hex_byte in hex_bytes -%}
        {%- set bit_count = leading_bit_count if loop.first else 6 -%}
        {%- set payload = (hex_byte | int(base=16)) % (2 ** bit_count) -%}
        {%- do terms.append(payload * (64 ** loop.revindex0)) -%}
    {%- endfor -%}
    {{- return(terms | sum) -}}
{%- endmacro %}


{# Format `number`, from 0 to 65535, as four hexadecimal digits. #}
{% macro format_four_hex_digits(number) -%}
    {%- for divisor in [4096, 256, 16, 1] -%}
        {{ '0123456789abcdef'[number // divisor % 16] }}
    {%- endfor -%}
{%- endmacro %}
