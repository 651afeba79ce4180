"""What a caller gives a comparison besides its sides and settings."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dbt_holdout.core.progress import ProgressCallback, Step, ignore_step
from dbt_holdout.core.tables import Tables
from dbt_holdout.core.workers import Workers

logger = logging.getLogger("dbt_holdout")


@dataclass(frozen=True)
class Context:
    """The caller's resources.

    Attributes
    ----------
    progress
        Called at each step. It may raise an exception to stop the comparison.
    estimator
        The user's classifier, in place of the default.
    cached_tables
        The periods that the previous build stored.
    clock
        Returns the current time, in seconds since 1970.
    """

    workers: Workers
    progress: ProgressCallback = ignore_step
    estimator: Any = None
    cached_tables: Tables | None = None
    clock: Callable[[], float] = time.time

    def report_step(self, step: Step) -> None:
        """Log `step` at the level `INFO`, and pass it to `progress`."""
        logger.info("%s", step)
        self.progress(step)
