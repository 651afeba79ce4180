"""Measures what related rows on both sides are worth to a model that memorizes its train rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.row_vectors import MAX_MAGNITUDE, compute_row_vectors

MAX_ROWS = 3_000
"""Bounds the cost of fitting."""
MIN_ROWS = 10
"""An error over fewer rows is noise, and could disclose a value."""
MAX_CLASS_COUNT = 50
"""Bounds the cost of fitting, which has an output for each class."""
TREE_COUNT = 8
SPLIT_FEATURE_SHARE = 0.5
"""With `TREE_COUNT`, a small forest that is accurate enough to compare two errors."""


@dataclass(frozen=True)
class LeakEffect:
    """A forest's error on rows with related rows in train, and on rows with none."""

    target: str
    is_error_rate: bool
    """Whether the errors are the probability of a wrong class. Otherwise they are mean absolute errors."""
    leaked_error: float
    clean_error: float
    standard_error: float
    """Of the difference between the two."""


def measure_group_effect(dataset: Dataset, group: np.ndarray) -> LeakEffect | None:
    """Score the same rows by a forest that was fitted to other rows of their `group`, and by one that was not."""
    target = _get_target(dataset)
    if target is None:
        return None
    codes, _ = pd.factorize(group[~target.is_null])
    # Whole groups are taken, so that each row keeps its related rows.
    selected = np.sort(np.argsort(codes, kind="stable")[:MAX_ROWS])
    rows = np.flatnonzero(~target.is_null)[selected]
    is_scored = np.arange(len(rows)) % 4 == 0
    is_odd_group = codes[selected] % 2 == 1
    halves = [rows[~is_scored & is_odd_group], rows[~is_scored & ~is_odd_group]]
    if min(map(len, halves)) < MIN_ROWS:
        return None
    odd_errors, even_errors = (_compute_errors(dataset, target, half, rows[is_scored]) for half in halves)
    leaked_errors = np.where(is_odd_group[is_scored], odd_errors, even_errors)
    clean_errors = np.where(is_odd_group[is_scored], even_errors, odd_errors)
    standard_error = (clean_errors - leaked_errors).std() / np.sqrt(is_scored.sum())
    return LeakEffect(target.name, _has_classes(target), leaked_errors.mean(), clean_errors.mean(), standard_error)


def measure_row_effect(dataset: Dataset, test_rows: np.ndarray, is_leaked: np.ndarray) -> LeakEffect | None:
    """Score a forest that was fitted to train on those of `test_rows` that are leaked, and on the others."""
    target = _get_target(dataset)
    if target is None:
        return None
    train_rows = np.flatnonzero(~dataset.partition.is_test & ~target.is_null)[:MAX_ROWS]
    has_label = ~target.is_null[test_rows]
    is_leaked = is_leaked[has_label]
    if min(len(train_rows), is_leaked.sum(), (~is_leaked).sum()) < MIN_ROWS:
        return None
    errors = _compute_errors(dataset, target, train_rows, test_rows[has_label])
    leaked_errors = errors[is_leaked]
    clean_errors = errors[~is_leaked]
    standard_error = np.sqrt(leaked_errors.var() / len(leaked_errors) + clean_errors.var() / len(clean_errors))
    return LeakEffect(target.name, _has_classes(target), leaked_errors.mean(), clean_errors.mean(), standard_error)


def _get_target(dataset: Dataset) -> Column | None:
    """Return the first target, unless there is none that a forest can be fitted to."""
    target = next(iter(dataset.targets.values()), None)
    if target is None or target.kind is ColumnKind.EMBEDDING or not dataset.descriptive_features:
        return None
    return None if _has_classes(target) and len(pd.unique(target.values)) > MAX_CLASS_COUNT else target


def _has_classes(target: Column) -> bool:
    """Return whether a target holds classes, rather than quantities."""
    is_binary = np.isin(target.values[~target.is_null], (0, 1)).all()
    return bool(target.kind is ColumnKind.TEXT or target.is_categorical or is_binary)


def _compute_errors(dataset: Dataset, target: Column, fit_rows: np.ndarray, scored_rows: np.ndarray) -> np.ndarray:
    """Fit a forest to `fit_rows`, and return its error on each of `scored_rows`."""
    rows = np.concatenate([fit_rows, scored_rows])
    vectors = compute_row_vectors(dataset.descriptive_features, rows)
    if not vectors.size:
        return np.zeros(len(scored_rows))
    has_classes = _has_classes(target)
    if has_classes:
        codes, classes = pd.factorize(target.values[rows])
        outputs = np.eye(len(classes))[codes]
    else:
        outputs = target.values[rows, None].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    fit_vectors, scored_vectors = np.split(vectors, [len(fit_rows)])
    fit_outputs, scored_outputs = np.split(outputs, [len(fit_rows)])
    forest = ExtraTreesRegressor(TREE_COUNT, max_features=SPLIT_FEATURE_SHARE, random_state=0)
    predictions = forest.fit(fit_vectors, fit_outputs.squeeze()).predict(scored_vectors).reshape(scored_outputs.shape)
    errors = np.abs(predictions - scored_outputs).sum(axis=1)
    # Probability that is missing from the right class is counted again in the wrong ones.
    return errors / 2 if has_classes else errors
