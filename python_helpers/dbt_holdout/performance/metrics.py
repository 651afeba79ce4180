"""The supported metrics, each with its influence function, which approximates it by a mean over rows.

A metric is a function of predictions and outcomes, with one row of each for every observation. In classification,
these are the class probabilities and the one-hot label. In regression, they are the prediction and its absolute and
squared errors. Passing expected outcomes in place of observed ones gives the expected metric, so one formula serves
with labels and without.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

EPSILON = float(np.finfo(float).eps)
"""The lower bound of a denominator or a probability. scikit-learn's `log_loss` clips at the same value."""
POSITIVE_CLASS = 1
"""The positive class's column in a binary task. Every other column counts as negative."""
ABSOLUTE_ERROR = 0
SQUARED_ERROR = 1
"""The columns of a regression's outcomes."""
MAX_RARE_OCCURRENCES = 5
"""A class with at most this many labels and predictions is absent from about 1% or more of similar samples."""


@dataclass(frozen=True)
class Linearization:
    """A metric's value on some rows, and its first-order approximation there."""

    value: float
    gradient: np.ndarray
    """With respect to the outcomes, for every row that has a prediction, scored or not."""
    step_variance: float = 0.0
    """The variance from discontinuities of the metric, which the gradient cannot represent."""


@dataclass(frozen=True)
class Metric:
    """A measure of a model's performance."""

    name: str
    """The value of the `metric` setting."""
    label: str
    """The name in messages and charts."""
    linearize: Callable[[np.ndarray, np.ndarray, np.ndarray], Linearization]
    """Takes all rows' predictions, the indices of the rows to score, and those rows' outcomes."""
    is_loss: bool
    """Whether lower values are better."""
    chance_value: float = 0.0
    """The value from which relative losses are measured."""

    def compute_loss_scale(self, train_value: float) -> float:
        """Return the factor that converts an increase in the metric to a relative loss, the unit of `max_loss`."""
        sign = 1 if self.is_loss else -1
        return sign / max(train_value - self.chance_value, EPSILON)

    def clip(self, value: float) -> float:
        """Limit `value` to the metric's range."""
        upper_bound = np.inf if self.is_loss else 1
        return float(np.clip(value, 0, upper_bound))

    def score(self, predictions: np.ndarray, outcomes: np.ndarray) -> float:
        """Return the metric's value on all rows."""
        return self.linearize(predictions, np.arange(len(outcomes)), outcomes).value


def compute_influence(gradient: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return each row's contribution to the metric, up to a constant."""
    return np.einsum("ij,ij->i", gradient, outcomes)


def predict_classes(predictions: np.ndarray) -> np.ndarray:
    """Return each row's most probable class. The later class wins a tie, so that 0.5 predicts the positive one."""
    return predictions.shape[1] - 1 - predictions[:, ::-1].argmax(axis=1)


def _encode_predicted_classes(predictions: np.ndarray) -> np.ndarray:
    """Return each row's most probable class, one-hot encoded."""
    return np.eye(predictions.shape[1])[predict_classes(predictions)]


def _linearize_mean(gradient: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize a metric that is already a mean over rows."""
    return Linearization(float(compute_influence(gradient[rows], outcomes).mean()), gradient)


def _linearize_mae(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the mean absolute error."""
    gradient = np.zeros((len(predictions), outcomes.shape[1]))
    gradient[:, ABSOLUTE_ERROR] = 1
    return _linearize_mean(gradient, rows, outcomes)


def _linearize_rmse(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the root mean squared error."""
    value = float(np.sqrt(outcomes[:, SQUARED_ERROR].mean()))
    gradient = np.zeros((len(predictions), outcomes.shape[1]))
    gradient[:, SQUARED_ERROR] = 0.5 / max(value, EPSILON)
    return Linearization(value, gradient)


def _linearize_accuracy(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the accuracy."""
    return _linearize_mean(_encode_predicted_classes(predictions), rows, outcomes)


def _linearize_log_loss(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the log loss."""
    return _linearize_mean(-np.log(predictions.clip(EPSILON)), rows, outcomes)


def _linearize_weighted_f1(
    is_predicted: np.ndarray, rows: np.ndarray, outcomes: np.ndarray, class_weights: np.ndarray
) -> Linearization:
    """Linearize the sum of the classes' F1 scores times `class_weights`."""
    numerators = 2 * (is_predicted[rows] * outcomes).mean(axis=0)
    denominators = (is_predicted[rows] + outcomes).mean(axis=0).clip(EPSILON)
    numerator_slopes = class_weights / denominators
    denominator_slopes = numerator_slopes * numerators / denominators
    gradient = 2 * is_predicted * numerator_slopes - denominator_slopes - (is_predicted @ denominator_slopes)[:, None]
    return Linearization(float(numerator_slopes @ numerators), gradient)


def _linearize_binary_f1(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the F1 score of the positive class."""
    class_weights = np.eye(predictions.shape[1])[POSITIVE_CLASS]
    return _linearize_weighted_f1(_encode_predicted_classes(predictions), rows, outcomes, class_weights)


def _linearize_macro_f1(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the mean F1 score of the classes that occur in the labels or the predictions."""
    is_predicted = _encode_predicted_classes(predictions)
    prediction_counts = is_predicted[rows].sum(axis=0)
    has_predictions = prediction_counts > 0
    # A class that is never predicted scores 0, and counts only with the probability that some label holds it.
    occurrence_probabilities = np.where(has_predictions, 1, 1 - (1 - outcomes).prod(axis=0))
    class_count = occurrence_probabilities.sum()
    linearization = _linearize_weighted_f1(is_predicted, rows, outcomes, has_predictions / class_count)

    # By chance, a rare class can enter the mean or leave it, which moves the value by a whole step.
    step = linearization.value / max(class_count - 1, 1)
    occurrence_counts = prediction_counts + outcomes.sum(axis=0)
    rare_class_count = np.count_nonzero((occurrence_counts > 0) & (occurrence_counts <= MAX_RARE_OCCURRENCES))
    return replace(linearization, step_variance=float(rare_class_count * step**2))


def _linearize_roc_auc(predictions: np.ndarray, rows: np.ndarray, outcomes: np.ndarray) -> Linearization:
    """Linearize the ROC AUC of the positive class against the rest. The value is NaN if either is absent."""
    is_positive_column = np.arange(outcomes.shape[1]) == POSITIVE_CLASS
    positives = outcomes[:, POSITIVE_CLASS]
    negatives = outcomes[:, ~is_positive_column].sum(axis=1)
    if not positives.any() or not negatives.any():
        return Linearization(np.nan, np.zeros_like(predictions))

    scores, ranks = np.unique(predictions[:, POSITIVE_CLASS], return_inverse=True)
    positive_mass = np.bincount(ranks[rows], positives / positives.sum(), len(scores))
    negative_mass = np.bincount(ranks[rows], negatives / negatives.sum(), len(scores))
    # A tie counts as half.
    positives_below = positive_mass.cumsum() - positive_mass / 2
    negatives_below = negative_mass.cumsum() - negative_mass / 2
    value = float(negatives_below @ positive_mass)

    positive_gradient = (negatives_below[ranks] - value) / positives.mean()
    negative_gradient = (1 - positives_below[ranks] - value) / negatives.mean()
    gradient = np.where(is_positive_column, positive_gradient[:, None], negative_gradient[:, None])
    return Linearization(value, gradient)


ROC_AUC = Metric("roc_auc", "ROC AUC", _linearize_roc_auc, is_loss=False, chance_value=0.5)
ACCURACY = Metric("accuracy", "accuracy", _linearize_accuracy, is_loss=False)
LOG_LOSS = Metric("log_loss", "log loss", _linearize_log_loss, is_loss=True)
BINARY_F1 = Metric("f1", "F1", _linearize_binary_f1, is_loss=False)
MACRO_F1 = replace(BINARY_F1, linearize=_linearize_macro_f1)
MAE = Metric("mae", "MAE", _linearize_mae, is_loss=True)
RMSE = Metric("rmse", "RMSE", _linearize_rmse, is_loss=True)

METRICS = {metric.name: metric for metric in (ROC_AUC, ACCURACY, LOG_LOSS, BINARY_F1, MAE, RMSE)}
"""Each metric's label and scale, by name. To score rows, use `Task.metrics`, which selects the variant of F1."""
