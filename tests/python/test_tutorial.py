"""Follows docs/tutorial.md from top to bottom: its files, its commands, and the output that it shows."""

import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from dbt_project import REPOSITORY_ROOT, Outcome, Project

BLOCKS = re.findall(
    r"```(\w+)\n(.*?)```", (REPOSITORY_ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), re.DOTALL
)


@dataclass(frozen=True)
class Build:
    outcome: Outcome
    expected_lines: list
    history: list
    page: str
    trained_customer_count: int


def publish_package(directory):
    """Commit the package as it is on disk to a new git repository, and return its URL."""
    for name in ("macros", "models", "python_models", "seeds", "tests"):
        shutil.copytree(REPOSITORY_ROOT / name, directory / name, ignore=shutil.ignore_patterns("python"))
    shutil.copy(REPOSITORY_ROOT / "dbt_project.yml", directory)
    for command in ("init -b main", "add .", "-c user.name=test -c user.email= commit --no-gpg-sign -m package"):
        subprocess.run(["git", *command.split()], cwd=directory, check=True, capture_output=True)
    return directory.as_uri()


def apply_file_block(project, block):
    heading, content = block.split("\n", 1)
    *action, name = heading.split()[1:]
    if action == ["add", "to"]:
        content = (project.path / name).read_text() + content
    elif action == ["change", "in"]:
        content = re.sub(rf"{content.split(':')[0]}:.*\n", content, (project.path / name).read_text())
    project.write(name, content)


def run_build(project, command, expected_lines):
    return Build(
        project.run_dbt(*shlex.split(command)[1:], ok="FAIL" not in expected_lines),
        expected_lines.splitlines(),
        project.query("select verdict from holdout_history order by run_at").verdict.tolist(),
        (project.path / "target" / "holdout" / "report.html").read_text(encoding="utf-8"),
        project.query("from churn_model").customers.sum(),
    )


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tutorial"))
    url = publish_package(tmp_path_factory.mktemp("published"))
    (project.path / "dbt_packages" / "holdout").unlink()
    builds = []
    for index, (language, block) in enumerate(BLOCKS):
        if language in ("sql", "yaml"):
            apply_file_block(project, block.replace("<this repository's URL>", url))
        elif block.startswith("dbt deps"):  # Its pip line is skipped: the checkout's Python half is on the path.
            project.run_dbt("deps")
        elif language == "sh":
            builds.append(run_build(project, block, BLOCKS[index + 1][1]))
    return dict(zip(("june", "july", "fixed", "accepted", "harmless"), builds, strict=True))


@pytest.mark.parametrize("name", ["june", "july", "fixed", "accepted", "harmless"])
def test_each_build_prints_what_the_tutorial_shows(builds, name):
    for line in builds[name].expected_lines:
        assert re.search(".*".join(map(re.escape, line.split("..."))), builds[name].outcome.output), line


def test_without_drift_every_test_passes(builds):
    for name in ("june", "fixed"):
        assert set(builds[name].outcome.statuses.values()) == {"success", "pass", "no-op"}
        assert builds[name].outcome.statuses["no_customer_moved"] == "pass"


def test_drift_stops_the_training_model_and_nothing_else(builds):
    statuses = builds["july"].outcome.statuses
    unsuccessful = {name: status for name, status in statuses.items() if status not in ("success", "pass", "no-op")}
    assert unsuccessful == {"holdout_drift_error": "fail", "churn_model": "skipped"}
    assert (
        builds["june"].trained_customer_count
        == builds["july"].trained_customer_count
        < builds["fixed"].trained_customer_count
    )


def test_a_failed_build_is_in_the_history_and_the_report(builds):
    assert builds["july"].history == ["same", "drifted"]
    assert "shifted up: median" in builds["july"].page
    assert "shifted up: median" not in builds["june"].page


def test_a_warning_lets_the_training_model_run(builds):
    statuses = builds["accepted"].outcome.statuses
    assert (statuses["holdout_drift_warning"], statuses["churn_model"]) == ("warn", "success")
    assert builds["accepted"].history == ["same", "drifted", "same", "drifted"]
