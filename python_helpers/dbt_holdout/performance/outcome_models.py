"""For each task, a model whose few outputs are the covariates that predict a row's outcome."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.linear_model import LinearRegression

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.performance.inputs import ModelInputs, compute_bin_means
from dbt_holdout.performance.metrics import POSITIVE_CLASS, predict_classes
from dbt_holdout.performance.models import LEVEL_PRIOR_ROWS, CrossFittedModel, make_linear_model
from dbt_holdout.performance.relevance import compute_relevance
from dbt_holdout.performance.task import Task
from dbt_holdout.preprocessing.binning import RangeBinning

MIN_ROUGH_PROBABILITY = 0.01
"""The bound for an estimate that can reach 0 or 1 by chance, such as a linear model's or a small forest's."""
MIN_MODEL_PROBABILITY = 1e-4
"""The bound for a prediction, which keeps the log odds of a predicted class finite."""

type OutcomeModel = RegressionOutcomeModel | BinaryOutcomeModel | MulticlassOutcomeModel


@dataclass(frozen=True)
class PredictedRows:
    """Rows of either side that have a prediction. Every field has one entry for each row."""

    bins: np.ndarray
    fold: np.ndarray
    group: np.ndarray
    labels: np.ndarray
    """NaN for a row with no label."""
    predictions: np.ndarray
    """The user's or, if there are none, the stand-in's."""
    stand_in_predictions: np.ndarray
    """Out of sample."""

    def take(self, rows: np.ndarray) -> PredictedRows:
        """Return the rows that a mask or an index array selects."""
        return PredictedRows(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True)
class RegressionOutcomeModel:
    """Predicts the signed and the absolute error of a numeric prediction."""

    prediction_binning: RangeBinning
    error_model: CrossFittedModel
    error_blend: LinearRegression
    """Combines `error_model` with the stand-in's difference from the prediction."""
    absolute_error_model: CrossFittedModel

    @classmethod
    def fit(cls, inputs: ModelInputs, rows: PredictedRows) -> RegressionOutcomeModel:
        """Fit on train's `rows`, with the prediction as one more input."""
        predictions = rows.predictions[:, 0]
        errors = rows.labels - predictions
        binning = RangeBinning.fit(_make_prediction_column(rows))
        bins = _append_prediction_bins(binning, rows)
        inputs = inputs.append_number(rows.bins.shape[1], compute_bin_means(bins[:, -1], predictions))
        error_model = CrossFittedModel.fit(make_linear_model(), inputs, bins, rows.fold, errors)
        error_blend = LinearRegression(positive=True).fit(_estimate_errors(error_model, bins, rows), errors)
        absolute_error_model = CrossFittedModel.fit(make_linear_model(), inputs, bins, rows.fold, np.abs(errors))
        return cls(binning, error_model, error_blend, absolute_error_model)

    def compute_covariates(self, rows: PredictedRows) -> np.ndarray:
        """Return each row's expected error and expected absolute error."""
        bins = _append_prediction_bins(self.prediction_binning, rows)
        errors = self.error_blend.predict(_estimate_errors(self.error_model, bins, rows))
        absolute_errors = self.absolute_error_model.predict(bins, rows.fold).clip(0)
        return np.c_[errors, absolute_errors]

    def compute_error_relevance(self, held_out: PredictedRows, input_features: np.ndarray) -> dict[str, float]:
        """Return each feature's relevance to the absolute error, measured on the rows of fold 0."""
        absolute_errors = np.abs(held_out.labels[:, None] - held_out.predictions)
        bins = _append_prediction_bins(self.prediction_binning, held_out)
        # The prediction's input belongs to no feature.
        input_features = np.append(input_features, "")
        return compute_relevance(self.absolute_error_model.first_model, bins, absolute_errors, input_features)


@dataclass(frozen=True)
class BinaryOutcomeModel:
    """Gives three estimates of the positive class's log odds, which tend to be wrong on different rows."""

    linear_model: CrossFittedModel

    @classmethod
    def fit(cls, inputs: ModelInputs, rows: PredictedRows) -> BinaryOutcomeModel:
        """Fit a linear probability model on train's `rows`."""
        return cls(CrossFittedModel.fit(make_linear_model(), inputs, rows.bins, rows.fold, rows.labels))

    def compute_covariates(self, rows: PredictedRows) -> np.ndarray:
        """Return each row's log odds according to the prediction, the stand-in and the linear model."""
        linear_probabilities = self.linear_model.predict(rows.bins, rows.fold)
        probabilities = np.c_[
            rows.predictions[:, POSITIVE_CLASS],
            rows.stand_in_predictions[:, POSITIVE_CLASS],
            linear_probabilities.clip(MIN_ROUGH_PROBABILITY, 1 - MIN_ROUGH_PROBABILITY),
        ]
        return special.logit(probabilities.clip(MIN_MODEL_PROBABILITY, 1 - MIN_MODEL_PROBABILITY))


@dataclass(frozen=True)
class MulticlassOutcomeModel:
    """Gives two estimates of the log odds that the predicted class is correct."""

    class_precisions: np.ndarray

    @classmethod
    def fit(cls, rows: PredictedRows) -> MulticlassOutcomeModel:
        """Measure each class's precision on train's `rows`, shrunk towards the accuracy."""
        class_count = rows.predictions.shape[1]
        predicted_classes = predict_classes(rows.predictions)
        is_correct = predicted_classes == rows.labels
        correct_counts = np.bincount(predicted_classes, is_correct, class_count) + LEVEL_PRIOR_ROWS * is_correct.mean()
        prediction_counts = np.bincount(predicted_classes, minlength=class_count) + LEVEL_PRIOR_ROWS
        return cls(correct_counts / prediction_counts)

    def compute_covariates(self, rows: PredictedRows) -> np.ndarray:
        """Return each row's log odds according to the stand-in and to the predicted class's precision."""
        predicted_classes = predict_classes(rows.predictions[:, : len(self.class_precisions)])
        stand_in_probabilities = rows.stand_in_predictions[np.arange(len(predicted_classes)), predicted_classes]
        probabilities = np.c_[stand_in_probabilities, self.class_precisions[predicted_classes]]
        return special.logit(probabilities.clip(MIN_ROUGH_PROBABILITY, 1 - MIN_ROUGH_PROBABILITY))


def fit_outcome_model(task: Task, inputs: ModelInputs, rows: PredictedRows) -> OutcomeModel:
    """Fit the outcome model of `task` on train's `rows`."""
    if task.is_regression:
        return RegressionOutcomeModel.fit(inputs, rows)
    if task.is_binary:
        return BinaryOutcomeModel.fit(inputs, rows)
    return MulticlassOutcomeModel.fit(rows)


def _make_prediction_column(rows: PredictedRows) -> Column:
    """Wrap numeric predictions in a column, for binning."""
    return Column("", ColumnKind.NUMBER, rows.predictions[:, 0])


def _append_prediction_bins(binning: RangeBinning, rows: PredictedRows) -> np.ndarray:
    """Return the bin matrix of `rows`, with the binned prediction as its last column."""
    return np.c_[rows.bins, binning.transform(_make_prediction_column(rows))]


def _estimate_errors(error_model: CrossFittedModel, bins: np.ndarray, rows: PredictedRows) -> np.ndarray:
    """Return two estimates of each row's signed error: the stand-in's and that of `error_model`."""
    return np.c_[rows.stand_in_predictions - rows.predictions, error_model.predict(bins, rows.fold)]
