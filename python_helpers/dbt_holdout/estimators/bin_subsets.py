"""Searches one feature for the subset of its bins that has the highest score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dbt_holdout.estimators.binning import BIN_COUNT

MAX_CUT_COST = 2.5
"""In nats. Adjacent cuts divide the rows almost alike, so a feature has only about e ** 2.5 distinct cuts."""
MAX_LEVELS = 5
"""The most levels in one subset, which keeps a rule readable."""
MIN_LEVEL_COST = 0.1
"""In nats. Even the last of a few levels costs something, so that the smaller of two equal subsets wins."""
WINDOW_WIDTHS = (4, 32)
"""In bins: the narrow and the broad interval that `estimate_best_scores` tries at every position."""

type SubsetScore = Callable[[np.ndarray], np.ndarray]
"""Scores sets of rows from their summed statistics, which lie along the first axis."""


@dataclass(frozen=True)
class BinSubset:
    """The best subset of one feature's bins."""

    mask: np.ndarray
    """For each bin, whether it is in the subset."""
    score: float
    cost: float
    """The score that a search of this breadth would reach by chance."""
    index: int = 0
    """For `FixedSubsets`, which of its masks this is."""

    @classmethod
    def make_empty(cls) -> BinSubset:
        """Make the result for a feature that has no subset to offer."""
        return cls(np.zeros(BIN_COUNT, bool), -np.inf, 0.0)


class SubsetFamily(Protocol):
    """The subsets of one feature's bins that a search may choose from."""

    def find_best(self, sums: np.ndarray, score: SubsetScore) -> BinSubset:
        """Find the subset whose score most exceeds its cost, from `sums` of shape (statistic_count, BIN_COUNT)."""
        ...


@dataclass(frozen=True)
class Intervals:
    """All intervals of an ordered feature's bins.

    Attributes
    ----------
    choice_count
        The number of bins that hold a row. It sets the cost of each cut.
    max_cuts
        With more non-empty bins, an interval is first searched among this many cuts, then among those near its ends.
    isolates_missing
        Whether the missing values can only form a subset by themselves. Otherwise they count as the lowest value.
    """

    choice_count: int
    max_cuts: int = BIN_COUNT
    isolates_missing: bool = False

    def find_best(self, sums: np.ndarray, score: SubsetScore) -> BinSubset:
        """Find the interval whose score most exceeds the cost of its cuts."""
        nonempty_bins = np.flatnonzero(sums.any(axis=0))
        if not self.isolates_missing:
            return self._find_interval(sums, nonempty_bins, score)
        interval = self._find_interval(sums, nonempty_bins[nonempty_bins > 0], score)
        missing = BinSubset(np.arange(BIN_COUNT) == 0, float(score(sums[:, 0])), 0.0)
        return missing if missing.score >= interval.score - interval.cost else interval

    def _find_interval(self, sums: np.ndarray, bins: np.ndarray, score: SubsetScore) -> BinSubset:
        """Find the best interval that starts and ends at one of the ascending `bins`."""
        if not len(bins):
            return BinSubset.make_empty()
        cumulative_sums = np.zeros((len(sums), len(bins) + 1), sums.dtype)
        cumulative_sums[:, 1:] = sums[:, bins].cumsum(axis=1)
        cut_cost = min(np.log(self.choice_count), MAX_CUT_COST)
        stride = len(bins) // self.max_cuts + 1
        start_cuts = stop_cuts = np.append(np.arange(0, len(bins), stride), len(bins))
        pass_count = 1 if stride == 1 else 2
        for _ in range(pass_count):
            start_indices, stop_indices = np.nonzero(start_cuts[:, None] < stop_cuts)
            starts = start_cuts[start_indices]
            stops = stop_cuts[stop_indices]
            scores = score(cumulative_sums.take(stops, axis=1) - cumulative_sums.take(starts, axis=1))
            costs = cut_cost * np.add(starts > 0, stops < len(bins), dtype=np.float32)
            best = (scores - costs).argmax()
            offsets = np.arange(-stride, stride + 1)
            start_cuts = (starts[best] + offsets).clip(0, len(bins))
            stop_cuts = (stops[best] + offsets).clip(0, len(bins))
        # Empty bins are divided between the non-empty bins on either side of them.
        boundaries = np.r_[min(bins[0], 1), (bins[:-1] + bins[1:] + 1) // 2, BIN_COUNT]
        mask = np.zeros(BIN_COUNT, bool)
        mask[boundaries[starts[best]] : boundaries[stops[best]]] = True
        return BinSubset(mask, float(scores[best]), float(costs[best]))


@dataclass(frozen=True)
class LevelSubsets:
    """Sets of up to `MAX_LEVELS` bins of a categorical feature: those with the lowest or the highest effects.

    Attributes
    ----------
    levels
        The bins that a set may contain.
    choice_count
        The number of levels to choose from. It sets the cost of each level in a set.
    compute_effects
        Returns the effect of each level, from its summed statistics.
    ranks_by_score
        Whether to try the levels with the highest scores too, which favours frequent levels.
    """

    levels: np.ndarray
    choice_count: int
    compute_effects: SubsetScore
    ranks_by_score: bool = False

    def find_best(self, sums: np.ndarray, score: SubsetScore) -> BinSubset:
        """Find the set whose score most exceeds the cost of its levels."""
        levels = self.levels[sums[:, self.levels].any(axis=0)]
        if not len(levels):
            return BinSubset.make_empty()
        level_sums = sums[:, levels]
        ascending = np.argsort(self.compute_effects(level_sums), kind="stable")
        orders = [ascending, ascending[::-1]]
        if self.ranks_by_score:
            orders.append(np.argsort(-score(level_sums), kind="stable"))
        # Each prefix of each row is a candidate set.
        rankings = levels[np.array(orders)[:, :MAX_LEVELS]]
        scores = score(sums[:, rankings].cumsum(axis=-1))
        set_sizes = np.arange(1, rankings.shape[1] + 1)
        costs = np.log(self.choice_count / set_sizes).clip(MIN_LEVEL_COST).cumsum()
        ranking, last = np.unravel_index((scores - costs).argmax(), scores.shape)
        mask = np.zeros(BIN_COUNT, bool)
        mask[rankings[ranking, : last + 1]] = True
        return BinSubset(mask, float(scores[ranking, last]), float(costs[last]))


@dataclass(frozen=True)
class FixedSubsets:
    """A given list of subsets, at no cost. The caller corrects for their number.

    Attributes
    ----------
    masks : bool array of shape (subset_count, bin_count)
        `bin_count` may be below `BIN_COUNT`.
    """

    masks: np.ndarray

    def find_best(self, sums: np.ndarray, score: SubsetScore) -> BinSubset:
        """Find the subset with the highest score."""
        scores = score(sums[:, : self.masks.shape[1]] @ self.masks.T)
        best = int(scores.argmax())
        return BinSubset(self.masks[best], float(scores[best]), 0.0, best)


def estimate_best_scores(sums: np.ndarray, score: SubsetScore) -> np.ndarray:
    """Approximate each feature's best score from its single bins, one-sided intervals and sliding windows.

    `sums` has the shape (statistic_count, feature_count, BIN_COUNT).
    """
    prefixes = sums.cumsum(axis=2)
    suffixes = prefixes[..., -1:] - prefixes
    windows = [prefixes[..., width:] - prefixes[..., :-width] for width in WINDOW_WIDTHS]
    return score(np.concatenate([sums, prefixes, suffixes, *windows], axis=2)).max(axis=1)
