"""Finds sets of a feature's values, or its nulls, that occur in one class of the target and in next to no other.

Ranges of numbers are not searched, because the tails of any strong feature are pure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
from scipy import stats

from dbt_holdout.core.column import Column
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.performance.task import BINARY_CLASS_COUNT, has_valid_value, infer_task
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MAX_ROWS = 20_000
"""Bounds the cost, and still holds a hundred rows of a class with a share of 0.5%."""
MIN_SET_ROWS = 15
"""A smaller set is not many rows."""
MAX_P_VALUE = 1e-8
"""For one set's purity by chance. Each feature has several sets, and there may be thousands of features."""
MAX_NULL_IMPURITY = 0.1
MAX_VALUE_IMPURITY = 0.02
"""The other classes' share of a pure set, relative to their share of all rows. A strong feature's values can be
nearly pure, but its nulls seldom are."""
MIN_NULL_COVERAGE = 0.1
MIN_VALUE_COVERAGE = 0.3
MIN_MULTICLASS_VALUE_COVERAGE = 0.8
"""The share of its class that a pure set must hold. Among many classes, a level often belongs to one by nature."""
MAX_MINORITY_SHARE = 0.65
MIN_MAJORITY_COVERAGE = 0.8
"""A class above `MAX_MINORITY_SHARE` needs this coverage, since a rare outcome is often impossible in a segment."""
MIN_DEFAULT_SHARE = 0.1
"""A value with this share of the rows can be a default, such as 0 for no refund."""
MIN_LEVEL_ROWS = 5
"""A rarer level is often pure by chance, and joins no union of levels."""


class LeakagePattern(StrEnum):
    """How a feature reveals the target."""

    WHOLE_TARGET = auto()
    NULL = auto()
    NOT_NULL = auto()
    VALUES = auto()


@dataclass(frozen=True)
class PureSet:
    """A set of rows that one feature defines, and that nearly all have one class."""

    pattern: LeakagePattern
    class_share: float
    """The share of that class's rows that are in the set."""


def find_pure_sets(encoder: Encoder, matrix: FeatureMatrix, target: Column, rows: np.ndarray) -> dict[str, PureSet]:
    """Return each feature's largest pure set, if it has one, among independent labelled `rows` of `matrix`."""
    rows = rows[:MAX_ROWS]
    task = infer_task(target.take(rows), prediction=None, metric=None)
    if task is None:
        return {}
    rows = rows[has_valid_value(target.take(rows))]
    labels = task.encode_labels(target.take(rows))
    if task.is_regression:
        # An amount with a default value, such as a claim of 0, has two outcomes.
        mode = stats.mode(labels)
        if not mode.count >= MIN_DEFAULT_SHARE * len(rows):
            return {}
        labels = labels != mode.mode
    labels = labels.astype(np.intp)
    class_count = labels.max(initial=0) + 1

    pure_sets: dict[str, PureSet] = {}
    for index, encoder_input in enumerate(encoder.inputs):
        if encoder_input.derived:
            continue
        cells = matrix.bins[rows, index].astype(np.intp) * class_count + labels
        table = np.bincount(cells, minlength=BIN_COUNT * class_count).reshape(BIN_COUNT, class_count)
        feature = encoder_input.sources[0]
        for pure_set in _iterate_pure_sets(table, encoder_input.categorical):
            # The first of equal sets is kept, since a null flag's input finds the nulls again as a value.
            if feature not in pure_sets or pure_set.class_share > pure_sets[feature].class_share:
                pure_sets[feature] = pure_set
    return pure_sets


def _iterate_pure_sets(table: np.ndarray, is_categorical: bool) -> Iterator[PureSet]:
    """Yield the pure sets of one input, from its `table` of counts by bin and class. Bin 0 holds the nulls."""
    class_counts = table.sum(axis=0)
    class_shares = class_counts / class_counts.sum()
    is_multiclass = np.count_nonzero(class_counts) > BINARY_CLASS_COUNT
    for pattern, counts in _iterate_candidate_sets(table, is_categorical):
        label = counts.argmax()
        row_count = counts.sum()
        if row_count < MIN_SET_ROWS:
            continue
        max_impurity = MAX_NULL_IMPURITY
        min_coverage = MIN_NULL_COVERAGE
        if pattern is LeakagePattern.VALUES:
            max_impurity = MAX_VALUE_IMPURITY
            min_coverage = MIN_MULTICLASS_VALUE_COVERAGE if is_multiclass else MIN_VALUE_COVERAGE
        if class_shares[label] > MAX_MINORITY_SHARE:
            min_coverage = MIN_MAJORITY_COVERAGE
        coverage = counts[label] / class_counts[label]
        is_pure = row_count - counts[label] <= max_impurity * (1 - class_shares[label]) * row_count
        if not is_pure or coverage < min_coverage:
            continue
        if stats.binom.sf(counts[label] - 1, row_count, class_shares[label]) < MAX_P_VALUE:
            yield PureSet(pattern, float(coverage))


def _iterate_candidate_sets(table: np.ndarray, is_categorical: bool) -> Iterator[tuple[LeakagePattern, np.ndarray]]:
    """Yield the counts by class of the nulls, the values, each default and its complement, and pure levels' unions."""
    value_table = table[1:]
    value_counts = value_table.sum(axis=0)
    yield LeakagePattern.NULL, table[0]
    yield LeakagePattern.NOT_NULL, value_counts

    bin_sizes = value_table.sum(axis=1)
    class_counts = table.sum(axis=0)
    largest_bin = bin_sizes.argmax()
    if bin_sizes[largest_bin] >= MIN_DEFAULT_SHARE * class_counts.sum():
        yield LeakagePattern.VALUES, value_table[largest_bin]
        yield LeakagePattern.VALUES, value_counts - value_table[largest_bin]
    # A placeholder, such as -1, may hold much of a rare class without being the commonest value.
    for index in np.flatnonzero((value_table >= MIN_VALUE_COVERAGE * class_counts.clip(1)).any(axis=1)):
        yield LeakagePattern.VALUES, value_table[index]
    if is_categorical:
        is_pure = value_table.max(axis=1) >= (1 - MAX_VALUE_IMPURITY) * bin_sizes
        pure_levels = value_table[is_pure & (bin_sizes >= MIN_LEVEL_ROWS)]
        level_labels = pure_levels.argmax(axis=1)
        # Levels are selected for their purity, and many hold only a majority class by chance.
        for label in np.unique(level_labels):
            if class_counts[label] <= MAX_MINORITY_SHARE * class_counts.sum():
                yield LeakagePattern.VALUES, pure_levels[level_labels == label].sum(axis=0)
