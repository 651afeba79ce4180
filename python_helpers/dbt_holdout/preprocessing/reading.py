"""Converts a stored column to the columns that are compared: one for a scalar, and several for a nested value."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import pyarrow as pa

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.format_notes import make_type_note
from dbt_holdout.preprocessing.nested_planning import NestingBudget, plan_value_reader
from dbt_holdout.preprocessing.stored import Reader, StoredColumn

__all__ = ["ColumnReader", "StoredColumn", "plan_reader"]


@dataclass(frozen=True)
class ColumnReader:
    """Reads any batch of one stored column, in the way that `plan_reader` chose for each side.

    Attributes
    ----------
    names
        The distinct names of the columns that `read` returns, in order.
    format_notes
        How the sides' types and formats differ, and what was assumed about them.
    is_verbatim
        Whether it returns a single column that has the engine's values, unchanged, on both sides.
    reader
        The reader for the column's shape, whose names may repeat.
    is_one_sided
        Whether it was planned from one side's sample. It then reads either side in the same way.
    """

    names: tuple[str, ...]
    format_notes: tuple[Change, ...]
    is_verbatim: bool
    reader: Reader
    is_one_sided: bool

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of stored values to the columns that are compared.

        Parameters
        ----------
        values
            Any rows of the stored column, in the form of `StoredColumn.values`.
        side
            The side that they come from.

        Returns
        -------
        list of Column
            One column for each of `names`. A row's values do not depend on the other rows of the batch.
        """
        columns = self.reader.read(values, Side.TRAIN if self.is_one_sided else side)
        renamed_columns = []
        unique_names: dict[str, str] = {}
        for column, name in zip(columns, self.names, strict=True):
            # Unparsed text follows its column of values, so it belongs to the latest column with that name.
            parent = column.unparsed_from
            unique_parent = None if parent is None else unique_names.get(parent, parent)
            unique_names[column.name] = name
            renamed_columns.append(replace(column, name=name, unparsed_from=unique_parent))
        return renamed_columns

    def get_path(self, name: str) -> tuple[str, ...] | None:
        """Return the struct fields that lead from the stored column to column `name`.

        Returns
        -------
        tuple of str or None
            Empty for the stored column itself. None unless SQL gives the values of `name` on both sides.
        """
        return self.reader.get_path(name) if self.reader.names.count(name) == 1 else None

    def compute_fingerprint(self) -> str:
        """Compute a digest of the readers' fields, which is the same in every process.

        Returns
        -------
        str
            A SHA-256 digest in hexadecimal. It changes if either side is read differently.
        """
        description = json.dumps(self, default=_convert_to_json)
        return hashlib.sha256(description.encode()).hexdigest()


def plan_reader(name: str, stored_columns: Sequence[StoredColumn]) -> ColumnReader:
    """Choose how to read a stored column, so that equal values compare equal however each side stores them.

    Parameters
    ----------
    name
        The stored column's name, from which the names of the compared columns are derived.
    stored_columns
        Train's sample and then test's, or the sample of the only side that has the column.

    Returns
    -------
    ColumnReader
        A picklable reader that holds no sampled values.

    Raises
    ------
    ComparisonError
        If one side's dates are ambiguous, and the other side's do not determine their order.
    """
    reader = plan_value_reader(name, stored_columns, NestingBudget())
    return ColumnReader(
        names=_make_names_unique(reader.names),
        format_notes=(*_make_type_notes(name, stored_columns), *reader.format_notes),
        is_verbatim=reader.get_path(name) == (),
        reader=reader,
        is_one_sided=len(stored_columns) == 1,
    )


def _make_type_notes(name: str, stored_columns: Sequence[StoredColumn]) -> list[Change]:
    """Return a note if the sides' schemas give the column different types, and otherwise no note."""
    if any(stored.is_all_null or not stored.has_schema_type for stored in stored_columns):
        return []
    train_type = _get_disclosable_type_name(stored_columns[0])
    test_type = _get_disclosable_type_name(stored_columns[-1])
    return [] if train_type == test_type else [make_type_note(name, train_type, test_type)]


def _get_disclosable_type_name(stored: StoredColumn) -> str:
    """Return the type's name without a struct's fields or an enum's labels, which few rows may hold."""
    if stored.kind is ColumnKind.NESTED or stored.type_name.startswith("enum("):
        return re.split(r"[(<]", stored.type_name)[0]
    return stored.type_name


def _make_names_unique(names: Sequence[str]) -> tuple[str, ...]:
    """Append a number to each repeated name. For example, the key `a.b` and the key `b` inside `a` share a name."""
    reserved_names = set(names)
    seen_names = set()
    unique_names = []
    for name in names:
        unique_name = name
        number = 1
        while name in seen_names and unique_name in reserved_names:
            number += 1
            unique_name = f"{name} ({number})"
        seen_names.add(name)
        reserved_names.add(unique_name)
        unique_names.append(unique_name)
    return tuple(unique_names)


def _convert_to_json(value: Any) -> Any:
    """Convert a dataclass to its class name and fields, and a set to a sorted list. Reject any other type."""
    if isinstance(value, frozenset):
        return sorted(value)
    if is_dataclass(value):
        field_values = {field.name: getattr(value, field.name) for field in fields(value)}
        return [type(value).__name__, field_values]
    raise TypeError(f"A reader's fields must be dataclasses, frozensets or JSON types, got {type(value).__name__}.")
