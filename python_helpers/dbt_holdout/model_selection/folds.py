"""Assigns rows to CV groups and folds. Rows are one observation if they share a group or a key, or are copies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from dbt_holdout.core.column import Column
from dbt_holdout.core.hashing import HashIndex, hash_text, mix_bits
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.core.side import Side
from dbt_holdout.model_selection.common_rows import estimate_copy_factor, find_common_rows

NO_FOLD = -1
"""The fold of a common row's signature, whose occurrences are spread over the folds."""
NO_LINK = -1
"""The link of a row that joins its entity to no other."""
MAX_COMPONENT_FOLD_SHARE = 0.5
"""A CV group with a larger share of one fold's rows may be a chain of coincidences."""
MAX_COMPONENT_GROWTH = 3
"""It is such a chain if it is also this many times as large as any one entity or set of copies."""


@dataclass(frozen=True)
class FoldAssignment:
    """The CV group and the fold of each row, entity or signature."""

    group: np.ndarray
    """A hash that the members of one CV group share."""
    fold: np.ndarray


@dataclass(frozen=True)
class FoldPlan:
    """Assigns a fold to any row, sampled or not, so that the model which scores it was not fitted on its group."""

    fold_count: int
    seed_hash: np.uint64
    entities: HashIndex
    by_entity: FoldAssignment
    """For each of the sample's `entities`."""
    signatures: HashIndex
    by_signature: FoldAssignment
    """For each of the sample's `signatures`, with `NO_FOLD` for a common row."""
    follows_copies: bool
    """Whether an entity outside the sample takes the fold of its copies. False if entities have several rows."""

    def assign(self, entity: np.ndarray, signature: np.ndarray) -> FoldAssignment:
        """Assign a CV group and a fold to each row.

        A sampled entity keeps its assignment. Any other row takes that of its sampled copies, or one from its hash.

        Parameters
        ----------
        entity, signature
            Each row's hashes, as for `plan_folds`.

        Returns
        -------
        FoldAssignment
            One entry for each row.
        """
        if self.follows_copies:
            signature_index = self.signatures.find(signature)
            is_common = (signature_index >= 0) & (self.by_signature.fold[signature_index] == NO_FOLD)
            assignment = self._assign_by_hash(np.where(is_common, entity, signature))
            _overwrite_matches(assignment, self.by_signature, np.where(is_common, -1, signature_index))
        else:
            assignment = self._assign_by_hash(entity)
        _overwrite_matches(assignment, self.by_entity, self.entities.find(entity))
        return assignment

    def _assign_by_hash(self, hashes: np.ndarray) -> FoldAssignment:
        """Make each distinct hash a CV group, in a pseudorandom fold."""
        group = mix_bits(hashes ^ self.seed_hash)
        fold = (group % np.uint64(self.fold_count)).astype(np.int8)
        return FoldAssignment(group, fold)


def plan_folds(
    entity: np.ndarray,
    signature: np.ndarray,
    is_test: np.ndarray,
    columns: Sequence[Column],
    *,
    folds: int,
    seed: int,
    grouped: bool,
) -> FoldPlan:
    """Form the sample's CV groups, and assign them to folds that are stratified by side.

    Parameters
    ----------
    entity
        The hash of each row's group or key.
    signature
        A hash of each row's features, which is equal exactly where the rows are equal.
    is_test
        Whether each row is in test.
    columns
        The features that describe the rows.
    folds
        The number of folds.
    seed
        Changes the assignment.
    grouped
        Whether an entity may have several rows.

    Returns
    -------
    FoldPlan
        The assignment of the sampled entities and signatures.
    """
    entities, entity_index = np.unique(entity, return_inverse=True)
    signatures, first_row, signature_index = np.unique(signature, return_index=True, return_inverse=True)
    counts = count_by_side(signature_index, is_test)
    is_common = find_common_rows(counts, first_row, columns)
    links = np.where(is_common[signature_index], NO_LINK, signature_index)
    if not grouped and is_common.any():
        links = _link_copies_of_common_rows(links, signature_index, is_test, estimate_copy_factor(counts))

    entity_group = _merge_linked_entities(entity_index, links, folds)
    row_group = entity_group[entity_index]
    signature_group = row_group[first_row]
    seed_hash = hash_text(str(seed))
    group_hashes = _hash_groups(row_group, entity ^ signature, seed_hash)
    group_folds = _assign_round_robin(count_by_side(row_group, is_test), group_hashes, folds)
    signature_folds = np.where(is_common, NO_FOLD, group_folds[signature_group])
    return FoldPlan(
        fold_count=folds,
        seed_hash=seed_hash,
        entities=HashIndex(entities),
        by_entity=FoldAssignment(group_hashes[entity_group], group_folds[entity_group]),
        signatures=HashIndex(signatures),
        by_signature=FoldAssignment(group_hashes[signature_group], signature_folds),
        follows_copies=not grouped,
    )


def _overwrite_matches(assignment: FoldAssignment, known: FoldAssignment, known_index: np.ndarray) -> None:
    """Copy entries of `known` into `assignment`, for the rows whose `known_index` is not negative."""
    is_match = known_index >= 0
    matched_index = known_index[is_match]
    assignment.group[is_match] = known.group[matched_index]
    assignment.fold[is_match] = known.fold[matched_index]


def _link_copies_of_common_rows(
    links: np.ndarray, signature_index: np.ndarray, is_test: np.ndarray, copy_factor: int
) -> np.ndarray:
    """Give a new link to every `copy_factor` consecutive occurrences of a common row on one side."""
    if copy_factor <= 1:
        return links
    cell = 2 * signature_index + is_test
    occurrence = pd.Series(cell).groupby(cell).cumcount().to_numpy()
    observation, _ = pd.factorize(cell * len(cell) + occurrence // copy_factor)
    first_unused_link = signature_index.max() + 1
    return np.where(links == NO_LINK, first_unused_link + observation, links)


def _merge_linked_entities(entity_index: np.ndarray, links: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each entity's CV group: its connected component, where entities are adjacent if they share a link."""
    entity_count = entity_index.max() + 1
    is_linked = links != NO_LINK
    max_link_size = np.bincount(links[is_linked]).max(initial=0)
    if max_link_size <= 1:
        return np.arange(entity_count)

    # The graph is bipartite: its nodes are the entities, followed by the links.
    node_count = entity_count + links.max() + 1
    entity_nodes = entity_index[is_linked]
    link_nodes = entity_count + links[is_linked]
    edge_values = np.ones(len(entity_nodes), bool)
    graph = scipy.sparse.coo_array((edge_values, (entity_nodes, link_nodes)), shape=(node_count, node_count))
    _, components = scipy.sparse.csgraph.connected_components(graph, directed=False)
    entity_group = np.unique_inverse(components[:entity_count]).inverse_indices

    # Coincidences can chain most entities into one group, which would leave nothing to cross-validate.
    max_group_size = np.bincount(entity_group[entity_index]).max()
    max_member_size = max(np.bincount(entity_index).max(), max_link_size)
    dominates_fold = max_group_size > MAX_COMPONENT_FOLD_SHARE * len(entity_index) / fold_count
    if dominates_fold and max_group_size > MAX_COMPONENT_GROWTH * max_member_size:
        return np.arange(entity_count)
    return entity_group


def _hash_groups(row_group: np.ndarray, row_hashes: np.ndarray, seed_hash: np.uint64) -> np.ndarray:
    """Hash each CV group by the sum of its rows' hashes, which does not depend on their order."""
    sums = np.zeros(row_group.max() + 1, np.uint64)
    np.add.at(sums, row_group, mix_bits(row_hashes))
    return mix_bits(sums ^ seed_hash)


def _assign_round_robin(counts: np.ndarray, group_hashes: np.ndarray, fold_count: int) -> np.ndarray:
    """Assign groups to folds in turn, by side and from the largest down, so that each fold has its share of both."""
    # This is -1 for a group only in train, 0 for one on both sides, and 1 for one only in test.
    stratum = np.sign(counts[Side.TEST]) - np.sign(counts[Side.TRAIN])
    order = np.lexsort((group_hashes, -counts.sum(axis=0), stratum))
    fold = np.empty(len(group_hashes), np.int8)
    fold[order] = np.arange(len(group_hashes)) % fold_count
    return fold
