"""Detects relevant features whose test values look corrupted rather than shifted."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.performance.batch import PredictedBatch, concatenate_sides
from dbt_holdout.performance.inputs import coarsen_bins
from dbt_holdout.performance.relevance import (
    MAX_INSPECTED_FEATURES,
    MIN_RELEVANCE_SHARE,
    NEGLIGIBLE_RELEVANCE_SHARE,
    select_relevant_features,
)
from dbt_holdout.performance.stuck_values import StuckValue, find_stuck_values
from dbt_holdout.preprocessing.binning import LevelBinning, RangeBinning

NULL_BIN = 0
MIN_EXCESS_RATIO = 1.25
"""A coarse bin holds corrupted rows if its share of test is this many times its share of train."""
MAX_DISCRETE_BINS = 20
"""With at most this many occupied bins, an ordinary change of mix can move a large share to one of them."""
MIN_SPIKE_RATIO = 10
COLLAPSED_SHARE = 0.95
"""So a discrete value is suspect only if its share grew by this ratio, or it now has this share."""
MIN_SPIKE_SHARE = 0.5
"""Among more bins, one is suspect if it received this part of the rows that moved."""
MIN_FREE_TEXT_SHARE = 0.5
"""A text with many levels is free text if one bin, that of the rare levels, has more than this share."""
MIN_INVALID_SHARE = 0.02
"""A smaller share of new nulls or unknown values can occur by chance."""
MIN_RENAMED_SHARE = 0.1
"""Rare levels share one bin, so the bins that only test occupies do not reach this share by chance."""
MIN_UNIT_RATIO = 1.5
"""Miles and kilometres are the closest common units."""
UNIT_QUANTILES = (0.3, 0.6, 0.9)
"""A change of unit scales all of these quantiles of the magnitudes, which a shift seldom does."""


@dataclass(frozen=True)
class Fault:
    """Test rows whose value of one feature may be corrupted."""

    feature: str
    suspect_rows: np.ndarray
    affected_share: float
    """The share of test that is corrupted. Some of `suspect_rows` hold their value legitimately."""
    peer_rows: np.ndarray
    """The train rows that resemble `suspect_rows` without the fault."""
    stuck_value: StuckValue | None = None


def find_faults(batch: PredictedBatch, failing_features: Collection[str]) -> list[Fault]:
    """Find at most one fault in each feature: a stuck value, or corrupted values in one of `failing_features`."""
    relevance = batch.reference.relevance
    faults: dict[str, Fault | None] = {}
    for name in select_relevant_features(relevance, NEGLIGIBLE_RELEVANCE_SHARE):
        if name in failing_features:
            faults[name] = _find_corrupted_values(batch, name)
    inspected_features = select_relevant_features(relevance, MIN_RELEVANCE_SHARE, MAX_INSPECTED_FEATURES)
    for stuck in find_stuck_values(batch, inspected_features):
        faults[stuck.feature] = _make_stuck_fault(batch, stuck)
    return [fault for fault in faults.values() if fault is not None]


def _make_stuck_fault(batch: PredictedBatch, stuck: StuckValue) -> Fault:
    """Create the fault whose suspects are the segment's test rows that hold the stuck value."""
    is_inside = batch.match_conditions(stuck.segment)
    is_stuck = is_inside & batch.match_conditions([stuck.value])
    suspect_rows = batch.test_rows[is_stuck[batch.test_rows]]
    peer_rows = batch.train_rows[is_inside[batch.train_rows]]
    return Fault(stuck.feature, suspect_rows, stuck.affected_share, peer_rows, stuck)


def _find_corrupted_values(batch: PredictedBatch, feature: str) -> Fault | None:
    """Return the test rows in the overrepresented ranges of `feature`, or None if it has merely shifted."""
    rows, is_test = concatenate_sides(batch.train_rows, batch.test_rows)
    column = batch.dataset.features[feature].take(batch.dataset_indices[rows])
    input_index = np.flatnonzero(batch.reference.layout.features == feature)[0]
    bins = _compute_pooled_bins(batch, column, rows, input_index)
    coarse_bins = coarsen_bins(bins, batch.reference.layout.is_categorical[input_index])
    train_shares, test_shares = _compute_bin_shares(coarse_bins, is_test)
    is_excess = test_shares > MIN_EXCESS_RATIO * train_shares
    moved_share = float((test_shares - train_shares)[is_excess].sum())
    if not _looks_corrupted(column, bins, is_test, moved_share):
        return None
    suspect_rows = batch.test_rows[is_excess[coarse_bins[is_test]]]
    return Fault(feature, suspect_rows if len(suspect_rows) else batch.test_rows, moved_share, batch.train_rows)


def _compute_pooled_bins(batch: PredictedBatch, column: Column, rows: np.ndarray, input_index: int) -> np.ndarray:
    """Bin `column` anew on both sides, or return its input's bins if the models see only a transform of it.

    Train's bins would merge a code that only test has with a neighbouring code, or with the rare levels.
    """
    if column.kind is ColumnKind.EMBEDDING or batch.reference.layout.is_derived[input_index]:
        return batch.rows.bins[rows, input_index]
    if column.kind is ColumnKind.TEXT:
        return LevelBinning.fit(column, batch.rows.group[rows]).transform(column)
    return RangeBinning.fit(column).transform(column)


def _compute_bin_shares(bins: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """Return each bin's share of train and of test, as two rows."""
    counts = count_by_side(bins.astype(np.intp), is_test)
    return counts / counts.sum(axis=1, keepdims=True)


def _looks_corrupted(column: Column, bins: np.ndarray, is_test: np.ndarray, moved_share: float) -> bool:
    """Return whether test has new nulls, unknown values, a spike or another unit, rather than only another mix."""
    train_shares, test_shares = _compute_bin_shares(bins, is_test)
    is_discrete = np.count_nonzero(train_shares) <= MAX_DISCRETE_BINS
    is_free_text = column.kind is ColumnKind.TEXT and not is_discrete and train_shares.max() > MIN_FREE_TEXT_SHARE
    # The bins reveal too little of these to rule a fault out.
    if is_free_text or column.kind is ColumnKind.EMBEDDING:
        return True
    if _has_invalid_values(train_shares, test_shares, is_discrete):
        return True
    if column.kind is ColumnKind.TEXT and _has_renamed_levels(train_shares, test_shares):
        return True
    if _has_spike(train_shares, test_shares, is_discrete, moved_share):
        return True
    return column.kind is ColumnKind.NUMBER and not is_discrete and _has_changed_unit(column, is_test)


def _has_invalid_values(train_shares: np.ndarray, test_shares: np.ndarray, is_discrete: bool) -> bool:
    """Return whether test has more nulls than train, or values in bins that train lacks."""
    new_null_share = test_shares[NULL_BIN] - train_shares[NULL_BIN]
    unknown_share = test_shares[train_shares == 0].sum()
    if not is_discrete:
        # Among many bins, each side lacks some by chance.
        unknown_share -= train_shares[test_shares == 0].sum()
    return bool(max(new_null_share, unknown_share) > MIN_INVALID_SHARE)


def _has_renamed_levels(train_shares: np.ndarray, test_shares: np.ndarray) -> bool:
    """Return whether test has frequent levels that train lacks, even if it also lacks as many of train's."""
    return bool(test_shares[train_shares == 0].sum() > MIN_RENAMED_SHARE)


def _has_spike(train_shares: np.ndarray, test_shares: np.ndarray, is_discrete: bool, moved_share: float) -> bool:
    """Return whether test's rows have concentrated in one bin."""
    if test_shares.max() > COLLAPSED_SHARE > train_shares.max():
        return True
    if is_discrete:
        return bool((test_shares > MIN_SPIKE_RATIO * train_shares).any())
    return bool((test_shares - train_shares).max() > MIN_SPIKE_SHARE * moved_share)


def _has_changed_unit(column: Column, is_test: np.ndarray) -> bool:
    """Return whether the magnitudes of one side are a multiple of the other's throughout their range."""
    magnitudes = np.abs(column.values)
    train_quantiles = np.nanquantile(magnitudes[~is_test], UNIT_QUANTILES, method="nearest")
    test_quantiles = np.nanquantile(magnitudes[is_test], UNIT_QUANTILES, method="nearest")
    has_grown = (test_quantiles > MIN_UNIT_RATIO * train_quantiles).all()
    has_shrunk = (train_quantiles > MIN_UNIT_RATIO * test_quantiles).all()
    return bool(has_grown or has_shrunk)
