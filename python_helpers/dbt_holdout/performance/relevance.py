"""Each feature's relevance to a model: its share of the permutation importance on held-out rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dbt_holdout.inspection.permutation import compute_permutation_losses
from dbt_holdout.performance.models import BinnedModel

MAX_ROWS = 1000
"""Enough to rank the features, and each of them costs a prediction of this many rows."""
MARGIN_STANDARD_ERRORS = 1.5
"""Each importance is lowered by this margin, so that a feature fitted only to noise gets none."""
MIN_RELEVANCE_SHARE = 0.05
"""A feature with this share is relevant: a fault in it casts doubt on the expected metric."""
NEGLIGIBLE_RELEVANCE_SHARE = 0.01
"""A feature with a smaller share is treated as unused."""
NEGLIGIBLE_LOSS = 0.02
"""A smaller relative loss is within the error of a small model's simulation."""
MAX_INSPECTED_FEATURES = 6
"""Only the most relevant features are searched for uncovered rows and stuck values."""


def compute_relevance(
    model: BinnedModel, bins: np.ndarray, response: np.ndarray, input_features: np.ndarray
) -> dict[str, float]:
    """Return the increase in squared error when each of the model's features is permuted, as a share of the total.

    `response` is in the encoding of predictions, and `input_features` names the feature of each column of `bins`.
    """
    used_features = input_features[model.inputs.indices]
    if not len(used_features):
        return {}
    names = pd.unique(used_features)
    bins = bins[:MAX_ROWS, model.inputs.indices]
    response = response[:MAX_ROWS]
    # The permuted copies hold only the columns that the model uses.
    model = replace(model, inputs=replace(model.inputs, indices=np.arange(len(used_features))))

    def compute_squared_errors(predictions: np.ndarray) -> np.ndarray:
        return np.square(predictions - response).sum(axis=1)

    input_sets = [np.flatnonzero(used_features == name).tolist() for name in names]
    # The rows are in hash order, so a rotation is a random permutation.
    row_order = np.roll(np.arange(len(bins)), len(bins) // 2)
    errors, increases = compute_permutation_losses(model.predict, compute_squared_errors, bins, input_sets, row_order)
    standard_errors = increases.std(axis=1) / np.sqrt(len(bins))
    importances = (increases.mean(axis=1) - MARGIN_STANDARD_ERRORS * standard_errors).clip(0)
    # Without a lower bound, one feature of a model with no skill could get the whole share by chance.
    total = max(importances.sum(), NEGLIGIBLE_RELEVANCE_SHARE * errors.mean()) or 1
    return dict(zip(names, (importances / total).tolist(), strict=True))


def select_relevant_features(relevance: Mapping[str, float], min_share: float, limit: int | None = None) -> list[str]:
    """Return up to `limit` features whose relevance is at least `min_share`, the most relevant first."""
    names = [name for name, share in relevance.items() if share >= min_share]
    return sorted(names, key=lambda name: -relevance[name])[:limit]
