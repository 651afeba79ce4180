"""Checks whether a column's share of nulls, of a value or of a range changed by more than the limit."""

from collections.abc import Iterator

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.inspection.column_shift import LimitStatus

SEVERITIES = {
    LimitStatus.EXCEEDED: Severity.FAIL,
    LimitStatus.UNCERTAIN: Severity.UNCERTAIN,
    LimitStatus.WITHIN: Severity.NOTE,
}


def check_columns(evidence: Evidence) -> Iterator[Finding]:
    """Yield one finding for each feature that changed, with the code of its leading change."""
    for feature, shift in evidence.column_shifts.items():
        yield Finding(shift.change.code, SEVERITIES[shift.status], feature, size=shift.size, change=shift.change)
