"""Divides time into periods, as ranges of days in UTC."""

from calendar import monthrange
from datetime import date, timedelta

import numpy as np

from dbt_holdout.core.dates import SECONDS_PER_DAY

EPOCH = date(1970, 1, 1)
DAYS_PER_WEEK = 7
MONTHS_PER_YEAR = 12
MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
MAX_DAYS_PER_PERIOD = {"day": 1, "week": DAYS_PER_WEEK, "month": 31, "quarter": 92, "year": 366}
MIN_PERIOD_ROWS = 50
"""A smaller period is not compared."""
MAX_UTC_OFFSET_SECONDS = 14 * 3600
"""A local time that is stored with no zone can be this far ahead of UTC."""


def compute_start_days(days: np.ndarray, every: str) -> np.ndarray:
    """Return the first day of each day's period. Days are integers that count from 1970, and weeks start on Monday."""
    if every in MONTHS_PER_PERIOD:
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        start_months = months - months % MONTHS_PER_PERIOD[every]
        return start_months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    if every == "week":
        return days - (days + EPOCH.weekday()) % DAYS_PER_WEEK
    return days


def compute_end_day(start_day: int, every: str) -> int:
    """Return the first day of the period after the one that starts on `start_day`."""
    return int(compute_start_days(np.array([start_day + MAX_DAYS_PER_PERIOD[every]]), every)[0])


def convert_to_date(day: int | None) -> date | None:
    """Convert days since 1970 to a date."""
    return None if day is None else EPOCH + timedelta(day)


def shift_months(day: int, month_count: int) -> int:
    """Return the same day of the month, `month_count` months later. A month's last day maps to the last day."""
    origin = EPOCH + timedelta(day)
    year, month_index = divmod(origin.year * MONTHS_PER_YEAR + origin.month - 1 + month_count, MONTHS_PER_YEAR)
    last_day = monthrange(year, month_index + 1)[1]
    is_month_end = (origin + timedelta(1)).day == 1
    return (date(year, month_index + 1, last_day if is_month_end else min(origin.day, last_day)) - EPOCH).days


def shift_years_by_weekday(day: int, year_count: int, *, from_month_end: bool) -> int:
    """Return the same weekday of the month `year_count` years later, such as the first Monday or the last Monday."""
    origin = EPOCH + timedelta(day)
    if from_month_end:
        week_offset = 1 - DAYS_PER_WEEK + (monthrange(origin.year, origin.month)[1] - origin.day) % DAYS_PER_WEEK
    else:
        week_offset = -((origin.day - 1) % DAYS_PER_WEEK)
    week_start = shift_months(day, MONTHS_PER_YEAR * year_count) + week_offset
    return week_start + (day - week_start) % DAYS_PER_WEEK


def compute_current_start_day(now: float, every: str) -> int:
    """Return the first day of the period that contains `now`, which is in seconds."""
    return int(compute_start_days(np.array([int(now // SECONDS_PER_DAY)]), every)[0])


def compute_first_future_day(now: float) -> int:
    """Return the first day that has not begun in any time zone."""
    return int((now + MAX_UTC_OFFSET_SECONDS) // SECONDS_PER_DAY) + 1
