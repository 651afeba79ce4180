"""Each sampled row's side, fold and CV group, and the design effect of those groups.

A design effect is the number of rows that are worth one independent observation. Each form of it here compares
`compute_clustered_variance` with the variance that independent rows would give.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbt_holdout.core.side import Side

MAX_WEIGHT_IN_MEDIAN_GROUPS = 10
"""A group of up to this many times the median size is ordinary, and keeps its full weight."""
MAX_UNCAPPED_GROUP_SHARE = 0.01
"""A group with up to this share of its side cannot dominate a fit, and keeps its full weight."""
MAX_DENSE_BIN_COUNT = 16
"""With more bins, most cells of the table of groups by bins are empty, so only occupied cells are allocated."""
MIN_VARIANCE = 1e-12
"""Prevents a division by zero for constant values."""


def count_by_side(index: np.ndarray, is_test: np.ndarray, size: int = 0) -> np.ndarray:
    """Count each side's rows at each index.

    Parameters
    ----------
    index
        A non-negative integer for each row, such as its bin.
    is_test
        Whether each row is in test.
    size
        The number of indices. By default, one more than the largest.

    Returns
    -------
    np.ndarray
        Counts of shape (2, size), indexed by `Side` and then by index.
    """
    size = size or int(index.max(initial=-1)) + 1
    cell = index + is_test * np.intp(size)
    return np.bincount(cell, minlength=2 * size).reshape(2, size)


def compute_group_weight_cap(sizes: np.ndarray) -> float:
    """Compute the largest total weight of one group, so that one large group cannot dominate a fit.

    Parameters
    ----------
    sizes
        The row count of each non-empty group of one side.

    Returns
    -------
    float
        The cap, in rows.
    """
    return max(MAX_WEIGHT_IN_MEDIAN_GROUPS * float(np.median(sizes)), MAX_UNCAPPED_GROUP_SHARE * sizes.sum())


def compute_clustered_variance(terms: np.ndarray, group: np.ndarray) -> float:
    """Estimate the variance of a sum of centred terms, if only different groups are independent.

    Parameters
    ----------
    terms
        Each row's contribution to the sum, with an expected value of 0.
    group
        Each row's group, as a non-negative integer.

    Returns
    -------
    float
        The sum of the squares of the groups' totals.
    """
    return np.square(np.bincount(group, terms)).sum()


def compute_variance_of_sum(terms: np.ndarray, group: np.ndarray) -> float:
    """Return `compute_clustered_variance`, or the variance for independent rows if that is larger."""
    return float(max(compute_clustered_variance(terms, group), terms @ terms))


def extrapolate_design_effect(residuals: np.ndarray, group: np.ndarray, other_group: np.ndarray) -> float:
    """Predict the design effect of a mean over other rows, by Kish's formula.

    The expected metric uses it for test rows without labels: train's residuals give the intraclass correlation, and
    test gives the group sizes.

    Parameters
    ----------
    residuals
        The centred residuals from which the intraclass correlation is estimated.
    group
        The CV group of each residual.
    other_group
        The CV group of each row for which the design effect is predicted.

    Returns
    -------
    float
        At least 1.
    """
    sizes = np.bincount(group)
    pair_count = (sizes * (sizes - 1.0)).sum()
    sum_of_squares = residuals @ residuals
    sum_of_products = compute_variance_of_sum(residuals, group) - sum_of_squares
    correlation = sum_of_products * len(residuals) / (pair_count * sum_of_squares or np.inf)
    mean_group_size = np.square(np.bincount(other_group)).sum() / len(other_group)
    return 1 + np.clip(correlation, 0, 1) * (mean_group_size - 1)


@dataclass(frozen=True)
class _ClusteredRows:
    """The rows whose CV group has several rows on one side. Only they contribute to a design effect."""

    rows: np.ndarray
    group: np.ndarray
    """Their groups, renumbered from 0."""


@dataclass(frozen=True)
class Partition:
    """Each sampled row's side, fold and CV group.

    The rows are in the order of their hashes, so any prefix is a random sample.
    """

    is_test: np.ndarray
    fold: np.ndarray
    group: np.ndarray
    """The CV group: a declared group, a key, or the copies of a row. Each counts as one observation. Groups are
    numbered from 0 in the order of their hashes, so any range of numbers is a random sample of groups."""
    fold_count: int

    @classmethod
    def from_group_hashes(cls, is_test: np.ndarray, fold: np.ndarray, group: np.ndarray, fold_count: int) -> Partition:
        """Build a partition from a `group` array of hashes, which are numbered in ascending order."""
        return cls(is_test, fold, np.unique_inverse(group).inverse_indices, fold_count)

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.is_test)

    def take(self, rows: np.ndarray) -> Partition:
        """Select rows by index or by boolean mask, and renumber their groups from 0."""
        group = self.group[rows]
        is_present = np.bincount(group) > 0
        new_numbers = is_present.cumsum() - 1
        return Partition(self.is_test[rows], self.fold[rows], new_numbers[group], self.fold_count)

    def select_side(self, side: Side) -> np.ndarray:
        """Return the indices of one side's rows, in ascending order."""
        return np.flatnonzero(self.is_test if side is Side.TEST else ~self.is_test)

    def select_first_rows(self, limit: int) -> np.ndarray:
        """Return the indices of the first `limit` rows of each side, in ascending order."""
        first_rows = [self.select_side(side)[:limit] for side in Side]
        return np.sort(np.concatenate(first_rows))

    @cached_property
    def group_sizes(self) -> np.ndarray:
        """The row counts, indexed by `Side` and then by CV group."""
        return count_by_side(self.group, self.is_test)

    @property
    def group_counts(self) -> np.ndarray:
        """The number of CV groups on each side."""
        return (self.group_sizes > 0).sum(axis=1)

    @property
    def has_independent_rows(self) -> bool:
        """Whether no CV group has more than one row on a side."""
        return bool(self.group_sizes.max() == 1)

    @property
    def is_too_small(self) -> bool:
        """Whether a side has fewer CV groups than there are folds."""
        return bool(self.group_counts.min() < self.fold_count)

    @cached_property
    def weight(self) -> np.ndarray:
        """Each row's sample weight: 1, or less if its group exceeds `compute_group_weight_cap` on its side."""
        if self.has_independent_rows:
            return np.ones(len(self))
        caps = np.ones((len(Side), 1))
        for side, sizes in zip(Side, self.group_sizes, strict=True):
            # A dataset that holds only train has no test groups to take a median of.
            if sizes.any():
                caps[side] = compute_group_weight_cap(sizes[sizes > 0])
        group_weights = np.minimum(1, caps / np.maximum(self.group_sizes, 1))
        return group_weights[self.is_test.astype(np.intp), self.group]

    def compute_mean_design_effect(self, values: np.ndarray, mask: np.ndarray) -> float:
        """Compute the design effect of the difference between the sides' means.

        Tests of one statistic use it: the share of a set of rows, a mean score, or a correlation's influence values.

        Parameters
        ----------
        values
            A number or a boolean for each row.
        mask
            Whether each row takes part in the means.

        Returns
        -------
        float
            At least 1.
        """
        if self.has_independent_rows:
            return 1.0
        weight = self.weight * mask
        centred_side = self.is_test - np.average(self.is_test, weights=weight)
        residuals = centred_side * (values - np.average(values, weights=weight))
        clustered_variance = compute_clustered_variance(weight * residuals, self.group)
        independent_variance = weight @ residuals**2
        return max(1.0, clustered_variance / max(independent_variance, MIN_VARIANCE))

    def compute_binned_design_effect(self, bins: np.ndarray) -> float:
        """Compute the design effect of the difference between the sides' distributions over bins.

        Chi-squared tests use it, and so do the classifier's inputs.

        Parameters
        ----------
        bins
            A non-negative integer for each row.

        Returns
        -------
        float
            At least 1.
        """
        clustered = self._clustered_rows
        if not len(clustered.rows):
            return 1.0
        bins = bins.astype(np.intp)
        bin_variances = np.bincount(bins, self._side_residuals**2)
        bin_shares = bin_variances / bin_variances.sum()
        covariance = _sum_within_group_covariances(
            self._side_residuals[clustered.rows], clustered.group, bins[clustered.rows], bin_shares
        )
        independent_variance = bin_variances @ (1 - bin_shares)
        return max(1.0, 1 + covariance / max(independent_variance, MIN_VARIANCE))

    @cached_property
    def _clustered_rows(self) -> _ClusteredRows:
        """The rows whose group has several rows on one side."""
        largest_sizes = self.group_sizes.max(axis=0)
        rows = np.flatnonzero(largest_sizes[self.group] > 1)
        return _ClusteredRows(rows, np.unique_inverse(self.group[rows]).inverse_indices)

    @cached_property
    def _side_residuals(self) -> np.ndarray:
        """Each row's weighted deviation from the share of test rows."""
        return self.weight * (self.is_test - np.average(self.is_test, weights=self.weight))


def _sum_within_group_covariances(
    residuals: np.ndarray, group: np.ndarray, bins: np.ndarray, bin_shares: np.ndarray
) -> float:
    """Sum the products of different rows of one group, where a row is `residual * (one_hot(bin) - bin_shares)`.

    The squared norms are expanded, so that the one-hot matrix is never built.
    """
    cell = group * len(bin_shares) + bins
    if len(bin_shares) > MAX_DENSE_BIN_COUNT:
        cell = np.unique_inverse(cell).inverse_indices
    row_shares = bin_shares[bins]
    share_norm = bin_shares @ bin_shares
    group_totals = np.bincount(group, residuals)
    cross_term = 2 * group_totals @ np.bincount(group, residuals * row_shares)
    share_term = group_totals @ group_totals * share_norm
    group_norms = compute_clustered_variance(residuals, cell) - cross_term + share_term
    row_norms = residuals**2 @ (1 - 2 * row_shares + share_norm)
    return group_norms - row_norms
