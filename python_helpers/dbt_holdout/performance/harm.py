"""Decides whether the model is harmed: by test's labels where they suffice, and otherwise by the expected metric."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from dbt_holdout.core.harm import HarmReason, HarmReasonCode
from dbt_holdout.core.tables import Harm
from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.concept import MIN_LABELLED_GROUPS
from dbt_holdout.performance.diagnostics import BatchDiagnostics
from dbt_holdout.performance.estimate import Estimate
from dbt_holdout.performance.expectation import DoublyRobustEstimator
from dbt_holdout.performance.measurement import MIN_ESTIMATE_GROUPS, measure_label_gap, measure_metric
from dbt_holdout.performance.metrics import ACCURACY
from dbt_holdout.performance.prediction import MAX_UNUSABLE_SHARE
from dbt_holdout.performance.prediction_audit import PredictionAudit

MIN_DECISION_GROUPS = 50
"""With fewer CV groups an interval is unreliable, so only a loss significantly above `max_loss` is decisive."""
MAX_INTERVAL_EXCESS = 0.1
"""A loss within `max_loss` is harmless only if its interval ends at most this far above `max_loss`."""
MAJORITY_SHARE = 0.5
MINORITY_CONFIDENCE = 0.9
"""Inconclusive labels on a minority of test are considered only if they show a loss with this confidence."""
MISSING_CLASS_CONFIDENCE = 0.993
"""The confidence that a class is absent from test's labels by more than chance."""


@dataclass(frozen=True)
class HarmDecision:
    """The harm, and the evidence that decided it."""

    harm: Harm
    reason: HarmReason
    loss: float | None = None
    """The relative loss that was compared with `max_loss`."""
    by_labels: bool = False


def decide_harm(
    estimator: DoublyRobustEstimator,
    diagnostics: BatchDiagnostics,
    audit: PredictionAudit,
    max_loss: float,
) -> HarmDecision:
    """Decide whether the relative loss in the deciding metric exceeds `max_loss`."""
    batch = estimator.batch
    if reason := _find_invalid_metric_reason(batch, diagnostics, audit):
        return HarmDecision(Harm.UNKNOWN, reason)
    if _is_class_missing(estimator, diagnostics):
        decision = HarmDecision(Harm.UNKNOWN, _make_metric_reason(HarmReasonCode.SINGLE_CLASS, batch))
    else:
        by_expectation = _decide_by_expectation(batch, diagnostics, max_loss)
        decision = _decide_by_labels(batch, diagnostics, by_expectation.harm, max_loss) or by_expectation
    if decision.harm is Harm.HARMFUL:
        return decision
    if audit.has_failure:
        decision = replace(decision, harm=Harm.UNKNOWN, reason=HarmReason(HarmReasonCode.FAULTY_PREDICTIONS))
    return _decide_by_new_classes(batch, diagnostics, max_loss) or decision


def classify_loss(loss: Estimate, max_loss: float) -> Harm:
    """Classify a relative `loss` as harmful or harmless, or as unknown if its interval is too wide."""
    if loss.group_count < MIN_DECISION_GROUPS:
        is_harmful = loss.group_count >= MIN_ESTIMATE_GROUPS and loss.is_significantly_above(max_loss)
        return Harm.HARMFUL if is_harmful else Harm.UNKNOWN
    if loss.value > max_loss:
        return Harm.HARMFUL if loss.is_significantly_above(0) else Harm.UNKNOWN
    upper_bound = loss.value + loss.compute_margin()
    return Harm.HARMLESS if upper_bound <= max_loss + MAX_INTERVAL_EXCESS else Harm.UNKNOWN


def _find_invalid_metric_reason(
    batch: PredictedBatch, diagnostics: BatchDiagnostics, audit: PredictionAudit
) -> HarmReason | None:
    """Return the reason why neither the expected nor the actual loss is meaningful, if there is one."""
    metric = diagnostics.measurement.metric
    if diagnostics.in_sample_symptom is not None:
        return HarmReason(HarmReasonCode.IN_SAMPLE_PREDICTIONS)
    unusable = audit.unusable if batch.reference.uses_prediction else None
    if unusable is not None and unusable.share > MAX_UNUSABLE_SHARE:
        values = {"prediction": batch.reference.prediction_name, **asdict(unusable)}
        return HarmReason(HarmReasonCode.UNUSABLE_PREDICTIONS, values)
    if not metric.is_loss and not diagnostics.measurement.train.is_significantly_above(metric.chance_value):
        return _make_metric_reason(HarmReasonCode.NO_SKILL, batch)
    if diagnostics.is_target_recoded:
        return HarmReason(HarmReasonCode.RECODED_CLASSES)
    return None


def _find_invalid_expectation_reason(diagnostics: BatchDiagnostics) -> HarmReason | None:
    """Return the reason why the expected value cannot be trusted, if there is one."""
    if diagnostics.uncovered.is_excessive:
        return HarmReason(HarmReasonCode.UNCOVERED_ROWS, {"share": diagnostics.uncovered.share})
    if features := diagnostics.attribution.faulty_features:
        return HarmReason(HarmReasonCode.FAULTY_FEATURES, {"features": features})
    return None


def _is_class_missing(estimator: DoublyRobustEstimator, diagnostics: BatchDiagnostics) -> bool:
    """Return whether the metric is undefined on test's labels, and a rare class does not explain that."""
    if diagnostics.measurement.actual is not None or len(estimator.batch.labelled_rows) < MIN_LABELLED_GROUPS:
        return False
    accuracy_gap = measure_label_gap(estimator, measure_metric(estimator, ACCURACY))
    return accuracy_gap is not None and accuracy_gap.loss.is_significantly_above(0, MISSING_CLASS_CONFIDENCE)


def _decide_by_expectation(batch: PredictedBatch, diagnostics: BatchDiagnostics, max_loss: float) -> HarmDecision:
    """Decide by the expected loss."""
    measurement = diagnostics.measurement
    loss = measurement.expected_loss
    if reason := _find_invalid_expectation_reason(diagnostics):
        return HarmDecision(Harm.UNKNOWN, reason, loss.value)
    harm = classify_loss(loss, max_loss)
    reason = _make_metric_reason(
        HarmReasonCode.EXPECTED_CHANGE,
        batch,
        train_value=measurement.train.value,
        test_value=measurement.expectation.value,
        is_uncertain=harm is Harm.UNKNOWN,
    )
    return HarmDecision(harm, reason, loss.value)


def _decide_by_labels(
    batch: PredictedBatch, diagnostics: BatchDiagnostics, expected_harm: Harm, max_loss: float
) -> HarmDecision | None:
    """Decide by the actual loss, or return None if the labels are too few or too selective to count."""
    measurement = diagnostics.measurement
    train = measurement.train
    if measurement.actual is None or diagnostics.gap is None:
        return None
    gap = diagnostics.gap.loss
    is_adjusted = diagnostics.nonrandom_labels is not None
    if is_adjusted:
        # Only the labelled rows' deviation from their expectation generalises to the unlabelled rows.
        loss = replace(gap, value=measurement.expected_loss.value + gap.value)
        test_value = measurement.metric.clip(train.value + loss.value / measurement.loss_scale)
        # The labels may omit the rows that invalidate the expectation.
        if loss.value <= max_loss and _find_invalid_expectation_reason(diagnostics):
            return None
    else:
        test_value = measurement.actual.value
        standard_error = math.hypot(measurement.actual.standard_error, train.standard_error)
        loss = Estimate(test_value - train.value, standard_error, gap.group_count).scale(measurement.loss_scale)

    harm = classify_loss(loss, max_loss)
    if harm is Harm.UNKNOWN:
        if not _are_inconclusive_labels_relevant(batch, loss, max_loss):
            return None
        # The expected value may confirm inconclusive labels, but never overrules them.
        indicated_harm = Harm.HARMFUL if loss.value > max_loss else Harm.HARMLESS
        if expected_harm is indicated_harm:
            harm = indicated_harm
    reason = _make_metric_reason(
        HarmReasonCode.ACTUAL_CHANGE,
        batch,
        train_value=train.value,
        test_value=test_value,
        is_adjusted=is_adjusted,
        is_uncertain=harm is Harm.UNKNOWN,
    )
    return HarmDecision(harm, reason, loss.value, by_labels=True)


def _are_inconclusive_labels_relevant(batch: PredictedBatch, loss: Estimate, max_loss: float) -> bool:
    """Return whether the labels cover most of test, or indicate a `loss` above `max_loss`."""
    if len(batch.labelled_rows) > MAJORITY_SHARE * len(batch.test_rows):
        return True
    return loss.value > max_loss and loss.is_significantly_above(0, MINORITY_CONFIDENCE)


def _decide_by_new_classes(
    batch: PredictedBatch, diagnostics: BatchDiagnostics, max_loss: float
) -> HarmDecision | None:
    """Decide that the model is harmed if classes that train lacks make it misclassify over `max_loss` of test.

    That share is the relative loss in accuracy. A binary ROC AUC or F1 can miss it, by counting the rows as negative.
    """
    if diagnostics.new_class_labels is None:
        return None
    error_share = diagnostics.new_class_labels.error_share
    loss = error_share
    if diagnostics.nonrandom_labels is not None:
        # The unlabelled rows may have no new class at all.
        loss = error_share.scale(len(batch.labelled_rows) / len(batch.test_rows))
    if classify_loss(loss, max_loss) is not Harm.HARMFUL:
        return None
    reason = HarmReason(HarmReasonCode.NEW_CLASSES, {"share": error_share.value})
    return HarmDecision(Harm.HARMFUL, reason, loss.value, by_labels=True)


def _make_metric_reason(code: HarmReasonCode, batch: PredictedBatch, **values: Any) -> HarmReason:
    """Create a reason whose `values` also identify the deciding metric and the scored model."""
    reference = batch.reference
    return HarmReason(code, {"metric": reference.metric.name, "uses_prediction": reference.uses_prediction, **values})
