"""Pairs each prediction with a surrogate model's imitation of it, on rows that are comparable between the sides."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.side import Side
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.performance.batch import MAX_OUT_OF_RANGE_SHARE, PredictedBatch, concatenate_sides
from dbt_holdout.performance.inputs import InputLayout, ModelInputs
from dbt_holdout.performance.models import AUXILIARY_TREE_COUNT, FOLD_COUNT, BinnedModel, make_tree_ensemble
from dbt_holdout.performance.prediction import MIN_TRAIN_GROUPS
from dbt_holdout.performance.reference import TAIL_SHARE
from dbt_holdout.performance.relevance import compute_relevance
from dbt_holdout.performance.task import Task, has_prediction
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MAX_ROWS = 4000
"""Bounds the cost of the surrogate on each side."""
MIN_USED_RELEVANCE = 0.002
"""Even a feature with this share of the importance can move a prediction far, once it leaves train's range."""
MIN_LEVEL_ROWS = 20
"""The surrogate has no leaf for a level, or for nulls, with fewer train rows."""
MAX_LOG_ODDS = 3.0
"""Bounds the overlap weights, so that they become uniform if an unused feature separates the sides."""


@dataclass(frozen=True)
class ImitatedRows:
    """Rows of both sides that the surrogate was not fitted on, and that lie within train's range."""

    predictions: np.ndarray
    """One column for a number or a probability, and otherwise one for each class."""
    imitations: np.ndarray
    """The surrogate's estimates of `predictions`, from the features."""
    labels: np.ndarray
    """In the encoding of `predictions`, with NaN for a row that has no label."""
    is_test: np.ndarray
    group: np.ndarray
    weights: np.ndarray
    """Overlap weights, under which both sides have the same distribution of the features."""
    has_classes: bool
    is_extrapolated: bool
    """Whether much of test has left train's range in a feature that the surrogate ignores, but the model may not."""

    @classmethod
    def from_batch(cls, batch: PredictedBatch, log_odds: np.ndarray) -> ImitatedRows:
        """Use the reference's surrogate. `log_odds` are the drift classifier's, for each of the batch's rows."""
        reference = batch.reference
        task = batch.task
        held_out_rows = batch.train_rows[batch.rows.fold[batch.train_rows] == 0]
        rows, is_test = concatenate_sides(held_out_rows[:MAX_ROWS], batch.test_rows[:MAX_ROWS])
        is_common = _find_common_values(reference.layout, reference.models.rows.bins, batch.rows.bins[rows])
        is_kept = _find_covered_rows(reference.layout, reference.relevance, is_common)
        # The surrogate cannot imitate a class that train lacks.
        is_kept &= ~batch.rows.predictions[rows, task.output_count :].any(axis=1)
        rows = rows[is_kept]
        is_test = is_test[is_kept]

        labels = np.full((len(rows), task.column_count), np.nan)
        is_labelled = ~np.isnan(batch.rows.labels[rows])
        labels[is_labelled] = task.make_perfect_predictions(batch.rows.labels[rows[is_labelled]])
        clipped_log_odds = log_odds[rows].clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        return cls(
            predictions=_select_outputs(task, batch.rows.predictions[rows]),
            imitations=_imitate_predictions(task, reference.models.surrogate, batch.rows.bins[rows]),
            labels=_select_outputs(task, labels),
            is_test=is_test,
            group=batch.rows.group[rows],
            weights=special.expit(np.where(is_test, -clipped_log_odds, clipped_log_odds)),
            has_classes=task.predicts_class,
            is_extrapolated=batch.has_replaced_bins or _has_left_range(is_common[is_kept], is_test),
        )

    @classmethod
    def from_dataset(cls, dataset: Dataset, task: Task) -> ImitatedRows | None:
        """Fit a surrogate of a prediction that no reference models, or return None if train has too few rows.

        `task` describes the prediction column itself, so the target is not needed.
        """
        assert dataset.prediction is not None
        dataset = dataset.take(np.flatnonzero(has_prediction(task.encode_predictions(dataset.prediction))))
        dataset = dataset.take(dataset.partition.select_first_rows(MAX_ROWS))
        assert dataset.prediction is not None
        partition = dataset.partition
        is_fitted = ~partition.is_test & (partition.fold % FOLD_COUNT != 0)
        held_out_rows = np.flatnonzero(~partition.is_test & ~is_fitted)
        if min(is_fitted.sum(), len(held_out_rows)) < MIN_TRAIN_GROUPS:
            return None

        train_rows = partition.select_side(Side.TRAIN)
        train = dataset.take(train_rows)
        encoder = Encoder.fit(train)
        matrix = FeatureMatrix(encoder.compute_bins(dataset.features), ())
        layout = InputLayout.fit(train, encoder, matrix.take(train_rows))
        bins = layout.compute_bins(dataset, matrix, np.arange(len(partition)))
        inputs = ModelInputs.from_layout(layout, dataset, train_rows, bins[train_rows])
        response = task.encode_labels(dataset.prediction)
        predictions = task.make_perfect_predictions(response)
        estimator = make_tree_ensemble(task if task.is_multiclass else Task(classes=None), AUXILIARY_TREE_COUNT)
        surrogate = BinnedModel.fit(estimator, inputs, bins[is_fitted], response[is_fitted], task.output_count)

        relevance = compute_relevance(surrogate, bins[held_out_rows], predictions[held_out_rows], layout.features)
        is_common = _find_common_values(layout, bins[train_rows], bins)
        rows = np.flatnonzero(~is_fitted & _find_covered_rows(layout, relevance, is_common))
        outputs = _select_outputs(task, predictions[rows])
        return cls(
            predictions=outputs,
            imitations=_imitate_predictions(task, surrogate, bins[rows]),
            labels=np.full(outputs.shape, np.nan),
            is_test=partition.is_test[rows],
            group=partition.group[rows],
            weights=np.ones(len(rows)),
            has_classes=task.predicts_class,
            is_extrapolated=_has_left_range(is_common[rows], partition.is_test[rows]),
        )


def _select_outputs(task: Task, predictions: np.ndarray) -> np.ndarray:
    """Return the columns of train's classes, without the redundant negative class of a binary task."""
    outputs = predictions[:, : task.output_count]
    return outputs[:, 1:] if task.is_binary else outputs


def _imitate_predictions(task: Task, surrogate: BinnedModel, bins: np.ndarray) -> np.ndarray:
    """Return the surrogate's outputs for `bins`, which may have no rows."""
    outputs = surrogate.predict(bins) if len(bins) else np.zeros((0, task.output_count))
    return _select_outputs(task, outputs)


def _find_common_values(layout: InputLayout, train_bins: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return which cells of `bins` hold a level that is common in train, or a number within train's range."""
    is_common = np.empty(bins.shape, bool, order="F")
    for index, is_categorical in enumerate(layout.is_categorical):
        counts = np.bincount(train_bins[:, index], minlength=BIN_COUNT)
        is_common_bin = counts >= MIN_LEVEL_ROWS
        if not is_categorical:
            # Bin 0 holds the nulls, and the others are ordered.
            value_counts = counts[1:]
            tail_counts = np.minimum(value_counts.cumsum(), value_counts[::-1].cumsum()[::-1])
            is_common_bin[1:] = tail_counts > TAIL_SHARE * value_counts.sum()
        is_common[:, index] = is_common_bin[bins[:, index]]
    return is_common


def _find_covered_rows(layout: InputLayout, relevance: dict[str, float], is_common: np.ndarray) -> np.ndarray:
    """Return which rows have common values in every feature that the surrogate uses."""
    is_used = np.array([relevance.get(name, 0.0) >= MIN_USED_RELEVANCE for name in layout.features], bool)
    return is_common[:, is_used].all(axis=1)


def _has_left_range(is_common: np.ndarray, is_test: np.ndarray) -> bool:
    """Return whether an input's uncommon values hold `MAX_OUT_OF_RANGE_SHARE` more of test than of train."""
    if is_test.all() or not is_test.any():
        return False
    increases = is_common[~is_test].mean(axis=0) - is_common[is_test].mean(axis=0)
    return bool((increases > MAX_OUT_OF_RANGE_SHARE).any())
