"""Chooses the reader of a column that may be nested, recursing into its fields and items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.conversion import NestedShape, convert_to_stored, convert_to_text
from dbt_holdout.preprocessing.format_notes import attach_note_to_parent, make_omitted_fields_note
from dbt_holdout.preprocessing.nested import (
    FlatFields,
    FlatItems,
    detect_shape,
    extract_complete_vectors,
    flatten_items,
)
from dbt_holdout.preprocessing.nested_readers import (
    BlobReader,
    EmbeddingReader,
    FieldsReader,
    ListAggregate,
    ListReader,
    StringifyingReader,
)
from dbt_holdout.preprocessing.scalar_planning import plan_scalar_reader
from dbt_holdout.preprocessing.stored import Reader, StoredColumn

MAX_FIELDS = 200
"""At most this many fields of a column are compared separately, which bounds the cost of a map with many keys."""
MAX_DEPTH = 6
"""Values that are nested deeper are compared as text."""
MIN_EMBEDDING_WIDTH = 2
MAX_EMBEDDING_WIDTH = 4_096
"""Longer lists are aggregated instead, which bounds the memory of the embedding."""
MIN_COMPLETE_VECTOR_SHARE = 0.9
"""Lists are an embedding if this share has one length and only finite numbers, so a few empty ones do not matter."""
NUMERIC_AGGREGATES = (ListAggregate.FIRST, ListAggregate.MIN, ListAggregate.MEAN, ListAggregate.MAX)
"""The first item is included so that lists in different orders do not look like duplicates."""


@dataclass(frozen=True)
class NestingBudget:
    """How many fields, and how many more levels of nesting, a reader may expand."""

    field_count: int = MAX_FIELDS
    depth: int = MAX_DEPTH

    def divide_among(self, child_count: int) -> NestingBudget:
        """Return the budget of each of `child_count` readers one level deeper."""
        field_count = self.field_count // max(child_count, 1)
        return NestingBudget(max(field_count, 1), self.depth - 1)


def plan_value_reader(name: str, stored_columns: Sequence[StoredColumn], budget: NestingBudget) -> Reader:
    """Choose the reader of a column or of a part of one, by the shape of the first side that is nested."""
    nonempty_columns = [stored for stored in stored_columns if not stored.is_all_null] or [stored_columns[0]]
    shapes = (detect_shape(stored) for stored in nonempty_columns)
    shape = next((shape for shape in shapes if shape is not None), None)
    if shape is NestedShape.BLOB:
        return BlobReader(name)
    if shape is NestedShape.FIELDS and budget.depth > 0:
        return _plan_fields_reader(name, stored_columns, budget)
    if shape is NestedShape.LIST and budget.depth > 0:
        embedding_reader = _plan_embedding_reader(name, stored_columns)
        if embedding_reader is not None:
            return embedding_reader
        lists_by_side = [flatten_items(stored.values.combine_chunks(), shape) for stored in stored_columns]
        return _plan_list_reader(name, stored_columns, lists_by_side, budget)
    if any(stored.kind is ColumnKind.NESTED for stored in stored_columns):
        return StringifyingReader(plan_scalar_reader(name, [_stringify(stored) for stored in stored_columns]))
    return plan_scalar_reader(name, stored_columns)


def _plan_fields_reader(name: str, stored_columns: Sequence[StoredColumn], budget: NestingBudget) -> FieldsReader:
    """Plan a reader for each common key of structs, maps or JSON objects, and one for all the other keys."""
    fields_by_side = [FlatFields.from_values(stored.values) for stored in stored_columns]
    common_keys = _find_common_keys(stored_columns, fields_by_side)
    keys = sorted(common_keys[: budget.field_count])
    field_budget = budget.divide_among(len(keys))

    field_readers = {}
    notes = []
    for key in keys:
        children = [
            _make_child_column(stored, fields.items, fields.get_field(key), stored.table_rows)
            for stored, fields in zip(stored_columns, fields_by_side, strict=True)
        ]
        field_readers[key] = plan_value_reader(f"{name}.{key}", children, field_budget)
        notes += [attach_note_to_parent(note, name, key) for note in field_readers[key].format_notes]

    other_keys_reader = None
    other_items_by_side = [fields.items.drop_keys(keys) for fields in fields_by_side]
    if any(len(items.values) for items in other_items_by_side):
        # The other keys are at the same depth as the common ones, and together get one common key's share.
        list_budget = replace(field_budget, depth=budget.depth)
        other_keys_reader = _plan_list_reader(f"{name}.*", stored_columns, other_items_by_side, list_budget)

    struct_keys_by_side = [set(fields.struct_fields) for fields in fields_by_side]
    omitted_keys = set.union(*struct_keys_by_side).intersection(common_keys[budget.field_count :])
    if omitted_keys:
        notes.append(make_omitted_fields_note(name, len(omitted_keys)))

    has_columns = bool(field_readers) or other_keys_reader is not None
    return FieldsReader(
        name,
        field_readers,
        struct_keys=tuple(sorted(set.intersection(*struct_keys_by_side).intersection(keys))),
        other_keys_reader=other_keys_reader,
        keeps_presence=not has_columns or _has_hidden_nulls(fields_by_side, keys),
        keeps_text=any(fields.items.has_unparsed_text for fields in fields_by_side),
        format_notes=tuple(notes),
    )


def _find_common_keys(stored_columns: Sequence[StoredColumn], fields_by_side: Sequence[FlatFields]) -> list[str]:
    """Return the keys that enough rows have to be disclosed in a column's name, most frequent first."""
    row_counts: Counter[str] = Counter()
    for stored, fields in zip(stored_columns, fields_by_side, strict=True):
        row_counts.update(fields.count_rows_by_key(stored.table_rows))
    keys = [key for key, row_count in row_counts.items() if row_count >= MIN_DISCLOSED_GROUPS]
    return sorted(keys, key=lambda key: (-row_counts[key], key))


def _has_hidden_nulls(fields_by_side: Sequence[FlatFields], keys: Sequence[str]) -> bool:
    """Return whether some rows are null as a whole, and none of `keys` is null in exactly those rows."""
    null_counts = [np.count_nonzero(~fields.is_present) for fields in fields_by_side]
    if not any(null_counts):
        return False
    for key in keys:
        field_null_counts = [fields.get_field(key).null_count for fields in fields_by_side]
        if field_null_counts == null_counts:
            return False
    return True


def _plan_embedding_reader(name: str, stored_columns: Sequence[StoredColumn]) -> EmbeddingReader | None:
    """Plan to read lists as an embedding, or return None unless most on each side are vectors of one width."""
    chunks_by_side = [_flatten_chunks(stored) for stored in stored_columns if not stored.is_all_null]
    all_chunks = [*chunks for chunks in chunks_by_side]
    lengths = np.concatenate([[np.nan], *(lists.lengths for lists in all_chunks)])
    lengths = lengths[~np.isnan(lengths)]
    widths, counts = np.unique(lengths[lengths > 0], return_counts=True)
    width = int(widths[counts.argmax()]) if len(widths) else 0
    if not MIN_EMBEDDING_WIDTH <= width <= MAX_EMBEDDING_WIDTH:
        return None
    if not all(_are_mostly_complete_vectors(chunks, width) for chunks in chunks_by_side):
        return None
    keeps_length = bool((lengths != width).any())
    keeps_text = any(lists.has_unparsed_text for lists in all_chunks)
    return EmbeddingReader(name, width, keeps_length, keeps_text)


def _flatten_chunks(stored: StoredColumn) -> list[FlatItems]:
    """Flatten each chunk of a side's lists separately, which avoids a copy of all their items."""
    return [flatten_items(chunk, NestedShape.LIST) for chunk in stored.values.chunks]


def _are_mostly_complete_vectors(chunks: Sequence[FlatItems], width: int) -> bool:
    """Return whether `MIN_COMPLETE_VECTOR_SHARE` of a side's lists consist of `width` finite numbers."""
    complete_count = sum(len(extract_complete_vectors(lists, width).rows) for lists in chunks)
    list_count = sum(np.count_nonzero(~np.isnan(lists.lengths)) for lists in chunks)
    return bool(complete_count >= MIN_COMPLETE_VECTOR_SHARE * list_count)


def _plan_list_reader(
    name: str, stored_columns: Sequence[StoredColumn], lists_by_side: Sequence[FlatItems], budget: NestingBudget
) -> ListReader:
    """Plan a reader for the items of lists, and the aggregates of each column that it gives."""
    children = [
        _make_child_column(stored, lists, lists.values, stored.table_rows[lists.item_rows])
        for stored, lists in zip(stored_columns, lists_by_side, strict=True)
    ]
    item_reader = plan_value_reader(name, children, budget.divide_among(len(NUMERIC_AGGREGATES)))
    columns_by_side = [item_reader.read(child.values, Side(index)) for index, child in enumerate(children)]
    aggregates = tuple(
        _choose_aggregates(Column.concatenate(parts), is_first_column=index == 0)
        for index, parts in enumerate(zip(*columns_by_side, strict=True))
    )
    keeps_text = any(lists.has_unparsed_text for lists in lists_by_side)
    return ListReader(name, item_reader, aggregates, keeps_text)


def _choose_aggregates(items: Column, *, is_first_column: bool) -> tuple[ListAggregate, ...]:
    """Choose the aggregates that represent one column of a list's items."""
    if items.kind is ColumnKind.TEXT:
        aggregates = [ListAggregate.ITEMS]
    elif items.kind is ColumnKind.EMBEDDING:
        aggregates = [ListAggregate.MEAN]
    else:
        aggregates = list(NUMERIC_AGGREGATES)
    # A later text column, such as the unparsed text, is null wherever the first column represents the item fully.
    are_nulls_informative = is_first_column or items.kind is not ColumnKind.TEXT
    if are_nulls_informative and items.is_null.any():
        aggregates.append(ListAggregate.NULLS)
    # Integers may be codes, and no numeric aggregate shows which codes a row holds.
    may_be_codes = items.kind in (ColumnKind.NUMBER, ColumnKind.BOOLEAN, ColumnKind.DURATION)
    if may_be_codes and np.array_equal(items.values, items.values.round(), equal_nan=True):
        aggregates.append(ListAggregate.ITEMS)
    return tuple(aggregates)


def _make_child_column(
    parent: StoredColumn, parent_items: FlatItems, values: pa.Array, table_rows: np.ndarray
) -> StoredColumn:
    """Wrap one field of `parent`, or its items, as a stored column."""
    converted, kind = convert_to_stored(values)
    is_from_json = parent.is_text or parent_items.unparsed_text is not None
    type_name = "" if is_from_json else str(values.type)
    return StoredColumn(kind, type_name, converted, parent_rows=table_rows)


def _stringify(stored: StoredColumn) -> StoredColumn:
    """Format a side's values as text if they are nested."""
    if stored.kind is not ColumnKind.NESTED:
        return stored
    return replace(stored, kind=ColumnKind.TEXT, values=convert_to_text(stored.values, stored.kind))
