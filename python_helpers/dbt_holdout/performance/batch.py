"""Train and one batch of test rows, encoded for a reference's models."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.conditions import match_conditions
from dbt_holdout.performance.models import FOLD_COUNT
from dbt_holdout.performance.outcome_models import PredictedRows
from dbt_holdout.performance.reference import PerformanceReference
from dbt_holdout.performance.relevance import MIN_RELEVANCE_SHARE
from dbt_holdout.performance.task import Task, has_prediction
from dbt_holdout.preprocessing.encoder import FeatureMatrix

MAX_OUT_OF_RANGE_SHARE = 0.25
"""Test has left an input's range if more than this share of it lies outside train's typical bins."""
MAX_SEGMENT_FEATURES = 30
"""Bounds the cost of a search for a segment."""


@dataclass(frozen=True)
class PredictedBatch:
    """Train's labelled rows and test's rows, if they have a usable prediction.

    Throughout this package, row indices refer to `rows`. `dataset_indices` maps them to the rows of `dataset`.
    """

    reference: PerformanceReference
    dataset: Dataset
    task: Task
    """The reference's task, extended by the classes that only test has."""
    rows: PredictedRows
    dataset_indices: np.ndarray
    train_rows: np.ndarray
    test_rows: np.ndarray
    has_replaced_bins: bool
    """Whether test has left the range of an irrelevant feature, so that `rows` has train's bins for it."""

    @classmethod
    def from_dataset(cls, reference: PerformanceReference, dataset: Dataset, matrix: FeatureMatrix) -> PredictedBatch:
        """Encode the labels and predictions of `dataset`, and predict its rows with the stand-in."""
        partition = dataset.partition
        target = dataset.targets[reference.target_name]
        prediction = dataset.prediction if reference.uses_prediction else None
        task = reference.task.add_new_classes(target, prediction)
        labels = task.encode_labels(target)
        predictions = None if prediction is None else task.encode_predictions(prediction)

        is_included = partition.is_test | ~np.isnan(labels)
        if predictions is not None:
            is_included &= has_prediction(predictions)
        indices = np.flatnonzero(is_included)
        is_test = partition.is_test[indices]

        original_bins = reference.layout.compute_bins(dataset, matrix, indices)
        fold = reference.fold_lookup.restore_folds(original_bins, partition.fold[indices] % FOLD_COUNT)
        bins = _replace_irrelevant_extremes(reference, original_bins, is_test)
        stand_in_predictions = task.pad_predictions(reference.models.stand_in.predict(bins, fold))
        rows = PredictedRows(
            bins=bins,
            fold=fold,
            group=partition.group[indices],
            labels=labels[indices],
            predictions=stand_in_predictions if predictions is None else predictions[indices],
            stand_in_predictions=stand_in_predictions,
        )
        return cls(
            reference=reference,
            dataset=dataset,
            task=task,
            rows=rows,
            dataset_indices=indices,
            train_rows=np.flatnonzero(~is_test),
            test_rows=np.flatnonzero(is_test),
            has_replaced_bins=not np.array_equal(bins, original_bins),
        )

    @cached_property
    def labelled_rows(self) -> np.ndarray:
        """The test rows that have a label."""
        return self.test_rows[~np.isnan(self.rows.labels[self.test_rows])]

    def match_conditions(self, conditions: Iterable[Condition]) -> np.ndarray:
        """Return which of `rows` satisfy all `conditions` on the features."""
        return match_conditions(conditions, self.dataset.features, self.dataset_indices)

    def compute_outcomes(self, rows: np.ndarray) -> np.ndarray:
        """Return the observed outcomes of `rows`, which must have labels."""
        return self.task.compute_outcomes(self.rows.labels[rows], self.rows.predictions[rows])

    def select_segment_features(self) -> dict[str, Column]:
        """Return the dataset's features that are likeliest to define a segment: relevant ones, and then text."""
        relevance = self.reference.feature_relevance.overall

        def get_sort_key(column: Column) -> tuple[bool, bool]:
            return relevance.get(column.name, 0.0) < MIN_RELEVANCE_SHARE, column.kind is not ColumnKind.TEXT

        columns = [column for name, column in self.dataset.features.items() if name not in self.dataset.identifiers]
        return {column.name: column for column in sorted(columns, key=get_sort_key)[:MAX_SEGMENT_FEATURES]}


def concatenate_sides(train_rows: np.ndarray, test_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of both sides' rows, and a mask of test's among them."""
    rows = np.r_[train_rows, test_rows]
    return rows, np.arange(len(rows)) >= len(train_rows)


def _replace_irrelevant_extremes(reference: PerformanceReference, bins: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """Substitute train's bins where test has left the range of an irrelevant feature.

    The models would otherwise apply to all of test whatever noise they had fitted to train's few extreme rows.
    """
    lowest_bins, highest_bins = reference.typical_bin_range
    relevance = reference.feature_relevance.overall
    is_irrelevant = np.array([relevance[name] < MIN_RELEVANCE_SHARE for name in reference.layout.features], bool)
    is_extreme = ((bins < lowest_bins) | (bins > highest_bins)) & is_test[:, None]
    has_left_range = is_extreme.sum(axis=0) > MAX_OUT_OF_RANGE_SHARE * is_test.sum()
    is_replaced = is_extreme & (is_irrelevant & has_left_range)
    if not is_replaced.any():
        return bins
    train_bins = reference.models.rows.bins
    return np.where(is_replaced, train_bins[np.arange(len(bins)) % len(train_bins)], bins)
