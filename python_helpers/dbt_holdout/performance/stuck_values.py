"""Detects a feature that holds one value, or null, in a segment of test where it varied in train."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.inspection.conditions import SegmentSearch, make_equality_condition
from dbt_holdout.performance.batch import PredictedBatch, concatenate_sides
from dbt_holdout.performance.estimate import count_groups, estimate_mean

MIN_SEARCH_STANDARD_ERRORS = 3.0
"""A value's share of all rows must increase by this much before a segment is searched for."""
MIN_STUCK_STANDARD_ERRORS = 6.0
"""Its share of the segment must increase by this much, which allows for the search."""
MIN_STUCK_SHARE = 0.4
MIN_STUCK_RATIO = 3.0
"""A stuck value holds this share of the segment in test, and this many times its share in train. Less is drift."""
MAX_OUTSIDE_INCREASE_RATIO = 0.25
"""An increase outside the segment of this part of that inside is a change of the whole column, for the column check."""
MIN_VARIANCE = 1e-9
"""Prevents a division by zero for a constant feature."""


@dataclass(frozen=True)
class StuckValue:
    """A value that a feature holds in much of one segment of test."""

    value: Condition
    """The condition that the feature equals the value."""
    segment: tuple[Condition, ...]
    train_share: float
    test_share: float
    """The value's shares of the segment's rows."""
    affected_share: float
    """The share of all test rows that hold the value in excess of train's rate."""

    @property
    def feature(self) -> str:
        """The name of the feature."""
        return self.value.feature


def find_stuck_values(batch: PredictedBatch, features: Sequence[str]) -> list[StuckValue]:
    """Find those of `features` that are stuck on one value in a segment of test."""
    candidates = [_find_overrepresented_value(batch, name) for name in features]
    values = [value for value in candidates if value is not None]
    if not values:
        return []
    search = SegmentSearch.from_columns(
        batch.select_segment_features().values(),
        batch.dataset_indices[batch.test_rows],
        batch.rows.group[batch.test_rows],
    )
    stuck_values = [_locate_stuck_value(batch, search, value) for value in values]
    return [stuck for stuck in stuck_values if stuck is not None]


def _find_overrepresented_value(batch: PredictedBatch, feature: str) -> Condition | None:
    """Return the condition that `feature` equals the value whose share increased most significantly, if any did."""
    column = batch.dataset.features[feature]
    if column.kind is ColumnKind.EMBEDDING:
        return None
    rows, is_test = concatenate_sides(batch.train_rows, batch.test_rows)
    column = column.take(batch.dataset_indices[rows])
    _, first_rows, value_indices = np.unique(column.hash_values(), return_index=True, return_inverse=True)
    train_counts, test_counts = count_by_side(value_indices, is_test)
    train_row_count = len(batch.train_rows)
    test_row_count = len(batch.test_rows)
    increases = test_counts / test_row_count - train_counts / train_row_count
    pooled_shares = (train_counts + test_counts) / len(rows)
    variances = (pooled_shares * (1 - pooled_shares)).clip(MIN_VARIANCE) * (1 / train_row_count + 1 / test_row_count)
    z_scores = np.where(test_counts >= MIN_DISCLOSED_GROUPS, increases / np.sqrt(variances), 0)
    best = z_scores.argmax()
    if z_scores[best] > MIN_SEARCH_STANDARD_ERRORS:
        return make_equality_condition(column, column.values[first_rows[best]])
    return None


def _locate_stuck_value(batch: PredictedBatch, search: SegmentSearch, value: Condition) -> StuckValue | None:
    """Find the segment of test in which `value` is concentrated, and test whether the feature is stuck there."""
    group = batch.rows.group
    has_value = batch.match_conditions([value])
    segment = search.find_best(has_value[batch.test_rows].astype(float), excluded_feature=value.feature)
    is_inside = batch.match_conditions(segment)
    train_inside, train_outside = _partition_rows(batch.train_rows, is_inside)
    test_inside, test_outside = _partition_rows(batch.test_rows, is_inside)
    stuck_rows = test_inside[has_value[test_inside]]
    group_count = min(count_groups(group[train_inside]), count_groups(group[stuck_rows]))
    if not len(test_outside) or group_count < MIN_DISCLOSED_GROUPS:
        return None

    train_share = estimate_mean(has_value[train_inside].astype(float), group[train_inside])
    test_share = estimate_mean(has_value[test_inside].astype(float), group[test_inside])
    increase = test_share.value - train_share.value
    outside_increase = has_value[test_outside].mean() - has_value[train_outside].sum() / max(len(train_outside), 1)
    standard_error = math.hypot(train_share.standard_error, test_share.standard_error)
    is_local = outside_increase < MAX_OUTSIDE_INCREASE_RATIO * increase
    is_significant = increase > MIN_STUCK_STANDARD_ERRORS * standard_error
    is_dominant = test_share.value >= max(MIN_STUCK_SHARE, MIN_STUCK_RATIO * train_share.value)
    if not (is_local and is_significant and is_dominant):
        return None
    affected_share = increase * len(test_inside) / len(batch.test_rows)
    return StuckValue(value, tuple(segment), train_share.value, test_share.value, affected_share)


def _partition_rows(rows: np.ndarray, is_inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide `rows` into those inside a segment and those outside, given a mask over the whole batch."""
    return rows[is_inside[rows]], rows[~is_inside[rows]]
