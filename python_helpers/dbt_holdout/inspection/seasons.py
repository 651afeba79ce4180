"""Places periods in the calendar, and finds the calendar positions at which a column regularly differs."""

from calendar import SATURDAY, monthrange
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

DAYS_PER_WEEK = 7
DAYS_PER_YEAR = 365.25
MONTHS_PER_QUARTER = 3
MONTH_END_DAYS = 5
"""This many days are also counted from the end of their month."""
ANNIVERSARY_TOLERANCE_DAYS = 7
"""A holiday that is tied to a weekday moves by up to this much from year to year."""
MAD_TO_STANDARD_DEVIATION = 1.4826
"""For a normal distribution."""
MIN_SEASON_PERIODS = 2
MAX_SEASON_SHARE = 0.5
"""A calendar position with this share of the periods or more is the ordinary case."""
MIN_SEASON_Z = 5
"""In standard errors. It allows for the search over calendar positions and shares."""
MAX_SEASON_P_VALUE = 0.001
"""Of the deviating periods falling on one calendar position by chance."""
MAX_EXACT_SEASON_P_VALUE = 0.005
"""The same if no other period deviates. Two first days among two months of days then suffice."""
MIN_DEVIATING_SHARE = 0.75
"""Of a season's periods. An incident that happens to cover a few of them is no season."""


@dataclass(frozen=True)
class Season:
    """Periods that share a calendar position, such as a weekday, and that differ from the rest in the same way."""

    labels: frozenset[str]
    """Several, if the periods cannot tell them apart."""
    is_member: np.ndarray
    """For each period."""


@cache
def list_calendar_labels(days: range) -> frozenset[str]:
    """Return the positions in the week, the month and the quarter of any of `days`, which count from 1970."""
    return frozenset(label for day in days for label in _iterate_day_labels(day))


def is_same_time_of_year(start_day: int, other_start_days: np.ndarray) -> np.ndarray:
    """Return which of `other_start_days` are close to `start_day` in the year, in the same year or in another."""
    remainders = (other_start_days - start_day) % DAYS_PER_YEAR
    return np.minimum(remainders, DAYS_PER_YEAR - remainders) <= ANNIVERSARY_TOLERANCE_DAYS


@dataclass(frozen=True)
class CalendarIndex:
    """The calendar positions of train's periods."""

    labels: np.ndarray
    membership: np.ndarray
    """By label and period."""

    @classmethod
    def from_days(cls, period_days: Sequence[range]) -> CalendarIndex:
        """Index periods that have the days `period_days`."""
        period_labels = [list_calendar_labels(days) for days in period_days]
        labels = sorted(frozenset().union(*period_labels))
        membership = np.array([[label in own_labels for own_labels in period_labels] for label in labels])
        return cls(np.array(labels), membership)

    def find_season(self, statistics: np.ndarray, noise: np.ndarray, is_searched: np.ndarray) -> Season | None:
        """Find the calendar position at which one column deviates most surely.

        Parameters
        ----------
        statistics
            The column's transformed shares, by period and share.
        noise
            The standard error of each period's statistics.
        is_searched
            The periods to consider.
        """
        membership = self.membership[:, is_searched]
        deviations = statistics[is_searched] - np.median(statistics[is_searched], axis=0)
        spread = MAD_TO_STANDARD_DEVIATION * np.median(np.abs(deviations), axis=0)
        scores = deviations / np.maximum(spread, noise[is_searched, None])
        sizes = membership.sum(axis=1)
        z_scores = np.abs(membership @ scores) / np.sqrt(sizes.clip(1))[:, None]
        has_valid_size = (sizes >= MIN_SEASON_PERIODS) & (sizes < MAX_SEASON_SHARE * len(deviations))

        p_values = {}
        for index in np.flatnonzero(has_valid_size & (z_scores.max(axis=1) > MIN_SEASON_Z)):
            share_index = z_scores[index].argmax()
            is_member = membership[index]
            # A few outliers can raise the members' mean, but not their median.
            median_z = abs(np.median(scores[is_member, share_index])) * np.sqrt(sizes[index])
            p_value = _test_coincidence(deviations[:, share_index], is_member) if median_z > MIN_SEASON_Z else None
            if p_value is not None:
                p_values[index] = p_value
        if not p_values:
            return None
        best = min(p_values, key=p_values.__getitem__)
        is_equivalent = (membership == membership[best]).all(axis=1)
        return Season(frozenset(self.labels[is_equivalent].tolist()), self.membership[best] & is_searched)


def _test_coincidence(deviations: np.ndarray, is_member: np.ndarray) -> float | None:
    """Return the p-value of Fisher's exact test if the members deviate significantly more often, or else None."""
    effect = np.median(deviations[is_member])
    is_deviating = deviations * np.sign(effect) > abs(effect) / 2
    hit_count = np.count_nonzero(is_deviating & is_member)
    if hit_count < MIN_DEVIATING_SHARE * is_member.sum():
        return None
    p_value = scipy.stats.hypergeom.sf(hit_count - 1, len(deviations), is_deviating.sum(), is_member.sum())
    max_p_value = MAX_EXACT_SEASON_P_VALUE if (is_deviating == is_member).all() else MAX_SEASON_P_VALUE
    return float(p_value) if p_value <= max_p_value else None


def _iterate_day_labels(day: int) -> Iterator[str]:
    """Yield the calendar positions of one day."""
    date = np.datetime64(day, "D").item()
    weekday = date.weekday()
    _, month_length = monthrange(date.year, date.month)
    remaining_days = month_length - date.day
    yield f"weekday {weekday}"
    yield f"day {date.day}"
    yield f"weekday {weekday} of week {(date.day - 1) // DAYS_PER_WEEK}"
    if weekday >= SATURDAY:
        yield "weekend"
    if remaining_days < DAYS_PER_WEEK:
        yield f"last weekday {weekday}"
    if remaining_days < MONTH_END_DAYS:
        yield f"day {remaining_days} from the end"
    if date.day == 1 and date.month % MONTHS_PER_QUARTER == 1:
        yield "start of quarter"
    if remaining_days == 0 and date.month % MONTHS_PER_QUARTER == 0:
        yield "end of quarter"
    if date == np.busday_offset(date.replace(day=1), 0, roll="forward"):
        yield "first business day"
    if date == np.busday_offset(date.replace(day=month_length), 0, roll="backward"):
        yield "last business day"
