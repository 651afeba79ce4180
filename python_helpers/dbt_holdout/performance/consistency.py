"""Tests whether test's predictions follow the features as train's do, and whether they copy the label.

A surrogate imitates train's predictions from the features. Whatever it misses, such as the effect of a feature that is
not compared, it misses equally on both sides, so every statistic is compared with its value on train's held-out rows.
"""

import math
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np
from scipy import stats

from dbt_holdout.core.partition import count_by_side
from dbt_holdout.performance.estimate import count_groups
from dbt_holdout.performance.imitation import ImitatedRows
from dbt_holdout.performance.side_estimates import (
    CHANGE_STANDARD_ERRORS,
    SideEstimates,
    balance_strata,
    center_by_side,
    compute_train_deviation,
    estimate_ratios,
    estimate_shares,
)

MIN_GROUPS = 30
"""With fewer CV groups on a side, the standard errors are unreliable."""
MAX_SLOPE_RATIO = 1.4
MAX_CLASS_SLOPE_RATIO = 2.0
"""Refitting a model changes its slope on the imitation by less. A threshold amplifies the change for a class."""
EXTRAPOLATION_FACTOR = 2.0
MAX_EXTRAPOLATED_OFFSET_IN_DEVIATIONS = 1.0
"""If test is extrapolated, the limit on the slope is multiplied by that factor, and an offset must pass this too."""
MAX_UNRELATED_SLOPE = 0.2
"""A smaller multiple of train's slope, of either sign, is described as no relation."""
MAX_SPREAD_RATIO = 3.0
"""Averaging the folds' models smooths a prediction, but by less than this factor."""
MAX_MEAN_RATIO = 1.75
"""Refitting preserves the mean. For the probability of a rare class, it shows a rescaling sooner than the slope."""
MAX_OFFSET_IN_RESIDUALS = 0.75
MAX_OFFSET_IN_DEVIATIONS = 0.25
"""An offset must pass both: in the standard deviations of the surrogate's residuals, and of the predictions."""
OUTLIER_QUANTILES = (0.95, 0.99)
MIN_OUTLIER_DEVIATIONS = 0.5
"""An outlier's residual exceeds a quantile of train's, and this many standard deviations of the predictions."""
MAX_OUTLIER_RATIO = 2.0
MAX_EXCESS_SHARE = 0.03
"""Test may have `MAX_OUTLIER_RATIO` times train's share of outliers, and this share more."""
MAX_MODE_RATIO = 20
"""A value of a refitted model is as common as the corresponding values of all the folds' models together."""
MIN_STABLE_KAPPA = 0.2
"""If the predicted classes agree less with train's labels, by Cohen's kappa, refitting can change many of them."""
MAX_TESTED_CLASSES = 10
"""Only the commonest classes are also tested one by one, for a swap."""
MAX_COPY_ERROR_SHARE = 0.1
"""A copy of the label differs from it in under this fraction of the rows in which train's predictions do."""


class InconsistencySymptom(StrEnum):
    """How test's predictions differ from train's, for rows with similar features."""

    COPIES_LABEL = auto()
    CONSTANT = auto()
    INVERTED = auto()
    UNRELATED = auto()
    RESCALED = auto()
    SHIFTED = auto()
    OUTLIERS = auto()


@dataclass(frozen=True)
class Inconsistency:
    """A symptom, and its statistic on each side.

    The statistic is the share of affected rows for COPIES_LABEL, CONSTANT and OUTLIERS, and the mean prediction for
    SHIFTED. Otherwise it is the slope or the spread, relative to train's.
    """

    symptom: InconsistencySymptom
    train_value: float
    test_value: float

    @classmethod
    def from_estimates(cls, symptom: InconsistencySymptom, estimates: SideEstimates) -> Inconsistency:
        """Report `symptom` with both sides' values."""
        return cls(symptom, estimates.train.value, estimates.test.value)


def detect_inconsistency(rows: ImitatedRows, is_in_sample: bool) -> Inconsistency | None:
    """Return the first symptom that applies, if any.

    Parameters
    ----------
    rows
        Both sides' predictions and their imitations.
    is_in_sample
        Whether train's predictions seem to have been made in sample. They are then rougher and more extreme than
        test's, so only the gross symptoms count.
    """
    if not _has_enough_groups(rows, np.ones(len(rows.group), bool)):
        return None
    rows = balance_strata(rows)
    if inconsistency := _detect_label_copy(rows) or _detect_constant(rows):
        return inconsistency
    slope_change = _detect_slope_change(rows)
    for change in (slope_change, _detect_slope_change(_convert_to_ranks(rows))):
        if change and change.symptom is not InconsistencySymptom.RESCALED:
            return change
    if _do_labels_confirm_offset(rows) or _are_classes_unstable(rows):
        return None
    if rows.is_extrapolated:
        return slope_change or _detect_offset(rows)
    if is_in_sample:
        return _detect_offset(rows) or _detect_mean_ratio(rows)
    scale_change = slope_change or _detect_spread_change(rows)
    return scale_change or _detect_offset(rows) or _detect_mean_ratio(rows) or _detect_outliers(rows)


def _has_enough_groups(rows: ImitatedRows, mask: np.ndarray) -> bool:
    """Return whether each side has `MIN_GROUPS` CV groups in `mask`."""
    return all(count_groups(rows.group[mask & is_side]) >= MIN_GROUPS for is_side in (~rows.is_test, rows.is_test))


def _detect_label_copy(rows: ImitatedRows) -> Inconsistency | None:
    """Detect that test's predictions equal their labels far more often than train's do."""
    is_labelled = ~np.isnan(rows.labels[:, 0])
    # If test's labels are all of one class, a constant prediction equals them too.
    if not _has_enough_groups(rows, is_labelled) or not np.ptp(rows.labels[is_labelled & rows.is_test], axis=0).any():
        return None
    is_equal = np.isclose(rows.predictions, rows.labels, atol=0).all(axis=1)
    matches = estimate_shares(rows, is_equal, is_labelled)
    is_whole_copy = (
        1 - matches.test.value < MAX_COPY_ERROR_SHARE * (1 - matches.train.value) and matches.exceeds_limit()
    )
    # A correct class equals its label, but a number or a probability seldom does.
    is_partial_copy = not rows.has_classes and matches.exceeds_limit(MAX_MODE_RATIO, MAX_EXCESS_SHARE)
    return (
        Inconsistency.from_estimates(InconsistencySymptom.COPIES_LABEL, matches)
        if is_whole_copy or is_partial_copy
        else None
    )


def _detect_constant(rows: ImitatedRows) -> Inconsistency | None:
    """Detect that test has one predicted value throughout, or far more often than train has any value."""
    value_indices = np.unique(rows.predictions, axis=0, return_inverse=True)[1]
    train_counts, test_counts = count_by_side(value_indices, rows.is_test)
    is_test_mode = value_indices == test_counts.argmax()
    is_mode = np.where(rows.is_test, is_test_mode, value_indices == train_counts.argmax())
    all_rows = np.ones(len(is_mode), bool)
    shares = estimate_shares(rows, is_mode, all_rows)
    # A model gives one value to rows that are alike, so only rows with different imitations show a defect.
    imitation_spread = math.sqrt(rows.imitations[is_test_mode].var(axis=0).sum())
    if imitation_spread < MIN_OUTLIER_DEVIATIONS * compute_train_deviation(rows, rows.imitations):
        return None
    max_ratio = 1 if np.count_nonzero(test_counts) == 1 else MAX_MODE_RATIO
    if not shares.exceeds_limit(max_ratio, MAX_EXCESS_SHARE):
        return None
    return Inconsistency.from_estimates(InconsistencySymptom.CONSTANT, shares)


def _detect_slope_change(rows: ImitatedRows) -> Inconsistency | None:
    """Detect a change in the predictions' regression on their imitations, over all outputs or for a common class."""
    imitations = center_by_side(rows, rows.imitations)
    products = imitations * center_by_side(rows, rows.predictions)
    squares = imitations**2
    column_sets = [np.arange(imitations.shape[1])]
    if imitations.shape[1] > 1 and not rows.is_extrapolated:
        common_classes = np.argsort(-rows.predictions[~rows.is_test].sum(axis=0), kind="stable")
        column_sets += list(common_classes[:MAX_TESTED_CLASSES, None])
    max_ratio = MAX_CLASS_SLOPE_RATIO if rows.has_classes else MAX_SLOPE_RATIO
    if rows.is_extrapolated:
        max_ratio *= EXTRAPOLATION_FACTOR
    for columns in column_sets:
        slopes = estimate_ratios(rows, products[:, columns].sum(axis=1), squares[:, columns].sum(axis=1))
        if slopes.train.value <= CHANGE_STANDARD_ERRORS * slopes.train.standard_error:
            continue
        # A refit can all but drop a class that is hard to predict, but it cannot reverse one.
        is_one_of_many = len(columns) < imitations.shape[1]
        if is_one_of_many and not slopes.exceeds_limit(ratio=0, sign=-1):
            continue
        if slopes.exceeds_ratio(max_ratio):
            ratio = slopes.test.value / slopes.train.value
            return Inconsistency(_classify_slope_ratio(ratio), 1.0, ratio)
    return None


def _convert_to_ranks(rows: ImitatedRows) -> ImitatedRows:
    """Replace numbers by their ranks within each side, so that a heavy tail cannot hide a lost relation."""
    if rows.has_classes:
        return rows
    ranks = np.empty(rows.predictions.shape)
    for is_side in (~rows.is_test, rows.is_test):
        ranks[is_side] = stats.rankdata(rows.predictions[is_side], axis=0) / is_side.sum()
    return replace(rows, predictions=ranks, imitations=stats.rankdata(rows.imitations, axis=0) / len(ranks))


def _classify_slope_ratio(ratio: float) -> InconsistencySymptom:
    """Name the symptom of a slope in test that is `ratio` times train's."""
    if abs(ratio) <= MAX_UNRELATED_SLOPE:
        return InconsistencySymptom.UNRELATED
    return InconsistencySymptom.INVERTED if ratio < 0 else InconsistencySymptom.RESCALED


def _detect_spread_change(rows: ImitatedRows) -> Inconsistency | None:
    """Detect a change in the standard deviation of numbers, which needs no skill of the surrogate."""
    if rows.has_classes:
        return None
    deviations = estimate_ratios(rows, np.abs(center_by_side(rows, rows.predictions)[:, 0]))
    if not deviations.train.value or not deviations.exceeds_ratio(MAX_SPREAD_RATIO):
        return None
    return Inconsistency(InconsistencySymptom.RESCALED, 1.0, deviations.test.value / deviations.train.value)


def _detect_offset(rows: ImitatedRows) -> Inconsistency | None:
    """Detect a change in the mean residual of a number, a probability or one of two classes."""
    if rows.predictions.shape[1] > 1:
        return None
    residuals = rows.predictions - rows.imitations
    max_deviations = MAX_EXTRAPOLATED_OFFSET_IN_DEVIATIONS if rows.is_extrapolated else MAX_OFFSET_IN_DEVIATIONS
    max_offset = max(
        MAX_OFFSET_IN_RESIDUALS * compute_train_deviation(rows, residuals),
        max_deviations * compute_train_deviation(rows, rows.predictions),
    )
    means = estimate_ratios(rows, residuals[:, 0])
    if not any(means.exceeds_limit(offset=max_offset, sign=sign) for sign in (1, -1)):
        return None
    return Inconsistency.from_estimates(InconsistencySymptom.SHIFTED, estimate_ratios(rows, rows.predictions[:, 0]))


def _detect_mean_ratio(rows: ImitatedRows) -> Inconsistency | None:
    """Detect that predictions which are never negative changed by a factor, relative to their imitations."""
    if rows.has_classes or rows.predictions.min() < 0:
        return None
    ratios = estimate_ratios(rows, rows.predictions[:, 0], rows.imitations[:, 0].clip(0))
    if not ratios.exceeds_ratio(MAX_MEAN_RATIO):
        return None
    return Inconsistency.from_estimates(InconsistencySymptom.SHIFTED, estimate_ratios(rows, rows.predictions[:, 0]))


def _do_labels_confirm_offset(rows: ImitatedRows) -> bool:
    """Return whether the labels moved with the predictions, as when a feature that is not compared has shifted."""
    is_labelled = ~np.isnan(rows.labels[:, 0])
    if rows.predictions.shape[1] > 1 or not _has_enough_groups(rows, is_labelled):
        return False
    prediction_residuals = estimate_ratios(rows, (rows.predictions - rows.imitations)[:, 0] * is_labelled, is_labelled)
    label_residuals = estimate_ratios(rows, np.nan_to_num(rows.labels - rows.imitations)[:, 0], is_labelled)
    offset = prediction_residuals.test.value - prediction_residuals.train.value
    label_offset = label_residuals.test.value - label_residuals.train.value
    errors = estimate_ratios(rows, np.nan_to_num(rows.labels - rows.predictions)[:, 0] ** 2, is_labelled)
    imitation_errors = estimate_ratios(rows, np.nan_to_num(rows.labels - rows.imitations)[:, 0] ** 2, is_labelled)
    have_labels_moved = label_residuals.exceeds_limit(sign=1 if offset > 0 else -1)
    is_offset_justified = abs(label_offset - offset) < abs(label_offset)
    return have_labels_moved and is_offset_justified and errors.test.value < imitation_errors.test.value


def _are_classes_unstable(rows: ImitatedRows) -> bool:
    """Return whether the predictions are classes with little more skill than chance on train."""
    labels = rows.labels[~rows.is_test]
    if not rows.has_classes or np.isnan(labels).any():
        return False
    predictions = rows.predictions[~rows.is_test]
    disagreement = np.abs(labels - predictions).sum(axis=1).mean()
    label_shares = labels.mean(axis=0)
    predicted_shares = predictions.mean(axis=0)
    chance_disagreement = (label_shares + predicted_shares - 2 * label_shares * predicted_shares).sum()
    return bool(disagreement > (1 - MIN_STABLE_KAPPA) * chance_disagreement)


def _detect_outliers(rows: ImitatedRows) -> Inconsistency | None:
    """Detect that part of test's predictions lie much further from their imitations than train's do."""
    distances = np.linalg.norm(rows.predictions - rows.imitations, axis=1)
    train_weights = rows.weights * ~rows.is_test
    min_distance = MIN_OUTLIER_DEVIATIONS * compute_train_deviation(rows, rows.predictions)
    all_rows = np.ones(len(distances), bool)
    for threshold in np.quantile(distances, OUTLIER_QUANTILES, weights=train_weights, method="inverted_cdf"):
        shares = estimate_shares(rows, distances > max(threshold, min_distance), all_rows)
        if shares.exceeds_limit(MAX_OUTLIER_RATIO, MAX_EXCESS_SHARE):
            return Inconsistency.from_estimates(InconsistencySymptom.OUTLIERS, shares)
    return None
