"""A Trino server on loopback that keeps its tables in memory, and dbt projects that run on it."""

from contextlib import closing

import pandas as pd
import trino
from dbt_project import Project
from servers import LOOPBACK, Server, find_free_port, get_installed_path


def write_properties(path, settings):
    """Write `settings` as a Java properties file."""
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))


class Trino(Server):
    """A single-node Trino server with the catalog `memory`. `login` holds its connection parameters."""

    def __init__(self, directory):
        installation = get_installed_path(".venv-trino/opt/trino-server")
        self.login = {"host": LOOPBACK, "port": find_free_port(), "user": "holdout"}
        # Loading every connector would take most of a minute.
        (directory / "plugin").mkdir()
        (directory / "plugin/memory").symlink_to(installation / "plugin/memory")
        (directory / "etc/catalog").mkdir(parents=True)
        catalog_settings = {"connector.name": "memory", "memory.max-data-per-node": "1GB"}
        write_properties(directory / "etc/catalog/memory.properties", catalog_settings)
        settings = {
            "node.environment": "test",
            "node.bind-ip": LOOPBACK,
            "node.internal-address": LOOPBACK,
            "http-server.http.port": self.login["port"],
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://{LOOPBACK}:{self.login['port']}",
        }
        write_properties(directory / "etc/config.properties", settings)
        # Short queries finish before the optimising compiler would pay off.
        java_options = ["-Xmx3g", "-XX:TieredStopAtLevel=1", "-Dconfig=etc/config.properties"]
        java = get_installed_path(".venv-trino/bin/java")
        command = [java, *java_options, "-cp", installation / "lib/*", "io.trino.server.TrinoServer"]
        super().__init__(command, directory, ready_message="SERVER STARTED")


class TrinoProject(Project):
    """A project that builds into `schema` on a `Trino` server."""

    def __init__(self, path, server, schema):
        self.server = server
        self.schema = schema
        self.target = {"type": "trino", "database": "memory", "schema": schema, "threads": 2, **server.login}
        super().__init__(path, self.target)
        self.query(f"create schema {schema}")

    def query(self, sql):
        """Run SQL in the project's schema on a new connection, and return a data frame."""
        with closing(trino.dbapi.connect(**self.server.login, catalog="memory", schema=self.schema)) as connection:
            cursor = connection.cursor().execute(sql)
            return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description or []])
