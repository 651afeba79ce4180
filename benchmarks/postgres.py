"""Build one comparison on PostgreSQL and on DuckDB, and measure the time and dbt's peak memory.

The rows have a key, 40 numbers and ten text columns, and every one is scored. Both engines start from loaded tables
and a parsed project. CPU time is dbt's and the server's together. The server is that of the engine tests, on
loopback, so this needs `make engines`.
"""

import resource
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
import psycopg2
import pyarrow as pa
import pyarrow.parquet as pq
from dbt_holdout.sources.warehouse_postgres import Postgres

from benchmarks.console import make_parser, print_table
from benchmarks.pairs import KEY, SIDES, PairDirectory
from benchmarks.project import REPOSITORY, THREAD_COUNT, Project
from benchmarks.shapes import Shape
from benchmarks.shapes.tuned import make_mixed

CASE = "rows"
SUMMARY_QUERY = "select auc, (select count(*) from holdout_scores) as scored from holdout_summary"
POSTGRES_TYPES = {pa.int64(): "bigint", pa.float64(): "double precision"}


def start_server() -> Any:
    """Start the engine tests' PostgreSQL server."""
    sys.path.extend([str(REPOSITORY / "tests/python"), str(REPOSITORY / "tests/python/engines")])
    return import_module("postgres_engine").Postgres()


def create_project(directory: Path, schema: str) -> Project:
    """Create a project that compares the tables train_rows and test_rows in `schema`."""
    project = Project(directory)
    tables = [{"name": f"{side}_rows"} for side in SIDES]
    project.write_file("models/sources.yml", {"sources": [{"name": "loaded", "schema": schema, "tables": tables}]})
    sources = {side: f"source('loaded', '{side}_rows')" for side in SIDES}
    project.declare_comparisons([{"name": CASE, "key": KEY, **sources}])
    return project


def read_child_cpu_seconds() -> float:
    """Read the CPU time of this process's terminated children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_server_cpu_seconds(postmaster: psutil.Process) -> float:
    """Read the CPU time of the server's running and terminated processes."""
    total = 0.0
    for process in [postmaster, *postmaster.children()]:
        times = process.cpu_times()
        total += times.user + times.system + times.children_user + times.children_system
    return total


def measure_build(project: Project, read_server_seconds: Callable[[], float]) -> dict[str, float]:
    """Parse `project`, and measure its build."""
    project.run_dbt("parse")
    dbt_start = read_child_cpu_seconds()
    server_start = read_server_seconds()
    usage = project.run_dbt("build")
    dbt_seconds = read_child_cpu_seconds() - dbt_start
    server_seconds = read_server_seconds() - server_start
    return {
        "seconds": usage.seconds,
        "CPU seconds": dbt_seconds + server_seconds,
        "of which server": server_seconds,
        "dbt MB": usage.peak_mb,
    }


def measure_duckdb(work_directory: Path, pair_directory: PairDirectory) -> dict[str, float]:
    """Load the pair into DuckDB, and measure a build."""
    project = create_project(work_directory / "duckdb", "main")
    for side in SIDES:
        project.run_query(f"create table {side}_rows as from '{pair_directory.get_path(CASE, side)}'")
    figures = measure_build(project, read_server_seconds=lambda: 0.0)
    return figures | project.run_query(SUMMARY_QUERY).iloc[0].to_dict()


def load_pair(connection: Any, pair_directory: PairDirectory) -> None:
    """Copy both sides into PostgreSQL, and finish the maintenance that would otherwise run during the build."""
    cursor = connection.cursor()
    engine = Postgres(connection, md5_prefix="")
    for side in SIDES:
        file = pq.ParquetFile(pair_directory.get_path(CASE, side))
        columns = [f"{field.name} {POSTGRES_TYPES.get(field.type, 'text')}" for field in file.schema_arrow]
        cursor.execute(f"drop table if exists {side}_rows; create table {side}_rows ({', '.join(columns)})")
        for batch in file.iter_batches():
            engine.append(f"{side}_rows", pa.table(batch))
    cursor.execute("vacuum analyze")
    cursor.execute("checkpoint")


def measure_postgres(work_directory: Path, pair_directory: PairDirectory, server: Any) -> dict[str, float]:
    """Load the pair into PostgreSQL, and measure a build."""
    project = create_project(work_directory / "postgres", "public")
    project.write_profile({"type": "postgres", "schema": "public", "threads": THREAD_COUNT, **server.login})
    pid_file_lines = (server.directory / "data" / "postmaster.pid").read_text().splitlines()
    postmaster = psutil.Process(int(pid_file_lines[0]))
    with closing(psycopg2.connect(**server.login)) as connection:
        connection.autocommit = True
        load_pair(connection, pair_directory)
        figures = measure_build(project, partial(read_server_cpu_seconds, postmaster))
        cursor = connection.cursor()
        cursor.execute(SUMMARY_QUERY)
        auc, scored_count = cursor.fetchone()
    return figures | {"auc": auc, "scored": scored_count}


def main() -> None:
    """Print both engines' figures for each row count."""
    parser = make_parser("postgres", __doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 5_000_000], help="of both sides together")
    options = parser.parse_args()

    pair_directory = PairDirectory(options.work / "pair")
    figures = {}
    server = start_server()
    try:
        for row_count in options.rows:
            Shape(make_mixed, row_count).write_pair(pair_directory, CASE, seed=0)
            figures[row_count, "DuckDB"] = measure_duckdb(options.work, pair_directory)
            figures[row_count, "PostgreSQL"] = measure_postgres(options.work, pair_directory, server)
    finally:
        server.stop()
    table = pd.DataFrame(figures).T.rename_axis(["rows", "engine"]).astype({"dbt MB": int, "scored": int})
    duckdb_cpu_seconds = table["CPU seconds"].groupby("rows").transform("first")
    table["CPU ratio"] = table["CPU seconds"] / duckdb_cpu_seconds
    table["auc"] = table["auc"].map("{:.6f}".format)
    print_table("PostgreSQL beside DuckDB", table, digits=1)


if __name__ == "__main__":
    main()
