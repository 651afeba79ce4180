"""Supervised encoding of a vectorizer's wide matrix as one column of bins, fitted for each fold.

The linear score is a target encoding for exact values, naive Bayes for words, and the difference in means for an
embedding. A training row's score comes from the other inner folds, so it is as noisy as a held-out row's.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dbt_holdout.core.partition import Partition
from dbt_holdout.estimators.binning import BIN_COUNT

type Matrix = sparse.csr_matrix | np.ndarray
"""A vectorizer's output. A sparse one is binary."""

MIN_INNER_FOLDS = 4
"""The training rows are divided into at least this many, so that each one's encoding uses most of the rows."""
RIDGE_PENALTIES = (0.3, 3.0, 30.0, 300.0)
"""The candidate penalties on a coefficient, of which the inner folds choose one."""
MIN_Z_SCORE = 2.5
"""A score with weaker out-of-fold evidence is dropped, which saves computing it for every row."""
TAIL_SHARE = 0.001
"""The share of scores that may lie beyond each end of the bins, so that outliers do not stretch them."""
RANGE_SAMPLE_SIZE = 5_000
"""Enough scores to estimate those ends."""
EPSILON = 1e-9
"""Prevents a division by zero for an empty inner fold or a constant score."""
MIN_VARIANCE = 1e-3
"""Keeps the z-score of an almost constant score near zero."""


def compute_linear_score(matrix: Matrix, coefficients: np.ndarray) -> np.ndarray:
    """Multiply `matrix` by `coefficients`, with the same result for a row in any batch."""
    if sparse.issparse(matrix):
        return matrix @ coefficients
    # Unlike BLAS, einsum sums a row in an order that does not depend on the batch.
    return np.einsum("ij,j->i", matrix, coefficients)


@dataclass(frozen=True)
class TargetEncoding:
    """A linear score of one vectorizer's matrix, cut into bins of equal width."""

    vectorizer_index: int
    coefficients: np.ndarray
    min_score: float
    max_score: float

    def transform(self, matrix: Matrix) -> np.ndarray:
        """Compute the bin of each held-out row of `matrix`."""
        return self.bin_scores(compute_linear_score(matrix, self.coefficients))

    def bin_scores(self, score: np.ndarray) -> np.ndarray:
        """Map scores to the bins from 1, since bin 0 is for missing values."""
        score_range = max(self.max_score - self.min_score, EPSILON)
        scaled = ((score - self.min_score) / score_range).clip(0, 1)
        return (1 + scaled * (BIN_COUNT - 2)).astype(np.uint8)


@dataclass(frozen=True)
class EncodedFeature:
    """A target encoding, with the out-of-fold bins of the rows that it was fitted on."""

    encoding: TargetEncoding
    training_bins: np.ndarray


@dataclass(frozen=True)
class LinearScore:
    """The coefficients of a linear score, and the evidence that it separates the sides."""

    z_score: float
    """Of the hypothesis that the score is higher in test than in train, over the inner folds."""
    coefficients: np.ndarray
    """For held-out rows."""
    inner_coefficients: np.ndarray
    """For the training rows of each inner fold, from the other inner folds."""


@dataclass(frozen=True)
class InnerFolds:
    """A subdivision of the folds that keeps CV groups together."""

    inner_fold: np.ndarray
    """Each row's inner fold."""
    outer_fold: np.ndarray
    """The fold that contains each inner fold."""
    gradient: np.ndarray
    """Each row's derivative of the log likelihood, at the share of test rows in its inner fold."""
    hessian: np.ndarray
    """Each row's negative second derivative, at the same share."""
    group_share: np.ndarray
    """The reciprocal of the size of each row's CV group."""

    @classmethod
    def from_partition(cls, partition: Partition) -> InnerFolds:
        """Divide each fold equally, so that the other folds hold at least `MIN_INNER_FOLDS` inner folds."""
        inner_per_fold = math.ceil(MIN_INNER_FOLDS / max(partition.fold_count - 1, 1))
        inner_fold = partition.fold.astype(np.intp) * inner_per_fold + partition.group % inner_per_fold
        weight = partition.weight
        test_weights = np.bincount(inner_fold, weight * partition.is_test)
        total_weights = np.bincount(inner_fold, weight)
        test_share = (test_weights / (total_weights + EPSILON))[inner_fold]
        group_size = partition.group_sizes.sum(axis=0)[partition.group]
        return cls(
            inner_fold=inner_fold,
            outer_fold=np.arange(partition.fold_count).repeat(inner_per_fold),
            gradient=(weight * (partition.is_test - test_share)).astype(np.float32),
            hessian=(weight * test_share * (1 - test_share)).astype(np.float32),
            group_share=(1 / group_size).astype(np.float32),
        )

    def __len__(self) -> int:
        """Return the number of inner folds."""
        return len(self.outer_fold)


@dataclass(frozen=True)
class EncodingStatistics:
    """The sufficient statistics of one matrix, by inner fold and matrix column.

    Each inner fold's statistics come from its rows alone, so all folds can share them.
    """

    matrix: Matrix
    """If it is sparse, each inner fold has a separate block of columns."""
    inner_folds: InnerFolds
    gradient: np.ndarray
    hessian: np.ndarray
    total_hessian: np.ndarray
    """The sum over all rows of each inner fold."""
    group_counts: np.ndarray | None
    """For a one-hot matrix, the approximate number of CV groups that hold each value."""

    @classmethod
    def from_matrix(cls, matrix: Matrix, inner_folds: InnerFolds, is_one_hot: bool) -> EncodingStatistics:
        """Sum the rows' derivatives by inner fold and by column of `matrix`."""
        row_count, column_count = matrix.shape
        inner_count = len(inner_folds)
        total_hessian = np.bincount(inner_folds.inner_fold, inner_folds.hessian, inner_count)
        if isinstance(matrix, np.ndarray):
            membership = inner_folds.inner_fold == np.arange(inner_count)[:, None]
            gradient = (inner_folds.gradient * membership) @ matrix
            # The columns are whitened, so their variances are about equal in every inner fold.
            variances = np.einsum("ij,ij->j", matrix, matrix) / max(row_count, 1)
            hessian = np.outer(total_hessian, variances).astype(np.float32)
            return cls(matrix, inner_folds, gradient, hessian, total_hessian, None)

        block_indices = matrix.indices + column_count * inner_folds.inner_fold.repeat(np.diff(matrix.indptr))
        blocks = sparse.csr_matrix((matrix.data, block_indices, matrix.indptr), (row_count, inner_count * column_count))
        row_values = np.column_stack([inner_folds.gradient, inner_folds.hessian, inner_folds.group_share])
        sums = (blocks.T @ row_values).T
        gradient, hessian, group_counts = sums.reshape(len(sums), inner_count, column_count)
        return cls(blocks, inner_folds, gradient, hessian, total_hessian, group_counts if is_one_hot else None)

    def fit_scores(self, held_out_fold: int) -> list[LinearScore]:
        """Fit the linear scores without `held_out_fold`, and return those that separate the sides."""
        is_training = self.inner_folds.outer_fold != held_out_fold
        training = _TrainingSums(
            gradient=self.gradient[is_training],
            hessian=self.hessian[is_training],
            total_hessian=None if self.group_counts is None else self.total_hessian[is_training],
        )
        scores = [training.fit_ridge_score()]
        if self.group_counts is not None:
            scores.append(training.fit_frequency_score(self.group_counts[is_training]))
        return [score for score in scores if score.z_score > MIN_Z_SCORE]

    def fit_encodings(self, vectorizer_index: int, held_out_fold: int, rows: np.ndarray) -> list[EncodedFeature]:
        """Fit an encoding for each of `fit_scores`, and bin the training rows, whose indices are `rows`."""
        features = []
        for linear_score in self.fit_scores(held_out_fold):
            score = self._score_training_rows(linear_score, held_out_fold, rows)
            step = len(score) // RANGE_SAMPLE_SIZE + 1
            sorted_scores = np.sort(score[::step])
            tail_count = int(TAIL_SHARE * len(sorted_scores))
            encoding = TargetEncoding(
                vectorizer_index,
                linear_score.coefficients,
                min_score=float(sorted_scores[tail_count]),
                max_score=float(sorted_scores[-1 - tail_count]),
            )
            features.append(EncodedFeature(encoding, encoding.bin_scores(score)))
        return features

    def _score_training_rows(self, linear_score: LinearScore, held_out_fold: int, rows: np.ndarray) -> np.ndarray:
        """Score each of `rows` with the coefficients that were fitted without its inner fold."""
        coefficients = np.zeros(self.gradient.shape, np.float32)
        coefficients[self.inner_folds.outer_fold != held_out_fold] = linear_score.inner_coefficients
        if isinstance(self.matrix, np.ndarray):
            scores_by_inner_fold = self.matrix @ coefficients.T
            return scores_by_inner_fold[rows, self.inner_folds.inner_fold[rows]]
        return (self.matrix @ coefficients.ravel()).take(rows)


@dataclass(frozen=True)
class _TrainingSums:
    """The statistics of the inner folds outside one held-out fold."""

    gradient: np.ndarray
    hessian: np.ndarray
    total_hessian: np.ndarray | None
    """Set for a one-hot matrix, whose scores must be centred."""

    def fit_ridge_score(self) -> LinearScore:
        """Take one Newton step for each column, with the penalty that has the best out-of-fold evidence."""
        gradient_sum = self.gradient.sum(axis=0)
        hessian_sum = self.hessian.sum(axis=0)
        other_gradient = gradient_sum - self.gradient
        other_hessian = hessian_sum - self.hessian
        z_score, penalty = max(
            (self._compute_z_score(other_gradient / (other_hessian + penalty)), penalty) for penalty in RIDGE_PENALTIES
        )
        return LinearScore(
            # Each pair of inner folds occurs twice in the statistic, which doubles its variance.
            z_score=z_score / np.sqrt(2),
            coefficients=gradient_sum / (hessian_sum + penalty),
            inner_coefficients=other_gradient / (other_hessian + penalty),
        )

    def fit_frequency_score(self, group_counts: np.ndarray) -> LinearScore:
        """Score each value by the log of its frequency, with the sign that makes it higher in test."""
        other_counts = np.maximum(group_counts.sum(axis=0) - group_counts, 0)
        log_counts = np.log1p(other_counts)
        z_score = self._compute_z_score(log_counts)
        sign = np.float32(np.sign(z_score))
        # Held-out rows also omit one inner fold, so that their counts are on the scale of the training rows'.
        return LinearScore(abs(z_score), coefficients=sign * log_counts[0], inner_coefficients=sign * log_counts)

    def _compute_z_score(self, inner_coefficients: np.ndarray) -> float:
        """Compute the score test's statistic, with each inner fold scored by its row of `inner_coefficients`."""
        weighted = inner_coefficients * self.hessian
        variance = np.vdot(weighted, inner_coefficients)
        if self.total_hessian is not None:
            variance -= (weighted.sum(axis=1) ** 2 / (self.total_hessian + EPSILON)).sum()
        return float(np.vdot(inner_coefficients, self.gradient) / np.sqrt(max(variance, 0) + MIN_VARIANCE))
