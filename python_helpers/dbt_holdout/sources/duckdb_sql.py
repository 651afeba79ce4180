"""Writes names, values and file paths in DuckDB's SQL."""

import glob
from pathlib import Path
from typing import Any


def quote_identifier(name: str) -> str:
    """Quote `name` in double quotes, as standard SQL does."""
    escaped = name.replace('"', '""')
    return f'"{escaped}"'


def build_literal(value: Any) -> str:
    """Build a literal from a YAML value: a list, a mapping, a string, a number, a boolean or None."""
    if isinstance(value, list):
        items = map(build_literal, value)
        return f"[{', '.join(items)}]"
    if isinstance(value, dict):
        entries = (f"{build_literal(str(key))}: {build_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, str):
        # DuckDB's parser ends a query at a NUL character.
        escaped = value.replace("'", "''").replace("\0", "' || chr(0) || '")
        return f"'{escaped}'"
    return "null" if value is None else str(value).lower()


def build_path_literal(path: Path) -> str:
    """Build a literal that matches only `path` where DuckDB expects a glob pattern."""
    return build_literal(glob.escape(str(path)))


def build_read_parquet(path: Path) -> str:
    """Build the `read_parquet` call for one file."""
    # A directory name such as split=train is a column only of a set of files.
    return f"read_parquet({build_path_literal(path)}, hive_partitioning = false)"
