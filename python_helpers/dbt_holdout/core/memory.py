"""Returns freed memory to the operating system between steps."""

import ctypes
import sys

import pyarrow as pa


def release_memory() -> None:
    """Return the memory that Arrow's pool and glibc's arenas have freed to the operating system.

    Both allocators retain freed memory, where neither DuckDB nor other threads can reuse it.
    """
    pa.default_memory_pool().release_unused()
    if sys.platform != "linux":
        return
    # musl has no malloc_trim.
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim is not None:
        malloc_trim(0)
