"""The GAM, stacked with one of scikit-learn's general learners if held-out rows show that it improves on the GAM."""

from collections.abc import Iterable

import numpy as np
from sklearn.base import clone
lazy from sklearn.linear_model import LogisticRegression

from dbt_holdout.estimators.base import BinnedClassifier
from dbt_holdout.estimators.gam import SparseGAMClassifier
from dbt_holdout.estimators.residual_learners import ResidualLearner, fit_residual_learners

MIN_GAM_GAIN = 750
"""In nats. If the GAM gains less, a general learner lacks the rows to gain more."""
MIN_GAM_TERMS = 5
"""A GAM that stops at fewer terms has described the difference, or it would have added more."""
MIN_LOSS_TO_GAIN_RATIO = 0.03
"""With a smaller loss, the classes are already separated almost perfectly."""
VALIDATION_PERIOD = 8
"""One in this many CV groups is held out to fit the stack."""
MIN_ROWS_PER_CLASS = 20
"""Both the held-out rows and the others need this many of each class."""
MIN_LEARNER_GAIN = 2
"""In nats on the held-out rows, where a useless learner gains half a nat by chance."""
MIN_LEARNER_GAIN_SHARE = 0.01
"""A learner that adds a smaller share to the GAM's gain does not repay the time to score rows with it."""


class StackedGAMClassifier(BinnedClassifier):
    """A `SparseGAMClassifier`, with a small network or gradient-boosted trees if the difference is irregular.

    Either takes one Newton step from the GAM, as a weighted regression. A logistic regression on held-out CV groups
    then combines it with the GAM. The first learner that gains enough is kept.

    Parameters
    ----------
    gam
        The GAM to fit. Its `categorical_features` and `feature_weights` apply to the other learners too.

    Attributes
    ----------
    gam_
        The fitted GAM.
    learner_
        The fitted learner, or None if the GAM is used alone.
    intercept_, coef_
        The stack's intercept, and its coefficients for the GAM and for any learner.
    """

    def __init__(self, gam: SparseGAMClassifier | None = None) -> None:
        self.gam = gam

    def _fit_bins(self, bins: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> None:
        """Fit the GAM on all rows and, if it may be improved, a learner on all but the held-out groups."""
        gam = SparseGAMClassifier() if self.gam is None else clone(self.gam)
        self.gam_ = gam.fit(bins.T, y, weight)
        self.learner_: ResidualLearner | None = None
        self.intercept_ = 0.0
        self.coef_ = np.ones(1)
        self.used_features_ = gam.used_features_

        is_held_out = groups % VALIDATION_PERIOD == 0
        is_fitted = ~is_held_out
        smallest_class_size = min(np.bincount(y[rows], minlength=2).min() for rows in (is_held_out, is_fitted))
        if not _may_be_improved(gam) or smallest_class_size < MIN_ROWS_PER_CLASS:
            return
        log_odds = gam._predict_log_odds(bins)
        fitted_bins = bins.compress(is_fitted, axis=1)
        learners = fit_residual_learners(gam, fitted_bins, y[is_fitted], weight[is_fitted], log_odds[is_fitted])
        held_out_bins = bins.compress(is_held_out, axis=1)
        self._fit_stack(learners, held_out_bins, y[is_held_out], weight[is_held_out], log_odds[is_held_out])

    def _fit_stack(
        self,
        learners: Iterable[ResidualLearner],
        bins: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        gam_log_odds: np.ndarray,
    ) -> None:
        """Keep the first of `learners` that lowers the loss on these held-out rows enough."""
        min_gain = MIN_LEARNER_GAIN + MIN_LEARNER_GAIN_SHARE * self.gam_.gain_ / VALIDATION_PERIOD
        max_loss = _compute_log_loss(y, gam_log_odds, weight) - min_gain
        for learner in learners:
            scores = np.c_[gam_log_odds, learner.predict(bins)]
            stack = LogisticRegression(solver="newton-cholesky").fit(scores, y, weight)
            loss = _compute_log_loss(y, stack.decision_function(scores), weight)
            if loss < max_loss and stack.coef_[0, 1] > 0:
                self.learner_ = learner
                self.intercept_ = stack.intercept_[0]
                self.coef_ = stack.coef_[0]
                self.used_features_ = np.union1d(self.gam_.used_features_, learner.functions.features)
                return

    def _predict_log_odds(self, bins: np.ndarray) -> np.ndarray:
        """Combine the GAM's log odds with the learner's correction."""
        log_odds = self.intercept_ + self.coef_[0] * self.gam_._predict_log_odds(bins)
        if self.learner_ is None:
            return log_odds
        return log_odds + self.coef_[1] * self.learner_.predict(bins)


def _may_be_improved(gam: SparseGAMClassifier) -> bool:
    """Return whether the fitted `gam` found a strong and irregular difference that it did not fully separate."""
    is_strong = gam.gain_ > MIN_GAM_GAIN
    is_irregular = len(gam.terms_) >= MIN_GAM_TERMS
    return is_strong and is_irregular and gam.loss_ > MIN_LOSS_TO_GAIN_RATIO * gam.gain_


def _compute_log_loss(y: np.ndarray, log_odds: np.ndarray, weight: np.ndarray) -> float:
    """Compute the weighted sum of the rows' log losses."""
    return float(weight @ np.logaddexp(0, np.where(y, -log_odds, log_odds)))
