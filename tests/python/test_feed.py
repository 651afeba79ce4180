"""The feed: missing rows, segments, times and periods, and alerts across builds."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from dbt_holdout.api.session import RunOptions, open_session
from dbt_holdout.checks.feed import check_feed
from dbt_holdout.checks.periods_evidence import FeedEvidence, PeriodsEvidence
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.tables import Period, PeriodStatus, Verdict
from dbt_holdout.output.messages.findings import advise_on_finding, describe_finding
from dbt_holdout.output.result_tables import build_tables
from dbt_holdout.pipeline.comparison import run_comparison
from dbt_holdout.pipeline.periods.alerts import find_alert_start
from dbt_holdout.pipeline.periods.feed_measurement import FeedCounts, measure_feed
from dbt_holdout.pipeline.periods.period_comparison import PeriodResult
from dbt_holdout.pipeline.periods.schedule import schedule_slices
from dbt_project import Project

DAYS = pd.date_range("2023-01-01", "2024-06-30")
CUTOFF = "2024-03-01"
IS_WORKING_DAY = DAYS.day_of_week < 5


def make_counts(rates, value=None, days=DAYS, seed=0):
    """Return what `fetch_day_counts` gives for Poisson arrivals at the daily `rates`."""
    seconds = days.as_unit("s").asi8.astype(float)
    row_counts = np.random.default_rng(seed).poisson(np.broadcast_to(rates, len(days)))
    columns = {"day": seconds // SECONDS_PER_DAY, "first_time": seconds, "last_time": seconds, "row_count": row_counts}
    return pd.DataFrame(columns, days).assign(segment=None, value=value, checksum=0).query("row_count > 0")


def make_undated_counts(row_count, day):
    """Return the counts of rows with no time, which are on the side that has `day`."""
    return make_counts(1000, days=pd.DatetimeIndex([day])).assign(day=np.nan, row_count=row_count)


def measure_counts(counts, every="month", *, cutoff=CUTOFF, now="2024-07-01", filters=None, was_live=False):
    """Return the feed's evidence, its findings by code, and the scheduled periods."""
    settings = Settings.from_mapping({"time": "day", "every": every})
    train, test = counts[counts.index < cutoff], counts[counts.index >= cutoff]
    seconds = pd.Timestamp(now).timestamp()
    slices = schedule_slices(test, train, every, [], seconds)
    feed = measure_feed(FeedCounts(train, test, filters), slices, settings, seconds, was_live)
    periods = PeriodsEvidence(None, 0, {}, feed)
    findings = list(check_feed(SimpleNamespace(periods=periods, settings=settings)))
    for finding in findings:
        assert describe_finding(finding)
        assert not advise_on_finding(finding).startswith("Nothing")
    return feed, {finding.code: finding for finding in findings}, slices


def build(table, now, cached_tables=None, **settings):
    """Compare the sides of `table` at the time `now`, and return the result and its tables."""
    with open_session(RunOptions(n_jobs=1, verbose=False)) as session:
        source = session.engine.register_source("train", table)
        context = replace(session.context, cached_tables=cached_tables, clock=pd.Timestamp(now).timestamp)
        settings = Settings.from_mapping({"time": "day", "folds": 2, **settings})
        result = run_comparison(session.engine, settings, source, replace(source, name="test"), context)
        return result, build_tables(result, {})


def make_table(first_day, last_day, rows_per_day):
    days = pd.date_range(first_day, last_day).repeat(rows_per_day)
    return pd.DataFrame({"id": range(len(days)), "day": days, "x": np.random.default_rng(0).normal(size=len(days))})


USUAL_RATES = {
    "sparse": 2,
    "weekdays": np.where(IS_WORKING_DAY, 300, 0),
    "season": np.where(DAYS.month.isin([5, 6]), 40, 300),
    "growth": 10 * 1.008 ** np.arange(len(DAYS)),
    "decline": 1e7 * 0.985 ** np.arange(len(DAYS)),
    "month_start_spike": np.where(DAYS.day == 1, 9000, 100),
    "snapshots": np.where(DAYS.is_month_end, 5000, 0),
}


@pytest.mark.parametrize("every", ["day", "week", "month"])
@pytest.mark.parametrize("pattern", USUAL_RATES)
def test_a_pattern_that_train_shows_is_no_drop(pattern, every):
    counts = make_counts(USUAL_RATES[pattern])
    feed, _, _ = measure_counts(counts[counts.index < "2024-06-12"], every, cutoff="2024-03-20", filters={"day"})
    assert feed.shortfalls == []


@pytest.mark.parametrize(("every", "period_count"), [("day", 43), ("week", 8), ("month", 2)])
def test_a_lasting_drop_fails_every_period_with_both_counts(every, period_count):
    rates = np.where(IS_WORKING_DAY, 300, 0) * np.where(DAYS >= "2024-05-01", 0.1, 1)
    feed, findings, _ = measure_counts(make_counts(rates), every)
    assert len(feed.shortfalls) in (period_count, period_count + (every == "week"))
    finding = findings["row_count_drop"]
    assert finding.is_failure
    assert finding.values["row_count"] / finding.values["expected_row_count"] == pytest.approx(0.1, abs=0.05)


def test_a_drop_that_has_ended_stays_in_its_own_period():
    feed, findings, _ = measure_counts(make_counts(np.where((DAYS.year == 2024) & (DAYS.month == 4), 0, 100)))
    assert [(shortfall.period, shortfall.row_count) for shortfall in feed.shortfalls] == [(date(2024, 4, 1), 0)]
    assert findings == {}


def test_a_smaller_test_side_fails_only_if_it_continues_the_same_relation():
    counts = make_counts(np.where(DAYS >= CUTOFF, 20, 200))
    assert measure_counts(counts)[1] == {}
    assert measure_counts(counts, filters={"day", "country"})[1] == {}
    assert measure_counts(counts, filters={"day"})[1]["row_count_drop"].is_failure
    note = measure_counts(counts[counts.index < "2024-04-01"])[1]["row_count_drop"]
    assert (note.severity, note.requires_decision) == ("note", True)


def test_a_last_day_that_ends_early_is_no_drop():
    counts = make_counts(np.where(DAYS[-1] == DAYS, 100, 1000))
    hours = np.where(counts.index == DAYS[-1], 2, 23.9)
    assert measure_counts(counts.assign(last_time=counts.last_time + 3600 * hours), "day")[1] == {}
    assert "row_count_drop" in measure_counts(counts.assign(last_time=counts.last_time + 3600 * 23.9), "day")[1]


@pytest.mark.parametrize("every", ["day", "month"])
def test_only_a_segment_that_has_vanished_fails_however_small(every):
    segment_rates = {
        "large": 200,
        "vanished": np.where(DAYS < "2024-05-20", 0.7, 0),
        "sparse": 0.05,
        "weekdays": np.where(IS_WORKING_DAY, 50, 0),
        "seasonal": np.where(DAYS.month.isin([4, 5, 6]), 0, 50),
        "closed_in_train": np.where(DAYS < "2023-10-01", 50, 0),
    }
    counts = pd.concat(make_counts(rates, name, seed=len(name)) for name, rates in segment_rates.items())
    feed, findings, _ = measure_counts(counts, every)
    assert {shortfall.segment for shortfall in feed.shortfalls} == {"vanished"}
    assert (findings["missing_segment"].severity, findings["missing_segment"].values["row_count"]) == ("fail", 0)


@pytest.mark.parametrize(
    ("train_count", "test_count", "severity"), [(0, 5, "note"), (0, 500, "fail"), (4200, 1250, "note")]
)
def test_rows_with_no_time_fail_if_they_are_materially_more_than_in_train(train_count, test_count, severity):
    undated = [make_undated_counts(train_count, "2023-01-01"), make_undated_counts(test_count, CUTOFF)]
    finding = measure_counts(pd.concat([make_counts(100), *undated]))[1]["missing_time"]
    assert (finding.severity, finding.values["row_count"]) == (severity, test_count)


def test_placeholders_that_the_filter_puts_in_train_count_too():
    counts = pd.concat([make_counts(100), make_undated_counts(3000, "1970-01-01")])
    assert measure_counts(counts, filters={"day"})[1]["missing_time"].is_failure
    assert measure_counts(counts)[1] == {}


@pytest.mark.parametrize("future_day", ["2024-11-25", "2060-01-01"])
def test_future_rows_are_counted_and_change_nothing_else(future_day):
    future = make_counts(70, days=pd.DatetimeIndex([future_day]))
    _, findings, slices = measure_counts(pd.concat([make_counts(100), future]), now="2024-11-10")
    assert [scheduled.status for scheduled in slices] == ["complete"] * 4 + ["unfinished"]
    assert set(findings) == {"future_time", "stale_data"}
    assert findings["future_time"].values == {"row_count": future.row_count.sum()}


def test_the_current_period_is_unfinished_unless_it_is_a_snapshot():
    assert measure_counts(make_counts(100), now="2024-06-30")[2][-1].status == "unfinished"
    assert measure_counts(make_counts(100 * DAYS.is_month_start), now="2024-06-02")[2][-1].status == "complete"


@pytest.mark.parametrize(
    ("now", "was_live", "codes", "is_live"),
    [
        ("2024-07-01 06:00", False, set(), True),
        ("2024-07-01 06:00", True, set(), True),
        ("2024-07-02 06:00", False, set(), False),
        ("2024-07-02 06:00", True, {"missed_period"}, True),
        ("2024-07-15", False, {"stale_data"}, False),
    ],
)
def test_a_weekday_feed_that_ends_on_friday_fails_only_if_it_was_live_and_misses_monday(now, was_live, codes, is_live):
    feed, findings, _ = measure_counts(make_counts(100 * IS_WORKING_DAY), "day", now=now, was_live=was_live)
    assert (set(findings), feed.is_live) == (codes, is_live)


def test_a_missed_period_fails_every_build_until_rows_come_again():
    table = make_table("2024-01-01", "2024-01-28", 20)
    settings = {"train_where": "day < '2024-01-15'", "every": "week"}
    stopped = table[table.day < "2024-01-22"]
    _, tables = build(stopped, "2024-01-22 06:00", **settings)
    for now, period_count in [("2024-01-29", 1), ("2024-02-27", 5)]:
        result, tables = build(stopped, now, tables, **settings)
        cause = result.decision.cause
        assert (cause.code, cause.severity, cause.values["period_count"]) == ("missed_period", "fail", period_count)
        assert [row.verdict for row in tables.periods[1:]] == ["drifted"] * period_count
        assert result.monitoring.find_alert_start(result.decision) == date(2024, 1, 22)
    result, _ = build(table, "2024-01-29", tables, **settings)
    assert result.decision.failures == ()


def test_a_value_that_is_too_small_for_a_segment_fails_its_period_when_it_vanishes():
    table = make_table("2024-01-01", "2024-03-31", 8)
    table["shop"] = np.where((table.id % 8 == 0) & (table.day < "2024-03-01"), "kiosk", "mall")
    result, tables = build(table, "2024-04-01", train_where="day < '2024-03-01'", by="shop", exclude="shop")
    assert result.decision.failures == (("missing_segment", "shop"),)
    assert result.decision.cause.values["segment"] == "kiosk"
    assert tables.periods[0].verdict == "drifted"


def test_a_test_side_with_no_time_at_all_fails():
    table = make_table("2024-01-01", "2024-01-31", 20)
    result, _ = build(table.assign(day=table.day.mask(table.id > 400)), "2024-02-01", train_where="day < '2024-02-01'")
    assert result.decision.failures == (("missing_time", "day"),)


def test_since_follows_only_the_problem_that_the_message_names():
    def make_result(month, segment, *failures):
        findings = [Finding(FindingCode(code), Severity.FAIL, feature) for code, feature in failures]
        keys = tuple((finding.code, finding.feature) for finding in findings)
        row = Period(date(2024, month, 1), segment, 100, PeriodStatus.COMPLETE, Verdict.DRIFTED, "")
        return PeriodResult(row, decision=Decision(Verdict.DRIFTED, findings[0], findings[0], failures=keys))

    nulls, shift = ("null_share_increase", "x"), ("location_shift", "x")
    results = [make_result(1, None, nulls), make_result(2, None, shift), make_result(3, None, shift, nulls)]
    results += [make_result(4, None, nulls), *(make_result(month, "a", nulls) for month in (2, 3, 4))]
    decision = results[3].decision
    evidence = PeriodsEvidence(date(2024, 4, 1), 0, {}, FeedEvidence())
    assert find_alert_start(decision, results, evidence) == date(2024, 3, 1)
    in_segment = Finding(FindingCode.SEGMENT_DRIFT, Severity.FAIL, "x", {"segment": "a"}, cause=decision.cause)
    assert find_alert_start(replace(decision, cause=in_segment), results, evidence) == date(2024, 2, 1)


@pytest.mark.parametrize(("fault", "expected"), [("labels", ("same", "harmful")), ("copies", ("leaked", "unknown"))])
def test_an_earlier_period_keeps_its_harm_and_its_leak_in_the_next_summary(fault, expected):
    table = make_table("2024-01-02", "2024-01-06", 700)
    noise, detail = np.random.default_rng(1).normal(size=(2, len(table)))
    table = table.assign(detail=detail, y=3 * table.x + noise, predicted=3 * table.x)
    is_faulty = table.day == "2024-01-05"
    if fault == "labels":
        table.loc[is_faulty, "y"] = table.y[is_faulty].to_numpy()[::-1]
    else:
        columns = ["x", "detail", "y", "predicted"]
        table.loc[is_faulty, columns] = table.loc[table.day == "2024-01-02", columns].to_numpy()
    settings = {"train_where": "day < '2024-01-04'", "every": "day", "target": "y", "prediction": "predicted"}
    _, tables = build(table[table.day < "2024-01-05"], "2024-01-05", key="id", **settings)
    result, tables = build(table, "2024-01-07", tables, key="id", **settings)
    [summary] = tables.summary
    assert (summary.verdict, summary.harm, summary.since) == (*expected, date(2024, 1, 5))
    assert result.decision.advice.code == "earlier_period_alert"
    assert not summary.action.startswith("Nothing")


def test_two_bad_days_between_builds_fail_the_next_build(tmp_path):
    table = make_table("2024-01-02", "2024-01-07", 200)
    table["x"] = table.x.mask(table.day.between("2024-01-05", "2024-01-06"))
    project = Project(tmp_path)
    path = project.path / "orders.parquet"
    comparison = {"name": "orders", "relation": str(path), "train_where": "day < '2024-01-04'", "on_drift": "error"}
    comparison |= {"time": "day", "every": "day", "folds": 2}

    table[table.day < "2024-01-05"].to_parquet(path)
    project.compare(comparison, arguments=["--select", "+holdout_results"])
    table.to_parquet(path)
    outcome = project.compare(comparison, ok=False, arguments=["--select", "+holdout_drift_error", "holdout_problems"])
    assert outcome.statuses["holdout_drift_error"] == "fail"
    summary = project.read_summary("orders")
    assert (summary.verdict, summary.period) == ("drifted", pd.Timestamp("2024-01-07"))
    problem = project.read_table("problems", "orders").set_index("problem").loc[1]
    assert (problem.code, problem.feature) == ("earlier_period_alert", "x")
