"""A column's values as NumPy arrays, independent of its type in the warehouse."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from dbt_holdout.core.hashing import mix_bits

NULL_CODE = -1
"""The value of a null row in a text column."""
ROUNDED_BITS_MASK = np.uint64(0xFFF)
"""The mantissa bits that are rounded away, which leaves about 12 digits. They depend on how a number was stored."""
ROUNDING_OFFSET = np.uint64(0x800)
"""Half of the rounding step, so that clearing the masked bits rounds to the nearest value."""
MIN_ROUNDED_INTEGER = 2.0**41
"""Smaller integers have no significant bits under `ROUNDED_BITS_MASK`."""


class ColumnKind(StrEnum):
    """The statistical type of a column."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    TIMESTAMP = "timestamp"
    """Timestamps and dates, in seconds since 1970, UTC."""
    DURATION = "duration"
    """Intervals and times of day, in seconds."""
    TEXT = "text"
    EMBEDDING = "embedding"
    NESTED = "nested"
    """A struct, map, list or blob as it is stored. Reading converts it to columns of the other kinds."""


@dataclass(frozen=True)
class Column:
    """The name, kind and values of one column."""

    name: str
    kind: ColumnKind
    values: np.ndarray
    """Floats, with NaN for null. For text, indices into `labels`, with `NULL_CODE` for null. For an embedding, a
    float32 matrix, with a row of NaN for null."""
    labels: pa.Array = None
    """The distinct strings of a text column, unordered. After `take`, some may occur in no row."""
    single_precision: bool = False
    """Whether the numbers were stored as 32-bit floats."""
    is_categorical: bool = False
    """Whether its stored type is categorical, which makes even numbers classes."""
    unparsed_from: str | None = None
    """The name of another column, if this one holds the text that could not be parsed as that column's values."""

    @classmethod
    def from_text(cls, name: str, text: pa.Array | pa.ChunkedArray) -> Column:
        """Build a text column by dictionary-encoding an Arrow array of strings."""
        chunks = text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])
        encoded = chunks.cast(pa.large_string()).combine_chunks().dictionary_encode()
        codes = encoded.indices.fill_null(NULL_CODE).to_numpy()
        return cls(name, ColumnKind.TEXT, codes, encoded.dictionary)

    @classmethod
    def concatenate(cls, parts: Sequence[Column]) -> Column:
        """Concatenate the rows of columns of one kind.

        Parameters
        ----------
        parts
            At least one column. Text columns may have different labels.

        Returns
        -------
        Column
            A column with the name and flags of the first part.
        """
        first = parts[0]
        if first.kind is not ColumnKind.TEXT:
            return replace(first, values=np.concatenate([part.values for part in parts]))
        all_labels = cls.from_text(first.name, pa.chunked_array([part.labels for part in parts]))
        boundaries = np.cumsum([len(part.labels) for part in parts])[:-1]
        code_maps = np.split(all_labels.values, boundaries)
        codes = [part.map_labels(code_map, NULL_CODE) for part, code_map in zip(parts, code_maps, strict=True)]
        return replace(first, values=np.concatenate(codes), labels=all_labels.labels)

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.values)

    def take(self, rows: np.ndarray) -> Column:
        """Select rows by index or by boolean mask."""
        return replace(self, values=self.values[rows])

    def map_labels(self, per_label: np.ndarray, null: float) -> np.ndarray:
        """Map each row of a text column to a value that was computed for its label.

        Parameters
        ----------
        per_label
            One value for each of `labels`.
        null
            The value for null rows.

        Returns
        -------
        np.ndarray
            One value for each row, with the dtype of `per_label`.
        """
        # NULL_CODE wraps around to the appended entry.
        lookup_table = np.append(per_label, np.array([null], per_label.dtype))
        return lookup_table.take(self.values, mode="wrap")

    @property
    def is_null(self) -> np.ndarray:
        """The boolean mask of null rows."""
        if self.kind is ColumnKind.TEXT:
            return self.values < 0
        if self.kind is ColumnKind.EMBEDDING:
            return np.isnan(self.values[:, 0])
        return np.isnan(self.values)

    @property
    def is_constant(self) -> bool:
        """Whether all rows are equal, or all are null."""
        return bool((self.values == self.values[0]).all() or self.is_null.all())

    @cached_property
    def strings(self) -> np.ndarray:
        """`labels` as an array of Python strings."""
        return self.labels.to_numpy(zero_copy_only=False)

    @cached_property
    def label_hashes(self) -> np.ndarray:
        """The 64-bit hash of each of `labels`."""
        return pd.util.hash_array(self.strings, categorize=False)

    def hash_values(self) -> np.ndarray:
        """Hash each row's value to 64 bits. Numbers are first rounded by `round_values`.

        Saved references store these hashes, so they must not change.
        """
        if self.kind is ColumnKind.TEXT:
            return self.map_labels(self.label_hashes, 0)
        if self.kind is ColumnKind.EMBEDDING:
            return self._hash_embeddings()
        return self.round_values().view(np.uint64)

    def round_values(self) -> np.ndarray:
        """Round non-integers to about 12 significant digits, and give zero and NaN one bit pattern each."""
        # Adding zero copies the array and turns -0.0 into 0.0.
        rounded = self.values + 0.0
        rounded[np.isnan(rounded)] = np.nan
        bits = rounded.view(np.uint64)
        bits += ROUNDING_OFFSET
        bits &= ~ROUNDED_BITS_MASK
        # Large integers are often identifiers, in which every digit is significant.
        large_rows = np.flatnonzero(np.abs(self.values) >= MIN_ROUNDED_INTEGER)
        large_values = self.values[large_rows]
        integer_rows = large_rows[large_values == np.rint(large_values)]
        rounded[integer_rows] = self.values[integer_rows]
        return rounded

    def _hash_embeddings(self) -> np.ndarray:
        """Hash each vector as a weighted sum of its components' bit patterns, and each null as 0."""
        dimension_count = self.values.shape[1]
        multipliers = mix_bits(np.arange(1, dimension_count + 1, dtype=np.uint64))
        bit_patterns = np.ascontiguousarray(self.values).view(np.uint32)
        hashes = np.einsum("ij,j->i", bit_patterns, multipliers, dtype=np.uint64)
        hashes[self.is_null] = 0
        return hashes


def sort_by_content(columns: Iterable[Column]) -> list[Column]:
    """Sort columns by a hash of their values, so that no result depends on their names or their order.

    Parameters
    ----------
    columns
        Columns of any kind but NESTED.

    Returns
    -------
    list[Column]
        The columns, with those of text last.
    """
    return sorted(columns, key=_compute_sort_key)


def _compute_sort_key(column: Column) -> tuple[bool, int]:
    """Compute a sort key that depends on neither the column's name nor the order of its rows."""
    content_hash = int(mix_bits(column.hash_values()).sum())
    return column.kind is ColumnKind.TEXT, content_hash


def hash_rows(columns: Iterable[Column], row_count: int) -> np.ndarray:
    """Hash each row's values to 64 bits.

    Parameters
    ----------
    columns
        The columns to hash. Their order affects the result.
    row_count
        The number of rows, since `columns` may be empty.

    Returns
    -------
    np.ndarray
        One `uint64` for each row. Saved references store these, so they must not change.
    """
    hashes = np.zeros(row_count, np.uint64)
    for column in columns:
        hashes = mix_bits(hashes + column.hash_values() + np.uint64(1))
    return hashes
