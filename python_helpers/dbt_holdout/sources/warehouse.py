"""The base of the engines that cannot run Python. They filter, hash and sample, and a local DuckDB holds the scores."""

import os
import uuid
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from dbt_holdout.core.errors import ComparisonError, WarehouseError
from dbt_holdout.sources.dialect import PLACEHOLDER, KeyTemplates, SqlColumn, SqlDialect
from dbt_holdout.sources.duckdb import DuckDB
from dbt_holdout.sources.duckdb_sql import build_literal, build_read_parquet, quote_identifier
from dbt_holdout.sources.engine import MAX_CORES, BatchTransform, Engine
from dbt_holdout.sources.source import OpenedSource, Source, TextParserPlanner

type BatchConsumer = Callable[[pa.Table], None]

HASH_MASK = 2**60 - 1
"""Keeps as many bits of a hash as `build_hash` has."""
STORE_THREAD_COUNT = 2
"""Each of the store's threads needs its share of `STORE_MEMORY_LIMIT`."""
STORE_MEMORY_LIMIT = "256MB"
"""Beyond this the store spills to disk, so that memory does not grow with the sides."""
WRITE_BATCH_ROWS = 100_000
"""The number of result rows that are held in memory while they are loaded into the warehouse."""


@dataclass(frozen=True)
class TableReference:
    """A table that has not been read, which `dbt.ref` returns in a Python model."""

    name: str
    columns: Sequence[str] = ("*",)

    def select(self, *columns: str) -> TableReference:
        """Restrict the reference to `columns`, as `select` does on DuckDB's and Spark's frames."""
        return TableReference(self.name, columns)


@dataclass(frozen=True)
class ResultFrame:
    """The rows that a Python model returns, which the materialization writes to the warehouse."""

    warehouse: Warehouse
    relation: duckdb.DuckDBPyRelation

    def build_empty_query(self) -> str:
        """Build a query for the warehouse that has the frame's columns and types, and no rows."""
        warehouse_types = {
            "varchar": self.warehouse.text_type,
            "double": self.warehouse.double_type,
            "smallint": "integer",
        }
        columns = []
        for name, duckdb_type in zip(self.relation.columns, self.relation.types, strict=True):
            type_name = str(duckdb_type).lower()
            columns.append(f"cast(null as {warehouse_types.get(type_name, type_name)}) as {name}")
        return f"select {', '.join(columns)} limit 0"

    def write(self, table: str) -> int:
        """Append the frame's rows to the existing `table`, and return their count."""
        row_count = 0
        for batch in self.relation.arrow(WRITE_BATCH_ROWS):
            with self.warehouse.translate_errors():
                self.warehouse.append(table, pa.table(batch))
            row_count += len(batch)
        return row_count


class WarehouseDialect(SqlDialect):
    """The standard SQL that the warehouses share."""

    text_type = "varchar"
    md5_prefix: str
    """The SQL that the `md5_prefix` macro renders for `PLACEHOLDER`."""

    def quote_identifier(self, name: str) -> str:
        """Quote a column's name."""
        return quote_identifier(name)

    def quote_literal(self, text: str) -> str:
        """Quote `text` as a string literal."""
        escaped = text.replace("'", "''")
        return f"'{escaped}'"

    def build_size(self, column: SqlColumn) -> str:
        """Build an expression for each value's size in bytes."""
        return f"octet_length({column.sql})"

    def build_hash(self, text_sql: str) -> str:
        """Build an expression for the first 60 bits of the MD5 of `text_sql`."""
        return self.md5_prefix.replace(PLACEHOLDER, text_sql)


class Warehouse(WarehouseDialect, Engine):
    """An engine that runs every query on dbt's connection, so that dbt's role, hooks and Ctrl-C apply to it.

    Parameters
    ----------
    connection
        The client library's connection that dbt opened.
    md5_prefix
        The SQL that the `md5_prefix` macro renders for `PLACEHOLDER`.
    """

    error_type = WarehouseError
    client_errors: tuple[type[Exception], ...]
    """The exceptions that the client library raises."""

    def __init__(self, connection: Any, md5_prefix: str) -> None:
        self.connection = connection
        self.md5_prefix = md5_prefix
        self.cores = min(os.cpu_count() or 1, MAX_CORES)
        session = duckdb.connect(config={"threads": STORE_THREAD_COUNT, "memory_limit": STORE_MEMORY_LIMIT})
        self._store = DuckDB(session)
        session.execute("set enable_progress_bar = false")

    @property
    def store(self) -> DuckDB:
        """The local DuckDB on which staged rows are queried."""
        return self._store

    def prepare(self, key_templates: KeyTemplates, make_directory: Callable[[], Path]) -> None:
        """Set the key templates, and the directory in which the store stages and spills rows."""
        super().prepare(key_templates, make_directory)
        self.store.staging_directory = self.staging_directory
        spill_directory = self.staging_directory / "spilled"
        self.store.session.execute(f"set temp_directory = {build_literal(str(spill_directory))}")

    def open_sources(
        self, sources: Sequence[Source], typed_names: Sequence[str], text_parser: TextParserPlanner
    ) -> list[OpenedSource]:
        """Wrap each source's relation in a subquery that has no alias."""
        opened_sources = []
        for source in sources:
            relation = str(source.relation)
            # A subquery needs exactly one alias, and those of dbt's --empty and --sample may already have one.
            alias = " as side" if relation.endswith(")") else ""
            opened_sources.append(OpenedSource(f"(select * from {relation}{alias})"))
        return opened_sources

    def describe_columns(self, relation: str) -> list[SqlColumn]:
        """Return the columns of `relation`, and reject names that differ only in case."""
        columns = super().describe_columns(relation)
        name_counts = Counter(column.name.lower() for column in columns)
        for name, count in name_counts.items():
            if count > 1:
                raise ComparisonError(f"Two columns are named {name}, ignoring case. Rename one.")
        return columns

    def describe_query(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`."""
        with self.translate_errors():
            return self.fetch_column_types(query)

    def fetch(self, query: str) -> pa.Table:
        """Run `query` and return all its rows."""
        batches: list[pa.Table] = []
        with self.translate_errors():
            self.stream(query, batches.append)
        return pa.concat_tables(batches)

    def collect(self, frame: TableReference) -> pa.Table:
        """Return all rows of the table that `frame` refers to."""
        return self.fetch(f"select {', '.join(frame.columns)} from {frame.name}")

    def interrupt(self) -> None:
        """Cancel the store's running query. dbt cancels the warehouse's."""
        self.store.interrupt()

    def stage(self, rows: pa.Table) -> str:
        """Stage `rows` in the store, and return the SQL that reads them there."""
        return self.store.stage(rows)

    def map_batches(self, query: str, transform: BatchTransform, schema: pa.Schema, row_bytes: float) -> str:
        """Transform each batch of rows as it arrives from the warehouse, and write the results to a Parquet file."""
        path = self.staging_directory / f"{uuid.uuid4().hex}.parquet"

        def write_batch(batch: pa.Table) -> None:
            """Append the results for `batch` to the file."""
            if len(batch):
                writer.write_table(transform(batch.combine_chunks()))

        with self.translate_errors(), pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            self.stream(query, write_batch)
        return build_read_parquet(path)

    def create_frame(self, query: str) -> ResultFrame:
        """Create the frame that the materialization writes, from a `query` on the store."""
        # If the connection was lost, this query gives a clearer error than dbt's next statement would.
        self.fetch("select 1 as alive")
        return ResultFrame(self, self.store.create_frame(query))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise the client library's errors as `WarehouseError`."""
        try:
            yield
        except self.client_errors as error:
            # dbt logs the whole exception chain, and the original error may quote a row.
            raise self.convert_error(error) from None

    @abstractmethod
    def convert_error(self, error: Any) -> WarehouseError:
        """Convert one of `client_errors`, keeping its text only if its kind cannot quote a row."""

    @abstractmethod
    def fetch_column_types(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`, without translating errors."""

    @abstractmethod
    def stream(self, query: str, consume: BatchConsumer) -> None:
        """Pass the rows of `query` to `consume` in one or more bounded batches, with every integer as int64."""

    @abstractmethod
    def append(self, table: str, rows: pa.Table) -> None:
        """Bulk-load `rows` into an existing `table` that has the same columns."""
