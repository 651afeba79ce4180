"""PostgreSQL 9.6 running Redshift's SQL. Like Redshift, and unlike later versions, it leaves a literal untyped."""

import shutil

from adapter_emulation import emulate_adapter
from postgres_engine import Postgres, PostgresProject
from servers import get_installed_path

STRTOL_DEFINITION = """
create or replace function public.strtol(digits text, base int) returns bigint language sql
as $$ select ('x' || lpad(digits, 16, '0'))::bit(64)::bigint $$
"""


class Postgres9(Postgres):
    """A PostgreSQL 9.6 server."""

    authentication_method = "md5"

    def find_bin_directory(self):
        """Copy the installation, since the server's account may have no access to the repository."""
        installation = get_installed_path(".venv-postgres9")
        return shutil.copytree(installation, self.directory / "programs", symlinks=True) / "bin"


class RedshiftProject(PostgresProject):
    """A project on `Postgres9` that dispatches the package's macros as Redshift's adapter would."""

    def __init__(self, path, server, schema):
        super().__init__(path, server, schema)
        self.query(STRTOL_DEFINITION)
        emulate_adapter(self, "redshift", host_adapter="postgres", parent_adapter="postgres")
