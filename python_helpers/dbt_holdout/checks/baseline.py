"""Checks a period against the variation between train's own periods, and discounts the drift that this explains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dbt_holdout.checks.baseline_evidence import BaselineEvidence
from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode, FindingKind

DRIFT_KINDS = (FindingKind.JOINT, FindingKind.COLUMN, FindingKind.TARGET)
"""The kinds that a season can cause. A leak or a missing column is a failure whatever the baseline."""
BASELINE_CODES = (
    FindingCode.UNUSUAL_COLUMN,
    FindingCode.UNUSUAL_DRIFT,
    FindingCode.SEGMENT_DRIFT,
    FindingCode.EARLIER_PERIOD_ALERT,
    FindingCode.NO_DRIFT,
    FindingCode.INSUFFICIENT_DATA,
)
"""These already allow for the baseline."""
STANDING_NOTE_CODES = (FindingCode.TARGET_LEAKAGE, FindingCode.NONRANDOM_LABELS, FindingCode.ABSENT_CLASSES)
"""These are not about drift, although their kind is."""
MIN_CONCLUSIVE_ROWS = 500
"""With this many rows, the columns alone show that a period is usual, even if its AUC is too noisy to."""
INCIDENT_SIZE = 0.01
"""Lets a passing message mention an incident, unless a note on the period itself is larger."""


def check_baseline(evidence: Evidence) -> Iterator[Finding]:
    """Yield failures for what is unusual and no other check reports, or else the reason why the period passes."""
    baseline = evidence.baseline
    if baseline is None:
        return
    for name, anomaly in baseline.anomalies.items():
        if anomaly.other_feature or (name not in evidence.column_shifts and name not in evidence.target_shifts):
            yield Finding(FindingCode.UNUSUAL_COLUMN, Severity.FAIL, name, vars(anomaly), size=1.0)
    if not baseline.anomalies:
        yield _check_auc(baseline, evidence)
    for name, periods in baseline.incidents.items():
        yield Finding(FindingCode.BASELINE_INCIDENT, Severity.NOTE, name, {"periods": periods}, size=INCIDENT_SIZE)


def apply_baseline(findings: Sequence[Finding], evidence: Evidence) -> list[Finding]:
    """Fail the drift that is unusual, and turn the rest into notes. An unfinished period's drift is all notes."""
    if evidence.baseline is None and not evidence.awaits_complete_period:
        return list(findings)
    adjusted = []
    for finding in findings:
        if finding.code.kind not in DRIFT_KINDS or finding.code in STANDING_NOTE_CODES or finding.requires_decision:
            adjusted.append(finding)
        elif evidence.baseline is None:
            if finding.code not in BASELINE_CODES:
                adjusted.append(_make_note(finding, "is_provisional"))
        elif judged := _judge_against_baseline(finding, evidence.baseline):
            adjusted.append(judged)
    return adjusted


def _check_auc(baseline: BaselineEvidence, evidence: Evidence) -> Finding:
    """Judge the period's AUC against that of train's own periods."""
    auc, usual_auc = baseline.auc, baseline.usual_auc
    values = {"auc": auc.value, "auc_high": auc.high, "usual_auc": usual_auc.value}
    if baseline.is_auc_unusual:
        return Finding(FindingCode.UNUSUAL_DRIFT, Severity.FAIL, baseline.top_feature, values, size=1.0)
    # The usual range already includes the sampling noise of a period, so it bounds the AUC itself, not its interval.
    is_suspect = auc.value > max(usual_auc.high, evidence.settings.max_auc) and auc.low > usual_auc.value
    if baseline.row_count >= MIN_CONCLUSIVE_ROWS or not (is_suspect and baseline.is_auc_comparable):
        return Finding(FindingCode.NO_DRIFT, Severity.PASS, values=values)
    values["is_grouped"] = bool(evidence.settings.group)
    return Finding(FindingCode.INSUFFICIENT_DATA, Severity.UNCERTAIN, values=values)


def _judge_against_baseline(finding: Finding, baseline: BaselineEvidence) -> Finding | None:
    """Return a finding of drift as a failure or as a note, or None if a finding of the baseline supersedes it."""
    if finding.code in BASELINE_CODES:
        return finding
    anomaly = baseline.anomalies.get(finding.feature or "")
    if finding.code.kind is FindingKind.JOINT:
        is_superseded = anomaly or (baseline.is_auc_unusual and finding.feature == baseline.top_feature)
        return None if is_superseded else _make_note(finding, "is_usual")
    if anomaly is None:
        return _make_note(finding, "is_usual")
    if anomaly.other_feature:
        # The feature's own shares are usual, and only a fault within a segment can still fail it.
        return finding if finding.code is FindingCode.STUCK_VALUE else _make_note(finding, "is_usual")
    return replace(finding, severity=Severity.FAIL, values={**finding.values, "baseline_ratio": anomaly.baseline_ratio})


def _make_note(finding: Finding, reason: str) -> Finding:
    """Return `finding` as a note, with the flag `reason` in its values."""
    return replace(finding, severity=Severity.NOTE, values={**finding.values, reason: True})
