"""Fits candidate functions of one feature. Each family has a cost, in nats, for the breadth of its search."""

from itertools import pairwise

import numpy as np

from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.binning import BIN_COUNT, merge_bins
from dbt_holdout.estimators.effects import L2_PENALTY, Effects, center_hessian, fit_random_effects, fit_single_effects
from dbt_holdout.estimators.terms import ENTRY_COST, Candidate, Family, Term, TermKind

# These costs are minus the log of each form's prior probability, relative to that of a line.
QUADRATIC_COST = 0.5
PER_LEVEL_COST = 0.5
PER_COARSE_BIN_COST = 1.5
PER_ORDERED_BIN_COST = 2
STEP_FUNCTION_COST = 1
MAX_THRESHOLD_COST = 3
"""Adjacent thresholds divide the rows almost alike, so a feature has at most about e ** 3 distinct ones."""
STEP_COST = 3.8
"""For each step of a step function: its height, and the choice of its position."""
MIN_CHARGED_STEPS = 2
"""A step function costs at least this many steps, since the family of thresholds covers a single one."""
STEP_BIN_COUNT = 64
"""The resolution of a step function. Its search takes time quadratic in this."""


def fit_main_effects(basis: Basis, histograms: np.ndarray) -> list[Family]:
    """Fit each family of main effects to every feature.

    Parameters
    ----------
    basis
        The features' basis functions.
    histograms : array of shape (2, feature_count, BIN_COUNT)
        The sums of the gradients and of the Hessians in each bin.

    Returns
    -------
    list of Family
        A line, a parabola, a threshold, a single bin, an effect for each bin, and an effect for each coarse bin.
    """
    gradient, hessian = histograms / basis.design_effect[:, None].astype(np.float32)
    total_hessian = hessian.sum(axis=1)

    def make_family(effects: Effects, cost: np.ndarray | float, tables: np.ndarray) -> Family:
        """Make a family from each feature's fitted table."""
        return Family(
            effects, basis.cost + cost, lambda index: Term.from_product(TermKind.MAIN, [(index, tables[index])])
        )

    def fit_multiplier(tables: np.ndarray, cost: np.ndarray | float) -> Family:
        """Fit one coefficient for each feature's table."""
        weighted = hessian * tables
        term_hessian = center_hessian((weighted * tables).sum(axis=1), weighted.sum(axis=1), total_hessian)
        effects = fit_single_effects((gradient * tables).sum(axis=1), term_hessian)
        return make_family(effects, cost, tables * effects.estimate[:, None])

    bin_indices = np.arange(BIN_COUNT)
    bin_choice_cost = np.log(basis.level_counts + 1)
    threshold_bins = _find_best_bins(gradient.cumsum(axis=1), hessian.cumsum(axis=1), total_hessian)
    is_above_threshold = (bin_indices > threshold_bins[:, None]) & basis.is_ordered[:, None]
    is_best_bin = bin_indices == _find_best_bins(gradient, hessian, total_hessian)[:, None]
    per_bin = fit_random_effects(gradient, hessian)
    per_coarse_bin = fit_random_effects(basis.sum_by_coarse_bin(gradient), basis.sum_by_coarse_bin(hessian))
    coarse_tables = np.take_along_axis(per_coarse_bin.estimate, basis.coarse_maps, axis=1)
    return [
        fit_multiplier(basis.linear, 0),
        fit_multiplier(basis.quadratic, QUADRATIC_COST),
        fit_multiplier(is_above_threshold, np.minimum(bin_choice_cost, MAX_THRESHOLD_COST)),
        fit_multiplier(is_best_bin, bin_choice_cost),
        make_family(per_bin, np.where(basis.is_ordered, PER_ORDERED_BIN_COST, PER_LEVEL_COST), per_bin.estimate),
        make_family(per_coarse_bin, PER_COARSE_BIN_COST, coarse_tables),
    ]


def _find_best_bins(gradient: np.ndarray, hessian: np.ndarray, total_hessian: np.ndarray) -> np.ndarray:
    """Find, for each feature, the bin whose sums give an indicator the largest gain."""
    indicator_hessian = np.abs(center_hessian(hessian, hessian, total_hessian[:, None]))
    return (gradient**2 / (indicator_hessian + L2_PENALTY)).argmax(axis=1)


def fit_step_function(basis: Basis, histograms: np.ndarray, feature: int) -> Candidate:
    """Fit the best step function of an ordered feature, with any number of steps."""
    [bin_map] = merge_bins(basis.counts[[feature]], np.array([True]), STEP_BIN_COUNT)
    design_effect = float(basis.design_effect[feature])
    gradient, hessian = (_sum_intervals(sums, bin_map, design_effect) for sums in histograms[:, feature])
    hessian = np.abs(hessian) + 2 * L2_PENALTY
    gains = gradient**2 / hessian / 2

    boundaries = _find_best_partition(gains - STEP_COST)
    table = np.zeros(STEP_BIN_COUNT, np.float32)
    heights = []
    for start, stop in pairwise(boundaries):
        heights.append(gradient[stop, start] / hessian[stop, start])
        table[start:stop] = heights[-1]
    step_count = max(len(heights) - 1, MIN_CHARGED_STEPS)
    return Candidate(
        Term.from_product(TermKind.MAIN, [(feature, table[bin_map])]),
        gain=gains[boundaries[1:], boundaries[:-1]].sum(),
        cost=ENTRY_COST + basis.cost[feature] + STEP_FUNCTION_COST + STEP_COST * step_count,
        penalty=2 * L2_PENALTY * float(np.square(heights).sum()),
        design_effect=design_effect,
    )


def _sum_intervals(sums: np.ndarray, bin_map: np.ndarray, design_effect: float) -> np.ndarray:
    """Sum a histogram over every interval of merged bins, into a matrix indexed by [stop, start]."""
    cumulative_sums = np.r_[0, np.bincount(bin_map, sums, STEP_BIN_COUNT).cumsum()] / design_effect
    return cumulative_sums[:, None] - cumulative_sums


def _find_best_partition(interval_scores: np.ndarray) -> list[int]:
    """Find the ascending boundaries of the intervals with the highest total score, by dynamic programming."""
    best_totals = np.zeros(STEP_BIN_COUNT + 1)
    best_starts = np.zeros(STEP_BIN_COUNT + 1, int)
    for stop in range(1, STEP_BIN_COUNT + 1):
        totals = best_totals[:stop] + interval_scores[stop, :stop]
        best_starts[stop] = totals.argmax()
        best_totals[stop] = totals[best_starts[stop]]
    boundaries = [STEP_BIN_COUNT]
    while boundaries[-1]:
        boundaries.append(best_starts[boundaries[-1]])
    return boundaries[::-1]
