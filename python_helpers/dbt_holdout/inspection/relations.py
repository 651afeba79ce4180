"""Pairs of columns whose relation to each other changed. The classifier suggests them, and a direct test decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import special, stats

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import Partition, count_by_side
from dbt_holdout.core.tables import Cell
from dbt_holdout.estimators.binning import BIN_COUNT, compute_normal_scores
from dbt_holdout.inspection.bin_labels import NULL_LABEL, BinLabel, label_levels, label_presence, label_ranges
from dbt_holdout.inspection.surprisal import (
    compute_deviance_surprisal,
    compute_min_surprisal,
    compute_normal_surprisal,
)
from dbt_holdout.preprocessing.binning import make_coarse_bin_map
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix
from dbt_holdout.preprocessing.transforms import Value

GRID_SIZE = 6
"""The bins on each axis: null, and five ranges or levels."""
MAX_GRIDS = 3
"""Only the most significant relations are charted."""
PAIRS_PER_FEATURE_DIVISOR = 4
"""The pairs were selected from all pairs, on the same rows. That multiplies the tests by the features over this."""
FITTING_ROUNDS = 30
"""Iterative proportional fitting converges within this many rounds on a grid of this size."""
MIN_FITTED_COUNT = 1e-12
"""Prevents a division by zero for empty cells."""
MIN_CORRELATION_ROWS = 20
"""With fewer rows on a side, a correlation's normal approximation does not hold."""
MIN_SCORE_DEVIATION = 1e-3
"""A column whose normal scores vary less is constant on that side."""
MIN_CORRELATION_VARIANCE = 1e-8
"""Prevents a division by zero for perfectly correlated columns."""
MIN_CORRELATION_CHANGE = 0.02
"""A smaller change is hardly visible at two decimals."""
CORRELATION_SURPRISAL_ALLOWANCE = 3
"""Once a relation has changed significantly, its correlations are quoted even with this much less surprisal."""


@dataclass(frozen=True)
class Relations:
    """The relations that changed."""

    changes: dict[str, Change]
    """For each column in such a relation, the most significant one."""
    cells: list[Cell]
    """The rows of `holdout_joint_distributions`."""


@dataclass(frozen=True)
class _GridAxis:
    """One column of a pair, in at most `GRID_SIZE` bins."""

    feature: str
    tested_bins: np.ndarray
    shown_bins: np.ndarray
    """Differs from `tested_bins` where rounding moved the ends of a range."""
    labels: dict[int, BinLabel]
    scores: np.ndarray | None
    """Each row's normal score, if the column is ordered."""


@dataclass(frozen=True)
class _CorrelationChange:
    """Both sides' rank correlations, and the surprisal of their difference."""

    train_correlation: float
    test_correlation: float
    surprisal: float


@dataclass(frozen=True)
class _ChangedRelation:
    """One pair whose relation changed significantly."""

    feature: str
    other_feature: str
    surprisal: float
    values: dict[str, Any]
    """The entries of `Change.values` that both columns share."""
    cells: list[Cell]


def find_changed_relations(
    dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix, pairs: Sequence[tuple[str, str]]
) -> Relations:
    """Test whether the dependence within each of `pairs` differs between the sides.

    Parameters
    ----------
    dataset
        The rows of both sides.
    encoder
        The fitted encoder.
    matrix
        The result of `encoder.transform` for `dataset`.
    pairs
        The names of the features in each candidate pair.

    Returns
    -------
    Relations
    """
    search_cost = np.log(max(len(dataset.features) / PAIRS_PER_FEATURE_DIVISOR, 1))
    min_surprisal = compute_min_surprisal(encoder) + search_cost
    relations = []
    for feature, other_feature in pairs:
        first = _build_axis(feature, dataset, encoder, matrix)
        second = _build_axis(other_feature, dataset, encoder, matrix)
        relation = _compare_relation(first, second, dataset.partition, min_surprisal)
        if relation is not None:
            relations.append(relation)
    relations.sort(key=lambda relation: -relation.surprisal)

    changes: dict[str, Change] = {}
    for relation in relations:
        pair = (relation.feature, relation.other_feature)
        for feature, other_feature in (pair, pair[::-1]):
            values = {"other_feature": other_feature, **relation.values}
            changes.setdefault(feature, Change(FindingCode.RELATION_CHANGE, feature, values))
    return Relations(changes, [*relation.cells for relation in relations[:MAX_GRIDS]])


def _build_axis(feature: str, dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix) -> _GridAxis:
    """Bin a feature by level or by range, or by whether it is null if its values are not compared."""
    index, column_input = encoder.get_primary_input(feature)
    column = dataset.features[feature]
    scores = None
    if isinstance(column_input.transform, Value):
        bins = matrix.bins[:, index]
        counts = np.bincount(bins, minlength=BIN_COUNT)
        scores = compute_normal_scores(counts)[bins]
        tested_bins = make_coarse_bin_map(counts, False, GRID_SIZE)[bins]
        labelled = label_ranges(column, column_input.transform, tested_bins, dataset.partition.group)
    else:
        # Null and the rarer levels each take one bin.
        max_levels = GRID_SIZE - 2
        is_text = column_input.categorical
        labelled = label_levels(column, dataset.partition, max_levels) if is_text else label_presence(column)
        tested_bins = labelled.bins
    return _GridAxis(feature, tested_bins, labelled.bins, labelled.labels | {0: BinLabel(NULL_LABEL)}, scores)


def _compare_relation(
    first: _GridAxis, second: _GridAxis, partition: Partition, min_surprisal: float
) -> _ChangedRelation | None:
    """Test a pair's grid and its rank correlation, and return None if neither reaches `min_surprisal`."""
    tested_cells = _combine_bins(first.tested_bins, second.tested_bins)
    design_effect = partition.compute_binned_design_effect(tested_cells)
    grid_surprisal = _compare_dependence(_count_cells(tested_cells, partition), design_effect)
    correlation = _compare_correlations(first, second, partition)
    surprisal = max(grid_surprisal, 0.0 if correlation is None else correlation.surprisal)
    if surprisal < min_surprisal:
        return None

    shown_counts = _count_cells(_combine_bins(first.shown_bins, second.shown_bins), partition)
    shares = shown_counts / shown_counts.sum(axis=(1, 2), keepdims=True)
    values: dict[str, Any]
    if correlation is not None and correlation.surprisal >= min_surprisal - CORRELATION_SURPRISAL_ALLOWANCE:
        values = {"train_correlation": correlation.train_correlation, "test_correlation": correlation.test_correlation}
    else:
        values = _select_most_changed_cell(first, second, shares)
    return _ChangedRelation(first.feature, second.feature, surprisal, values, _list_cells(first, second, shares))


def _combine_bins(first_bins: np.ndarray, second_bins: np.ndarray) -> np.ndarray:
    """Return each row's flat index in the grid."""
    return first_bins.astype(np.intp) * GRID_SIZE + second_bins


def _count_cells(cells: np.ndarray, partition: Partition) -> np.ndarray:
    """Count the rows by side, first bin and second bin."""
    return count_by_side(cells, partition.is_test, GRID_SIZE**2).reshape(2, GRID_SIZE, GRID_SIZE)


def _compare_dependence(counts: np.ndarray, design_effect: float) -> float:
    """Return the surprisal of `counts` under a model with each side's own margins and one common dependence."""
    fitted = np.ones(counts.shape)
    for _ in range(FITTING_ROUNDS):
        for axis in range(counts.ndim):
            fitted_margins = np.maximum(fitted.sum(axis=axis, keepdims=True), MIN_FITTED_COUNT)
            fitted *= counts.sum(axis=axis, keepdims=True) / fitted_margins
    is_filled = counts.sum(axis=0) > 0
    margin_count = is_filled.any(axis=0).sum() + is_filled.any(axis=1).sum() - 1
    degrees_of_freedom = max(is_filled.sum() - margin_count, 1)
    deviance = 2 * special.rel_entr(counts, np.maximum(fitted, MIN_FITTED_COUNT)).sum() / design_effect
    return compute_deviance_surprisal(max(deviance, 0), degrees_of_freedom)


def _compare_correlations(first: _GridAxis, second: _GridAxis, partition: Partition) -> _CorrelationChange | None:
    """Test the difference between the sides' rank correlations, or return None if it is undefined or negligible."""
    if first.scores is None or second.scores is None:
        return None
    is_present = (first.tested_bins > 0) & (second.tested_bins > 0)
    correlations = []
    variance = 0.0
    influence = np.zeros(len(partition))
    for side_mask in (is_present & ~partition.is_test, is_present & partition.is_test):
        first_scores = first.scores[side_mask]
        second_scores = second.scores[side_mask]
        row_count = len(first_scores)
        if row_count < MIN_CORRELATION_ROWS or min(first_scores.std(), second_scores.std()) < MIN_SCORE_DEVIATION:
            return None
        first_scores = stats.zscore(first_scores)
        second_scores = stats.zscore(second_scores)
        correlation = float(first_scores @ second_scores / row_count)
        correlations.append(correlation)
        influence[side_mask] = first_scores * second_scores - correlation / 2 * (first_scores**2 + second_scores**2)
        # Ties and outliers make a correlation vary more than it does between normal columns.
        normal_variance = (1 - correlation**2) ** 2
        variance += max(influence[side_mask].var(), normal_variance, MIN_CORRELATION_VARIANCE) / (row_count - 3)

    train_correlation, test_correlation = correlations
    difference = test_correlation - train_correlation
    if abs(difference) < MIN_CORRELATION_CHANGE:
        return None
    standard_error = np.sqrt(variance * partition.compute_mean_design_effect(influence, is_present))
    surprisal = compute_normal_surprisal(difference / standard_error)
    return _CorrelationChange(train_correlation, test_correlation, surprisal)


def _list_cells(first: _GridAxis, second: _GridAxis, shares: np.ndarray) -> list[Cell]:
    """List the cells of the grid, without its empty rows and columns."""
    first_bins = [index for index in first.labels if shares[:, index].any()]
    second_bins = [index for index in second.labels if shares[:, :, index].any()]
    cells = []
    for first_position, first_bin in enumerate(first_bins):
        for second_position, second_bin in enumerate(second_bins):
            train_share, test_share = shares[:, first_bin, second_bin].tolist()
            cell = Cell(
                feature=first.feature,
                other_feature=second.feature,
                bin=first_position,
                label=first.labels[first_bin].text,
                other_bin=second_position,
                other_label=second.labels[second_bin].text,
                train_share=train_share,
                test_share=test_share,
            )
            cells.append(cell)
    return cells


def _select_most_changed_cell(first: _GridAxis, second: _GridAxis, shares: np.ndarray) -> dict[str, Any]:
    """Return the bins and shares of the cell that changed most, on the variance-stabilizing square-root scale."""
    gaps = np.ptp(np.sqrt(shares), axis=0)
    cells = [*((first_bin, second_bin) for second_bin in second.labels) for first_bin in first.labels]
    first_bin, second_bin = max(cells, key=lambda cell: gaps[cell])
    train_share, test_share = shares[:, first_bin, second_bin]
    return {
        "cell": [_make_bin_values(first, first_bin), _make_bin_values(second, second_bin)],
        "train_share": train_share,
        "test_share": test_share,
    }


def _make_bin_values(axis: _GridAxis, index: int) -> dict[str, str | None]:
    """Return the entries of `Change.values` that identify one bin of `axis`."""
    label = axis.labels[index]
    return {"feature": axis.feature, "label": label.text, "level": label.level}
