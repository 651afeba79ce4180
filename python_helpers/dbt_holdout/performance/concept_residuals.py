"""The two regressions of the test for concept drift: of the label, and of the side, on the same controls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.performance.expectation import DoublyRobustEstimator
from dbt_holdout.performance.metrics import ABSOLUTE_ERROR, EPSILON, POSITIVE_CLASS, compute_influence
from dbt_holdout.performance.models import MAX_INPUTS, append_squares
from dbt_holdout.performance.relevance import NEGLIGIBLE_RELEVANCE_SHARE, select_relevant_features
from dbt_holdout.performance.task import MAX_MAGNITUDE

MIN_RETAINED_OVERLAP = 0.6
"""The drift classifier's score is a control only if it leaves this share of the sides' overlap to test on."""
MAX_SCALED_ERROR = 3.0
MIN_CLASS_PROBABILITY = 0.02
"""These bound a row's residual in regression and in classification, so that the test is robust to outliers."""
WINSORIZED_SHARE = 0.001
"""The share at each end of a regressor that is clipped, so that no outlier determines a coefficient."""
UNIFORM_VARIANCE = 1 / 12


@dataclass(frozen=True)
class LabelResiduals:
    """What the controls leave unexplained in the labels, in standard deviations, and their estimate of the side."""

    difficulty: np.ndarray
    """How much harder than expected each label was to predict."""
    signed: np.ndarray | None
    """How much higher than expected each label was. None in a multiclass task, whose labels have no order."""
    propensity: np.ndarray
    """Each row's probability of being in test."""


def compute_label_residuals(
    estimator: DoublyRobustEstimator, log_odds: np.ndarray, rows: np.ndarray, is_test: np.ndarray
) -> LabelResiduals:
    """Regress the labels and the side of `rows` on the controls. `log_odds` are the drift classifier's for `rows`."""
    controls, propensity = _fit_controls(estimator, log_odds, rows, is_test)
    if estimator.batch.task.is_regression:
        residuals, bias_controls = _compute_regression_residuals(estimator, rows, controls)
        controls = np.c_[controls, bias_controls]
        propensity = _fit_propensity(controls, is_test)
    else:
        residuals = _compute_classification_residuals(estimator, rows)
    regression = Ridge().fit(controls, residuals, compute_overlap_weights(propensity))
    residuals -= regression.predict(controls).reshape(residuals.shape)
    residuals /= residuals.std(axis=0).clip(EPSILON)
    signed = None if estimator.batch.task.is_multiclass else residuals[:, 1]
    return LabelResiduals(residuals[:, 0], signed, propensity)


def compute_overlap_weights(propensity: np.ndarray) -> np.ndarray:
    """Return the variance of each row's side, which is 0 in a region that only one side has."""
    return propensity * (1 - propensity)


def _compute_regression_residuals(
    estimator: DoublyRobustEstimator, rows: np.ndarray, controls: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the difficulty and the signed residual as two columns, and further controls for the prediction's bias."""
    errors = estimator.batch.rows.labels[rows] - estimator.batch.rows.predictions[rows, 0]
    expected_errors = estimator.expected_outcomes[rows, ABSOLUTE_ERROR].clip(EPSILON)
    # A model of the bias that is fitted on train alone is least accurate where test lies, so fit on both sides.
    regressors = np.c_[controls, _compute_linear_regressors(estimator, rows)]
    bias = Ridge().fit(regressors, _winsorize(errors[:, None])[:, 0]).predict(regressors)
    signed = ((errors - bias) / expected_errors).clip(-MAX_SCALED_ERROR, MAX_SCALED_ERROR)
    bias_controls = _standardize_ranks(np.c_[bias, np.abs(bias), np.abs(bias) / expected_errors])
    return np.c_[np.sqrt(np.abs(signed)), signed], bias_controls


def _compute_classification_residuals(estimator: DoublyRobustEstimator, rows: np.ndarray) -> np.ndarray:
    """Return the difficulty and, in a binary task, the signed residual, as columns."""
    batch = estimator.batch
    probabilities = estimator.expected_outcomes[rows]
    deviations = batch.compute_outcomes(rows) - probabilities
    difficulty = compute_influence(probabilities.clip(MIN_CLASS_PROBABILITY) ** -0.5, deviations)
    if batch.task.is_binary:
        return np.c_[difficulty, deviations[:, POSITIVE_CLASS]]
    return difficulty[:, None]


def _fit_controls(
    estimator: DoublyRobustEstimator, log_odds: np.ndarray, rows: np.ndarray, is_test: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the controls of both regressions, and the propensity given them.

    Irrelevant features are omitted: a new timetable would separate the sides, and leave no rows to compare.
    """
    batch = estimator.batch
    reference = batch.reference
    model = reference.models.stand_in.first_model
    input_relevance = [reference.feature_relevance.overall[name] for name in reference.layout.features]
    is_relevant = np.array(input_relevance)[model.inputs.indices] >= NEGLIGIBLE_RELEVANCE_SHARE
    inputs = model.transform(batch.rows.bins[rows])[:, np.flatnonzero(is_relevant)]
    outputs = np.c_[estimator.covariates[rows], batch.rows.predictions[rows, 0], estimator.expected_outcomes[rows, 0]]
    controls = np.c_[append_squares(np.c_[inputs, _standardize_ranks(outputs)]), estimator.disagreement[rows]]
    propensity = _fit_propensity(controls, is_test)

    extended_controls = np.c_[controls, log_odds]
    extended_propensity = _fit_propensity(extended_controls, is_test)
    overlap = compute_overlap_weights(propensity).sum()
    if compute_overlap_weights(extended_propensity).sum() >= MIN_RETAINED_OVERLAP * overlap:
        return extended_controls, extended_propensity
    return controls, propensity


def _compute_linear_regressors(estimator: DoublyRobustEstimator, rows: np.ndarray) -> np.ndarray:
    """Return the relevant numbers and the models' outputs, standardised. Ranks would distort a linear relation."""
    batch = estimator.batch
    relevance = batch.reference.feature_relevance.overall
    dataset_rows = batch.dataset_indices[rows]
    regressors = []
    for name in select_relevant_features(relevance, NEGLIGIBLE_RELEVANCE_SHARE, MAX_INPUTS):
        column = batch.dataset.features[name]
        if column.kind is ColumnKind.NUMBER:
            regressors.append(column.values[dataset_rows])
    regressors += [batch.rows.predictions[rows], batch.rows.stand_in_predictions[rows], estimator.covariates[rows]]
    return StandardScaler().fit_transform(_winsorize(np.column_stack(regressors)))


def _winsorize(matrix: np.ndarray) -> np.ndarray:
    """Impute each column's nulls and placeholders with its median, and clip its extremes."""
    frame = pd.DataFrame(np.where(np.abs(matrix) < MAX_MAGNITUDE, matrix, np.nan))
    imputed = frame.fillna(frame.median()).fillna(0).to_numpy()
    lower_bounds, upper_bounds = np.quantile(imputed, [WINSORIZED_SHARE, 1 - WINSORIZED_SHARE], axis=0)
    return imputed.clip(lower_bounds, upper_bounds)


def _standardize_ranks(matrix: np.ndarray) -> np.ndarray:
    """Replace each column by its ranks, scaled to a mean of 0 and a variance of 1."""
    quantiles = stats.rankdata(matrix, axis=0) / len(matrix)
    return (quantiles - 0.5) / np.sqrt(UNIFORM_VARIANCE)


def _fit_propensity(controls: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """Estimate each row's probability of being in test, by logistic regression on `controls`."""
    regression = LogisticRegression(solver="newton-cholesky").fit(controls, is_test)
    return regression.predict_proba(controls)[:, 1].clip(EPSILON, 1 - EPSILON)
