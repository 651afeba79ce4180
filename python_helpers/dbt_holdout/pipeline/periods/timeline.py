"""Arranges one side's row counts by period, with the share of each period that the side covers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.pipeline.periods.calendar import DAYS_PER_WEEK, compute_end_day, compute_start_days

PROFILE_DAYS = 52 * DAYS_PER_WEEK
"""This many recent days show how the rows divide among the weekdays, and at what time a day's rows start and end."""
PROFILE_PERIODS = 12
"""This many recent periods show how a period's rows divide among its days."""
MAX_ARRIVAL_GAPS = 5
"""A day's rows may start or end this many mean gaps between rows away from the usual time. Chance exceeds it in 1%."""


@dataclass(frozen=True)
class Timeline:
    """Consecutive periods of one side.

    Attributes
    ----------
    lengths
        The number of days in each period.
    coverage
        The share of each period's usual rows that falls on the days between the side's first row and its last.
    """

    start_days: np.ndarray
    lengths: np.ndarray
    row_counts: np.ndarray
    coverage: np.ndarray

    def extend(self, end_day: int, every: str) -> Timeline:
        """Return the timeline with empty periods up to `end_day`, which is the first day of a period."""
        added_days = np.arange(self.start_days[-1] + self.lengths[-1], end_day)
        start_days, lengths = np.unique(compute_start_days(added_days, every), return_counts=True)
        return Timeline(
            np.r_[self.start_days, start_days],
            np.r_[self.lengths, lengths],
            np.r_[self.row_counts, np.zeros(len(start_days))],
            np.r_[self.coverage, np.ones(len(start_days))],
        )


def sum_by_day(day_counts: pd.DataFrame) -> pd.DataFrame:
    """Return `row_count`, `first_time` and `last_time` for every day from the first dated row to the last."""
    dated = day_counts.dropna(subset="day").astype({"day": np.int64})
    days = dated.groupby("day").agg({"row_count": "sum", "first_time": "min", "last_time": "max"})
    if days.empty:
        return days
    return days.reindex(range(days.index[0], days.index[-1] + 1)).fillna({"row_count": 0})


def compute_weekday_weights(days: pd.DataFrame) -> np.ndarray:
    """Return the mean row count of each weekday, indexed by the day modulo 7. An unseen weekday has none."""
    row_counts = days["row_count"].tail(PROFILE_DAYS)
    means = row_counts.groupby(row_counts.index % DAYS_PER_WEEK).mean()
    return means.reindex(range(DAYS_PER_WEEK), fill_value=0).to_numpy(float)


def build_timeline(days: pd.DataFrame, profile: pd.DataFrame, every: str) -> Timeline:
    """Sum `days` by period.

    Parameters
    ----------
    days, profile
        From `sum_by_day`: the side, and the days that show when rows usually arrive.
    every
        The length of a period.
    """
    first_day, last_day = _find_whole_days(days, profile)
    start_days, period_indices = np.unique(compute_start_days(days.index.to_numpy(), every), return_inverse=True)
    lengths = np.diff(np.r_[start_days, compute_end_day(start_days[-1], every)])
    row_counts = np.bincount(period_indices, days["row_count"])

    coverage = np.ones(len(start_days))
    for index in {0, len(start_days) - 1}:
        period_days = start_days[index] + np.arange(lengths[index])
        is_covered = (period_days >= first_day) & (period_days <= last_day)
        if not is_covered.all():
            coverage[index] = _measure_coverage(period_days, is_covered, profile, every)
    return Timeline(start_days, lengths, row_counts, coverage)


def _find_whole_days(days: pd.DataFrame, profile: pd.DataFrame) -> tuple[int, int]:
    """Return the side's first and last day, without one whose rows start late or end early in the day."""
    recent = profile.tail(PROFILE_DAYS).dropna()
    usual_start = (recent["first_time"] % SECONDS_PER_DAY).median()
    usual_end = (recent["last_time"] % SECONDS_PER_DAY).median()
    first, last = days.iloc[0], days.iloc[-1]
    start_delay = first["first_time"] % SECONDS_PER_DAY - usual_start
    end_advance = usual_end - last["last_time"] % SECONDS_PER_DAY
    starts_late = start_delay > MAX_ARRIVAL_GAPS * (first["last_time"] - first["first_time"]) / first["row_count"]
    ends_early = end_advance > MAX_ARRIVAL_GAPS * (last["last_time"] - last["first_time"]) / last["row_count"]
    return days.index[0] + int(starts_late), days.index[-1] - int(ends_early)


def _measure_coverage(period_days: np.ndarray, is_covered: np.ndarray, profile: pd.DataFrame, every: str) -> float:
    """Return the share of a period's rows that is due on the covered days: the lesser, by weekday or offset."""
    weights = compute_weekday_weights(profile)[period_days % DAYS_PER_WEEK]
    if not is_covered.any() or not weights.any():
        return 0.0
    weekday_share = weights[is_covered].sum() / weights.sum()

    start_days = compute_start_days(profile.index.to_numpy(), every)
    covered_offsets = np.flatnonzero(is_covered)
    is_inside = np.isin(profile.index - start_days, covered_offsets)
    totals = profile["row_count"].groupby(start_days).sum()
    offset_shares = ((profile["row_count"] * is_inside).groupby(start_days).sum() / totals).dropna()
    # The profile's own last period may be partial.
    offset_shares = offset_shares.iloc[-PROFILE_PERIODS - 1 : -1]
    return float(weekday_share if offset_shares.empty else min(weekday_share, offset_shares.median()))
