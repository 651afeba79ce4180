"""Parses a JSON or JSON Lines file into Parquet."""

import shutil
from pathlib import Path
from typing import Any

from dbt_holdout.sources.duckdb_sql import build_path_literal, quote_identifier
from dbt_holdout.sources.file_errors import make_file_error
from dbt_holdout.sources.parsed_table import fetch_types, save_parquet
from dbt_holdout.sources.source import Source
from dbt_holdout.sources.text_file import TextFile

READ_OPTIONS = "sample_size = -1, hive_partitioning = false, dateformat = '%Y-%m-%d', timestampformat = 'iso'"
"""Without the formats, DuckDB would guess the order of day and month."""
UNSTRUCTURED_COLUMNS = ["json"]
"""DuckDB's columns for a file in which it finds no records."""


def parse_json(cursor: Any, source: Source, text: TextFile, directory: Path) -> str:
    """Convert the JSON `text` of `source` to a Parquet file in `directory`, and return the SQL that reads it."""
    copy_path = directory / "rows.json"
    with text.open() as file, copy_path.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(file, copy)
    relation = f"read_json({build_path_literal(copy_path)}, {READ_OPTIONS})"
    types = fetch_types(cursor, relation)
    if list(types) == UNSTRUCTURED_COLUMNS:
        # By default, DuckDB reads objects with hundreds of keys as one map.
        relation = f"read_json({build_path_literal(copy_path)}, {READ_OPTIONS}, map_inference_threshold = -1)"
        types = fetch_types(cursor, relation)
    row_count = cursor.execute(f"select count(*) from {relation}").fetchall()[0][0]
    records = _select_records(source, relation, types, row_count)
    row_bytes = copy_path.stat().st_size / max(row_count, 1)
    saved_relation = save_parquet(cursor, records, fetch_types(cursor, records), directory, row_bytes)
    copy_path.unlink()
    return saved_relation


def _select_records(source: Source, relation: str, types: dict[str, str], row_count: int) -> str:
    """Build a relation with one row for each record, unwrapping a document such as `{"data": [...]}`."""
    list_names = [name for name, type_name in types.items() if _is_struct_list(type_name)]
    if row_count == 1 and len(list_names) == 1:
        items = f"select unnest({quote_identifier(list_names[0])}) as item from {relation}"
        return f"(select unnest(item) from ({items}))"
    has_nested_column = any(type_name.endswith((")", "]")) for type_name in types.values())
    if list(types) == UNSTRUCTURED_COLUMNS or (row_count == 1 and has_nested_column):
        fix = "Save one object for each row, as pandas does with orient='records'"
        raise make_file_error(source, f"is not a list of objects. {fix}")
    return relation


def _is_struct_list(type_name: str) -> bool:
    """Return whether DuckDB's `type_name` is that of a list of structs."""
    return type_name.startswith("STRUCT") and type_name.endswith("[]")
