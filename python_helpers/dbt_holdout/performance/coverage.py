"""Measures the share of test that lies where train has almost no rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.model_selection.weights import MAX_UNCOVERED_SHARE
from dbt_holdout.performance.batch import PredictedBatch, concatenate_sides
from dbt_holdout.performance.relevance import MAX_INSPECTED_FEATURES, MIN_RELEVANCE_SHARE, select_relevant_features

MAX_DENSITY_RATIO = 20
"""A region whose share of test is this many times its share of train is uncovered."""
NEGLIGIBLE_UNCOVERED_SHARE = 0.02
"""A few outlying rows widen no interval."""
PSEUDOCOUNT = 0.5
"""Added to each region's train rows, since a small region can lack them by chance."""
MAX_ROWS = 2000
MIN_LEAF_ROWS = 10
MAX_LEAVES = 12
"""A small tree on this many rows of each side finds any region that is large enough to matter."""


@dataclass(frozen=True)
class UncoveredRows:
    """The test rows that have almost no counterpart in train."""

    share: float
    feature: str | None = None
    """The feature, or the prediction, that contributes most to separating them from train."""

    @property
    def is_excessive(self) -> bool:
        """Whether they are too many for the expected metric to be trusted."""
        return self.share > MAX_UNCOVERED_SHARE

    @property
    def max_hidden_loss(self) -> float:
        """The relative loss if the model had no skill on them."""
        return self.share if self.share > NEGLIGIBLE_UNCOVERED_SHARE else 0.0


def find_uncovered_rows(batch: PredictedBatch, is_in_sample: bool) -> UncoveredRows:
    """Measure the uncovered share of test, in the relevant features and, unless `is_in_sample`, the prediction.

    Irrelevant features are ignored: a new timetable separates every test row from train, yet hides no loss.
    """
    relevance = batch.reference.feature_relevance.overall
    names = select_relevant_features(relevance, MIN_RELEVANCE_SHARE, MAX_INSPECTED_FEATURES)
    by_features = _measure_uncovered_share(batch, [batch.dataset.features[name] for name in names])
    prediction = batch.dataset.prediction
    if by_features.is_excessive or is_in_sample or prediction is None or not batch.reference.uses_prediction:
        return by_features
    # The prediction also reflects the features that are individually irrelevant.
    by_prediction = _measure_uncovered_share(batch, [prediction])
    return max(by_features, by_prediction, key=lambda uncovered: uncovered.share)


def _measure_uncovered_share(batch: PredictedBatch, columns: Sequence[Column]) -> UncoveredRows:
    """Find regions of `columns` with a tree on half of the CV groups, and measure them on the other half."""
    columns = [column for column in columns if column.kind is not ColumnKind.EMBEDDING]
    rows, is_test = concatenate_sides(batch.train_rows[:MAX_ROWS], batch.test_rows[:MAX_ROWS])
    is_fitted = batch.rows.group[rows] % 2 == 0
    has_both_sides = all(is_test[half].any() and not is_test[half].all() for half in (is_fitted, ~is_fitted))
    if not columns or not has_both_sides:
        return UncoveredRows(0.0)
    dataset_rows = batch.dataset_indices[rows]
    matrix = np.column_stack([_encode_ordinally(column.take(dataset_rows), is_fitted & ~is_test) for column in columns])
    tree = DecisionTreeClassifier(
        max_leaf_nodes=MAX_LEAVES, min_samples_leaf=MIN_LEAF_ROWS, class_weight="balanced", random_state=0
    )
    tree.fit(matrix[is_fitted], is_test[is_fitted])
    train_counts, test_counts = count_by_side(tree.apply(matrix[~is_fitted]), is_test[~is_fitted])
    train_shares = (train_counts + PSEUDOCOUNT) / train_counts.sum()
    is_uncovered = test_counts / test_counts.sum() > MAX_DENSITY_RATIO * train_shares
    share = float(test_counts[is_uncovered].sum() / test_counts.sum())
    return UncoveredRows(share, columns[tree.feature_importances_.argmax()].name)


def _encode_ordinally(column: Column, is_counted: np.ndarray) -> np.ndarray:
    """Encode numbers by rank, with null first, and levels by their frequency in the rows where `is_counted`."""
    if column.kind is not ColumnKind.TEXT:
        return stats.rankdata(np.where(column.is_null, -np.inf, column.values), "dense")
    level_indices = np.unique(column.values, return_inverse=True)[1]
    return np.bincount(level_indices, is_counted)[level_indices]
