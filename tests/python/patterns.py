"""Drift of many shapes. Each pattern returns the log of test's density over train's, up to a constant."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

COLUMN_COUNT = 36
PROPOSALS_PER_ROW = 12


def compute_decision_tree(x):
    left = np.select([(x[1] > 0.3) & (x[2] > -0.4), x[1] > 0.3, x[3] > 0.5], [1.5, -1.5, -1.5], np.sign(x[4] - 0.2))
    right = np.select([(x[4] > -0.2) & (x[5] > 0.1), x[4] > -0.2, x[2] > 0.6], [-1.5, np.sign(x[1] + 0.6), -1], 1.5)
    return np.where(x[0] > 0, left, right)


def compute_shell(x):
    projection = x[:12].sum(axis=0)
    return 1.5 * np.tanh(np.square(projection) / 6 - 1.5) + np.tanh(projection / 3)


PATTERNS = {
    "stripes": lambda x: 1.5 * np.sin(3 * (x[30] - x[31])),
    "fine stripes": lambda x: 1.5 * np.sin(4.5 * (x[30] - x[31])),
    "parity": lambda x: np.sign(x[30] * x[32] * x[34]),
    "shell": compute_shell,
    "rules": compute_decision_tree,
    "pocket": lambda x: 2.0 * ((x[3] > 0.3) & (np.abs(x[9]) < 0.6) & (x[20] < 0)),
    "faint shifts": lambda x: np.tanh(x.sum(axis=0) / 10),
}


@dataclass(frozen=True)
class PatternSample:
    train: pd.DataFrame
    test: pd.DataFrame
    best_auc: float
    """The AUC of the true density ratio, which no classifier can be expected to exceed."""


def draw_pattern(name, row_count):
    """Draw train from a standard normal distribution, and up to as many test rows by rejection sampling."""
    x = np.random.default_rng(0).standard_normal((COLUMN_COUNT, PROPOSALS_PER_ROW * row_count))
    log_ratio = PATTERNS[name](x)
    log_uniform = np.log(np.random.default_rng(1).random(len(log_ratio)))
    accepted_rows = np.flatnonzero(log_uniform < log_ratio - log_ratio.max())
    train_rows = np.arange(row_count)
    test_rows = accepted_rows[accepted_rows >= row_count][:row_count]
    all_rows = np.r_[train_rows, test_rows]
    train, test = (pd.DataFrame(x.T[rows]).add_prefix("x").assign(id=rows) for rows in (train_rows, test_rows))
    return PatternSample(train, test, roc_auc_score(all_rows >= row_count, log_ratio[all_rows]))
