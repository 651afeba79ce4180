"""Other tools, each run in a separate virtual environment with its telemetry off.

NAME.txt has the requirements of the peer NAME. Its first line names the Python version, as `# Python 3.15`.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.console import OUTPUT_DIRECTORY, resolve_path
from benchmarks.pairs import SIDES, Comparison, PairDirectory
from benchmarks.process import ResourceUsage, measure_command

PEERS_DIRECTORY = Path(__file__).parent
NAMES = sorted(path.stem for path in PEERS_DIRECTORY.glob("*.txt"))
NO_TELEMETRY = {
    "DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY": "1",
    "DISABLE_LATEST_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "NML_DISABLE_USAGE_LOGGING": "1",
}

type Answer = dict[str, Any]
"""One line of an answers file: a tool's `drifted`, `auc` and `top_feature` for a case, or its `error`."""


def add_environments_option(parser: argparse.ArgumentParser) -> None:
    """Add the `--environments` option to `parser`."""
    parser.add_argument(
        "--environments",
        type=resolve_path,
        default=OUTPUT_DIRECTORY / "peers",
        help="the directory for the peers' virtual environments",
    )


def read_answers(path: Path) -> dict[str, Answer]:
    """Read the latest answer to each case from a JSON Lines file."""
    answers = [json.loads(line) for line in path.read_text().splitlines()]
    return {answer["case"]: answer for answer in answers}


@dataclass(frozen=True)
class Peer:
    """Install and run the tool `name`, in a subdirectory of `environments_directory`."""

    name: str
    environments_directory: Path

    @property
    def requirements_path(self) -> Path:
        """Return the path of the peer's requirements file."""
        return PEERS_DIRECTORY / f"{self.name}.txt"

    def read_python_version(self) -> str:
        """Read the Python version from the first line of the requirements file."""
        match = re.match(r"# Python (\d+\.\d+)", self.requirements_path.read_text())
        if match is None:
            raise SystemExit(f"{self.requirements_path} must start with a Python version, such as '# Python 3.15'.")
        return match[1]

    def install_environment(self) -> Path:
        """Create or update the peer's virtual environment, and return the path of its interpreter."""
        version = self.read_python_version()
        environment = self.environments_directory / f"{self.name}-{version}"
        python = environment / "bin" / "python"
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.check_call([*uv, "venv", "--allow-existing", "--python", version, environment])
        subprocess.check_call([*uv, "pip", "install", "--python", python, "--requirement", self.requirements_path])
        return python

    def run_script(self, script: str, arguments: Sequence[str | Path], log_path: Path) -> ResourceUsage:
        """Run a script of this directory in the peer's environment, and exit if it fails."""
        command = [self.install_environment(), "-I", PEERS_DIRECTORY / script, *arguments]
        usage = measure_command(command, log_path, NO_TELEMETRY)
        if not usage.succeeded:
            raise SystemExit(f"{self.name} failed: see {log_path}.")
        return usage

    def run_comparisons(self, comparisons: Sequence[Comparison], answers_path: Path) -> ResourceUsage:
        """Run `comparisons` in one process, and append their answers to `answers_path`."""
        jobs_path = answers_path.with_suffix(".jobs")
        jobs_path.write_text(json.dumps(comparisons))
        usage = self.run_script("answer.py", [self.name, jobs_path, answers_path], answers_path.with_suffix(".log"))
        jobs_path.unlink()
        return usage

    def answer_cases(self, directory: PairDirectory) -> dict[str, Answer]:
        """Answer every case in `directory`. An answer is cached there until its files or the requirements change."""
        answers_path = directory.path / f"answers.{self.name}.jsonl"
        answers_path.touch()
        cached_answers = read_answers(answers_path)
        pending = []
        for comparison in directory.list_comparisons():
            digest = self._compute_digest(comparison)
            cached_answer = cached_answers.get(comparison["name"], {})
            if cached_answer.get("digest") != digest:
                pending.append(comparison | {"digest": digest})
        if pending:
            self.run_comparisons(pending, answers_path)
        return read_answers(answers_path)

    def _compute_digest(self, comparison: Comparison) -> str:
        """Hash the peer's requirements and both files of `comparison`."""
        digest = hashlib.sha256(self.requirements_path.read_bytes())
        for side in SIDES:
            digest.update(Path(comparison[side]).read_bytes())
        return digest.hexdigest()
