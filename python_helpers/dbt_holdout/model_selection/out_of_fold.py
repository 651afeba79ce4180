"""The cross-fitting loop, for any model: fit once without each fold, and predict each row out of fold."""

import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from joblib import Parallel, delayed

from dbt_holdout.core.threads import isolate_process_state


def fit_per_fold[Model](
    fit_without_fold: Callable[[int], Model], folds: Iterable[int], n_jobs: int = 1
) -> tuple[Model, ...]:
    """Fit one model for each held-out fold.

    The drift classifier passes `Trainer.fit`. A model of the target passes a function that fits on the rows where
    `fold != held_out_fold`.

    Parameters
    ----------
    fit_without_fold
        Takes a fold's number, and returns a model that was fitted on the other folds.
    folds
        The folds to hold out, such as `range(fold_count)`.
    n_jobs
        The number of threads.

    Returns
    -------
    tuple
        The models, in the order of `folds`.
    """
    # Some BLAS libraries are limited for each thread, so every job enters the block as well.
    fit_isolated = isolate_process_state()(fit_without_fold)
    jobs = [delayed(fit_isolated)(fold) for fold in folds]
    if n_jobs > 1 and len(jobs) % n_jobs == 1:
        # The last fold would run alone with the other cores idle, so it gets a thread from the start.
        n_jobs += 1
    # scikit-learn replaces the process's warning filters while it bins. On threads it can lose them, and then warns.
    with isolate_process_state(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sklearn.utils.parallel.delayed")
        return tuple(Parallel(n_jobs, require="sharedmem")(jobs))


def predict_out_of_fold[Model](
    models: Sequence[Model],
    fold: np.ndarray,
    predict_rows: Callable[[Model, np.ndarray], np.ndarray],
    output_shape: tuple[int, ...] = (),
) -> np.ndarray:
    """Predict each row with the model that was fitted without its fold.

    Parameters
    ----------
    models
        The result of `fit_per_fold`, for the folds from 0.
    fold
        Each row's fold. Rows of a fold that has no model are predicted as 0.
    predict_rows
        Takes a model and a non-empty array of row indices, and returns those rows' predictions.
    output_shape
        The shape of one row's prediction: `()` for a score, or `(class_count,)` for probabilities.

    Returns
    -------
    np.ndarray
        Predictions of shape `(len(fold), *output_shape)`.
    """
    predictions = np.zeros((len(fold), *output_shape))
    for held_out_fold, model in enumerate(models):
        rows = np.flatnonzero(fold == held_out_fold)
        if len(rows):
            predictions[rows] = predict_rows(model, rows)
    return predictions
