"""dbt 2 has its own Jinja implementation. The macros must render the same SQL and errors there as on dbt 1."""

import json
import re

import pytest
from dbt2_stand_in import Dbt2Project
from dbt_holdout.core.settings import Settings
from dbt_project import Project
from guard_cases import EXPECTED_STATUSES, write_cases, write_ledger
from servers import LOOPBACK, find_free_port
from settings_cases import (
    INVALID_DECLARATIONS,
    VALID_SETTINGS,
    add_sides,
    read_comparisons,
    remove_sides,
    write_validating_model,
)
from split_cases import CALLS, SPECIAL_CHARACTER_TEXTS, build_macro_call, format_jinja_literal, render_expressions
from test_split_arguments import INVALID_CALLS
from test_split_by_time import INVALID_CALLS as INVALID_TIME_ARGUMENTS

TIED_SHARES = [0.0000005, 0.0000025, 0.0078125, 0.0234375]
"""Each, times a million, is exactly halfway between two integers."""
CUTOFFS = [
    "'2024-02-29'",
    "'1969-07-01T05:30+05:30'",
    "'2024-06-30 16:00:00.25-08'",
    "modules.datetime.date(2099, 7, 1)",
]
QUOTING_MACROS = ["default__text_literal", "spark__text_literal", "bigquery__text_literal", "bigquery__quote_name"]


def list_expressions():
    expressions = [
        build_macro_call("split", "k", validation=0.1, method="crc32"),
        "holdout.split_by_time('t', '2024-07-01', 3 / 256, '2024-04-01', key='k', validation=0.1)",
        "holdout.row_key(alias='t')",
        "holdout.test_no_leakage('t', ['k', 'j'])",
        "holdout.test_split_shares('t', 'k', test=0.0078125)",
        "holdout.test_split_balance('t', 'y', 'k', min_keys=3)",
    ]
    for macro, options in CALLS.values():
        expressions.append(build_macro_call(macro, ["k", "j"], **options))
    for share in TIED_SHARES:
        expressions.append(f"holdout.split('k', {share:.7f}, {share:.7f}) ~ holdout.sample('k', {share:.7f})")
    for salt in [*SPECIAL_CHARACTER_TEXTS, "%41 a/b~+\x7f\x85"]:
        expressions.append(build_macro_call("fold", "k", salt=salt))
    for macro in QUOTING_MACROS:
        expressions += [f"holdout.{macro}({format_jinja_literal(text)})" for text in SPECIAL_CHARACTER_TEXTS]
    for adapter in ["bigquery", "postgres", "redshift", "snowflake"]:
        expressions.append(f"holdout.{adapter}__int64_crc32('k')")
    for adapter in ["bigquery", "postgres", "redshift", "snowflake", "spark", "trino"]:
        expressions.append(f"holdout.{adapter}__key_text('k')")
    for cutoff in CUTOFFS:
        expressions.append(f"holdout.split_by_time('t', {cutoff}, gap_days=30)")
    return expressions


def find_error(output, model_name):
    [error] = [error for error in output.split("[error]") if f"models/{model_name}.sql" in error]
    return error


@pytest.fixture
def project(tmp_path):
    return Dbt2Project(tmp_path)


@pytest.mark.parametrize("adapter", ["snowflake", "duckdb"])
@pytest.mark.parametrize("materialized", [None, "view", "ephemeral"])
def test_a_project_that_installs_the_package_parses_without_warnings(project, monkeypatch, adapter, materialized):
    monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    if adapter == "snowflake":
        credentials = dict.fromkeys(["account", "user", "password", "database", "schema", "warehouse"], "dummy")
        project.connect_to({"type": "snowflake", "host": LOOPBACK, "port": find_free_port(), **credentials})
    if materialized:
        project.configure(models={"+materialized": materialized})
    project.write("models/customers.sql", "select {{ holdout.split('id') }} as split")

    output = project.run_dbt("parse").output

    assert "warning" not in output.lower()


def test_the_macros_render_the_same_sql_as_on_dbt_1(project, tmp_path_factory):
    expressions = {expression: expression for expression in list_expressions()}
    expected = render_expressions(Project(tmp_path_factory.mktemp("dbt1")), expressions)
    assert render_expressions(project, expressions) == expected


def test_the_hash_vectors_pass(project):
    assert "checks passed" in project.run_dbt("run-operation", "holdout.check_hash", "--no-write-json").output


def test_the_guards_pass_valid_splits_and_fail_invalid_splits(project):
    write_cases(project)
    statuses = project.run_dbt("build", ok=False).statuses
    assert {name: statuses[name] for name in EXPECTED_STATUSES} == EXPECTED_STATUSES


def test_a_ledger_grows_without_warnings_and_detects_a_new_salt(project):
    for key_count, salt, expected_status in [(20, "", "pass"), (30, "", "pass"), (40, "v2", "fail")]:
        split_sql = f"{{{{ holdout.split('id', salt='{salt}') }}}}"
        write_ledger(project, "customers", f"select id, {split_sql} as split from range({key_count}) as t (id)")
        outcome = project.run_dbt("build", "--full-refresh", ok=expected_status == "pass")
        assert outcome.statuses["customers_stays"] == expected_status
        assert "warning" not in outcome.output.lower()
    assert len(project.query("from customers_ledger")) == 30


def test_invalid_arguments_violate_the_same_rules_as_on_dbt_1(project):
    time_calls = {f"split_by_time({arguments})": message for arguments, message in INVALID_TIME_ARGUMENTS.items()}
    messages_by_call = INVALID_CALLS | time_calls
    for index, call in enumerate(messages_by_call):
        project.write(f"models/invalid_{index}.sql", f"select {{{{ holdout.{call} if execute }}}}")
    output = project.run_dbt("run", ok=False).output
    for index, message in enumerate(messages_by_call.values()):
        # dbt 2 prints some values differently, so compare only the text before the value.
        expected_rule = message.split(", got")[0].split("got ")[0]
        assert expected_rule in find_error(output, f"invalid_{index}")


def test_a_relative_path_is_resolved_against_the_project_directory(project):
    assert render_expressions(project, {"path": "holdout.resolve_project_path('target')"}) == {"path": "./target"}


def test_a_declared_comparison_fails_and_asks_for_dbt_1(project):
    project.write("models/a.sql", "select 1 as x")
    output = project.compare({"name": "drift", "train": "a", "test": "a"}, ok=False).output
    assert "comparisons need dbt 1" in output


def test_valid_settings_are_normalized_as_in_python(project):
    for case, settings in VALID_SETTINGS.items():
        write_validating_model(project, case, [add_sides(settings)])
    project.run_dbt("run")
    for case, settings in VALID_SETTINGS.items():
        [comparison] = read_comparisons(project, case)
        expected = Settings.from_mapping(remove_sides(add_sides(settings)))
        assert remove_sides(comparison) == json.loads(expected.to_json())


def test_invalid_settings_get_the_same_messages_as_on_dbt_1(project):
    for index, (declaration, _) in enumerate(INVALID_DECLARATIONS):
        write_validating_model(project, f"invalid_{index}", declaration, resolves_sides=True)
    output = project.run_dbt("run", ok=False).output
    # dbt 2 prints NaN and lists differently.
    output = re.sub(r"\[\s+(\S+),\s+\]", r"[\1]", output.replace("NaN", "nan"))
    for index, (_, expected) in enumerate(INVALID_DECLARATIONS):
        assert expected in find_error(output, f"invalid_{index}")
