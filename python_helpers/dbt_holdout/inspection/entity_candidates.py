"""Measures whether the rows that share a value in some columns are alike, as an entity's rows are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.inspection.row_vectors import compute_ranks

MAX_COMPARED_PAIRS = 400
"""Enough pairs of rows to estimate how much they differ."""
MIN_ENTITY_COUNT = 20
"""Fewer entities could be alike by chance."""
MIN_REPEATED_SHARE = 0.2
"""Columns identify entities only if this share of the rows repeat an earlier value."""
MAX_ENTITY_SHARE = 0.06
"""A value that holds a larger share of the rows is a category."""
MAX_DIFFERENCE_RATIO = 0.35
"""A column is a trait if an entity's rows differ in it by this share of what adjacent entities' rows do, or less."""
MIN_ADJACENT_DIFFERENCE = 0.4
"""Relative to unrelated rows. If adjacent values of an id differ less in a column, the two are merely correlated."""
MIN_TRAIT_Z_SCORE = 4.0
"""Many candidates and columns are tried, so a trait must be far beyond chance."""
MAX_CONSTANT_DIFFERENCE = 0.02
"""Relative to unrelated rows. A trait that differs less within an entity is constant."""
MIN_QUANTITY_VALUES = 10
"""A column with fewer values is a flag or a code, which often follows from other columns."""
MIN_TRAIT_COUNT = 2
"""One trait could be a mere recoding of the id, or a category's effect."""
MIN_VARYING_TRAITS_OF_MEASUREMENT = 3
"""A measurement that repeats stands for an entity or a window if this many other measurements are alike with it."""


@dataclass(frozen=True)
class RankedColumn:
    """A column in the searched rows."""

    column: Column
    """In all rows."""
    codes: np.ndarray
    """Each value's index among the sorted distinct values."""
    distinct_count: int
    is_prefix: bool
    is_measurement: bool


@dataclass(frozen=True)
class Candidate:
    """Columns whose values group similar rows."""

    ids: Sequence[RankedColumn]
    codes: np.ndarray
    entity_count: int
    traits: tuple[str, ...]
    varying_trait_count: int
    constant_trait_count: int
    """Like `varying_trait_count`, it counts only quantities."""
    is_pervasive: bool
    score: float

    @property
    def is_measurement(self) -> bool:
        """Whether a column of the id has fractions."""
        return any(ranked.is_measurement for ranked in self.ids)


@dataclass(frozen=True)
class TraitMatrix:
    """The columns in which rows are compared."""

    names: np.ndarray
    values: np.ndarray
    """Ranks, or codes for text. Of shape (rows, columns)."""
    is_text: np.ndarray
    is_quantity: np.ndarray
    """Whether each column is not text, and has at least `MIN_QUANTITY_VALUES` values."""

    @classmethod
    def from_columns(cls, columns: Sequence[Column]) -> TraitMatrix:
        """Rank each of `columns`."""
        ranks = [compute_ranks(column) for column in columns]
        is_text = np.array([column.kind is ColumnKind.TEXT for column in columns])
        return cls(
            names=np.array([column.name for column in columns]),
            values=np.column_stack(ranks),
            is_text=is_text,
            is_quantity=~is_text & [len(pd.unique(values)) >= MIN_QUANTITY_VALUES for values in ranks],
        )

    @cached_property
    def unrelated_differences(self) -> np.ndarray:
        """The differences between random rows."""
        rows = np.arange(min(len(self.values) - 1, MAX_COMPARED_PAIRS))
        return self.compute_differences(rows, rows + 1)

    def compute_differences(self, first_rows: np.ndarray, second_rows: np.ndarray) -> np.ndarray:
        """Compute each pair's squared difference in each column. For text, it is 1 if the values differ."""
        differences = self.values[first_rows] - self.values[second_rows]
        return np.where(self.is_text, differences != 0, differences**2)


def combine_codes(ids: Sequence[RankedColumn]) -> np.ndarray:
    """Encode each row's values as one integer, which sorts by the first column and then by the next."""
    return np.ravel_multi_index([ranked.codes for ranked in ids], [ranked.distinct_count for ranked in ids])


def score_candidate(ids: Sequence[RankedColumn], matrix: TraitMatrix) -> Candidate | None:
    """Measure how alike the rows with equal `ids` are, or return None if they are not an entity's."""
    codes, distinct_keys = pd.factorize(combine_codes(ids))
    sizes = np.bincount(codes)
    row_count = len(codes)
    if (sizes > 1).sum() < MIN_ENTITY_COUNT or sizes.max() > MAX_ENTITY_SHARE * row_count:
        return None
    if len(distinct_keys) > (1 - MIN_REPEATED_SHARE) * row_count:
        return None

    unrelated = matrix.unrelated_differences
    unrelated_mean = unrelated.mean(axis=0)
    within, adjacent = _compare_sorted_rows(ids, matrix)
    within_mean = within.mean(axis=0)
    is_other_column = ~np.isin(matrix.names, [ranked.column.name for ranked in ids])
    if (is_other_column & (within_mean < MAX_DIFFERENCE_RATIO * unrelated_mean)).sum() < MIN_TRAIT_COUNT:
        return None
    adjacent_mean = np.minimum(adjacent.mean(axis=0), unrelated_mean)
    if len(ids) > 1:
        # Rows must be less alike if either column of the id differs.
        _, adjacent = _compare_sorted_rows(ids[::-1], matrix)
        adjacent_mean = np.minimum(adjacent.mean(axis=0), adjacent_mean)
    standard_error = unrelated.std(axis=0) / np.sqrt(len(within))
    is_trait = (
        (within_mean < MAX_DIFFERENCE_RATIO * adjacent_mean)
        & (adjacent_mean > MIN_ADJACENT_DIFFERENCE * unrelated_mean)
        & (adjacent_mean - within_mean > MIN_TRAIT_Z_SCORE * standard_error)
        & is_other_column
    )
    if is_trait.sum() < MIN_TRAIT_COUNT:
        return None
    is_varying = within_mean > MAX_CONSTANT_DIFFERENCE * unrelated_mean
    varying_count = int((is_trait & matrix.is_quantity & is_varying).sum())
    constant_count = int((is_trait & matrix.is_quantity & ~is_varying).sum())
    is_measurement = any(ranked.is_measurement for ranked in ids)
    if is_measurement and constant_count < MIN_TRAIT_COUNT and varying_count < MIN_VARYING_TRAITS_OF_MEASUREMENT:
        return None
    is_mostly_traits = bool(2 * is_trait.sum() > len(is_trait) - len(ids))
    gains = (adjacent_mean - within_mean)[is_trait] / unrelated_mean[is_trait]
    return Candidate(
        ids=ids,
        codes=codes,
        entity_count=len(sizes),
        traits=tuple(matrix.names[is_trait][np.argsort(-gains, kind="stable")].tolist()),
        varying_trait_count=varying_count,
        constant_trait_count=constant_count,
        is_pervasive=varying_count >= MIN_TRAIT_COUNT or (constant_count > 0 and is_mostly_traits),
        score=float(gains.sum()),
    )


def _compare_sorted_rows(ids: Sequence[RankedColumn], matrix: TraitMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the differences between rows with equal `ids`, and between rows with adjacent ones."""
    keys = combine_codes(ids)
    # This is a stable sort, but faster.
    rows = np.argsort(keys * len(keys) + np.arange(len(keys)))
    is_same = np.diff(keys[rows]) == 0
    return _compare_consecutive_rows(matrix, rows, is_same), _compare_consecutive_rows(matrix, rows, ~is_same)


def _compare_consecutive_rows(matrix: TraitMatrix, rows: np.ndarray, is_selected: np.ndarray) -> np.ndarray:
    """Compare the selected ones of `rows` with their successors, for at most `MAX_COMPARED_PAIRS` spread evenly."""
    indices = np.flatnonzero(is_selected)
    indices = indices[:: -(-len(indices) // MAX_COMPARED_PAIRS)]
    return matrix.compute_differences(rows[indices], rows[indices + 1])
