"""Tests the baseline's treatment of incidents, seasons, partial periods and segments."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dbt_holdout.checks.baseline import apply_baseline
from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import Partition
from dbt_holdout.inspection.baseline import Baseline
from dbt_holdout.inspection.period_patterns import PatternKind, TrainPeriod, find_patterns
from dbt_holdout.inspection.profile import Profiler
from dbt_holdout.inspection.variation import Variation
from dbt_holdout.pipeline.periods.segment_harm import correct_segment_harm
from dbt_holdout.preprocessing.encoder import Encoder
from pipeline_runs import run_pipeline

ROWS_PER_PERIOD = 600
OUTAGES = {
    "null": lambda values: values * np.nan,
    "stuck": lambda values: values * 0 + 7,
    "unit": lambda values: values * 100,
}


def list_periods(start, count, frequency):
    """Return `count` periods of `frequency`, each as its days since 1970."""
    boundaries = pd.date_range(start, periods=count + 1, freq=frequency).to_numpy("datetime64[D]").astype(int)
    return list(map(range, boundaries[:-1], boundaries[1:], strict=True))


def convert_to_index(days):
    return pd.to_datetime(list(days), unit="D")


def draw_amounts(random, row_count=ROWS_PER_PERIOD):
    return random.lognormal(3, 0.4, row_count)


def draw_flags(random, share, row_count=ROWS_PER_PERIOD):
    return (random.random(row_count) < share).astype(float)


def fit_baseline(periods, samples):
    """Fit a baseline to the column `x`, which has one of `samples` in each of `periods`."""
    columns = {"x": Column("x", ColumnKind.NUMBER, np.concatenate(samples))}
    indices = np.arange(len(columns["x"]))
    encoder = Encoder.fit(Dataset(columns, Partition(np.zeros(len(indices), bool), indices % 2, indices, 2)))
    bins = encoder.compute_bins(columns)
    profiler = Profiler.fit(encoder, bins)
    train_periods = list(map(TrainPeriod, periods, np.split(indices, len(periods)), strict=True))
    return Baseline.fit(profiler, bins, train_periods, find_patterns(profiler, bins, columns, train_periods))


def is_anomalous(baseline, days, values, test_count=1):
    bins = baseline.profiler.encoder.compute_bins({"x": Column("x", ColumnKind.NUMBER, values)})
    return bool(baseline.find_anomalies(baseline.profiler.compute_profile(bins), days, 0.55, test_count, {}, ()))


def list_incident_days(baseline):
    timings = [pattern.timing for pattern in baseline.patterns]
    return [day for timing in timings if timing.kind is PatternKind.INCIDENT for day in timing.start_days]


def make_feed(first_day, last_day, rows_per_day):
    random = np.random.default_rng(0)
    days = pd.date_range(first_day, last_day).repeat(rows_per_day)
    return pd.DataFrame({"day": days, "x": draw_amounts(random, len(days)), "z": random.normal(size=len(days))})


def monitor_feed(rows, test_start, **settings):
    is_test = rows.day >= test_start
    return run_pipeline(rows[~is_test], rows[is_test], time="day", folds=2, **settings)


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("bad_months", [[0], [4, 11], [0, 1, 2]])
def test_incidents_do_not_hide_a_later_outage(outage, bad_months):
    random = np.random.default_rng(0)
    *months, january = list_periods("2024-01-01", 13, "MS")
    samples = [draw_amounts(random) for _ in months]
    for index in bad_months:
        samples[index] = OUTAGES[outage](samples[index])
    baseline = fit_baseline(months, samples)
    assert list_incident_days(baseline) == [months[index].start for index in bad_months]
    assert not is_anomalous(baseline, january, draw_amounts(random))
    for corrupt in OUTAGES.values():
        assert is_anomalous(baseline, january, corrupt(draw_amounts(random)))


@pytest.mark.parametrize(
    ("frequency", "period_count", "is_peak"),
    [
        ("MS", 12, lambda dates: dates.month == 12),
        ("MS", 24, lambda dates: dates.month == 12),
        ("W-MON", 52, lambda dates: (dates.month == 12) & (dates.day == 12)),
        ("W-MON", 26, lambda dates: dates.day == 1),
        ("D", 100, lambda dates: dates.day == 1),
        ("D", 100, lambda dates: dates.is_month_end),
        ("D", 35, lambda dates: dates.day_of_week == 0),
        ("D", 35, lambda dates: dates.day_of_week >= 5),
    ],
)
def test_a_regular_peak_is_anomalous_only_at_another_calendar_position(frequency, period_count, is_peak):
    random = np.random.default_rng(0)
    periods = list_periods("2023-07-03", 2 * period_count, frequency)
    has_peak = [is_peak(convert_to_index(days)).any() for days in periods]
    samples = [draw_amounts(random) * (2 if flag else 1) for flag in has_peak]
    baseline = fit_baseline(periods[:period_count], samples[:period_count])
    assert not list_incident_days(baseline)
    for days, values in zip(periods[period_count:], samples[period_count:], strict=True):
        assert not is_anomalous(baseline, days, values)
    assert is_anomalous(baseline, periods[has_peak.index(False, period_count)], 2 * draw_amounts(random))
    assert is_anomalous(baseline, periods[has_peak.index(True, period_count)], OUTAGES["null"](draw_amounts(random)))


def test_nulls_in_every_august_are_no_incident():
    random = np.random.default_rng(0)
    months = list_periods("2022-01-01", 32, "MS")
    samples = [draw_amounts(random) * (np.nan if index % 12 == 7 else 1) for index in range(24)]
    baseline = fit_baseline(months[:24], samples)
    assert not list_incident_days(baseline)
    assert [is_anomalous(baseline, days, samples[7]) for days in months[-2:]] == [True, False]


def test_a_growing_serial_number_is_no_incident():
    rows = make_feed("2024-01-01", "2024-11-30", 10)
    rows["order_id"] = range(len(rows))
    result, _ = run_pipeline(rows, train_where="day < '2024-11-01'", time="day", folds=2)
    assert [finding.code for finding in result.findings if finding.feature == "order_id"] == ["identifier_column"]


def test_a_small_segment_may_lack_a_value_by_chance():
    random = np.random.default_rng(0)
    *months, january = list_periods("2024-01-01", 13, "MS")
    baseline = fit_baseline(months, [random.permutation(np.arange(600) < 36).astype(float) for _ in months])
    assert not is_anomalous(baseline, january, np.zeros(150), test_count=32)
    assert is_anomalous(baseline, january, np.zeros(600), test_count=32)


def test_an_incident_is_noted_and_spoils_neither_the_usual_auc_nor_train():
    rows = make_feed("2024-01-01", "2024-08-31", 10)
    result, tables = monitor_feed(rows.assign(x=rows.x.mask(rows.day.dt.month.isin([2, 3, 8]))), "2024-07-01")
    assert [row.verdict for row in tables.periods] == ["same", "drifted"]
    assert tables.periods[0].usual_auc_high < 0.65
    assert {row.train_null_share for row in tables.period_features} == {0}
    [note] = (finding for finding in result.findings if finding.code == "baseline_incident")
    assert (note.feature, note.values["periods"]) == ("x", ["2024-02-01", "2024-03-01"])
    assert not note.requires_action

    discounted = Finding(FindingCode.TARGET_SHIFT, Severity.NOTE, "z")
    decisive = Finding(FindingCode.ABSENT_CLASSES, Severity.NOTE, "z", requires_decision=True)
    other_kind = Finding(FindingCode.ROW_COUNT_DROP, Severity.FAIL)
    earlier = Finding(FindingCode.EARLIER_PERIOD_ALERT, Severity.FAIL)
    adjusted = apply_baseline([discounted, decisive, other_kind, earlier], result.evidence)
    assert adjusted[0].is_discounted
    assert adjusted[1:] == [decisive, other_kind, earlier]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (np.nan, "drifted")])
def test_a_partial_period_is_compared_with_the_same_days_of_train(factor, verdict):
    rows = make_feed("2024-01-01", "2024-06-30", 20)
    rows["x"] += 3 * rows.day.dt.day
    rows["z"] *= np.where(rows.day >= "2024-05-01", factor, 1)
    _, tables = monitor_feed(rows[~rows.day.between("2024-05-01", "2024-05-15")], "2024-05-01")
    assert [row.verdict for row in tables.periods] == [verdict, verdict]


@pytest.mark.parametrize(("train_shares", "verdict"), [([0.015] * 3, "drifted"), ([0.015, 0.001, 0.03], "same")])
def test_a_rare_class_that_vanishes_fails_unless_train_varies_as_much(train_shares, verdict):
    rows = make_feed("2024-01-01", "2024-04-30", 70)
    shares = np.array([*train_shares, 0])[rows.day.dt.month - 1]
    rows["y"] = draw_flags(np.random.default_rng(1), shares, len(rows)).astype(int)
    result, _ = monitor_feed(rows, "2024-04-01", target="y")
    assert result.decision.verdict == verdict


@pytest.mark.parametrize(("error_factor", "harm"), [(1.25, "unknown"), (2, "harmful")])
def test_a_segment_is_harmful_only_if_its_loss_is_significant_among_all_segments(error_factor, harm):
    random = np.random.default_rng(0)

    def make_side(row_count, error):
        x = random.normal(size=row_count)
        return pd.DataFrame({"x": x, "p": x, "y": x + error * np.resize([-0.2, 0.2, -1.8, 1.8], row_count)})

    result, _ = run_pipeline(make_side(1000, 1), make_side(100, error_factor), target="y", prediction="p", folds=2)
    assert result.evidence.performance.harm == "harmful"
    assert correct_segment_harm(replace(result.evidence, test_count=32)).performance.harm == harm


def test_a_segment_takes_the_overall_variance_unless_its_own_periods_rule_that_out():
    period_counts = np.full(2, 12)
    overall = Variation(np.zeros(2), np.array([0.005, 1]), np.full(2, 0.0001), period_counts)
    segment = Variation(np.zeros(2), np.zeros(2), np.full(2, 0.01), period_counts)
    plausible, bounded = segment.raise_variance(overall).variance
    assert plausible == 0.005
    assert 0.01 < bounded < 0.05
