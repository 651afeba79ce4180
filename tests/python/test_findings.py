"""The changes found in a column, and the column rule, straight from encoded samples."""

import pickle
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from column_cases import (
    CHANGE_CASES,
    ROW_COUNT,
    draw_names,
    draw_normal,
    draw_plans,
    encode_dataset,
    encode_sides,
    format_serials,
    replace_head,
)
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.inspection.column_shift import LimitStatus, measure_column_shifts
from dbt_holdout.inspection.tolerance import exceeds_column_limits
from dbt_holdout.preprocessing.encoder import Encoder

MAX_AUC = 0.55

UNCHANGED_CASES = {
    "prefixed ids": lambda random: (format_serials("TRAIN_{serial:05}"), format_serials("TEST_{serial:05}")[:300]),
    "ordered uuids": lambda random: (list_ordered_uuids(0), list_ordered_uuids(ROW_COUNT)),
    "paths": lambda random: (
        format_serials("train/{part}/{serial}.jpg", draw_plans(random)),
        format_serials("test/{part}/{serial}.jpg", draw_plans(random), ROW_COUNT),
    ),
    "addresses": lambda random: (
        format_serials("{serial} {part} Road", draw_plans(random)),
        format_serials("{serial} {part} Road", draw_plans(random), ROW_COUNT),
    ),
    "a short period": lambda random: (
        pd.date_range("2020", periods=ROW_COUNT, freq="h"),
        pd.date_range("2021", periods=4, freq="h").repeat(99),
    ),
    "rare levels": lambda random: (
        random.integers(2000, size=ROW_COUNT).astype(str),
        random.integers(2000, size=200).astype(str),
    ),
}


def list_ordered_uuids(start):
    return [str(uuid.UUID(int=serial << 100)) for serial in range(start, start + ROW_COUNT)]


def measure_worst_status(sides, max_auc=MAX_AUC):
    """Return the first shift's status, or None if no column changed."""
    statuses = [shift.status for shift in measure_column_shifts(*sides, max_auc).values()]
    return statuses[0] if statuses else None


def select_values(change, keys):
    return {key: change.values[key] for key in keys}


@pytest.mark.parametrize("name", CHANGE_CASES)
def test_faulty_column_exceeds_the_limits_with_the_expected_change(name):
    case = CHANGE_CASES[name]
    [shift] = measure_column_shifts(*case.encode(), MAX_AUC).values()
    assert shift.status is LimitStatus.EXCEEDED
    for change in (shift.change, shift.all_changes[0]):
        assert change.feature == "c"
        assert change.code is case.code
        assert select_values(change, case.values) == case.values
    serialized = pickle.dumps(shift)
    assert pickle.loads(serialized) == shift
    assert len(serialized) < ROW_COUNT


@pytest.mark.parametrize("name", UNCHANGED_CASES)
def test_identity_and_order_are_not_changes(name):
    train, test = UNCHANGED_CASES[name](np.random.default_rng(0))
    assert measure_worst_status(encode_sides(train, test)) is None


@pytest.mark.parametrize(
    ("train_share", "test_share", "row_count", "max_auc", "expected"),
    [
        (0, 0.01, 20_000, 0.55, LimitStatus.WITHIN),
        (0, 0.01, 20_000, 0.51, LimitStatus.EXCEEDED),
        (0, 0.03, 20_000, 0.6, LimitStatus.WITHIN),
        (0.2, 0.3, 20_000, 0.55, LimitStatus.WITHIN),
        (0.5, 0.8, 20_000, 0.55, LimitStatus.EXCEEDED),
        (0.05, 0, 20_000, 0.55, LimitStatus.EXCEEDED),
        (0, 0.025, 600, 0.55, LimitStatus.UNCERTAIN),
        (0, 0.025, 100, 0.55, None),
    ],
)
def test_column_rule_needs_both_a_difference_and_a_ratio(train_share, test_share, row_count, max_auc, expected):
    train = replace_head(np.ones(row_count), train_share, np.nan)
    test = replace_head(np.ones(row_count), test_share, np.nan)
    assert measure_worst_status(encode_sides(train, test), max_auc) is expected


def test_limits_apply_to_a_set_its_complement_and_any_large_gap():
    train_shares = np.array([0.00, 0.00, 0.10, 0.02, 0.98, 0.40, 0.40])
    test_shares = np.array([0.01, 0.03, 0.13, 0.05, 0.95, 0.47, 0.49])
    expected = [False, True, False, True, True, False, True]
    assert exceeds_column_limits(train_shares, test_shares, 0.02).tolist() == expected
    assert exceeds_column_limits(test_shares, train_shares, 0.02).tolist() == expected


def test_shifts_are_ordered_by_status_and_then_by_size():
    null_shares = {"within": (0.2, 0.35), "small": (0, 0.05), "large": (0, 0.1)}
    train = pd.DataFrame({name: replace_head(np.ones(5000), pair[0], np.nan) for name, pair in null_shares.items()})
    test = pd.DataFrame({name: replace_head(np.ones(5000), pair[1], np.nan) for name, pair in null_shares.items()})
    shifts = measure_column_shifts(*encode_sides(train, test), MAX_AUC)
    assert list(shifts) == ["large", "small", "within"]
    assert [shift.size for shift in shifts.values()] == pytest.approx([0.1, 0.05, 0.15])


@pytest.mark.parametrize("row_count", [1_000, 8_000, 60_000])
def test_more_rows_do_not_turn_a_failure_into_a_pass(row_count):
    """With enough rows train has each of the 30 rare levels too, so none is new, and none holds 2% by itself."""
    random = np.random.default_rng(0)
    levels = [f"level {name}" for name in draw_names(np.random.default_rng(1), 31)]
    train, test = (random.choice(levels, row_count, p=[1 - share] + [share / 30] * 30) for share in (0.003, 0.08))
    assert measure_worst_status(encode_sides(train, test)) is LimitStatus.EXCEEDED


def draw_unchanged_side(random, count, is_grouped):
    values_with_nulls = replace_head(draw_normal(random, count), 0.05, np.nan)
    rows = pd.DataFrame(
        {
            "x": values_with_nulls.sample(frac=1, random_state=random).to_numpy(),
            "count": random.poisson(2, count),
            "level": random.choice(list("abcdefgh"), count, p=np.array([50, 25, 12, 6, 3, 2, 1, 1]) / 100),
        }
    )
    if is_grouped:
        rows["g"] = random.integers(2**62, size=count)
        group_sizes = random.zipf(1.8, count).clip(max=200)
        rows = rows.loc[rows.index.repeat(group_sizes)]
        rows["x"] += draw_normal(random, len(rows))
    return rows


@pytest.mark.parametrize(
    ("train_count", "test_count", "is_grouped"), [(600, 300, False), (1000, 20, False), (150, 50, True)]
)
def test_identical_distributions_seldom_yield_a_shift(train_count, test_count, is_grouped):
    statuses = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        train = draw_unchanged_side(random, train_count, is_grouped)
        test = draw_unchanged_side(random, test_count, is_grouped)
        statuses.append(measure_worst_status(encode_sides(train, test, group="g" if is_grouped else None)))
    assert statuses.count(LimitStatus.EXCEEDED) <= 1
    assert statuses.count(None) >= 97


def test_one_large_group_neither_causes_nor_hides_a_change():
    random = np.random.default_rng(0)
    train = pd.DataFrame({"c": draw_normal(random), "g": np.arange(ROW_COUNT)})
    test = pd.DataFrame({"c": draw_normal(random), "g": np.arange(ROW_COUNT) + ROW_COUNT})
    test.loc[:199, "c"] = 9
    test.loc[:199, "g"] = -1
    assert measure_worst_status(encode_sides(train, test, group="g")) is None
    test.loc[200:299, "c"] = -999
    shift = measure_column_shifts(*encode_sides(train, test, group="g"), MAX_AUC)["c"]
    assert shift.status is LimitStatus.EXCEEDED
    assert shift.change.values["value"] == -999


@pytest.mark.parametrize("value", [-999, 0.5])
def test_encoder_fitted_on_train_alone_still_finds_the_value(value):
    random = np.random.default_rng(0)
    dataset, *_ = encode_sides(draw_normal(random), replace_head(draw_normal(random, 4 * ROW_COUNT), 0.1, value))
    encoder = Encoder.fit(dataset.take(np.flatnonzero(~dataset.partition.is_test)))
    shift = measure_column_shifts(dataset, encoder, encoder.transform(dataset.features), MAX_AUC)["c"]
    assert shift.all_changes[0].code is FindingCode.VALUE_SHARE_CHANGE
    assert shift.all_changes[0].values["value"] == value


@pytest.mark.parametrize("text_name", ["kg (text)", "any other name"])
def test_unparsed_text_is_reported_once_under_the_parsed_column(text_name):
    sides = []
    for share in (0, 0.17):
        numbers = replace_head(np.ones(ROW_COUNT), share, np.nan)
        sides.append(pd.DataFrame({"kg": numbers, text_name: replace_head([None] * ROW_COUNT, share, "Medium")}))
    dataset, *_ = encode_sides(*sides)
    unparsed_column = replace(dataset.features[text_name], unparsed_from="kg")
    dataset = replace(dataset, features=dataset.features | {text_name: unparsed_column})
    [shift] = measure_column_shifts(*encode_dataset(dataset), MAX_AUC).values()
    assert shift.feature == "kg"
    assert shift.change.code is FindingCode.UNPARSED_TEXT_CHANGE
    assert shift.change.values == {
        "train_share": 0,
        "test_share": pytest.approx(0.17, abs=0.001),
        "parsed_feature": "kg",
        "has_leading_zeros": False,
        "example": "Medium",
    }


def test_stored_column_whose_name_ends_in_text_is_an_ordinary_column():
    random = np.random.default_rng(0)
    train = pd.DataFrame({"Answer": draw_normal(random), "Answer (text)": draw_plans(random)})
    test = pd.DataFrame({"Answer": draw_normal(random), "Answer (text)": replace_head(draw_plans(random), 0.2, None)})
    [shift] = measure_column_shifts(*encode_sides(train, test), MAX_AUC).values()
    assert shift.feature == "Answer (text)"
    assert shift.change.code is FindingCode.NULL_SHARE_INCREASE
    assert shift.change.values == {"train_share": 0, "test_share": 0.2}
