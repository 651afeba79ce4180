"""Tests of the library's engines for PostgreSQL, Trino and Snowflake's stand-in, on direct connections."""

import math

import psycopg2
import pyarrow as pa
import pytest
from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import ComparisonError, WarehouseError
from dbt_holdout.sources import warehouse_postgres, warehouse_trino
from dbt_holdout.sources.warehouse_postgres import Postgres
from warehouse_cases import ADAPTERS, connect_engine

# For each adapter, SQL expressions of its less common types, and the values that the engine must read.
UNCOMMON_VALUES = {
    "postgres": {
        "cast('-Infinity' as real)": -math.inf,
        "cast(1.5 as money)": 1.5,
        "cast('a' as char(3))": "a",
        "timestamp '1969-12-31 23:59:59.999999'": -1e-6,
        "time '01:00:00.5'": 3600.5,
        "interval '2 days 1 second'": 172_801,
        "array[[1, 2], [3, null]]": "[[1,2],[3,null]]",
        "row(1, 'a')": '{"f1":1,"f2":"a"}',
        "cast('' as bytea)": b"",
    },
    "trino": {
        "cast(-infinity() as real)": -math.inf,
        "cast('a' as char(3))": "a",
        "timestamp '1969-12-31 23:59:59.999999'": -1e-6,
        "timestamp '1970-01-01 01:00:01 Europe/Oslo'": 1,
        "time '01:00:00.5'": 3600.5,
        "interval '2' day": 172_800,
        "interval '1' month": 2_592_000,
        "map(array['a'], array[1])": '{"a":1}',
        "json '[1]'": "[1]",
        "array[uuid '12151fd2-7586-11e9-8f9e-2a86e4085a59']": '["12151fd2-7586-11e9-8f9e-2a86e4085a59"]',
    },
    "snowflake": {"cast('01:00:00.5' as time)": 3600.5, "cast(1.25 as number(10, 2))": 1.25},
}


@pytest.fixture(params=ADAPTERS)
def adapter(request):
    return request.param


@pytest.fixture
def project(request, adapter):
    return request.getfixturevalue(f"{adapter}_project")


@pytest.fixture
def engine(adapter, project):
    return connect_engine(adapter, project)


def build_single_row_query(expressions):
    """Build a query of one row, with a column `c_<index>` for each of `expressions`."""
    return "select " + ", ".join(f"{sql} as c_{index}" for index, sql in enumerate(expressions))


def fetch_single_row(engine, query):
    """Return the values of the only row of `query`."""
    [row] = engine.fetch(query).to_pylist()
    return list(row.values())


def build_row_digest(engine, row):
    """Build the SQL for the digest of `row`, which holds the SQL of two numbers and then of two texts."""
    numbers = [(f"cast({sql} as {engine.double_type})", ColumnKind.NUMBER) for sql in row[:2]]
    texts = [(f"cast({sql} as {engine.text_type})", ColumnKind.TEXT) for sql in row[2:]]
    return engine.build_digest(numbers + texts)


def test_text_round_trips_through_a_literal(engine):
    texts = ["\ufeffa", "", " ", "\\N", "\\.", "NULL", 'a"b,c', "o'k\\", "two\nlines\r\n", "%s ? 東京 😀"]
    selects = [f"select {index} as n, {engine.quote_literal(text)} as v" for index, text in enumerate(texts)]
    selects.append("select 99, null")
    rows = engine.fetch(f"select v from ({' union all '.join(selects)}) as input_rows order by n")
    assert rows["v"].to_pylist() == [*texts, None]


def test_empty_result_has_a_schema(engine):
    assert engine.fetch("select 1 as n limit 0").schema == pa.schema({"n": pa.int64()})


def test_digest_distinguishes_rows_and_treats_nan_as_null(engine):
    distinct_rows = [
        (1, 2, "'a'", "'b'"),
        (2, 1, "'a'", "'b'"),
        (1, 2, "'b'", "'a'"),
        (1, 2, "'ab'", "''"),
        (1, 2, "'ab'", "null"),
        (1, 2, "null", "'ab'"),
        (0, 0, "''", "''"),
        ("null", 0, "''", "''"),
        (0, "null", "''", "''"),
    ]
    nan_row = (0, "'NaN'", "''", "''")
    query = build_single_row_query(build_row_digest(engine, row) for row in [*distinct_rows, nan_row])
    *digests, nan_digest = fetch_single_row(engine, query)
    assert len(set(digests)) == len(distinct_rows)
    assert nan_digest == digests[-1]
    assert all(0 <= digest < 2**60 for digest in digests)


def test_uncommon_types_are_read(adapter, engine):
    expected_values = UNCOMMON_VALUES[adapter]
    relation = f"({build_single_row_query(expected_values)})"
    columns = ", ".join(f"{column.sql} as {column.name}" for column in engine.describe_columns(relation))
    assert fetch_single_row(engine, f"select {columns} from {relation} as t") == list(expected_values.values())


@pytest.mark.parametrize(
    ("adapter", "series_sql"), [("postgres", "generate_series(1, 1000)"), ("trino", "unnest(sequence(1, 1000))")]
)
def test_rows_are_read_and_written_in_bounded_batches(project, engine, series_sql, monkeypatch):
    monkeypatch.setattr(warehouse_postgres, "BATCH_BYTES", 1_000)
    monkeypatch.setattr(warehouse_trino, "BATCH_CELLS", 250)
    monkeypatch.setattr(warehouse_trino, "MAX_LITERAL", 3_000)
    batches = []
    engine.stream(f"select n from {series_sql} as numbers (n)", batches.append)
    assert max(map(len, batches)) < 300
    project.query("create table numbers (n integer)")
    engine.append(f"{project.schema}.numbers", pa.concat_tables(batches))
    assert sorted(project.query("select n from numbers").n) == list(range(1, 1_001))


@pytest.mark.parametrize("adapter", ["postgres"])
def test_table_with_the_maximum_column_count_is_read(engine):
    relation = f"({build_single_row_query(range(1_600))})"
    columns = engine.describe_columns(relation)
    expressions = [column.sql for column in columns]
    expressions.append(engine.build_digest([(column.sql, column.kind) for column in columns]))
    assert engine.fetch(f"select {', '.join(expressions)} from {relation} as t").shape == (1, 1_601)


@pytest.mark.parametrize("adapter", ["postgres"])
def test_column_names_that_differ_only_in_case_are_rejected(engine):
    with pytest.raises(ComparisonError, match="Two columns are named a"):
        engine.describe_columns('(select 1 as a, 2 as "A")')


@pytest.mark.parametrize("adapter", ["trino"])
def test_digest_of_a_wide_row_compiles(engine):
    digest = engine.build_digest([(f"cast(n + {index} as double)", ColumnKind.NUMBER) for index in range(600)])
    rows = engine.fetch(f"select {digest} as d from unnest(sequence(1, 3)) as t (n)")
    assert len(set(rows[0].to_pylist())) == 3


def test_failed_query_does_not_abort_the_open_transaction(postgres_project):
    engine = Postgres(psycopg2.connect(**postgres_project.server.login), "")
    engine.connection.cursor().execute("set local application_name = 'hooked'")
    with pytest.raises(WarehouseError):
        engine.fetch("select 1 / (n - 5) from generate_series(1, 9) as n")
    assert fetch_single_row(engine, "select current_setting('application_name')") == ["hooked"]
