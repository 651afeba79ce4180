"""Platt scaling of each fold's scores to log odds, with the sides weighted equally."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from sklearn.linear_model import LogisticRegression

from dbt_holdout.core.partition import Partition
from dbt_holdout.model_selection.fold_model import FoldModel

MAX_LOG_ODDS = 16.0
"""Keeps probabilities distinct from 0 and 1 in single precision."""
MAX_ROWS_PER_SIDE = 10_000
"""Enough rows to fit a slope and an intercept."""
STEPS_PER_DEVIATION = 50
"""Scores are rounded to this many steps for each standard deviation, so that the regression has few distinct rows."""
MIN_SLOPE = 0.05
"""Calibration must not reverse or flatten a fold's ranking, since the other folds' models saw that fold's rows."""


@dataclass(frozen=True)
class PlattScaler:
    """A linear map from a classifier's scores to log odds. The default is the identity."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, score: np.ndarray, is_test: np.ndarray, weight: np.ndarray) -> PlattScaler:
        """Fit a logistic regression of `is_test` on `score`, with the sides weighted equally."""
        side_weights = np.bincount(is_test, weight, 2)
        mean = score.mean()
        deviation = score.std()
        if not deviation or not side_weights.all():
            return cls(MIN_SLOPE, -MIN_SLOPE * mean)
        balanced_weight = weight * (side_weights.min() / side_weights)[is_test.astype(np.intp)]
        step = np.rint((score - mean) / deviation * STEPS_PER_DEVIATION).astype(np.intp)
        # Rows with the same step and side are fitted as one weighted row.
        cell_index, cells = pd.factorize(2 * step + is_test)
        cell_step, cell_side = np.divmod(cells, 2)
        regression = LogisticRegression(solver="newton-cholesky")
        regression.fit((cell_step / STEPS_PER_DEVIATION)[:, None], cell_side, np.bincount(cell_index, balanced_weight))
        slope = max(float(regression.coef_[0, 0] / deviation), MIN_SLOPE / max(deviation, 1))
        return cls(slope, float(regression.intercept_[0] - slope * mean))

    def transform(self, score: np.ndarray) -> np.ndarray:
        """Convert scores to log odds within `MAX_LOG_ODDS` of zero."""
        return (self.intercept + self.slope * score).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


def fit_fold_scalers(models: Sequence[FoldModel], score: np.ndarray, partition: Partition) -> tuple[PlattScaler, ...]:
    """Fit a scaler for each fold's model, on the held-out scores of the other folds."""
    sampled_rows = partition.select_first_rows(MAX_ROWS_PER_SIDE)
    is_constant = np.array([model.is_constant for model in models])
    scored_rows = sampled_rows[~is_constant[partition.fold[sampled_rows]]]
    scalers = []
    for fold, model in enumerate(models):
        rows = scored_rows[partition.fold[scored_rows] != fold]
        if model.is_constant:
            scalers.append(PlattScaler())
        elif len(rows):
            scalers.append(PlattScaler.fit(score[rows], partition.is_test[rows], partition.weight[rows]))
        else:
            scalers.append(PlattScaler(slope=MIN_SLOPE))
    return tuple(scalers)
