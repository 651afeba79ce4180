"""Hypothesis settings and fixtures that all tests share."""

import pytest
from dbt_project import Project
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    """Return an empty dbt project on DuckDB, with this package installed."""
    return Project(tmp_path)
