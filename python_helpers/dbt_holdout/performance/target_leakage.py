"""Detects a feature that reveals a target by itself."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from dbt_holdout.core.column import Column
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.performance.pure_sets import LeakagePattern, find_pure_sets
from dbt_holdout.performance.task import Task, has_valid_value, infer_task
from dbt_holdout.preprocessing.binning import make_coarse_bin_map
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MIN_EXPLAINED_SHARE = 0.97
"""A legitimate feature hardly ever explains this share of a target's rank variance or Gini impurity."""
MAX_ROWS = 4000
"""Enough to estimate a share that is so close to 1."""
MIN_ROWS = 50
MIN_MINORITY_ROWS = 10
"""With fewer rows in all, or outside the commonest label, a feature can match the target by chance."""
ROWS_PER_BIN = 10
"""Smaller bins would leave too few degrees of freedom for the variance within them."""


@dataclass(frozen=True)
class TargetLeakage:
    """A feature that explains almost all of a target's variation, or that identifies many rows of one class."""

    target: str
    feature: str
    explained_share: float
    """Of the target's variation for WHOLE_TARGET, and otherwise of the class's rows."""
    pattern: LeakagePattern


def find_target_leakage(train: Dataset, encoder: Encoder, matrix: FeatureMatrix) -> list[TargetLeakage]:
    """Find the features that reveal a target in train.

    Parameters
    ----------
    train
        Train's rows. Any test rows are ignored.
    encoder
        Fitted on `train`.
    matrix
        The encoding of `train`. Only its bins are read.

    Returns
    -------
    list of TargetLeakage
        At most one for each target and feature. Each target's are in descending order of `explained_share`.
    """
    leakages = []
    for target in train.targets.values():
        rows = np.flatnonzero(~train.partition.is_test & ~target.is_null)
        # Keep one row of each CV group, since any attribute of an entity determines that entity's label.
        rows = rows[np.unique(train.partition.group[rows], return_index=True)[1]]
        by_feature = {
            feature: TargetLeakage(target.name, feature, pure_set.class_share, pure_set.pattern)
            for feature, pure_set in find_pure_sets(encoder, matrix, target, rows).items()
        }
        for feature, share in _compute_explained_shares(encoder, matrix, target, rows[:MAX_ROWS]).items():
            if share >= MIN_EXPLAINED_SHARE:
                by_feature[feature] = TargetLeakage(target.name, feature, share, LeakagePattern.WHOLE_TARGET)
        leakages += sorted(by_feature.values(), key=lambda leakage: -leakage.explained_share)
    return leakages


def _compute_explained_shares(
    encoder: Encoder, matrix: FeatureMatrix, target: Column, rows: np.ndarray
) -> dict[str, float]:
    """Return the share of `target` that each feature explains in `rows`, or nothing if there are too few labels."""
    if len(rows) < MIN_ROWS:
        return {}
    target = target.take(rows)
    task = infer_task(target, prediction=None, metric=None)
    if task is None:
        return {}
    majority_count = np.unique(target.values, return_counts=True)[1].max()
    if len(rows) - majority_count < MIN_MINORITY_ROWS:
        return {}

    if task.is_regression:
        labels = stats.zscore(stats.rankdata(target.values))
    else:
        is_valid = has_valid_value(target)
        rows = rows[is_valid]
        labels = task.encode_labels(target)[is_valid].astype(np.intp)
    total_variance = _compute_within_bin_variance(task, np.zeros(len(rows), np.intp), labels)
    bin_count = min(len(rows) // ROWS_PER_BIN, BIN_COUNT)
    shares: dict[str, float] = {}
    for index, encoder_input in enumerate(encoder.inputs):
        if encoder_input.derived:
            continue
        bins = matrix.bins[rows, index]
        bin_map = make_coarse_bin_map(np.bincount(bins, minlength=BIN_COUNT), encoder_input.categorical, bin_count)
        share = 1 - _compute_within_bin_variance(task, bin_map[bins].astype(np.intp), labels) / total_variance
        feature = encoder_input.sources[0]
        shares[feature] = max(share, shares.get(feature, 0.0))
    return shares


def _compute_within_bin_variance(task: Task, bins: np.ndarray, labels: np.ndarray) -> float:
    """Return the pooled variance within `bins` of standardised numbers, or of one-hot encoded classes."""
    counts = np.bincount(bins)
    if task.is_regression:
        sums = np.bincount(bins, labels)
    else:
        sums = np.bincount(bins * task.output_count + labels, minlength=len(counts) * task.output_count)
    between_squares = np.square(sums.reshape(len(counts), task.output_count)).sum(axis=1) @ (1 / counts.clip(1))
    # Both kinds of label have a mean square of 1.
    total_squares = len(bins)
    return float((total_squares - between_squares) / (len(bins) - np.count_nonzero(counts)))
