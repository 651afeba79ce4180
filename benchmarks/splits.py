"""Time the split macros and their Python equivalents beside the hash-split article's code and a bare md5().

    python benchmarks/splits.py [--rows 10000000] [--twin-rows 1000000] [--repeats 3]

dbt renders the macros, and DuckDB runs that SQL over a table in memory. Each figure is the best of the repeats.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dbt_holdout
import duckdb
import numpy as np
import pandas as pd
import yaml

REPOSITORY = Path(__file__).resolve().parents[1]
ARTICLE_THRESHOLD = 0.2 * 2**32
"""The article puts a key in test if its CRC32 is in the lowest fifth of the range."""
MACRO_CALLS = {
    "integer": "holdout.split('id', validation=0.1)",
    "crc32": "holdout.split('id', method='crc32')",
    "text": "holdout.split('email', validation=0.1)",
    "composite": "holdout.split(['shop', 'id'], validation=0.1)",
}
HASH_INPUTS = {
    "text": "'5:split0:' || email",
    "composite": "'5:split0:' || strlen(shop) || ':' || shop || id",
}
"""The exact text that the macro hashes."""
PROJECT_FILES = {
    "dbt_project.yml": {"name": "bench", "profile": "bench", "flags": {"send_anonymous_usage_stats": False}},
    "profiles.yml": {"bench": {"target": "dev", "outputs": {"dev": {"type": "duckdb"}}}},
    "packages.yml": {"packages": [{"local": str(REPOSITORY)}]},
}


@dataclass(frozen=True)
class Baseline:
    """Hold the name and the time of the code that holdout is compared with."""

    name: str
    seconds: float


def render_macro_calls() -> dict[str, str]:
    """Compile `MACRO_CALLS` to SQL with dbt."""
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        for name, content in PROJECT_FILES.items():
            (directory / name).write_text(yaml.safe_dump(content))
        (directory / "dbt_packages").mkdir()
        (directory / "dbt_packages" / "holdout").symlink_to(REPOSITORY)
        (directory / "models").mkdir()
        for kind, call in MACRO_CALLS.items():
            (directory / "models" / f"{kind}.sql").write_text("{{ " + call + " }}")
        subprocess.run([Path(sys.executable).with_name("dbt"), "compile", "--quiet"], cwd=directory, check=True)
        compiled_directory = directory / "target" / "compiled" / "bench" / "models"
        return {kind: (compiled_directory / f"{kind}.sql").read_text() for kind in MACRO_CALLS}


def create_database(row_count: int) -> duckdb.DuckDBPyConnection:
    """Create an in-memory database whose table `customers` has integer and text keys."""
    connection = duckdb.connect()
    connection.execute("set enable_progress_bar = false")
    connection.execute(f"""
        create table customers as
        select range as id, 'user' || range || '@example.com' as email, 'shop ' || range % 1000 as shop
        from range({row_count})
    """)
    return connection


def measure_best_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the shortest time of `repeat_count` calls of `function`."""
    return min(timeit.repeat(function, number=1, repeat=repeat_count))


def measure_article(frame: pd.DataFrame, repeat_count: int) -> Baseline:
    """Time the article's rule on `frame`, without the copying of rows into two frames that follows it there."""

    def select_test_rows() -> pd.Series:
        """Apply the article's rule to each key."""
        hashes = frame["id"].apply(lambda key: zlib.crc32(np.int64(key)))
        return hashes < ARTICLE_THRESHOLD

    return Baseline("the article", measure_best_seconds(select_test_rows, repeat_count))


def print_row(title: str, seconds: float, baseline: Baseline, target_speedup: str) -> None:
    """Print one timing as a row of the Markdown table."""
    speedup = baseline.seconds / seconds
    cells = [title, f"{seconds:.2f} s", baseline.name, f"{baseline.seconds:.2f} s", f"{speedup:.2f}x", target_speedup]
    print(f"| {' | '.join(cells)} |", flush=True)


def benchmark_macros(
    connection: duckdb.DuckDBPyConnection, sql_by_kind: dict[str, str], row_count: int, repeat_count: int
) -> None:
    """Print the time of each rendered macro on the table `customers`."""

    def time_expression(expression: str) -> float:
        """Time a query that evaluates `expression` for every row."""
        query = f"select max({expression}) from customers"
        return measure_best_seconds(lambda: connection.execute(query).fetchall(), repeat_count)

    article = measure_article(pd.DataFrame({"id": np.arange(row_count)}), repeat_count)
    for kind, target_speedup in {"integer": "5x", "crc32": "10x"}.items():
        print_row(f"SQL, {row_count:,} keys, {kind}", time_expression(sql_by_kind[kind]), article, target_speedup)
    for kind, hash_input in HASH_INPUTS.items():
        bare_md5 = Baseline("bare md5()", time_expression(f"md5({hash_input})"))
        print_row(f"SQL, {row_count:,} keys, {kind}", time_expression(sql_by_kind[kind]), bare_md5, "0.5x")


def benchmark_python(frame: pd.DataFrame, repeat_count: int) -> None:
    """Print the time of `split()` on each kind of key in `frame`."""
    article = measure_article(frame, repeat_count)
    calls = {
        "integer": partial(dbt_holdout.split, frame["id"], validation=0.1),
        "crc32": partial(dbt_holdout.split, frame["id"], method="crc32"),
        "text": partial(dbt_holdout.split, frame["email"], validation=0.1),
        "composite": partial(dbt_holdout.split, frame[["shop", "id"]], validation=0.1),
    }
    for kind, call in calls.items():
        print_row(f"Python, {len(frame):,} keys, {kind}", measure_best_seconds(call, repeat_count), article, "1x")


def main() -> None:
    """Print the timings of the macros, and then those of the Python function."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the number of keys for the macros")
    parser.add_argument("--twin-rows", type=int, default=1_000_000, help="the number of keys for the Python function")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    sql_by_kind = render_macro_calls()
    connection = create_database(options.rows)
    print("| Work | holdout | Baseline | Baseline's time | Speed against it | Target |")
    print("|---|---|---|---|---|---|")
    benchmark_macros(connection, sql_by_kind, options.rows, options.repeats)
    frame = connection.execute(f"from customers limit {options.twin_rows}").df()
    benchmark_python(frame, options.repeats)


if __name__ == "__main__":
    main()
