"""The cross-validated AUC of held-out scores, with its confidence interval."""

from dataclasses import dataclass

import numpy as np
import scipy

from dbt_holdout.core.partition import Partition, compute_clustered_variance
from dbt_holdout.core.side import Side

CHANCE_AUC = 0.5
"""The AUC of scores that are independent of the side."""
UNIFORM_VARIANCE_DIVISOR = 12
"""Ranks without ties are uniform from 0 to 1, so their variance is the reciprocal of this."""
FOLD_DEPENDENCE = 2.0
"""Folds share training rows, so their AUCs are correlated. This bounds the factor by which the variance grows."""
UPPER_QUANTILE = 0.975
"""The upper end of a two-sided 95% interval."""
ROC_SEGMENT_COUNT = 100
"""A stored ROC curve has at most this many segments, which is enough for a chart."""


@dataclass(frozen=True)
class HeldOutScores:
    """Held-out scores. Each entry represents `rows` rows, and entries of different clusters are independent."""

    fold: np.ndarray
    cluster: np.ndarray
    is_test: np.ndarray
    score: np.ndarray
    rows: np.ndarray
    """The number of rows that each entry represents."""

    @classmethod
    def from_partition(cls, partition: Partition, score: np.ndarray) -> HeldOutScores:
        """Build one entry for each row of `partition`, with its CV group as the cluster."""
        return cls(partition.fold, partition.group, partition.is_test, score, np.ones(len(partition)))

    def select_fold(self, fold: int) -> HeldOutScores:
        """Select the entries of one fold."""
        mask = self.fold == fold
        return HeldOutScores(self.fold[mask], self.cluster[mask], self.is_test[mask], self.score[mask], self.rows[mask])


@dataclass(frozen=True)
class FoldResult:
    """One fold's AUC, row counts and ROC curve."""

    fold: int
    auc: float | None
    """None if the fold lacks a side."""
    train_rows: int
    test_rows: int
    roc: np.ndarray
    """The false and true positive rates, of shape (points, 2)."""


@dataclass(frozen=True)
class Auc:
    """The mean of the folds' AUCs, with its 95% confidence interval."""

    value: float
    low: float
    high: float
    p_value: float
    """One-sided, against the hypothesis that the AUC is `CHANCE_AUC`."""
    folds: list[FoldResult]

    @property
    def is_significant(self) -> bool:
        """Whether the whole interval is above `CHANCE_AUC`."""
        return self.low > CHANCE_AUC

    def exceeds(self, max_auc: float) -> bool:
        """Return whether the AUC is both above `max_auc` and significant."""
        return self.value > max_auc and self.is_significant

    def is_within(self, max_auc: float) -> bool:
        """Return whether the whole interval is at or below `max_auc`."""
        return self.high <= max_auc


@dataclass(frozen=True)
class _FoldEstimate:
    """One fold's result, and its contributions to the variance of the mean AUC."""

    result: FoldResult
    observed_variance: float = 0.0
    """The variance of the AUC under the ranking that the scores give."""
    untied_variance: float = 0.0
    """The variance under a random ranking without ties."""
    cluster_counts: tuple[int, int] = (0, 0)
    """The number of clusters on each side."""


def compute_auc_from_counts(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Compute the AUC from each side's histogram of scores.

    Parameters
    ----------
    train, test
        The row counts at each score, in ascending order of score along the last axis.

    Returns
    -------
    np.ndarray
        The AUC over the last axis, or `CHANCE_AUC` where a side has no rows.
    """
    # A tie counts as one half.
    train_below = train.cumsum(axis=-1) - train / 2
    ordered_pair_count = (train_below * test).sum(axis=-1)
    pair_count = train.sum(axis=-1) * test.sum(axis=-1)
    return np.divide(ordered_pair_count, pair_count, out=np.full(pair_count.shape, CHANCE_AUC), where=pair_count > 0)


def compute_auc(score: np.ndarray, is_test: np.ndarray, weight: np.ndarray) -> float:
    """Compute the weighted AUC of one model's scores.

    Parameters
    ----------
    score
        Each row's score, which is higher for rows more like test.
    is_test
        Whether each row is in test.
    weight
        Each row's sample weight.

    Returns
    -------
    float
        The AUC, or `CHANCE_AUC` if a side has no rows.
    """
    counts, _ = _count_by_score(score, is_test, weight)
    return float(compute_auc_from_counts(*counts))


def measure_auc(held_out: HeldOutScores, shared_share: float = 0.0) -> Auc:
    """Compute the mean of the folds' AUCs, with a cluster-robust confidence interval.

    Scores are not pooled across folds, because each fold's come from a different model.

    Parameters
    ----------
    held_out
        The out-of-fold scores.
    shared_share
        The share of test rows that have a copy in train.

    Returns
    -------
    Auc
        `CHANCE_AUC` with an interval from 0 to 1, if no fold has both sides.
    """
    estimates = [_estimate_fold(held_out, int(fold), shared_share) for fold in np.unique(held_out.fold)]
    folds = [estimate.result for estimate in estimates]
    fold_aucs = [fold.auc for fold in folds if fold.auc is not None]
    if not fold_aucs:
        return Auc(CHANCE_AUC, low=0.0, high=1.0, p_value=1.0, folds=folds)
    auc = float(np.mean(fold_aucs))

    scale = FOLD_DEPENDENCE / len(fold_aucs) ** 2
    observed_variance = scale * sum(estimate.observed_variance for estimate in estimates)
    untied_variance = scale * sum(estimate.untied_variance for estimate in estimates)
    # A classifier that found nothing ties every row and shows no variance, which must not prove the sides the same.
    upper_variance = max(observed_variance, untied_variance)
    lower_variance = observed_variance if auc > CHANCE_AUC and observed_variance > 0 else upper_variance

    cluster_counts = np.sum([estimate.cluster_counts for estimate in estimates], axis=0)
    degrees_of_freedom = float(max(cluster_counts.min() - 1, 1))
    quantile = scipy.special.stdtrit(degrees_of_freedom, UPPER_QUANTILE)
    t_statistic = (auc - CHANCE_AUC) / np.sqrt(lower_variance) if lower_variance else 0.0
    return Auc(
        value=auc,
        low=_compute_wilson_bound(auc, lower_variance, -quantile),
        high=_compute_wilson_bound(auc, upper_variance, quantile),
        p_value=float(scipy.special.stdtr(degrees_of_freedom, -t_statistic)),
        folds=folds,
    )


def _count_by_score(score: np.ndarray, is_test: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each side's weight at each distinct score, and each entry's index among the distinct scores."""
    distinct_scores, score_index = np.unique(score, return_inverse=True)
    counts = [np.bincount(score_index, weight * mask, len(distinct_scores)) for mask in (~is_test, is_test)]
    return np.array(counts), score_index


def _estimate_fold(held_out: HeldOutScores, fold: int, shared_share: float) -> _FoldEstimate:
    """Compute one fold's AUC and ROC curve, and the variance of that AUC from its clusters' influence values."""
    entries = held_out.select_fold(fold)
    counts, score_index = _count_by_score(entries.score, entries.is_test, entries.rows)
    side_sizes = counts.sum(axis=1)
    train_size = side_sizes[Side.TRAIN]
    test_size = side_sizes[Side.TEST]
    if not side_sizes.all():
        return _FoldEstimate(FoldResult(fold, None, int(train_size), int(test_size), np.zeros((0, 2))))
    shares = counts / side_sizes[:, None]
    auc = float(compute_auc_from_counts(*counts))
    result = FoldResult(fold, auc, int(train_size), int(test_size), _compute_roc_curve(shares))

    mid_ranks = (shares.cumsum(axis=1) - shares / 2).mean(axis=0)
    centred_rank = mid_ranks[score_index] - CHANCE_AUC
    signed_weight = np.where(entries.is_test, entries.rows / test_size, -entries.rows / train_size)
    cluster = np.unique_inverse(entries.cluster).inverse_indices
    # An entity on both sides cancels out of the clustered sum, which is right only where its rows are copies.
    min_squared_weight = (1 - shared_share) * (1 / side_sizes).sum()
    squared_weight = max(compute_clustered_variance(signed_weight, cluster), min_squared_weight)
    return _FoldEstimate(
        result,
        observed_variance=compute_clustered_variance(signed_weight * centred_rank, cluster),
        untied_variance=squared_weight / UNIFORM_VARIANCE_DIVISOR,
        cluster_counts=(len(np.unique(cluster[~entries.is_test])), len(np.unique(cluster[entries.is_test]))),
    )


def _compute_wilson_bound(auc: float, variance: float, quantile: float) -> float:
    """Compute one end of Wilson's score interval, which narrows towards 0 and 1 and never crosses them.

    `variance` is that at `CHANCE_AUC`. A negative `quantile` gives the lower bound.
    """
    # This is z**2 / n, for the sample size n at which a proportion of one half has this variance.
    shrinkage = 4 * variance * quantile**2
    margin = np.sign(quantile) * np.sqrt(shrinkage * auc * (1 - auc) + shrinkage**2 / 4)
    bound = float(np.clip((auc + shrinkage / 2 + margin) / (1 + shrinkage), 0, 1))
    return max(bound, auc) if quantile > 0 else min(bound, auc)


def _compute_roc_curve(shares: np.ndarray) -> np.ndarray:
    """Compute the ROC curve from each side's share of rows at each score, and keep evenly spaced points of it."""
    rates = shares[:, ::-1].cumsum(axis=1).T.clip(max=1)
    points = np.vstack([np.zeros(2), rates])
    points[-1] = 1
    last_index = len(points) - 1
    # The sum of the two rates increases along the curve, from 0 to 2.
    indices = np.searchsorted(points.sum(axis=1), np.linspace(0, 2, ROC_SEGMENT_COUNT + 1))
    return points[np.union1d(indices.clip(max=last_index), [last_index])]
