"""Limits native thread pools, and restores the process-wide state that a comparison changes.

Work is parallelised by fold and by column. Native threads within such a task would compete with that, and would make
the last digits of a sum depend on the number of cores.
"""

import importlib
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from threadpoolctl import LibController, OpenBLASController, get_cached_controller


class _SharedState:
    """Saves process-wide state at the first entry of any thread, and restores it at the last exit.

    If each thread saved and restored it, a later thread would save an earlier thread's changes as the original.
    """

    def __init__(self) -> None:
        """Start with no thread inside."""
        self._lock = threading.Lock()
        self._entry_count = 0
        self._restorers = ExitStack()

    def __enter__(self) -> None:
        """Count an entry, and save the warning filters if it is the first."""
        with self._lock:
            # With context-aware warnings, `catch_warnings` is thread-safe and must exit in the thread that entered.
            if self._entry_count == 0 and not sys.flags.context_aware_warnings:
                self._restorers.enter_context(warnings.catch_warnings())
            self._entry_count += 1

    def __exit__(self, *exception: object) -> None:
        """Count an exit, and restore everything if it is the last."""
        with self._lock:
            self._entry_count -= 1
            if self._entry_count == 0:
                self._restorers.close()

    def limit_library(self, library: LibController) -> None:
        """Limit a library's process-wide pool to one thread until the last exit."""
        with self._lock:
            thread_count = library.num_threads
            if thread_count not in (None, 1):
                self._restorers.callback(_set_shared_thread_count, library, thread_count)
                _set_shared_thread_count(library, 1)


_shared_state = _SharedState()


@contextmanager
def isolate_process_state() -> Iterator[None]:
    """Limit BLAS to one thread inside the block, and restore its thread count and the warning filters afterwards.

    Blocks may nest, and may overlap in any order on several threads. Process-wide state is restored when the last one
    exits. `warnings.catch_warnings` is not thread-safe, so use it only inside this block.
    """
    with _shared_state, ExitStack() as thread_restorers:
        # SciPy has a BLAS of its own, and only a loaded library can be limited.
        importlib.import_module("scipy.linalg")
        for library in get_cached_controller().lib_controllers:
            if _has_process_wide_pool(library):
                _shared_state.limit_library(library)
            elif library.user_api == "blas":
                thread_restorers.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(1)
        yield


def limit_openmp_threads() -> AbstractContextManager[object]:
    """Limit OpenMP to one thread for the calling thread, inside a `with` block."""
    # On exit, a limiter resets every library of its controller, so BLAS must not be among them.
    return get_cached_controller().select(user_api="openmp").limit(limits=1)


def _has_process_wide_pool(library: LibController) -> bool:
    """Return whether a library's thread limit applies to the whole process, rather than to the calling thread."""
    if library.user_api == "openmp":
        # Of the OpenMP runtimes, only Visual C++'s has a process-wide limit.
        return library.prefix == "vcomp"
    if library.internal_api == "openblas":
        return library.threading_layer != "openmp"
    return library.internal_api != "mkl"


def _set_shared_thread_count(library: LibController, thread_count: int) -> None:
    """Set a library's process-wide thread count, from any thread."""
    # threadpoolctl ignores every thread but the first that set OpenBLAS's count, and the last to exit may be another.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(thread_count)
    OpenBLASController.clear_controlling_thread()
