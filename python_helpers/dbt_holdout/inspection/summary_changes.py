"""Tests of a column as a whole: its location, spread, mix of levels, mean embedding and numerical perturbation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import special

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import Partition
from dbt_holdout.estimators.binning import compute_normal_scores
from dbt_holdout.inspection.bin_sets import RangeSets, SingleLevelSets
from dbt_holdout.inspection.row_sets import RowSetFamily, ScoredRowSet
from dbt_holdout.inspection.surprisal import compute_deviance_surprisal, compute_normal_surprisal

MAX_SQUARED_SCORE = 5
"""Caps a squared normal score, so that a few outliers cannot produce a change in spread."""
SHIFT_WEIGHT = 1.5
"""A range is reported beside a shift only if its surprisal exceeds this multiple of the shift's, plus the spread's."""
MIN_SEPARATED_DISTANCE = 1.3
"""In standard deviations. Sides this far apart barely overlap, and their medians describe that best."""
SUMMARY_QUANTILES = np.array([0.1, 0.5, 0.9])
"""The median, and the ends of the middle 80%."""
MEDIAN_TOLERANCE = 1e-12
"""Medians with a smaller relative difference differ only by floating-point noise."""
MIN_UNIT_RATIO = 5
"""A median that grows or shrinks by this factor suggests another unit."""
MIN_EXPECTED_COUNT = 5
"""The usual condition for a cell of a chi-squared test."""
MIN_MIX_LEVELS = 3
"""With two levels, the test of one level's share is already a test of the mix."""
MAX_TAIL_CORRECTION = 2
"""Groups of unequal sizes give a chi-squared sum a heavier tail, which divides its surprisal by up to this much."""
MIN_EMBEDDING_ROWS = 10
"""Each half of each side needs this many rows for a normal approximation."""
MIN_ROWS_PER_RECURRING_VALUE = 4
"""With fewer rows for each distinct value, train's values are continuous and test is not expected to repeat them."""
MAX_PERTURBATION = 1e-3
"""As a fraction of the distance from a value to its neighbours."""
MIN_PERTURBED_SHARE = 0.01
"""Fewer perturbed values do not explain why a column changed."""
MIN_SCORE_VARIANCE = 1e-12
MIN_PROJECTION_VARIANCE = 1e-30
"""These prevent a division by zero for constant values."""


@dataclass(frozen=True)
class ScoredChange:
    """A change with its evidence, and with the rows that it was found in."""

    change: Change
    surprisal: float
    family: RowSetFamily | None = None
    row_set: ScoredRowSet | None = None
    """None if the change concerns the column as a whole."""

    @classmethod
    def from_row_set(cls, row_set: ScoredRowSet) -> ScoredChange:
        """Create the change in one set's share."""
        return cls(row_set.change, row_set.surprisal, row_set.family, row_set)

    @property
    def is_derived(self) -> bool:
        """Whether it was found in something other than the column's own values, ranges and nulls."""
        return self.family is not None and self.family.is_derived

    @property
    def weighted_surprisal(self) -> float:
        """The surprisal times the family's priority, by which a column's changes are ranked."""
        priority = RowSetFamily.priority if self.family is None else self.family.priority
        return self.surprisal * priority


@dataclass(frozen=True)
class _MeanDifference:
    """The absolute difference between the sides' mean scores, and its surprisal."""

    distance: float
    surprisal: float


@dataclass(frozen=True)
class _Quantiles:
    """One side's `SUMMARY_QUANTILES`. Each is a stored value."""

    low: float
    median: float
    high: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> _Quantiles:
        """Take the values at the nearest ranks."""
        ranks = np.rint(SUMMARY_QUANTILES * (len(values) - 1)).astype(int)
        return cls(*np.sort(values)[ranks].tolist())

    def encloses(self, other: _Quantiles) -> bool:
        """Return whether both ends lie outside those of `other`."""
        return self.low < other.low and self.high > other.high


def find_measurement_changes(
    family: RangeSets, best_range: ScoredRowSet | None, min_surprisal: float
) -> Iterator[ScoredChange]:
    """Yield a measurement's shift and change in spread, and `best_range` if those do not account for it."""
    scores = compute_normal_scores(family.bin_counts.sum(axis=0))
    location = _compare_mean_scores(family, scores, min_surprisal)
    spread = _compare_mean_scores(family, np.minimum(scores**2, MAX_SQUARED_SCORE), min_surprisal)
    is_separated = location.distance >= MIN_SEPARATED_DISTANCE
    shift_surprisal = location.surprisal

    is_local = False
    if best_range is not None:
        is_local = best_range.surprisal > SHIFT_WEIGHT * shift_surprisal + spread.surprisal
        if is_local and _has_single_value(family, best_range):
            yield ScoredChange.from_row_set(best_range)
            return
        if is_separated and shift_surprisal >= min_surprisal:
            shift_surprisal = max(shift_surprisal, best_range.surprisal)

    max_surprisal = max(shift_surprisal, spread.surprisal)
    is_significant = max_surprisal >= min_surprisal
    summaries = []
    if is_significant:
        summaries = list(_summarize_quantile_changes(family, shift_surprisal, spread.surprisal, min_surprisal))
    yield from summaries
    if best_range is not None and (not summaries or (is_local and not is_separated)):
        yield ScoredChange.from_row_set(best_range)
    elif is_significant and not summaries:
        # The quantiles do not show the change, so the strongest range illustrates it.
        for row_set in family.find_significant_sets(-np.inf)[:1]:
            yield replace(ScoredChange.from_row_set(row_set), surprisal=max_surprisal)


def find_mix_change(family: SingleLevelSets, min_surprisal: float) -> ScoredChange | None:
    """Test for many levels that each moved a little, and illustrate the change with the level that moved most."""
    min_expected_counts = family.counts.sum(axis=0) * family.totals.min() / family.totals.sum()
    counts = family.counts[:, min_expected_counts >= MIN_EXPECTED_COUNT]
    if counts.shape[1] < MIN_MIX_LEVELS or not counts.any(axis=1).all():
        return None
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    deviance = 2 * special.rel_entr(counts, expected).sum()
    degrees_of_freedom = counts.shape[1] - 1
    if compute_deviance_surprisal(deviance, degrees_of_freedom) < min_surprisal:
        return None
    design_effect = family.partition.compute_binned_design_effect(family.bins)
    surprisal = compute_deviance_surprisal(deviance / design_effect, degrees_of_freedom)
    surprisal /= min(design_effect, MAX_TAIL_CORRECTION)
    row_set = ScoredRowSet(family, int(family.share_gaps.argmax()), surprisal, design_effect)
    return ScoredChange(replace(row_set.change, code=FindingCode.LEVEL_MIX_CHANGE), surprisal, family, row_set)


def find_embedding_shift(column: Column, vectors: np.ndarray, partition: Partition) -> ScoredChange | None:
    """Test for a shift of the mean vector. Half of the CV groups give its direction, and the others measure it."""
    is_present = ~column.is_null
    is_odd_group = partition.group % 2 == 1
    is_fitted = is_present & ~is_odd_group
    is_held_out = is_present & is_odd_group
    fitted_train = is_fitted & ~partition.is_test
    fitted_test = is_fitted & partition.is_test
    held_out_train = is_held_out & ~partition.is_test
    held_out_test = is_held_out & partition.is_test
    if min(map(np.count_nonzero, (fitted_train, fitted_test, held_out_train, held_out_test))) < MIN_EMBEDDING_ROWS:
        return None

    contrast = fitted_test / fitted_test.sum() - fitted_train / fitted_train.sum()
    projections = vectors @ (contrast.astype(np.float32) @ vectors)
    train = projections[held_out_train]
    test = projections[held_out_test]
    shift = max(float(test.mean() - train.mean()), 0)
    variance = float(projections[is_held_out].var()) + MIN_PROJECTION_VARIANCE
    design_effect = partition.compute_mean_design_effect(projections, is_held_out)
    standard_error = np.sqrt(variance * (1 / len(train) + 1 / len(test)) * design_effect)
    pooled_deviation = np.sqrt((train.var() + test.var()) / 2) + MIN_PROJECTION_VARIANCE
    change = Change(FindingCode.EMBEDDING_SHIFT, column.name, {"standardized_distance": shift / pooled_deviation})
    return ScoredChange(change, compute_normal_surprisal(shift / standard_error))


def find_perturbation(column: Column, is_test: np.ndarray) -> ScoredChange | None:
    """Detect test values that lie very close to train's recurring values rather than on them."""
    if column.kind is not ColumnKind.NUMBER:
        return None
    values = column.round_values()
    is_finite = np.isfinite(values)
    train = values[is_finite & ~is_test]
    test = values[is_finite & is_test]
    known_values = np.unique(train)
    if not 0 < len(known_values) <= len(train) / MIN_ROWS_PER_RECURRING_VALUE:
        return None

    midpoints = known_values[:-1] / 2 + known_values[1:] / 2
    nearest = np.searchsorted(midpoints, test)
    distances = np.abs(test - known_values[nearest])
    spacings = np.gradient(known_values) if len(known_values) > 1 else np.abs(known_values)
    is_perturbed = (distances > 0) & (distances < MAX_PERTURBATION * spacings[nearest])
    perturbed_count = is_perturbed.sum()
    if perturbed_count <= max(np.count_nonzero(distances) / 2, MIN_PERTURBED_SHARE * len(test)):
        return None
    # With more than one significant digit, the distance and train's value would give a row's value.
    distance = float(f"{np.median(distances[is_perturbed]):.1g}")
    change_values = {"distance": distance, "test_share": perturbed_count / is_test.sum()}
    return ScoredChange(Change(FindingCode.VALUE_PERTURBATION, column.name, change_values), np.inf)


def _has_single_value(family: RangeSets, row_set: ScoredRowSet) -> bool:
    """Return whether all rows of `row_set` have the same value, apart from floating-point noise."""
    values = family.transformed.round_values()[row_set.mask]
    return bool(values.min() == values.max())


def _compare_mean_scores(family: RangeSets, bin_scores: np.ndarray, min_surprisal: float) -> _MeanDifference:
    """Test the difference between the sides' means of a score that is given for each bin."""
    counts = family.bin_counts[:, family.filled_bins]
    scores = bin_scores[family.filled_bins]
    totals = counts.sum(axis=1)
    if not totals.all():
        return _MeanDifference(0.0, 0.0)
    pooled_shares = counts.sum(axis=0) / counts.sum()
    pooled_variance = pooled_shares @ (scores - pooled_shares @ scores) ** 2
    distance = np.ptp(counts @ scores / totals)
    z_score = distance / np.sqrt(pooled_variance * (1 / totals).sum() + MIN_SCORE_VARIANCE)
    # The design effect takes a pass over the rows, and can only lower the surprisal.
    if compute_normal_surprisal(z_score) >= min_surprisal:
        z_score /= np.sqrt(family.partition.compute_mean_design_effect(bin_scores[family.bins], family.bins > 0))
    # A mean of few skewed values has heavier tails than the normal distribution, so Student's t is approximated.
    degrees_of_freedom = 2 * min(totals.min(), family.partition.group_counts.min())
    equivalent_z_score = np.sqrt(degrees_of_freedom * np.log1p(z_score**2 / degrees_of_freedom))
    return _MeanDifference(distance, compute_normal_surprisal(equivalent_z_score))


def _summarize_quantile_changes(
    family: RangeSets, shift_surprisal: float, spread_surprisal: float, min_surprisal: float
) -> Iterator[ScoredChange]:
    """Yield the shift and the change in spread that are both significant and visible in the sides' quantiles."""
    values = family.transformed.values
    is_present = family.bins > 0
    train = _Quantiles.from_values(values.compress(is_present & ~family.partition.is_test))
    test = _Quantiles.from_values(values.compress(is_present & family.partition.is_test))
    if shift_surprisal >= min_surprisal and not math.isclose(train.median, test.median, rel_tol=MEDIAN_TOLERANCE):
        yield ScoredChange(_make_location_shift(family, train, test), shift_surprisal, family)
    # A shift alone also moves one side towards the pooled extremes, so the two ends must move in opposite directions.
    if spread_surprisal >= min_surprisal and (test.encloses(train) or train.encloses(test)):
        yield ScoredChange(_make_spread_change(family, train, test), spread_surprisal, family)


def _make_location_shift(family: RangeSets, train: _Quantiles, test: _Quantiles) -> Change:
    """Describe a shift by the sides' rounded medians."""
    train_median, test_median = family.rounder.round_pair(train.median, test.median)
    smaller_median, larger_median = sorted([train.median, test.median])
    is_positive_number = family.column.kind is ColumnKind.NUMBER and min(train.low, test.low) > 0
    values = {
        "train_median": train_median,
        "test_median": test_median,
        "is_rescaled": is_positive_number and larger_median >= MIN_UNIT_RATIO * smaller_median,
    }
    return Change(FindingCode.LOCATION_SHIFT, family.column.name, values | family.scale_values)


def _make_spread_change(family: RangeSets, train: _Quantiles, test: _Quantiles) -> Change:
    """Describe a change in spread by each side's middle 80%, rounded outwards."""
    values = {
        "is_wider": test.encloses(train),
        "train_low": family.rounder.round(train.low, "down"),
        "train_high": family.rounder.round(train.high, "up"),
        "test_low": family.rounder.round(test.low, "down"),
        "test_high": family.rounder.round(test.high, "up"),
    }
    return Change(FindingCode.SPREAD_CHANGE, family.column.name, values | family.scale_values)
