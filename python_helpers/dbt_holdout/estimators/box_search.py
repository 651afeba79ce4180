"""Searches binned features for a box: a few constraints, each on one feature, whose rows have the highest score.

The caller supplies each row's statistics, the score of their sums, and the subsets of bins that each feature offers.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dbt_holdout.estimators.bin_subsets import BinSubset, SubsetFamily, estimate_best_scores
from dbt_holdout.estimators.binning import COARSE_BIN_COUNT, compute_histograms

MAX_CONSTRAINTS = 3
"""A box on more features would hold too few rows, and be too long to read."""

type Score = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Scores sets of rows from their summed statistics, which lie along the first axis, and the sums over all rows."""
type FeatureBins = np.ndarray | Sequence[np.ndarray] | Mapping[int, np.ndarray]
"""For each feature's index, every row's bin index."""


@dataclass(frozen=True)
class Constraint:
    """A restriction of one feature to a subset of its bins."""

    feature: int
    subset: BinSubset

    @classmethod
    def from_mask(cls, feature: int, mask: np.ndarray) -> Constraint:
        """Make a constraint that has not been scored, as a starting point for `BoxSearch.optimize`."""
        return cls(int(feature), BinSubset(mask, -np.inf, 0.0))


@dataclass(frozen=True)
class Box:
    """The result of a search."""

    constraints: tuple[Constraint, ...]
    score: float
    cost: float
    """The score that the choice of these features and subsets would reach by chance."""

    @property
    def evidence(self) -> float:
        """The amount by which the score exceeds the cost."""
        return self.score - self.cost


@dataclass(frozen=True)
class _Step:
    """The best constraint to add to a box."""

    constraint: Constraint
    previous_score: float
    """The score of the box without it."""
    is_improvement: bool


@dataclass(frozen=True)
class BoxSearch:
    """A search for the box with the highest score.

    Attributes
    ----------
    bins
        For each feature's index, every row's bin index.
    statistics : array of shape (statistic_count, row_count)
        What `score` needs the sums of, such as each row's gradient and Hessian.
    score
        Scores a set of rows from its sums and the sums over all rows.
    get_subsets
        Returns the subsets of bins that a feature offers.
    feature_costs
        For each feature, the score that choosing it would reach by chance. None stands for 0.
    design_effects
        For each feature, the rows per independent observation, by which the sums are divided. None stands for 1.
    min_score_ratio
        A further constraint must multiply the score by this, after its cost.
    screens_features
        Whether only the feature that leads by `estimate_best_scores` is searched exactly in each step.
    """

    bins: FeatureBins
    statistics: np.ndarray
    score: Score
    get_subsets: Callable[[int], SubsetFamily]
    feature_costs: np.ndarray | None = None
    design_effects: np.ndarray | None = None
    min_score_ratio: float = 1.0
    screens_features: bool = True

    def optimize(self, start: Iterable[Constraint], features: Sequence[int], max_steps: int) -> Box:
        """Run coordinate ascent: refit each constraint given the others, and add one while that improves the box.

        Parameters
        ----------
        start
            The initial constraints, on distinct features. There may be none.
        features
            The features that may be added. Each is constrained at most once.
        max_steps
            The most refits and additions in total.

        Returns
        -------
        Box
            With up to `MAX_CONSTRAINTS` constraints.
        """
        constraints = {constraint.feature: constraint for constraint in start}
        pending = list(constraints)
        score = -np.inf
        for _ in range(max_steps):
            if not pending and len(constraints) >= min(MAX_CONSTRAINTS, len(features)):
                break
            is_refit = bool(pending)
            choices = [pending.pop(0)] if is_refit else [feature for feature in features if feature not in constraints]
            others = [constraint for constraint in constraints.values() if constraint.feature not in choices]
            step = self._find_step(others, choices)
            if step.is_improvement:
                constraints[step.constraint.feature] = step.constraint
                score = step.constraint.subset.score
                if not is_refit:
                    pending = [constraint.feature for constraint in others]
            elif is_refit:
                del constraints[step.constraint.feature]
                score = step.previous_score
            else:
                break
        return Box(tuple(constraints.values()), score, sum(map(self._get_cost, constraints.values())))

    def grow(self, features: Sequence[int], max_constraints: int) -> list[Constraint]:
        """Add constraints greedily and never refit them, so that each prefix of the result is a box too.

        Parameters
        ----------
        features
            The features that may be constrained, each any number of times.
        max_constraints
            The most constraints to add.

        Returns
        -------
        list of Constraint
            In the order of their addition. Empty if no constraint has a positive score.
        """
        constraints: list[Constraint] = []
        while features and len(constraints) < max_constraints:
            step = self._find_step(constraints, features)
            if not step.is_improvement or step.constraint.subset.score <= 0:
                break
            constraints.append(step.constraint)
        return constraints

    def estimate_feature_scores(self, features: Sequence[int]) -> np.ndarray:
        """Approximate the best score that one constraint on each of `features` can reach over all rows."""
        sums = compute_histograms((self.bins[feature] for feature in features), self.statistics)
        return estimate_best_scores(sums, self.compute_score)

    def compute_score(self, sums: np.ndarray, design_effect: float = 1.0) -> np.ndarray:
        """Score sets of rows from their `sums`, which are already divided by `design_effect`."""
        return self.score(sums, self._totals / np.float32(design_effect))

    @cached_property
    def _totals(self) -> np.ndarray:
        """The sum of each statistic over all rows."""
        return self.statistics.sum(axis=1).astype(np.float32)

    def _get_cost(self, constraint: Constraint) -> float:
        """Return the cost of choosing the constraint's feature and its subset."""
        feature_cost = 0.0 if self.feature_costs is None else float(self.feature_costs[constraint.feature])
        return feature_cost + constraint.subset.cost

    def _find_step(self, constraints: Sequence[Constraint], choices: Sequence[int]) -> _Step:
        """Find the best constraint on one of the features in `choices`, among the rows that satisfy `constraints`."""
        sums = self._compute_sums(constraints, choices)
        design_effect = 1.0
        if self.design_effects is not None:
            # One design effect for all choices makes their scores comparable.
            constrained_features = [constraint.feature for constraint in constraints]
            design_effect = self.design_effects[[*constrained_features, *choices]].max()
            sums /= np.float32(design_effect)
        score = partial(self.compute_score, design_effect=design_effect)

        indices: Iterable[int] = range(len(choices))
        if self.screens_features and len(choices) > 1:
            indices = [int(estimate_best_scores(sums, score).argmax())]
        candidates = {}
        for index in indices:
            feature = int(choices[index])
            candidates[index] = Constraint(feature, self.get_subsets(feature).find_best(sums[:, index], score))
        evidence = {index: found.subset.score - self._get_cost(found) for index, found in candidates.items()}
        best = max(evidence, key=evidence.__getitem__)

        previous_score = float(score(sums[:, best].sum(axis=1))) if constraints else -np.inf
        # The ratio would lower the threshold for a negative score.
        threshold = max(self.min_score_ratio * previous_score, previous_score)
        return _Step(candidates[best], previous_score, evidence[best] > threshold)

    def _compute_sums(self, constraints: Sequence[Constraint], features: Sequence[int]) -> np.ndarray:
        """Compute the histograms of `features` over the rows that satisfy `constraints`."""
        if not constraints:
            return compute_histograms((self.bins[feature] for feature in features), self.statistics)
        rows = np.flatnonzero(match_constraints(constraints, self.bins))
        bins = (self.bins[feature].take(rows) for feature in features)
        return compute_histograms(bins, self.statistics.take(rows, axis=1))


def match_constraints(constraints: Iterable[Constraint], bins: FeatureBins) -> np.ndarray:
    """Return which rows satisfy all `constraints`.

    Parameters
    ----------
    constraints
        At least one.
    bins
        For each feature's index, every row's bin index.

    Returns
    -------
    bool array of shape (row_count,)
    """
    matches = [constraint.subset.mask.take(bins[constraint.feature]) for constraint in constraints]
    return np.logical_and.reduce(matches)


def compute_pair_grids(coarse_bins: FeatureBins, statistics: np.ndarray, pairs: Iterable[Sequence[int]]) -> np.ndarray:
    """Sum the rows' statistics in each cell of each pair's grid of coarse bins.

    Parameters
    ----------
    coarse_bins
        For each feature in `pairs`, every row's coarse bin index.
    statistics : array of shape (statistic_count, row_count)
        The values to sum.
    pairs
        Pairs of features' indices.

    Returns
    -------
    float32 array of shape (statistic_count, pair_count, COARSE_BIN_COUNT, COARSE_BIN_COUNT)
    """
    cells = (coarse_bins[first] * np.uint8(COARSE_BIN_COUNT) + coarse_bins[second] for first, second in pairs)
    return compute_histograms(cells, statistics).reshape(len(statistics), -1, COARSE_BIN_COUNT, COARSE_BIN_COUNT)


@dataclass(frozen=True)
class Rectangles:
    """The rectangles that a list of intervals forms on a grid of coarse bins. They seed `BoxSearch.optimize`.

    Attributes
    ----------
    intervals : float32 array of shape (interval_count, COARSE_BIN_COUNT)
        1 for the coarse bins in each interval, and 0 for the others.
    """

    intervals: np.ndarray

    @classmethod
    def from_bounds(cls, bounds: Iterable[tuple[int, int]]) -> Rectangles:
        """Make the rectangles from each interval's inclusive start and exclusive stop."""
        starts, stops = np.array(list(bounds)).T
        bins = np.arange(COARSE_BIN_COUNT)
        return cls(((starts[:, None] <= bins) & (bins < stops[:, None])).astype(np.float32))

    def compute_sums(self, grids: np.ndarray) -> np.ndarray:
        """Sum `grids` over each rectangle. The last two axes change from coarse bins to intervals."""
        return self.intervals @ grids @ self.intervals.T

    def select_best(self, scores: np.ndarray, pair: Iterable[int], coarse_maps: FeatureBins) -> list[Constraint]:
        """Convert the rectangle with the highest of one pair's `scores` to constraints on its features' bins."""
        interval_indices = np.unravel_index(scores.argmax(), scores.shape)
        return [
            Constraint.from_mask(feature, self.intervals[index][coarse_maps[feature]] > 0)
            for feature, index in zip(pair, interval_indices, strict=True)
        ]
