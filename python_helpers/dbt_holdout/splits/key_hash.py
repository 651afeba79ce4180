"""Hash keys as the macros do. The hash is frozen: any change here moves rows between users' train and test sets."""

import zlib
from collections.abc import Sequence

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.splits.key_text import TEXT_TYPE, compute_key_text, convert_key_to_int64

MD5_PREFIX_SQL = "cast('0x' || substr(md5(text), 1, 15) as bigint) as hash"
INT64_BYTE_COUNT = 8


def compute_key_hashes(purpose: str, salt: str, columns: Sequence[pd.Series]) -> pd.arrays.IntegerArray:
    """Return the 60-bit MD5 prefix of each row's `purpose`, `salt` and key, or null where any key column is null."""
    prefix = f"{len(purpose)}:{purpose}{len(salt.encode())}:{salt}"
    texts = _concatenate_texts(prefix, _join_key_texts(columns))
    # DuckDB hashes a column in under half the time of a loop over hashlib.
    with duckdb.connect() as connection:
        relation = connection.from_arrow(pa.table({"text": texts.fill_null("")}))
        hashes = relation.select(MD5_PREFIX_SQL).fetchnumpy()["hash"]
    is_null = texts.is_null().to_numpy(zero_copy_only=False)
    return pd.arrays.IntegerArray(hashes, is_null)


def compute_key_crc32(column: pd.Series) -> pd.arrays.IntegerArray:
    """Return zlib's CRC-32 of each integer key's eight little-endian bytes, or null where the key is null.

    CRC is linear, so a key's CRC is that of zero, XOR one table entry for each of its bytes.
    """
    keys = convert_key_to_int64(column)
    little_endian_keys = keys.fill_null(0).to_numpy().astype("<i8")
    key_bytes = little_endian_keys.view(np.uint8).reshape(-1, INT64_BYTE_COUNT)
    zero_crc = _compute_int64_crc32(0)
    crcs = np.full(len(keys), zero_crc, dtype=np.int64)
    for byte_index in range(INT64_BYTE_COUNT):
        shift = 8 * byte_index
        table = np.array([_compute_int64_crc32(byte << shift) ^ zero_crc for byte in range(256)])
        crcs ^= table.take(key_bytes[:, byte_index])
    is_null = keys.is_null().to_numpy(zero_copy_only=False)
    return pd.arrays.IntegerArray(crcs, is_null)


def _compute_int64_crc32(number: int) -> int:
    """Return zlib's CRC-32 of an unsigned integer's eight little-endian bytes."""
    return zlib.crc32(number.to_bytes(INT64_BYTE_COUNT, "little"))


def _join_key_texts(columns: Sequence[pd.Series]) -> pa.LargeStringArray:
    """Join the columns' canonical texts, prefixing each but the last with its length in bytes and a colon."""
    *leading_texts, last_texts = (compute_key_text(column) for column in columns)
    pieces = []
    for texts in leading_texts:
        byte_lengths = pc.binary_length(texts).cast(TEXT_TYPE)
        pieces += [byte_lengths, ":", texts]
    return _concatenate_texts(*pieces, last_texts)


def _concatenate_texts(*pieces: pa.LargeStringArray | str) -> pa.LargeStringArray:
    """Concatenate arrays and constants row by row. The result is null where any piece is null."""
    operands = [pa.scalar(piece, TEXT_TYPE) if isinstance(piece, str) else piece for piece in pieces]
    separator = pa.scalar("", TEXT_TYPE)
    return pc.binary_join_element_wise(*operands, separator)
