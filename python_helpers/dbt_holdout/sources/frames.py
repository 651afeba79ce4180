"""The engine behind `compare()`: a private DuckDB on data frames and files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from joblib import effective_n_jobs

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.sources.dialect import PLACEHOLDER, KeyTemplates, SqlColumn
from dbt_holdout.sources.duckdb import DuckDB
from dbt_holdout.sources.frame_conversion import ConvertedFrame, convert_frame
from dbt_holdout.sources.source import OpenedSource, Source, TextParserPlanner, restore_indices
from dbt_holdout.splits.key_text import compute_key_text

KEY_TEMPLATES = KeyTemplates(
    key_text=f"holdout_key_text({PLACEHOLDER})",
    byte_length=f"cast(strlen({PLACEHOLDER}) as varchar)",
    row_digest="cast(hash(create_sort_key(row(*columns(*)), 'asc nulls last')) as varchar)",
)
"""The macros are not available without dbt, so a Python function computes the canonical key text."""
HALF_PRECISION_TYPE = "float16"


class FrameEngine(DuckDB):
    """An in-memory DuckDB on which data frames and files are registered as sources.

    Parameters
    ----------
    directory
        The directory for staged and spilled rows. The caller removes it.
    n_jobs
        The number of threads, as in joblib. None uses every core.
    """

    def __init__(self, directory: Path, n_jobs: int | None = None) -> None:
        config: dict[str, Any] = {"temp_directory": str(directory)}
        if n_jobs is not None:
            config["threads"] = effective_n_jobs(n_jobs)
        session: Any = duckdb.connect(config=config)
        # The progress bar keeps its default: in Jupyter without ipywidgets, even disabling it raises an error.
        session.execute("set TimeZone = 'UTC'")
        session.create_function(
            "holdout_key_text", _compute_arrow_key_text, None, "varchar", type="arrow", null_handling="special"
        )
        super().__init__(session)
        self.prepare(KEY_TEMPLATES, lambda: directory)
        self._frames: dict[str, ConvertedFrame] = {}
        self._skipped_row_indices: dict[str, Sequence[int]] = {}

    def register_source(self, name: str, table: Any) -> Source:
        """Make a data frame or a file queryable.

        Parameters
        ----------
        name
            The source's name in errors and settings, such as `train`. It replaces an earlier source of that name.
        table
            A pandas, Polars or Arrow table, or a file's path.

        Returns
        -------
        Source
            The argument for `open_sources`.
        """
        if isinstance(table, str | os.PathLike):
            path = os.fspath(table)
            return Source(name, path, path=path)
        converted = convert_frame(name, table)
        relation = f"{name}_rows"
        try:
            self.session.register(relation, converted.rows)
        except duckdb.Error:
            self._check_column_types(name, converted.rows)
            raise
        self._frames[relation] = converted
        return Source(name, f"a {type(table).__name__}", relation=relation)

    def open_sources(
        self, sources: Sequence[Source], typed_names: Sequence[str], text_parser: TextParserPlanner
    ) -> list[OpenedSource]:
        """Make each source queryable, and record the rows that were skipped for `compute_row_indices`."""
        opened_sources = super().open_sources(sources, typed_names, text_parser)
        for opened in opened_sources:
            self._skipped_row_indices[opened.relation] = opened.skipped_row_indices
        return opened_sources

    def compute_row_indices(self, relation: str, row_count: int) -> np.ndarray:
        """Compute `scores.row` for each row of an opened source.

        Parameters
        ----------
        relation
            The source's `OpenedSource.relation`.
        row_count
            The number of its rows, before any filter.

        Returns
        -------
        numpy.ndarray
            Each row's index in its data frame or, for a file, in the frame that pandas reads from it.
        """
        return restore_indices(np.arange(row_count), self._skipped_row_indices.get(relation, ()))

    def describe_columns(self, relation: str) -> list[SqlColumn]:
        """Return the columns of `relation`, with the types of its data frame that DuckDB does not keep."""
        frame = self._frames.get(relation)
        columns = []
        for column in super().describe_columns(relation):
            if frame and column.name in frame.half_precision_names:
                column = self.make_column(column.name, HALF_PRECISION_TYPE)
            if frame and column.name in frame.categorical_names:
                column = replace(column, is_categorical=True)
            columns.append(column)
        return columns

    def make_column(self, name: str, type_name: str) -> SqlColumn:
        """Create the `SqlColumn` for a stored column. One that has only nulls, and so no type, is read as text."""
        if type_name == HALF_PRECISION_TYPE:
            return replace(super().make_column(name, "double"), type_name=type_name)
        return super().make_column(name, "varchar" if type_name == '"null"' else type_name)

    def close(self) -> None:
        """Close the DuckDB connection, and release the registered frames."""
        self.session.close()
        self._frames.clear()

    def _check_column_types(self, source_name: str, rows: pa.Table) -> None:
        """Raise an error for the first column of `rows` whose type DuckDB cannot read."""
        for field in rows.schema:
            try:
                self.session.from_arrow(rows.select([field.name]))
            except duckdb.Error:
                raise ComparisonError(
                    f"The {source_name} column `{field.name}` has the type {field.type}, which DuckDB cannot read. "
                    "Convert it to numbers or text, or drop it."
                ) from None


def _compute_arrow_key_text(values: Any) -> pa.Array:
    """Compute the canonical key text of an Arrow array, as a DuckDB function."""
    return compute_key_text(values.to_pandas()).cast(pa.string())
