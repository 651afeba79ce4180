"""The classifiers, the binning and the box search, on plain arrays."""

from itertools import combinations

import numpy as np
import pytest
from dbt_holdout.estimators.bin_subsets import Intervals, LevelSubsets
from dbt_holdout.estimators.binning import BIN_COUNT, assign_bins, compute_bin_edges, compute_histograms
from dbt_holdout.estimators.box_search import BoxSearch, Constraint, match_constraints
from dbt_holdout.estimators.gam import SparseGAMClassifier
from dbt_holdout.estimators.stacking import StackedGAMClassifier
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator


@pytest.mark.parametrize("estimator", [SparseGAMClassifier(), StackedGAMClassifier()], ids=str)
def test_the_estimator_checks_of_scikit_learn_pass(estimator):
    check_estimator(estimator, on_skip=None)


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(0)
    x = random.standard_normal((6_000, 5))
    x[random.random(len(x)) < 0.2, 1] = np.nan
    expected = expit(x[:, 0] + np.isnan(x[:, 1]) - 1)
    gam = SparseGAMClassifier().fit(x, random.random(len(x)) < expected)
    assert np.abs(gam.predict_proba(x)[:, 1] - expected).mean() < 0.02
    assert gam.used_features_.tolist() == [0, 1]


def test_noise_yields_no_terms_for_any_number_of_features():
    random = np.random.default_rng(0)
    term_counts = []
    for feature_count in [1, 5, 20, 80] * 5:
        x = random.random((500, feature_count))
        y = random.random(500) < 0.3
        term_counts.append(len(SparseGAMClassifier().fit(x, y).terms_))
    assert np.count_nonzero(term_counts) <= 2


def test_an_interaction_with_unordered_levels_is_found():
    random = np.random.default_rng(0)
    level = random.integers(1, 13, 3_000)
    x = random.integers(1, 200, 3_000)
    log_odds = (level % 2 - 0.5) * (x - 100) / 50
    y = random.random(3_000) < expit(log_odds)
    bins = np.c_[level, x].astype(np.uint8)
    gam = SparseGAMClassifier(categorical_features=[True, False]).fit(bins[:2_000], y[:2_000])
    best_auc = roc_auc_score(y[2_000:], log_odds[2_000:])
    assert roc_auc_score(y[2_000:], gam.decision_function(bins[2_000:])) > best_auc - 0.025


def test_the_error_names_a_parameter_of_the_wrong_length():
    with pytest.raises(ValueError, match="design_effects must have a value for each of 2 features, got 3"):
        SparseGAMClassifier(design_effects=[1, 1, 1]).fit([[0, 1], [1, 0]], [0, 1])


@given(arrays(np.uint8, st.tuples(st.integers(2, 60), st.integers(1, 4))), st.booleans())
def test_any_bins_yield_finite_log_odds(bins, is_categorical):
    y = np.arange(len(bins)) % 2 == 0
    gam = SparseGAMClassifier(categorical_features=[is_categorical] * bins.shape[1]).fit(bins, y)
    assert np.isfinite(gam.decision_function(255 - bins)).all()


@given(arrays(float, st.integers(1, 600), elements=st.floats()))
def test_bins_rise_with_the_value_and_only_nan_is_in_bin_zero(values):
    bins = assign_bins(values, compute_bin_edges(values))
    assert ((bins == 0) == np.isnan(values)).all()
    sorted_bins = bins[np.argsort(values)][: np.count_nonzero(bins)]
    assert (np.diff(sorted_bins.astype(int)) >= 0).all()


@pytest.mark.parametrize("statistic_count", [1, 2, 3])
def test_histograms_sum_each_statistic_by_feature_and_bin(statistic_count):
    random = np.random.default_rng(0)
    bins = random.integers(BIN_COUNT, size=(4, 500)).astype(np.uint8)
    statistics = random.normal(size=(statistic_count, 500))
    expected = np.einsum("sr,frb->sfb", statistics, np.eye(BIN_COUNT)[bins])
    assert compute_histograms(iter(bins), statistics) == pytest.approx(expected, abs=1e-5)


def compute_standardized_sum(sums, totals=None):
    score_sum, row_count = sums
    return score_sum**2 / (2 * row_count + 1)


@pytest.mark.parametrize("max_cuts", [48, BIN_COUNT])
@pytest.mark.parametrize(("start", "stop"), [(0, 37), (61, 143), (199, BIN_COUNT)])
def test_the_best_interval_has_exact_ends(start, stop, max_cuts):
    expected = (np.arange(BIN_COUNT) >= start) & (np.arange(BIN_COUNT) < stop)
    sums = np.array([10.0 * expected, np.full(BIN_COUNT, 10.0)])
    subset = Intervals(BIN_COUNT, max_cuts).find_best(sums, compute_standardized_sum)
    assert (subset.mask == expected).all()


@pytest.mark.parametrize(("missing_sum", "expected"), [(10, [1, 2]), (30, [0])])
def test_isolated_missing_values_never_join_an_interval(missing_sum, expected):
    sums = np.array([np.zeros(BIN_COUNT), np.full(BIN_COUNT, 10.0)])
    sums[0, :3] = [missing_sum, 10, 10]
    subset = Intervals(BIN_COUNT, isolates_missing=True).find_best(sums, compute_standardized_sum)
    assert np.flatnonzero(subset.mask).tolist() == expected


def test_a_set_of_levels_holds_only_permitted_levels():
    sums = np.array([np.zeros(BIN_COUNT), np.full(BIN_COUNT, 50.0)])
    sums[0, [2, 7, 30]] = -50
    level_subsets = LevelSubsets(np.arange(10), 10, lambda level_sums: level_sums[0] / level_sums[1])
    assert np.flatnonzero(level_subsets.find_best(sums, compute_standardized_sum).mask).tolist() == [2, 7]


@pytest.mark.parametrize("start_features", [(), *combinations([0, 1, 3], 2)], ids=str)
def test_coordinate_ascent_recovers_a_box_and_drops_an_irrelevant_start(start_features):
    random = np.random.default_rng(0)
    bins = random.integers(1, 21, (5, 4_000)).astype(np.uint8)
    expected = (bins[0] > 8) & (bins[1] < 12) & (bins[4] > 4) & (bins[4] < 15)
    statistics = np.array([expected + random.normal(scale=0.3, size=4_000), np.ones(4_000)])
    search = BoxSearch(bins, statistics, compute_standardized_sum, lambda _: Intervals(20), feature_costs=np.ones(5))
    start = [Constraint.from_mask(feature, np.arange(BIN_COUNT) > 5) for feature in start_features]
    box = search.optimize(start, range(5), max_steps=20)
    assert sorted(constraint.feature for constraint in box.constraints) == [0, 1, 4]
    assert (match_constraints(box.constraints, bins) == expected).all()
