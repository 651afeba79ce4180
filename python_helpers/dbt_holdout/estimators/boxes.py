"""Fits a candidate box: an indicator of a few constraints, each on one feature, where the classes differ most."""

from functools import partial
from itertools import combinations

import numpy as np

from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.bin_subsets import Intervals, LevelSubsets, SubsetFamily
from dbt_holdout.estimators.binning import BIN_COUNT, COARSE_BIN_COUNT
from dbt_holdout.estimators.box_search import MAX_CONSTRAINTS, BoxSearch, Rectangles
from dbt_holdout.estimators.effects import L2_PENALTY
from dbt_holdout.estimators.interactions import PairGrids, fit_term_scale
from dbt_holdout.estimators.terms import Candidate, Term, TermKind

SEED_PAIR_COUNT = 2
"""The number of pairs of features from which coordinate ascent starts."""
MIN_SEED_EVIDENCE = 5
"""The best rectangle of pure noise gains about this many nats, so a weaker one is not worth refining."""
MAX_CUTS = 48
"""An interval is first searched among this many cuts, which is far faster than among all bins."""
MAX_ASCENT_STEPS = 2 * MAX_CONSTRAINTS
"""Enough to refit a pair, add a third constraint and refit the pair again."""

SCREENING_RECTANGLES = Rectangles.from_bounds(
    [
        *combinations([0, 5, 9, 12, COARSE_BIN_COUNT], 2),
        *((start, start + 2) for start in range(0, COARSE_BIN_COUNT, 2)),
    ]
)
"""A few broad and narrow intervals, which suffice to rank the pairs."""
ALL_RECTANGLES = Rectangles.from_bounds(combinations(range(COARSE_BIN_COUNT + 1), 2))


def fit_boxes(grids: PairGrids, bins: np.ndarray, derivatives: np.ndarray, min_evidence: float) -> list[Candidate]:
    """Refine the best rectangles in `grids` that have `min_evidence`, and return the best box, if there is one."""
    basis = grids.basis
    search = BoxSearch(
        bins=bins,
        statistics=derivatives,
        score=_compute_gain,
        get_subsets=partial(_get_subsets, basis),
        feature_costs=basis.cost,
        design_effects=basis.design_effect,
    )
    totals = grids.sums.sum(axis=(2, 3), keepdims=True)
    pair_gains = _compute_gain(SCREENING_RECTANGLES.compute_sums(grids.sums), totals).max(axis=(1, 2))
    candidates = []
    for index in np.argsort(-pair_gains, kind="stable")[:SEED_PAIR_COUNT]:
        pair = grids.pairs[index]
        gains = _compute_gain(ALL_RECTANGLES.compute_sums(grids.sums[:, index]), totals[:, index])
        evidence = gains.max() - basis.cost[pair].sum()
        if evidence <= max(MIN_SEED_EVIDENCE, min_evidence):
            continue
        # A later seed is refined only if it is within chance of this one.
        min_evidence = evidence - MIN_SEED_EVIDENCE
        start = ALL_RECTANGLES.select_best(gains, pair, basis.coarse_maps)
        box = search.optimize(start, grids.features.tolist(), MAX_ASCENT_STEPS)
        if box.constraints:
            kind = TermKind.BOX if len(box.constraints) > 1 else TermKind.MAIN
            masks = [(constraint.feature, constraint.subset.mask) for constraint in box.constraints]
            candidates.append(fit_term_scale(Term.from_product(kind, masks), basis, bins, derivatives, box.cost))
    return [max(candidates, key=lambda candidate: candidate.evidence)] if candidates else []


def _get_subsets(basis: Basis, feature: int) -> SubsetFamily:
    """Return the intervals of an ordered feature, or the sets of levels of any other."""
    # The missing values are one more choice.
    choice_count = basis.level_counts[feature] + 1
    if basis.is_ordered[feature]:
        return Intervals(choice_count, MAX_CUTS)
    return LevelSubsets(np.arange(BIN_COUNT), choice_count, _compute_level_effects)


def _compute_level_effects(sums: np.ndarray) -> np.ndarray:
    """Estimate each level's effect on the log odds by one regularised Newton step."""
    gradient, hessian = sums
    return gradient / (hessian + 2 * L2_PENALTY)


def _compute_gain(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Compute the gain of an indicator for each set of rows, beside an intercept for all rows."""
    gradient, hessian = sums
    centered_hessian = np.abs(hessian * (1 - hessian / totals[1]))
    return gradient**2 / (2 * centered_hessian + np.float32(4 * L2_PENALTY))
