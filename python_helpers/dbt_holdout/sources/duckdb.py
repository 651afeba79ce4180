"""The DuckDB engine: rows stream through this process, and scores are staged in Parquet files."""

import re
import threading
import uuid
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import Parallel, delayed

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.memory import release_memory
from dbt_holdout.sources.dialect import SqlColumn, SqlDialect, TypedExpression, TypeRule
from dbt_holdout.sources.duckdb_sql import build_literal, build_read_parquet, quote_identifier
from dbt_holdout.sources.engine import BATCH_BYTES, MAX_CORES, BatchTransform, Engine
from dbt_holdout.sources.files import open_files
from dbt_holdout.sources.source import OpenedSource, Source, TextParserPlanner

MIN_BATCH_ROWS = 2_048
"""DuckDB's vector size."""
MAX_BATCH_ROWS = 120_000
"""About one of DuckDB's row groups."""
INTEGER_TYPE_PATTERN = r"u?(tiny|small|big|huge)int|u?integer"
SESSION_LOCK = threading.Lock()
"""Comparisons that run in threads share dbt's session, which is not thread-safe."""


class DuckDBDialect(SqlDialect):
    """DuckDB's SQL."""

    dialect = "duckdb"
    text_type = "varchar"
    zoned_type_pattern = "timestamp with time zone"
    plain_key_type_pattern = f"{INTEGER_TYPE_PATTERN}|varchar|boolean|uuid"
    type_rules = (
        TypeRule(r".*\]|(struct|map)\(.*|blob", ColumnKind.NESTED, "{}"),
        TypeRule(
            rf"{INTEGER_TYPE_PATTERN}|float|double|decimal\([^)]*\)|bignum", ColumnKind.NUMBER, "cast({} as double)"
        ),
        TypeRule("boolean", ColumnKind.BOOLEAN, "cast({} as double)"),
        TypeRule("date", ColumnKind.TIMESTAMP, "epoch({})"),
        TypeRule(r"timestamp(_\w+| with time zone)?", ColumnKind.TIMESTAMP, "epoch_us({}) / 1e6"),
        TypeRule(r"interval|time(_ns| with time zone)?", ColumnKind.DURATION, "epoch({})"),
    )

    def quote_identifier(self, name: str) -> str:
        """Quote a column's name."""
        return quote_identifier(name)

    def quote_literal(self, text: str) -> str:
        """Quote `text` as a string literal."""
        return build_literal(text)

    def build_size(self, column: SqlColumn) -> str:
        """Build an expression for each value's size in bytes, counting eight for each element of a flat list."""
        identifier = quote_identifier(column.name)
        if re.fullmatch(r"\w+\[\d*\]", column.type_name):
            return f"8 * len({identifier})"
        return f"strlen(cast({identifier} as varchar))"

    def build_hash(self, text_sql: str) -> str:
        """Build an expression for the first 60 bits of the MD5 of `text_sql`."""
        return f"cast('0x' || left(md5({text_sql}), 15) as bigint)"

    def build_native_hash(self, text_sql: str) -> str:
        """Build an expression for the first 60 bits of DuckDB's `hash`."""
        return f"cast(hash({text_sql}) >> 4 as bigint)"

    def build_digest(self, expressions: Sequence[TypedExpression]) -> str:
        """Build a 60-bit hash of several values."""
        # Text is hashed as bytes, because a collation could give different values the same hash.
        templates = {ColumnKind.TEXT: "encode({})", ColumnKind.NESTED: "{}"}
        number_template = "coalesce({}, 'NaN')"
        arguments = [templates.get(kind, number_template).format(sql) for sql, kind in expressions]
        return self.build_native_hash(", ".join(arguments))


class DuckDB(DuckDBDialect, Engine):
    """An engine on a DuckDB connection. It is the only one that reads files.

    Parameters
    ----------
    session
        dbt's connection, or one that this process opened.
    """

    error_type = duckdb.Error
    is_concurrent = True

    def __init__(self, session: Any) -> None:
        self.session = session
        self.cursor = session
        # This query also closes the result that a SELECT pre-hook leaves open.
        self.session_settings = _fetch_settings(session)
        self.cores = min(int(self.session_settings["threads"]), MAX_CORES)

    def connect(self) -> DuckDB:
        """Return a copy of the engine with a new cursor that has the session's settings."""
        engine = copy(self)
        with SESSION_LOCK:
            engine.cursor = self.session.cursor()
        for name, cursor_value in _fetch_settings(engine.cursor).items():
            session_value = self.session_settings.get(name, cursor_value)
            if session_value != cursor_value:
                engine.cursor.execute(f"set session {name} = {build_literal(session_value)}")
        return engine

    def open_sources(
        self, sources: Sequence[Source], typed_names: Sequence[str], text_parser: TextParserPlanner
    ) -> list[OpenedSource]:
        """Parse the sources that are text files, and configure the cursor to stream the sources' rows."""
        self.cursor.execute("set session streaming_buffer_size = '12MB'")
        if all(source.path and "://" not in source.path for source in sources):
            # For a local file, prefetching whole row groups only costs memory.
            self.cursor.execute("set session disable_parquet_prefetching = true")
            self.cursor.execute("set session read_ahead_depth = 0")
        for source in sources:
            self._copy_temporary_views(source.relation)
        opened_sources = open_files(self.cursor, sources, self.staging_directory, typed_names, text_parser)
        if all(source.path or self._is_table(str(source.relation)) for source in sources):
            # Preserving the order restricts a query with a limit to one core. Only a view can depend on that order.
            self.cursor.execute("set session preserve_insertion_order = false")
        return opened_sources

    def describe_query(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`."""
        rows = self.cursor.execute(f"describe {query}").fetchall()
        return [(name, type_name) for name, type_name, *_ in rows]

    def fetch(self, query: str) -> pa.Table:
        """Run `query` and return all its rows."""
        return self.collect(self.cursor.sql(query))

    def collect(self, frame: Any) -> pa.Table:
        """Return all rows of a DuckDB relation."""
        return frame.to_arrow_table()

    def interrupt(self) -> None:
        """Cancel the cursor's running query."""
        self.cursor.interrupt()

    def stage(self, rows: pa.Table) -> str:
        """Write `rows` to a Parquet file, and return the SQL that reads it."""
        return self._stage_batches([rows], rows.schema)

    def map_batches(self, query: str, transform: BatchTransform, schema: pa.Schema, row_bytes: float) -> str:
        """Transform one batch of rows on each core, and write the results to a Parquet file."""
        release_memory()
        batch_row_count = BATCH_BYTES / (row_bytes * self.cores)
        batch_row_count = min(max(batch_row_count, MIN_BATCH_ROWS), MAX_BATCH_ROWS)
        batches = self.cursor.sql(query).arrow(int(batch_row_count))
        parallel = Parallel(self.cores, prefer="threads", return_as="generator", pre_dispatch="n_jobs", batch_size=1)
        results = parallel(delayed(transform)(pa.table(batch)) for batch in batches)
        return self._stage_batches(results, schema)

    def create_frame(self, query: str) -> Any:
        """Create a DuckDB relation for `query` on dbt's session."""
        # Otherwise one core writes each part of a union. dbt closes this session once the model is built.
        self.session.execute("set session preserve_insertion_order = false")
        return self.session.sql(query)

    def _stage_batches(self, batches: Iterable[pa.Table], schema: pa.Schema) -> str:
        """Write `batches` to one Parquet file, and return the SQL that reads it."""
        path = self.staging_directory / f"{uuid.uuid4().hex}.parquet"
        with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False, compression="none") as writer:
            for batch in batches:
                writer.write_table(batch)
        return build_read_parquet(path)

    def _is_table(self, relation: str) -> bool:
        """Return whether `relation` is a stored table, as opposed to a view or a subquery."""
        try:
            self.describe_query(f"select t.rowid from {relation} as t")
        except duckdb.BinderException:
            return False
        return True

    def _copy_temporary_views(self, relation: str | None) -> None:
        """Copy the session's temporary views to the cursor, if `relation` cannot be resolved without them.

        dbt-duckdb registers a plugin's source as a temporary view of a data frame, on its own cursors only.
        """
        if relation is None or self.cursor is self.session:
            return
        try:
            self.describe_query(f"select * from {relation}")
        except duckdb.CatalogException:
            with SESSION_LOCK:
                views_query = "select view_name from duckdb_views() where temporary and not internal"
                for (name,) in self.session.execute(views_query).fetchall():
                    view = self.session.sql(f"select * from {quote_identifier(name)}")
                    self.cursor.register(name, self.collect(view))


def _fetch_settings(cursor: Any) -> dict[str, str]:
    """Return the value of each DuckDB setting on `cursor`."""
    return dict(cursor.execute("select name, value from duckdb_settings()").fetchall())
