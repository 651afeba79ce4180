"""Tests of comparisons on PostgreSQL, Trino and Snowflake's stand-in. Most tests read one shared build on each."""

import os
import re
import secrets
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from dbt.config.profile import Profile
from dbt_common.exceptions import DbtRuntimeError
from dbt_holdout.core.errors import Fix
from dbt_holdout.dbt.in_process import run_model
from dbt_project import Project
from warehouse_cases import (
    ADAPTERS,
    FAILING_COMPARISONS,
    MONTHLY,
    PARITY_COMPARISONS,
    RARE_CITY,
    ROW_COUNT,
    SAMPLING_COMPARISONS,
    connect_engine,
    make_text_table,
    write_models,
)

SESSION_ZONE = "America/New_York"
# The result tables that must equal DuckDB's, and the columns that identify a row of each.
SORT_COLUMNS = {
    "summary": ["comparison"],
    "features": ["comparison", "feature"],
    "scores": ["comparison", "side", "row_key"],
    "distributions": ["comparison", "feature", "bin"],
    "periods": ["comparison", "period", "segment"],
    "period_features": ["comparison", "period", "segment", "feature"],
}
ORDERS = {"name": "orders", "relation": "orders", "split_column": "split", "key": "id"}
SELECT_THROUGH_HISTORY = ["--select", "+holdout_history"]


def load_rows(adapter, project):
    """Load the table of text into the warehouse, and write the models that read it."""
    rows = make_text_table()
    table = f"{project.schema}.raw"
    column_definitions = ", ".join(f"{name} varchar" for name in rows.column_names)
    project.query(f"create table {table} ({column_definitions})")
    connect_engine(adapter, project).append(table, rows)
    write_models(project, adapter, table)


def set_session_zone(adapter, project):
    """Set a session zone other than UTC, on PostgreSQL and Trino."""
    if adapter == "postgres":
        project.configure(models={"holdout": {"adversary": {"+pre-hook": f"set time zone '{SESSION_ZONE}'"}}})
    elif adapter == "trino":
        project.connect_to(project.target | {"timezone": SESSION_ZONE})


def write_orders(project):
    """Write the PostgreSQL model `orders`, with 300 rows and no drift."""
    columns = "id, case when id % 3 = 0 then 'test' else 'train' end as split, sin(id * id) as amount"
    project.write("models/orders.sql", f"select {columns} from generate_series(1, 300) as id")


def read_parity_rows(project, table):
    """Return the sorted rows of PARITY_COMPARISONS in `holdout_<table>`, in a form that is equal across engines."""
    rows = project.query(f"select * from holdout_{table}").drop(columns=["run_id", "run_at"], errors="ignore")
    rows = rows[rows.comparison.isin([comparison["name"] for comparison in PARITY_COMPARISONS])]
    for name in rows.columns.intersection(["period", "since"]):
        rows[name] = pd.to_datetime(rows[name]).astype(str)
    # Snowflake's column names are in upper case.
    rows = rows.astype(object).map(lambda value: value.lower() if isinstance(value, str) else value)
    if table == "scores":
        # Each engine has its own digest for a row without a key.
        rows = rows[rows.comparison != "keyless"]
    rows = rows.sort_values(SORT_COLUMNS[table]).reset_index(drop=True)
    return rows.astype(object).where(rows.notna(), "null")


@pytest.fixture(scope="module")
def duckdb_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("duckdb"))
    path = project.path / "raw.parquet"
    pq.write_table(make_text_table(), path)
    write_models(project, "duckdb", f"'{path}'")
    project.compare(*PARITY_COMPARISONS, holdout_report=False)
    return project


@pytest.fixture(scope="module", params=ADAPTERS)
def built_project(request):
    """Return a project after a build of every comparison, with the extra attributes `adapter` and `outcome`."""
    adapter = request.param
    project = request.getfixturevalue(f"new_{adapter}_project")()
    load_rows(adapter, project)
    set_session_zone(adapter, project)
    project.adapter = adapter
    project.outcome = project.compare(*FAILING_COMPARISONS, *PARITY_COMPARISONS, *SAMPLING_COMPARISONS, ok=False)
    return project


def test_only_the_failing_comparisons_fail_the_build(built_project):
    outcome = built_project.outcome
    failed_nodes = {name for name, status in outcome.statuses.items() if status in ("error", "fail", "skipped")}
    assert failed_nodes == {"holdout_comparisons_ran"}, outcome.output
    errors = built_project.query("select comparison, message from holdout_history where verdict = 'error'")
    assert set(errors.comparison) == {comparison["name"] for comparison in FAILING_COMPARISONS}, list(errors.message)
    assert "monthly" in (built_project.path / "target/holdout/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("table", SORT_COLUMNS)
def test_results_equal_those_on_duckdb(built_project, duckdb_project, table):
    expected = read_parity_rows(duckdb_project, table)
    actual = read_parity_rows(built_project, table)
    assert len(expected)
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-12, atol=1e-12)


def test_each_segment_predicate_selects_its_reported_share(built_project):
    segments = built_project.query("select * from holdout_segments where comparison = 'times' or comparison like 'o%'")
    assert len(segments) >= 4
    columns = [f"count(case when {sql} then 1 end) as n_{index}" for index, sql in enumerate(segments.predicate)]
    row_counts = built_project.query(f"select {', '.join(columns)} from typed where split = 'test'").iloc[0]
    actual_shares = row_counts / (0.4 * ROW_COUNT)
    assert list(actual_shares) == pytest.approx(list(segments.test_share), abs=0.02)


def test_score_rows_determines_how_many_rows_are_scored(built_project):
    rows = built_project.query("select comparison, count(*) as total from holdout_scores group by comparison")
    row_counts = rows.set_index("comparison").total
    assert row_counts["sample_scored"] == 2_000
    assert row_counts["grouped"] == ROW_COUNT
    assert row_counts["sampled_keyless"] == ROW_COUNT + 100


def test_shared_row_count_does_not_depend_on_sampling(built_project):
    assert (
        built_project.read_summary("sampled_keyless").shared_rows == built_project.read_summary("keyless").shared_rows
    )


def test_error_states_its_cause_but_quotes_no_row(built_project):
    assert "left out as it may quote a row" in built_project.read_summary("bad_value").message
    assert "no_such_column" in built_project.read_summary("bad_name").message.lower()
    assert RARE_CITY not in built_project.outcome.output
    assert RARE_CITY not in (built_project.path / "logs/dbt.log").read_text(encoding="utf-8")


def test_second_build_replaces_the_results_and_appends_to_the_history(built_project):
    """This modifies the shared project, so it must follow the tests that read the first build."""
    project = built_project
    before = project.query("select * from holdout_history")
    # Trino's memory catalog cannot drop or add a column.
    if project.adapter != "trino":
        for column in ("harm", "period"):
            project.query(f"alter table holdout_history drop column {column}")
    project.compare(MONTHLY, arguments=["--select", "holdout_inputs", "holdout_results", "holdout_history"])

    history = project.query("select * from holdout_history")
    assert len(history) == len(before) + 1
    assert history.sort_values("run_at").period.notna().iloc[-1]
    assert list(project.query("select distinct comparison from holdout_results").comparison) == ["monthly"]
    tables_query = f"select table_name from information_schema.tables where lower(table_schema) = '{project.schema}'"
    assert not project.query(tables_query).table_name.str.lower().str.startswith("holdout_results_").any()


def test_missing_privilege_or_lost_connection_states_its_cause_and_preserves_the_history(postgres_project):
    project = postgres_project
    role = f"reader_{secrets.token_hex(4)}"
    write_orders(project)
    project.query(f"""
        create role {role};
        grant all on schema {project.schema} to {role};
        create table private as select 1 as id, 'train' as split, 1 as amount""")
    project.write("models/sources.yml", {"sources": [{"name": project.schema, "tables": [{"name": "private"}]}]})
    target = project.target | {"threads": 1}
    project.connect_to(target | {"role": role})
    forbidden = ORDERS | {"name": "private", "relation": f"source('{project.schema}', 'private')"}
    project.compare(forbidden, ORDERS, arguments=SELECT_THROUGH_HISTORY)
    history = project.query("select * from holdout_history order by comparison")
    assert history.verdict[0] != "error"
    assert history.message[1].endswith(f"permission denied for table private. {Fix.PRIVILEGE}")

    project.connect_to(target)
    disconnecting = ORDERS | {"train_where": "pg_terminate_backend(pg_backend_pid())"}
    outcome = project.compare(disconnecting, arguments=SELECT_THROUGH_HISTORY, ok=False)
    assert outcome.statuses["holdout_results"] == "error"
    assert Fix.CONNECTION in outcome.output.partition("[ERROR]: in model holdout_results")[2]
    pd.testing.assert_frame_equal(project.query("select * from holdout_history order by comparison"), history)
    assert set(project.query("select run_id from holdout_results").run_id.dropna()) == set(history.run_id)


def test_build_with_empty_flag_runs_no_comparison(postgres_project):
    write_orders(postgres_project)
    postgres_project.compare(ORDERS, arguments=["--empty"])
    assert postgres_project.query("select * from holdout_history").empty


def test_missing_library_error_has_the_install_command(postgres_project):
    write_orders(postgres_project)
    # `python -m` puts the project directory first on sys.path, so this empty module shadows the library.
    postgres_project.write("dbt_holdout.py", "")
    postgres_project.configure(vars={"holdout_comparisons": [ORDERS]})
    command = [sys.executable, "-m", "dbt.cli.main", "build", "--select", "+holdout_results"]
    environment = os.environ | {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    completed = subprocess.run(command, cwd=postgres_project.path, capture_output=True, text=True, env=environment)
    assert completed.returncode != 0
    assert "pip install './dbt_packages/holdout[postgres]'" in completed.stdout


def test_missing_driver_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    monkeypatch.delitem(sys.modules, "dbt_holdout.sources.warehouse_postgres")
    code = "dbtObj = str\ndef model(dbt, session): session.create_engine()"
    with pytest.raises(DbtRuntimeError, match=r"psycopg2.* pip install './dbt_packages/holdout\[postgres]'"):
        run_model(SimpleNamespace(type=lambda: "postgres"), code, "", print, "results")


def patch_target_type_to_redshift():
    """Make `target.type` evaluate to 'redshift' in the current process."""
    original_to_target_dict = Profile.to_target_dict
    Profile.to_target_dict = lambda profile: original_to_target_dict(profile) | {"type": "redshift"}


def test_unsupported_adapter_is_rejected_while_parsing(project):
    write_orders(project)
    project.configure(vars={"holdout_comparisons": [ORDERS]})
    output = project.run_dbt("parse", ok=False, before=patch_target_type_to_redshift).output
    assert "Trino and Snowflake, got 'redshift'" in output


def test_project_wide_materialization_is_rejected_with_a_config_that_fixes_it(postgres_project):
    write_orders(postgres_project)
    postgres_project.configure(models={"+materialized": "table"})
    output = postgres_project.compare(ORDERS, arguments=["--select", "+holdout_inputs"], ok=False).output
    suggested_yaml = re.search(r"(?m)^ *models:\n(?: +\S.*\n)+", output)[0]
    postgres_project.configure(models={"+materialized": "table"} | yaml.safe_load(suggested_yaml)["models"])
    postgres_project.run_dbt("build", "--select", "+holdout_report")


@pytest.mark.parametrize(
    ("adapter", "expected_log"),
    [("postgres", "only supports languages ['sql']"), ("snowflake", "as procedure ()")],
)
def test_python_models_of_other_packages_are_unaffected(adapter, expected_log, request):
    """PostgreSQL still rejects them, and Snowflake still receives them as stored procedures."""
    project = request.getfixturevalue(f"{adapter}_project")
    project.write("models/plain.sql", "select 1 as id")
    project.write("models/user_model.py", "def model(dbt, session):\n    open('ran', 'w')\n    return None\n")
    project.configure(models={"shop": {"+materialized": "table"}})
    assert project.run_dbt("build", ok=False).statuses == {"plain": "success", "user_model": "error"}
    assert expected_log in (project.path / "logs/dbt.log").read_text().lower()
    assert not (project.path / "ran").exists()
