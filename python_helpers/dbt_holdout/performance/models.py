"""Small scikit-learn models on binned inputs, and their cross-fitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import Ridge

from dbt_holdout.core.threads import limit_openmp_threads
from dbt_holdout.estimators.binning import BIN_COUNT, compute_normal_scores
from dbt_holdout.model_selection.out_of_fold import fit_per_fold, predict_out_of_fold
from dbt_holdout.performance.inputs import ModelInputs, coarsen_bins
from dbt_holdout.performance.task import BINARY_CLASS_COUNT, Task

FOLD_COUNT = 3
MAX_FIT_ROWS = 12_000
MAX_INPUTS = 24
"""These three bound the cost of fitting, whatever the size of the table."""
STAND_IN_TREE_COUNT = 40
AUXILIARY_TREE_COUNT = 15
"""Given a prediction, the stand-in only feeds the outcome model, which is as accurate with a smaller one."""
FOREST_TREE_COUNT = 12
TOTAL_LEARNING_RATE = 6
"""The learning rate times the number of trees, so that a small ensemble converges as far as a large one."""
MAX_LEARNING_RATE = 0.4
LEVEL_PRIOR_ROWS = 20
"""A level's mean is shrunk as if the level had this many more rows at the overall mean."""
MIN_PROBABILITY = 1e-3
"""No class is predicted to be impossible, so that the log loss stays finite."""


def make_tree_ensemble(task: Task, boosting_tree_count: int) -> Any:
    """Create boosted trees or, for a multiclass task, a forest, whose cost hardly depends on the class count."""
    if task.is_multiclass:
        return RandomForestClassifier(FOREST_TREE_COUNT, max_features=0.4, min_samples_leaf=5, random_state=0)
    estimator_class = HistGradientBoostingRegressor if task.is_regression else HistGradientBoostingClassifier
    return estimator_class(
        max_iter=boosting_tree_count,
        learning_rate=min(MAX_LEARNING_RATE, TOTAL_LEARNING_RATE / boosting_tree_count),
        max_leaf_nodes=10,
        early_stopping=False,
        random_state=0,
    )


def make_linear_model() -> Ridge:
    """Create a ridge regression, which pools evidence over a feature's whole range and so complements trees."""
    return Ridge(alpha=10)


def append_squares(matrix: np.ndarray) -> np.ndarray:
    """Return the columns of `matrix`, followed by their squares."""
    return np.hstack([matrix, matrix**2])


@dataclass(frozen=True)
class BinnedModel:
    """A fitted estimator, with the mapping from bins to its numeric inputs."""

    inputs: ModelInputs
    bin_scores: np.ndarray
    """For each input and bin, the number that the estimator receives."""
    estimator: Any
    output_count: int

    @classmethod
    def fit(
        cls, estimator: Any, inputs: ModelInputs, bins: np.ndarray, response: np.ndarray, output_count: int = 1
    ) -> BinnedModel:
        """Fit a clone of `estimator` on up to `MAX_INPUTS` of `inputs`.

        A classifier's `response` is an index among `output_count` classes. A regressor's is a quantity or, if
        `output_count` is 2, the probability of the positive class.
        """
        is_response_ordered = output_count <= BINARY_CLASS_COUNT
        if len(inputs.indices) > MAX_INPUTS:
            inputs = _screen_inputs(inputs, bins, response, is_response_ordered)
        bin_scores = np.empty((len(inputs.indices), BIN_COUNT))
        for position, index in enumerate(inputs.indices):
            if inputs.is_categorical[position] and is_response_ordered:
                bin_scores[position] = _score_levels_by_response(bins[:, index], response)
            else:
                bin_scores[position] = compute_normal_scores(np.bincount(bins[:, index], minlength=BIN_COUNT))
        model = cls(inputs, bin_scores, clone(estimator), output_count)
        with limit_openmp_threads():
            model.estimator.fit(model.transform(bins), response)
        return model

    def transform(self, bins: np.ndarray) -> np.ndarray:
        """Return the estimator's input matrix. A linear model also gets the squared scores and the bin means."""
        input_count = len(self.inputs.indices)
        if not input_count:
            return np.zeros((len(bins), 1))
        flat_indices = bins[:, self.inputs.indices] + BIN_COUNT * np.arange(input_count)
        scores = self.bin_scores.take(flat_indices)
        if isinstance(self.estimator, Ridge):
            return np.c_[append_squares(scores), self.inputs.bin_means.take(flat_indices)]
        return scores

    def predict(self, bins: np.ndarray) -> np.ndarray:
        """Return a matrix of `output_count` columns: a quantity, or the probability of each class."""
        with limit_openmp_threads():
            if is_classifier(self.estimator):
                return self._predict_probabilities(bins)
            output = self.estimator.predict(self.transform(bins))
        if self.output_count == 1:
            return output[:, None]
        return np.c_[1 - output, output].clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)

    def _predict_probabilities(self, bins: np.ndarray) -> np.ndarray:
        """Return a classifier's smoothed probabilities, including those of classes that its rows lacked."""
        output = self.estimator.predict_proba(self.transform(bins))
        fitted_classes = self.estimator.classes_.astype(np.intp)
        probabilities = np.full((len(bins), self.output_count), MIN_PROBABILITY / self.output_count)
        probabilities[:, fitted_classes] += output[:, : len(fitted_classes)]
        return probabilities / probabilities.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class CrossFittedModel:
    """One model for each fold, fitted on the other folds."""

    fold_models: Sequence[BinnedModel]

    @classmethod
    def fit(
        cls,
        estimator: Any,
        inputs: ModelInputs,
        bins: np.ndarray,
        fold: np.ndarray,
        response: np.ndarray,
        output_count: int = 1,
    ) -> CrossFittedModel:
        """Fit a `BinnedModel` without each fold in turn."""

        def fit_without_fold(held_out_fold: int) -> BinnedModel:
            rows = fold != held_out_fold
            return BinnedModel.fit(estimator, inputs, bins[rows], response[rows], output_count)

        return cls(fit_per_fold(fit_without_fold, range(FOLD_COUNT)))

    @property
    def first_model(self) -> BinnedModel:
        """The model for which fold 0 is held out."""
        return self.fold_models[0]

    def predict(self, bins: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """Predict each row with the model for which its fold is held out."""

        def predict_rows(model: BinnedModel, rows: np.ndarray) -> np.ndarray:
            return model.predict(bins[rows])

        return predict_out_of_fold(self.fold_models, fold, predict_rows, (self.first_model.output_count,))


def _score_levels_by_response(bins: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Rank a categorical input's bins by their shrunk mean `response`, and return the ranks' normal scores."""
    counts = np.bincount(bins, minlength=BIN_COUNT)
    means = np.bincount(bins, response - response.mean(), BIN_COUNT) / (counts + LEVEL_PRIOR_ROWS)
    # Ranks start at 1, because `compute_normal_scores` reserves 0 for null.
    ranks = 1 + np.unique(means, return_inverse=True)[1]
    return compute_normal_scores(np.bincount(ranks, counts))[ranks]


def _screen_inputs(
    inputs: ModelInputs, bins: np.ndarray, response: np.ndarray, is_response_ordered: bool
) -> ModelInputs:
    """Select the `MAX_INPUTS` inputs that are most strongly associated with `response`."""
    measure_association = _measure_mean_association if is_response_ordered else _measure_class_association
    associations = [
        measure_association(coarsen_bins(bins[:, index], is_categorical), response)
        for index, is_categorical in zip(inputs.indices, inputs.is_categorical, strict=True)
    ]
    strongest = np.argsort(np.negative(associations), kind="stable")[:MAX_INPUTS]
    return inputs.take(np.sort(strongest))


def _measure_mean_association(bins: np.ndarray, response: np.ndarray) -> float:
    """Return the standardised chi-squared statistic of the differences in mean `response` between `bins`."""
    counts = np.bincount(bins)
    is_occupied = counts > 0
    sums = np.bincount(bins, response - response.mean())[is_occupied]
    statistic = (sums**2 / counts[is_occupied]).sum() / (response.var() or 1)
    return _standardize_chi_squared(statistic, is_occupied.sum() - 1)


def _measure_class_association(bins: np.ndarray, response: np.ndarray) -> float:
    """Return the standardised chi-squared statistic of the contingency table of `bins` and classes."""
    counts = np.bincount(bins)
    is_occupied = counts > 0
    classes, class_indices = np.unique(response, return_inverse=True)
    table = np.zeros((len(counts), len(classes)))
    np.add.at(table, (bins, class_indices), 1)
    expected = np.outer(counts[is_occupied], table.sum(axis=0)) / len(bins)
    statistic = ((table[is_occupied] - expected) ** 2 / expected).sum()
    return _standardize_chi_squared(statistic, (is_occupied.sum() - 1) * (len(classes) - 1))


def _standardize_chi_squared(statistic: float, degrees_of_freedom: int) -> float:
    """Return by how many standard deviations `statistic` exceeds its mean under the null hypothesis."""
    if not degrees_of_freedom:
        return -np.inf
    return float((statistic - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom))
