"""This repository as the root project: its demo, and its own documentation."""

import json
import re

import pytest
from dbt_project import REPOSITORY_ROOT, Project

TABLES = ["summary", "folds", "roc", "features", "scores", "distributions", "segments", "ablation", "history"]
PUBLIC_MACROS = ["split", "fold", "sample", "hash_bucket", "row_key", "split_by_time", "ledger", "check_hash"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The repository's own files, linked into a directory where the build may write."""
    project = Project(tmp_path_factory.mktemp("demo"))
    for name in ["dbt_packages/holdout", "packages.yml", "dbt_project.yml", "profiles.yml"]:
        (project.path / name).unlink()
    for name in [
        "dbt_project.yml",
        "profiles.yml",
        ".dbtignore",
        "macros",
        "models",
        "python_models",
        "seeds",
        "tests",
    ]:
        (project.path / name).symlink_to(REPOSITORY_ROOT / name)
    project.database = project.path / "demo.duckdb"
    project.built = project.run_dbt("build", "--warn-error")
    project.manifest = json.loads((project.path / "target/manifest.json").read_text())
    return project


def test_the_demo_builds_green_and_fills_every_table(demo):
    assert set(demo.built.statuses.values()) <= {"success", "pass", "no-op"}
    for table in TABLES:
        assert len(demo.read_table(table, "weather_by_time")), table


def test_the_hash_split_shows_no_drift_and_the_split_by_time_is_explained(demo):
    assert demo.read_summary("planes_by_hash").verdict == "same"
    weather = demo.read_summary("weather_by_time")
    assert (weather.verdict, weather.top_feature) == ("drifted", "weather")
    assert len(demo.read_table("scores", "weather_by_time")) == len(demo.query("from demo_seattle_weather"))
    assert "holdout: weather_by_time: drifted." in demo.built.output


def test_show_summary_prints_each_verdict_and_its_whole_message(demo):
    shown = " ".join(demo.run_dbt("run-operation", "holdout.show_summary", "--quiet").output.split())
    for row in demo.query("from holdout_summary").itertuples():
        assert f"{row.comparison}: {row.verdict}, AUC {row.auc:.3f}" in shown
        assert " ".join(f"{row.message} Next: {row.action}".split()) in shown


def test_every_model_seed_and_column_is_described(demo):
    built_columns = demo.query("select table_name, column_name from information_schema.columns").groupby("table_name")
    nodes = [node for node in demo.manifest["nodes"].values() if node["resource_type"] in ("model", "seed")]
    assert {node["name"] for node in nodes} == set(built_columns.groups)
    for node in nodes:
        assert node["description"].strip(), node["name"]
        described = {name for name, column in node["columns"].items() if column["description"].strip()}
        assert described == set(built_columns.get_group(node["name"]).column_name), node["name"]


def test_every_macro_that_the_docs_call_is_described_with_its_arguments(demo):
    macros = {macro["name"]: macro for macro in demo.manifest["macros"].values() if macro["package_name"] == "holdout"}
    pages = " ".join(page.read_text() for page in [REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")])
    called_names = set(re.findall(r"(?<![\w.])holdout\.(\w+)", pages)) | set(PUBLIC_MACROS)
    for name in (called_names | {f"test_{name}" for name in called_names}) & macros.keys():
        assert macros[name]["description"].strip(), name
        if not name.startswith("test_"):
            signature = re.search(r"macro \w+\((.*?)\)\s*-?%}", macros[name]["macro_sql"], re.DOTALL)[1]
            described = [a["name"] for a in macros[name]["arguments"] if a["description"].strip() and a["type"]]
            assert described == re.findall(r"(?:^|,)\s*(\w+)", signature), name
