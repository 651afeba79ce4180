"""The prediction task (regression, binary or multiclass), and its encoding of labels and predictions as arrays."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.formatting import format_name
from dbt_holdout.performance.metrics import ACCURACY, BINARY_F1, LOG_LOSS, MACRO_F1, MAE, RMSE, ROC_AUC, Metric

REGRESSION_METRICS = (MAE, RMSE)
BINARY_CLASS_COUNT = 2
MAX_INTEGER_CLASSES = 10
"""A target with more distinct integers is a count, unless its type or the `metric` setting implies classes."""
MAX_CLASSES = 200
MIN_ROWS_PER_CLASS = 5
"""A target with more classes, or with fewer rows for each, is free text or an identifier."""
MAX_MAGNITUDE = 1e30
"""Boosting works in single precision. A larger number is treated as a placeholder, like infinity."""


@dataclass(frozen=True)
class Task:
    """What the model predicts, and how labels and predictions are encoded.

    A prediction has one column in regression. In classification it has one for each of `classes`. If there are new
    classes, it also has one for each of `new_classes`, and a last one that the remaining new classes share.
    """

    classes: np.ndarray | None
    """Train's classes, or None in regression. In a binary task, the positive class is the second."""
    predicts_class: bool = False
    """Whether the prediction is a class rather than a probability."""
    new_classes: np.ndarray | None = None
    """The classes that train lacks and that have a column of their own. None if train has every class."""

    @property
    def is_regression(self) -> bool:
        """Whether the target is a quantity."""
        return self.classes is None

    @property
    def is_binary(self) -> bool:
        """Whether train has two classes."""
        return self.output_count == BINARY_CLASS_COUNT

    @property
    def is_multiclass(self) -> bool:
        """Whether train has more than two classes."""
        return self.output_count > BINARY_CLASS_COUNT

    @property
    def output_count(self) -> int:
        """The number of columns that a model fitted on train predicts."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def column_count(self) -> int:
        """The number of columns of an encoded prediction, including those of new classes."""
        if self.new_classes is None:
            return self.output_count
        return self.output_count + len(self.new_classes) + 1

    @property
    def metrics(self) -> list[Metric]:
        """The applicable metrics, with the default first."""
        if self.is_regression:
            return list(REGRESSION_METRICS)
        metrics = [ROC_AUC, ACCURACY, LOG_LOSS, BINARY_F1] if self.is_binary else [ACCURACY, LOG_LOSS, MACRO_F1]
        if self.predicts_class:
            metrics.remove(LOG_LOSS)
        return metrics

    def select_metric(self, name: str | None, target_name: str) -> Metric:
        """Return the metric called `name`, or the default for None. Raise ComparisonError if it does not apply."""
        metrics = {metric.name: metric for metric in self.metrics}
        if name is None:
            return self.metrics[0]
        if name in metrics:
            return metrics[name]
        content = "a number" if self.is_regression else f"{self.output_count} classes"
        if self.predicts_class:
            content += " and the prediction is a class"
        raise ComparisonError(
            f"metric is {name}, but the target {format_name(target_name)} holds {content}. "
            f"Use one of {', '.join(metrics)}."
        )

    def add_new_classes(self, target: Column, prediction: Column | None) -> Task:
        """Return a task that also encodes those labels of `target` that train lacks."""
        if self.classes is None:
            return self
        is_new = has_valid_value(target) & (self._find_class_indices(target) < 0)
        if not is_new.any():
            return self
        new_classes, counts = count_distinct_values(target.take(is_new))
        new_classes = new_classes[np.argsort(-counts, kind="stable")]
        if self.is_binary:
            # Only the macro F1 distinguishes between classes that are never predicted.
            predicted_classes = new_classes[:0]
            if prediction is not None and self.predicts_class:
                predicted_classes, _ = count_distinct_values(prediction)
            new_classes = new_classes[pd.Index(new_classes).isin(predicted_classes)]
        return replace(self, new_classes=new_classes[:MAX_CLASSES])

    def encode_labels(self, column: Column) -> np.ndarray:
        """Return each row's number or class index, or NaN if it has no label."""
        if self.is_regression:
            return np.where(has_valid_value(column), column.values, np.nan)
        class_indices = self._find_class_indices(column)
        shared_index = np.nan if self.new_classes is None else self.column_count - 1
        labels = np.where(class_indices < 0, shared_index, class_indices)
        return np.where(has_valid_value(column), labels, np.nan)

    def encode_predictions(self, column: Column) -> np.ndarray:
        """Return a matrix of `column_count` columns, in which an unusable prediction has NaN in the first."""
        if self.is_regression:
            return self.encode_labels(column)[:, None]
        if self.predicts_class:
            # The index of an unknown class is -1, which selects the last row.
            encodings = np.vstack([np.eye(self.column_count), np.full(self.column_count, np.nan)])
            return encodings[self._find_class_indices(column)]
        is_probability = (column.values >= 0) & (column.values <= 1)
        probabilities = np.where(is_probability, column.values, np.nan)
        return self.pad_predictions(np.c_[1 - probabilities, probabilities])

    def pad_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """Extend a model's `output_count` columns with a probability of 0 for each new class."""
        if self.new_classes is None:
            return predictions
        return np.pad(predictions, [(0, 0), (0, self.column_count - self.output_count)])

    def make_perfect_predictions(self, labels: np.ndarray) -> np.ndarray:
        """Return `labels` in the encoding of predictions."""
        if self.is_regression:
            return labels[:, None]
        return np.eye(self.column_count)[labels.astype(np.intp)]

    def compute_outcomes(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the metrics' input: absolute and squared errors in regression, and otherwise one-hot labels."""
        if not self.is_regression:
            return self.make_perfect_predictions(labels)
        errors = labels - predictions[:, 0]
        return np.c_[np.abs(errors), errors**2]

    def compute_squared_errors(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return each row's squared error, which in classification is its Brier score."""
        return np.square(self.make_perfect_predictions(labels) - predictions).sum(axis=1)

    def _find_class_indices(self, column: Column) -> np.ndarray:
        """Return each row's index among the classes that have a column of their own, or -1."""
        classes = pd.Index(self.classes)
        if self.new_classes is not None and len(self.new_classes):
            classes = classes.append(pd.Index(self.new_classes))
        if column.kind is ColumnKind.TEXT:
            return column.map_labels(classes.get_indexer(column.strings), -1)
        return classes.get_indexer(column.values)


def has_prediction(predictions: np.ndarray) -> np.ndarray:
    """Return which rows of encoded `predictions` are usable."""
    return ~np.isnan(predictions[:, 0])


def has_valid_value(column: Column) -> np.ndarray:
    """Return which rows of a scalar `column` are neither null nor beyond `MAX_MAGNITUDE`."""
    if column.kind is ColumnKind.TEXT:
        return ~column.is_null
    return np.abs(column.values) < MAX_MAGNITUDE


def count_distinct_values(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted non-null values and their counts, as `np.unique` does."""
    values, counts = np.unique(column.values[~column.is_null], return_counts=True)
    if column.kind is not ColumnKind.TEXT:
        return values, counts
    strings = column.strings[values]
    order = np.argsort(strings)
    return strings[order], counts[order]


def infer_task(target: Column, prediction: Column | None, metric: str | None) -> Task | None:
    """Infer the task from train's labelled rows, or return None if `target` cannot be modelled."""
    if target.kind is ColumnKind.EMBEDDING:
        return None
    values, counts = count_distinct_values(target)
    if len(values) < BINARY_CLASS_COUNT:
        return None
    is_text = target.kind is ColumnKind.TEXT
    if not is_text and not _are_numbers_classes(target, values, prediction, metric):
        return Task(classes=None)
    if len(values) > min(MAX_CLASSES, len(target) / MIN_ROWS_PER_CLASS):
        return None
    # Text does not say which of two classes is the positive one. It is usually the rarer.
    if is_text and len(values) == BINARY_CLASS_COUNT and counts[0] < counts[1]:
        return Task(values[::-1])
    return Task(values)


def _are_numbers_classes(target: Column, values: np.ndarray, prediction: Column | None, metric: str | None) -> bool:
    """Return whether the distinct `values` of a numeric `target` are classes rather than quantities."""
    if any(metric == regression_metric.name for regression_metric in REGRESSION_METRICS):
        return False
    if target.is_categorical or len(values) == BINARY_CLASS_COUNT:
        return True
    max_class_count = MAX_CLASSES if metric else MAX_INTEGER_CLASSES
    if len(values) > max_class_count or not _are_integers(values):
        return False
    if metric or prediction is None or prediction.kind in (ColumnKind.TEXT, ColumnKind.EMBEDDING):
        return True
    predicted_values = prediction.values[~prediction.is_null]
    is_in_unit_interval = (predicted_values >= 0) & (predicted_values <= 1)
    are_probabilities = is_in_unit_interval.all() and values.max() > 1
    return bool(are_probabilities or _are_integers(predicted_values))


def _are_integers(values: np.ndarray) -> bool:
    """Return whether no value has a fractional part."""
    return bool((values == np.rint(values)).all())
