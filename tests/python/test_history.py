"""A project that followed the docs of 0.4.0 keeps its ledger and its history through an upgrade and later commands."""

import json
import os
import re
import shutil
import signal
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name

import pandas as pd
import pytest
from dbt_holdout import __version__
from dbt_project import REPOSITORY_ROOT, Outcome, Project
from formats import load_fixture_table

FORMAT_2_COLUMNS = ["harm", "period"]
REPORT_PATH = "pages/it's here.html"
NEW_THIS_MONTH_SQL = (REPOSITORY_ROOT / "tests/python/fixtures/new_this_month.sql").read_text()
CUSTOMERS_SQL = """
select
    if(range % 2 = 0, 'train', 'test') as split,
    md5_number_lower('spend' || range) % 60 + range % 2 * 20 as spend,
    md5_number_lower('calls' || range) % 9 + range % 2 * 3 as calls
from range(3000)
"""
MODELS = {
    "customers": CUSTOMERS_SQL,
    "members_split": "select range as id, {{ holdout.split('range') }} as split from range(30)",
    "member_ledger": "{{ holdout.ledger(ref('members_split'), key='id') }}",
    "training_rows": "-- depends_on: {{ ref('member_ledger') }}\nfrom {{ ref('members_split') }} where split = 'train'",
    "new_this_month": "{{ config(materialized='table') }}" + NEW_THIS_MONTH_SQL,
}
NO_KEY_MOVED = {"holdout.no_key_moved": {"name": "no_member_moved", "arguments": {"ledger": "ref('member_ledger')"}}}
CHURN = {"name": "churn", "relation": "customers", "split_column": "split", "on_drift": "ignore", "seed": 7}


@dataclass(frozen=True)
class BuildState:
    """The outcome of a dbt command, with the history and the report after it."""

    outcome: Outcome
    history: pd.DataFrame
    report: bytes


def kill_after_statement(statement):
    # pytest would resolve a lazy import while it collects, and so import dbt into its own process.
    manager_class = resolve_name("dbt.adapters.duckdb.connections:DuckDBConnectionManager")
    original_add_query = manager_class.add_query

    def add_query(connections, sql, *arguments, **options):
        result = original_add_query(connections, sql, *arguments, **options)
        if statement in sql:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    manager_class.add_query = add_query


def read_history(project):
    return project.query("from holdout_history order by run_at, comparison")


def run_build(project, *arguments, **options):
    outcome = project.run_dbt("build", *arguments, **options)
    return BuildState(outcome, read_history(project), (project.path / REPORT_PATH).read_bytes())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("history"))
    for name, sql in MODELS.items():
        project.write(f"models/{name}.sql", sql)
    project.write("models/members.yml", {"models": [{"name": "members_split", "data_tests": [NO_KEY_MOVED]}]})
    project.configure(vars={"holdout_comparisons": [CHURN], "holdout_report": REPORT_PATH})
    return project


# Each of the next fixtures requests the one before it, so that they change `project` in this order.


@pytest.fixture(scope="module")
def old_history(project):
    load_fixture_table(project, "history_format_1", "holdout_history")
    return read_history(project)


@pytest.fixture(scope="module")
def old_ledger(project, old_history):
    load_fixture_table(project, "ledger_format_1", "member_ledger")
    return project.query("from member_ledger")


@pytest.fixture(scope="module")
def first_build(project, old_ledger, tmp_path_factory):
    path_options = ["--project-dir", str(project.path), "--profiles-dir", str(project.path)]
    return run_build(project, "--warn-error", *path_options, directory=tmp_path_factory.mktemp("working_directory"))


@pytest.fixture(scope="module")
def full_refresh(project, first_build):
    return run_build(project, "--full-refresh", "--select", "+new_this_month", "+holdout_report")


@pytest.fixture(scope="module")
def new_this_month(project, full_refresh):
    return project.query("from new_this_month").set_index("comparison")


@pytest.fixture(scope="module")
def history_rebuild(project, new_this_month):
    return run_build(project, "--select", "holdout_history+")


@pytest.fixture(scope="module")
def empty_build(project, history_rebuild):
    return run_build(project, "--empty", "--select", "+holdout_report")


@pytest.fixture(scope="module")
def ephemeral_build(project, empty_build):
    project.configure(models={"+materialized": "ephemeral"})
    return run_build(project, "--select", "holdout_history", ok=False)


@pytest.fixture
def project_copy(project, first_build, tmp_path):
    project_copy = Project(tmp_path)
    shutil.copy(project.database, project_copy.database)
    project_copy.write("models/customers.sql", CUSTOMERS_SQL)
    project_copy.configure(vars={"holdout_comparisons": [CHURN]})
    return project_copy


def test_a_format_1_history_is_kept_and_appended_to(old_history, first_build):
    assert old_history.verdict.tolist() == ["same", "drifted", "drifted", "error"]
    pd.testing.assert_frame_equal(first_build.history[:-1].drop(columns=FORMAT_2_COLUMNS), old_history)
    assert first_build.history[FORMAT_2_COLUMNS].isna().all(axis=None)
    assert b"Earlier runs" in first_build.report


def test_the_ledger_keeps_its_rows_and_gains_the_new_keys(project, old_ledger, first_build):
    ledger = project.query("from member_ledger")
    assert first_build.outcome.statuses["no_member_moved"] == "pass"
    assert len(ledger.merge(old_ledger)) == 20
    assert len(ledger) == 30


def test_a_killed_migration_loses_no_rows_and_the_next_build_completes_it(project_copy, old_history):
    load_fixture_table(project_copy, "history_format_1", "holdout_history")
    kill_during_migration = partial(kill_after_statement, "add column period")
    project_copy.run_dbt("run", "--select", "holdout_history", ok=False, before=kill_during_migration)
    pd.testing.assert_frame_equal(read_history(project_copy), old_history)

    # An engine without transactions would keep the first of the two columns.
    project_copy.query("alter table holdout_history add column harm varchar")
    project_copy.run_dbt("run", "--select", "holdout_history")
    pd.testing.assert_frame_equal(read_history(project_copy)[:-1].drop(columns=FORMAT_2_COLUMNS), old_history)


def test_a_format_2_history_is_kept_and_appended_to(project_copy):
    load_fixture_table(project_copy, "history_format_2", "holdout_history")
    stored_schema = project_copy.query("describe holdout_history")
    stored_history = read_history(project_copy)
    project_copy.run_dbt("run", "--select", "holdout_history")
    pd.testing.assert_frame_equal(read_history(project_copy)[:-1], stored_history, check_dtype=False)

    # A first build creates the same schema.
    project_copy.query("drop table holdout_history")
    project_copy.run_dbt("run", "--select", "holdout_history")
    pd.testing.assert_frame_equal(project_copy.query("describe holdout_history"), stored_schema)


def test_a_run_is_stored_with_its_features_settings_and_version(first_build):
    run = first_build.history.iloc[-1]
    assert run.format_version == 2
    assert run.verdict == "drifted"
    assert run.train_rows == 1500
    assert run.package_version == __version__
    assert {feature["feature"] for feature in json.loads(run.leading_features)} == {"spend", "calls"}
    assert json.loads(run.settings).items() >= {"seed": 7, "folds": 5}.items()


def test_a_full_refresh_appends_one_run(first_build, full_refresh):
    pd.testing.assert_frame_equal(full_refresh.history[:-1], first_build.history)
    assert full_refresh.history.run_id.iloc[-1] not in set(first_build.history.run_id)


def test_rebuilding_the_history_changes_neither_its_rows_nor_the_report(full_refresh, history_rebuild):
    statuses = history_rebuild.outcome.statuses
    assert statuses["holdout_history"] == "success"
    assert statuses["holdout_report"] == "success"
    assert statuses["holdout_history_has_each_run_once"] == "pass"
    pd.testing.assert_frame_equal(history_rebuild.history, full_refresh.history)
    assert history_rebuild.report == full_refresh.report


def test_an_empty_build_changes_neither_the_history_nor_the_report(history_rebuild, empty_build):
    assert empty_build.outcome.statuses["holdout_report"] == "success"
    pd.testing.assert_frame_equal(empty_build.history, history_rebuild.history)
    assert empty_build.report == history_rebuild.report


def test_a_project_wide_ephemeral_fails_the_history_model(empty_build, ephemeral_build):
    assert "holdout_history only ever adds rows" in ephemeral_build.outcome.output
    pd.testing.assert_frame_equal(ephemeral_build.history, empty_build.history)


def test_the_query_from_the_old_docs_still_finds_the_new_features(old_history, full_refresh, new_this_month):
    latest_run = full_refresh.history.iloc[-1]
    churn = new_this_month.loc["churn"]
    assert churn.run_at == latest_run.run_at
    assert churn.verdict_before == "drifted"
    assert list(churn.new_features) == ["calls"]
    assert churn.auc_change == pytest.approx(latest_run.auc - old_history.auc[1])

    retired = new_this_month.loc["retired"]
    assert pd.isna(retired.verdict_before)
    assert list(retired.new_features) == ["spend"]


def test_the_docs_list_every_stored_column(first_build):
    format_section = (REPOSITORY_ROOT / "docs/history.md").read_text(encoding="utf-8").split("## Stored format")[1]
    name_cells = re.findall(r"^\| (`.*?) \|", format_section, re.MULTILINE)
    assert re.findall(r"\w+", " ".join(name_cells)) == list(first_build.history.columns)


def test_a_relative_report_path_is_resolved_against_the_project_directory(project, first_build):
    assert f"report written to {project.path.resolve()}/{REPORT_PATH}" in first_build.outcome.output
    assert not (project.path / "target/holdout/report.html").exists()
