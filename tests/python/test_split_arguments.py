"""Tests that the split macros and the Python functions reject the same arguments, with the same messages."""

import json

import dbt_holdout
import pandas as pd
import pytest
from dbt_project import Project

# Each function's name and arguments after the key, which are valid syntax in both Jinja and Python, and the error.
INVALID_OPTIONS = {
    ("split", "test=20"): "holdout.split: test must be between 0 and 1, got 20. For 20%, write 0.2.",
    ("split", "validation=-0.1"): "holdout.split: validation must be between 0 and 1, got -0.1.",
    ("split", "test='0.2'"): "test must be a number between 0 and 1, got '0.2'.",
    ("split", "test=True"): "test must be a number between 0 and 1, got True.",
    ("split", "test=0.6, validation=0.5"): "must add up to at most 1, got [0.6, 0.5].",
    ("split", "salt=None"): "salt must be text, got None.",
    ("split", "salt=1.10"): "salt must be text, got 1.1.",
    ("split", "method='sha1'"): "method must be 'md5' or 'crc32', got 'sha1'.",
    ("split", "method='crc32', salt='v2'"): "method='crc32' takes no salt, got 'v2'.",
    ("fold", "folds=1"): "holdout.fold: folds must be a whole number from 2 to 2^60, got 1.",
    ("fold", "folds=2.5"): "got 2.5.",
    ("sample", "fraction=5"): "holdout.sample: fraction must be between 0 and 1, got 5. For 5%, write 0.05.",
    ("hash_bucket", "buckets=0"): "holdout.hash_bucket: buckets must be a whole number from 1 to 2^60, got 0.",
}
INVALID_CALLS = {f"{macro}('id', {options})": error for (macro, options), error in INVALID_OPTIONS.items()} | {
    "split(customer_id)": "key must be a SQL expression or a list of them, got nothing. Write it in quotes",
    "split('')": "key must be a SQL expression",
    "split([])": "key must be a SQL expression",
    "fold(['id', none])": "got ['id', None].",
    "split(['a', 'b'], method='crc32')": "method='crc32' takes one key column, got 2.",
    "sample('id')": "fraction must be a number between 0 and 1, got nothing.",
    "hash_bucket('id')": "buckets must be a whole number from 1 to 2^60, got nothing.",
    "row_key('id', alias='t')": "alias is only for rows without a key",
    "default__key_text('id')": "but this target is duckdb",
    "default__row_digest(none)": "Pass a key",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Run a model for each invalid call. `if execute` defers the errors past parsing, so one command reports all."""
    project = Project(tmp_path_factory.mktemp("arguments"))
    for index, macro_call in enumerate(INVALID_CALLS):
        project.write(f"models/invalid_{index}.sql", f"select {{{{ holdout.{macro_call} if execute }}}}")
    project.write("models/late_key.sql", "select {{ holdout.split(['42'] if execute else [], salt=2024) }} as side")
    project.run_dbt("run", ok=False)
    return project


@pytest.fixture(scope="module")
def messages(project):
    """Return dbt's result message for each model, by name."""
    nodes = json.loads((project.path / "target/run_results.json").read_text())["results"]
    return {node["unique_id"].split(".")[-1]: node["message"] for node in nodes}


@pytest.mark.parametrize(("index", "error"), list(enumerate(INVALID_CALLS.values())), ids=list(INVALID_CALLS))
def test_macro_error_states_the_rule_and_the_value(messages, index, error):
    assert error in messages[f"invalid_{index}"]


def test_key_may_be_empty_while_parsing_and_salt_may_be_an_integer(project):
    expected = dbt_holdout.split(pd.Series([42]), salt="2024")
    assert list(project.query("from late_key").side) == list(expected)


@pytest.mark.parametrize(("function_call", "error"), INVALID_OPTIONS.items())
def test_python_error_states_the_rule_and_the_value(function_call, error):
    function_name, options_source = function_call
    options = eval(f"dict({options_source})")
    with pytest.raises(ValueError, match="holdout") as raised:
        getattr(dbt_holdout, function_name)(pd.Series([1]), **options)
    assert error in str(raised.value)
