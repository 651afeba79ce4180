"""The basis functions of each feature, as tables with a value for each bin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbt_holdout.estimators.binning import (
    COARSE_BIN_COUNT,
    EPSILON,
    compute_mid_ranks,
    compute_normal_scores,
    merge_bins,
    prepend_missing_bin,
)

MIN_INDICATOR_SHARE = 0.03
"""In a model of many features at once, a level with a smaller share of the rows gets no indicator."""
MAX_INDICATORS = 8
"""The most indicators per feature in such a model."""
MAX_SQUARED_SCORE = 5
"""The quadratic function is capped here, so that a few outliers cannot dominate it."""
MIN_DEVIATION = 0.05
"""A function is divided by at least this standard deviation, so that a rare indicator is not inflated."""


@dataclass(frozen=True)
class Basis:
    """What the GAM knows of each feature before it sees the labels.

    Attributes
    ----------
    counts : array of shape (feature_count, BIN_COUNT)
        The rows' weight in each bin. Every table of a basis function has this shape too.
    is_categorical
        For each feature, whether its bins are levels with no order.
    design_effect
        For each feature, the rows per independent observation.
    cost
        For each feature, minus the log of the prior probability that it is the one that matters.
    """

    counts: np.ndarray
    is_categorical: np.ndarray
    design_effect: np.ndarray
    cost: np.ndarray

    def take(self, features: np.ndarray) -> Basis:
        """Return the basis of the given `features`, in their order."""
        return Basis(
            self.counts[features], self.is_categorical[features], self.design_effect[features], self.cost[features]
        )

    @property
    def total_weight(self) -> float:
        """The weight of all rows."""
        return self.counts[0].sum()

    @property
    def has_highest_prior(self) -> np.ndarray:
        """Which features have the highest prior probability. The others only dilute a model of many features."""
        return self.cost == self.cost.min()

    @cached_property
    def level_counts(self) -> np.ndarray:
        """Each feature's number of non-empty bins, apart from that of the missing values."""
        return np.count_nonzero(self.counts[:, 1:], axis=1)

    @cached_property
    def is_multivalued(self) -> np.ndarray:
        """Which features have more than two levels, so that a function of them can be more than a line."""
        return self.level_counts > 2

    @cached_property
    def is_ordered(self) -> np.ndarray:
        """Which features have ordered bins. Two levels always count as ordered."""
        return ~self.is_categorical | ~self.is_multivalued

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each bin's mid-rank, from 0 to 1."""
        return prepend_missing_bin(compute_mid_ranks(self.counts[:, 1:]))

    @cached_property
    def linear(self) -> np.ndarray:
        """Each bin's standardised normal score, or 0 if the feature is not ordered."""
        return self.standardize(compute_normal_scores(self.counts) * self.is_ordered[:, None])

    @cached_property
    def quadratic(self) -> np.ndarray:
        """The standardised square of `linear`, or 0 if the feature has only two levels."""
        return self.standardize(np.minimum(self.linear**2, MAX_SQUARED_SCORE) * self.is_multivalued[:, None])

    @cached_property
    def coarse_maps(self) -> np.ndarray:
        """Each bin's coarse bin."""
        return merge_bins(self.counts, self.is_ordered, COARSE_BIN_COUNT)

    @cached_property
    def coarse_counts(self) -> np.ndarray:
        """The rows' weight in each coarse bin."""
        return self.sum_by_coarse_bin(self.counts)

    @cached_property
    def coarse_polynomials(self) -> np.ndarray:
        """The means of `linear` and `quadratic` by coarse bin, of shape (feature_count, 2, COARSE_BIN_COUNT)."""
        coarse_counts = np.maximum(self.coarse_counts, EPSILON)
        means = [self.sum_by_coarse_bin(table * self.counts) / coarse_counts for table in (self.linear, self.quadratic)]
        return np.stack(means, axis=1)

    def sum_by_coarse_bin(self, tables: np.ndarray) -> np.ndarray:
        """Sum each feature's table over the bins of each coarse bin."""
        cells = self.coarse_maps + COARSE_BIN_COUNT * np.arange(len(tables))[:, None]
        sums = np.bincount(cells.ravel(), tables.ravel(), COARSE_BIN_COUNT * len(tables))
        return sums.reshape(-1, COARSE_BIN_COUNT).astype(np.float32)

    def standardize(self, tables: np.ndarray, features: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Scale the table of each of `features` to mean 0 and variance 1 over the rows, with 0 for missing values."""
        counts = self.counts[features][:, 1:]
        values = tables[:, 1:]
        means = (values * counts).sum(axis=1) / np.maximum(counts.sum(axis=1), EPSILON)
        centered = values - means[:, None]
        deviations = np.sqrt((centered**2 * counts).sum(axis=1) / self.total_weight)
        return prepend_missing_bin(centered / np.maximum(deviations, MIN_DEVIATION)[:, None]).astype(np.float32)

    def make_indicators(self, features: np.ndarray, level_ranks: np.ndarray) -> np.ndarray:
        """Make a standardised indicator of one level for each of `features`. The most frequent level has rank 0."""
        return self.standardize(self.coarse_maps[features] == level_ranks[:, None] + 1, features)

    def make_frequent_level_indicators(self, features: np.ndarray) -> FunctionTables:
        """Make an indicator for each frequent level of the unordered ones among `features`."""
        level_weights = self.coarse_counts[features, 1 : 1 + MAX_INDICATORS]
        is_frequent = level_weights >= MIN_INDICATOR_SHARE * self.total_weight
        indices, level_ranks = np.nonzero(is_frequent & ~self.is_ordered[features, None])
        return FunctionTables(features[indices], self.make_indicators(features[indices], level_ranks))


@dataclass(frozen=True)
class FunctionTables:
    """A list of functions, each of one feature. A feature may have several."""

    features: np.ndarray
    tables: np.ndarray
    """Each function's value in each bin of its feature."""

    def __len__(self) -> int:
        return len(self.features)

    def take(self, indices: np.ndarray) -> FunctionTables:
        """Return the functions at `indices`."""
        return FunctionTables(self.features[indices], self.tables[indices])

    def concatenate(self, other: FunctionTables) -> FunctionTables:
        """Return these functions followed by those of `other`."""
        return FunctionTables(np.r_[self.features, other.features], np.r_[self.tables, other.tables])

    def evaluate(self, bins: np.ndarray) -> np.ndarray:
        """Evaluate each function on each row, into an array of shape (function_count, row_count)."""
        functions = zip(self.features, self.tables, strict=True)
        return np.array([table.take(bins[feature]) for feature, table in functions])
