"""Readers of nested values. Each converts any batch to the columns that were planned from the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.conversion import TEXT_TYPE, NestedShape, convert_to_stored, convert_to_text
from dbt_holdout.preprocessing.nested import FlatFields, FlatItems, extract_complete_vectors, flatten_items
from dbt_holdout.preprocessing.stored import Reader, make_unparsed_name


class ListAggregate(StrEnum):
    """A function of each list's items. Its value is the suffix of the resulting column's name."""

    FIRST = auto()
    MIN = auto()
    MEAN = auto()
    MAX = auto()
    NULLS = auto()
    """The number of null items."""
    ITEMS = auto()
    """The items as text, joined in order."""


class DerivedReader:
    """The base of the readers whose columns SQL cannot select from the stored column."""

    def get_path(self, name: str) -> None:
        """Return None, because SQL does not give these values."""
        return None


@dataclass(frozen=True)
class BlobReader(DerivedReader):
    """Reads each binary value as its length in bytes."""

    name: str
    format_notes: tuple[Change, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The name of the column of lengths."""
        return (_make_length_name(self.name),)

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of stored values to their lengths. Values that are not binary are measured as text."""
        values, kind = convert_to_stored(values)
        is_binary = kind is ColumnKind.NESTED and not pa.types.is_nested(values.type)
        lengths = pc.binary_length(values if is_binary else convert_to_text(values, kind))
        return [Column(self.names[0], ColumnKind.NUMBER, lengths.cast(pa.float64()).to_numpy())]


@dataclass(frozen=True)
class StringifyingReader(DerivedReader):
    """Formats nested values as text, and passes that to a scalar reader."""

    reader: Reader

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the scalar reader's columns."""
        return self.reader.names

    @property
    def format_notes(self) -> tuple[Change, ...]:
        """The scalar reader's notes."""
        return self.reader.format_notes

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one column for each of `names`."""
        values, kind = convert_to_stored(values)
        if kind is ColumnKind.NESTED:
            values = convert_to_text(values, kind)
        return self.reader.read(values, side)


@dataclass(frozen=True)
class ListReader(DerivedReader):
    """Reads each list as its length and some aggregates of its items."""

    name: str
    item_reader: Reader
    aggregates: tuple[tuple[ListAggregate, ...], ...]
    """The aggregates of each of `item_reader`'s columns."""
    keeps_text: bool

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of lengths, of each aggregate, and of unparsed text if that is kept."""
        names = [_make_length_name(self.name)]
        for item_name, aggregates in zip(self.item_reader.names, self.aggregates, strict=True):
            names += [f"{item_name} ({aggregate})" for aggregate in aggregates]
        if self.keeps_text:
            names.append(make_unparsed_name(self.name))
        return tuple(names)

    @property
    def format_notes(self) -> tuple[Change, ...]:
        """The notes on the items."""
        return self.item_reader.format_notes

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one column for each of `names`."""
        return self.read_items(flatten_items(values.combine_chunks(), NestedShape.LIST), side)

    def read_items(self, lists: FlatItems, side: Side) -> list[Column]:
        """Convert lists that are already flattened to one column for each of `names`."""
        item_values, _ = convert_to_stored(lists.values)
        columns = [Column("", ColumnKind.NUMBER, lists.lengths)]
        for items, aggregates in zip(self.item_reader.read(item_values, side), self.aggregates, strict=True):
            columns += [_aggregate_items(items, lists, aggregate) for aggregate in aggregates]
        if self.keeps_text:
            columns.append(_make_unparsed_column(lists, self.name))
        return _assign_names(columns, self.names)


@dataclass(frozen=True)
class EmbeddingReader(DerivedReader):
    """Reads lists of `width` numbers as one embedding. Any other list is null."""

    name: str
    width: int
    keeps_length: bool
    keeps_text: bool
    format_notes: tuple[Change, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the embedding, and of the columns of lengths and of unparsed text if those are kept."""
        names = [self.name]
        if self.keeps_length:
            names.append(_make_length_name(self.name))
        if self.keeps_text:
            names.append(make_unparsed_name(self.name))
        return tuple(names)

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of stored values to one column for each of `names`."""
        embedding = np.full((len(values), self.width), np.nan, np.float32)
        length_parts = []
        text_parts = []
        start = 0
        # Combining the chunks first would copy the whole embedding.
        for chunk in values.chunks or [values.combine_chunks()]:
            lists = flatten_items(chunk, NestedShape.LIST)
            complete = extract_complete_vectors(lists, self.width)
            embedding[start + complete.rows] = complete.vectors
            start += len(chunk)
            length_parts.append(Column("", ColumnKind.NUMBER, lists.lengths))
            text_parts.append(_make_unparsed_column(lists, self.name))

        columns = [Column("", ColumnKind.EMBEDDING, embedding)]
        if self.keeps_length:
            columns.append(Column.concatenate(length_parts))
        if self.keeps_text:
            columns.append(Column.concatenate(text_parts))
        return _assign_names(columns, self.names)


@dataclass(frozen=True)
class FieldsReader:
    """Reads structs, maps or JSON objects: each common key separately, and the other keys together."""

    name: str
    field_readers: dict[str, Reader]
    """The reader of each common key."""
    struct_keys: tuple[str, ...]
    """The common keys that are struct fields on every side."""
    other_keys_reader: ListReader | None
    """Reads the values of the other keys as a list."""
    keeps_presence: bool
    """Whether a column records which rows are not null."""
    keeps_text: bool
    format_notes: tuple[Change, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the common keys' columns, followed by those of the optional columns."""
        names: list[str] = []
        for reader in self.field_readers.values():
            names += reader.names
        if self.other_keys_reader is not None:
            names += [f"{self.name} (other keys)", *self.other_keys_reader.names]
        if self.keeps_presence:
            names.append(f"{self.name} (present)")
        if self.keeps_text:
            names.append(make_unparsed_name(self.name))
        return tuple(names)

    def read(self, values: pa.ChunkedArray, side: Side) -> list[Column]:
        """Convert a batch of `side`'s stored values to one column for each of `names`."""
        fields = FlatFields.from_values(values)
        columns = []
        for key, reader in self.field_readers.items():
            field_values, _ = convert_to_stored(fields.get_field(key))
            columns += reader.read(field_values, side)
        if self.other_keys_reader is not None:
            other_items = fields.items.drop_keys(list(self.field_readers))
            other_keys = Column.from_text("", other_items.keys)
            columns.append(_aggregate_items(other_keys, other_items, ListAggregate.ITEMS))
            columns += self.other_keys_reader.read_items(other_items, side)
        if self.keeps_presence:
            columns.append(Column("", ColumnKind.BOOLEAN, fields.is_present.astype(float)))
        if self.keeps_text:
            columns.append(_make_unparsed_column(fields.items, self.name))
        return _assign_names(columns, self.names)

    def get_path(self, name: str) -> tuple[str, ...] | None:
        """Return the struct fields that lead to column `name`, or None unless SQL gives its values on both sides."""
        for key in self.struct_keys:
            reader = self.field_readers[key]
            path = reader.get_path(name) if name in reader.names else None
            if path is not None:
                return (key, *path)
        return None


def _aggregate_items(items: Column, lists: FlatItems, aggregate: ListAggregate) -> Column:
    """Reduce `items`, which has one value for each item of `lists`, to one value a row. Null items are skipped."""
    present_items = np.flatnonzero(~items.is_null)
    counts = np.bincount(lists.item_rows[present_items], minlength=len(lists.lengths))
    if aggregate is ListAggregate.NULLS:
        return Column("", ColumnKind.NUMBER, lists.lengths - counts)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    values = items.values[present_items]
    has_items = counts > 0
    if aggregate is ListAggregate.ITEMS:
        texts = items.labels.take(values) if items.kind is ColumnKind.TEXT else pa.array(values).cast(TEXT_TYPE)
        joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(", ", TEXT_TYPE))
        return Column.from_text("", pc.if_else(has_items, joined, None))

    starts = offsets[:-1][has_items]
    result = np.full((len(counts), *values.shape[1:]), np.nan, values.dtype)
    if aggregate is ListAggregate.MEAN:
        with np.errstate(invalid="ignore", over="ignore"):
            # Transposing lets the counts broadcast over the dimensions of an embedding.
            result[has_items] = (np.add.reduceat(values, starts).T / counts[has_items]).T
        kind = ColumnKind.NUMBER if items.kind is ColumnKind.BOOLEAN else items.kind
        return Column("", kind, result)
    if aggregate is ListAggregate.FIRST:
        result[has_items] = values[starts]
    elif aggregate is ListAggregate.MIN:
        result[has_items] = np.minimum.reduceat(values, starts)
    else:
        result[has_items] = np.maximum.reduceat(values, starts)
    return replace(items, values=result)


def _make_length_name(name: str) -> str:
    """Return the name of the column that holds the lengths of column `name`."""
    return f"{name} (length)"


def _make_unparsed_column(items: FlatItems, name: str) -> Column:
    """Build the column of the text that could not be parsed as the JSON of column `name`."""
    texts = pa.nulls(len(items.lengths)) if items.unparsed_text is None else items.unparsed_text
    return replace(Column.from_text("", texts), unparsed_from=name)


def _assign_names(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    """Give each column the name at the same index."""
    return [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
