"""Permutation importance for the classifier of train against test: of each column, and of interacting pairs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np
import scipy

from dbt_holdout.core.partition import Partition
from dbt_holdout.core.threads import isolate_process_state
from dbt_holdout.estimators.binning import BIN_COUNT, compute_normal_scores
from dbt_holdout.inspection.fold_permuter import BLOCK_COUNT, FoldPermuter, make_fold_permuters
from dbt_holdout.model_selection.auc import CHANCE_AUC, UNIFORM_VARIANCE_DIVISOR
from dbt_holdout.model_selection.crossfit import CrossFit
from dbt_holdout.model_selection.fold_model import FoldModel
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

ROWS_PER_SIDE = 2_500
"""Bounds the cost, and is enough to rank the columns."""
MIN_PERMUTED_ROWS = 1_000
"""A smaller fold is permuted several times, to reduce the variance of one permutation."""
MIN_CORRELATION = 0.4
"""Columns with at least this mean absolute rank correlation are ranked as a cluster."""
CORRELATION_ROWS = 2_000
"""Enough rows to compare a correlation with `MIN_CORRELATION`."""
MIN_NORM = 1e-6
"""Prevents a division by zero for a constant column."""
INDIVIDUAL_WEIGHT = 0.2
"""Within a cluster, the weight of a column's individual importance relative to its solo AUC."""
NOISE_STANDARD_ERRORS = 2
"""A solo AUC is reduced by this many standard errors, so that a column that did not change gets no share."""
INTERACTION_ROWS_PER_SIDE = 300
"""Interactions are measured on the scores rather than on the AUC, so few rows are enough."""
MAX_INTERACTING_COLUMNS = 6
"""Only pairs among this many columns are tested, since the number of pairs is quadratic."""
MIN_INTERACTION = 0.02
"""The share of the score's variance that a pair must explain: Friedman's H statistic, squared."""
MAX_PAIRS = 5
"""Bounds the number of pairs that are explained."""
SECOND_DIFFERENCE_TERMS = 4
"""A second difference holds this many independent copies of an interaction, which multiplies its variance."""
MIN_SCORE_VARIANCE = 1e-12
"""Prevents a division by zero for constant scores."""


def compute_importances(
    models: Sequence[FoldModel],
    encoder: Encoder,
    matrix: FeatureMatrix,
    partition: Partition,
    solo_aucs: Mapping[str, float],
) -> dict[str, float]:
    """Compute the decrease in the held-out AUC when each column is permuted.

    Correlated columns substitute for each other, so permuting one understates it, and can overstate a column that only
    corrects the others. They are permuted together, and ranked among themselves mainly by their solo AUCs.

    Parameters
    ----------
    models
        The fold models, for the folds from 0.
    encoder, matrix, partition
        As for `cross_fit`.
    solo_aucs
        The solo AUC of each column that may join a cluster.

    Returns
    -------
    dict[str, float]
        Non-negative importances by column name. Columns that no model uses are omitted, unless they are in a cluster.
    """
    with isolate_process_state():
        permuters = list(make_fold_permuters(models, matrix, partition, ROWS_PER_SIDE, MIN_PERMUTED_ROWS))
        candidates_by_fold = [permuter.select_candidate_columns() for permuter in permuters]
        clusters = _cluster_correlated_columns(encoder, matrix, set().union(*candidates_by_fold), solo_aucs)
        decreases: dict[tuple[str, ...], float] = defaultdict(float)
        for permuter, candidates in zip(permuters, candidates_by_fold, strict=True):
            column_sets: list[tuple[str, ...]] = [(name,) for name in candidates]
            column_sets += [cluster for cluster in clusters if not set(cluster).isdisjoint(candidates)]
            for names, decrease in zip(column_sets, permuter.compute_auc_decreases(column_sets), strict=True):
                decreases[names] += float(decrease) / len(models)

    importance = {names[0]: max(decrease, 0.0) for names, decrease in decreases.items() if len(names) == 1}
    null_standard_error = np.sqrt((1 / np.maximum(partition.group_counts, 1)).sum() / UNIFORM_VARIANCE_DIVISOR)
    for cluster in clusters:
        importance |= _apportion_cluster(cluster, decreases[cluster], importance, solo_aucs, null_standard_error)
    return importance


def find_interacting_pairs(
    fit: CrossFit, encoder: Encoder, matrix: FeatureMatrix, partition: Partition
) -> list[tuple[str, str]]:
    """Find the pairs of columns whose joint effect on the score is not the sum of their separate effects.

    Parameters
    ----------
    fit
        The result of `cross_fit`.
    encoder, matrix, partition
        The arguments of that call.

    Returns
    -------
    list[tuple[str, str]]
        Up to `MAX_PAIRS` pairs of column names, strongest first.
    """
    models = fit.classifier.models
    column_order = list(dict.fromkeys(encoder_input.sources[0] for encoder_input in encoder.inputs))
    strengths: dict[tuple[str, str], float] = defaultdict(float)
    with isolate_process_state():
        for permuter in make_fold_permuters(models, matrix, partition, INTERACTION_ROWS_PER_SIDE):
            for pair, strength in _measure_interactions(permuter, column_order).items():
                strengths[pair] += strength / len(models)
    ranked_pairs = sorted(strengths, key=strengths.__getitem__, reverse=True)
    return [pair for pair in ranked_pairs[:MAX_PAIRS] if strengths[pair] > MIN_INTERACTION]


def _measure_interactions(permuter: FoldPermuter, column_order: Sequence[str]) -> dict[tuple[str, str], float]:
    """Compute the squared H statistic in one fold, for pairs of the columns that interact most with the rest."""
    names = permuter.select_candidate_columns()[:BLOCK_COUNT]
    if len(names) <= 1:
        return {}
    singletons = [[name] for name in names]
    complements = [names[:index] + names[index + 1 :] for index in range(len(names))]
    scores = permuter.predict_scores([(), names, *singletons, *complements])
    baseline = scores[0]
    all_permuted = scores[1]
    one_permuted, others_permuted = np.split(scores[2:], 2)
    total_interactions = np.square(baseline + all_permuted - (one_permuted + others_permuted)).mean(axis=1)
    top_indices = np.argsort(-total_interactions, kind="stable")[:MAX_INTERACTING_COLUMNS]
    top_scores = {names[index]: one_permuted[index] for index in top_indices}

    # A fixed order within each pair gives it the same key in every fold.
    pairs = list(combinations(sorted(top_scores, key=column_order.index), 2))
    score_variance = max(baseline.var(), MIN_SCORE_VARIANCE)
    strengths = {}
    for (first, second), both_permuted in zip(pairs, permuter.predict_scores(pairs), strict=True):
        second_difference = baseline + both_permuted - top_scores[first] - top_scores[second]
        strengths[first, second] = np.square(second_difference).mean() / SECOND_DIFFERENCE_TERMS / score_variance
    return strengths


def _apportion_cluster(
    cluster: Sequence[str],
    joint_decrease: float,
    importance: Mapping[str, float],
    solo_aucs: Mapping[str, float],
    null_standard_error: float,
) -> dict[str, float]:
    """Give a cluster's strongest column the cluster's importance, and each other column a fraction of it."""
    individual = np.array([importance.get(name, 0.0) for name in cluster])
    solo = np.array([solo_aucs[name] for name in cluster])
    solo_excess = np.maximum(solo - CHANCE_AUC - NOISE_STANDARD_ERRORS * null_standard_error, 0)
    strength = solo_excess + INDIVIDUAL_WEIGHT * individual
    if not strength.any():
        return {}
    cluster_importance = max(joint_decrease, individual.max())
    apportioned = cluster_importance * (strength / strength.max()) ** 2
    return dict(zip(cluster, apportioned.tolist(), strict=True))


def _cluster_correlated_columns(
    encoder: Encoder, matrix: FeatureMatrix, used_names: set[str], eligible_names: Collection[str]
) -> list[tuple[str, ...]]:
    """Cluster the ordered columns by rank correlation, and return the clusters that contain one of `used_names`."""
    input_indices = _find_ordered_inputs(encoder, eligible_names)
    names = np.array(list(input_indices))
    is_used = np.array([name in used_names for name in input_indices], bool)
    if len(names) <= 1 or not is_used.any():
        return []
    scores = _compute_unit_rank_scores(matrix, input_indices.values())
    max_correlation_with_used = np.abs(scores[is_used] @ scores.T).max(axis=0)
    is_relevant = is_used | (max_correlation_with_used >= MIN_CORRELATION)
    names = names[is_relevant]
    if len(names) <= 1:
        return []

    correlations = scores[is_relevant] @ scores[is_relevant].T
    distances = (1 - np.abs(correlations)).clip(0)
    linkage = scipy.cluster.hierarchy.linkage(distances[np.triu_indices(len(names), 1)], "average")
    labels = scipy.cluster.hierarchy.fcluster(linkage, 1 - MIN_CORRELATION, "distance")
    clusters = [tuple(names[labels == label].tolist()) for label in np.unique(labels)]
    return [cluster for cluster in clusters if len(cluster) > 1 and not used_names.isdisjoint(cluster)]


def _find_ordered_inputs(encoder: Encoder, eligible_names: Collection[str]) -> dict[str, int]:
    """Map each of `eligible_names` to the index of its first input, if that input's bins are ordered."""
    first_inputs: dict[str, int] = {}
    for index, encoder_input in enumerate(encoder.inputs):
        first_inputs.setdefault(encoder_input.sources[0], index)
    return {
        name: index
        for name, index in first_inputs.items()
        if name in eligible_names and not encoder.inputs[index].categorical
    }


def _compute_unit_rank_scores(matrix: FeatureMatrix, input_indices: Collection[int]) -> np.ndarray:
    """Compute each input's normal scores with unit norm, so that their dot products are rank correlations."""
    rank_scores = []
    for index in input_indices:
        bins = matrix.bins[:CORRELATION_ROWS, index]
        bin_scores = compute_normal_scores(np.bincount(bins, minlength=BIN_COUNT))
        rank_scores.append(bin_scores[bins])
    scores = np.array(rank_scores, np.float32)
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), MIN_NORM)
    return scores
