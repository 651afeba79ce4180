"""Estimates what the model would lose if features were dropped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout.performance.models import BinnedModel
from dbt_holdout.performance.reference import PerformanceReference
from dbt_holdout.performance.relevance import NEGLIGIBLE_LOSS, NEGLIGIBLE_RELEVANCE_SHARE


@dataclass(frozen=True)
class AblationLoss:
    """The stand-in's metric on held-out train rows, with all features and without some."""

    metric: str
    full_value: float
    ablated_value: float
    uses_prediction: bool
    """Whether the comparison's other figures describe the user's model, unlike these."""


def estimate_ablation_loss(reference: PerformanceReference, features: Sequence[str]) -> AblationLoss | None:
    """Refit the stand-in without `features`, and measure its loss.

    Parameters
    ----------
    reference
        The models fitted on train.
    features
        The names of the features to drop.

    Returns
    -------
    AblationLoss or None
        None if the relative loss is at most `NEGLIGIBLE_LOSS`.
    """
    relevance = reference.feature_relevance.to_label
    if sum(relevance.get(name, 0.0) for name in features) < NEGLIGIBLE_RELEVANCE_SHARE:
        return None
    task = reference.task
    metric = reference.metric
    models = reference.models
    training = models.rows.take(models.rows.fold != 0)
    held_out = models.rows.take(models.rows.fold == 0)
    inputs = models.inputs.take(~np.isin(reference.layout.features, features))
    estimator = models.stand_in.first_model.estimator
    ablated_model = BinnedModel.fit(estimator, inputs, training.bins, training.labels, task.output_count)

    def score_predictions(predictions: np.ndarray) -> float:
        return metric.score(predictions, task.compute_outcomes(held_out.labels, predictions))

    full_value = score_predictions(held_out.stand_in_predictions)
    ablated_value = score_predictions(ablated_model.predict(held_out.bins))
    loss = (ablated_value - full_value) * metric.compute_loss_scale(full_value)
    if loss > NEGLIGIBLE_LOSS:
        return AblationLoss(metric.name, full_value, ablated_value, reference.uses_prediction)
    return None
