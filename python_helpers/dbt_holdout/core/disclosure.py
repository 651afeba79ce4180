"""Rounds the values that too few rows or groups hold, so that no output shows one person's value.

The axis is divided into cells with round edges. A cell is subdivided only while many groups have a rare value in it,
so cells are narrow where the data is dense and wide around an outlier. A rare value is shown as an edge of its cell.
"""

import math
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dates import SECONDS_PER_DAY

MIN_DISCLOSED_GROUPS = 10
"""A value that fewer rows or groups hold could identify one person, and is never shown exactly."""
MIN_SUBDIVIDED_SHARE = 0.005
"""A cell with a smaller share of the rows is not subdivided: more digits would hardly change a stated share."""
MAX_SUBDIVISIONS = 15
"""Each subdivision adds a decimal digit, and a double holds about this many."""
RELATIVE_NOISE = 1e-13
"""Values this close differ only by floating-point arithmetic, and count as one."""
MAX_ABSOLUTE_NOISE = 1e-4
"""Caps `RELATIVE_NOISE`, so that consecutive card numbers remain distinct."""
SINGLE_PRECISION_NOISE = 6e-8
"""The largest relative distance between a decimal number and its nearest 32-bit float."""
MAX_CALENDAR_SECONDS = 2.5e11
"""About the year 9999. A timestamp beyond it is rounded as a number."""
CLOCK_STEPS = (SECONDS_PER_DAY, 21_600, 3_600, 600, 60, 10, 1)
"""The widths in seconds of a timestamp's cells below a month. Each divides the previous one."""
CLOCK_OFFSETS = (SECONDS_PER_DAY, 43_200, 3_600, 60, 1)
"""The distances in seconds by which a timestamp's edge may move away from a stored value."""
GROUP_PREVIEW_ROWS = 200
"""This many rows usually hold `MIN_DISCLOSED_GROUPS` groups, which spares a pass over a large cell."""

type RoundingDirection = Literal["nearest", "down", "up"]


class ValueRounder:
    """Rounds one column's values as far as they must be rounded to be shown.

    Booleans, the values of a column that holds only 0 and 1, and infinities identify nobody and are never rounded.
    """

    def __init__(self, column: Column, group: np.ndarray) -> None:
        self._column = column
        self._group = group

    @classmethod
    def from_column(cls, column: Column, group: np.ndarray) -> ValueRounder:
        """Create a rounder, which sorts the column's values on first use.

        Parameters
        ----------
        column
            The rows of both sides. It may be of any kind but an embedding, though text cannot be rounded.
        group
            Each row's CV group.

        Returns
        -------
        ValueRounder
        """
        return cls(column, group)

    def is_disclosable(self, value: float) -> bool:
        """Return whether `value` may be shown exactly, because `MIN_DISCLOSED_GROUPS` or more groups hold it."""
        if not math.isfinite(value) or self._index.is_indicator:
            return True
        return _contains_value(self._index.common_values, value, self._compute_tolerance(value))

    def round(self, value: float, direction: RoundingDirection = "nearest") -> float:
        """Return `value` if it is disclosable, and otherwise a nearby round number or date that no row holds.

        Parameters
        ----------
        value
            A number on the column's scale.
        direction
            With `down` the result is at most `value`, and with `up` at least `value`. Both preserve order, and neither
            reaches or passes a disclosable value. They may pass a few rare values, so count a range's rows after
            rounding its ends.

        Returns
        -------
        float
            Print it with `formatting.format_exact_number`: fewer digits could turn it into a stored value.
        """
        value = float(value)
        if self.is_disclosable(value):
            return value
        start, stop = self._find_cell(value)
        if direction == "down":
            return self._round_down(value, start, stop)
        if direction == "up":
            return self._round_up(value, start, stop)
        lower = self._round_down(value, start, stop)
        upper = self._round_up(value, start, stop)
        return lower if value - lower <= upper - value else upper

    def round_pair(self, first: float, second: float) -> tuple[float, float]:
        """Round two values to the nearest, or away from each other if that would lose their order."""
        if first > second:
            rounded_second, rounded_first = self.round_pair(second, first)
            return rounded_first, rounded_second
        rounded_first = self.round(first)
        rounded_second = self.round(second)
        if first == second or rounded_first < rounded_second:
            return rounded_first, rounded_second
        return self.round(first, "down"), self.round(second, "up")

    @cached_property
    def _index(self) -> _ValueIndex:
        return _ValueIndex(self._column, self._group)

    def _compute_tolerance(self, value: float) -> float:
        """Return the distance within which a stored value prints as `value`."""
        if self._column.single_precision:
            return abs(value) * SINGLE_PRECISION_NOISE
        return min(abs(value) * RELATIVE_NOISE, MAX_ABSOLUTE_NOISE)

    def _is_calendar_time(self, value: float) -> bool:
        """Return whether `value` is rounded to calendar units rather than to decimal digits."""
        return self._column.kind is ColumnKind.TIMESTAMP and abs(value) < MAX_CALENDAR_SECONDS

    def _find_cell(self, value: float) -> tuple[float, float]:
        """Return the inclusive start and exclusive stop of the narrowest permitted cell around `value`."""
        if self._is_calendar_time(value):
            cells = _iterate_calendar_cells(value)
        else:
            cells = _iterate_decimal_cells(value, self._index.typical_magnitude)
        for start, stop in cells:
            if not self._index.is_subdivisible(start, stop):
                break
        return start, stop

    def _round_down(self, value: float, start: float, stop: float) -> float:
        """Return the start of the cell of `value`, moved as necessary to avoid stored values."""
        common_value = _find_previous_value(self._index.common_values, value)
        tolerance = self._compute_tolerance(start)
        if common_value >= start - tolerance:
            next_value = _find_next_value(self._index.values, common_value + self._compute_tolerance(common_value))
            return self._step_away(common_value, min(next_value, value), stop - start)
        if _contains_value(self._index.values, start, tolerance):
            return self._step_away(start, _find_previous_value(self._index.values, start - tolerance), stop - start)
        return start

    def _round_up(self, value: float, start: float, stop: float) -> float:
        """Return the stop of the cell of `value`, moved as necessary to avoid stored values."""
        edge = min(stop, _find_next_value(self._index.common_values, value))
        tolerance = self._compute_tolerance(edge)
        if math.isinf(edge) or not _contains_value(self._index.values, edge, tolerance):
            return edge
        previous_value = _find_previous_value(self._index.values, edge - tolerance)
        return self._step_away(edge, max(previous_value, value), stop - start)

    def _step_away(self, origin: float, neighbour: float, cell_width: float) -> float:
        """Return a round number strictly between `origin` and `neighbour`, at most `cell_width` from `origin`."""
        max_offset = min(abs(neighbour / 2 - origin / 2), cell_width)
        if not 0 < max_offset < math.inf:
            return origin
        offset = _choose_offset(max_offset, self._is_calendar_time(origin))
        position = Decimal(repr(origin)) / offset
        multiple = math.floor(position) + 1 if neighbour > origin else math.ceil(position) - 1
        return float(multiple * offset)


class IdentityRounder(ValueRounder):
    """Leaves every value as it is. It serves numbers that identify nobody, such as weekdays and lengths."""

    def is_disclosable(self, value: float) -> bool:
        """Return True."""
        return True


class _ValueIndex:
    """A column's finite values in ascending order, divided into common (disclosable) and rare ones."""

    def __init__(self, column: Column, group: np.ndarray) -> None:
        is_text = column.kind is ColumnKind.TEXT
        is_present = ~column.is_null if is_text else np.isfinite(column.values)
        values = column.values[is_present].astype(float, copy=False)
        sorted_groups = None
        if np.bincount(group).max(initial=0) > 1:
            order = np.argsort(values)
            self.values = values[order]
            sorted_groups = group[is_present][order]
        else:
            self.values = np.sort(values)
        is_common = _find_common_rows(self.values, sorted_groups)
        self.common_values = self.values[is_common]
        self.is_indicator = not is_text and bool(((values == 0) | (values == 1)).all())
        self._rare_values = self.values[~is_common]
        self._rare_groups = None if sorted_groups is None else sorted_groups[~is_common]
        self._min_subdivided_rows = max(MIN_DISCLOSED_GROUPS, MIN_SUBDIVIDED_SHARE * len(values))

    @cached_property
    def typical_magnitude(self) -> float:
        """The larger absolute quartile or, if that is zero, 1."""
        quartiles = self.values[[len(self.values) // 4, 3 * len(self.values) // 4]]
        return float(np.abs(quartiles).max()) or 1.0

    @cached_property
    def spread(self) -> float:
        """The distance between the first and last deciles or, if they coincide, infinity."""
        tail_count = len(self.values) // 10
        return float(self.values[-1 - tail_count]) - float(self.values[tail_count]) or math.inf

    def is_subdivisible(self, start: float, stop: float) -> bool:
        """Return whether enough rows and groups have a value from `start` up to `stop`.

        Disclosable values count only while the cell is wider than `spread`. Otherwise a rare value beside a frequent
        one would be shown to every digit that separates them.
        """
        if stop - start > self.spread and _find_previous_value(self.common_values, stop) >= start:
            return True
        first_row = self._rare_values.searchsorted(start)
        stop_row = self._rare_values.searchsorted(stop)
        if stop_row - first_row < self._min_subdivided_rows:
            return False
        if self._rare_groups is None:
            return True
        groups = self._rare_groups[first_row:stop_row]
        if len(set(groups[:GROUP_PREVIEW_ROWS].tolist())) >= MIN_DISCLOSED_GROUPS:
            return True
        return len(pd.unique(groups)) >= MIN_DISCLOSED_GROUPS


def _find_common_rows(sorted_values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return which rows hold a disclosable value. If `groups` is None, each row is a group."""
    noise = np.minimum(np.abs(sorted_values[1:]) * RELATIVE_NOISE, MAX_ABSOLUTE_NOISE)
    starts_run = np.ones(len(sorted_values), bool)
    starts_run[1:] = sorted_values[1:] > sorted_values[:-1] + noise
    run_lengths = np.diff(np.flatnonzero(starts_run), append=len(sorted_values))
    is_common = np.repeat(run_lengths >= MIN_DISCLOSED_GROUPS, run_lengths)
    if groups is None or not is_common.any():
        return is_common
    run_count = len(run_lengths)
    runs = np.repeat(np.arange(run_count), run_lengths)
    pairs = pd.unique(groups[is_common].astype(np.int64) * run_count + runs[is_common])
    group_counts = np.bincount(pairs % run_count, minlength=run_count)
    return np.repeat(group_counts >= MIN_DISCLOSED_GROUPS, run_lengths)


def _contains_value(sorted_values: np.ndarray, value: float, tolerance: float) -> bool:
    """Return whether one of `sorted_values` is within `tolerance` of `value`."""
    index = sorted_values.searchsorted(value - tolerance)
    return bool(index < len(sorted_values) and sorted_values[index] <= value + tolerance)


def _find_previous_value(sorted_values: np.ndarray, value: float) -> float:
    """Return the greatest of `sorted_values` below `value`, or minus infinity."""
    index = sorted_values.searchsorted(value)
    return float(sorted_values[index - 1]) if index else -math.inf


def _find_next_value(sorted_values: np.ndarray, value: float) -> float:
    """Return the least of `sorted_values` above `value`, or infinity."""
    index = sorted_values.searchsorted(value, side="right")
    return float(sorted_values[index]) if index < len(sorted_values) else math.inf


def _iterate_decimal_cells(value: float, typical_magnitude: float) -> Iterator[tuple[float, float]]:
    """Yield the cells around `value`, from one significant digit on. Those near zero start at `typical_magnitude`."""
    # A cell includes its start, so -100 belongs with -99 rather than with -101.
    magnitude = value if value >= 0 else math.nextafter(-value, 0)
    first_exponent = Decimal(repr(max(magnitude, typical_magnitude))).adjusted()
    number = Decimal(repr(value))
    for exponent in range(first_exponent, first_exponent - MAX_SUBDIVISIONS, -1):
        multiple = math.floor(number.scaleb(-exponent))
        yield float(f"{multiple}e{exponent}"), float(f"{multiple + 1}e{exponent}")


def _iterate_calendar_cells(seconds: float) -> Iterator[tuple[float, float]]:
    """Yield the year, the month and each of `CLOCK_STEPS` around a timestamp, in seconds."""
    whole_seconds = math.floor(seconds)
    for unit in ("Y", "M"):
        period = np.datetime64(whole_seconds, "s").astype(f"datetime64[{unit}]")
        edges = np.array([period, period + np.timedelta64(1, unit)]).astype("datetime64[s]")
        start, stop = edges.astype(np.int64).tolist()
        yield float(start), float(stop)
    for step in CLOCK_STEPS:
        start = whole_seconds // step * step
        yield float(start), float(start + step)


def _choose_offset(max_offset: float, is_calendar_time: bool) -> Decimal:
    """Return the largest round distance up to `max_offset`: one of `CLOCK_OFFSETS`, or 1 or 5 times a power of ten."""
    if is_calendar_time and max_offset >= CLOCK_OFFSETS[-1]:
        return Decimal(next(offset for offset in CLOCK_OFFSETS if offset <= max_offset))
    # Three digits absorb the error of a subtraction, such as 0.3 - 0.2 = 0.09999999999999998.
    limit = Decimal(f"{max_offset:.3g}")
    power = Decimal(1).scaleb(limit.adjusted())
    return 5 * power if 5 * power <= limit else power
