"""Changes in a target's distribution, and features that leak the target."""

import numpy as np
import pandas as pd
import pytest
from column_cases import encode_dataset
from datasets import make_dataset
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.side import Side
from dbt_holdout.inspection.class_shift import measure_class_shift
from dbt_holdout.inspection.column_shift import LimitStatus
from dbt_holdout.inspection.target_shift import compute_target_distributions, measure_target_shifts
from dbt_holdout.performance.target_leakage import find_target_leakage
from pipeline_runs import get_finding, run_pipeline


def make_sides(train_labels, test_labels):
    random = np.random.default_rng(0)
    return [pd.DataFrame({"x": random.normal(size=len(labels)), "y": labels}) for labels in (train_labels, test_labels)]


def make_labels(positive_share, row_count=3000):
    return np.where(np.arange(row_count) < positive_share * row_count, 1.0, 0.0)


def measure_shifts(train, test, **roles):
    return measure_target_shifts(make_dataset(train, test, target="y", **roles), 0.55)


def find_exceeding_shifts(train, test, **roles):
    shifts = measure_shifts(train, test, **roles).values()
    return [shift for shift in shifts if shift.status is LimitStatus.EXCEEDED]


def test_rare_label_that_becomes_common_fails_the_column_rule():
    [shift] = find_exceeding_shifts(*make_sides(make_labels(0.003), make_labels(0.04)))
    assert shift.target == "y"
    assert shift.auc is None
    assert shift.labelled_share == 1
    assert shift.change.code is FindingCode.VALUE_SHARE_CHANGE
    assert shift.change.values["train_share"] == 0.003
    assert shift.change.values["test_share"] == 0.04


def test_common_label_fails_by_its_own_auc_although_no_share_doubles():
    [shift] = find_exceeding_shifts(*make_sides(make_labels(0.4), make_labels(0.58)))
    assert shift.auc == pytest.approx(0.59, abs=0.005)
    assert shift.size == pytest.approx(0.18, abs=0.01)
    assert shift.change.code is FindingCode.VALUE_SHARE_CHANGE
    assert not find_exceeding_shifts(*make_sides(make_labels(0.4), make_labels(0.44)))


@pytest.mark.parametrize(("labelled_share", "expected_shares"), [(0, []), (0.3, [0.6, 0.4])])
def test_null_label_is_unknown_rather_than_a_value(labelled_share, expected_shares):
    is_labelled = np.arange(3000) % 10 < 10 * labelled_share
    sides = make_sides(make_labels(0.4), np.where(is_labelled, make_labels(0.4), np.nan))
    assert not measure_shifts(*sides)
    bins = compute_target_distributions(make_dataset(*sides, target="y"))
    assert [chart_bin.test_share for chart_bin in bins] == pytest.approx(expected_shares)


def test_shift_states_the_share_of_test_that_has_labels():
    test_labels = np.where(np.arange(3000) % 4 == 0, make_labels(0.5), np.nan)
    [shift] = find_exceeding_shifts(*make_sides(make_labels(0.1), test_labels))
    assert shift.labelled_share == 0.25


def test_few_groups_with_many_rows_are_insufficient_evidence():
    train, test = make_sides(make_labels(0.4), make_labels(0.6))
    train["shop"] = train.index // 300
    test["shop"] = 10 + test.index // 300
    assert not find_exceeding_shifts(train, test, group="shop")


def test_sides_that_share_no_label_are_recoded():
    [shift] = find_exceeding_shifts(*make_sides(["won", "lost"] * 50, ["W", "L"] * 3))
    assert shift.is_recoded
    assert shift.change is None


def test_numbers_that_never_recur_are_not_recoded():
    train_labels, test_labels = np.random.default_rng(0).normal(size=(2, 500))
    assert not find_exceeding_shifts(*make_sides(train_labels, test_labels))


def find_leaking_features(train, test, **roles):
    dataset = make_dataset(train, test, target="y", **roles)
    train_dataset = dataset.take(dataset.partition.select_side(Side.TRAIN))
    return [leakage.feature for leakage in find_target_leakage(*encode_dataset(train_dataset))]


@pytest.mark.parametrize("row_count", [300, 3000])
@pytest.mark.parametrize(
    ("compute_refund", "expected_features"),
    [(lambda side: side.x.where(side.y == 1), ["refund"]), (lambda side: side.x + 2 * side.y, [])],
)
def test_feature_leaks_the_target_only_if_it_determines_it(row_count, compute_refund, expected_features):
    sides = make_sides(make_labels(0.3, row_count), make_labels(0.3, row_count))
    train, test = (side.assign(refund=compute_refund) for side in sides)
    assert find_leaking_features(train, test) == expected_features
    assert not measure_shifts(train, test)


def test_attribute_of_a_group_does_not_leak_the_groups_label():
    train_shops, test_shops = make_sides(make_labels(0.5, 60), make_labels(0.5, 60))
    repeated_rows = np.arange(60).repeat(20)
    train = train_shops.assign(shop=np.arange(60)).loc[repeated_rows]
    test = test_shops.assign(shop=np.arange(60, 120)).loc[repeated_rows]
    assert not find_leaking_features(train, test, group="shop")
    assert not measure_shifts(train, test, group="shop")


def measure_class_rule(train, test, **roles):
    dataset = make_dataset(train, test, target="y", **roles)
    return measure_class_shift(dataset.targets["y"], dataset.partition)


@pytest.mark.parametrize(
    ("train_share", "test_share", "is_shifted"),
    [(0.015, 0, True), (0.003, 0.015, True), (0, 0.01, True), (0.015, 0.01, False), (0.001, 0, False)],
)
def test_class_rule_fails_a_rare_class_only_if_it_surely_doubles_or_halves(train_share, test_share, is_shifted):
    shift = measure_class_rule(*make_sides(make_labels(train_share, 5000), make_labels(test_share, 5000)))
    assert (shift is not None) is is_shifted


def test_class_rule_counts_groups():
    train, test = make_sides(make_labels(0.015), make_labels(0))
    assert measure_class_rule(train, test)
    train["shop"] = train.index // 15
    test["shop"] = 1000 + test.index // 15
    assert not measure_class_rule(train, test, group="shop")


def test_class_rule_allows_for_the_number_of_classes():
    random = np.random.default_rng(0)
    assert not any(measure_class_rule(*make_sides(*random.integers(150, size=(2, 1500)))) for _ in range(10))


def test_vanished_rare_class_fails_and_is_counted_as_absent():
    train_labels = np.where(make_labels(0.015, 2000), "fraud", np.resize(["paid", "late"], 2000))
    result, _ = run_pipeline(*make_sides(train_labels, ["paid", "late"] * 1000), target="y", folds=2)
    findings = {finding.code: finding for finding in result.findings}
    assert findings["target_shift"].is_failure
    assert findings["target_shift"].change.values["value"] == "fraud"
    assert findings["absent_classes"].values == {"absent_count": 1, "class_count": 3, "train_share": 0.015}
    assert not findings["absent_classes"].requires_decision


def make_churn_table(row_count=2000):
    random = np.random.default_rng(0)
    labels = random.random(row_count) < 0.2
    return pd.DataFrame({"x": random.normal(size=row_count), "chance": random.random(row_count), "y": labels})


@pytest.mark.parametrize(
    ("make_feature", "is_leaking"),
    [
        (lambda rows: np.where(rows.y & (rows.chance < 0.9), np.where(rows.x > 0, "price", "moved"), None), True),
        (lambda rows: np.where(rows.y & (rows.chance < 0.6), np.where(rows.x > 0, "price", "moved"), "none"), True),
        (lambda rows: rows.x.mask(rows.y & (rows.chance < 0.2)), True),
        (lambda rows: rows.x.where(rows.y & (rows.chance < 0.5), 0), True),
        (lambda rows: rows.x.where(~rows.y & (rows.chance < 0.9)), True),
        (lambda rows: rows.x.map("ticket {:.9f}".format).where(rows.y & (rows.chance < 0.5)), True),
        (lambda rows: rows.x + 4 * rows.y, False),
        (lambda rows: rows.x.mask(rows.chance < 0.1 + 0.5 * rows.y), False),
        (lambda rows: np.where(~rows.y & (rows.chance < 0.4), "lifetime", "monthly"), False),
    ],
    ids=["filled", "default", "null", "amount", "majority", "ticket", "strong", "informative_null", "safe_segment"],
)
def test_feature_leaks_if_its_nulls_or_values_occur_in_one_class(make_feature, is_leaking):
    train = make_churn_table().assign(candidate=make_feature)
    assert find_leaking_features(train, train[:10]) == (["candidate"] if is_leaking else [])


def test_every_leaking_feature_requires_a_decision():
    rows = make_churn_table(900)
    rows = rows.assign(refund=rows.x.where(rows.y), reason=np.where(rows.y & (rows.chance < 0.5), "price", None))
    result, _ = run_pipeline(rows[:600], rows[600:], target="y", folds=2)
    findings = [finding for finding in result.findings if finding.code == "target_leakage"]
    assert [finding.values["features"] for finding in findings] == [["refund", "reason"]] * 2
    assert all(finding.requires_decision and not finding.is_failure for finding in findings)


def test_single_remaining_class_requires_a_decision():
    sides = make_sides(make_labels(0.01, 300), make_labels(0, 100))
    assert get_finding("absent_classes", *sides, target="y", folds=2).requires_decision


def test_nulls_of_a_number_that_occur_in_one_class_are_reported_as_nulls():
    train, test = make_sides(make_labels(0.2), make_labels(0.2))
    train, test = (side.assign(x=side.x.mask((side.y == 1) & (side.index % 2 == 0))) for side in (train, test))
    assert get_finding("target_leakage", train, test, target="y", folds=2).values["pattern"] == "null"
