"""A PostgreSQL server on loopback with a temporary data directory, and dbt projects that run on it."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import psycopg2
from dbt_project import Project
from servers import LOOPBACK, find_free_port


class Postgres:
    """The newest installed PostgreSQL server. `login` holds its connection parameters."""

    authentication_method = "scram-sha-256"

    def __init__(self):
        # The server does not run as root, and no other account can access pytest's temporary directory.
        self.account = "postgres" if os.geteuid() == 0 else None
        self.directory = Path(tempfile.mkdtemp(prefix="holdout-postgres-"))
        if self.account:
            shutil.chown(self.directory, self.account)
        self.bin_directory = self.find_bin_directory()
        port = find_free_port()
        password = secrets.token_hex()
        self.login = {"host": LOOPBACK, "port": port, "user": "holdout", "password": password, "dbname": "postgres"}

        (self.directory / "password").write_text(password)
        authentication_flags = ["-U", "holdout", "-A", self.authentication_method, "--pwfile=password"]
        self.run_program("initdb", *authentication_flags, "-E", "UTF8", "--no-locale")
        options = f"-c listen_addresses={LOOPBACK} -c port={port} -c unix_socket_directories='' -c fsync=off"
        self.run_program("pg_ctl", "start", "-w", "--log=server.log", "-o", options)

    def find_bin_directory(self):
        """Return the directory that holds the server's programs."""
        initdb_paths = list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        assert initdb_paths, "These tests need a PostgreSQL server. On Debian: apt-get install postgresql"
        newest_initdb = max(initdb_paths, key=lambda path: float(path.parts[-3]))
        return newest_initdb.parent

    def run_program(self, program, *arguments):
        """Run one of the server's programs on the data directory."""
        command = [self.bin_directory / program, "-D", self.directory / "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self.account, check=True, stdout=subprocess.DEVNULL)

    def stop(self):
        """Stop the server, and delete its directory."""
        self.run_program("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self.directory)


class PostgresProject(Project):
    """A project that builds into `schema` on a `Postgres` server."""

    def __init__(self, path, server, schema):
        self.server = server
        self.schema = schema
        self.target = {"type": "postgres", "schema": schema, "threads": 2, **server.login}
        super().__init__(path, self.target)
        self.query(f"create schema {schema}")

    def query(self, sql):
        """Run SQL in the project's schema on a new connection, and return a data frame."""
        with closing(psycopg2.connect(**self.server.login, options=f"-c search_path={self.schema}")) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            if cursor.description is None:
                return pd.DataFrame()
            return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])
