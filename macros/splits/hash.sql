{# The hash is frozen: any change here moves rows between users' train and test sets. #}

{# Build the SQL for the 60-bit MD5 prefix of `purpose`, `salt` and the key's `parts`. #}
{% macro build_key_hash(purpose, salt, parts) -%}
    {%- set prefix = (purpose | length) ~ ':' ~ purpose ~ holdout.count_utf8_bytes(salt) ~ ':' ~ salt -%}
    {%- set text = holdout.text_literal(prefix) ~ ' || ' ~ holdout.join_key_text(parts) -%}
    {{- return(adapter.dispatch('md5_prefix', 'holdout')(text)) -}}
{%- endmacro %}


{# Build the SQL for the key's position, from 0 to 999,999. #}
{% macro build_key_position(purpose, salt, parts) -%}
    mod({{ holdout.build_key_hash(purpose, salt, parts) }}, {{ holdout.count_positions(1) }})
{%- endmacro %}


{# Return the number of positions that `share` covers. #}
{% macro count_positions(share) -%}
    {{- return(holdout.round_half_even(share * 1000000.0)) -}}
{%- endmacro %}


{# Build the SQL that joins the canonical text of `parts`, prefixing each but the last with its length in bytes.
   `||` returns NULL when any part is NULL, whereas concat() skips a NULL on some engines. #}
{% macro join_key_text(parts) -%}
    {%- set pieces = [] -%}
    {%- for part in parts -%}
        {%- set text = holdout.key_text(part) -%}
        {%- if not loop.last -%}
            {%- set byte_length = adapter.dispatch('byte_length_text', 'holdout')(text) -%}
            {%- do pieces.extend([byte_length, "':'"]) -%}
        {%- endif -%}
        {%- do pieces.append(text) -%}
    {%- endfor -%}
    {{- return(pieces | join(' || ')) -}}
{%- endmacro %}


{# Build the SQL for the length of `text` in UTF-8 bytes, as text. #}
{% macro default__byte_length_text(text) -%}
    cast(octet_length({{ text }}) as varchar)
{%- endmacro %}
