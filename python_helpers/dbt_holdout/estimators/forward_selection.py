"""Runs the rounds of forward selection: fits candidate terms to the gradient, and adds those that repay their cost."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from dbt_holdout.estimators.additive_model import MIN_GAIN_SHARE, AdditiveModel, SelectedTerm
from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.boxes import fit_boxes
from dbt_holdout.estimators.interactions import (
    PairGrids,
    fit_modifiers,
    fit_pair_products,
    fit_pair_surfaces,
    fit_term_scale,
)
from dbt_holdout.estimators.main_effects import fit_main_effects, fit_step_function
from dbt_holdout.estimators.ridge import make_ridge_designs
from dbt_holdout.estimators.screening import ScreeningResult, screen_interactions
from dbt_holdout.estimators.surfaces import fit_fine_surface
from dbt_holdout.estimators.terms import Candidate, Term, TermKind, select_candidates

# The most candidates of each kind in a round. There are fewer of the kinds that are slow to fit or to evaluate.
MAX_MAIN_EFFECTS = 10
MAX_PRODUCTS = 10
MAX_STEP_FUNCTIONS = 3
MAX_SURFACES = 3
MAX_MODIFIED_TERMS = 2

MIN_MAIN_EVIDENCE = -2
"""Slightly below 0, because a feature's step function can succeed where its other main effects just fail."""
LEADING_FEATURE_COUNT = 7
"""All pairs of this many features are fitted, besides the screened pairs."""
MIN_LEADING_EVIDENCE = -3.0
"""A feature with less evidence for a main effect shows nothing that would make its pairs more probable."""
MIN_STRONG_GAIN = 100
"""A term with this gain has enough rows to support more detail."""
MAX_REORDERING_GAIN = 400
"""Beside a larger gain, the few nats that a second order of entry could save do not change the AUC."""
MIN_RIDGE_EVIDENCE_RATIO = 2
"""A ridge regression needs every feature to score a row, so it must be this much better than any main effect."""
MIN_BOX_EVIDENCE_SHARE = 0.4
"""Refining a box is slow, so its seed must have this share of the round's best evidence."""
MIN_BOX_GAIN_SHARE = 2 * MIN_GAIN_SHARE
"""Its seed must also add this share to the model's gain."""
CURVATURE_PENALTY = 20
"""The prior precision of the squares that accompany a strong product. They have no evidence yet, so it is high."""


class ForwardSelection:
    """Generates the candidates of each round, and keeps what the rounds learn about the features."""

    def __init__(self, basis: Basis, bins: np.ndarray) -> None:
        self.basis = basis
        self.bins = bins
        self.ridge_designs = make_ridge_designs(basis, bins)
        # For each feature, the highest evidence for a main effect in any round.
        self.main_evidence = np.full(len(bins), -np.inf)
        self.screening = ScreeningResult()

    def screen(self, model: AdditiveModel, pair_count: int, function_budget: int) -> None:
        """Screen the residuals of `model` for interactions, which the later rounds then fit."""
        gradient = model.derivatives[0]
        self.screening = screen_interactions(
            self.basis, self.bins, model.y > 0, gradient, self.main_evidence, pair_count, function_budget
        )

    def rank_features(self, terms: Sequence[Term]) -> np.ndarray:
        """Rank the features of the highest prior that have a main effect, or are in a term other than a ridge."""
        evidence = self.main_evidence.copy()
        in_terms = [feature for term in terms if term.kind is not TermKind.RIDGE for feature in term.features]
        evidence[in_terms] = np.maximum(evidence[in_terms], 0) + MIN_STRONG_GAIN
        ranked = np.argsort(-evidence, kind="stable")
        is_promising = self.basis.has_highest_prior & (evidence > 0)
        return ranked[is_promising[ranked]]

    def run_round(self, model: AdditiveModel, histograms: np.ndarray) -> AdditiveModel:
        """Extend `model` by one round's candidates, or return it if none enters. `histograms` sum its derivatives."""
        candidates = self._fit_additive_candidates(histograms)
        best_additive_evidence = max((candidate.evidence for candidate in candidates), default=0)
        candidates += self._fit_interaction_candidates(model, best_additive_evidence)
        evaluate = cache(lambda term: term.evaluate(self.bins))
        orders = _list_entry_orders(candidates, model.gain)
        extended_models = [self._add_candidates(model, order, evaluate) for order in orders]
        best = min(extended_models, key=lambda extended: extended.description_length, default=model)
        for index in range(len(model.selected), len(best.selected)):
            best = self._refine_surface(best, index)
        return best

    def _add_candidates(
        self, model: AdditiveModel, candidates: Sequence[Candidate], evaluate: Callable[[Term], np.ndarray]
    ) -> AdditiveModel:
        """Try each of `candidates` in turn, and refit the model if any entered."""
        extended = model
        for candidate in candidates:
            if candidate.evidence * candidate.design_effect < MIN_GAIN_SHARE * extended.gain:
                continue
            previous = extended
            extended = previous.try_candidate(candidate, evaluate(candidate.term))
            if extended is not previous and candidate.gain > MIN_STRONG_GAIN:
                extended = self._refine_last_term(extended)
        return model if extended is model else extended.refit()

    def _fit_additive_candidates(self, histograms: np.ndarray) -> list[Candidate]:
        """Fit the main effects, step functions and ridge regressions, and update `main_evidence`."""
        basis = self.basis
        families = fit_main_effects(basis, histograms)
        self.main_evidence = np.maximum(self.main_evidence, np.max([family.evidence for family in families], axis=0))
        candidates = select_candidates(families, basis.design_effect, MAX_MAIN_EFFECTS, MIN_MAIN_EVIDENCE)
        for candidate in candidates[:MAX_STEP_FUNCTIONS]:
            [feature] = candidate.term.features
            if basis.is_ordered[feature] and basis.is_multivalued[feature]:
                candidates.append(fit_step_function(basis, histograms, feature))
        for design in self.ridge_designs:
            if ridge := design.fit(basis, histograms):
                candidates.append(ridge)
        return candidates

    def _fit_interaction_candidates(self, model: AdditiveModel, best_additive_evidence: float) -> list[Candidate]:
        """Fit the products, surfaces, box, triple and modifiers of the leading and the screened features."""
        pairs = self._list_pairs()
        if not pairs:
            return []
        distinct_pairs = np.unique(np.sort(pairs, axis=1), axis=0)
        grids = PairGrids.from_derivatives(self.basis, self.bins, model.derivatives, distinct_pairs)
        candidates = select_candidates(fit_pair_products(grids), grids.design_effect, MAX_PRODUCTS)
        candidates += select_candidates([fit_pair_surfaces(grids)], grids.design_effect, MAX_SURFACES)
        best_evidence = max([best_additive_evidence, *(candidate.evidence for candidate in candidates)])
        min_box_evidence = max(MIN_BOX_EVIDENCE_SHARE * best_evidence, MIN_BOX_GAIN_SHARE * model.gain)
        candidates += fit_boxes(grids, self.bins, model.derivatives, min_box_evidence)
        if triple := self.screening.triple:
            candidates.append(fit_term_scale(triple.term, self.basis, self.bins, model.derivatives, triple.search_cost))
        for parent in _find_strong_interactions(model):
            candidates += fit_modifiers(parent, self.basis, self.bins, model.derivatives, grids.features)
        return candidates

    def _list_pairs(self) -> list[Sequence[int]]:
        """List the pairs of the leading features, and the screened pairs. A pair may be in both."""
        leading = np.argsort(-self.main_evidence, kind="stable")[:LEADING_FEATURE_COUNT]
        leading = leading[self.main_evidence[leading] > MIN_LEADING_EVIDENCE]
        return [*combinations(leading, 2), *self.screening.pairs]

    def _refine_last_term(self, model: AdditiveModel) -> AdditiveModel:
        """Add detail to the strong term that has just entered."""
        term = model.selected[-1].term
        features = np.array(term.features)
        is_pair_product = term.kind is TermKind.PRODUCT and len(features) == 2
        if not (is_pair_product and self.basis.is_ordered[features].all()):
            return self._refine_surface(model, len(model.selected) - 1)
        # A changed correlation also curves the log odds along both features, though neither shows it alone.
        squares = self.basis.standardize(self.basis.linear[features] ** 2, features)
        curvature = Term.from_sum(TermKind.MAIN, zip(features, squares, strict=True))
        return model.append_term(SelectedTerm(curvature, curvature.evaluate(self.bins), CURVATURE_PENALTY, cost=0))

    def _refine_surface(self, model: AdditiveModel, index: int) -> AdditiveModel:
        """Refit the term at `index` on a fine grid if it is a strong surface, whose peaks the first step flattens."""
        term = model.selected[index].term
        if term.kind is not TermKind.SURFACE or model.estimate_term_gain(index) < MIN_STRONG_GAIN:
            return model
        gradient, hessian = model.derivatives
        derivatives_without_term = np.array([gradient + hessian * model.compute_contribution(index), hessian])
        refined = fit_fine_surface(self.basis, self.bins, derivatives_without_term, np.array(term.features))
        return model.try_replacement(index, SelectedTerm.from_candidate(refined, refined.term.evaluate(self.bins)))


def _find_strong_interactions(model: AdditiveModel) -> list[Term]:
    """Find the strongest products and surfaces in `model`, by ascending gain, if they support a modifier."""
    gains = {
        index: model.estimate_term_gain(index)
        for index, selected in enumerate(model.selected)
        if selected.term.kind in (TermKind.PRODUCT, TermKind.SURFACE)
    }
    strongest = sorted(gains, key=gains.__getitem__)[-MAX_MODIFIED_TERMS:]
    return [model.selected[index].term for index in strongest if gains[index] > MIN_STRONG_GAIN]


def _list_entry_orders(candidates: Sequence[Candidate], model_gain: float) -> list[list[Candidate]]:
    """List the orders in which to try the candidates.

    A flexible term has more evidence than any one simple term, even where a few simple terms fit better.
    """
    ranked = sorted((found for found in candidates if found.evidence > 0), key=lambda found: -found.evidence)
    if not ranked:
        return []
    if model_gain + ranked[0].gain >= MAX_REORDERING_GAIN:
        return [_drop_redundant_flexible_terms(ranked)]
    simple_first = sorted(ranked, key=lambda found: found.term.kind not in (TermKind.MAIN, TermKind.PRODUCT))
    return [ranked] if simple_first[0] is ranked[0] else [ranked, simple_first]


def _drop_redundant_flexible_terms(ranked: Sequence[Candidate]) -> list[Candidate]:
    """Drop the ridge regressions and surfaces that are no better than the main effects of their features."""
    main_evidence: dict[int, float] = {}
    for candidate in ranked:
        if candidate.term.kind is TermKind.MAIN:
            main_evidence.setdefault(candidate.term.features[0], candidate.evidence)

    def get_min_evidence(term: Term) -> float:
        """Return the evidence that a candidate for `term` must exceed."""
        if term.kind is TermKind.RIDGE:
            return MIN_RIDGE_EVIDENCE_RATIO * max(main_evidence.values(), default=0)
        if term.kind is TermKind.SURFACE:
            return sum(main_evidence.get(feature, 0) for feature in term.features)
        return 0

    return [candidate for candidate in ranked if candidate.evidence > get_min_evidence(candidate.term)]
