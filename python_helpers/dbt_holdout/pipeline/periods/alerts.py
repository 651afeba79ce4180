"""Follows alerts across periods: when a problem began, and which periods no build has reported yet."""

from collections.abc import Sequence
from datetime import date

from dbt_holdout.checks.periods_evidence import EarlierAlert, PeriodsEvidence
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.tables import Harm, Period, PeriodStatus, Verdict
from dbt_holdout.pipeline.periods.period_comparison import PeriodResult

NULL_CODES = (FindingCode.NULL_SHARE_INCREASE, FindingCode.NULL_SHARE_DECREASE)
SEGMENT_CODES = (FindingCode.SEGMENT_DRIFT, FindingCode.SEGMENT_HARM)

type ProblemKey = tuple[FindingCode | FindingKind, str | None]


def find_alert_start(decision: Decision, results: Sequence[PeriodResult], evidence: PeriodsEvidence) -> date | None:
    """Return the first period of the unbroken run of the problem that `decision` names, or None if it names none."""
    cause, last_period, segment = decision.cause, evidence.latest_period, None
    if cause.code is FindingCode.MISSING_TIME or not _is_alert(decision):
        return None
    if cause.code.kind is FindingKind.FEED or cause.code is FindingCode.EARLIER_PERIOD_ALERT:
        last_period = date.fromisoformat(cause.values["period"]) if cause.values.get("period") else None
    if cause.code is FindingCode.EARLIER_PERIOD_ALERT and cause.cause:
        cause = cause.cause
    if cause.code in SEGMENT_CODES and cause.cause:
        segment, cause = cause.values["segment"], cause.cause
    if last_period is None:
        return None

    # A decision's failures do not say which value of `by` has vanished.
    absent_value = cause.values["segment"] if cause.code is FindingCode.MISSING_SEGMENT else None
    absent_periods = {shortfall.period for shortfall in evidence.feed.shortfalls if shortfall.segment == absent_value}
    start = last_period
    for result in reversed(results):
        row = result.row
        if row.segment != segment or row.period is None or row.period >= last_period:
            continue
        is_other_value = absent_value is not None and row.period not in absent_periods
        if result.decision and _has_problem(result.decision, cause) and not is_other_value:
            start = row.period
        elif row.status is PeriodStatus.COMPLETE:
            break
    return start


def find_earlier_alerts(
    results: Sequence[PeriodResult], previous_rows: Sequence[Period], evidence: PeriodsEvidence
) -> list[EarlierAlert]:
    """Return the last alert of each problem in the periods that were completed since the previous build.

    The first build has none, and a problem that the summary reports anyway is left out.
    """
    if not previous_rows:
        return []
    previous = {(row.period, row.segment): (row.rows, row.verdict) for row in previous_rows}
    compared_periods = [row.period for row in previous_rows if row.period and row.status is PeriodStatus.COMPLETE]
    last_compared_period = max(compared_periods, default=date.min)
    current_periods = {evidence.latest_period, *(shortfall.period for shortfall in evidence.feed.current_shortfalls)}

    reported: set[tuple[str | None, ProblemKey | None]] = set()
    alerts = []
    for result in reversed(results):
        row, decision = result.row, result.decision
        if row.period is None or decision is None or not _is_alert(decision):
            continue
        keys: list[ProblemKey | None] = [_make_key(*failure) for failure in decision.failures]
        # A period that is only harmful has no failure to tell it from another.
        problems = {(row.segment, key) for key in keys or [None]}
        is_current = row.period in current_periods or decision.cause.code is FindingCode.MISSED_PERIOD
        is_unchanged = previous.get((row.period, row.segment)) == (row.rows, row.verdict)
        was_seen = row.period <= last_compared_period or is_unchanged
        if not (is_current or was_seen or problems <= reported):
            alerts.append(EarlierAlert(row.period, row.segment, decision))
        reported |= problems
    # All rows come before the segments, and so rank first.
    return sorted(alerts, key=lambda alert: alert.segment is not None)


def _is_alert(decision: Decision) -> bool:
    """Return whether `decision` is drifted, leaked or harmful."""
    return decision.verdict in (Verdict.DRIFTED, Verdict.LEAKED) or decision.harm is Harm.HARMFUL


def _has_problem(decision: Decision, cause: Finding) -> bool:
    """Return whether a period's `decision` has the failure `cause` or, if that is no failure, is harmful too."""
    if not cause.is_failure:
        return decision.harm is Harm.HARMFUL
    return _make_key(cause.code, cause.feature) in {_make_key(*failure) for failure in decision.failures}


def _make_key(code: FindingCode, feature: str | None) -> ProblemKey:
    """Return what identifies a problem across periods, in each of which another code may describe it best."""
    if code.kind in (FindingKind.JOINT, FindingKind.LEAK):
        return code.kind, None
    if code.kind is FindingKind.COLUMN and code not in NULL_CODES:
        return code.kind, feature
    return code, feature
