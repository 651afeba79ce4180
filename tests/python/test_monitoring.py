"""Comparisons with `time` or `by`."""

import os
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import ComparisonError, compare
from dbt_holdout.core.dates import find_placeholder_days
from dbt_holdout.pipeline.periods import calendar, period_comparison
from hypothesis import given
from hypothesis import strategies as st
from pairs import get_codes, get_features, get_problems, make_rows
from pipeline_runs import get_finding, record_calls, run_pipeline

MONTHLY = {"train_where": "day < '2023-07-01'", "time": "day", "key": "id"}


def make_months(month_count, rows_per_month=600, first_month="2023-01-01"):
    """Return a table in which `x` is seasonal, and `month` restates the period."""
    table = make_rows(month_count * rows_per_month, 0)
    starts = pd.date_range(first_month, periods=month_count, freq="MS").repeat(rows_per_month)
    day = starts + pd.to_timedelta(np.arange(len(table)) % starts.days_in_month, "D")
    return table.assign(day=day, month=day.month, x=table.x + 1.2 * np.cos(day.month * np.pi / 3))


def convert_to_days(*dates):
    return np.array(dates, "datetime64[D]").astype(float)


def test_seasons_raise_no_alert_although_the_auc_is_high():
    result = compare(make_months(9), **MONTHLY)
    assert (result.verdict, set(result.periods.verdict)) == ("same", {"same"})
    assert result.periods.auc.max() > 0.7
    assert pd.isna(result.summary.since[0])
    assert (result.summary.period[0], result.summary.test_rows[0]) == (pd.Timestamp("2023-09-01"), 600)


@pytest.mark.parametrize(
    ("fault", "code"),
    [("nulls", "null_share_increase"), ("relation", "unusual_column"), ("precision", "range_share_change")],
)
def test_a_fault_in_a_stable_column_is_found_from_its_first_period(fault, code):
    table = make_months(9).eval("y = 0.8 * z + 0.6 * y").eval("w = y + u").round({"y": 1})
    faulty_values = {
        "nulls": table.y.mask(table.id % 8 == 0),
        "relation": -table.y,
        "precision": table.y + table.u / 100,
    }
    result = compare(table.assign(y=table.y.mask(table.day >= "2023-08-01", faulty_values[fault])), **MONTHLY)
    assert result.periods.verdict.tolist() == ["same", "drifted", "drifted"]
    summary = result.summary.iloc[0]
    assert (summary.verdict, summary.top_feature, summary.since) == ("drifted", "y", pd.Timestamp("2023-08-01"))
    assert get_codes(result, "fail") == [(code, "y")]
    assert set(result.period_features.query("is_unusual").feature) == {"y"}


def test_a_missing_column_fails_every_period_as_it_fails_a_plain_comparison():
    table = make_months(8)
    train, test = table[table.month < 7], table[table.month >= 7].drop(columns=["y", "z"])
    result = compare(train, test, key="id", time="day", by="plan", folds=2)
    assert get_codes(result, "fail") == [("missing_column", "y"), ("missing_column", "z")]
    assert set(result.periods.verdict) == {"drifted"}
    assert result.summary.since[0] == pd.Timestamp("2023-07-01")


def test_a_leak_is_found_in_an_earlier_period():
    table = make_months(8)
    features = ["x", "y", "z", "u", "plan"]
    table.loc[table.index[table.month == 7][:100], features] = table.loc[:99, features].to_numpy()
    result = compare(table, **MONTHLY)
    assert result.periods.verdict.tolist() == ["leaked", "same"]


def test_a_fault_in_one_segment_is_found_there_and_small_segments_are_pooled():
    table = make_months(8, 900)
    table["plan"] = table.plan.mask(table.id % 12 == 0, "rare " + (table.id % 7).astype(str))
    table["y"] += 1.0 * ((table.plan == "pro") & (table.month == 8))
    result, tables = run_pipeline(table, **MONTHLY, by="plan", folds=2)
    august = {row.segment: row for row in tables.periods if row.period == date(2023, 8, 1) and row.segment}
    assert set(august) == {"basic", "plus", "pro", "(other)"}
    assert {segment: row.top_feature for segment, row in august.items() if row.verdict == "drifted"} == {"pro": "y"}
    assert result.decision.verdict == "drifted"
    [finding] = (finding for finding in result.findings if finding.code == "segment_drift")
    assert (finding.severity, finding.feature, finding.values["segment"]) == ("fail", "y", "pro")


def test_by_needs_no_time():
    test = make_rows(3000, 1, 3000)
    test["y"] = test.y.mask((test.plan == "plus") & (test.id % 3 == 0))
    periods = compare(make_rows(3000, 0), test, key="id", by="plan").periods
    assert periods.period.isna().all()
    assert periods.query("verdict == 'drifted'").segment.dropna().tolist() == ["plus"]


@pytest.mark.parametrize("time_settings", [{}, {"time": "day"}], ids=["undated", "dated"])
def test_empty_and_null_segments_hold_only_their_own_rows(time_settings):
    table = make_months(2, 1200).drop(columns=["x", "month"]).replace({"plan": {"basic": "", "plus": None}})
    train, test = table[:1200], table[1200:]
    periods = compare(train, test, key="id", by="plan", folds=2, **time_settings).periods
    row_counts = periods.dropna(subset="segment").set_index("segment").rows.to_dict()
    assert row_counts == test.plan.fillna("(null)").value_counts().to_dict()


def test_empty_and_small_periods_fail_in_their_own_rows_and_a_partial_last_period_is_compared():
    table = make_months(11)
    table = table[(table.month != 8) & ((table.month != 9) | (table.id % 50 == 0)) & (table.day < "2023-11-12")]
    result, tables = run_pipeline(table.assign(day=table.day.mask(table.id.isin([1, 2, 3]))), **MONTHLY)
    assert [row.status for row in tables.periods] == ["complete", "empty", "too_small", "complete", "complete"]
    assert [row.verdict == "drifted" for row in tables.periods] == [False, True, True, False, False]
    assert (result.decision.failures, tables.summary[0].period) == ((), date(2023, 11, 1))
    [finding] = (finding for finding in result.findings if finding.code == "missing_time")
    assert (finding.severity, finding.values["row_count"]) == ("note", 3)


@pytest.mark.parametrize("first_month", ["1880-01-01", "1899-07-01", "1969-07-01"])
def test_dates_before_1970_and_a_series_through_a_placeholder_day_are_real(first_month):
    table = make_months(8, 200, first_month).drop(columns=["x", "month"])
    result = compare(table[:1200], table[1200:], key="id", time="day", folds=2)
    assert result.periods.rows.tolist() == [200, 200]
    assert result.periods.usual_auc.notna().all()
    assert "missing_time" not in set(result.problems.code)


def test_placeholder_dates_are_in_no_period():
    table = make_months(8, 200)
    placeholders = ["1970-01-01", "1900-01-01", "1800-01-01", "0001-01-01", "9999-12-31"]
    table.loc[table.index[-5:], "day"] = np.array(placeholders, "datetime64[us]")
    finding = get_finding("missing_time", table[:1200], table[1200:], key="id", time="day", folds=2)
    assert finding.values["row_count"] == 5


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["1970-01-01", "2020-03-01"], ["1970-01-01"]),
        (["1969-12-31", "1970-01-01", "1975-01-01"], ["1969-12-31", "1970-01-01"]),
        (["1969-01-01", "1970-01-01", "1971-01-01"], []),
        (["1910-04-15", "1920-01-01", "1930-04-01"], []),
        (["1965-06-01"], []),
    ],
)
def test_a_day_is_a_placeholder_only_if_it_is_isolated(dates, expected):
    assert find_placeholder_days(convert_to_days(*dates)).tolist() == convert_to_days(*expected).tolist()


def test_a_feed_whose_row_count_collapsed_does_not_keep_its_last_verdict():
    table = make_months(11)
    result = compare(table[(table.month < 9) | (table.id % 50 == 0)], **MONTHLY)
    assert (result.verdict, result.summary.period[0]) == ("drifted", pd.Timestamp("2023-08-01"))
    assert (result.problems.code[0], result.problems.action[0]) == ("row_count_drop", result.action)


def test_a_column_that_the_model_ignores_is_not_blamed_for_concept_drift():
    table = make_months(7).assign(forecast=lambda rows: 2 * rows.y)
    is_test = table.month == 7
    table["sales"] = table.forecast + table.z / 2 + 3 * is_test
    table["plan"] = table.plan.mask(is_test & (table.u < 0.3))
    result = compare(table.drop(columns="z"), **MONTHLY, target="sales", prediction="forecast")
    assert (result.verdict, result.harm, result.summary.top_feature[0]) == ("drifted", "harmful", "sales")
    assert get_problems(result, "column", "fail").set_index("feature").cost.fillna(0)["plan"] < 0.02


def test_with_no_complete_period_the_verdict_is_inconclusive():
    result = compare(make_months(7).query("day < '2023-07-03'"), **MONTHLY)
    assert (result.verdict, result.problems.code[0]) == ("inconclusive", "no_complete_period")
    assert get_codes(result, "fail") == []


def test_too_few_train_periods_give_no_baseline_and_a_note():
    result = compare(make_months(3), **MONTHLY | {"train_where": "day < '2023-03-01'"})
    assert result.verdict == "drifted"
    assert result.periods.usual_auc.isna().all()
    assert ("no_baseline", "day") in get_codes(result, "note")


def test_a_column_that_restates_the_date_is_an_identifier_whatever_the_period():
    table = make_months(5, 1200).assign(x=lambda rows: rows.z**2, travel_time=lambda rows: (rows.u * 3) // 1)
    result = compare(table, **MONTHLY | {"train_where": "day < '2023-05-08'"}, every="week")
    assert "drifted" not in set(result.periods.verdict)
    assert get_features(result).status[["month", "travel_time"]].tolist() == ["identifier", "used"]


def test_periods_are_in_utc_whatever_the_time_zone():
    table = make_months(8).drop(columns="id")
    table["day"] = table.day.dt.tz_localize("UTC").dt.tz_convert("America/Los_Angeles")
    assert compare(table, **MONTHLY | {"key": None}).periods.rows.tolist() == [600, 600]


def test_too_many_periods_are_refused():
    table = make_months(8)
    table.loc[table.index[-1], "day"] = pd.Timestamp("2000-01-01")
    with pytest.raises(ComparisonError, match="The limits are 2,000 periods"):
        compare(table[:3600], table[3600:], time="day", every="day")


def test_a_later_run_recomputes_only_what_changed_and_equals_a_full_run(monkeypatch):
    calls = record_calls(monkeypatch, period_comparison, "compare_period")

    def build_tables(table, cached_tables=None, **settings):
        calls.clear()
        _, tables = run_pipeline(table, cached_tables=cached_tables, **MONTHLY, target="z", folds=2, **settings)
        return tables, [row.period.month for _, row, _ in calls]

    table = make_months(10, 300).eval("z = z + y")
    first, _ = build_tables(table[table.month < 10].assign(z=table.z.mask(table.month == 8)))
    second, compared_months = build_tables(table, first)
    assert compared_months == [8, 10]
    full, _ = build_tables(table)
    assert (second.periods, second.period_features) == (full.periods, full.period_features)
    assert build_tables(table, second, max_auc=0.6)[1] == [7, 8, 9, 10]


def test_the_period_fingerprint_does_not_depend_on_the_hash_seed():
    script = """
from pairs import make_sides
from pipeline_runs import run_pipeline
columns = "id, date '2023-01-01' + (id // 10)::int as day, {a: x, b: y, c: plan} as s, '$' || round(u, 2) as price"
_, tables = run_pipeline(*make_sides(columns, sizes=(310, 280)), key="id", time="day", folds=2)
print(tables.periods[0].fingerprint)
"""

    def compute_fingerprint(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()

    assert compute_fingerprint("1") == compute_fingerprint("2") != "None"


@given(st.integers(-40_000, 47_000), st.sampled_from(["day", "week", "month", "quarter", "year"]))
def test_each_day_is_in_the_period_that_pandas_gives(day, every):
    expected = pd.Period(calendar.convert_to_date(day), every[0].upper())
    start_day = int(calendar.compute_start_days(np.array([day]), every)[0])
    assert calendar.convert_to_date(start_day) == expected.start_time.date()
    assert calendar.convert_to_date(calendar.compute_end_day(start_day, every) - 1) == expected.end_time.date()
