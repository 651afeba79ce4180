"""Fits scikit-learn's general learners to a GAM's residuals, as one Newton step by weighted regression."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from sklearn.base import RegressorMixin
lazy from sklearn.ensemble import HistGradientBoostingRegressor
lazy from sklearn.neural_network import MLPRegressor

from dbt_holdout.estimators.basis import Basis, FunctionTables
from dbt_holdout.estimators.binning import compute_histograms, merge_bins
from dbt_holdout.estimators.gam import SparseGAMClassifier

GAM_OFFSET_SHARE = 0.5
"""A learner starts from this share of the GAM's log odds. The main effects that remain guide its first splits."""
MIN_HESSIAN = 0.02
"""Bounds the working response of a row that the GAM misclassifies with confidence."""
SAMPLING_RATE_PER_ERROR = 3.0
"""A row's probability of being sampled rises by this much per unit of the GAM's error on it."""
MIN_SAMPLING_RATE = 0.1
"""Bounds the weight of a sampled row that the GAM predicts well."""

MAX_TREE_FEATURES = 20
"""The time to fit trees grows with the features, and later ones are rarely split."""
TREE_BIN_COUNT = 64
"""Finer thresholds would take longer, and add little to the GAM's."""
TREE_L2_PENALTY = 25
"""Shrinks small leaves, in place of early stopping."""
TREE_COUNT = 14
"""Few trees with a high learning rate keep the time to score a row low."""
TREE_LEARNING_RATE = 0.35
GAIN_PER_LEAF = 60
"""The nats of the GAM's gain per leaf, because strong drift supports larger trees."""
MIN_LEAVES = 8
MAX_LEAVES = 48

MIN_NETWORK_FEATURES = 10
"""Trees split one feature at a time, which does not suit drift along combinations of this many continuous ones."""
MAX_NETWORK_FEATURES = 64
"""More inputs would need more steps to fit."""
MIN_CONTINUOUS_LEVELS = 100
"""An ordered feature with this many non-empty bins counts as continuous."""
INDICATOR_SCALE = 0.5
"""A categorical feature has several indicators, which together must not outweigh a numeric input."""
HIDDEN_UNIT_COUNT = 32
NETWORK_L2_PENALTY = 0.5
NETWORK_LEARNING_RATE = 0.01
NETWORK_STEP_COUNT = 250
"""The number of gradient steps is fixed, so the time does not grow with the rows."""
MAX_BATCH_SIZE = 1_000
MIN_BATCHES_PER_EPOCH = 10
"""With few rows, the batches shrink so that each step still sees different ones."""


@dataclass(frozen=True)
class ResidualLearner:
    """A fitted regressor, and the functions that turn bin indices into its inputs."""

    functions: FunctionTables
    regressor: RegressorMixin

    def predict(self, bins: np.ndarray) -> np.ndarray:
        """Predict the correction to each row's log odds."""
        return self.regressor.predict(self.functions.evaluate(bins).T)


@dataclass(frozen=True)
class _WorkingSample:
    """The weighted regression whose solution is a Newton step."""

    bins: np.ndarray
    response: np.ndarray
    weight: np.ndarray


def fit_residual_learners(
    gam: SparseGAMClassifier, bins: np.ndarray, y: np.ndarray, weight: np.ndarray, gam_log_odds: np.ndarray
) -> Iterator[ResidualLearner]:
    """Fit a network if many features are continuous, then trees. Each is fitted only when it is requested."""
    sample = _draw_working_sample(bins, y, weight, gam_log_odds)
    basis = gam.basis_
    features = gam.promising_features_
    is_continuous = basis.is_ordered & (basis.level_counts >= MIN_CONTINUOUS_LEVELS)
    if np.count_nonzero(is_continuous[features]) >= MIN_NETWORK_FEATURES:
        yield _fit_network(basis, features[:MAX_NETWORK_FEATURES], sample)
    if len(features):
        leaf_count = int(np.clip(gam.gain_ / GAIN_PER_LEAF, MIN_LEAVES, MAX_LEAVES))
        yield _fit_trees(basis, features[:MAX_TREE_FEATURES], sample, leaf_count)


def _draw_working_sample(
    bins: np.ndarray, y: np.ndarray, weight: np.ndarray, gam_log_odds: np.ndarray
) -> _WorkingSample:
    """Draw rows by local case-control sampling: a few of the rows that the GAM predicts well stand for the rest."""
    prior_log_odds = scipy.special.logit(np.average(y, weights=weight))
    probability = scipy.special.expit(prior_log_odds + GAM_OFFSET_SHARE * (gam_log_odds - prior_log_odds))
    hessian = np.maximum(probability * (1 - probability), MIN_HESSIAN)
    errors = np.abs(y - scipy.special.expit(gam_log_odds))
    sampling_rates = np.minimum(SAMPLING_RATE_PER_ERROR * errors + MIN_SAMPLING_RATE, 1)
    is_sampled = np.random.default_rng(0).random(len(y)) < sampling_rates
    return _WorkingSample(
        bins=bins.compress(is_sampled, axis=1),
        response=((y - probability) / hessian)[is_sampled],
        weight=(hessian * weight / sampling_rates)[is_sampled],
    )


def _fit_trees(basis: Basis, features: np.ndarray, sample: _WorkingSample, leaf_count: int) -> ResidualLearner:
    """Fit gradient-boosted trees on `features`."""
    tables = merge_bins(basis.counts[features], basis.is_ordered[features], TREE_BIN_COUNT).astype(float)
    # scikit-learn's native handling of categorical features would double the time to score a row.
    is_unordered = ~basis.is_ordered[features]
    tables[is_unordered] = _rank_levels_by_effect(basis, features[is_unordered], sample)
    functions = FunctionTables(features, tables)
    trees = HistGradientBoostingRegressor(
        learning_rate=TREE_LEARNING_RATE,
        max_iter=TREE_COUNT,
        max_bins=TREE_BIN_COUNT,
        max_leaf_nodes=leaf_count,
        l2_regularization=TREE_L2_PENALTY,
        early_stopping=False,
        random_state=0,
    )
    trees.fit(functions.evaluate(sample.bins).T, sample.response, sample_weight=sample.weight)
    return ResidualLearner(functions, trees)


def _rank_levels_by_effect(basis: Basis, features: np.ndarray, sample: _WorkingSample) -> np.ndarray:
    """Map each feature's levels to ordered bins, by ascending mean response."""
    derivatives = np.array([sample.response * sample.weight, sample.weight])
    gradient, hessian = compute_histograms(sample.bins[features], derivatives)
    order = (gradient / (hessian + TREE_L2_PENALTY)).argsort(kind="stable")
    sorted_mass = np.take_along_axis(basis.counts[features], order, axis=1)
    # The missing values are ranked like any level, so an empty bin takes their reserved index.
    padded_mass = np.pad(sorted_mass, [(0, 0), (1, 0)])
    ranks = merge_bins(padded_mass, np.full(len(features), True), TREE_BIN_COUNT)[:, 1:]
    return np.take_along_axis(ranks, order.argsort(), axis=1)


def _fit_network(basis: Basis, features: np.ndarray, sample: _WorkingSample) -> ResidualLearner:
    """Fit a network with one hidden layer on the normal scores and frequent levels of `features`."""
    ordered_features = features[basis.is_ordered[features]]
    lines = FunctionTables(ordered_features, basis.linear[ordered_features].astype(float))
    indicators = basis.make_frequent_level_indicators(features)
    functions = lines.concatenate(FunctionTables(indicators.features, indicators.tables * INDICATOR_SCALE))
    row_count = len(sample.response)
    batch_size = min(MAX_BATCH_SIZE, row_count // MIN_BATCHES_PER_EPOCH + 1)
    network = MLPRegressor(
        hidden_layer_sizes=(HIDDEN_UNIT_COUNT,),
        alpha=NETWORK_L2_PENALTY,
        batch_size=batch_size,
        learning_rate_init=NETWORK_LEARNING_RATE,
        random_state=0,
    )
    inputs = functions.evaluate(sample.bins).T.astype(np.float32)
    response = sample.response.astype(np.float32)
    weight = sample.weight.astype(np.float32)
    # `fit` would warn that so few epochs have not converged.
    for _ in range(math.ceil(NETWORK_STEP_COUNT * batch_size / row_count)):
        network.partial_fit(inputs, response, sample_weight=weight)
    return ResidualLearner(functions, network)
