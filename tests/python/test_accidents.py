"""After any failure the history is intact, each table has its `run_id`, and the next build needs no manual step."""

import io
import locale
import os
import resource
import shutil
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from importlib.abc import MetaPathFinder

import pandas as pd
import psutil
import pytest
from dbt_project import Project
lazy from dbt_holdout.sources.duckdb import DuckDB

DEFAULT_ROW_COUNT = 4000
LARGE_ROW_COUNT = 150_000
MAX_FILE_BYTES = 2_500_000
# The keys are digests, so that LARGE_ROW_COUNT scores exceed both MAX_FILE_BYTES and the memory limit.
CUSTOMERS_SQL = """
select md5(range::varchar) as id, hash(range) % 100 as age, if(range % 2 = 0, 'train', 'test') as split
from range({{ var('row_count') }})
"""
CHURN = {"name": "churn", "relation": "customers", "split_column": "split", "key": "id", "max_fit_rows": 500}
TABLES = ["summary", "folds", "roc", "features", "scores", "distributions"]
MINIMAL_SELECTION = ("--select", "+holdout_history", "holdout_summary")
"""Omits the models that these tests do not read, to save time."""
DEFAULT_TIMEOUT_SECONDS = 180
STOP_TIMEOUT_SECONDS = 5
IMPORTING_CPU_SECONDS = 0.7
"""A worker that has used this much CPU time has received a comparison, but is still importing."""


def kill_after_staging_scores():
    DuckDB.create_frame = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


def use_ascii_locale():
    os.environ.update(LC_ALL="C", PYTHONUTF8="0", PYTHONIOENCODING="")
    locale.setlocale(locale.LC_ALL, "C")
    sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="ascii", line_buffering=True)


def start_process_group():
    """Give dbt its own process group, because a terminal sends Ctrl-C to a whole group."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)


class InterruptingFinder(MetaPathFinder):
    """Sends Ctrl-C when the library starts its slowest import."""

    def find_spec(self, name, *_):
        if name == "dbt_holdout.dbt.batch":
            os.killpg(0, signal.SIGINT)
            time.sleep(1)


def interrupt_during_import():
    start_process_group()
    sys.meta_path.insert(0, InterruptingFinder())


def declare_comparisons(project, *comparisons, row_count=DEFAULT_ROW_COUNT, has_report=False):
    variables = {"holdout_comparisons": list(comparisons), "holdout_report": has_report, "row_count": row_count}
    project.configure(vars=variables)


def declare_parallel_comparisons(project, comparison_count):
    project.connect_to({"type": "duckdb", "path": str(project.database), "settings": {"threads": 2}})
    comparisons = [CHURN | {"name": f"parallel_{index}"} for index in range(comparison_count)]
    declare_comparisons(project, *comparisons)


def read_result_run_ids(project):
    sql = " union ".join(f"select run_id from holdout_{table}" for table in TABLES)
    return set(project.query(sql).run_id)


def read_history(project):
    return project.query("from holdout_history order by run_at, comparison")


def find_staged_files(project):
    return set(project.path.glob("target/holdout/**/*.parquet"))


def wait_until(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def find_workers(process, min_cpu_seconds=0):
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
        return [worker for worker in workers if worker.cpu_times().user >= min_cpu_seconds]
    return []


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def assert_only_the_initial_run_is_stored(project, initial_history):
    expected_run_ids = set(initial_history.run_id)
    assert read_result_run_ids(project) == expected_run_ids
    assert set(read_history(project).run_id) == expected_run_ids


def assert_next_build_recovers(project, initial_history):
    history_before = read_history(project)
    pd.testing.assert_frame_equal(history_before.head(1), initial_history, check_dtype=False)

    declare_comparisons(project, CHURN)
    project.run_dbt("build")

    history_after = read_history(project)
    pd.testing.assert_frame_equal(history_after.head(len(history_before)), history_before, check_dtype=False)
    assert list(history_after.verdict[len(history_before) :]) == ["same"]
    assert read_result_run_ids(project) == {history_after.run_id.iloc[-1]}
    assert len(project.read_table("scores", "churn")) == DEFAULT_ROW_COUNT


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("accidents"))
    project.write("models/customers.sql", CUSTOMERS_SQL)
    declare_comparisons(project, CHURN, has_report=True)
    project.run_dbt("build")
    return project


@pytest.fixture(scope="module")
def initial_history(built_project):
    return read_history(built_project)


@pytest.fixture
def project(built_project, project):
    """A project whose database holds one successful run."""
    shutil.copy(built_project.database, project.database)
    project.write("models/customers.sql", CUSTOMERS_SQL)
    return project


def test_a_kill_keeps_the_previous_run_and_only_the_same_target_deletes_its_scores(project, initial_history):
    declare_comparisons(project, CHURN)
    project.run_dbt("build", ok=False, before=kill_after_staging_scores)
    assert_only_the_initial_run_is_stored(project, initial_history)
    stale_files = find_staged_files(project)
    assert stale_files

    # Another target cannot distinguish them from the scores of a running build.
    connection = {"type": "duckdb", "path": str(project.database)}
    outputs = {"dev": connection | {"schema": "main"}, "ci": connection | {"schema": "ci"}}
    project.write("profiles.yml", {"shop": {"target": "dev", "outputs": outputs}})
    project.run_dbt("run", "--target", "ci", "--select", "+holdout_results")
    assert stale_files <= find_staged_files(project)

    assert_next_build_recovers(project, initial_history)
    assert stale_files.isdisjoint(find_staged_files(project))


def test_a_full_disk_or_exhausted_memory_fails_the_build_with_the_cause(project, initial_history):
    declare_comparisons(project, CHURN, row_count=LARGE_ROW_COUNT)
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    output = project.run_dbt("build", *MINIMAL_SELECTION, ok=False, before=limit_file_size).output
    assert "File too large" in output
    assert "has free space" in output

    connection = {"type": "duckdb", "path": str(project.database)}
    project.connect_to(connection | {"settings": {"memory_limit": "12MB", "max_temp_directory_size": "0KB"}})
    output = project.run_dbt("build", *MINIMAL_SELECTION, ok=False).output
    assert "Out of Memory" in output
    assert "memory limit" in output

    assert set(read_history(project).verdict[1:]) <= {"error"}
    project.connect_to(connection)
    assert_next_build_recovers(project, initial_history)


def test_a_nondeterministic_input_is_not_scored(project):
    project.write("models/random_values.sql", "select * replace (random() as age) from {{ ref('customers') }}")
    project.write("models/random_rows.sql", "select * from {{ ref('customers') }} where random() < 0.9")
    nondeterministic_comparisons = [
        CHURN | {"name": "random_values", "relation": "random_values"},
        CHURN | {"name": "random_rows", "relation": "random_rows"},
        CHURN | {"name": "keyless", "relation": "random_values", "key": None, "exclude": "id"},
    ]
    declare_comparisons(project, CHURN, *nondeterministic_comparisons)

    outcome = project.run_dbt("build", *MINIMAL_SELECTION, "holdout_scores", ok=False)

    assert outcome.statuses["holdout_comparisons_ran"] == "fail"
    for comparison in nondeterministic_comparisons:
        assert "different rows when it was read again" in project.read_summary(comparison["name"]).message
        assert project.read_table("scores", comparison["name"]).empty
    assert len(project.read_table("scores", "churn")) == DEFAULT_ROW_COUNT
    assert len(read_history(project)) == 5


def test_ctrl_c_stops_sixty_comparisons_and_all_workers_promptly(project, initial_history):
    declare_parallel_comparisons(project, 60)
    process = project.start("build", before=start_process_group)
    log_path = project.path / "output.log"
    wait_until(lambda: "holdout: parallel_3: same" in log_path.read_text())
    descendants = psutil.Process(process.pid).children(recursive=True)
    assert find_workers(process)

    os.killpg(process.pid, signal.SIGINT)

    process.join(STOP_TIMEOUT_SECONDS)
    assert process.exitcode not in (None, 0)
    wait_until(lambda: all(map(has_exited, descendants)), STOP_TIMEOUT_SECONDS)
    assert "parallel_59" not in log_path.read_text()
    assert_only_the_initial_run_is_stored(project, initial_history)


def test_ctrl_c_during_the_librarys_import_cancels_the_build(project):
    declare_comparisons(project, CHURN)
    output = project.run_dbt("build", ok=False, before=interrupt_during_import).output
    assert "CANCEL" in output
    assert "churn: same" not in output


def test_a_killed_worker_fails_no_comparison(project, initial_history):
    declare_parallel_comparisons(project, 4)
    process = project.start("build", *MINIMAL_SELECTION)
    workers = wait_until(lambda: find_workers(process, min_cpu_seconds=IMPORTING_CPU_SECONDS))

    workers[0].kill()

    process.join()
    assert process.exitcode == 0
    assert list(read_history(project).auc) == [initial_history.auc[0]] * 5


def test_a_sampled_build_has_verdicts_but_adds_no_history(project, initial_history):
    dated_sql = "select *, date '2024-01-01' + (hash(id) % 10)::int as day from {{ ref('customers') }}"
    project.write("models/dated.sql", "{{ config(event_time='day') }}" + dated_sql)
    declare_comparisons(project, CHURN | {"relation": "dated"})
    project.run_dbt("build", *MINIMAL_SELECTION, "--sample", "{start: '2024-01-01', end: '2024-01-06'}")
    assert 800 < project.read_summary("churn").train_rows < 1200
    pd.testing.assert_frame_equal(read_history(project), initial_history)


def test_non_ascii_text_is_escaped_in_an_ascii_log_and_stored_unchanged(project):
    # The YAML has the name in escapes, since dbt itself reads dbt_project.yml in the locale's encoding.
    declare_comparisons(project, CHURN | {"name": "résumé"}, has_report=True)
    for command in (["build", *MINIMAL_SELECTION, "+holdout_report"], ["run-operation", "holdout.show_summary"]):
        output = project.run_dbt(*command, before=use_ascii_locale).output
        assert r"r\xe9sum\xe9: same" in output
        assert "Traceback" not in output
    assert read_history(project).comparison.iloc[-1] == "résumé"
    assert "résumé" in (project.path / "target/holdout/report.html").read_text(encoding="utf-8")


def test_a_failed_input_model_keeps_the_previous_report_with_its_run_time(built_project):
    report_path = built_project.path / "target/holdout/report.html"
    previous_report = report_path.read_bytes()
    built_project.write("models/customers.sql", "select no_such_column")

    outcome = built_project.run_dbt("build", ok=False)

    assert outcome.statuses["holdout_report"] == "skipped"
    assert "report written" not in outcome.output
    assert report_path.read_bytes() == previous_report
    run_at = built_project.read_summary("churn").run_at
    assert f"{run_at:%Y-%m-%d %H:%M} UTC".encode() in previous_report
