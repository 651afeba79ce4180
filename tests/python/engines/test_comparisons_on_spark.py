"""Tests that Spark and DuckDB return the same results for the same files.

One Spark build runs every comparison, and a second build follows it in the same project.
"""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from comparison_cases import (
    COMPARISONS,
    KEYED_COMPARISONS,
    KEYLESS,
    MAX_FIT_ROWS,
    MONITORED,
    NESTED,
    SAMPLED_KEYLESS,
    SPECIAL,
    SPECIAL_COLUMN,
    SPECIAL_NAME,
    TEMPORAL,
    TYPED,
    write_files,
    write_models,
)
from dbt_project import Outcome, Project
from formats import load_fixture_table
from spark_engine import Traffic, start_recording_traffic, stop_recording_traffic

TOLERANCE = 1e-9
TABLES = [
    "summary",
    "scores",
    "folds",
    "features",
    "segments",
    "ablation",
    "distributions",
    "roc",
    "history",
    "problems",
    "impact",
    "periods",
    "period_features",
]
# Any other table is sorted by all its columns.
SORT_COLUMNS = {"summary": "comparison", "folds": "fold", "features": "feature", "segments": "segment"}
# Each failing comparison's train side, and the start of Spark's error.
FAILURES = {
    "unknown_column": ({"train": "typed_train", "train_where": "nowhere > 0"}, "[UNRESOLVED_COLUMN"),
    "bad_syntax": ({"train": "typed_train", "train_where": "id >"}, "[PARSE_SYNTAX_ERROR]"),
    "bad_row": ({"train": "typed_train", "train_where": "assert_true(id != 7) is null"}, "[USER_RAISED_EXCEPTION]"),
    "bad_file": ({"train": "source('lake', 'corrupt')"}, "[FAILED_READ_FILE"),
}


@dataclass(frozen=True)
class Build:
    """A snapshot of the result tables and the report after one `dbt build`."""

    project: Project
    outcome: Outcome
    tables: dict
    report: str

    @classmethod
    def from_project(cls, project, outcome, table_names=TABLES):
        """Read the report and the tables `holdout_<name>` from `project`."""
        report = (project.path / "target" / "holdout" / "report.html").read_text(encoding="utf-8")
        tables = {name: project.query(f"select * from holdout_{name}") for name in table_names}
        return cls(project, outcome, tables, report)

    def get_rows(self, table, comparison):
        """Return one comparison's rows of `table`, without the columns that identify the run."""
        rows = self.tables[table]
        return rows[rows.comparison == comparison].drop(columns=["run_id", "run_at"], errors="ignore")

    def get_summary(self, comparison):
        """Return one comparison's summary row."""
        return self.get_rows("summary", comparison).iloc[0]


@dataclass(frozen=True)
class SparkBuilds:
    """Both Spark builds, with the first one's traffic and its start in seconds since 1970."""

    first: Build
    second: Build
    traffic: Traffic
    start_time: float


def write_corrupt_source(project):
    """Declare the source `lake.corrupt`, a Parquet table whose only file is invalid."""
    directory = project.write("corrupt/part.parquet", "This is not Parquet.").parent
    project.query(f"create table corrupt (id bigint, amount double) using parquet location '{directory}'")
    source = {"name": "lake", "schema": project.schema, "tables": [{"name": "corrupt"}]}
    project.write("models/lake.yml", {"sources": [source]})


def run_second_build(project):
    """Rebuild one comparison in ANSI mode, with --full-refresh and `on_drift: error`."""
    # dbt-spark turns ANSI mode off before each SQL statement, but other adapters leave it unchanged.
    project.configure(models={"holdout": {"adversary": {"+pre-hook": "set spark.sql.ansi.enabled = true"}}})
    selected = ["holdout_inputs", "holdout_results", "holdout_summary", "holdout_scores", "holdout_history+"]
    arguments = ["--full-refresh", "--select", *selected, "holdout_report_data"]
    outcome = project.compare(TYPED | {"on_drift": "error"}, ok=False, arguments=arguments)
    return Build.from_project(project, outcome, ["summary", "scores", "history"])


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("files"))


@pytest.fixture(scope="module")
def duckdb_build(tmp_path_factory, paths):
    project = Project(tmp_path_factory.mktemp("duckdb_project"))
    write_models(project, paths, "read_parquet('{}')", "to_seconds(seconds)")
    return Build.from_project(project, project.compare(*COMPARISONS))


@pytest.fixture(scope="module")
def spark(new_spark_project, paths):
    project = new_spark_project()
    start_time = time.time()
    write_models(project, paths, "parquet.`{}`", "seconds * interval 1 second")
    write_corrupt_source(project)
    load_fixture_table(project, "history_format_1", "holdout_history")
    failing_comparisons = [{"name": name, "test": "typed_test", **train} for name, (train, _) in FAILURES.items()]

    project.query("set time zone 'America/New_York'")
    project.server.call_on_driver(start_recording_traffic)
    try:
        outcome = project.compare(*failing_comparisons, *COMPARISONS, ok=False)
    finally:
        traffic = project.server.call_on_driver(stop_recording_traffic)
        project.query("set time zone 'UTC'")
    first = Build.from_project(project, outcome)
    return SparkBuilds(first, run_second_build(project), traffic, start_time)


def list_names(*comparisons):
    """Return the name of each comparison."""
    return [comparison["name"] for comparison in comparisons]


def normalize_rows(rows, sort_columns):
    """Sort `rows`, and remove the differences in how the engines' clients represent dates and nulls."""
    date_columns = rows.columns.intersection(["period", "since"])
    rows = rows.assign(**{name: pd.to_datetime(rows[name]).astype(str) for name in date_columns})
    rows = rows.sort_values(sort_columns).reset_index(drop=True)
    return rows.astype(object).where(rows.notna(), np.nan).infer_objects()


def assert_rows_equal(actual, expected, sort_columns):
    """Assert that two data frames have the same rows, in any order, to within TOLERANCE."""
    actual = normalize_rows(actual, sort_columns)
    expected = normalize_rows(expected, sort_columns)
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=0, atol=TOLERANCE)


def count_segment_rows(build, comparison, special_relation):
    """Return the number of test rows that each segment's predicate selects."""
    relation = f"{special_relation} where split = 'test'" if comparison == SPECIAL_NAME else "typed_test"
    predicates = build.get_rows("segments", comparison).sort_values("segment").predicate
    columns = ", ".join(f"count_if({predicate}) as s{index}" for index, predicate in enumerate(predicates))
    return list(build.project.query(f"select {columns} from {relation}").iloc[0])


def test_each_comparison_has_the_expected_verdict_on_both_engines(duckdb_build, spark):
    expected = dict.fromkeys(list_names(*COMPARISONS), "drifted")
    expected["grouped"] = duckdb_build.get_summary("grouped").verdict
    assert expected["grouped"] in ("same", "inconclusive")
    for build in (spark.first, duckdb_build):
        assert {name: build.get_summary(name).verdict for name in expected} == expected


@pytest.mark.parametrize("name", list_names(*KEYED_COMPARISONS))
def test_every_keyed_row_has_the_same_fold_score_and_weight(spark, duckdb_build, name):
    scores = spark.first.get_rows("scores", name)
    summary = duckdb_build.get_summary(name)
    assert len(scores) == summary.train_rows + summary.test_rows
    assert_rows_equal(scores, duckdb_build.get_rows("scores", name), ["side", "row_key"])


@pytest.mark.parametrize("name", list_names(*KEYED_COMPARISONS, KEYLESS))
def test_other_result_tables_are_equal(spark, duckdb_build, name):
    for table in set(TABLES) - {"scores", "history"}:
        # Predicates are in each engine's own dialect.
        actual = spark.first.get_rows(table, name).drop(columns="predicate", errors="ignore")
        expected = duckdb_build.get_rows(table, name).drop(columns="predicate", errors="ignore")
        assert_rows_equal(actual, expected, SORT_COLUMNS.get(table, list(actual.columns)))


def test_keyless_scores_differ_only_in_row_key(spark, duckdb_build):
    columns = ["side", "fold", "test_likeness", "weight", "is_validation"]
    actual = spark.first.get_rows("scores", "keyless")[columns]
    expected = duckdb_build.get_rows("scores", "keyless")[columns]
    assert_rows_equal(actual, expected, columns)


def test_sampled_keyless_comparison_has_a_similar_auc(spark, duckdb_build):
    actual = spark.first.get_summary(SAMPLED_KEYLESS["name"])
    expected = duckdb_build.get_summary(SAMPLED_KEYLESS["name"])
    assert actual.train_rows == expected.train_rows
    assert actual.test_rows == expected.test_rows
    assert actual.top_feature == "amount"
    assert actual.auc == pytest.approx(expected.auc, abs=0.01)


def test_every_scalar_type_is_compared(spark):
    features = spark.first.get_rows("features", "typed")
    unused_features = features.feature[features.status != "used"]
    assert {name for name in unused_features if not name.startswith("tags")} == {"id"}
    assert spark.first.get_summary(SPECIAL_NAME).top_feature == SPECIAL_COLUMN


def test_nested_values_are_compared_field_by_field(spark):
    features = spark.first.get_rows("features", NESTED["name"]).set_index("feature")
    assert {"device.os", "device.battery", "counts.clicks"} <= set(features.query("status == 'used'").index)
    assert features.importance["device.battery"] > 0


def test_prediction_is_evaluated_and_each_period_is_compared(spark):
    summary = spark.first.get_summary(MONITORED["name"])
    assert summary.harm == "harmful"
    assert summary.top_feature == "distance"
    assert str(summary.since)[:10] == "2024-06-01"
    assert set(spark.first.get_rows("impact", MONITORED["name"]).model) == {"prediction"}

    periods = spark.first.get_rows("periods", MONITORED["name"])
    assert set(periods.segment.dropna()) == {"north", "south"}
    overall_periods = periods[periods.segment.isna()].sort_values("period")
    assert list(overall_periods.verdict == "drifted") == [False, True]


def test_ansi_mode_changes_no_score(spark):
    ansi_scores = spark.second.get_rows("scores", "typed")
    assert_rows_equal(ansi_scores, spark.first.get_rows("scores", "typed"), ["side", "row_key"])


@pytest.mark.parametrize("name", list_names(TYPED, *TEMPORAL, SPECIAL))
def test_segment_predicates_select_the_same_row_counts_on_both_engines(spark, duckdb_build, paths, name):
    row_counts = count_segment_rows(spark.first, name, f"parquet.`{paths['special']}`")
    assert row_counts == count_segment_rows(duckdb_build, name, f"read_parquet('{paths['special']}')")
    # A segment's share is estimated on rows that were held out from the search for it.
    reported_shares = spark.first.get_rows("segments", name).sort_values("segment").test_share
    actual_shares = np.divide(row_counts, duckdb_build.get_summary(name).test_rows)
    assert list(actual_shares) == pytest.approx(list(reported_shares), abs=0.05)


def test_predicates_cover_timestamps_dates_and_intervals(spark):
    predicates = " ".join(spark.first.tables["segments"].predicate)
    for column in ("clock", "instant", "day", "wait"):
        assert f"`{column}`" in predicates


@pytest.mark.parametrize("name", FAILURES)
def test_failing_query_yields_an_error_verdict_with_its_cause(spark, name):
    _, cause = FAILURES[name]
    summary = spark.first.get_summary(name)
    assert summary.verdict == "error"
    assert summary.message.startswith(f"The comparison stopped: {cause}")
    assert "org.apache" not in summary.message


def test_driver_collects_only_the_sample_of_a_large_side(spark):
    sample_sizes = [
        row_count
        for row_count, columns in spark.traffic.collected_results
        if "row_key" in columns and "holdout_time" not in columns
    ]
    assert max(sample_sizes) < 1.3 * MAX_FIT_ROWS < spark.first.get_summary("large").test_rows / 1.5


def test_executors_receive_the_classifier_and_not_the_sampled_values(spark):
    # The hashes and folds of a sampled row take 34 bytes, and its values would take over 50 more.
    assert 0 < max(spark.traffic.function_sizes) < 34 * 2 * MAX_FIT_ROWS + 30_000


def test_drift_warns_or_fails_and_an_error_verdict_fails(spark):
    data_tests = ["holdout_drift_warning", "holdout_drift_error", "holdout_comparisons_ran"]
    assert [spark.first.outcome.statuses[name] for name in data_tests] == ["warn", "pass", "fail"]
    assert [spark.second.outcome.statuses[name] for name in data_tests] == ["pass", "fail", "pass"]


def test_history_of_format_1_is_migrated_and_survives_a_full_refresh(spark):
    fixture_row_count = 4
    before = spark.first.tables["history"]
    after = spark.second.tables["history"]
    assert len(before) == fixture_row_count + len(COMPARISONS) + len(FAILURES)
    assert len(after.merge(before)) == len(before)
    assert len(after) == len(before) + 1
    assert list(after.query("format_version == 1").harm.isna()) == [True] * fixture_row_count
    assert list(after.query("comparison == 'monitored'").harm) == ["harmful"]
    assert list(spark.second.tables["summary"].comparison) == ["typed"]


def test_run_at_does_not_depend_on_the_session_zone(spark):
    query = "select unix_seconds(run_at) as seconds from holdout_history where format_version > 1"
    assert spark.first.project.query(query).seconds.between(spark.start_time, time.time()).all()


def test_each_build_writes_its_report(spark):
    assert "sampled_keyless" in spark.first.report
    assert "bad_file" in spark.first.report
    assert "typed" in spark.second.report
    assert "bad_file" not in spark.second.report
