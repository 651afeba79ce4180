"""Finds the one or two columns that identify entities with several rows, where no `group` declares them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind, hash_rows
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.entity_candidates import (
    MIN_REPEATED_SHARE,
    MIN_TRAIT_COUNT,
    Candidate,
    RankedColumn,
    TraitMatrix,
    combine_codes,
    score_candidate,
)
from dbt_holdout.inspection.row_vectors import MAX_COLUMNS, compute_ranks

MAX_SEARCHED_ROWS = 6_000
"""Bounds the cost of the search."""
MAX_PAIRED_COLUMNS = 8
"""Bounds the number of columns that are tried in pairs."""
MAX_NULL_SHARE = 0.2
"""An id is seldom null."""
MAX_SMALL_ENTITY_ROWS = 20
"""Values with more rows each may be categories that determine other columns, such as a product and its price."""
MIN_LARGE_ENTITY_COUNT = 100
"""Fewer large entities may be clusters, unless they have constant traits too or form a panel."""
MIN_PANEL_UNIQUE_SHARE = 0.98
"""In a panel, an entity and a wave identify a row."""
MAX_WAVES_PER_ENTITY_ROW = 3
"""A column with more values for each row of an entity is unique within it by chance."""
MIN_RELATIVE_SCORE = 0.7
"""Of the candidates with this share of the best score, the coarsest is chosen, since a split by it is the safest."""
ID_SUFFIX_PATTERN = r"[-_./: #]+[[:alnum:]]+$"
"""The last part of a row's id, which may number the rows of an entity, as in `S01_3`."""


@dataclass(frozen=True)
class SharedEntities:
    """Entities whose rows may be on both sides."""

    id_features: tuple[str, ...]
    is_prefix: bool
    """Whether the id is the column's text without its last part."""
    traits: tuple[str, ...]
    """The other columns in which an entity's rows are alike."""
    is_measurement: bool
    """Whether the id has fractions, so that it is only an attribute of the entity, or a statistic of a window."""
    is_pervasive: bool
    """Whether several traits are measurements that vary within an entity, or most columns are traits."""
    may_be_category: bool
    """Whether each has so many rows that it may be a category."""
    entity: np.ndarray
    """The hash of each row's id."""
    test_share: float
    """The share of sampled test rows whose entity is also in train's sample."""


def find_shared_entities(dataset: Dataset) -> SharedEntities | None:
    """Find ids whose rows are much more alike than the rows of adjacent ids, in several other columns.

    Parameters
    ----------
    dataset
        Distinct rows, in a random order.

    Returns
    -------
    SharedEntities or None
        Of the candidates that explain about as much as the best, one that the split respects, or else the coarsest.
    """
    rows = np.arange(min(len(dataset.partition.is_test), MAX_SEARCHED_ROWS))
    features = [column for column in dataset.features.values() if column.kind is not ColumnKind.EMBEDDING]
    traits = [column for column in features if column.name not in dataset.identifiers][:MAX_COLUMNS]
    traits += [column for column in dataset.targets.values() if column.kind is not ColumnKind.EMBEDDING]
    if len(traits) < MIN_TRAIT_COUNT:
        return None
    matrix = TraitMatrix.from_columns([column.take(rows) for column in traits])
    # Text is last among the features, and is the likeliest id.
    id_columns = list(_list_id_columns(features[::-1][:MAX_COLUMNS], rows))
    paired = sorted(id_columns, key=lambda ranked: (ranked.is_measurement, -ranked.distinct_count))
    id_sets = [*combinations(id_columns, 1), *combinations(paired[:MAX_PAIRED_COLUMNS], 2)]
    candidates = [candidate for ids in id_sets if (candidate := score_candidate(ids, matrix))]
    if not candidates:
        return None
    min_score = MIN_RELATIVE_SCORE * max(candidate.score for candidate in candidates)
    leading = sorted(
        (candidate for candidate in candidates if candidate.score >= min_score),
        key=lambda candidate: (candidate.is_measurement, len(candidate.ids), candidate.entity_count),
    )
    entities = [_describe_entities(candidate, id_columns, dataset.partition.is_test) for candidate in leading]
    return next((entity for entity in entities if not entity.test_share), entities[0])


def _has_fractions(column: Column) -> bool:
    """Return whether a column holds numbers that are not integers."""
    values = column.values[~column.is_null]
    return bool((values != np.rint(values)).any())


def _list_id_columns(columns: Sequence[Column], rows: np.ndarray) -> Iterator[RankedColumn]:
    """Yield the columns whose values repeat in `rows`, and the prefixes of text that does not repeat."""
    max_distinct_count = (1 - MIN_REPEATED_SHARE) * len(rows)
    for column in columns:
        if column.is_null.mean() > MAX_NULL_SHARE:
            continue
        is_unique = len(pd.unique(column.values[rows])) > max_distinct_count
        if is_unique and column.kind is not ColumnKind.TEXT:
            continue
        if is_unique:
            text = column.labels.take(np.ma.masked_less(column.values, 0))
            column = Column.from_text(column.name, pc.replace_substring_regex(text, ID_SUFFIX_PATTERN, ""))
        codes, distinct_ranks = pd.factorize(compute_ranks(column.take(rows)), sort=True)
        if 1 < len(distinct_ranks) <= max_distinct_count:
            yield RankedColumn(column, codes, len(distinct_ranks), is_unique, _has_fractions(column))


def _describe_entities(candidate: Candidate, id_columns: Sequence[RankedColumn], is_test: np.ndarray) -> SharedEntities:
    """Measure how many test rows have their entity in train."""
    columns = [ranked.column for ranked in candidate.ids]
    entity = hash_rows(columns, len(is_test))
    has_id = ~np.any([column.is_null for column in columns], axis=0)
    is_shared = pd.Series(entity[is_test & has_id]).isin(entity[~is_test])
    return SharedEntities(
        id_features=tuple(column.name for column in columns),
        is_prefix=any(ranked.is_prefix for ranked in candidate.ids),
        traits=candidate.traits,
        is_measurement=candidate.is_measurement,
        is_pervasive=candidate.is_pervasive,
        may_be_category=_may_be_category(candidate, id_columns),
        entity=entity,
        test_share=float(is_shared.sum() / max(is_test.sum(), 1)),
    )


def _may_be_category(candidate: Candidate, id_columns: Sequence[RankedColumn]) -> bool:
    """Return whether the entities are large, and neither a panel nor many that are alike in their measurements."""
    row_count = len(candidate.codes)
    mean_size = row_count / candidate.entity_count
    if mean_size <= MAX_SMALL_ENTITY_ROWS:
        return False
    is_cluster = candidate.entity_count < MIN_LARGE_ENTITY_COUNT and not candidate.constant_trait_count
    if candidate.varying_trait_count >= MIN_TRAIT_COUNT and not is_cluster:
        return False
    waves = (ranked for ranked in id_columns if ranked.distinct_count <= MAX_WAVES_PER_ENTITY_ROW * mean_size)
    key_counts = (len(pd.unique(combine_codes([*candidate.ids, wave]))) for wave in waves)
    return all(key_count < MIN_PANEL_UNIQUE_SHARE * row_count for key_count in key_counts)
