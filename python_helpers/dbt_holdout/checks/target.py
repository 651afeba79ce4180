"""Checks whether a target's distribution changed, whether test lacks classes, and whether a feature reveals it."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from dbt_holdout.checks.column import SEVERITIES
from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.inspection.class_shift import measure_class_shift
from dbt_holdout.inspection.column_shift import LimitStatus
from dbt_holdout.inspection.target_shift import MIN_LABELLED_SHARE, TargetShift
from dbt_holdout.performance.task import MIN_ROWS_PER_CLASS, infer_task


def check_targets(evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding for each target that changed, and notes on absent classes and on features that reveal one."""
    for target in evidence.dataset.targets.values():
        yield from _check_distribution(evidence, target)
    for leakage in evidence.target_leakage:
        features = [other.feature for other in evidence.target_leakage if other.target == leakage.target]
        values = {**asdict(leakage), "features": features}
        yield Finding(FindingCode.TARGET_LEAKAGE, Severity.NOTE, leakage.feature, values, requires_decision=True)


def _check_distribution(evidence: Evidence, target: Column) -> Iterator[Finding]:
    """Report the shift of `target`, by the class rule if no other rule fails it, and the classes that test lacks."""
    shift = evidence.target_shifts.get(target.name)
    labelled_rows = np.flatnonzero(~target.is_null)
    labels = target.take(labelled_rows)
    partition = evidence.dataset.partition.take(labelled_rows)
    has_both_sides = partition.is_test.any() and not partition.is_test.all()
    if has_both_sides and not (shift and shift.is_recoded) and _has_classes(evidence, labels, labelled_rows):
        labelled_share = float(partition.is_test.sum() / evidence.dataset.partition.is_test.sum())
        is_exceeded = shift is not None and shift.status is LimitStatus.EXCEEDED
        if not is_exceeded and (class_shift := measure_class_shift(labels, partition)):
            shift = TargetShift(
                target=target.name,
                status=LimitStatus.EXCEEDED,
                size=class_shift.size,
                change=class_shift.change,
                is_recoded=False,
                labelled_share=labelled_share,
                auc=None,
            )
        is_final = labelled_share >= MIN_LABELLED_SHARE and not evidence.settings.time
        yield from _check_absent_classes(labels, partition.is_test, is_final)
    if shift is not None:
        yield _report_shift(shift)


def _has_classes(evidence: Evidence, labels: Column, rows: np.ndarray) -> bool:
    """Return whether `labels`, which are a target's values in `rows`, are classes rather than numbers or free text."""
    if labels.kind is ColumnKind.TEXT or labels.is_categorical:
        return len(np.unique(labels.values)) * MIN_ROWS_PER_CLASS <= len(labels)
    prediction = evidence.dataset.prediction
    if labels.name == next(iter(evidence.dataset.targets)):
        task = infer_task(labels, None if prediction is None else prediction.take(rows), evidence.settings.metric)
    else:
        task = infer_task(labels, prediction=None, metric=None)
    return task is not None and not task.is_regression


def _check_absent_classes(labels: Column, is_test: np.ndarray, is_final: bool) -> Iterator[Finding]:
    """Note train's classes that test lacks.

    A single remaining class requires a decision if test `is_final`, which means that no more labels are to come.
    """
    train_counts, test_counts = count_by_side(np.unique_inverse(labels.hash_values()).inverse_indices, is_test)
    is_absent = test_counts == 0
    if not is_absent.any():
        return
    values = {
        "absent_count": np.count_nonzero(is_absent),
        "class_count": np.count_nonzero(train_counts),
        "train_share": train_counts[is_absent].sum() / train_counts.sum(),
    }
    requires_decision = bool(np.count_nonzero(test_counts) == 1 and is_final)
    yield Finding(FindingCode.ABSENT_CLASSES, Severity.NOTE, labels.name, values, requires_decision=requires_decision)


def _report_shift(shift: TargetShift) -> Finding:
    """Convert `shift` to a finding."""
    code = FindingCode.TARGET_RECODED if shift.is_recoded else FindingCode.TARGET_SHIFT
    values = {
        "auc": shift.auc,
        "labelled_share": shift.labelled_share,
        "is_partly_labelled": shift.labelled_share < MIN_LABELLED_SHARE,
    }
    return Finding(code, SEVERITIES[shift.status], shift.target, values, shift.size, change=shift.change)
