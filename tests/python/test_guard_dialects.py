"""Tests of the guards' SQL for warehouses that the tests cannot reach, as sqlglot parses it in each dialect."""

import pytest
import sqlglot
from dbt_project import Project
from dialect_cases import ANONYMOUS_FUNCTIONS, DIALECTS, GUARD_MACROS, SPLIT_MACROS, build_dialect_overrides
from guard_cases import load_ledger_fixture
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

TEXT_TYPES = {"snowflake": "text", "bigquery": "string", "redshift": "text", "databricks": "string", "trino": "varchar"}
TYPE_STRING_OVERRIDE = (
    f"{{% macro duckdb__type_string() %}}{{{{ return({TEXT_TYPES}[model.dialect]) }}}}{{% endmacro %}}"
)
QUERIES = {
    "ledger": "{{ holdout.ledger(api.Relation.create(identifier='orders'), ['id', 'shop']) }}",
    "no_leakage": "{{ holdout.test_no_leakage('orders', ['id', 'shop']) }}",
    "split_shares": "{{ holdout.test_split_shares('orders', 'id', validation=0.1) }}",
    "split_balance": "{{ holdout.test_split_balance('orders', 'churned', 'id') }}",
    "split_by_time": "select {{ holdout.split_by_time('ordered', '2024-07-01', 30, key='id') }} from orders",
}
ORDERS_COLUMNS = ["id", "shop", "split", "churned", "ordered"]
ANONYMOUS_TIME_FUNCTIONS = {"databricks": {"unix_date"}, "trino": {"to_unixtime", "with_timezone"}}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Compile one model for each dialect. It holds every query, and its table is a stored ledger."""
    project = Project(tmp_path_factory.mktemp("guard_dialects"))
    project.override_macros(build_dialect_overrides(SPLIT_MACROS + GUARD_MACROS) + TYPE_STRING_OVERRIDE)
    statements = ";".join(QUERIES.values())
    for dialect in DIALECTS:
        project.write(f"models/{dialect}.sql", f"{{{{ select_dialect('{dialect}', false) }}}}{statements}")
        load_ledger_fixture(project, dialect)
    project.run_dbt("compile")
    return project


def read_compiled_sql(project, dialect):
    """Return the compiled queries for `dialect`, separated by semicolons."""
    return (project.path / f"target/compiled/shop/models/{dialect}.sql").read_text()


@pytest.mark.parametrize("name", QUERIES)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_parses_resolves_and_calls_only_known_functions(project, dialect, name):
    text = read_compiled_sql(project, dialect)
    # DuckDB's adapter quoted the relations and the stored columns. Another adapter would use its own quotes.
    ledger_columns = list(project.query(f"from {dialect}").columns)
    for identifier in ["warehouse", "main", "orders", dialect, *ledger_columns]:
        text = text.replace(f'"{identifier}"', identifier)
    statements = sqlglot.parse(text.replace("warehouse.main.", ""), dialect)
    tree = statements[list(QUERIES).index(name)]

    anonymous_functions = {function.name.lower() for function in tree.find_all(exp.Anonymous)}
    assert anonymous_functions <= ANONYMOUS_FUNCTIONS[dialect] | ANONYMOUS_TIME_FUNCTIONS.get(dialect, set())
    assert not any(cast.to.is_type("userdefined") for cast in tree.find_all(exp.Cast))
    schema = {"orders": dict.fromkeys(ORDERS_COLUMNS, "int"), dialect: dict.fromkeys(ledger_columns, "int")}
    # This raises an error for any column that does not resolve.
    qualify(tree, dialect=dialect, schema=schema)


def test_redshift_sql_avoids_extract_which_overflows_in_2038(project):
    assert "extract(" not in read_compiled_sql(project, "redshift")


def test_snowflake_ledger_casts_its_integer_literals(project):
    """Snowflake would infer a column too narrow for 10 from an uncast 1."""
    ledger_query = sqlglot.parse(read_compiled_sql(project, "snowflake"), "snowflake")[0]
    expression_types = {alias.alias: type(alias.this) for alias in ledger_query.find_all(exp.Alias)}
    assert expression_types["edition"] is exp.Cast
    assert expression_types["format_version"] is exp.Cast
