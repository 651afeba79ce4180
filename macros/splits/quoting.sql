{# Build a SQL string literal for `value`. Control characters are escaped, since dbt may re-indent multi-line SQL. #}
{% macro text_literal(value) -%}
    {{- return(adapter.dispatch('text_literal', 'holdout')(value | string)) -}}
{%- endmacro %}


{# Whether a backslash starts an escape sequence depends on the engine and its settings, so chr(92) replaces it. #}
{% macro default__text_literal(value) -%}
    {{- return(holdout.build_chr_literal(value, '\\\\')) -}}
{%- endmacro %}


{% macro duckdb__text_literal(value) -%}
    {{- return(holdout.build_chr_literal(value, '')) -}}
{%- endmacro %}


{# Spark substitutes ${...} anywhere in a query, even inside quotes. #}
{% macro spark__text_literal(value) -%}
    '{{ holdout.escape_special_characters(value, "\\\\'$") }}'
{%- endmacro %}


{% macro bigquery__text_literal(value) -%}
    '{{ holdout.escape_special_characters(value, "\\\\'") }}'
{%- endmacro %}


{# Quote `name` as a SQL identifier. #}
{% macro quote_name(name) -%}
    {{- return(adapter.dispatch('quote_name', 'holdout')(name | string)) -}}
{%- endmacro %}


{% macro default__quote_name(name) -%}
    "{{ name.replace('"', '""') }}"
{%- endmacro %}


{# A backtick-quoted name cannot escape ${...}, which Spark would substitute, but a string literal can. #}
{% macro spark__quote_name(name) -%}
    {%- set quoted = '`' ~ name.replace('`', '``') ~ '`' -%}
    {{- return('identifier(' ~ holdout.text_literal(quoted) ~ ')' if '${' in name else quoted) -}}
{%- endmacro %}


{% macro bigquery__quote_name(name) -%}
    `{{ holdout.escape_special_characters(name, '\\\\`') }}`
{%- endmacro %}


{# Split `value` into a list that alternates between runs of ordinary characters and single special characters.
   Control characters are always special. `special_characters` adds others, in the syntax of a regex character class. #}
{% macro split_at_special_characters(value, special_characters) -%}
    {%- set pattern = '([\\x00-\\x1f\\x7f\\x85\\u2028\\u2029' ~ special_characters ~ '])' -%}
    {{- return(modules.re.split(pattern, value)) -}}
{%- endmacro %}


{# Build a SQL expression for `value` in which each special character is a call of chr(). #}
{% macro build_chr_literal(value, special_characters) -%}
    {%- set pieces = [] -%}
    {%- for piece in holdout.split_at_special_characters(value, special_characters) -%}
        {%- if loop.index is even -%}
            {%- do pieces.append('chr(' ~ holdout.get_code_point(piece) ~ ')') -%}
        {%- elif piece or not value -%}
            {%- do pieces.append("'" ~ piece.replace("'", "''") ~ "'") -%}
        {%- endif -%}
    {%- endfor -%}
    {{- return(pieces[0] if pieces | length == 1 else '(' ~ pieces | join(' || ') ~ ')') -}}
{%- endmacro %}


{# Replace each special character of `value` with its Unicode escape sequence. #}
{% macro escape_special_characters(value, special_characters) -%}
    {%- for piece in holdout.split_at_special_characters(value, special_characters) -%}
        {%- if loop.index is even -%}
            {{- '\\u' ~ holdout.format_four_hex_digits(holdout.get_code_point(piece)) -}}
        {%- else -%}
            {{- piece -}}
        {%- endif -%}
    {%- endfor -%}
{%- endmacro %}
