"""Time units, and the dates that databases and spreadsheets store in place of null."""

import numpy as np

SECONDS_PER_DAY = 86_400
"""Every time is held in seconds, and every timestamp counts them from 1970 in UTC."""
PLACEHOLDER_DAYS = np.array(
    # The first day of SQL Server's datetime, the zero days of spreadsheets, and the Unix epoch. Each also appears as
    # the previous day, after a conversion between time zones.
    ["1752-12-31", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1969-12-31", "1970-01-01"],
    "datetime64[D]",
).astype(np.int64)
FIRST_REAL_DAY, LAST_REAL_DAY = np.array(["1000-01-02", "2099-12-30"], "datetime64[D]").astype(np.int64).tolist()
"""Dates outside this range, such as 0001-01-01 and 9999-12-31, are always placeholders."""
MAX_GAP_DAYS = 366
"""A series with another date this close to one of `PLACEHOLDER_DAYS` really passes through that day."""
MAX_OUTLIER_GAP_DAYS = 25 * 365
"""Any day before 1970 that is further than this from all the others, such as 1800-01-01, is a placeholder too."""


def is_placeholder_date(seconds: np.ndarray) -> np.ndarray:
    """Return which timestamps may stand for null, judging each by itself."""
    days = np.floor(seconds / SECONDS_PER_DAY)
    return np.isin(days, PLACEHOLDER_DAYS) | (days < FIRST_REAL_DAY) | (days > LAST_REAL_DAY)


def find_placeholder_days(days: np.ndarray) -> np.ndarray:
    """Return those of a series' `days` that stand for null, judging each by its distance from the others.

    Parameters
    ----------
    days
        Days since 1970, as floats. They may repeat or be NaN.
    """
    days = np.unique(days[~np.isnan(days)])
    is_suspect = is_placeholder_date(days * SECONDS_PER_DAY)
    is_out_of_range = (days < FIRST_REAL_DAY) | (days > LAST_REAL_DAY)
    ordinary_days = np.r_[-np.inf, days[~is_suspect], np.inf]

    in_range_days = days[~is_out_of_range]
    previous_days = ordinary_days[np.searchsorted(ordinary_days, in_range_days, side="left") - 1]
    next_days = ordinary_days[np.searchsorted(ordinary_days, in_range_days, side="right")]
    gaps = np.minimum(in_range_days - previous_days, next_days - in_range_days)
    is_isolated_suspect = is_suspect[~is_out_of_range] & (gaps > MAX_GAP_DAYS)
    is_old_outlier = (in_range_days < 0) & (gaps > MAX_OUTLIER_GAP_DAYS) & np.isfinite(gaps)
    return np.r_[days[is_out_of_range], in_range_days[is_isolated_suspect | is_old_outlier]]
