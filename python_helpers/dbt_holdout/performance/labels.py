"""Examines test's labels: whether the labelled rows are a random sample, and whether train has their classes."""

from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS
from dbt_holdout.inspection.conditions import SegmentSearch, match_conditions
from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.estimate import Estimate, count_groups, estimate_mean
from dbt_holdout.performance.metrics import predict_classes

MIN_SHARE_DIFFERENCE = 0.1
MIN_SHARE_RATIO = 2
"""A segment's labelled share must exceed the other rows' by this difference or by this ratio to bias the metric."""
MIN_STANDARD_ERRORS = 4.5
"""Allows for the search over segments."""


@dataclass(frozen=True)
class NonrandomLabels:
    """A segment of test that has labels more often than the other rows."""

    segment: tuple[Condition, ...]
    segment_labelled_share: float
    other_labelled_share: float
    unlabelled_share: float
    """Of all test rows."""


@dataclass(frozen=True)
class NewClassLabels:
    """Test's labels of classes that train lacks."""

    error_share: Estimate
    """The share of labelled rows that have such a label and are misclassified."""
    is_recoded: bool
    """Whether the labels have several classes and train has none of them, as after a change of coding."""


def find_nonrandom_labels(batch: PredictedBatch) -> NonrandomLabels | None:
    """Find a segment of test in which labels are significantly more common, if there is one."""
    has_label = ~np.isnan(batch.rows.labels[batch.test_rows])
    if has_label.all() or not has_label.any():
        return None
    columns = _select_labelling_columns(batch)
    dataset_rows = batch.dataset_indices[batch.test_rows]
    group = batch.rows.group[batch.test_rows]
    segment = SegmentSearch.from_columns(columns.values(), dataset_rows, group).find_best(has_label.astype(float))
    is_inside = match_conditions(segment, columns, dataset_rows)
    if min(count_groups(group[is_inside]), count_groups(group[~is_inside])) < MIN_DISCLOSED_GROUPS:
        return None

    segment_share = float(has_label[is_inside].mean())
    other_share = float(has_label[~is_inside].mean())
    is_large = segment_share - other_share > MIN_SHARE_DIFFERENCE or segment_share > MIN_SHARE_RATIO * other_share
    covariance = estimate_mean((has_label - has_label.mean()) * (is_inside - is_inside.mean()), group)
    if not is_large or covariance.value < MIN_STANDARD_ERRORS * covariance.standard_error:
        return None
    return NonrandomLabels(tuple(segment), segment_share, other_share, float(1 - has_label.mean()))


def find_new_class_labels(batch: PredictedBatch) -> NewClassLabels | None:
    """Measure the errors on test's labels of classes that train lacks, or return None if there is no such label."""
    if batch.task.new_classes is None:
        return None
    rows = batch.labelled_rows
    labels = batch.rows.labels[rows]
    is_new = labels >= batch.task.output_count
    if not is_new.any():
        return None
    is_misclassified = labels != predict_classes(batch.rows.predictions[rows])
    error_share = estimate_mean((is_new & is_misclassified).astype(float), batch.rows.group[rows])
    target = batch.dataset.targets[batch.reference.target_name].take(batch.dataset_indices[rows])
    is_recoded = bool(is_new.all() and is_misclassified.all()) and not target.is_constant
    return NewClassLabels(error_share, is_recoded)


def _select_labelling_columns(batch: PredictedBatch) -> dict[str, Column]:
    """Return the columns that may determine which rows have a label.

    Labels often arrive in order of time, or only for the rows that the model selected, so ordered identifiers and the
    prediction are included.
    """
    dataset = batch.dataset
    columns = batch.select_segment_features()
    for name in dataset.identifiers:
        column = dataset.features.get(name)
        if column is not None and column.kind is not ColumnKind.TEXT:
            columns[name] = column
    if dataset.prediction is not None:
        columns[dataset.prediction.name] = dataset.prediction
    return columns
