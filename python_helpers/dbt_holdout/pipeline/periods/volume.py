"""Forecasts each period's row count from the earlier ones, and finds the periods that have under half of it."""

from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np
from scipy.special import pdtr
from scipy.stats import theilslopes

from dbt_holdout.pipeline.periods.calendar import (
    DAYS_PER_WEEK,
    MONTHS_PER_YEAR,
    compute_start_days,
    shift_months,
    shift_years_by_weekday,
)
from dbt_holdout.pipeline.periods.timeline import Timeline

MAX_DROP_RATIO = 0.5
"""A period fails with less than this share of its expected rows."""
MAX_P_VALUE = 1e-5
"""Of a count under Poisson noise, which understates real noise. An empty period needs 12 expected rows to reach it."""
MIN_DEVIATIONS = 3
"""A drop is this many robust standard deviations of the earlier forecasts' errors, on the square-root scale."""
LOWER_QUARTILE = 0.25
QUARTILE_TO_DEVIATION = 1.4826
"""Converts the lower quartile of normal errors to their standard deviation."""
MIN_ERROR_COUNT = 4
"""Fewer forecast errors give no usable deviation."""
MAX_ERROR_COUNT = 365
PEER_COUNTS = {"day": 5, "week": 5, "month": 3, "quarter": 3, "year": 3}
"""The level is the median of this many recent periods. A day's peers are of its own weekday."""
MIN_PEER_COVERAGE = 0.5
"""A period that is covered less gives too noisy a level."""
TREND_PERIODS = 12
MIN_TREND_PERIODS = 4
"""A trend is fitted to train's last periods. Fewer than this cannot show one."""
SEASON_YEARS = 3
"""The season is the median over this many earlier years, so that one incident does not pass for it."""
CYCLE_MONTHS = 3
"""A day of the month is low only if it was low in each of this many earlier months."""
MIN_USUAL_DROPS = 3
MIN_USUAL_DROP_RATE = 0.01
"""Drops that recur this often in train, in number and as a share of its periods, are holidays and not incidents."""
DEPTH_TOLERANCE = 0.1
"""A drop is as deep as another if their shares of the expected rows are this close."""


@dataclass(frozen=True)
class Volume:
    """One period's row count, against its forecast.

    Attributes
    ----------
    expected_count
        For the days that the period covers. It is 0 if no earlier period implies any rows.
    drop_length
        The number of consecutive drops that end with this period, or 0 if it is no drop.
    is_usual
        Whether train often has a drop that is as deep and as long.
    """

    start_day: int
    row_count: int
    expected_count: float
    drop_length: int = 0
    is_usual: bool = False

    @property
    def ratio(self) -> float:
        """The row count as a share of the expected count."""
        return self.row_count / self.expected_count if self.expected_count else 1.0

    @property
    def is_failure(self) -> bool:
        """Whether it is a drop that train does not explain."""
        return bool(self.drop_length) and not self.is_usual

    @property
    def is_testable(self) -> bool:
        """Whether so many rows are expected that an empty period would be no chance."""
        return self.expected_count >= -np.log(MAX_P_VALUE)


@dataclass
class VolumeModel:
    """A running forecast. A rate is rows per day, and a level is the rate that the recent periods imply.

    Attributes
    ----------
    growth
        The factor by which the rate changes from one peer to the next, if train shows a trend.
    peers
        The earlier periods' rates in time order, by weekday if `every` is `day`.
    seasons
        Each earlier period's rate and level, by its start day. The level is None if the period had no peers.
    errors
        The earlier forecasts' relative errors, on the square-root scale.
    """

    every: str
    growth: float = 1.0
    peers: dict[int, list[float]] = field(default_factory=dict)
    seasons: dict[int, tuple[float, float | None]] = field(default_factory=dict)
    errors: list[float] = field(default_factory=list)
    train_volumes: list[Volume] = field(default_factory=list)

    @classmethod
    def from_train(cls, train: Timeline, every: str) -> VolumeModel:
        """Forecast each of train's periods in turn. Train defines what is usual, so its drops set the level too."""
        model = cls(every, _fit_growth(train, every))
        volumes: list[Volume] = []
        for index in range(len(train.start_days)):
            volumes.append(model._measure_period(train, index, volumes))
            model._add_period(train, index, volumes[-1])
        model.train_volumes = volumes
        return model

    def measure_opening(self, test: Timeline) -> Volume | None:
        """Return the first of test's periods in which train implies enough rows to test."""
        volumes = (self._measure_period(test, index, []) for index in range(len(test.start_days)))
        return next((volume for volume in volumes if volume.is_testable), None)

    def rescale(self, factor: float) -> None:
        """Multiply every earlier rate by `factor`, for a test side of another size."""
        self.peers = {key: [rate * factor for rate in rates] for key, rates in self.peers.items()}
        self.seasons = {day: (rate * factor, level and level * factor) for day, (rate, level) in self.seasons.items()}

    def measure_test(self, test: Timeline) -> list[Volume]:
        """Forecast each of test's periods in turn. A drop does not lower the level, so one that lasts keeps failing."""
        volumes: list[Volume] = []
        for index in range(len(test.start_days)):
            volume = self._measure_period(test, index, volumes)
            if volume.drop_length:
                volume = replace(volume, is_usual=self._is_usual_drop(volume))
            else:
                self._add_period(test, index, volume)
            volumes.append(volume)
        return volumes

    def _measure_period(self, timeline: Timeline, index: int, earlier: list[Volume]) -> Volume:
        """Forecast one period of `timeline`, and decide whether it is a drop."""
        start_day, length = int(timeline.start_days[index]), int(timeline.lengths[index])
        level = self._compute_level(start_day)
        rate = level * self._compute_season_factor(start_day, length, level) if level else 0.0
        volume = Volume(start_day, int(timeline.row_counts[index]), float(rate * length * timeline.coverage[index]))
        if not self._is_drop(volume):
            return volume
        previous_length = next((other.drop_length for other in reversed(earlier) if other.is_testable), 0)
        return replace(volume, drop_length=previous_length + 1)

    def _add_period(self, timeline: Timeline, index: int, volume: Volume) -> None:
        """Let a period inform the later forecasts."""
        if timeline.coverage[index] < MIN_PEER_COVERAGE:
            return
        rate = float(volume.row_count / (timeline.lengths[index] * timeline.coverage[index]))
        self.seasons[volume.start_day] = (rate, self._compute_level(volume.start_day))
        self.peers.setdefault(self._get_peer_key(volume.start_day), []).append(rate)
        if volume.is_testable:
            self.errors.append(volume.ratio**0.5 - 1)

    def _get_peer_key(self, start_day: int) -> int:
        """Return the key in `peers` of the periods that are comparable with this one."""
        return start_day % DAYS_PER_WEEK if self.every == "day" else 0

    def _compute_level(self, start_day: int) -> float | None:
        """Return the median rate of the recent peers, moved along the trend, but never beyond the largest of them."""
        rates = self.peers.get(self._get_peer_key(start_day), [])[-PEER_COUNTS[self.every] :]
        if not rates:
            return None
        projected_rates = [rate * self.growth**age for age, rate in enumerate(reversed(rates), 1)]
        return min(median(projected_rates), max(rates))

    def _compute_season_factor(self, start_day: int, length: int, level: float) -> float:
        """Return the lowest share of the level, at most 1, that the same time of the year or of the month has had."""
        middle_day = start_day + length // 2
        years = range(1, SEASON_YEARS + 1)
        # A holiday keeps either its weekday or its date. Train holds the period itself if the sides overlap in time.
        alignments = [
            [shift_years_by_weekday(middle_day, -year, from_month_end=False) for year in years],
            [shift_years_by_weekday(middle_day, -year, from_month_end=True) for year in years],
            [shift_months(middle_day, -MONTHS_PER_YEAR * year) for year in years],
            [middle_day],
        ]
        factors = [median(ratios) for days in alignments if (ratios := self._find_ratios(days, start_day, level))]
        if self.every == "day":
            days = [shift_months(start_day, -month) for month in range(1, CYCLE_MONTHS + 1)]
            if len(ratios := self._find_ratios(days, start_day, level)) > 1:
                factors.append(max(ratios))
        return min([1.0, *factors])

    def _find_ratios(self, days: list[int], start_day: int, level: float) -> list[float]:
        """Return the rate of each day's period, as a share of its own level or, if it had none, of `level`."""
        ratios = []
        for day in compute_start_days(np.array(days), self.every).tolist():
            rate, own_level = self.seasons.get(day, (0.0, 0.0))
            if own_level is None and self._get_peer_key(day) == self._get_peer_key(start_day):
                own_level = level
            if own_level:
                ratios.append(rate / own_level)
        return ratios

    def _is_drop(self, volume: Volume) -> bool:
        """Return whether the period has under half its rows, beyond both sampling noise and the usual errors."""
        if volume.ratio >= MAX_DROP_RATIO or pdtr(volume.row_count, volume.expected_count) > MAX_P_VALUE:
            return False
        errors = np.array(self.errors[-MAX_ERROR_COUNT:])
        if len(errors) < MIN_ERROR_COUNT:
            return True
        # However much a feed varies, it is not usually empty.
        if not volume.row_count and errors.min() > -1:
            return True
        # Only shortfalls count, because the forecast ignores a high season on purpose.
        deviation = -np.quantile(errors, LOWER_QUARTILE) * QUARTILE_TO_DEVIATION
        return bool(1 - volume.ratio**0.5 > MIN_DEVIATIONS * deviation)

    def _is_usual_drop(self, volume: Volume) -> bool:
        """Return whether train has enough separate drops that are as deep and as long as `volume`."""
        drop_count = sum(
            other.drop_length == volume.drop_length
            and other.ratio <= volume.ratio + DEPTH_TOLERANCE
            # A feed that closes on holidays gives no reason for a day that has only some of its rows.
            and bool(other.row_count) == bool(volume.row_count)
            for other in self.train_volumes
        )
        return drop_count >= max(MIN_USUAL_DROPS, MIN_USUAL_DROP_RATE * len(self.train_volumes))


def _fit_growth(train: Timeline, every: str) -> float:
    """Return the factor by which train's last periods grow from peer to peer, or 1 if that is not significant."""
    is_whole = train.coverage == 1
    rates = (train.row_counts / train.lengths)[is_whole]
    if every == "day":
        rates = rates[len(rates) % DAYS_PER_WEEK :].reshape(-1, DAYS_PER_WEEK).mean(axis=1)
    rates = rates[-TREND_PERIODS:]
    if len(rates) < MIN_TREND_PERIODS or not rates.all():
        return 1.0
    trend = theilslopes(np.log(rates))
    return float(np.exp(trend.slope)) if trend.low_slope * trend.high_slope > 0 else 1.0
