"""The interface through which a comparison queries a SQL engine and stages its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from dbt_holdout.sources.dialect import KeyTemplates, SqlColumn, SqlDialect
from dbt_holdout.sources.source import OpenedSource, Source, TextParserPlanner

__all__ = ["BATCH_BYTES", "MAX_CORES", "BatchTransform", "Engine", "KeyTemplates", "SqlColumn"]

type BatchTransform = Callable[[pa.Table], pa.Table]

MAX_CORES = 8
"""Each core holds its own models and batches in memory, so their number is limited."""
BATCH_BYTES = 16_000_000
"""The size of the rows that are scored at one time, which bounds memory for any side."""


class QueryRunner(ABC):
    """Runs queries, and returns their results to this process."""

    error_type: type[Exception]
    """The exception that a failed query raises."""

    @abstractmethod
    def describe_query(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`, without reading its rows."""

    @abstractmethod
    def fetch(self, query: str) -> pa.Table:
        """Run `query` and return all its rows. The caller must bound their number."""

    @abstractmethod
    def collect(self, frame: Any) -> pa.Table:
        """Return all rows of a `frame` that `dbt.ref` returned."""

    @abstractmethod
    def interrupt(self) -> None:
        """Cancel the running query. Another thread calls this."""


class RowStager(ABC):
    """Keeps rows that Python computed where SQL can query them, so that no side is held in memory."""

    staging_directory: Path
    """The directory for staged rows, if the engine stages them in files. The caller removes it."""

    @abstractmethod
    def stage(self, rows: pa.Table) -> str:
        """Stage `rows`, and return the SQL that follows `from` in a query of them on `Engine.store`."""

    @abstractmethod
    def map_batches(self, query: str, transform: BatchTransform, schema: pa.Schema, row_bytes: float) -> str:
        """Apply `transform` to the rows of `query` in bounded batches, and stage the results.

        Parameters
        ----------
        query
            Selects the rows to transform.
        transform
            Maps a batch of rows to a table of `schema`. It must be picklable and thread-safe.
        schema
            The schema of the results.
        row_bytes
            The approximate size of a row of `query` in memory, which determines the batch size.

        Returns
        -------
        str
            The SQL that follows `from` in a query of the results on `Engine.store`.
        """

    @abstractmethod
    def create_frame(self, query: str) -> Any:
        """Create the return value of a dbt Python model from a `query` on `Engine.store`."""


class Engine(SqlDialect, QueryRunner, RowStager):
    """A SQL engine that holds the sides of a comparison: its dialect, its queries and its staged rows."""

    cores: int
    """The number of cores that a comparison may use in this process."""
    is_concurrent = False
    """Whether several comparisons may run at once, each on its own result of `connect`."""

    @property
    def store(self) -> Engine:
        """The engine on which staged rows are queried."""
        return self

    def prepare(self, key_templates: KeyTemplates, make_directory: Callable[[], Path]) -> None:
        """Set the key templates and the staging directory, before any comparison.

        Parameters
        ----------
        key_templates
            The SQL for row keys.
        make_directory
            Creates the staging directory. It is called only if the engine stages rows in files.
        """
        self.key_templates = key_templates
        self.staging_directory = make_directory()

    def connect(self) -> Engine:
        """Return the engine for one comparison, so that its failed query aborts no other comparison's transaction."""
        return self

    def open_sources(
        self, sources: Sequence[Source], typed_names: Sequence[str], text_parser: TextParserPlanner
    ) -> list[OpenedSource]:
        """Make each source queryable.

        Parameters
        ----------
        sources
            One source, or train's and test's.
        typed_names
            The columns that SQL needs as numbers or timestamps, apart from those in the sources' conditions.
        text_parser
            Plans the parsing of such a column where a text file has it as text.

        Returns
        -------
        list of OpenedSource
            One for each of `sources`.
        """
        return [OpenedSource(str(source.relation)) for source in sources]

    def describe_columns(self, relation: str) -> list[SqlColumn]:
        """Return the columns of `relation`, which is the SQL that follows `from`."""
        described = self.describe_query(f"select * from {relation} as t")
        return [self.make_column(name, type_name.lower()) for name, type_name in described]
