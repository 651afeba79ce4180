"""Reports the progress of a comparison, to `logging` and to whoever waits for it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

lazy from tqdm import tqdm

QUIET_SECONDS = 2.0
"""Progress is shown only for work that takes longer than this."""


@dataclass(frozen=True)
class Step:
    """A stage of a comparison."""

    description: str
    done_count: int = 0
    total_count: int | None = None
    """The number of items in the stage, if it has several."""

    def __str__(self) -> str:
        if self.total_count is None:
            return self.description
        return f"{self.description}: {self.done_count:,} of {self.total_count:,}"


type ProgressCallback = Callable[[Step], None]


def ignore_step(step: Step) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


@dataclass(frozen=True)
class LocalCallback:
    """A `ProgressCallback` that becomes `ignore_step` when it is pickled for a worker process."""

    callback: ProgressCallback

    def __call__(self, step: Step) -> None:
        self.callback(step)

    def __reduce__(self) -> tuple[type, tuple[ProgressCallback]]:
        return LocalCallback, (ignore_step,)


@dataclass
class ThrottledLog:
    """A `ProgressCallback` that writes at most one line every `QUIET_SECONDS`."""

    comparison_name: str
    write_line: Callable[[str], None]
    last_write_time: float = field(default_factory=time.monotonic)

    def __call__(self, step: Step) -> None:
        if time.monotonic() - self.last_write_time > QUIET_SECONDS:
            self.write_line(f"{self.comparison_name}: {step}")
            self.last_write_time = time.monotonic()


@contextmanager
def show_progress_bar(verbose: bool) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar on standard error after `QUIET_SECONDS`, or that does nothing."""
    if not verbose:
        yield ignore_step
        return
    with tqdm(delay=QUIET_SECONDS, leave=False, miniters=0, bar_format="{desc}") as bar:

        def update_bar(step: Step) -> None:
            """Show `step`, with a bar if it has a count."""
            bar.total = step.total_count
            bar.bar_format = "{desc} |{bar}|" if step.total_count else "{desc}"
            bar.set_description_str(f"holdout: {step}", refresh=False)
            bar.update(step.done_count - bar.n)

        yield update_bar
