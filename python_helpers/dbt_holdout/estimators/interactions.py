"""Fits candidate functions of two or more features. Each family has a cost, in nats, for the breadth of its search."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.binning import compute_histograms
from dbt_holdout.estimators.box_search import compute_pair_grids
from dbt_holdout.estimators.effects import center_hessian, fit_random_effects, fit_single_effects
from dbt_holdout.estimators.main_effects import fit_main_effects
from dbt_holdout.estimators.surfaces import fit_coarse_surfaces, is_smooth, make_axis_functions, make_surface_term
from dbt_holdout.estimators.terms import Candidate, Factor, Family, Term, TermKind, select_candidates

# These costs are minus the log of each form's prior probability, relative to that of a product of two lines.
QUADRATIC_FACTOR_COST = 1.5
SLOPE_PER_LEVEL_COST = 1
SLOPE_PER_ORDERED_BIN_COST = 3
SURFACE_COST = 1.5
MAX_MODIFIERS = 2
"""The most candidates that extend one fitted interaction by a further feature."""
MIN_MODIFIER_EVIDENCE = 5
"""Stricter than for other candidates, because a modifier also absorbs errors in the shape of its interaction."""


@dataclass(frozen=True)
class PairGrids:
    """The sums of the derivatives over the coarse bins of several pairs of features.

    Attributes
    ----------
    basis
        The basis of all features.
    pairs : array of shape (pair_count, 2)
        The features' indices.
    design_effect
        For each pair, the larger of its features' design effects.
    sums : array of shape (2, pair_count, COARSE_BIN_COUNT, COARSE_BIN_COUNT)
        The sums of the gradients and of the Hessians, divided by `design_effect`.
    """

    basis: Basis
    pairs: np.ndarray
    design_effect: np.ndarray
    sums: np.ndarray

    @classmethod
    def from_derivatives(cls, basis: Basis, bins: np.ndarray, derivatives: np.ndarray, pairs: np.ndarray) -> PairGrids:
        """Sum the rows' `derivatives` for each of `pairs`."""
        coarse_bins = {feature: basis.coarse_maps[feature].take(bins[feature]) for feature in np.unique(pairs)}
        design_effect = basis.design_effect[pairs].max(axis=1)
        sums = compute_pair_grids(coarse_bins, derivatives, pairs)
        return cls(basis, pairs, design_effect, sums / design_effect[:, None, None].astype(np.float32))

    @property
    def features(self) -> np.ndarray:
        """The distinct features of all pairs, in ascending order."""
        return np.unique(self.pairs)

    @property
    def cost(self) -> np.ndarray:
        """The cost of choosing each pair, in either order."""
        return self.basis.cost[self.pairs].sum(axis=1) - np.log(2)

    def transpose(self) -> PairGrids:
        """Return the grids with the two features of each pair exchanged."""
        return replace(self, pairs=self.pairs[:, ::-1], sums=self.sums.transpose(0, 1, 3, 2))


def fit_pair_products(grids: PairGrids) -> list[Family]:
    """Fit the products of a line or a parabola in each feature, and a slope in either for each bin of the other."""
    return [*_fit_polynomial_products(grids), _fit_varying_slopes(grids), _fit_varying_slopes(grids.transpose())]


def _fit_polynomial_products(grids: PairGrids) -> list[Family]:
    """Fit the four products of a line or a parabola in each feature."""
    basis = grids.basis
    gradient, hessian = grids.sums
    first, second = grids.pairs.T
    left = basis.coarse_polynomials[first]
    right = basis.coarse_polynomials[second].transpose(0, 2, 1)
    total_hessian = hessian.sum(axis=(1, 2))[:, None, None]
    term_gradients = left @ gradient @ right
    term_hessians = center_hessian(left**2 @ hessian @ right**2, left @ hessian @ right, total_hessian)
    polynomials = (basis.linear, basis.quadratic)
    pair_cost = grids.cost

    def fit_family(first_form: int, second_form: int) -> Family:
        """Fit the product of two forms, each 0 for a line or 1 for a parabola."""
        cell = (slice(None), first_form, second_form)
        effects = fit_single_effects(term_gradients[cell], term_hessians[cell])

        def make_term(index: int) -> Term:
            """Make the fitted product for one pair."""
            first_table = polynomials[first_form][first[index]] * effects.estimate[index]
            second_table = polynomials[second_form][second[index]]
            return Term.from_product(TermKind.PRODUCT, [(first[index], first_table), (second[index], second_table)])

        return Family(effects, pair_cost + QUADRATIC_FACTOR_COST * (first_form + second_form), make_term)

    return [fit_family(*forms) for forms in product(range(len(polynomials)), repeat=2)]


def _fit_varying_slopes(grids: PairGrids) -> Family:
    """Fit a slope in each pair's second feature for each coarse bin of its first."""
    basis = grids.basis
    gradient, hessian = grids.sums
    first, second = grids.pairs.T
    lines = basis.coarse_polynomials[second, 0][:, :, None]
    effects = fit_random_effects((gradient @ lines)[..., 0], (hessian @ lines**2)[..., 0])

    def make_term(index: int) -> Term:
        """Make the fitted product for one pair."""
        slopes = effects.estimate[index][basis.coarse_maps[first[index]]]
        line = basis.linear[second[index]]
        return Term.from_product(TermKind.PRODUCT, [(first[index], slopes), (second[index], line)])

    form_cost = np.where(basis.is_ordered[first], SLOPE_PER_ORDERED_BIN_COST, SLOPE_PER_LEVEL_COST)
    return Family(effects, grids.cost + form_cost, make_term)


def fit_pair_surfaces(grids: PairGrids) -> Family:
    """Fit an arbitrary function of each pair's coarse bins."""
    basis = grids.basis
    features, feature_indices = np.unique(grids.pairs.ravel(), return_inverse=True)
    feature_functions = make_axis_functions(basis.coarse_counts[features], is_smooth(basis)[features])
    functions = feature_functions[feature_indices.reshape(-1, 2)]
    effects = fit_coarse_surfaces(functions[:, 0], functions[:, 1], *grids.sums)

    def make_term(index: int) -> Term:
        """Make the fitted surface for one pair."""
        pair = grids.pairs[index]
        return make_surface_term(pair, basis.coarse_maps[pair], functions[index], effects.estimate[index])

    return Family(effects, grids.cost + SURFACE_COST, make_term)


def fit_term_scale(
    term: Term, basis: Basis, bins: np.ndarray, derivatives: np.ndarray, search_cost: float
) -> Candidate:
    """Fit a multiplier for a given `term`."""
    design_effect = basis.design_effect[term.features].max()
    values = term.evaluate(bins)
    gradient, hessian = derivatives / np.float32(design_effect)
    term_hessian = center_hessian(values**2 @ hessian, values @ hessian, hessian.sum())
    effects = fit_single_effects(values[None] @ gradient, term_hessian)
    return Candidate.from_effects(term.scale(effects.estimate[0]), effects, 0, search_cost, design_effect)


def fit_modifiers(
    parent: Term, basis: Basis, bins: np.ndarray, derivatives: np.ndarray, features: np.ndarray
) -> list[Candidate]:
    """Fit products of the fitted interaction `parent` with a main effect of one of `features`."""
    parent_values = parent.evaluate(bins)
    design_effect = np.maximum(basis.design_effect[features], basis.design_effect[parent.features].max())
    modifier_basis = replace(basis.take(features), design_effect=design_effect)
    histograms = compute_histograms(bins[features], derivatives * np.array([parent_values, parent_values**2]))
    families = fit_main_effects(modifier_basis, histograms)
    candidates = []
    for candidate in select_candidates(families, design_effect, MAX_MODIFIERS, MIN_MODIFIER_EVIDENCE):
        [factor] = candidate.term.factors
        modifier = Factor((int(features[factor.features[0]]),), factor.table)
        candidates.append(replace(candidate, term=parent.multiply(modifier)))
    return candidates
