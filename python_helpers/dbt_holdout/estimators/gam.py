"""A sparse GAM with interactions, grown by forward selection for as long as a term's gain exceeds its cost."""

import numpy as np
from numpy.typing import ArrayLike

from dbt_holdout.estimators.additive_model import AdditiveModel
from dbt_holdout.estimators.base import BinnedClassifier
from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.binning import compute_histograms
from dbt_holdout.estimators.forward_selection import ForwardSelection
from dbt_holdout.estimators.terms import Term, TermKind

MIN_PROGRESS_SHARE = 0.04
"""Selection ends after a round that adds a smaller share to the gain, since another would not change the AUC."""
MAX_FEATURE_PROBABILITY = 0.5
"""No feature's prior probability exceeds this, so that even a single feature has a cost."""


class SparseGAMClassifier(BinnedClassifier):
    """A logistic GAM with few terms, and none if the classes do not differ.

    Each round fits candidate terms to the gradient: main effects, interactions of two or three features, and ridge
    regressions on all features. A candidate enters if its gain in log likelihood exceeds a penalty for its degrees of
    freedom and for the number of candidates searched, so there is nothing to tune.

    Parameters
    ----------
    categorical_features
        For each feature, whether its values are levels with no order.
    feature_weights
        Each feature's prior probability of mattering, up to a common factor.
    design_effects
        For each feature, the rows per independent observation.
    max_iter
        The most rounds of forward selection.
    n_pairs
        The number of screened pairs of features that are fitted.
    screen_width
        The approximate number of basis functions that the screen of all pairs may use.

    Attributes
    ----------
    terms_, intercept_
        The log odds are their sum.
    gain_, loss_
        The log loss in nats that the terms remove from the training rows, and the loss that remains.
    n_iter_
        The number of rounds that were run.
    used_features_
        The indices of the features in the terms.
    promising_features_
        The indices of the features that another learner should use, the strongest first.
    basis_
        The features' basis functions.
    """

    def __init__(
        self,
        *,
        categorical_features: ArrayLike | None = None,
        feature_weights: ArrayLike | None = None,
        design_effects: ArrayLike | None = None,
        max_iter: int = 4,
        n_pairs: int = 20,
        screen_width: int = 2_000,
    ) -> None:
        self.categorical_features = categorical_features
        self.feature_weights = feature_weights
        self.design_effects = design_effects
        self.max_iter = max_iter
        self.n_pairs = n_pairs
        self.screen_width = screen_width

    def _fit_bins(self, bins: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> None:
        """Select and fit the terms. No inner split is made, so `groups` is not used."""
        model = AdditiveModel.from_labels(y, weight)
        histograms = compute_histograms(bins, model.derivatives)
        # With only an intercept, each row's Hessian is proportional to its weight.
        self.basis_ = self._make_basis(histograms[1] / histograms[1, 0].sum() * weight.sum())
        selection = ForwardSelection(self.basis_, bins)
        model = self._run_rounds(selection, model, histograms)

        scaled_terms = zip(model.selected, model.coefficients[1:], strict=True)
        self.terms_ = [selected.term.scale(multiplier) for selected, multiplier in scaled_terms]
        self.intercept_ = float(model.coefficients[0])
        self.gain_ = model.gain
        self.loss_ = model.loss
        self.promising_features_ = selection.rank_features(self.terms_)
        used_features = {feature for term in self.terms_ for feature in term.features}
        self.used_features_ = np.array(sorted(used_features), np.intp)

    def _run_rounds(self, selection: ForwardSelection, model: AdditiveModel, histograms: np.ndarray) -> AdditiveModel:
        """Extend `model` until a round makes little progress, or for `max_iter` rounds."""
        for iteration in range(1, self.max_iter + 1):
            self.n_iter_ = iteration
            previous = model
            model = selection.run_round(previous, histograms)
            if iteration == self.max_iter:
                break
            progress = previous.description_length - model.description_length
            if iteration == 1:
                # Screen the first round's residuals, because strong main effects would resemble interactions.
                selection.screen(model, self.n_pairs, self.screen_width)
            elif progress <= MIN_PROGRESS_SHARE * model.gain:
                break
            if model is not previous:
                histograms = compute_histograms(selection.bins, model.derivatives)
        return model

    def _make_basis(self, counts: np.ndarray) -> Basis:
        """Make the basis from the rows' weight in each bin, and the parameters that describe the features."""
        feature_count = len(counts)
        weights = self._validate_feature_parameter("feature_weights", 1.0, feature_count)
        total_weight = max(weights.sum(), weights.max() / MAX_FEATURE_PROBABILITY)
        return Basis(
            counts=counts,
            is_categorical=self._validate_feature_parameter("categorical_features", 0, feature_count) > 0,
            design_effect=self._validate_feature_parameter("design_effects", 1.0, feature_count),
            cost=np.log(total_weight / weights),
        )

    def _validate_feature_parameter(self, name: str, default: float, feature_count: int) -> np.ndarray:
        """Return the parameter `name` as an array with a value for each feature."""
        parameter = getattr(self, name)
        values = np.full(feature_count, default) if parameter is None else np.asarray(parameter, float)
        if values.shape != (feature_count,):
            raise ValueError(
                f"{name} must have a value for each of {feature_count} features, got {values.size}."
                " Pass one value per column of X, or None."
            )
        return values

    def _predict_log_odds(self, bins: np.ndarray) -> np.ndarray:
        """Sum the terms, with one lookup per feature for all additive ones."""
        additive_factors = [factor for term in self.terms_ if not term.is_interaction for factor in term.factors]
        additive_term = Term.from_sum(
            TermKind.MAIN, ((factor.features[0], factor.table) for factor in additive_factors)
        )
        total = additive_term.evaluate(bins)
        for term in self.terms_:
            if term.is_interaction:
                total += term.evaluate(bins)
        return self.intercept_ + total.astype(float)
