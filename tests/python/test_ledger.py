"""Tests of the ledger over three builds of many split models: as first written, after an edit, and after a fix."""

from dataclasses import dataclass

import pandas as pd
import pytest
from dbt_project import Project
from guard_cases import declare_test, load_ledger_fixture, write_ledger

RANGE_300 = "range(300)"
SALTED_SPLIT = "{{ holdout.split('id', salt='v2') }}"
TIME_SPLIT_TEMPLATE = (
    """{{{{ holdout.split_by_time("date '2024-01-01' + number::int", '{}', gap_days=30, key='id') }}}}"""
)
COMPOSITE_KEY = {"id_sql": """'o''{{ "{{" }}\\' || range""", "ledger_arguments": """['id', "'it''s ' || number"]"""}


@dataclass(frozen=True)
class ModelVersion:
    """One version of a split model and its ledger."""

    source_sql: str = "range(200)"
    id_sql: str = "range"
    split_sql: str = "{{ holdout.split('id') }}"
    ledger_arguments: str = "'id'"

    def write_files(self, project, name):
        """Write the model `name`, its ledger and their test."""
        rows = f"select {self.id_sql} as id, range as number from {self.source_sql}"
        write_ledger(project, name, f"select *, {self.split_sql} as split from ({rows})", self.ledger_arguments)


INITIAL = ModelVersion()
GROWN = ModelVersion(RANGE_300)
SALTED = ModelVersion(RANGE_300, split_sql=SALTED_SPLIT)
# Each model's version in the three builds.
VERSIONS = {
    "grown": (INITIAL, ModelVersion("range(2000)"), ModelVersion("range(2000)")),
    "deleted": (INITIAL, ModelVersion("range(150, 160)"), GROWN),
    "emptied": (INITIAL, ModelVersion("range(0)"), GROWN),
    "retyped": (
        INITIAL,
        ModelVersion(RANGE_300, id_sql="range::decimal(9, 2)"),
        ModelVersion(RANGE_300, id_sql="range::varchar"),
    ),
    "repeated": (ModelVersion("range(600)", id_sql="range % 200"), INITIAL, GROWN),
    "keyless": (ModelVersion(id_sql="nullif(range, 7)"), INITIAL, GROWN),
    "composite": (
        ModelVersion(**COMPOSITE_KEY),
        ModelVersion(RANGE_300, **COMPOSITE_KEY),
        ModelVersion(RANGE_300, **COMPOSITE_KEY),
    ),
    "timed": (
        ModelVersion(split_sql=TIME_SPLIT_TEMPLATE.format("2024-03-01")),
        ModelVersion(split_sql=TIME_SPLIT_TEMPLATE.format("2024-05-01")),
        ModelVersion(split_sql=TIME_SPLIT_TEMPLATE.format("2024-09-01")),
    ),
    "turnover": (INITIAL, ModelVersion("range(200, 300)", ledger_arguments="'id', min_overlap=0"), GROWN),
    "broken": (INITIAL, ModelVersion(RANGE_300, id_sql="if(range = 250, error('source is down'), range)"), GROWN),
    "salt": (INITIAL, SALTED, GROWN),
    "share": (INITIAL, ModelVersion(RANGE_300, split_sql="{{ holdout.split('id', test=0.25) }}"), GROWN),
    "hashed_key": (INITIAL, ModelVersion(RANGE_300, split_sql="{{ holdout.split('id + 1') }}"), GROWN),
    "ledger_key": (INITIAL, ModelVersion(RANGE_300, ledger_arguments="'abs(id)'"), GROWN),
    "reformatted": (INITIAL, ModelVersion(RANGE_300, id_sql="'C' || range"), GROWN),
    "null_split": (INITIAL, ModelVersion(RANGE_300, split_sql="if(id = 7, null, {{ holdout.split('id') }})"), GROWN),
    "null_key": (
        INITIAL,
        ModelVersion(RANGE_300, id_sql="nullif(range, 7)", split_sql="{{ holdout.split('number') }}"),
        GROWN,
    ),
    "two_splits": (ModelVersion(id_sql="range % 199", split_sql="if(number = 199, 'test', 'train')"), INITIAL, GROWN),
    "accepted": (INITIAL, SALTED, ModelVersion(RANGE_300, split_sql=SALTED_SPLIT, ledger_arguments="'id', edition=2")),
    "reverted": (INITIAL, ModelVersion(split_sql=SALTED_SPLIT, ledger_arguments="'id', edition=2"), GROWN),
    "format_1": (ModelVersion("range(20)"), ModelVersion("range(20)", split_sql=SALTED_SPLIT), GROWN),
}
SAFE_EDITS = ["grown", "deleted", "emptied", "retyped", "repeated", "keyless", "composite", "timed", "turnover"]
UNSAFE_EDITS = ["salt", "share", "hashed_key", "ledger_key", "reformatted", "null_split", "null_key"]
INVALID_CALLS = {
    "'customers', 'id'": "relation must be a ref() or a source(), got 'customers'",
    "this, id": "key must be a SQL expression or a list of them, got nothing",
    "this, 'id', split_column=split": "split_column must be a column or a SQL expression, got nothing",
    "this, 'id', edition='two'": "edition must be a whole number",
    "this, 'id', min_overlap=50": "min_overlap must be between 0 and 1, got 50",
}


@dataclass(frozen=True)
class LedgerBuild:
    """dbt's statuses and output for one build, with each model's ledger rows and failing test rows afterwards."""

    statuses: dict
    output: str
    ledgers: dict
    failures: dict


def run_build(project, version_index, *flags, ok):
    """Build version `version_index` of every model, and return a `LedgerBuild`."""
    for name, versions in VERSIONS.items():
        versions[version_index].write_files(project, name)
    outcome = project.run_dbt("build", "--store-failures", *flags, ok=ok)

    all_ledgers_sql = " union all ".join(f"select '{name}' as name, * from {name}_ledger" for name in VERSIONS)
    rows = project.query(all_ledgers_sql).sort_values(["edition", "row_key"])
    ledgers = {}
    failures = {}
    for name in VERSIONS:
        ledgers[name] = rows[rows["name"] == name].drop(columns="name").reset_index(drop=True)
        if outcome.statuses[f"{name}_stays"] == "fail":
            failures[name] = project.query(f"from main_dbt_test__audit.{name}_stays")
    return LedgerBuild(outcome.statuses, outcome.output, ledgers, failures)


def write_invalid_models(project):
    """Write models that must cause an error or a warning, in files whose names start with `invalid_` or `newer`."""
    load_ledger_fixture(project, "newer_ledger")
    project.query("update newer_ledger set format_version = 2")
    INITIAL.write_files(project, "newer")

    ledger_model = "{{ holdout.ledger(ref('salt'), 'id') }}"
    project.write("models/invalid_untested.sql", ledger_model)
    project.write("models/invalid_test_target.sql", ledger_model)
    data_test = declare_test("not_a_ledger", "no_key_moved", {"ledger": "ref('salt')"})
    project.write_data_tests("invalid_test_target", [data_test])
    for index, arguments in enumerate(INVALID_CALLS):
        model = f"{{% if execute %}}{{{{ holdout.ledger({arguments}) }}}}{{% endif %}}"
        project.write(f"models/invalid_{index}.sql", model)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ledger"))
    project.configure(models={"+materialized": "view", "+full_refresh": True, "+unique_key": "split"})
    project.write("models/training.sql", "-- depends_on: {{ ref('salt_ledger') }}\nselect * from {{ ref('salt') }}")
    load_ledger_fixture(project, "format_1_ledger")
    return project


@pytest.fixture(scope="module")
def first(project):
    """Run the first build, which also has the invalid models."""
    write_invalid_models(project)
    build = run_build(project, 0, ok=False)
    for path in [*project.path.glob("models/invalid_*"), *project.path.glob("models/newer*")]:
        path.unlink()
    return build


@pytest.fixture(scope="module")
def edited(project, first):
    return run_build(project, 1, "--full-refresh", ok=False)


@pytest.fixture(scope="module")
def fixed(project, edited):
    return run_build(project, 2, ok=True)


@pytest.mark.parametrize("name", VERSIONS)
def test_records_are_never_modified_or_duplicated(first, edited, fixed, name):
    for before, after in [(first, edited), (edited, fixed)]:
        unchanged_rows = before.ledgers[name].merge(after.ledgers[name])
        assert len(unchanged_rows) == len(before.ledgers[name])
    assert len(fixed.ledgers[name]) > 0
    assert not fixed.ledgers[name].duplicated(["edition", "row_key"]).any()


@pytest.mark.parametrize("name", SAFE_EDITS)
def test_edit_that_moves_no_key_passes(first, edited, name):
    assert first.statuses[f"{name}_stays"] == "pass"
    assert edited.statuses[f"{name}_stays"] == "pass"


def test_new_keys_are_added_and_deleted_keys_are_kept(first, edited):
    expected_counts = {"grown": 2000, "deleted": 200, "emptied": 200, "retyped": 300}
    assert {name: len(edited.ledgers[name]) for name in expected_counts} == expected_counts
    assert len(first.ledgers["keyless"]) == 199
    assert set(edited.ledgers["timed"]["split"]) == {"train", "test"}


@pytest.mark.parametrize("name", UNSAFE_EDITS)
def test_unsafe_edit_fails_and_records_no_new_key(first, edited, name):
    assert edited.statuses[f"{name}_stays"] == "fail"
    pd.testing.assert_frame_equal(edited.ledgers[name], first.ledgers[name])


@pytest.mark.parametrize("name", [*UNSAFE_EDITS, "broken", "two_splits", "format_1"])
def test_build_after_the_fix_records_the_split_of_every_key(project, fixed, name):
    expected = project.query(f"select id::varchar as row_key, split from {name} order by row_key")
    assert fixed.ledgers[name][["row_key", "split"]].to_numpy().tolist() == expected.to_numpy().tolist()


def test_exactly_the_moved_keys_are_reported(first, edited):
    editions = edited.ledgers["reverted"].pivot(index="row_key", columns="edition", values="split")
    moved = editions[editions[1] != editions[2]].reset_index()
    reported = edited.failures["salt"].sort_values("row_key")
    assert reported[["row_key", "recorded_split", "current_split"]].to_numpy().tolist() == moved.to_numpy().tolist()
    assert reported["problem"].str.contains("changed side.*edition=2").all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ledger_key", "recorded by the key id, but its key is now abs(id)"),
        ("reformatted", "Only 0 of 300 keys are among the 200 recorded"),
        ("null_split", "now has a NULL split"),
        ("null_key", "a split but a NULL key"),
    ],
)
def test_other_failures_state_their_cause(edited, name, expected):
    (problem,) = edited.failures[name]["problem"]
    assert expected in problem


def test_new_key_in_two_splits_is_reported_and_not_recorded(first):
    assert first.failures["two_splits"][["row_key", "current_split"]].to_numpy().tolist() == [["0", "test and train"]]
    assert first.ledgers["two_splits"].empty


def test_failed_build_leaves_the_ledger_unchanged(first, edited):
    assert edited.statuses["broken_ledger"] == "error"
    pd.testing.assert_frame_equal(edited.ledgers["broken"], first.ledgers["broken"])


def test_moved_key_makes_dbt_skip_the_training_model(first, edited, fixed):
    assert [build.statuses["training"] for build in (first, edited, fixed)] == ["success", "skipped", "success"]


def test_new_edition_accepts_a_new_split_and_keeps_the_old_records(edited, fixed):
    assert edited.statuses["accepted_stays"] == "fail"
    assert fixed.ledgers["accepted"]["edition"].value_counts().to_dict() == {1: 200, 2: 300}
    assert fixed.ledgers["reverted"]["edition"].value_counts().to_dict() == {1: 300, 2: 200}


def test_ledger_of_format_1_detects_moved_keys(first, edited):
    assert first.statuses["format_1_stays"] == "pass"
    assert edited.statuses["format_1_stays"] == "fail"
    assert len(first.ledgers["format_1"]) == 20
    assert edited.failures["format_1"]["recorded_at"].isin(first.ledgers["format_1"]["recorded_at"]).all()


def test_new_ledger_has_the_columns_of_format_1(project, first):
    assert project.query("describe grown_ledger").equals(project.query("describe format_1_ledger"))


def test_ledger_of_a_newer_format_is_rejected(project, first):
    assert "up to format 1, but it holds rows of format 2" in first.output
    assert len(project.query("from newer_ledger")) == 20


def test_untested_ledger_causes_a_warning(first):
    assert "nothing checks invalid_untested" in first.output
    assert "nothing checks salt_ledger" not in first.output


@pytest.mark.parametrize("message", INVALID_CALLS.values())
def test_error_names_the_invalid_argument(first, message):
    assert f"holdout.ledger: {message}" in first.output


def test_no_key_moved_rejects_a_model_that_is_not_a_ledger(first):
    assert "ledger must be a ref() to a model that calls holdout.ledger" in first.output
