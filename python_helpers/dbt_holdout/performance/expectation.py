"""Estimates test's metric without labels: a model of each row's outcome, recalibrated under importance weights.

The estimate is doubly robust: it is unbiased if either the outcome model or the weights are correct.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

from dbt_holdout.core.partition import compute_variance_of_sum, extrapolate_design_effect
from dbt_holdout.model_selection.weights import compute_weight_cap
from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.estimate import Estimate, count_groups, estimate_mean
from dbt_holdout.performance.metrics import (
    ABSOLUTE_ERROR,
    POSITIVE_CLASS,
    SQUARED_ERROR,
    Metric,
    compute_influence,
    predict_classes,
)

MIN_EFFECTIVE_SHARE = 0.15
"""Weights are flattened until their effective size is this share of train. The outcome model covers the rest."""
EXTRAPOLATION_ERROR = 0.25
"""The outcome model's standard error, as a share of the predicted change that the weights do not confirm."""
IMBALANCE_ERROR = 0.15
"""The bias of a mean residual, for each standard deviation of imbalance that the weights leave between the sides."""
CHANCE_IMBALANCE = 2
"""An imbalance within this many standard errors is sampling noise, which the intervals already include."""
MIN_ERROR_SHARE = 0.05
"""No row is expected to have less than this share of the mean absolute error, so that residuals can be scaled by it."""


@dataclass(frozen=True)
class Expectation:
    """The metric that some test rows are expected to show."""

    value: float
    model_error: float
    """The standard error from train's labels and the outcome model."""
    label_error: float
    """The standard error from the randomness of the test rows' labels."""
    step_variance: float
    """The variance from discontinuities of the metric."""
    change_error: float
    """The standard error of the difference from the train value, with which `value` is correlated."""
    group_count: int
    gradient: np.ndarray
    expected_influence: np.ndarray
    """The expected contribution to the metric of each of the batch's rows."""

    @property
    def estimate(self) -> Estimate:
        """The estimate of the value that the rows will show once they have labels."""
        variance = self.model_error**2 + self.label_error**2 + self.step_variance
        return Estimate(self.value, math.sqrt(variance), self.group_count)


@dataclass(frozen=True)
class DoublyRobustEstimator:
    """A batch, with the importance weights of its train rows and the expected outcome of every row."""

    batch: PredictedBatch
    weights: np.ndarray
    covariates: np.ndarray
    expected_outcomes: np.ndarray

    @classmethod
    def fit(cls, batch: PredictedBatch, log_odds: np.ndarray) -> DoublyRobustEstimator:
        """Recalibrate the outcome model on train, weighted by the drift classifier's `log_odds` of the batch's rows."""
        weights = compute_importance_weights(log_odds[batch.train_rows])
        covariates = batch.reference.models.outcome_model.compute_covariates(batch.rows)
        predict_outcomes = _predict_errors if batch.task.is_regression else _predict_class_probabilities
        return cls(batch, weights, covariates, predict_outcomes(batch, covariates, weights))

    @cached_property
    def disagreement(self) -> np.ndarray:
        """The standardised rank of each row's distance between the prediction and the stand-in."""
        rows = self.batch.rows
        ranks = stats.rankdata(np.abs(rows.predictions - rows.stand_in_predictions).sum(axis=1))
        return (ranks - ranks.mean()) / (ranks.std() or 1)

    def estimate_residual_bias(self, rows: np.ndarray) -> float:
        """Estimate the bias of the mean residual of `rows` without concept drift, in standard deviations.

        Weights that do not balance `disagreement` between the sides have missed part of the covariate shift.
        """
        weighted_train_mean = self.weights @ self.disagreement[self.batch.train_rows]
        imbalance = abs(self.disagreement[rows].mean() - weighted_train_mean)
        return IMBALANCE_ERROR * max(imbalance - CHANCE_IMBALANCE / np.sqrt(len(rows)), 0.0)

    def estimate_metric(self, metric: Metric, rows: np.ndarray) -> Expectation:
        """Estimate `metric` on the test `rows`, without their labels."""
        train_rows = self.batch.train_rows
        train_group = self.batch.rows.group[train_rows]
        test_group = self.batch.rows.group[rows]
        modelled = metric.linearize(self.batch.rows.predictions, rows, self.expected_outcomes[rows])
        influence = compute_influence(modelled.gradient, self.expected_outcomes)
        observed_influence = compute_influence(modelled.gradient[train_rows], self.batch.compute_outcomes(train_rows))
        residuals = observed_influence - influence[train_rows]
        correction = self.weights @ residuals
        residuals -= correction

        unconfirmed_change = influence[rows].mean() - self.weights @ influence[train_rows]
        bias_variance = (self.estimate_residual_bias(rows) * residuals.std()) ** 2
        bias_variance += (EXTRAPOLATION_ERROR * unconfirmed_change) ** 2
        correction_variance = compute_variance_of_sum(self.weights * residuals, train_group)
        design_effect = extrapolate_design_effect(residuals, train_group, test_group)
        label_variance = self.weights @ residuals**2 * design_effect / len(rows)
        sampling_variance = estimate_mean(influence[train_rows], train_group).standard_error ** 2
        sampling_variance += estimate_mean(influence[rows], test_group).standard_error ** 2
        reweighting_variance = compute_variance_of_sum((self.weights - 1 / len(train_rows)) * residuals, train_group)
        return Expectation(
            value=metric.clip(modelled.value + correction),
            model_error=math.sqrt(correction_variance + bias_variance),
            label_error=math.sqrt(label_variance),
            step_variance=modelled.step_variance,
            change_error=math.sqrt(reweighting_variance + sampling_variance + bias_variance),
            group_count=count_groups(train_group),
            gradient=modelled.gradient,
            expected_influence=influence + correction,
        )


def compute_importance_weights(log_odds: np.ndarray) -> np.ndarray:
    """Convert the drift classifier's `log_odds` of train's rows to capped and flattened weights that sum to 1."""
    row_count = len(log_odds)
    max_weight = compute_weight_cap(row_count) / row_count

    def compute_weights(exponent: float) -> np.ndarray:
        weights = special.softmax(exponent * log_odds).clip(max=max_weight)
        return weights / weights.sum()

    def compute_excess_size(exponent: float) -> float:
        effective_size = 1 / np.square(compute_weights(exponent)).sum()
        return effective_size - MIN_EFFECTIVE_SHARE * row_count

    if compute_excess_size(1.0) >= 0:
        return compute_weights(1.0)
    exponent = optimize.brentq(compute_excess_size, 0, 1, xtol=1e-3)
    # Weights that need much flattening are mostly noise, so squaring the exponent flattens those further.
    return compute_weights(exponent**2)


def _predict_errors(batch: PredictedBatch, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Predict every row's absolute and squared error, by a regression on the weighted train rows."""
    train_rows = batch.train_rows
    observed = batch.compute_outcomes(train_rows)
    magnitudes = np.abs(covariates)
    regression = LinearRegression(positive=True).fit(magnitudes[train_rows], observed[:, ABSOLUTE_ERROR], weights)
    min_error = MIN_ERROR_SHARE * weights @ observed[:, ABSOLUTE_ERROR]
    absolute_errors = regression.predict(magnitudes).clip(min_error)
    squared_error_ratio = (weights @ observed[:, SQUARED_ERROR]) / (weights @ absolute_errors[train_rows] ** 2 or 1)
    return np.c_[absolute_errors, absolute_errors**2 * squared_error_ratio]


def _predict_class_probabilities(batch: PredictedBatch, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Predict every row's class probabilities, by a logistic regression on the weighted train rows.

    The regression gives the probability of one class: the positive one in a binary task, and otherwise the predicted
    one. The other classes share the remainder in the stand-in's proportions.
    """
    train_rows = batch.train_rows
    predicted_classes = predict_classes(batch.rows.predictions)
    modelled_classes = np.full(len(covariates), POSITIVE_CLASS) if batch.task.is_binary else predicted_classes
    has_modelled_class = batch.rows.labels[train_rows] == modelled_classes[train_rows]
    probabilities = np.full(len(covariates), float(has_modelled_class[0]))
    if has_modelled_class.any() and not has_modelled_class.all():
        # Scale the weights to their effective size, against which the regularisation is balanced.
        sample_weight = weights / np.square(weights).sum()
        regression = LogisticRegression(solver="newton-cholesky")
        regression.fit(covariates[train_rows], has_modelled_class, sample_weight)
        probabilities = regression.predict_proba(covariates)[:, 1]

    # Train holds no evidence on a predicted class that it lacks, so assume the accuracy of the other classes.
    predicts_new_class = predicted_classes >= batch.task.output_count
    modelled_classes = np.where(predicts_new_class, predicted_classes, modelled_classes)
    probabilities[predicts_new_class] = weights @ (batch.rows.labels[train_rows] == predicted_classes[train_rows])

    is_modelled = np.eye(batch.task.column_count)[modelled_classes]
    other_probabilities = batch.rows.stand_in_predictions * (1 - is_modelled)
    other_probabilities *= ((1 - probabilities) / other_probabilities.sum(axis=1))[:, None]
    return is_modelled * probabilities[:, None] + other_probabilities
