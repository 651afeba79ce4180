"""Test rows that are neighbors of train rows require a decision, and independent rows do not."""

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare
from numpy.random import default_rng
from pipeline_runs import run_pipeline
from sklearn.neighbors import NearestNeighbors

CODES = {"near_duplicate_rows", "neighboring_rows", "overlapping_windows", "undeclared_shared_entities"}
ROW_COUNT = 1200


def make_features(values):
    return pd.DataFrame(values).add_prefix("x")


def make_imbalanced_rows(seed=0, column_count=6):
    rng = default_rng(seed)
    rows = make_features(rng.normal(size=(ROW_COUNT, column_count)))
    return rows.assign(y=(rng.random(ROW_COUNT) < 0.06).astype(int))


def interpolate_minority(rows):
    rng = default_rng(1)
    minority = rows[rows.y == 1].drop(columns="y").to_numpy()
    _, neighbors = NearestNeighbors(n_neighbors=5).fit(minority).kneighbors()
    sources = rng.integers(len(minority), size=1000)
    steps = minority[neighbors[sources, rng.integers(5, size=1000)]] - minority[sources]
    return pd.concat([rows, make_features(minority[sources] + rng.random((1000, 1)) * steps).assign(y=1)])


def jitter_minority(rows):
    copies = rows[rows.y == 1].drop(columns="y").sample(1000, replace=True, random_state=0)
    return pd.concat([rows, (copies + default_rng(1).normal(0, 0.05, copies.shape)).assign(y=1)])


def make_series():
    return pd.Series(default_rng(0).normal(size=ROW_COUNT)).ewm(alpha=0.1).mean()


def make_lags(series, lags):
    return pd.DataFrame({f"lag_{lag}": series.shift(lag) for lag in lags}).assign(y=series).dropna()


def make_rolling_statistics():
    series = make_series()
    windows = {f"w{size}": series.shift().rolling(size) for size in (14, 28)}
    means = {f"mean_{name}": window.mean() for name, window in windows.items()}
    deviations = {f"deviation_{name}": window.std() for name, window in windows.items()}
    return pd.DataFrame(means | deviations).assign(day=pd.date_range("2015-01-01", periods=ROW_COUNT)).dropna()


def make_storms():
    """Each name is used again in other years, for an unrelated storm."""
    rng = default_rng(0)
    storm = np.arange(ROW_COUNT) // 8
    values = rng.normal(size=(storm.max() + 1, 4))[storm] + rng.normal(0, 0.3, (ROW_COUNT, 4))
    return (
        make_features(values).rename(columns={"x3": "y"}).assign(name=[f"n{i % 15}" for i in storm], year=storm // 15)
    )


def split_randomly(rows):
    is_test = default_rng(9).random(len(rows)) < 0.3
    return rows[~is_test], rows[is_test]


def find_neighbors(train, test, **settings):
    result, _ = run_pipeline(train, test, folds=2, **settings)
    return [finding for finding in result.findings if finding.code in CODES]


@pytest.mark.parametrize("resample", [interpolate_minority, jitter_minority])
def test_resampling_requires_a_decision_only_before_the_split(resample):
    [finding] = find_neighbors(*split_randomly(resample(make_imbalanced_rows())), target="y")
    assert (finding.code, finding.requires_decision) == ("neighboring_rows", True)
    assert finding.values["is_interpolated"] == (resample is interpolate_minority)
    assert finding.values["effect"]["leaked_error"] < finding.values["effect"]["clean_error"]
    assert not find_neighbors(resample(make_imbalanced_rows()), make_imbalanced_rows(seed=2))


def test_noisy_copies_in_few_columns_are_found_without_a_target():
    [finding] = find_neighbors(*split_randomly(jitter_minority(make_imbalanced_rows(column_count=3))))
    assert (finding.code, finding.values["effect"]) == ("neighboring_rows", None)


WINDOWS = {
    "sparse_lags": lambda: make_lags(make_series(), [1, 7, 28]),
    "counts": lambda: make_lags(pd.Series(default_rng(1).poisson(np.exp(1 + make_series()))), range(1, 8)),
    "standardized_lags": lambda: make_lags(make_series(), [1, 2, 3]).apply(lambda lag: (lag - lag.mean()) / lag.std()),
    "rolling_statistics": make_rolling_statistics,
}


@pytest.mark.parametrize("name", WINDOWS)
def test_windows_require_a_decision_only_if_shuffled(name):
    rows = WINDOWS[name]()
    [finding] = find_neighbors(*split_randomly(rows))
    assert (finding.code, finding.requires_decision) == ("overlapping_windows", True)
    assert finding.values["time_feature"] == ("day" if "day" in rows else None)
    assert not find_neighbors(rows[:800], rows[830:])


def test_an_entity_with_a_composite_id_is_named_until_it_is_declared():
    rows = make_storms()
    [finding] = find_neighbors(*split_randomly(rows), target="y")
    assert (finding.code, finding.requires_decision) == ("undeclared_shared_entities", True)
    assert sorted(finding.values["id_features"]) == ["name", "year"]
    assert finding.values["effect"]["clean_error"] > 1.5 * finding.values["effect"]["leaked_error"]
    is_test = rows.index // 8 % 4 == 0
    assert not find_neighbors(rows[~is_test], rows[is_test], group=["name", "year"])
    assert not find_neighbors(rows[~is_test], rows[is_test])
    assert not find_neighbors(rows[rows.year < 7], rows[rows.year >= 7])


def test_an_entity_in_the_prefix_of_a_row_id_leads_the_action():
    rows = make_storms().drop(columns=["name", "year"]).assign(take=[f"s{i // 8}_{i % 8}" for i in range(ROW_COUNT)])
    result = compare(*split_randomly(rows), max_auc=0.6, n_jobs=1, verbose=False)
    assert result.verdict == "same"
    assert (result.problems.code[0], result.problems.action[0]) == ("undeclared_shared_entities", result.action)


def test_entities_that_do_not_help_a_model_are_not_reported():
    rows = make_storms().assign(y=default_rng(1).normal(size=ROW_COUNT))
    assert not find_neighbors(*split_randomly(rows), target="y")


def make_sales(rng):
    product = rng.integers(30, size=ROW_COUNT)
    price = rng.lognormal(size=30)[product]
    quantity = rng.lognormal(size=ROW_COUNT)
    return np.column_stack([product, price, rng.random(30)[product], quantity, price * quantity])


INDEPENDENT = {
    "clustered": lambda rng: (
        rng.normal(size=(20, 5))[rng.integers(20, size=ROW_COUNT)] + rng.normal(0, 0.03, (ROW_COUNT, 5))
    ),
    "correlated": lambda rng: rng.normal(size=(ROW_COUNT, 1)) + rng.normal(0, 0.01, (ROW_COUNT, 4)),
    "curve": lambda rng: np.sin(rng.normal(size=(ROW_COUNT, 1)) * [1, 2, 3]),
    "counts": lambda rng: rng.poisson(20, (ROW_COUNT, 3)),
    "mostly_zero": lambda rng: rng.lognormal(size=(ROW_COUNT, 8)) * (rng.random((ROW_COUNT, 8)) < 0.3),
    "determining_category": make_sales,
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_yield_no_finding(name):
    assert not find_neighbors(*split_randomly(make_features(INDEPENDENT[name](default_rng(0)))))
