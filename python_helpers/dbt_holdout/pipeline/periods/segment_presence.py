"""Finds the values of `by` that have stopped appearing, whether or not they are segments of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.pipeline.periods.calendar import DAYS_PER_WEEK
from dbt_holdout.sources.periods import OTHER_SEGMENT

DAYS_PER_YEAR = 52 * DAYS_PER_WEEK
"""Whole weeks, so that a day is compared with its own weekday."""
SEASON_TOLERANCE_DAYS = 14
"""A season may start or end this much earlier or later than in another year."""
FALSE_ALARM_RATE = 1e-4
"""For each period, over all values together."""
MAX_RESIDUAL_SHARE = 0.05
"""A value is absent on a day if it has at most this share of its usual rows, so that stray rows hide nothing."""
RECENT_DAY_COUNT = 90
"""A value's usual share is that of this many days with rows, before its absence."""
GAP_MARGIN = 1.5
"""An absence must be this many times as long as train's second longest. The longest may be an incident."""


@dataclass(frozen=True)
class Absence:
    """A value of `by` that has almost no rows in one period."""

    segment: str
    start_day: int | None
    """That of the period, or None if the comparison has no `time`."""
    row_count: int
    expected_count: float
    """Since its absence began, as is `row_count`."""


def find_undated_absences(train_counts: pd.DataFrame, test_counts: pd.DataFrame) -> Iterator[Absence]:
    """Yield the values that train has and test lacks. The frames come from `fetch_day_counts`."""
    train, test = (counts.groupby("value")["row_count"].sum() for counts in (train_counts, test_counts))
    for segment, train_count in train.drop(OTHER_SEGMENT, errors="ignore").items():
        row_count = int(test.get(segment, 0))
        expected_count = train_count / train.sum() * test.sum()
        if _is_absent(row_count, expected_count, train_count, len(train)):
            yield Absence(str(segment), None, row_count, expected_count)


def find_absences(
    train_counts: pd.DataFrame, test_counts: pd.DataFrame, periods: Sequence[tuple[int, int]]
) -> Iterator[Absence]:
    """Yield each value's absences in `periods`, which are pairs of a start day and an end day, in time order."""
    train, test = _tabulate(train_counts), _tabulate(test_counts)
    if train.empty or test.empty:
        return
    table = pd.concat([train, test]).fillna(0)
    totals = table.sum(axis="columns").to_numpy()
    # Days on which the whole feed has no rows are not in the table, and say nothing about one value.
    ranges = len(train) + np.searchsorted(test.index, np.reshape(periods, (-1, 2)))
    for segment in train.columns.drop(OTHER_SEGMENT, errors="ignore"):
        series = _Presence.from_counts(table.index.to_numpy(), table[segment].to_numpy(), totals, len(train))
        for (start_day, _), (first, end) in zip(periods, ranges, strict=True):
            if counts := series.measure_absence(first, end, len(train.columns)):
                yield Absence(segment, start_day, *counts)


@dataclass(frozen=True)
class _Presence:
    """One value's rows on each day that has any rows: train's days, and then test's."""

    days: np.ndarray
    row_counts: np.ndarray
    totals: np.ndarray
    train_day_count: int
    last_seen: np.ndarray
    """For each day, the index of the latest day up to it on which the value is present, or -1."""
    usual_gap: int

    @classmethod
    def from_counts(cls, days: np.ndarray, counts: np.ndarray, totals: np.ndarray, train_day_count: int) -> _Presence:
        """Find the days on which the value is present, and the gaps between those of train."""
        share = counts[:train_day_count].sum() / totals[:train_day_count].sum()
        is_present = counts > MAX_RESIDUAL_SHARE * share * totals
        last_seen = np.maximum.accumulate(np.where(is_present, np.arange(len(days)), -1))
        gaps = np.diff(np.flatnonzero(is_present[:train_day_count])) - 1
        usual_gap = int(np.sort(gaps)[-2:][0]) if len(gaps) else 0
        return cls(days, counts, totals, train_day_count, last_seen, usual_gap)

    def measure_absence(self, first: int, end: int, value_count: int) -> tuple[int, float] | None:
        """Return the actual and the expected rows of an unusual absence that spans the days `first` to `end`."""
        start = self.last_seen[end - 1] + 1
        max_gap = GAP_MARGIN * self.usual_gap
        if first == end or start > first or end - start <= max_gap or self._is_seasonal(first, end):
            return None
        recent = slice(max(start - RECENT_DAY_COUNT, 0), start)
        recent_count = self.row_counts[recent].sum()
        share = recent_count / self.totals[recent].sum()
        # A value that train itself had already lost is no news.
        train_expected_count = share * self.totals[start : self.train_day_count].sum()
        if self.train_day_count - start > max_gap and _is_absent(0, train_expected_count, recent_count, 1):
            return None
        row_count, expected_count = int(self.row_counts[start:end].sum()), share * self.totals[start:end].sum()
        return (row_count, expected_count) if _is_absent(row_count, expected_count, recent_count, value_count) else None

    def _is_seasonal(self, first: int, end: int) -> bool:
        """Return whether train lacks the value at the same time of an earlier year."""
        train_days = self.days[: self.train_day_count]
        year_count = -((train_days[-1] - self.days[end - 1]) // DAYS_PER_YEAR)
        window = self.days[[first, end - 1]] - max(year_count, 1) * DAYS_PER_YEAR
        earlier = np.arange(*np.searchsorted(train_days, window + np.array([-1, 1]) * SEASON_TOLERANCE_DAYS))
        if not len(earlier):
            return False
        # The earlier absence must be about as long, or a sparse value's every gap would pass for a season.
        is_as_long = GAP_MARGIN * (earlier - self.last_seen[earlier]).max() >= end - 1 - self.last_seen[end - 1]
        # The length of an absence with which train starts is unknown.
        opens_train = (self.last_seen[earlier] < 0) & (earlier > GAP_MARGIN * self.usual_gap)
        return bool(is_as_long or opens_train.any())


def _tabulate(day_counts: pd.DataFrame) -> pd.DataFrame:
    """Return the row counts with a row for each day that has any, and a column for each value."""
    return day_counts.groupby(["day", "value"])["row_count"].sum().unstack(fill_value=0)


def _is_absent(row_count: int, expected_count: float, reference_count: float, value_count: int) -> bool:
    """Return whether `row_count` is almost none of `expected_count`, which is estimated from `reference_count` rows."""
    if not expected_count or row_count > MAX_RESIDUAL_SHARE * expected_count:
        return False
    # The probability that all of the value's rows fall on the reference side, if its share has not changed.
    log_p_value = -reference_count * np.log1p(expected_count / reference_count)
    return bool(log_p_value < np.log(FALSE_ALARM_RATE / value_count))
