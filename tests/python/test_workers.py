"""Workers share tasks with the calling process, survive a worker's death, and leave no process behind."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
from dbt_holdout.core.workers import Workers, end_processes

TIMEOUT_SECONDS = 60
EXIT_TIMEOUT_SECONDS = 10
SCRIPT_HEADER = """
import multiprocessing, os, sys, time
import joblib
from dbt_holdout.core.workers import Workers
def get_task_pid():
    return next(Workers(2, processes=True).map([lambda n_jobs: os.getpid()]))
"""


@pytest.fixture
def workers():
    yield Workers(2, processes=True)
    end_processes()


def get_worker_pid(workers):
    [pid] = workers.map([lambda n_jobs: os.getpid()])
    assert pid != os.getpid()
    return pid


def run_script(script):
    """Run `script` in a new interpreter, and return what it prints."""
    command = [sys.executable, "-c", SCRIPT_HEADER + script]
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS).strip()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout=TIMEOUT_SECONDS):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_map_keeps_order_and_shares_tasks_with_the_calling_process(workers):
    tasks = [partial(lambda index, n_jobs: (index, os.getpid(), n_jobs), index) for index in range(8)]
    indices, pids, thread_counts = zip(*workers.map(tasks), strict=True)
    assert indices == tuple(range(8))
    assert set(pids) == {os.getpid(), get_worker_pid(workers)}
    assert set(thread_counts) == {1}


def test_without_processes_a_task_runs_locally_with_all_cores():
    assert Workers(3).call(lambda n_jobs: (os.getpid(), n_jobs)) == (os.getpid(), 3)


def test_exception_in_a_worker_is_raised_by_map(workers):
    with pytest.raises(ZeroDivisionError):
        list(workers.map([lambda n_jobs: n_jobs / 0]))


def test_task_of_a_dead_worker_is_rerun_locally_and_the_pool_is_replaced(workers):
    parent_pid = os.getpid()

    def exit_in_worker(n_jobs):
        if os.getpid() != parent_pid:
            os._exit(1)
        return "rerun"

    first_pid = get_worker_pid(workers)
    assert list(workers.map([exit_in_worker] * 3)) == ["rerun"] * 3
    list(workers.map([lambda n_jobs: None]))
    assert get_worker_pid(workers) != first_pid


def test_stop_interrupts_a_running_task_and_rejects_later_ones(workers, tmp_path):
    marker = tmp_path / "started"

    def block_worker(n_jobs):
        marker.touch()
        time.sleep(TIMEOUT_SECONDS)

    worker_pid = get_worker_pid(workers)
    with ThreadPoolExecutor(1) as other_thread:
        results = other_thread.submit(list, workers.map([block_worker]))
        wait_until(marker.exists)
        workers.stop()
        with pytest.raises(InterruptedError):
            results.result(EXIT_TIMEOUT_SECONDS)
    assert not is_running(worker_pid)
    with pytest.raises(InterruptedError):
        workers.call(lambda n_jobs: None)


def test_worker_exits_when_its_parent_dies_without_cleanup():
    command = [sys.executable, "-c", SCRIPT_HEADER + "print(get_task_pid(), flush=True); sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        worker_pid = int(parent.stdout.readline())
        assert worker_pid != parent.pid
        parent.kill()
    wait_until(lambda: not is_running(worker_pid), EXIT_TIMEOUT_SECONDS)


def test_task_runs_locally_where_child_processes_are_not_allowed():
    script = "multiprocessing.current_process().daemon = True; print(get_task_pid() == os.getpid())"
    assert run_script(script) == "True"


def test_joblib_parallel_still_works_after_workers_were_used():
    script = "get_task_pid(); print(joblib.Parallel(2)(joblib.delayed(abs)(value) for value in (-1, -2)))"
    assert run_script(script) == "[1, 2]"
