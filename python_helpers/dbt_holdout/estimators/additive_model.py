"""The state of forward selection: a penalised logistic regression on the terms selected so far."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from dbt_holdout.estimators.binning import EPSILON
from dbt_holdout.estimators.terms import Candidate, Term

MIN_REMAINING_GAIN_SHARE = 0.6
"""A candidate with less of its gain left duplicates an earlier one. It can be refitted in the next round."""
MIN_GAIN_SHARE = 0.002
"""A term or a Newton step that adds a smaller share to the gain would not change the AUC."""
MAX_NEWTON_STEPS = 4
"""The multipliers start near their optimum, so a few steps suffice."""
NEWTON_TOLERANCE = 0.1
"""The nats that a further Newton step must be predicted to gain."""
ENTRY_STEP_SIZES = (1, 0.4)
"""The fractions of a Newton step that are tried in turn when a term is added."""
REFIT_STEP_SIZES = (1, 0.3)
"""The same for a refit of all multipliers."""
MAX_LOG_ODDS = 15
"""Beyond this, a float32 probability would round to 1."""
MIN_HESSIAN = 1e-7
"""Added to each row's Hessian, so that a bin that holds a row never sums to 0."""
HESSIAN_JITTER = 1e-3
"""Added to the diagonal, so that collinear terms leave the Newton system solvable."""


@dataclass(frozen=True)
class SelectedTerm:
    """A term in the model. Its penalty and cost are scaled to rows, not to independent observations."""

    term: Term
    values: np.ndarray
    """The term's value for each row."""
    penalty: float
    cost: float

    @classmethod
    def from_candidate(cls, candidate: Candidate, values: np.ndarray) -> SelectedTerm:
        """Scale the candidate's penalty and cost by its design effect."""
        penalty = float(candidate.penalty * candidate.design_effect)
        cost = float(candidate.cost * candidate.design_effect)
        return cls(candidate.term, values, penalty, cost)


@dataclass(frozen=True)
class AdditiveModel:
    """An immutable logistic regression on the selected terms. A method that changes nothing returns `self`."""

    y: np.ndarray
    weight: np.ndarray
    selected: tuple[SelectedTerm, ...]
    coefficients: np.ndarray
    """The intercept, then a multiplier for each selected term."""
    log_odds: np.ndarray
    null_loss: float
    """The loss of the model with only an intercept."""

    @classmethod
    def from_labels(cls, y: np.ndarray, weight: np.ndarray) -> AdditiveModel:
        """Fit the model with only an intercept."""
        intercept = scipy.special.logit(np.average(y, weights=weight))
        null_loss = weight.sum() * np.logaddexp(0, intercept) - intercept * (weight @ y)
        return cls(
            y=y.astype(np.float32),
            weight=weight.astype(np.float32),
            selected=(),
            coefficients=np.array([intercept]),
            log_odds=np.full(len(y), intercept, np.float32),
            null_loss=float(null_loss),
        )

    @cached_property
    def derivatives(self) -> np.ndarray:
        """Each row's weighted gradient of the log likelihood, and its weighted Hessian of the loss."""
        probability = 1 / (1 + np.exp(-self.log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))
        return np.array([self.y - probability, probability * (1 - probability) + MIN_HESSIAN]) * self.weight

    @cached_property
    def loss(self) -> float:
        """The weighted log loss."""
        softplus = np.log(1 + np.exp(-np.abs(self.log_odds))) + np.maximum(self.log_odds, 0)
        return float((self.weight * (softplus - self.y * self.log_odds)).sum(dtype=float))

    @property
    def gain(self) -> float:
        """The loss that the terms remove."""
        return self.null_loss - self.loss

    @cached_property
    def description_length(self) -> float:
        """The objective: the loss, plus the multipliers' penalties and the terms' costs."""
        penalty = self.coefficients**2 @ self._penalties / 2
        return self.loss + penalty + sum(selected.cost for selected in self.selected)

    @property
    def _penalties(self) -> np.ndarray:
        """The prior precision of each coefficient. The intercept has none."""
        return np.array([0.0, *(selected.penalty for selected in self.selected)])

    def compute_contribution(self, index: int) -> np.ndarray:
        """Compute what the term at `index` adds to each row's log odds."""
        return np.float32(self.coefficients[index + 1]) * self.selected[index].values

    def estimate_term_gain(self, index: int) -> float:
        """Estimate by how much the loss would rise without the term at `index`."""
        return float(self.derivatives[1] @ self.compute_contribution(index) ** 2) / 2

    def try_candidate(self, candidate: Candidate, values: np.ndarray) -> AdditiveModel:
        """Add `candidate`, if its gain still exceeds its cost after the terms that were added since it was fitted."""
        gradient, hessian = self.derivatives
        selected = SelectedTerm.from_candidate(candidate, values)
        mean = values @ hessian / hessian.sum()
        centered = values - mean
        gradient_sum = float(centered @ gradient)
        hessian_sum = float(centered**2 @ hessian) + selected.penalty + EPSILON
        min_gain = max(
            selected.cost + MIN_GAIN_SHARE * self.gain,
            MIN_REMAINING_GAIN_SHARE * candidate.gain * candidate.design_effect,
        )
        if gradient_sum <= 0 or gradient_sum**2 / hessian_sum / 2 < min_gain:
            return self
        for step_size in ENTRY_STEP_SIZES:
            multiplier = step_size * gradient_sum / hessian_sum
            coefficients = np.append(self.coefficients, multiplier)
            coefficients[0] -= multiplier * mean
            log_odds = self.log_odds + np.float32(multiplier) * centered
            extended = replace(self, selected=(*self.selected, selected), coefficients=coefficients, log_odds=log_odds)
            if extended.description_length < self.description_length:
                return extended
        return self

    def append_term(self, selected: SelectedTerm) -> AdditiveModel:
        """Add a term with a multiplier of 0, which the next refit may change."""
        return replace(self, selected=(*self.selected, selected), coefficients=np.append(self.coefficients, 0))

    def try_replacement(self, index: int, replacement: SelectedTerm) -> AdditiveModel:
        """Replace the term at `index`, if that lowers the description length."""
        selected = list(self.selected)
        selected[index] = replacement
        coefficients = self.coefficients.copy()
        coefficients[index + 1] = 1
        log_odds = self.log_odds - self.compute_contribution(index) + replacement.values
        replaced = replace(self, selected=tuple(selected), coefficients=coefficients, log_odds=log_odds)
        return replaced if replaced.description_length < self.description_length else self

    def refit(self) -> AdditiveModel:
        """Refit all coefficients together, by damped Newton steps from their current values."""
        design = np.array([np.ones(len(self.y), np.float32), *(selected.values for selected in self.selected)])
        penalties = self._penalties
        weighted_design = design * np.sqrt(self.derivatives[1])
        # The Hessian changes too little between steps to be worth recomputing.
        hessian = weighted_design @ weighted_design.T + np.diag(penalties + HESSIAN_JITTER)
        model = self
        for _ in range(MAX_NEWTON_STEPS):
            gradient = design @ model.derivatives[0] - penalties * model.coefficients
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step / 2 < NEWTON_TOLERANCE + MIN_GAIN_SHARE * model.gain:
                break
            for step_size in REFIT_STEP_SIZES:
                coefficients = model.coefficients + step_size * step
                updated = replace(model, coefficients=coefficients, log_odds=coefficients.astype(np.float32) @ design)
                if updated.description_length < model.description_length:
                    model = updated
                    break
        return model
