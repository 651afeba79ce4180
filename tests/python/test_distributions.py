"""The charts of single columns, of their transforms and of changed relations."""

import numpy as np
import pandas as pd
import pytest
from column_cases import CHANGE_CASES, ROW_COUNT, draw_normal, draw_plans, encode_sides, replace_head
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.inspection.column_shift import measure_column_shifts
from dbt_holdout.inspection.distributions import compute_distributions, compute_transform_distributions
from dbt_holdout.inspection.relations import find_changed_relations


def test_distributions_cover_each_side_and_state_their_ranges():
    random = np.random.default_rng(0)
    ids = np.arange(ROW_COUNT)
    train = pd.DataFrame({"id": ids, "x": draw_normal(random), "plan": draw_plans(random)})
    test_values = replace_head(draw_normal(random), 0.05, 0)
    test = pd.DataFrame({"id": ids + ROW_COUNT, "x": test_values, "plan": draw_plans(random)})
    bins = pd.DataFrame(compute_distributions(*encode_sides(train, test)))
    assert np.allclose(bins.groupby("feature")[["train_share", "test_share"]].sum(), 1)
    assert bins[bins.feature == "plan"].label.tolist() == ["basic", "plus", "pro"]
    assert bins[bins.feature == "id"].label.tolist() == ["not null"]
    assert "0" in bins[bins.feature == "x"].label.tolist()
    for chart_bin in bins[bins.feature == "x"].itertuples():
        assert test.x.between(chart_bin.lowest, chart_bin.highest).mean() == pytest.approx(chart_bin.test_share)


def test_infinite_and_null_values_have_bins():
    values = np.repeat([-np.inf, 1, 2, np.inf, np.nan], 20)
    bins = compute_distributions(*encode_sides(values, values))
    assert [chart_bin.label for chart_bin in bins] == ["-inf", "1", "2", "inf", "(null)"]


def test_change_that_only_a_transform_shows_is_charted_through_it():
    bins = compute_transform_distributions(*CHANGE_CASES["more decimals"].encode())
    assert {chart_bin.transform for chart_bin in bins} == {"decimal places"}
    assert [chart_bin.train_share for chart_bin in bins if chart_bin.label == "1 decimal"] == [0]


@pytest.mark.parametrize("name", ["more decimals", "new word", "host", "coordinate"])
def test_known_shifts_give_the_same_transform_distributions(name):
    sides = CHANGE_CASES[name].encode()
    bins = compute_transform_distributions(*sides, measure_column_shifts(*sides, 0.55))
    assert bins
    assert bins == compute_transform_distributions(*sides)


def draw_correlated_side(random, correlation):
    a, noise, z = random.normal(size=(3, ROW_COUNT))
    b = correlation * a + np.sqrt(1 - correlation**2) * noise
    return pd.DataFrame({"a": a, "b": b, "z": z, "plan": draw_plans(random)})


def test_relation_is_reported_only_if_it_changed():
    random = np.random.default_rng(0)
    train = draw_correlated_side(random, 0.9)
    test = draw_correlated_side(random, 0.6)
    test["z"] += np.where(test.plan == "pro", 1.5, 0.5)
    relations = find_changed_relations(*encode_sides(train, test), [("a", "b"), ("a", "z"), ("plan", "z")])
    assert {change.code for change in relations.changes.values()} == {FindingCode.RELATION_CHANGE}
    assert {(cell.feature, cell.other_feature) for cell in relations.cells} == {("a", "b"), ("plan", "z")}
    assert relations.changes["a"].values == {
        "other_feature": "b",
        "train_correlation": pytest.approx(0.9, abs=0.03),
        "test_correlation": pytest.approx(0.6, abs=0.05),
    }

    values = relations.changes["z"].values
    plan_bin, z_bin = values["cell"]
    assert plan_bin["level"] == "pro"
    low, high = map(float, z_bin["label"].split(" to "))
    for side, share in ((train, values["train_share"]), (test, values["test_share"])):
        assert ((side.plan == "pro") & side.z.between(low, high)).mean() == pytest.approx(share)
