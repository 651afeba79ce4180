"""The Trino engine: rows are read in the client's pages, and written as JSON inside INSERT statements."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import batched
from typing import Any

import pyarrow as pa
import requests
from trino import exceptions

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import Fix, WarehouseError
from dbt_holdout.sources.dialect import SqlColumn, TypedExpression, TypeRule
from dbt_holdout.sources.warehouse import BatchConsumer, Warehouse, WarehouseDialect

ARROW_TYPES = {
    **dict.fromkeys(["tinyint", "smallint", "integer", "bigint"], pa.int64()),
    **dict.fromkeys(["real", "double"], pa.float64()),
    "boolean": pa.bool_(),
    "varchar": pa.string(),
    "varbinary": pa.binary(),
}
"""Arrow infers any other type from the values."""
SQL_TYPES = {pa.string(): "varchar", pa.float64(): "double", pa.bool_(): "boolean"}
"""Every other column of the results is an integer."""
BATCH_CELLS = 500_000
"""Each cell is a Python object until its batch is complete."""
MAX_LITERAL = 500_000
"""In characters: half of Trino's default query.max-length."""
LITERAL_FILL_SHARE = 0.9
"""Rows differ in length, so a statement is planned to fill only this share of `MAX_LITERAL`."""
MAX_ARGUMENT_COUNT = 60
"""Trino compiles an expression to one Java method, whose size is limited."""
NON_JSON_ELEMENT_TYPE = re.compile(
    r"\b(uuid|ipaddress|char\(\d+\)|time\(\d+\)|time(stamp)?\(\d+\) with time zone)(?=[,)])"
)
"""The types inside an array, map or row that can be cast to JSON only through text."""
QUERY_POSITION = re.compile(r"line \d+:\d+: ")
"""Starts the errors of the parser and the analyser, which have read no row."""
RESOURCE_ERROR_NAMES = ("COMPILER_ERROR", "ADMINISTRATIVELY_KILLED")
EPOCH_SECONDS_TEMPLATE = "round(to_unixtime({}) * 1e6) / 1e6"
TIME_SECONDS_TEMPLATE = "date_diff('millisecond', time '00:00:00', cast({} as time(3))) / 1e3"
MONTH_SECONDS_TEMPLATE = "date_diff('month', date '2000-01-01', date '2000-01-01' + {}) * 2592000e0"
"""A month counts as 30 days, as it does in DuckDB."""
NULL_HASH = "X'0000000000000000'"


class TrinoDialect(WarehouseDialect):
    """Trino's SQL."""

    dialect = "trino"
    zoned_type_pattern = "timestamp.* with time zone"
    plain_key_type_pattern = r"(tiny|small|big)int|integer|varchar.*|uuid|boolean"
    type_rules = (
        TypeRule(r"(array|map|row)\(.*|json", ColumnKind.TEXT, "json_format(cast({} as json))"),
        TypeRule("varbinary", ColumnKind.NESTED, "{}"),
        TypeRule(r"char\(.*", ColumnKind.TEXT, "rtrim(cast({} as varchar))"),
        TypeRule(r"(tiny|small|big)int|integer|real|double|decimal\(.*", ColumnKind.NUMBER, "cast({} as double)"),
        TypeRule("boolean", ColumnKind.BOOLEAN, "cast({} as double)"),
        TypeRule("date", ColumnKind.TIMESTAMP, "date_diff('day', date '1970-01-01', {}) * 86400e0"),
        TypeRule(zoned_type_pattern, ColumnKind.TIMESTAMP, EPOCH_SECONDS_TEMPLATE),
        TypeRule("timestamp.*", ColumnKind.TIMESTAMP, EPOCH_SECONDS_TEMPLATE.format("with_timezone({}, 'UTC')")),
        TypeRule("time.*", ColumnKind.DURATION, TIME_SECONDS_TEMPLATE),
        TypeRule("interval day to second", ColumnKind.DURATION, "to_milliseconds({}) / 1e3"),
        TypeRule("interval year.*", ColumnKind.DURATION, MONTH_SECONDS_TEMPLATE),
    )

    def make_column(self, name: str, type_name: str) -> SqlColumn:
        """Create the `SqlColumn` for a stored column, casting the nested values that JSON cannot hold to text."""
        column = super().make_column(name, type_name)
        if not NON_JSON_ELEMENT_TYPE.search(type_name):
            return column
        json_compatible_type = NON_JSON_ELEMENT_TYPE.sub("varchar", type_name)
        value = f"cast({self.quote_identifier(name)} as {json_compatible_type})"
        return replace(column, sql=f"json_format(cast({value} as json))")

    def build_size(self, column: SqlColumn) -> str:
        """Build an expression for each value's size in bytes."""
        value_bytes = column.sql if column.kind is ColumnKind.NESTED else f"to_utf8({column.sql})"
        return f"length({value_bytes})"

    def build_time_literal(self, iso_time: str) -> str:
        """Build a typed timestamp literal, because Trino does not coerce text."""
        return f"timestamp {self.quote_literal(iso_time)}"

    def build_nan_as_null(self, sql: str) -> str:
        """Build an expression that replaces NaN with null. `nullif` cannot, because NaN does not equal itself."""
        return f"if(is_nan({sql}), null, {sql})"

    def build_native_hash(self, text_sql: str) -> str:
        """Build an expression for 60 bits of the xxHash64 of `text_sql`."""
        return _build_bytes_hash(f"to_utf8({text_sql})")

    def build_digest(self, expressions: Sequence[TypedExpression]) -> str:
        """Build a 60-bit hash of several values, from eight bytes for each."""
        templates = {
            ColumnKind.TEXT: f"coalesce(xxhash64(to_utf8({{}})), {NULL_HASH})",
            ColumnKind.NESTED: f"coalesce(xxhash64({{}}), {NULL_HASH})",
        }
        # Adding zero turns a negative zero into a positive one.
        number_template = "to_ieee754_64(coalesce({} + 0e0, nan()))"
        parts = [templates.get(kind, number_template).format(sql) for sql, kind in expressions]
        while len(parts) > MAX_ARGUMENT_COUNT:
            chunks = map(_build_concat, batched(parts, MAX_ARGUMENT_COUNT, strict=False))
            # A lambda is compiled to a separate Java method.
            parts = [f"transform(array[0], holdout_unused -> xxhash64({chunk}))[1]" for chunk in chunks]
        return _build_bytes_hash(_build_concat(parts))


class Trino(TrinoDialect, Warehouse):
    """An engine on dbt-trino's connection wrapper."""

    client_errors = (exceptions.Error, exceptions.HttpError, requests.RequestException)
    cursor: Any = None
    """The latest cursor, for `interrupt`."""

    def interrupt(self) -> None:
        """Cancel the running queries of the store and of Trino, whose cursor dbt does not know of."""
        super().interrupt()
        if self.cursor:
            self.cursor.cancel()

    def fetch_column_types(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`."""
        with self._open_cursor() as cursor:
            cursor.execute(f"select * from ({query}) as described limit 0").fetchall()
            return [(column.name, column.type_code) for column in cursor.description]

    def stream(self, query: str, consume: BatchConsumer) -> None:
        """Pass the rows of `query` to `consume` in batches of at most `BATCH_CELLS` cells."""
        with self._open_cursor() as cursor:
            columns = cursor.execute(query).description
            batch_row_count = BATCH_CELLS // len(columns)
            while True:
                rows = cursor.fetchmany(batch_row_count)
                consume(_convert_rows(rows, columns))
                if len(rows) < batch_row_count:
                    return

    def append(self, table: str, rows: pa.Table) -> None:
        """Insert `rows` into `table` as JSON literals."""
        # Trino's protocol has no bulk load, and it plans one long literal far faster than a long VALUES list.
        row_type = ", ".join(SQL_TYPES.get(arrow_type, "integer") for arrow_type in rows.schema.types)
        row_tuples = list(zip(*rows.to_pydict().values(), strict=True))
        for json_array in _encode_json_arrays(row_tuples):
            with self._open_cursor() as cursor:
                parsed_rows = f"cast(json_parse({self.quote_literal(json_array)}) as array(row({row_type})))"
                cursor.execute(f"insert into {table} select * from unnest({parsed_rows})").fetchall()

    def convert_error(self, error: Exception) -> WarehouseError:
        """Convert a client error, choosing its fix by Trino's error name and type."""
        if not isinstance(error, exceptions.TrinoQueryError):
            return WarehouseError(type(error).__name__, str(error), Fix.CONNECTION)
        fix = None
        if error.error_name == "PERMISSION_DENIED":
            fix = Fix.PRIVILEGE
        elif error.error_type == "INSUFFICIENT_RESOURCES" or error.error_name in RESOURCE_ERROR_NAMES:
            fix = Fix.RESOURCES
        elif QUERY_POSITION.match(error.message):
            fix = Fix.QUERY
        return WarehouseError(str(error.error_name), error.message, fix)

    def _open_cursor(self) -> closing[Any]:
        """Open a cursor of the client itself, because dbt's wrapper holds a whole result in memory."""
        self.cursor = self.connection.handle.cursor()
        return closing(self.cursor)


def _convert_rows(rows: Sequence[Sequence[Any]], columns: Sequence[Any]) -> pa.Table:
    """Convert the client's `rows` to an Arrow table. `columns` is the cursor's description."""
    arrays = []
    for index, column in enumerate(columns):
        base_type = column.type_code.partition("(")[0]
        arrays.append(pa.array([row[index] for row in rows], ARROW_TYPES.get(base_type)))
    return pa.table(arrays, [column.name for column in columns])


def _build_concat(parts: Sequence[str]) -> str:
    """Build the concatenation of `parts`. Trino's `concat` needs at least two arguments."""
    return f"concat({', '.join(parts)})" if len(parts) > 1 else parts[0]


def _build_bytes_hash(bytes_sql: str) -> str:
    """Build an expression for the first 60 bits of the xxHash64 of `bytes_sql`."""
    return f"bitwise_right_shift(from_big_endian_64(xxhash64({bytes_sql})), 4)"


def _encode_json_arrays(rows: list[tuple[Any, ...]]) -> Iterator[str]:
    """Encode `rows` as JSON arrays that each fit in one statement."""
    json_array = json.dumps(rows, separators=(",", ":"))
    if len(json_array) <= MAX_LITERAL or len(rows) == 1:
        yield json_array
        return
    chunk_row_count = max(int(LITERAL_FILL_SHARE * len(rows) * MAX_LITERAL / len(json_array)), 1)
    for start in range(0, len(rows), chunk_row_count):
        yield from _encode_json_arrays(rows[start : start + chunk_row_count])
