"""Builds SQL expressions in an engine's dialect. Nothing here runs a query."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from dbt_holdout.core.column import ColumnKind

PLACEHOLDER = "holdout_placeholder"
"""Stands for the argument in SQL that a macro rendered."""

type TypedExpression = tuple[str, ColumnKind]
"""A `SqlColumn.sql` with its column's kind."""


@dataclass(frozen=True)
class SqlColumn:
    """A stored column, and the SQL that reads it.

    Attributes
    ----------
    name
        The column's name, in its stored case.
    type_name
        The engine's name for its type, in lower case.
    kind
        The kind of values that `sql` returns.
    sql
        An expression that returns text as text, nested values unchanged, and any other kind as a double.
    is_zoned
        Whether it is a timestamp with a time zone.
    is_categorical
        Whether it is an enum, or a data frame's categorical column.
    """

    name: str
    type_name: str
    kind: ColumnKind
    sql: str
    is_zoned: bool = False
    is_categorical: bool = False


@dataclass(frozen=True)
class KeyTemplates:
    """SQL that the package's macros rendered, so that a row's key equals the result of `holdout.row_key()`.

    Attributes
    ----------
    key_text
        The canonical text of `PLACEHOLDER`.
    byte_length
        The length of `PLACEHOLDER` in bytes, as text.
    row_digest
        The key of a row that has no key columns, if the macros define one for the engine.
    """

    key_text: str
    byte_length: str
    row_digest: str | None


@dataclass(frozen=True)
class TypeRule:
    """How the columns of some SQL types are read."""

    pattern: str
    """A regular expression for the whole of `SqlColumn.type_name`."""
    kind: ColumnKind
    template: str
    """`SqlColumn.sql`, with `{}` for the quoted column name."""


class SqlDialect(ABC):
    """An engine's types, quoting rules and hash functions."""

    dialect: str
    """sqlglot's name for the dialect."""
    text_type: str
    double_type = "double"
    type_rules: Sequence[TypeRule]
    """The first rule that matches applies. A type that matches none is cast to text."""
    zoned_type_pattern: str
    """A regular expression for the timestamp types that have a time zone."""
    plain_key_type_pattern: str | None = None
    """A regular expression for the types whose canonical key text is a cast, which is cheaper than the macro's SQL."""
    barrier = ""
    """A suffix that stops the optimiser from inlining a subquery's expressions at each of their uses."""
    key_templates: KeyTemplates

    def make_column(self, name: str, type_name: str) -> SqlColumn:
        """Create the `SqlColumn` for a stored column whose type is `type_name`, in lower case."""
        identifier = self.quote_identifier(name)
        for rule in self.type_rules:
            if re.fullmatch(rule.pattern, type_name, re.DOTALL):
                is_zoned = re.fullmatch(self.zoned_type_pattern, type_name) is not None
                return SqlColumn(name, type_name, rule.kind, rule.template.format(identifier), is_zoned=is_zoned)
        sql = f"cast({identifier} as {self.text_type})"
        is_enum = type_name.partition("(")[0] == "enum"
        return SqlColumn(name, type_name, ColumnKind.TEXT, sql, is_categorical=is_enum)

    def build_key_text(self, column: SqlColumn) -> str:
        """Build an expression for the canonical key text of `column`, which docs/splits.md defines."""
        identifier = self.quote_identifier(column.name)
        if self.plain_key_type_pattern and re.fullmatch(self.plain_key_type_pattern, column.type_name):
            return f"cast({identifier} as {self.text_type})"
        return self.key_templates.key_text.replace(PLACEHOLDER, identifier)

    def build_row_key(self, columns: Sequence[SqlColumn]) -> str:
        """Build an expression for the canonical text of the key `columns` or, if there are none, the row's digest."""
        if not columns:
            return str(self.key_templates.row_digest)
        *leading_texts, last_text = map(self.build_key_text, columns)
        parts = []
        for text in leading_texts:
            # The length prefix distinguishes ('ab', 'c') from ('a', 'bc').
            byte_length = self.key_templates.byte_length.replace(PLACEHOLDER, text)
            parts.append(f"{byte_length} || ':' || {text}")
        return " || ".join([*parts, last_text])

    def build_time_literal(self, iso_time: str) -> str:
        """Build a literal from an ISO date or timestamp, which can be compared with a column of either type."""
        return self.quote_literal(iso_time)

    def build_nan_as_null(self, sql: str) -> str:
        """Build an expression that replaces NaN with null in the floating-point expression `sql`."""
        return f"nullif({sql}, cast('NaN' as {self.double_type}))"

    def build_native_hash(self, text_sql: str) -> str:
        """Build the engine's cheapest 60-bit hash of `text_sql`. Unlike `build_hash`, it differs between engines."""
        return self.build_hash(text_sql)

    @abstractmethod
    def build_hash(self, text_sql: str) -> str:
        """Build an expression for the first 15 hexadecimal digits of the MD5 of `text_sql`, as an integer."""

    @abstractmethod
    def build_digest(self, expressions: Sequence[TypedExpression]) -> str:
        """Build a 60-bit hash of several values, for equality tests only. NaN and null have the same hash."""

    @abstractmethod
    def build_size(self, column: SqlColumn) -> str:
        """Build an expression for the approximate size in bytes of each value of a text or nested `column`."""

    @abstractmethod
    def quote_identifier(self, name: str) -> str:
        """Quote a column's name."""

    @abstractmethod
    def quote_literal(self, text: str) -> str:
        """Quote `text` as a string literal."""
