"""Screens all pairs and triples of features for an interaction, by matrix products weighted with the gradient.

If there are too many features, those with the strongest main effects are kept, whatever their position.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from dbt_holdout.estimators.basis import Basis, FunctionTables
from dbt_holdout.estimators.binning import EPSILON
from dbt_holdout.estimators.terms import Term, TermKind

MAX_FUNCTIONS_PER_FEATURE = 5
"""Rings, stripes and checkerboards change no correlation, but they do change products of cosines."""
MAX_PAIR_FEATURES = 3_000
"""The time and memory to screen pairs grow with its square."""
MAX_LOW_PRIOR_FEATURES = 32
"""Features with a lower prior probability must not displace the others."""
MAX_TRIPLE_FEATURES = 56
"""The time to screen triples grows with its cube."""
PAIR_MULTIPLICATIONS = 2e9
"""The rows are subsampled until the screen of pairs takes about this many multiplications."""
TRIPLE_MULTIPLICATIONS = 1e8
"""The same for triples, which matter less often."""
MIN_ROWS = 4_000
"""Fewer rows would miss interactions that the fit could use."""
MAX_ROWS = 16_000
"""More rows would find only interactions too weak to change the AUC."""
MAX_FOURTH_MOMENT = 30
"""A function with a larger fourth moment, such as a rare indicator, has heavy-tailed products and is discounted."""
TRIPLE_SIZE = 3
TRIPLE_COST = 1
"""Minus the log of the prior probability of an interaction of three features."""
MIN_TRIPLE_GAIN_SHARE = 0.5
"""The share of its cost that a triple must gain on the subsampled rows to be tried on all rows."""


@dataclass(frozen=True)
class ScreenedTriple:
    """A product of three features that stands out."""

    term: Term
    search_cost: float
    """The nats for having chosen it among all triples."""


@dataclass(frozen=True)
class ScreeningResult:
    """The interactions that are worth fitting."""

    pairs: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    """The most promising first."""
    triple: ScreenedTriple | None = None


def screen_interactions(
    basis: Basis,
    bins: np.ndarray,
    y: np.ndarray,
    gradient: np.ndarray,
    main_evidence: np.ndarray,
    pair_count: int,
    function_budget: int,
) -> ScreeningResult:
    """Find the `pair_count` most promising pairs of features, and a triple if one stands out.

    `main_evidence` is that of each feature's best main effect. The features share about `function_budget` functions.
    """
    features = _select_features(basis, main_evidence)
    if len(features) <= 1:
        return ScreeningResult()
    max_functions = np.clip(function_budget // len(features), 1, MAX_FUNCTIONS_PER_FEATURE)
    function_counts = np.minimum(basis.level_counts[features] - 1, max_functions)
    first_functions = function_counts.cumsum() - function_counts
    function_ranks = np.arange(function_counts.sum()) - first_functions.repeat(function_counts)
    functions = _make_functions(basis, features.repeat(function_counts), function_ranks)
    inflation = _compute_variance_inflation(basis, functions)

    design = _ScreeningDesign.from_subsample(functions, bins, y, gradient, PAIR_MULTIPLICATIONS / len(functions) ** 2)
    z_squared = design.compute_z_squared() / np.maximum.outer(inflation, inflation)
    # Release the matrix before the screen of triples allocates its own.
    del design
    evidence = _compute_pair_evidence(z_squared, first_functions, function_counts)
    feature_costs = basis.cost[features].astype(np.float32)
    evidence -= np.add.outer(feature_costs, feature_costs)
    np.fill_diagonal(evidence, -np.inf)
    pairs = features[_select_best_pairs(evidence, pair_count)]

    feature_evidence = np.maximum(main_evidence[features], evidence.max(axis=1))
    kept = first_functions[np.argsort(-feature_evidence, kind="stable")[:MAX_TRIPLE_FEATURES]]
    return ScreeningResult(pairs, _screen_triples(basis, functions.take(kept), inflation[kept], bins, y, gradient))


def _select_features(basis: Basis, main_evidence: np.ndarray) -> np.ndarray:
    """Select the non-constant features to screen, by descending `main_evidence`."""
    features = np.flatnonzero(basis.level_counts > 1)
    features = features[np.argsort(-main_evidence[features], kind="stable")]
    has_low_prior = ~basis.has_highest_prior[features]
    is_kept = ~has_low_prior | (has_low_prior.cumsum() <= MAX_LOW_PRIOR_FEATURES)
    return features[is_kept][:MAX_PAIR_FEATURES]


def _make_functions(basis: Basis, features: np.ndarray, function_ranks: np.ndarray) -> FunctionTables:
    """Make each feature's function of the given rank: a cosine if it is ordered, and otherwise a level's indicator."""
    frequencies = np.pi * (function_ranks[:, None] + 1)
    cosines = basis.standardize(np.cos(frequencies * basis.ranks[features]), features)
    indicators = basis.make_indicators(features, function_ranks)
    return FunctionTables(features, np.where(basis.is_ordered[features, None], cosines, indicators))


def _compute_variance_inflation(basis: Basis, functions: FunctionTables) -> np.ndarray:
    """Compute the factor by which clustered rows and heavy tails inflate each function's test statistics."""
    fourth_moments = (np.square(functions.tables**2) * basis.counts[functions.features]).sum(
        axis=1
    ) / basis.total_weight
    tail_factors = np.maximum(1, fourth_moments / MAX_FOURTH_MOMENT)
    return (basis.design_effect[functions.features] * tail_factors).astype(np.float32)


def _compute_pair_evidence(
    z_squared: np.ndarray, first_functions: np.ndarray, function_counts: np.ndarray
) -> np.ndarray:
    """Compute each pair's evidence: the best of its first product, its strongest product, and all its products."""
    if len(first_functions) == len(z_squared):
        return z_squared / 2

    def reduce_by_pair(operation: np.ufunc) -> np.ndarray:
        """Reduce each pair's block of `z_squared` to one number."""
        return operation.reduceat(operation.reduceat(z_squared, first_functions), first_functions, axis=1)

    product_counts = np.outer(function_counts, function_counts).astype(np.float32)
    first_product = z_squared[np.ix_(first_functions, first_functions)] / 2
    strongest_product = reduce_by_pair(np.maximum) / 2 - np.log(product_counts)
    variance_ratios = np.maximum(reduce_by_pair(np.add) / product_counts, 1)
    all_products = product_counts * (variance_ratios - 1 - np.log(variance_ratios)) / 2
    return np.maximum.reduce([first_product, strongest_product, all_products])


def _select_best_pairs(evidence: np.ndarray, pair_count: int) -> np.ndarray:
    """Return the row and column of the `pair_count` largest entries of the symmetric matrix `evidence`."""
    # The best pairs can only be among the features whose best pairs lead.
    leading = np.argsort(-evidence.max(axis=1), kind="stable")[: 2 * pair_count]
    pairs = leading[np.transpose(np.triu_indices(len(leading), 1))]
    return pairs[np.argsort(-evidence[*pairs.T], kind="stable")[:pair_count]]


def _screen_triples(
    basis: Basis,
    functions: FunctionTables,
    inflation: np.ndarray,
    bins: np.ndarray,
    y: np.ndarray,
    gradient: np.ndarray,
) -> ScreenedTriple | None:
    """Find the product of three `functions` with the largest gain, or return None if it does not stand out."""
    if len(functions) < TRIPLE_SIZE:
        return None
    design = _ScreeningDesign.from_subsample(functions, bins, y, gradient, TRIPLE_MULTIPLICATIONS / len(functions) ** 3)
    gains = design.compute_triple_gains(inflation)
    triple = functions.take(np.array(np.unravel_index(gains.argmax(), gains.shape)))
    search_cost = float(basis.cost[triple.features].sum() - np.log(math.factorial(TRIPLE_SIZE))) + TRIPLE_COST
    if gains.max() <= MIN_TRIPLE_GAIN_SHARE * search_cost:
        return None
    term = Term.from_product(TermKind.PRODUCT, zip(triple.features, triple.tables, strict=True))
    return ScreenedTriple(term, search_cost)


@dataclass(frozen=True)
class _ScreeningDesign:
    """The functions' values on a subsample of the rows, with those of the first class first."""

    values: np.ndarray
    """Of shape (function_count, row_count)."""
    gradient: np.ndarray
    """Scaled up by each class's rate of subsampling."""
    negative_count: int

    @classmethod
    def from_subsample(
        cls, functions: FunctionTables, bins: np.ndarray, y: np.ndarray, gradient: np.ndarray, row_count: float
    ) -> _ScreeningDesign:
        """Evaluate `functions` on about `row_count` evenly spaced rows, half from each class if it has as many."""
        max_class_count = int(np.clip(row_count, MIN_ROWS, MAX_ROWS)) // 2
        sampled_rows = []
        gradients = []
        for class_rows in (np.flatnonzero(~y), np.flatnonzero(y)):
            sample_size = min(len(class_rows), max_class_count)
            sample = class_rows[np.arange(sample_size) * len(class_rows) // sample_size]
            sampled_rows.append(sample)
            gradients.append(gradient[sample] * np.float32(len(class_rows) / sample_size))
        rows = np.concatenate(sampled_rows)
        sampled_bins = {feature: bins[feature].take(rows).astype(np.intp) for feature in np.unique(functions.features)}
        values = np.empty((len(functions), len(rows)), np.float32)
        for output, table, feature in zip(values, functions.tables, functions.features, strict=True):
            table.take(sampled_bins[feature], out=output, mode="wrap")
        return cls(values, np.concatenate(gradients), len(sampled_rows[0]))

    def compute_z_squared(self) -> np.ndarray:
        """Compute the score test's statistic for each product of two functions."""
        # The gradient has one sign in each class, so two symmetric products replace a general one at half the cost.
        magnitudes = np.abs(self.gradient)
        class_blocks = np.split(self.values * np.sqrt(magnitudes), [self.negative_count], axis=1)
        negative_products, positive_products = (block @ block.T for block in class_blocks)
        correlations = (positive_products + negative_products) / (magnitudes.sum() + EPSILON)
        scores = np.subtract(positive_products, negative_products, out=positive_products)
        return scores**2 / ((1 + correlations**2) * (magnitudes @ magnitudes + EPSILON))

    def compute_triple_gains(self, inflation: np.ndarray) -> np.ndarray:
        """Compute the gain of each product of three distinct functions. Other orders of the three get 0."""
        function_count = len(self.values)
        scores = np.zeros((function_count,) * TRIPLE_SIZE, np.float32)
        for first, weighted in enumerate(self.values[:-2] * self.gradient):
            later = self.values[first + 1 :]
            scores[first, first + 1 :, first + 1 :] = later * weighted @ later.T
        is_distinct = np.tri(function_count, k=-1, dtype=np.float32)
        triple_inflation = np.maximum.outer(inflation, np.maximum.outer(inflation, inflation))
        return scores**2 * is_distinct / triple_inflation / (2 * self.gradient @ self.gradient + EPSILON)
