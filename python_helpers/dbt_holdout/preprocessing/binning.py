"""Maps a column's values to bin indices. An index fits in a byte, and bin 0 holds the nulls."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column
from dbt_holdout.core.hashing import HashIndex
from dbt_holdout.estimators.binning import BIN_COUNT, COARSE_BIN_COUNT, assign_bins, compute_bin_edges, merge_bins

MAX_LEVEL_BINS = BIN_COUNT - 2
"""Two bins are reserved: for null, and for all the other levels."""
MIN_LEVEL_GROUPS = 4
"""Among many levels, one that fewer CV groups hold is too rare to learn from."""
MAX_SELECTION_BIAS = 0.005
"""Levels chosen on train alone may cover this much more of train than of a test side with the same distribution."""


@dataclass(frozen=True)
class RangeBinning:
    """Bins numbers into ranges of similar share. The first and the last range lie beyond all the fitted values."""

    edges: np.ndarray
    categorical: ClassVar[bool] = False

    @classmethod
    def fit(cls, column: Column) -> RangeBinning:
        """Compute the edges from a column of any kind but text or embedding."""
        return cls(compute_bin_edges(column.round_values()))

    def transform(self, column: Column) -> np.ndarray:
        """Return each row's bin index, which rises with its value."""
        return assign_bins(column.values, self.edges)


@dataclass(frozen=True)
class LevelBinning:
    """Bins text: one bin for each frequent level, in descending order of frequency, and then one for all the others."""

    levels: HashIndex
    categorical: ClassVar[bool] = True

    @classmethod
    def fit(cls, column: Column, group: np.ndarray, train_only: bool = False) -> LevelBinning:
        """Choose the levels that get a bin.

        Parameters
        ----------
        column
            A text column.
        group
            Each row's CV group. A level's frequency is the number of groups that hold it.
        train_only
            Whether `column` has only train's rows. Levels that may be frequent by chance are then left out.

        Returns
        -------
        LevelBinning
        """
        group_counts = count_groups_by_index(column.values, group, len(column.labels))
        min_group_count = MIN_LEVEL_GROUPS if np.count_nonzero(group_counts) > COARSE_BIN_COUNT else 1
        if train_only:
            max_bias = MAX_SELECTION_BIAS * group_counts.sum()
            frequent_levels = select_frequent_items(group_counts, min_group_count, MAX_LEVEL_BINS, max_bias)
            # Rank by the count's binary exponent, so that chance in train does not order levels of similar frequency.
            _, priorities = np.frexp(group_counts)
        else:
            frequent_levels = np.flatnonzero(group_counts >= min_group_count)
            priorities = group_counts
        hashes = column.label_hashes[frequent_levels] if len(frequent_levels) else np.zeros(0, np.uint64)
        # Break ties by hash, because a label's index depends on the row order and could reveal its side.
        order = np.lexsort((hashes, -priorities[frequent_levels]))
        return cls(HashIndex(hashes[order[:MAX_LEVEL_BINS]]))

    @property
    def other_bin(self) -> int:
        """The index of the bin for the rare and the unseen levels."""
        return len(self.levels) + 1

    def transform(self, column: Column) -> np.ndarray:
        """Return each row's bin index."""
        level_indices = self.levels.find(column.label_hashes)
        bin_by_label = np.where(level_indices < 0, self.other_bin, level_indices + 1)
        return column.map_labels(bin_by_label.astype(np.uint8), 0)


def select_frequent_items(counts: np.ndarray, min_count: int, max_item_count: int, max_bias: float) -> np.ndarray:
    """Return the indices of the most frequent items, such that new rows would hold them nearly as often.

    By Robbins's formula, the items with a count of at least t are expected to lose t occurrences in a new sample for
    each item whose count is exactly t. The threshold t is raised from `min_count` until that is at most `max_bias`.
    """
    threshold = min_count
    if len(counts) > max_item_count:
        highest_excluded_count = np.sort(counts)[-max_item_count - 1]
        threshold = max(threshold, highest_excluded_count + 1)
    while threshold > 1 and threshold * np.count_nonzero(counts == threshold) > max_bias:
        threshold += 1
    return np.flatnonzero(counts >= threshold)


def count_groups_by_index(index: np.ndarray, group: np.ndarray, size: int) -> np.ndarray:
    """Count the CV groups that have a row at each index.

    Parameters
    ----------
    index
        Each row's index, such as its level or its bin. A row with a negative index is ignored.
    group
        Each row's CV group.
    size
        An exclusive upper bound for `index`.

    Returns
    -------
    integer array of shape (size,)
    """
    is_valid = index >= 0
    # Only the rows of groups with several rows need the slower search for distinct pairs.
    shares_group = np.bincount(group)[group] > 1
    single_row_counts = np.bincount(index[is_valid & ~shares_group], minlength=size)
    pairs = group * np.int64(size) + index
    distinct_pairs = pd.unique(pairs[is_valid & shares_group])
    return single_row_counts + np.bincount(distinct_pairs % size, minlength=size)


def make_coarse_bin_map(counts: np.ndarray, categorical: bool, size: int = COARSE_BIN_COUNT) -> np.ndarray:
    """Build a map from one input's bins to fewer bins.

    Parameters
    ----------
    counts
        The number of rows in each bin.
    categorical
        If true, the first occupied bins are kept and the rest are merged. Otherwise, ranges of similar share are made.
    size
        The maximum number of coarse bins, including bin 0, which still holds only the nulls.

    Returns
    -------
    uint8 array with the shape of `counts`
    """
    if categorical:
        ranks = (counts[1:] > 0).cumsum()
        return np.append(0, ranks.clip(1, size - 1)).astype(np.uint8)
    return merge_bins(counts[None], np.array([True]), size)[0]
