"""Estimates effects and their evidence from sums of gradients and Hessians, by empirical Bayes.

Evidence is a log Bayes factor in nats: the gain in log likelihood, less a penalty for the degrees of freedom.
"""

from dataclasses import dataclass

import numpy as np

from dbt_holdout.estimators.binning import EPSILON

PRIOR_VARIANCES = np.array([0.0003, 0.002, 0.008, 0.03, 0.1, 0.35, 1.2, 5.0], np.float32)
"""The grid from which a prior variance is chosen: from a negligible effect on the log odds to a decisive one."""
L2_PENALTY = 0.5
"""Added to a Hessian, so that a few rows cannot give a large effect."""
MIN_Z_SQUARED = 1 + 1e-6
"""At 1 or below, the most likely prior variance is 0. The margin keeps the shrinkage positive."""


@dataclass(frozen=True)
class Effects:
    """The fits of many candidates. Each array's first axis is the candidate."""

    gain: np.ndarray
    complexity: np.ndarray
    """The penalty for the degrees of freedom."""
    estimate: np.ndarray
    """The posterior mean of the coefficient, or of each coefficient."""
    penalty: np.ndarray
    """The estimate's squared norm, divided by the prior variance."""

    @property
    def evidence(self) -> np.ndarray:
        """The log Bayes factor against no effect."""
        return self.gain - self.complexity


def fit_single_effects(gradient: np.ndarray, hessian: np.ndarray) -> Effects:
    """Fit one coefficient for each element, under a normal prior with the most likely variance."""
    hessian = np.maximum(hessian, 0) + L2_PENALTY
    z_squared = np.maximum(gradient**2 / hessian, MIN_Z_SQUARED)
    shrinkage = 1 - 1 / z_squared
    return Effects(
        gain=(z_squared - 1) / 2,
        complexity=np.log(z_squared) / 2,
        estimate=shrinkage * gradient / hessian,
        penalty=shrinkage,
    )


def fit_random_effects(gradient: np.ndarray, hessian: np.ndarray, variances: np.ndarray = PRIOR_VARIANCES) -> Effects:
    """Fit independent coefficients that share a normal prior, with the most likely of `variances`.

    `gradient` and `hessian` have the shape (candidate_count, coefficient_count).
    """
    gradient = gradient.astype(np.float32)
    hessian = np.maximum(hessian, 0).astype(np.float32)
    # The axes are the prior variance, the candidate and the coefficient.
    precision_ratios = 1 + variances[:, None, None] * hessian
    gain = np.einsum("vck,ck->vc", 1 / precision_ratios, gradient**2) * variances[:, None] / 2
    complexity = np.log(precision_ratios, out=precision_ratios).sum(axis=-1) / 2
    best = (gain - complexity).argmax(axis=0)
    candidates = np.arange(len(gradient))
    variance = variances[best]
    estimate = gradient / (hessian + 1 / variance[:, None])
    return Effects(
        gain=gain[best, candidates],
        complexity=complexity[best, candidates],
        estimate=estimate,
        penalty=(estimate**2).sum(axis=-1) / variance,
    )


def center_hessian(sum_of_squares: np.ndarray, sum_of_values: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    """Compute a term's Hessian beside an intercept, from the Hessian-weighted sums of its squares, values and ones."""
    return sum_of_squares - sum_of_values**2 / np.maximum(total, EPSILON)
