"""Constructors of the `Change`s that record how a column's formats differ, and what was assumed about them."""

from dataclasses import replace
from enum import StrEnum, auto

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.numeric_dates import DateEncoding
from dbt_holdout.preprocessing.parsers import DateOrder
from dbt_holdout.preprocessing.stored import make_unparsed_name


class FormatAspect(StrEnum):
    """What a `FORMAT_DIFFERENCE` or an `ASSUMED_FORMAT` concerns. It is the change's `values["aspect"]`."""

    NUMERIC_DATES = auto()
    DECOMPOSED_ACCENTS = auto()
    UNIT = auto()
    SPELLING = auto()
    NUMBER_SEPARATOR = auto()
    DATE_ORDER = auto()


def make_type_note(name: str, train_type: str, test_type: str) -> Change:
    """Record that the sides store a column with different types."""
    return Change(FindingCode.TYPE_CHANGE, name, {"train_type": train_type, "test_type": test_type})


def make_numeric_dates_note(name: str, side: Side, encoding: DateEncoding) -> Change:
    """Record that only `side` stores its dates as numbers."""
    values = {"aspect": FormatAspect.NUMERIC_DATES, "side": side.label, "encoding": encoding}
    return Change(FindingCode.FORMAT_DIFFERENCE, name, values)


def make_accents_note(name: str, side: Side) -> Change:
    """Record that only `side` stores accents as combining characters."""
    values = {"aspect": FormatAspect.DECOMPOSED_ACCENTS, "side": side.label}
    return Change(FindingCode.FORMAT_DIFFERENCE, name, values)


def make_unit_note(name: str) -> Change:
    """Record that only one side writes a unit or a currency."""
    return Change(FindingCode.FORMAT_DIFFERENCE, name, {"aspect": FormatAspect.UNIT})


def make_spelling_note(name: str) -> Change:
    """Record that the sides write equal values as different text."""
    return Change(FindingCode.FORMAT_DIFFERENCE, name, {"aspect": FormatAspect.SPELLING})


def make_separator_note(name: str, side: Side, separator: str, *, is_decimal: bool) -> Change:
    """Record whether `separator` was taken for a decimal or a thousands separator in `side`."""
    values = {
        "aspect": FormatAspect.NUMBER_SEPARATOR,
        "side": side.label,
        "separator": separator,
        "is_decimal": is_decimal,
    }
    return Change(FindingCode.ASSUMED_FORMAT, name, values)


def make_date_order_note(name: str, order: DateOrder) -> Change:
    """Record the order that was assumed for ambiguous dates."""
    return Change(FindingCode.ASSUMED_FORMAT, name, {"aspect": FormatAspect.DATE_ORDER, "order": order})


def make_unparsed_note(name: str, kind: ColumnKind) -> Change:
    """Record that some text could not be parsed as `kind`."""
    return Change(FindingCode.UNPARSED_VALUES, name, {"kind": kind, "text_column": make_unparsed_name(name)})


def make_omitted_fields_note(name: str, field_count: int) -> Change:
    """Record that `field_count` fields of a struct are not compared."""
    return Change(FindingCode.OMITTED_FIELDS, name, {"field_count": field_count})


def attach_note_to_parent(note: Change, parent_name: str, key: str) -> Change:
    """Convert a note on field `key` to a note on its parent, whose `values["path"]` leads to the field."""
    path = [key, *note.values.get("path", ())]
    return replace(note, feature=parent_name, values={**note.values, "path": path})
