"""Records the feed's failures in the rows of `holdout_periods`, with the state that the next build needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from dbt_holdout.checks.feed import make_outage_finding, make_shortfall_finding
from dbt_holdout.checks.periods_evidence import FeedEvidence, Outage
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.tables import Period, PeriodStatus, Tables, Verdict
from dbt_holdout.pipeline.periods.calendar import EPOCH, compute_end_day, convert_to_date
from dbt_holdout.pipeline.periods.period_comparison import PeriodResult
from dbt_holdout.pipeline.periods.schedule import MAX_PERIODS
from dbt_holdout.pipeline.train_model import compute_fingerprint

LIVE_MARKER = "+live-"
"""Follows the first row's fingerprint once a build has seen the feed up to date."""


def add_feed_results(results: Sequence[PeriodResult], feed: FeedEvidence, settings: Settings) -> list[PeriodResult]:
    """Return `results` with each period's failures of the feed, a row for each missed period, and the live marker."""
    failures = defaultdict(list)
    for shortfall in feed.shortfalls:
        finding = make_shortfall_finding(shortfall, settings)
        if finding.is_failure:
            for segment in {None, shortfall.segment}:
                failures[shortfall.period, segment].append(finding)
    results = [_add_failures(result, failures[result.row.period, result.row.segment]) for result in results]

    if feed.outage:
        results += _list_missed_periods(feed.outage, settings)
        results = _merge_periods(results)
    if feed.is_live and results:
        row = results[0].row
        row = replace(row, fingerprint=(row.fingerprint or "") + _build_live_marker(settings))
        results[0] = replace(results[0], row=row)
    return results


def was_feed_live(previous_rows: Sequence[Period], settings: Settings) -> bool:
    """Return whether an earlier build saw the feed up to date, with test's rows selected as they now are."""
    marker = _build_live_marker(settings)
    return any((row.fingerprint or "").endswith(marker) for row in previous_rows)


def remove_live_marker(tables: Tables | None) -> Tables | None:
    """Return the previous build's `tables` with the fingerprints that the period cache wrote."""
    if tables is None:
        return None
    rows = [
        replace(row, fingerprint=(row.fingerprint or "").partition(LIVE_MARKER)[0] or None) for row in tables.periods
    ]
    return replace(tables, periods=rows)


def _build_live_marker(settings: Settings) -> str:
    """Build a marker that is specific to the settings that define the feed."""
    return LIVE_MARKER + compute_fingerprint(settings.time, settings.every, settings.test_where)


def _add_failures(result: PeriodResult, failures: Sequence[Finding]) -> PeriodResult:
    """Return `result` with `failures` in its decision. They lead it, unless the period has a failure of its own."""
    if not failures:
        return result
    cause = failures[0]
    decision = result.decision or Decision(Verdict.DRIFTED, cause, cause)
    if not decision.failures:
        decision = replace(
            decision, verdict=Verdict.DRIFTED, cause=cause, advice=cause, note=None, top_feature=cause.feature
        )
    added_failures = dict.fromkeys((finding.code, finding.feature) for finding in failures)
    decision = replace(decision, failures=(*decision.failures, *added_failures))
    # The decision now depends on other periods, which the fingerprint does not cover.
    return replace(result, row=replace(result.row, fingerprint=None)).with_decision(decision)


def _list_missed_periods(outage: Outage, settings: Settings) -> list[PeriodResult]:
    """Return an empty, failing row for each period of `outage`."""
    results = []
    start_day = (outage.first_period - EPOCH).days
    for period_count in range(1, min(outage.period_count, MAX_PERIODS) + 1):
        row = Period(convert_to_date(start_day), None, 0, PeriodStatus.EMPTY, Verdict.INCONCLUSIVE, message="")
        finding = make_outage_finding(replace(outage, period_count=period_count), settings)
        results.append(_add_failures(PeriodResult(row), [finding]))
        start_day = compute_end_day(start_day, settings.every)
    return results


def _merge_periods(results: Sequence[PeriodResult]) -> list[PeriodResult]:
    """Order `results` by segment, with all rows first, and then by time."""
    whole_periods = [result for result in results if result.row.segment is None]
    whole_periods.sort(key=lambda result: result.row.period or EPOCH)
    return whole_periods + [result for result in results if result.row.segment is not None]
