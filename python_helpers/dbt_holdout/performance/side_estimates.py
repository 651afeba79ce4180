"""Weighted statistics of imitated rows on each side, and tests of their difference."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from dbt_holdout.core.partition import compute_variance_of_sum
from dbt_holdout.performance.estimate import Estimate, count_groups
from dbt_holdout.performance.imitation import ImitatedRows

CHANGE_STANDARD_ERRORS = 4.5
"""A false detection fails a build, and each period and segment is tested, so a change must be this significant."""
LIMIT_STANDARD_ERRORS = 2.0
"""The margin by which a significant change must also pass its limit."""
STRATUM_COUNT = 8
"""Train is reweighted to test's share of this many ranges of the imitation."""
MAX_STRATUM_WEIGHT = 5.0
"""Bounds that reweighting, so that a few train rows cannot stand for most of test."""


@dataclass(frozen=True)
class SideEstimates:
    """One statistic on each side."""

    train: Estimate
    test: Estimate

    def exceeds_limit(self, ratio: float = 1.0, offset: float = 0.0, sign: int = 1) -> bool:
        """Return whether test's value is surely above `ratio` times train's plus `offset`, or below for `sign` -1."""
        change = sign * (self.test.value - self.train.value)
        change_error = math.hypot(self.test.standard_error, self.train.standard_error)
        excess = sign * (self.test.value - ratio * self.train.value) - offset
        excess_error = math.hypot(self.test.standard_error, ratio * self.train.standard_error)
        return change > CHANGE_STANDARD_ERRORS * change_error and excess > LIMIT_STANDARD_ERRORS * excess_error

    def exceeds_ratio(self, ratio: float) -> bool:
        """Return whether either side's value is surely over `ratio` times the other's."""
        return self.exceeds_limit(ratio) or self.exceeds_limit(1 / ratio, sign=-1)


def balance_strata(rows: ImitatedRows) -> ImitatedRows:
    """Reweight the rows so that both sides have the same distribution of the imitation."""
    ranks = stats.rankdata(rows.imitations.max(axis=1), "min").astype(np.intp) - 1
    strata = ranks * STRATUM_COUNT // len(ranks)
    cells = strata + STRATUM_COUNT * rows.is_test
    totals = np.bincount(cells, rows.weights, 2 * STRATUM_COUNT).reshape(2, STRATUM_COUNT)
    shares = totals / totals.sum(axis=1, keepdims=True)
    common_shares = np.minimum(shares[1], MAX_STRATUM_WEIGHT * shares[0])
    if not common_shares.any():
        return rows
    factors = np.divide(common_shares, totals, out=np.zeros_like(totals), where=totals > 0)
    return replace(rows, weights=rows.weights * factors.ravel()[cells])


def estimate_ratios(rows: ImitatedRows, numerators: np.ndarray, denominators: np.ndarray | float = 1) -> SideEstimates:
    """Estimate each side's ratio of two weighted sums, which by default is the mean of `numerators`."""
    estimates = []
    for is_side in (~rows.is_test, rows.is_test):
        weights = rows.weights * is_side
        total = (weights * denominators).sum()
        if total <= 0:
            estimates.append(Estimate(0.0, math.inf, 0))
            continue
        value = float(weights @ numerators / total)
        terms = weights * (numerators - value * denominators) / total
        standard_error = math.sqrt(compute_variance_of_sum(terms, rows.group))
        estimates.append(Estimate(value, standard_error, count_groups(rows.group[is_side])))
    return SideEstimates(*estimates)


def estimate_shares(rows: ImitatedRows, is_counted: np.ndarray, is_eligible: np.ndarray) -> SideEstimates:
    """Estimate each side's share of `is_counted` among `is_eligible`, with an error that is never 0."""
    shares = estimate_ratios(rows, is_counted & is_eligible, is_eligible)
    estimates = []
    for share, is_side in ((shares.train, ~rows.is_test), (shares.test, rows.is_test)):
        min_error = 1 / max(count_groups(rows.group[is_side & is_eligible]), 1)
        estimates.append(replace(share, standard_error=max(share.standard_error, min_error)))
    return SideEstimates(*estimates)


def center_by_side(rows: ImitatedRows, values: np.ndarray) -> np.ndarray:
    """Subtract each side's weighted mean from each column of `values`."""
    means = np.array([np.average(values, 0, rows.weights * is_side) for is_side in (~rows.is_test, rows.is_test)])
    return values - means[rows.is_test.astype(np.intp)]


def compute_train_deviation(rows: ImitatedRows, values: np.ndarray) -> float:
    """Return the standard deviation of `values` over train's rows, summing the variances of their columns."""
    return math.sqrt(values[~rows.is_test].var(axis=0).sum())
