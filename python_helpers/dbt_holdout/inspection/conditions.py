"""Evaluates conditions on columns, and searches for the segment in which a per-row score is highest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS, ValueRounder
from dbt_holdout.estimators.bin_subsets import FixedSubsets
from dbt_holdout.estimators.box_search import BoxSearch
from dbt_holdout.preprocessing.binning import count_groups_by_index

MAX_SEARCHED_ROWS = 6_000
"""Enough to locate a segment. The caller tests it on all rows."""
MAX_LEVELS = 30
"""The most values of one column that are tried for equality."""
THRESHOLD_QUANTILES = np.arange(1, 20) / 20
"""Finer steps would select almost the same rows, and add to the correction for multiple testing."""
MIN_THRESHOLD_VALUES = 3
"""With fewer distinct values, counting null, an equality already expresses every threshold."""
MIN_STATISTIC_RATIO = 1.15
"""A further condition must raise the t statistic by this factor, which keeps a segment's description short."""


def make_condition(column: Column, **fields: Any) -> Condition:
    """Make a condition on `column`, from the `fields` of `Condition` that select values."""
    return Condition(column.name, column.kind, is_single_precision=column.single_precision, **fields)


def make_equality_condition(column: Column, value: float) -> Condition:
    """Make the condition that `column` equals `value`.

    Parameters
    ----------
    column
        Any column but an embedding.
    value
        An entry of `column.values`, which may stand for null. The condition holds it exactly, so the caller must
        check that at least `MIN_DISCLOSED_GROUPS` groups have it before the condition is shown.

    Returns
    -------
    Condition
    """
    is_text = column.kind is ColumnKind.TEXT
    is_null = value < 0 if is_text else np.isnan(value)
    if is_null:
        return make_condition(column, includes_null=True, includes_values=False)
    if is_text:
        return make_condition(column, levels=(column.labels[int(value)].as_py(),))
    return make_condition(column, lower=float(value), upper=float(value))


def match_conditions(conditions: Iterable[Condition], columns: Mapping[str, Column], rows: np.ndarray) -> np.ndarray:
    """Return which of `rows` satisfy all `conditions`.

    Parameters
    ----------
    conditions
        If there are none, every row matches.
    columns
        The columns by name.
    rows
        Indices into the columns.

    Returns
    -------
    bool array with the length of `rows`
    """
    is_match = np.ones(len(rows), bool)
    for condition in conditions:
        is_match &= match_condition(condition, columns[condition.feature].take(rows))
    return is_match


def match_condition(condition: Condition, column: Column) -> np.ndarray:
    """Return which rows of `column` satisfy `condition`."""
    is_match = np.full(len(column), condition.includes_values)
    if condition.levels:
        is_listed = pc.is_in(column.labels, pa.array(condition.levels, column.labels.type))
        is_match &= column.map_labels(is_listed.to_numpy(zero_copy_only=False), False) != condition.excludes_levels
    if condition.lower is not None:
        is_match &= column.values >= condition.lower
    if condition.upper is not None:
        is_match &= column.values < condition.upper if condition.excludes_upper else column.values <= condition.upper
    is_match[column.is_null] = condition.includes_null
    return is_match


@dataclass(frozen=True)
class _ColumnCandidates:
    """The conditions to try on one column."""

    conditions: list[Condition]
    """Their thresholds are not rounded yet."""
    bins: np.ndarray
    """Each searched row's bin. No condition distinguishes two rows of one bin."""
    subsets: FixedSubsets
    """The bins that satisfy each condition."""


@dataclass(frozen=True)
class SegmentSearch:
    """A search among a fixed list of conditions, which can be repeated for several scores on the same rows."""

    candidates: Sequence[_ColumnCandidates]
    row_count: int
    rounders: Mapping[str, ValueRounder]

    @classmethod
    def from_columns(
        cls, columns: Iterable[Column], rows: np.ndarray, group: np.ndarray, limit: int = MAX_SEARCHED_ROWS
    ) -> Self:
        """List the conditions to try: frequent values, their complements, and thresholds at quantiles.

        Parameters
        ----------
        columns
            The columns that may define a segment. Embeddings are skipped.
        rows
            Indices into the columns.
        group
            The CV group of each of `rows`. No condition holds a value of fewer than `MIN_DISCLOSED_GROUPS` groups.
        limit
            Only this many of the first `rows` are searched.

        Returns
        -------
        SegmentSearch
        """
        columns = [column for column in columns if column.kind is not ColumnKind.EMBEDDING]
        if not columns or not len(rows):
            return cls([], 0, {})
        searched_rows = rows[:limit]
        candidates = []
        for column in columns:
            list_candidates = _list_text_candidates if column.kind is ColumnKind.TEXT else _list_number_candidates
            candidates.append(list_candidates(column.take(searched_rows), group[:limit]))
        # A threshold must avoid the values of the other rows too. Their groups are unknown, so they count as one.
        all_groups = np.full(len(columns[0]), group[0])
        all_groups[rows] = group
        rounders = {column.name: ValueRounder.from_column(column, all_groups) for column in columns}
        return cls([found for found in candidates if found.conditions], len(searched_rows), rounders)

    @property
    def candidate_count(self) -> int:
        """The number of conditions that each step tries, for a correction for multiple testing."""
        return sum(len(found.conditions) for found in self.candidates)

    def find_best(
        self,
        score: np.ndarray,
        depth: int = 1,
        excluded_feature: str | None = None,
        variance: np.ndarray | None = None,
    ) -> list[Condition]:
        """Find the segment whose mean score exceeds that of the other rows most significantly.

        Parameters
        ----------
        score
            A value for each of the `rows` that `from_columns` was given.
        depth
            The most conditions.
        excluded_feature
            The name of a column that no condition may use.
        variance
            The variance of each score. If it is given, the segment's mean is tested against 0 instead.

        Returns
        -------
        list of Condition
            In the order of their selection, so each prefix is a segment too. Empty if no segment has a higher mean.
            Thresholds are rounded after the search, so use `match_conditions` to measure the segment.
        """
        if not self.candidates:
            return []
        score = score[: self.row_count]
        counts = np.ones(self.row_count)
        if variance is None:
            statistics = np.array([score - score.mean(), counts])
        else:
            statistics = np.array([score, counts, variance[: self.row_count]])
        search = BoxSearch(
            bins=[found.bins for found in self.candidates],
            statistics=statistics,
            score=_compute_t_statistic,
            get_subsets=lambda feature: self.candidates[feature].subsets,
            min_score_ratio=MIN_STATISTIC_RATIO,
            screens_features=False,
        )
        names = [found.conditions[0].feature for found in self.candidates]
        features = [index for index, name in enumerate(names) if name != excluded_feature]
        conditions = []
        for constraint in search.grow(features, depth):
            condition = self.candidates[constraint.feature].conditions[constraint.subset.index]
            conditions.append(self._round_threshold(condition))
        return conditions

    def _round_threshold(self, condition: Condition) -> Condition:
        """Round a threshold that too few groups hold. Rounding down keeps the rows that equal it on their side."""
        if condition.is_single_value:
            return condition
        rounder = self.rounders[condition.feature]
        if condition.lower is not None:
            return replace(condition, lower=rounder.round(condition.lower, "down"))
        if condition.upper is not None:
            return replace(condition, upper=rounder.round(condition.upper, "down"))
        return condition


def _compute_t_statistic(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Compute the t statistic of each set of rows, from its sums of scores, of rows and, optionally, of variances."""
    score_sum, row_count, *variance_sums = sums
    variance = variance_sums[0] if variance_sums else row_count * (1 - row_count / totals[1])
    statistic = score_sum / np.sqrt(np.maximum(variance, 1))
    return np.where(row_count >= MIN_DISCLOSED_GROUPS, statistic, 0)


def _list_text_candidates(column: Column, group: np.ndarray) -> _ColumnCandidates:
    """List the conditions that a text column equals, or does not equal, each of its most frequent values."""
    values, value_indices = np.unique(column.values, return_inverse=True)
    group_counts = count_groups_by_index(value_indices, group, len(values))
    # Ties break by the text's hash, because its index depends on the order of the rows.
    hashes = np.append(column.label_hashes, np.uint64(0))[values]
    frequent = np.lexsort((hashes, -group_counts))[:MAX_LEVELS]
    frequent = frequent[group_counts[frequent] >= MIN_DISCLOSED_GROUPS]

    value_bins = np.full(len(values), len(frequent), np.uint8)
    value_bins[frequent] = np.arange(len(frequent))
    is_equal = np.eye(len(frequent), len(frequent) + 1, dtype=bool)
    equalities = [make_equality_condition(column, value) for value in values[frequent]]
    conditions = [*equalities, *map(_negate_equality, equalities)]
    return _ColumnCandidates(conditions, value_bins[value_indices], FixedSubsets(np.vstack([is_equal, ~is_equal])))


def _negate_equality(condition: Condition) -> Condition:
    """Return the complement of the condition that a column equals one text, or is null."""
    return replace(
        condition,
        includes_null=not condition.includes_null,
        includes_values=True,
        excludes_levels=bool(condition.levels),
    )


def _list_number_candidates(column: Column, group: np.ndarray) -> _ColumnCandidates:
    """List the conditions on a column of numbers or times: null, each of a few values, and both sides of quantiles."""
    values, value_indices = np.unique(column.values, return_inverse=True)
    levels = np.zeros(0)
    if len(values) <= MAX_LEVELS:
        group_counts = count_groups_by_index(value_indices, group, len(values))
        levels = values[(group_counts >= MIN_DISCLOSED_GROUPS) & ~np.isnan(values)]
    thresholds = np.zeros(0)
    if len(values) >= MIN_THRESHOLD_VALUES:
        thresholds = np.unique(np.nanquantile(column.values, THRESHOLD_QUANTILES, method="higher"))

    # Each breakpoint has a bin to itself, and so has each gap between two of them.
    breakpoints = np.union1d(levels, thresholds)
    intervals = breakpoints.searchsorted(values, side="left") + breakpoints.searchsorted(values, side="right")
    intervals[np.isnan(values)] = -1
    _, first_indices, value_bins = np.unique(intervals, return_index=True, return_inverse=True)
    bin_values = values[first_indices]

    conditions = [make_equality_condition(column, level) for level in levels]
    masks = [bin_values == levels[:, None]]
    if np.isnan(values[-1]):
        null_condition = make_equality_condition(column, np.nan)
        conditions += [null_condition, _negate_equality(null_condition)]
        masks += [np.isnan(bin_values), ~np.isnan(bin_values)]
    conditions += [make_condition(column, lower=threshold) for threshold in thresholds.tolist()]
    conditions += [make_condition(column, upper=threshold, excludes_upper=True) for threshold in thresholds.tolist()]
    masks += [bin_values >= thresholds[:, None], bin_values < thresholds[:, None]]
    return _ColumnCandidates(conditions, value_bins.astype(np.uint8)[value_indices], FixedSubsets(np.vstack(masks)))
