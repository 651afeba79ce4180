"""Validates the prediction column, and decides whether it holds quantities, probabilities or classes."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.disclosure import ValueRounder
from dbt_holdout.performance.estimate import count_groups
from dbt_holdout.performance.metrics import ROC_AUC
from dbt_holdout.performance.task import Task, has_prediction, has_valid_value

MIN_TRAIN_GROUPS = 30
"""Fewer CV groups with a label, or with a prediction, are too few to cross-fit a model."""
MAX_UNUSABLE_SHARE = 0.05
"""If more predictions are null or invalid, the rest may not be representative."""
MIN_CLASS_SHARE = 0.5
"""A prediction holds classes only if more than this share of its values are among the target's."""
MAX_ERROR_RATIO = 3
"""No model of the target has this many times the MAE of the target's median."""
RANGE_QUANTILES = (0.01, 0.99)
"""The range of the predictions, without outliers."""
MAX_REVERSED_AUC = 0.4
"""Below this ROC AUC, a probability is clearly that of the other class."""


class PredictionFormat(StrEnum):
    """What a valid prediction holds."""

    NUMBER = auto()
    FINITE_NUMBER = auto()
    """On any scale, for a prediction that is not scored against the target."""
    CLASS = auto()
    PROBABILITY = auto()
    CLASS_OR_PROBABILITY = auto()


class RejectionCause(StrEnum):
    """Why train's predictions cannot be used."""

    NULL = auto()
    NOT_NUMERIC = auto()
    WRONG_SCALE = auto()
    NOT_PROBABILITY = auto()
    NOT_CLASS = auto()


@dataclass(frozen=True)
class RoundedRange:
    """A column's minimum and maximum, rounded outwards unless enough groups hold them."""

    low: float
    high: float


@dataclass(frozen=True)
class RejectedPrediction:
    """Train's predictions are unusable, so the stand-in replaces them."""

    cause: RejectionCause
    expected_format: PredictionFormat
    prediction_range: RoundedRange | None = None
    target_range: RoundedRange | None = None


@dataclass(frozen=True)
class ReversedPrediction:
    """The prediction is the probability of the lower of two numeric classes. A class too rare to show is None."""

    target_kind: ColumnKind
    lower_class: float | None
    higher_class: float | None


@dataclass(frozen=True)
class PredictionInterpretation:
    """How the prediction column is read."""

    task: Task
    rejection: RejectedPrediction | None = None
    reversal: ReversedPrediction | None = None


@dataclass(frozen=True)
class UnusablePredictions:
    """Test's predictions that are null or invalid."""

    share: float
    train_share: float
    has_nulls: bool
    has_invalid_values: bool
    expected_format: PredictionFormat
    is_excessive: bool
    """Whether they are all of test, or surely more of it than of train. That fails the comparison."""


def interpret_prediction(task: Task, target: Column, prediction: Column, group: np.ndarray) -> PredictionInterpretation:
    """Decide how to read `prediction`, from train's labelled rows and their CV groups."""
    is_present = ~prediction.is_null
    if count_groups(group[is_present]) < MIN_TRAIN_GROUPS:
        return _reject_prediction(task, RejectionCause.NULL)
    if prediction.kind is ColumnKind.EMBEDDING or (task.is_regression and prediction.kind is ColumnKind.TEXT):
        return _reject_prediction(task, RejectionCause.NOT_NUMERIC)
    interpret = _interpret_regression_output if task.is_regression else _interpret_classifier_output
    return interpret(task, target.take(is_present), prediction.take(is_present), group[is_present])


def _interpret_regression_output(
    task: Task, target: Column, prediction: Column, group: np.ndarray
) -> PredictionInterpretation:
    """Accept a numeric prediction, unless it is on another scale than the target."""
    if not _is_on_another_scale(task.encode_labels(target), task.encode_labels(prediction)):
        return PredictionInterpretation(task)
    prediction_range = _compute_rounded_range(prediction, group)
    target_range = _compute_rounded_range(target, group)
    return _reject_prediction(task, RejectionCause.WRONG_SCALE, prediction_range, target_range)


def _interpret_classifier_output(
    task: Task, target: Column, prediction: Column, group: np.ndarray
) -> PredictionInterpretation:
    """Accept a prediction as classes or as a binary probability, or reject it as neither."""
    class_task = replace(task, predicts_class=True)
    class_share = _compute_usable_share(class_task, prediction)
    if task.is_binary and prediction.kind is not ColumnKind.TEXT and class_share < 1:
        if _compute_usable_share(task, prediction) >= 1 - MAX_UNUSABLE_SHARE:
            return _orient_probability(task, target, prediction, group)
        if class_share < 1 - MAX_UNUSABLE_SHARE:
            return _reject_prediction(task, RejectionCause.NOT_PROBABILITY, _compute_rounded_range(prediction, group))
    if class_share > MIN_CLASS_SHARE:
        return PredictionInterpretation(class_task)
    return _reject_prediction(task, RejectionCause.NOT_CLASS)


def _reject_prediction(
    task: Task,
    cause: RejectionCause,
    prediction_range: RoundedRange | None = None,
    target_range: RoundedRange | None = None,
) -> PredictionInterpretation:
    """Create the interpretation of a prediction that cannot be used."""
    if task.is_regression:
        expected_format = PredictionFormat.NUMBER
    elif task.is_binary:
        expected_format = PredictionFormat.CLASS_OR_PROBABILITY
    else:
        expected_format = PredictionFormat.CLASS
    return PredictionInterpretation(task, RejectedPrediction(cause, expected_format, prediction_range, target_range))


def _compute_rounded_range(column: Column, group: np.ndarray) -> RoundedRange:
    """Return a range that contains the valid values of `column` and discloses no single row's."""
    values = column.values[has_valid_value(column)]
    if not len(values):
        values = column.values
    rounder = ValueRounder.from_column(column, group)
    return RoundedRange(rounder.round(values.min(), "down"), rounder.round(values.max(), "up"))


def _compute_usable_share(task: Task, prediction: Column) -> float:
    """Return the share of rows whose `prediction` is valid for `task`."""
    return float(has_prediction(task.encode_predictions(prediction)).mean())


def _is_on_another_scale(labels: np.ndarray, predictions: np.ndarray) -> bool:
    """Return whether `predictions` are in other units than `labels`, such as a probability or a logarithm."""
    if np.isnan(predictions).all():
        return True
    median = np.median(labels)
    mean = labels.mean()
    error = np.nanmean(np.abs(labels - predictions))
    baseline_error = np.abs(labels - median).mean()
    low, high = np.nanquantile(predictions, RANGE_QUANTILES)
    excludes_centre = high < min(median, mean) or low > max(median, mean)
    return bool(error > MAX_ERROR_RATIO * baseline_error or (excludes_centre and error > baseline_error))


def _orient_probability(task: Task, target: Column, prediction: Column, group: np.ndarray) -> PredictionInterpretation:
    """Make the class that `prediction` ranks higher the positive one."""
    assert task.classes is not None
    predictions = task.encode_predictions(prediction)
    outcomes = task.compute_outcomes(task.encode_labels(target), predictions)
    is_usable = has_prediction(predictions)
    auc = ROC_AUC.score(predictions[is_usable], outcomes[is_usable])
    reversed_task = replace(task, classes=task.classes[::-1])
    if target.kind is ColumnKind.TEXT:
        return PredictionInterpretation(reversed_task if auc < ROC_AUC.chance_value else task)
    if auc < MAX_REVERSED_AUC:
        rounder = ValueRounder.from_column(target, group)
        lower_class, higher_class = (float(value) if rounder.is_disclosable(value) else None for value in task.classes)
        reversal = ReversedPrediction(target.kind, lower_class, higher_class)
        return PredictionInterpretation(reversed_task, reversal=reversal)
    return PredictionInterpretation(task)
