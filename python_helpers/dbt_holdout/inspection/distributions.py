"""Each side's share of rows in each range or level of a column."""

from collections.abc import Mapping

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.partition import Partition, count_by_side
from dbt_holdout.core.tables import Bin
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.inspection.bin_labels import (
    NULL_LABEL,
    BinLabel,
    compute_side_shares,
    format_level_label,
    label_levels,
    label_presence,
    label_ranges,
)
from dbt_holdout.inspection.bin_sets import BinSets
from dbt_holdout.inspection.changes import find_feature_changes
from dbt_holdout.inspection.column_shift import ColumnShift
from dbt_holdout.inspection.row_sets import SideShares, TermSets, has_enough_groups
from dbt_holdout.inspection.summary_changes import ScoredChange
from dbt_holdout.preprocessing.encoder import ColumnInput, Encoder, FeatureMatrix
from dbt_holdout.preprocessing.transforms import Null, TransformTitle

MAX_CHARTED_LEVELS = 20
MAX_CHARTED_TERMS = 10
"""A chart with more bars is not read."""
RANGE_QUANTILES = np.array([0.005, 0.02, *np.linspace(0.06, 0.94, 15), 0.98, 0.995])
"""The cuts between ranges. They are closer in the tails, where a range is widest on the axis."""
MAX_UNMERGED_BINS = len(RANGE_QUANTILES) + 5
"""Merging so few bins would hardly shorten the chart."""
MIN_SPIKE_SHARE = 0.015
MIN_SPIKE_RATIO = 2.5
"""A bin with this share of a side, and this multiple of the median bin's share, is a frequent value. It stays apart."""
MIN_TOTAL_SHARE = 1e-12
"""Prevents a division by zero for a column that is entirely null."""


def compute_distributions(dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix) -> list[Bin]:
    """Compute the distribution of each feature's own values. An identifier or an embedding shows only its nulls.

    Parameters
    ----------
    dataset
        The rows of both sides.
    encoder
        The fitted encoder.
    matrix
        The result of `encoder.transform` for `dataset`.

    Returns
    -------
    list[Bin]
        The rows of `holdout_distributions`. No label or end is a value that fewer than ten groups hold.
    """
    chart_bins = []
    for feature, column in dataset.features.items():
        index, column_input = encoder.get_primary_input(feature)
        chart_bins += _compute_distribution(column, column_input, matrix.bins[:, index], dataset.partition)
    return chart_bins


def compute_transform_distributions(
    dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix, shifts: Mapping[str, ColumnShift] | None = None
) -> list[Bin]:
    """Compute the distribution of the transform that shows a feature's change, where its own values do not.

    Parameters
    ----------
    dataset
        The rows of both sides.
    encoder
        The fitted encoder.
    matrix
        The result of `encoder.transform` for `dataset`.
    shifts
        The result of `measure_column_shifts` for the same arguments. Without it, every feature is searched again.

    Returns
    -------
    list[Bin]
        The rows of `holdout_transform_distributions`, for at most one transform of each feature.
    """
    features = list(dataset.features)
    if shifts is not None:
        features = [feature for feature in features if feature in shifts and _has_transform_change(shifts[feature])]
    chart_bins = []
    for feature_changes in find_feature_changes(dataset, encoder, matrix, features):
        chart_bins += _compute_leading_transform_distribution(feature_changes.changes)
    return chart_bins


def _has_transform_change(shift: ColumnShift) -> bool:
    """Return whether one of the column's changes was found in a transform."""
    return any(change.values.get("transform") for change in shift.all_changes)


def _compute_leading_transform_distribution(changes: list[ScoredChange]) -> list[Bin]:
    """Compute the distribution of the first transform among one feature's `changes`, if there is one."""
    for scored in changes:
        family = scored.family
        if isinstance(family, TermSets):
            return _compute_term_distribution(family)
        if isinstance(family, BinSets) and family.is_derived:
            return _compute_distribution(family.column, family.column_input, family.bins, family.partition)
    return []


def _compute_distribution(
    column: Column, column_input: ColumnInput, bins: np.ndarray, partition: Partition
) -> list[Bin]:
    """Compute the non-empty bins of one input's chart, with the null bin last."""
    transform = column_input.transform
    transformed = column if isinstance(transform, Null) else column_input.compute_values(column)
    if isinstance(transform, Null):
        labelled = label_presence(column)
    elif transformed.kind is ColumnKind.TEXT:
        labelled = label_levels(transformed, partition, MAX_CHARTED_LEVELS)
    else:
        range_by_bin = _merge_bins_into_ranges(count_by_side(bins, partition.is_test, BIN_COUNT))
        labelled = label_ranges(transformed, transform, range_by_bin[bins], partition.group)

    counts = count_by_side(labelled.bins, partition.is_test, BIN_COUNT)
    train_shares, test_shares = compute_side_shares(counts).tolist()
    # A transform may be undefined for a row that is not null, as the host is for a text that is not a URL.
    has_undefined_rows = counts[:, 0].sum() > column.is_null.sum()
    null_label = BinLabel(f"(no {transform.title})" if has_undefined_rows else NULL_LABEL)

    chart_bins: list[Bin] = []
    for index, label in (labelled.labels | {0: null_label}).items():
        if train_shares[index] or test_shares[index]:
            chart_bin = Bin(
                feature=column.name,
                bin=len(chart_bins),
                label=label.text,
                lowest=label.low,
                highest=label.high,
                train_share=train_shares[index],
                test_share=test_shares[index],
                kind=transformed.kind.value,
                transform=None if transform.title is None else transform.title.value,
            )
            chart_bins.append(chart_bin)
    return chart_bins


def _merge_bins_into_ranges(counts: np.ndarray) -> np.ndarray:
    """Return a map from bins to about 20 ranges, in which both sides have equal weight. Bin 0 stays 0."""
    shares = compute_side_shares(counts[:, 1:])
    pooled_shares = shares.sum(axis=0) / max(shares.sum(), MIN_TOTAL_SHARE)
    if np.count_nonzero(pooled_shares) <= MAX_UNMERGED_BINS:
        return np.arange(BIN_COUNT)
    median_share = np.median(pooled_shares[pooled_shares > 0])
    is_spike = (shares.max(axis=0) >= MIN_SPIKE_SHARE) & (pooled_shares > MIN_SPIKE_RATIO * median_share)
    mid_quantiles = pooled_shares.cumsum() - pooled_shares / 2
    passes_cut = np.diff(RANGE_QUANTILES.searchsorted(mid_quantiles), prepend=-1) > 0
    starts_range = passes_cut | is_spike | np.roll(is_spike, 1)
    return np.append(0, starts_range.cumsum())


def _compute_term_distribution(family: TermSets) -> list[Bin]:
    """Compute the share of rows that contain each of the terms that changed most. A row can contain several."""
    chart_bins: list[Bin] = []
    for index in np.argsort(-family.evidence, kind="stable")[:MAX_CHARTED_TERMS]:
        mask = family.compute_mask(index)
        if not has_enough_groups(family.partition, mask):
            continue
        shares = SideShares.from_mask(mask, family.partition.is_test)
        chart_bin = Bin(
            feature=family.column.name,
            bin=len(chart_bins),
            label=format_level_label(family.terms[index]),
            lowest=None,
            highest=None,
            train_share=shares.train_share,
            test_share=shares.test_share,
            kind=ColumnKind.TEXT.value,
            transform=TransformTitle.TERMS.value,
        )
        chart_bins.append(chart_bin)
    return chart_bins
