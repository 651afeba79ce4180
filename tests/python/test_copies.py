"""Exact copies are a leak unless they can be coincidences. They are marked, and their effect is measured."""

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare, fit_reference, load_reference
from dbt_holdout.performance.memorization import MemorizationProbe
from numpy.random import default_rng
from pipeline_runs import record_calls, run_pipeline

COPY_CODES = {"identical_sides", "duplicate_rows", "ambiguous_duplicate_rows", "unchanged_snapshot"}
OPTIONS = {"folds": 2, "n_jobs": 1, "verbose": False}


def make_detailed_rows(row_count, seed=0):
    rng = default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=row_count), "y": rng.lognormal(size=row_count).round(3)})
    table["plan"] = rng.choice(["basic", "plus", "pro"], row_count)
    return table.assign(label=(table.x + 2 * rng.normal(size=row_count) > 1).astype(int))


def make_coarse_rows(row_count, column_count, seed=0):
    rng = default_rng(seed)
    table = pd.DataFrame(rng.integers(6, size=(row_count, column_count))).add_prefix("answer_")
    return table.assign(label=rng.integers(2, size=row_count))


def split_randomly(table):
    is_test = default_rng(1).random(len(table)) < 0.3
    return table[~is_test].reset_index(drop=True), table[is_test].reset_index(drop=True)


def repeat_rows(table, copy_count):
    return pd.concat([table] * copy_count, ignore_index=True)


def find_copies(train, test, **settings):
    """Return the findings on exact copies, by code."""
    result, _ = run_pipeline(train, test, folds=2, **settings)
    return {finding.code: finding for finding in result.findings if finding.code in COPY_CODES}


def oversample(table, source_count, copy_count):
    return pd.concat([table, repeat_rows(table[table.label == 1][:source_count], copy_count)], ignore_index=True)


def make_panel():
    index = pd.MultiIndex.from_product([range(30), range(30)], names=["shop", "week"])
    return index.to_frame(index=False).assign(sales=default_rng(0).normal(size=len(index)))


def make_point_masses():
    table = make_detailed_rows(1500)
    table.loc[:300, ["x", "y"]] = 0.0
    return table


def make_ratios():
    rng = default_rng(0)
    table = pd.DataFrame(rng.integers(1, 80, size=(2000, 2)), columns=["clicks", "views"])
    return table.eval("rate = clicks / views").eval("score = clicks * 1.37 + views ** 0.5")


def make_indexed_wages():
    rng = default_rng(0)
    table = pd.DataFrame({"year": rng.integers(6, size=3000), "is_union": rng.integers(2, size=3000)})
    return table.assign(wage=rng.lognormal(4, 0.5, 3000).round() * 1.0371**table.year)


LEAKED_TABLES = {
    "every_row_five_times": lambda: repeat_rows(make_detailed_rows(200), 5),
    "a_tenth_twice": lambda: pd.concat([make_detailed_rows(1000), make_detailed_rows(1000)[:100]]),
    "small_table": lambda: pd.concat([make_detailed_rows(120), make_detailed_rows(120)[:25]]),
    "few_rows_oversampled": lambda: oversample(make_detailed_rows(1500), 8, 100),
    "panel": lambda: repeat_rows(make_panel(), 2),
    "beside_point_masses": lambda: pd.concat([make_point_masses(), make_point_masses()[-150:]]),
}
COINCIDING_TABLES = {
    "coarse": lambda: make_coarse_rows(1500, 3),
    "sparse": lambda: make_coarse_rows(1500, 5),
    "point_masses": make_point_masses,
    "blank_rows": lambda: make_detailed_rows(1000).reindex(range(1300)),
    "derived_columns": make_ratios,
    "rescaled_round_values": make_indexed_wages,
}


@pytest.mark.parametrize("name", LEAKED_TABLES)
def test_rows_duplicated_before_the_split_fail(name):
    assert find_copies(*split_randomly(LEAKED_TABLES[name]()))["duplicate_rows"].is_failure


@pytest.mark.parametrize("name", COINCIDING_TABLES)
def test_coincidences_yield_no_finding(name):
    assert not find_copies(*split_randomly(COINCIDING_TABLES[name]()))


def test_exactly_the_tolerated_share_of_copies_fails():
    train = repeat_rows(make_detailed_rows(400), 2)
    for copy_count, severity in ((10, "fail"), (9, "note")):
        test = pd.concat([make_detailed_rows(500 - copy_count, seed=1), train[:copy_count]])
        finding = find_copies(train, test)["duplicate_rows"]
        assert (finding.severity, finding.requires_decision) == (severity, False)


def test_labels_decide_copies_that_may_be_coincidences():
    table = repeat_rows(make_coarse_rows(1000, 5), 2)
    sides = split_randomly(table)
    assert find_copies(*sides, exclude="label")["ambiguous_duplicate_rows"].requires_decision
    assert find_copies(*sides, target="label")["duplicate_rows"].is_failure
    unrelated_sides = split_randomly(table.assign(label=default_rng(2).integers(2, size=len(table))))
    assert not find_copies(*unrelated_sides, target="label")["ambiguous_duplicate_rows"].requires_decision


def test_attributes_of_a_category_with_different_labels_are_no_copies():
    table = repeat_rows(make_detailed_rows(150), 8)
    sides = split_randomly(table.assign(label=table.x + default_rng(2).normal(size=len(table))))
    assert set(find_copies(*sides, target="label")) == {"ambiguous_duplicate_rows"}


@pytest.mark.parametrize("entity", [{"key": "id"}, {"group": "id"}])
def test_an_unchanged_snapshot_is_a_copy(entity):
    train = make_detailed_rows(600).assign(id=range(600), loaded_at=pd.Timestamp("2026-01-01"))
    test = train.assign(loaded_at=pd.Timestamp("2026-02-01"))
    assert find_copies(train, test, **entity)["unchanged_snapshot"].is_failure
    assert not find_copies(train, test.assign(y=test.y.mask(test.id < 30, test.y + 1)), **entity)


@pytest.mark.parametrize("fault", [np.nan, 0.0])
def test_coarse_periods_of_train_give_no_leak(fault):
    days = pd.date_range("2025-01-01", "2025-08-31").repeat(10)
    table = make_detailed_rows(len(days)).drop(columns="y").assign(day=days, age=np.arange(len(days)) * 7 % 23)
    table["x"] = table.x.mask(table.day.dt.month.isin([3, 4, 8]), fault)
    assert not find_copies(table[table.day < "2025-08-01"], table[table.day >= "2025-08-01"], time="day")


def get_marks(result, side):
    return result.scores[result.scores.side == side].is_leaked.to_numpy()


@pytest.mark.parametrize("settings", [{}, {"max_fit_rows": 300}, {"max_fit_rows": 300, "key": "id"}])
@pytest.mark.parametrize("is_saved", [False, True])
def test_is_leaked_marks_every_copy(settings, is_saved, tmp_path):
    table = oversample(make_detailed_rows(1500), 300, 2)
    train, test = split_randomly(table.assign(id=range(len(table))) if "key" in settings else table)
    if is_saved:
        fit_reference(train, **settings, **OPTIONS).save(tmp_path / "train.holdout")
        result = load_reference(tmp_path / "train.holdout").compare(test)
    else:
        result = compare(train, test, **settings, **OPTIONS)
    assert result.verdict == "leaked"
    assert "is_leaked" in result.action
    assert get_marks(result, "test").tolist() == test.x.isin(train.x).tolist()
    assert not get_marks(result, "train").any()


def test_removing_the_marked_rows_removes_the_leak():
    train, test = split_randomly(repeat_rows(make_detailed_rows(600), 2))
    is_leaked = get_marks(compare(train, test, **OPTIONS), "test")
    result = compare(train, test[~is_leaked], **OPTIONS)
    assert "leak" not in set(result.problems.kind)
    assert not result.scores.is_leaked.any()


@pytest.mark.parametrize("settings", [{}, {"max_fit_rows": 500}])
def test_a_leak_gives_the_metric_of_a_forest_with_and_without_the_copies(settings):
    sides = split_randomly(repeat_rows(make_detailed_rows(1000), 2))
    values = find_copies(*sides, target="label", **settings)["duplicate_rows"].values
    assert (values["metric"], values["uses_prediction"]) == ("roc_auc", False)
    assert values["metric_with_leak"] > 0.9
    assert values["metric_without_leak"] < 0.8


def test_a_leak_gives_the_metric_of_the_prediction():
    table = repeat_rows(make_detailed_rows(600), 2).eval("guess = 1 + x / 10")
    train, test = split_randomly(table)
    values = find_copies(train, test, target="y", prediction="guess")["duplicate_rows"].values
    errors = (test.y - test.guess).abs()
    assert values["uses_prediction"]
    assert values["metric_with_leak"] == pytest.approx(errors.mean())
    assert values["metric_without_leak"] == pytest.approx(errors[~test.x.isin(train.x)].mean())


def test_no_forest_is_fitted_without_a_leak(monkeypatch):
    calls = record_calls(monkeypatch, MemorizationProbe, "measure_leak_impact")
    assert not find_copies(*split_randomly(make_coarse_rows(800, 3)), target="label")
    assert not calls
