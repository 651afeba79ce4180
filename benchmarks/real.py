"""Time holdout beside five-fold LightGBM on real tables, each split in two by time or by a column.

The drift is real, so the best AUC is unknown. Each tool answers all the tables in one process, and with --each also
every table in a separate process, where starting dbt or Python is most of the time.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import dbt_holdout
import pandas as pd

from benchmarks.console import make_parser, print_table, resolve_path
from benchmarks.pairs import Comparison, Pair, PairDirectory
from benchmarks.peers import Peer, add_environments_option, read_answers
from benchmarks.process import measure_seconds
from benchmarks.tables import load_table
from benchmarks.timing import create_project, measure_build, measure_peer, warm_up

ANSWERS_FILE_NAME = "answers.jsonl"
SUMMARY_QUERY = "select comparison, train_rows + test_rows as rows, auc from holdout_summary"


@dataclass(frozen=True)
class TableSplit:
    """Name a table, the pandas expression that selects its test rows, and the columns that would leak the side."""

    table: str
    test_filter: str
    leaking_columns: list[str]


@dataclass(frozen=True)
class Timings:
    """Hold the process times of holdout and LightGBM, and holdout's summary of each comparison."""

    build_seconds: float
    lightgbm_seconds: float
    summary: pd.DataFrame

    @property
    def ratio(self) -> float:
        """Return LightGBM's time over holdout's."""
        return self.lightgbm_seconds / self.build_seconds


SPLITS = {
    "hotels": TableSplit(
        "modeldata/hotel_rates",
        "arrival_date > '2017-04'",
        ["arrival_date", "historical_adr", "near_christmas", "near_new_years"],
    ),
    "weather": TableSplit("nycflights13/weather", "origin == 'JFK'", ["origin", "time_hour"]),
    "loans": TableSplit("openintro/loans_full_schema", "issue_month == 'Mar-2018'", ["issue_month"]),
    "doctors": TableSplit("Ecdat/DoctorContacts", "sex == 'female'", ["sex"]),
    "insurance": TableSplit("Ecdat/HI", "region == 'south'", ["region"]),
    "mothers": TableSplit("AER/Fertility", "age > 32", ["age"]),
    "credit": TableSplit("modeldata/credit_data", "Home == 'rent'", ["Home"]),
    "survey": TableSplit("carData/GSSvocab", "year > 2000", ["year"]),
    "college": TableSplit("causaldata/close_college", "black == 1", ["black"]),
}


def make_pairs() -> Iterator[tuple[str, Pair]]:
    """Yield a named pair for each of `SPLITS`."""
    for case, split in SPLITS.items():
        table = load_table(split.table)
        is_test = table.eval(split.test_filter)
        rows = table.drop(columns=split.leaking_columns)
        yield case, Pair(rows[~is_test], rows[is_test])


def prepare_directory(options: argparse.Namespace) -> PairDirectory:
    """Index the pairs in `--pairs`, or else write the real tables' pairs into `--work`."""
    if options.pairs:
        directory = PairDirectory(options.pairs)
        cases = [path.name.split(".")[0] for path in sorted(directory.path.glob("*.train.parquet"))]
        directory.write_truth({case: {} for case in cases})
    else:
        directory = PairDirectory(options.work)
        directory.write_pairs(make_pairs())
    return directory


def measure_processes(
    directory: PairDirectory, comparisons: list[Comparison], lightgbm: Peer, repeat_count: int
) -> Timings:
    """Time one dbt build and one LightGBM process, which each answer all of `comparisons`."""
    project = create_project(directory, comparisons)
    build_usage = measure_build(project, repeat_count)
    lightgbm_usage = measure_peer(lightgbm, comparisons, directory.path / ANSWERS_FILE_NAME, repeat_count)
    summary = project.run_query(SUMMARY_QUERY).set_index("comparison")
    return Timings(build_usage.seconds, lightgbm_usage.seconds, summary)


def parse_options() -> argparse.Namespace:
    """Parse the command line."""
    parser = make_parser("real", __doc__)
    parser.add_argument("--pairs", type=resolve_path, help="time this directory of pairs, and write no new ones")
    parser.add_argument("--each", action="store_true", help="also time each table in a separate process")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each process; the median time is given")
    add_environments_option(parser)
    return parser.parse_args()


def main() -> None:
    """Print both tools' AUCs and warm times for each table, and the times of their whole processes."""
    options = parse_options()
    directory = prepare_directory(options)
    comparisons = directory.list_comparisons()
    lightgbm = Peer("lightgbm", options.environments)
    warm_up(options.work, [lightgbm])
    timings = measure_processes(directory, comparisons, lightgbm, options.repeats)

    table = timings.summary
    answers = read_answers(directory.path / ANSWERS_FILE_NAME)
    table["LightGBM's AUC"] = [answers[case]["auc"] for case in table.index]
    table["LightGBM, warm"] = [answers[case]["seconds"] for case in table.index]
    # Warm up this interpreter.
    dbt_holdout.compare(**comparisons[0])
    for comparison in comparisons:
        case = comparison["name"]
        table.loc[case, "compare(), warm"] = measure_seconds(partial(dbt_holdout.compare, **comparison))
        if options.each:
            table.loc[case, "ratio alone"] = measure_processes(directory, [comparison], lightgbm, options.repeats).ratio
    table = table.astype(float)
    table.loc["mean"] = table.mean()
    print_table("Real tables", table.astype({"rows": int}), digits=3)
    totals = {"build": timings.build_seconds, "LightGBM": timings.lightgbm_seconds, "ratio": timings.ratio}
    print_table("All in one process, in seconds", pd.DataFrame(totals, index=["all"]))


if __name__ == "__main__":
    main()
