"""Detects that train's predictions come from a model that was fitted on the same rows."""

import math
from enum import StrEnum, auto

import numpy as np

from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.estimate import estimate_mean
from dbt_holdout.performance.expectation import DoublyRobustEstimator

SUSPECT_ERROR_RATIO = 0.75
"""A prediction with less than this share of the stand-in's squared error on train is examined."""
ORDINARY_ERROR_RATIO = 0.9
"""With this share of the stand-in's squared error, a prediction has no advantage over it."""
COPIED_ERROR_RATIO = 0.02
"""With a smaller share, a prediction is a copy of the target, provided that the target is noisy."""
MIN_NOISE_SHARE = 0.1
"""A target is noisy if the stand-in leaves this share of its variance unexplained."""
MIN_ROUGHNESS_RATIO = 1.2
"""The surrogate's error must be this much larger on train than on test, which covariate shift seldom causes."""
MIN_STANDARD_ERRORS = 4.0
"""A false detection makes the harm unknown, so the evidence must be strong."""
MAX_ROWS = 3000
"""Bounds the cost of the surrogate's predictions on each side."""


class InSampleSymptom(StrEnum):
    """The evidence that train's predictions were made in sample."""

    COPIES_TARGET = auto()
    ADVANTAGE_ONLY_ON_TRAIN = auto()
    FITS_NOISE = auto()


def detect_in_sample_predictions(estimator: DoublyRobustEstimator, has_enough_labels: bool) -> InSampleSymptom | None:
    """Return the first symptom that applies, if any. Beating the stand-in is none: the model may just be better."""
    batch = estimator.batch
    if not batch.reference.uses_prediction:
        return None
    error = _compute_squared_errors(batch, batch.rows.predictions, batch.train_rows).mean()
    stand_in_errors = _compute_squared_errors(batch, batch.rows.stand_in_predictions, batch.train_rows)
    stand_in_error = stand_in_errors.mean()
    if error >= SUSPECT_ERROR_RATIO * stand_in_error:
        return None
    if error < COPIED_ERROR_RATIO * stand_in_error and _is_target_noisy(batch, stand_in_error):
        return InSampleSymptom.COPIES_TARGET
    if has_enough_labels and _loses_advantage_on_test(batch, estimator.weights @ stand_in_errors):
        return InSampleSymptom.ADVANTAGE_ONLY_ON_TRAIN
    if _is_rougher_on_train(estimator):
        return InSampleSymptom.FITS_NOISE
    return None


def _compute_squared_errors(batch: PredictedBatch, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the squared error of each of `rows`, given `predictions` for the whole batch."""
    return batch.task.compute_squared_errors(batch.rows.labels[rows], predictions[rows])


def _is_target_noisy(batch: PredictedBatch, stand_in_error: float) -> bool:
    """Return whether the features leave a substantial part of the target's variance unexplained."""
    predictions = batch.rows.stand_in_predictions
    constant_predictions = np.broadcast_to(predictions[batch.train_rows].mean(axis=0), predictions.shape)
    variance = _compute_squared_errors(batch, constant_predictions, batch.train_rows).mean()
    return bool(stand_in_error > MIN_NOISE_SHARE * variance)


def _loses_advantage_on_test(batch: PredictedBatch, expected_stand_in_error: float) -> bool:
    """Return whether the prediction is no better than the stand-in on test, while the stand-in is as expected."""
    rows = batch.labelled_rows
    errors = _compute_squared_errors(batch, batch.rows.predictions, rows)
    stand_in_errors = _compute_squared_errors(batch, batch.rows.stand_in_predictions, rows)
    excess = estimate_mean(errors - SUSPECT_ERROR_RATIO * stand_in_errors, batch.rows.group[rows])
    is_significant = excess.value > MIN_STANDARD_ERRORS * excess.standard_error
    is_large = excess.value > (ORDINARY_ERROR_RATIO - SUSPECT_ERROR_RATIO) * expected_stand_in_error
    # Concept drift would increase the stand-in's error too.
    is_stand_in_unharmed = stand_in_errors.mean() < expected_stand_in_error / ORDINARY_ERROR_RATIO
    return bool(is_significant and is_large and is_stand_in_unharmed)


def _is_rougher_on_train(estimator: DoublyRobustEstimator) -> bool:
    """Return whether the surrogate imitates the prediction worse on train than on test.

    An in-sample prediction contains part of its row's noise, which no function of the features can reproduce.
    """
    batch = estimator.batch
    held_out_positions = np.flatnonzero(batch.rows.fold[batch.train_rows] == 0)[:MAX_ROWS]
    train_rows = batch.train_rows[held_out_positions]
    test_rows = batch.test_rows[:MAX_ROWS]
    if min(len(train_rows), len(test_rows)) <= 1:
        return False
    rows = np.r_[train_rows, test_rows]
    imitations = batch.task.pad_predictions(batch.reference.models.surrogate.predict(batch.rows.bins[rows]))
    errors = np.square(batch.rows.predictions[rows] - imitations).sum(axis=1)
    train_errors, test_errors = np.split(errors, [len(train_rows)])

    weights = estimator.weights[held_out_positions]
    weighted = estimate_mean(train_errors * (weights / weights.mean()), batch.rows.group[train_rows])
    unweighted = estimate_mean(train_errors, batch.rows.group[train_rows])
    train = min(weighted, unweighted, key=lambda estimate: estimate.value)
    test = estimate_mean(test_errors, batch.rows.group[test_rows])
    standard_error = math.hypot(train.standard_error, test.standard_error)
    is_significant = train.value - test.value > MIN_STANDARD_ERRORS * standard_error
    return is_significant and train.value > MIN_ROUGHNESS_RATIO * test.value
