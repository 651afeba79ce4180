"""Temporary dbt projects that run this checkout, with the dbt of the running interpreter."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import yaml

from benchmarks.pairs import Comparison
from benchmarks.process import ResourceUsage, measure_command

REPOSITORY = Path(__file__).resolve().parents[1]
DBT_EXECUTABLE = Path(sys.executable).with_name("dbt")
THREAD_COUNT = 2
COMPARISONS_PER_BUILD = 100
"""Each query on the package's union view slows down with the number of comparisons in the project."""


class Project:
    """Write a dbt project on DuckDB, and run dbt in it.

    Parameters
    ----------
    directory
        Receives all that dbt writes. Its contents are deleted first.
    root
        An existing project to run in place of the one in `directory`.
    memory_limit
        DuckDB's `memory_limit`.
    """

    def __init__(self, directory: Path, *, root: Path | None = None, memory_limit: str | None = None) -> None:
        """Clear `directory`, and write a profile and an empty project into it."""
        shutil.rmtree(directory, ignore_errors=True)
        self.directory = directory
        self.root = root or directory
        self.database_path = directory / "warehouse.duckdb"
        self.log_path = directory / "output.log"
        output: dict[str, Any] = {"type": "duckdb", "path": str(self.database_path), "threads": THREAD_COUNT}
        if memory_limit:
            output["config_options"] = {"memory_limit": memory_limit}
        self.write_profile(output)
        self._write_project_file(variables={})

    def write_file(self, name: str, content: str | dict[str, Any]) -> None:
        """Write text, or a dict as YAML, to the relative path `name`."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.safe_dump(content)
        path.write_text(text, encoding="utf-8")

    def write_profile(self, output: dict[str, Any]) -> None:
        """Write profiles.yml, with `output` as its only target."""
        self.write_file("profiles.yml", {"holdout": {"target": "benchmark", "outputs": {"benchmark": output}}})

    def declare_comparisons(self, comparisons: Sequence[Comparison]) -> None:
        """Install this checkout, as `dbt deps` does for a local package, and declare `comparisons`."""
        self._write_project_file(variables={"holdout_comparisons": list(comparisons)})
        self.write_file("packages.yml", {"packages": [{"local": str(REPOSITORY)}]})
        packages_directory = self.directory / "dbt_packages"
        packages_directory.mkdir()
        (packages_directory / "holdout").symlink_to(REPOSITORY)

    def run_dbt(self, command: str, *, check: bool = True) -> ResourceUsage:
        """Run one dbt command and return its resource usage. With `check`, exit if it fails."""
        variables = {
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_PROJECT_DIR": str(self.root),
            "DBT_PROFILES_DIR": str(self.directory),
            "DBT_TARGET_PATH": str(self.directory / "target"),
            "DBT_LOG_PATH": str(self.directory / "logs"),
            "PYTHONPATH": str(REPOSITORY / "python_helpers"),
        }
        usage = measure_command([DBT_EXECUTABLE, command, "--no-use-colors"], self.log_path, variables)
        if check and not usage.succeeded:
            raise SystemExit(f"dbt {command} failed: see {self.log_path}.")
        return usage

    def run_query(self, sql: str) -> pd.DataFrame:
        """Run `sql` in the project's database, and return its rows."""
        with duckdb.connect(self.database_path) as connection:
            return connection.execute(sql).df()

    def read_run_results(self) -> list[dict[str, Any]]:
        """Read the result of each node in dbt's last run."""
        path = self.directory / "target" / "run_results.json"
        return json.loads(path.read_text())["results"]

    def _write_project_file(self, variables: dict[str, Any]) -> None:
        """Write dbt_project.yml, with `variables` as its vars."""
        self.write_file("dbt_project.yml", {"name": "benchmark", "profile": "holdout", "vars": variables})


def build_comparisons(comparisons: Sequence[Comparison], directory: Path) -> Iterator[Project]:
    """Build `comparisons` in batches under `directory`, and yield each built project."""
    built_count = 0
    for index, batch in enumerate(batched(comparisons, COMPARISONS_PER_BUILD, strict=False)):
        project = Project(directory / f"build_{index}")
        project.declare_comparisons(batch)
        # An `error` verdict fails the build, but is a result to count like any other.
        usage = project.run_dbt("build", check=False)
        if project.run_query("from information_schema.tables where table_name = 'holdout_summary'").empty:
            raise SystemExit(f"dbt build did not create holdout_summary: see {project.log_path}.")
        built_count += len(batch)
        print(f"Built {built_count} of {len(comparisons)} ({usage.seconds:.0f} s).", file=sys.stderr)
        yield project
