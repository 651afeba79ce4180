"""Fails test's predictions if they are missing, impossible or inconsistent, and notes the defects of train's."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.tables import Harm
from dbt_holdout.performance.assessment import Assessment
from dbt_holdout.performance.consistency import InconsistencySymptom
from dbt_holdout.performance.prediction import MAX_UNUSABLE_SHARE
from dbt_holdout.performance.prediction_audit import PredictionAudit, audit_unmodelled_prediction


def check_prediction(evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding for each defect of the prediction column.

    Parameters
    ----------
    evidence
        Its `performance` is read or, if the target cannot be modelled, its `dataset`.

    Yields
    ------
    Finding
        Of the kind PREDICTION.
    """
    assessment = evidence.performance
    if assessment is None:
        dataset = evidence.dataset
        if dataset.prediction is not None:
            target = next(iter(dataset.targets), None)
            yield from _report_audit(audit_unmodelled_prediction(dataset), dataset.prediction.name, target, cost=None)
        return
    cost = assessment.loss if assessment.harm is Harm.HARMFUL and assessment.uses_prediction else None
    yield from _report_audit(assessment.audit, assessment.prediction_name, assessment.target_name, cost)
    if rejection := assessment.rejected_prediction:
        yield _make_note(assessment, FindingCode.UNUSABLE_TRAIN_PREDICTION, asdict(rejection), size=1.0)
    if reversal := assessment.reversed_prediction:
        yield _make_note(assessment, FindingCode.REVERSED_PREDICTION, asdict(reversal), size=0.0)
    if symptom := assessment.in_sample_symptom:
        yield _make_note(assessment, FindingCode.IN_SAMPLE_PREDICTION, {"symptom": symptom}, size=1.0)


def _report_audit(
    audit: PredictionAudit, name: str | None, target: str | None, cost: float | None
) -> Iterator[Finding]:
    """Yield the findings on test's predictions. `cost` is the model's loss, which an inconsistency explains."""
    if unusable := audit.unusable:
        yield Finding(
            FindingCode.UNUSABLE_TEST_PREDICTION,
            Severity.FAIL if unusable.is_excessive else Severity.NOTE,
            name,
            {"target": target, **asdict(unusable)},
            size=unusable.share,
            requires_decision=not unusable.is_excessive and unusable.share > MAX_UNUSABLE_SHARE,
        )
    if inconsistency := audit.inconsistency:
        is_copy = inconsistency.symptom is InconsistencySymptom.COPIES_LABEL
        code = FindingCode.PREDICTION_COPIES_LABEL if is_copy else FindingCode.INCONSISTENT_PREDICTION
        yield Finding(code, Severity.FAIL, name, {"target": target, **asdict(inconsistency)}, size=1.0, cost=cost)


def _make_note(assessment: Assessment, code: FindingCode, values: dict[str, Any], size: float) -> Finding:
    """Create a note on train's predictions. Each requires a decision, since the metric may not be the model's."""
    values = {"target": assessment.target_name, **values}
    return Finding(code, Severity.NOTE, assessment.prediction_name, values, size, requires_decision=True)
