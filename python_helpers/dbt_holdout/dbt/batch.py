"""Runs all of a build's comparisons. Any failure becomes that comparison's verdict, and the others continue."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

from joblib import Parallel, delayed

from dbt_holdout.core.errors import ComparisonError, describe_failure, redact_error
from dbt_holdout.core.progress import ProgressCallback, Step, ThrottledLog
from dbt_holdout.core.tables import Tables
from dbt_holdout.core.threads import isolate_process_state
from dbt_holdout.core.workers import Workers, end_processes
from dbt_holdout.dbt.inputs import ComparisonInput
from dbt_holdout.dbt.session import log_message
from dbt_holdout.output.result_tables import build_error_tables, build_tables, get_source_labels
from dbt_holdout.pipeline.comparison import run_comparison
from dbt_holdout.pipeline.context import Context
from dbt_holdout.sources.engine import Engine

MAX_THREAD_COUNT = 4
"""Each thread holds one comparison's samples in memory."""


@dataclass(frozen=True)
class ComparisonOutput:
    """What a build keeps of one comparison, after its samples are released."""

    tables: Tables
    scores_query: str | None = None
    """Selects the staged scores on the engine's store. None if the comparison failed."""


class ComparisonRunner:
    """Run comparisons concurrently, each on its own connection.

    Parameters
    ----------
    engine
        The prepared engine of the model's session.
    workers
        The processes that fit the models.
    cached_tables
        The periods that the previous build stored, by comparison name.
    """

    def __init__(self, engine: Engine, workers: Workers, cached_tables: Mapping[str, Tables]) -> None:
        """Keep the resources that all comparisons share."""
        self._engine = engine
        self._workers = workers
        self._cached_tables = cached_tables
        self._active_engines: set[Engine] = set()

    def run_all(self, comparisons: Sequence[ComparisonInput]) -> Iterator[ComparisonOutput]:
        """Yield each comparison's output in order. A thread queries its samples, and an idle process fits them."""
        # dbt's logging depends on context variables, which a new thread does not inherit.
        tasks = [delayed(copy_context().run)(self._run_or_record_error, comparison) for comparison in comparisons]
        parallel = Parallel(self._compute_thread_count(), backend="threading", return_as="generator")
        try:
            with isolate_process_state():
                yield from parallel(tasks)
        finally:
            end_processes()

    def cancel(self) -> None:
        """Kill the workers and interrupt the running queries. Another thread calls this."""
        self._workers.stop()
        for engine in list(self._active_engines):
            engine.interrupt()

    def _compute_thread_count(self) -> int:
        """Return how many comparisons run at once."""
        if not self._workers.pool_size:
            return 1
        process_count = self._workers.pool_size + 1
        # One more thread than processes, so that no process is idle during a query.
        return min(process_count + 1, MAX_THREAD_COUNT)

    def _run_or_record_error(self, comparison: ComparisonInput) -> ComparisonOutput:
        """Run one comparison, and return the verdict `error` if it fails. Only a cancellation is raised."""
        self._workers.check_not_stopped()
        engine = self._engine.connect()
        self._active_engines.add(engine)
        try:
            return self._run(engine, comparison)
        except Exception as error:
            message = _describe_error(error, engine)
        finally:
            self._active_engines.discard(engine)
            # An interrupted query raises an ordinary error, which must not be stored as a verdict.
            self._workers.check_not_stopped()
        return ComparisonOutput(build_error_tables(comparison.settings, comparison.train, comparison.test, message))

    def _run(self, engine: Engine, comparison: ComparisonInput) -> ComparisonOutput:
        """Run one comparison on `engine`, and convert its result to tables."""
        settings = comparison.settings
        progress = partial(self._report_step, ThrottledLog(settings.name, log_message))
        context = Context(self._workers, progress, cached_tables=self._cached_tables.get(settings.name))
        result = run_comparison(engine, settings, comparison.train, comparison.test, context)
        return ComparisonOutput(
            tables=build_tables(result, get_source_labels(comparison.train, comparison.test)),
            scores_query=result.scores.query,
        )

    def _report_step(self, progress: ProgressCallback, step: Step) -> None:
        """Pass `step` to `progress`, or raise `InterruptedError` if the build is cancelled."""
        self._workers.check_not_stopped()
        progress(step)


def _describe_error(error: Exception, engine: Engine) -> str:
    """Return a message for `error` that quotes no row, and so is safe to store."""
    if isinstance(error, ComparisonError):
        return str(error)
    if isinstance(error, (engine.error_type, engine.store.error_type, OSError, MemoryError)):
        return describe_failure(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{frame.name} at line {frame.lineno}"
    return f"holdout failed with {redact_error(error)}, in {location}. Please report this as a bug."
