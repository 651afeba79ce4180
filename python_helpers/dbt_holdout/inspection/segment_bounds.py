"""Converts a set of a column's rows to a condition on its values that discloses no rare value."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS, ValueRounder
from dbt_holdout.inspection.conditions import make_condition

MAX_ADDED_SHARE = 0.05
"""Rounding a bound may add this share to a segment's rows on either side. More would dilute a pocket."""
GAP_MARGIN = 0.1
"""A bound between two stored values keeps this share of the gap from each, so that it does not print as either."""
MAX_GAP_DIGITS = 6
"""The significant digits of a bound between two rare values. A float32 column could not resolve more."""
MAX_DECIMALS = 14
"""A double holds about this many."""
TIME_STEPS = tuple(map(Decimal, (SECONDS_PER_DAY, 3_600, 60, 1)))
"""A timestamp between two stored values is a whole day, hour, minute or second."""


@dataclass(frozen=True)
class ConditionBuilder:
    """Builds one of a segment's conditions.

    Attributes
    ----------
    column
        The rows of both sides.
    group, is_test
        Each row's CV group and side.
    matches_others
        Which rows satisfy the segment's constraints on its other columns.
    """

    column: Column
    group: np.ndarray
    is_test: np.ndarray
    matches_others: np.ndarray

    def build(self, is_selected: np.ndarray) -> Condition:
        """Build a condition that holds for the selected rows and, where a bound is rounded, for a few adjacent ones.

        The selected values must be an interval or, for text, levels that may be disclosed.
        """
        column = self.column
        is_null = column.is_null
        includes_null = bool((is_selected & is_null).any())
        selected_values = column.values[is_selected & ~is_null]
        if not len(selected_values):
            return make_condition(column, includes_null=includes_null, includes_values=False)
        if column.kind is ColumnKind.TEXT:
            levels = sorted(column.labels.take(np.unique(selected_values)).to_pylist())
            return make_condition(column, includes_null=includes_null, levels=tuple(levels))

        rounder = ValueRounder.from_column(column, self.group)
        lowest = float(selected_values.min())
        highest = float(selected_values.max())
        if lowest == highest == round(lowest, 0) and rounder.is_disclosable(lowest):
            return make_condition(column, includes_null=includes_null, lower=lowest, upper=highest)
        segment_rows = np.flatnonzero(is_selected & self.matches_others)
        lower = upper = None
        if len(values_below := column.values[column.values < lowest]):
            lower = self._choose_bound(lowest, float(values_below.max()), rounder, segment_rows)
        if len(values_above := column.values[column.values > highest]):
            upper = self._choose_bound(highest, float(values_above.min()), rounder, segment_rows)
        return make_condition(column, includes_null=includes_null, lower=lower, upper=upper)

    def _choose_bound(self, inside: float, outside: float, rounder: ValueRounder, segment_rows: np.ndarray) -> float:
        """Choose an inclusive bound between the last selected value, `inside`, and the next value, `outside`."""
        if rounder.is_disclosable(inside):
            return self._shorten_bound(inside, outside)
        rounded = rounder.round(inside, "up" if outside > inside else "down")
        if self._is_diluting(inside, rounded, segment_rows):
            gap_bound = self._find_gap_bound(inside, outside, segment_rows)
            if gap_bound is not None:
                return gap_bound
        return rounded

    def _shorten_bound(self, inside: float, outside: float) -> float:
        """Drop the decimals of a disclosable bound that are not needed to exclude `outside`."""
        if self.column.kind is not ColumnKind.NUMBER or not math.isfinite(inside):
            return inside
        steps = (Decimal(1).scaleb(-decimals) for decimals in range(MAX_DECIMALS + 1))
        bound = _find_round_number(inside, inside + (1 - GAP_MARGIN) * (outside - inside), steps)
        return inside if bound is None else bound

    def _is_diluting(self, inside: float, rounded: float, segment_rows: np.ndarray) -> bool:
        """Return whether moving a bound from `inside` to `rounded` adds too many rows of either side to the segment."""
        values = self.column.values
        is_passed = (values >= min(inside, rounded)) & (values <= max(inside, rounded)) & (values != inside)
        added_counts = np.bincount(self.is_test[is_passed & self.matches_others], minlength=2)
        segment_counts = np.bincount(self.is_test[segment_rows], minlength=2)
        return bool((added_counts > MAX_ADDED_SHARE * segment_counts).any())

    def _find_gap_bound(self, inside: float, outside: float, segment_rows: np.ndarray) -> float | None:
        """Find a round number that lies well between two adjacent stored values, or None if there is none."""
        margin = GAP_MARGIN * (outside - inside)
        # Tight bounds around a few groups would amount to showing their values.
        if not math.isfinite(margin) or len(np.unique(self.group[segment_rows])) < MIN_DISCLOSED_GROUPS:
            return None
        steps: Iterable[Decimal] = TIME_STEPS
        if self.column.kind is not ColumnKind.TIMESTAMP:
            exponent = Decimal(max(abs(inside), abs(outside))).adjusted()
            steps = (Decimal(1).scaleb(exponent - digit) for digit in range(MAX_GAP_DIGITS))
        return _find_round_number(inside + margin, outside - margin, steps)


def _find_round_number(start: float, limit: float, steps: Iterable[Decimal]) -> float | None:
    """Find the multiple of the first possible one of `steps` that is nearest to `start` and not beyond `limit`."""
    round_outward = math.ceil if limit > start else math.floor
    for step in steps:
        number = float(round_outward(Decimal(repr(start)) / step) * step)
        if min(start, limit) <= number <= max(start, limit):
            return number
    return None
