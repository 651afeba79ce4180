"""Tests of an append-only model in an installed package, where the root project's settings override its own."""

import re
import textwrap

import pytest
import yaml
from dbt_project import REPOSITORY_ROOT, Project

LOG_MODEL = """
{% call holdout.append_only(unique_by=['run', 'part'], format_version=2) %}
    select run, part, 'same' as shared from {{ ref('runs') }}
{% endcall %}
"""

SUPPORTED_CONFIGS = {
    "defaults": {},
    "table": {"+materialized": "table"},
    "refreshed": {"+full_refresh": True},
    "unique_key": {"+unique_key": "shared"},
    "delete_insert": {"+incremental_strategy": "delete+insert"},
    "merge": {"+incremental_strategy": "merge"},
    "synced": {"+on_schema_change": "sync_all_columns"},
    "strict": {"+on_schema_change": "fail"},
}
REJECTED_CONFIGS = {
    "view": {"+materialized": "view"},
    "keyed_delete": {"+incremental_strategy": "delete+insert", "+unique_key": "shared"},
    "keyed_merge": {"+incremental_strategy": "merge", "+unique_key": "shared"},
    "overwrite": {"+incremental_strategy": "insert_overwrite"},
}
MODEL_NAMES = [*SUPPORTED_CONFIGS, *REJECTED_CONFIGS, "ephemeral", "newer", "foreign"]


def write_input_runs(project, *runs):
    """Write the upstream model, with two rows for each of `runs`."""
    rows = ", ".join(f"({run}, 1), ({run}, 2)" for run in runs)
    project.write("dbt_packages/logs/models/runs.sql", f"select * from (values {rows}) as runs (run, part)")


def read_stored_runs(project, name):
    """Return the `run` column of the model `log_<name>`, sorted."""
    return project.query(f"select run from log_{name} order by run")["run"].tolist()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("append_only"))
    # dbt requires packages.yml to list exactly as many packages as are installed.
    project.write("packages.yml", {"packages": [{"local": str(REPOSITORY_ROOT)}, {"local": "dbt_packages/logs"}]})
    project.write("dbt_packages/logs/dbt_project.yml", {"name": "logs", "version": "1.0.0"})
    for name in MODEL_NAMES:
        project.write(f"dbt_packages/logs/models/{name}/log_{name}.sql", LOG_MODEL)
    write_input_runs(project, 1, 2)
    project.run_dbt("run")
    project.query("update log_newer set format_version = 3 where run = 2")
    project.query("alter table log_foreign drop column format_version")
    project.query("alter table log_synced alter column part type double")
    project.query("update log_synced set part = 0.5 where run = 1")
    return project


@pytest.fixture(scope="module")
def outcome(project):
    """Override each model's settings, run with --full-refresh and then --empty, and return the first outcome."""
    overrides = SUPPORTED_CONFIGS | REJECTED_CONFIGS | {"ephemeral": {"+materialized": "ephemeral"}}
    project.configure(models={"logs": overrides})
    project.write("models/uncalled.sql", "{{ holdout.append_only('run', 1) if execute }}")
    write_input_runs(project, 2, 3)
    outcome = project.run_dbt("run", "--full-refresh", ok=False)
    project.run_dbt("run", "--empty", ok=False)
    return outcome


@pytest.mark.parametrize("name", SUPPORTED_CONFIGS)
def test_rows_are_kept_and_added_once_through_full_refresh_and_empty(project, outcome, name):
    assert outcome.statuses[f"log_{name}"] == "success"
    assert read_stored_runs(project, name) == [1, 1, 2, 2, 3, 3]


def test_schema_sync_narrows_no_stored_value(project, outcome):
    assert project.query("select part from log_synced where run = 1")["part"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("name", REJECTED_CONFIGS)
def test_setting_that_would_lose_rows_is_rejected(project, outcome, name):
    assert f"log_{name} only ever adds rows, but it is configured with" in outcome.output
    assert read_stored_runs(project, name) == [1, 1, 2, 2]


def test_ephemeral_model_does_not_modify_its_table(project, outcome):
    assert read_stored_runs(project, "ephemeral") == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("newer", "up to format 2, but it holds rows of format 3"),
        ("foreign", "no format_version"),
    ],
)
def test_table_of_unknown_format_is_rejected(project, outcome, name, message):
    assert message in outcome.output
    assert read_stored_runs(project, name) == [1, 1, 2, 2]


def test_call_without_a_query_is_rejected(outcome):
    assert "it wraps the model's query, got none" in outcome.output


def test_config_suggested_by_the_error_overrides_a_project_wide_setting(project, outcome):
    pattern = r"^ *models:\n *logs:\n *view:\n.*?unique_key: null"
    suggested_yaml = re.search(pattern, outcome.output, re.DOTALL | re.MULTILINE).group()
    suggested_config = yaml.safe_load(textwrap.dedent(suggested_yaml))["models"]
    project_wide_config = {"+materialized": "view", "+full_refresh": True} | REJECTED_CONFIGS["keyed_delete"]
    project.configure(models=project_wide_config | suggested_config)
    project.run_dbt("run", "--select", "+log_view")
    assert read_stored_runs(project, "view") == [1, 1, 2, 2, 3, 3]
