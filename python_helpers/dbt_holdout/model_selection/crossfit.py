"""Cross-fits the classifier of train against test: one model for each fold, which scores only that fold's rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from dbt_holdout.core.column import Column
from dbt_holdout.core.partition import Partition
from dbt_holdout.core.threads import isolate_process_state
from dbt_holdout.model_selection.auc import Auc, HeldOutScores, measure_auc
from dbt_holdout.model_selection.calibration import PlattScaler, fit_fold_scalers
from dbt_holdout.model_selection.fold_model import FoldModel, Trainer
from dbt_holdout.model_selection.out_of_fold import fit_per_fold, predict_out_of_fold
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix


@dataclass(frozen=True)
class FoldEnsemble:
    """Scores any rows, each with the model that was fitted without its fold."""

    encoder: Encoder
    models: tuple[FoldModel, ...]
    scalers: tuple[PlattScaler, ...]

    @property
    def columns(self) -> list[str]:
        """The sorted names of the columns that any model uses."""
        names: set[str] = set()
        for model in self.models:
            names.update(model.used_features_by_column)
        return sorted(names)

    def predict_log_odds(self, columns: Mapping[str, Column], fold: np.ndarray) -> np.ndarray:
        """Predict each row's log odds of being in test, with the sides weighted equally.

        Parameters
        ----------
        columns
            The rows' features by name. Only those in `self.columns` are needed.
        fold
            Each row's fold, from `FoldPlan.assign`.

        Returns
        -------
        np.ndarray
            The calibrated log odds. A row's value does not depend on the other rows in the batch.
        """
        matrix = self._encode_used_features(columns, len(fold))
        return self.calibrate_scores(predict_held_out(self.models, matrix, fold), fold)

    def calibrate_scores(self, score: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """Convert each row's score to log odds, with the scaler of its fold."""
        return predict_out_of_fold(self.scalers, fold, lambda scaler, rows: scaler.transform(score[rows]))

    def _encode_used_features(self, columns: Mapping[str, Column], row_count: int) -> FeatureMatrix:
        """Encode only the inputs and vectorizers that a model uses, and leave placeholders for the rest."""
        used_inputs: set[int] = set()
        used_vectorizers: set[int] = set()
        for model in self.models:
            used_inputs.update(model.used_inputs.tolist())
            used_vectorizers.update(encoding.vectorizer_index for encoding in model.used_encodings)
        bins = np.zeros((row_count, len(self.encoder.inputs)), np.uint8, order="F")
        if used_inputs:
            input_indices = sorted(used_inputs)
            bins[:, input_indices] = self.encoder.compute_bins(columns, input_indices)
        matrices = tuple(
            vectorizer.transform(columns[vectorizer.source]) if index in used_vectorizers else np.zeros(0)
            for index, vectorizer in enumerate(self.encoder.vectorizers)
        )
        return FeatureMatrix(bins, matrices)


@dataclass(frozen=True)
class CrossFit:
    """The result of `cross_fit`."""

    classifier: FoldEnsemble
    log_odds: np.ndarray
    """Each sampled row's held-out, calibrated log odds of being in test, with the sides weighted equally."""
    auc: Auc


def cross_fit(
    encoder: Encoder,
    matrix: FeatureMatrix,
    partition: Partition,
    *,
    estimator: BaseEstimator | None = None,
    quick: bool = False,
    n_jobs: int = 1,
) -> CrossFit:
    """Cross-fit a classifier of each row's side, and measure its held-out AUC.

    Parameters
    ----------
    encoder
        The fitted encoder.
    matrix
        The sampled rows, as `encoder` transformed them.
    partition
        Those rows' sides, folds and CV groups.
    estimator
        A scikit-learn classifier to use in place of the default one.
    quick
        Whether the default classifier narrows its search and omits its stacked model.
    n_jobs
        The number of threads. It does not affect the result.

    Returns
    -------
    CrossFit
        The fold models, each row's log odds, and the AUC.
    """
    with isolate_process_state():
        trainer = Trainer.from_partition(encoder, matrix, partition)
        models = fit_fold_models(trainer, range(partition.fold_count), estimator=estimator, quick=quick, n_jobs=n_jobs)
        # Its statistics can be as large as the vectorizers' matrices.
        del trainer
        score = predict_held_out(models, matrix, partition.fold)
        classifier = FoldEnsemble(encoder, models, fit_fold_scalers(models, score, partition))
    log_odds = classifier.calibrate_scores(score, partition.fold)
    auc = measure_auc(HeldOutScores.from_partition(partition, log_odds))
    return CrossFit(classifier, log_odds, auc)


def fit_fold_models(
    trainer: Trainer, folds: Iterable[int], *, estimator: BaseEstimator | None, quick: bool, n_jobs: int
) -> tuple[FoldModel, ...]:
    """Fit one model without each of `folds`. The options are as for `cross_fit`."""
    return fit_per_fold(partial(trainer.fit, estimator=estimator, quick=quick), folds, n_jobs)


def predict_held_out(models: Sequence[FoldModel], matrix: FeatureMatrix, fold: np.ndarray) -> np.ndarray:
    """Predict each row's uncalibrated score with the model of its fold, or 0 if that fold has no model."""
    return predict_out_of_fold(
        models, fold, lambda model, rows: model.predict_scores(model.build_features(matrix, rows))
    )
