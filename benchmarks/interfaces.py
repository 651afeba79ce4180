"""Time each feature through each interface, on two real tables, each whole and at a tenth of its size.

A dbt node's time is the one that dbt logs for it. compare() runs in a warm interpreter.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dbt_holdout
import pandas as pd

from benchmarks.console import make_parser, print_table
from benchmarks.process import measure_seconds
from benchmarks.project import Project
from benchmarks.tables import load_table

SAMPLE_SHARES = (0.1, 1.0)
SPLIT_MODEL = """{{ config(materialized='table') }}
select *, {{ holdout.split('id') }} as split from read_parquet('rows.parquet')"""
GUARD_ARGUMENTS = {
    "no_leakage": {"key": "id"},
    "split_shares": {"key": "id", "test": 0.2},
    "no_key_moved": {"ledger": "ref('rows_ledger')"},
}
NODE_BY_TITLE = {
    "the split macro": "rows_split",
    "the ledger": "rows_ledger",
    **{guard: guard for guard in GUARD_ARGUMENTS},
    "the comparison": "holdout_results",
    "the report": "holdout_report",
}


@dataclass(frozen=True)
class Workload:
    """Hold a table, its target, and the column for the `by` setting."""

    table: pd.DataFrame
    target: str
    segment_column: str


def load_workloads() -> dict[str, Workload]:
    """Load both tables."""
    ratings = load_table("dslabs/movielens")
    return {
        "movielens": Workload(ratings.assign(decade=ratings["year"] // 10 * 10), "rating", "decade"),
        "military": Workload(load_table("openintro/military"), "hisp", "branch"),
    }


def time_python_api(rows: pd.DataFrame, workload: Workload, work_directory: Path) -> dict[str, float]:
    """Time each Python function on `rows`."""
    split_seconds = measure_seconds(lambda: dbt_holdout.split(rows["id"]))
    rows = rows.assign(split=dbt_holdout.split(rows["id"]))
    csv_path = work_directory / "rows.csv"
    rows.to_csv(csv_path, index=False)
    compare = partial(dbt_holdout.compare, split_column="split", key="id")
    # This call also warms up the interpreter.
    result = compare(rows, target=workload.target)
    return {
        "split()": split_seconds,
        "compare() on a frame": measure_seconds(lambda: compare(rows)),
        "on a CSV file": measure_seconds(lambda: compare(csv_path)),
        "with no key": measure_seconds(lambda: compare(rows.drop(columns="id"), key=None)),
        "with a target": measure_seconds(lambda: compare(rows, target=workload.target)),
        "with by": measure_seconds(lambda: compare(rows, by=workload.segment_column)),
        "report()": measure_seconds(lambda: result.report(work_directory / "report.html")),
    }


def create_project(rows: pd.DataFrame, target: str, directory: Path) -> Project:
    """Create a project that splits `rows`, with a ledger, the three guards and a comparison."""
    project = Project(directory)
    rows.to_parquet(directory / "rows.parquet")
    comparison = {"name": "rows", "relation": "rows_split", "split_column": "split", "key": "id", "target": target}
    project.declare_comparisons([comparison])
    project.write_file("models/rows_split.sql", SPLIT_MODEL)
    project.write_file("models/rows_ledger.sql", "{{ holdout.ledger(ref('rows_split'), key='id') }}")
    tests = []
    for guard, arguments in GUARD_ARGUMENTS.items():
        tests.append({f"holdout.{guard}": {"name": guard, "arguments": arguments}})
    project.write_file("models/rows.yml", {"models": [{"name": "rows_split", "data_tests": tests}]})
    return project


def time_dbt_nodes(rows: pd.DataFrame, target: str, work_directory: Path) -> dict[str, float]:
    """Time a whole build on `rows`, and each of its main nodes."""
    project = create_project(rows, target, work_directory / "project")
    project.run_dbt("parse")
    seconds = {"dbt build": project.run_dbt("build").seconds}
    seconds_by_node = {}
    for result in project.read_run_results():
        # A unique ID is TYPE.PACKAGE.NAME, and a test's has a hash after that.
        node = result["unique_id"].split(".")[2]
        seconds_by_node[node] = result["execution_time"]
    return seconds | {title: seconds_by_node[node] for title, node in NODE_BY_TITLE.items()}


def main() -> None:
    """Print the seconds of each feature, for each table and size."""
    work_directory = make_parser("interfaces", __doc__).parse_args().work
    work_directory.mkdir(parents=True, exist_ok=True)
    seconds = {}
    for name, workload in load_workloads().items():
        for share in SAMPLE_SHARES:
            rows = workload.table.sample(frac=share, random_state=0).rename_axis("id").reset_index()
            python_seconds = time_python_api(rows, workload, work_directory)
            dbt_seconds = time_dbt_nodes(rows, workload.target, work_directory)
            seconds[f"{name}, {len(rows):,} rows"] = python_seconds | dbt_seconds
    print_table("Seconds", pd.DataFrame(seconds).rename_axis("work"))


if __name__ == "__main__":
    main()
