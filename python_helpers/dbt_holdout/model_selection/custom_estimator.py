"""Validates and fits a user's scikit-learn classifier, in place of the default one."""

from typing import Any

import numpy as np
lazy from sklearn.base import BaseEstimator, clone
lazy from sklearn.compose import ColumnTransformer, make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.pipeline import Pipeline, make_pipeline
lazy from sklearn.preprocessing import OneHotEncoder, StandardScaler
lazy from sklearn.utils import get_tags
lazy from sklearn.utils.validation import has_fit_parameter

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.partition import Partition

MAX_ONE_HOT_LEVELS = 32
"""Bounds the width of the dense matrix. A column with more levels is also target-encoded."""
SCORE_METHODS = ("decision_function", "predict_proba")
"""The AUC needs a continuous score from one of these."""
NULL_BIN = 0
"""The bin of missing values."""


def validate_estimator(estimator: Any) -> None:
    """Check that `estimator` is a scikit-learn classifier that gives continuous scores.

    Parameters
    ----------
    estimator
        The user's argument. None, which selects the default classifier, is valid.

    Raises
    ------
    ComparisonError
        If it is a class, is not an estimator, is an estimator of another type such as a regressor, or has neither
        `predict_proba` nor `decision_function`.
    """
    if estimator is None:
        return
    if isinstance(estimator, type):
        raise _make_type_error(f"the class {estimator.__name__}", "Pass an instance, such as LogisticRegression().")
    name = type(estimator).__name__
    if not all(hasattr(estimator, method) for method in ("fit", "get_params", "set_params")):
        raise _make_type_error(f"a value of type {name}", "Pass one such as LogisticRegression().")
    try:
        estimator_type = get_tags(estimator).estimator_type
    except AttributeError:
        raise _make_type_error(f"{name}, which has no estimator tags", "Derive it from BaseEstimator.") from None
    # An estimator that does not inherit from ClassifierMixin has no type, and may still classify.
    if estimator_type not in ("classifier", None):
        raise _make_type_error(
            f"the {estimator_type.replace('_', ' ')} {name}",
            "It predicts whether a row is in train or in test, whatever the target. "
            "Pass one such as LogisticRegression().",
        )
    if not _has_score_method(estimator):
        raise ComparisonError(
            f"estimator must have predict_proba or decision_function, got {name}, which has neither. "
            "Pass a classifier that has one, such as LogisticRegression() or VotingClassifier(..., voting='soft')."
        )


def fit_custom_estimator(
    estimator: BaseEstimator, bins: np.ndarray, is_categorical: np.ndarray, partition: Partition
) -> Pipeline:
    """Fit a clone of `estimator` to predict each row's side from its bins.

    Parameters
    ----------
    estimator
        A classifier that `validate_estimator` accepts. It is not modified.
    bins
        Bin indices of shape (rows, features).
    is_categorical
        Whether each feature's bins are unordered.
    partition
        The rows' sides and weights.

    Returns
    -------
    Pipeline
        The preprocessing and the fitted clone. It takes bins.
    """
    preprocessor = _make_preprocessor(is_categorical)
    classifier = _clone_with_seeds(estimator)
    fit_parameters = {}
    if partition.weight.min() < 1 and has_fit_parameter(classifier, "sample_weight"):
        fit_parameters["sample_weight"] = partition.weight
    classifier.fit(preprocessor.fit_transform(bins), partition.is_test.astype(int), **fit_parameters)
    return make_pipeline(preprocessor, classifier)


def _make_type_error(actual: str, fix: str) -> ComparisonError:
    """Build the error for an `estimator` that is not a classifier."""
    return ComparisonError(f"estimator must be a scikit-learn classifier, got {actual}. {fix}")


def _has_score_method(estimator: BaseEstimator) -> bool:
    """Return whether `estimator` will have one of `SCORE_METHODS` once it is fitted."""
    if any(hasattr(estimator, method) for method in SCORE_METHODS):
        return True
    # StackingClassifier creates its default final estimator, a logistic regression, only in `fit`.
    return any(name.endswith("final_estimator") and value is None for name, value in estimator.get_params().items())


def _make_preprocessor(is_categorical: np.ndarray) -> ColumnTransformer:
    """Build a transformer from bins to floats without NaN: standardised ranks, and one-hot codes of common levels."""
    imputer = SimpleImputer(missing_values=NULL_BIN, keep_empty_features=True)
    ordinal = make_pipeline(imputer, StandardScaler())
    one_hot = OneHotEncoder(max_categories=MAX_ONE_HOT_LEVELS, handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((ordinal, ~is_categorical), (one_hot, is_categorical))


def _clone_with_seeds(estimator: BaseEstimator) -> BaseEstimator:
    """Clone `estimator` and set each unset `random_state` to 0, so that results are reproducible."""
    cloned = clone(estimator)
    parameters = cloned.get_params()
    seeds = {name: 0 for name, value in parameters.items() if name.endswith("random_state") and value is None}
    cloned.set_params(**seeds)
    return cloned
