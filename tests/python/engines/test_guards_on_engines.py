"""Tests of the generic tests, split_by_time and the ledger on engines other than DuckDB."""

import pytest
from guard_cases import EXPECTED_STATUSES, NUMBERS_MODEL, write_cases, write_ledger
from time_cases import assert_instant_splits, build_instants_model

# The type names of a naive and of a zoned timestamp literal.
DEFAULT_TIME_TYPES = ("timestamp", "timestamptz")
TIME_TYPES = {"spark": ("timestamp_ntz", "timestamp"), "trino": ("timestamp", "timestamp")}
# Trino takes seconds to plan each data test, so it runs only these.
TRINO_CASES = [
    "leakage_none",
    "leakage_one_row",
    "shares_correct",
    "shares_wrong",
    "balance_even",
    "balance_no_positive",
]


@pytest.fixture(params=["postgres", "redshift", "spark", "trino"])
def engine(request):
    return request.param


@pytest.fixture
def project(request, engine):
    project = request.getfixturevalue(f"{engine}_project")
    if engine == "spark":
        project.configure(models={"+file_format": "parquet"})
    return project


def write_customers(project, name, ids, salt="", id_sql="n", ledger_config=None):
    """Write the split model `name`, for the range `ids`, with its ledger."""
    split_sql = f"{{{{ holdout.split('id', salt='{salt}') }}}}"
    rows = f"select {id_sql} as id from {{{{ ref('numbers') }}}} where n between {ids.start} and {ids.stop - 1}"
    query = f"select id, {split_sql} as split from ({rows}) as customers"
    write_ledger(project, name, query, ledger_config=ledger_config)


def test_correct_splits_pass_and_incorrect_ones_fail(project, engine):
    write_cases(project)
    names = TRINO_CASES if engine == "trino" else list(EXPECTED_STATUSES)
    exclusions = [f"--exclude={name}" for name in EXPECTED_STATUSES if name not in names]
    statuses = project.run_dbt("build", *exclusions, ok=False).statuses
    assert {name: statuses[name] for name in names} == {name: EXPECTED_STATUSES[name] for name in names}


def test_split_by_time_ignores_the_session_zone(project, engine):
    instants_model = build_instants_model(*TIME_TYPES.get(engine, DEFAULT_TIME_TYPES))
    project.write("models/instants.sql", "{{ config(materialized='ephemeral') }}" + instants_model)
    zones = {"new_york": "America/New_York", "kiritimati": "Pacific/Kiritimati"}
    for name, zone in zones.items():
        hooks = f"""pre_hook="set time zone '{zone}'", post_hook="set time zone 'UTC'" """
        model = f"{{{{ config(materialized='table', {hooks}) }}}} select * from {{{{ ref('instants') }}}}"
        project.write(f"models/{name}.sql", model)
    project.run_dbt("run")
    for name in zones:
        assert_instant_splits(project.query(f"select * from {name}"))


@pytest.mark.parametrize("engine", ["postgres", "spark"])
def test_ledger_keeps_its_rows_through_any_second_build(project, engine):
    # PostgreSQL can copy the rows into a new table. Spark would drop the old table first.
    expected_on_rewrite = ("success", 300) if engine == "postgres" else ("error", 200)
    # Each model's edit in the second build, and the expected status and row count of its ledger.
    second_builds = {
        "grown": ({}, ("success", 300)),
        "synced": ({"ledger_config": "on_schema_change='sync_all_columns'"}, ("success", 300)),
        "salted": ({"salt": "v2"}, ("success", 200)),
        "broken": ({"id_sql": "case when n = 250 then sqrt(n) else n end"}, ("error", 200)),
        "replaced": ({"ledger_config": "materialized='table'"}, expected_on_rewrite),
        "refreshed": ({"ledger_config": "full_refresh=true"}, expected_on_rewrite),
    }
    project.write("models/numbers.sql", NUMBERS_MODEL)
    for name in second_builds:
        write_customers(project, name, range(200))
    project.run_dbt("run")
    first_rows = project.query("select * from grown_ledger")

    for name, (edit, _) in second_builds.items():
        write_customers(project, name, range(50, 300), **edit)
    statuses = project.run_dbt("build", "--full-refresh", ok=False).statuses
    assert statuses["grown_stays"] == "pass"
    assert statuses["salted_stays"] == "fail"
    for name, (_, expected) in second_builds.items():
        rows = project.query(f"select * from {name}_ledger")
        assert (statuses[f"{name}_ledger"], len(rows)) == expected, name
        assert len(rows.merge(first_rows)) == 200, name

    write_customers(project, "broken", range(50, 300))
    project.run_dbt("run", "--select", "broken+", "--empty")
    assert len(project.query("select * from broken_ledger")) == 200
    project.run_dbt("build", "--select", "broken+")
    assert len(project.query("select * from broken_ledger")) == 300


@pytest.mark.parametrize("engine", ["redshift", "snowflake", "trino"])
def test_ledger_accepts_a_second_build_and_then_longer_values(project, engine):
    if engine == "snowflake":
        # fakesnow lacks the functions that determine a key's type.
        project.override_macros("{% macro snowflake__key_text(key) %}to_varchar({{ key }}){% endmacro %}")
    for key_count, arguments, expected_row_count in [(2, "'id'", 2), (3, "'id'", 3), (3, "'id + 0', edition=10", 6)]:
        ids = " union all ".join(f"select {key} as id" for key in range(key_count))
        write_ledger(project, "customers", f"select id, cast('train' as varchar) as split from ({ids}) as t", arguments)
        assert project.run_dbt("build").statuses["customers_stays"] == "pass"
        assert len(project.query("select * from customers_ledger")) == expected_row_count


@pytest.mark.parametrize("engine", ["redshift", "trino"])
def test_stored_ledger_with_narrow_columns_accepts_new_keys(project):
    """Earlier releases gave each column the width of its first value."""
    texts = {"key_expression": "id", "recorded_at": "2024-07-01T06:00:00Z", "invocation_id": "0" * 36}
    narrow_columns = ", ".join(f"cast('{text}' as varchar({len(text)})) as {name}" for name, text in texts.items())
    project.query(
        "create table customers_ledger as select 1 as format_version, 1 as edition, "
        f"cast('0' as varchar) as row_key, cast('test' as varchar) as split, {narrow_columns}"
    )
    write_ledger(project, "customers", "select id, cast('test' as varchar) as split from (values (0), (1)) as t (id)")
    assert project.run_dbt("build").statuses["customers_stays"] == "pass"
    assert sorted(project.query("select row_key from customers_ledger").row_key) == ["0", "1"]
