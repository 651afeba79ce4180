"""Summarises a set of rows by its bin shares and rank correlations, so that periods can be compared cheaply."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dbt_holdout.estimators.binning import BIN_COUNT, compute_normal_scores
from dbt_holdout.preprocessing.binning import make_coarse_bin_map
from dbt_holdout.preprocessing.encoder import Encoder

MAX_CORRELATED_INPUTS = 100
"""Bounds the number of pairs, which grows with the square of this."""
MAX_MODE_SHARE = 0.9
"""An input with more of its rows in one bin has no meaningful rank correlation."""
MAX_UNMERGED_BINS = 32
"""A feature with at most this many filled bins keeps them all when its drift is measured."""
MAX_CORRELATION = 0.99
"""Fisher's transform diverges at 1."""
CORRELATION_VARIANCE_FACTOR = 1.5
"""Ties and heavy tails make a correlation's variance larger than under normality, by up to about this factor."""
CORRELATION_DECIMALS = 9
"""Further digits of a matrix product depend on the machine."""
SHARES_PER_INPUT = 2 * BIN_COUNT
"""That of each bin, and that up to each bin."""
EPSILON = 1e-9


@dataclass(frozen=True)
class Profile:
    """The summary of some rows."""

    counts: np.ndarray
    """Rows by input and bin."""
    correlations: np.ndarray
    """One for each of `Profiler.pairs`."""
    row_count: int

    @property
    def shares(self) -> np.ndarray:
        """For each input, the share of rows in each bin, followed by the share up to each bin."""
        shares = self.counts / self.row_count
        return np.c_[shares, shares.cumsum(axis=1).clip(max=1)]

    @property
    def fisher_z(self) -> np.ndarray:
        """The correlations after Fisher's z-transform."""
        return np.arctanh(self.correlations.clip(-MAX_CORRELATION, MAX_CORRELATION))

    @property
    def statistics(self) -> np.ndarray:
        """All shares and then all correlations, each transformed to a sampling variance of `1 / row_count`."""
        return np.r_[transform_shares(self.shares).ravel(), self.fisher_z / np.sqrt(CORRELATION_VARIANCE_FACTOR)]


@dataclass(frozen=True)
class Profiler:
    """Computes profiles on the bins of an encoder that was fitted to train."""

    encoder: Encoder
    correlated_inputs: np.ndarray
    """The indices of the inputs whose correlations are measured."""
    normal_scores: np.ndarray
    """By correlated input and bin."""
    primary_inputs: dict[str, int]
    """The index of the input that stands for each feature."""
    coarse_bin_maps: dict[str, np.ndarray]

    @classmethod
    def fit(cls, encoder: Encoder, bins: np.ndarray) -> Profiler:
        """Choose the correlated inputs and the coarse bins from train's `bins`."""
        counts = _count_bins(bins)
        primary_inputs: dict[str, int] = {}
        for index, encoder_input in enumerate(encoder.inputs):
            primary_inputs.setdefault(encoder_input.sources[0], index)

        ordered_inputs = []
        coarse_bin_maps = {}
        for feature, index in primary_inputs.items():
            is_categorical = encoder.inputs[index].categorical
            if not is_categorical and counts[index].max() < MAX_MODE_SHARE * len(bins):
                ordered_inputs.append(index)
            if np.count_nonzero(counts[index]) <= MAX_UNMERGED_BINS:
                coarse_bin_maps[feature] = np.arange(BIN_COUNT)
            else:
                coarse_bin_maps[feature] = make_coarse_bin_map(counts[index] + EPSILON, is_categorical)

        correlated_inputs = np.array(ordered_inputs[:MAX_CORRELATED_INPUTS], np.intp)
        normal_scores = np.array([compute_normal_scores(counts[index]) for index in correlated_inputs])
        return cls(encoder, correlated_inputs, normal_scores.reshape(-1, BIN_COUNT), primary_inputs, coarse_bin_maps)

    @property
    def pairs(self) -> np.ndarray:
        """Two rows of indices into `correlated_inputs`, with a column for each pair."""
        return np.array(np.triu_indices(len(self.correlated_inputs), 1))

    @property
    def correlated_features(self) -> list[str]:
        """The feature of each of `correlated_inputs`."""
        return [self.encoder.inputs[index].sources[0] for index in self.correlated_inputs]

    def select_inputs(self, features: Collection[str]) -> np.ndarray:
        """Return which inputs read any of `features`."""
        return np.array([any(name in features for name in each.sources) for each in self.encoder.inputs], bool)

    def select_pairs(self, features: Collection[str]) -> np.ndarray:
        """Return which of `pairs` include any of `features`."""
        return self.select_inputs(features)[self.correlated_inputs[self.pairs]].any(axis=0)

    def select_statistics(self, features: Collection[str]) -> np.ndarray:
        """Return which of `Profile.statistics` depend on any of `features`."""
        return np.r_[self.select_inputs(features).repeat(SHARES_PER_INPUT), self.select_pairs(features)]

    def compute_profile(self, bins: np.ndarray) -> Profile:
        """Summarise `bins`, which has a row for each row and a column for each input."""
        correlated_bins = bins[:, self.correlated_inputs].T.astype(np.intp)
        scores = np.take_along_axis(self.normal_scores, correlated_bins, axis=1)
        scores -= scores.mean(axis=1, keepdims=True)
        scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), EPSILON)
        correlations = (scores @ scores.T)[*self.pairs].round(CORRELATION_DECIMALS)
        return Profile(_count_bins(bins), correlations, len(bins))

    def measure_drift(self, counts: np.ndarray, other_counts: np.ndarray) -> dict[str, float]:
        """Return each feature's total variation distance between two `Profile.counts`."""
        differences = counts / counts[0].sum() - other_counts / max(other_counts[0].sum(), 1)
        distances = {}
        for feature, index in self.primary_inputs.items():
            coarse_differences = np.bincount(self.coarse_bin_maps[feature], differences[index])
            distances[feature] = float(np.abs(coarse_differences).sum() / 2)
        return distances


def transform_shares(shares: np.ndarray) -> np.ndarray:
    """Apply the arcsine transform, after which a share's sampling variance is about `1 / row_count`."""
    return 2 * np.arcsin(np.sqrt(shares))


def _count_bins(bins: np.ndarray) -> np.ndarray:
    """Count the rows by input and bin."""
    return np.array([np.bincount(column, minlength=BIN_COUNT) for column in bins.T])
