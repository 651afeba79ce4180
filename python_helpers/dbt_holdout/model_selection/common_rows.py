"""Distinguishes copies of one observation from independent rows that are equal by chance.

Copies must stay in one CV group. Independent draws of a common row must not, or a change in its frequency could
never be detected.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.side import Side

MIN_DISTINCT_ROWS = 100
"""With fewer distinct rows, a classifier that never saw a row has too few others to learn from."""
MIN_FREQUENT_COUNT = 10
"""A row that occurs less often is always treated as copies."""
MIN_FREQUENT_SHARE = 0.005
"""A row with a smaller share of each side is treated as copies, unless there are few distinct rows."""
DISCRETE_OVERLAP_SHARE = 0.1
"""If more of a single column's values are on both sides, it is discrete and its repeats are independent."""
SMALL_TABLE_OVERLAP_SHARE = 0.5
"""If more of a small table's distinct rows are on both sides, they are the cells of a contingency table."""
OUTLIER_COUNT_RATIO = 10
"""A row that occurs this many times as often as the median row is a default value rather than copies."""
EXTRA_COPIES_RATIO = 2
"""A row that occurs this many times as often as the median row has extra copies."""
MAX_EXTRA_COPIES_SHARE = 0.05
"""If more rows have extra copies, the most frequent row is only the tail of that distribution."""
MIN_COUNTS_FOR_DIVISOR = 12
"""Fewer counts could have a common divisor by chance."""
MAX_COPY_FACTOR = 10
"""A larger common divisor of all counts indicates a designed table, not one that was loaded several times."""
MIN_BINOMIAL_VARIANCE = 5
"""The normal approximation to a row's count in test needs this variance."""
MIN_ROWS_FOR_DISPERSION = 30
"""The median of fewer chi-squared statistics is too noisy an estimate of overdispersion."""


def find_common_rows(counts: np.ndarray, first_row: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Find the distinct rows whose occurrences are independent draws, rather than copies of one observation.

    Parameters
    ----------
    counts
        The number of occurrences, indexed by `Side` and then by distinct row.
    first_row
        The index in `columns` of each distinct row's first occurrence.
    columns
        The columns in which the occurrences are equal.

    Returns
    -------
    np.ndarray
        A boolean for each distinct row.
    """
    totals = counts.sum(axis=0)
    is_on_both_sides = counts.min(axis=0) > 0
    varying_columns = [column for column in columns if not column.is_constant]
    if _is_single_discrete_column(varying_columns, is_on_both_sides):
        return np.full(len(totals), True)

    has_few_rows = len(totals) < MIN_DISTINCT_ROWS
    side_sizes = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    largest_share = (counts / side_sizes).max(axis=0)
    is_frequent = (totals >= MIN_FREQUENT_COUNT) & ((largest_share >= MIN_FREQUENT_SHARE) | has_few_rows)
    if not is_frequent.any() or (has_few_rows and is_on_both_sides.mean() > SMALL_TABLE_OVERLAP_SHARE):
        return is_frequent

    is_common = is_frequent & _find_count_outliers(totals, is_on_both_sides)
    is_common[is_frequent] |= _find_expected_repeats(varying_columns, first_row[is_frequent], totals.sum())
    return is_common


def estimate_copy_factor(counts: np.ndarray) -> int:
    """Estimate how many occurrences of a common row make one observation, as when a table was loaded twice.

    `counts` is as for `find_common_rows`.
    """
    nonzero_counts = counts[counts > 0]
    divisor = int(np.gcd.reduce(nonzero_counts))
    if len(nonzero_counts) < MIN_COUNTS_FOR_DIVISOR or divisor > MAX_COPY_FACTOR:
        divisor = 1

    totals = counts.sum(axis=0)
    test_share = counts[Side.TEST].sum() / counts.sum()
    variances = totals * test_share * (1 - test_share)
    is_testable = variances >= MIN_BINOMIAL_VARIANCE
    if np.count_nonzero(is_testable) < MIN_ROWS_FOR_DISPERSION:
        return divisor
    # Copies make each row's division between the sides overdispersed, by the copy factor.
    deviations = counts[Side.TEST] - totals * test_share
    chi_squared = deviations[is_testable] ** 2 / variances[is_testable]
    expected_median = scipy.special.chdtri(1, 0.5)
    return max(divisor, int(np.median(chi_squared) / expected_median))


def _is_single_discrete_column(varying_columns: Sequence[Column], is_on_both_sides: np.ndarray) -> bool:
    """Return whether at most one discrete column varies, so that no value is informative about another."""
    if len(varying_columns) != 1:
        return not varying_columns
    return varying_columns[0].kind is ColumnKind.TEXT or is_on_both_sides.mean() > DISCRETE_OVERLAP_SHARE


def _find_count_outliers(totals: np.ndarray, is_on_both_sides: np.ndarray) -> np.ndarray:
    """Find the distinct rows that occur far more often than copying explains."""
    median_count = np.median(totals)
    is_outlier = totals >= OUTLIER_COUNT_RATIO * median_count
    extra_copies_share = np.mean(totals >= EXTRA_COPIES_RATIO * median_count)
    if extra_copies_share > MAX_EXTRA_COPIES_SHARE:
        return is_outlier & is_on_both_sides
    return is_outlier


def _find_expected_repeats(columns: Sequence[Column], rows: np.ndarray, row_count: int) -> np.ndarray:
    """Find which of `rows` are mostly null, or would occur at least once if the columns were independent."""
    expected_counts = np.full(len(rows), float(row_count))
    null_counts = np.zeros(len(rows))
    for column in columns:
        hashes = column.hash_values()
        frequencies = pd.Series(hashes).value_counts(normalize=True)
        expected_counts *= frequencies.loc[hashes[rows]].to_numpy()
        null_counts += column.is_null[rows]
    return (expected_counts >= 1) | (null_counts > len(columns) / 2)
