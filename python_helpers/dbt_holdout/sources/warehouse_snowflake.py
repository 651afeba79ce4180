"""The Snowflake engine: rows are read as Arrow, and written as Parquet files through the table's stage."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from snowflake.connector import errors
from snowflake.connector.constants import FIELD_ID_TO_NAME

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import Fix, WarehouseError
from dbt_holdout.sources.dialect import TypedExpression, TypeRule
from dbt_holdout.sources.engine import BATCH_BYTES
from dbt_holdout.sources.warehouse import HASH_MASK, BatchConsumer, Warehouse, WarehouseDialect

SQL_TYPE_NAMES = {"fixed": "number", "real": "double", "text": "varchar", "timestamp_ltz": "timestamp_tz"}
"""By the client's name for a type. Every float has double precision, and both zoned timestamps hold instants."""
ARROW_TYPES = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp_ntz": pa.timestamp("us"),
}
"""Any other type is read as text."""
FIXES_BY_SQLSTATE = {
    "42501": Fix.PRIVILEGE,
    **dict.fromkeys(["08", "28"], Fix.CONNECTION),
    **dict.fromkeys(["53", "54", "57"], Fix.RESOURCES),
    **dict.fromkeys(["02", "0A", "42"], Fix.QUERY),
}
"""By SQLSTATE or its two-character class, for the errors that quote no row."""
EPOCH_SECONDS_TEMPLATE = "cast(date_part(epoch_microsecond, {}) as double) / 1000000"
TIME_SECONDS_TEMPLATE = "cast(datediff(microsecond, cast('00:00:00' as time), {}) as double) / 1000000"


class SnowflakeDialect(WarehouseDialect):
    """Snowflake's SQL."""

    dialect = "snowflake"
    zoned_type_pattern = "timestamp_tz"
    plain_key_type_pattern = "integer|varchar|boolean"
    type_rules = (
        # A structured array, object or map can be converted to JSON only through a variant.
        TypeRule("array|object|map", ColumnKind.TEXT, "to_json(cast({} as variant))"),
        TypeRule("vector", ColumnKind.TEXT, "to_json(cast({} as array))"),
        TypeRule("geography|geometry", ColumnKind.TEXT, "st_aswkt({})"),
        TypeRule("binary", ColumnKind.NESTED, "{}"),
        TypeRule("integer|number|double|decfloat", ColumnKind.NUMBER, "cast({} as double)"),
        TypeRule("boolean", ColumnKind.BOOLEAN, "cast(cast({} as integer) as double)"),
        TypeRule("date", ColumnKind.TIMESTAMP, EPOCH_SECONDS_TEMPLATE.format("cast({} as timestamp_ntz)")),
        TypeRule("timestamp.*", ColumnKind.TIMESTAMP, EPOCH_SECONDS_TEMPLATE),
        TypeRule("time", ColumnKind.DURATION, TIME_SECONDS_TEMPLATE),
    )

    def quote_literal(self, text: str) -> str:
        """Quote `text` as a string literal, in which Snowflake treats a backslash as an escape."""
        return super().quote_literal(text.replace("\\", "\\\\"))

    def build_native_hash(self, text_sql: str) -> str:
        """Build an expression for 60 bits of Snowflake's `hash`."""
        return f"cast(bitand(hash({text_sql}), {HASH_MASK}) as bigint)"

    def build_digest(self, expressions: Sequence[TypedExpression]) -> str:
        """Build a 60-bit hash of several values."""
        # Text is hashed as its MD5, because a collation could give different values the same hash.
        templates = {ColumnKind.TEXT: "md5({})", ColumnKind.NESTED: "{}"}
        number_template = "coalesce({}, cast('NaN' as double))"
        arguments = [templates.get(kind, number_template).format(sql) for sql, kind in expressions]
        return self.build_native_hash(", ".join(arguments))


class Snowflake(SnowflakeDialect, Warehouse):
    """An engine on a connection of snowflake-connector-python."""

    client_errors = (errors.Error,)

    def fetch_column_types(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`."""
        with self.connection.cursor() as cursor:
            cursor.execute(f"select * from ({query}) as described limit 0")
            return [(column.name, _get_type_name(column)) for column in cursor.description]

    def stream(self, query: str, consume: BatchConsumer) -> None:
        """Pass the rows of `query` to `consume` in batches of about `BATCH_BYTES`."""
        with self.connection.cursor() as cursor:
            cursor.execute(query)
            # Snowflake returns aliases in upper case, and each chunk has the narrowest integers that hold its values.
            schema = pa.schema([_make_arrow_field(column) for column in cursor.description])
            batch = schema.empty_table()
            for chunk in cursor.fetch_arrow_batches():
                rows = chunk.rename_columns(schema.names).cast(schema, safe=False)
                batch = pa.concat_tables([batch, rows])
                if batch.nbytes > BATCH_BYTES:
                    consume(batch)
                    batch = schema.empty_table()
            consume(batch)

    def append(self, table: str, rows: pa.Table) -> None:
        """Upload `rows` to the stage of `table` as a Parquet file, and copy them from there."""
        stage = _build_stage_name(table)
        with tempfile.TemporaryDirectory() as directory, self.connection.cursor() as cursor:
            # Each batch needs a file name of its own in the stage.
            path = Path(directory, f"{Path(directory).name}.parquet")
            pq.write_table(rows, path)
            url = self.quote_literal(f"file://{path.as_posix()}")
            cursor.execute(f"put {url} {stage} auto_compress = false")
            cursor.execute(f"""
                copy into {table} from {stage}
                file_format = (type = parquet) match_by_column_name = case_insensitive purge = true""")

    def convert_error(self, error: errors.Error) -> WarehouseError:
        """Convert a connector error, choosing its fix by its SQLSTATE, class and text."""
        text = error.raw_msg or ""
        sqlstate = error.sqlstate or ""
        fix = FIXES_BY_SQLSTATE.get(sqlstate) or FIXES_BY_SQLSTATE.get(sqlstate[:2])
        if isinstance(error, errors.OperationalError | errors.InterfaceError):
            fix = Fix.CONNECTION
        elif "not authorized" in text and fix:
            fix = Fix.PRIVILEGE
        elif text.startswith("SQL compilation error"):
            fix = fix or Fix.QUERY
        return WarehouseError(f"Snowflake's error {error.errno}", text, fix)


def _get_type_name(column: Any) -> str:
    """Return the SQL type name for an entry of `cursor.description`."""
    client_name = FIELD_ID_TO_NAME[column.type_code].lower()
    if client_name == "fixed" and not column.scale:
        return "integer"
    return SQL_TYPE_NAMES.get(client_name, client_name)


def _make_arrow_field(column: Any) -> pa.Field:
    """Create the Arrow field for an entry of `cursor.description`, with its name in lower case."""
    arrow_type = ARROW_TYPES.get(_get_type_name(column), pa.string())
    return pa.field(column.name.lower(), arrow_type)


def _build_stage_name(table: str) -> str:
    """Build the name of the table stage, which the owner of `table` can use with no further privilege."""
    namespace, _, name = table.rpartition(".")
    return f"@{namespace}.%{name}"
