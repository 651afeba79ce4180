"""A new project installs the package as a user does, and uses nothing from this checkout at run time."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import interface
import pytest
import yaml
from dbt_holdout import __version__
from dbt_project import REPOSITORY_ROOT, Project

RELEASED_FILES = [
    ".dbtignore",
    ".gitignore",
    "LICENSE",
    "README.md",
    "dbt_project.yml",
    "profiles.yml",
    "pyproject.toml",
]
RELEASED_DIRECTORIES = ["macros", "models", "python_helpers", "python_models", "seeds", "tests"]
OTHER_INTERFACE = f"{__version__}+0123abcd"
CUSTOMERS_SQL = """
select range as id, hash(range) % 50 as age, {{ holdout.split('range') }} as split from range(1000)
"""
ORDERS_SQL = """
select hash(range, {shift}) % 100 + {shift} as amount, chr(97 + (hash(range) % 4)::int) as channel from range(400)
"""
COMPARISONS = [
    {"name": "customers", "relation": "customers", "split_column": "split", "key": "id", "on_drift": "ignore"},
    {"name": "orders", "train": "old_orders", "test": "new_orders", "on_drift": "ignore"},
]
LIST_IMPORTED_PACKAGES = """
import sys

initial_modules = set(sys.modules)
import dbt_holdout

assert dbt_holdout.plugins == []
packages = {name.partition(".")[0] for name in sys.modules.keys() - initial_modules}
print(*sorted(packages - sys.stdlib_module_names))
"""


def run_command(*command, directory=None):
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_pip(command, *arguments):
    offline_options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    run_command(sys.executable, "-m", "pip", command, *offline_options, *arguments)


def build_without_warnings(project):
    outcome = project.run_dbt("build", "--warn-error", "--show-all-deprecations")
    assert "deprecat" not in outcome.output.lower()
    return outcome


def read_artifact(project, name):
    return json.loads((project.path / f"target/{name}.json").read_text(encoding="utf-8"))


def find_ancestors(manifest, node_id):
    ancestors = set()
    for parent_id in manifest["parent_map"][node_id]:
        ancestors |= {parent_id} | find_ancestors(manifest, parent_id)
    return ancestors


@pytest.fixture(scope="module")
def repository_url(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for name in RELEASED_FILES:
        shutil.copy(REPOSITORY_ROOT / name, repository)
    for name in RELEASED_DIRECTORIES:
        shutil.copytree(REPOSITORY_ROOT / name, repository / name, ignore=shutil.ignore_patterns("python"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "release"]):
        run_command(*git, *arguments, directory=repository)
    return repository.as_uri()


@pytest.fixture(scope="module")
def template_project(repository_url, tmp_path_factory):
    """A project after `dbt deps`, for each test to copy."""
    project = Project(tmp_path_factory.mktemp("installed"))
    (project.path / "dbt_packages/holdout").unlink()
    project.write("packages.yml", {"packages": [{"git": repository_url, "revision": "release"}]})
    project.run_dbt("deps", "--warn-error")
    return project


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    """The only directory in which dbt can find the library."""
    directory = tmp_path / "site"
    other_paths = [path for path in sys.path if not (Path(path) / "dbt_holdout").exists()]
    monkeypatch.setattr(sys, "path", [str(directory), *other_paths])
    return directory


@pytest.fixture
def project(template_project, project, site_directory):
    (project.path / "dbt_packages/holdout").unlink()
    shutil.copytree(template_project.path / "dbt_packages", project.path / "dbt_packages", dirs_exist_ok=True)
    shutil.copy(template_project.path / "packages.yml", project.path)
    project.configure(flags={"validate_macro_args": True})
    project.write("models/customers.sql", CUSTOMERS_SQL)
    project.write("models/old_orders.sql", ORDERS_SQL.format(shift=0))
    project.write("models/new_orders.sql", ORDERS_SQL.format(shift=60))
    return project


def test_a_wheel_and_a_git_url_install_the_same_files(project, site_directory, repository_url):
    run_pip("wheel", "--wheel-dir", project.path / "dist", project.path / "dbt_packages/holdout")
    run_pip("install", "--no-compile", "--target", site_directory, f"git+{repository_url}")
    [wheel_path] = project.path.glob("dist/*.whl")
    with ZipFile(wheel_path) as wheel:
        names = [name for name in wheel.namelist() if name.startswith("dbt_holdout/")]
        assert "dbt_holdout/report/templates/page.html" in names
        for name in names:
            assert wheel.read(name) == (site_directory / name).read_bytes(), name


def test_two_comparisons_build_without_warnings_and_are_documented(project, site_directory):
    run_pip("install", "--no-compile", "--target", site_directory, project.path / "dbt_packages/holdout")
    project.configure(vars={"holdout_comparisons": COMPARISONS})

    statuses = build_without_warnings(project).statuses
    assert not any("demo" in name for name in statuses)
    assert project.read_summary("customers").verdict != "error"
    assert project.read_summary("orders").verdict == "drifted"
    assert set(project.read_table("features", "customers").feature) == {"id", "age", "split"}
    assert set(project.read_table("features", "orders").feature) == {"amount", "channel"}

    project.run_dbt("docs", "generate", "--warn-error")
    manifest = read_artifact(project, "manifest")
    catalog = read_artifact(project, "catalog")
    input_ids = {"model.shop.customers", "model.shop.old_orders", "model.shop.new_orders"}
    for table in ["summary", "folds", "roc", "features", "scores"]:
        node_id = f"model.holdout.holdout_{table}"
        assert find_ancestors(manifest, node_id) >= input_ids
        assert "comparison" in catalog["nodes"][node_id]["columns"]


def test_the_macros_need_no_library_and_add_no_nodes(project):
    assert build_without_warnings(project).statuses.keys() == {"customers", "old_orders", "new_orders"}
    assert set(project.query("from customers").split) == {"train", "test"}
    project.run_dbt("docs", "generate", "--warn-error")
    manifest = read_artifact(project, "manifest")
    nodes = (manifest["nodes"] | manifest["exposures"]).values()
    assert {node["package_name"] for node in nodes if node["config"]["enabled"]} == {"shop"}


@pytest.mark.parametrize(
    ("installed_interface", "library_source"),
    [
        ("none", None),
        ("0.4.0", "__version__ = '0.4.0'"),
        (OTHER_INTERFACE, f"__version__ = '{__version__}'\nINTERFACE = '{OTHER_INTERFACE}'"),
    ],
)
def test_a_missing_or_mismatched_library_fails_with_the_install_command(project, installed_interface, library_source):
    if library_source:
        project.write("site/dbt_holdout/__init__.py", library_source)
    output = project.compare(*COMPARISONS, ok=False).output
    assert f"but found {installed_interface}. " in output
    assert "run: pip install ./dbt_packages/holdout" in output


def test_dbts_plugin_discovery_imports_only_the_standard_library():
    output = run_command(sys.executable, "-c", LIST_IMPORTED_PACKAGES, directory=REPOSITORY_ROOT / "python_helpers")
    assert output.split() == ["dbt_holdout"]


@pytest.mark.parametrize("path", [interface.LIBRARY_FILE, interface.MODEL_FILE], ids=["library", "model"])
def test_the_stored_interface_is_current(path):
    fix = "A comparison's macro or model changed. Run python tests/python/interface.py."
    assert interface.read_interface(path) == interface.compute_interface(), fix


def test_the_dbt_package_and_the_library_have_the_same_version():
    assert yaml.safe_load((REPOSITORY_ROOT / "dbt_project.yml").read_text())["version"] == __version__
