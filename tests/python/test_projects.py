"""Comparisons in projects that use dbt's other features, and with names and values that contain SQL or Jinja."""

import shutil
import textwrap

import pandas as pd
import pytest
import yaml
from dbt_project import Project

ROW_COUNT = 300
CHURN = {"name": "churn", "train": "november", "test": "december", "key": "id", "on_drift": "ignore"}
TABLES = ["summary", "folds", "roc", "features", "scores", "distributions", "segments", "ablation", "problems"]
TARGET_DIRECTORY = "out"
CONFIGURATION_LINE_COUNT = 5
"""The number of lines that an error on DuckDB asks the user to add to dbt_project.yml."""

SPECIAL_TEXT = 'it\\\'s with "q" `b` {{ 1 / 0 }} {% raw %} {0} %s $1 ? ; drop table november -- /* größe\\'
SPECIAL_PATHS = {"glob": "data/it's {0} {{ x }} [1]*.csv", "backslash": 'data/a\\b "q"; -- with.csv'}

PLUGIN_SOURCE = """
import pandas
from dbt.adapters.duckdb.plugins import BasePlugin


class Plugin(BasePlugin):
    def load(self, source_config):
        return pandas.read_csv("shop/data/december.csv")
"""

TEST_SIDES = {
    "ephemeral": "ephemeral_parent",
    "ephemeral_chain": "ephemeral_child",
    "latest_version": "versioned",
    "version": "ref('versioned', v=1)",
    "package_and_version": "{{ ref('shop', 'versioned', version='1') }}",
    "snapshot": "december_snapshot",
    "seed": "ref('december_seed')",
    "source": "source('crm', 'december')",
    "file_source": "source('crm', 'file')",
    "plugin_view": "source('app', 'data_frame')",
    "schema_and_alias": "aliased",
    "relative_file": "data/december.csv",
    **SPECIAL_PATHS,
}
"""Each way to refer to December's rows, by comparison name."""

MODELS = {
    "ephemeral_parent": (
        "{{ config(materialized='ephemeral') }} with a as (from {{ ref('december') }}) from a -- it's all"
    ),
    "ephemeral_child": "{{ config(materialized='ephemeral') }} from {{ ref('ephemeral_parent') }} where '\\' != '{0}'",
    "versioned_v1": "select *, id % 3 as v1_only from {{ ref('december') }}",
    "versioned_v2": "from {{ ref('december') }}",
    "aliased": "{{ config(schema='marts', alias='Other Name') }} from {{ ref('december') }}",
    "local_time": "select *, timestamptz '2024-01-01 00:00:00+00' + to_hours(id) as at from {{ ref('november') }}",
}


def build_customers_sql(shift):
    return f"select range as id, hash(range, {shift}) % 100 + {shift} as spend from range({ROW_COUNT})"


def write_monthly_models(project):
    project.write("models/november.sql", build_customers_sql(shift=0))
    project.write("models/december.sql", build_customers_sql(shift=60))


def make_comparison(name, test, **settings):
    return CHURN | {"name": name, "test": test} | settings


def write_every_input_kind(project):
    write_monthly_models(project)
    for name, sql in MODELS.items():
        project.write(f"models/{name}.sql", sql)

    december_sql = build_customers_sql(shift=60)
    project.query(f'create schema "raw data"; create table "raw data"."De cember" as {december_sql}')
    december_csv = project.query(december_sql).to_csv(index=False)
    for path in ["seeds/december_seed.csv", "data/december.csv", *SPECIAL_PATHS.values()]:
        project.write(path, december_csv)
    project.write("plugins/frames.py", PLUGIN_SOURCE)

    stored_table = {"name": "december", "identifier": "De cember"}
    file_table = {"name": "file", "config": {"meta": {"external_location": str(project.path / "data/december.csv")}}}
    plugin_table = {"name": "data_frame", "config": {"meta": {"plugin": "frames", "materialization": "view"}}}
    snapshot_config = {"unique_key": "id", "strategy": "check", "check_cols": "all"}
    properties = {
        "models": [{"name": "versioned", "latest_version": 2, "versions": [{"v": 1}, {"v": 2}]}],
        "sources": [
            {"name": "crm", "schema": "raw data", "tables": [stored_table, file_table]},
            {"name": "app", "tables": [plugin_table]},
        ],
        "snapshots": [{"name": "december_snapshot", "relation": "ref('december')", "config": snapshot_config}],
    }
    project.write("models/properties.yml", properties)


def write_special_text_model(project):
    """Write a model whose sides differ in one value of one column, both SPECIAL_TEXT, and return its comparison."""
    comparison = {
        "name": SPECIAL_TEXT,
        "relation": "special_text",
        "split_column": f"side {SPECIAL_TEXT}",
        "train_value": f"train {SPECIAL_TEXT}",
        "test_value": f"test {SPECIAL_TEXT}",
        "key": f"key {SPECIAL_TEXT}",
        "target": f"label {SPECIAL_TEXT}",
        "on_drift": "ignore",
    }
    train_values = ["a", "b"] * (ROW_COUNT // 2)
    test_values = ["a", "b", SPECIAL_TEXT, SPECIAL_TEXT] * (ROW_COUNT // 4)
    columns = {
        comparison["key"]: [f"{SPECIAL_TEXT}{index}" for index in range(2 * ROW_COUNT)],
        comparison["split_column"]: [comparison["train_value"]] * ROW_COUNT + [comparison["test_value"]] * ROW_COUNT,
        SPECIAL_TEXT: train_values + test_values,
        comparison["target"]: [f"{index % 3 % 2} {SPECIAL_TEXT}" for index in range(2 * ROW_COUNT)],
    }
    parquet_path = project.path / "special_text.parquet"
    pd.DataFrame(columns).to_parquet(parquet_path)
    project.query(f"create table \"raw data\".special_text as from '{parquet_path}'")
    project.write("models/special_text.sql", 'from "raw data".special_text')
    return comparison


def count_rows(project, table):
    return len(project.query(f"from holdout_{table}"))


def apply_suggested_configuration(project, output):
    """Add the lines that the error in `output` gives to dbt_project.yml."""
    suggestion = output.split("Add this to your dbt_project.yml:")[1]
    lines = [line for line in suggestion.splitlines() if line.strip()]
    configuration = yaml.safe_load(textwrap.dedent("\n".join(lines[:CONFIGURATION_LINE_COUNT])))
    for key, added_values in configuration.items():
        project.configure(**{key: project.settings[key] | added_values})


@pytest.fixture(scope="module")
def complex_project(tmp_path_factory):
    """A project with eight threads, hooks, profile settings and a custom schema, built from its parent directory."""
    parent_directory = tmp_path_factory.mktemp("projects")
    project = Project(parent_directory / "shop")
    project.connect_to(
        {
            "type": "duckdb",
            "path": str(project.database),
            "threads": 8,
            "settings": {"TimeZone": "Asia/Tokyo", "threads": 2},
            "retries": {"query_attempts": 2},
            "module_paths": [str(project.path / "plugins")],
            "plugins": [{"module": "frames"}],
        }
    )
    write_every_input_kind(project)
    wide_table = pd.DataFrame(0, index=range(3), columns=[f"c{index}" for index in range(5001)])
    wide_table.to_parquet(project.path / "wide.parquet")
    comparisons = [
        write_special_text_model(project),
        *(make_comparison(name, test) for name, test in TEST_SIDES.items()),
        make_comparison("macro", "december", test_where="is_even(id) -- from on-run-start"),
        make_comparison("time_zone", "local_time", train="local_time", test_where='hour("at") = 9 and id < 24 * 10'),
        make_comparison("too_wide", "wide.parquet", train="wide.parquet", key=None),
    ]
    project.configure(
        vars={"holdout_comparisons": comparisons, "holdout_report": False},
        models={
            "+pre-hook": "select 42",
            "+post-hook": "insert into main.hook_calls values ('{{ this.name }}')",
            "+persist_docs": {"relation": True, "columns": True},
            "holdout": {"+schema": "drift"},
        },
        data_tests={"+store_failures": True},
        **{"on-run-start": ["create table hook_calls (name text)", "create macro is_even(n) as n % 2 = 0"]},
    )
    path_options = ["--project-dir", "shop", "--profiles-dir", "shop", "--target-path", TARGET_DIRECTORY]
    project.build_outcome = project.run_dbt("build", *path_options, directory=parent_directory, ok=False)
    for table in TABLES:
        project.query(f"create view holdout_{table} as from main_drift.holdout_{table}")
    return project


@pytest.fixture
def project(project):
    write_monthly_models(project)
    project.configure(vars={"holdout_comparisons": [CHURN], "holdout_report": False})
    return project


@pytest.mark.parametrize("name", TEST_SIDES)
def test_every_input_kind_is_compared(complex_project, name):
    summary = complex_project.read_summary(name)
    assert summary.verdict == "drifted", summary.message
    assert summary.top_feature == "spend"
    assert summary.train_rows == summary.test_rows == ROW_COUNT
    has_v1_column = "v1_only" in set(complex_project.read_table("features", name).feature)
    assert has_v1_column == (name in ("version", "package_and_version"))


def test_project_wide_hooks_run_on_the_packages_models(complex_project):
    model_names = set(complex_project.query("from hook_calls").name)
    assert model_names >= {"holdout_inputs", "holdout_results", "holdout_history"}


def test_a_filter_can_call_a_sql_macro_from_a_hook(complex_project):
    assert complex_project.read_summary("macro").test_rows == ROW_COUNT / 2


def test_a_filter_uses_the_profiles_settings(complex_project):
    # 09:00 in Tokyo is midnight in UTC.
    expected_keys = {str(24 * day) for day in range(10)}
    test_scores = complex_project.read_table("scores", "time_zone").query("side == 'test'")
    assert set(test_scores.row_key) == expected_keys


def test_nothing_is_written_outside_the_target_path(complex_project):
    assert [path.name for path in complex_project.path.parent.iterdir()] == ["shop"]
    assert (complex_project.path / TARGET_DIRECTORY / "holdout").is_dir()
    assert not (complex_project.path / "target").exists()


def test_too_many_columns_fail_only_that_comparison(complex_project):
    failed = complex_project.query("from holdout_summary where verdict = 'error'")
    assert list(failed.comparison) == ["too_wide"]
    assert "5,001" in failed.message[0]
    assert "5,000" in failed.message[0]
    assert "ERROR=1 SKIP=0" in complex_project.build_outcome.output


def test_sql_and_jinja_in_names_and_values_are_not_evaluated(complex_project):
    summary = complex_project.read_summary(SPECIAL_TEXT)
    assert summary.verdict == "drifted", summary.message
    assert summary.top_feature == SPECIAL_TEXT
    expected_keys = {f"{SPECIAL_TEXT}{index}" for index in range(2 * ROW_COUNT)}
    assert set(complex_project.read_table("scores", SPECIAL_TEXT).row_key) == expected_keys
    statuses = complex_project.read_table("features", SPECIAL_TEXT).set_index("feature").status
    assert statuses[f"key {SPECIAL_TEXT}"] == "key"
    assert statuses[f"label {SPECIAL_TEXT}"] == "target"
    assert SPECIAL_TEXT in set(complex_project.query("from main_drift.holdout_history").comparison)


def test_a_segment_predicate_with_special_characters_selects_its_rows(complex_project):
    segments = complex_project.read_table("segments", SPECIAL_TEXT)
    predicate = segments.query("direction == 'over'").predicate.iloc[0]
    selected_rows = complex_project.query(f"from special_text where {predicate}")
    assert list(selected_rows[SPECIAL_TEXT]) == [SPECIAL_TEXT] * (ROW_COUNT // 2)


def test_an_empty_build_creates_the_columns_and_no_rows(project):
    project.configure(vars={"holdout_comparisons": [CHURN]})
    columns_sql = "select table_name, column_name, data_type from information_schema.columns order by all"
    project.run_dbt("build", "--empty")
    for table in ["history", *TABLES]:
        assert count_rows(project, table) == 0, table
    empty_build_columns = project.query(columns_sql)

    project.run_dbt("build")
    assert count_rows(project, "history") == 1
    assert count_rows(project, "summary") == 1
    assert count_rows(project, "scores") == 2 * ROW_COUNT
    pd.testing.assert_frame_equal(project.query(columns_sql), empty_build_columns)


def test_a_selected_model_is_compared_with_a_deferred_model(project):
    project.run_dbt("run", "--select", "november")
    shutil.copytree(project.path / "target", project.path / "production")
    project.connect_to({"type": "duckdb", "path": str(project.database), "schema": "dev"})

    statuses = project.run_dbt("build", "--select", "december+", "--defer", "--state", "production").statuses
    assert "november" not in statuses
    assert statuses["holdout_comparisons_ran"] == "pass"
    assert list(project.query("from dev.holdout_summary").verdict) == ["drifted"]


def test_the_suggested_configuration_fixes_conflicting_project_wide_settings(project):
    project.configure(
        vars={"holdout_comparisons": [CHURN | {"on_drift": "error"}]},
        models={"+materialized": "view"},
        data_tests={"+severity": "warn"},
    )
    for cause in ["its models must be tables", "on_drift: error must fail the build"]:
        output = project.run_dbt("build", ok=False).output
        assert cause in output
        apply_suggested_configuration(project, output)

    statuses = project.run_dbt("build", "--select", "+holdout_history", "holdout_summary", ok=False).statuses
    assert {name for name, status in statuses.items() if status in ("fail", "error")} == {"holdout_drift_error"}
    assert count_rows(project, "history") == 1


def test_the_configuration_is_suggested_under_a_project_wide_ephemeral(project):
    project.configure(models={"+materialized": "ephemeral"})
    assert "a project-wide setting makes them 'ephemeral'. Add this" in project.run_dbt("build", ok=False).output


def test_a_project_that_restricts_access_can_compare_its_public_models(project):
    project.configure(**{"restrict-access": True}, models={"+materialized": "table", "shop": {"+access": "public"}})
    project.run_dbt("build", "--select", "+holdout_history", "holdout_summary")
    assert project.read_summary("churn").verdict == "drifted"
    assert count_rows(project, "history") == 1
