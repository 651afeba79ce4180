"""Argument parsing and Markdown output for the benchmarks' commands."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "target" / "benchmarks"


def resolve_path(text: str) -> Path:
    """Convert an argument to an absolute path, because child processes run in other directories."""
    return Path(text).resolve()


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """Create the argument parser of the benchmark `name`, with the shared `--work` option."""
    parser = argparse.ArgumentParser(
        f"python -m benchmarks.{name}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--work", type=resolve_path, default=OUTPUT_DIRECTORY / name, help="the directory for pairs and dbt projects"
    )
    return parser


def print_table(title: str, table: pd.DataFrame, digits: int = 2) -> None:
    """Print `table` as Markdown, with its index as the first columns and floats rounded to `digits` decimals."""
    table = table.reset_index()
    print(f"### {title}\n")
    print(_format_row(table.columns, digits))
    print(_format_row(["---"] * len(table.columns), digits))
    for row in table.itertuples(index=False):
        print(_format_row(row, digits))
    print(flush=True)


def _format_row(values: Iterable[object], digits: int) -> str:
    """Format `values` as one row of a Markdown table."""
    cells = [_format_cell(value, digits) for value in values]
    return f"| {' | '.join(cells)} |"


def _format_cell(value: object, digits: int) -> str:
    """Format one value, with a dash for null."""
    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:.{digits}f}"
    return str(value)
