"""Checks whether rows keep arriving as they should."""

from collections.abc import Iterator
from dataclasses import replace

from scipy.stats import hypergeom

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.periods_evidence import Outage, RowShortfall, TimeCounts
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.settings import Settings

MIN_LOST_SHARE = 0.02
"""A smaller rise in the share of rows with no usable time is immaterial, as it is for any column's nulls."""
MIN_LOST_PERIOD_SHARE = 0.5
"""In a long test side, a smaller share matters too if it amounts to this much of one period's rows."""
MIN_LOST_RATIO = 2
"""That amount must also be this multiple of what train's share implies."""
MIN_LOST_ROWS = 10
"""Fewer rows are strays, however small test is."""
MAX_P_VALUE = 0.001


def check_feed(evidence: Evidence) -> Iterator[Finding]:
    """Yield findings on missing rows, segments and periods, and on rows with no usable time."""
    periods, settings = evidence.periods, evidence.settings
    if periods is None:
        return
    feed = periods.feed
    if feed.outage:
        yield make_outage_finding(feed.outage, settings)
    elif feed.stale_period:
        values = {"last_period": feed.stale_period, "every": settings.every}
        yield Finding(FindingCode.STALE_DATA, Severity.NOTE, settings.time, values, requires_decision=True)
    for shortfall in feed.current_shortfalls:
        yield make_shortfall_finding(shortfall, settings)
    if feed.smaller_opening:
        finding = make_shortfall_finding(feed.smaller_opening, settings)
        yield replace(finding, severity=Severity.NOTE, requires_decision=True)
    if periods.stale_period_count and not any(shortfall.segment is None for shortfall in feed.current_shortfalls):
        values = {"latest_period": periods.latest_period, "period_count": periods.stale_period_count}
        yield Finding(FindingCode.STALE_PERIODS, Severity.UNCERTAIN, settings.time, values, size=1.0)
    if feed.time_counts:
        yield from _check_undated_rows(feed.time_counts, settings.time)
        yield from _check_future_rows(feed.time_counts, settings.time)


def make_shortfall_finding(shortfall: RowShortfall, settings: Settings) -> Finding:
    """Return the failure for a period that lacks rows, or for a value of `by` that has vanished."""
    values = {**vars(shortfall), "every": settings.every}
    if shortfall.segment is None:
        size = 1 - shortfall.row_count / shortfall.expected_row_count
        return Finding(FindingCode.ROW_COUNT_DROP, Severity.FAIL, None, values, size=size)
    # A split by `group` keeps a group's rows on one side, so a value that few groups hold can be absent by chance.
    severity = Severity.NOTE if settings.group and not settings.time else Severity.FAIL
    return Finding(FindingCode.MISSING_SEGMENT, severity, settings.by, values, size=1.0)


def make_outage_finding(outage: Outage, settings: Settings) -> Finding:
    """Return the failure for a feed that has stopped."""
    values = {"period": outage.first_period, "period_count": outage.period_count, "every": settings.every}
    return Finding(FindingCode.MISSED_PERIOD, Severity.FAIL, None, values, size=1.0)


def _check_undated_rows(counts: TimeCounts, time: str | None) -> Iterator[Finding]:
    """Yield a failure if materially more rows have no time than train implies, and else a note that counts them."""
    undated_count, row_count = counts.test_undated_count, counts.test_row_count
    all_undated_count = undated_count + counts.train_undated_count
    all_row_count = row_count + counts.train_row_count
    if counts.is_cut_by_time:
        # The filter puts every null in test and every early placeholder in train, whenever the row arrived.
        undated_count, row_count = all_undated_count, all_row_count
        train_share, p_value = None, 0.0
    else:
        train_share = counts.train_undated_count / counts.train_row_count
        p_value = hypergeom.sf(undated_count - 1, all_row_count, all_undated_count, row_count)
    if not undated_count:
        return

    expected_count = (train_share or 0) * row_count
    lost_count = undated_count - expected_count
    is_significant = lost_count >= MIN_LOST_ROWS and p_value < MAX_P_VALUE
    is_large_share = lost_count >= MIN_LOST_SHARE * row_count
    fills_period = lost_count >= max(MIN_LOST_PERIOD_SHARE * counts.period_row_count, MIN_LOST_RATIO * expected_count)
    is_failure = is_significant and (is_large_share or (fills_period and not counts.is_cut_by_time))
    share = undated_count / row_count
    yield Finding(
        FindingCode.MISSING_TIME,
        Severity.FAIL if is_failure else Severity.NOTE,
        time,
        {"row_count": undated_count, "share": share, "train_share": train_share},
        size=1.0 if is_failure else share,
        requires_decision=bool(is_significant and fills_period and not is_failure),
    )


def _check_future_rows(counts: TimeCounts, time: str | None) -> Iterator[Finding]:
    """Yield a note on the rows that are dated after today. If they are many, it requires a decision."""
    if row_count := counts.test_future_count:
        share = row_count / counts.test_row_count
        is_material = row_count >= MIN_LOST_ROWS and share >= MIN_LOST_SHARE
        values = {"row_count": row_count}
        yield Finding(FindingCode.FUTURE_TIME, Severity.NOTE, time, values, size=share, requires_decision=is_material)
