"""Finds a time along which rows change gradually, as rolling statistics do, and along which the sides alternate."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.row_vectors import compute_ranks, select_numeric_columns

MAX_COMPARED_ROWS = 2_000
"""Bounds the cost of comparing rows, of which the earliest are taken."""
MIN_TIME_COUNT = 50
"""Fewer times make a panel's waves, rather than a series."""
MAX_TIME_COLUMNS = 3
"""Bounds the number of columns that are tried as the time."""
MAX_SERIES_COLUMNS = 4
"""Bounds the number of columns that are tried as the id of each of several series."""
MIN_UNIQUE_SHARE = 0.9
"""A series has one row for each time, with few exceptions."""
MIN_COUNTER_DENSITY = 0.5
"""Integers count time steps if they fill this share of their range."""
DISTANT_STEP_COUNT = 20
"""Rows this far apart share a trend or a season, but little of a window."""
MAX_STEP_RATIO = 0.35
"""A column changes gradually if its mean squared step is under this share of that between distant rows."""
MIN_DISTANT_VARIANCE = 0.02
"""As a share of its variance. A column that changes less between distant rows is a trend, such as another date."""
MIN_REVERSAL_SHARE = 0.1
"""A calendar part or a smooth function of time changes its direction in a smaller share of steps."""
MIN_GRADUAL_COUNT = 2
"""One gradual column does not let a model recognise a row's neighbors."""


@dataclass(frozen=True)
class Series:
    """An order of the rows in which adjacent ones are alike."""

    time_feature: str
    gradual_features: tuple[str, ...]
    test_share: float
    """The share of test rows that are next to a train row."""
    ordered_rows: np.ndarray


def find_series(dataset: Dataset) -> Series | None:
    """Return the first order by a time, within a category if times repeat, in which several columns are gradual."""
    for time, rows in _list_orders(dataset):
        columns = select_numeric_columns([*dataset.targets.values(), *dataset.descriptive_features])
        compared_rows = rows[:MAX_COMPARED_ROWS]
        names = tuple(column.name for column in columns if _is_gradual(column.take(compared_rows)))
        is_test = dataset.partition.is_test[rows]
        if len(names) >= MIN_GRADUAL_COUNT and is_test.any():
            is_train = np.pad(~is_test, 1)
            is_adjacent = is_train[:-2] | is_train[2:]
            return Series(time.name, names, float(is_adjacent[is_test].mean()), rows)
    return None


def _list_orders(dataset: Dataset) -> Iterator[tuple[Column, np.ndarray]]:
    """Yield each time with the row indices in its order, grouped by a column that makes it unique if it is not."""
    columns = list(dataset.features.values())
    times = sorted(filter(_is_time, columns), key=lambda column: column.kind is not ColumnKind.TIMESTAMP)
    for time in times[:MAX_TIME_COLUMNS]:
        rows = np.flatnonzero(~time.is_null)
        time_codes, distinct_times = pd.factorize(time.values[rows], sort=True)
        if len(distinct_times) >= MIN_UNIQUE_SHARE * len(rows):
            yield time, rows[np.argsort(time_codes, kind="stable")]
            continue
        for column in _select_series_ids(columns, len(rows) // MIN_TIME_COUNT):
            series_codes, _ = pd.factorize(column.hash_values()[rows])
            keys = series_codes * len(distinct_times) + time_codes
            if len(pd.unique(keys)) >= MIN_UNIQUE_SHARE * len(rows):
                yield time, rows[np.argsort(keys, kind="stable")]


def _select_series_ids(columns: list[Column], max_count: int) -> list[Column]:
    """Select the columns with at most `max_count` values that may name a series, text first."""
    labels = [column for column in reversed(columns) if column.kind in (ColumnKind.TEXT, ColumnKind.NUMBER)]
    series_ids = (column for column in labels if len(pd.unique(column.values)) <= max_count)
    return list(islice(series_ids, MAX_SERIES_COLUMNS))


def _is_time(column: Column) -> bool:
    """Return whether a column holds many timestamps, or consecutive integers that are about equally frequent."""
    if column.kind not in (ColumnKind.TIMESTAMP, ColumnKind.NUMBER):
        return False
    values = column.values[~column.is_null]
    is_timestamp = column.kind is ColumnKind.TIMESTAMP
    if not is_timestamp and (values != np.rint(values)).any():
        return False
    distinct_values, counts = np.unique(values, return_counts=True)
    if len(counts) < MIN_TIME_COUNT:
        return False
    is_dense = len(counts) >= MIN_COUNTER_DENSITY * np.ptp(distinct_values)
    return bool(is_timestamp or (is_dense and counts.mean() >= MIN_COUNTER_DENSITY * counts.max()))


def _is_gradual(column: Column) -> bool:
    """Return whether a column's adjacent values are much closer than distant ones, without following a formula."""
    ranks = compute_ranks(column)[~column.is_null]
    if len(ranks) < MIN_TIME_COUNT:
        return False
    steps = np.diff(ranks)
    distant_variance = np.mean((ranks[DISTANT_STEP_COUNT:] - ranks[:-DISTANT_STEP_COUNT]) ** 2) / 2
    return bool(
        distant_variance > MIN_DISTANT_VARIANCE * ranks.var()
        and np.mean(steps**2) / 2 < MAX_STEP_RATIO * distant_variance
        and np.mean(steps[1:] * steps[:-1] < 0) > MIN_REVERSAL_SHARE
    )
