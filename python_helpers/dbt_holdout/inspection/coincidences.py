"""Estimates how likely each row is to equal another row by coincidence.

The estimates count each distinct row once and leave out the row itself, so copies cannot make a row look common.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.hashing import mix_bits

MAX_COLUMNS = 24
"""Bounds the cost, which is quadratic. Omitting a column can only overestimate the probability of a coincidence."""
PRIOR_ROW_COUNT = 0.25
"""Shrinks a conditional frequency to the marginal one. It is small, so that a few rows can show a point mass."""
MIN_FREE_TEXT_LENGTH = 40
"""A text of this many characters is written rather than chosen from a list."""
MIN_EXPECTED_COLLISIONS = 20
"""Columns determine the others only if this many distinct rows should agree in them by chance, and none do."""
MAX_DERIVED_COLUMNS = 2
"""More columns that the others determine are measurements of what those others identify, rather than formulas."""
MIN_GRID_COLLISION_SHARE = 0.3
MAX_GRID_REPEAT_RATIO = 0.3
"""Columns that fill their range and repeat this much less than random draws are an index, such as shop and day."""
PAIR_SIZE = 2
NEGLIGIBLE_PROBABILITY = 1e-12
"""A table of a billion rows has hardly any such coincidence."""


@dataclass(frozen=True)
class _CodedColumn:
    """A column of the distinct rows.

    Attributes
    ----------
    codes
        Each row's index among the column's distinct values.
    other_counts
        The number of other rows with each row's value.
    occupancy
        The share of the possible values that occur: 1 for a category, and nearly 0 for a precise measurement.
    """

    codes: np.ndarray
    other_counts: np.ndarray
    is_null: np.ndarray
    value_count: int
    occupancy: float

    @classmethod
    def from_column(cls, column: Column) -> _CodedColumn:
        """Encode the values of `column`."""
        codes, values = pd.factorize(column.hash_values())
        value_counts = np.bincount(codes)
        # A value can look precise and still be common, as a round wage times a price index is. The Good-Turing
        # estimate of a unique value's expected count shows that.
        good_turing_count = 2 * np.sum(value_counts == PAIR_SIZE) / max(np.sum(value_counts == 1), 1)
        occupancy = max(_estimate_occupancy(column), min(good_turing_count, 1.0))
        return cls(codes, _count_other_rows(codes), column.is_null, len(values), occupancy)


def estimate_match_probabilities(columns: Sequence[Column], copy_counts: np.ndarray) -> np.ndarray:
    """Return, for each row, the probability that an independent row equals it.

    Parameters
    ----------
    columns
        The features of distinct rows.
    copy_counts
        How often each of those rows occurs.
    """
    coded_columns = [_CodedColumn.from_column(column) for column in columns]
    coded_columns.sort(key=lambda column: (-column.value_count, -column.occupancy))
    # A derived column, such as a ratio of two counts, looks precise but makes a coincidence no less likely.
    probabilities = _multiply_conditionals(_drop_determined_columns(coded_columns))
    row_count = len(probabilities)
    collision_share = -np.expm1(-row_count * probabilities).mean()
    repeated_share = np.mean(copy_counts > copy_counts.min())
    is_grid = collision_share > MIN_GRID_COLLISION_SHARE and repeated_share < MAX_GRID_REPEAT_RATIO * collision_share
    if is_grid or collision_share * row_count < MIN_EXPECTED_COLLISIONS:
        return _multiply_conditionals(coded_columns)
    return probabilities


def _drop_determined_columns(columns: Sequence[_CodedColumn]) -> list[_CodedColumn]:
    """Drop, in order, up to `MAX_DERIVED_COLUMNS` columns without which the rows are still distinct."""

    def hash_column(index: int) -> np.ndarray:
        """Hash the codes of the column at `index`, so that the sum over columns identifies a row."""
        return mix_bits(columns[index].codes.astype(np.uint64) * np.uint64(len(columns)) + np.uint64(index))

    row_hashes = sum(map(hash_column, range(1, len(columns))), start=hash_column(0))
    dropped_indices: set[int] = set()
    for index in range(min(len(columns), MAX_COLUMNS)):
        if len(dropped_indices) == min(MAX_DERIVED_COLUMNS, len(columns) - 1):
            break
        remaining_hashes = row_hashes - hash_column(index)
        if len(pd.unique(remaining_hashes)) == len(row_hashes):
            row_hashes = remaining_hashes
            dropped_indices.add(index)
    return [column for index, column in enumerate(columns) if index not in dropped_indices]


def _multiply_conditionals(columns: Sequence[_CodedColumn]) -> np.ndarray:
    """Apply the chain rule, conditioning each value on the one earlier value of its row that makes it likeliest."""
    row_count = len(columns[0].codes)
    probabilities = np.ones(row_count)
    for index, column in enumerate(columns[:MAX_COLUMNS]):
        marginal = np.maximum(column.other_counts, column.occupancy) / row_count
        conditional = marginal
        for parent in columns[:index]:
            pair_codes, _ = pd.factorize(parent.codes * column.value_count + column.codes)
            pair_counts = _count_other_rows(pair_codes) + PRIOR_ROW_COUNT * marginal
            conditional = np.maximum(conditional, pair_counts / (parent.other_counts + PRIOR_ROW_COUNT))
        # A null is no detail, however rare it is.
        probabilities *= np.where(column.is_null, 1, conditional)
        if probabilities.max() < NEGLIGIBLE_PROBABILITY:
            break
    return probabilities


def _count_other_rows(codes: np.ndarray) -> np.ndarray:
    """Return the number of other rows with each row's code."""
    return np.bincount(codes)[codes] - 1


def _estimate_occupancy(column: Column) -> float:
    """Estimate the share of the possible values that occur, for numbers from their smallest and median gaps."""
    if column.kind is ColumnKind.EMBEDDING:
        return 0.0
    if column.kind is ColumnKind.TEXT:
        lengths = pd.Series(column.strings[column.values[~column.is_null]]).map(len)
        return 0.0 if len(lengths) and lengths.median() >= MIN_FREE_TEXT_LENGTH else 1.0
    values = column.round_values()
    gaps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(gaps.min() / np.median(gaps)) if len(gaps) else 1.0
