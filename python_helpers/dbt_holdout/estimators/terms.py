"""The GAM's terms, which are sums of products of lookup tables, and the candidates for selection."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.estimators.effects import Effects

ENTRY_COST = 1.8
"""The nats that every term costs, which keeps about 19 in 20 models of pure noise empty."""


@dataclass(frozen=True)
class Factor:
    """A lookup table over the bins of one feature, or of two."""

    features: tuple[int, ...]
    table: np.ndarray

    def evaluate(self, bins: np.ndarray) -> np.ndarray:
        """Look up each row's value."""
        indices = bins[self.features[0]]
        if len(self.features) > 1:
            indices = indices.astype(np.intp) * BIN_COUNT + bins[self.features[1]]
        # The indices are always in range, and "wrap" is faster than checking them.
        return self.table.astype(np.float32, copy=False).take(indices, mode="wrap")


class TermKind(StrEnum):
    """The functional form of a term."""

    MAIN = "main effect"
    PRODUCT = "product"
    BOX = "box"
    SURFACE = "surface"
    RIDGE = "ridge regression"


@dataclass(frozen=True, eq=False)
class Term:
    """One additive part of the log odds: a sum of products of factors."""

    kind: TermKind
    products: tuple[tuple[Factor, ...], ...]

    @classmethod
    def from_product(cls, kind: TermKind, tables: Iterable[tuple[int, np.ndarray]]) -> Term:
        """Make the product of `tables`, each given with its feature."""
        factors = tuple(Factor((int(feature),), table) for feature, table in tables)
        return cls(kind, (factors,))

    @classmethod
    def from_sum(cls, kind: TermKind, tables: Iterable[tuple[int, np.ndarray]]) -> Term:
        """Make the sum of `tables`, each given with its feature. Those of one feature are merged into one lookup."""
        merged: dict[int, np.ndarray] = {}
        for feature, table in tables:
            merged[int(feature)] = merged.get(int(feature), 0) + table
        factors = [Factor((feature,), table) for feature, table in merged.items()]
        return cls(kind, tuple((factor,) for factor in factors))

    @property
    def factors(self) -> list[Factor]:
        """The factors of all products."""
        return [factor for product in self.products for factor in product]

    @property
    def features(self) -> list[int]:
        """The distinct features that the term depends on, in the order of its factors."""
        return list(dict.fromkeys(feature for factor in self.factors for feature in factor.features))

    @property
    def is_interaction(self) -> bool:
        """Whether the term is not a sum of functions of single features."""
        return self.kind not in (TermKind.MAIN, TermKind.RIDGE)

    def scale(self, multiplier: float) -> Term:
        """Return the term times `multiplier`."""
        products = []
        for first, *others in self.products:
            scaled = replace(first, table=first.table * np.float32(multiplier))
            products.append((scaled, *others))
        return Term(self.kind, tuple(products))

    def multiply(self, factor: Factor) -> Term:
        """Return the term times one more `factor`."""
        return Term(TermKind.PRODUCT, tuple((*product, factor) for product in self.products))

    def evaluate(self, bins: np.ndarray) -> np.ndarray:
        """Compute the term's value for each row."""
        total = np.zeros(bins.shape[1], np.float32)
        for first, *others in self.products:
            product = first.evaluate(bins)
            for factor in others:
                product *= factor.evaluate(bins)
            total += product
        return total


@dataclass(frozen=True, eq=False)
class Candidate:
    """A term at its estimated size. Its gain, cost and penalty are scaled to independent observations."""

    term: Term
    gain: float
    cost: float
    """What the gain must exceed: the penalties for the term's degrees of freedom and for the breadth of its search."""
    penalty: float
    """The prior precision of a multiplier of the term."""
    design_effect: float

    @classmethod
    def from_effects(
        cls, term: Term, effects: Effects, index: int, search_cost: float, design_effect: float
    ) -> Candidate:
        """Make the candidate for the fit at `index` in `effects`."""
        return cls(
            term,
            gain=float(effects.gain[index]),
            cost=float(ENTRY_COST + search_cost + effects.complexity[index]),
            penalty=float(effects.penalty[index]),
            design_effect=float(design_effect),
        )

    @property
    def evidence(self) -> float:
        """The amount by which the gain exceeds the cost."""
        return self.gain - self.cost


@dataclass(frozen=True)
class Family:
    """One functional form, fitted to each of many features or pairs."""

    effects: Effects
    search_cost: np.ndarray
    make_term: Callable[[int], Term]
    """Makes the fitted term for one feature or pair. Most are never needed."""

    @property
    def evidence(self) -> np.ndarray:
        """For each feature or pair, the amount by which the gain exceeds all costs."""
        return self.effects.evidence - self.search_cost - ENTRY_COST


def select_candidates(
    families: Sequence[Family], design_effect: np.ndarray, limit: int, min_evidence: float = 0
) -> list[Candidate]:
    """Select the best family's term for each of up to `limit` features or pairs, by descending evidence."""
    evidence = np.array([family.evidence for family in families])
    best_evidence = evidence.max(axis=0)
    candidate_count = min(limit, np.count_nonzero(best_evidence > min_evidence))
    candidates = []
    for index in np.argsort(-best_evidence, kind="stable")[:candidate_count]:
        family = families[int(evidence[:, index].argmax())]
        term = family.make_term(index)
        search_cost = family.search_cost[index]
        candidates.append(Candidate.from_effects(term, family.effects, index, search_cost, design_effect[index]))
    return candidates
