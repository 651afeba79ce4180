"""Represents rows of mixed types as numeric vectors, so that distances between them can be measured."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.hashing import hash_to_uniform

MAX_COLUMNS = 64
"""Bounds the cost on wide tables. Similar rows are similar in any subset of the columns."""
MAX_EMBEDDING_DIMENSIONS = 5
"""Keeps an embedding from outweighing the other columns."""
MAX_MAGNITUDE = 1e150
"""The square of a larger value could overflow."""
QUANTILE_ROWS = 2_000
"""Enough rows to estimate a column's centre and scale."""
SCALE_QUANTILES = (0.16, 0.5, 0.84)
"""The median, and the quantiles that are one standard deviation from it in a normal distribution."""
MIN_SCALE = 1e-100
"""Prevents a division by zero for a constant column."""
NULL_COORDINATE = -3.0
"""Nulls are equal to each other, and far from typical values."""


def compute_row_vectors(columns: Sequence[Column], rows: np.ndarray) -> np.ndarray:
    """Standardise the first `MAX_COLUMNS` columns at `rows`, into an array of shape (rows, coordinates).

    Different strings get unrelated coordinates. A column that is null in all these rows is omitted.
    """
    blocks = [np.zeros((len(rows), 0))]
    for column in columns[:MAX_COLUMNS]:
        selected = column.take(rows)
        is_null = selected.is_null
        if not is_null.all():
            blocks.append(_standardise_values(_convert_to_floats(selected), is_null))
    return np.hstack(blocks)


def select_numeric_columns(columns: Sequence[Column]) -> list[Column]:
    """Select the first `MAX_COLUMNS` columns of numbers."""
    return [column for column in columns if column.kind is ColumnKind.NUMBER][:MAX_COLUMNS]


def compute_ranks(column: Column) -> np.ndarray:
    """Rank the values of a column that is not an embedding. Text is in alphabetical order, and nulls are first."""
    if column.kind is ColumnKind.TEXT:
        codes, indices = np.unique(column.values, return_inverse=True)
        labels = column.labels.take(np.ma.masked_less(codes, 0))
        return np.where(codes < 0, 0.0, pc.rank(labels).to_numpy())[indices]
    _, indices, counts = np.unique(np.nan_to_num(column.values, nan=-np.inf), return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[indices]


def _convert_to_floats(column: Column) -> np.ndarray:
    """Convert a column to a matrix with one coordinate, or a few for an embedding."""
    if column.kind is ColumnKind.TEXT:
        return hash_to_uniform(column.hash_values(), "text")[:, None]
    values = column.values.reshape(len(column), -1)[:, :MAX_EMBEDDING_DIMENSIONS]
    return values.astype(float).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def _standardise_values(values: np.ndarray, is_null: np.ndarray) -> np.ndarray:
    """Centre and scale each coordinate robustly, and compress its outliers."""
    known_values = values[~is_null]
    low, median, high = np.quantile(known_values[:QUANTILE_ROWS], SCALE_QUANTILES, axis=0)
    scale = np.where(high > low, (high - low) / 2, known_values.std(axis=0) + MIN_SCALE)
    return np.nan_to_num(np.arcsinh((values - median) / scale), nan=NULL_COORDINATE)
