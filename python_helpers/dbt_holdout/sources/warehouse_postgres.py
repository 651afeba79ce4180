"""The PostgreSQL engine: rows are read and written with COPY."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg2
import pyarrow as pa
from pyarrow import csv

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import Fix, WarehouseError
from dbt_holdout.sources.dialect import TypedExpression, TypeRule
from dbt_holdout.sources.engine import BATCH_BYTES
from dbt_holdout.sources.warehouse import HASH_MASK, BatchConsumer, Warehouse, WarehouseDialect

ARROW_TYPES = {
    **dict.fromkeys(["smallint", "integer", "bigint"], pa.int64()),
    **dict.fromkeys(["real", "double precision", "numeric"], pa.float64()),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "bytea": pa.binary(),
}
"""Any other type is read as text."""
FIXES_BY_SQLSTATE = {
    "42501": Fix.PRIVILEGE,
    "57014": Fix.RESOURCES,
    **dict.fromkeys(["08", "25", "28", "57"], Fix.CONNECTION),
    **dict.fromkeys(["40", "53", "54", "55"], Fix.RESOURCES),
    **dict.fromkeys(["0A", "3F", "42"], Fix.QUERY),
}
"""By SQLSTATE or its two-character class, for the errors that quote no row."""
READ_SETTINGS = (
    "set local extra_float_digits = 3; set local datestyle = iso; set local bytea_output = hex; set local jit = off"
)
"""COPY must write values in full. JIT compilation of a query on hundreds of columns takes longer than the query."""
TYPE_NAMES_QUERY = """
    select oid, case typtype when 'c' then 'record' when 'e' then 'enum' else format_type(oid, null) end
    from pg_catalog.pg_type where oid in %s"""
COPY_BUFFER_BYTES = 2**20
"""psycopg2's default of 8 KB needs many more calls."""
DUMMY_LINE = b"-\n"
"""Starts each batch of CSV, because Arrow rejects an empty input and drops a byte order mark from the first value."""


class PostgresDialect(WarehouseDialect):
    """PostgreSQL's SQL."""

    dialect = "postgres"
    text_type = "text"
    double_type = "double precision"
    zoned_type_pattern = "timestamp with time zone"
    plain_key_type_pattern = "smallint|integer|bigint|text|character varying|uuid|boolean"
    barrier = " offset 0"
    type_rules = (
        TypeRule(r".*\[\]|record", ColumnKind.TEXT, "cast(to_json({}) as text)"),
        TypeRule("bytea", ColumnKind.NESTED, "{}"),
        TypeRule(
            "smallint|integer|bigint|real|double precision|numeric", ColumnKind.NUMBER, "cast({} as double precision)"
        ),
        TypeRule("money", ColumnKind.NUMBER, "cast(cast({} as numeric) as double precision)"),
        TypeRule("boolean", ColumnKind.BOOLEAN, "cast(cast({} as integer) as double precision)"),
        TypeRule("date|timestamp with.*", ColumnKind.TIMESTAMP, "date_part('epoch', {})"),
        TypeRule("interval|time with.*", ColumnKind.DURATION, "date_part('epoch', {})"),
    )

    def quote_literal(self, text: str) -> str:
        """Quote `text` as a string literal, in the escape syntax if it has a backslash."""
        if "\\" not in text:
            return super().quote_literal(text)
        # In a plain literal, the meaning of a backslash depends on standard_conforming_strings.
        return "E" + super().quote_literal(text.replace("\\", "\\\\"))

    def build_native_hash(self, text_sql: str) -> str:
        """Build an expression for 60 bits of PostgreSQL's text hash."""
        return f'(hashtextextended(({text_sql}) collate "C", 0) & {HASH_MASK})'

    def build_digest(self, expressions: Sequence[TypedExpression]) -> str:
        """Build a 60-bit hash of several values."""
        templates = {ColumnKind.TEXT: '{} collate "C"', ColumnKind.NESTED: "{}"}
        number_template = "coalesce({}, 'NaN')"
        # A function takes at most 100 arguments, but an array takes any number of elements of one type.
        elements_by_template = defaultdict(list)
        for sql, kind in expressions:
            template = templates.get(kind, number_template)
            elements_by_template[template].append(template.format(sql))
        # With the seed 0, a zero would have the same hash as a null.
        digest = "1"
        for elements in elements_by_template.values():
            digest = f"hash_array_extended(array[{', '.join(elements)}], {digest})"
        return f"(hashint8extended({digest}, 1) & {HASH_MASK})"


class Postgres(PostgresDialect, Warehouse):
    """An engine on a psycopg2 connection."""

    client_errors = (psycopg2.Error,)

    def fetch_column_types(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`."""
        with self._open_read_cursor() as cursor:
            cursor.execute(f"select * from ({query}) as described limit 0")
            columns = cursor.description
            type_codes = tuple(column.type_code for column in columns)
            cursor.execute(TYPE_NAMES_QUERY, [type_codes])
            type_names = dict(cursor.fetchall())
        return [(column.name, type_names[column.type_code]) for column in columns]

    def stream(self, query: str, consume: BatchConsumer) -> None:
        """Copy the rows of `query` as CSV, and pass them to `consume` in batches."""
        column_types = self.fetch_column_types(query)
        schema = pa.schema([(name, ARROW_TYPES.get(type_name, pa.string())) for name, type_name in column_types])
        sink = _CsvSink(schema, consume)
        with self._open_read_cursor() as cursor:
            cursor.copy_expert(f"copy ({query}) to stdout (format csv, encoding 'UTF8')", sink)
        sink.flush()

    def append(self, table: str, rows: pa.Table) -> None:
        """Copy `rows` into `table` as CSV."""
        buffer = io.BytesIO()
        csv.write_csv(rows, buffer, csv.WriteOptions(include_header=False))
        buffer.seek(0)
        statement = f"copy {table} from stdin (format csv, encoding 'UTF8')"
        self.connection.cursor().copy_expert(statement, buffer, COPY_BUFFER_BYTES)

    def convert_error(self, error: psycopg2.Error) -> WarehouseError:
        """Convert a psycopg2 error, choosing its fix by SQLSTATE."""
        text = error.diag.message_primary or str(error).strip().partition("\n")[0]
        if not error.pgcode or self.connection.closed:
            return WarehouseError("the connection", text, Fix.CONNECTION)
        fix = FIXES_BY_SQLSTATE.get(error.pgcode) or FIXES_BY_SQLSTATE.get(error.pgcode[:2])
        return WarehouseError(type(error).__name__, text, fix)

    @contextmanager
    def _open_read_cursor(self) -> Iterator[Any]:
        """Open a cursor whose settings, locks and failures are rolled back, whether or not dbt is in a transaction."""
        if self.connection.info.transaction_status == psycopg2.extensions.TRANSACTION_STATUS_IDLE:
            begin = "begin"
            rollback = "rollback"
        else:
            begin = "savepoint holdout"
            rollback = "rollback to holdout; release holdout"
        cursor = self.connection.cursor()
        cursor.execute(f"{begin}; {READ_SETTINGS}")
        try:
            yield cursor
        finally:
            # If the connection has closed, the earlier error gives the reason.
            with suppress(psycopg2.InterfaceError, psycopg2.OperationalError):
                cursor.execute(rollback)


class _CsvSink:
    """A file-like target for COPY that parses its input into batches of rows."""

    def __init__(self, schema: pa.Schema, consume: BatchConsumer) -> None:
        self.schema = schema
        self.consume = consume
        self.buffer = bytearray(DUMMY_LINE)

    def write(self, row: bytes) -> None:
        """Buffer one row. COPY writes whole rows, so a batch may end after any call."""
        self.buffer += row
        if len(self.buffer) > BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        """Parse the buffered rows, and pass them to the consumer."""
        content = self.buffer
        self.buffer = bytearray(DUMMY_LINE)
        names = self.schema.names
        rows = csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(column_names=names, skip_rows=1, block_size=len(content) + 1, use_threads=False),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=self.schema,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                true_values=["t"],
                false_values=["f"],
            ),
        )
        self.consume(pa.table([_decode_bytea(column) for column in rows.columns], names))


def _decode_bytea(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode a binary column from PostgreSQL's hex format. Return any other column unchanged."""
    if column.type != pa.binary():
        return column
    values = [text and bytes.fromhex(text.removeprefix(b"\\x").decode()) for text in column.to_pylist()]
    return pa.chunked_array([values], pa.binary())
