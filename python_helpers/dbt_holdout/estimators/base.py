"""The base class of the classifiers: scikit-learn's conventions, and the binning of numeric input."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from dbt_holdout.estimators.binning import assign_bins, compute_bin_edges

INPUT_DTYPES = [np.float64, np.uint8]
"""Any other input is converted to the first."""


class BinnedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A binary classifier of bin indices. A uint8 array is taken to hold them already, and any other is binned.

    Attributes
    ----------
    classes_
        The two labels, in ascending order.
    bin_edges_
        Each feature's bin edges, or None if the input held bin indices.
    used_features_
        The indices of the features that predictions depend on.
    """

    used_features_: np.ndarray

    @abstractmethod
    def _fit_bins(self, bins: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> None:
        """Fit to `bins` of shape (feature_count, row_count). `y` is true for the second class."""

    @abstractmethod
    def _predict_log_odds(self, bins: np.ndarray) -> np.ndarray:
        """Predict the log odds of the second class from `bins` of shape (feature_count, row_count)."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array of shape (row_count, feature_count)
            Bin indices as uint8, or numbers with NaN for a missing value.
        y
            Each row's label, of two classes.
        sample_weight
            Each row's non-negative weight.
        groups
            Each row's CV group as an integer. An inner split keeps a group's rows together.

        Returns
        -------
        self
        """
        values, labels = validate_data(self, X, y, dtype=INPUT_DTYPES, ensure_all_finite="allow-nan")
        if labels.dtype != bool:
            check_classification_targets(labels)
        weight = _check_sample_weight(sample_weight, values, dtype=np.float64, ensure_non_negative=True)
        self.classes_ = np.unique(labels)
        if len(self.classes_) > 2:
            raise ValueError(f"Only binary classification is supported, got {len(self.classes_)} classes in y.")
        is_positive = labels == self.classes_[-1]
        if not (weight[is_positive].any() and weight[~is_positive].any()):
            raise ValueError("y must have two classes with a sample_weight above zero, got one class or none.")
        self.bin_edges_ = None
        if values.dtype != np.uint8:
            self.bin_edges_ = [compute_bin_edges(column) for column in values[weight > 0].T]
        row_groups = np.arange(len(labels)) if groups is None else np.array(groups)
        self._fit_bins(self._convert_to_bins(values), is_positive, weight, row_groups)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Predict the log odds of the second class for each row of `X`."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=INPUT_DTYPES, ensure_all_finite="allow-nan", reset=False)
        return self._predict_log_odds(self._convert_to_bins(values))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict the probability of both classes for each row of `X`."""
        log_odds = self.decision_function(X)
        return scipy.special.expit(np.c_[-log_odds, log_odds])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the more probable class for each row of `X`."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(np.intp)]

    def _convert_to_bins(self, values: np.ndarray) -> np.ndarray:
        """Convert validated input to bin indices of shape (feature_count, row_count), with contiguous features."""
        if self.bin_edges_ is not None:
            columns = zip(values.T, self.bin_edges_, strict=True)
            return np.array([assign_bins(column, edges) for column, edges in columns])
        has_contiguous_features = values.dtype == np.uint8 and values.strides[0] == 1
        return values.T if has_contiguous_features else np.array(values.T, np.uint8, order="C")

    def __sklearn_tags__(self) -> Tags:
        """Declare that the classifier is binary and accepts NaN."""
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags
