"""Macros that make a DuckDB project render the SQL of warehouses that the tests cannot reach."""

# Each adapter, and the adapter that dbt's dispatch falls back to from it.
PARENT_ADAPTERS = {"snowflake": None, "bigquery": None, "redshift": "postgres", "databricks": "spark", "trino": None}
DIALECTS = list(PARENT_ADAPTERS)

SPLIT_MACROS = [
    "key_text",
    "byte_length_text",
    "md5_prefix",
    "split_label",
    "key_int64",
    "int64_crc32",
    "text_literal",
    "quote_name",
    "vector_types",
]
GUARD_MACROS = ["type_double", "epoch_seconds", "key_partition", "ledger_text"]

# Functions in each warehouse's manual for which sqlglot has no expression class.
ANONYMOUS_FUNCTIONS = {
    "snowflake": {"as_date", "as_double", "as_timestamp_ltz", "as_timestamp_ntz", "as_timestamp_tz", "octet_length"},
    "bigquery": {"error"},
    "redshift": {"octet_length"},
    "databricks": {"crc32", "conv", "format_number", "octet_length", "raise_error"},
    "trino": {"crc32", "to_big_endian_64"},
}

# A model calls select_dialect() first. With `key_is_text`, key_text returns the key unchanged.
DISPATCH_MACROS = """
{% macro select_dialect(dialect, key_is_text) -%}
    {%- do model.update(dialect=dialect, key_is_text=key_is_text) -%}
{%- endmacro %}

{% macro dispatch_to_dialect(name, arguments) %}
    {% if name == 'key_text' and model.key_is_text %}{{ return(arguments[0]) }}{% endif %}
    {% set prefixes = [model.dialect, PARENT_ADAPTERS[model.dialect], 'default'] %}
    {% for prefix in prefixes if prefix ~ '__' ~ name in holdout %}
        {{ return(holdout[prefix ~ '__' ~ name](*arguments)) }}
    {% endfor %}
{% endmacro %}
""".replace("PARENT_ADAPTERS", repr(PARENT_ADAPTERS))


def build_dialect_overrides(macro_names):
    """Build macros that redirect DuckDB's implementation of each of `macro_names` to that of the selected dialect."""
    overrides = [
        f"{{% macro duckdb__{name}() %}}{{{{ return(dispatch_to_dialect('{name}', varargs)) }}}}{{% endmacro %}}"
        for name in macro_names
    ]
    return "\n".join([DISPATCH_MACROS, *overrides])
