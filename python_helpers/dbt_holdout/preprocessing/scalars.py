"""Readers of scalar columns. They give both sides the same kind, however each side stores or formats it."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.conversion import convert_to_numbers, convert_to_text
from dbt_holdout.preprocessing.null_labels import replace_words_with_null
from dbt_holdout.preprocessing.numeric_dates import DateEncoding, decode_dates
from dbt_holdout.preprocessing.parsers import NumberParser, Parser
from dbt_holdout.preprocessing.stored import DOUBLE_BITS, make_unparsed_name
from dbt_holdout.preprocessing.text import match_pattern, normalize_unicode, replace_labels

LEADING_ZEROS = r"^\s*0\d+\s*$"
COMBINING_CHARACTER = r"[\p{Mn}\p{Mc}\x{1160}-\x{11ff}]"
"""An accent, or a Hangul vowel or final consonant, that is stored apart from its base character."""


@dataclass(frozen=True)
class NumberReader:
    """Reads a column that both sides store as numbers, booleans, timestamps or durations."""

    name: str
    kind: ColumnKind
    float_bits: int = DOUBLE_BITS
    """The width of the narrower side's type. Both sides are rounded to it, so that extra digits reveal no side."""
    is_verbatim: bool = True
    """Whether both sides store the same kind with the same precision, so that nothing is converted."""
    date_encodings: tuple[DateEncoding | None, ...] = (None, None)
    """For each side that stores dates as numbers, their encoding."""
    format_notes: tuple[Change, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The name of the only column."""
        return (self.name,)

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one column."""
        return [self.make_column(convert_to_numbers(values), side)]

    def make_column(self, numbers: np.ndarray, side: Side) -> Column:
        """Build the column from `side`'s numbers, decoding dates and rounding to `float_bits`."""
        encoding = self.date_encodings[side]
        if encoding is not None:
            numbers = decode_dates(numbers, encoding)
        is_narrow = self.float_bits < DOUBLE_BITS
        if is_narrow and not self.is_verbatim:
            with np.errstate(over="ignore"):
                numbers = numbers.astype(f"float{self.float_bits}").astype(float)
        return Column(self.name, self.kind, numbers, single_precision=is_narrow)

    def get_path(self, name: str) -> tuple[str, ...] | None:
        """Return the empty path, or None if the values are converted."""
        return () if self.is_verbatim else None


@dataclass(frozen=True)
class TextReader:
    """Reads a column as text, formatting the values of a side that stores another kind."""

    name: str
    stored_kinds: tuple[ColumnKind, ...]
    """The kind that each side stores."""
    null_words: frozenset[str] = frozenset()
    composes_accents: bool = False
    format_notes: tuple[Change, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The name of the only column."""
        return (self.name,)

    @property
    def changes_labels(self) -> bool:
        """Whether any label may be replaced."""
        return bool(self.null_words) or self.composes_accents

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one text column."""
        column = Column.from_text(self.name, convert_to_text(values, self.stored_kinds[side]))
        if not self.changes_labels:
            return [column]
        labels = replace_words_with_null(column.labels, self.null_words)
        if self.composes_accents:
            labels = compose_accents(labels)
        return [replace_labels(column, labels)]

    def get_path(self, name: str) -> tuple[str, ...] | None:
        """Return the empty path, or None if the values are converted."""
        is_verbatim = set(self.stored_kinds) == {ColumnKind.TEXT} and not self.changes_labels
        return () if is_verbatim else None


@dataclass(frozen=True)
class ParsedLabels:
    """The result of parsing some labels. Each array has one entry a label."""

    numbers: np.ndarray
    """NaN for a null word, and for a label that cannot be parsed."""
    unparsed_text: pa.Array
    """The label if it cannot be parsed or has leading zeros, and otherwise null."""
    units: pa.Array
    """The unit or currency beside the number, or null."""

    @property
    def has_failures(self) -> bool:
        """Whether any label that is not a null word cannot be parsed."""
        return bool((np.isnan(self.numbers) & np.asarray(self.unparsed_text.is_valid())).any())

    def find_distinct_units(self) -> set[str | None]:
        """Return the units of the parsed labels, including None if some have no unit."""
        return set(pc.unique(pc.filter(self.units, ~np.isnan(self.numbers))).to_pylist())


@dataclass(frozen=True)
class ParsingReader:
    """Parses a column's text. What parsing would lose goes into extra columns, so that a change in it is detected."""

    numbers: NumberReader
    """Builds the column of values."""
    parsers: tuple[Parser | None, ...]
    """Each side's parser, or None for a side that does not store text."""
    null_words: frozenset[str]
    keeps_text: bool
    keeps_unit: bool
    format_notes: tuple[Change, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of values, of unparsed text if that is kept, and of units if those are."""
        names = [self.numbers.name]
        if self.keeps_text:
            names.append(make_unparsed_name(self.numbers.name))
        if self.keeps_unit:
            names.append(self._unit_name)
        return tuple(names)

    @property
    def _unit_name(self) -> str:
        """The name of the column of units."""
        return f"{self.numbers.name} (unit)"

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one column for each of `names`."""
        parser = self.parsers[side]
        if parser is None:
            columns = self.numbers.read(values, side)
            columns += [Column.from_text(name, pa.nulls(len(values))) for name in self.names[1:]]
        else:
            columns = self._parse_text(Column.from_text("", values), parser, side)
        if self.keeps_text:
            columns[1] = replace(columns[1], unparsed_from=self.numbers.name)
        return columns

    def get_path(self, name: str) -> None:
        """Return None, because SQL does not give parsed values."""
        return None

    def _parse_text(self, text: Column, parser: Parser, side: Side) -> list[Column]:
        """Parse each distinct label of `text` once, and build the columns from the results."""
        parsed = parse_labels(text.labels, parser, self.null_words)
        columns = [self.numbers.make_column(text.map_labels(parsed.numbers, np.nan), side)]
        if self.keeps_text:
            unparsed = replace_labels(text, parsed.unparsed_text)
            columns.append(replace(unparsed, name=make_unparsed_name(self.numbers.name)))
        if self.keeps_unit:
            units = replace_labels(text, parsed.units)
            columns.append(replace(units, name=self._unit_name))
        return columns


def parse_labels(labels: pa.Array, parser: Parser, null_words: frozenset[str]) -> ParsedLabels:
    """Split each label into its value, its unit, and the text that those do not represent."""
    labels = replace_words_with_null(labels, null_words)
    if isinstance(parser, NumberParser):
        amounts = parser.parse_amounts(labels)
        numbers = amounts.numbers
        has_unit = ~np.isnan(numbers) & match_pattern(amounts.units, ".")
        units = pc.if_else(has_unit, amounts.units, None)
        is_kept = np.isnan(numbers) | match_pattern(labels, LEADING_ZEROS)
    else:
        numbers = parser.parse(labels)
        units = pa.nulls(len(labels), pa.string())
        is_kept = np.isnan(numbers)
    return ParsedLabels(numbers, pc.if_else(is_kept, labels, None), units)


def compose_accents(labels: pa.Array) -> pa.Array:
    """Convert the labels that have combining characters to the Unicode normal form NFC."""
    return normalize_unicode(labels, "NFC", match_pattern(labels, COMBINING_CHARACTER))
