"""Converts a pandas, Polars or Arrow table to an Arrow table that DuckDB can read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import narwhals as nw

from dbt_holdout.core.errors import ComparisonError

CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeEncodeError, TypeError)
"""What `pa.array` raises for values that have no common Arrow type."""


@runtime_checkable
class ArrowStream(Protocol):
    """An object that implements the Arrow PyCapsule interface for streams."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the object's record batches."""


@dataclass(frozen=True)
class ConvertedFrame:
    """A data frame's rows in Arrow."""

    rows: pa.Table
    categorical_names: frozenset[str]
    """The columns that had a categorical, enum or dictionary type."""
    half_precision_names: frozenset[str]
    """The columns that were float16, and are now doubles."""


@dataclass(frozen=True)
class _FrameColumn:
    """One column of a data frame, in Arrow."""

    name: str
    values: pa.Array | pa.ChunkedArray
    is_categorical: bool = False


def convert_frame(source_name: str, frame: Any) -> ConvertedFrame:
    """Convert `frame` to Arrow, without copying the columns that DuckDB can already read.

    Parameters
    ----------
    source_name
        The frame's name in errors, such as `train`.
    frame
        An eager or lazy frame that narwhals supports, or an Arrow stream of record batches.

    Returns
    -------
    ConvertedFrame
        The rows, with one column for each named level of a pandas index.

    Raises
    ------
    ComparisonError
        If `frame` is not a table, has no columns, or has names that differ only in case.
    """
    columns = list(_extract_columns(source_name, frame))
    _check_names(source_name, columns)
    arrays = [_widen_half_floats(column.values) for column in columns]
    rows = pa.table(arrays, [column.name for column in columns])
    return ConvertedFrame(
        rows=rows,
        categorical_names=frozenset(column.name for column in columns if column.is_categorical),
        half_precision_names=frozenset(column.name for column in columns if pa.types.is_float16(column.values.type)),
    )


def _extract_columns(source_name: str, frame: Any) -> Iterator[_FrameColumn]:
    """Convert each column of a frame of any supported library."""
    # narwhals ignores a pandas index, and rejects repeated column names with an error of its own.
    if isinstance(frame, pd.DataFrame):
        return _extract_pandas_columns(frame)
    if isinstance(frame, pa.Table):
        return _extract_arrow_columns(frame)
    wrapped = nw.from_native(frame, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        return _extract_columns(source_name, wrapped.collect().to_native())
    if isinstance(wrapped, nw.DataFrame):
        return _extract_narwhals_columns(wrapped)
    if isinstance(frame, ArrowStream) and not isinstance(wrapped, nw.Series):
        return _extract_arrow_columns(pa.table(frame))
    raise ComparisonError(
        f"{source_name} must be a pandas, Polars or Arrow table or a file's path, got {type(frame).__name__}. "
        "Wrap an array in pandas.DataFrame."
    )


def _extract_arrow_columns(table: pa.Table) -> Iterator[_FrameColumn]:
    """Yield each column of an Arrow table."""
    for name, values in zip(table.column_names, table.columns, strict=True):
        yield _FrameColumn(name, values, is_categorical=pa.types.is_dictionary(values.type))


def _extract_narwhals_columns(frame: nw.DataFrame[Any]) -> Iterator[_FrameColumn]:
    """Convert each column of a Polars frame, or of another eager frame that narwhals supports."""
    for name, dtype in frame.schema.items():
        series = frame.get_column(name)
        if dtype in (nw.Object, nw.Int128, nw.UInt128):
            # Arrow has no such types. Polars would export the addresses of Python objects.
            values = _convert_series(pd.Series(series.to_list(), dtype=object))
        else:
            values = series.to_arrow()
        yield _FrameColumn(name, values, is_categorical=dtype in (nw.Categorical, nw.Enum))


def _extract_pandas_columns(frame: pd.DataFrame) -> Iterator[_FrameColumn]:
    """Convert each named index level and each column of a pandas frame."""
    # A named index holds data, such as the key. An unnamed one only numbers the rows.
    index_levels = [
        (name, pd.Series(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
        if name and name not in frame.columns
    ]
    for name, series in [*index_levels, *frame.items()]:
        is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
        yield _FrameColumn(_escape_surrogates(str(name)), _convert_series(series), is_categorical)


def _convert_series(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Convert a pandas column to Arrow, or to text if its values have no common type."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif isinstance(series.dtype, pd.CategoricalDtype | pd.SparseDtype):
        series = pd.Series(series.to_numpy(object), dtype=object)
        with suppress(UnicodeEncodeError):
            series = series.infer_objects()
    with suppress(*CONVERSION_ERRORS):
        return pa.array(series, from_pandas=True)
    values = series.to_numpy(object)
    is_null = series.isna().to_numpy()
    with suppress(*CONVERSION_ERRORS):
        return pa.array([_convert_value(value) for value in values], mask=is_null, from_pandas=True)
    # The values have several Python types, such as 12.5 and "Medium".
    return pa.array([_escape_surrogates(str(value)) for value in values], pa.string(), mask=is_null)


def _convert_value(value: Any) -> Any:
    """Replace the complex numbers and lone surrogates in `value`, at any depth, since Arrow can hold neither."""
    if isinstance(value, str):
        return _escape_surrogates(value)
    if isinstance(value, complex | np.complexfloating):
        return {"real": float(value.real), "imag": float(value.imag)}
    if isinstance(value, dict):
        return {_convert_value(key): _convert_value(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _convert_value(value.tolist())
    if isinstance(value, list | tuple):
        return [_convert_value(item) for item in value]
    return value


def _escape_surrogates(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot encode, with its escape sequence."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def _widen_half_floats(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast half-precision floats, which DuckDB cannot read, to a wider type."""
    if pa.types.is_float16(values.type):
        return values.cast(pa.float64())
    widened_type = _widen_nested_type(values.type)
    return values if widened_type == values.type else values.cast(widened_type)


def _widen_nested_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return `arrow_type` with float32 in place of float16, at any depth."""
    if pa.types.is_float16(arrow_type):
        return pa.float32()
    if pa.types.is_dictionary(arrow_type) and pa.types.is_float16(arrow_type.value_type):
        return pa.float32()
    if pa.types.is_struct(arrow_type):
        return pa.struct([_widen_field(field) for field in arrow_type])
    if pa.types.is_map(arrow_type):
        return pa.map_(arrow_type.key_field, _widen_field(arrow_type.item_field), arrow_type.keys_sorted)
    if pa.types.is_list(arrow_type):
        return pa.list_(_widen_field(arrow_type.value_field))
    if pa.types.is_large_list(arrow_type):
        return pa.large_list(_widen_field(arrow_type.value_field))
    if pa.types.is_fixed_size_list(arrow_type):
        return pa.list_(_widen_field(arrow_type.value_field), arrow_type.list_size)
    return arrow_type


def _widen_field(field: pa.Field) -> pa.Field:
    """Return `field` with float32 in place of float16, at any depth."""
    return field.with_type(_widen_nested_type(field.type))


def _check_names(source_name: str, columns: list[_FrameColumn]) -> None:
    """Raise an error if there are no columns, or if two columns or two fields of a struct differ only in case."""
    if not columns:
        raise ComparisonError(f"The {source_name} side has no columns. Pass a table that has at least one feature.")
    repeated_name = _find_repeated_name(column.name for column in columns)
    if repeated_name is not None:
        raise ComparisonError(
            f"The {source_name} side has two columns named `{repeated_name}`, ignoring case. "
            "Give every column and every index level a different name."
        )
    for column in columns:
        repeated_key = _find_repeated_key(column.values.type)
        if repeated_key is not None:
            raise ComparisonError(
                f"The {source_name} column `{column.name}` has two keys named `{repeated_key}`, ignoring case. "
                "Rename one of them, or drop the column."
            )


def _find_repeated_key(arrow_type: pa.DataType) -> str | None:
    """Find a name that two fields of one struct share, ignoring case, at any depth of `arrow_type`."""
    fields = [arrow_type.field(index) for index in range(arrow_type.num_fields)]
    for field in fields:
        repeated_key = _find_repeated_key(field.type)
        if repeated_key is not None:
            return repeated_key
    return _find_repeated_name(field.name for field in fields)


def _find_repeated_name(names: Iterable[str]) -> str | None:
    """Find the first of `names` that occurs twice, ignoring case, and return it in lower case."""
    counts = Counter(name.lower() for name in names)
    return next((name for name, count in counts.items() if count > 1), None)
