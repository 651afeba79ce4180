"""Each column's solo AUC: how well it separates the sides alone, on held-out rows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from dbt_holdout.core.partition import Partition, count_by_side
from dbt_holdout.core.side import Side
from dbt_holdout.core.threads import isolate_process_state
from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.estimators.main_effects import fit_main_effects
from dbt_holdout.model_selection.auc import CHANCE_AUC, compute_auc, compute_auc_from_counts
from dbt_holdout.model_selection.fold_model import DERIVED_WEIGHT
from dbt_holdout.model_selection.target_encoding import EncodingStatistics, InnerFolds, Matrix, compute_linear_score
from dbt_holdout.preprocessing.encoder import Encoder, EncoderInput, FeatureMatrix

INPUT_BATCH_SIZE = 500
"""Bounds the memory of the histograms, which are by fold, side, input and bin."""
MIN_TOTAL_WEIGHT = 1e-9
"""Prevents a division by zero where the other folds are empty."""


@dataclass(frozen=True)
class _MainEffectResult:
    """One input's best main effect, with an entry for each held-out fold."""

    evidence: np.ndarray
    """From the other folds."""
    auc: np.ndarray
    """On the held-out fold."""


def compute_solo_aucs(encoder: Encoder, matrix: FeatureMatrix, partition: Partition) -> dict[str, float]:
    """Compute each column's cross-validated AUC as the only feature.

    In each fold, the column is scored by the main effect that has the most evidence in the other folds. Its target
    encoding is used instead if that has the higher mean AUC.

    Parameters
    ----------
    encoder, matrix, partition
        As for `cross_fit`.

    Returns
    -------
    dict[str, float]
        The AUCs by column name. They are `CHANCE_AUC` if the sample is too small to cross-validate.
    """
    column_by_input = {
        index: encoder_input.sources[0]
        for index, encoder_input in enumerate(encoder.inputs)
        if len(encoder_input.sources) == 1
    }
    has_both_sides = count_by_side(partition.fold, partition.is_test, partition.fold_count).all(axis=0)
    if not column_by_input or partition.is_too_small or not has_both_sides.any():
        return dict.fromkeys(column_by_input.values(), CHANCE_AUC)

    with isolate_process_state():
        results: dict[str, list[_MainEffectResult]] = defaultdict(list)
        for indices in batched(column_by_input, INPUT_BATCH_SIZE, strict=False):
            for index, result in zip(indices, _evaluate_main_effects(encoder, matrix, partition, indices), strict=True):
                results[column_by_input[index]].append(result)
        fold_aucs = {name: _select_aucs_by_evidence(candidates) for name, candidates in results.items()}

        inner_folds = InnerFolds.from_partition(partition)
        for vectorizer, vectorized in zip(encoder.vectorizers, matrix.matrices, strict=True):
            statistics = EncodingStatistics.from_matrix(vectorized, inner_folds, vectorizer.one_hot)
            encoding_aucs = _evaluate_target_encoding(statistics, vectorized, partition)
            # An encoding that only a minority of the folds could fit is noise.
            is_stable = np.median(encoding_aucs) != CHANCE_AUC
            if is_stable and encoding_aucs.mean() > fold_aucs[vectorizer.source].mean():
                fold_aucs[vectorizer.source] = encoding_aucs
    return {name: float(aucs[has_both_sides].mean()) for name, aucs in fold_aucs.items()}


def _select_aucs_by_evidence(candidates: Sequence[_MainEffectResult]) -> np.ndarray:
    """Return, for each fold, the AUC of the candidate that has the most evidence in the other folds."""
    evidence = np.array([candidate.evidence for candidate in candidates])
    aucs = np.array([candidate.auc for candidate in candidates])
    return aucs[evidence.argmax(axis=0), np.arange(aucs.shape[1])]


def _evaluate_main_effects(
    encoder: Encoder, matrix: FeatureMatrix, partition: Partition, input_indices: Sequence[int]
) -> list[_MainEffectResult]:
    """Fit each input's best main effect without each fold, and measure its AUC on that fold."""
    counts = _count_bins(matrix, partition, input_indices)
    basis = _make_basis([encoder.inputs[index] for index in input_indices], counts.sum(axis=(0, 1)))
    total_counts = counts.sum(axis=0)
    evidence = np.zeros((len(input_indices), partition.fold_count))
    aucs = np.zeros_like(evidence)
    for fold, held_out_counts in enumerate(counts):
        families = fit_main_effects(basis, _sum_derivatives(total_counts - held_out_counts))
        family_evidence = np.array([family.evidence for family in families])
        best_families = family_evidence.argmax(axis=0)
        terms = [families[best].make_term(index) for index, best in enumerate(best_families)]
        # A main effect is one product of one factor.
        bin_scores = np.array([term.products[0][0].table for term in terms])
        evidence[:, fold] = family_evidence.max(axis=0)
        aucs[:, fold] = _compute_binned_aucs(bin_scores, held_out_counts)
    return list(map(_MainEffectResult, evidence, aucs, strict=True))


def _count_bins(matrix: FeatureMatrix, partition: Partition, input_indices: Sequence[int]) -> np.ndarray:
    """Sum the rows' weights into an array of shape (folds, sides, inputs, bins)."""
    shape = (partition.fold_count, len(Side), BIN_COUNT)
    offset = (partition.fold.astype(np.intp) * len(Side) + partition.is_test) * BIN_COUNT
    histograms = []
    for index in input_indices:
        histogram = np.bincount(offset + matrix.bins[:, index], partition.weight, math.prod(shape))
        histograms.append(histogram.reshape(shape))
    return np.stack(histograms, axis=2).astype(np.float32)


def _make_basis(inputs: Sequence[EncoderInput], bin_counts: np.ndarray) -> Basis:
    """Build the inputs' basis functions, with the same priors as the default classifier."""
    return Basis(
        bin_counts,
        np.array([encoder_input.categorical for encoder_input in inputs]),
        np.array([encoder_input.design_effect for encoder_input in inputs]),
        np.array([-np.log(DERIVED_WEIGHT) if encoder_input.derived else 0.0 for encoder_input in inputs]),
    )


def _sum_derivatives(counts: np.ndarray) -> np.ndarray:
    """Sum the gradient and the Hessian of an intercept-only model, from `counts` by side, input and bin."""
    train_counts, test_counts = counts
    # Every input's bins hold the same rows, so the first gives the sides' totals.
    train_total = train_counts[0].sum()
    test_total = test_counts[0].sum()
    test_share = test_total / max(train_total + test_total, MIN_TOTAL_WEIGHT)
    gradient = test_counts * (1 - test_share) - train_counts * test_share
    hessian = (train_counts + test_counts) * test_share * (1 - test_share)
    return np.array([gradient, hessian])


def _compute_binned_aucs(bin_scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Compute each input's AUC from `bin_scores` by input and bin, and `counts` by side, input and bin."""
    order = np.argsort(bin_scores, axis=1)
    sorted_scores = np.take_along_axis(bin_scores, order, axis=1)
    # Bins with equal scores are ties, so they share a rank.
    is_new_score = np.diff(sorted_scores, prepend=sorted_scores[:, :1]) > 0
    input_offsets = BIN_COUNT * np.arange(len(bin_scores))[:, None]
    cell = (is_new_score.cumsum(axis=1) + input_offsets).ravel()
    counts_by_rank = []
    for side_counts in counts:
        sorted_counts = np.take_along_axis(side_counts, order, axis=1)
        counts_by_rank.append(np.bincount(cell, sorted_counts.ravel(), bin_scores.size).reshape(bin_scores.shape))
    return compute_auc_from_counts(*counts_by_rank)


def _evaluate_target_encoding(statistics: EncodingStatistics, vectorized: Matrix, partition: Partition) -> np.ndarray:
    """Compute each fold's AUC under the best linear score of the other folds, or `CHANCE_AUC` if they have none."""
    aucs = np.full(partition.fold_count, CHANCE_AUC)
    for fold in range(partition.fold_count):
        candidates = statistics.fit_scores(fold)
        if not candidates:
            continue
        best = max(candidates, key=lambda candidate: candidate.z_score)
        rows = np.flatnonzero(partition.fold == fold)
        score = compute_linear_score(vectorized[rows], best.coefficients)
        aucs[fold] = compute_auc(score, partition.is_test[rows], partition.weight[rows])
    return aucs
