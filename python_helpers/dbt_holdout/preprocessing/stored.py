"""A column as an engine returns it, and the protocol of the readers that convert it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.side import Side

DOUBLE_BITS = 64
NARROW_FLOAT_BITS = {"halffloat": 16, "float16": 16, "float": 32, "real": 32}
"""The width of each floating-point type that is narrower than a double, by the names that Arrow and the engines use."""


@dataclass(frozen=True)
class StoredColumn:
    """One side's sample of a column, as an engine returns it.

    Attributes
    ----------
    kind
        The kind of the stored type.
    type_name
        The engine's name for the type, in lower case. It is empty for a part of JSON text, which has no type.
    values
        Strings for text, the native Arrow type for nested values, and doubles otherwise.
    from_text_file
        Whether it comes from a text file, in which words such as `N/A` stand for null.
    is_declared_text
        Whether the user declared it to be text, which is then compared without parsing.
    parent_rows
        For the items of lists, the row of the table that each item is in.
    """

    kind: ColumnKind
    type_name: str
    values: pa.ChunkedArray
    from_text_file: bool = False
    is_declared_text: bool = False
    parent_rows: np.ndarray | None = field(default=None, repr=False)

    @property
    def is_all_null(self) -> bool:
        """Whether it has no value other than null."""
        return self.values.null_count == len(self.values)

    @property
    def is_text(self) -> bool:
        """Whether it is stored as text."""
        return self.kind is ColumnKind.TEXT

    @property
    def has_schema_type(self) -> bool:
        """Whether its type comes from a schema, and was not inferred from text."""
        return bool(self.type_name) and not self.from_text_file

    @property
    def float_bits(self) -> int:
        """The width of the narrowest floating-point type that its type name guarantees to hold its values."""
        return NARROW_FLOAT_BITS.get(self.type_name, DOUBLE_BITS)

    @property
    def table_rows(self) -> np.ndarray:
        """The row of the table that each value is in."""
        return np.arange(len(self.values)) if self.parent_rows is None else self.parent_rows

    @cached_property
    def labels(self) -> pa.Array:
        """The distinct values other than null, in no particular order."""
        return pc.unique(self.values).drop_null()


class Reader(Protocol):
    """Converts any batch of a stored column to the same columns.

    A reader is a frozen dataclass that holds no sampled values. Its fields determine its fingerprint.
    """

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns that `read` returns, in order."""

    @property
    def format_notes(self) -> tuple[Change, ...]:
        """How the sides' formats differ, and what was assumed about them."""

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one column for each of `names`."""

    def get_path(self, name: str) -> tuple[str, ...] | None:
        """Return the struct fields that lead to column `name`, or None unless SQL gives its values on both sides."""


def make_unparsed_name(name: str) -> str:
    """Return the name of the column that holds the text which could not be parsed as column `name`."""
    return f"{name} (text)"
