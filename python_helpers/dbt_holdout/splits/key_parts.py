"""Read a key's columns from pandas, Polars, PyArrow or NumPy, and return results in the matching container."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import narwhals as nw

from dbt_holdout.splits.arguments import make_argument_error


@dataclass(frozen=True)
class KeyParts:
    """The columns of a key as pandas Series, and the library that they came from."""

    columns: tuple[pd.Series, ...]
    backend: ModuleType | None = None
    """The library in which results are returned, or None for pandas."""

    @classmethod
    def from_native(cls, caller: str, key: Any) -> Self:
        """Read the `key` argument of the function `caller`, or raise ValueError unless it is a column or a table."""
        if isinstance(key, pd.Series):
            return cls((key,))
        if isinstance(key, pd.DataFrame) and len(key.columns):
            return cls(tuple(column for _, column in key.items()))
        if _is_one_dimensional_array(key):
            return cls((_convert_array(key),))

        wrapped = _wrap_with_narwhals(key)
        if isinstance(wrapped, nw.Series):
            return cls((_convert_narwhals_series(wrapped),), nw.get_native_namespace(wrapped))
        if isinstance(wrapped, nw.DataFrame) and wrapped.columns:
            columns = tuple(_convert_narwhals_series(column) for column in wrapped.iter_columns())
            return cls(columns, nw.get_native_namespace(wrapped))

        rule = "key must be a Series, a one-dimensional array, or an in-memory DataFrame with at least one column"
        fix = "Pass the key's columns, such as frame['customer_id']."
        raise make_argument_error(caller, rule, type(key).__name__, fix)

    def wrap_result(self, name: str, values: pd.api.extensions.ExtensionArray) -> Any:
        """Return `values` as a column called `name`, of the library that the key came from."""
        if self.backend is None:
            return pd.Series(values, index=self.columns[0].index, name=name)
        frame = nw.from_arrow(pa.table({name: pa.array(values)}), backend=self.backend)
        return frame.get_column(name).to_native()


def _is_one_dimensional_array(key: Any) -> bool:
    """Return whether `key` is a NumPy array, pandas array or pandas Index with one scalar for each row."""
    if isinstance(key, np.ndarray):
        return key.ndim == 1 and key.dtype.names is None
    return isinstance(key, pd.Index | pd.api.extensions.ExtensionArray)


def _convert_array(values: Any) -> pd.Series:
    """Convert a NumPy array, pandas array or pandas Index to a Series. An Index also becomes the Series' index."""
    index = values if isinstance(values, pd.Index) else None
    # Inferring a string dtype would fail on a lone surrogate, before it could be reported as an invalid key.
    may_hold_text = isinstance(values.dtype, np.dtype) and values.dtype.kind in "OUT"
    return pd.Series(values, index=index, dtype=object if may_hold_text else None)


def _wrap_with_narwhals(key: Any) -> Any:
    """Return `key` as a narwhals Series or DataFrame, or unchanged if narwhals does not recognise it."""
    # narwhals recognises only Arrow's chunked containers.
    if isinstance(key, pa.Array):
        key = pa.chunked_array([key])
    elif isinstance(key, pa.RecordBatch):
        key = pa.table(key)
    return nw.from_native(key, eager_only=True, allow_series=True, pass_through=True)


def _convert_narwhals_series(series: nw.Series) -> pd.Series:
    """Convert a column to an Arrow-backed Series, since a NumPy-backed one would turn nullable integers into floats."""
    name = series.name or None
    # Arrow has no type for Python objects, or for 128-bit integers.
    if series.dtype in (nw.Object, nw.Int128, nw.UInt128):
        return pd.Series(series.to_list(), dtype=object, name=name)
    return pd.Series(pd.arrays.ArrowExtensionArray(series.to_arrow()), name=name)
