"""Measure monitoring over time.

alarms  streams with 12 months of train and 6 of test: false alarms with no fault, and faults that begin in the fourth
clean   streams with 12 months of train, 1 of test and no fault: with and without segments, seasons and a model
months  24 months of 50,000 rows and 30 columns, beside NannyML's domain classifier and performance estimate
days    365 days of 2,000 rows and 30 columns, and later builds with nothing new and with one more day
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import dbt_holdout
import numpy as np
import pandas as pd

from benchmarks.console import make_parser, print_table
from benchmarks.pairs import KEY
from benchmarks.peers import Peer, add_environments_option
from benchmarks.project import Project
from benchmarks.streams import FAULTS, Fault, make_stream

ROLES: dict[str, Any] = {"key": KEY, "target": "y", "prediction": "p", "time": "time"}
STREAM_FILE_NAME = "stream.parquet"
TEST_START = "2023-02-01"
FIRST_FAULTY_PERIOD = 15
FAULT_START = pd.Timestamp("2023-05-01")
"""The start of `FIRST_FAULTY_PERIOD`."""
TRAIN_DAY_COUNT = 60
ROWS_PER_DAY = 2_000
SEGMENT_COUNT = 30
ROWS_PER_SEGMENT = 100
"""In each period of a clean stream."""
UNSEGMENTED_ROWS = 300


def score_stream(seed: int, fault: Fault) -> dict[str, float]:
    """Monitor one stream, and score the alarms before its fault and in the fault's first period."""
    rows = make_stream(
        seed,
        period_count=18,
        rows_per_period=2_000,
        feature_count=15,
        fault=fault,
        first_faulty_period=FIRST_FAULTY_PERIOD,
    )
    # Test's labels have not arrived yet.
    rows["y"] = rows["y"].where(rows["time"] < TEST_START)
    result = dbt_holdout.compare(rows, train_where=f"time < '{TEST_START}'", **ROLES)
    periods = result.periods
    is_alarm = (periods["verdict"] == "drifted") | (periods["harm"] == "harmful")
    is_first_faulty = periods["period"] == FAULT_START
    has_right_column = periods.loc[is_first_faulty, "top_feature"].iloc[0] == fault.column
    has_right_start = result.summary["since"].iloc[0] == FAULT_START
    return {
        "false alarms": is_alarm[periods["period"] < FAULT_START].mean(),
        "caught": is_alarm[is_first_faulty].iloc[0],
        "right column and since": has_right_column and has_right_start,
    }


def benchmark_alarms(options: argparse.Namespace) -> None:
    """Print the rates of false alarms and of detection, for each fault."""
    fault_names = list(FAULTS)
    rows = []
    for seed in range(options.seed, options.seed + options.streams):
        fault_name = fault_names[seed % len(fault_names)]
        scores = score_stream(seed, FAULTS[fault_name])
        rows.append({"fault": fault_name, **scores})
        rows.append({"fault": "all", **scores})
    print_table("Streams", pd.DataFrame(rows).groupby("fault").mean().astype(float))


def score_clean_stream(seed: int, *, has_segments: bool, is_seasonal: bool, has_model: bool) -> dict[str, float]:
    """Monitor one stream with no fault. Return whether it alerts, and its share of inconclusive rows in `periods`."""
    row_count = SEGMENT_COUNT * ROWS_PER_SEGMENT if has_segments else UNSEGMENTED_ROWS
    rows = make_stream(seed, period_count=13, rows_per_period=row_count, feature_count=7, is_seasonal=is_seasonal)
    settings = dict(ROLES)
    if not has_model:
        rows = rows.drop(columns=[settings.pop("target"), settings.pop("prediction")])
    if has_segments:
        rows["segment"] = np.random.default_rng(seed).choice([f"s{index}" for index in range(SEGMENT_COUNT)], len(rows))
        settings["by"] = "segment"
    result = dbt_holdout.compare(rows, train_where=f"time < '{TEST_START}'", n_jobs=1, verbose=False, **settings)
    decisions = pd.concat([result.summary[["verdict", "harm"]], result.periods[["verdict", "harm"]]])
    is_alert = decisions["verdict"].isin(["drifted", "leaked"]) | (decisions["harm"] == "harmful")
    return {"alerts": is_alert.any(), "inconclusive": (result.periods["verdict"] == "inconclusive").mean()}


def benchmark_clean(options: argparse.Namespace) -> None:
    """Print the share of clean streams that alert, for each kind of stream in turn."""
    names = ["has_segments", "is_seasonal", "has_model"]
    kinds = [dict(zip(names, flags, strict=True)) for flags in product([False, True], repeat=len(names))]
    rows = []
    for seed in range(options.seed, options.seed + options.streams):
        kind = kinds[seed % len(kinds)]
        scores = score_clean_stream(seed, **kind)
        rows.append({"stream": ", ".join(name for name in names if kind[name]) or "plain", **scores})
        rows.append({"stream": "all", **scores})
    print_table("Clean streams", pd.DataFrame(rows).groupby("stream").mean().astype(float))


def create_parsed_project(work_directory: Path, **settings: Any) -> Project:
    """Create and parse a project that monitors the stream in `work_directory`."""
    project = Project(work_directory / "project")
    relation = str(work_directory / STREAM_FILE_NAME)
    project.declare_comparisons([{"name": "stream", "relation": relation, **ROLES, **settings}])
    project.run_dbt("parse")
    return project


def benchmark_months(options: argparse.Namespace) -> None:
    """Print the times of holdout and NannyML on 6 months of train and 24 of test."""
    stream_path = options.work / STREAM_FILE_NAME
    test_start = "2022-08-01"
    make_stream(options.seed, period_count=6 + 24, rows_per_period=50_000, feature_count=30).to_parquet(stream_path)
    project = create_parsed_project(options.work, train_where=f"time < '{test_start}'")
    holdout_seconds = project.run_dbt("build").seconds
    nannyml = Peer("nannyml", options.environments)
    nannyml_seconds = nannyml.run_script("monitor.py", [stream_path, test_start], options.work / "nannyml.log").seconds
    seconds = {"holdout": holdout_seconds, "NannyML": nannyml_seconds, "ratio": nannyml_seconds / holdout_seconds}
    print_table("24 months, in seconds", pd.Series(seconds).to_frame("seconds"))


def benchmark_days(options: argparse.Namespace) -> None:
    """Print the times of first and incremental builds of a daily stream."""
    rows = make_stream(
        options.seed, period_count=TRAIN_DAY_COUNT + 366, rows_per_period=ROWS_PER_DAY, feature_count=30, frequency="D"
    )
    test_start = rows["time"].iloc[TRAIN_DAY_COUNT * ROWS_PER_DAY].date()
    project = create_parsed_project(options.work, train_where=f"time < '{test_start}'", every="day")

    def time_build(test_day_count: int) -> float:
        """Write the stream up to `test_day_count` days of test, and time a build."""
        row_count = (TRAIN_DAY_COUNT + test_day_count) * ROWS_PER_DAY
        rows.iloc[:row_count].to_parquet(options.work / STREAM_FILE_NAME)
        return project.run_dbt("build").seconds

    seconds = {"90 days": time_build(90)}
    # Discard the cached periods.
    project.database_path.unlink()
    seconds["365 days"] = time_build(365)
    seconds["nothing new"] = time_build(365)
    seconds["one more day"] = time_build(366)
    print_table("Days", pd.Series(seconds).to_frame("seconds"))


PARTS = {"alarms": benchmark_alarms, "clean": benchmark_clean, "months": benchmark_months, "days": benchmark_days}


def main() -> None:
    """Run the selected parts."""
    parser = make_parser("monitoring", __doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--streams", type=int, default=24, help="the number of streams for `alarms` and `clean`")
    parser.add_argument("--seed", type=int, default=0)
    add_environments_option(parser)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        PARTS[name](options)


if __name__ == "__main__":
    main()
