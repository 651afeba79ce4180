"""Concurrent comparisons leave the native thread counts and the warning filters as they found them."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble  # noqa: F401  (loads OpenMP and SciPy's BLAS)
from dbt_holdout import compare
from dbt_holdout.core.threads import isolate_process_state, limit_openmp_threads
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

INITIAL_THREAD_COUNT = 2
THREAD_COUNT = 3
TIMEOUT_SECONDS = 120


def get_thread_counts(user_api="blas"):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == user_api}


@pytest.fixture(autouse=True)
def multithreaded_libraries():
    with threadpool_limits(INITIAL_THREAD_COUNT):
        # Otherwise threadpoolctl would ignore changes from other threads, and hide a missing restoration.
        OpenBLASController.clear_controlling_thread()
        assert get_thread_counts() == {INITIAL_THREAD_COUNT}
        yield
        OpenBLASController.clear_controlling_thread(force=True)


def test_nested_blocks_restore_state_at_the_outer_exit_even_after_an_error():
    filters = list(warnings.filters)
    with pytest.raises(ZeroDivisionError), isolate_process_state():
        with isolate_process_state():
            warnings.filterwarnings("ignore", "added inside")
        assert get_thread_counts() == {1}
        raise ZeroDivisionError
    assert get_thread_counts() == {INITIAL_THREAD_COUNT}
    assert warnings.filters == filters


def test_overlapping_blocks_restore_state_when_the_first_thread_exits_first():
    filters = list(warnings.filters)
    with ThreadPoolExecutor(1) as other_thread, ExitStack() as other_block:
        other_thread.submit(other_block.enter_context, isolate_process_state()).result()
        warnings.filterwarnings("ignore", "added inside")
        with isolate_process_state():
            other_thread.submit(other_block.close).result()
            assert get_thread_counts() == {1}
        assert get_thread_counts() == {INITIAL_THREAD_COUNT}
    assert warnings.filters == filters


def test_blas_is_limited_while_another_thread_holds_a_higher_limit():
    def count_threads_inside():
        with isolate_process_state():
            return get_thread_counts()

    with threadpool_limits(INITIAL_THREAD_COUNT, user_api="blas"), ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(count_threads_inside).result() == {1}
        assert get_thread_counts() == {INITIAL_THREAD_COUNT}


def test_openmp_limit_does_not_reset_blas_when_it_exits():
    with ExitStack() as openmp_block:
        with isolate_process_state():
            openmp_block.enter_context(limit_openmp_threads())
        assert get_thread_counts("openmp") == {1}
    assert get_thread_counts("openmp") == {INITIAL_THREAD_COUNT}
    assert get_thread_counts() == {INITIAL_THREAD_COUNT}


def test_concurrent_comparisons_restore_state_and_match_serial_results():
    def measure_shift(index):
        rng = np.random.default_rng(index)
        # Different sizes make the comparisons end in a different order than they started.
        row_count = 300 * (index + 1)
        train = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
        test = pd.DataFrame(rng.normal(0.5, size=(row_count, 3)), columns=["a", "b", "c"])
        return compare(train, test).summary.auc.item()

    expected_aucs = [measure_shift(index) for index in range(THREAD_COUNT)]
    filters = list(warnings.filters)
    barrier = threading.Barrier(THREAD_COUNT, timeout=TIMEOUT_SECONDS)
    with ThreadPoolExecutor(THREAD_COUNT, initializer=barrier.wait) as executor:
        assert list(executor.map(measure_shift, range(THREAD_COUNT))) == expected_aucs
    assert get_thread_counts() == {INITIAL_THREAD_COUNT}
    assert warnings.filters == filters
