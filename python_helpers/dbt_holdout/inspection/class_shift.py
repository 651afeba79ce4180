"""The class rule: a class of the target surely changes by a factor of two, however rare it is."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import Partition, count_by_side
from dbt_holdout.inspection.row_sets import count_weighted_rows, has_enough_groups
from dbt_holdout.inspection.surprisal import FALSE_CHANGE_RATE
from dbt_holdout.inspection.tolerance import MIN_SHARE_RATIO

FALSE_RATIO_RATE = 0.05
"""The highest probability that any class is found to pass `MIN_SHARE_RATIO`, if each is exactly at that limit."""
TAIL_COUNT = 2
"""A class can rise or fall."""


@dataclass(frozen=True)
class ClassShift:
    """The class that fails the class rule by the largest gap between its shares."""

    size: float
    change: Change


def exceeds_class_limit(
    train_counts: np.ndarray,
    train_totals: np.ndarray | float,
    test_counts: np.ndarray,
    test_totals: np.ndarray | float,
    class_count: int,
) -> np.ndarray:
    """Return which classes' shares surely differ between the sides by a factor of `MIN_SHARE_RATIO` or more.

    Parameters
    ----------
    train_counts, test_counts
        Each side's rows of each class. If rows are not independent, divide the counts and the totals by their design
        effect. All four arrays must be broadcastable.
    train_totals, test_totals
        Each side's labelled rows.
    class_count
        The number of classes that are tested together, for Bonferroni's correction.

    Returns
    -------
    np.ndarray
        True where exact conditional tests reject both equal shares and a ratio within the limit.
    """
    # The last class's share follows from the others'.
    test_count = TAIL_COUNT * max(class_count - 1, 1)

    def compute_p_values(ratio: float) -> np.ndarray:
        """Return the smaller of the p-values that test's share, or train's, is over `ratio` times the other."""
        rise = _compute_binomial_tail(test_counts, train_counts, ratio * test_totals, train_totals)
        fall = _compute_binomial_tail(train_counts, test_counts, ratio * train_totals, test_totals)
        return np.minimum(rise, fall)

    is_significant = compute_p_values(1) < FALSE_CHANGE_RATE / test_count
    return is_significant & (compute_p_values(MIN_SHARE_RATIO) < FALSE_RATIO_RATE / test_count)


def find_shifted_classes(class_indices: np.ndarray, partition: Partition) -> np.ndarray:
    """Return the classes that fail the class rule, allowing for CV groups. `class_indices` has each row's class."""
    class_count = int(class_indices.max()) + 1
    counts = count_weighted_rows(partition, class_indices, class_count)
    totals = counts.sum(axis=1)

    def apply_rule(design_effects: np.ndarray) -> np.ndarray:
        """Return the classes that fail, given each one's design effect."""
        train_counts, test_counts = counts / design_effects
        train_totals, test_totals = totals[:, None] / design_effects
        return np.flatnonzero(exceeds_class_limit(train_counts, train_totals, test_counts, test_totals, class_count))

    # A design effect only weakens the evidence, so it is computed for the classes that fail without it.
    design_effects = np.ones(class_count)
    all_rows = np.ones(len(partition), bool)
    for index in apply_rule(design_effects):
        design_effects[index] = partition.compute_mean_design_effect(class_indices == index, all_rows)
    return apply_rule(design_effects)


def measure_class_shift(target: Column, partition: Partition) -> ClassShift | None:
    """Apply the class rule to the labelled rows of both sides, and return None if every class passes."""
    _, first_rows, class_indices = np.unique(target.hash_values(), return_index=True, return_inverse=True)
    shifted_classes = find_shifted_classes(class_indices, partition)
    if not len(shifted_classes):
        return None
    counts = count_by_side(class_indices, partition.is_test)
    train_shares, test_shares = counts / counts.sum(axis=1, keepdims=True)
    gaps = np.abs(test_shares - train_shares)
    index = shifted_classes[gaps[shifted_classes].argmax()]

    value = None
    if has_enough_groups(partition, class_indices == index):
        value = target.values[first_rows[index]]
        value = target.strings[value] if target.kind is ColumnKind.TEXT else value
    values = {
        "value": value,
        "kind": target.kind,
        "transform": None,
        "single_precision": target.single_precision,
        "train_share": train_shares[index],
        "test_share": test_shares[index],
    }
    return ClassShift(float(gaps[index]), Change(FindingCode.VALUE_SHARE_CHANGE, target.name, values))


def _compute_binomial_tail(
    counts: np.ndarray, other_counts: np.ndarray, exposure: np.ndarray | float, other_exposure: np.ndarray | float
) -> np.ndarray:
    """Return the probability of `counts` or more, if both counts' sum is divided in proportion to the exposures."""
    probability = exposure / (exposure + other_exposure)
    return np.where(counts > 0, special.betainc(counts, other_counts + 1, probability), 1.0)
