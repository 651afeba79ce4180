"""Projects that an alpha release of dbt 2 runs on DuckDB."""

import os
import subprocess
from dataclasses import dataclass

from dbt_project import Project
from servers import get_installed_path


@dataclass(frozen=True)
class FinishedProcess:
    """A command that has exited, with the interface of the process that `Project.start` returns."""

    exitcode: int

    def join(self):
        """Return immediately."""


class Dbt2Project(Project):
    """A project whose commands run on dbt 2."""

    def start(self, *arguments, directory=None):
        """Run a dbt command to completion, and return a `FinishedProcess`."""
        environment = os.environ | {
            # dbt 2 would download a driver if it found none on this path.
            "LD_LIBRARY_PATH": str(get_installed_path(".venv-libduckdb/lib/libduckdb.so").parent),
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_DISABLE_VERSION_CHECK": "true",
            "RUST_BACKTRACE": "0",
        }
        program = get_installed_path(".venv-stand-ins/bin/dbt-core-experimental-parser")
        command = [program, *arguments, "--no-version-check"]
        with (self.path / "output.log").open("w") as log_file:
            completed = subprocess.run(
                command, cwd=directory or self.path, env=environment, stdout=log_file, stderr=log_file
            )
        return FinishedProcess(completed.returncode)
