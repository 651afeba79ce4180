"""The measurements of one batch from which its harm is decided."""

from collections.abc import Collection
from dataclasses import dataclass

from dbt_holdout.performance.costs import CostAttribution, attribute_costs
from dbt_holdout.performance.coverage import UncoveredRows, find_uncovered_rows
from dbt_holdout.performance.expectation import DoublyRobustEstimator
from dbt_holdout.performance.in_sample import InSampleSymptom, detect_in_sample_predictions
from dbt_holdout.performance.labels import NewClassLabels, NonrandomLabels, find_new_class_labels, find_nonrandom_labels
from dbt_holdout.performance.measurement import LabelGap, MetricMeasurement, measure_label_gap, measure_metric


@dataclass(frozen=True)
class BatchDiagnostics:
    """The deciding metric's values, and the conditions that limit how far they can be trusted."""

    measurement: MetricMeasurement
    gap: LabelGap | None
    """None if too few test groups have labels."""
    in_sample_symptom: InSampleSymptom | None
    uncovered: UncoveredRows
    attribution: CostAttribution
    nonrandom_labels: NonrandomLabels | None
    new_class_labels: NewClassLabels | None

    @property
    def is_target_recoded(self) -> bool:
        """Whether test's labels cannot be matched to train's classes."""
        return self.new_class_labels is not None and self.new_class_labels.is_recoded


def diagnose_batch(estimator: DoublyRobustEstimator, failing_features: Collection[str]) -> BatchDiagnostics:
    """Measure the deciding metric, and look for each condition that would invalidate it."""
    batch = estimator.batch
    measurement = measure_metric(estimator, batch.reference.metric)
    gap = measure_label_gap(estimator, measurement)
    in_sample_symptom = detect_in_sample_predictions(estimator, has_enough_labels=gap is not None)
    uncovered = find_uncovered_rows(batch, is_in_sample=in_sample_symptom is not None)
    return BatchDiagnostics(
        measurement=measurement,
        gap=gap,
        in_sample_symptom=in_sample_symptom,
        uncovered=uncovered,
        attribution=attribute_costs(batch, measurement, gap, uncovered, failing_features),
        nonrandom_labels=find_nonrandom_labels(batch),
        new_class_labels=find_new_class_labels(batch),
    )
