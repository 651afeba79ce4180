"""Tests for concept drift: a difference between the sides in how the label depends on the features.

Without concept drift, the label is independent of the side, given the features. The test of this is the generalised
covariance measure: the sum, over both sides' rows, of the label's residual times the side's. Its bias is the product
of the two regressions' errors, and a region that only one side has contributes nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.condition import Condition
from dbt_holdout.core.partition import compute_variance_of_sum
from dbt_holdout.inspection.conditions import SegmentSearch, match_conditions
from dbt_holdout.performance.batch import concatenate_sides
from dbt_holdout.performance.concept_residuals import LabelResiduals, compute_label_residuals, compute_overlap_weights
from dbt_holdout.performance.estimate import Estimate, count_groups
from dbt_holdout.performance.expectation import DoublyRobustEstimator
from dbt_holdout.performance.metrics import EPSILON

MIN_LABELLED_GROUPS = 30
"""With fewer CV groups on a side, the test statistic is too far from normal."""
MAX_ROWS_PER_SIDE = 6000
"""Bounds the cost of the regressions and of the search for a segment."""
MIN_GAP = 0.03
"""A smaller relative loss from expected to actual is within the outcome model's bias, on any number of rows."""
DIFFICULTY_ALPHA = 0.01
METRIC_ALPHA = 0.0025
MINOR_ALPHA = 0.0005
"""One-sided significance levels. Most of a 2% false alarm rate goes to the test that labels are harder to predict."""
CONDITIONS_PER_TEST = 4
"""Neighbouring thresholds select similar rows, so this many conditions count as one in the Bonferroni correction."""
MAX_SEGMENT_CONDITIONS = 2
MIN_CONCENTRATION = 3
"""A segment is reported only if the drift inside it is this many times that outside."""


@dataclass(frozen=True)
class DriftLocation:
    """Where the label depends on the features differently."""

    segment: tuple[Condition, ...]
    """Empty if the drift is not concentrated in a segment."""
    labelled_share: float
    """The segment's share of test's labelled rows."""


@dataclass(frozen=True)
class _CovarianceTest:
    """The one-sided test that a label residual is higher in test than in train."""

    residuals: np.ndarray
    is_test: np.ndarray
    propensity: np.ndarray
    group: np.ndarray
    residual_bias: float

    @property
    def row_variances(self) -> np.ndarray:
        """The variance of each row's product of residuals, under the null hypothesis."""
        return self.residuals**2 * compute_overlap_weights(self.propensity)

    def estimate_difference(self, mask: np.ndarray) -> Estimate:
        """Estimate test's mean residual minus train's, under overlap weights, among the rows in `mask`."""
        train_group_count = count_groups(self.group[mask & ~self.is_test])
        test_group_count = count_groups(self.group[mask & self.is_test])
        group_count = min(train_group_count, test_group_count)
        if group_count < MIN_LABELLED_GROUPS:
            return Estimate(0.0, np.inf, 0)
        all_weights = compute_overlap_weights(self.propensity)
        weights = all_weights[mask]
        residuals = self.residuals[mask]
        side_residuals = (self.is_test - self.propensity)[mask]
        terms = (residuals - np.average(residuals, weights=weights)) * side_residuals
        # A skewed sum is largest when its sample variance is small by chance, so the null variance is a lower bound.
        sample_variance = compute_variance_of_sum(terms - terms.mean(), self.group[mask])
        variance = max(sample_variance, self.row_variances[mask].sum(), EPSILON)
        # The search is likely to select the segment in which the bias is concentrated.
        bias = self.residual_bias * math.sqrt(all_weights.sum() / weights.sum())
        standard_error = math.hypot(math.sqrt(variance) / weights.sum(), bias)
        return Estimate(terms.sum() / weights.sum(), standard_error, group_count)

    def is_concentrated(self, is_inside: np.ndarray) -> bool:
        """Return whether the difference is much larger in a segment than among the other rows."""
        inside = self.estimate_difference(is_inside)
        outside = self.estimate_difference(~is_inside)
        return bool(outside.group_count and outside.value < inside.value / MIN_CONCENTRATION)


def detect_concept_drift(
    estimator: DoublyRobustEstimator, log_odds: np.ndarray, gap: Estimate, max_hidden_loss: float
) -> DriftLocation | None:
    """Test for concept drift and locate it, or return None if there is no significant drift.

    `log_odds` are the drift classifier's for the batch's rows. `gap` is the relative loss from the expected to the
    actual value, of which uncovered rows may explain `max_hidden_loss`.
    """
    if gap.group_count < MIN_LABELLED_GROUPS or abs(gap.value) < MIN_GAP + max_hidden_loss:
        return None
    # The residuals are bounded, so only the metric itself shows drift that consists of a few very large errors.
    direction = np.sign(gap.value)
    alpha = METRIC_ALPHA if direction > 0 else MINOR_ALPHA
    is_gap_significant = gap.scale(direction).is_significantly_above(max_hidden_loss, 1 - alpha)
    if not is_gap_significant and direction < 0:
        return None
    segment = _find_drifted_segment(estimator, log_odds, direction)
    if segment is None:
        return DriftLocation((), 1.0) if is_gap_significant else None
    batch = estimator.batch
    return DriftLocation(tuple(segment), float(batch.match_conditions(segment)[batch.labelled_rows].mean()))


def _find_drifted_segment(
    estimator: DoublyRobustEstimator, log_odds: np.ndarray, direction: float
) -> list[Condition] | None:
    """Return the most significant segment: no conditions if the drift is widespread, and None if no test rejects."""
    batch = estimator.batch
    labelled_rows = batch.labelled_rows[:MAX_ROWS_PER_SIDE]
    rows, is_test = concatenate_sides(batch.train_rows[:MAX_ROWS_PER_SIDE], labelled_rows)
    dataset_rows = batch.dataset_indices[rows]
    group = batch.rows.group[rows]
    label_residuals = compute_label_residuals(estimator, log_odds[rows], rows, is_test)
    propensity = label_residuals.propensity
    residual_bias = estimator.estimate_residual_bias(labelled_rows)
    columns = batch.select_segment_features()
    search = SegmentSearch.from_columns(columns.values(), dataset_rows, group, limit=len(rows))
    test_count = max(search.candidate_count / CONDITIONS_PER_TEST, 1)

    best_segment = None
    best_statistic = 0.0
    for residuals, alpha in _list_hypotheses(label_residuals, direction):
        test = _CovarianceTest(residuals, is_test, propensity, group, residual_bias)
        score = residuals * (is_test - propensity)
        conditions = search.find_best(score, depth=MAX_SEGMENT_CONDITIONS, variance=test.row_variances)
        for depth in range(len(conditions) + 1):
            is_inside = match_conditions(conditions[:depth], columns, dataset_rows)
            difference = test.estimate_difference(is_inside)
            statistic = difference.value / difference.standard_error
            if statistic > best_statistic and difference.is_significantly_above(0, 1 - alpha / test_count**depth):
                best_statistic = statistic
                best_segment = conditions[:depth] if test.is_concentrated(is_inside) else []
    return best_segment


def _list_hypotheses(residuals: LabelResiduals, direction: float) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each residual that would be higher in test under some kind of drift, with its significance level."""
    yield direction * residuals.difficulty, DIFFICULTY_ALPHA
    if residuals.signed is not None:
        yield residuals.signed, MINOR_ALPHA
        yield -residuals.signed, MINOR_ALPHA
