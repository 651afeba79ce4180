"""Measure the time of a call, and the time and peak memory of a command."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

BYTES_PER_MEGABYTE = 1_000_000
BYTES_PER_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class ResourceUsage:
    """Hold a process's outcome, wall time and peak resident memory."""

    succeeded: bool
    seconds: float
    peak_mb: float


def measure_seconds(function: Callable[[], object]) -> float:
    """Call `function`, and return its wall time."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_command(command: Sequence[str | Path], log_path: Path, variables: Mapping[str, str]) -> ResourceUsage:
    """Run `command` in the directory of `log_path`, which receives its output, with extra environment `variables`."""
    environment = {**os.environ, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # A child inherits its parent's peak memory, so a small intermediate process starts the command.
    launcher = [sys.executable, "-I", __file__, log_path, *command]
    output = subprocess.check_output(launcher, cwd=log_path.parent, env=environment)
    return ResourceUsage(**json.loads(output))


def _run_child(command: Sequence[str], log_path: Path) -> ResourceUsage:
    """Run `command` as this process's only child, and return its resource usage."""
    with log_path.open("w") as log:
        start = time.perf_counter()
        exit_code = subprocess.call(command, stdout=log, stderr=log)
        seconds = time.perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * BYTES_PER_MAXRSS_UNIT
    return ResourceUsage(succeeded=exit_code == 0, seconds=seconds, peak_mb=peak_bytes / BYTES_PER_MEGABYTE)


if __name__ == "__main__":
    usage = _run_child(command=sys.argv[2:], log_path=Path(sys.argv[1]))
    print(json.dumps(asdict(usage)))
