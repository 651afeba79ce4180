"""Builds the SQL that selects one side's rows, with their keys and hashes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from dbt_holdout.core.settings import Settings
from dbt_holdout.sources.engine import Engine, SqlColumn
from dbt_holdout.sources.source import Source

HASH_RANGE = 2**60
"""Every hash that an engine computes lies below this."""


@dataclass(frozen=True)
class TableSchema:
    """What is known about a side's table before any row is read."""

    description: str
    """The table or file and its filters, as `holdout_summary` shows them."""
    columns: tuple[SqlColumn, ...]
    is_text_file: bool = False
    """Whether the column types were inferred from text rather than declared."""
    declared_text_names: tuple[str, ...] = ()
    """The columns that `csv_options` declares to be text."""
    has_assumed_header: bool = False
    """Whether it is uncertain if the file's first row names its columns."""

    @property
    def columns_by_name(self) -> dict[str, SqlColumn]:
        """The columns by lower-case name, because settings match names in any case."""
        return {column.name.lower(): column for column in self.columns}


@dataclass(frozen=True)
class SideQuery:
    """One side's rows on an engine.

    Attributes
    ----------
    relation
        The SQL that follows `from`.
    selected_columns
        The columns that are compared, by alias.
    numbers_duplicates
        Whether identical keyless rows get different hashes. Otherwise a sample holds all of them or none.
    group_thinning
        For the hash of each very large group, the factor by which its rows are less likely to be sampled.
    extra_expressions
        Further SQL expressions that a sample includes, by name.
    """

    engine: Engine
    settings: Settings
    source: Source
    relation: str
    schema: TableSchema
    selected_columns: Mapping[str, SqlColumn] = field(default_factory=dict)
    numbers_duplicates: bool = False
    group_thinning: Mapping[int, float] = field(default_factory=dict)
    extra_expressions: Mapping[str, str] = field(default_factory=dict)

    def add_conditions(self, *conditions: str) -> SideQuery:
        """Return this query restricted to the rows that satisfy `conditions`."""
        source = replace(self.source, conditions=(*self.source.conditions, *conditions))
        return replace(self, source=source)

    def get_columns(self, names: Iterable[str]) -> list[SqlColumn]:
        """Return the columns that a setting names."""
        columns_by_name = self.schema.columns_by_name
        return [columns_by_name[name.lower()] for name in names]

    def build_condition(self) -> str:
        """Build the predicate that the side's rows satisfy."""
        # The line break ends a trailing comment in a user's filter.
        return " and ".join(f"({condition}\n)" for condition in self.source.conditions) or "true"

    def build_from_clause(self) -> str:
        """Build the SQL that follows `from`, including the `where` clause."""
        return f"{self.relation} as t where {self.build_condition()}"

    def build_row_key(self) -> str:
        """Build the expression for the key's canonical text or, with no key, for a digest of the row."""
        if self.settings.key or self.engine.key_templates.row_digest:
            return self.engine.build_row_key(self.get_columns(self.settings.key))
        return f"cast({self.build_digest(self.schema.columns)} as {self.engine.text_type})"

    def build_group_hash(self) -> str:
        """Build the expression for the hash of the `group` columns."""
        group_text = self.engine.build_row_key(self.get_columns(self.settings.group))
        return self.engine.build_hash(group_text)

    def build_digest(self, columns: Iterable[SqlColumn]) -> str:
        """Build the expression for the engine's native hash of `columns`."""
        return self.engine.build_digest([(column.sql, column.kind) for column in columns])

    def build_select(self, aliases: Iterable[str], **expressions: str) -> str:
        """Build the query for the columns `aliases`, for `expressions`, and for four columns that identify each row.

        Those are `row_key`; `row_id`, its hash; `entity`, the hash of the group or else `row_id`; and `priority`, the
        order in which rows are sampled.
        """
        values = {alias: self.selected_columns[alias].sql for alias in aliases} | expressions
        inner_values = values | {"holdout_key": self.build_row_key()}
        entity = "row_id"
        if self.settings.group:
            inner_values["holdout_group"] = self.build_group_hash()
            entity = "coalesce(holdout_group, row_id)"
        from_clause = self.build_from_clause()
        if self.extra_expressions:
            # Sampling by period refers to each row's time once for every period.
            from_clause += self.engine.barrier
        inner_list = ", ".join(f"{sql} as {name}" for name, sql in inner_values.items())
        outer_list = ", ".join([*values, "holdout_key as row_key"])
        return f"""
            select {outer_list}, row_id, {entity} as entity, {self._build_priority(entity)} as priority
            from (
                select stored.*, coalesce({self._build_row_id()}, -1) as row_id
                from (select {inner_list} from {from_clause}) as stored
            ) as hashed"""

    def _build_row_id(self) -> str:
        """Build the seeded hash of `holdout_key`. A keyed row has the same hash on every engine and on both sides."""
        identity = f"'{self.settings.seed}:' || holdout_key"
        if self.settings.key:
            return self.engine.build_hash(identity)
        identity += f" || ':{self.source.name}'"
        if self.numbers_duplicates:
            duplicate_number = "row_number() over (partition by holdout_key order by holdout_key)"
            identity += f" || cast({duplicate_number} as {self.engine.text_type})"
        return self.engine.build_native_hash(identity)

    def _build_priority(self, entity: str) -> str:
        """Build the sampling order: `row_id`, scaled up for the rows of a thinned group."""
        priority = f"cast(row_id as {self.engine.double_type})"
        if not self.group_thinning:
            return priority
        branches = " ".join(f"when {group} then {factor:e}" for group, factor in self.group_thinning.items())
        return f"{priority} * case {entity} {branches} else 1 end"
