"""Assesses whether a batch harms the model, by how much, and which features cause it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from dbt_holdout.core.condition import Condition
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.harm import HarmReason, HarmReasonCode
from dbt_holdout.core.tables import Harm, Impact
from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.concept import detect_concept_drift
from dbt_holdout.performance.consistency import Inconsistency, detect_inconsistency
from dbt_holdout.performance.coverage import UncoveredRows
from dbt_holdout.performance.diagnostics import BatchDiagnostics, diagnose_batch
from dbt_holdout.performance.estimate import count_groups
from dbt_holdout.performance.expectation import DoublyRobustEstimator
from dbt_holdout.performance.harm import decide_harm
from dbt_holdout.performance.imitation import ImitatedRows
from dbt_holdout.performance.in_sample import InSampleSymptom
from dbt_holdout.performance.labels import NonrandomLabels
from dbt_holdout.performance.measurement import MIN_ESTIMATE_GROUPS, measure_metric
from dbt_holdout.performance.metrics import Metric
from dbt_holdout.performance.prediction import RejectedPrediction, ReversedPrediction
from dbt_holdout.performance.prediction_audit import (
    PredictionAudit,
    audit_unmodelled_prediction,
    find_unusable_predictions,
)
from dbt_holdout.performance.reference import PerformanceReference
from dbt_holdout.performance.stuck_values import StuckValue
from dbt_holdout.preprocessing.encoder import FeatureMatrix


@dataclass(frozen=True)
class ConceptDrift:
    """A significant change in how the target depends on the features."""

    metric: str
    actual_value: float
    expected_value: float
    """Both are on test's labelled rows."""
    gap: float
    """The relative loss from `expected_value` to `actual_value`. It is negative for an improvement."""
    total_loss: float
    """`gap` plus the loss that is expected from the features' shift."""
    segment: tuple[Condition, ...]
    """Empty if the drift is not concentrated in a segment."""
    labelled_share: float
    """The segment's share of test's labelled rows."""


@dataclass(frozen=True)
class Assessment:
    """The effect of one batch on the model's performance. It holds no rows, and every loss is relative."""

    harm: Harm
    reason: HarmReason
    target_name: str
    prediction_name: str | None
    uses_prediction: bool
    """Whether the user's prediction was scored, rather than the stand-in's."""
    relevance: dict[str, float]
    rows: list[Impact] = field(default_factory=list)
    """One for each metric of the task. Empty if a side has too few usable rows."""
    loss: float | None = None
    """The actual loss if labels decided the harm, and otherwise the expected one."""
    costs: dict[str, float] = field(default_factory=dict)
    """The part of the loss that is attributed to each feature."""
    fault_costs: dict[str, float] = field(default_factory=dict)
    """The part of `costs` that is due to corrupted or stuck values."""
    stuck_values: tuple[StuckValue, ...] = ()
    uncovered: UncoveredRows | None = None
    concept_drift: ConceptDrift | None = None
    nonrandom_labels: NonrandomLabels | None = None
    rejected_prediction: RejectedPrediction | None = None
    reversed_prediction: ReversedPrediction | None = None
    audit: PredictionAudit = field(default_factory=PredictionAudit)
    in_sample_symptom: InSampleSymptom | None = None


def assess_performance(
    reference: PerformanceReference,
    dataset: Dataset,
    matrix: FeatureMatrix,
    log_odds: np.ndarray,
    *,
    max_loss: float,
    failing_features: Collection[str],
) -> Assessment:
    """Estimate and measure the model's metrics on test, and decide the harm.

    Parameters
    ----------
    reference
        The models fitted on train.
    dataset
        Train's rows and test's.
    matrix
        The encoding of `dataset` by the encoder with which `reference` was fitted. Only its bins are read.
    log_odds
        The drift classifier's out-of-fold log odds that each row of `dataset` is in test.
    max_loss
        The largest tolerable relative loss in the deciding metric.
    failing_features
        The features that failed a check of their own, including any that test lacks.

    Returns
    -------
    Assessment
    """
    batch = PredictedBatch.from_dataset(reference, dataset, matrix)
    unmeasured = _make_unmeasured_assessment(batch)
    if not len(batch.test_rows) or not _has_enough_train_labels(batch):
        return unmeasured

    log_odds = log_odds[batch.dataset_indices]
    estimator = DoublyRobustEstimator.fit(batch, log_odds)
    diagnostics = diagnose_batch(estimator, failing_features)
    audit = unmeasured.audit
    if reference.uses_prediction:
        audit = replace(audit, inconsistency=_detect_inconsistency(batch, diagnostics, log_odds))
    # A defect of test's predictions also changes their roughness and their errors.
    is_inconsistent = reference.uses_prediction and audit.inconsistency is not None
    if is_inconsistent and diagnostics.in_sample_symptom is not InSampleSymptom.COPIES_TARGET:
        diagnostics = replace(diagnostics, in_sample_symptom=None)
    decision = decide_harm(estimator, diagnostics, audit, max_loss)
    return replace(
        unmeasured,
        harm=decision.harm,
        reason=decision.reason,
        rows=[_make_impact_row(estimator, diagnostics, metric, decision.by_labels) for metric in batch.task.metrics],
        loss=decision.loss,
        costs=diagnostics.attribution.costs,
        fault_costs=diagnostics.attribution.fault_costs,
        stuck_values=diagnostics.attribution.stuck_values,
        uncovered=diagnostics.uncovered,
        concept_drift=None if is_inconsistent else _measure_concept_drift(estimator, diagnostics, log_odds),
        audit=audit,
        nonrandom_labels=diagnostics.nonrandom_labels,
        in_sample_symptom=diagnostics.in_sample_symptom,
    )


def _detect_inconsistency(
    batch: PredictedBatch, diagnostics: BatchDiagnostics, log_odds: np.ndarray
) -> Inconsistency | None:
    """Compare the sides' predictions with their imitations, unless a relevant feature's fault would explain a gap."""
    attribution = diagnostics.attribution
    if attribution.stuck_values or attribution.faulty_features:
        return None
    is_in_sample = diagnostics.in_sample_symptom is not None
    return detect_inconsistency(ImitatedRows.from_batch(batch, log_odds), is_in_sample)


def _has_enough_train_labels(batch: PredictedBatch) -> bool:
    """Return whether train's labels vary, in enough CV groups for a standard error."""
    group_count = count_groups(batch.rows.group[batch.train_rows])
    return group_count >= MIN_ESTIMATE_GROUPS and np.ptp(batch.rows.labels[batch.train_rows]) > 0


def _make_unmeasured_assessment(batch: PredictedBatch) -> Assessment:
    """Create the assessment that holds if no metric can be measured. It describes only the prediction column."""
    reference = batch.reference
    prediction = batch.dataset.prediction
    if reference.uses_prediction and prediction is not None:
        train_labels = reference.models.rows.labels
        audit = PredictionAudit(
            find_unusable_predictions(batch.task, prediction, batch.dataset.partition, train_labels)
        )
    else:
        audit = audit_unmodelled_prediction(batch.dataset)
    code = HarmReasonCode.TOO_FEW_TRAIN_LABELS if len(batch.test_rows) else HarmReasonCode.NO_USABLE_PREDICTIONS
    return Assessment(
        harm=Harm.UNKNOWN,
        reason=HarmReason(code),
        target_name=reference.target_name,
        prediction_name=reference.prediction_name,
        uses_prediction=reference.uses_prediction,
        relevance=reference.relevance,
        rejected_prediction=reference.interpretation.rejection,
        reversed_prediction=reference.interpretation.reversal,
        audit=audit,
    )


def _make_impact_row(
    estimator: DoublyRobustEstimator, diagnostics: BatchDiagnostics, metric: Metric, by_labels: bool
) -> Impact:
    """Create the row of `holdout_impact` for `metric`."""
    batch = estimator.batch
    decides_harm = metric == batch.reference.metric
    measurement = diagnostics.measurement if decides_harm else measure_metric(estimator, metric)
    expected = measurement.expectation.estimate
    margin = expected.compute_margin() + diagnostics.uncovered.max_hidden_loss / abs(measurement.loss_scale)
    # The expected value assumes that every feature is correct, so a fault widens only the interval's worse end.
    fault_change = 0.0 if by_labels else diagnostics.attribution.total_fault_cost / measurement.loss_scale
    row = Impact(
        metric=metric.name,
        model="prediction" if batch.reference.uses_prediction else "stand_in",
        decides_harm=decides_harm,
        train_value=measurement.train.value,
        expected_value=expected.value,
        expected_low=metric.clip(expected.value - margin + min(fault_change, 0)),
        expected_high=metric.clip(expected.value + margin + max(fault_change, 0)),
        labelled_rows=len(batch.labelled_rows),
        by_labels=by_labels,
    )
    actual = measurement.actual
    if actual is None:
        return row
    return replace(
        row,
        actual_value=actual.value,
        actual_low=metric.clip(actual.value - actual.compute_margin()),
        actual_high=metric.clip(actual.value + actual.compute_margin()),
    )


def _measure_concept_drift(
    estimator: DoublyRobustEstimator, diagnostics: BatchDiagnostics, log_odds: np.ndarray
) -> ConceptDrift | None:
    """Test for concept drift, unless in-sample predictions or a recoded target already explain any gap."""
    measurement = diagnostics.measurement
    if diagnostics.gap is None or measurement.actual is None:
        return None
    if diagnostics.in_sample_symptom is not None or diagnostics.is_target_recoded:
        return None
    gap = diagnostics.gap.loss
    location = detect_concept_drift(estimator, log_odds, gap, diagnostics.uncovered.max_hidden_loss)
    if location is None:
        return None
    return ConceptDrift(
        metric=measurement.metric.name,
        actual_value=measurement.actual.value,
        expected_value=measurement.actual.value - gap.value / measurement.loss_scale,
        gap=gap.value,
        total_loss=measurement.expected_loss.value + gap.value,
        segment=location.segment,
        labelled_share=location.labelled_share,
    )
