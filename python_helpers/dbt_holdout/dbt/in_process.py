"""Runs the package's Python models in dbt's own process, for warehouses that cannot run them.

The adapter gains one method, which only the `holdout_python` materialization calls. No existing method is replaced.
dbt imports this module on every command, so every heavy import is lazy.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

lazy from dbt_common.exceptions import DbtRuntimeError

from dbt_holdout.sources.adapters import IN_PROCESS_ADAPTERS
lazy from dbt_holdout.core.errors import WarehouseError, describe_failure
lazy from dbt_holdout.sources.engine import Engine
lazy from dbt_holdout.sources.warehouse import TableReference

ADAPTER_METHOD_NAME = "holdout_run_model"


@dataclass(frozen=True)
class InProcessSession:
    """The `session` argument of a model that runs in dbt's process."""

    adapter: Any
    md5_prefix: str
    """The warehouse's SQL for the split hash of a placeholder."""

    def create_engine(self) -> Engine:
        """Create the warehouse's engine on the connection that dbt opened for this thread."""
        engine_class = IN_PROCESS_ADAPTERS[self.adapter.type()].load_engine_class()
        connection = self.adapter.connections.get_thread_connection()
        return engine_class(connection.handle, self.md5_prefix)


def install() -> None:
    """Add `run_model` to each supported adapter that dbt has loaded, and expose it to macros."""
    for adapter in IN_PROCESS_ADAPTERS.values():
        module = sys.modules.get(adapter.adapter_module)
        if module is None:
            continue
        adapter_class = getattr(module, adapter.adapter_class)
        setattr(adapter_class, ADAPTER_METHOD_NAME, run_model)
        adapter_class._available_ |= {ADAPTER_METHOD_NAME}


def run_model(
    adapter: Any, compiled_code: str, md5_prefix: str, create_table: Callable[[str], object], table_name: str
) -> int:
    """Run a Python model, and write its rows to a new table.

    Parameters
    ----------
    adapter
        dbt's adapter, of which this function is a method.
    compiled_code
        The model's source, with the definitions that dbt appends.
    md5_prefix
        The warehouse's SQL for the split hash of a placeholder.
    create_table
        Creates the table from a query that has no rows. It is called after the model has run.
    table_name
        The quoted name of the table that `create_table` creates.

    Returns
    -------
    int
        The number of rows written.

    Raises
    ------
    DbtRuntimeError
        For every expected failure, because dbt reports any other exception type as unhandled.
    """
    try:
        namespace: dict[str, Any] = {}
        exec(compile(compiled_code, table_name, "exec"), namespace)
        dbt_object = namespace["dbtObj"](TableReference)
        frame = namespace["model"](dbt_object, InProcessSession(adapter, md5_prefix))
        create_table(frame.build_empty_query())
        return frame.write(table_name)
    except ModuleNotFoundError as error:
        raise DbtRuntimeError(
            f"holdout: comparisons need the Python package {error.name}. In your project, with dbt's Python "
            f"environment active, run: pip install './dbt_packages/holdout[{adapter.type()}]'"
        ) from None
    except DbtRuntimeError:
        # It is a RuntimeError, and must not be wrapped again.
        raise
    except (RuntimeError, InterruptedError) as error:
        raise DbtRuntimeError(str(error)) from None
    except (WarehouseError, OSError) as error:
        raise DbtRuntimeError(f"holdout: {describe_failure(error)}") from None
