"""Measures the AUC as the most important columns are dropped, one after another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from dbt_holdout.core.partition import Partition
from dbt_holdout.core.tables import AblationStep, Verdict
from dbt_holdout.core.threads import isolate_process_state
from dbt_holdout.inspection.importance import compute_importances
from dbt_holdout.model_selection.auc import Auc, HeldOutScores, measure_auc
from dbt_holdout.model_selection.crossfit import fit_fold_models, predict_held_out
from dbt_holdout.model_selection.fold_model import FoldModel, Trainer
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MAX_STEPS = 5
"""Bounds the cost, since each step is a refit."""
SCREENING_ROWS_PER_SIDE = 10_000
"""Each step is first fitted on a subsample of this size, which is enough to confirm strong drift."""
SCREENING_GROUP_COUNT = 400
"""That fit stops after the folds that hold out this many CV groups of each side."""
FINAL_GROUP_COUNT = 1_200
"""Unless it confirms drift, the whole sample is fitted, in the folds that hold out this many."""


@dataclass(frozen=True)
class _PartialFit:
    """The models of the first few folds, and their held-out AUC."""

    models: tuple[FoldModel, ...]
    auc: Auc


def classify_auc(auc: Auc, max_auc: float) -> Verdict:
    """Classify an AUC as DRIFTED if it exceeds `max_auc`, SAME if its interval is within it, or INCONCLUSIVE."""
    if auc.exceeds(max_auc):
        return Verdict.DRIFTED
    if auc.is_within(max_auc):
        return Verdict.SAME
    return Verdict.INCONCLUSIVE


def run_ablation(
    encoder: Encoder,
    matrix: FeatureMatrix,
    partition: Partition,
    importance: Mapping[str, float],
    solo_aucs: Mapping[str, float],
    max_auc: float,
    estimator: BaseEstimator | None = None,
    n_jobs: int = 1,
) -> list[AblationStep]:
    """Repeatedly drop the most important column and refit, until the AUC is at most `max_auc`.

    Parameters
    ----------
    encoder, matrix, partition, estimator, n_jobs
        As for `cross_fit`.
    importance
        The result of `compute_importances` with no column dropped.
    solo_aucs
        The result of `compute_solo_aucs`.
    max_auc
        The largest AUC that is not drift.

    Returns
    -------
    list[AblationStep]
        Up to `MAX_STEPS` steps, numbered from 1. Step 0 is the comparison itself.
    """
    if not any(importance.values()):
        return []
    steps: list[AblationStep] = []
    with isolate_process_state():
        full_trainer = Trainer.from_partition(encoder, matrix, partition)
        screening_trainer = _subsample_trainer(full_trainer)
        while any(importance.values()):
            dropped = max(importance, key=importance.__getitem__)
            full_trainer = full_trainer.drop_column(dropped)
            screening_trainer = screening_trainer.drop_column(dropped)
            solo_aucs = {name: auc for name, auc in solo_aucs.items() if name != dropped}

            fit = _fit_first_folds(screening_trainer, SCREENING_GROUP_COUNT, (), estimator, n_jobs)
            if fit.auc.low <= max_auc:
                reusable_models = fit.models if screening_trainer.partition is partition else ()
                fit = _fit_first_folds(full_trainer, FINAL_GROUP_COUNT, reusable_models, estimator, n_jobs)
            auc = fit.auc
            steps.append(
                AblationStep(len(steps) + 1, dropped, auc.value, auc.low, auc.high, classify_auc(auc, max_auc))
            )
            if len(steps) == MAX_STEPS or auc.value <= max_auc:
                break
            importance = compute_importances(fit.models, encoder, matrix, partition, solo_aucs)
    return steps


def _subsample_trainer(trainer: Trainer) -> Trainer:
    """Return a trainer on `SCREENING_ROWS_PER_SIDE` rows of each side, or `trainer` itself if it has no more."""
    rows = trainer.partition.select_first_rows(SCREENING_ROWS_PER_SIDE)
    if len(rows) == len(trainer.partition):
        return trainer
    return Trainer.from_partition(trainer.encoder, trainer.matrix.take(rows), trainer.partition.take(rows))


def _fit_first_folds(
    trainer: Trainer,
    group_count: int,
    fitted_models: tuple[FoldModel, ...],
    estimator: BaseEstimator | None,
    n_jobs: int,
) -> _PartialFit:
    """Fit the folds after `fitted_models`, until `group_count` CV groups of each side have been held out."""
    partition = trainer.partition
    available_count = max(partition.group_counts.min(), 1)
    fold_count = min(math.ceil(partition.fold_count * group_count / available_count), partition.fold_count)
    new_folds = range(len(fitted_models), fold_count)
    models = fitted_models + fit_fold_models(trainer, new_folds, estimator=estimator, quick=True, n_jobs=n_jobs)
    score = predict_held_out(models, trainer.matrix, partition.fold)
    rows = np.flatnonzero(partition.fold < fold_count)
    return _PartialFit(models, measure_auc(HeldOutScores.from_partition(partition.take(rows), score[rows])))
