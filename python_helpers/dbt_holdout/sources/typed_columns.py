"""Parses the columns of a text file that SQL filters on, where DuckDB read their numbers or dates as text."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from dbt_holdout.core.side import Side
from dbt_holdout.sources.duckdb_sql import build_read_parquet, quote_identifier
from dbt_holdout.sources.source import Source, TextParser, TextParserPlanner

BATCH_ROWS = 16_384
"""The number of rows that are held in memory while a file is rewritten."""


def parse_text_columns(
    cursor: Any,
    sources: Sequence[Source],
    relations: Sequence[str],
    column_names: Sequence[Sequence[str]],
    directory: Path,
    text_parser: TextParserPlanner,
) -> list[str]:
    """Rewrite each relation with some of its text columns parsed, so that SQL compares them by value.

    As text, `April 01, 2024` would sort after `2024-06-01`.

    Parameters
    ----------
    cursor
        A DuckDB cursor.
    sources, relations, column_names
        For train and, if there is one, test: its source, its SQL, and the text columns to parse.
    directory
        The directory for the rewritten rows.
    text_parser
        Plans the parsing of one column.

    Returns
    -------
    list of str
        The new relations, or `relations` if a source's filter is valid only for the text.
    """
    parsed_relations: dict[str, str] = {}
    for side, relation, names in zip(Side, relations, column_names, strict=False):
        if not names or relation in parsed_relations:
            continue
        parsers = {}
        for name in names:
            distinct_values = [_fetch_distinct_values(cursor, name, other, relation) for other in relations]
            if parser := text_parser(name, distinct_values):
                parsers[name] = parser
        if parsers:
            parsed_relations[relation] = _rewrite_relation(cursor, relation, side, parsers, directory)
    for source, relation in zip(sources, relations, strict=True):
        # A filter such as `month = 'Jan 2024'` is written for the text.
        if relation in parsed_relations and not _can_filter(cursor, parsed_relations[relation], source.conditions):
            return list(relations)
    return [parsed_relations.get(relation, relation) for relation in relations]


def _fetch_distinct_values(cursor: Any, name: str, relation: str, fallback_relation: str) -> pa.ChunkedArray:
    """Fetch the distinct values of the column `name` from `relation` or, if it has none, from `fallback_relation`."""
    stored_names = cursor.sql(f"from {relation} as t").columns
    if name.lower() not in map(str.lower, stored_names):
        relation = fallback_relation
    return cursor.sql(f"select distinct {quote_identifier(name)} from {relation} as t").to_arrow_table()[0]


def _rewrite_relation(
    cursor: Any, relation: str, side: Side, parsers: Mapping[str, TextParser], directory: Path
) -> str:
    """Write `relation` to a Parquet file with `parsers` applied, and return the SQL that reads that file."""
    path = Path(tempfile.mkdtemp(dir=directory)) / "rows.parquet"
    writer = None
    with ExitStack() as stack:
        for batch in cursor.sql(f"select * from {relation}").arrow(BATCH_ROWS):
            rows = pa.table(batch)
            for name, parse in parsers.items():
                rows = rows.set_column(rows.column_names.index(name), name, parse(rows[name], side))
            if writer is None:
                writer = stack.enter_context(pq.ParquetWriter(path, rows.schema))
            writer.write_table(rows)
    return relation if writer is None else build_read_parquet(path)


def _can_filter(cursor: Any, relation: str, conditions: Sequence[str]) -> bool:
    """Return whether each of `conditions` can be evaluated on every row of `relation`."""
    try:
        for condition in conditions:
            cursor.execute(f"select count(*) from {relation} as t where ({condition}\n)").fetchall()
    except duckdb.Error:
        return False
    return True
