"""Lists test's periods and segments, and decides which of them can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.tables import Period, PeriodStatus, Verdict
from dbt_holdout.pipeline.periods.calendar import (
    MIN_PERIOD_ROWS,
    compute_current_start_day,
    compute_end_day,
    compute_first_future_day,
    compute_start_days,
    convert_to_date,
)
from dbt_holdout.sources.periods import OTHER_SEGMENT, PeriodSlice

MAX_PERIODS = 2_000
MAX_SLICES = 20_000
"""Periods times segments."""

type SliceKey = tuple[date | None, str | None]


@dataclass(frozen=True)
class ScheduledSlice:
    """A period of one segment, with what is known before it is compared."""

    rows: PeriodSlice
    status: PeriodStatus
    checksum: int

    @property
    def key(self) -> SliceKey:
        """The period's start and the segment."""
        return convert_to_date(self.rows.start_day), self.rows.segment

    def make_row(self) -> Period:
        """Return the slice's row of `holdout_periods` as it stands before any comparison."""
        return Period(*self.key, self.rows.row_count, self.status, Verdict.INCONCLUSIVE, message="")


def schedule_slices(
    day_counts: pd.DataFrame,
    train_day_counts: pd.DataFrame,
    every: str | None,
    train_segments: Sequence[str],
    now: float,
) -> list[ScheduledSlice]:
    """List every slice: by segment, with all rows first, and then by time.

    Parameters
    ----------
    day_counts, train_day_counts
        From `fetch_day_counts`, with NaN in place of placeholder days.
    every
        The length of a period, or None if the comparison has no `time`.
    train_segments
        The values of `by` that are segments of their own. With no `by`, the frames' `segment` is null.
    now
        The current time in seconds. A period whose end has passed is finished, whatever rows it has.

    Raises
    ------
    ComparisonError
        If there are too many periods.
    """
    segments: list[str | None] = [None, *train_segments]
    if OTHER_SEGMENT not in segments and (day_counts["segment"] == OTHER_SEGMENT).any():
        segments.append(OTHER_SEGMENT)
    if every is None:
        return [_schedule_undated(_select_segment(day_counts, segment), segment) for segment in segments]

    day_counts = _add_start_days(day_counts, every)
    start_days = _list_start_days(day_counts, every, len(segments), now)
    first_unfinished_day = _find_first_unfinished_day(day_counts, _add_start_days(train_day_counts, every), every, now)

    slices = []
    for segment in segments:
        totals = _select_segment(day_counts, segment).groupby("start_day")[["row_count", "checksum"]].sum()
        for start_day, row_count, checksum in totals.reindex(start_days, fill_value=0).itertuples():
            rows = PeriodSlice(start_day, compute_end_day(start_day, every), segment, row_count)
            status = PeriodStatus.UNFINISHED if start_day >= first_unfinished_day else _get_status(row_count)
            slices.append(ScheduledSlice(rows, status, checksum))
    return slices


def _schedule_undated(day_counts: pd.DataFrame, segment: str | None) -> ScheduledSlice:
    """Return the single slice of a segment in a comparison with no `time`."""
    row_count = int(day_counts["row_count"].sum())
    rows = PeriodSlice(None, None, segment, row_count)
    return ScheduledSlice(rows, _get_status(row_count), int(day_counts["checksum"].sum()))


def _select_segment(day_counts: pd.DataFrame, segment: str | None) -> pd.DataFrame:
    """Return the counts of `segment`, or all counts for None. The empty string is a segment like any other."""
    return day_counts if segment is None else day_counts[day_counts["segment"] == segment]


def _get_status(row_count: int) -> PeriodStatus:
    """Return the status of a finished period with `row_count` rows."""
    if row_count >= MIN_PERIOD_ROWS:
        return PeriodStatus.COMPLETE
    return PeriodStatus.TOO_SMALL if row_count else PeriodStatus.EMPTY


def _add_start_days(day_counts: pd.DataFrame, every: str) -> pd.DataFrame:
    """Drop the undated rows, and add the column `start_day`."""
    dated = day_counts.dropna(subset="day")
    return dated.assign(start_day=compute_start_days(dated["day"].to_numpy(np.int64), every))


def _list_start_days(day_counts: pd.DataFrame, every: str, segment_count: int, now: float) -> list[int]:
    """Return the start of every period from test's first row to its last, except the gap before any future rows."""
    start_days = np.unique(day_counts["start_day"])
    begun_days = np.unique(day_counts["start_day"][day_counts["day"] < compute_first_future_day(now)])
    if len(begun_days):
        start_days = np.union1d(start_days, compute_start_days(np.arange(begun_days[0], begun_days[-1]), every))
    if len(start_days) > MAX_PERIODS or len(start_days) * segment_count > MAX_SLICES:
        raise ComparisonError(
            f"Test has {len(start_days):,} periods and {segment_count - 1:,} segments. The limits are {MAX_PERIODS:,} "
            f"periods, and {MAX_SLICES:,} for periods times segments. Choose a longer period with every, or exclude "
            "old or erroneous dates with test_where."
        )
    return start_days.tolist()


def _find_first_unfinished_day(day_counts: pd.DataFrame, train_day_counts: pd.DataFrame, every: str, now: float) -> int:
    """Return the start of the current period or, if the earlier ones are snapshots with one time each, of the next."""
    current_day = compute_current_start_day(now, every)
    earlier = pd.concat([train_day_counts, day_counts]).query(f"start_day < {current_day}").groupby("start_day")
    is_snapshot = earlier["first_time"].min() == earlier["last_time"].max()
    if every != "day" and len(is_snapshot) and is_snapshot.all():
        return compute_end_day(current_day, every)
    return current_day
