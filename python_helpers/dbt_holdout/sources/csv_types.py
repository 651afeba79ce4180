"""Infers the column types of a delimited file with DuckDB's sniffer, leaving ambiguous values as text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_holdout.sources.column_matching import normalize_name
from dbt_holdout.sources.csv_layout import CsvLayout
from dbt_holdout.sources.duckdb_sql import build_literal, build_path_literal, quote_identifier
from dbt_holdout.sources.parsed_table import ParsedTable
from dbt_holdout.sources.source import Source

TYPE_OPTIONS = ("types", "dtypes", "column_types", "columns")
NAME_OPTIONS = ("names", "column_names", "columns")
COLUMN_OPTIONS = frozenset({*TYPE_OPTIONS, *NAME_OPTIONS, "all_varchar", "normalize_names"})
"""The sniffer applies these to the columns that it returns."""
TYPES_BY_FORMAT_OPTION = {"dateformat": "DATE", "timestampformat": "TIMESTAMP"}
MONTH_COUNT = 12
DECIMAL_COMMA_NUMBER = re.compile(r"-?[\d.]+,(\d\d?|\d{4,})")
"""A number whose comma cannot be a thousands separator."""
DOT_GROUPED_INTEGER = re.compile(r"(NA|0|-?[1-9]\d{0,2}(\.\d{3})?)?")
"""A null, or a number whose dot, if it has one, may be a thousands separator."""


@dataclass(frozen=True)
class CsvSchema:
    """The columns of a delimited file, and the `read_csv` options that parse them."""

    types: dict[str, str]
    options: dict[str, Any]
    date_formats: dict[str, str]
    """As in `ParsedTable`."""


def get_declared_types(source: Source) -> dict[str, str]:
    """Return the types that the `csv_options` of `source` declare, in lower case, by normalised column name."""
    declared_types: dict[str, str] = {}
    for option in TYPE_OPTIONS:
        types = source.csv_options.get(option)
        if isinstance(types, dict):
            declared_types |= {normalize_name(str(name)): str(type_name).lower() for name, type_name in types.items()}
    return declared_types


def build_read_csv(path: Path, options: Mapping[str, Any], types: Mapping[str, str]) -> str:
    """Build a `read_csv` call that reads the columns in `types` and detects nothing."""
    read_options = {name: value for name, value in options.items() if name not in COLUMN_OPTIONS}
    read_options |= {"auto_detect": False, "columns": dict(types)}
    return f"read_csv({_build_arguments(path, read_options)})"


def infer_schema(
    cursor: Any, source: Source, path: Path, layout: CsvLayout, options: Mapping[str, Any], other: ParsedTable | None
) -> CsvSchema:
    """Infer the column types of the clean copy at `path` of the file of `source`.

    DuckDB takes the first interpretation of a number or a date that fits. Where a second fits too, and the `other`
    side does not decide between them, the column is left as text for the column readers, which see both sides.
    """
    sniff_query = (
        f"select Columns, Escape, DateFormat, TimestampFormat from sniff_csv({_build_arguments(path, options)})"
    )
    columns, escape, *formats = cursor.execute(sniff_query).fetchall()[0]
    types = {column["name"]: column["type"] for column in columns}
    guessed_formats = {}
    for option, date_format in zip(TYPES_BY_FORMAT_OPTION, formats, strict=True):
        # With no format DuckDB reads every ISO variant, and with an ISO format only that one.
        if date_format and not date_format.startswith("%Y-") and option not in options:
            guessed_formats[option] = date_format
    read_options = {"escape": escape.replace("(empty)", ""), **guessed_formats, **options}

    ambiguous_names = [] if "decimal_separator" in options else _find_ambiguous_numbers(layout, types, other)
    other_formats = other.date_formats if other else {}
    certain_formats = {}
    for option, date_format in guessed_formats.items():
        names = [name for name, type_name in types.items() if type_name == TYPES_BY_FORMAT_OPTION[option]]
        if _is_certain_format(cursor, build_read_csv(path, read_options, types), date_format, names):
            certain_formats[option] = date_format
        elif sorted(other_formats.get(option, "")) == sorted(date_format):
            # The other side's format has the same fields, in a known order.
            read_options[option] = other_formats[option]
        else:
            ambiguous_names += names
    declared_types = get_declared_types(source)
    types |= {name: "VARCHAR" for name in ambiguous_names if normalize_name(name) not in declared_types}
    return CsvSchema(types, read_options, certain_formats)


def _is_certain_format(cursor: Any, relation: str, date_format: str, names: Sequence[str]) -> bool:
    """Return whether the dates in the columns `names` of `relation` can only have the field order of `date_format`."""
    if date_format.startswith("%Y"):
        return True
    if "%y" in date_format or not names:
        return False
    has_late_day = " or ".join(f"day({quote_identifier(name)}) > {MONTH_COUNT}" for name in names)
    return bool(cursor.execute(f"select 1 from {relation} where {has_late_day} limit 1").fetchall())


def _find_ambiguous_numbers(layout: CsvLayout, types: Mapping[str, str], other: ParsedTable | None) -> list[str]:
    """Find the floating-point columns in which `1.234` may mean 1234."""
    rows = [row for row in layout.rows[1:] if len(row) == len(types)]
    if not rows:
        return []
    other_types = {normalize_name(name): type_name for name, type_name in other.types.items()} if other else {}
    has_decimal_commas = any(any(map(DECIMAL_COMMA_NUMBER.fullmatch, row)) for row in rows)
    may_be_european = layout.csv_format.delimiter != ","
    names = []
    for (name, type_name), cells in zip(types.items(), zip(*rows, strict=True), strict=True):
        if type_name != "DOUBLE" or not all(map(DOT_GROUPED_INTEGER.fullmatch, cells)):
            continue
        other_type = other_types.get(normalize_name(name), "")
        other_may_be_integer = "INT" in other_type or "VARCHAR" in other_type
        if has_decimal_commas or (may_be_european and other_may_be_integer):
            names.append(name)
    return names


def _build_arguments(path: Path, options: Mapping[str, Any]) -> str:
    """Build the argument list of `read_csv` or `sniff_csv`."""
    all_options = {**options, "hive_partitioning": False}
    named_arguments = (f"{quote_identifier(name)} = {build_literal(value)}" for name, value in all_options.items())
    return ", ".join([build_path_literal(path), *named_arguments])
