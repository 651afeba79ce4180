"""Tests of the split macros on Trino."""

import dbt_holdout
import pandas as pd
import pytest
from split_cases import (
    SPECIAL_CHARACTER_TEXTS,
    assert_stored_keys_match_python,
    build_macro_call,
    build_quoting_call,
    render_expressions,
)
from trino.exceptions import TrinoUserError


@pytest.fixture(scope="module")
def project(new_trino_project):
    return new_trino_project()


@pytest.fixture(scope="module")
def sql(project):
    calls = {
        "bucket": build_macro_call("hash_bucket", "k", buckets=2**60),
        "by_time": "holdout.split_by_time('k', '2024-07-01')",
    }
    return render_expressions(project, calls | {text: build_quoting_call(text) for text in SPECIAL_CHARACTER_TEXTS})


def test_check_hash_passes(project):
    assert "checks passed" in project.run_dbt("run-operation", "holdout.check_hash").output


def test_stored_keys_of_every_type_match_python(project):
    assert_stored_keys_match_python(project, max_part_count=6)


def test_single_precision_key_keeps_its_eighth_digit(project, sql):
    keys = [12345678, 12345679, 12345681]
    rows = project.query(f"select {sql['bucket']} as bucket from unnest(cast(array{keys} as array(real))) as t (k)")
    assert list(rows.bucket) == list(dbt_holdout.hash_bucket(pd.Series(keys), 2**60))


@pytest.mark.parametrize("key", ["real '1234567.5'", "real '16777216'", "nan()"])
def test_float_that_is_not_an_exact_integer_raises_an_error(project, sql, key):
    with pytest.raises(TrinoUserError, match="holdout: a floating-point key must be whole"):
        project.query(f"select {sql['bucket']} from (values {key}) as t (k)")


def test_last_nanosecond_before_a_cutoff_is_train(project, sql):
    instant = "timestamp '2024-06-30 23:59:59.999999999'"
    rows = project.query(f"select {sql['by_time']} as side from (values {instant}) t (k)")
    assert list(rows.side) == ["train"]


def test_special_characters_round_trip_in_literals_and_identifiers(project, sql):
    for text in SPECIAL_CHARACTER_TEXTS:
        assert project.query(sql[text]).to_numpy().tolist() == [[text]]
