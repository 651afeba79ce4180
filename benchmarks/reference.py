"""Time a fitted reference beside compare(), on real tables and on a large synthetic train side.

Each table is timed with no target, with a target and a prediction, and with `time` as well. All times are from a warm
interpreter, on pandas frames.

compare()     compare(train, batch), which fits train again
fit           fit_reference(train)
first batch   reference.compare(batch), which also fits the models that later batches reuse
second batch  reference.compare() on another batch of the same size
loaded batch  one batch on the result of load_reference, which fits those models again
ratio         second batch / compare()
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import dbt_holdout
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.console import make_parser, print_table
from benchmarks.pairs import KEY
from benchmarks.process import BYTES_PER_MEGABYTE, measure_seconds
from benchmarks.streams import make_stream
from benchmarks.tables import load_table

SYNTHETIC = "synthetic"
SYNTHETIC_FEATURE_COUNT = 30
TRAIN_MONTH_COUNT = 12
WARM_UP_ROW_COUNT = 6000
SETTINGS: dict[str, dict[str, Any]] = {
    "no target": {"exclude": ["y", "p", "time"]},
    "target and prediction": {"target": "y", "prediction": "p", "exclude": ["time"]},
    "with time": {"target": "y", "prediction": "p", "time": "time", "every": "month"},
}


@dataclass(frozen=True)
class DatedTable:
    """Name a real table, its numeric target, its time column and the month that follows train."""

    table: str
    target: str
    time_column: str
    batch_month: str
    dropped_columns: list[str]
    """These are functions of the time or of the target."""


@dataclass(frozen=True)
class BatchCase:
    """Hold train and two disjoint batches, each with a key, the label `y`, the prediction `p` and `time`."""

    train: pd.DataFrame
    first_batch: pd.DataFrame
    second_batch: pd.DataFrame


REAL_TABLES = {
    "hotels": DatedTable(
        "modeldata/hotel_rates",
        "avg_price_per_room",
        "arrival_date",
        "2017-07",
        ["historical_adr", "near_christmas", "near_new_years"],
    ),
    "weather": DatedTable("nycflights13/weather", "temp", "time_hour", "2013-11", ["month", "day", "dewp"]),
    "flights": DatedTable("nycflights13/flights", "arr_delay", "time_hour", "2013-11", ["month", "day", "arr_time"]),
}


def split_batches(train: pd.DataFrame, test: pd.DataFrame) -> BatchCase:
    """Divide `test` into two batches of alternating rows, so that both have one size and one distribution."""
    return BatchCase(train, test.iloc[0::2], test.iloc[1::2])


def predict_out_of_fold(features: pd.DataFrame, labels: pd.Series) -> np.ndarray:
    """Predict `labels` from the numeric `features`, with each row predicted by a model that was fitted without it."""
    model = HistGradientBoostingRegressor(max_iter=30, random_state=0)
    folds = KFold(3, shuffle=True, random_state=0)
    return cross_val_predict(model, features.select_dtypes("number"), labels, cv=folds)


def make_real_case(source: DatedTable) -> BatchCase:
    """Use the rows before `source.batch_month` as train, and that month as the batches."""
    table = load_table(source.table).dropna(subset=source.target)
    labels = table[source.target]
    times = pd.to_datetime(table[source.time_column], utc=True).dt.tz_localize(None)
    features = table.drop(columns=[source.target, source.time_column, *source.dropped_columns])
    rows = features.assign(**{KEY: table.index}, y=labels, p=predict_out_of_fold(features, labels), time=times)
    months = times.dt.to_period("M")
    return split_batches(rows[months < source.batch_month], rows[months == source.batch_month])


def make_synthetic_case(train_row_count: int, batch_row_count: int) -> BatchCase:
    """Generate a year of train, and two batches from the following month."""
    rows_per_month = train_row_count // TRAIN_MONTH_COUNT
    generate = partial(make_stream, period_count=TRAIN_MONTH_COUNT + 1, feature_count=SYNTHETIC_FEATURE_COUNT)
    train = generate(seed=0, rows_per_period=rows_per_month).head(TRAIN_MONTH_COUNT * rows_per_month)
    test = generate(seed=1, rows_per_period=2 * batch_row_count).tail(2 * batch_row_count)
    return split_batches(train, test.assign(**{KEY: test[KEY] + len(train)}))


def measure_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """Call `function`, and return its result and its wall time."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def measure_case(case: BatchCase, settings: dict[str, Any], reference_path: Path) -> dict[str, float]:
    """Time compare() and each operation of a reference, and measure the saved file."""
    options = {"key": KEY, "verbose": False, **settings}
    figures = {"compare()": measure_seconds(lambda: dbt_holdout.compare(case.train, case.second_batch, **options))}
    reference, figures["fit"] = measure_call(lambda: dbt_holdout.fit_reference(case.train, **options))
    figures["first batch"] = measure_seconds(lambda: reference.compare(case.first_batch))
    figures["second batch"] = measure_seconds(lambda: reference.compare(case.second_batch))
    figures["save"] = measure_seconds(lambda: reference.save(reference_path))
    loaded, figures["load"] = measure_call(lambda: dbt_holdout.load_reference(reference_path, verbose=False))
    figures["loaded batch"] = measure_seconds(lambda: loaded.compare(case.second_batch))
    figures["file MB"] = reference_path.stat().st_size / BYTES_PER_MEGABYTE
    return figures


def measure_medians(
    case: BatchCase, settings: dict[str, Any], reference_path: Path, repeat_count: int
) -> dict[str, float]:
    """Return the median of each figure of `measure_case`, and the ratio of the second batch to compare()."""
    runs = [measure_case(case, settings, reference_path) for _ in range(repeat_count)]
    medians = {name: median(run[name] for run in runs) for name in runs[0]}
    return medians | {"ratio": medians["second batch"] / medians["compare()"]}


def parse_options() -> argparse.Namespace:
    """Parse the command line."""
    names = [*REAL_TABLES, SYNTHETIC]
    parser = make_parser("reference", __doc__)
    parser.add_argument("--tables", nargs="+", default=names, choices=names)
    parser.add_argument("--train-rows", type=int, default=1_200_000, help="of the synthetic table")
    parser.add_argument("--batch-rows", type=int, default=5000, help="of the synthetic table")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each; the median time is given")
    return parser.parse_args()


def main() -> None:
    """Print the figures for each table and each set of settings."""
    options = parse_options()
    reference_path = options.work / "reference.holdout"
    # These settings import every module that the others need.
    measure_case(make_synthetic_case(WARM_UP_ROW_COUNT, batch_row_count=500), SETTINGS["with time"], reference_path)

    rows = []
    for name in options.tables:
        if name == SYNTHETIC:
            case = make_synthetic_case(options.train_rows, options.batch_rows)
        else:
            case = make_real_case(REAL_TABLES[name])
        sizes = {"train rows": f"{len(case.train):,}", "batch rows": f"{len(case.second_batch):,}"}
        for title, settings in SETTINGS.items():
            figures = measure_medians(case, settings, reference_path, options.repeats)
            rows.append({"table": name, "settings": title, **sizes, **figures})
    print_table("A fitted reference, in seconds", pd.DataFrame(rows).set_index(["table", "settings"]))


if __name__ == "__main__":
    main()
