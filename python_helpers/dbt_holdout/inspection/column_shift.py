"""The column rule: nulls, a value or a range hold a significantly and much larger share of one side's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.finding import Change
from dbt_holdout.inspection.changes import FeatureChanges, find_feature_changes
from dbt_holdout.inspection.level_sets import UnsharedValueSet
from dbt_holdout.inspection.row_sets import RowSetFamily, ScoredRowSet, count_weighted_rows
from dbt_holdout.inspection.summary_changes import ScoredChange
from dbt_holdout.inspection.surprisal import compute_min_surprisal
from dbt_holdout.inspection.tolerance import MIN_SHARE_RATIO, compute_tolerated_share
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MIN_MARGIN = 2.0
"""The standard errors by which a set must pass both limits. Whether it changed at all is tested far more strictly."""
FALSE_UNCERTAIN_RATE = 0.02
"""The highest probability that any column is uncertain between sides with one distribution."""
MAX_VARIANCE_SHARE = 0.5
"""A share's binomial variance peaks here, so using it for any higher limit is conservative."""
MIN_SHARE_VARIANCE = 1e-12
"""Prevents a division by zero for an empty set."""
MIN_SELF_EVIDENT_SIZE = 0.5
"""If this share of the rows moved, the medians show why the limits are exceeded, and no range is added."""


class LimitStatus(StrEnum):
    """How a change compares with the limits that follow from `max_auc`. Worst first."""

    EXCEEDED = auto()
    """It passes the limits by more than sampling error."""
    UNCERTAIN = auto()
    """It passes the limits as measured, but within sampling error."""
    WITHIN = auto()
    """It is significant, but smaller than the limits."""


@dataclass(frozen=True)
class ColumnShift:
    """How one feature changed.

    Attributes
    ----------
    feature
        The column's name.
    status
        The result of the column rule.
    size
        From 0 to 1: the difference between the sides' shares of the rows that changed.
    change
        The change that explains `status`.
    all_changes
        The column's significant changes, the strongest first. It may be empty, since `UNCERTAIN` needs less evidence.
    """

    feature: str
    status: LimitStatus
    size: float
    change: Change
    all_changes: tuple[Change, ...]


@dataclass(frozen=True)
class _ColumnRule:
    """The thresholds of the column rule for one dataset."""

    tolerated_share: float
    min_exceeded_surprisal: float
    min_uncertain_surprisal: float
    side_sizes: np.ndarray
    """Each side's weighted row count, of shape (2, 1)."""

    def compute_margins(self, family: RowSetFamily) -> np.ndarray:
        """Return the standard errors by which each set passes the nearer limit, if the rows were independent."""
        shares = family.counts / self.side_sizes
        opposite_shares = shares[::-1]
        opposite_variance = opposite_shares * (1 - opposite_shares).clip(0) / self.side_sizes[::-1]

        def compute_margin(limits: np.ndarray, slope: float) -> np.ndarray:
            """Return the margin over `limits`, which rise with the opposite side's share at `slope`."""
            capped_limits = limits.clip(max=MAX_VARIANCE_SHARE)
            variance = capped_limits * (1 - capped_limits) / self.side_sizes + slope**2 * opposite_variance
            return (shares - limits) / np.sqrt(variance + MIN_SHARE_VARIANCE)

        difference_margins = compute_margin(opposite_shares + self.tolerated_share, 1)
        ratio_margins = compute_margin(MIN_SHARE_RATIO * opposite_shares, MIN_SHARE_RATIO)
        return np.minimum(difference_margins, ratio_margins).max(axis=0)

    def applies_to(self, family: RowSetFamily) -> bool:
        """Return whether `family` is subject to the rule and has enough evidence to be worth testing."""
        # The unshared exact values of a number are neither one value nor a range.
        if isinstance(family, UnsharedValueSet) and family.is_derived:
            return False
        return bool(family.evidence.max(initial=0) >= self.min_uncertain_surprisal)

    def find_exceeding_sets(self, family: RowSetFamily, margins: np.ndarray) -> list[ScoredRowSet]:
        """Return significant sets that pass the limits by `MIN_MARGIN` under their own design effect."""
        exceeding_sets = []
        # The second search finds the widest margin, in case the design effect erases the first result's margin.
        for min_margin in (MIN_MARGIN, max(MIN_MARGIN, margins.max())):
            for row_set in family.find_significant_sets(self.min_exceeded_surprisal, margins >= min_margin):
                if margins[row_set.index] >= MIN_MARGIN * np.sqrt(row_set.design_effect):
                    exceeding_sets.append(row_set)
        return exceeding_sets


def measure_column_shifts(
    dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix, max_auc: float
) -> dict[str, ColumnShift]:
    """Find each feature's changes, and apply the column rule to it.

    Parameters
    ----------
    dataset
        The rows of both sides.
    encoder
        An encoder that was fitted on both sides, or on train alone.
    matrix
        The result of `encoder.transform` for `dataset`.
    max_auc
        The setting from which the limits follow.

    Returns
    -------
    dict[str, ColumnShift]
        The features that changed, ordered by status and then by descending size.
    """
    partition = dataset.partition
    rule = _ColumnRule(
        tolerated_share=compute_tolerated_share(max_auc),
        min_exceeded_surprisal=compute_min_surprisal(encoder),
        min_uncertain_surprisal=compute_min_surprisal(encoder, FALSE_UNCERTAIN_RATE),
        side_sizes=count_weighted_rows(partition, np.zeros(len(partition), np.intp), 1),
    )
    shifts = {}
    for feature_changes in find_feature_changes(dataset, encoder, matrix, dataset.features):
        shift = _apply_column_rule(rule, feature_changes)
        if shift is not None:
            shifts[shift.feature] = shift

    distinct_shifts = [shift for shift in shifts.values() if not _repeats_parsed_feature(shift, shifts, dataset)]
    statuses = list(LimitStatus)
    distinct_shifts.sort(key=lambda shift: (statuses.index(shift.status), -shift.size))
    return {shift.feature: shift for shift in distinct_shifts}


def _apply_column_rule(rule: _ColumnRule, feature_changes: FeatureChanges) -> ColumnShift | None:
    """Return one feature's shift, or None if it has no change and no set that passes the limits."""
    uncertain_sets = []
    exceeding_sets = []
    for family in filter(rule.applies_to, feature_changes.families):
        margins = rule.compute_margins(family)
        uncertain_sets += family.find_significant_sets(rule.min_uncertain_surprisal, margins >= 0)
        exceeding_sets += rule.find_exceeding_sets(family, margins)

    all_changes = tuple(scored.change for scored in feature_changes.changes)
    leading = next(iter(feature_changes.changes), None)
    row_sets = exceeding_sets or uncertain_sets
    if row_sets:
        status = LimitStatus.EXCEEDED if exceeding_sets else LimitStatus.UNCERTAIN
        strongest_set = max(row_sets, key=lambda row_set: row_set.surprisal * row_set.family.priority)
        change = _select_explaining_change(leading, strongest_set, row_sets)
        return ColumnShift(feature_changes.feature, status, strongest_set.size, change, all_changes)
    if leading is None:
        return None
    return ColumnShift(feature_changes.feature, LimitStatus.WITHIN, _compute_size(leading), leading.change, all_changes)


def _select_explaining_change(
    leading: ScoredChange | None, strongest_set: ScoredRowSet, row_sets: list[ScoredRowSet]
) -> Change:
    """Return the column's leading change if it summarizes one of `row_sets`, and otherwise the strongest set's."""
    if leading is None or leading.row_set is not None:
        return strongest_set.change
    if leading.family is not None and all(row_set.family is not leading.family for row_set in row_sets):
        return strongest_set.change
    if leading.family is strongest_set.family and strongest_set.size < MIN_SELF_EVIDENT_SIZE:
        return replace(leading.change, values={**leading.change.values, "exceeding_rows": strongest_set.change})
    return leading.change


def _compute_size(scored: ScoredChange) -> float:
    """Return the gap in shares of the change's set, or else the largest gap in its family, or else 0."""
    if scored.row_set is not None:
        return scored.row_set.size
    if scored.family is not None:
        return float(scored.family.share_gaps.max())
    return 0.0


def _repeats_parsed_feature(shift: ColumnShift, shifts: Mapping[str, ColumnShift], dataset: Dataset) -> bool:
    """Return whether `shift` concerns unparsed text, and the column that it came from reports the same change."""
    parsed_feature = dataset.features[shift.feature].unparsed_from
    if parsed_feature is None or parsed_feature not in shifts:
        return False
    return shifts[parsed_feature].change == replace(shift.change, feature=parsed_feature)
