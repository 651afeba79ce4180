"""Finds entities that have several rows, each within one side."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.side import Side
from dbt_holdout.inspection.row_vectors import MAX_COLUMNS, compute_row_vectors

MAX_SNAPSHOT_PAIRS = 4_000
"""Bounds the cost of comparing entities' train rows with their test rows."""
MIN_CHANGE = 0.01
"""In standard deviations. A row that changed less is a copy, rather than a later state of its entity."""
MIN_CHANGED_COUNT = 2
"""Each changed entity is compared with another one, so there must be two."""
MIN_CHANGED_SHARE = 0.01
"""If a smaller share of the entities changed, the rows are copies with a few corrections."""
MAX_SNAPSHOT_DISTANCE_RATIO = 0.6
"""In some column, an entity's two states must be this much closer than two different entities are."""

MIN_ENTITY_COUNT = 20
"""Fewer entities could agree in a column by chance."""
MIN_ATTRIBUTE_AGREEMENT = 0.95
"""A column is an attribute of an entity if the entity's rows agree in it more often than this."""
MAX_CHANCE_AGREEMENT = 0.7
"""Unrelated rows must agree less often than this, or the column is almost constant."""
MIN_REPEATED_SHARE = 0.2
"""A column identifies entities only if this share of its rows repeat an earlier value."""
MAX_CROSSING_RATIO = 0.2
"""Entities keep to one side if their rows are on opposite sides at most this often, relative to chance."""
MIN_ALTERNATION_RATIO = 0.25
"""Values are interleaved if adjacent ones are on opposite sides more often than this, relative to chance."""


@dataclass(frozen=True)
class UndeclaredGroup:
    """A column that identifies entities whose rows are each on one side, and that `group` does not name."""

    feature: str
    agreeing_features: tuple[str, ...]
    """The other columns in which an entity's rows agree."""
    entity_count: int


@dataclass(frozen=True)
class _RowPairs:
    """Pairs of rows that have the same value in one column."""

    first_rows: np.ndarray
    """The first row with each pair's value."""
    repeat_rows: np.ndarray
    distinct_count: int
    """The number of distinct values in the column."""

    def is_attribute(self, hashes: np.ndarray) -> np.ndarray:
        """Return whether paired rows agree in `hashes`, and unrelated rows do not. Its last axis is the rows."""
        first_values = hashes[..., self.first_rows]
        repeat_values = hashes[..., self.repeat_rows]
        agreement = (repeat_values == first_values).mean(axis=-1)
        chance_agreement = (repeat_values == np.roll(first_values, 1, axis=-1)).mean(axis=-1)
        return (agreement > MIN_ATTRIBUTE_AGREEMENT) & (chance_agreement < MAX_CHANCE_AGREEMENT)


def are_snapshots(dataset: Dataset, entity: np.ndarray) -> bool:
    """Return whether the entities on both sides are in a later state in test, rather than copied.

    Parameters
    ----------
    dataset
        The sampled rows.
    entity
        The hash of each row's key or group.

    Returns
    -------
    bool
        True if no entity has several rows on one side, and some changed but still resemble their train row.
    """
    train_rows = dataset.partition.select_side(Side.TRAIN)
    test_rows = dataset.partition.select_side(Side.TEST)
    if any(len(pd.unique(entity[rows])) < len(rows) for rows in (train_rows, test_rows)):
        return False
    _, train_matches, test_matches = np.intersect1d(entity[train_rows], entity[test_rows], return_indices=True)
    train_rows = train_rows[train_matches[:MAX_SNAPSHOT_PAIRS]]
    test_rows = test_rows[test_matches[:MAX_SNAPSHOT_PAIRS]]
    if len(train_rows) < MIN_CHANGED_COUNT:
        return False

    features = dataset.descriptive_features
    before, after = np.split(compute_row_vectors(features, np.concatenate([train_rows, test_rows])), 2)
    is_changed = (np.abs(after - before) > MIN_CHANGE).any(axis=1)
    for column in [*features[MAX_COLUMNS:], *dataset.targets.values()]:
        is_changed |= _find_changed_values(column.take(train_rows), column.take(test_rows))
    if is_changed.sum() < max(MIN_CHANGED_COUNT, MIN_CHANGED_SHARE * len(is_changed)):
        return False

    before = before[is_changed]
    after = after[is_changed]
    paired_distances = np.abs(after - before).mean(axis=0)
    unrelated_distances = np.abs(after - np.roll(before, 1, axis=0)).mean(axis=0)
    return bool((paired_distances < MAX_SNAPSHOT_DISTANCE_RATIO * unrelated_distances).any())


def find_undeclared_group(dataset: Dataset, candidate_features: Iterable[str]) -> UndeclaredGroup | None:
    """Find evidence that `group` should be set: sets of rows that agree in several columns, each set on one side.

    Parameters
    ----------
    dataset
        The sampled rows.
    candidate_features
        The names of the columns that may identify the entities, such as the most important ones.

    Returns
    -------
    UndeclaredGroup or None
        The first candidate that qualifies.
    """
    rows = _select_row_per_group(dataset)
    is_test = dataset.partition.is_test[rows]
    for name in candidate_features:
        candidate = dataset.features[name].take(rows)
        pairs = _pair_repeats_within_sides(candidate, is_test)
        if pairs is None:
            continue
        other_columns = (column.take(rows) for other, column in dataset.features.items() if other != name)
        attributes = [column for column in other_columns if pairs.is_attribute(column.hash_values())]
        if attributes and any(_are_sides_interleaved(column, is_test) for column in [candidate, *attributes]):
            return UndeclaredGroup(name, tuple(column.name for column in attributes), pairs.distinct_count)
    return None


def _find_changed_values(before: Column, after: Column) -> np.ndarray:
    """Return whether each row has different values in the two columns, neither of them null."""
    return (before.hash_values() != after.hash_values()) & ~before.is_null & ~after.is_null


def _select_row_per_group(dataset: Dataset) -> np.ndarray:
    """Return the index of each CV group's first row, so that known groups and copies are not found again."""
    _, first_rows = np.unique(dataset.partition.group, return_index=True)
    return first_rows


def _pair_repeats_within_sides(column: Column, is_test: np.ndarray) -> _RowPairs | None:
    """Pair each repeat with its value's first row, or return None unless many values repeat, each on one side."""
    rows = np.flatnonzero(~column.is_null)
    _, first_indices, value_index = np.unique(column.hash_values()[rows], return_index=True, return_inverse=True)
    first_rows = rows[first_indices[value_index]]
    is_repeat = rows != first_rows
    min_repeat_count = max(MIN_ENTITY_COUNT, MIN_REPEATED_SHARE * len(rows))
    if len(first_indices) < MIN_ENTITY_COUNT or is_repeat.sum() < min_repeat_count:
        return None
    pairs = _RowPairs(first_rows[is_repeat], rows[is_repeat], len(first_indices))
    crossing_share = np.mean(is_test[pairs.repeat_rows] != is_test[pairs.first_rows])
    if crossing_share > MAX_CROSSING_RATIO * _compute_crossing_probability(is_test):
        return None
    return pairs


def _compute_crossing_probability(is_test: np.ndarray) -> float:
    """Compute the probability that two random rows are on opposite sides."""
    return 2 * is_test.var()


def _are_sides_interleaved(column: Column, is_test: np.ndarray) -> bool:
    """Return whether the sides' values alternate, as entities' attributes do and a shifted measurement's do not."""
    if column.kind in (ColumnKind.TEXT, ColumnKind.EMBEDDING):
        return True
    is_present = ~column.is_null
    _, first_indices = np.unique(column.values[is_present], return_index=True)
    sorted_sides = is_test[is_present][first_indices]
    if len(sorted_sides) < MIN_ENTITY_COUNT:
        return False
    alternation_share = np.mean(sorted_sides[1:] != sorted_sides[:-1])
    return bool(alternation_share > MIN_ALTERNATION_RATIO * _compute_crossing_probability(sorted_sides))
