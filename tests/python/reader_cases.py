"""Builds stored columns and readers for tests. A subprocess imports it to compute fingerprints."""

import json
import unicodedata
from datetime import date

import pyarrow as pa
from dbt_holdout.preprocessing.conversion import convert_to_stored
from dbt_holdout.preprocessing.reading import StoredColumn, plan_reader

MAP_TYPE = pa.map_(pa.string(), pa.int64())


def make_stored_column(values, **options):
    """Convert a list or an Arrow array to a `StoredColumn`. One that already is one is returned unchanged."""
    if isinstance(values, StoredColumn):
        return values
    array = values if isinstance(values, pa.Array) else pa.array(values)
    converted, kind = convert_to_stored(array)
    return StoredColumn(kind, str(array.type), converted, **options)


def plan_test_reader(*sides, **options):
    """Plan the reader of a column named `x`, from each side's values."""
    return plan_reader("x", [make_stored_column(values, **options) for values in sides])


def make_file_columns(*sides):
    """Return each side's values as a column of a text file, whose types cause no format note."""
    return [make_stored_column(values, from_text_file=True) for values in sides]


STRUCTS = [{"os": "ios", "version": i, "price": f"${i}.50", "city": "Oslo", "is_new": True} for i in range(10)]
MAPS = pa.array([{"common": 1, f"rare{i}": i} for i in range(10)], MAP_TYPE)
FINGERPRINT_CASES = {
    "numbers": make_file_columns([1.5], [2.5]),
    "single precision": make_file_columns(pa.array([1.5], pa.float32()), [2.5]),
    "half precision": make_file_columns(pa.array([1.5], pa.float16()), [2.5]),
    "dates as digits": make_file_columns([date(2024, 12, 31)], [20241231]),
    "dates as days": make_file_columns([date(2024, 12, 31)], [20088]),
    "text": make_file_columns(["a"], ["b"]),
    "null words": make_file_columns(["a", "NULL", "N/A", "?"], ["b", "NaN", "\\N"]),
    "accents": make_file_columns(["a"], [unicodedata.normalize("NFD", "ö")]),
    "prices in a table": [["$1.50"], ["$2.50"]],
    "prices in a file": make_file_columns(["$1.50"], ["$2.50"]),
    "decimal comma in train": make_file_columns(["$1,50"], ["$2.50"]),
    "decimal comma in test": make_file_columns(["$1.50"], ["$2,50"]),
    "percentages": make_file_columns([25], ["25%"]),
    "percentages as fractions": make_file_columns([0.25], ["25%"]),
    "month first": make_file_columns(["12/31/2024"], ["12/31/2024"]),
    "day first in test": make_file_columns(["12/31/2024"], ["31/12/2024"]),
    "durations": make_file_columns(["9:30 PM"], ["9:45 PM"]),
    "booleans": make_file_columns(["yes"], ["no"]),
    "struct": [STRUCTS, STRUCTS],
    "struct and JSON": make_file_columns(STRUCTS, list(map(json.dumps, STRUCTS))),
    "map": [MAPS, MAPS],
    "list of structs": [[[row] for row in STRUCTS]] * 2,
    "embedding": [[[0.5, 1.5]]] * 2,
    "wider embedding": [[[0.5, 1.5, 2.5]]] * 2,
    "blob": [[b"a"], [b"b"]],
    "nested and all null": [["a"], pa.array([None], pa.list_(pa.int64()))],
    "one side": [[1.5]],
}
"""Each side's values, for pairs of sides that are all read differently."""


def compute_fingerprints():
    """Return the fingerprint of each of `FINGERPRINT_CASES`."""
    return {name: plan_test_reader(*sides).compute_fingerprint() for name, sides in FINGERPRINT_CASES.items()}
