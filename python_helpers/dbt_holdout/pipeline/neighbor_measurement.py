"""Measures how closely test rows are related to train rows that they do not equal."""

import numpy as np
import pandas as pd

from dbt_holdout.checks.leak_evidence import LeakEvidence
from dbt_holdout.checks.neighbor_evidence import NeighborEvidence
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.memorization import LeakEffect, measure_group_effect, measure_row_effect
from dbt_holdout.inspection.near_duplicates import find_near_duplicates
from dbt_holdout.inspection.row_vectors import select_numeric_columns
from dbt_holdout.inspection.series import Series, find_series
from dbt_holdout.inspection.shared_entities import find_shared_entities
from dbt_holdout.inspection.synthetic_rows import find_synthetic_rows
from dbt_holdout.inspection.windows import find_shifted_values
from dbt_holdout.pipeline.fitted_batch import FittedBatch

MAX_DISTINCT_ROWS = 20_000
"""Bounds the cost of the searches."""
SERIES_BLOCK_COUNT = 10
"""A series is cut into this many blocks, so that few rows of a block have a neighbor in another."""


def measure_neighbors(batch: FittedBatch, leaks: LeakEvidence) -> NeighborEvidence:
    """Search the samples for near copies, overlapping windows and undeclared entities."""
    row_hashes = batch.folded.feature_hash
    near_duplicates = find_near_duplicates(batch.dataset, row_hashes, batch.info.train_row_count)
    if leaks.design.expects_recurrence or _is_divided_by_period(batch.dataset):
        return NeighborEvidence(near_duplicates)
    # This drops exact copies, and orders the rows randomly by their content.
    _, distinct_rows = np.unique(row_hashes, return_index=True)
    dataset = batch.dataset.take(distinct_rows[:MAX_DISTINCT_ROWS])
    synthetic_rows = find_synthetic_rows(dataset)
    synthetic_effect = None
    if synthetic_rows:
        is_matched = synthetic_rows.is_near_copy | synthetic_rows.is_interpolated
        synthetic_effect = measure_row_effect(dataset, synthetic_rows.query_rows, is_matched)
    series = find_series(dataset)
    entities = None if batch.info.settings.group else find_shared_entities(dataset)
    return NeighborEvidence(
        near_duplicates=near_duplicates,
        synthetic_rows=synthetic_rows,
        synthetic_effect=synthetic_effect,
        # Its estimate of chance needs the exact copies.
        shifted_values=find_shifted_values(batch.dataset),
        series=series,
        series_effect=_measure_series_effect(dataset, series) if series else None,
        shared_entities=entities,
        entity_effect=measure_group_effect(dataset, entities.entity) if entities and entities.test_share else None,
    )


def _measure_series_effect(dataset: Dataset, series: Series) -> LeakEffect | None:
    """Compare a forest's error within the blocks of time that it was fitted to with its error in the others."""
    row_count = len(series.ordered_rows)
    blocks = np.arange(row_count) * SERIES_BLOCK_COUNT // row_count
    shuffled = np.argsort(series.ordered_rows)
    return measure_group_effect(dataset.take(series.ordered_rows[shuffled]), blocks[shuffled])


def _is_divided_by_period(dataset: Dataset) -> bool:
    """Return whether a number that repeats, such as a year or a wave, is higher in all of test than in train."""
    is_test = dataset.partition.is_test
    for column in select_numeric_columns(list(dataset.features.values())):
        values = pd.Series(column.values)
        if values[is_test].min() > values[~is_test].max() and not values.is_unique:
            return True
    return False
