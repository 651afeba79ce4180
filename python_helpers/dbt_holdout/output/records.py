"""Converts the result tables to and from the JSON records that `holdout_results` stores."""

import json
import math
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime
from functools import cache
from typing import Any, get_args

import numpy as np
import pandas as pd

from dbt_holdout import __version__
from dbt_holdout.core.tables import Tables

ROW_TYPES = {table.name: get_args(table.type)[0] for table in fields(Tables)}
"""The class of each table's rows."""
INTERNAL_COLUMNS = {
    "summary": [
        "settings",
        "leading_features",
        "package_version",
        "in_history",
        "recommends_weights",
        "requires_action",
    ],
    "distributions": ["kind", "transform"],
    "periods": ["decision", "fingerprint"],
}
"""Only the history, the report and later builds read these, so the tables that users query omit them."""
DTYPES = {float: "float64", int: "Int64", bool: "boolean", date: "datetime64[us]", datetime: "datetime64[us]"}


@dataclass(frozen=True)
class Run:
    """One build, or one call of `compare()`."""

    id: str
    start_time: datetime
    """In UTC."""

    @classmethod
    def start(cls) -> Run:
        """Return a run that starts now. Run ids sort by time."""
        now = datetime.now(UTC).replace(tzinfo=None)
        return cls(f"{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}", now)


@dataclass(frozen=True)
class Record:
    """A row of any result table, as `holdout_results` stores it."""

    comparison: str
    record: str
    """The table's name in `Tables`."""
    payload: str
    run_id: str


def make_records(comparison_name: str, tables: Tables, run: Run) -> list[Record]:
    """Convert every row of `tables` to a record, and stamp the summary with the run's time and the version."""
    summary = replace(tables.summary[0], run_at=run.start_time, package_version=__version__)
    records = []
    for table_name, rows in vars(replace(tables, summary=[summary])).items():
        records += [Record(comparison_name, table_name, serialize_row(row), run.id) for row in rows]
    return records


def serialize_row(row: Any) -> str:
    """Return a row of any result table as a JSON object."""
    return json.dumps({name: _convert_to_json_value(value) for name, value in vars(row).items()})


def parse_row(table_name: str, payload: str) -> Any:
    """Return the row that `payload` holds, or None if a release with other columns wrote it."""
    row_type = ROW_TYPES[table_name]
    column_types = _get_column_types(row_type)
    values = json.loads(payload)
    if values.keys() != column_types.keys():
        return None
    for name, value in values.items():
        if value is not None:
            parse = date.fromisoformat if column_types[name] is date else column_types[name]
            values[name] = parse(value)
    return row_type(**values)


def make_data_frames(records: Iterable[Record]) -> dict[str, pd.DataFrame]:
    """Return every result table by name, each with the columns `comparison` and `run_id` added."""
    rows_by_table = defaultdict(list)
    for record in records:
        rows_by_table[record.record].append(json.loads(record.payload) | vars(record))

    frames = {}
    for table_name, row_type in ROW_TYPES.items():
        columns = {}
        for name, column_type in {"comparison": str, **_get_column_types(row_type), "run_id": str}.items():
            values = [row.get(name) for row in rows_by_table[table_name]]
            columns[name] = pd.Series(values, dtype=DTYPES.get(column_type, object))
        frames[table_name] = pd.DataFrame(columns, copy=False)
    return frames


def _convert_to_json_value(value: Any) -> Any:
    """Convert one cell to a JSON type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no infinity, but every engine casts the text `Infinity` to a double.
        return None if math.isnan(value) else json.dumps(value)
    return str(value) if isinstance(value, date) else value


@cache
def _get_column_types(row_type: type) -> dict[str, Any]:
    """Return each column's type, without `None`."""
    return {column.name: next(iter(get_args(column.type)), column.type) for column in fields(row_type)}
