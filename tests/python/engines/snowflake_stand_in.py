"""fakesnow on loopback, and dbt projects that reach it through dbt-snowflake.

It implements Snowflake's protocol and runs each statement on DuckDB, so it verifies little about Snowflake's types.
"""

from pathlib import Path

import pandas as pd
import snowflake.connector
from dbt_project import Project
from servers import LOOPBACK, Server, find_free_port, get_installed_path


class Fakesnow(Server):
    """A fakesnow server. `login` holds its connection parameters, with dummy credentials."""

    def __init__(self, directory):
        port = find_free_port()
        self.login = {"host": LOOPBACK, "port": port, "protocol": "http", "database": "shop"}
        self.login |= dict.fromkeys(["account", "user", "password"], "dummy")
        python = get_installed_path(".venv-stand-ins/bin/python")
        command = [python, Path(__file__).with_name("run_fakesnow.py"), LOOPBACK, str(port)]
        super().__init__(command, directory, ready_message="Uvicorn running")


class SnowflakeProject(Project):
    """A project that builds into `schema` on a `Fakesnow` server."""

    def __init__(self, path, server, schema):
        self.server = server
        self.schema = schema
        super().__init__(path, {"type": "snowflake", "schema": schema, "threads": 1, **server.login})
        # fakesnow cannot create a temporary view in a schema, as an incremental model otherwise would.
        self.configure(models={"+tmp_relation_type": "transient"})
        self.query(f"create schema if not exists {schema}")

    def query(self, sql):
        """Run SQL in the project's schema on a new connection, and return a data frame with lower-case names."""
        with snowflake.connector.connect(**self.server.login, schema=self.schema) as connection:
            cursor = connection.cursor().execute(sql)
            return pd.DataFrame(cursor.fetchall(), columns=[column.name.lower() for column in cursor.description])
