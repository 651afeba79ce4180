"""One metric's value on train, its expected value on test, and its actual value on test's labelled rows."""

import math
from dataclasses import dataclass

import numpy as np

from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.estimate import Estimate, count_groups, estimate_mean
from dbt_holdout.performance.expectation import DoublyRobustEstimator, Expectation
from dbt_holdout.performance.metrics import Metric, compute_influence

MIN_ESTIMATE_GROUPS = 10
"""Fewer CV groups give no usable standard error."""
VARIANCE_PRIOR_ROWS = 10
"""A few predictions can all be correct by chance, so their variance is pooled with this many rows at train's."""


@dataclass(frozen=True)
class MetricMeasurement:
    """One metric on train and on test."""

    metric: Metric
    train: Estimate
    expectation: Expectation
    actual: Estimate | None
    """None if test has no labels, or the metric is undefined for them."""
    loss_scale: float
    """Converts an increase in the metric to a relative loss."""
    expected_loss: Estimate
    """The relative loss from the train value to the expected value."""


@dataclass(frozen=True)
class LabelGap:
    """The relative loss from the expected to the actual value, both on test's labelled rows."""

    loss: Estimate
    residuals: np.ndarray
    """Each labelled row's contribution to `loss`."""


def measure_metric(estimator: DoublyRobustEstimator, metric: Metric) -> MetricMeasurement:
    """Measure `metric` on each side's labelled rows, and estimate it for all of test."""
    batch = estimator.batch
    train = _score_rows(batch, metric, batch.train_rows)
    expectation = estimator.estimate_metric(metric, batch.test_rows)
    actual = _score_rows(batch, metric, batch.labelled_rows) if len(batch.labelled_rows) else None
    if actual is not None and not np.isfinite(actual.value):
        actual = None
    loss_scale = metric.compute_loss_scale(train.value)
    group_count = min(expectation.group_count, count_groups(batch.rows.group[batch.test_rows]))
    expected_change = Estimate(expectation.value - train.value, expectation.change_error, group_count)
    return MetricMeasurement(metric, train, expectation, actual, loss_scale, expected_change.scale(loss_scale))


def measure_label_gap(estimator: DoublyRobustEstimator, measurement: MetricMeasurement) -> LabelGap | None:
    """Compare the actual value with its expectation, or return None if too few groups have labels."""
    actual = measurement.actual
    if actual is None or actual.group_count < MIN_ESTIMATE_GROUPS:
        return None
    batch = estimator.batch
    rows = batch.labelled_rows
    expectation = measurement.expectation
    if len(rows) < len(batch.test_rows):
        expectation = estimator.estimate_metric(measurement.metric, rows)
    outcomes = batch.compute_outcomes(rows)
    residuals = compute_influence(expectation.gradient[rows], outcomes) - expectation.expected_influence[rows]
    mean_residual = estimate_mean(residuals, batch.rows.group[rows])
    label_variance = _pool_variance(mean_residual, expectation.label_error**2)
    actual_step_variance = measurement.metric.linearize(batch.rows.predictions, rows, outcomes).step_variance
    step_variance = max(actual_step_variance, expectation.step_variance)
    standard_error = math.sqrt(label_variance + expectation.model_error**2 + step_variance)
    group_count = min(mean_residual.group_count, expectation.group_count)
    gap = Estimate(actual.value - expectation.value, standard_error, group_count)
    return LabelGap(gap.scale(measurement.loss_scale), residuals * measurement.loss_scale)


def _score_rows(batch: PredictedBatch, metric: Metric, rows: np.ndarray) -> Estimate:
    """Compute `metric` on labelled `rows`, with the standard error of its influence function."""
    outcomes = batch.compute_outcomes(rows)
    linearization = metric.linearize(batch.rows.predictions, rows, outcomes)
    gradient = linearization.gradient
    mean_influence = estimate_mean(compute_influence(gradient[rows], outcomes), batch.rows.group[rows])
    train_influence = compute_influence(gradient[batch.train_rows], batch.compute_outcomes(batch.train_rows))
    variance = _pool_variance(mean_influence, train_influence.var() / mean_influence.group_count)
    return Estimate(linearization.value, math.sqrt(variance + linearization.step_variance), mean_influence.group_count)


def _pool_variance(estimate: Estimate, prior_variance: float) -> float:
    """Average the variance of `estimate` with `prior_variance`, weighted by their degrees of freedom."""
    variances = [estimate.standard_error**2, prior_variance]
    return float(np.average(variances, weights=[estimate.group_count - 1, VARIANCE_PRIOR_ROWS]))
