"""Checks what the other periods and the segments add to the comparison of the latest period."""

from collections.abc import Iterator

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.periods_evidence import EarlierAlert
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.tables import Harm, Verdict

NO_BASELINE_SIZE = 0.5
"""Ranks the note below rows that were left out, and above small changes."""


def check_periods(evidence: Evidence) -> Iterator[Finding]:
    """Yield findings on segments and earlier periods that alert, and on a missing period or baseline."""
    periods = evidence.periods
    time = evidence.settings.time
    if periods is None:
        return
    for segment, decision in periods.segment_decisions.items():
        yield from _check_segment(segment, decision, evidence.settings.by)
    for alert in periods.earlier_alerts:
        yield from _check_earlier_period(alert, evidence.settings.by)
    if evidence.awaits_complete_period:
        yield Finding(FindingCode.NO_COMPLETE_PERIOD, Severity.UNCERTAIN, time, size=1.0)
    elif time and evidence.baseline is None:
        yield Finding(FindingCode.NO_BASELINE, Severity.NOTE, time, size=NO_BASELINE_SIZE)


def _check_segment(segment: str, decision: Decision, by: str | None) -> Iterator[Finding]:
    """Yield a failure if the segment drifted, or a note if only the model is harmed in it."""
    # The whole period's own findings report a missing column or segment.
    if decision.cause.code.kind in (FindingKind.SCHEMA, FindingKind.FEED):
        return
    if decision.verdict is Verdict.DRIFTED:
        code, severity = FindingCode.SEGMENT_DRIFT, Severity.FAIL
    elif decision.harm is Harm.HARMFUL:
        code, severity = FindingCode.SEGMENT_HARM, Severity.NOTE
    else:
        return
    values = {"by": by, "segment": segment, "harm": decision.harm, "harm_reason": decision.harm_reason}
    yield Finding(code, severity, decision.top_feature, values, cause=decision.cause, requires_decision=True)


def _check_earlier_period(alert: EarlierAlert, by: str | None) -> Iterator[Finding]:
    """Yield a failure if the period drifted or leaked, or a note that requires a decision if it is only harmful."""
    decision = alert.decision
    causes = [decision.cause] if alert.segment is None else _check_segment(alert.segment, decision, by)
    is_failure = decision.verdict in (Verdict.DRIFTED, Verdict.LEAKED)
    values = {
        "period": alert.period,
        "segment": alert.segment,
        "verdict": decision.verdict,
        "harm": decision.harm,
        "harm_reason": decision.harm_reason,
    }
    for cause in causes:
        yield Finding(
            FindingCode.EARLIER_PERIOD_ALERT,
            Severity.FAIL if is_failure else Severity.NOTE,
            cause.feature,
            values,
            cause=cause,
            requires_decision=not is_failure,
        )
