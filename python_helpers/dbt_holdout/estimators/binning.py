"""Maps numbers to bin indices, merges bins, and sums statistics by bin.

A bin index fits in a byte, and bin 0 holds the missing values.
"""

from collections.abc import Iterable

import numpy as np
import scipy

BIN_COUNT = 256
"""The number of values of a byte."""
COARSE_BIN_COUNT = 16
"""The bins per feature in a grid over two features, so that a cell's index fits in a byte too."""
MAX_VALUE_BINS = BIN_COUNT - 3
"""Three bins are reserved: for the missing values, and for numbers below and above all that were seen."""
QUANTILES = np.union1d(np.arange(1, 200) / 200, [0.0005, 0.001, 0.0025, 0.9975, 0.999, 0.9995])
"""Steps of 0.5%, and finer ones in the tails, where a few outliers can matter."""
RELATIVE_MARGIN = 1e-11
"""The outer edges lie this far beyond the extreme values, so that rounding noise cannot cross them."""
ABSOLUTE_MARGIN = 1e-300
"""The margin for an extreme value of 0."""
MIN_TAIL_PROBABILITY = 0.00135
"""The mass of a normal distribution beyond three standard deviations."""
EPSILON = 1e-9
"""Guards a division by a sum that may be 0."""


def compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Compute edges that give each distinct value a bin or, if there are too many, divide the values at quantiles.

    Parameters
    ----------
    values
        Floats, with NaN for a missing value.

    Returns
    -------
    numpy.ndarray
        Ascending edges for `assign_bins`, or none if all values are missing. The first and last enclose all `values`.
        The others lie halfway between two values, so that noise in a value's last digits cannot change its bin.
    """
    sorted_values = np.sort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(sorted_values):
        return sorted_values
    bin_starts = _find_bin_starts(sorted_values)
    extremes = sorted_values[[0, -1]]
    preceding = sorted_values[bin_starts - 1]
    # Infinite values give NaN here, which `fmin` and `fmax` ignore.
    with np.errstate(invalid="ignore", over="ignore"):
        margins = np.abs(extremes) * RELATIVE_MARGIN + ABSOLUTE_MARGIN
        lowest_edge = np.fmin(extremes[0] - margins[0], extremes[0])
        highest_edge = np.fmax(extremes[1] + margins[1], extremes[1])
        midpoints = preceding / 2 + sorted_values[bin_starts] / 2
        inner_edges = np.fmax(midpoints, np.nextafter(preceding, np.inf))
    return np.concatenate([[lowest_edge], inner_edges, [highest_edge]])


def _find_bin_starts(sorted_values: np.ndarray) -> np.ndarray:
    """Return the index in `sorted_values` at which each bin but the first starts."""
    value_starts = np.flatnonzero(sorted_values[1:] != sorted_values[:-1]) + 1
    if len(value_starts) < MAX_VALUE_BINS:
        return value_starts
    quantile_indices = (QUANTILES * len(sorted_values)).astype(int)
    quantiles, repeat_counts = np.unique(sorted_values[quantile_indices], return_counts=True)
    # A value that spans several quantiles gets a bin to itself.
    frequent_value_ends = sorted_values.searchsorted(quantiles[repeat_counts > 1], side="right")
    bin_starts = np.union1d(sorted_values.searchsorted(quantiles), frequent_value_ends)
    return bin_starts[(bin_starts > 0) & (bin_starts < len(sorted_values))]


def assign_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Map each value to its bin index.

    Parameters
    ----------
    values
        Floats, with NaN for a missing value.
    edges
        The result of `compute_bin_edges`.

    Returns
    -------
    numpy.ndarray of uint8
        0 for a missing value, and otherwise 1 plus the number of edges at or below the value.
    """
    return (edges.searchsorted(values, side="right") + 1).astype(np.uint8) * ~np.isnan(values)


def compute_histograms(bins: Iterable[np.ndarray], statistics: np.ndarray, bin_count: int = BIN_COUNT) -> np.ndarray:
    """Sum the rows' statistics in each bin of each feature.

    Parameters
    ----------
    bins
        For each feature, every row's bin index.
    statistics : array of shape (statistic_count, row_count)
        Such as each row's gradient and Hessian.
    bin_count
        An exclusive upper bound for the bin indices.

    Returns
    -------
    float32 array of shape (statistic_count, feature_count, bin_count)
    """
    if len(statistics) != 2:
        features = list(bins)
        sums = [np.bincount(indices, statistic, bin_count) for statistic in statistics for indices in features]
        return np.array(sums, np.float32).reshape(len(statistics), -1, bin_count)
    # Packing two statistics into one complex number halves the scattered additions.
    packed = np.empty(statistics.shape[1], np.complex128)
    packed.real, packed.imag = statistics
    histograms = []
    for indices in bins:
        histogram = np.zeros(bin_count, np.complex128)
        np.add.at(histogram, indices, packed)
        histograms.append(histogram)
    stacked = np.reshape(histograms, (-1, bin_count))
    return np.array([stacked.real, stacked.imag], np.float32)


def merge_bins(mass: np.ndarray, is_ordered: np.ndarray, bin_count: int) -> np.ndarray:
    """Compute each feature's map from its bins to fewer bins.

    Parameters
    ----------
    mass : array of shape (feature_count, fine_bin_count)
        The rows' weight in each bin.
    is_ordered : bool array of shape (feature_count,)
        An ordered feature gets ranges of similar mass. Any other gets its most frequent levels, and a bin for the rest.
    bin_count
        The number of merged bins, including bin 0, which still holds only the missing values.

    Returns
    -------
    uint8 array with the shape of `mass`
    """
    mass = mass[:, 1:]
    # Cap each bin's mass, so that one frequent value does not use up several merged bins.
    capped_mass = np.minimum(mass, mass.sum(axis=1, keepdims=True) / bin_count)
    by_share = 1 + compute_mid_ranks(capped_mass) * (bin_count - 1)
    by_value = (mass > 0).cumsum(axis=1)
    has_few_values = np.count_nonzero(mass, axis=1)[:, None] < bin_count
    by_range = np.where(has_few_values, by_value, by_share)
    by_frequency = 1 + np.argsort(np.argsort(-mass, axis=1, kind="stable"), axis=1)
    merged = np.where(is_ordered[:, None], by_range, by_frequency)
    return prepend_missing_bin(merged.clip(1, bin_count - 1).astype(np.uint8))


def compute_normal_scores(counts: np.ndarray) -> np.ndarray:
    """Convert each ordered bin's rank to a standard normal value.

    Parameters
    ----------
    counts : array of shape (..., bin_count)
        The rows in each bin.

    Returns
    -------
    array with the shape of `counts`
        Values from -3 to 3, and 0 for the bin of the missing values.
    """
    ranks = compute_mid_ranks(counts[..., 1:]).clip(MIN_TAIL_PROBABILITY, 1 - MIN_TAIL_PROBABILITY)
    return prepend_missing_bin(scipy.special.ndtri(ranks))


def compute_mid_ranks(mass: np.ndarray) -> np.ndarray:
    """Compute the share of the mass that lies below the middle of each bin, along the last axis."""
    total_mass = np.maximum(mass.sum(axis=-1, keepdims=True), EPSILON)
    return (mass.cumsum(axis=-1) - mass / 2) / total_mass


def prepend_missing_bin(tables: np.ndarray) -> np.ndarray:
    """Prepend a 0 along the last axis, for the bin of the missing values."""
    zeros = np.zeros((*tables.shape[:-1], 1), tables.dtype)
    return np.concatenate([zeros, tables], axis=-1)
