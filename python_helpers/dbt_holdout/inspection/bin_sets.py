"""Row sets made of one encoder input's bins: ranges of an ordered input, and single levels of a categorical one."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.disclosure import ValueRounder
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.inspection.bin_labels import make_rounder
from dbt_holdout.inspection.row_sets import (
    NullSets,
    PresentRowSetFamily,
    ScoredRowSet,
    SideShares,
    count_weighted_rows,
    has_enough_groups,
)
from dbt_holdout.preprocessing.binning import LevelBinning
from dbt_holdout.preprocessing.encoder import ColumnInput

WINDOWS_PER_WIDTH = 4
"""Windows of one width start a quarter of that width apart, so one of them nearly matches any range."""
MIN_SINGLE_VALUE_FRACTION = 0.9
"""If one value accounts for more than this fraction of a bin's change, the value is reported in place of the bin."""


class BinSets(PresentRowSetFamily):
    """A family of sets of one input's bins.

    Attributes
    ----------
    bins
        Each row's bin, with 0 for null.
    bin_counts
        The weighted row counts, indexed by side and then by bin.
    filled_bins
        The bins other than 0 that have a row.
    """

    def __init__(self, nulls: NullSets, column_input: ColumnInput, bins: np.ndarray) -> None:
        super().__init__(nulls)
        self.column_input = column_input
        self.transform = column_input.transform
        self.bins = bins
        self.bin_counts = count_weighted_rows(self.partition, bins, BIN_COUNT)
        self.filled_bins = np.flatnonzero(self.bin_counts[:, 1:].any(axis=0)) + 1
        self.search_cost = np.log(max(len(self.filled_bins) - 1, 1))
        self.min_design_effect = np.sqrt(column_input.design_effect)
        self.priority = self.transform.priority
        self.is_derived = self.transform.title is not None


class RangeSets(BinSets):
    """Ranges of consecutive bins of an ordered input."""

    def __init__(self, nulls: NullSets, column_input: ColumnInput, bins: np.ndarray) -> None:
        super().__init__(nulls, column_input, bins)
        self.starts, self.stops = _list_windows(len(self.filled_bins), self.transform.is_nested)
        self.widths = self.stops - self.starts
        cumulative_counts = np.cumulative_sum(self.bin_counts[:, self.filled_bins], axis=1, include_initial=True)
        self.counts = cumulative_counts[:, self.stops] - cumulative_counts[:, self.starts]

    @cached_property
    def transformed(self) -> Column:
        """The numbers that were binned."""
        return self.column_input.compute_values(self.column)

    @cached_property
    def rounder(self) -> ValueRounder:
        """The rounder for the numbers that were binned."""
        return make_rounder(self.transformed, self.transform, self.partition.group)

    @property
    def scale_values(self) -> dict[str, Any]:
        """The entries of `Change.values` that say what this family's numbers measure and how to format them."""
        return {
            "transform": self.transform.title,
            "kind": self.transformed.kind,
            "single_precision": self.transformed.single_precision,
        }

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row is in the range at `index`."""
        first_bin = self.filled_bins[self.starts[index]]
        last_bin = self.filled_bins[self.stops[index] - 1]
        mask = (self.bins >= first_bin) & (self.bins <= last_bin)
        if self.is_derived or first_bin < last_bin:
            return mask
        return self._narrow_to_single_value(mask)

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the change in the share of one disclosable value, or else of a range with rounded ends."""
        values = self.transformed.values
        values_in_set = values[row_set.mask]
        lowest = values_in_set.min()
        highest = values_in_set.max()
        if lowest == highest and not self.transform.is_nested and self.rounder.is_disclosable(lowest):
            return self._make_share_change(
                FindingCode.VALUE_SHARE_CHANGE, row_set.shares, value=lowest, **self.scale_values
            )

        is_lower_tail = self.starts[row_set.index] == 0
        is_upper_tail = not is_lower_tail and self.stops[row_set.index] == len(self.filled_bins)
        low = None if is_lower_tail else self.rounder.round(lowest, "down")
        high = None if is_upper_tail else self.rounder.round(highest, "up")
        # Rounding may add rows to the range, and the stated shares must be those of the stated range.
        mask = (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high))
        shares = SideShares.from_mask(mask, self.partition.is_test)
        return self._make_share_change(FindingCode.RANGE_SHARE_CHANGE, shares, low=low, high=high, **self.scale_values)

    def _narrow_to_single_value(self, bin_mask: np.ndarray) -> np.ndarray:
        """Return the rows with the bin's median value if they account for its change, and otherwise `bin_mask`.

        A value that only a small side or a later period holds has no bin of its own, but may be all that changed.
        """
        values = self.column.values
        median = np.quantile(values[bin_mask], 0.5, method="lower")
        value_mask = bin_mask & (values == median)
        bin_gap = self._compute_signed_gap(bin_mask)
        value_gap = self._compute_signed_gap(value_mask)
        return value_mask if value_gap * bin_gap > MIN_SINGLE_VALUE_FRACTION * bin_gap**2 else bin_mask

    def _compute_signed_gap(self, mask: np.ndarray) -> float:
        """Return test's share of the rows in `mask` minus train's."""
        train_share, test_share = count_by_side(mask, self.partition.is_test, 2)[:, 1] / self.totals
        return test_share - train_share


class SingleLevelSets(BinSets):
    """Each bin of a categorical input."""

    def __init__(self, nulls: NullSets, column_input: ColumnInput, bins: np.ndarray) -> None:
        super().__init__(nulls, column_input, bins)
        # The rarest level comes first, so that it wins a tie with its complement.
        self.filled_bins = self.filled_bins[::-1]
        self.counts = self.bin_counts[:, self.filled_bins]

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row has the level at `index`."""
        return self.bins == self.filled_bins[index]

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the change in a level's share. The level is None if it is rare, or stands for all rare levels."""
        values: dict[str, Any] = {"transform": self.transform.title, "kind": ColumnKind.TEXT, "value": None}
        binning = self.column_input.binning
        if isinstance(binning, LevelBinning) and self.filled_bins[row_set.index] == binning.other_bin:
            values["common_level_count"] = len(binning.levels)
        elif has_enough_groups(self.partition, row_set.mask):
            first_row = self.column.take(np.flatnonzero(row_set.mask)[:1])
            transformed = self.column_input.compute_values(first_row)
            values["value"] = transformed.strings[transformed.values[0]]
        return self._make_share_change(FindingCode.VALUE_SHARE_CHANGE, row_set.shares, **values)


@cache
def _list_windows(bin_count: int, tails_only: bool) -> np.ndarray:
    """Return the starts and the stops of both tails at every cut, and of overlapping windows of doubling widths."""
    windows = set()
    for cut in range(1, bin_count):
        windows.add((0, cut))
        windows.add((cut, bin_count))
    width = 1
    while not tails_only and width < bin_count:
        stride = max(width // WINDOWS_PER_WIDTH, 1)
        windows.update((start, start + width) for start in range(0, bin_count - width, stride))
        width *= 2
    return np.array(sorted(windows, reverse=True) or [(0, bin_count)]).T
