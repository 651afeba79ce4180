"""The dbt adapters whose comparisons run in dbt's own process.

dbt imports this module on every command, so it imports only the standard library.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class InProcessAdapter:
    """A dbt adapter for a warehouse that cannot run the package's Python models."""

    adapter_module: str
    adapter_class: str
    engine_module: str
    engine_class: str

    def load_engine_class(self) -> Any:
        """Import the warehouse's client library, and return the `Warehouse` subclass that uses it."""
        return getattr(import_module(self.engine_module), self.engine_class)


IN_PROCESS_ADAPTERS = {
    "postgres": InProcessAdapter(
        adapter_module="dbt.adapters.postgres.impl",
        adapter_class="PostgresAdapter",
        engine_module="dbt_holdout.sources.warehouse_postgres",
        engine_class="Postgres",
    ),
    "trino": InProcessAdapter(
        adapter_module="dbt.adapters.trino.impl",
        adapter_class="TrinoAdapter",
        engine_module="dbt_holdout.sources.warehouse_trino",
        engine_class="Trino",
    ),
    "snowflake": InProcessAdapter(
        adapter_module="dbt.adapters.snowflake.impl",
        adapter_class="SnowflakeAdapter",
        engine_module="dbt_holdout.sources.warehouse_snowflake",
        engine_class="Snowflake",
    ),
}
"""By `adapter.type()`, which is also the name of the package's pip extra."""
