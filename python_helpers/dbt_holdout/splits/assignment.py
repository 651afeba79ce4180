"""Assign keys to splits, folds, samples and buckets, exactly as macros/splits/assign.sql does."""

import math
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from dbt_holdout.splits.arguments import (
    make_argument_error,
    validate_count,
    validate_method,
    validate_salt,
    validate_share,
)
from dbt_holdout.splits.key_hash import compute_key_crc32, compute_key_hashes
from dbt_holdout.splits.key_parts import KeyParts

# Frozen with the hash: a key's position is its hash modulo this number.
POSITION_COUNT = 1_000_000
CRC32_VALUE_COUNT = 2**32
# In order of position, so that resizing test or validation moves keys only to or from train.
SPLIT_LABELS = ["test", "train", "validation"]


def split(
    key: Any, test: float = 0.2, validation: float = 0, salt: str = "", method: Literal["md5", "crc32"] = "md5"
) -> Any:
    """Assign each key to 'train', 'validation' or 'test'.

    Parameters
    ----------
    key : Series, DataFrame or array
        One column, or a table with a column for each part of the key, from pandas, Polars or PyArrow.
        A one-dimensional NumPy array is also accepted.
    test, validation : float
        The share of distinct keys in each split. The remaining keys are in train.
    salt : str
        Text that is hashed with the key. Changing it reassigns every key.
    method : {"md5", "crc32"}
        The hash function. "crc32" takes one integer column and no salt.

    Returns
    -------
    Series
        The split of each row, or null where any part of the key is null. It is a Polars Series for Polars input,
        a ChunkedArray for PyArrow input, and otherwise a pandas Series with the index of `key`.

    Raises
    ------
    ValueError
        If an argument is invalid, or a value of `key` has no canonical text.
    """
    parts = KeyParts.from_native("split", key)
    salt = validate_salt("split", salt)
    test = validate_share("split", "test", test)
    validation = validate_share("split", "validation", validation)
    if _count_positions(test) + _count_positions(validation) > POSITION_COUNT:
        rule = "test and validation must add up to at most 1"
        raise make_argument_error("split", rule, [test, validation], "Lower one of them.")
    validate_method(method, len(parts.columns), salt)

    if method == "crc32":
        positions = compute_key_crc32(parts.columns[0])
        # An integer is below x exactly when it is below ceil(x).
        train_start = math.ceil(test * CRC32_VALUE_COUNT)
        validation_size = int(validation * CRC32_VALUE_COUNT)
        train_end = max(CRC32_VALUE_COUNT - validation_size, train_start)
    else:
        positions = compute_key_hashes("split", salt, parts.columns) % POSITION_COUNT
        train_start = _count_positions(test)
        train_end = POSITION_COUNT - _count_positions(validation)
    return parts.wrap_result("split", _label_positions(positions, train_start, train_end))


def fold(key: Any, folds: int = 5, salt: str = "") -> Any:
    """Assign each key to a fold from 0 to `folds - 1`.

    Parameters
    ----------
    key : Series, DataFrame or array
        The key's column or columns, as for `split`.
    folds : int
        The number of folds, at least 2. Changing it reassigns most keys.
    salt : str
        Text that is hashed with the key. Changing it reassigns every key.

    Returns
    -------
    Series
        The fold of each row, or null where any part of the key is null, in the same container as for `split`.
    """
    parts = KeyParts.from_native("fold", key)
    salt = validate_salt("fold", salt)
    fold_count = validate_count("fold", "folds", folds, minimum=2)
    hashes = compute_key_hashes("fold", salt, parts.columns)
    return parts.wrap_result("fold", hashes % fold_count)


def sample(key: Any, fraction: float, salt: str = "") -> Any:
    """Select about `fraction` of the distinct keys.

    Parameters
    ----------
    key : Series, DataFrame or array
        The key's column or columns, as for `split`.
    fraction : float
        The share of distinct keys to select. A larger fraction selects every key that a smaller one does.
    salt : str
        Text that is hashed with the key. Changing it draws an independent sample.

    Returns
    -------
    Series
        Whether each row is selected, or null where any part of the key is null, in the same container as for `split`.
    """
    parts = KeyParts.from_native("sample", key)
    salt = validate_salt("sample", salt)
    fraction = validate_share("sample", "fraction", fraction)
    positions = compute_key_hashes("sample", salt, parts.columns) % POSITION_COUNT
    return parts.wrap_result("sample", positions < _count_positions(fraction))


def hash_bucket(key: Any, buckets: int, salt: str = "") -> Any:
    """Assign each key to a bucket from 0 to `buckets - 1`.

    Parameters
    ----------
    key : Series, DataFrame or array
        The key's column or columns, as for `split`.
    buckets : int
        The number of buckets, from 1 to 2**60. Changing it reassigns most keys.
    salt : str
        Text that is hashed with the key. Changing it reassigns every key.

    Returns
    -------
    Series
        The bucket of each row, or null where any part of the key is null, in the same container as for `split`.
    """
    parts = KeyParts.from_native("hash_bucket", key)
    salt = validate_salt("hash_bucket", salt)
    bucket_count = validate_count("hash_bucket", "buckets", buckets, minimum=1)
    hashes = compute_key_hashes("bucket", salt, parts.columns)
    return parts.wrap_result("bucket", hashes % bucket_count)


def _count_positions(share: float) -> int:
    """Return the number of positions that `share` covers, rounding halves to even."""
    return round(share * POSITION_COUNT)


def _label_positions(positions: pd.arrays.IntegerArray, train_start: int, train_end: int) -> pd.arrays.ArrowStringArray:
    """Label positions below `train_start` as test, those from `train_end` as validation, and the rest as train."""
    is_after_test = positions >= train_start
    is_after_train = positions >= train_end
    label_indices = is_after_test.astype("Int8") + is_after_train.astype("Int8")
    labels = pa.array(SPLIT_LABELS).take(pa.array(label_indices))
    return pd.arrays.ArrowStringArray(labels)
