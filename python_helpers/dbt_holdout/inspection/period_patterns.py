"""Finds the train periods in which a column is not ordinary: its seasons, its incidents and its peaks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.inspection.profile import MAX_MODE_SHARE, Profiler, transform_shares
from dbt_holdout.inspection.seasons import DAYS_PER_YEAR, CalendarIndex, is_same_time_of_year, list_calendar_labels
from dbt_holdout.preprocessing.inputs import ColumnInput
from dbt_holdout.preprocessing.transforms import Value

MIN_ORDINARY_PERIODS = 2
"""A variance needs this many."""
MIN_OUTLIER_RATIO = 4
"""An outlier is this many times as far from the median as the median period is. A smooth season has none."""
MIN_OUTLIER_Z = 5
"""It is also this many standard errors away."""
MIN_LOST_SHARE = 0.4
"""An incident makes this share of the usual values null, as an outage of half a period does."""
MIN_STUCK_SHARE = 0.95
"""Or it gives this share of the rows one value."""
MIN_UNIT_FACTOR = 8
"""Or it changes the magnitude by this factor. That includes a power of ten, and is beyond most seasons."""
MIN_MAGNITUDE_ROWS = 20
"""The median of fewer non-zero values says little about the unit."""
MIN_EXCLUDED_GAP = 0.4
MIN_EXCLUDED_NULL_GAP = 0.2
"""A few peaks that move this share of the rows, or of the nulls, would widen the baseline enough to hide an outage."""
MIN_EXCLUSION_PERIODS = 6
"""With fewer periods, the median is too uncertain to exclude a peak."""


class PatternKind(StrEnum):
    """Why a column is not ordinary in some periods."""

    SEASON = auto()
    """It recurs at a position in the week, the month or the quarter, where it is expected again."""
    INCIDENT = auto()
    """It is null, stuck or in another unit, which is never expected again."""
    PEAK = auto()
    """Any other outlier. It may be seasonal, so it is expected again at the same time of year."""


@dataclass(frozen=True)
class TrainPeriod:
    """One of train's periods."""

    days: range
    """Since 1970."""
    rows: np.ndarray
    """Indices into the rows that the baseline is fitted to."""


@dataclass(frozen=True)
class Timing:
    """When a pattern occurred in train, and when it is expected again."""

    kind: PatternKind
    start_days: tuple[int, ...]
    labels: frozenset[str] = frozenset()
    """The calendar positions of a season."""

    def is_expected(self, days: range) -> bool:
        """Return whether a period with `days` may show the pattern."""
        if self.kind is PatternKind.PEAK:
            return bool(is_same_time_of_year(days.start, np.array(self.start_days)).any())
        return not self.labels.isdisjoint(list_calendar_labels(days))


@dataclass(frozen=True)
class Pattern:
    """Train periods in which one column is not ordinary."""

    feature: str
    timing: Timing
    is_excluded: bool = True
    """Whether those periods are left out of the column's usual variation."""


@dataclass(frozen=True)
class _ColumnHistory:
    """One column's summary in each of train's periods, along the first axis of every array."""

    start_days: np.ndarray
    shares: np.ndarray
    """Of each coarse bin, of which the first holds the nulls, and then up to each."""
    mode_shares: np.ndarray
    """Of the most frequent bin, among the rows that have a value."""
    log_magnitudes: np.ndarray
    """NaN unless the period has enough non-zero numbers."""
    noise: np.ndarray
    """The standard error of a transformed share."""


def find_patterns(
    profiler: Profiler,
    bins: np.ndarray,
    columns: Mapping[str, Column],
    periods: Sequence[TrainPeriod],
    known_patterns: Sequence[Pattern] = (),
) -> list[Pattern]:
    """Find the patterns of every column of `profiler`.

    Parameters
    ----------
    bins, columns
        The same train rows, encoded and parsed.
    periods
        In order of time.
    known_patterns
        Those of all of train, if these rows are a part of it that may be too small to show them.
    """
    calendar = CalendarIndex.from_days([period.days for period in periods])
    patterns: list[Pattern] = []
    for feature, index in profiler.primary_inputs.items():
        history = _summarize_column(profiler, bins[:, index], columns[feature], periods)
        inherited = [pattern for pattern in known_patterns if pattern.feature == feature]
        is_ordinary = ~np.isin(history.start_days, list_excluded_days(inherited))
        if is_ordinary.sum() < MIN_ORDINARY_PERIODS:
            continue
        found = [*inherited, *_find_column_patterns(feature, history, calendar, is_ordinary)]
        if np.isin(history.start_days, list_excluded_days(found), invert=True).sum() >= MIN_ORDINARY_PERIODS:
            patterns += found
    return patterns


def list_excluded_days(patterns: Sequence[Pattern]) -> list[int]:
    """Return the start days of the periods that `patterns` exclude."""
    return [day for pattern in patterns if pattern.is_excluded for day in pattern.timing.start_days]


def _summarize_column(
    profiler: Profiler, bins: np.ndarray, column: Column, periods: Sequence[TrainPeriod]
) -> _ColumnHistory:
    """Summarise `column`, whose primary input has `bins`, in each of `periods`."""
    counts = np.array([np.bincount(bins[period.rows], minlength=BIN_COUNT) for period in periods])
    row_counts = counts.sum(axis=1)
    coarse_bin_map = profiler.coarse_bin_maps[column.name]
    coarse_bins = np.union1d(0, coarse_bin_map[counts.any(axis=0)])
    shares = counts @ (coarse_bin_map[:, None] == coarse_bins).astype(float) / row_counts[:, None]
    value_counts = counts[:, 1:]
    primary_input = profiler.encoder.inputs[profiler.primary_inputs[column.name]]
    log_magnitudes = np.full(len(periods), np.nan)
    # An identifier has no input for its values, and grows without changing its unit.
    if isinstance(primary_input, ColumnInput) and isinstance(primary_input.transform, Value):
        log_magnitudes = np.array([_measure_log_magnitude(column, period.rows) for period in periods])
    return _ColumnHistory(
        start_days=np.array([period.days.start for period in periods]),
        shares=np.c_[shares, shares.cumsum(axis=1).clip(max=1)],
        mode_shares=value_counts.max(axis=1) / value_counts.sum(axis=1).clip(1),
        log_magnitudes=log_magnitudes,
        noise=np.sqrt(primary_input.design_effect / row_counts),
    )


def _measure_log_magnitude(column: Column, rows: np.ndarray) -> float:
    """Return the logarithm of the median absolute non-zero value in `rows`, or NaN if there are too few numbers."""
    if column.kind is not ColumnKind.NUMBER:
        return np.nan
    values = np.abs(column.values[rows])
    values = values[np.isfinite(values) & (values > 0)]
    return float(np.log(np.median(values))) if len(values) >= MIN_MAGNITUDE_ROWS else np.nan


def _find_column_patterns(
    feature: str, history: _ColumnHistory, calendar: CalendarIndex, is_ordinary: np.ndarray
) -> Iterator[Pattern]:
    """Yield one column's seasons, and then its incidents and peaks among the remaining `is_ordinary` periods."""
    start_days = history.start_days
    statistics = transform_shares(history.shares)
    while season := calendar.find_season(statistics, history.noise, is_ordinary):
        yield Pattern(feature, Timing(PatternKind.SEASON, tuple(start_days[season.is_member].tolist()), season.labels))
        is_ordinary = is_ordinary & ~season.is_member

    is_outage = _find_outages(history, is_ordinary)
    is_annual = _find_annual_recurrences(start_days, is_outage)
    if incident_days := start_days[is_outage & ~is_annual].tolist():
        yield Pattern(feature, Timing(PatternKind.INCIDENT, tuple(incident_days)))
    is_ordinary = is_ordinary & ~is_outage
    if not is_ordinary.any():
        return

    is_peak = _find_outliers(statistics, is_ordinary, MIN_OUTLIER_Z * history.noise)
    is_excluded = is_annual | _select_excluded_peaks(history, is_peak, is_ordinary)
    for index in np.flatnonzero(is_peak | is_annual):
        yield Pattern(feature, Timing(PatternKind.PEAK, (int(start_days[index]),)), bool(is_excluded[index]))


def _find_outliers(values: np.ndarray, is_searched: np.ndarray, min_distance: np.ndarray | float) -> np.ndarray:
    """Return which `is_searched` periods are outliers in `values`, by their largest distance from the medians."""
    if not is_searched.any():
        return is_searched
    values = values.reshape(len(values), -1)
    distances = np.abs(values - np.median(values[is_searched], axis=0)).max(axis=1)
    limits = np.maximum(MIN_OUTLIER_RATIO * np.median(distances[is_searched]), min_distance)
    return is_searched & (distances > limits)


def _find_outages(history: _ColumnHistory, is_searched: np.ndarray) -> np.ndarray:
    """Return the `is_searched` periods in which the column is null, stuck or in another unit."""
    min_distances = MIN_OUTLIER_Z * history.noise
    null_shares = history.shares[:, 0]
    usual_value_share = 1 - np.median(null_shares[is_searched])
    is_null = _find_outliers(transform_shares(null_shares), is_searched, min_distances)
    is_null &= 1 - null_shares <= (1 - MIN_LOST_SHARE) * usual_value_share

    is_stuck = _find_outliers(transform_shares(history.mode_shares), is_searched, min_distances)
    is_stuck &= history.mode_shares >= MIN_STUCK_SHARE
    # A rare flag, such as one for holidays, is constant in some healthy periods.
    is_stuck &= np.median(history.mode_shares[is_searched]) < MAX_MODE_SHARE

    has_magnitude = is_searched & ~np.isnan(history.log_magnitudes)
    is_rescaled = _find_outliers(history.log_magnitudes, has_magnitude, np.log(MIN_UNIT_FACTOR))
    return is_null | is_stuck | is_rescaled


def _find_annual_recurrences(start_days: np.ndarray, is_outage: np.ndarray) -> np.ndarray:
    """Return the `is_outage` periods for which another year has an outage at the same time."""
    outage_days = start_days[is_outage]
    is_annual = np.zeros_like(is_outage)
    for index in np.flatnonzero(is_outage):
        other_years_days = outage_days[np.abs(outage_days - start_days[index]) > DAYS_PER_YEAR / 2]
        is_annual[index] = is_same_time_of_year(start_days[index], other_years_days).any()
    return is_annual


def _select_excluded_peaks(history: _ColumnHistory, is_peak: np.ndarray, is_ordinary: np.ndarray) -> np.ndarray:
    """Return the `is_peak` periods that are large enough to hide an outage."""
    if is_ordinary.sum() < MIN_EXCLUSION_PERIODS:
        return np.zeros_like(is_peak)
    gaps = np.abs(history.shares - np.median(history.shares[is_ordinary], axis=0))
    is_large = (gaps.max(axis=1) >= MIN_EXCLUDED_GAP) | (gaps[:, 0] >= MIN_EXCLUDED_NULL_GAP)
    is_constant = history.mode_shares == 1
    # Peaks that last until the end of train may be the column's new level.
    is_trailing = np.logical_and.accumulate((is_peak | ~is_ordinary)[::-1])[::-1]
    return is_peak & (is_large | is_constant) & ~is_trailing
