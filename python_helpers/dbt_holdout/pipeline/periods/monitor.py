"""Schedules and summarises the periods and segments of a comparison with `time` or `by`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from dbt_holdout.checks.baseline_evidence import BaselineEvidence
from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.periods_evidence import FeedEvidence, PeriodsEvidence
from dbt_holdout.checks.registry import run_checks
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.dates import find_placeholder_days
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.tables import PeriodStatus
from dbt_holdout.pipeline.context import Context
from dbt_holdout.pipeline.fitted_batch import BatchInfo
from dbt_holdout.pipeline.periods.alerts import find_alert_start, find_earlier_alerts
from dbt_holdout.pipeline.periods.feed_measurement import FeedCounts, measure_feed
from dbt_holdout.pipeline.periods.feed_rows import add_feed_results, remove_live_marker, was_feed_live
from dbt_holdout.pipeline.periods.period_comparison import PeriodResult
from dbt_holdout.pipeline.periods.period_loop import PeriodLoop
from dbt_holdout.pipeline.periods.schedule import SliceKey, schedule_slices
from dbt_holdout.pipeline.reference import Reference
from dbt_holdout.pipeline.verdict import decide_verdict, prioritize_findings
from dbt_holdout.sources.filters import find_filter_columns
from dbt_holdout.sources.periods import TIME_COLUMN, add_period_expressions, fetch_day_counts, restrict_to_slices
from dbt_holdout.sources.query import SideQuery
from dbt_holdout.sources.sampling import make_empty_side_error

STALE_PERIOD_COUNT = 3
"""This many small periods in a row are more than a weekend."""


@dataclass(frozen=True)
class MonitoringResult:
    """Every period and segment, and what the full comparison of the latest complete period needs.

    Attributes
    ----------
    comparisons
        Every period and segment, before the feed's failures are added.
    latest
        The latest complete period of all rows, if there is one.
    latest_query
        Its rows or, if there is none, all of test.
    identifiers
        The identifier columns, if `time` is set and a period has settled them.
    """

    settings: Settings
    comparisons: list[PeriodResult]
    evidence: PeriodsEvidence
    latest: PeriodResult | None
    latest_query: SideQuery
    identifiers: Mapping[str, IdentifierKind] | None

    @cached_property
    def results(self) -> list[PeriodResult]:
        """Every period and segment, with the feed's failures."""
        return add_feed_results(self.comparisons, self.evidence.feed, self.settings)

    @property
    def latest_baseline(self) -> BaselineEvidence | None:
        """The latest period measured against train's own periods."""
        return self.latest.baseline if self.latest else None

    def adopt_latest_decision(self, evidence: Evidence) -> MonitoringResult:
        """Correct the latest period's row if `evidence`, from its larger sample, gives another verdict or harm."""
        if self.latest is None:
            return self
        # The row describes the period alone, and each segment has a row of its own.
        evidence = replace(evidence, periods=None)
        decision = decide_verdict(prioritize_findings(run_checks(evidence), evidence), evidence)
        if (decision.verdict, decision.harm) == (self.latest.row.verdict, self.latest.row.harm):
            return self
        # Without a fingerprint the next build recomputes the period, and so gives what a full refresh gives.
        latest = replace(self.latest, row=replace(self.latest.row, fingerprint=None)).with_decision(decision)
        comparisons = [latest if result is self.latest else result for result in self.comparisons]
        return replace(self, comparisons=comparisons, latest=latest)

    def find_alert_start(self, decision: Decision) -> date | None:
        """Return the first period of the unbroken run of the problem that `decision` names."""
        return find_alert_start(decision, self.results, self.evidence)


def monitor_periods(reference: Reference, query: SideQuery, info: BatchInfo, context: Context) -> MonitoringResult:
    """Compare each complete period and segment of `query` with `reference`.

    Raises
    ------
    ComparisonError
        If test has no rows, no `time` column, or too many periods.
    """
    settings = reference.settings
    assert reference.day_counts is not None
    query = add_period_expressions(query, reference.segments)
    if settings.time and TIME_COLUMN not in query.extra_expressions:
        raise ComparisonError(f"time is {settings.time}, but test has no such column. Set time to a column of test.")
    day_counts = fetch_day_counts(query, sorted(reference.day_counts["value"].dropna().unique()))
    if day_counts.empty:
        raise make_empty_side_error(query)
    placeholder_days = find_placeholder_days(np.r_[reference.day_counts["day"], day_counts["day"]])
    day_counts = _mask_days(day_counts, placeholder_days)
    train_day_counts = _mask_days(reference.day_counts, placeholder_days)
    now = context.clock()
    slices = schedule_slices(
        day_counts, train_day_counts, settings.every if settings.time else None, reference.segments, now
    )
    previous_rows = context.cached_tables.periods if context.cached_tables else []
    context = replace(context, cached_tables=remove_live_marker(context.cached_tables))

    complete_slices = [scheduled for scheduled in slices if scheduled.status is PeriodStatus.COMPLETE]
    whole_periods = [scheduled.rows for scheduled in complete_slices if scheduled.rows.segment is None]
    compared: dict[SliceKey, PeriodResult] = {}
    identifiers = None
    if whole_periods:
        loop = PeriodLoop.start(reference, query, info, context, complete_slices, placeholder_days)
        compared = loop.compare_slices(complete_slices)
        identifiers = loop.plan.layout.identifiers if settings.time else None

    results = [compared.get(scheduled.key, PeriodResult(scheduled.make_row())) for scheduled in slices]
    latest = next((result for result in reversed(results) if result.decision and result.row.segment is None), None)
    filter_columns = find_filter_columns(settings.train_where, settings.test_where, query.engine.dialect)
    counts = FeedCounts(train_day_counts, day_counts, filter_columns if info.shares_relation else None)
    feed = measure_feed(counts, slices, settings, now, was_feed_live(previous_rows, settings))
    evidence = _summarize(results, latest, feed)
    alerts = find_earlier_alerts(add_feed_results(results, feed, settings), previous_rows, evidence)
    evidence = replace(evidence, earlier_alerts=alerts)
    latest_query = restrict_to_slices(query, whole_periods[-1:]) if whole_periods else query
    return MonitoringResult(settings, results, evidence, latest, latest_query, identifiers)


def _mask_days(day_counts: pd.DataFrame, placeholder_days: np.ndarray) -> pd.DataFrame:
    """Return `day_counts` with NaN in place of `placeholder_days`."""
    days = day_counts["day"]
    return day_counts.assign(day=days.mask(days.isin(placeholder_days)))


def _summarize(results: Sequence[PeriodResult], latest: PeriodResult | None, feed: FeedEvidence) -> PeriodsEvidence:
    """Collect what the other periods and the segments add to the latest period's evidence."""
    if latest is None:
        return PeriodsEvidence(None, 0, {}, feed)
    whole_periods = [result for result in results if result.row.segment is None]
    later_statuses = [result.row.status for result in whole_periods[whole_periods.index(latest) + 1 :]]
    is_stale = later_statuses[:STALE_PERIOD_COUNT] == [PeriodStatus.TOO_SMALL] * STALE_PERIOD_COUNT
    segment_decisions = {
        result.row.segment: result.decision
        for result in results
        if result.decision and result.row.segment is not None and result.row.period == latest.row.period
    }
    return PeriodsEvidence(latest.row.period, len(later_statuses) if is_stale else 0, segment_decisions, feed)
