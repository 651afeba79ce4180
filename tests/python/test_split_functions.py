"""Tests of the Python split functions on pandas input. test_splits.py checks that they agree with the macros."""

import datetime
import subprocess
import sys
import uuid
from decimal import Decimal

import dbt_holdout
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dbt_project import REPOSITORY_ROOT
from hypothesis import given
from hypothesis import strategies as st
from split_cases import CALLS, compute_expected_hashes, list_values


def compute_hashes(keys):
    """Return the library's full 60-bit hash of each key."""
    return list_values(dbt_holdout.hash_bucket(keys, 2**60))


def test_importing_the_package_imports_no_numerical_library():
    code = "import sys, dbt_holdout; assert not {'numpy', 'pandas', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY_ROOT / "python_helpers", check=True)


@given(st.lists(st.text(max_size=70) | st.none()))
def test_hash_matches_hashlib(texts):
    assert compute_hashes(pd.Series(texts, dtype=object)) == compute_expected_hashes(*texts)


def test_hash_matches_hashlib_at_every_length_and_across_batches():
    texts = ["x" * (index % 130) for index in range(20_000)]
    texts += ["y" * 100] * 20_000
    assert compute_hashes(pd.Series(texts)) == compute_expected_hashes(*texts)


@pytest.mark.parametrize(("function_name", "options"), [*CALLS.values(), ("split", {"method": "crc32"})])
def test_index_is_preserved_and_null_key_returns_null(function_name, options):
    function = getattr(dbt_holdout, function_name)
    keys = pd.Series([7, None, 7], index=["c", "a", "c"])
    result = function(keys, **options)
    assert result.index.equals(keys.index)
    assert list(result.isna()) == [False, True, False]
    assert result.equals(function(keys.to_frame(), **options))
    assert function(keys[:0], **options).empty


@pytest.mark.parametrize(
    "dtype",
    ["Int8", "UInt64", "float32", "Float64", "int64[pyarrow]", "double[pyarrow]", "category", "string", "object"],
)
def test_integer_has_the_same_hash_in_any_dtype(dtype):
    keys = pd.Series([42, None, 0], dtype="Int64").astype(dtype)
    assert compute_hashes(keys) == compute_expected_hashes("42", None, "0")
    sliced_keys = pd.concat([keys, keys])[1:4]
    assert compute_hashes(sliced_keys) == compute_expected_hashes(None, "0", "42")


def test_each_value_of_a_mixed_column_is_formatted_by_its_own_type():
    cases = [
        (2**100 + 1, str(2**100 + 1)),
        (42.0, "42"),
        (np.float32(-0.0), "0"),
        (np.int8(1), "1"),
        (True, "true"),
        ("x", "x"),
        (Decimal("1E+3"), "1000"),
        (Decimal("-0.00"), "0"),
        (Decimal("1234567890123456789012345678901.50"), "1234567890123456789012345678901.5"),
        (uuid.UUID(int=255), "00000000-0000-0000-0000-0000000000ff"),
        (datetime.date(1, 1, 1), "0001-01-01"),
        (datetime.datetime(9999, 12, 31, 1, 2, 3), "9999-12-31 01:02:03"),
        (datetime.datetime.fromisoformat("2024-01-01 02:00+02:00"), "2024-01-01"),
        (pd.Timestamp("2024-01-01 00:00:00.000000001"), "2024-01-01 00:00:00.000000001"),
        (pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), "2023-12-31 15:00:00"),
        (np.datetime64("2024-01-02"), "2024-01-02"),
        (None, None),
        (np.nan, None),
        (pd.NA, None),
        (pd.NaT, None),
    ]
    values, expected_texts = zip(*cases, strict=True)
    assert compute_hashes(pd.Series(values, dtype=object)) == compute_expected_hashes(*expected_texts)


def test_date_read_as_a_timestamp_keeps_its_hash():
    timestamps = pd.to_datetime(pd.Series(["2024-02-29", None]))
    zoned_timestamps = timestamps.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    expected = compute_expected_hashes("2024-02-29", None)
    assert compute_hashes(timestamps) == expected
    assert compute_hashes(timestamps.dt.date) == expected
    assert compute_hashes(zoned_timestamps) == expected


def test_data_frame_columns_are_the_parts_of_the_key():
    keys = pd.DataFrame([["Zoë", 7], ["a", None]], columns=["same", "same"])
    assert compute_hashes(keys) == compute_expected_hashes("4:Zoë7", None)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5], "must be whole"),
        ([np.inf], "must be whole"),
        ([2**53 + 1, None], "must be whole"),
        (np.array([2**24], dtype="float32"), "must be whole"),
        (np.array([2**11], dtype="float16"), r"must be whole.*got a float16 of magnitude 2\^11"),
        (np.array([2**53], dtype=np.longdouble) + 1, "must be whole"),
        (np.array([1], dtype=np.longdouble) + np.finfo(np.longdouble).eps, "must be whole"),
        (pd.Categorical([1.5]), "must be whole"),
        (pd.arrays.SparseArray([0, 1.5]), "must be whole"),
        (pd.arrays.SparseArray(np.array([np.nan, 2**24], dtype="float32")), "must be whole"),
        (pd.arrays.SparseArray([1, 0.5], fill_value=0.5), "must be whole"),
        (np.array(["10000-01-01"], dtype="datetime64[s]"), "years 1 to 9999"),
        ([Decimal("Infinity")], "got Infinity"),
        ([1 + 0j], "got complex"),
        (pd.Categorical([1j]), "got complex"),
        (pd.arrays.SparseArray([1j]), "got complex"),
        ([b"a"], "got bytes"),
        ([[1, 2]], "got list"),
        ([datetime.time(1)], "got time"),
        (pd.to_timedelta([1]), "got Timedelta"),
        (pd.period_range("2024", periods=1), "got Period"),
        (pd.interval_range(0, 1), "got Interval"),
        (pd.arrays.ArrowExtensionArray(pa.array([b"a"])), "got bytes"),
    ],
)
@pytest.mark.parametrize("method", ["md5", "crc32"])
def test_value_without_canonical_text_raises_an_error_that_names_the_column(values, message, method):
    with pytest.raises(ValueError, match=f"column 'id': .*{message}"):
        dbt_holdout.split(pd.Series(values, name="id"), method=method)


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series(["a", "b\udc80"], dtype=object),
        pd.Series([1, "b\udc80"], dtype=object),
        pd.Series(["b\udc80"], dtype="string[python]"),
        pd.Series([1, "b\udc80"], dtype=pd.SparseDtype(object)),
        pd.Series(pd.Categorical.from_codes([0], pd.Index(["b\udc80"], dtype=object))),
    ],
    ids=["object", "mixed", "string", "sparse", "categorical"],
)
def test_lone_surrogate_raises_an_error_that_names_the_column(keys):
    with pytest.raises(ValueError, match=r"column 'id': .*lone surrogate"):
        dbt_holdout.split(keys.rename("id"))


def test_lone_surrogate_in_the_salt_raises_an_error_that_names_the_argument():
    with pytest.raises(ValueError, match="salt must be valid Unicode"):
        dbt_holdout.split(pd.Series([1]), salt="\udc80")


@pytest.mark.parametrize(("key", "method"), [(4711.5, "md5"), (4711e20, "md5"), ("x4711", "crc32")])
def test_error_does_not_quote_the_key(key, method):
    with pytest.raises(ValueError, match="column 'id'") as raised:
        dbt_holdout.split(pd.Series([key], name="id"), method=method)
    assert "711" not in str(raised.value)


@pytest.mark.parametrize("key", ["042", "abc", 2**63, True, Decimal("1.5")])
def test_crc32_rejects_a_key_that_is_not_a_64_bit_integer(key):
    with pytest.raises(ValueError, match="needs an integer key that fits 64 bits"):
        dbt_holdout.split(pd.Series([key]), method="crc32")


@given(st.floats(0, 0.25), st.floats(0, 0.25), st.floats(0, 0.5), st.sampled_from(["md5", "crc32"]))
def test_larger_test_share_moves_keys_only_from_train(test, increase, validation, method):
    keys = pd.Series(range(500))
    before = dbt_holdout.split(keys, test, validation, method=method)
    after = dbt_holdout.split(keys, test + increase, validation, method=method)
    has_moved = before != after
    assert set(zip(before[has_moved], after[has_moved], strict=True)) <= {("train", "test")}
