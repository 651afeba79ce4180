"""The limits of the column rule. They follow from `max_auc`, the one setting for how much the sides may differ."""

import numpy as np

CHANCE_AUC = 0.5
TOLERATED_SHARE_PER_AUC = 0.4
"""Gives 2% of the rows at the default `max_auc` of 0.55."""
MIN_SHARE_RATIO = 2
"""A set of rows must also be this many times as common on one side, so that a mild shift of a large set passes."""
LARGE_GAP_FACTOR = 4
"""A gap of this many tolerated shares gives about `max_auc` by itself, whatever the ratio."""


def compute_tolerated_share(max_auc: float) -> float:
    """Return the share of rows that a fault may affect without failing the comparison."""
    return TOLERATED_SHARE_PER_AUC * (max_auc - CHANCE_AUC)


def exceeds_column_limits(train_shares: np.ndarray, test_shares: np.ndarray, tolerated_share: float) -> np.ndarray:
    """Return which sets of rows changed by enough to matter, regardless of sampling error.

    Parameters
    ----------
    train_shares, test_shares
        The share of each side's rows in each set. The shapes must be broadcastable.
    tolerated_share
        The result of `compute_tolerated_share`.

    Returns
    -------
    np.ndarray
        True where the set or its complement passes both limits of the column rule, `tolerated_share` and
        `MIN_SHARE_RATIO`, or where the gap is `LARGE_GAP_FACTOR` times `tolerated_share` or more.
    """
    gap = np.abs(test_shares - train_shares)
    smaller_share = np.minimum(train_shares, test_shares)
    smaller_complement = 1 - np.maximum(train_shares, test_shares)
    exceeds_ratio = gap >= (MIN_SHARE_RATIO - 1) * np.minimum(smaller_share, smaller_complement)
    is_large_gap = gap >= LARGE_GAP_FACTOR * tolerated_share
    return is_large_gap | ((gap >= tolerated_share) & exceeds_ratio)
