"""Finds the defects of test's predictions. It needs no model of the target."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.partition import Partition
from dbt_holdout.inspection.class_shift import find_shifted_classes
from dbt_holdout.performance.consistency import Inconsistency, detect_inconsistency
from dbt_holdout.performance.imitation import ImitatedRows
from dbt_holdout.performance.prediction import MAX_UNUSABLE_SHARE, PredictionFormat, UnusablePredictions
from dbt_holdout.performance.task import BINARY_CLASS_COUNT, Task, has_prediction, infer_task

MIN_NULL_SHARE_INCREASE = 0.02
"""A model may skip a few rows, such as those with a null feature. An invalid value has no such allowance."""


@dataclass(frozen=True)
class PredictionAudit:
    """The defects of test's predictions."""

    unusable: UnusablePredictions | None = None
    inconsistency: Inconsistency | None = None

    @property
    def has_failure(self) -> bool:
        """Whether a defect fails the comparison."""
        return self.inconsistency is not None or (self.unusable is not None and self.unusable.is_excessive)


def audit_unmodelled_prediction(dataset: Dataset) -> PredictionAudit:
    """Audit a prediction that is not scored, because it is rejected or the target cannot be modelled.

    Train's own predictions then define what test's should be like.
    """
    if dataset.prediction is None:
        return PredictionAudit()
    is_train = ~dataset.partition.is_test
    prediction = _restore_numbers(dataset.prediction, is_train)
    task = _infer_prediction_task(prediction.take(is_train))
    unusable = find_unusable_predictions(task, prediction, dataset.partition)
    rows = None if task is None else ImitatedRows.from_dataset(replace(dataset, prediction=prediction), task)
    return PredictionAudit(unusable, None if rows is None else detect_inconsistency(rows, is_in_sample=False))


def find_unusable_predictions(
    task: Task | None, prediction: Column, partition: Partition, train_labels: np.ndarray | None = None
) -> UnusablePredictions | None:
    """Describe the null and invalid values among test's predictions, or return None if there are none.

    Parameters
    ----------
    task
        Defines the valid values. With None, every value is valid.
    prediction, partition
        The rows of both sides.
    train_labels
        If given in regression, a number far outside their range is unusable too. That alone is never excessive, since
        a correct model can extrapolate.
    """
    is_test = partition.is_test
    is_null = prediction.is_null
    is_invalid = np.zeros(len(prediction), bool)
    if task is not None:
        is_invalid = ~is_null & ~has_prediction(task.encode_predictions(prediction))
    is_unusable = is_null | is_invalid
    is_excessive = (
        is_unusable[is_test].all()
        or _has_share_risen(is_null, partition, MIN_NULL_SHARE_INCREASE)
        or _has_share_risen(is_invalid, partition, 0.0)
    )
    if task is not None and task.is_regression and train_labels is not None:
        label_range = np.ptp(train_labels)
        is_unusable |= prediction.values < train_labels.min() - label_range
        is_unusable |= prediction.values > train_labels.max() + label_range
    if not is_unusable[is_test].any():
        return None
    return UnusablePredictions(
        share=float(is_unusable[is_test].mean()),
        train_share=float(is_unusable[~is_test].mean()),
        has_nulls=bool(is_null[is_test].any()),
        has_invalid_values=bool((is_unusable & ~is_null)[is_test].any()),
        expected_format=_get_expected_format(task, has_range=train_labels is not None),
        is_excessive=bool(is_excessive),
    )


def _has_share_risen(mask: np.ndarray, partition: Partition, min_increase: float) -> bool:
    """Return whether `mask` holds over `min_increase` more of test than of train, and fails the class rule."""
    increase = mask[partition.is_test].mean() - mask[~partition.is_test].mean()
    return bool(increase > min_increase and len(find_shifted_classes(mask.astype(np.intp), partition)))


def _get_expected_format(task: Task | None, has_range: bool) -> PredictionFormat:
    """Return what a valid prediction for `task` holds."""
    if task is None or task.is_regression:
        return PredictionFormat.NUMBER if has_range else PredictionFormat.FINITE_NUMBER
    return PredictionFormat.CLASS if task.predicts_class else PredictionFormat.PROBABILITY


def _restore_numbers(prediction: Column, is_train: np.ndarray) -> Column:
    """Parse a text `prediction` if train holds numbers, since text in test makes both sides text.

    A value that is no number becomes infinite, and so invalid.
    """
    if prediction.kind is not ColumnKind.TEXT:
        return prediction
    numbers = np.asarray(pd.to_numeric(prediction.strings, errors="coerce"), float)
    values = prediction.map_labels(np.where(np.isnan(numbers), np.inf, numbers), np.nan)
    train_values = values[is_train & ~prediction.is_null]
    if np.isinf(train_values).sum() >= MAX_UNUSABLE_SHARE * len(train_values):
        return prediction
    return Column(prediction.name, ColumnKind.NUMBER, values)


def _infer_prediction_task(train_prediction: Column) -> Task | None:
    """Treat train's predictions as classes if they are text, and else as numbers. Return None if neither applies."""
    present = train_prediction.take(~train_prediction.is_null)
    if present.kind is ColumnKind.EMBEDDING or len(np.unique(present.values)) < BINARY_CLASS_COUNT:
        return None
    if present.kind is not ColumnKind.TEXT:
        return Task(classes=None)
    task = infer_task(present, prediction=None, metric=None)
    return None if task is None else Task(task.classes, predicts_class=True)
