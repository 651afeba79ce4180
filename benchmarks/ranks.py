"""Rank statistics that the data generators share."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

CHANCE_AUC = 0.5


def compute_normal_scores(values: pd.Series) -> np.ndarray:
    """Map the ranks of `values` to standard normal quantiles, and nulls to 0."""
    percentiles = values.rank() / (values.count() + 1)
    return special.ndtri(percentiles.fillna(0.5).to_numpy())


def compute_auc(train_scores: ArrayLike, test_scores: ArrayLike) -> float:
    """Compute the probability that a test row scores above a train row, counting ties as half."""
    train = np.asarray(train_scores, float)
    test = np.asarray(test_scores, float)
    u_statistic = stats.mannwhitneyu(test, train, method="asymptotic").statistic
    return float(u_statistic / (len(train) * len(test)))
