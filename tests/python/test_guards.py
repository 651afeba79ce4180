"""Tests of the generic tests no_leakage, split_shares and split_balance on DuckDB."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from dbt_project import Project
from guard_cases import EXPECTED_STATUSES, declare_test, write_cases
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

FALSE_ALARM_RATE = 1e-4
# Data tests on the empty model `trial`, by name. `is_failing` runs their compiled SQL on other rows.
TRIAL_TEST_SHARES = {"default_share": 0.2, "tiny_share": 0.0001, "half_share": 0.5, "large_share": 0.999}
TRIAL_BALANCE_OPTIONS = {"min_keys_0": {"min_keys": 0}, "min_keys_default": {}, "min_keys_3": {"min_keys": 3}}


def write_trial_model(project):
    """Write the empty model `trial`, with its data tests."""
    project.write("models/trial.sql", "select 1 as id, 'train' as split, 1 as label where false")
    share_tests = [
        declare_test(name, "split_shares", {"key": "id", "test": share}) for name, share in TRIAL_TEST_SHARES.items()
    ]
    balance_tests = [
        declare_test(name, "split_balance", {"key": "id", **options}) for name, options in TRIAL_BALANCE_OPTIONS.items()
    ]
    label_column = {"name": "label", "data_tests": balance_tests}
    model = {"name": "trial", "data_tests": share_tests, "columns": [label_column]}
    project.write("models/trial.yml", {"models": [model]})


def write_quoted_model(project):
    """Write a model whose column names need quotes, with a data test that has a `where` filter."""
    project.write("models/quoted.sql", """select id as "select", split as "a""b" from {{ ref('orders') }}""")
    arguments = {"key": '"select"', "split_column": '"a""b"', "validation": 0.1}
    project.write_data_tests("quoted", [declare_test("twelve_keys", "split_shares", arguments, where='"select" < 12')])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("guards"))
    write_cases(project)
    write_trial_model(project)
    write_quoted_model(project)
    project.run_dbt("run")
    return project


@pytest.fixture(scope="module")
def outcome(project):
    return project.run_dbt("test", "--store-failures", "--warn-error", ok=False)


@pytest.fixture(scope="module")
def read_failures(project, outcome):
    """Return a function that reads the stored failing rows of a data test."""
    return lambda name: project.query(f"from main_dbt_test__audit.{name} order by all")


@pytest.fixture(scope="module")
def is_failing(project, outcome):
    """Return a function that runs a compiled test of `trial` on the given columns, which is much faster than dbt."""
    compiled_tests = {path.stem: path.read_text() for path in project.path.glob("target/compiled/**/trial.yml/*.sql")}
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("attach ':memory:' as warehouse")

        def is_failing(name, **columns):
            connection.register("input_rows", pd.DataFrame(columns))
            connection.execute("create or replace table warehouse.main.trial as from input_rows")
            return bool(connection.execute(compiled_tests[name]).fetchall())

        yield is_failing


def make_splits(key_count, test_count):
    """Return `key_count` split labels, of which the first `test_count` are test."""
    return np.where(np.arange(key_count) < test_count, "test", "train")


def compute_tail_quantiles(distribution):
    """Return the two counts beyond which `distribution` has at most FALSE_ALARM_RATE of its mass.

    A test fails only in the two tails, so if it passes at both counts, its false alarm rate is at most that.
    """
    return distribution.ppf(FALSE_ALARM_RATE / 2), distribution.isf(FALSE_ALARM_RATE / 2)


def test_correct_splits_pass_and_incorrect_ones_fail(outcome):
    assert {name: outcome.statuses[name] for name in EXPECTED_STATUSES} == EXPECTED_STATUSES


def test_empty_relations_quoted_names_and_filters_pass_without_a_warning(outcome):
    assert {outcome.statuses[name] for name in [*TRIAL_TEST_SHARES, "min_keys_0", "twelve_keys"]} == {"pass"}
    assert "deprecat" not in outcome.output.lower()


def test_no_leakage_reports_the_key_and_its_row_count_in_each_split(read_failures):
    rows = read_failures("leakage_one_row")[["key_1", "split", "row_count"]]
    assert rows.to_numpy().tolist() == [[42, "test", 1], [42, "validation", 4]]
    assert read_failures("leakage_null_key")["problem"].str.contains("no key").tolist() == [True]


def test_split_shares_reports_key_counts_with_actual_and_expected_shares(project, read_failures):
    test_count = project.query("select count(distinct id) from orders where split = 'test'").iloc[0, 0]
    row = read_failures("shares_wrong").set_index("split").loc["test"]
    assert row.key_count == test_count
    assert row.total_keys == 2000
    assert row.actual_share == test_count / 2000
    assert row.expected_share == 0.3
    assert "fewer keys" in row.problem


@pytest.mark.parametrize(
    ("name", "key_count", "problem"),
    [
        ("shares_null", 1, "NULL split"),
        ("shares_null_key", 1, "NULL key"),
        ("shares_unknown", 1, "not train, validation or test"),
        ("shares_missing", 0, "fewer keys"),
    ],
)
def test_split_shares_reports_a_null_unknown_or_missing_split(read_failures, name, key_count, problem):
    rows = read_failures(name)
    matching_rows = rows[rows["problem"].str.contains(problem)]
    assert matching_rows["key_count"].tolist() == [key_count]


def test_split_balance_reports_the_value_and_the_split(read_failures):
    row = read_failures("balance_skewed").set_index(["label", "split"]).loc[(True, "test")]
    assert row.share_in_split == pytest.approx(2 / 3, abs=0.05)
    assert row.overall_share == pytest.approx(0.4, abs=0.05)
    assert "commoner" in row.problem
    assert read_failures("balance_null")["label"].isna().any()
    assert read_failures("balance_continuous")["problem"].str.contains("bands").all()


def test_split_balance_reports_a_split_with_no_positive(read_failures):
    rows = read_failures("balance_no_positive")[["label", "split", "keys_with_value"]]
    assert rows.to_numpy().tolist() == [[1, "test", 0], [1, "validation", 0]]


@pytest.mark.parametrize(
    ("test_labels", "train_labels", "should_fail"),
    [
        ([0, 0, 0], [0, 0, 1], True),
        ([0, 0, 1], [0, 0, 0], True),
        ([0, 0, None], [0, 0, 1], True),
        ([None, None, None], [None, None, 1], True),
        ([0, 0, 1], [0, 0, 1], False),
        ([0, 0, 1], [0, None, 1], False),
        ([0, 0, 1], [0, 2, 1], False),
        ([0, 0, 0], [0, 0, 0], False),
    ],
)
def test_every_split_needs_both_values_of_a_binary_label(is_failing, test_labels, train_labels, should_fail):
    labels = pd.array(test_labels + train_labels, "Int64")
    assert is_failing("min_keys_default", id=range(6), split=make_splits(6, 3), label=labels) == should_fail


def test_min_keys_counts_keys_and_not_rows(is_failing):
    columns = {"split": make_splits(12, 6), "label": [0, 1] * 6}
    assert not is_failing("min_keys_3", id=range(12), **columns)
    assert is_failing("min_keys_3", id=[2, *range(1, 12)], **columns)


@pytest.mark.parametrize("name", TRIAL_TEST_SHARES)
@pytest.mark.parametrize("key_count", [1, 12, 2000])
def test_false_alarm_rate_of_split_shares_is_within_the_documented_bound(is_failing, name, key_count):
    for test_count in compute_tail_quantiles(stats.binom(key_count, TRIAL_TEST_SHARES[name])):
        assert not is_failing(name, id=np.arange(key_count), split=make_splits(key_count, test_count))


@pytest.mark.parametrize(("key_count", "test_count"), [(12, 12), (1000, 270), (1000, 140), (100_000, 20_700)])
def test_incorrect_shares_fail_at_every_size(is_failing, key_count, test_count):
    assert is_failing("default_share", id=np.arange(key_count), split=make_splits(key_count, test_count))


def test_key_with_most_of_the_rows_counts_once(is_failing):
    row_counts = [10_000] + [1] * 11
    keys = np.repeat(np.arange(12), row_counts)
    assert not is_failing("default_share", id=keys, split=make_splits(12, 2)[keys])


@pytest.mark.parametrize(
    ("key_count", "test_count", "positive_count"), [(12, 2, 2), (40, 20, 20), (2000, 400, 5), (2000, 20, 600)]
)
def test_false_alarm_rate_of_split_balance_is_within_the_documented_bound(
    is_failing, key_count, test_count, positive_count
):
    splits = make_splits(key_count, test_count)
    for test_positive_count in compute_tail_quantiles(stats.hypergeom(key_count, positive_count, test_count)):
        test_labels = np.arange(test_count) < test_positive_count
        train_labels = np.arange(key_count - test_count) < positive_count - test_positive_count
        labels = np.concatenate([test_labels, train_labels])
        assert not is_failing("min_keys_0", id=np.arange(key_count), split=splits, label=labels)


@given(
    key_count=st.integers(1, 400),
    class_count=st.integers(1, 60),
    key_label_probability=st.floats(0, 1),
    seed=st.integers(0, 1000),
)
@example(key_count=12, class_count=2, key_label_probability=1.0, seed=0)
def test_random_split_is_balanced_when_labels_cluster_by_key(
    is_failing, key_count, class_count, key_label_probability, seed
):
    rng = np.random.default_rng(seed)
    row_counts = rng.zipf(1.6, key_count).clip(max=500)
    keys = np.repeat(np.arange(key_count), row_counts)
    key_labels = rng.zipf(1.5, key_count) % class_count
    has_key_label = rng.random(len(keys)) < key_label_probability
    labels = np.where(has_key_label, key_labels[keys], rng.integers(class_count, size=len(keys)))
    splits = rng.choice(["train", "validation", "test"], key_count, p=[0.7, 0.1, 0.2])
    assert not is_failing("min_keys_0", id=keys, split=splits[keys], label=labels)


def test_argument_error_names_the_test_and_the_fix(tmp_path):
    project = Project(tmp_path)
    project.write("models/orders.sql", "select 1 as id")
    project.write_data_tests("orders", [declare_test("percent", "split_shares", {"key": "id", "test": 20})])
    output = project.run_dbt("parse", ok=False).output
    assert "holdout.split_shares: test must be between 0 and 1, got 20. For 20%, write 0.2." in output
