"""Propagates Ctrl-C to a running model. The signal reaches only dbt's main thread, which then waits for every model.

This module imports nothing heavy, so that a model can subscribe before it imports the rest of the library.
"""

import sys
from collections.abc import Callable
from typing import Any

lazy from dbt_common.events.event_manager_client import add_callback_to_manager

CANCELLATION_EVENTS = ("LogCancelLine", "QueryCancelationUnsupported")
"""The events that dbt logs after Ctrl-C, for adapters that can and cannot cancel a query."""


class Cancellation:
    """Run callbacks when dbt logs that the build is cancelled."""

    def __init__(self) -> None:
        """Subscribe to dbt's events."""
        self.is_requested = False
        self._callbacks: list[Callable[[], None]] = []
        if is_dbt_process():
            add_callback_to_manager(self._handle_event)

    def add_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` when the build is cancelled, or immediately if it already is."""
        self._callbacks.append(callback)
        if self.is_requested:
            callback()

    def _handle_event(self, event: Any) -> None:
        """Run every callback if `event` reports a cancellation."""
        if event.info.name not in CANCELLATION_EVENTS:
            return
        self.is_requested = True
        for callback in self._callbacks:
            callback()


def is_dbt_process() -> bool:
    """Return whether this is dbt's process. On Databricks a model runs on the cluster, where there is no dbt."""
    return "dbt_common" in sys.modules
