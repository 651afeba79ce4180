"""Keeps a fitted reference's train table available to later DuckDB sessions."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.sources.engine import SqlColumn
from dbt_holdout.sources.frames import FrameEngine
from dbt_holdout.sources.query import SideQuery
from dbt_holdout.sources.sampling import RawSample

SNAPSHOT_CATALOG = "holdout_snapshot"
SNAPSHOT_TABLE = f"{SNAPSHOT_CATALOG}.train_rows"
INTEGER_TYPE = re.compile(r"u?(tiny|small|big|huge)int|u?integer")


@dataclass(frozen=True)
class TableSnapshot:
    """A copy of a side's table in a temporary DuckDB file, which is deleted with this object.

    Unlike Parquet, that format keeps every type, and so every keyless row's digest.
    """

    directory: tempfile.TemporaryDirectory[str]
    query: SideQuery

    @classmethod
    def from_query(cls, engine: FrameEngine, query: SideQuery) -> TableSnapshot:
        """Copy the whole relation of `query`, in order, so that later changes to the user's table have no effect."""
        snapshot = cls(tempfile.TemporaryDirectory(prefix="holdout-"), replace(query, relation=SNAPSHOT_TABLE))
        snapshot._attach(engine, is_read_only=False)
        engine.session.execute("set session preserve_insertion_order = true")
        engine.session.execute(f"create table {SNAPSHOT_TABLE} as select * from {query.relation} as t")
        engine.session.execute(f"detach {SNAPSHOT_CATALOG}")
        return snapshot

    def open(self, engine: FrameEngine) -> SideQuery:
        """Return the side's query on `engine`."""
        self._attach(engine, is_read_only=True)
        return replace(self.query, engine=engine)

    def _attach(self, engine: FrameEngine, is_read_only: bool) -> None:
        """Attach the file to the engine's session."""
        path = engine.quote_literal(str(Path(self.directory.name) / "snapshot.duckdb"))
        options = "read_only" if is_read_only else "storage_version 'latest'"
        engine.session.execute(f"attach {path} as {SNAPSHOT_CATALOG} ({options})")


def build_sample_relation(engine: FrameEngine, sample: RawSample, aliases: Mapping[str, str]) -> str:
    """Return a relation of the sampled rows under their columns' own names, to settle a test file's format.

    `aliases` has the alias of each sampled column by name. The other columns are null.
    """
    engine.session.register("holdout_train_sample", sample.rows)
    select_list = []
    for column in sample.schema.columns:
        value = _restore_type(aliases[column.name], column) if column.name in aliases else "cast(null as varchar)"
        select_list.append(f"{value} as {engine.quote_identifier(column.name)}")
    return f"(select {', '.join(select_list)} from holdout_train_sample)"


def _restore_type(alias: str, column: SqlColumn) -> str:
    """Cast a sampled double back to the integer, boolean or timestamp that it stands for."""
    if column.kind is ColumnKind.TIMESTAMP:
        return f"try(cast(to_timestamp({alias}) as timestamp))"
    if column.kind is ColumnKind.BOOLEAN:
        return f"cast({alias} as boolean)"
    if INTEGER_TYPE.fullmatch(column.type_name):
        return f"try_cast({alias} as bigint)"
    return alias
