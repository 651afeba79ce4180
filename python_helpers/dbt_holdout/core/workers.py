"""Runs tasks in this process and in worker processes, which are not limited by the global interpreter lock.

The processes belong to loky, joblib's executor. `joblib.Parallel` cannot replace the scheduling here: it leaves the
calling process idle, cannot be cancelled from another thread, and fails every task when one worker dies.
"""

import importlib
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.util import Finalize
from queue import SimpleQueue

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.process_executor import ShutdownExecutorError

from dbt_holdout.core.threads import isolate_process_state

type Task[Result] = Callable[..., Result]
"""A picklable function, which is called with the keyword `n_jobs`: the number of threads that it may use."""

WORKER_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
"""Native thread pools stay at one thread, so that no sum depends on the number of cores."""
PRELOADED_MODULES = ("pandas", "pyarrow.compute", "sklearn.ensemble", "sklearn.linear_model")
"""The dependencies that take most of a worker's start-up time."""
IDLE_TIMEOUT_SECONDS = 60
"""Idle workers exit after this long. Until then, a notebook's next comparison reuses them."""
TASKS_PER_WORKER = 2
"""One task runs and one is queued, so that a worker stays busy while this process runs a task."""
PARENT_POLL_SECONDS = 0.5
"""A worker outlives a killed parent by at most this long."""
EXIT_PRIORITY = 20
"""Above the priority of multiprocessing's queues, which must still be open when the workers are terminated."""


@dataclass(frozen=True)
class _Pool:
    """An executor, and the finalizer that kills its workers when it is called or when this process exits."""

    executor: ProcessPoolExecutor
    terminate: Finalize


_pools: dict[tuple[int, int], _Pool] = {}
"""By process id and worker count. A forked child cannot use its parent's pools."""
_pool_lock = threading.RLock()


@dataclass(frozen=True)
class Workers:
    """Distributes tasks over `cores` cores.

    With `processes`, this process runs one core's share of the tasks, and worker processes run the rest. A task whose
    worker dies or cannot start runs in this process. Without `processes`, each task runs here with all the cores.
    """

    cores: int
    processes: bool = False
    stopped: threading.Event = field(default_factory=threading.Event)
    _idle_slots: SimpleQueue[bool] = field(default_factory=SimpleQueue, init=False)
    """One item for each process that `call` may use: True for this process, and False for a worker."""

    def __post_init__(self) -> None:
        """Mark every process as idle, with this one first."""
        self._idle_slots.put(True)
        for _ in range(self.pool_size):
            self._idle_slots.put(False)

    @property
    def pool_size(self) -> int:
        """The number of worker processes."""
        return self.cores - 1 if self.processes else 0

    def map[Result](self, tasks: Iterable[Task[Result]]) -> Iterator[Result]:
        """Run tasks in parallel, and yield their results in order.

        Parameters
        ----------
        tasks
            It is consumed lazily and only by the calling thread, so it may query that thread's connection.

        Yields
        ------
        Result
            Each task's result. A task's exception is raised instead.
        """
        pending: deque[tuple[Task[Result], Future[Result]]] = deque()
        for task in tasks:
            running_count = sum(not future.done() for _, future in pending)
            future = self._submit(task) if running_count < TASKS_PER_WORKER * self.pool_size else None
            if future is None:
                future = Future()
                future.set_result(self._run_locally(task))
            pending.append((task, future))
            while pending and pending[0][1].done():
                yield self._get_result(*pending.popleft())
        while pending:
            yield self._get_result(*pending.popleft())

    def call[Result](self, task: Task[Result]) -> Result:
        """Run one task in the first process that is idle, and return its result. Several threads may call at once."""
        is_local = self._idle_slots.get()
        try:
            future = None if is_local else self._submit(task)
            return self._run_locally(task) if future is None else self._get_result(task, future)
        finally:
            self._idle_slots.put(is_local)

    def warm_up(self, *module_names: str) -> None:
        """Start the workers without waiting, and have them import `PRELOADED_MODULES` and `module_names`."""
        for _ in range(self.pool_size):
            self._submit(partial(_import_modules, PRELOADED_MODULES + module_names))

    def stop(self) -> None:
        """Kill the workers, from any thread. Pending and later tasks raise `InterruptedError`."""
        self.stopped.set()
        end_processes()

    def check_not_stopped(self) -> None:
        """Raise `InterruptedError` if `stop` was called."""
        if self.stopped.is_set():
            raise InterruptedError("holdout: the comparisons were cancelled.")

    def _run_locally[Result](self, task: Task[Result]) -> Result:
        """Run a task in the calling thread, with the cores that the workers do not use."""
        self.check_not_stopped()
        with isolate_process_state():
            return task(n_jobs=self.cores - self.pool_size)

    def _submit[Result](self, task: Task[Result]) -> Future[Result] | None:
        """Submit a task to the workers, or return None if they are unavailable."""
        key = (os.getpid(), self.pool_size)
        # Without the lock, a task could start new workers just after `stop` had killed the old ones.
        with _pool_lock:
            self.check_not_stopped()
            try:
                if key not in _pools:
                    _pools[key] = _create_pool(self.pool_size)
                return _pools[key].executor.submit(task, n_jobs=1)
            except OSError, AssertionError, RuntimeError:
                # A worker died, or a sandbox or a task queue allows no child process. The next task gets a new pool.
                if key in _pools:
                    _pools.pop(key).terminate()
                return None

    def _get_result[Result](self, task: Task[Result], future: Future[Result]) -> Result:
        """Wait for a task's result, and rerun the task here if its worker died or was killed."""
        if isinstance(future.exception(), BrokenProcessPool | ShutdownExecutorError):
            return self._run_locally(task)
        return future.result()


def end_processes() -> None:
    """Kill all worker processes. A later task starts new ones."""
    with _pool_lock:
        while _pools:
            _, pool = _pools.popitem()
            pool.terminate()


def _create_pool(worker_count: int) -> _Pool:
    """Create a pool, whose workers start at its first task."""
    # loky's reusable executor is a global, and `joblib.Parallel` fails on one that it did not create.
    executor = ProcessPoolExecutor(
        worker_count,
        timeout=IDLE_TIMEOUT_SECONDS,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=WORKER_ENVIRONMENT,
    )
    # At its exit, a process that multiprocessing started would otherwise wait for the idle timeout.
    terminate = Finalize(None, executor.shutdown, kwargs={"kill_workers": True}, exitpriority=EXIT_PRIORITY)
    return _Pool(executor, terminate)


def _import_modules(module_names: Iterable[str], n_jobs: int) -> None:
    """Import modules, as a task that ignores `n_jobs`."""
    for name in module_names:
        importlib.import_module(name)


def _initialize_worker(parent_pid: int) -> None:
    """Make a worker ignore Ctrl-C, and exit if its parent is killed."""
    # A terminal sends SIGINT to the whole process group, but the parent decides what to cancel.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit once the parent has died. loky does not detect that, and a worker would block on sending its result."""
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)
