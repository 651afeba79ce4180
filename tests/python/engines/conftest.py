"""Fixtures that start each engine once, and give each project its own schema on it.

A `new_<engine>_project` fixture returns a factory, for use in fixtures that outlive one test.
"""

import itertools
import os

import pytest
from postgres_engine import Postgres, PostgresProject
from redshift_stand_in import Postgres9, RedshiftProject
from snowflake_stand_in import Fakesnow, SnowflakeProject
from spark_engine import Spark, SparkProject
from trino_engine import Trino, TrinoProject

SCHEMA_NAMES = (f"shop_{index}" for index in itertools.count())

# Snowflake's client would otherwise query each cloud's metadata service to detect the platform.
os.environ.update(SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true", AWS_EC2_METADATA_DISABLED="true")


def make_project_factory(project_class, server, tmp_path_factory):
    """Return a function that creates a `project_class` with a new directory, and a new schema on `server`."""
    return lambda: project_class(tmp_path_factory.mktemp(project_class.__name__), server, next(SCHEMA_NAMES))


@pytest.fixture(scope="session")
def new_spark_project(tmp_path_factory):
    # One session serves every test, and retains the plans of all their queries.
    server = Spark(tmp_path_factory.mktemp("spark"), {"spark.driver.memory": "3g"})
    yield make_project_factory(SparkProject, server, tmp_path_factory)
    server.stop()


@pytest.fixture(scope="session")
def new_postgres_project(tmp_path_factory):
    server = Postgres()
    yield make_project_factory(PostgresProject, server, tmp_path_factory)
    server.stop()


@pytest.fixture(scope="session")
def new_trino_project(tmp_path_factory):
    server = Trino(tmp_path_factory.mktemp("trino"))
    yield make_project_factory(TrinoProject, server, tmp_path_factory)
    server.stop()


@pytest.fixture(scope="session")
def new_snowflake_project(tmp_path_factory):
    server = Fakesnow(tmp_path_factory.mktemp("fakesnow"))
    yield make_project_factory(SnowflakeProject, server, tmp_path_factory)
    server.stop()


@pytest.fixture(scope="session")
def new_redshift_project(tmp_path_factory):
    server = Postgres9()
    yield make_project_factory(RedshiftProject, server, tmp_path_factory)
    server.stop()


@pytest.fixture
def redshift_project(new_redshift_project):
    return new_redshift_project()


@pytest.fixture
def spark_project(new_spark_project):
    return new_spark_project()


@pytest.fixture
def postgres_project(new_postgres_project):
    return new_postgres_project()


@pytest.fixture
def trino_project(new_trino_project):
    return new_trino_project()


@pytest.fixture
def snowflake_project(new_snowflake_project):
    return new_snowflake_project()
