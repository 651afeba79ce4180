"""One build with a comparison of each sort: dbt gives what `compare()` gives, and its tests act on the verdicts."""

import json

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import Result, compare
from dbt_holdout.output.records import INTERNAL_COLUMNS, make_data_frames
from dbt_project import Project

TABLES = [name for name in Result.__annotations__ if not name.startswith("_")]
SPLIT = {"split_column": "split", "exclude": "day"}
MODELLED = {"key": "id", "target": "minutes", "prediction": "promised"}
SMALL = {"train_where": "id < 100", "test_where": "id between 100 and 200", "features": ["distance"]}
COMPARISONS = {
    "composite": ("trips", SPLIT | {"key": ["id", "day", "share"], "exclude": None, "max_fit_rows": 300}),
    "keyless": ("trips", SPLIT | {"features": ["distance", "depot"], "on_drift": "error"}),
    "leaked_error": ("copied", SPLIT | {"key": "id", "on_drift": "error"}),
    "leaked_warn": ("copied", SPLIT | {"key": "id"}),
    "harm_error": ("trips", SPLIT | MODELLED | {"on_drift": "ignore", "on_harm": "error"}),
    "harm_warn": ("trips", SPLIT | MODELLED | {"on_drift": "ignore"}),
    "harm_ignored": ("trips", SPLIT | MODELLED | {"on_drift": "ignore", "on_harm": "ignore"}),
    "small_error": ("copied", SMALL | {"on_drift": "error"}),
    "small_ignored": ("copied", SMALL | {"on_drift": "ignore"}),
    "monitored": (
        "trips",
        {"key": "id", "train_where": "day < date '2024-02-01'", "time": "day", "features": ["distance", "depot"]},
    ),
}


def make_trips(row_count=1500):
    """Return trips in which March, the test side, has distance in another unit, so that the model fails."""
    random = np.random.default_rng(0)
    day = np.datetime64("2024-01-01") + random.integers(0, 91, row_count).astype("timedelta64[D]")
    is_test = day >= np.datetime64("2024-03-01")
    true_distance = random.gamma(4, 2, row_count)
    minutes = 3 * true_distance + random.normal(size=row_count)
    distance = np.where(is_test, 1.6 * true_distance, true_distance)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "day": day.tolist(),
            "share": random.integers(0, 5, row_count).astype(float),
            "distance": distance,
            "depot": random.choice(["north", "south"], row_count),
            "minutes": minutes,
            "promised": 3 * distance,
            "split": np.where(is_test, "test", "train"),
        }
    )


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("build"))
    train = make_trips().query("split == 'train'")
    copied = pd.concat([train, train[:300].assign(split="test", id=train.id[:300] + 10_000)])
    project.frames = {"trips": make_trips(), "copied": copied}
    for name, frame in project.frames.items():
        frame.to_parquet(project.path / f"{name}.parquet", index=False)
        project.write(f"models/{name}.sql", f"from '{project.path}/{name}.parquet'")
    project.configure(data_tests={"+store_failures": True})
    declared = [{"name": name, "relation": relation} | settings for name, (relation, settings) in COMPARISONS.items()]
    project.outcome = project.compare(*declared, ok=False)
    project.manifest = json.loads((project.path / "target/manifest.json").read_text(encoding="utf-8"))
    return project


def get_sorted_rows(rows, columns):
    rows = rows[columns].astype(object).where(rows[columns].notna(), None)
    return sorted(rows.itertuples(index=False, name=None), key=repr)


@pytest.mark.parametrize("name", ["composite", "keyless", "harm_error", "monitored"])
def test_compare_gives_the_figures_of_a_build(built_project, name):
    relation, settings = COMPARISONS[name]
    result = compare(built_project.frames[relation], name=name, **settings)
    for table in TABLES:
        stored = built_project.read_table(table, name)
        columns = list(stored.columns.difference(["run_id", "run_at", "train_source", "test_source"]))
        assert get_sorted_rows(getattr(result, table), columns) == get_sorted_rows(stored, columns), table


@pytest.mark.parametrize("table", [name for name in TABLES if name != "scores"])
def test_a_model_has_the_columns_and_types_that_python_lists(built_project, table):
    expected = make_data_frames([])[table].drop(columns=INTERNAL_COLUMNS.get(table, []))
    stored = built_project.query(f"describe holdout_{table}")
    dtype_kinds = {
        "DOUBLE": "f",
        "INTEGER": "i",
        "BIGINT": "i",
        "BOOLEAN": "b",
        "VARCHAR": "O",
        "DATE": "M",
        "TIMESTAMP": "M",
    }
    actual = dict(zip(stored.column_name, stored.column_type.map(dtype_kinds), strict=True))
    assert actual == {name: dtype.kind for name, dtype in expected.dtypes.items()}


def test_drift_leaks_and_harm_warn_or_fail_as_each_comparison_asks(built_project):
    def get_flagged_comparisons(test):
        return set(built_project.query(f"from main_dbt_test__audit.holdout_{test}").comparison)

    assert [built_project.read_summary(name).verdict for name in ("leaked_error", "leaked_warn")] == ["leaked"] * 2
    assert built_project.read_summary("harm_ignored").harm == "harmful"
    assert get_flagged_comparisons("drift_error") == {"keyless", "leaked_error", "harm_error"}
    assert [built_project.read_summary(name).verdict for name in ("small_error", "small_ignored")] == [
        "inconclusive"
    ] * 2
    assert get_flagged_comparisons("drift_warning") == {
        "composite",
        "leaked_warn",
        "harm_warn",
        "monitored",
        "small_error",
    }
    tests = ["holdout_drift_warning", "holdout_drift_error", "holdout_comparisons_ran"]
    assert [built_project.outcome.statuses[name] for name in tests] == ["warn", "fail", "pass"]


def test_the_history_records_harm_and_the_period(built_project):
    assert built_project.read_table("history", "harm_warn").harm[0] == "harmful"
    assert built_project.read_table("history", "monitored").period[0] == pd.Timestamp("2024-03-01")


def test_the_report_is_written_though_a_test_fails_and_the_build_says_where(built_project):
    page = (built_project.path / "target/holdout/report.html").resolve()
    assert built_project.query("from holdout_report").to_numpy().tolist() == [
        [str(page), built_project.read_summary("keyless").run_id]
    ]
    assert all(name in page.read_text(encoding="utf-8") for name in COMPARISONS)
    assert built_project.manifest["parent_map"]["exposure.holdout.holdout_report_page"] == [
        "model.holdout.holdout_report"
    ]


def test_the_report_can_be_absent_without_a_warning(built_project):
    built_project.run_dbt("parse", "--warn-error", "--vars", "{holdout_report: false}", "--target-path", "without")
    manifest = json.loads((built_project.path / "without/manifest.json").read_text(encoding="utf-8"))
    assert [name for name in manifest["parent_map"] if "holdout_report" in name] == []


def test_a_report_that_cannot_be_written_names_the_var(built_project):
    selection = ("--select", "holdout_report_data+", "--vars", "{holdout_report: models}")
    assert "Set the var holdout_report to another file" in built_project.run_dbt("run", *selection, ok=False).output


def test_a_later_build_keeps_unchanged_periods_and_a_full_refresh_does_not(built_project, tmp_path):
    project = Project(tmp_path)
    project.database.write_bytes(built_project.database.read_bytes())
    project.write("models/trips.sql", (built_project.path / "models/trips.sql").read_text())
    project.configure(
        vars={"holdout_comparisons": [{"name": "monitored", "relation": "trips"} | COMPARISONS["monitored"][1]]}
    )
    marked_payload = """json_merge_patch(payload, '{"labelled_rows": 77}')"""
    project.query(f"update holdout_results set payload = {marked_payload} where record = 'periods'")
    project.run_dbt("run", "--select", "+holdout_periods")
    # The latest period is always compared again.
    assert list(project.read_table("periods", "monitored").sort_values("period").labelled_rows.fillna(0)) == [77, 0]
    project.run_dbt("run", "--select", "+holdout_periods", "--full-refresh")
    columns = list(built_project.read_table("periods", "monitored").columns.drop("run_id"))
    assert get_sorted_rows(project.read_table("periods", "monitored"), columns) == get_sorted_rows(
        built_project.read_table("periods", "monitored"), columns
    )
