"""Builds a `Dataset` directly from two data frames, for tests of a single step."""

import numpy as np
import pandas as pd
import pyarrow as pa
from dbt_holdout.core.column import Column, ColumnKind, sort_by_content
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.partition import Partition


def make_column(series):
    """Convert a named Series to a column, whose kind follows from its dtype."""
    name = str(series.name)
    if series.dtype.kind == "M":
        seconds = (series - pd.Timestamp(0)).dt.total_seconds()
        return Column(name, ColumnKind.TIMESTAMP, seconds.to_numpy(float))
    if series.dtype.kind in "biuf":
        kind = ColumnKind.BOOLEAN if series.dtype.kind == "b" else ColumnKind.NUMBER
        return Column(name, kind, series.to_numpy(float, na_value=np.nan))
    if isinstance(series.iloc[0], np.ndarray):
        return Column(name, ColumnKind.EMBEDDING, np.stack(series).astype(np.float32))
    return Column.from_text(name, pa.array(series.astype(object), from_pandas=True))


def make_dataset(train, test, *, group=None, target=None, prediction=None, identifiers=None, folds=5, seed=0):
    """Shuffle both sides into one dataset with random folds. Without `group`, each row is a separate CV group."""
    rng = np.random.default_rng(seed)
    row_count = len(train) + len(test)
    order = rng.permutation(row_count)
    frame = pd.concat([train, test], ignore_index=True).iloc[order]

    group_index = pd.factorize(frame.pop(group))[0] if group else np.arange(row_count)
    group_index = rng.permutation(group_index.max() + 1)[group_index]
    fold = rng.integers(folds, size=row_count)[group_index]
    partition = Partition.from_group_hashes(order >= len(train), fold, group_index, folds)

    targets = {target: make_column(frame.pop(target))} if target else {}
    prediction_column = make_column(frame.pop(prediction)) if prediction else None
    columns = sort_by_content(make_column(frame[name]) for name in frame)
    features = {column.name: column for column in columns}
    return Dataset(features, partition, identifiers or {}, targets, prediction_column)
