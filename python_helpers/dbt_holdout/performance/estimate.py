"""Estimates with standard errors, for rows that are independent only between CV groups."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from dbt_holdout.core.partition import compute_variance_of_sum

DEFAULT_CONFIDENCE = 0.975
"""One-sided, so that a margin on both sides gives a 95% interval."""


@dataclass(frozen=True)
class Estimate:
    """A value with its uncertainty."""

    value: float
    standard_error: float
    group_count: int
    """The number of independent observations, which sets the degrees of freedom."""

    def compute_margin(self, confidence: float = DEFAULT_CONFIDENCE) -> float:
        """Return the distance from `value` to its one-sided confidence bound, by Student's t distribution."""
        degrees_of_freedom = max(self.group_count - 1, 1)
        return float(special.stdtrit(degrees_of_freedom, confidence) * self.standard_error)

    def is_significantly_above(self, limit: float, confidence: float = DEFAULT_CONFIDENCE) -> bool:
        """Return whether the lower confidence bound exceeds `limit`."""
        return bool(self.value - self.compute_margin(confidence) > limit)

    def scale(self, factor: float) -> Estimate:
        """Return the estimate of `factor` times the value."""
        return Estimate(self.value * factor, self.standard_error * abs(factor), self.group_count)


def count_groups(group: np.ndarray) -> int:
    """Count the distinct CV groups in `group`."""
    return int(np.count_nonzero(np.bincount(group)))


def estimate_mean(values: np.ndarray, group: np.ndarray) -> Estimate:
    """Estimate the mean of `values`, with a jackknife standard error, since a large group biases the residuals."""
    mean = float(values.mean())
    other_row_counts = len(values) - np.bincount(group)[group]
    terms = (values - mean) / other_row_counts.clip(1)
    return Estimate(mean, math.sqrt(compute_variance_of_sum(terms, group)), count_groups(group))
