"""Time a whole `dbt build` beside five-fold adversarial validation with XGBoost and LightGBM, on the same files.

mixed, faint, nonlinear, no_key,
clusters, policy, sensors, orders,
rules, trips, patients, accounts  1M rows of 50 columns
wide                              20,000 rows of 2,000 columns
text                              200,000 rows of text with up to 100,000 levels
ten_million                       10M rows of `mixed`, holdout alone, with DuckDB's memory_limit at 1 GB
demo                              this repository, beside an empty project with as many nodes
many                              10, 25 and 50 comparisons of 3,000 rows
"""

import argparse
import os
import platform
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.console import make_parser, print_table
from benchmarks.pairs import PairDirectory
from benchmarks.peers import Peer, add_environments_option, read_answers
from benchmarks.project import REPOSITORY, Project
from benchmarks.shapes import SHAPES
from benchmarks.timing import SMALL_SHAPE, create_project, measure_build, measure_peer, warm_up, write_shapes

PEER_NAMES = ["xgboost", "lightgbm"]
LARGEST_SHAPE = "ten_million"
COMPARISON_COUNTS = [10, 25, 50]
BASELINE_PYTHON_MODEL = """import sklearn.ensemble


def model(dbt, session):
    return session.sql("select 1 as one")
"""


def measure_shape(
    name: str, directory: PairDirectory, row_count: int, peers: list[Peer], repeat_count: int
) -> list[dict[str, Any]]:
    """Measure holdout and `peers` on the one pair in `directory`, and return a table row for each tool."""
    is_largest = name == LARGEST_SHAPE
    comparisons = directory.list_comparisons()
    [(case, truth)] = directory.read_truth().items()
    project = create_project(directory, comparisons, memory_limit="1GB" if is_largest else None)
    usages = {"holdout": measure_build(project, repeat_count)}
    scored_count = project.run_query("select count(test_likeness) from holdout_scores").iloc[0, 0]
    if scored_count != row_count:
        raise SystemExit(f"{name}: holdout scored {scored_count:,} of {row_count:,} rows.")
    aucs = {"holdout": project.run_query("select auc from holdout_summary").iloc[0, 0]}

    for peer in [] if is_largest else peers:
        answers_path = directory.path / f"answers.{peer.name}.jsonl"
        usages[peer.name] = measure_peer(peer, comparisons, answers_path, repeat_count)
        answer = read_answers(answers_path)[case]
        if "error" in answer:
            raise SystemExit(f"{name}: {peer.name} failed with {answer['error']}")
        aucs[peer.name] = answer["auc"]

    return [
        {
            "shape": name,
            "rows": f"{row_count:,}",
            "tool": tool,
            "seconds": usage.seconds,
            "time / holdout's": usage.seconds / usages["holdout"].seconds,
            "peak MB": round(usage.peak_mb),
            "AUC": f"{aucs[tool]:.3f}",
            "best possible AUC": f"{truth['oracle_auc']:.3f}",
        }
        for tool, usage in usages.items()
    ]


def print_shapes(rows: list[dict[str, Any]]) -> None:
    """Print the rows from `measure_shape`, and how holdout's time grows from 1M rows to 10M."""
    table = pd.DataFrame(rows).set_index(["shape", "tool"])
    print_table("Large pairs", table, digits=1)
    seconds = table["seconds"].xs("holdout", level="tool")
    if {"mixed", LARGEST_SHAPE} <= set(seconds.index):
        growth = seconds[LARGEST_SHAPE] / seconds["mixed"]
        print(f"Ten times the rows take holdout {growth:.1f} times as long, and every row is scored.\n")


def create_baseline_project(directory: Path, node_count: int, test_count: int) -> Project:
    """Create a project of trivial nodes, one of which imports scikit-learn."""
    project = Project(directory)
    project.write_file("models/imports.py", BASELINE_PYTHON_MODEL)
    for index in range(test_count):
        project.write_file(f"tests/test_{index}.sql", "select 1 where false")
    for index in range(node_count - test_count - 1):
        project.write_file(f"models/model_{index}.sql", "select 1 as one")
    return project


def benchmark_demo(work_directory: Path, repeat_count: int) -> None:
    """Print the build time of this repository, and that of a trivial project with as many nodes."""
    demo = Project(work_directory / "demo", root=REPOSITORY)
    demo_seconds = measure_build(demo, repeat_count).seconds
    node_ids = [result["unique_id"] for result in demo.read_run_results()]
    test_count = sum(node_id.startswith("test.") for node_id in node_ids)
    baseline = create_baseline_project(work_directory / "empty", len(node_ids), test_count)
    baseline_seconds = measure_build(baseline, repeat_count).seconds
    seconds = {"demo": demo_seconds, "empty project": baseline_seconds, "difference": demo_seconds - baseline_seconds}
    print_table(f"The demo, {len(node_ids)} nodes", pd.Series(seconds).rename_axis("build").to_frame("seconds"))


def benchmark_many_comparisons(directory: PairDirectory, repeat_count: int) -> None:
    """Print how the build's time and memory grow with the number of small comparisons."""
    comparisons = directory.list_comparisons()
    usages = []
    for comparison_count in COMPARISON_COUNTS:
        project = create_project(directory, comparisons[:comparison_count])
        usages.append(measure_build(project, repeat_count))
    seconds = pd.Series([usage.seconds for usage in usages], index=COMPARISON_COUNTS)
    columns = {
        "seconds": seconds,
        "seconds each": seconds / seconds.index,
        "seconds for each one added": seconds.diff() / seconds.index.diff(),
        "peak MB of the largest process": [round(usage.peak_mb) for usage in usages],
    }
    print_table(f"Comparisons of {SMALL_SHAPE.row_count:,} rows", pd.DataFrame(columns).rename_axis("comparisons"))


def parse_options() -> argparse.Namespace:
    """Parse the command line."""
    names = [*SHAPES, "demo", "many"]
    parser = make_parser("speed", __doc__)
    parser.add_argument("--shapes", nargs="+", default=names, choices=names, metavar="SHAPE")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the row count of the large shapes")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each; the median time is given")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", default=PEER_NAMES, choices=PEER_NAMES)
    parser.add_argument("--write-only", action="store_true", help="write the pairs into the work directory, and stop")
    add_environments_option(parser)
    return parser.parse_args()


def main() -> None:
    """Write the selected pairs, and time each tool on them."""
    options = parse_options()
    row_counts = {name: round(SHAPES[name].row_count * options.scale) for name in options.shapes if name in SHAPES}
    directories = {}
    for name, row_count in row_counts.items():
        shape = replace(SHAPES[name], row_count=row_count)
        directories[name] = write_shapes(options.work / name, [shape], options.seed)
    if "many" in options.shapes:
        directories["many"] = write_shapes(options.work / "many", [SMALL_SHAPE] * max(COMPARISON_COUNTS), options.seed)
    if options.write_only:
        return

    needs_peers = any(name != LARGEST_SHAPE for name in row_counts)
    peers = [Peer(name, options.environments) for name in options.peers] if needs_peers else []
    warm_up(options.work, peers)
    print(
        f"{os.cpu_count()} cores, {platform.machine()} {platform.system()}, Python {platform.python_version()}. "
        f"Times are of whole processes, the median of {options.repeats}. Builds are warm (bytecode compiled, "
        "partial parse present), with default settings, two threads and an empty database.\n"
    )
    rows = []
    for name, row_count in row_counts.items():
        rows += measure_shape(name, directories[name], row_count, peers, options.repeats)
    if rows:
        print_shapes(rows)
    if "demo" in options.shapes:
        benchmark_demo(options.work, options.repeats)
    if "many" in options.shapes:
        benchmark_many_comparisons(directories["many"], options.repeats)


if __name__ == "__main__":
    main()
