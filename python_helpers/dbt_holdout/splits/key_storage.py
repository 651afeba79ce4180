"""Convert a key column from a sparse, encoded or byte-swapped representation to a plain one, with the same values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# The Arrow types that are formatted without conversion to Python objects.
VECTORIZED_TYPE_TESTS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_date,
    pa.types.is_timestamp,
)


def normalize_storage(column: pd.Series) -> pd.Series:
    """Return `column` in a dense, unencoded dtype of native byte order. A column that has one is not copied."""
    if isinstance(column.dtype, pd.SparseDtype):
        return _densify_column(column)
    if isinstance(column.dtype, pd.ArrowDtype):
        return _decode_arrow_column(column)
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        return column.astype(column.dtype.newbyteorder("="))
    return column


def convert_to_arrow(column: pd.Series) -> pa.Array:
    """Convert `column` to an Arrow array of one chunk."""
    values = pa.array(column, from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _densify_column(column: pd.Series) -> pd.Series:
    """Convert a sparse column to a dense one."""
    sparse = column.array
    if sparse.dtype.subtype.kind in "iub":
        # to_dense() can convert through floats, which rounds large integers and turns a missing boolean into True.
        dense_dtype = object if pd.isna(sparse.fill_value) else sparse.dtype.subtype
        values = np.full(len(sparse), sparse.fill_value, dtype=dense_dtype)
        values[sparse.sp_index.to_int_index().indices] = sparse.sp_values
    else:
        values = sparse.to_dense()
    return pd.Series(values, dtype=values.dtype, name=column.name)


def _decode_arrow_column(column: pd.Series) -> pd.Series:
    """Decode an Arrow-backed column. Values of a type that is not vectorized, such as UUID, become Python objects."""
    if _is_vectorized(column.dtype.pyarrow_dtype):
        return column
    values = _decode_arrow_array(convert_to_arrow(column))
    if _is_vectorized(values.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(values), name=column.name)
    return pd.Series(values.to_pylist(), dtype=object, name=column.name)


def _decode_arrow_array(values: pa.Array) -> pa.Array:
    """Remove dictionary, run-end and string-view encoding from an Arrow array."""
    if pa.types.is_dictionary(values.type):
        return _decode_arrow_array(values.dictionary).take(values.indices)
    if pa.types.is_run_end_encoded(values.type):
        return pc.run_end_decode(values)
    if pa.types.is_string_view(values.type):
        return values.cast(pa.large_string())
    return values


def _is_vectorized(arrow_type: pa.DataType) -> bool:
    """Return whether values of `arrow_type` are formatted without conversion to Python objects."""
    return any(has_type(arrow_type) for has_type in VECTORIZED_TYPE_TESTS)
