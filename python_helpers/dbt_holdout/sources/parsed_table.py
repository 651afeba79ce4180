"""The result of parsing a file, and the Parquet copy that holds its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dbt_holdout.core.finding import Finding
from dbt_holdout.sources.duckdb_sql import build_literal, build_read_parquet, quote_identifier

ROW_GROUP_BYTES = 32 << 20
"""Writers and readers hold a whole row group in memory."""
MIN_ROW_GROUP_ROWS = 2_048
"""DuckDB's minimum."""
MAX_ROW_GROUP_ROWS = 122_880
"""DuckDB's default."""
CELL_OVERHEAD_BYTES = 8
"""A cell takes about this much memory in addition to its text."""
WIDE_INTEGER_TYPES = ("HUGEINT", "UHUGEINT", "BIGNUM")
"""Parquet would round these to doubles, so they are stored as text."""


@dataclass(frozen=True)
class ParsedTable:
    """A source's rows in DuckDB, before its columns are matched with the other side's."""

    relation: str
    """The SQL that follows `from`."""
    types: dict[str, str]
    """DuckDB's type for each column, in upper case."""
    date_formats: dict[str, str] = field(default_factory=dict)
    """The `dateformat` and `timestampformat`, where the values allow only one order of day and month."""
    has_names: bool = True
    """False if the column names are generated, because a file has no header."""
    findings: tuple[Finding, ...] = ()
    skipped_row_indices: Sequence[int] = ()
    """As in `OpenedSource`."""

    @classmethod
    def from_relation(cls, cursor: Any, relation: str) -> ParsedTable:
        """Describe a `relation` that DuckDB can already query."""
        return cls(relation, fetch_types(cursor, relation))


def fetch_types(cursor: Any, relation: str) -> dict[str, str]:
    """Return DuckDB's type for each column of `relation`, in upper case."""
    rows = cursor.execute(f"describe select * from {relation} as t").fetchall()
    return {name: type_name for name, type_name, *_ in rows}


def save_parquet(cursor: Any, relation: str, types: Mapping[str, str], directory: Path, row_bytes: float) -> str:
    """Copy `relation` to a Parquet file in `directory`, and return the SQL that reads it with the same `types`."""
    path = directory / "rows.parquet"
    wide_types = {name: type_name for name, type_name in types.items() if type_name in WIDE_INTEGER_TYPES}
    row_group_size = ROW_GROUP_BYTES / (row_bytes + CELL_OVERHEAD_BYTES * len(types))
    row_group_size = min(max(row_group_size, MIN_ROW_GROUP_ROWS), MAX_ROW_GROUP_ROWS)
    stored_relation = _cast_columns(relation, dict.fromkeys(wide_types, "VARCHAR"))
    options = f"format parquet, row_group_size {int(row_group_size)}"
    cursor.execute(f"copy (from {stored_relation}) to {build_literal(str(path))} ({options})")
    return _cast_columns(build_read_parquet(path), wide_types)


def _cast_columns(relation: str, types: Mapping[str, str]) -> str:
    """Build a relation in which each column in `types` is cast to its type."""
    if not types:
        return relation
    casts = []
    for name, type_name in types.items():
        identifier = quote_identifier(name)
        casts.append(f"cast({identifier} as {type_name}) as {identifier}")
    return f"(select * replace ({', '.join(casts)}) from {relation})"
