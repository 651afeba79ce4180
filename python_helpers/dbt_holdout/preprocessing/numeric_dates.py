"""Dates that one side stores as numbers, such as 20241231 or a Unix time."""

from enum import StrEnum, auto

import numpy as np
import pyarrow as pa

from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.preprocessing.parsers import DateParser

MAX_MEDIAN_GAP_SECONDS = 10 * 365 * SECONDS_PER_DAY
"""Numbers are dates only if they decode to this near the other side's. Two encodings' results are decades apart."""
SPREADSHEET_EPOCH_SECONDS = -25_569 * SECONDS_PER_DAY
"""Day 0 of a spreadsheet is 1899-12-30."""


class DateEncoding(StrEnum):
    """A way to store a date as a number."""

    DIGITS = auto()
    """Such as 20241231."""
    SPREADSHEET_DAYS = auto()
    UNIX_DAYS = auto()
    UNIX_SECONDS = auto()
    UNIX_MILLISECONDS = auto()
    UNIX_MICROSECONDS = auto()
    UNIX_NANOSECONDS = auto()


SECONDS_PER_UNIT = {
    DateEncoding.SPREADSHEET_DAYS: SECONDS_PER_DAY,
    DateEncoding.UNIX_DAYS: SECONDS_PER_DAY,
    DateEncoding.UNIX_SECONDS: 1,
    DateEncoding.UNIX_MILLISECONDS: 1e-3,
    DateEncoding.UNIX_MICROSECONDS: 1e-6,
    DateEncoding.UNIX_NANOSECONDS: 1e-9,
}


def decode_dates(numbers: np.ndarray, encoding: DateEncoding) -> np.ndarray:
    """Convert `numbers` in `encoding` to seconds since 1970."""
    if encoding is DateEncoding.DIGITS:
        distinct_numbers, inverse = np.unique(numbers, return_inverse=True)
        return DateParser().parse(pa.array(distinct_numbers).cast(pa.string()))[inverse]
    epoch = SPREADSHEET_EPOCH_SECONDS if encoding is DateEncoding.SPREADSHEET_DAYS else 0.0
    return numbers * SECONDS_PER_UNIT[encoding] + epoch


def choose_date_encoding(numbers: np.ndarray, dates: np.ndarray) -> DateEncoding | None:
    """Return the encoding that puts the median of `numbers` nearest to that of `dates`, or None if none is near."""
    numbers = numbers[np.isfinite(numbers)]
    dates = dates[np.isfinite(dates)]
    if not len(numbers) or not len(dates):
        return None
    # An interpolated median of digits such as 20241231 might not be a valid date.
    median_number = np.quantile(numbers, [0.5], method="lower")
    decoded = np.concatenate([decode_dates(median_number, encoding) for encoding in DateEncoding])
    gaps = np.nan_to_num(np.abs(decoded - np.median(dates)), nan=np.inf)
    if gaps.min() > MAX_MEDIAN_GAP_SECONDS:
        return None
    return list(DateEncoding)[int(gaps.argmin())]
