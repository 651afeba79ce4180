"""Fits ridge regressions on many features, for an effect that is too weak in each of them to be found alone."""

import math
from dataclasses import dataclass

import numpy as np

from dbt_holdout.estimators.basis import MIN_INDICATOR_SHARE, Basis, FunctionTables
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.estimators.effects import fit_random_effects
from dbt_holdout.estimators.terms import ENTRY_COST, Candidate, Term, TermKind

PRIOR_VARIANCES = np.geomspace(1e-5, 1, 16, dtype=np.float32)
"""Smaller than those for a single feature, because hundreds of coefficients add up."""
SEARCH_COST = 1.5
"""The nats for choosing among the designs and the prior variances."""
MAX_DECORRELATED_COLUMNS = 400
"""More columns are taken as uncorrelated, since their eigendecomposition would take longer than the rest of the fit."""
COVARIANCE_ROW_COUNT = 8_000
"""Enough rows to estimate the columns' covariance."""
MAX_COEFFICIENTS = 500
"""The term keeps only this many of the largest coefficients, which bounds the time to score a row."""


@dataclass(frozen=True)
class RidgeDesign:
    """The columns of one ridge regression, with the eigendecomposition of their covariance."""

    functions: FunctionTables
    variances: np.ndarray
    axes: np.ndarray | None
    """The principal axes, along which `variances` lie, or None if the columns are taken as uncorrelated."""

    @classmethod
    def from_functions(cls, functions: FunctionTables, bins: np.ndarray) -> RidgeDesign:
        """Decompose the covariance of the standardised `functions`, on evenly spaced rows."""
        if len(functions) > MAX_DECORRELATED_COLUMNS:
            return cls(functions, np.ones(len(functions)), None)
        stride = math.ceil(bins.shape[1] / COVARIANCE_ROW_COUNT)
        columns = functions.evaluate(bins[:, ::stride])
        covariance = (columns @ columns.T).astype(float) / columns.shape[1]
        variances, axes = np.linalg.eigh(covariance)
        return cls(functions, variances, axes)

    def fit(self, basis: Basis, histograms: np.ndarray) -> Candidate | None:
        """Fit the regression to the derivatives' `histograms`, or return None if its gain is below its cost."""
        features = self.functions.features
        design_effect = basis.design_effect[features].mean()
        gradient = (self.functions.tables * histograms[0, features]).sum(axis=1) / design_effect
        if self.axes is not None:
            gradient = gradient @ self.axes
        hessian = self.variances * histograms[1, 0].sum() / design_effect
        effects = fit_random_effects(gradient[None], hessian[None], PRIOR_VARIANCES)
        if effects.evidence[0] <= ENTRY_COST + SEARCH_COST:
            return None
        coefficients = effects.estimate[0]
        if self.axes is not None:
            coefficients = (self.axes @ coefficients).astype(np.float32)
        largest = np.argsort(-np.abs(coefficients), kind="stable")[:MAX_COEFFICIENTS]
        tables = self.functions.tables[largest] * coefficients[largest, None]
        term = Term.from_sum(TermKind.RIDGE, zip(features[largest], tables, strict=True))
        return Candidate.from_effects(term, effects, 0, SEARCH_COST, design_effect)


def make_ridge_designs(basis: Basis, bins: np.ndarray) -> list[RidgeDesign]:
    """Make the designs for shifts in numbers and nulls, for those with shifts in levels, and for changes in spread."""
    features = np.flatnonzero(basis.has_highest_prior)
    lines = _select_nonzero_tables(basis.linear, features)
    shifts = lines.concatenate(_make_missing_indicators(basis, features))
    levels = basis.make_frequent_level_indicators(features)
    designs = [shifts]
    if len(levels):
        designs.append(shifts.concatenate(levels))
    designs.append(_select_nonzero_tables(basis.quadratic, features))
    return [RidgeDesign.from_functions(functions, bins) for functions in designs if len(functions) > 1]


def _select_nonzero_tables(tables: np.ndarray, features: np.ndarray) -> FunctionTables:
    """Select the tables of those `features` for which they are not all 0."""
    selected = features[tables.any(axis=1)[features]]
    return FunctionTables(selected, tables[selected])


def _make_missing_indicators(basis: Basis, features: np.ndarray) -> FunctionTables:
    """Make a standardised indicator of missing values for those `features` that are often missing and often present."""
    missing_shares = basis.counts[features, 0] / basis.total_weight
    is_mixed = np.minimum(missing_shares, 1 - missing_shares) > MIN_INDICATOR_SHARE
    shares = missing_shares[is_mixed, None]
    is_missing_bin = np.arange(BIN_COUNT) == 0
    indicators = (is_missing_bin - shares) / np.sqrt(shares * (1 - shares))
    return FunctionTables(features[is_mixed], indicators.astype(np.float32))
