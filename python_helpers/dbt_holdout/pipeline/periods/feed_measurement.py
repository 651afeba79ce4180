"""Measures how test's rows have arrived, from the row counts by day alone."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import dropwhile

import numpy as np
import pandas as pd

from dbt_holdout.checks.periods_evidence import FeedEvidence, Outage, RowShortfall, TimeCounts
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.tables import PeriodStatus
from dbt_holdout.pipeline.periods.calendar import (
    DAYS_PER_WEEK,
    MAX_DAYS_PER_PERIOD,
    compute_current_start_day,
    compute_first_future_day,
    compute_start_days,
    convert_to_date,
)
from dbt_holdout.pipeline.periods.schedule import ScheduledSlice
from dbt_holdout.pipeline.periods.segment_presence import Absence, find_absences, find_undated_absences
from dbt_holdout.pipeline.periods.timeline import Timeline, build_timeline, compute_weekday_weights, sum_by_day
from dbt_holdout.pipeline.periods.volume import MAX_DROP_RATIO, Volume, VolumeModel

MAX_DATA_AGE = 2
"""Data is stale if it ends more than this many periods before today."""
MAX_TRAIN_PERIODS = 1_200
"""Only train's last periods are forecast, which bounds the time. In days, they are over three years."""
MIN_WEEKDAY_SHARE = 0.05
"""A weekday with less than this share of the busiest one's rows is no working day."""


@dataclass(frozen=True)
class FeedCounts:
    """Both sides' results of `fetch_day_counts`, with NaN in place of placeholder days.

    Attributes
    ----------
    filter_columns
        The columns by which the filters divide one relation into the sides. None if the sides are two relations.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    filter_columns: Set[str] | None


def measure_feed(
    counts: FeedCounts, slices: Sequence[ScheduledSlice], settings: Settings, now: float, was_live: bool
) -> FeedEvidence:
    """Find the missing rows, segments and periods.

    Parameters
    ----------
    counts, slices
        The sides' rows by day, and test's periods.
    now
        The current time in seconds.
    was_live
        Whether an earlier build saw the feed up to date.
    """
    if not settings.time:
        shortfalls = [_convert_absence(absence) for absence in find_undated_absences(counts.train, counts.test)]
        return FeedEvidence(shortfalls, shortfalls)

    periods = [scheduled for scheduled in slices if scheduled.rows.segment is None]
    finished = [scheduled for scheduled in periods if scheduled.status is not PeriodStatus.UNFINISHED]
    # The current period's snapshot is finished, even if it bears a later date.
    first_future_day = max([compute_first_future_day(now), *(scheduled.rows.end_day or 0 for scheduled in finished)])
    time_counts = _count_times(counts, periods, settings.time, first_future_day)
    train, test = (side[side["day"] < first_future_day] for side in (counts.train, counts.test))
    counts = replace(counts, train=train, test=test)
    if test.empty:
        return FeedEvidence(is_live=was_live, time_counts=time_counts)

    feed = _measure_volume(counts, finished, settings, now, was_live)
    absences, current_absences = _measure_segments(counts, finished)
    return replace(
        feed,
        shortfalls=[*feed.shortfalls, *absences],
        current_shortfalls=[*feed.current_shortfalls, *current_absences],
        time_counts=time_counts,
    )


def _count_times(counts: FeedCounts, periods: Sequence[ScheduledSlice], time: str, first_future_day: int) -> TimeCounts:
    """Count each side's rows that have no time, and test's rows in the future."""
    train, test = counts.train, counts.test
    period_row_counts = [scheduled.rows.row_count for scheduled in periods if scheduled.rows.row_count]
    return TimeCounts(
        train_row_count=int(train["row_count"].sum()),
        train_undated_count=int(train["row_count"][train["day"].isna()].sum()),
        test_row_count=int(test["row_count"].sum()),
        test_undated_count=int(test["row_count"][test["day"].isna()].sum()),
        test_future_count=int(test["row_count"][test["day"] >= first_future_day].sum()),
        period_row_count=float(np.median(period_row_counts or [0])),
        is_cut_by_time=time.lower() in (counts.filter_columns or ()),
    )


def _measure_volume(
    counts: FeedCounts, finished: Sequence[ScheduledSlice], settings: Settings, now: float, was_live: bool
) -> FeedEvidence:
    """Find the periods that lack rows, and whether the feed is up to date."""
    every = settings.every
    train, test = sum_by_day(counts.train), sum_by_day(counts.test)
    profile = test if train.empty else train
    last_day = int(test.index[-1])
    last_start_day = int(compute_start_days(np.array([last_day]), every)[0])
    is_stale = _is_stale(last_day, int(now // SECONDS_PER_DAY), profile, every)

    timeline = build_timeline(test, profile, every)
    if was_live or not is_stale:
        timeline = timeline.extend(compute_current_start_day(now, every), every)
    model, opening = _fit_model(train, test, timeline, counts.filter_columns, settings)
    volumes = model.measure_test(timeline)
    finished_days = {scheduled.rows.start_day for scheduled in finished}
    judged = [volume for volume in volumes if volume.start_day in finished_days]
    missed = [volume for volume in volumes if volume.start_day > last_start_day]
    # A weekend or a holiday is not missed by itself, but it counts once it is part of an outage.
    missed = list(dropwhile(lambda volume: not volume.drop_length, missed))
    has_stopped = any(volume.is_failure for volume in missed)

    is_only_period = opening and judged and opening.start_day == judged[-1].start_day
    first_missed_period = convert_to_date(missed[0].start_day) if has_stopped and was_live else None
    return FeedEvidence(
        shortfalls=[_convert_volume(volume) for volume in judged if volume.is_failure],
        current_shortfalls=_find_current_drop(judged, _find_latest_day(finished)),
        smaller_opening=_convert_volume(opening) if opening and is_only_period else None,
        outage=Outage(first_missed_period, len(missed)) if first_missed_period else None,
        stale_period=convert_to_date(last_start_day) if is_stale else None,
        is_live=was_live or not (is_stale or has_stopped),
    )


def _fit_model(
    train: pd.DataFrame, test: pd.DataFrame, timeline: Timeline, filter_columns: Set[str] | None, settings: Settings
) -> tuple[VolumeModel, Volume | None]:
    """Return the forecast for test and, if that is scaled down by more than half, the period that set the scale."""
    every = settings.every
    if train.empty:
        return VolumeModel(every), None
    recent_train = train.tail(MAX_TRAIN_PERIODS * MAX_DAYS_PER_PERIOD[every])
    model = VolumeModel.from_train(build_timeline(recent_train, train, every), every)

    follows_train = test.index[0] >= train.index[-1]
    is_one_feed = filter_columns is not None and filter_columns <= {str(settings.time).lower()}
    opening = model.measure_opening(timeline)
    if opening is None or (is_one_feed and follows_train):
        return model, None
    # Test may be a sample, so its own start sets its size. A first week at train's rate shows that it is none.
    factor = opening.ratio
    if every != "day":
        busiest_week = train["row_count"].tail(MAX_DAYS_PER_PERIOD[every] + DAYS_PER_WEEK).rolling(DAYS_PER_WEEK, 1)
        factor = max(factor, test["row_count"].head(DAYS_PER_WEEK).sum() / busiest_week.sum().max())
    model.rescale(min(factor, 1))
    is_smaller = follows_train and opening.drop_length and factor < MAX_DROP_RATIO
    return model, opening if is_smaller else None


def _is_stale(last_day: int, today: int, profile: pd.DataFrame, every: str) -> bool:
    """Return whether `last_day` is over `MAX_DATA_AGE` periods before `today`. Daily periods count working days."""
    age = today - last_day
    if every == "day":
        weights = compute_weekday_weights(profile)
        is_working_day = weights >= MIN_WEEKDAY_SHARE * weights.max()
        age = int(is_working_day[np.arange(last_day + 1, today + 1) % DAYS_PER_WEEK].sum())
    return age > MAX_DATA_AGE * MAX_DAYS_PER_PERIOD[every]


def _find_latest_day(finished: Sequence[ScheduledSlice]) -> int | None:
    """Return the start of the latest period that is large enough to compare."""
    complete_days = [scheduled.rows.start_day for scheduled in finished if scheduled.status is PeriodStatus.COMPLETE]
    return complete_days[-1] if complete_days else None


def _find_current_drop(volumes: Sequence[Volume], latest_day: int | None) -> list[RowShortfall]:
    """Return the last drop, unless it precedes the latest complete period or a period that has its rows."""
    for volume in reversed(volumes):
        if volume.is_failure:
            return [_convert_volume(volume)]
        if volume.start_day == latest_day or (volume.is_testable and volume.ratio >= MAX_DROP_RATIO):
            break
    return []


def _measure_segments(
    counts: FeedCounts, finished: Sequence[ScheduledSlice]
) -> tuple[list[RowShortfall], list[RowShortfall]]:
    """Return the absences of the values of `by` in every period, and those in the last period that has rows."""
    periods = [
        (scheduled.rows.start_day, scheduled.rows.end_day)
        for scheduled in finished
        if scheduled.rows.row_count and scheduled.rows.start_day is not None and scheduled.rows.end_day is not None
    ]
    absences = sorted(find_absences(counts.train, counts.test, periods), key=lambda absence: -absence.expected_count)
    current_absences = [absence for absence in absences if absence.start_day == periods[-1][0]]
    return list(map(_convert_absence, absences)), list(map(_convert_absence, current_absences))


def _convert_volume(volume: Volume) -> RowShortfall:
    """Convert a period's drop to evidence."""
    return RowShortfall(convert_to_date(volume.start_day), volume.row_count, round(volume.expected_count))


def _convert_absence(absence: Absence) -> RowShortfall:
    """Convert a value's absence to evidence."""
    period = convert_to_date(absence.start_day)
    return RowShortfall(period, absence.row_count, round(absence.expected_count), absence.segment)
