"""Detects the columns that identify or date a row rather than describe it.

Only clear cases count, because a column that is set aside by mistake could hide drift.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind, hash_rows
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.dates import is_placeholder_date
from dbt_holdout.preprocessing import text
from dbt_holdout.preprocessing.time_columns import are_consecutive_periods, find_units_per_year

IDENTIFIER_COLUMN_KINDS = (ColumnKind.NUMBER, ColumnKind.TIMESTAMP, ColumnKind.TEXT)
MIN_ROWS = 10
"""Fewer values could all be distinct by chance."""
MAX_REPEAT_SHARE = 0.01
"""This share of an identifier's values may repeat within their side, because real keys have a few duplicates."""
MIN_EXPECTED_COLLISIONS = 8
"""Integers are serial numbers only if random ones in the same range would collide at least this often."""
MAX_COLLISION_RATIO = 0.05
"""Serial numbers have at most this share of the collisions that random integers would have."""
MAX_GCD_OPERAND = 2**62
"""Larger values would overflow a 64-bit integer."""
MIN_DISTINGUISHED_SHARE = 0.9
"""Duplicates are real copies only if the other columns alone distinguish more than this share of the distinct rows."""
MAX_ROWS_PER_VALUE = 10
"""`may_be_identifier` rules out a column whose values repeat more often than this in train, on average."""
MAX_SEARCHED_LABELS = 20_000
"""Each side's labels are searched for ids in at most this many rows."""
MAJORITY_SHARE = 0.5
MAX_EXACT_DIGITS = 15
"""A double holds every integer with this many digits."""

ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uid|uuid|key|pk|serial|index|idx|seq|no|nr))\W*$|[a-z](Id|ID|Key|No)$")
TIME_WORDS = {"date", "time", "timestamp", "year", "quarter", "month", "week", "day", "period", "snapshot", "dt", "ds"}
LONG_RANDOM_TOKEN = r"[0-9a-fA-F]{12}|[[:alnum:]]{4}\d[[:alpha:]][[:alnum:]]{4}|\d[[:alpha:]][[:alnum:]]{8}"
PREFIXED_NUMBER = r"(?:[\pL/#=]|\pL[-_])\d"
"""A number that is attached to a prefix, as in `A7`, `#7` or `order-7`. One that stands alone may be a measurement."""
DESCRIPTIVE_TEXT = r"[/@]|\s.*\s"
"""A path, an e-mail address or several words, which may hold more than an id."""
INTEGER_PATTERNS = (
    r"^\D*(?P<first>\d+)(?:$|[^\d.]|\.\D)",
    r"^\D*\d+\D*[^\d.](?P<second>\d+)",
    r"(?:[^\d.]|\D\.)(?P<last>\d+)\D*$",
)


def find_identifiers(columns: Sequence[Column], is_test: np.ndarray) -> dict[str, IdentifierKind]:
    """Find the columns that identify or date their rows.

    Parameters
    ----------
    columns
        The features, with both sides' rows.
    is_test
        Whether each row is in test.

    Returns
    -------
    dict
        The kind of each identifier, by its name.
    """
    is_first_copy = ~pd.Series(_hash_rows_by_side(columns, is_test)).duplicated().to_numpy()
    identifiers = {}
    for column in columns:
        kind = _classify_column(column, is_test)
        if kind is None and not is_first_copy.all():
            kind = _classify_without_copies(column, columns, is_test, is_first_copy)
        if kind is not None:
            identifiers[column.name] = kind
    return identifiers


def may_be_identifier(column: Column) -> bool:
    """Return whether `find_identifiers` could set a column aside, judging by train alone.

    Parameters
    ----------
    column
        Train's rows of a feature.

    Returns
    -------
    bool
        True for a possible time, and for text or integers with at most `MAX_ROWS_PER_VALUE` rows for each value. A
        column that repeats more is set aside only if train's rows are whole copies of each other that often, or if
        test has about 90 times as many rows and hardly repeats.
    """
    if column.kind not in IDENTIFIER_COLUMN_KINDS:
        return False
    values = column.values.compress(_has_real_value(column))
    if not len(values):
        return False
    if column.kind is not ColumnKind.TEXT and find_units_per_year(column, [values]) is not None:
        return True
    may_be_unique = column.kind is ColumnKind.TEXT or (column.kind is ColumnKind.NUMBER and _are_integers(values))
    return may_be_unique and len(values) <= MAX_ROWS_PER_VALUE * len(pd.unique(values))


def is_time_name(name: str) -> bool:
    """Return whether a whole word of a column's `name` denotes a time, as in `order_month` or `OrderMonth`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return any(word.lower() in TIME_WORDS for word in words)


def _hash_rows_by_side(columns: Sequence[Column], is_test: np.ndarray) -> np.ndarray:
    """Hash each row together with its side."""
    return hash_rows(columns, len(is_test)) + is_test


def _has_real_value(column: Column) -> np.ndarray:
    """Return which rows hold neither null nor a placeholder date."""
    if column.kind is ColumnKind.TIMESTAMP:
        return ~column.is_null & ~is_placeholder_date(column.values)
    return ~column.is_null


def _classify_without_copies(
    column: Column, columns: Sequence[Column], is_test: np.ndarray, is_first_copy: np.ndarray
) -> IdentifierKind | None:
    """Classify `column` on the distinct rows only, because a copied row repeats its id."""
    kind = _classify_column(column.take(is_first_copy), is_test[is_first_copy])
    if kind is None:
        return None
    # If the other columns distinguish few rows, dropping the duplicates makes any column unique.
    other_columns = [other for other in columns if other is not column]
    distinguished_count = len(pd.unique(_hash_rows_by_side(other_columns, is_test)))
    return kind if distinguished_count > MIN_DISTINGUISHED_SHARE * is_first_copy.sum() else None


def _classify_column(column: Column, is_test: np.ndarray) -> IdentifierKind | None:
    """Return the kind of identifier that `column` is, or None if it is an ordinary feature."""
    if column.kind not in IDENTIFIER_COLUMN_KINDS:
        return None
    has_value = _has_real_value(column)
    train_values = column.values.compress(has_value & ~is_test)
    test_values = column.values.compress(has_value & is_test)
    if not len(train_values) or not len(test_values):
        return None
    values_by_side = [train_values, test_values]
    if column.kind is ColumnKind.TEXT:
        return _classify_unique_text(column, values_by_side) if _are_unique(values_by_side) else None

    units_per_year = find_units_per_year(column, values_by_side)
    if units_per_year and are_consecutive_periods(train_values / units_per_year, test_values / units_per_year):
        return IdentifierKind.DIVIDING_TIME
    is_integer = column.kind is ColumnKind.NUMBER and all(map(_are_integers, values_by_side))
    if is_integer and _are_unique(values_by_side) and (ID_NAME.search(column.name) or _are_serial(values_by_side)):
        return IdentifierKind.SERIAL_NUMBER
    return None


def _classify_unique_text(column: Column, indices_by_side: Sequence[np.ndarray]) -> IdentifierKind | None:
    """Classify text that does not repeat. It is an identifier only if it holds an id, which a review does not."""
    samples = [
        text.compact(Column(column.name, ColumnKind.TEXT, indices[:MAX_SEARCHED_LABELS], column.labels))
        for indices in indices_by_side
    ]
    labels_by_side = [text.truncate_middle(sample.labels) for sample in samples]
    has_id = (
        ID_NAME.search(column.name)
        or _match_majority(labels_by_side, LONG_RANDOM_TOKEN)
        or _contain_serial_number(labels_by_side)
    )
    if not has_id:
        return None
    if all(map(_has_one_template, samples)) and not _match_majority(labels_by_side, DESCRIPTIVE_TEXT):
        return IdentifierKind.UNIQUE_LABEL
    return IdentifierKind.NUMBERED_TEXT


def _are_integers(values: np.ndarray) -> bool:
    """Return whether all `values` are finite integers."""
    return bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def _count_repeats(values_by_side: Sequence[np.ndarray]) -> int:
    """Count the values that repeat an earlier value of the same side."""
    return sum(int(np.count_nonzero(np.diff(np.sort(values)) == 0)) for values in values_by_side)


def _are_unique(values_by_side: Sequence[np.ndarray]) -> bool:
    """Return whether there are enough values on both sides, and at most `MAX_REPEAT_SHARE` of them repeat."""
    row_counts = [len(values) for values in values_by_side]
    if sum(row_counts) < MIN_ROWS or not all(row_counts):
        return False
    return _count_repeats(values_by_side) <= MAX_REPEAT_SHARE * sum(row_counts)


def _are_serial(integers_by_side: Sequence[np.ndarray]) -> bool:
    """Return whether integers are so dense that random ones would often collide, and yet they hardly do."""
    expected_collisions = 0.0
    for integers in integers_by_side:
        offsets = (integers - integers.min()).clip(max=MAX_GCD_OPERAND).astype(np.int64)
        step = max(np.gcd.reduce(offsets), 1)
        possible_value_count = np.ptp(integers) / step + 1
        pair_count = len(integers) * (len(integers) - 1) / 2
        expected_collisions += pair_count / possible_value_count
    if expected_collisions < MIN_EXPECTED_COLLISIONS:
        return False
    return _count_repeats(integers_by_side) <= MAX_COLLISION_RATIO * expected_collisions


def _has_one_template(column: Column) -> bool:
    """Return whether nearly all rows have the same text once their ids are masked."""
    template_counts = np.bincount(text.mask_ids(column).values)
    return template_counts.max() >= (1 - MAX_REPEAT_SHARE) * len(column)


def _match_majority(labels_by_side: Sequence[pa.Array], pattern: str) -> bool:
    """Return whether most labels of either side match `pattern`."""
    return any(text.match_pattern(labels, pattern).mean() > MAJORITY_SHARE for labels in labels_by_side)


def _contain_serial_number(labels_by_side: Sequence[pa.Array]) -> bool:
    """Return whether the first, the second or the last integer in most labels is an id."""
    label_count = sum(map(len, labels_by_side))
    for pattern in INTEGER_PATTERNS:
        integers_by_side = [_extract_integers(labels, pattern) for labels in labels_by_side]
        is_common = sum(map(len, integers_by_side)) > MAJORITY_SHARE * label_count
        if not is_common or not _are_unique(integers_by_side):
            continue
        if _match_majority(labels_by_side, PREFIXED_NUMBER) or _are_serial(integers_by_side):
            return True
    return False


def _extract_integers(labels: pa.Array, pattern: str) -> np.ndarray:
    """Return the last `MAX_EXACT_DIGITS` digits of the integer that `pattern` captures, for each label that matches."""
    digits = text.extract_group(labels, pattern).drop_null()
    return pc.utf8_slice_codeunits(digits, -MAX_EXACT_DIGITS).cast(pa.float64()).to_numpy()
