"""The Spark engine: the sample is collected on the driver, and every other row is scored on the executors."""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException, PythonException
from pyspark.sql.pandas.types import from_arrow_schema

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.sources.dialect import KeyTemplates, SqlColumn, SqlDialect, TypedExpression, TypeRule
from dbt_holdout.sources.engine import BATCH_BYTES, MAX_CORES, BatchTransform, Engine

INTERVAL_SECONDS_TEMPLATE = "cast(cast(cast({} as interval second) as decimal(24, 6)) as double)"
MONTH_SECONDS_TEMPLATE = "cast(cast({} as interval month) as int) * 2592000e0"
"""A month counts as 30 days, as it does in DuckDB."""
ESCAPED_CHARACTER = re.compile(r"[\\'\x00-\x1f]|\$(?=\{)")
"""The characters that a literal cannot hold. Spark substitutes `${...}` anywhere in a query."""
MISSING_MODULE = re.compile(r"ModuleNotFoundError: (.*)")
MEMORY_ERROR = re.compile(r"\w*MemoryError.*")
SQL_ERROR = re.compile(r"\[[A-Z_.]{5,}\] .*")
JAVA_ERROR = re.compile(r"(?<=Exception: )(?!Exception thrown).*")


class SparkQueryError(Exception):
    """The cause of a failed Spark query, in one line."""


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise Spark's errors, which have two unrelated types and include stack traces, with their cause only."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        text = str(error).strip()
        if missing_module := MISSING_MODULE.search(text):
            raise ComparisonError(
                f"Spark's executors could not score the rows: {missing_module[1]}. Install dbt-holdout on every "
                "executor, and set PYSPARK_PYTHON to the Python that has it."
            ) from error
        if memory_error := MEMORY_ERROR.search(text):
            raise MemoryError(memory_error[0]) from error
        if isinstance(error, PythonException):
            raise SparkQueryError(text.splitlines()[-1]) from error
        cause = SQL_ERROR.search(text) or JAVA_ERROR.search(text)
        raise SparkQueryError(cause[0] if cause else text) from error


class SparkDialect(SqlDialect):
    """Spark's SQL."""

    dialect = "spark"
    text_type = "string"
    zoned_type_pattern = "timestamp"
    type_rules = (
        TypeRule(r"(tiny|small|big)?int|float|double|decimal\(.*\)", ColumnKind.NUMBER, "cast({} as double)"),
        TypeRule("boolean", ColumnKind.BOOLEAN, "cast({} as double)"),
        TypeRule("date", ColumnKind.TIMESTAMP, "unix_date({}) * 86400e0"),
        TypeRule("timestamp", ColumnKind.TIMESTAMP, "unix_micros({}) / 1e6"),
        # A cast to timestamp would shift the local times that the session's time zone skips.
        TypeRule(
            "timestamp_ntz", ColumnKind.TIMESTAMP, INTERVAL_SECONDS_TEMPLATE.format("{} - timestamp_ntz '1970-01-01'")
        ),
        TypeRule(r"interval (year|month).*", ColumnKind.DURATION, MONTH_SECONDS_TEMPLATE),
        TypeRule(r"interval .*", ColumnKind.DURATION, INTERVAL_SECONDS_TEMPLATE),
        TypeRule(r"(array|struct|map)<.*|binary", ColumnKind.NESTED, "{}"),
    )

    def quote_identifier(self, name: str) -> str:
        """Quote a column's name in backticks."""
        escaped = name.replace("`", "``")
        identifier = f"`{escaped}`"
        if "${" in name:
            # Only a literal can escape Spark's variable substitution.
            return f"identifier({self.quote_literal(identifier)})"
        return identifier

    def quote_literal(self, text: str) -> str:
        """Quote `text` as a string literal, with Unicode escapes for its special characters."""
        escaped = ESCAPED_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        return f"'{escaped}'"

    def build_size(self, column: SqlColumn) -> str:
        """Build an expression for each value's size in bytes, counting eight for each element of a flat array."""
        identifier = self.quote_identifier(column.name)
        if re.fullmatch(r"array<\w+>", column.type_name):
            return f"8 * array_size({identifier})"
        return f"octet_length(cast({identifier} as string))"

    def build_hash(self, text_sql: str) -> str:
        """Build an expression for the first 60 bits of the MD5 of `text_sql`."""
        return f"cast(conv(substr(md5({text_sql}), 1, 15), 16, 10) as bigint)"

    def build_digest(self, expressions: Sequence[TypedExpression]) -> str:
        """Build a 60-bit hash of several values."""
        # xxhash64 skips nulls, so (1, null) and (null, 1) would collide without isnull. It also rejects a map.
        templates = {ColumnKind.TEXT: "isnull({0}), {0}", ColumnKind.NESTED: "isnull({0}), cast({0} as string)"}
        number_template = "coalesce({0}, double('NaN'))"
        arguments = [templates.get(kind, number_template).format(sql) for sql, kind in expressions]
        return f"shiftrightunsigned(xxhash64({', '.join(arguments)}), 4)"


class Spark(SparkDialect, Engine):
    """An engine on a Spark session.

    Parameters
    ----------
    session
        The `SparkSession` that dbt passes to a Python model.
    """

    error_type = SparkQueryError

    def __init__(self, session: Any) -> None:
        self.session = session
        self.cores = min(os.cpu_count() or 1, MAX_CORES)

    def prepare(self, key_templates: KeyTemplates, make_directory: Callable[[], Path]) -> None:
        """Set the key templates. Spark stages rows on its executors, so it needs no directory."""
        self.key_templates = key_templates

    @_translate_errors()
    def describe_query(self, query: str) -> list[tuple[str, str]]:
        """Return the name and the type name of each column of `query`."""
        return self.session.sql(query).dtypes

    @_translate_errors()
    def fetch(self, query: str) -> pa.Table:
        """Run `query` and return all its rows."""
        return self.collect(self.session.sql(query))

    def collect(self, frame: Any) -> pa.Table:
        """Return all rows of a Spark data frame."""
        return frame.toArrow()

    def interrupt(self) -> None:
        """Cancel all running jobs of the session."""
        self.session.interruptAll()

    @_translate_errors()
    def stage(self, rows: pa.Table) -> str:
        """Checkpoint `rows`, and return the name of a view of them."""
        return self._checkpoint_frame(self.session.createDataFrame(rows))

    @_translate_errors()
    def map_batches(self, query: str, transform: BatchTransform, schema: pa.Schema, row_bytes: float) -> str:
        """Transform the rows of `query` on the executors, and checkpoint the results."""

        def transform_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            """Transform the rows of one partition. This runs on an executor."""
            for table in _merge_batches(batches):
                yield from transform(table).to_batches()

        results = self.session.sql(query).mapInArrow(transform_partition, from_arrow_schema(schema))
        return self._checkpoint_frame(results)

    def create_frame(self, query: str) -> Any:
        """Create a Spark data frame for `query`."""
        return self.session.sql(query)

    def _checkpoint_frame(self, frame: Any) -> str:
        """Materialise `frame` on the executors, and return the name of a temporary view of it."""
        view_name = f"holdout_scores_{uuid.uuid4().hex}"
        # Unlike a cache, a checkpoint is never recomputed from an input that has since changed.
        frame.localCheckpoint().createOrReplaceTempView(view_name)
        return view_name


def _merge_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Merge Spark's batches of 10,000 rows into tables of `BATCH_BYTES`, to amortise the fixed cost of scoring."""
    pending: list[pa.RecordBatch] = []
    for batch in batches:
        pending.append(batch)
        if sum(part.nbytes for part in pending) >= BATCH_BYTES:
            yield pa.Table.from_batches(pending).combine_chunks()
            pending = []
    if pending:
        yield pa.Table.from_batches(pending).combine_chunks()
