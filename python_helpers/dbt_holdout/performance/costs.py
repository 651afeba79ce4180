"""Attributes the relative loss to features. A feature's part is its cost, on the scale of `max_loss`."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.partition import count_by_side
from dbt_holdout.performance.batch import PredictedBatch, concatenate_sides
from dbt_holdout.performance.coverage import UncoveredRows
from dbt_holdout.performance.faults import Fault, find_faults
from dbt_holdout.performance.inputs import coarsen_bins
from dbt_holdout.performance.measurement import MIN_ESTIMATE_GROUPS, LabelGap, MetricMeasurement
from dbt_holdout.performance.metrics import compute_influence
from dbt_holdout.performance.relevance import MIN_RELEVANCE_SHARE, NEGLIGIBLE_LOSS
from dbt_holdout.performance.stuck_values import StuckValue

SIMULATED_ROWS = 1000
"""Enough for a simulation whose error is dominated by the surrogate's."""
MAX_COST_RATIO = 2
"""A cost is at most this many times its rough estimate, so that no feature is blamed for a loss it cannot cause."""


@dataclass(frozen=True)
class CostAttribution:
    """The features' costs, and the faults among their causes."""

    costs: dict[str, float]
    """For every feature: the cost of its shift and of its fault together."""
    fault_costs: dict[str, float]
    """For each feature with a fault. The expected metric does not include these."""
    stuck_values: tuple[StuckValue, ...]
    faulty_features: tuple[str, ...]
    """The missing or corrupted features that the model may depend on, the costliest first."""

    @property
    def total_fault_cost(self) -> float:
        """The loss that all faults add to the expected one."""
        return sum(self.fault_costs.values())


def attribute_costs(
    batch: PredictedBatch,
    measurement: MetricMeasurement,
    gap: LabelGap | None,
    uncovered: UncoveredRows,
    failing_features: Collection[str],
) -> CostAttribution:
    """Find the faults, and attribute their cost and the expected loss to the features."""
    costs = dict.fromkeys(batch.reference.relevance, 0.0) | _attribute_expected_loss(batch, measurement)
    fault_costs = {}
    stuck_values = []
    for fault in find_faults(batch, failing_features):
        cost = _estimate_fault_cost(batch, measurement, gap, fault)
        if fault.stuck_value is not None:
            if not cost > NEGLIGIBLE_LOSS:
                continue
            stuck_values.append(fault.stuck_value)
        fault_costs[fault.feature] = max(cost, 0.0)
        costs[fault.feature] += fault_costs[fault.feature]
    if uncovered.is_excessive and uncovered.feature is not None and uncovered.feature in costs:
        costs[uncovered.feature] = max(costs[uncovered.feature], measurement.expected_loss.value)
    faulty_features = _select_faulty_features(batch.reference.relevance, fault_costs, failing_features)
    faulty_features.sort(key=lambda name: (-costs.get(name, np.inf), name))
    return CostAttribution(costs, fault_costs, tuple(stuck_values), tuple(faulty_features))


def _select_faulty_features(
    relevance: dict[str, float], fault_costs: dict[str, float], failing_features: Collection[str]
) -> list[str]:
    """Return the features with a costly or relevant fault, and the failing ones whose relevance is unknown."""
    names = {name for name in failing_features if name not in relevance}
    for name, cost in fault_costs.items():
        if cost > NEGLIGIBLE_LOSS or relevance[name] >= MIN_RELEVANCE_SHARE:
            names.add(name)
    return list(names)


def _attribute_expected_loss(batch: PredictedBatch, measurement: MetricMeasurement) -> dict[str, float]:
    """Divide the expected loss among the features, by the effect of each one's marginal shift."""
    effects = _compute_marginal_effects(batch, measurement.expectation.expected_influence * measurement.loss_scale)
    loss = max(measurement.expected_loss.value, 0.0)
    # A feature that is only correlated with the cause shows part of its effect. Squaring assigns most to the cause.
    sum_of_squares = sum(effect**2 for effect in effects.values())
    return {
        name: min(loss * effect**2 / sum_of_squares, MAX_COST_RATIO * effect)
        for name, effect in effects.items()
        if effect
    }


def _compute_marginal_effects(batch: PredictedBatch, row_losses: np.ndarray) -> dict[str, float]:
    """Return the increase in the mean of `row_losses` that each feature's shift would cause alone, or 0."""
    layout = batch.reference.layout
    models = batch.reference.models
    rows, is_test = concatenate_sides(batch.train_rows, batch.test_rows)
    train_losses = row_losses[batch.train_rows]
    test_losses = row_losses[batch.test_rows]
    # Centre each side separately, or any feature that separates the sides would appear to cause their difference.
    centred_losses = np.r_[train_losses - train_losses.mean(), test_losses - test_losses.mean()]
    effects: dict[str, float] = {}
    for index in np.union1d(models.surrogate.inputs.indices, models.stand_in.first_model.inputs.indices):
        bins = coarsen_bins(batch.rows.bins[rows, index], layout.is_categorical[index])
        train_counts, test_counts = count_by_side(bins, is_test)
        mean_losses = np.bincount(bins, centred_losses) / (train_counts + test_counts).clip(1)
        share_changes = test_counts / len(test_losses) - train_counts / len(train_losses)
        feature = layout.features[index]
        effects[feature] = max(effects.get(feature, 0.0), float(mean_losses @ share_changes))
    return effects


def _estimate_fault_cost(
    batch: PredictedBatch, measurement: MetricMeasurement, gap: LabelGap | None, fault: Fault
) -> float:
    """Estimate the cost of `fault` from its rows' labels if there are enough, and otherwise by simulation."""
    simulated_cost = _simulate_fault(batch, fault) * measurement.loss_scale
    if gap is None:
        return simulated_cost
    is_suspect = np.isin(batch.labelled_rows, fault.suspect_rows)
    if np.count_nonzero(is_suspect) < MIN_ESTIMATE_GROUPS:
        return simulated_cost
    observed_cost = gap.residuals[is_suspect].mean() * len(fault.suspect_rows) / len(batch.test_rows)
    return min(float(observed_cost), MAX_COST_RATIO * simulated_cost)


def _simulate_fault(batch: PredictedBatch, fault: Fault) -> float:
    """Return the change in the surrogate's metric when the fault's peer rows are given its suspect rows' values."""
    reference = batch.reference
    sample = batch.rows.take(batch.train_rows[:SIMULATED_ROWS])
    peers = batch.rows.take(fault.peer_rows[:SIMULATED_ROWS])
    suspect_bins = batch.rows.bins[np.resize(fault.suspect_rows, len(peers.bins))]
    corrupted_bins = np.where(reference.layout.features == fault.feature, suspect_bins, peers.bins)

    bins = np.vstack([sample.bins, peers.bins, corrupted_bins])
    predictions = batch.task.pad_predictions(reference.models.surrogate.predict(bins))
    outcomes = batch.task.compute_outcomes(np.r_[sample.labels, peers.labels, peers.labels], predictions)
    sample_rows = np.arange(len(sample.labels))
    gradient = reference.metric.linearize(predictions, sample_rows, outcomes[sample_rows]).gradient
    peer_influence = compute_influence(gradient, outcomes)[len(sample_rows) :]
    intact_influence, corrupted_influence = np.split(peer_influence, 2)
    return fault.affected_share * float((corrupted_influence - intact_influence).mean())
