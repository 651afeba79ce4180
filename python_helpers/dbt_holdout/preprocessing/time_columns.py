"""Detects a time column whose values in one side follow those in the other, as after a split by time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dates import SECONDS_PER_DAY

SECONDS_PER_YEAR = 31_556_952
YEARS_PER_DAY = SECONDS_PER_DAY / SECONDS_PER_YEAR
MAX_GAP_YEARS = 10
"""Sides that are further apart are two populations, not two periods."""
MAX_SNAPSHOT_GAP_YEARS = 3
"""A gap of up to this much is plausible however short the sides are."""
MAX_BATCH_GAP_YEARS = 1.1
"""A single day that lies further from a run of dates is more likely a load date that overwrote them."""
MAX_HISTORY_YEARS = 30
"""A single day opposite dates that span more than this overwrote them, and is not the next batch."""
MAX_SNAPSHOT_INTERVALS = 2.1
"""A single day is the next snapshot if it follows within this many intervals, which allows one to be skipped."""
RANGE_QUANTILES = (0.005, 0.995)
"""A side's range leaves out its outliers."""
MAX_TIED_PAIR_SHARE = 0.1
"""The sides may share the time of the cut, if less than this share of the pairs of their rows is out of order."""

TIME_NAME = re.compile(r"(?i)date|time|year|month|day|period|epoch|stamp|(^|_)(at|on|ts|dt|yr|ds)$")
"""This can be permissive, because the values must be plausible times too."""
BIRTH_NAME = re.compile(r"(?i)birth|(^|[^a-z])(born|dob)($|[^a-z])")
"""A date of birth describes its row, even if it separates the sides."""


@dataclass(frozen=True)
class TimeScale:
    """A way to store a time as a number, with the range of its plausible values."""

    minimum: float
    maximum: float
    units_per_year: float


UNIX_SECONDS_RANGE = (6e8, 4.1e9)
"""From 1989 to 2099."""
TIME_SCALES = (
    TimeScale(1900, 2100, 1),
    TimeScale(1900_01, 2100_12, 100),
    TimeScale(1900_01_01, 2100_12_31, 10_000),
    *(
        TimeScale(UNIX_SECONDS_RANGE[0] * per_second, UNIX_SECONDS_RANGE[1] * per_second, SECONDS_PER_YEAR * per_second)
        for per_second in (1, 1e3, 1e6, 1e9)
    ),
)


def find_units_per_year(column: Column, values_by_side: Sequence[np.ndarray]) -> float | None:
    """Return how many of a numeric column's units make a year, or None if it cannot hold the time of its rows."""
    if BIRTH_NAME.search(column.name):
        return None
    if column.kind is ColumnKind.TIMESTAMP:
        return SECONDS_PER_YEAR
    if not TIME_NAME.search(column.name):
        return None
    minimum = min(values.min() for values in values_by_side)
    maximum = max(values.max() for values in values_by_side)
    for scale in TIME_SCALES:
        if scale.minimum <= minimum and maximum <= scale.maximum:
            return scale.units_per_year
    return None


def are_consecutive_periods(train_years: np.ndarray, test_years: np.ndarray) -> bool:
    """Return whether either side's times, in years, start plausibly soon after the other's end."""
    for earlier, later in ((train_years, test_years), (test_years, train_years)):
        earlier_start, earlier_end = np.quantile(earlier, RANGE_QUANTILES, method="lower")
        later_start, later_end = np.quantile(later, RANGE_QUANTILES, method="higher")
        if earlier_end > later_start:
            continue
        tied_pair_share = np.mean(earlier >= later_start) * np.mean(later <= earlier_end)
        if tied_pair_share < MAX_TIED_PAIR_SHARE:
            max_gap = _compute_max_gap(earlier.clip(earlier_start, earlier_end), later.clip(later_start, later_end))
            return bool(later_start - earlier_end <= max_gap)
    return False


def _compute_max_gap(earlier: np.ndarray, later: np.ndarray) -> float:
    """Return the longest plausible gap between two consecutive periods, in years."""
    shorter, longer = sorted((earlier, later), key=np.ptp)
    shorter_span = np.ptp(shorter)
    longer_span = np.ptp(longer)
    has_one_single_day = shorter_span <= YEARS_PER_DAY < longer_span
    if not has_one_single_day:
        return np.clip(shorter_span + longer_span, MAX_SNAPSHOT_GAP_YEARS, MAX_GAP_YEARS)
    if longer_span > MAX_HISTORY_YEARS:
        return -np.inf
    # A single day is a batch if it follows closely, or a snapshot if the other side's dates lie as far apart.
    longest_interval = np.diff(np.sort(longer)).max()
    return np.clip(MAX_SNAPSHOT_INTERVALS * longest_interval, MAX_BATCH_GAP_YEARS, MAX_GAP_YEARS)
