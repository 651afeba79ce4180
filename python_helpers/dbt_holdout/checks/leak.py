"""Checks whether test shares more with train than chance or the design of the split explains."""

from collections.abc import Iterator

from dbt_holdout.checks.copies import check_copies
from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.leak_evidence import LeakEvidence
from dbt_holdout.checks.leak_limits import (
    MIN_DUPLICATES,
    exceeds_leak_tolerance,
    get_leak_severity,
)
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.settings import Settings
from dbt_holdout.inspection.entities import MIN_CHANGED_SHARE

MAX_GROUP_DUPLICATE_SHARE = 0.5
"""If more of train's rows have duplicates, a group's features are static or coarse, and need not change."""


def check_leaks(evidence: Evidence) -> Iterator[Finding]:
    """Yield findings on shared keys and groups, and on exact duplicates."""
    leaks, settings = evidence.leaks, evidence.settings
    if leaks is None:
        return
    overlap = leaks.overlap
    snapshot = _check_unchanged_snapshot(leaks, settings)
    if snapshot:
        yield snapshot
    else:
        yield from _check_declared_entities(leaks, settings)

    duplicates = check_copies(leaks, settings)
    if duplicates:
        yield duplicates
    if overlap.searched_train_share < 1:
        values = {"searched_train_share": overlap.searched_train_share}
        yield Finding(FindingCode.PARTIAL_LEAK_CHECK, Severity.NOTE, values=values)


def _check_declared_entities(leaks: LeakEvidence, settings: Settings) -> Iterator[Finding]:
    """Judge the values of `key` or `group` that are on both sides."""
    overlap, design = leaks.overlap, leaks.design
    # Two separate tables may each number their rows from 1, so there a shared group says more than a shared key.
    is_by_key = bool(overlap.shared_key_count) and (design.shares_relation or not overlap.shared_group_count)
    shared_count = overlap.shared_key_count if is_by_key else overlap.shared_group_count
    if not shared_count:
        return
    columns = settings.key if is_by_key else settings.group
    share = shared_count / overlap.test.row_count
    values = {"columns": columns, "shared_count": shared_count, "test_row_count": overlap.test.row_count}

    is_split_by_row = design.shares_relation or (
        design.covers_same_period and not is_by_key and not design.has_snapshots
    )
    if is_split_by_row and not design.is_divided_by_time:
        code, severity = FindingCode.SHARED_ENTITIES, Severity.FAIL
    elif design.has_snapshots or design.is_divided_by_time:
        code, severity = FindingCode.RECURRING_ENTITIES, Severity.NOTE
    elif is_by_key:
        return
    elif exceeds_leak_tolerance(share, settings):
        # Nothing shows whether the tables are two periods, or one table that was split by row.
        code, severity = FindingCode.AMBIGUOUS_SHARED_GROUPS, Severity.UNCERTAIN
    else:
        code, severity = FindingCode.RECURRING_ENTITIES, Severity.NOTE
    yield Finding(code, severity, ", ".join(columns), values, share)


def _check_unchanged_snapshot(leaks: LeakEvidence, settings: Settings) -> Finding | None:
    """Judge a test side that is dated later than train, but in which the shared entities did not change."""
    overlap, design = leaks.overlap, leaks.design
    if not design.is_divided_by_time or design.has_snapshots or overlap.unchanged_count < MIN_DUPLICATES:
        return None
    shared_count = overlap.shared_key_count if settings.key else overlap.shared_group_count
    if shared_count - overlap.unchanged_count >= MIN_CHANGED_SHARE * shared_count:
        return None
    # A group whose train rows repeat each other is bound to repeat them in test.
    if not settings.key and overlap.train.duplicate_share > MAX_GROUP_DUPLICATE_SHARE:
        return None
    columns = settings.key or settings.group
    share = overlap.unchanged_count / overlap.test.row_count
    values = {"columns": columns, "copied_count": overlap.unchanged_count, "test_row_count": overlap.test.row_count}
    severity = get_leak_severity(share, settings)
    return Finding(FindingCode.UNCHANGED_SNAPSHOT, severity, ", ".join(columns), values, share)
