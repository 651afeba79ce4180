"""A temporary dbt project that has this package installed, and runs dbt commands in subprocesses."""

import json
import multiprocessing
import os
import sys
from dataclasses import dataclass
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import duckdb
import yaml
lazy from dbt.cli.main import cli

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]

# Each command runs in its own process, forked from a server that has already imported dbt.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(["fork_server"], on_error="warn")


@cache
def start_fork_server():
    """Start the fork server once, with BLAS and OpenMP limited to one thread."""
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        forkserver.ensure_running()


def redirect_output(log_path, mode):
    """Redirect this process's standard output and error, and those of its children, to `log_path`."""
    with log_path.open(mode) as log_file:
        os.dup2(log_file.fileno(), sys.stdout.fileno())
        os.dup2(log_file.fileno(), sys.stderr.fileno())


def invoke_dbt(arguments, directory, log_path, before=None):
    """Run a dbt command in the current process, after calling `before` if it is given. Raises SystemExit."""
    os.chdir(directory)
    os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
    redirect_output(log_path, "w")
    if before:
        before()
    cli([*arguments, "--no-use-colors"])


@dataclass(frozen=True)
class Outcome:
    """The result of one dbt command."""

    ok: bool
    """Whether the exit code was 0."""
    output: str
    """Standard output and standard error."""
    statuses: dict
    """dbt's status for each node that it ran, by node name."""


class Project:
    """A dbt project named `shop` in the directory `path`.

    `output` is the profile's target. The default is a DuckDB file in the project directory.
    """

    def __init__(self, path, output=None):
        self.path = Path(path)
        self.database = self.path / "warehouse.duckdb"
        self.settings = {"name": "shop", "version": "1.0.0", "profile": "shop"}
        self.configure()
        # With one DuckDB thread, comparisons start no worker processes, each of which would repeat the imports.
        default_output = {"type": "duckdb", "path": str(self.database), "threads": 2, "settings": {"threads": 1}}
        self.connect_to(output or default_output)
        # Only the tests of other engines read dbt's debug log, which is slow to write.
        self.flags = [] if output else ["--log-level-file", "info"]
        self.write("packages.yml", {"packages": [{"local": str(REPOSITORY_ROOT)}]})
        (self.path / "dbt_packages").mkdir()
        (self.path / "dbt_packages" / "holdout").symlink_to(REPOSITORY_ROOT)

    def write(self, name, content):
        """Write the project file `name` and return its path. `content` is serialised as YAML unless it is a string."""
        file_path = self.path / name
        file_path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.safe_dump(content)
        file_path.write_text(text, encoding="utf-8")
        return file_path

    def write_data_tests(self, model_name, data_tests):
        """Write the properties file that attaches `data_tests` to the model `model_name`, and return its path."""
        return self.write(f"models/{model_name}.yml", {"models": [{"name": model_name, "data_tests": data_tests}]})

    def configure(self, **settings):
        """Set top-level keys of dbt_project.yml."""
        self.settings |= settings
        self.write("dbt_project.yml", self.settings)

    def override_macros(self, source):
        """Add the macros in `source`, and make dbt's dispatch prefer them to the package's."""
        self.write("macros/overrides.sql", source)
        self.configure(dispatch=[{"macro_namespace": "holdout", "search_order": ["shop", "holdout"]}])

    def connect_to(self, output):
        """Write a profile whose only target is `output`."""
        self.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": output}}})

    def start(self, *arguments, directory=None, before=None):
        """Start a dbt command, and return its process. `before` is called first, in that process."""
        start_fork_server()
        log_path = self.path / "output.log"
        log_path.write_text("")
        command = [*arguments, *self.flags]
        process = PROCESS_CONTEXT.Process(target=invoke_dbt, args=(command, directory or self.path, log_path, before))
        process.start()
        return process

    def run_dbt(self, *arguments, ok=True, **options):
        """Run a dbt command, assert that it succeeds (or fails, with `ok=False`), and return its `Outcome`."""
        results_path = self.path / "target" / "run_results.json"
        results_path.unlink(missing_ok=True)
        process = self.start(*arguments, **options)
        process.join()
        nodes = json.loads(results_path.read_text())["results"] if results_path.exists() else []
        outcome = Outcome(
            ok=process.exitcode == 0,
            output=(self.path / "output.log").read_text(encoding="utf-8"),
            statuses={node["unique_id"].split(".")[2]: node["status"] for node in nodes},
        )
        assert outcome.ok == ok, outcome.output
        return outcome

    def query(self, sql, *parameters):
        """Run SQL on the DuckDB file, and return a data frame."""
        with duckdb.connect(self.database) as connection:
            return connection.execute(sql, parameters).df()

    def compare(self, *comparisons, ok=True, arguments=(), **variables):
        """Declare `comparisons` and the dbt `variables`, and run `dbt build` with `arguments`."""
        self.configure(vars={"holdout_comparisons": list(comparisons), **variables})
        return self.run_dbt("build", *arguments, ok=ok)

    def read_table(self, name, comparison):
        """Return one comparison's rows of `holdout_<name>`."""
        rows = self.query(f"select * from holdout_{name}")
        return rows[rows.comparison == comparison].reset_index(drop=True)

    def read_summary(self, comparison):
        """Return one comparison's row of `holdout_summary`."""
        return self.read_table("summary", comparison).iloc[0]
