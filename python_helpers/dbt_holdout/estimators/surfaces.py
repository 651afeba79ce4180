"""Fits arbitrary functions of two features: a cosine series along an ordered one, and an effect per level otherwise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from dbt_holdout.estimators.basis import Basis
from dbt_holdout.estimators.binning import EPSILON, compute_histograms, compute_mid_ranks, merge_bins
from dbt_holdout.estimators.effects import Effects, fit_random_effects
from dbt_holdout.estimators.terms import Candidate, Factor, Term, TermKind

PRIOR_VARIANCES = np.array([0.0005, 0.003, 0.015, 0.08, 0.4], np.float32)
"""The grid from which the prior variance of a surface's coefficients is chosen."""
MIN_SMOOTH_LEVELS = 9
"""With fewer levels, each gets a separate effect."""
COSINE_AMPLITUDE = 1.4
"""About the square root of 2, which gives a cosine unit variance."""
HALF_AMPLITUDE_FREQUENCY = 6
"""The amplitude falls with the frequency, to half at this one, so that the prior favours smooth surfaces."""
FINE_BIN_COUNT = 64
"""The bins per feature in the grid on which a strong surface is refitted."""
FINE_SEARCH_COST = 18
"""The nats for learning a prior variance for each frequency."""
TAIL_EMPHASIS = 0.35
"""A row's mass grows as exp(this * z ** 2), because bins of equal share would merge each tail into one."""
MAX_TAIL_SQUARED_SCORE = 7
"""Caps z ** 2 in that mass, so that a few outliers do not take most of the bins."""
PRIOR_UPDATE_COUNT = 2
"""Further updates of the prior variances hardly change the surface."""
FREQUENCY_BANDWIDTH = 2
"""A coefficient's prior variance is pooled over neighbouring frequencies, with weights that decay on this scale."""
MIN_INITIAL_VARIANCE = 1e-6
"""Keeps the first solve from fixing every coefficient at 0."""
MIN_EFFECTIVE_COUNT = 1e-6
"""Guards the division by the number of coefficients that the rows determine."""
MAX_SOLVER_STEPS = 10
"""Preconditioned conjugate gradients are accurate enough after this many iterations."""


def is_smooth(basis: Basis) -> np.ndarray:
    """Return which features are modelled by cosines."""
    return basis.is_ordered & (basis.level_counts >= MIN_SMOOTH_LEVELS)


def make_axis_functions(mass: np.ndarray, uses_cosines: np.ndarray) -> np.ndarray:
    """Make each feature's cosines, or its indicator for each bin, with the axes (feature, bin, function).

    The missing values always have an indicator. `mass` has the shape (feature_count, bin_count).
    """
    feature_count, bin_count = mass.shape
    frequencies = np.arange(bin_count // 2 - 1)
    ranks = compute_mid_ranks(mass[:, 1:])
    cosines = np.cos(np.pi * ranks[uses_cosines, :, None] * frequencies)
    damping = 1 + frequencies / HALF_AMPLITUDE_FREQUENCY
    functions = np.tile(np.eye(bin_count, dtype=np.float32), (feature_count, 1, 1))
    functions[uses_cosines, 1:] = 0
    functions[uses_cosines, 1:, 1 : 1 + len(frequencies)] = cosines * COSINE_AMPLITUDE / damping
    return functions


def fit_coarse_surfaces(
    first_functions: np.ndarray, second_functions: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> Effects:
    """Fit each pair's products of axis functions to its sums by cell, as if the products were orthogonal."""
    pair_count = len(first_functions)
    left = first_functions.transpose(0, 2, 1)
    term_gradients = (left @ gradient @ second_functions).reshape(pair_count, -1)
    term_hessians = (left**2 @ hessian @ second_functions**2).reshape(pair_count, -1)
    return fit_random_effects(term_gradients, term_hessians, PRIOR_VARIANCES)


def make_surface_term(pair: np.ndarray, bin_maps: np.ndarray, functions: np.ndarray, estimate: np.ndarray) -> Term:
    """Make the term for a surface's coefficients. `bin_maps` maps both features' bins to those of their `functions`."""
    coefficients = estimate.reshape(functions.shape[1:])
    heights = (functions[0] @ coefficients @ functions[1].T).astype(np.float32)
    table = heights[bin_maps[0]].take(bin_maps[1], axis=1)
    factor = Factor(tuple(pair.tolist()), table)
    return Term(TermKind.SURFACE, ((factor,),))


def fit_fine_surface(basis: Basis, bins: np.ndarray, derivatives: np.ndarray, pair: np.ndarray) -> Candidate:
    """Fit one pair's functions jointly on a fine grid, with a prior that learns which frequencies matter."""
    pair_basis = basis.take(pair)
    mass = pair_basis.counts * np.exp(TAIL_EMPHASIS * np.minimum(pair_basis.linear**2, MAX_TAIL_SQUARED_SCORE))
    bin_maps = merge_bins(mass, pair_basis.is_ordered, FINE_BIN_COUNT)
    merged_mass = np.array([np.bincount(bin_maps[axis], mass[axis], FINE_BIN_COUNT) for axis in range(len(pair))])
    uses_cosines = is_smooth(pair_basis)
    functions = make_axis_functions(merged_mass, uses_cosines)

    design_effect = pair_basis.design_effect.max()
    cells = (bin_maps[0].astype(np.intp) * FINE_BIN_COUNT).take(bins[pair[0]]) + bin_maps[1].take(bins[pair[1]])
    sums = compute_histograms([cells], derivatives, FINE_BIN_COUNT**2) / design_effect
    grids = sums.reshape(-1, FINE_BIN_COUNT, FINE_BIN_COUNT)
    effects = _SurfaceSystem(*functions.astype(float), *grids.astype(float)).fit(uses_cosines)
    term = make_surface_term(pair, bin_maps, functions, effects.estimate)
    return Candidate.from_effects(term, effects, 0, FINE_SEARCH_COST, design_effect)


@dataclass(frozen=True)
class _SurfaceSystem:
    """The Newton equations for the matrix of one surface's coefficients."""

    first_functions: np.ndarray
    second_functions: np.ndarray
    cell_gradients: np.ndarray
    cell_hessians: np.ndarray

    @cached_property
    def gradient(self) -> np.ndarray:
        """The gradient with respect to each coefficient."""
        return self.first_functions.T @ self.cell_gradients @ self.second_functions

    @cached_property
    def hessian_diagonal(self) -> np.ndarray:
        """The second derivative with respect to each coefficient."""
        return (self.first_functions**2).T @ self.cell_hessians @ self.second_functions**2

    def fit(self, uses_cosines: np.ndarray) -> Effects:
        """Fit the coefficients and their prior variances in alternation."""
        diagonal = self.hessian_diagonal
        variances = np.full(diagonal.shape, self._estimate_shared_variance())
        estimate = self._solve(variances, np.zeros(diagonal.shape))
        distances = np.abs(np.subtract.outer(np.arange(FINE_BIN_COUNT), np.arange(FINE_BIN_COUNT)))
        # The levels of an axis without cosines all share their prior variances.
        first_kernel, second_kernel = (
            np.exp(-distances / FREQUENCY_BANDWIDTH) if has_cosines else np.ones(distances.shape)
            for has_cosines in uses_cosines
        )
        for _ in range(PRIOR_UPDATE_COUNT):
            # MacKay's update: the squared size of nearby coefficients, over how many of them the rows determine.
            determined_shares = diagonal / (diagonal + 1 / variances)
            squared_sizes, effective_counts = first_kernel @ np.array([estimate**2, determined_shares]) @ second_kernel
            variances = squared_sizes / (effective_counts + MIN_EFFECTIVE_COUNT) + EPSILON
            estimate = self._solve(variances, estimate)
        return Effects(
            gain=np.array([(self.gradient * estimate).sum() / 2]),
            complexity=np.array([np.log1p(variances * diagonal).sum() / 2]),
            estimate=estimate,
            penalty=np.array([(estimate**2 / variances).sum()]),
        )

    def _estimate_shared_variance(self) -> float:
        """Estimate one prior variance for all coefficients, as if their functions were orthogonal."""
        effects = fit_random_effects(
            self.gradient.reshape(1, -1), self.hessian_diagonal.reshape(1, -1), PRIOR_VARIANCES
        )
        variance = np.square(effects.estimate).sum() / max(effects.penalty[0], EPSILON)
        return max(variance, MIN_INITIAL_VARIANCE)

    def _solve(self, variances: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Solve for the coefficients under these prior `variances`, by conjugate gradients from `start`."""

        def multiply_by_hessian(vector: np.ndarray) -> np.ndarray:
            """Multiply flattened coefficients by the penalised Hessian, without forming it."""
            coefficients = vector.reshape(start.shape)
            heights = self.first_functions @ coefficients @ self.second_functions.T
            product = self.first_functions.T @ (self.cell_hessians * heights) @ self.second_functions
            return (product + coefficients / variances).ravel()

        linalg = scipy.sparse.linalg
        inverse_diagonal = (1 / (self.hessian_diagonal + 1 / variances)).ravel()
        hessian = linalg.LinearOperator((start.size, start.size), multiply_by_hessian, dtype=float)
        preconditioner = linalg.LinearOperator(hessian.shape, lambda vector: inverse_diagonal * vector, dtype=float)
        solution, _ = linalg.cg(
            hessian, self.gradient.ravel(), start.ravel(), M=preconditioner, atol=0, maxiter=MAX_SOLVER_STEPS
        )
        return solution.reshape(start.shape)
