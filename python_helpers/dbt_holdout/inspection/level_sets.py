"""Row sets made of several exact values: those that one side lacks, and those that became far more common."""

from typing import Any

import numpy as np
lazy from scipy import special

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.side import Side
from dbt_holdout.inspection.row_sets import (
    NullSets,
    PresentRowSetFamily,
    ScoredRowSet,
    SideShares,
    count_weighted_rows,
    list_disclosable_levels,
)
from dbt_holdout.inspection.surprisal import compute_log_likelihood_ratios
from dbt_holdout.preprocessing.binning import MIN_LEVEL_GROUPS, count_groups_by_index

MAX_LISTED_LEVELS = 3
"""A change lists at most this many levels, beside their count."""
MIN_UNION_RATIO = 3
"""Above the column rule's ratio, because selecting the levels that moved most biases their union's ratio upwards."""
MIN_ESTABLISHED_LEVEL_GROUPS = 20
"""If each of train's levels has this many CV groups, a new level is worth reporting even in a few rows."""
MIN_NEW_LEVEL_EVIDENCE = 6.5
"""Train must still be large enough to have shown that level. Ten rows have this evidence if the sides are equal."""
EXACT_NUMBER_PRIORITY = 0.5
"""Any shift of a number also changes its exact values, so other families describe it better."""


class UnsharedValueSet(PresentRowSetFamily):
    """The rows of `side` whose exact value the opposite side lacks.

    Any sample lacks some rare values. By the Good-Turing estimate, chance explains as large a share as the opposite
    side has of values that only one of its CV groups holds. Those rows represent the opposite side in the set.
    """

    def __init__(self, nulls: NullSets, value_indices: np.ndarray, group_counts: np.ndarray, side: Side) -> None:
        super().__init__(nulls)
        self.group_counts = group_counts
        self.side = side
        if self.column.kind is not ColumnKind.TEXT:
            self.is_derived = True
            self.priority = EXACT_NUMBER_PRIORITY

        # A row of `side` is in the set if no opposite group holds its value, and an opposite row if exactly one does.
        is_opposite_row = self.partition.is_test != side
        self._mask = self.is_eligible & (group_counts[side.opposite][value_indices] == is_opposite_row)
        counts = count_weighted_rows(self.partition, self._mask, 2)[:, 1:]
        shares = counts[:, 0] / self.totals
        self.counts = counts if shares[side] > shares[side.opposite] else np.zeros((2, 1))
        # A sample that misses a value also makes it unshared on the other side, which at most doubles the variance.
        self.variance_factor = 2 if counts[side.opposite, 0] else 1

    def has_notable_new_level(self) -> bool:
        """Return whether test has a new, disclosable level although train's set of levels is well established."""
        if self.side is not Side.TEST or self.is_derived:
            return False
        train_group_counts = self.group_counts[Side.TRAIN]
        is_established = train_group_counts[train_group_counts > 0].min() >= MIN_ESTABLISHED_LEVEL_GROUPS
        return bool(is_established and self.evidence[0] >= MIN_NEW_LEVEL_EVIDENCE and self._list_levels(Side.TEST))

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row is in the family's only set."""
        return self._mask

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the new or lost values, with the share that chance would give."""
        values: dict[str, Any] = {
            "kind": self.column.kind,
            "value_count": np.count_nonzero(self._count_unshared_groups(self.side)),
            "levels": self._list_levels(self.side)[:MAX_LISTED_LEVELS],
        }
        shares = row_set.shares
        if self.side is Side.TRAIN:
            values["chance_share"] = shares.test_share
            return self._make_share_change(FindingCode.LOST_VALUES, SideShares(shares.train_share, 0.0), **values)
        lost_levels = self._list_levels(Side.TRAIN)
        values["chance_share"] = shares.train_share
        values["lost_levels"] = lost_levels[:MAX_LISTED_LEVELS]
        values["lost_level_count"] = len(lost_levels)
        return self._make_share_change(FindingCode.NEW_VALUES, SideShares(0.0, shares.test_share), **values)

    def _count_unshared_groups(self, side: Side) -> np.ndarray:
        """Return each value's number of CV groups on `side`, or 0 if the opposite side has the value too."""
        return np.where(self.group_counts[side.opposite] == 0, self.group_counts[side], 0)

    def _list_levels(self, side: Side) -> list[str]:
        """Return the disclosable levels that only `side` has, or an empty list for a column of numbers."""
        if self.column.kind is not ColumnKind.TEXT:
            return []
        return list_disclosable_levels(self.column, self._count_unshared_groups(side))


class LevelUnionSets(PresentRowSetFamily):
    """Growing unions of the levels that are each far more common on `side`, in descending order of evidence."""

    priority = 1.2

    def __init__(self, nulls: NullSets, level_counts: np.ndarray, group_counts: np.ndarray, side: Side) -> None:
        super().__init__(nulls)
        self.group_counts = group_counts
        shares = level_counts / self.totals[:, None]
        is_candidate = group_counts >= MIN_LEVEL_GROUPS
        levels = np.flatnonzero(is_candidate & (shares[side] > MIN_UNION_RATIO * shares[side.opposite]))
        evidence = compute_log_likelihood_ratios(level_counts[:, levels], self.totals)
        order = np.argsort(-evidence, kind="stable")
        self.levels = levels[order]

        # Levels with equal evidence join a union together, because their order among themselves is arbitrary.
        sizes = np.flatnonzero(np.diff(evidence[order], append=-1)) + 1
        self.sizes = sizes[sizes > 1]
        self.counts = level_counts[:, self.levels].cumsum(axis=1)[:, self.sizes - 1]
        # The logarithm of the number of unions of each size, times the number of sizes.
        self.search_cost = -special.betaln(self.sizes + 1, np.count_nonzero(is_candidate) - self.sizes + 1)

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row has a level of the union at `index`."""
        return np.isin(self.column.values, self.levels[: self.sizes[index]])

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the change in a union's share, with its most common disclosable levels."""
        levels = self.levels[: self.sizes[row_set.index]]
        group_counts = np.zeros_like(self.group_counts)
        group_counts[levels] = self.group_counts[levels]
        return self._make_share_change(
            FindingCode.VALUE_SHARE_CHANGE,
            row_set.shares,
            kind=ColumnKind.TEXT,
            value_count=len(levels),
            levels=list_disclosable_levels(self.column, group_counts)[:MAX_LISTED_LEVELS],
        )


def build_unshared_value_sets(nulls: NullSets, value_indices: np.ndarray) -> list[UnsharedValueSet]:
    """Build the sets of new and of lost values. `value_indices` numbers each row's value, with -1 for null."""
    partition = nulls.partition
    value_count = value_indices.max() + 1
    cells = np.where(value_indices < 0, -1, value_indices + partition.is_test * value_count)
    group_counts = count_groups_by_index(cells, partition.group, 2 * value_count).reshape(2, value_count)
    return [UnsharedValueSet(nulls, value_indices, group_counts, side) for side in (Side.TEST, Side.TRAIN)]


def build_level_union_sets(nulls: NullSets) -> list[LevelUnionSets]:
    """Build the unions of a text column's levels that are more common in test, and those more common in train."""
    levels = nulls.column.values
    level_count = len(nulls.column.labels)
    level_counts = count_weighted_rows(nulls.partition, levels + 1, level_count + 1)[:, 1:]
    group_counts = count_groups_by_index(levels, nulls.partition.group, level_count)
    return [LevelUnionSets(nulls, level_counts, group_counts, side) for side in (Side.TEST, Side.TRAIN)]
