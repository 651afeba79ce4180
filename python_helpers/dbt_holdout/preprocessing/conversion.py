"""Conversions between Arrow's types and the forms in which an engine returns a column."""

from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.preprocessing.parsers import BooleanParser, NumberParser

TEXT_TYPE = pa.large_string()
TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
DAYS_PER_MONTH = 30
"""The length that SQL engines give to a month of an interval."""


class NestedShape(Enum):
    """The structure of a nested value."""

    FIELDS = auto()
    """A struct, a map or a JSON object."""
    LIST = auto()
    BLOB = auto()


def get_native_shape(arrow_type: pa.DataType) -> NestedShape | None:
    """Return the shape of `arrow_type`, or None if it is a scalar type or a union."""
    if pa.types.is_struct(arrow_type) or pa.types.is_map(arrow_type):
        return NestedShape.FIELDS
    if pa.types.is_nested(arrow_type):
        return None if pa.types.is_union(arrow_type) else NestedShape.LIST
    return NestedShape.BLOB if "binary" in str(arrow_type) else None


def convert_to_stored(values: pa.Array | pa.ChunkedArray) -> tuple[pa.ChunkedArray, ColumnKind]:
    """Convert any Arrow array to the form in which an engine returns a column.

    Parameters
    ----------
    values
        An array of any type, such as one field of a struct.

    Returns
    -------
    values : pyarrow.ChunkedArray
        Strings for text, the input for nested values, and doubles otherwise. Times are in seconds.
    kind : ColumnKind
        The kind of the input's type.
    """
    arrow_type = values.type
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if pa.types.is_dictionary(arrow_type):
        return convert_to_stored(values.cast(arrow_type.value_type))
    if isinstance(arrow_type, pa.BaseExtensionType):
        return convert_to_stored(values.combine_chunks().storage)
    if pa.types.is_boolean(arrow_type):
        return values.cast(pa.float64()), ColumnKind.BOOLEAN
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type):
        return values.cast(pa.float64(), safe=False), ColumnKind.NUMBER
    if pa.types.is_decimal(arrow_type):
        # A direct cast to double can be wrong in the last digit.
        return values.cast(TEXT_TYPE).cast(pa.float64()), ColumnKind.NUMBER
    if pa.types.is_interval(arrow_type):
        return _convert_intervals_to_seconds(values), ColumnKind.DURATION
    if pa.types.is_temporal(arrow_type):
        is_timestamp = pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type)
        return _convert_times_to_seconds(values), ColumnKind.TIMESTAMP if is_timestamp else ColumnKind.DURATION
    if pa.types.is_union(arrow_type):
        return convert_to_text(values, ColumnKind.NESTED), ColumnKind.TEXT
    if get_native_shape(arrow_type) is not None:
        return values, ColumnKind.NESTED
    return values.cast(TEXT_TYPE), ColumnKind.TEXT


def convert_to_text(values: pa.ChunkedArray, kind: ColumnKind) -> pa.ChunkedArray:
    """Format stored values of `kind` as text. NaN becomes null."""
    if kind is ColumnKind.TEXT:
        return values
    if kind is ColumnKind.NESTED:
        texts = [None if value is None else str(value) for value in values.to_pylist()]
        return pa.chunked_array([texts], pa.string())
    values = _convert_to_doubles(values)
    values = pc.if_else(pc.is_nan(values), None, values)
    if kind is ColumnKind.TIMESTAMP:
        seconds = pc.if_else(pc.is_finite(values), values, None).cast(pa.int64(), safe=False)
        timestamps = seconds.cast(pa.timestamp("s")).cast(pa.string())
        return pc.replace_substring(timestamps, " 00:00:00", "")
    if kind is ColumnKind.BOOLEAN:
        values = values.cast(pa.bool_())
    return values.cast(pa.string())


def convert_to_numbers(values: pa.ChunkedArray) -> np.ndarray:
    """Convert stored values to an array of doubles, with NaN for null."""
    if pa.types.is_floating(values.type):
        return _convert_to_doubles(values).to_numpy()
    # A side whose sample has only nulls may be of any type, and its other rows may have values.
    column = Column.from_text("", values)
    numbers = np.fmax(NumberParser().parse(column.labels), BooleanParser().parse(column.labels))
    return column.map_labels(numbers, np.nan)


def _convert_to_doubles(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Widen floating-point values, because most of Arrow's functions reject half precision."""
    return values.cast(pa.float64()) if pa.types.is_floating(values.type) else values


def _convert_intervals_to_seconds(intervals: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert intervals of months, days and nanoseconds to seconds."""
    seconds: list[float | None] = []
    for interval in intervals.to_pylist():
        if interval is None:
            seconds.append(None)
            continue
        day_count = DAYS_PER_MONTH * interval.months + interval.days
        seconds.append(day_count * SECONDS_PER_DAY + interval.nanoseconds / TICKS_PER_SECOND["ns"])
    return pa.chunked_array([seconds], pa.float64())


def _convert_times_to_seconds(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert dates, timestamps, times of day or durations to seconds."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("s"), safe=False)
    integer_type = pa.int32() if pa.types.is_time32(times.type) else pa.int64()
    ticks = times.cast(integer_type).cast(pa.float64(), safe=False)
    return pc.divide(ticks, TICKS_PER_SECOND[times.type.unit])
