"""Tests of the split_by_time macro on DuckDB."""

from datetime import datetime, timedelta

import duckdb
import pytest
from dbt_project import Project
from guard_cases import declare_test
from hypothesis import given
from hypothesis import strategies as st
from time_cases import assert_instant_splits, build_instants_model

CUTOFF = datetime(2024, 7, 1)
ORDERS_SQL = "select nullif(range % 500, 7) as id, date '2024-01-01' + (range % 361)::int as t from range(10000)"
# The arguments after `time`, by the name of the result column.
CALLS = {
    "plain": "'2024-07-01', gap_days=30",
    "no_gap": "'2024-07-01'",
    "three_way": "'2024-07-01', gap_days=30, validation_cutoff='2024-04-01'",
    "keyed": "'2024-07-01', gap_days=30, key='id', test=0.3, validation=0.1, salt='v2'",
    "keyed_three_way": "'2024-07-01', 30, '2024-04-01', key='id', test=0.3, validation=0.1, salt='v2'",
    "east": "'2024-07-01T05:30+05:30', gap_days=30",
    "west": "'2024-06-30 16:00:00.25-08', gap_days=30",
    "date_object": "modules.datetime.date(2024, 7, 1), gap_days=30",
    "since_now": "run_started_at - modules.datetime.timedelta(days=1), gap_days=0.5",
}
INVALID_CALLS = {
    "ordered, '2024-07-01'": "time must be a column or a SQL expression, got nothing",
    "'t', 'current_date'": "cutoff must be a real date or time in ISO form, not SQL, got 'current_date'",
    "'t', '2023-02-29'": "cutoff must be a real date or time in ISO form, not SQL, got '2023-02-29'",
    "'t', 2024-7-1": "cutoff must be a real date or time in ISO form, not SQL, got 2016",
    "'t', '2024-07-01', gap_days=-1": "gap_days must be a number from 0 to 36500, got -1",
    "'t', '2024-07-01', gap_days='30 days'": "gap_days must be a number from 0 to 36500, got '30 days'",
    "'t', '2024-07-01', 30, '2024-06-01'": "validation_cutoff must be more than gap_days before the cutoff",
    "'t', '2024-07-01', test=0.2": "test, validation and salt need a key",
    "'t', '2024-07-01', 0, '2024-06-01', key='id'": "with a key, validation_cutoff needs a validation share",
    "'t', '2024-07-01', key='id', test=20": "test must be between 0 and 1, got 20",
    "'t', '2024-07-01', key=[]": "key must be a SQL expression or a list of them, got []",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("split_by_time"))
    project.write("models/instants.sql", build_instants_model())
    columns = [f"{{{{ holdout.split_by_time('t', {arguments}) }}}} as {name}" for name, arguments in CALLS.items()]
    columns.append("{{ holdout.split('id', test=0.3, validation=0.1, salt='v2') }} as hashed")
    project.write("models/orders.sql", f"select *, {', '.join(columns)} from ({ORDERS_SQL})")
    data_tests = [
        declare_test("keyed_leakage", "no_leakage", {"key": "id", "split_column": "keyed_three_way"}),
        declare_test("plain_leakage", "no_leakage", {"key": "id", "split_column": "plain"}),
        declare_test("keyed_balance", "split_balance", {"key": "id", "split_column": "keyed", "column_name": "id % 2"}),
    ]
    project.write_data_tests("orders", data_tests)
    for index, arguments in enumerate(INVALID_CALLS):
        project.write(f"models/invalid_{index}.sql", f"{{{{ holdout.split_by_time({arguments}) if execute }}}}")
    return project


@pytest.fixture(scope="module", autouse=True)
def outcome(project):
    return project.run_dbt("build", ok=False)


def read_date_ranges(project, column):
    """Return the first and last date of each split in `column`."""
    rows = project.query(f"select {column}, min(t)::varchar, max(t)::varchar from orders group by all")
    return {split: (start, end) for split, start, end in rows.to_numpy()}


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Pacific/Kiritimati"])
def test_split_does_not_depend_on_the_time_type_or_the_session_zone(project, zone):
    assert_instant_splits(project.query(f"set timezone = '{zone}'; from instants"))


def test_gap_precedes_each_cutoff(project):
    assert read_date_ranges(project, "no_gap") == {
        "train": ("2024-01-01", "2024-06-30"),
        "test": ("2024-07-01", "2024-12-26"),
    }
    assert read_date_ranges(project, "three_way") == {
        "train": ("2024-01-01", "2024-03-01"),
        "validation": ("2024-04-01", "2024-05-31"),
        "test": ("2024-07-01", "2024-12-26"),
        "unused": ("2024-03-02", "2024-06-30"),
    }


def test_row_with_a_key_is_used_only_where_its_time_and_its_hash_agree(project):
    rows = project.query("from orders where id is not null")
    hashed = rows["hashed"]
    assert rows["keyed_three_way"].tolist() == hashed.where(hashed == rows["three_way"], "unused").tolist()
    required_window = hashed.replace("validation", "train")
    assert rows["keyed"].tolist() == hashed.where(required_window == rows["plain"], "unused").tolist()
    assert set(rows["keyed"]) == {"train", "validation", "test", "unused"}


def test_null_key_returns_a_null_split(project):
    rows = project.query("select distinct keyed is null as is_null from orders where id is null")
    assert rows["is_null"].tolist() == [True]


def test_only_a_split_with_a_key_has_no_leakage(outcome):
    assert outcome.statuses["keyed_leakage"] == "pass"
    assert outcome.statuses["keyed_balance"] == "pass"
    assert outcome.statuses["plain_leakage"] == "fail"


def test_cutoff_can_be_relative_to_run_started_at(project):
    assert set(read_date_ranges(project, "since_now")) == {"train"}


@given(boundary_days=st.sampled_from([0, 30]), offset=st.timedeltas(timedelta(days=-1), timedelta(days=1)))
def test_every_cutoff_format_agrees_with_python(project, boundary_days, offset):
    time = CUTOFF - timedelta(days=boundary_days) + offset
    if time >= CUTOFF:
        expected = "test"
    elif time < CUTOFF - timedelta(days=30):
        expected = "train"
    else:
        expected = "unused"
    compiled = (project.path / "target/compiled/shop/models/orders.sql").read_text()
    single_row_model = compiled.replace(ORDERS_SQL, "select 1 as id, $t as t")
    query = f"select plain, east, west, date_object from ({single_row_model})"
    assert duckdb.execute(query, {"t": time}).fetchall() == [(expected,) * 4]


@pytest.mark.parametrize("message", INVALID_CALLS.values())
def test_error_names_the_invalid_argument(outcome, message):
    assert f"holdout.split_by_time: {message}" in outcome.output
