"""Scores each fold's held-out rows with sets of columns permuted."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.partition import Partition
from dbt_holdout.inspection.permutation import compute_permutation_losses, predict_permuted
from dbt_holdout.model_selection.auc import compute_auc
from dbt_holdout.model_selection.fold_model import FoldModel
from dbt_holdout.preprocessing.encoder import FeatureMatrix

MAX_REPEATS = 4
"""A small fold's rows are repeated up to this many times, which averages over several permutations."""
BLOCK_COUNT = 48
"""A model with more columns is first permuted in this many blocks, to bound the number of predictions."""
MAX_CANDIDATE_COLUMNS = 4 * BLOCK_COUNT
"""Only this many columns, from the blocks with the largest effect, are then permuted one by one."""


@dataclass(frozen=True)
class FoldPermuter:
    """One fold's model and held-out rows, with a fixed permutation of those rows."""

    model: FoldModel
    features: np.ndarray
    is_test: np.ndarray
    row_order: np.ndarray
    features_by_column: dict[str, list[int]]
    """The indices of the features that the model uses, by the name of their column."""

    @classmethod
    def from_rows(cls, model: FoldModel, matrix: FeatureMatrix, partition: Partition, rows: np.ndarray) -> FoldPermuter:
        """Build the features of `rows`, and draw their permutation with a fixed seed."""
        return cls(
            model=model,
            features=model.build_features(matrix, rows),
            is_test=partition.is_test[rows],
            row_order=np.random.default_rng(0).permutation(len(rows)),
            features_by_column=model.used_features_by_column,
        )

    def predict_scores(self, column_sets: Sequence[Collection[str]]) -> np.ndarray:
        """Score the rows with each set of columns permuted, and return an array of shape (sets, rows)."""
        feature_sets = [self._get_feature_indices(names) for names in column_sets]
        return predict_permuted(self.model.predict_scores, self.features, feature_sets, self.row_order)

    def compute_auc_decreases(self, column_sets: Sequence[Collection[str]]) -> np.ndarray:
        """Compute the decrease in the AUC when each set of columns is permuted."""
        weight = np.ones(len(self.is_test))
        _, decreases = compute_permutation_losses(
            self.model.predict_scores,
            lambda score: -compute_auc(score, self.is_test, weight),
            self.features,
            [self._get_feature_indices(names) for names in column_sets],
            self.row_order,
        )
        return decreases

    def select_candidate_columns(self) -> list[str]:
        """Return the model's columns or, if there are many, those of the blocks that change the score most."""
        names = list(self.features_by_column)
        if len(names) <= BLOCK_COUNT:
            return names
        blocks = [names[start::BLOCK_COUNT] for start in range(BLOCK_COUNT)]
        scores = self.predict_scores([(), *blocks])
        squared_changes = np.square(scores[1:] - scores[0]).mean(axis=1)
        candidates = []
        for block_index in np.argsort(-squared_changes, kind="stable"):
            candidates += blocks[block_index]
        return candidates[:MAX_CANDIDATE_COLUMNS]

    def _get_feature_indices(self, names: Collection[str]) -> list[int]:
        """Return the indices of the used features that are computed from any of the columns `names`."""
        indices = []
        for name in names:
            indices += self.features_by_column.get(name, [])
        return indices


def make_fold_permuters(
    models: Sequence[FoldModel], matrix: FeatureMatrix, partition: Partition, rows_per_side: int, min_row_count: int = 1
) -> Iterator[FoldPermuter]:
    """Yield a permuter for each fold that has rows and a non-constant model.

    The folds share the first `rows_per_side` rows of each side. A fold with fewer than `min_row_count` repeats them.
    """
    sampled_rows = partition.select_first_rows(rows_per_side)
    for fold, model in enumerate(models):
        rows = sampled_rows[partition.fold[sampled_rows] == fold]
        if len(rows) and not model.is_constant:
            repeat_count = min(math.ceil(min_row_count / len(rows)), MAX_REPEATS)
            yield FoldPermuter.from_rows(model, matrix, partition, np.tile(rows, repeat_count))
