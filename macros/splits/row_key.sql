{# Build the SQL for the text in holdout_scores.row_key: the canonical text of `key`, or else a digest of the row. #}
{% macro row_key(key=none, alias=none) -%}
    {%- if alias is not none and (alias is not string or not alias.strip()) -%}
        {%- do holdout.raise_argument_error('row_key', 'alias must name a relation in the FROM clause', alias,
            "Write it in quotes, such as alias='customers'.") -%}
    {%- endif -%}
    {%- if key is none -%}
        {{- return(adapter.dispatch('row_digest', 'holdout')(alias) | trim) -}}
    {%- endif -%}
    {%- if alias is not none -%}
        {%- do holdout.raise_argument_error('row_key', 'alias is only for rows without a key', alias,
            "Qualify the key itself, such as '" ~ alias ~ ".id'.") -%}
    {%- endif -%}
    {%- set parts = holdout.validate_key('row_key', key) -%}
    ({{ holdout.join_key_text(parts) }})
{%- endmacro %}


{# Raise an error, since standard SQL cannot hash a whole row. #}
{% macro default__row_digest(alias) -%}
    {%- do exceptions.raise_compiler_error(
        "holdout.row_key: a row without a key can be identified only on DuckDB, Spark and Databricks, "
        ~ "but this target is " ~ target.type ~ ". Pass a key, such as holdout.row_key('id')."
    ) -%}
{%- endmacro %}
