"""Measures how much train's own periods differ, and finds the columns in which another period differs more.

The sampling noise of a `Profile` is known, so any further variance between train's periods is their usual variation.
A stable column has none, and so shows even a small fault. A column's incidents are left out of that variation, and
its seasons count only at their own calendar positions.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.inspection.class_shift import exceeds_class_limit
from dbt_holdout.inspection.period_patterns import Pattern, PatternKind, TrainPeriod
from dbt_holdout.inspection.profile import Profile, Profiler
from dbt_holdout.inspection.tolerance import compute_tolerated_share, exceeds_column_limits
from dbt_holdout.inspection.variation import (
    SeasonalVariation,
    Variation,
    compute_ordinary_profile,
    fit_seasons,
    group_excluded_features,
)

MIN_BASELINE_PERIODS = 3
FALSE_ALARM_RATE = 0.01
"""For one period, from each of the shares, the correlations and the AUC."""
PRIOR_DEGREES_OF_FREEDOM = 3
"""Added to those of the variance between periods. With only a few, no change could ever be significant."""
NORMAL_DEGREES_OF_FREEDOM = 10**6
"""With this many, Student's t is the normal distribution."""
INDEPENDENT_SHARES_PER_INPUT = 50
MAX_AUC = 0.9999
"""The probit diverges at 1."""
MIN_FISHER_CHANGE = 10
"""In tolerated shares. A correlation that changes by this much on Fisher's scale gives about the tolerated AUC."""
MIN_RELEVANT_FISHER_CHANGE = 5
"""The same for a feature that the model relies on, where half the change can already hurt."""
PEAK_MARGIN = 1.5
"""One occurrence does not show how a peak varies between years, so the next may be this many times as high."""


@dataclass(frozen=True)
class Anomaly:
    """A column that changed more than train's own periods do."""

    baseline_ratio: float
    """The change, divided by the largest that the baseline explains."""
    other_feature: str | None = None
    """Set if only the correlation with this feature changed."""
    train_correlation: float | None = None
    test_correlation: float | None = None


@dataclass(frozen=True)
class UsualAuc:
    """The AUC of one of train's periods against the rest of train, with its prediction interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_aucs(cls, aucs: Sequence[float], test_count: int) -> UsualAuc:
        """Fit a normal distribution to the probits of `aucs`, and widen the interval for `test_count` tests."""
        probits = scipy.special.ndtri(np.clip(aucs, 0.5, MAX_AUC))
        # Only an AUC above the interval is an alarm, so the two-sided level is twice the rate.
        quantile = _compute_prediction_quantile(2 * FALSE_ALARM_RATE / test_count, len(probits))
        margin = quantile * probits.std(ddof=1)
        value, low, high = scipy.special.ndtr(probits.mean() + np.array([0, -margin, margin])).tolist()
        return cls(value, max(low, 0.5), high)


@dataclass(frozen=True)
class Baseline:
    """The distribution of `Profile.statistics` over train's periods."""

    profiler: Profiler
    train_profile: Profile
    """Without the periods that `patterns` exclude."""
    variation: Variation
    """Between the ordinary periods."""
    design_effect: np.ndarray
    usual_drift: dict[str, float]
    """Each feature's largest total variation distance between an ordinary period and the rest of train."""
    patterns: Sequence[Pattern] = ()
    seasons: Sequence[SeasonalVariation] = ()
    has_classes: bool = False
    """Whether its one column is a target whose values are classes, to which the class rule applies."""

    @classmethod
    def fit(
        cls, profiler: Profiler, bins: np.ndarray, periods: Sequence[TrainPeriod], patterns: Sequence[Pattern] = ()
    ) -> Baseline:
        """Fit to train's `bins`. With fewer than `MIN_BASELINE_PERIODS`, all of train counts as one period."""
        whole_profile = profiler.compute_profile(bins)
        design_effect = _get_design_effects(profiler, whole_profile)
        if len(periods) < MIN_BASELINE_PERIODS:
            variation = Variation.fit([(whole_profile, ~profiler.select_statistics(()))], design_effect)
            return cls(profiler, whole_profile, variation, design_effect, {})

        excluded_features = group_excluded_features(patterns)
        train_profile = compute_ordinary_profile(profiler, whole_profile, bins, periods, excluded_features)
        usual_drift = dict.fromkeys(profiler.primary_inputs, 0.0)

        def iterate_profiles() -> Iterator[tuple[Profile, np.ndarray]]:
            """Yield each period's profile with the mask of its ordinary statistics, and update `usual_drift`."""
            for period in periods:
                excluded = excluded_features[period.days.start]
                profile = profiler.compute_profile(bins[period.rows])
                drifts = profiler.measure_drift(profile.counts, train_profile.counts - profile.counts)
                for feature in drifts.keys() - excluded:
                    usual_drift[feature] = max(usual_drift[feature], drifts[feature])
                yield profile, ~profiler.select_statistics(excluded)

        variation = Variation.fit(iterate_profiles(), design_effect)
        seasons = list(fit_seasons(profiler, bins, periods, patterns, design_effect))
        return cls(profiler, train_profile, variation, design_effect, usual_drift, patterns, seasons)

    def raise_variance(self, overall: Baseline) -> Baseline:
        """Return a segment's baseline, with the variation that the baseline of all rows shows more precisely."""
        return replace(self, variation=self.variation.raise_variance(overall.variation))

    def find_seasons(self, days: range) -> list[SeasonalVariation]:
        """Return the seasons and peaks that a period with `days` may show."""
        return [season for season in self.seasons if season.timing.is_expected(days)]

    def find_anomalies(
        self,
        profile: Profile,
        days: range,
        max_auc: float,
        test_count: int,
        relevance: dict[str, float],
        relevant: Collection[str],
    ) -> dict[str, Anomaly]:
        """Find the features that changed both more than usual and by enough to matter.

        Parameters
        ----------
        days
            The period's days since 1970.
        test_count
            The number of segments that are tested in each period.
        relevance, relevant
            How much the user's model relies on each feature, and the features on which it clearly does.
        """
        tolerated_share = compute_tolerated_share(max_auc)
        ratios = self._compute_ratios(profile, days, FALSE_ALARM_RATE / test_count)
        share_ratios, correlation_ratios = np.split(ratios, [profile.shares.size])
        anomalies = self._find_share_anomalies(profile, share_ratios, tolerated_share)

        profiler = self.profiler
        features = profiler.correlated_features
        multiples = [MIN_RELEVANT_FISHER_CHANGE if name in relevant else MIN_FISHER_CHANGE for name in features]
        min_changes = tolerated_share * np.array(multiples)[profiler.pairs].min(axis=0)
        is_large = np.abs(profile.fisher_z - self.train_profile.fisher_z) >= min_changes
        changed_pairs = np.flatnonzero(is_large & (correlation_ratios > 1))
        changed_pair_counts = np.bincount(profiler.pairs[:, changed_pairs].ravel(), minlength=len(features))

        def rank_suspect(index: int) -> tuple[int, float]:
            """Return the sort key of a changed pair's feature."""
            # The faulty feature is in more changed pairs. If both are in as many, the more relevant is named.
            return -changed_pair_counts[index], -relevance.get(features[index], 0)

        for pair in sorted(changed_pairs, key=lambda pair: -correlation_ratios[pair]):
            feature, other_feature = (features[index] for index in sorted(profiler.pairs[:, pair], key=rank_suspect))
            if feature not in anomalies and other_feature not in anomalies:
                anomalies[feature] = Anomaly(
                    baseline_ratio=float(correlation_ratios[pair]),
                    other_feature=other_feature,
                    train_correlation=float(self.train_profile.correlations[pair]),
                    test_correlation=float(profile.correlations[pair]),
                )
        return anomalies

    def _compute_ratios(self, profile: Profile, days: range, false_alarm_rate: float) -> np.ndarray:
        """Divide each statistic's deviation by the largest that the usual variation and sampling noise explain."""
        pair_count = max(len(profile.correlations), 1)
        is_pair = np.repeat([0, 1], [profile.shares.size, len(profile.correlations)])
        # Bonferroni's correction. Between periods a feature varies in about two ways, but each share has its own noise.
        variation_levels = false_alarm_rate / np.array([2 * len(self.profiler.primary_inputs), pair_count])
        share_count = INDEPENDENT_SHARES_PER_INPUT * len(self.profiler.encoder.inputs)
        noise_levels = false_alarm_rate / np.array([share_count, pair_count])
        period_counts = np.arange(self.variation.period_counts.max() + 1)
        variation_factors = _compute_prediction_quantile(variation_levels[:, None], period_counts) ** 2
        noise_factors = _compute_prediction_quantile(noise_levels, NORMAL_DEGREES_OF_FREEDOM)[is_pair] ** 2

        sampling_variance = self.design_effect * (1 / profile.row_count + 1 / self.train_profile.row_count)
        noise_limits = noise_factors * sampling_variance
        squared_limits = variation_factors[is_pair, self.variation.period_counts] * self.variation.variance
        seasons = self.find_seasons(days)
        for season in seasons:
            indices, variation = season.indices, season.variation
            counts = variation.period_counts.clip(max=period_counts[-1])
            season_limits = variation_factors[is_pair[indices], counts] * variation.variance
            season_limits += noise_factors[indices] * variation.sampling_variance / counts
            squared_limits[indices] = np.maximum(squared_limits[indices], season_limits)

        deviations = profile.statistics - self.variation.mean
        excess = np.abs(deviations) - self._compute_seasonal_allowance(seasons, np.sign(deviations))
        ratios = excess.clip(0) / np.sqrt(squared_limits + noise_limits)
        # The arcsine transform overstates a share that falls to nearly 0 rows. The likelihood ratio does not.
        deviances = _compute_deviances(profile.shares.ravel(), self.train_profile.shares.ravel())
        share_ratios = ratios[: len(deviances)]
        np.minimum(share_ratios, np.sqrt(deviances / noise_limits[: len(deviances)]), out=share_ratios)
        # Two columns that are never ordinary together have no usual correlation.
        return ratios * (self.variation.period_counts > 0)

    def _compute_seasonal_allowance(self, seasons: Sequence[SeasonalVariation], signs: np.ndarray) -> np.ndarray:
        """Return how far `seasons` move each statistic in the direction `signs`. Seasons add up, but peaks do not."""
        season_sum, highest_peak = np.zeros((2, len(signs)))
        for season in seasons:
            indices = season.indices
            offsets = (signs[indices] * (season.variation.mean - self.variation.mean[indices])).clip(0)
            if season.timing.kind is PatternKind.PEAK:
                highest_peak[indices] = np.maximum(highest_peak[indices], PEAK_MARGIN * offsets)
            else:
                season_sum[indices] += offsets
        return season_sum + highest_peak

    def _find_share_anomalies(self, profile: Profile, ratios: np.ndarray, tolerated_share: float) -> dict[str, Anomaly]:
        """Find the features with an unusual share that also fails the column or class rule, most unusual first."""
        inputs = self.profiler.encoder.inputs
        is_large = exceeds_column_limits(self.train_profile.shares, profile.shares, tolerated_share)
        if self.has_classes:
            is_large[0, :BIN_COUNT] |= self._apply_class_rule(profile)
        input_ratios = (ratios.reshape(len(inputs), -1) * is_large).max(axis=1)
        anomalies: dict[str, Anomaly] = {}
        for index in np.argsort(-input_ratios, kind="stable"):
            if input_ratios[index] > 1 and len(inputs[index].sources) == 1:
                anomalies.setdefault(inputs[index].sources[0], Anomaly(float(input_ratios[index])))
        return anomalies

    def _apply_class_rule(self, profile: Profile) -> np.ndarray:
        """Return which bins of the target's first input fail the class rule."""
        train_counts = self.train_profile.counts[0] / self.design_effect[0]
        counts = profile.counts[0] / self.design_effect[0]
        class_count = int(np.count_nonzero(train_counts + counts))
        return exceeds_class_limit(train_counts, train_counts.sum(), counts, counts.sum(), class_count)


def _compute_deviances(shares: np.ndarray, expected_shares: np.ndarray) -> np.ndarray:
    """Return the binomial deviance of each of `shares`, for one row."""
    divergences = scipy.special.rel_entr([shares, 1 - shares], [expected_shares, 1 - expected_shares])
    return 2 * divergences.sum(axis=0).clip(0)


def _get_design_effects(profiler: Profiler, profile: Profile) -> np.ndarray:
    """Return the design effect of each of `Profile.statistics`."""
    input_effects = np.array([encoder_input.design_effect for encoder_input in profiler.encoder.inputs])
    pair_effects = input_effects[profiler.correlated_inputs[profiler.pairs]].max(axis=0)
    return np.r_[input_effects.repeat(profile.shares.shape[1]), pair_effects]


def _compute_prediction_quantile(level: float | np.ndarray, period_count: int | np.ndarray) -> np.ndarray:
    """Return the half width of a two-sided prediction interval for one more period, in standard deviations."""
    degrees_of_freedom = period_count - 1 + PRIOR_DEGREES_OF_FREEDOM
    return scipy.special.stdtrit(degrees_of_freedom, 1 - level / 2) * np.sqrt(1 + 1 / np.maximum(period_count, 1))
