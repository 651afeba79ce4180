"""No value that fewer than ten rows or groups hold is shown exactly."""

import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from column_cases import ROW_COUNT, draw_names, draw_normal, draw_plans, draw_reviews, encode_sides
from dbt_holdout import compare
from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.disclosure import ValueRounder
from dbt_holdout.core.formatting import format_exact_number
from dbt_holdout.inspection.column_shift import measure_column_shifts
from dbt_holdout.inspection.distributions import compute_distributions, compute_transform_distributions
from dbt_holdout.inspection.relations import find_changed_relations
from dbt_holdout.inspection.segments import find_segments
from dbt_holdout.output.messages.changes import advise_on_change, describe_change
from hypothesis import given, settings
from hypothesis import strategies as st

DAY = 86_400.0
START_SECONDS = pd.Timestamp("2020-01-01").timestamp()

NUMBER_GENERATORS = {
    "normal": lambda random, count: random.normal(size=count),
    "salaries": lambda random, count: random.lognormal(11, 1, count).round(-3),
    "prices": lambda random, count: random.lognormal(1, 1, count).round(2),
    "latitudes": lambda random, count: (40.7 + random.random(count) / 20).round(6),
    "phone numbers": lambda random, count: random.integers(2 * 10**9, 10**10, count),
    "card numbers": lambda random, count: random.integers(4 * 10**15, 5 * 10**15, count),
    "dense integers": lambda random, count: random.integers(-count // 6, count // 6 + 2, count),
    "dense long integers": lambda random, count: 2 * 10**9 + random.integers(count // 3 + 2, size=count),
    "counts": lambda random, count: random.zipf(2, count) + 1,
    "mostly zero": lambda random, count: random.exponential(50, count) * (np.arange(count) % 3 == 0),
    "many magnitudes": lambda random, count: 10 ** random.uniform(-12, 12, count),
}
TIMESTAMP_GENERATORS = {
    "dates": lambda random, count: START_SECONDS + DAY * random.integers(900, size=count),
    "birthdays": lambda random, count: DAY * random.integers(-15_000, 15_000, count),
    "timestamps": lambda random, count: START_SECONDS + random.integers(900 * 86_400, size=count),
    "dense seconds": lambda random, count: START_SECONDS + random.integers(count, size=count),
}
GENERATORS = NUMBER_GENERATORS | TIMESTAMP_GENERATORS


def make_rounder(values, group=None, kind=ColumnKind.NUMBER, **options):
    values = np.asarray(values, float)
    group = np.arange(len(values)) if group is None else group
    return ValueRounder.from_column(Column("c", kind, values, **options), group)


def find_rare_values(values, group):
    if set(values) <= {0, 1}:
        return set()
    group_counts = pd.Series(group).groupby(values).nunique()
    return set(group_counts.index[group_counts < 10])


@pytest.mark.parametrize("name", GENERATORS)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), row_count=st.sampled_from([3, 30, 600]), group_size=st.sampled_from([1, 7]))
def test_rounding_hides_rare_values_and_preserves_order(name, seed, row_count, group_size):
    kind = ColumnKind.TIMESTAMP if name in TIMESTAMP_GENERATORS else ColumnKind.NUMBER
    values = GENERATORS[name](np.random.default_rng(seed), row_count).astype(float)
    group = np.arange(row_count) // group_size
    rounder = make_rounder(values, group, kind)
    rare_values = find_rare_values(values, group)
    distinct_values = np.unique(values)
    is_rare = np.isin(distinct_values, list(rare_values))

    lower = np.array([rounder.round(value, "down") for value in distinct_values])
    upper = np.array([rounder.round(value, "up") for value in distinct_values])
    nearest = np.array([rounder.round(value) for value in distinct_values])

    assert [not rounder.is_disclosable(value) for value in distinct_values] == is_rare.tolist()
    assert ((lower < distinct_values) == is_rare).all()
    assert ((upper > distinct_values) == is_rare).all()
    assert ((nearest == lower) | (nearest == upper)).all()
    assert (np.diff(lower) >= 0).all()
    assert (np.diff(upper) >= 0).all()
    for common_value in distinct_values[~is_rare]:
        assert np.count_nonzero((lower <= common_value) & (common_value <= upper)) == 1
    shown_texts = {format_exact_number(kind, value) for value in [*lower, *upper]}
    assert shown_texts.isdisjoint(format_exact_number(kind, value) for value in rare_values)


@pytest.mark.parametrize(("group_count", "expected"), [(9, False), (10, True)])
def test_disclosure_counts_groups_rather_than_rows(group_count, expected):
    rounder = make_rounder(np.full(90, 123.0), np.arange(90) % group_count)
    assert rounder.is_disclosable(123) is expected


def test_outlier_keeps_one_significant_digit():
    rounder = make_rounder([*np.linspace(30_000, 90_000, 500), 1_234_567])
    assert rounder.round(1_234_567, "down") == 1_000_000
    assert rounder.round(1_234_567, "up") == 2_000_000


def test_many_values_of_one_group_are_rounded_like_one_value():
    positions = 51.50135 + np.linspace(0, 1e-4, 500)
    rounder = make_rounder(positions, np.zeros(500, int))
    assert rounder.round(positions[250]) == 50


@pytest.mark.parametrize("row_count", [20, 2000])
def test_narrow_range_keeps_enough_digits(row_count):
    latitudes = NUMBER_GENERATORS["latitudes"](np.random.default_rng(0), row_count)
    rounder = make_rounder(latitudes)
    assert [rounder.round(value) for value in latitudes] == pytest.approx(latitudes, abs=0.005)


def test_timestamp_is_rounded_to_calendar_units():
    seconds = START_SECONDS + 12_345 + 5 * DAY * np.arange(72)
    rounder = make_rounder(seconds, kind=ColumnKind.TIMESTAMP)
    assert format_exact_number(ColumnKind.TIMESTAMP, rounder.round(seconds[15], "down")) == "2020-03-01"
    assert format_exact_number(ColumnKind.TIMESTAMP, rounder.round(seconds[15], "up")) == "2020-04-01"


def test_single_precision_value_is_not_shown_as_its_decimal_spelling():
    rounder = make_rounder(np.float32([0.3, 0.7]), single_precision=True)
    assert rounder.round(np.float32(0.3), "down") == 0.2


def test_pair_in_one_cell_keeps_its_order():
    assert make_rounder([41, 42]).round_pair(42, 41) == (50, 40)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, 0])
def test_extreme_value_is_enclosed(value):
    rounder = make_rounder([value, 3, np.nan])
    assert rounder.round(value, "down") <= value <= rounder.round(value, "up")


def test_indicator_is_not_rounded():
    assert make_rounder([0] * 50 + [1]).round(1) == 1


def test_rare_value_beside_frequent_ones_stays_on_their_scale():
    rounder = make_rounder([*np.repeat(np.arange(1950, 2010), 10), 2010])
    assert rounder.round(2010, "up") == 2020


def test_rare_value_close_to_a_frequent_one_is_not_shown_to_its_last_digit():
    rounder = make_rounder([*np.repeat([1000, 2000, 3000], 50), 1000.0123])
    assert rounder.round(1000.0123, "up") == 1500


SCENARIOS = ["shift", "lost tail", "lost range", "narrower spread", "few repeated values"]
NUMBER_KEYS = [
    "value",
    "low",
    "high",
    "train_median",
    "test_median",
    "train_low",
    "train_high",
    "test_low",
    "test_high",
]
NUMBER_OR_TIME_PATTERN = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:[\d.]*\d)?|-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
SHARE_PATTERN = r"[\d.]+%"


def select_test_values(random, values, scenario):
    """Derive a changed side from `values` by selection alone, so that it keeps their type and digits."""
    quantiles = np.argsort(np.argsort(values)) / len(values)
    match scenario:
        case "shift":
            return values[random.random(len(values)) < quantiles]
        case "lost tail":
            return values[quantiles < 0.8]
        case "lost range":
            return values[np.abs(quantiles - 0.6) > 0.1]
        case "narrower spread":
            return values[random.random(len(values)) > 2 * np.abs(quantiles - 0.5)]
    return np.append(values, np.repeat(values[:8], 9))


def make_side(values, is_timestamp, group_size, first_group, slope):
    values = np.sort(values)
    row_indices = np.arange(len(values))
    return pd.DataFrame(
        {
            "c": pd.to_datetime(values, unit="s") if is_timestamp else values,
            "x": slope * np.linspace(-1, 1, len(values)),
            "g": first_group + row_indices // group_size,
        }
    )


def compute_range_shares(dataset, low, high):
    values = dataset.features["c"].values
    is_inside = (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high))
    is_test = dataset.partition.is_test
    return pytest.approx((is_inside[~is_test].mean(), is_inside[is_test].mean()))


@pytest.mark.parametrize("name", GENERATORS)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    row_count=st.sampled_from([900, 150, 25]),
    group_size=st.sampled_from([1, 3]),
    scenario=st.sampled_from(SCENARIOS),
)
def test_outputs_hold_no_rare_value_and_ranges_match_their_shares(name, seed, row_count, group_size, scenario):
    random = np.random.default_rng(seed)
    is_timestamp = name in TIMESTAMP_GENERATORS
    train_values = GENERATORS[name](random, row_count).astype(float)
    test_values = select_test_values(random, GENERATORS[name](random, row_count).astype(float), scenario)
    train = make_side(train_values, is_timestamp, group_size, first_group=0, slope=1)
    test = make_side(test_values, is_timestamp, group_size, first_group=row_count, slope=-1)
    sides = encode_sides(train, test, group="g", detect_identifiers=False)
    dataset = sides[0]
    column = dataset.features["c"]

    shift = measure_column_shifts(*sides, 0.55).get("c")
    changes = [] if shift is None else [shift.change, *shift.all_changes]
    changes = [change for change in changes if change.values.get("transform") is None]
    change_values = [change.values for change in changes]
    change_values += [values["exceeding_rows"]["values"] for values in change_values if "exceeding_rows" in values]
    bins = [chart_bin for chart_bin in compute_distributions(*sides) if chart_bin.feature == "c"]
    cells = find_changed_relations(*sides, [("c", "x")]).cells

    rare_values = find_rare_values(column.values, dataset.partition.group)
    shown_numbers = {*(chart_bin.lowest, chart_bin.highest) for chart_bin in bins}
    shown_numbers |= {values.get(key) for values in change_values for key in NUMBER_KEYS}
    assert shown_numbers.isdisjoint(rare_values)

    quoting_changes = [change for change in changes if change.values.keys() & NUMBER_KEYS]
    texts = [*(describe_change(change), advise_on_change(change)) for change in quoting_changes]
    texts += [row.label for row in [*bins, *cells]]
    tokens = re.findall(NUMBER_OR_TIME_PATTERN, re.sub(SHARE_PATTERN, "", " ; ".join(texts)))
    assert set(tokens).isdisjoint(format_exact_number(column.kind, value) for value in rare_values)

    edges = [*(chart_bin.lowest, chart_bin.highest) for chart_bin in bins]
    assert edges == sorted(edges)
    for chart_bin in bins:
        expected_shares = compute_range_shares(dataset, chart_bin.lowest, chart_bin.highest)
        assert (chart_bin.train_share, chart_bin.test_share) == expected_shares
    for values in change_values:
        if "low" in values:
            expected_shares = compute_range_shares(dataset, values["low"], values["high"])
            assert (values["train_share"], values["test_share"]) == expected_shares
        if "train_median" in values:
            is_increase = np.median(test_values) > np.median(train_values)
            assert values["test_median"] != values["train_median"]
            assert (values["test_median"] > values["train_median"]) == is_increase


@pytest.mark.parametrize("draw_texts", [draw_plans, draw_names, lambda random: draw_reviews(random, "fine")])
@pytest.mark.parametrize(("row_count", "group_count"), [(9, 9), (90, 9)])
def test_text_that_few_rows_or_groups_hold_is_never_shown(draw_texts, row_count, group_count):
    random = np.random.default_rng(0)
    train = pd.DataFrame({"c": draw_texts(random), "x": draw_normal(random), "g": np.arange(ROW_COUNT)})
    private_rows = pd.DataFrame({"c": "zq@zq.zqz", "x": 9.0, "g": -1 - np.arange(row_count) % group_count})
    ordinary_rows = train[:3].assign(g=ROW_COUNT + np.arange(3))
    sides = encode_sides(train, pd.concat([private_rows, ordinary_rows]), group="g")
    shifts = measure_column_shifts(*sides, 0.55)
    assert shifts["c"].all_changes
    outputs = [
        shifts,
        compute_distributions(*sides),
        compute_transform_distributions(*sides),
        find_changed_relations(*sides, [("c", "x")]),
        find_segments(*sides, broad=True, among=["c"]),
    ]
    assert "zq" not in str(outputs)


def test_number_within_a_text_is_rounded():
    random = np.random.default_rng(0)
    train_positions = random.random(ROW_COUNT).round(6)
    test_positions = (random.random(ROW_COUNT) + 0.3).round(6)
    sides = encode_sides([f"at {x:.6f}" for x in train_positions], [f"at {x:.6f}" for x in test_positions])
    bins = pd.DataFrame(map(asdict, compute_transform_distributions(*sides)))
    assert set(bins["transform"]) == {"first number"}
    assert {*bins.lowest, *bins.highest}.isdisjoint([*train_positions, *test_positions])


def test_comparison_shows_no_phone_number_card_number_or_salary():
    random = np.random.default_rng(0)
    sides = []
    for first_digit in (2, 4):
        side = {
            "phone": random.integers(first_digit * 10**9, 10**10, ROW_COUNT).astype(str),
            "card": random.integers(first_digit * 10**14, 10**15, ROW_COUNT).astype(str),
            "salary": random.lognormal(11 + first_digit / 4, 0.5, ROW_COUNT).round(2),
        }
        sides.append(pd.DataFrame(side))
    result = compare(*sides, target="salary")
    tables = [result.summary, result.problems, result.features, result.distributions]
    text = " ".join(table.to_csv(float_format="%.15g") for table in tables)
    shown_numbers = {float(token) for token in re.findall(r"\d+(?:\.\d+)?", text)}
    assert {"phone", "card", "salary"} <= set(result.distributions.feature)
    assert shown_numbers.isdisjoint(pd.concat(sides).astype(float).to_numpy().ravel().tolist())
