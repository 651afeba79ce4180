"""Finds how each column changed. A change is reported only if it is significant among all the changes tested."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.partition import Partition
from dbt_holdout.inspection.bin_sets import RangeSets, SingleLevelSets
from dbt_holdout.inspection.level_sets import UnsharedValueSet, build_level_union_sets, build_unshared_value_sets
from dbt_holdout.inspection.row_sets import NullSets, RowSetFamily, ScoredRowSet, TermSets, UnparsedTextSets
from dbt_holdout.inspection.summary_changes import (
    ScoredChange,
    find_embedding_shift,
    find_measurement_changes,
    find_mix_change,
    find_perturbation,
)
from dbt_holdout.inspection.surprisal import compute_min_surprisal
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix
from dbt_holdout.preprocessing.transforms import Level, Null
from dbt_holdout.preprocessing.vectorizers import TermVectorizer

MAX_CHANGES = 3
"""A longer list for one column is not read."""
MAX_SURPRISAL_RATIO = 20
"""A change this many times weaker than the column's strongest is omitted."""
MAX_ROW_OVERLAP = 0.8
"""A set with more than this share of its rows in an already reported set adds nothing."""
MIN_MEASUREMENT_BINS = 3
"""With two values, a median and a spread say less than one value's share."""


@dataclass(frozen=True)
class FeatureChanges:
    """One feature's row sets, and the changes found in them. It holds arrays with an entry for each row."""

    feature: str
    families: list[RowSetFamily]
    changes: list[ScoredChange]
    """The strongest first, without redundant ones."""


def find_feature_changes(
    dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix, features: Iterable[str]
) -> Iterator[FeatureChanges]:
    """Yield the row sets and changes of each of `features` in turn, so that only one feature's are in memory."""
    min_surprisal = compute_min_surprisal(encoder)
    unparsed_columns = {column.unparsed_from: column for column in dataset.features.values() if column.unparsed_from}
    for feature in features:
        column = dataset.features[feature]
        nulls = NullSets(column, dataset.partition)
        families: list[RowSetFamily] = [*_build_presence_families(nulls, unparsed_columns.get(feature))]
        if nulls.present_counts.all():
            families += _build_value_families(nulls, encoder, matrix)

        candidates: list[ScoredChange | None] = []
        for family in families:
            candidates += _find_family_changes(family, min_surprisal)
        candidates += _find_embedding_shifts(column, encoder, matrix, dataset.partition)
        significant = [candidate for candidate in candidates if candidate and candidate.surprisal >= min_surprisal]
        changes = _drop_redundant_changes(significant)

        if changes and feature not in dataset.identifiers:
            perturbation = find_perturbation(column, dataset.partition.is_test)
            if perturbation is not None:
                changes.insert(0, perturbation)
        yield FeatureChanges(feature, families, changes[:MAX_CHANGES])


def _build_presence_families(nulls: NullSets, unparsed_column: Column | None) -> list[NullSets]:
    """Build the families for a column's nulls and its unparsed text, omitting those with no rows or all rows."""
    column = nulls.column
    families: list[NullSets]
    if column.unparsed_from is not None:
        families = [UnparsedTextSets(column, nulls.partition, column.name)]
    elif unparsed_column is not None:
        # A row whose text could not be parsed is not null in the user's table.
        stored_nulls = np.where(column.is_null & unparsed_column.is_null, np.nan, 0)
        families = [
            UnparsedTextSets(unparsed_column, nulls.partition, column.name),
            NullSets(Column(column.name, ColumnKind.NUMBER, stored_nulls), nulls.partition),
        ]
    else:
        families = [nulls]
    return [family for family in families if family.totals.all() and family.counts.any(axis=0).all()]


def _build_value_families(nulls: NullSets, encoder: Encoder, matrix: FeatureMatrix) -> Iterator[RowSetFamily]:
    """Yield the families for a column's values, transforms and terms."""
    column = nulls.column
    for index, column_input in encoder.inputs_by_feature[column.name].items():
        if isinstance(column_input.transform, Null):
            continue
        family_type = SingleLevelSets if column_input.categorical else RangeSets
        yield family_type(nulls, column_input, matrix.bins[:, index])
        if isinstance(column_input.transform, Level):
            yield from build_unshared_value_sets(nulls, column.values)
            yield from build_level_union_sets(nulls)
    for index in encoder.vectorizer_indices_by_feature.get(column.name, ()):
        vectorizer = encoder.vectorizers[index]
        if isinstance(vectorizer, TermVectorizer):
            yield TermSets(nulls, vectorizer, matrix.matrices[index])
        elif vectorizer.one_hot and column.kind is not ColumnKind.TEXT:
            value_indices, _ = pd.factorize(column.round_values())
            yield from build_unshared_value_sets(nulls, value_indices)


def _find_family_changes(family: RowSetFamily, min_surprisal: float) -> Iterator[ScoredChange | None]:
    """Yield the changes that best describe one family, or None where a test finds nothing."""
    row_sets = family.find_significant_sets(min_surprisal)
    best_set = max(row_sets, key=lambda row_set: row_set.surprisal, default=None)
    if (
        isinstance(family, RangeSets)
        and family.transform.is_measurement
        and len(family.filled_bins) >= MIN_MEASUREMENT_BINS
    ):
        yield from find_measurement_changes(family, best_set, min_surprisal)
    elif best_set is not None:
        yield ScoredChange.from_row_set(best_set)
    elif isinstance(family, UnsharedValueSet) and family.has_notable_new_level():
        yield ScoredChange.from_row_set(ScoredRowSet(family, index=0, surprisal=min_surprisal, design_effect=1))
    elif isinstance(family, SingleLevelSets) and not family.is_derived:
        yield find_mix_change(family, min_surprisal)


def _find_embedding_shifts(
    column: Column, encoder: Encoder, matrix: FeatureMatrix, partition: Partition
) -> Iterator[ScoredChange | None]:
    """Yield the result of testing the mean of each dense matrix that `column` is encoded as."""
    for index in encoder.vectorizer_indices_by_feature.get(column.name, ()):
        vectors = matrix.matrices[index]
        if isinstance(vectors, np.ndarray):
            yield find_embedding_shift(column, vectors, partition)


def _drop_redundant_changes(candidates: list[ScoredChange]) -> list[ScoredChange]:
    """Rank one column's changes, and drop those that a stronger one accounts for."""
    # A shift also alters precision and spelling, so a derived change must be stronger than every direct one.
    direct_surprisals = [candidate.weighted_surprisal for candidate in candidates if not candidate.is_derived]
    max_direct_surprisal = max(direct_surprisals, default=0)
    kept: list[ScoredChange] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.weighted_surprisal):
        if candidate.is_derived and candidate.weighted_surprisal <= max_direct_surprisal:
            continue
        if kept and candidate.surprisal <= kept[0].surprisal / MAX_SURPRISAL_RATIO:
            continue
        if not any(_is_repetition(candidate, earlier) for earlier in kept):
            kept.append(candidate)
    return kept


def _is_repetition(candidate: ScoredChange, earlier: ScoredChange) -> bool:
    """Return whether `candidate` has mostly the rows of `earlier` or their complement, or both are derived."""
    if candidate.row_set is None or earlier.row_set is None:
        return candidate.change == earlier.change
    if candidate.is_derived and earlier.is_derived:
        return True
    mask = candidate.row_set.mask
    earlier_mask = earlier.row_set.mask
    return bool(earlier_mask[mask].mean() > MAX_ROW_OVERLAP or (mask != earlier_mask).all())
