"""Permutation importance, for any model and any loss."""

from collections.abc import Callable, Sequence

import numpy as np

MAX_BATCH_CELLS = 20_000_000
"""Bounds the memory of the permuted copies that are predicted in one call."""

type Predictor = Callable[[np.ndarray], np.ndarray]
"""Maps a matrix of shape (rows, features) to an array whose first axis is the rows."""


def predict_permuted(
    predict: Predictor, features: np.ndarray, feature_sets: Sequence[Sequence[int]], row_order: np.ndarray
) -> np.ndarray:
    """Predict the rows once for each set of features, with that set permuted.

    Several copies of the rows are predicted in one call, because a call has a high fixed cost.

    Parameters
    ----------
    predict
        The model's prediction function.
    features
        A matrix of shape (rows, features).
    feature_sets
        For each copy, the indices of the features that are permuted together. An empty set permutes nothing.
    row_order
        The permutation: row `i` takes the permuted features from row `row_order[i]`.

    Returns
    -------
    np.ndarray
        Predictions of shape (sets, rows, ...).
    """
    row_count, feature_count = features.shape
    by_feature = features.T
    batch_size = max(MAX_BATCH_CELLS // max(features.size, 1), 1)
    predictions = []
    for start in range(0, len(feature_sets), batch_size):
        batch = feature_sets[start : start + batch_size]
        copies = np.repeat(by_feature[:, None], len(batch), axis=1)
        for copy_index, feature_set in enumerate(batch):
            permuted = list(feature_set)
            copies[permuted, copy_index] = by_feature[permuted].take(row_order, axis=1)
        stacked = copies.reshape(feature_count, len(batch) * row_count)
        predictions.append(predict(stacked.T))
    combined = np.concatenate(predictions)
    return combined.reshape(len(feature_sets), row_count, *combined.shape[1:])


def compute_permutation_losses(
    predict: Predictor,
    compute_loss: Callable[[np.ndarray], np.ndarray | float],
    features: np.ndarray,
    feature_sets: Sequence[Sequence[int]],
    row_order: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a model's loss, and its increase when each set of features is permuted.

    A column's importance for drift passes the negative AUC as the loss. Its relevance to the target passes each row's
    squared error, so that the increases have a standard error, with `row_order=np.roll(np.arange(n), n // 2)`.

    Parameters
    ----------
    predict, features, feature_sets, row_order
        As for `predict_permuted`.
    compute_loss
        Maps the predictions for one copy of the rows to one loss, or to a loss for each row.

    Returns
    -------
    baseline_loss : np.ndarray
        The loss with nothing permuted.
    loss_increases : np.ndarray
        The loss minus `baseline_loss`, with one entry along the first axis for each of `feature_sets`.
    """
    predictions = predict_permuted(predict, features, [(), *feature_sets], row_order)
    losses = np.array([compute_loss(copy) for copy in predictions])
    return losses[0], losses[1:] - losses[0]
