"""Whether a target changed, by the column rule or by its own AUC. A null label is unknown, not a value."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.finding import Change
from dbt_holdout.core.partition import Partition, count_by_side
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import Bin
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.inspection.column_shift import LimitStatus, measure_column_shifts
from dbt_holdout.inspection.distributions import compute_distributions
from dbt_holdout.model_selection.auc import Auc, compute_auc_from_counts
from dbt_holdout.model_selection.crossfit import cross_fit
from dbt_holdout.preprocessing.binning import make_coarse_bin_map
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MIN_LABELLED_SHARE = 0.9
"""The first labels to arrive are not a random sample. From this share on, they represent all rows."""
MAX_AUC_ROWS = 20_000
"""Of each side. This is enough to measure one column's AUC to about 0.005."""
MAX_NEW_LABEL_PROBABILITY = 0.05
MIN_RECODED_GROUPS = 3
"""Sides that share no label are coded differently if a new label is that improbable, and each has this many groups."""


@dataclass(frozen=True)
class TargetShift:
    """How one target changed, among the rows that have a label.

    Attributes
    ----------
    target
        The column's name.
    status
        How the change compares with the limits.
    size
        From 0 to 1: the share of rows affected or, if `auc` is set, twice its excess over 0.5.
    change
        The change that explains `status`. None if the target is recoded, or if only its AUC shows the change.
    is_recoded
        Whether the sides have no label in common.
    labelled_share
        The share of test rows that have a label.
    auc
        The target's own AUC, if that exceeds `max_auc` although the column rule does not fail.
    """

    target: str
    status: LimitStatus
    size: float
    change: Change | None
    is_recoded: bool
    labelled_share: float
    auc: float | None


def measure_target_shifts(dataset: Dataset, max_auc: float) -> dict[str, TargetShift]:
    """Measure the change of each target that has labels on both sides.

    Parameters
    ----------
    dataset
        The rows of both sides.
    max_auc
        The setting from which the limits follow.

    Returns
    -------
    dict[str, TargetShift]
        The targets that changed.
    """
    shifts = {}
    for target, labelled in _iterate_labelled_datasets(dataset):
        labelled_share = float(labelled.partition.is_test.sum() / dataset.partition.is_test.sum())
        shift = _measure_target_shift(labelled, target, max_auc, labelled_share)
        if shift is not None:
            shifts[target] = shift
    return shifts


def compute_target_distributions(dataset: Dataset) -> list[Bin]:
    """Compute the distribution of each target that has labels on both sides.

    Parameters
    ----------
    dataset
        The rows of both sides.

    Returns
    -------
    list[Bin]
        Rows of `holdout_distributions`, whose shares are among the rows that have a label.
    """
    chart_bins = []
    for _, labelled in _iterate_labelled_datasets(dataset):
        encoder = Encoder.fit(labelled)
        chart_bins += compute_distributions(labelled, encoder, encoder.transform(labelled.features))
    return chart_bins


def _iterate_labelled_datasets(dataset: Dataset) -> Iterator[tuple[str, Dataset]]:
    """Yield each target that has labels on both sides, with a dataset of those rows in which it is the only feature."""
    for target, column in dataset.targets.items():
        labelled = Dataset({target: column}, dataset.partition).take(np.flatnonzero(~column.is_null))
        if labelled.partition.group_counts.all():
            yield target, labelled


def _measure_target_shift(labelled: Dataset, target: str, max_auc: float, labelled_share: float) -> TargetShift | None:
    """Test one target for recoding, then by the column rule, then by its own AUC. Return None if it is unchanged."""

    def make_shift(
        status: LimitStatus, size: float, change: Change | None, is_recoded: bool = False, auc: float | None = None
    ) -> TargetShift:
        """Create a shift of this target."""
        return TargetShift(target, status, size, change, is_recoded, labelled_share, auc)

    if _is_recoded(labelled.features[target], labelled.partition):
        return make_shift(LimitStatus.EXCEEDED, size=1.0, change=None, is_recoded=True)
    encoder = Encoder.fit(labelled)
    matrix = encoder.transform(labelled.features)
    shift = measure_column_shifts(labelled, encoder, matrix, max_auc).get(target)
    if shift is None or shift.status is not LimitStatus.EXCEEDED:
        auc = _measure_target_auc(labelled.features[target], labelled.partition, encoder, matrix, max_auc)
        if auc is not None and auc.exceeds(max_auc):
            change = shift.all_changes[0] if shift is not None and shift.all_changes else None
            return make_shift(LimitStatus.EXCEEDED, 2 * auc.value - 1, change, auc=auc.value)
    return None if shift is None else make_shift(shift.status, shift.size, shift.change)


def _is_recoded(column: Column, partition: Partition) -> bool:
    """Return whether the sides share no label, although train's labels recur."""
    if column.kind is ColumnKind.EMBEDDING or partition.group_counts.min() < MIN_RECODED_GROUPS:
        return False
    label_indices = np.unique_inverse(column.hash_values()).inverse_indices
    has_shared_label = count_by_side(label_indices, partition.is_test).min(axis=0).any()
    if has_shared_label:
        return False
    _, first_rows = np.unique(2 * partition.group + partition.is_test, return_index=True)
    group_counts = count_by_side(label_indices[first_rows], partition.is_test[first_rows])[Side.TRAIN]
    # By the Good-Turing estimate, a new label is as probable as one that has occurred only once.
    singleton_count = np.count_nonzero(group_counts == 1)
    return bool(singleton_count + 1 <= MAX_NEW_LABEL_PROBABILITY * group_counts.sum())


def _measure_target_auc(
    column: Column, partition: Partition, encoder: Encoder, matrix: FeatureMatrix, max_auc: float
) -> Auc | None:
    """Cross-fit a classifier on the target alone, or return None if its AUC cannot exceed `max_auc`."""
    if partition.is_too_small:
        return None
    # The bound spares most comparisons the fit. An embedding's first input shows only its nulls, and gives no bound.
    if column.kind is not ColumnKind.EMBEDDING and _compute_in_sample_auc(partition, encoder, matrix) <= max_auc:
        return None
    rows = partition.select_first_rows(MAX_AUC_ROWS)
    return cross_fit(encoder, matrix.take(rows), partition.take(rows), quick=True).auc


def _compute_in_sample_auc(partition: Partition, encoder: Encoder, matrix: FeatureMatrix) -> float:
    """Return the AUC of the best ranking of the first input's bins, on the rows that it is fitted to."""
    bins = matrix.bins[:, 0].astype(np.intp)
    if not encoder.inputs[0].categorical:
        coarse_bin_map = make_coarse_bin_map(np.bincount(bins, minlength=BIN_COUNT), False)
        bins = coarse_bin_map.astype(np.intp)[bins]
    counts = count_by_side(bins, partition.is_test)
    test_fractions = counts[Side.TEST] / counts.sum(axis=0).clip(1)
    train_counts, test_counts = counts[:, np.argsort(test_fractions)]
    return float(compute_auc_from_counts(train_counts, test_counts))
