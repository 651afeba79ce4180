"""Gives `sources` the column readers of `preprocessing`, so that a filter and a comparison parse text alike."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.conversion import convert_to_stored
from dbt_holdout.preprocessing.reading import ColumnReader, StoredColumn, plan_reader
from dbt_holdout.preprocessing.scalars import ParsingReader, TextReader
from dbt_holdout.sources.source import TextParser

MICROSECONDS_PER_SECOND = 1e6


def plan_text_parser(name: str, distinct_values: Sequence[pa.ChunkedArray]) -> TextParser | None:
    """Plan how a text file's column is parsed before SQL filters on it.

    Parameters
    ----------
    name
        The column's name.
    distinct_values
        Its distinct values in train and, if there is a test side, in test.

    Returns
    -------
    TextParser or None
        None if SQL should see the text as it is stored.
    """
    stored_columns = []
    for side_values in distinct_values:
        values, kind = convert_to_stored(side_values)
        stored_columns.append(StoredColumn(kind, kind.value, values, from_text_file=True))
    reader = plan_reader(name, stored_columns)
    return partial(_parse_values, reader) if _should_parse(reader) else None


def _should_parse(reader: ColumnReader) -> bool:
    """Return whether a filter needs the values that `reader` returns in place of the stored text."""
    if isinstance(reader.reader, ParsingReader):
        has_unparsed_text = len(reader.names) > 1
        # Left as text, numbers with a stray word make a filter fail visibly, but dates would be ordered wrongly.
        return not has_unparsed_text or reader.reader.numbers.kind is ColumnKind.TIMESTAMP
    return isinstance(reader.reader, TextReader) and not reader.is_verbatim


def _parse_values(reader: ColumnReader, text: pa.ChunkedArray, side: Side) -> pa.Array:
    """Parse a batch of one side's `text` with `reader`."""
    values, _ = convert_to_stored(text)
    return _convert_to_arrow(reader.read(values, side)[0])


def _convert_to_arrow(column: Column) -> pa.Array:
    """Convert `column` to the Arrow type that corresponds to its kind."""
    if column.kind is ColumnKind.TEXT:
        return column.labels.take(pa.array(column.values, mask=column.is_null))
    if column.kind is ColumnKind.NUMBER:
        return pa.array(column.values, from_pandas=True).cast(pa.float64())
    if column.kind is ColumnKind.BOOLEAN:
        return pa.array(column.values, from_pandas=True).cast(pa.bool_())
    microseconds = np.rint(column.values * MICROSECONDS_PER_SECOND)
    integers = pa.array(microseconds, mask=~np.isfinite(column.values)).cast(pa.int64(), safe=False)
    return integers.cast(pa.timestamp("us") if column.kind is ColumnKind.TIMESTAMP else pa.time64("us"))
