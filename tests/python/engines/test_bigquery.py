"""Tests of BigQuery's SQL on ZetaSQL, its open-source analyser. They cover types and expressions, not the adapter."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from adapter_emulation import emulate_adapter
from dbt_project import Project
from servers import get_installed_path
from split_cases import format_jinja_literal, render_expressions
from time_cases import assert_instant_splits, build_instants_model

# Key 7 is in both splits, and only train has a positive.
ORDERS_SQL = """(
    select cast(mod(n, 20) as float64) as id, n as part, n < 3 as churned, cast(mod(n, 2) as float64) as even,
        if(mod(n, 20) >= 16 or n = 7, 'test', 'train') as split
    from unnest(generate_array(0, 39)) as n
)"""
# Each case has a generic test, and its arguments after the relation.
GUARD_CASES = {
    "leaky": ("no_leakage", "'id'"),
    "leak_free": ("no_leakage", "['id', 'part']"),
    "balanced": ("split_balance", "'even', 'id'"),
    "missing_class": ("split_balance", "'churned', 'id'"),
    "shares": ("split_shares", "'id'"),
}


@pytest.fixture(scope="module")
def sql(tmp_path_factory):
    """Return the rendered SQL of each query by name, and under "checks" the checks of check_hash as JSON."""
    project = Project(tmp_path_factory.mktemp("bigquery"))
    emulate_adapter(project, "bigquery", host_adapter="duckdb")
    project.write("macros/types.sql", "{% macro duckdb__type_string() %}string{% endmacro %}")
    instants_model = build_instants_model("datetime", "timestamp")
    project.write("macros/instants.sql", f"{{% macro build_instants() %}}{instants_model}{{% endmacro %}}")

    orders = format_jinja_literal(ORDERS_SQL)
    calls = {name: f"holdout.test_{test}({orders}, {arguments})" for name, (test, arguments) in GUARD_CASES.items()}
    ledger_settings = {"key": ["id"], "split_column": "split", "edition": 1, "min_overlap": 0.5}
    calls["ledger"] = f"holdout.build_ledger_audit({orders}, none, {ledger_settings}) ~ 'select * from problems'"
    calls["instants"] = "build_instants()"
    checks = "holdout.build_key_text_checks() + holdout.build_hash_checks() + holdout.build_crc32_checks()"
    calls["checks"] = f"tojson({checks})"
    return render_expressions(project, calls)


@pytest.fixture(scope="module")
def results(sql):
    """Return each query's rows or error message. One process runs all the queries, since it is slow to start."""
    queries = {name: text for name, text in sql.items() if name != "checks"}
    queries |= {check["name"]: f"select {check['sql']} as value" for check in json.loads(sql["checks"])}
    command = [get_installed_path(".venv-stand-ins/bin/python"), Path(__file__).with_name("run_zetasql.py")]
    queries_json = json.dumps(list(queries.values()))
    completed = subprocess.run(command, input=queries_json, stdout=subprocess.PIPE, text=True, check=True)
    return dict(zip(queries, json.loads(completed.stdout), strict=True))


def test_hash_checks_pass(sql, results):
    for check in json.loads(sql["checks"]):
        expected = check["expected"]
        # JSON quotes an integer that a double cannot represent.
        assert results[check["name"]] in ([{"value": expected}], [{"value": str(expected)}]), check


def test_split_by_time_handles_every_time_type_and_null(results):
    assert_instant_splits(pd.DataFrame(results["instants"]))


def test_guards_accept_float_keys(results):
    assert results["leak_free"] == []
    assert results["balanced"] == []
    assert results["shares"] == []
    assert sorted((row["key_1"], row["split"]) for row in results["leaky"]) == [(7, "test"), (7, "train")]
    assert [(row["label"], row["split"]) for row in results["missing_class"]] == [(True, "test")]
    assert [row["row_key"] for row in results["ledger"]] == ["7"]
