"""The kinds that PostgreSQL's user-defined types are read as."""

from contextlib import closing

import psycopg2
from dbt_holdout.sources.warehouse_postgres import Postgres


def test_an_enum_is_read_as_categorical_text(postgres_project):
    enum_name = f"{postgres_project.schema}.tier"
    postgres_project.query(f"create type {enum_name} as enum ('low', 'high')")
    relation = f"(select cast('high' as {enum_name}) as tier, cast('Lyon' as text) as town)"
    with closing(psycopg2.connect(**postgres_project.server.login)) as connection:
        engine = Postgres(connection, "")
        tier, town = engine.describe_columns(relation)
        rows = engine.fetch(f"select {tier.sql} as tier from {relation} as t")
    assert tier.is_categorical
    assert not town.is_categorical
    assert rows.to_pydict() == {"tier": ["high"]}
