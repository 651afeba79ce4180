"""Limits on importance weights, and on the selection of a validation set by them."""

import numpy as np

MAX_UNCOVERED_SHARE = 0.15
"""If train cannot represent a larger share of test, a weighted estimate is unreliable."""
MIN_EFFECTIVE_ROWS = 50
"""With a smaller effective sample size, a weighted estimate is too noisy to use."""
MIN_WEIGHT_CAP = 5
"""A lower cap would bias the weights of a small train side even under a mild shift."""
MAX_WEIGHT_CAP = 100
"""Larger weights come from the classifier's extreme scores, which are its least reliable."""
BASE_VALIDATION_PROBABILITY = 0.4
"""The rows most like test are also the most useful for training, so most of them must stay in train."""
VALIDATION_OVERSAMPLING = 2
"""A row may always be this many times as likely to be selected as the average row, or no selection is possible."""


def compute_weight_cap(train_row_count: int) -> float:
    """Compute the largest importance weight, relative to a mean weight of 1.

    The cap grows with the square root of `train_row_count`, so that its bias shrinks as fast as the noise.
    """
    return float(np.clip(np.sqrt(train_row_count), MIN_WEIGHT_CAP, MAX_WEIGHT_CAP))


def compute_max_validation_probability(share: float) -> float:
    """Compute the highest probability of selecting a train row, for a validation set that is `share` of train."""
    return min(max(BASE_VALIDATION_PROBABILITY, VALIDATION_OVERSAMPLING * share), 1.0)


def compute_uncovered_share(test_log_odds: np.ndarray, cap: float) -> float:
    """Estimate the share of test that weighted train rows cannot represent.

    Parameters
    ----------
    test_log_odds
        The test rows' calibrated log odds.
    cap
        The largest weight of a train row.

    Returns
    -------
    float
        A share from 0 to 1.
    """
    covered_shares = cap / np.maximum(np.exp(test_log_odds), cap)
    return float(np.mean(1 - covered_shares))
