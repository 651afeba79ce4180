"""Finds test rows that are almost, but not exactly, equal to a train row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.row_vectors import compute_row_vectors

PROJECTION_DIMENSIONS = 5
"""Near duplicates stay near in any random projection, and a k-d tree is fast in one this small."""
MAX_INDEXED_ROWS = 20_000
"""Bounds the cost of building each side's tree."""
MAX_QUERY_ROWS = 4_000
"""Bounds the cost of searching a tree."""
MIN_DISTINCT_ROWS = 5
"""A side with fewer rows has too few neighbours to measure a local density."""
DENSITY_NEIGHBOUR_RANK = 3
"""The distance to this neighbour measures the local density."""
MAX_DISTANCE_RATIO = 0.1
"""A near duplicate is closer than this fraction of that distance, however dense the region is."""
MIN_DISTANCE = 1e-9
"""A closer row is an exact duplicate in the compared columns."""
MIN_MATCHES_FOR_BASELINE = 3
"""Fewer matches are never reported, so the searches within each side are skipped."""


@dataclass(frozen=True)
class NearDuplicates:
    """The result of `find_near_duplicates`."""

    match_count: int
    """The number of queried test rows with a near duplicate, but no exact one, among the searched train rows."""
    query_count: int
    """The number of distinct test rows that were queried."""
    chance_share: float
    """The share of rows with a near duplicate on the same side, for the side where that is larger."""
    searched_train_share: float
    """The share of all train rows that was searched."""


def find_near_duplicates(dataset: Dataset, row_hashes: np.ndarray, train_row_count: int) -> NearDuplicates:
    """Count the test rows that have a near duplicate in train, and estimate how many would by chance.

    Parameters
    ----------
    dataset
        The sampled rows.
    row_hashes
        The hash of each row's features. Exact duplicates on one side are counted once.
    train_row_count
        The number of train rows before sampling.

    Returns
    -------
    NearDuplicates
        Counts of 0, if a side has too few distinct rows or there is no column to compare.
    """
    is_test = dataset.partition.is_test
    is_first_copy = ~pd.Series(row_hashes + is_test).duplicated().to_numpy()
    train_rows = np.flatnonzero(is_first_copy & ~is_test)[:MAX_INDEXED_ROWS]
    test_rows = np.flatnonzero(is_first_copy & is_test)[:MAX_INDEXED_ROWS]
    vectors = compute_row_vectors(dataset.descriptive_features, np.concatenate([train_rows, test_rows]))
    coordinate_count = vectors.shape[1]
    if min(len(train_rows), len(test_rows)) < MIN_DISTINCT_ROWS or not coordinate_count:
        return NearDuplicates(match_count=0, query_count=0, chance_share=0.0, searched_train_share=1.0)

    projection = np.random.default_rng(0).normal(size=(coordinate_count, PROJECTION_DIMENSIONS))
    train_points, test_points = np.split(vectors @ projection, [len(train_rows)])
    train_tree = scipy.spatial.KDTree(train_points, balanced_tree=False)
    is_match = _match_points(train_tree, test_points, exclude_self=False)
    chance_share = 0.0
    if is_match.sum() >= MIN_MATCHES_FOR_BASELINE:
        within_train = _match_points(train_tree, train_points, exclude_self=True)
        within_test = _match_points(scipy.spatial.KDTree(test_points), test_points, exclude_self=True)
        chance_share = float(max(within_train.mean(), within_test.mean()))

    # The indexed rows represent their exact duplicates too, so every train row up to the last one was searched.
    searched_row_count = np.count_nonzero(~is_test[: train_rows[-1] + 1])
    return NearDuplicates(
        match_count=int(is_match.sum()),
        query_count=len(is_match),
        chance_share=chance_share,
        searched_train_share=float(min(searched_row_count / train_row_count, 1)),
    )


def _match_points(tree: scipy.spatial.KDTree, points: np.ndarray, *, exclude_self: bool) -> np.ndarray:
    """Return whether each of the first `MAX_QUERY_ROWS` points has a near duplicate in `tree`."""
    skipped_count = 1 if exclude_self else 0
    ranks = [skipped_count + 1, skipped_count + DENSITY_NEIGHBOUR_RANK]
    distances, _ = tree.query(points[:MAX_QUERY_ROWS], k=ranks)
    nearest_distance, density_distance = distances.T
    return (nearest_distance > MIN_DISTANCE) & (nearest_distance < MAX_DISTANCE_RATIO * density_distance)
