"""Tests of the Python split functions on sparse, Polars, PyArrow and NumPy input."""

import datetime
import uuid
from decimal import Decimal

import dbt_holdout
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from split_cases import CALLS, compute_expected_hashes, list_values

# A double cannot hold this integer, so any conversion through floats changes its hash.
LARGE_ID = 2**53 + 1
UUID = uuid.UUID(int=255)
MIDNIGHT_UTC = datetime.datetime(2024, 2, 29, tzinfo=datetime.UTC)


def make_sparse_series(values, subtype, fill_value):
    """Return a sparse Series of `values`, without converting them through floats."""
    dtype = pd.SparseDtype(subtype, fill_value)
    return pd.Series(pd.arrays.SparseArray(np.array(values, dtype=object), dtype=dtype))


# Each case has a key and the canonical text of each of its rows.
INTEGER_CASES = {
    "sparse_int": (make_sparse_series([0, LARGE_ID], "int64", 0), ["0", str(LARGE_ID)]),
    "sparse_int_with_null": (make_sparse_series([np.nan, LARGE_ID], "int64", np.nan), [None, str(LARGE_ID)]),
    "sparse_unsigned": (make_sparse_series([0, LARGE_ID], "uint64", 0), ["0", str(LARGE_ID)]),
    "sparse_float": (pd.Series([np.nan, 42.0], dtype="Sparse[float32]"), [None, "42"]),
    "pandas_index": (pd.Index([42, 7]), ["42", "7"]),
    "pandas_array": (pd.array([LARGE_ID, None]), [str(LARGE_ID), None]),
    "pandas_float16": (pd.Series([2047, np.nan], dtype="float16"), ["2047", None]),
    "pandas_empty_categories": (pd.Series([None], dtype="category"), [None]),
    "numpy_int": (np.array([LARGE_ID, -1]), [str(LARGE_ID), "-1"]),
    "numpy_big_endian": (np.array([42, -1], dtype=">i4"), ["42", "-1"]),
    "numpy_longdouble": (np.array([42, np.nan], dtype=np.longdouble), ["42", None]),
    "numpy_masked": (np.ma.array([42, 7], mask=[False, True]), ["42", None]),
    "polars_int": (pl.Series([LARGE_ID, None]), [str(LARGE_ID), None]),
    "polars_float": (pl.Series([42.0, None, np.nan], dtype=pl.Float32), ["42", None, None]),
    "polars_float16": (pl.Series([42.0, None], dtype=pl.Float16), ["42", None]),
    "polars_null": (pl.Series([None, None]), [None, None]),
    "polars_empty": (pl.Series([], dtype=pl.Int64), []),
    "arrow_int": (pa.array([LARGE_ID, None]), [str(LARGE_ID), None]),
    "arrow_chunks": (pa.chunked_array([[42], [], [None, 7]], pa.uint8()), ["42", None, "7"]),
    "arrow_float16": (pa.array([42.0, None], pa.float16()), ["42", None]),
    "arrow_dictionary": (pa.array([LARGE_ID, None]).dictionary_encode(), [str(LARGE_ID), None]),
    "arrow_run_ends": (pc.run_end_encode(pa.array([42, 42, None])), ["42", "42", None]),
}
OTHER_CASES = {
    "sparse_bool": (pd.Series([False, True], dtype="Sparse[bool]"), ["false", "true"]),
    "sparse_bool_with_null": (make_sparse_series([np.nan, False], "bool", np.nan), [None, "false"]),
    "sparse_text": (make_sparse_series(["", "a", None], object, ""), ["", "a", None]),
    "sparse_time": (pd.Series(pd.arrays.SparseArray(pd.to_datetime(["2024-02-29", None]))), ["2024-02-29", None]),
    "numpy_text": (np.array(["Zoë", ""]), ["Zoë", ""]),
    "numpy_variable_width_text": (np.array(["Zoë", ""], dtype="T"), ["Zoë", ""]),
    "numpy_date": (np.array(["2024-02-29", "NaT"], dtype="datetime64[D]"), ["2024-02-29", None]),
    "polars_int128": (pl.Series([2**100, None], dtype=pl.Int128), [str(2**100), None]),
    "polars_text": (pl.Series(["Zoë", None, ""]), ["Zoë", None, ""]),
    "polars_categorical": (pl.Series(["b", None, "a"], dtype=pl.Categorical), ["b", None, "a"]),
    "polars_enum": (pl.Series(["b", None], dtype=pl.Enum(["a", "b"])), ["b", None]),
    "polars_bool": (pl.Series([True, None]), ["true", None]),
    "polars_decimal": (pl.Series([Decimal("10.50"), None]), ["10.5", None]),
    "polars_date": (pl.Series([datetime.date(1, 1, 1), None]), ["0001-01-01", None]),
    "polars_zoned_time": (pl.Series([MIDNIGHT_UTC]).dt.convert_time_zone("Asia/Tokyo"), ["2024-02-29"]),
    "polars_uuid": (pl.Series([UUID, None], dtype=pl.Object), [str(UUID), None]),
    "polars_frame": (pl.DataFrame({"name": ["Zoë", "a"], "id": [7, None]}), ["4:Zoë7", None]),
    "arrow_string_view": (pa.array(["Zoë", None], pa.string_view()), ["Zoë", None]),
    "arrow_uuid": (pa.array([UUID.bytes, None], pa.uuid()), [str(UUID), None]),
    "arrow_date64": (pa.array([datetime.date(2024, 2, 29)], pa.date64()), ["2024-02-29"]),
    "arrow_table": (pa.table({"name": ["Zoë", "a"], "id": [7, None]}), ["4:Zoë7", None]),
    "arrow_batch": (pa.record_batch({"name": ["Zoë"], "id": [7]}), ["4:Zoë7"]),
}
CASES = INTEGER_CASES | OTHER_CASES


def list_results(result):
    """Return the values of a pandas, Polars or PyArrow column, with None for null."""
    return pa.chunked_array(result).to_pylist()


@pytest.mark.parametrize(("key", "texts"), CASES.values(), ids=CASES)
def test_key_is_hashed_by_its_canonical_text(key, texts):
    assert list_results(dbt_holdout.hash_bucket(key, 2**60)) == compute_expected_hashes(*texts)


@pytest.mark.parametrize(("key", "texts"), INTEGER_CASES.values(), ids=INTEGER_CASES)
def test_crc32_split_matches_that_of_the_canonical_text(key, texts):
    options = {"test": 0.4, "validation": 0.3, "method": "crc32"}
    expected = dbt_holdout.split(pd.Series(texts, dtype=object), **options)
    assert list_results(dbt_holdout.split(key, **options)) == list_values(expected)


@pytest.mark.parametrize(("function_name", "options"), CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    ("make_key", "result_type"),
    [
        (pl.Series, pl.Series),
        (pa.array, pa.ChunkedArray),
        (np.array, pd.Series),
        (pd.arrays.SparseArray, pd.Series),
    ],
)
def test_result_has_the_container_of_the_key_and_the_values_of_pandas(function_name, options, make_key, result_type):
    function = getattr(dbt_holdout, function_name)
    ids = [*range(50), None]
    result = function(make_key(ids), **options)
    assert isinstance(result, result_type)
    assert list_results(result) == list_values(function(pd.Series(ids), **options))


def test_sparse_series_keeps_its_index():
    keys = pd.Series([0, 42], index=["b", "a"])
    pd.testing.assert_series_equal(dbt_holdout.split(keys.astype("Sparse[int]")), dbt_holdout.split(keys))


def test_index_as_key_aligns_with_its_data_frame():
    frame = pd.DataFrame({"id": range(100, 150)}).set_index("id", drop=False)
    assert frame.assign(fold=dbt_holdout.fold(frame.index)).fold.equals(dbt_holdout.fold(frame["id"]))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (pl.Series("id", [1.5]), "must be whole"),
        (pl.Series("id", [2.0**24], dtype=pl.Float32), "must be whole"),
        (pl.Series("id", [[1]]), "got list"),
        (pl.Series("id", [{"a": 1}]), "got dict"),
        (pl.Series("id", [b"a"]), "got bytes"),
        (pl.Series("id", [datetime.time(1)]), "got time"),
        (pl.Series("id", [datetime.timedelta(1)]), "got timedelta"),
        (pl.Series("id", [1j], dtype=pl.Object), "got complex"),
        (pl.DataFrame({"shop": [1], "id": [1.5]}), "must be whole"),
        (pa.table({"id": pa.array([1.5]).dictionary_encode()}), "must be whole"),
        (pa.table({"id": pa.array([2.0**11], pa.float16())}), "must be whole"),
        (pa.table({"id": pa.array([3_000_000], pa.date32())}), "years 1 to 9999"),
    ],
)
def test_value_without_canonical_text_raises_an_error_that_names_the_column(key, message):
    with pytest.raises(ValueError, match=f"column 'id': .*{message}"):
        dbt_holdout.split(key)


@pytest.mark.parametrize(("values", "message"), [(["\udc80"], "lone surrogate"), ([1j], "complex"), ([b"a"], "bytes")])
def test_invalid_numpy_array_raises_an_error_that_states_the_rule(values, message):
    with pytest.raises(ValueError, match=f"^holdout: a .*{message}"):
        dbt_holdout.split(np.array(values))


@pytest.mark.parametrize(
    "make_key",
    [
        lambda: "customer_id",
        lambda: [1, 2],
        pd.DataFrame,
        pl.DataFrame,
        lambda: pl.LazyFrame({"id": [1]}),
        lambda: pl.col("id"),
        lambda: duckdb.sql("select 1 as id"),
        lambda: np.zeros((2, 2)),
        lambda: np.zeros(2, dtype=[("id", int)]),
    ],
)
def test_key_that_is_not_an_in_memory_column_or_table_is_rejected(make_key):
    with pytest.raises(ValueError, match=r"holdout\.split: key must be a Series"):
        dbt_holdout.split(make_key())
