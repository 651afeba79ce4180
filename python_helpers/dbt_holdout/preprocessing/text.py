"""Operations on a text column's distinct labels, whose cost does not depend on the number of rows."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind

END_CHARACTERS = 500
"""Only this many characters at each end of a long label are searched, which bounds time and memory."""
PROBE_LABEL_COUNT = 200
"""Enough labels to tell whether most of a column can be parsed."""
UUID = r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"
RANDOM_TOKEN = r"[[:alnum:]]*\d[[:alpha:]][[:alnum:]]*"
"""A run of letters and digits in which a letter follows a digit, as in a hash."""
ID_OR_SIDE_NAME = rf"{UUID}|{RANDOM_TOKEN}|\d+|(?i:train(?:ing)?|test(?:ing)?)"


def compact(column: Column) -> Column:
    """Drop the labels of a text column that no row holds."""
    is_used = np.bincount(column.values + 1, minlength=len(column.labels) + 1)[1:] > 0
    if is_used.all():
        return column
    values = column.map_labels(is_used.cumsum() - 1, -1)
    return replace(column, values=values, labels=column.labels.filter(pa.array(is_used)))


def replace_labels(column: Column, labels: pa.Array) -> Column:
    """Replace each label of a text column with the text, or the null, at the same index in `labels`."""
    merged = Column.from_text(column.name, labels)
    return replace(merged, values=column.map_labels(merged.values, -1))


def replace_labels_with_numbers(column: Column, numbers: pa.Array) -> Column:
    """Replace each label of a text column with the number at the same index in `numbers`."""
    per_label = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Column(column.name, ColumnKind.NUMBER, column.map_labels(per_label, np.nan))


def truncate_middle(labels: pa.Array) -> pa.Array:
    """Reduce each long label to its first and last `END_CHARACTERS` characters, joined by a space."""
    is_long = pc.greater(pc.binary_length(labels), 2 * END_CHARACTERS)
    if not pc.any(is_long).as_py():
        return labels
    heads = pc.utf8_slice_codeunits(labels, 0, END_CHARACTERS)
    tails = pc.utf8_slice_codeunits(labels, -END_CHARACTERS)
    truncated = pc.binary_join_element_wise(heads, tails, pa.scalar(" ", labels.type))
    return pc.if_else(is_long, truncated, labels)


def match_pattern(labels: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Return which labels contain a match of the regular expression `pattern`. A null does not."""
    return np.asarray(pc.match_substring_regex(labels, pattern).fill_null(False))


def extract_group(labels: pa.Array, pattern: str) -> pa.Array:
    """Return what the only named group of `pattern` matches in each label, or null if there is no match."""
    return pc.struct_field(pc.extract_regex(labels, pattern), [0])


def normalize_unicode(labels: pa.Array, form: Literal["NFC", "NFKC"], mask: np.ndarray) -> pa.Array:
    """Convert the labels for which `mask` is true to the Unicode normal form `form`."""
    if not mask.any():
        return labels
    normalized = pc.utf8_normalize(pc.filter(labels, mask), form)
    return pc.replace_with_mask(labels, pa.array(mask), normalized)


def select_probe_labels(labels: pa.Array) -> pa.Array:
    """Select up to `PROBE_LABEL_COUNT` labels, evenly spaced in sorted order whatever their given order."""
    if len(labels) <= PROBE_LABEL_COUNT:
        return labels
    ranks = np.linspace(0, len(labels) - 1, PROBE_LABEL_COUNT).astype(int)
    return labels.take(pc.sort_indices(labels).take(ranks))


def mask_ids(column: Column) -> Column:
    """Replace whatever may number a row or name its side with `#`, so `test/img_0042.jpg` gives `#/img_#.jpg`."""
    masked = pc.replace_substring_regex(truncate_middle(column.labels), ID_OR_SIDE_NAME, "#")
    return replace_labels(column, masked)


def prepare_labels(column: Column, masked: bool) -> Column:
    """Drop a text column's unused labels and, if `masked`, mask its ids. Return any other column unchanged."""
    if column.kind is not ColumnKind.TEXT:
        return column
    column = compact(column)
    return mask_ids(column) if masked else column


def compute_shapes(labels: pa.Array, symbols: np.ndarray) -> pa.Array:
    """Translate each byte of `labels` through the table `symbols`, and collapse each run of one symbol.

    This works on the buffers, because Arrow's regular expressions would take a pass for each symbol, at about a
    microsecond a run.
    """
    # Concatenating copies a sliced array, so that its offsets start at zero.
    labels = pa.concat_arrays([labels.cast(pa.large_string())])
    _, offset_buffer, byte_buffer = labels.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(labels) + 1)
    translated = symbols[np.frombuffer(byte_buffer or b"", np.uint8, offsets[-1])]

    starts_run = np.ones(len(translated) + 1, bool)
    starts_run[1:-1] = translated[1:] != translated[:-1]
    starts_run[offsets] = True
    run_starts = np.flatnonzero(starts_run[:-1])

    shape_offsets = pa.py_buffer(run_starts.searchsorted(offsets).astype(np.int64))
    shape_bytes = pa.py_buffer(translated[run_starts])
    return pa.LargeStringArray.from_buffers(len(labels), shape_offsets, shape_bytes)
