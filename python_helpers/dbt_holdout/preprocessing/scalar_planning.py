"""Chooses the reader of a scalar column from the sides' samples."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing import format_notes
from dbt_holdout.preprocessing.conversion import convert_to_numbers
from dbt_holdout.preprocessing.formats import PARSERS, DistinctValues, choose_parsers
from dbt_holdout.preprocessing.null_labels import (
    MAX_VALUE_BYTES,
    choose_categorical_null_words,
    choose_parsed_null_words,
    find_words,
    replace_words_with_null,
)
from dbt_holdout.preprocessing.numeric_dates import choose_date_encoding
from dbt_holdout.preprocessing.parsers import VALUE_START
from dbt_holdout.preprocessing.scalars import (
    COMBINING_CHARACTER,
    LEADING_ZEROS,
    NumberReader,
    ParsedLabels,
    ParsingReader,
    TextReader,
    compose_accents,
    parse_labels,
)
from dbt_holdout.preprocessing.stored import DOUBLE_BITS, Reader, StoredColumn
from dbt_holdout.preprocessing.text import match_pattern, select_probe_labels

MIN_PARSED_SHARE = 0.5
"""Text is parsed only if this share of it can be, on every side."""
MIN_BEST_PARSED_SHARE = 0.8
"""One side must also reach this share, which rules out codes of which many happen to be digits."""
MAX_CATEGORY_COUNT = 49
"""Up to this many distinct numbers, which a table stores as text and both sides spell alike, are categories."""
MIN_ROWS_PER_CATEGORY = 2
"""Numbers that do not repeat at least this often, on average, are measurements however few they are."""
MAX_UNIT_COUNT = 10
"""A column with more distinct words beside its numbers holds codes or addresses."""
MIN_SAME_SPELLING_SHARE = 0.75
"""The sides spell their values alike if this share of the values that both hold has identical text."""
LONG_INTEGER = r"^\s*\d{16,}\s*$"
"""A double cannot distinguish all integers of this length."""
EXPLICIT_TRUE_WORDS = frozenset({"true", "yes"})
"""These show that a column is boolean, whereas `t`, `y` and `1` could be categories."""


def plan_scalar_reader(name: str, stored_columns: Sequence[StoredColumn]) -> Reader:
    """Choose the reader of a column that no side stores as nested values."""
    nonempty_columns = [stored for stored in stored_columns if not stored.is_all_null] or [stored_columns[0]]
    if any(stored.is_text for stored in nonempty_columns):
        return _plan_parsing_reader(name, stored_columns) or _plan_text_reader(name, stored_columns)
    kinds = {stored.kind for stored in nonempty_columns}
    if kinds == {ColumnKind.NUMBER, ColumnKind.TIMESTAMP}:
        reader = _plan_numeric_date_reader(name, stored_columns)
        if reader is not None:
            return reader
    kind = kinds.pop() if len(kinds) == 1 else ColumnKind.NUMBER
    widths = {stored.float_bits for stored in nonempty_columns}
    is_verbatim = len(widths) == 1 and all(stored.kind is kind for stored in stored_columns)
    return NumberReader(name, kind, min(widths), is_verbatim)


def _plan_numeric_date_reader(name: str, stored_columns: Sequence[StoredColumn]) -> NumberReader | None:
    """Plan to decode one side's numbers as dates, or return None if they do not fit the other side's dates."""
    number_side = Side.TRAIN if stored_columns[Side.TRAIN].kind is ColumnKind.NUMBER else Side.TEST
    numbers = convert_to_numbers(stored_columns[number_side].values)
    dates = convert_to_numbers(stored_columns[number_side.opposite].values)
    encoding = choose_date_encoding(numbers, dates)
    if encoding is None:
        return None
    return NumberReader(
        name,
        ColumnKind.TIMESTAMP,
        is_verbatim=False,
        date_encodings=tuple(encoding if side is number_side else None for side in Side),
        format_notes=(format_notes.make_numeric_dates_note(name, number_side, encoding),),
    )


def _plan_text_reader(name: str, stored_columns: Sequence[StoredColumn]) -> TextReader:
    """Plan to compare a column as text, with its null words as null and its accents composed."""
    kinds = tuple(stored.kind for stored in stored_columns)
    if any(stored.is_declared_text for stored in stored_columns):
        return TextReader(name, kinds)
    decomposed_sides = [Side(index) for index, stored in enumerate(stored_columns) if _has_decomposed_accents(stored)]
    notes = []
    if len(decomposed_sides) == 1 and all(stored.has_schema_type for stored in stored_columns):
        notes.append(format_notes.make_accents_note(name, decomposed_sides[0]))
    null_words = choose_categorical_null_words(stored_columns)
    return TextReader(name, kinds, null_words, bool(decomposed_sides), tuple(notes))


def _plan_parsing_reader(name: str, stored_columns: Sequence[StoredColumn]) -> ParsingReader | None:
    """Plan to parse a column's text, or return None if it is better compared as text."""
    text_columns = [stored for stored in stored_columns if stored.is_text]
    if any(stored.is_declared_text or _is_mostly_long(stored.values) for stored in text_columns):
        return None
    # At most one side has values that are not text.
    native = next((stored for stored in stored_columns if not stored.is_text and not stored.is_all_null), None)
    null_words = choose_parsed_null_words(stored_columns)
    distinct_values = [_find_distinct_values(stored, null_words) for stored in stored_columns]
    labelled_sides = [
        (stored, labels)
        for stored, labels in zip(stored_columns, distinct_values, strict=True)
        if stored.is_text and len(labels)
    ]
    kind = _infer_kind(labelled_sides, native)
    if kind is None:
        return None

    choice = choose_parsers(name, kind, distinct_values)
    parsed_sides = [
        parse_labels(stored.labels, parser, null_words)
        for stored, parser in zip(stored_columns, choice.parsers, strict=True)
        if parser is not None
    ]
    units_by_side = [parsed.find_distinct_units() for parsed in parsed_sides]
    units = set().union(*units_by_side) - {None}
    if native is None and _is_categorical(kind, text_columns, parsed_sides, len(units)):
        return None

    keeps_text = any(parsed.unparsed_text.null_count < len(parsed.unparsed_text) for parsed in parsed_sides)
    keeps_unit = len(units) > 1 or any(len(side_units) > 1 for side_units in units_by_side)
    has_unitless_side = native is not None or {None} in units_by_side
    are_text_tables = len(labelled_sides) == len(Side) and not any(stored.from_text_file for stored in stored_columns)
    notes: list[Change] = list(choice.notes)
    if units and has_unitless_side and not keeps_unit:
        notes.append(format_notes.make_unit_note(name))
    elif are_text_tables and _is_spelled_differently(text_columns, parsed_sides):
        notes.append(format_notes.make_spelling_note(name))
    if any(parsed.has_failures for parsed in parsed_sides):
        notes.append(format_notes.make_unparsed_note(name, kind))
    numbers = _plan_parsed_number_reader(name, kind, native)
    return ParsingReader(numbers, choice.parsers, null_words, keeps_text, keeps_unit, tuple(notes))


def _plan_parsed_number_reader(name: str, kind: ColumnKind, native: StoredColumn | None) -> NumberReader:
    """Plan the column of parsed values, with the kind and precision of the side that does not store text, if any."""
    if native is None:
        return NumberReader(name, kind, DOUBLE_BITS, is_verbatim=False)
    if kind is ColumnKind.BOOLEAN and native.kind is ColumnKind.NUMBER:
        kind = ColumnKind.NUMBER
    return NumberReader(name, kind, native.float_bits, is_verbatim=False)


def _find_distinct_values(stored: StoredColumn, null_words: frozenset[str]) -> DistinctValues:
    """Return a side's distinct labels other than `null_words`, or its distinct numbers."""
    if stored.is_text:
        return replace_words_with_null(stored.labels, null_words).drop_null()
    return np.unique(convert_to_numbers(stored.values))


def _infer_kind(
    labelled_sides: Sequence[tuple[StoredColumn, pa.Array]], native: StoredColumn | None
) -> ColumnKind | None:
    """Return the kind as which most of the text can be parsed, or None if there is none.

    `labelled_sides` pairs each side that has text with its labels. `native` is the side that stores another kind.
    """
    if not labelled_sides:
        return None if native is None else native.kind
    # Most text has no label that starts like a value, so this test rules out the slow parsers quickly.
    if all(match_pattern(labels, VALUE_START).any() for _, labels in labelled_sides):
        kinds = list(PARSERS) if native is None else [native.kind]
    elif native is None or native.kind in (ColumnKind.BOOLEAN, ColumnKind.NUMBER):
        kinds = [ColumnKind.BOOLEAN]
    else:
        return None
    for kind in kinds:
        shares = [_compute_parsed_share(kind, stored, labels) for stored, labels in labelled_sides]
        min_best_share = 1 if kind is ColumnKind.BOOLEAN else MIN_BEST_PARSED_SHARE
        if min(shares) >= MIN_PARSED_SHARE and (native is not None or max(shares) >= min_best_share):
            return kind
    return None


def _compute_parsed_share(kind: ColumnKind, stored: StoredColumn, labels: pa.Array) -> float:
    """Return the share of `labels` that the best parser of `kind` parses.

    Among few labels one stray word would weigh heavily, so the share of rows is returned instead if it is larger.
    """
    probe_labels = select_probe_labels(labels)
    masks = (~np.isnan(parser.parse(probe_labels)) for parser in PARSERS[kind])
    is_parsed = max(masks, key=np.count_nonzero)
    label_share = float(is_parsed.mean())
    if len(probe_labels) < len(labels) or label_share in (0, 1):
        return label_share
    label_indices = pc.index_in(stored.values, labels).drop_null().to_numpy()
    row_counts = np.bincount(label_indices, minlength=len(labels))
    return max(label_share, float(np.average(is_parsed, weights=row_counts)))


def _is_categorical(
    kind: ColumnKind, text_columns: Sequence[StoredColumn], parsed_sides: Sequence[ParsedLabels], unit_count: int
) -> bool:
    """Return whether text that parses as `kind` on every side holds codes or categories rather than values."""
    if unit_count > MAX_UNIT_COUNT:
        return True
    if kind is ColumnKind.BOOLEAN:
        if any(not stored.has_schema_type and find_words(stored, EXPLICIT_TRUE_WORDS) for stored in text_columns):
            return False
        return not _is_spelled_differently(text_columns, parsed_sides)
    if kind is not ColumnKind.NUMBER:
        return False
    nonempty_columns = [stored for stored in text_columns if not stored.is_all_null]
    if all(match_pattern(stored.labels, f"{LEADING_ZEROS}|{LONG_INTEGER}").any() for stored in nonempty_columns):
        return True
    # A text file has no types, so only a unit suggests that its numbers are meant as categories.
    is_intended_as_text = unit_count > 0 or all(stored.has_schema_type for stored in nonempty_columns)
    return (
        is_intended_as_text
        and all(_has_few_repeated_labels(stored) for stored in nonempty_columns)
        and not _is_spelled_differently(text_columns, parsed_sides)
    )


def _has_few_repeated_labels(stored: StoredColumn) -> bool:
    """Return whether a side's labels are few enough, and repeat often enough, to be categories."""
    label_count = len(stored.labels)
    return label_count <= MAX_CATEGORY_COUNT and MIN_ROWS_PER_CATEGORY * label_count <= len(stored.values)


def _is_spelled_differently(text_columns: Sequence[StoredColumn], parsed_sides: Sequence[ParsedLabels]) -> bool:
    """Return whether the sides write their shared values differently or, if they share none, their punctuation."""
    if len(text_columns) < len(Side) or any(stored.is_all_null for stored in text_columns):
        return False
    train_labels = text_columns[Side.TRAIN].labels.cast(pa.string())
    test_labels = text_columns[Side.TEST].labels.cast(pa.string())
    has_shared_value = np.isin(parsed_sides[Side.TEST].numbers, parsed_sides[Side.TRAIN].numbers)
    if has_shared_value.any():
        has_same_text = np.asarray(pc.is_in(pc.filter(test_labels, has_shared_value), train_labels))
        return bool(has_same_text.mean() < MIN_SAME_SPELLING_SHARE)
    has_shared_punctuation = pc.is_in(_extract_punctuation(train_labels), _extract_punctuation(test_labels))
    return not pc.any(has_shared_punctuation).as_py()


def _extract_punctuation(labels: pa.Array) -> pa.Array:
    """Return the distinct strings that remain of some of `labels` once letters and digits are removed."""
    return pc.unique(pc.replace_substring_regex(select_probe_labels(labels), r"\w", ""))


def _is_mostly_long(values: pa.ChunkedArray) -> bool:
    """Return whether so many texts exceed `MAX_VALUE_BYTES` that `MIN_PARSED_SHARE` cannot be reached."""
    long_share = pc.mean(pc.greater(pc.binary_length(values), MAX_VALUE_BYTES)).as_py() or 0
    return long_share > 1 - MIN_PARSED_SHARE


def _has_decomposed_accents(stored: StoredColumn) -> bool:
    """Return whether composing accents would change any of a side's labels."""
    if not stored.is_text:
        return False
    is_ascii = pc.string_is_ascii(stored.values)
    if pc.all(is_ascii, min_count=0).as_py():
        return False
    non_ascii = stored.values.filter(pc.invert(is_ascii))
    labels = pc.unique(pc.filter(non_ascii, match_pattern(non_ascii, COMBINING_CHARACTER)))
    return not compose_accents(labels).equals(labels)
