"""Assigns rows to the bins of a chart, whose labels and ends are safe to show."""

from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS, IdentityRounder, ValueRounder
from dbt_holdout.core.formatting import MAX_LABEL_LENGTH, quote_label
from dbt_holdout.core.partition import Partition, count_by_side
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.preprocessing.binning import count_groups_by_index
from dbt_holdout.preprocessing.transforms import Transform

NULL_LABEL = "(null)"
OTHER_LABEL = "(other)"
PRESENT_LABEL = "not null"


@dataclass(frozen=True)
class BinLabel:
    """What one bin of a chart holds."""

    text: str
    low: float | None = None
    high: float | None = None
    """The inclusive ends, if the bin is a range of a measurement."""
    level: str | None = None
    """The unquoted text, if the bin is one level."""


@dataclass(frozen=True)
class LabelledBins:
    """Each row's bin in a chart, with 0 for null, and the labels of the other bins in display order."""

    bins: np.ndarray
    labels: dict[int, BinLabel]


def make_rounder(transformed: Column, transform: Transform, group: np.ndarray) -> ValueRounder:
    """Create the rounder for the result of `transform`, which changes nothing if that cannot identify a row."""
    rounder_type = ValueRounder if transform.is_identifying else IdentityRounder
    return rounder_type.from_column(transformed, group)


def format_level_label(level: str) -> str:
    """Return `level` as it is, or quoted if it is long, has hidden characters or equals a reserved label."""
    has_regular_spacing = level == " ".join(level.split())
    is_legible = 0 < len(level) <= MAX_LABEL_LENGTH and level.isprintable() and has_regular_spacing
    return level if is_legible and level not in (NULL_LABEL, OTHER_LABEL) else quote_label(level)


def label_presence(column: Column) -> LabelledBins:
    """Put all rows that are not null in one bin."""
    return LabelledBins((~column.is_null).astype(np.intp), {1: BinLabel(PRESENT_LABEL)})


def label_levels(column: Column, partition: Partition, max_levels: int) -> LabelledBins:
    """Give a bin to each of the `max_levels` most common disclosable levels, and one to all the others."""
    level_count = len(column.labels)
    counts = count_by_side(column.values + 1, partition.is_test, level_count + 1)[:, 1:]
    max_shares = compute_side_shares(counts).max(axis=0)
    group_counts = count_groups_by_index(column.values, partition.group, level_count)
    levels = np.flatnonzero(group_counts >= MIN_DISCLOSED_GROUPS)
    texts = column.labels.take(levels).to_pylist()
    ranked = sorted(zip((-max_shares[levels]).tolist(), texts, levels, strict=True))

    other_bin = max_levels + 1
    bin_by_level = np.full(level_count, other_bin)
    labels = {}
    for index, (_, text, level) in enumerate(ranked[:max_levels], start=1):
        bin_by_level[level] = index
        labels[index] = BinLabel(format_level_label(text), level=text)
    labels[other_bin] = BinLabel(OTHER_LABEL)
    return LabelledBins(column.map_labels(bin_by_level, 0), labels)


def label_ranges(transformed: Column, transform: Transform, bins: np.ndarray, group: np.ndarray) -> LabelledBins:
    """Round the ends of the ranges in `bins`, and reassign the rows so that each bin holds exactly its stated range.

    `bins` gives each row's range in ascending order, with 0 for null. Ranges whose rounded starts coincide are merged.
    """
    rounder = make_rounder(transformed, transform, group)
    minima = _reduce_by_bin(np.fmin, transformed.values, bins)
    filled_bins = np.flatnonzero(~np.isnan(minima))
    lows = minima.copy()
    lows[filled_bins] = [rounder.round(minimum, "down") for minimum in minima[filled_bins].tolist()]
    if not np.array_equal(lows, minima, equal_nan=True):
        starts = np.unique(lows[filled_bins])
        bins = np.where(bins > 0, starts.searchsorted(transformed.values, side="right"), 0)
        lows = np.append(np.nan, starts)

    maxima = _reduce_by_bin(np.fmax, transformed.values, bins)
    filled_bins = np.flatnonzero(~np.isnan(maxima))
    next_lows = np.append(lows[filled_bins], np.inf)[1:]
    labels = {}
    for index, next_low in zip(filled_bins.tolist(), next_lows.tolist(), strict=True):
        high = min(rounder.round(maxima[index], "up"), next_low)
        labels[index] = _make_range_label(transformed, transform, float(lows[index]), high)
    return LabelledBins(bins, labels)


def compute_side_shares(counts: np.ndarray) -> np.ndarray:
    """Divide each side's row of `counts` by its total. A side without rows gets zeros."""
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _reduce_by_bin(function: np.ufunc, values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Reduce each bin's values with `np.fmin` or `np.fmax`. The null bin and empty bins give NaN."""
    results = np.full(BIN_COUNT, np.nan)
    function.at(results, bins, values)
    results[0] = np.nan
    return results


def _make_range_label(transformed: Column, transform: Transform, low: float, high: float) -> BinLabel:
    """Label a range as `a to b`, or as `a` if both ends are formatted alike."""
    low_text = transform.format_label(transformed, low)
    high_text = transform.format_label(transformed, high)
    text = low_text if low_text == high_text else f"{low_text} to {high_text}"
    return BinLabel(text, low, high) if transform.is_measurement else BinLabel(text)
