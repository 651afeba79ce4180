"""Synthetic result tables for the report, with every kind of row, and with text that is easy to corrupt."""

import json
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import pairwise, product

import numpy as np
import pandas as pd
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.tables import (
    AblationStep,
    Bin,
    Cell,
    Feature,
    Fold,
    Impact,
    Period,
    PeriodFeature,
    Problem,
    RocPoint,
    ScoreBin,
    Segment,
    Summary,
    Tables,
)
from dbt_holdout.output.records import Run, make_data_frames, make_records

RUN = Run("20240301T120000-0a1b2c3d", datetime(2024, 3, 1, 12))
MARKUP_COMPARISON = '</script><h1>"A&B"</h1> it\'s <!-- é 100%'
MARKUP_COLUMN = "<b>plan` `x</b> &lt;"
LONG_COLUMN = "days_since_the_last_purchase_in_any_of_the_stores_of_the_home_region"
LEVELS = [
    "<i>x</i>&amp;",
    "</script><a href='#x'>%{y}</a>",
    "New  York",
    "CA    ",
    "Marketplace - third-party sellers in the northern region",
    "Marketplace - third-party sellers in the southern region",
]
PREDICATE = "\"city\" in ('New  York', 'CA    ', 'a\tb', 'no\xa0break', 'c\r\nd')"
FINDINGS = {
    "height": "shifted up: median 170 in train and 176 in test",
    MARKUP_COLUMN: "is 'New  York' or 'the `age` <u>plan</u>' in 10% of train and 30% of test",
    "area": "has decimals in 0% of train and 90% of test",
    "age": "is -999 in 0% of train and 3% of test",
    LONG_COLUMN: "has a longer tail in test",
    "signed_up": "is later in test, as is `age`",
}
INTERNAL_TEXT = "only-for-later-builds"
FOLD_COUNT = 5


def convert_to_frames(tables_by_comparison):
    """Convert each comparison's `Tables` to the data frames that the report takes."""
    records = []
    for name, tables in tables_by_comparison.items():
        records.extend(make_records(name, tables, RUN))
    return make_data_frames(records)


def make_summary(verdict, message, settings=None, **fields):
    """Create a summary row, with `settings` added to a key and `max_loss`."""
    return Summary(
        verdict,
        message,
        on_drift="warn",
        on_harm="warn",
        max_auc=0.55,
        settings=json.dumps({"key": ["id"], "max_loss": 0.1, **(settings or {})}),
        train_source="analytics.orders where ordered_at < '2024-01-01'",
        test_source="data/new  orders.csv",
        **fields,
    )


def make_measurements(auc):
    """Return the summary fields of a comparison that reached `auc`."""
    return {
        "auc": auc,
        "auc_low": auc - 0.012,
        "auc_high": auc + 0.011,
        "p_value": 0.0,
        "train_rows": 30_471,
        "test_rows": 7_662,
        "shared_rows": 0,
        "effective_train_rows": 605,
    }


def make_numeric_bins(feature, train, test, **fields):
    """Create twenty bins of about equal counts, with smaller ones in the tails."""
    quantiles = [0, 0.005, 0.02, *np.linspace(0.06, 0.94, 15), 0.98, 0.995, 1]
    edges = np.unique(np.quantile(np.concatenate([train, test]), quantiles, method="lower"))
    train_shares = np.histogram(train, edges)[0] / len(train)
    test_shares = np.histogram(test, edges)[0] / len(test)
    return [
        Bin(feature, index, f"{low:.4g} to {high:.4g}", low, high, train_shares[index], test_shares[index], **fields)
        for index, (low, high) in enumerate(pairwise(edges))
    ]


def make_level_bins(feature, labels, train_shares, test_shares, **fields):
    """Create a bin for each of `labels`."""
    return [
        Bin(feature, index, label, None, None, train_shares[index], test_shares[index], "text", **fields)
        for index, label in enumerate(labels)
    ]


def make_same_tables(column_count=3):
    """Create the tables of a comparison without drift."""
    rng = np.random.default_rng(0)
    names = [f"measurement_{index}" for index in range(column_count)]
    features = [Feature(name, "used", 0.0, rng.uniform(0.49, 0.52), None, 0.0, 0.0) for name in names]
    distributions = []
    for name in names:
        distributions.extend(make_numeric_bins(name, *rng.normal(50, 9, (2, 400))))
    roc_grid = product(range(FOLD_COUNT), np.linspace(0, 1, 51))
    return Tables(
        [make_summary("same", "Train and test look the same.", action="Nothing.", **make_measurements(0.503))],
        features=features,
        distributions=distributions,
        folds=[Fold(fold, 0.7 + fold / 100, 100, 100) for fold in range(FOLD_COUNT)],
        roc=[RocPoint(fold, rate, rate ** (0.4 + fold / 50)) for fold, rate in roc_grid],
        score_histogram=[
            ScoreBin(index / 20, (index + 1) / 20, (20 - index) / 210, (index + 1) / 210) for index in range(20)
        ],
    )


def make_problems():
    """Create a failure for each of `FINDINGS`, and one note."""
    problems = []
    for rank, (name, finding) in enumerate(FINDINGS.items(), start=1):
        problem = Problem(
            kind="column",
            code=FindingCode.LOCATION_SHIFT,
            feature=name,
            severity="fail",
            finding=f"`{name}` {finding}.",
            action=f"Find what changed `{name}` upstream.",
            cost=0.2,
            problem=rank,
        )
        problems.append(problem)
    note = Problem(
        kind="schema",
        code=FindingCode.TEST_ONLY_COLUMN,
        feature="extra",
        severity="note",
        finding="`extra` is only in test.",
        action="Add `extra` to exclude.",
        problem=len(problems) + 1,
    )
    return [*problems, note]


def make_changed_distributions():
    """Create the bins of the columns in `FINDINGS`, and of the target."""
    rng = np.random.default_rng(0)
    age_bins = make_numeric_bins("age", *rng.integers(18, 80, (2, 5000)).astype(float))
    return [
        *make_numeric_bins("height", rng.normal(170, 10, 20_000), rng.normal(176, 10, 20_000)),
        *make_level_bins(MARKUP_COLUMN, LEVELS, [0.3, 0.2, 0.1, 0.1, 0.2, 0.1], [0.1, 0.2, 0.3, 0.1, 0.1, 0.2]),
        *make_numeric_bins("area", *rng.gamma(9, 6, (2, 5000))),
        Bin("age", -1, "-999", -999.0, -999.0, 0.0, 0.03),
        *age_bins,
        Bin("age", 99, "(null)", None, None, 0.0, 0.08),
        *make_numeric_bins(LONG_COLUMN, rng.lognormal(0, 1, 5000), rng.lognormal(0, 1.5, 5000)),
        *make_numeric_bins("signed_up", rng.normal(1.6e9, 2e7, 5000), rng.normal(1.61e9, 2e7, 5000), kind="timestamp"),
        *make_numeric_bins("price", *rng.gamma(4, 2e6, (2, 5000))),
    ]


def make_relation_cells():
    """Create the grid of two columns that are correlated in train and independent in test."""
    height_bins = enumerate(["under 160", "160 to 180", "over 180"])
    age_bins = enumerate(["under 30", "30 to 50", "over 50"])
    cells = []
    for (height_bin, height_label), (age_bin, age_label) in product(height_bins, age_bins):
        train_share = 0.25 if height_bin == age_bin else 0.25 / 6
        cells.append(Cell("height", "age", height_bin, height_label, age_bin, age_label, train_share, 1 / 9))
    return cells


def make_drifted_tables(stable_column_count=150):
    """Create the tables of a harmful drift in the columns of `FINDINGS`."""
    stable = make_same_tables(stable_column_count)
    problems = make_problems()
    summary = make_summary(
        "drifted",
        f"Drifted: {problems[1].finding}",
        {"target": ["price"]},
        action=problems[0].action,
        harm="harmful",
        **make_measurements(0.871),
    )
    changed_features = [Feature(name, "used", 0.1, 0.7, 0.1, 0.0, 0.08, finding) for name, finding in FINDINGS.items()]
    return replace(
        stable,
        summary=[summary],
        problems=problems,
        impact=[
            Impact("mae", "stand_in", True, 15.2, 16.1, 15.4, 16.9, 19.9, 19.1, 20.6, 2500),
            Impact("rmse", "stand_in", False, 2_100_000.0, 2_200_000.0, 2_000_000.0, 2_400_000.0),
        ],
        features=[*changed_features, *stable.features, Feature("price", "target"), Feature("extra", "test_only")],
        distributions=[*stable.distributions, *make_changed_distributions()],
        transform_distributions=make_level_bins("area", "012", [1, 0, 0], [0.1, 0.3, 0.6], transform="decimal places"),
        joint_distributions=make_relation_cells(),
        segments=[Segment(1, PREDICATE, "`city` is 'New  York' or 'CA    '", "over", 0.1, 0.3, False)],
        ablation=[
            AblationStep(0, None, 0.871, 0.861, 0.881, "drifted"),
            AblationStep(1, MARKUP_COLUMN, 0.7, 0.69, 0.71, "drifted"),
            AblationStep(2, LONG_COLUMN, 0.51, 0.5, 0.52, "same"),
        ],
    )


def make_period(rng, day, segment, has_fault):
    """Create a complete period, which is drifted and harmful if it has a fault."""
    auc = rng.normal(0.93 if has_fault else 0.8, 0.02)
    expected_mae = rng.normal(15, 0.3)
    return Period(
        day,
        segment,
        rows=2000,
        status="complete",
        verdict="drifted" if has_fault else "same",
        message="`measurement_0` shifted up." if has_fault else "It looks the same.",
        harm="harmful" if has_fault else "harmless",
        auc=auc,
        usual_auc=0.8,
        usual_auc_low=0.74,
        usual_auc_high=0.86,
        metric="mae",
        train_value=15.0,
        expected_value=expected_mae,
        expected_low=expected_mae - 1,
        expected_high=expected_mae + 1,
        actual_value=expected_mae + 4 if has_fault else expected_mae,
        labelled_rows=2000,
        decision=INTERNAL_TEXT,
        fingerprint=INTERNAL_TEXT,
    )


def make_period_features(rng, day, segment, has_fault, column_count):
    """Create each column's drift in one period. A fault affects the first column."""
    rows = []
    for index, noise in enumerate(rng.uniform(0, 0.08, column_count)):
        is_unusual = has_fault and index == 0
        name = LONG_COLUMN if index == 1 else f"measurement_{index}"
        drift = noise + 0.3 if is_unusual else noise
        rows.append(PeriodFeature(day, segment, name, drift, 0.09, is_unusual, noise / 9, 0.0))
    return rows


def make_monitored_tables(days, column_count=6, segments=(None, "EWR", "<b>JFK</b>")):
    """Create periods that start on `days`. The last is unfinished, and the two before it have a fault outside EWR."""
    rng = np.random.default_rng(0)
    periods = []
    period_features = []
    for segment in segments:
        for day in days[:-1]:
            has_fault = day in days[-3:] and segment != "EWR"
            periods.append(make_period(rng, day, segment, has_fault))
            period_features.extend(make_period_features(rng, day, segment, has_fault, column_count))
        periods.append(Period(days[-1], segment, 12, "unfinished", "inconclusive", "It is not over yet."))
    summary = make_summary(
        "drifted",
        "Drifted since the autumn.",
        {"time": "ordered_at", "every": "month", "by": "origin", "target": ["price"], "prediction": "guess"},
        period=days[-2],
        since=days[-3],
        harm="harmful",
        action="Retrain.",
        **make_measurements(0.93),
    )
    return replace(
        make_same_tables(),
        summary=[summary],
        impact=[Impact("mae", "prediction", True, 15.0, 18.2, 17.0, 19.5)],
        periods=periods,
        period_features=period_features,
    )


def list_month_starts(year, month_count):
    """List the first days of the first `month_count` months of `year`."""
    return [date(year, month, 1) for month in range(1, month_count + 1)]


def make_segmented_tables():
    """Create the tables of a comparison with `by` and no `time`."""
    days = list_month_starts(2024, 3)
    monitored = make_monitored_tables(days)
    return replace(
        monitored,
        summary=[make_summary("drifted", "JFK drifted.", {"by": "origin"}, **make_measurements(0.6))],
        periods=[replace(row, period=None) for row in monitored.periods if row.period == days[0]],
        period_features=[replace(row, period=None) for row in monitored.period_features if row.period == days[0]],
    )


def make_history(comparison, run_count):
    """Create five runs a day with a rising AUC, of which every seventh ended in an error."""
    indices = range(run_count)
    times = [datetime(2024, 2, 1) + timedelta(days=index // 5, minutes=index % 5) for index in indices]
    aucs = pd.Series([np.nan if index % 7 == 3 else 0.5 + index / run_count / 2 for index in indices])
    return pd.DataFrame(
        {
            "comparison": comparison,
            "run_id": [f"{time:%Y%m%dT%H%M%S}-0a1b2c3d" for time in times],
            # Spark returns `run_at` in its session's time zone.
            "run_at": [time + timedelta(hours=9) for time in times],
            "verdict": np.select([aucs.isna(), aucs > 0.55], ["error", "drifted"], "same"),
            "auc": aucs,
            "auc_low": aucs - 0.01,
            "auc_high": aucs + 0.01,
            "top_feature": MARKUP_COLUMN,
        }
    )


def make_all_comparisons():
    """Create one comparison of each kind that the report distinguishes."""
    return {
        "alike": make_same_tables(),
        MARKUP_COMPARISON: make_drifted_tables(),
        "broken": Tables([make_summary("error", "exclude names the column <u>absent</u>, which neither side has.")]),
        "monthly": make_monitored_tables(list_month_starts(2023, 12)),
        "regions": make_segmented_tables(),
        "tiny": Tables([make_summary("inconclusive", "Too few rows.", train_rows=1, test_rows=2)]),
    }
