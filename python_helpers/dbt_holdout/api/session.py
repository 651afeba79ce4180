"""The local engine and the options that one call of the Python interface runs with."""

import numbers
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from dbt_holdout.api.result import Result
from dbt_holdout.core.errors import ComparisonError, describe_failure
from dbt_holdout.core.progress import show_progress_bar
from dbt_holdout.core.settings import make_setting_error
from dbt_holdout.core.side import Side
from dbt_holdout.core.threads import isolate_process_state
from dbt_holdout.core.workers import Workers
from dbt_holdout.model_selection.custom_estimator import validate_estimator
from dbt_holdout.output.records import Run, make_records
from dbt_holdout.output.result_tables import build_tables
from dbt_holdout.pipeline.comparison import ComparisonResult
from dbt_holdout.pipeline.context import Context
from dbt_holdout.sources.frames import FrameEngine
from dbt_holdout.sources.row_positions import fetch_aligned_scores, fetch_row_positions


@dataclass(frozen=True)
class RunOptions:
    """The arguments that only the Python interface takes. `compare` describes each."""

    estimator: Any = None
    n_jobs: int | None = None
    verbose: bool = True

    def __post_init__(self) -> None:
        if self.estimator is not None:
            validate_estimator(self.estimator)
        is_integer = isinstance(self.n_jobs, numbers.Integral) and not isinstance(self.n_jobs, bool)
        if self.n_jobs is not None and not (is_integer and self.n_jobs):
            rule = "n_jobs must be a whole number other than 0"
            raise make_setting_error(rule, self.n_jobs, "Write 1 for one core, or -1 for all.")


@dataclass(frozen=True)
class LocalSession:
    """An in-process DuckDB with a temporary directory."""

    engine: FrameEngine
    context: Context
    run: Run

    def build_result(
        self,
        comparison: ComparisonResult,
        source_labels: dict[str, str | None],
        sample_positions: pa.Table | None = None,
    ) -> Result:
        """Fetch the scores in input order, and build the tables.

        `sample_positions` locate train's sampled rows, and are needed if the train table is not available.
        """
        positions = {}
        for side, sample in zip(Side, (comparison.train, comparison.test), strict=True):
            positions[side] = fetch_row_positions(self.engine, sample.query) if sample.query else sample_positions
        settings = comparison.evidence.settings
        scores = fetch_aligned_scores(self.engine, comparison.scores.query, positions, has_key=bool(settings.key))
        tables = build_tables(comparison, source_labels)
        return Result.from_records(make_records(settings.name, tables, self.run), scores)


@contextmanager
def open_session(options: RunOptions) -> Iterator[LocalSession]:
    """Yield a session, turn DuckDB's errors into a `ComparisonError`, and leave no file or global state behind."""
    with (
        isolate_process_state(),
        tempfile.TemporaryDirectory(prefix="holdout-") as directory,
        show_progress_bar(options.verbose) as progress,
    ):
        engine = FrameEngine(Path(directory), options.n_jobs)
        try:
            yield LocalSession(engine, Context(Workers(engine.cores), progress, options.estimator), Run.start())
        except duckdb.Error as error:
            raise ComparisonError(describe_failure(error)) from None
        finally:
            engine.close()
