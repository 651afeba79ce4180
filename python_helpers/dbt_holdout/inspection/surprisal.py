"""Evidence of a change, as surprisal: minus the natural logarithm of a p-value, or of a bound on it."""

import numpy as np
lazy from scipy import special

from dbt_holdout.preprocessing.encoder import Encoder

FALSE_CHANGE_RATE = 0.005
"""The probability of reporting any change at all between sides with one distribution."""
TESTS_PER_INPUT = 2
"""About this many independent tests are made on each of the encoder's inputs."""


def compute_min_surprisal(encoder: Encoder, error_rate: float = FALSE_CHANGE_RATE) -> float:
    """Return the surprisal that one test needs, by Bonferroni's correction of `error_rate` for all inputs."""
    input_count = max(len(encoder.inputs) + len(encoder.vectorizers), 1)
    return float(np.log(TESTS_PER_INPUT * input_count / error_rate))


def compute_normal_surprisal(z_score: float) -> float:
    """Return the two-sided surprisal of a standard normal statistic."""
    return float(-special.log_ndtr(-abs(z_score)) - np.log(2))


def compute_deviance_surprisal(deviance: float, degrees_of_freedom: int) -> float:
    """Return the surprisal of a chi-squared statistic.

    Wilson and Hilferty's cube-root approximation is used because, unlike the exact tail, it does not underflow.
    """
    variance = 2 / (9 * degrees_of_freedom)
    z_score = (np.cbrt(deviance / degrees_of_freedom) - 1 + variance) / np.sqrt(variance)
    return float(-special.log_ndtr(-z_score))


def compute_log_likelihood_ratios(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the log likelihood ratio that each set's share differs between the sides.

    `counts` has a row for each side and a column for each set, and `totals` has each side's row count. For independent
    rows, the result is a surprisal by Chernoff's bound.
    """
    complement_counts = np.maximum(totals[:, None] - counts, 0)
    observed = np.array([counts, complement_counts])
    side_shares = totals / totals.sum()
    expected = observed.sum(axis=1, keepdims=True) * side_shares[:, None]
    return special.rel_entr(observed, expected).sum(axis=(0, 1))
