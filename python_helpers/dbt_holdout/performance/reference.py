"""The models that are fitted once on train's labelled rows, and serve any number of batches."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.hashing import HashIndex, mix_bits
from dbt_holdout.performance.estimate import count_groups
from dbt_holdout.performance.inputs import InputLayout, ModelInputs
from dbt_holdout.performance.metrics import Metric, predict_classes
from dbt_holdout.performance.models import (
    AUXILIARY_TREE_COUNT,
    FOLD_COUNT,
    MAX_FIT_ROWS,
    STAND_IN_TREE_COUNT,
    BinnedModel,
    CrossFittedModel,
    make_tree_ensemble,
)
from dbt_holdout.performance.outcome_models import (
    OutcomeModel,
    PredictedRows,
    RegressionOutcomeModel,
    fit_outcome_model,
)
from dbt_holdout.performance.prediction import MIN_TRAIN_GROUPS, PredictionInterpretation, interpret_prediction
from dbt_holdout.performance.relevance import compute_relevance
from dbt_holdout.performance.task import Task, has_prediction, has_valid_value, infer_task
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

TAIL_SHARE = 0.01
"""The share of train, at each end of an input's range, that is too small for the models to be reliable there."""


@dataclass(frozen=True)
class FoldLookup:
    """The fold of each fitted row. A later comparison may assign the row to another, whose model was fitted on it."""

    row_hashes: HashIndex
    fold: np.ndarray

    @classmethod
    def from_rows(cls, rows: PredictedRows) -> FoldLookup:
        """Index `rows` by their bins."""
        fold_ranges = pd.Series(rows.fold).groupby(_hash_bins(rows.bins)).agg(["min", "max"])
        # Bins that occur in several folds are a common pattern, from which no model can have learnt one row's label.
        folds = fold_ranges["min"][fold_ranges["min"] == fold_ranges["max"]]
        return cls(HashIndex(folds.index.to_numpy(np.uint64)), folds.to_numpy())

    def restore_folds(self, bins: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """Return a copy of `fold` in which each fitted row has the fold that it had in the fit."""
        indices = self.row_hashes.find(_hash_bins(bins))
        is_fitted = indices >= 0
        restored = fold.copy()
        restored[is_fitted] = self.fold[indices[is_fitted]]
        return restored


@dataclass(frozen=True)
class ReferenceModels:
    """The models of the label, the prediction and the outcome, with the rows on which they were fitted."""

    inputs: ModelInputs
    rows: PredictedRows
    stand_in: CrossFittedModel
    """Predicts the label from the features."""
    surrogate: BinnedModel
    """Predicts the prediction from the features, with fold 0 held out."""
    outcome_model: OutcomeModel


@dataclass(frozen=True)
class FeatureRelevance:
    """Each feature's share of the permutation importance, for three responses."""

    to_prediction: dict[str, float]
    to_label: dict[str, float]
    """The label may depend on a feature that the prediction ignores."""
    overall: dict[str, float]
    """The greatest of those two and, in regression, of the relevance to the absolute error."""


@dataclass(frozen=True)
class PerformanceReference:
    """Everything about the model's performance that depends on train alone."""

    target_name: str
    prediction_name: str | None
    interpretation: PredictionInterpretation
    metric: Metric
    """The metric that decides the harm."""
    layout: InputLayout
    models: ReferenceModels
    fold_lookup: FoldLookup
    feature_relevance: FeatureRelevance
    typical_bin_range: np.ndarray
    """Two rows: each input's lowest and highest bin in train, without `TAIL_SHARE` at each end."""

    @property
    def task(self) -> Task:
        """The prediction task."""
        return self.interpretation.task

    @property
    def uses_prediction(self) -> bool:
        """Whether the user's prediction is scored, rather than the stand-in's."""
        return self.prediction_name is not None and self.interpretation.rejection is None

    @property
    def relevance(self) -> dict[str, float]:
        """Each feature's share of the permutation importance for the scored prediction."""
        return self.feature_relevance.to_prediction


def fit_performance_reference(
    train: Dataset, encoder: Encoder, matrix: FeatureMatrix, metric: str | None
) -> PerformanceReference | None:
    """Fit the models that estimate the performance on any batch.

    Parameters
    ----------
    train
        Train's rows alone. Its first target is the one that is predicted.
    encoder
        Fitted on `train`.
    matrix
        The encoding of `train`. Only its bins are read.
    metric
        The name of the metric that decides the harm, or None for the task's default.

    Returns
    -------
    PerformanceReference or None
        None if there is no target, or it is constant, free text or almost unlabelled.

    Raises
    ------
    ComparisonError
        If `metric` does not apply to the target.
    """
    target = next(iter(train.targets.values()), None)
    if target is None or target.kind is ColumnKind.EMBEDDING:
        return None
    rows = np.flatnonzero(has_valid_value(target))
    interpretation = _interpret_columns(train, target, rows, metric)
    if interpretation is None:
        return None
    task = interpretation.task
    deciding_metric = task.select_metric(metric, target.name)

    predictions = None
    if train.prediction is not None and interpretation.rejection is None:
        predictions = task.encode_predictions(train.prediction.take(rows))
        is_usable = has_prediction(predictions)
        rows = rows[is_usable]
        predictions = predictions[is_usable][:MAX_FIT_ROWS]
    rows = rows[:MAX_FIT_ROWS]
    labels = task.encode_labels(target.take(rows))
    if not _can_cross_fit(labels, train.partition.fold[rows] % FOLD_COUNT):
        return None

    layout = InputLayout.fit(train, encoder, matrix)
    bins = np.asfortranarray(layout.compute_bins(train, matrix, rows))
    models = _fit_models(task, layout, train, rows, bins, labels, predictions)
    return PerformanceReference(
        target_name=target.name,
        prediction_name=None if train.prediction is None else train.prediction.name,
        interpretation=interpretation,
        metric=deciding_metric,
        layout=layout,
        models=models,
        fold_lookup=FoldLookup.from_rows(models.rows),
        feature_relevance=_measure_relevance(task, layout, models, list(train.features)),
        typical_bin_range=np.quantile(bins, [TAIL_SHARE, 1 - TAIL_SHARE], axis=0, method="nearest"),
    )


def _interpret_columns(
    train: Dataset, target: Column, labelled_rows: np.ndarray, metric: str | None
) -> PredictionInterpretation | None:
    """Infer the task and the prediction's format, or return None if `target` cannot be modelled."""
    group = train.partition.group[labelled_rows]
    if count_groups(group) < MIN_TRAIN_GROUPS:
        return None
    target = target.take(labelled_rows)
    prediction = None if train.prediction is None else train.prediction.take(labelled_rows)
    task = infer_task(target, prediction, metric)
    if task is None:
        return None
    if prediction is None:
        return PredictionInterpretation(task)
    return interpret_prediction(task, target, prediction, group)


def _can_cross_fit(labels: np.ndarray, fold: np.ndarray) -> bool:
    """Return whether fold 0 has rows, and the labels vary in every fold's training set."""
    has_varying_labels = all(len(np.unique(labels[fold != index])) > 1 for index in range(FOLD_COUNT))
    return bool((fold == 0).any()) and has_varying_labels


def _fit_models(
    task: Task,
    layout: InputLayout,
    train: Dataset,
    rows: np.ndarray,
    bins: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray | None,
) -> ReferenceModels:
    """Fit every model on train's `rows`, given their `bins`, `labels` and any usable `predictions`."""
    inputs = ModelInputs.from_layout(layout, train, rows, bins)
    fold = train.partition.fold[rows] % FOLD_COUNT
    estimator = make_tree_ensemble(task, STAND_IN_TREE_COUNT if predictions is None else AUXILIARY_TREE_COUNT)
    stand_in = CrossFittedModel.fit(estimator, inputs, bins, fold, labels, task.output_count)
    stand_in_predictions = stand_in.predict(bins, fold)
    predicted_rows = PredictedRows(
        bins=bins,
        fold=fold,
        group=train.partition.group[rows],
        labels=labels,
        predictions=stand_in_predictions if predictions is None else predictions,
        stand_in_predictions=stand_in_predictions,
    )
    surrogate = stand_in.first_model
    if predictions is not None:
        surrogate = _fit_surrogate(task, inputs, predicted_rows.take(fold != 0))
    return ReferenceModels(inputs, predicted_rows, stand_in, surrogate, fit_outcome_model(task, inputs, predicted_rows))


def _fit_surrogate(task: Task, inputs: ModelInputs, rows: PredictedRows) -> BinnedModel:
    """Fit a model of the predicted class in a multiclass task, and otherwise of the predicted number or probability."""
    if task.is_multiclass:
        estimator = make_tree_ensemble(task, AUXILIARY_TREE_COUNT)
        response = predict_classes(rows.predictions)
    else:
        estimator = make_tree_ensemble(Task(classes=None), AUXILIARY_TREE_COUNT)
        response = rows.predictions[:, -1]
    return BinnedModel.fit(estimator, inputs, rows.bins, response, task.output_count)


def _measure_relevance(
    task: Task, layout: InputLayout, models: ReferenceModels, feature_names: list[str]
) -> FeatureRelevance:
    """Measure every feature's relevance on fold 0, which the surrogate and each first model hold out."""
    held_out = models.rows.take(models.rows.fold == 0)
    zeros = dict.fromkeys(feature_names, 0.0)
    labels = task.make_perfect_predictions(held_out.labels)
    to_label = zeros | compute_relevance(models.stand_in.first_model, held_out.bins, labels, layout.features)
    to_prediction = to_label
    if models.surrogate is not models.stand_in.first_model:
        to_prediction = zeros | compute_relevance(
            models.surrogate, held_out.bins, held_out.predictions, layout.features
        )
    to_error = zeros
    if isinstance(models.outcome_model, RegressionOutcomeModel):
        to_error = zeros | models.outcome_model.compute_error_relevance(held_out, layout.features)
    overall = {name: max(to_prediction[name], to_label[name], to_error[name]) for name in feature_names}
    return FeatureRelevance(to_prediction, to_label, overall)


def _hash_bins(bins: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row of `bins`."""
    multipliers = mix_bits(np.arange(1, bins.shape[1] + 1, dtype=np.uint64))
    return np.einsum("ij,j->i", bins, multipliers, dtype=np.uint64)
