"""Families of sets of rows that one column selects, and the test of whether a set's share differs between the sides.

This module has the base class and the families for nulls and words. `bin_sets` and `level_sets` have the others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
lazy from scipy import sparse

from dbt_holdout.core.column import Column
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import Partition
from dbt_holdout.inspection.surprisal import compute_log_likelihood_ratios
from dbt_holdout.preprocessing import text
from dbt_holdout.preprocessing.binning import count_groups_by_index
from dbt_holdout.preprocessing.transforms import Level, Transform, TransformTitle
from dbt_holdout.preprocessing.vectorizers import TermVectorizer

EVIDENCE_DECIMALS = 6
"""Evidence is compared to this many decimals, so that floating-point noise cannot break a tie."""
WIDTH_PENALTY = 1e-4
"""A set and its complement have equal evidence. This penalty for each bin selects the narrower one."""
LEADING_ZEROS_PATTERN = r"^0\d+$"


@dataclass(frozen=True)
class SideShares:
    """The share of each side's rows that are in a set."""

    train_share: float
    test_share: float

    @classmethod
    def from_mask(cls, mask: np.ndarray, is_test: np.ndarray) -> SideShares:
        """Compute the shares of the rows for which `mask` is true."""
        return cls(float(mask[~is_test].mean()), float(mask[is_test].mean()))


@dataclass(frozen=True)
class ScoredRowSet:
    """One set of a family, tested with its own design effect."""

    family: RowSetFamily
    index: int
    surprisal: float
    design_effect: float

    @cached_property
    def mask(self) -> np.ndarray:
        """Whether each row is in the set."""
        return self.family.compute_mask(self.index)

    @cached_property
    def shares(self) -> SideShares:
        """The set's unweighted share of all rows of each side."""
        return SideShares.from_mask(self.mask, self.family.partition.is_test)

    @property
    def size(self) -> float:
        """The absolute difference between the sides' shares."""
        return abs(self.shares.test_share - self.shares.train_share)

    @cached_property
    def change(self) -> Change:
        """The set and its shares, in a form that is safe to show."""
        return self.family.make_change(self)


class RowSetFamily:
    """Several sets of rows that one column selects, such as all its ranges.

    Attributes
    ----------
    is_eligible
        Whether each row takes part in the tests. For most families, these are the rows that are not null.
    totals
        Each side's weighted count of eligible rows.
    counts
        The weighted row counts, indexed by side and then by set.
    search_cost
        The logarithm of the number of independent sets that each set is selected from.
    min_design_effect
        A set whose evidence is insufficient even with this design effect is not worth a pass over the rows.
    variance_factor
        The factor by which the variance of the counts exceeds the binomial variance.
    widths
        The number of bins in each set.
    priority
        See `Transform.priority`.
    is_derived
        Whether the sets come from something other than the column's own values, ranges and nulls.
    """

    counts: np.ndarray
    search_cost: np.ndarray | float = 0.0
    min_design_effect: float = 1
    variance_factor: float = 1
    widths: np.ndarray | int = 1
    priority: float = Level.priority
    is_derived: bool = False

    def __init__(self, column: Column, partition: Partition, is_eligible: np.ndarray, totals: np.ndarray) -> None:
        self.column = column
        self.partition = partition
        self.is_eligible = is_eligible
        self.totals = totals

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row is in the set at `index`."""
        raise NotImplementedError

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe one of the family's sets as a change."""
        raise NotImplementedError

    @cached_property
    def evidence(self) -> np.ndarray:
        """Each set's surprisal before the search cost, if the rows were independent."""
        return compute_log_likelihood_ratios(self.counts, self.totals) / self.variance_factor

    @property
    def share_gaps(self) -> np.ndarray:
        """The absolute difference between the sides' shares of eligible rows, for each set."""
        return np.ptp(self.counts / self.totals[:, None], axis=0)

    def find_significant_sets(self, min_surprisal: float, is_allowed: np.ndarray | bool = True) -> list[ScoredRowSet]:
        """Test up to two of the allowed sets, and return those that reach `min_surprisal`.

        One has the most evidence. The other has the most for its size, in case a few large groups produced the first.
        """
        max_surprisals = self.evidence / self.min_design_effect - self.search_cost
        candidates = np.flatnonzero(is_allowed & (max_surprisals >= min_surprisal))
        if not len(candidates):
            return []
        net_evidence = self.evidence.round(EVIDENCE_DECIMALS) - WIDTH_PENALTY * self.widths - self.search_cost
        row_counts = self.counts[:, candidates].sum(axis=0)
        relative_evidence = self.evidence[candidates] / np.sqrt(row_counts)
        indices = candidates[[net_evidence[candidates].argmax(), relative_evidence.argmax()]]
        row_sets = [self._score_set(index) for index in dict.fromkeys(indices)]
        return [row_set for row_set in row_sets if row_set.surprisal >= min_surprisal]

    def _score_set(self, index: int) -> ScoredRowSet:
        """Test the set at `index` with its own design effect."""
        design_effect = self.partition.compute_mean_design_effect(self.compute_mask(index), self.is_eligible)
        surprisals = self.evidence / design_effect - self.search_cost
        return ScoredRowSet(self, index, surprisals[index], design_effect * self.variance_factor)

    def _make_share_change(self, code: FindingCode, shares: SideShares, **values: Any) -> Change:
        """Create a change of this column with both sides' shares and further `values`."""
        share_values = {"train_share": shares.train_share, "test_share": shares.test_share}
        return Change(code, self.column.name, share_values | values)


class NullSets(RowSetFamily):
    """The rows in which a column is null, and their complement. Either is reported as the null rows."""

    def __init__(self, column: Column, partition: Partition) -> None:
        self.is_present = ~column.is_null
        self.counts = count_weighted_rows(partition, self.is_present, 2)
        super().__init__(column, partition, np.ones(len(partition), bool), self.counts.sum(axis=1))

    @property
    def present_counts(self) -> np.ndarray:
        """Each side's weighted count of rows that are not null."""
        return self.counts[:, 1]

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row is null."""
        return ~self.is_present

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the change in the share of nulls."""
        shares = row_set.shares
        is_increase = shares.test_share > shares.train_share
        code = FindingCode.NULL_SHARE_INCREASE if is_increase else FindingCode.NULL_SHARE_DECREASE
        return self._make_share_change(code, shares)


class UnparsedTextSets(NullSets):
    """The rows whose text could not be parsed. `column` holds that text, and is null in all other rows."""

    def __init__(self, column: Column, partition: Partition, feature: str) -> None:
        super().__init__(column, partition)
        self.feature = feature

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row has unparsed text."""
        return self.is_present

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the change in the share of unparsed text as a change of `feature`."""
        column = text.compact(self.column)
        group_counts = count_groups_by_index(column.values, self.partition.group, len(column.labels))
        examples = list_disclosable_levels(column, group_counts)
        values = {
            "train_share": row_set.shares.train_share,
            "test_share": row_set.shares.test_share,
            "parsed_feature": self.column.unparsed_from,
            "has_leading_zeros": pc.all(pc.match_substring_regex(column.labels, LEADING_ZEROS_PATTERN)).as_py(),
            "example": examples[0] if examples else None,
        }
        return Change(FindingCode.UNPARSED_TEXT_CHANGE, self.feature, values)


class PresentRowSetFamily(RowSetFamily):
    """A family whose shares are tested among the rows that are not null."""

    def __init__(self, nulls: NullSets) -> None:
        super().__init__(nulls.column, nulls.partition, nulls.is_present, nulls.present_counts)


class TermSets(PresentRowSetFamily):
    """For each word or character n-gram, the rows that contain it."""

    priority = Transform.priority
    is_derived = True

    def __init__(self, nulls: NullSets, vectorizer: TermVectorizer, term_matrix: sparse.csr_matrix) -> None:
        super().__init__(nulls)
        self.terms = vectorizer.counter.vocabulary
        self.term_matrix = term_matrix
        self.search_cost = np.log(term_matrix.shape[1])
        side_masks = np.array([~self.partition.is_test, self.partition.is_test])
        self.counts = (side_masks * self.partition.weight) @ term_matrix

    def compute_mask(self, index: int) -> np.ndarray:
        """Return whether each row contains the term at `index`."""
        return self.term_matrix[:, index].toarray()[:, 0] > 0

    def make_change(self, row_set: ScoredRowSet) -> Change:
        """Describe the change in a term's share. The term is None if too few groups hold it."""
        term = self.terms[row_set.index] if has_enough_groups(self.partition, row_set.mask) else None
        return self._make_share_change(
            FindingCode.TERM_SHARE_CHANGE, row_set.shares, transform=TransformTitle.TERMS, term=term
        )


def count_weighted_rows(partition: Partition, index: np.ndarray, size: int) -> np.ndarray:
    """Sum each side's row weights at each index below `size`, so that a very large group counts for fewer rows."""
    weight = None if partition.has_independent_rows else partition.weight
    cell = index + partition.is_test * np.intp(size)
    return np.bincount(cell, weight, 2 * size).reshape(2, size).astype(float)


def has_enough_groups(partition: Partition, mask: np.ndarray) -> bool:
    """Return whether the rows in `mask` span enough CV groups for their common value to be shown."""
    return len(np.unique(partition.group[mask])) >= MIN_DISCLOSED_GROUPS


def list_disclosable_levels(column: Column, group_counts: np.ndarray) -> list[str]:
    """Return the levels whose `group_counts` allow them to be shown, the most common first."""
    levels = np.flatnonzero(group_counts >= MIN_DISCLOSED_GROUPS)
    labels = column.labels.take(levels).to_pylist()
    ranked = sorted(zip((-group_counts[levels]).tolist(), labels, strict=True))
    return [label for _, label in ranked]
