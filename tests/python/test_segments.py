"""Conditions, the searches for segments, and the SQL predicates that select them."""

import re

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import make_dataset
from dbt_holdout import compare
from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.finding import convert_to_json_values
from dbt_holdout.inspection.conditions import SegmentSearch, make_equality_condition, match_conditions
from dbt_holdout.inspection.segment_bounds import ConditionBuilder
from dbt_holdout.inspection.segments import find_segments
from dbt_holdout.preprocessing.encoder import Encoder

ROW_COUNT = 2_000
ALL_ROWS = np.arange(ROW_COUNT)
NUMBER = ColumnKind.NUMBER
TEXT = ColumnKind.TEXT
# A quoted time, or a number that is not part of a name.
LITERAL = re.compile(r"'(\d{4}-[^']*)'|(?<![\w.])(-?\d[\d.]*(?:e[-+]?\d+)?)")


def find_rules(train, test, *, broad, **options):
    dataset = make_dataset(train, test, **options)
    encoder = Encoder.fit(dataset)
    return find_segments(dataset, encoder, encoder.transform(dataset.features), broad=broad, among=dataset.features)


def match_frame(frame, rule):
    """Evaluate a rule with pandas, independently of `match_conditions`."""
    is_match = pd.Series(True, frame.index)
    for condition in rule.conditions:
        values = frame[condition.feature]
        lower = -np.inf if condition.lower is None else condition.lower
        upper = np.inf if condition.upper is None else condition.upper
        is_inside = values.isin(condition.levels) if condition.levels else values.between(lower, upper)
        is_match &= (is_inside & condition.includes_values) | (values.isna() & condition.includes_null)
    return is_match


def make_correlated_frame(random, row_count):
    first, noise, independent = random.normal(size=(3, row_count))
    return pd.DataFrame({"a": first, "b": 0.9 * first + 0.4 * noise, "z": independent})


@pytest.fixture(scope="module")
def columns():
    random = np.random.default_rng(0)
    numbers = random.normal(size=ROW_COUNT)
    numbers[::9] = np.nan
    return {
        "x": Column("x", NUMBER, numbers),
        "floor": Column("floor", NUMBER, random.integers(6, size=ROW_COUNT).astype(float)),
        "plan": Column.from_text("plan", pa.array(random.choice(["basic", "plus", "pro", None], ROW_COUNT))),
    }


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (Condition("x", NUMBER, lower=2), [1, 2]),
        (Condition("x", NUMBER, upper=2), [0, 1]),
        (Condition("x", NUMBER, upper=2, excludes_upper=True), [0]),
        (Condition("x", NUMBER, lower=2, upper=2, includes_null=True), [1, 3]),
        (Condition("x", NUMBER), [0, 1, 2]),
        (Condition("plan", TEXT, includes_null=True, includes_values=False), [2]),
        (Condition("plan", TEXT, levels=("pro", "absent")), [0, 3]),
        (Condition("plan", TEXT, levels=("pro",), excludes_levels=True, includes_null=True), [1, 2]),
    ],
)
def test_a_condition_matches_its_rows_and_survives_json(condition, expected):
    columns = {
        "x": Column("x", NUMBER, np.array([1, 2, 3, np.nan])),
        "plan": Column.from_text("plan", pa.array(["pro", "basic", None, "pro"])),
    }
    assert np.flatnonzero(match_conditions([condition], columns, np.arange(4))).tolist() == expected
    assert Condition.from_mapping(convert_to_json_values({"condition": condition})["condition"]) == condition


@pytest.mark.parametrize("name", ["x", "floor", "plan"])
def test_an_equality_condition_matches_exactly_the_rows_with_that_value(columns, name):
    hashes = columns[name].hash_values()
    for row in range(20):
        condition = make_equality_condition(columns[name], columns[name].values[row])
        assert (match_conditions([condition], columns, ALL_ROWS) == (hashes == hashes[row])).all()


@pytest.mark.parametrize("variance", [None, np.ones(ROW_COUNT)], ids=["against the rest", "against zero"])
@pytest.mark.parametrize(
    "segment",
    [
        [Condition("x", NUMBER, lower=0.5)],
        [Condition("x", NUMBER, lower=-0.5), Condition("x", NUMBER, upper=0.5)],
        [Condition("x", NUMBER, includes_null=True, includes_values=False)],
        [Condition("plan", TEXT, levels=("pro",), excludes_levels=True, includes_null=True)],
        [Condition("plan", TEXT, levels=("pro",)), Condition("floor", NUMBER, lower=2, upper=2)],
    ],
    ids=["threshold", "interval", "null", "complement", "two columns"],
)
def test_the_search_recovers_the_segment_with_a_high_score(columns, segment, variance):
    expected = match_conditions(segment, columns, ALL_ROWS)
    score = np.random.default_rng(1).normal(size=ROW_COUNT) + 2 * expected
    search = SegmentSearch.from_columns(columns.values(), ALL_ROWS, ALL_ROWS)
    conditions = search.find_best(score, depth=2, variance=variance)
    actual = match_conditions(conditions, columns, ALL_ROWS)
    assert len(conditions) == len(segment)
    assert (actual & expected).sum() > 0.85 * (actual | expected).sum()


def test_the_search_skips_the_excluded_feature_and_finds_nothing_in_a_constant_score(columns):
    search = SegmentSearch.from_columns(columns.values(), ALL_ROWS, ALL_ROWS)
    score = (columns["floor"].values == 2).astype(float)
    assert search.find_best(score)[0].feature == "floor"
    assert search.find_best(score, excluded_feature="floor")[0].feature != "floor"
    assert search.find_best(np.ones(ROW_COUNT)) == []


@pytest.mark.parametrize("group_count", [9, 10])
@pytest.mark.parametrize("kind", [NUMBER, TEXT])
def test_the_search_names_a_value_only_if_ten_groups_hold_it(kind, group_count):
    is_rare = ALL_ROWS < 300
    values = np.where(is_rare, 4242, ALL_ROWS % 3)
    column = Column("x", kind, values * 1.0) if kind is NUMBER else Column.from_text("x", pa.array(values.astype(str)))
    group = np.where(is_rare, ALL_ROWS % group_count, ALL_ROWS)
    conditions = SegmentSearch.from_columns([column], ALL_ROWS, group).find_best(is_rare * 1.0)
    assert conditions
    assert ("4242" in str(conditions)) == (group_count == 10)


def test_a_threshold_is_no_value_of_a_row_outside_the_search():
    column = Column("x", NUMBER, np.random.default_rng(0).permutation(ROW_COUNT).astype(float))
    rows = np.flatnonzero(column.values % 10 != 0)
    search = SegmentSearch.from_columns([column], rows, rows)
    (condition,) = search.find_best((column.values[rows] > 1_500) * 1.0)
    assert condition.lower == pytest.approx(1_500, abs=20)
    assert condition.lower not in column.values


def test_a_rule_selects_its_stated_shares_of_all_rows():
    random = np.random.default_rng(0)
    train = make_correlated_frame(random, 1_500)[["z"]]
    train["plan"] = random.choice(["basic", "plus", "pro"], len(train), p=(0.5, 0.3, 0.2))
    test = make_correlated_frame(random, 1_500)[["z"]] + 0.7
    test["plan"] = random.choice(["basic", "plus", "pro"], len(test), p=(0.3, 0.2, 0.5))
    test.loc[:149, "z"] = np.nan
    rules = find_rules(train, test, broad=True)
    assert {condition.feature for rule in rules for condition in rule.conditions} == {"z", "plan"}
    for rule in rules:
        assert match_frame(train, rule).mean() == rule.train_share
        assert match_frame(test, rule).mean() == rule.test_share


@pytest.mark.parametrize("seed", range(5))
def test_a_pocket_of_twenty_rows_is_found_and_identical_distributions_yield_none(seed):
    random = np.random.default_rng(seed)
    train = make_correlated_frame(random, 2_000)
    test = make_correlated_frame(random, 1_000)
    assert not find_rules(train, test, broad=True)
    test.loc[:19, ["a", "b"]] = random.normal([1.2, -1.2], 0.15, (20, 2))
    (rule,) = find_rules(train, test, broad=False)
    assert rule.is_pocket
    assert match_frame(test[:20], rule).sum() >= 14


def test_rounding_does_not_dilute_a_pocket_next_to_trains_tail():
    random = np.random.default_rng(0)
    train_values = np.r_[random.uniform(0, 100, 20_000), random.uniform(100, 104, 60)]
    values = np.r_[train_values, random.uniform(106, 109, 15)]
    is_test = np.arange(len(values)) >= len(train_values)
    builder = ConditionBuilder(Column("x", NUMBER, values), np.arange(len(values)), is_test, np.ones(len(values), bool))
    condition = builder.build(is_test)
    assert train_values.max() < condition.lower < values[is_test].min()
    assert condition.lower == round(condition.lower)


def make_salaries(random, offset):
    return (random.lognormal(10.5, 0.4, ROW_COUNT) + 20_000 * offset).round(2)


def make_phone_numbers(random, offset):
    return random.integers(2_000_000_000, 7_000_000_000 + 3_000_000_000 * offset, ROW_COUNT)


def make_dense_integers(random, offset):
    """Nearly every integer in the range is stored, each by only a few rows."""
    return random.integers(0, 1_000 + 500 * offset, ROW_COUNT)


def make_single_precision_numbers(random, offset):
    return (make_dense_integers(random, offset) / 100).astype(np.float32)


def make_birth_dates(random, offset):
    days = random.integers(0, 900 + 450 * offset, ROW_COUNT)
    return pa.array(np.datetime64("1981-03-07") + days.astype("timedelta64[D]"))


def make_timestamps(random, offset):
    seconds = random.integers(0, 60_000_000 + 30_000_000 * offset, ROW_COUNT)
    return np.datetime64("1981-03-07T00:00:00") + seconds.astype("timedelta64[s]")


def make_salaries_with_one_extreme(random, offset):
    """Test has a pocket of high salaries, and train has one that is higher still."""
    salaries = make_salaries(random, 0)
    if offset:
        salaries[:60] = random.uniform(610_000, 690_000, 60).round(2)
    else:
        salaries[0] = 7_654_321
    return salaries


def assert_literals_are_disclosable(text, stored_values):
    literals = LITERAL.findall(text)
    assert literals
    for time, number in literals:
        if time:
            row_count = (pd.to_datetime(stored_values) == pd.Timestamp(time)).sum()
        else:
            precision = np.float32 if stored_values.dtype == np.float32 else float
            row_count = (stored_values == precision(number)).sum()
        assert row_count == 0 or row_count >= 10, text


@pytest.mark.parametrize(
    "make_values",
    [
        make_salaries,
        make_phone_numbers,
        make_dense_integers,
        make_single_precision_numbers,
        make_birth_dates,
        make_timestamps,
        make_salaries_with_one_extreme,
    ],
)
def test_a_predicate_holds_no_rare_value_and_selects_its_stated_shares(make_values):
    random = np.random.default_rng(0)
    train = pa.table({"id": ALL_ROWS, "x": make_values(random, 0)})
    test = pa.table({"id": ALL_ROWS + ROW_COUNT, "x": make_values(random, 1)})
    stored_values = pa.concat_tables([train, test])["x"].to_pandas()
    segments = compare(train, test, key="id").segments
    assert len(segments)
    for segment in segments.itertuples():
        assert_literals_are_disclosable(segment.predicate, stored_values)
        for side, share in [(train, segment.train_share), (test, segment.test_share)]:
            # A table, unlike an Arrow scan, is filtered by DuckDB's own comparison rules.
            with duckdb.connect() as connection:
                connection.from_arrow(side).create("side")
                assert len(connection.table("side").filter(segment.predicate)) / ROW_COUNT == pytest.approx(share)


def test_a_value_that_many_rows_of_a_few_groups_hold_is_not_in_a_predicate():
    random = np.random.default_rng(0)
    sides = []
    for offset in (0, 1):
        salaries = make_salaries(random, offset)[:200]
        sides.append(pd.DataFrame({"person": np.arange(200) + 200 * offset, "x": salaries}).loc[np.arange(3_000) % 200])
    segments = compare(*sides, group="person").segments
    assert len(segments)
    for predicate in segments.predicate:
        assert_literals_are_disclosable(predicate, pd.concat(sides).x.drop_duplicates())


def test_a_frequent_value_is_named_exactly():
    random = np.random.default_rng(0)
    train = pd.DataFrame({"id": ALL_ROWS, "x": make_salaries(random, 0)})
    test = pd.DataFrame({"id": ALL_ROWS + ROW_COUNT, "x": make_salaries(random, 0)})
    test.loc[:399, "x"] = 31_337
    assert '"x" = 31337' in compare(train, test, key="id").segments.predicate.tolist()
