"""Finds the labels of a column that stand for null, and replaces them with null."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.null_words import AMBIGUOUS_NULL_WORDS, CSV_NULL_STRINGS, NULL_WORDS, SPREADSHEET_ERRORS
from dbt_holdout.preprocessing.stored import StoredColumn

MAX_VALUE_BYTES = 64
"""Longer text is not a number, a date or a null word."""
TABLE_NULL_WORDS = frozenset({"", "nan"})
"""Null among a table's numbers or dates in text. A table can store null, so any other word may have a meaning."""
CSV_NULL_WORDS = frozenset(word.lower() for word in CSV_NULL_STRINGS)


def find_words(stored: StoredColumn, words: frozenset[str]) -> set[str]:
    """Return those of the lower-case `words` that `stored` holds, ignoring letter case and padding."""
    if not stored.is_text:
        return set()
    is_short = pc.less(pc.binary_length(stored.values), MAX_VALUE_BYTES)
    folded = _fold_labels(pc.unique(stored.values.filter(is_short)))
    is_match = pc.is_in(folded, pa.array(words, folded.type))
    return set(pc.filter(folded, is_match).to_pylist())


def replace_words_with_null(labels: pa.Array, words: frozenset[str]) -> pa.Array:
    """Replace each label that is among the lower-case `words` with null, ignoring letter case and padding."""
    if not words:
        return labels
    is_match = pc.is_in(_fold_labels(labels), pa.array(words, labels.type))
    return pc.if_else(is_match, None, labels)


def choose_parsed_null_words(stored_columns: Sequence[StoredColumn]) -> frozenset[str]:
    """Return the words that stand for null in a column whose text is parsed."""
    if any(stored.from_text_file for stored in stored_columns):
        return NULL_WORDS | AMBIGUOUS_NULL_WORDS | SPREADSHEET_ERRORS
    return TABLE_NULL_WORDS


def choose_categorical_null_words(stored_columns: Sequence[StoredColumn]) -> frozenset[str]:
    """Return the words that stand for null in a column that is compared as text.

    An ambiguous word counts only if one side has it in place of the other side's nulls.
    """
    if not any(stored.from_text_file for stored in stored_columns):
        return frozenset()
    words_by_side = [find_words(stored, NULL_WORDS | AMBIGUOUS_NULL_WORDS) for stored in stored_columns]
    null_words = set().union(*words_by_side) & NULL_WORDS
    sides = list(zip(stored_columns, words_by_side, strict=True))
    for (stored, words), (opposite, opposite_words) in zip(sides, reversed(sides), strict=True):
        if not _has_nulls(opposite, opposite_words):
            continue
        exclusive_words = words - opposite_words
        # A file writes null in one way, so an ambiguous word is null only if the file has no other null.
        if stored.from_text_file and not _has_nulls(stored, words):
            null_words |= exclusive_words
        # The CSV reader has already converted these words to null on the opposite side.
        if opposite.from_text_file and not stored.from_text_file:
            null_words |= exclusive_words & CSV_NULL_WORDS
    return frozenset(null_words)


def _has_nulls(stored: StoredColumn, words: set[str]) -> bool:
    """Return whether `stored`, which holds `words`, has a null or an unambiguous null word."""
    return bool(stored.values.null_count or words & NULL_WORDS)


def _fold_labels(labels: pa.Array) -> pa.Array:
    """Truncate labels to `MAX_VALUE_BYTES` characters, trim them, and convert them to lower case."""
    heads = pc.utf8_slice_codeunits(labels, 0, MAX_VALUE_BYTES)
    return pc.utf8_lower(pc.utf8_trim_whitespace(heads))
