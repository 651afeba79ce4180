"""Flattens structs, maps, lists and JSON text to Arrow arrays."""

import ast
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.preprocessing.conversion import (
    TEXT_TYPE,
    NestedShape,
    convert_to_stored,
    convert_to_text,
    get_native_shape,
)
from dbt_holdout.preprocessing.parsers import NumberParser
from dbt_holdout.preprocessing.stored import StoredColumn
from dbt_holdout.preprocessing.text import match_pattern, select_probe_labels

MIN_OPENING_SHARE = 0.2
"""Text is tested for JSON only if this share of its rows starts with a bracket."""
MIN_VALID_JSON_SHARE = 0.8
"""Text is read as JSON if this share of the labels that start with a bracket is valid."""
OPENING_BRACKETS = {NestedShape.FIELDS: "{", NestedShape.LIST: "["}
JSON_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
"""Numbers stay text, so that a field has the same type in every batch and is parsed like any other text."""


@dataclass(frozen=True)
class FlatItems:
    """The items of a column's lists or maps, concatenated in row order."""

    lengths: np.ndarray
    """Each row's number of items, with NaN for null."""
    values: pa.Array
    keys: pa.Array | None = None
    """For maps, each item's key."""
    unparsed_text: pa.Array | None = None
    """For JSON text, each row's text if it is not JSON of the expected shape, and otherwise null."""

    @property
    def item_counts(self) -> np.ndarray:
        """Each row's number of items, with 0 for null."""
        return np.nan_to_num(self.lengths).astype(np.int64)

    @property
    def item_rows(self) -> np.ndarray:
        """The row that each item is in."""
        return np.repeat(np.arange(len(self.lengths)), self.item_counts)

    @property
    def has_unparsed_text(self) -> bool:
        """Whether any row's text is not JSON of the expected shape."""
        return self.unparsed_text is not None and self.unparsed_text.null_count < len(self.unparsed_text)

    def drop_keys(self, keys: Sequence[str]) -> FlatItems:
        """Return the items of maps whose key is not among `keys`."""
        is_kept = ~np.asarray(pc.is_in(self.keys, pa.array(keys, TEXT_TYPE)))
        kept_counts = np.bincount(self.item_rows[is_kept], minlength=len(self.lengths))
        lengths = np.where(np.isnan(self.lengths), np.nan, kept_counts)
        return FlatItems(lengths, pc.filter(self.values, is_kept), pc.filter(self.keys, is_kept))


@dataclass(frozen=True)
class FlatFields:
    """The keys and values of a column's structs, maps or JSON objects."""

    struct_fields: dict[str, pa.Array]
    """Empty unless the column is a struct."""
    items: FlatItems
    """The entries of maps or JSON objects. A struct has none."""
    item_rows: np.ndarray
    """The row that each item is in."""
    item_indices: dict[str, np.ndarray]
    """For each key, the indices of the items that have it."""

    @classmethod
    def from_values(cls, values: pa.ChunkedArray) -> FlatFields:
        """Flatten structs or maps. Values of any other type are read as JSON text."""
        array = values.combine_chunks()
        if pa.types.is_struct(array.type):
            struct_fields = dict(zip(array.type.names, array.flatten(), strict=True))
            lengths = np.where(np.asarray(array.is_valid()), 0, np.nan)
            items = FlatItems(lengths, pa.array([], TEXT_TYPE), pa.array([], TEXT_TYPE))
        else:
            struct_fields = {}
            items = flatten_items(array, NestedShape.FIELDS)
        keys = Column.from_text("", items.keys)
        group_ends = np.cumsum(np.bincount(keys.values, minlength=len(keys.labels)))
        index_groups = np.split(np.argsort(keys.values, kind="stable"), group_ends)[:-1]
        return cls(struct_fields, items, items.item_rows, dict(zip(keys.strings, index_groups, strict=True)))

    @property
    def is_present(self) -> np.ndarray:
        """Which rows are not null."""
        return ~np.isnan(self.items.lengths)

    def get_field(self, key: str) -> pa.Array:
        """Return each row's value for `key`, which is null if the row lacks it."""
        if key in self.struct_fields:
            return self.struct_fields[key]
        key_items = self.item_indices.get(key, np.zeros(0, int))
        item_by_row = np.full(len(self.items.lengths), -1)
        item_by_row[self.item_rows[key_items]] = key_items
        return self.items.values.take(pa.array(item_by_row, mask=item_by_row < 0))

    def count_rows_by_key(self, table_rows: np.ndarray) -> Counter[str]:
        """Count the rows of the table that have each key, given the row of the table that each value is in."""
        row_counts: Counter[str] = Counter()
        for key, indices in self.item_indices.items():
            row_counts[key] = len(pd.unique(table_rows[self.item_rows[indices]]))
        for key, field in self.struct_fields.items():
            row_counts[key] = len(pd.unique(table_rows[np.asarray(field.is_valid())]))
        return row_counts


@dataclass(frozen=True)
class CompleteVectors:
    """The lists that have the expected number of finite numbers, as their row indices and a float32 matrix."""

    rows: np.ndarray
    vectors: np.ndarray


def detect_shape(stored: StoredColumn) -> NestedShape | None:
    """Return the shape of a side's nested values or JSON text, or None if it holds scalars."""
    if stored.kind is ColumnKind.NESTED:
        return get_native_shape(stored.values.type)
    if not stored.is_text or stored.is_declared_text:
        return None
    first_characters = pc.utf8_slice_codeunits(stored.values, 0, 1)
    for shape, bracket in OPENING_BRACKETS.items():
        has_bracket = pc.equal(first_characters, bracket)
        if (pc.mean(has_bracket).as_py() or 0) < MIN_OPENING_SHARE:
            continue
        texts = select_probe_labels(pc.unique(stored.values.filter(has_bracket))).to_pylist()
        is_valid = [_decode_json(text, shape) is not None for text in texts]
        if np.mean(is_valid) >= MIN_VALID_JSON_SHARE:
            return shape
    return None


def flatten_items(values: pa.Array, shape: NestedShape) -> FlatItems:
    """Flatten maps or lists. Values whose type does not have `shape` are read as JSON text."""
    if get_native_shape(values.type) is not shape:
        return _flatten_json(_format_as_text(values), shape)
    if shape is NestedShape.FIELDS:
        entry_type = pa.struct([values.type.key_field, values.type.item_field])
        list_type = pa.list_(pa.field("entries", entry_type, nullable=False))
        entries = flatten_items(values.view(list_type), NestedShape.LIST)
        keys, items = entries.values.flatten()
        return FlatItems(entries.lengths, items, _format_as_text(keys).cast(TEXT_TYPE))
    lengths = pc.list_value_length(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return FlatItems(lengths, values.flatten())


def extract_complete_vectors(lists: FlatItems, width: int) -> CompleteVectors:
    """Select the lists that consist of exactly `width` finite numbers."""
    items = lists.values
    has_width = lists.lengths == width
    if not pa.types.is_floating(items.type):
        items, kind = convert_to_stored(items)
        if kind not in (ColumnKind.NUMBER, ColumnKind.TEXT) or not has_width.any():
            return CompleteVectors(np.zeros(0, int), np.zeros((0, width), np.float32))
        if kind is ColumnKind.TEXT:
            items = NumberParser().parse(items.combine_chunks())
    with np.errstate(over="ignore"):
        numbers = np.asarray(items, np.float32)
    # Indexing copies the numbers, so it is skipped where it would select them all.
    if not has_width.all():
        numbers = numbers[np.repeat(has_width, lists.item_counts)]
    vectors = numbers.reshape(-1, width)
    is_finite = np.isfinite(vectors).all(axis=1)
    if not is_finite.all():
        vectors = vectors[is_finite]
    return CompleteVectors(np.flatnonzero(has_width)[is_finite], vectors)


def _format_as_text(values: pa.Array) -> pa.Array:
    """Format values of any type as text."""
    converted, kind = convert_to_stored(values)
    return convert_to_text(converted, kind).combine_chunks()


def _flatten_json(texts: pa.Array, shape: NestedShape) -> FlatItems:
    """Flatten JSON objects or arrays. Each item becomes text, with nested items encoded as JSON again."""
    has_bracket = match_pattern(texts, r"^\s*[\[{]")
    documents = [
        _decode_json(text, shape) if is_candidate else None
        for text, is_candidate in zip(texts.to_pylist(), has_bracket, strict=True)
    ]
    lengths = np.array([np.nan if document is None else len(document) for document in documents], float)
    is_unparsed = np.isnan(lengths) & ~match_pattern(texts, "^null$")

    keys: list[Any] = []
    values: list[Any] = []
    for document in filter(None, documents):
        if shape is NestedShape.FIELDS:
            keys.extend(map(str, document))
            values.extend(document.values())
        else:
            values.extend(document)
    value_texts = [
        value if value is None or isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)
        for value in values
    ]
    key_array = _make_string_array(keys) if shape is NestedShape.FIELDS else None
    return FlatItems(lengths, _make_string_array(value_texts), key_array, pc.if_else(is_unparsed, texts, None))


def _make_string_array(texts: list[str | None]) -> pa.Array:
    """Build an Arrow array of `texts`, with `?` for each lone surrogate, which UTF-8 cannot encode."""
    try:
        return pa.array(texts, TEXT_TYPE)
    except UnicodeEncodeError:
        encoded = [None if text is None else text.encode(errors="replace") for text in texts]
        return pa.array(encoded, TEXT_TYPE)


def _decode_json(text: str, shape: NestedShape) -> Any:
    """Decode JSON, or the Python literal that pandas writes to CSV. Return None unless the result has `shape`."""
    expected_type = dict if shape is NestedShape.FIELDS else list
    for decode in (JSON_DECODER.decode, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = decode(text)
            return value if isinstance(value, expected_type) else None
    return None
