"""Finds test rows whose sliding window overlaps that of a train row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.hashing import mix_bits
from dbt_holdout.inspection.row_vectors import MAX_MAGNITUDE, select_numeric_columns

MAX_ROWS = 20_000
"""Bounds the cost of the search."""
AGREEMENT_ROWS = 300
"""Enough rows to estimate how often two columns are equal."""
MIN_DIFFERENT_SHARE = 0.2
"""Columns that differ in fewer rows are copies of each other, rather than lags."""
MIN_OVERLAP = 0.05
"""The lowest `_compute_overlap` of lags. In a sample of a series, it is about the sampled share."""
MAX_CANDIDATE_PAIRS = 24
"""Bounds the cost of extending a shift."""
MAX_SEED_PAIRS = 4
"""Bounds the number of shifts that are extended."""
MAX_SHIFT_PAIRS = 8
"""Enough columns to identify a window of small counts."""
MIN_UNIQUE_SHARE = 0.9
"""A shift is not extended once this share of rows have distinct values in its columns."""
SPACING_DECIMALS = 6
"""Coarser than the floating-point error of scaling a column, and fine enough to tell its values apart."""
MIN_RETAINED_OVERLAP = 0.5
"""A pair with the same lag retains the overlap, while any other pair loses more than this share of it."""


@dataclass(frozen=True)
class ShiftedValues:
    """Columns whose values in one row appear in other columns of another row, as lags do."""

    source_feature: str
    lagged_feature: str
    test_count: int
    match_count: int
    """The number of test rows whose values are in a train row, shifted by the lag."""
    chance_count: int
    """The number whose values are in a train row with no shift, which only coincidence explains."""


def find_shifted_values(dataset: Dataset) -> ShiftedValues | None:
    """Find the columns that are most like lags of each other, whatever their names, and count the shared windows."""
    is_test = dataset.partition.is_test[:MAX_ROWS]
    columns = select_numeric_columns([*dataset.targets.values(), *dataset.descriptive_features])
    if not columns or is_test.all() or not is_test.any():
        return None
    columns = [column.take(np.arange(len(is_test))) for column in columns]
    hashes = np.array([column.hash_values() for column in columns])
    candidates = _rank_column_pairs(hashes)
    if not candidates:
        # Lags that were scaled one by one no longer have equal values.
        columns = [column for column in columns if _is_scaled(column.values[:AGREEMENT_ROWS])]
        hashes = np.array([_hash_spacings(column.values) for column in columns])
        candidates = _rank_column_pairs(hashes) if columns else []
    if not candidates:
        return None
    # A long lag relates too few columns to identify a window of small counts, so several pairs are tried.
    shifts = {seed: _extend_shift(hashes, seed, candidates) for seed in candidates[:MAX_SEED_PAIRS]}
    source, lagged = max(shifts, key=lambda seed: _count_identified_rows(*shifts[seed]))
    source_keys, lagged_keys = shifts[source, lagged]
    match_count = 0
    chance_count = 0
    for keys, other_keys in ((source_keys, lagged_keys), (lagged_keys, source_keys)):
        test_keys = pd.Series(keys[is_test])
        match_count += test_keys.isin(other_keys[~is_test]).sum()
        chance_count += test_keys.isin(keys[~is_test]).sum()
    return ShiftedValues(
        columns[source].name, columns[lagged].name, int(is_test.sum()), int(match_count // 2), int(chance_count // 2)
    )


def _is_scaled(values: np.ndarray) -> bool:
    """Return whether `values` have the many decimals that division leaves."""
    values = values[np.abs(values) < MAX_MAGNITUDE]
    return bool((values != values.round(SPACING_DECIMALS)).any())


def _hash_spacings(values: np.ndarray) -> np.ndarray:
    """Hash each value by the ratio of its gaps to the adjacent values, which scaling the column does not change."""
    distinct_values, indices = np.unique(values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), return_inverse=True)
    log_gaps = np.log(np.diff(distinct_values, prepend=np.nan, append=np.nan))
    return np.nan_to_num(np.diff(log_gaps)).round(SPACING_DECIMALS).view(np.uint64)[indices]


def _rank_column_pairs(hashes: np.ndarray) -> list[tuple[int, int]]:
    """List the pairs of columns that may be lags, by descending `_compute_overlap`, computed for all pairs at once."""
    column_count, row_count = hashes.shape
    codes, _ = pd.factorize(hashes.ravel())
    column_indices = np.arange(column_count).repeat(row_count)
    counts = scipy.sparse.csr_array((np.ones(len(codes)), (column_indices, codes)))
    products = (counts @ counts.T).toarray()
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    head = hashes[:, :AGREEMENT_ROWS]
    different_shares = (head[:, None] != head).mean(axis=2)
    first, second = np.nonzero(np.triu(different_shares >= MIN_DIFFERENT_SHARE))
    overlaps = 1 - distances[first, second] / (2 * row_count * different_shares[first, second])
    ranked = np.argsort(-overlaps, kind="stable")[:MAX_CANDIDATE_PAIRS]
    return [(first[index], second[index]) for index in ranked if overlaps[index] >= MIN_OVERLAP]


def _extend_shift(
    hashes: np.ndarray, seed: tuple[int, int], candidates: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Add to `seed` those `candidates` with the same lag, and hash the source and the lagged columns."""
    shift = dict([seed])
    source_keys, lagged_keys = hashes[list(seed)]
    is_identifying = len(pd.unique(source_keys)) > MIN_UNIQUE_SHARE * len(source_keys)
    min_overlap = MIN_RETAINED_OVERLAP * _compute_overlap(source_keys, lagged_keys)
    for source, lagged in [*candidates, *(pair[::-1] for pair in candidates)]:
        if len(shift) == MAX_SHIFT_PAIRS or is_identifying:
            break
        if source in shift or lagged in shift.values():
            continue
        extended_keys = (mix_bits(source_keys) + hashes[source], mix_bits(lagged_keys) + hashes[lagged])
        if _compute_overlap(*extended_keys) < min_overlap:
            continue
        shift[source] = lagged
        source_keys, lagged_keys = extended_keys
        is_identifying = len(pd.unique(source_keys)) > MIN_UNIQUE_SHARE * len(source_keys)
    return source_keys, lagged_keys


def _count_identified_rows(source_keys: np.ndarray, lagged_keys: np.ndarray) -> float:
    """Estimate how many distinct windows a shift finds again in another row."""
    return len(pd.unique(source_keys)) * _compute_overlap(source_keys, lagged_keys)


def _compute_overlap(first_keys: np.ndarray, second_keys: np.ndarray) -> float:
    """Measure how much more alike two histograms are than sampling allows: 1 for lags, at most 0 on average if not.

    For independent rows, the expected squared distance is at least twice the number of rows in which the keys differ.
    """
    codes, _ = pd.factorize(np.concatenate([first_keys, second_keys]))
    differences = np.bincount(codes, weights=np.repeat([1, -1], len(first_keys)))
    return 1 - differences @ differences / max(2 * np.count_nonzero(first_keys != second_keys), 1)
