"""Build one comparison on a Spark cluster with 1M rows and with 5M, and measure the driver's peak memory.

The rows have a key, four numbers and ten text columns. The cluster is on loopback, with two executor processes of
one core and 1 GB each, and every row is scored. It needs Java, and Linux for the memory figures.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import pyspark

from benchmarks.console import make_parser, print_table
from benchmarks.pairs import KEY, SIDES, PairDirectory
from benchmarks.process import BYTES_PER_MEGABYTE
from benchmarks.project import DBT_EXECUTABLE, REPOSITORY, Project
from benchmarks.shapes import Shape
from benchmarks.shapes.tuned import make_mixed

CASE = "rows"
POLL_INTERVAL_SECONDS = 0.25
BYTES_PER_KIBIBYTE = 1024
PROFILE = {
    "type": "spark",
    "method": "session",
    "host": "127.0.0.1",
    "schema": "benchmark",
    "server_side_parameters": {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "8",
    },
}


def create_project(directory: Path, pair_directory: PairDirectory) -> Project:
    """Create a project on Spark that compares the files of `pair_directory`."""
    project = Project(directory)
    for side in SIDES:
        project.write_file(f"models/{side}_rows.sql", f"select * from parquet.`{pair_directory.get_path(CASE, side)}`")
    project.declare_comparisons([{"name": CASE, "key": KEY, "train": "train_rows", "test": "test_rows"}])
    project.write_profile(PROFILE)
    return project


def prepare_environment(project: Project) -> dict[str, str]:
    """Create a SPARK_HOME inside `project`, and return the environment variables for dbt."""
    # The cluster's workers write under SPARK_HOME, which would otherwise be the installed package.
    spark_home = project.directory / "spark"
    spark_home.mkdir()
    for name in ("bin", "jars", "python"):
        (spark_home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    return os.environ | {
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(REPOSITORY / "python_helpers"),
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
    }


def read_driver_peaks(dbt_pid: int) -> dict[str, int]:
    """Read the peak resident megabytes so far of dbt and of its JVM, without the executors, the JVM's children."""
    peaks = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        # A process can exit between the listing and the read.
        with suppress(OSError, KeyError):
            status = dict(re.findall(r"(\w+):\s+(\S+)", path.read_text()))
            peak_mb = int(status["VmHWM"]) * BYTES_PER_KIBIBYTE // BYTES_PER_MEGABYTE
            if int(status["Pid"]) == dbt_pid:
                peaks["Python MB"] = peak_mb
            elif int(status["PPid"]) == dbt_pid and status["Name"] == "java":
                peaks["JVM MB"] = peak_mb
    return peaks


def measure_build(project: Project) -> dict[str, int]:
    """Run `dbt build`, and return its seconds and the driver's peak memory."""
    command = [str(DBT_EXECUTABLE), "build", "--no-use-colors"]
    environment = prepare_environment(project)
    peaks: dict[str, int] = {}
    start = time.perf_counter()
    with project.log_path.open("w") as log:
        process = subprocess.Popen(command, cwd=project.directory, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            peaks |= read_driver_peaks(process.pid)
            time.sleep(POLL_INTERVAL_SECONDS)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise SystemExit(f"dbt build failed: see {project.log_path}.")
    return {"seconds": round(seconds), **peaks}


def benchmark_row_count(directory: Path, row_count: int) -> dict[str, object]:
    """Write and build a pair of `row_count` rows, and return its figures."""
    pair_directory = PairDirectory(directory / "pair")
    # Create the project first, because that clears `directory`.
    project = create_project(directory, pair_directory)
    truth = Shape(partial(make_mixed, numeric_count=4), row_count).write_pair(pair_directory, CASE, seed=0)
    usage = measure_build(project)

    schema_directory = directory / "spark-warehouse" / "benchmark.db"
    summary = pd.read_parquet(schema_directory / "holdout_summary").iloc[0]
    scores = pd.read_parquet(schema_directory / "holdout_scores", columns=["test_likeness"])
    return {
        "rows": row_count,
        "rows scored": scores["test_likeness"].count(),
        "rows fitted": summary["fit_train_rows"] + summary["fit_test_rows"],
        "AUC": summary["auc"],
        "best AUC": truth["oracle_auc"],
        **usage,
    }


def main() -> None:
    """Print the driver's figures for each row count."""
    parser = make_parser("spark", __doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 5_000_000], help="of both sides together")
    options = parser.parse_args()
    rows = [benchmark_row_count(options.work / str(row_count), row_count) for row_count in options.rows]
    print_table("The driver on Spark", pd.DataFrame(rows).set_index("rows"), digits=3)


if __name__ == "__main__":
    main()
