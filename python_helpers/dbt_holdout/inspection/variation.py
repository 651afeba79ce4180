"""Estimates how the statistics of a `Profile` vary between periods, in general and in a season."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from dbt_holdout.inspection.period_patterns import Pattern, PatternKind, Timing, TrainPeriod
from dbt_holdout.inspection.profile import Profile, Profiler

VARIANCE_BOUND_LEVEL = 0.01
"""The probability that a variance exceeds its upper confidence bound."""


@dataclass(frozen=True)
class Variation:
    """The distribution of some statistics over periods. Every array has one element for each statistic."""

    mean: np.ndarray
    variance: np.ndarray
    """Between periods, in excess of their sampling noise."""
    sampling_variance: np.ndarray
    """Of one period, on average."""
    period_counts: np.ndarray

    @classmethod
    def fit(cls, profiles: Iterable[tuple[Profile, np.ndarray]], design_effect: np.ndarray) -> Variation:
        """Fit to each period's profile, which comes with a mask of the statistics for which the period counts."""
        period_counts = np.zeros(len(design_effect), np.intp)
        value_sum, square_sum, inverse_size_sum = np.zeros((3, len(design_effect)))
        for profile, is_counted in profiles:
            values = profile.statistics * is_counted
            period_counts += is_counted
            value_sum += values
            square_sum += values**2
            inverse_size_sum += is_counted / profile.row_count

        mean = value_sum / period_counts.clip(1)
        total_variance = (square_sum - value_sum * mean) / (period_counts - 1).clip(1)
        sampling_variance = design_effect * inverse_size_sum / period_counts.clip(1)
        return cls(mean, (total_variance - sampling_variance).clip(0), sampling_variance, period_counts)

    def take(self, indices: np.ndarray) -> Variation:
        """Return the variation of the statistics at `indices`."""
        return Variation(
            self.mean[indices], self.variance[indices], self.sampling_variance[indices], self.period_counts[indices]
        )

    def raise_variance(self, overall: Variation) -> Variation:
        """Raise a segment's variance to that of all rows, as far as the segment's own periods make that plausible.

        Sampling noise dominates a small segment's estimate, so among many segments some underestimate it greatly.
        """
        degrees_of_freedom = np.arange(self.period_counts.max() + 1).clip(2) - 1
        factors = degrees_of_freedom / scipy.special.chdtri(degrees_of_freedom, 1 - VARIANCE_BOUND_LEVEL)
        upper_bound = factors[self.period_counts] * (self.variance + self.sampling_variance) - self.sampling_variance
        return replace(self, variance=np.maximum(self.variance, np.minimum(overall.variance, upper_bound)))


@dataclass(frozen=True)
class SeasonalVariation:
    """The distribution of some columns' statistics in a season or a peak."""

    timing: Timing
    indices: np.ndarray
    """Into `Profile.statistics`."""
    variation: Variation
    """Of the statistics at `indices`."""


def group_excluded_features(patterns: Sequence[Pattern]) -> Mapping[int, set[str]]:
    """Return the features that `patterns` exclude in each period, by its start day."""
    features = defaultdict(set)
    for pattern in patterns:
        for start_day in pattern.timing.start_days if pattern.is_excluded else ():
            features[start_day].add(pattern.feature)
    return features


def compute_ordinary_profile(
    profiler: Profiler,
    whole_profile: Profile,
    bins: np.ndarray,
    periods: Sequence[TrainPeriod],
    excluded_features: Mapping[int, set[str]],
) -> Profile:
    """Replace the figures of each feature that has excluded periods with their mean over its other periods."""
    features = set().union(*excluded_features.values())
    if not features:
        return whole_profile
    counts = np.zeros(whole_profile.counts.shape)
    correlation_sum, pair_row_counts = np.zeros((2, len(whole_profile.correlations)))
    for period in periods:
        excluded = excluded_features[period.days.start]
        profile = profiler.compute_profile(bins[period.rows])
        weights = profile.row_count * ~profiler.select_pairs(excluded)
        counts += profile.counts * ~profiler.select_inputs(excluded)[:, None]
        correlation_sum += weights * profile.correlations
        pair_row_counts += weights
    row_counts = counts.sum(axis=1, keepdims=True)
    is_replaced = profiler.select_inputs(features)[:, None] & (row_counts > 0)
    counts = np.where(is_replaced, counts * whole_profile.row_count / row_counts.clip(1), whole_profile.counts)
    mean_correlations = correlation_sum / pair_row_counts.clip(1)
    correlations = np.where(profiler.select_pairs(features), mean_correlations, whole_profile.correlations)
    return Profile(counts, correlations, whole_profile.row_count)


def fit_seasons(
    profiler: Profiler,
    bins: np.ndarray,
    periods: Sequence[TrainPeriod],
    patterns: Sequence[Pattern],
    design_effect: np.ndarray,
) -> Iterator[SeasonalVariation]:
    """Yield the variation in each season and peak, for all the features that share it."""
    features_by_timing: dict[Timing, set[str]] = defaultdict(set)
    for pattern in patterns:
        if pattern.timing.kind is not PatternKind.INCIDENT:
            features_by_timing[pattern.timing].add(pattern.feature)
    for timing, features in features_by_timing.items():
        is_selected = profiler.select_statistics(features)
        members = [period for period in periods if period.days.start in timing.start_days]
        profiles = ((profiler.compute_profile(bins[period.rows]), is_selected) for period in members)
        if members:
            indices = np.flatnonzero(is_selected)
            yield SeasonalVariation(timing, indices, Variation.fit(profiles, design_effect).take(indices))
