"""Loads tables as earlier releases stored them, from fixtures/. The fixtures and their schemas must never change."""

import csv

from dbt_project import REPOSITORY_ROOT

HISTORY_FORMAT_1_SCHEMA = """
    format_version integer, run_id string, run_at timestamp, comparison string, verdict string,
    auc double, auc_low double, auc_high double, p_value double, top_feature string,
    train_rows bigint, test_rows bigint, shared_rows bigint, effective_train_rows bigint,
    message string, leading_features string, settings string, package_version string
"""
SCHEMAS = {
    "history_format_1": HISTORY_FORMAT_1_SCHEMA,
    "history_format_2": f"{HISTORY_FORMAT_1_SCHEMA}, harm string, period date",
    "ledger_format_1": """
        format_version integer, edition integer, row_key string, split string, key_expression string,
        recorded_at string, invocation_id string
    """,
}


def load_fixture_table(project, fixture_name, table_name):
    """Replace a table with a fixture's rows, using SQL that both DuckDB and Spark run."""
    type_by_column = dict(definition.split() for definition in SCHEMAS[fixture_name].split(","))
    path = REPOSITORY_ROOT / "tests/python/fixtures" / f"{fixture_name}.csv"
    with path.open(encoding="utf-8", newline="") as file:
        _header, *rows = csv.reader(file)
    values = ", ".join(build_row_literal(row, type_by_column.values()) for row in rows)
    column_names = ", ".join(type_by_column)
    project.query(f"drop table if exists {table_name}")
    project.query(f"create table {table_name} as select * from (values {values}) as stored ({column_names})")


def build_row_literal(row, type_names):
    """Build one row of a `values` clause, with each field cast to its type."""
    casts = [f"cast({quote_literal(text)} as {type_name})" for text, type_name in zip(row, type_names, strict=True)]
    return f"({', '.join(casts)})"


def quote_literal(text):
    """Quote `text`, or return `null` if it is empty. The engines escape quotes differently, so `chr` writes them."""
    if not text:
        return "null"
    escaped = text.replace("'", "' || chr(39) || '")
    return f"'{escaped}'"
