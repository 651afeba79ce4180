"""A Python model's environment: the engine behind its `session`, its staging directory and dbt's log."""

import atexit
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

lazy from dbt_common.events.functions import fire_event
lazy from dbt_common.events.types import Note

from dbt_holdout.dbt.cancellation import is_dbt_process
from dbt_holdout.dbt.in_process import InProcessSession
from dbt_holdout.sources.engine import Engine
lazy from dbt_holdout.sources.duckdb import DuckDB
lazy from dbt_holdout.sources.spark import Spark

STAGING_PREFIX = "holdout-run-"


def create_engine(session: Any) -> Engine:
    """Create the engine for a model's `session`, importing only that engine's client library."""
    if isinstance(session, InProcessSession):
        return session.create_engine()
    if type(session).__module__.startswith("pyspark"):
        return Spark(session)
    return DuckDB(session)


def create_staging_directory(staging_root: str) -> Path:
    """Create the directory that holds this build's scores until dbt writes them, and that is deleted when dbt exits.

    Any directory that a killed build left under `staging_root` is deleted first.
    """
    root = Path(staging_root)
    root.mkdir(parents=True, exist_ok=True)
    # `staging_root` is read from a table, so delete only entries that have the package's prefix.
    for stale_directory in root.glob(f"{STAGING_PREFIX}*"):
        shutil.rmtree(stale_directory, ignore_errors=True)
    directory = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=root)).resolve()
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def log_message(message: str) -> None:
    """Write `message` to dbt's log, escaping the characters that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    line = f"holdout: {message}".encode(encoding, "backslashreplace").decode(encoding)
    if is_dbt_process():
        fire_event(Note(msg=line))
    else:
        print(line)
