{# Raise the compiler error for an argument of the macro `caller_name` whose `value` violates `rule`. #}
{% macro raise_argument_error(caller_name, rule, value, fix) -%}
    {%- set value_text = 'nothing' if value is undefined else value | pprint -%}
    {%- set message = 'holdout.' ~ caller_name ~ ': ' ~ rule ~ ', got ' ~ value_text ~ '. ' ~ fix -%}
    {%- do exceptions.raise_compiler_error(message) -%}
{%- endmacro %}


{# Validate `key`, and return its parts as a list of parenthesised SQL expressions. #}
{% macro validate_key(caller_name, key) -%}
    {#- A key that a query supplies is empty until dbt has finished parsing. -#}
    {%- if not execute and key in ('', []) -%}
        {{- return(['(null)']) -}}
    {%- endif -%}
    {%- set is_list = key is defined and key is iterable and key is not string and key is not mapping -%}
    {%- set parts = key | list if is_list else [key] -%}
    {%- set expressions = [] -%}
    {%- for part in parts if (part is string and part.strip()) or part is integer -%}
        {%- do expressions.append('(' ~ part ~ ')') -%}
    {%- endfor -%}
    {%- if not parts or expressions | length < parts | length -%}
        {%- do holdout.raise_argument_error(caller_name, 'key must be a SQL expression or a list of them', key,
            "Write it in quotes, such as 'customer_id' or ['shop_id', 'customer_id'].") -%}
    {%- endif -%}
    {{- return(expressions) -}}
{%- endmacro %}


{# Validate `salt`, and return it as text. An integer is accepted, since YAML parses `salt: 2024` as one. #}
{% macro validate_salt(caller_name, salt) -%}
    {%- if salt is not string and salt is not integer -%}
        {%- do holdout.raise_argument_error(caller_name, 'salt must be text', salt,
            "Write it in quotes, such as salt='v2'.") -%}
    {%- endif -%}
    {{- return(salt | string) -}}
{%- endmacro %}


{# Raise an error unless the argument `name` is a number from 0 to 1. #}
{% macro check_share(caller_name, name, share) -%}
    {%- if share is not number or share is boolean -%}
        {%- do holdout.raise_argument_error(caller_name, name ~ ' must be a number between 0 and 1', share,
            'For 20%, write 0.2, without quotes.') -%}
    {%- elif not holdout.is_between(share, 0, 1) -%}
        {%- set percent = share if share > 1 and share <= 100 else 20 -%}
        {%- do holdout.raise_argument_error(caller_name, name ~ ' must be between 0 and 1', share,
            'For ' ~ percent ~ '%, write ' ~ (percent / 100) | round(8) ~ '.') -%}
    {%- endif -%}
{%- endmacro %}


{# Raise an error unless `test` and `validation` are shares whose sum is at most 1. #}
{% macro check_split_shares(caller_name, test, validation) -%}
    {%- do holdout.check_share(caller_name, 'test', test) -%}
    {%- do holdout.check_share(caller_name, 'validation', validation) -%}
    {%- if holdout.count_positions(test) + holdout.count_positions(validation) > holdout.count_positions(1) -%}
        {%- do holdout.raise_argument_error(caller_name, 'test and validation must add up to at most 1',
            [test, validation], 'Lower one of them.') -%}
    {%- endif -%}
{%- endmacro %}


{# Raise an error unless the argument `name` is an integer from `minimum` to 2^60, the number of hash values. #}
{% macro check_count(caller_name, name, count, minimum) -%}
    {%- if count is not integer or not holdout.is_between(count, minimum, 2 ** 60) -%}
        {%- set rule = name ~ ' must be a whole number from ' ~ minimum ~ ' to 2^60' -%}
        {%- do holdout.raise_argument_error(caller_name, rule, count, 'Write, for example, ' ~ name ~ '=10.') -%}
    {%- endif -%}
{%- endmacro %}


{# Raise an error unless `method` exists, and supports `salt` and this number of key `parts`. #}
{% macro check_method(caller_name, method, parts, salt) -%}
    {%- if method not in ('md5', 'crc32') -%}
        {%- do holdout.raise_argument_error(caller_name, "method must be 'md5' or 'crc32'", method,
            'Leave it out to use md5.') -%}
    {%- elif method == 'crc32' and parts | length > 1 -%}
        {%- do holdout.raise_argument_error(caller_name, "method='crc32' takes one key column", parts | length,
            'Use the default method, md5.') -%}
    {%- elif method == 'crc32' and salt -%}
        {%- do holdout.raise_argument_error(caller_name, "method='crc32' takes no salt", salt,
            'Use the default method, md5.') -%}
    {%- endif -%}
{%- endmacro %}
