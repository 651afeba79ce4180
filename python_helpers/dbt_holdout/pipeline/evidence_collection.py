"""Takes the measurements that the checks need. Every batch, period and segment passes through `collect_evidence`."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from joblib import Parallel, delayed

from dbt_holdout.checks.baseline_evidence import BaselineEvidence
from dbt_holdout.checks.evidence import Evidence, Explanation, SchemaEvidence
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.tables import FeatureStatus
from dbt_holdout.inspection.ablation import run_ablation
from dbt_holdout.inspection.column_shift import ColumnShift, LimitStatus, measure_column_shifts
from dbt_holdout.inspection.distributions import compute_distributions, compute_transform_distributions
from dbt_holdout.inspection.entities import find_undeclared_group
from dbt_holdout.inspection.importance import compute_importances, find_interacting_pairs
from dbt_holdout.inspection.relations import find_changed_relations
from dbt_holdout.inspection.segments import find_segments
from dbt_holdout.inspection.solo import compute_solo_aucs
from dbt_holdout.inspection.target_shift import compute_target_distributions, measure_target_shifts
from dbt_holdout.model_selection.auc import HeldOutScores, measure_auc
from dbt_holdout.performance.ablation import estimate_ablation_loss
from dbt_holdout.performance.assessment import Assessment, assess_performance
from dbt_holdout.pipeline.fitted_batch import FittedBatch
from dbt_holdout.pipeline.leak_measurement import measure_leaks
from dbt_holdout.pipeline.neighbor_measurement import measure_neighbors
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MAX_GROUP_CANDIDATES = 5
"""An undeclared group makes its traits the most important features, so only the leading ones are examined."""


def collect_evidence(
    batch: FittedBatch,
    *,
    baseline: BaselineEvidence | None = None,
    segment_test_count: int | None = None,
    explain: bool = False,
    n_jobs: int = 1,
) -> Evidence:
    """Measure everything that the checks need, from the samples alone.

    Parameters
    ----------
    baseline
        The batch measured against train's own periods, if it is a period and train has enough of them.
    segment_test_count
        If the batch is a segment, the number of segments that are tested together.
    explain
        Whether to add the explanations, which change no verdict.
    """
    dataset, settings = batch.dataset, batch.info.settings
    needs_importance = explain or (baseline is None and batch.fit.auc.exceeds(settings.max_auc))
    (solo_aucs, importance), column_shifts = _run_concurrently(
        lambda: measure_importance(batch) if needs_importance else ({}, {}),
        lambda: _measure_column_shifts(batch, baseline),
        n_jobs=n_jobs,
    )
    schema = _describe_schema(batch)
    if baseline:
        failing_features = baseline.anomalies.keys() & dataset.features.keys()
    else:
        failing_features = {name for name, shift in column_shifts.items() if shift.status is LimitStatus.EXCEEDED}

    leaks = None if segment_test_count else measure_leaks(batch)
    auc = batch.fit.auc
    if leaks and leaks.overlap.copied_count:
        scores = HeldOutScores.from_partition(dataset.partition, batch.fit.log_odds)
        auc = measure_auc(scores, leaks.overlap.copied_share)

    evidence = Evidence(
        settings=settings,
        schema=schema,
        dataset=dataset,
        auc=auc,
        importance=importance,
        solo_aucs=solo_aucs,
        column_shifts=column_shifts,
        target_shifts=measure_target_shifts(_select_measured_columns(batch, baseline), settings.max_auc),
        target_leakage=batch.model.target_leakage if batch.model else [],
        undeclared_group=find_undeclared_group(dataset, list(importance)[:MAX_GROUP_CANDIDATES]),
        leaks=leaks,
        neighbors=measure_neighbors(batch, leaks) if leaks else None,
        performance=_assess_performance(batch, {*failing_features, *schema.train_only_columns}, n_jobs),
        baseline=baseline,
        test_count=segment_test_count or 1,
    )
    return replace(evidence, explanation=_explain_drift(batch, evidence, n_jobs)) if explain else evidence


def measure_importance(batch: FittedBatch) -> tuple[dict[str, float], dict[str, float]]:
    """Return each feature's own AUC, and the positive permutation importances in descending order."""
    partition = batch.dataset.partition
    solo_aucs = compute_solo_aucs(batch.encoder, batch.matrix, partition)
    if not batch.fit.auc.is_significant:
        return solo_aucs, {}
    importance = compute_importances(batch.fit.classifier.models, batch.encoder, batch.matrix, partition, solo_aucs)
    ranked = sorted(importance.items(), key=lambda item: -item[1])
    return solo_aucs, {name: value for name, value in ranked if value > 0}


def _run_concurrently(*functions: Callable[[], Any], n_jobs: int) -> list[Any]:
    """Call each of `functions` on a thread, and return their results in order."""
    return Parallel(min(n_jobs, len(functions)), prefer="threads")(delayed(function)() for function in functions)


def _select_measured_columns(batch: FittedBatch, baseline: BaselineEvidence | None) -> Dataset:
    """Return the dataset, reduced to the unusual columns for a period that is compared on train's encoder.

    The changes of the other columns could only become notes, which such a period does not report.
    """
    dataset = batch.dataset
    if not baseline or not batch.uses_train_encoder:
        return dataset
    features = {name: column for name, column in dataset.features.items() if name in baseline.anomalies}
    # A column's unparsed text belongs to the description of that column.
    features |= {name: column for name, column in dataset.features.items() if column.unparsed_from in features}
    targets = {name: column for name, column in dataset.targets.items() if name in baseline.anomalies}
    return replace(dataset, features=features, targets=targets)


def _measure_column_shifts(batch: FittedBatch, baseline: BaselineEvidence | None) -> dict[str, ColumnShift]:
    """Measure each feature's change, on bins of both sides: train's bins cannot isolate a value that is new in test."""
    max_auc = batch.info.settings.max_auc
    if not batch.uses_train_encoder:
        return measure_column_shifts(batch.dataset, batch.encoder, batch.matrix, max_auc)
    dataset = _select_measured_columns(batch, baseline)
    if not dataset.features:
        return {}
    encoder = Encoder.fit(dataset)
    return measure_column_shifts(dataset, encoder, encoder.transform(dataset.features), max_auc)


def _describe_schema(batch: FittedBatch) -> SchemaEvidence:
    """Collect the differences between the sides' columns and formats."""
    roles = batch.info.roles
    # No text is left unparsed in a column that is read as text labels.
    text_label_aliases = {batch.reader.roles[name].alias for name in batch.reader.text_label_names}
    aliases = [role.alias for role in roles if role.is_compared and role.alias not in text_label_aliases]
    readers = [batch.reader.readers[alias] for alias in aliases]
    return SchemaEvidence(
        train_only_columns=[role.name for role in roles if role.status is FeatureStatus.TRAIN_ONLY],
        test_only_columns=[role.name for role in roles if role.status is FeatureStatus.TEST_ONLY],
        filter_columns=[role.name for role in roles if role.is_filter_column],
        format_notes=[note for reader in readers for note in reader.format_notes],
        file_findings=batch.info.file_findings,
    )


def _assess_performance(batch: FittedBatch, failing_features: Collection[str], n_jobs: int) -> Assessment | None:
    """Estimate the model's metric on the batch, if train's target could be modelled."""
    model = batch.model
    if model is None or model.performance is None:
        return None
    matrix = batch.matrix
    if not batch.uses_train_encoder:
        matrix = FeatureMatrix(model.encoder.compute_bins(batch.dataset.features, n_jobs=n_jobs), ())
    return assess_performance(
        model.performance,
        batch.dataset,
        matrix,
        batch.fit.log_odds,
        max_loss=batch.info.settings.max_loss,
        failing_features=failing_features,
    )


def _explain_drift(batch: FittedBatch, evidence: Evidence, n_jobs: int) -> Explanation:
    """Find the segments and the changed relations, run the ablation, and tabulate the distributions."""
    dataset, encoder, matrix, info = batch.dataset, batch.encoder, batch.matrix, batch.info
    partition, max_auc = dataset.partition, info.settings.max_auc
    is_drifted = batch.fit.auc.exceeds(max_auc)
    ablated_importance = evidence.importance if is_drifted else {}
    sql_features = [name for name in dataset.features if batch.reader.get_path(name) is not None]

    ablation, rules, distributions = _run_concurrently(
        lambda: run_ablation(
            encoder, matrix, partition, ablated_importance, evidence.solo_aucs, max_auc, info.estimator, n_jobs
        ),
        lambda: find_segments(dataset, encoder, matrix, broad=is_drifted, among=sql_features),
        lambda: compute_distributions(dataset, encoder, matrix) + compute_target_distributions(dataset),
        n_jobs=n_jobs,
    )
    ablation_loss = None
    if ablation and batch.model and batch.model.performance:
        ablation_loss = estimate_ablation_loss(batch.model.performance, [step.dropped_feature for step in ablation])
    pairs = find_interacting_pairs(batch.fit, encoder, matrix, partition) if batch.fit.auc.is_significant else []
    return Explanation(
        rules=rules,
        ablation=ablation,
        ablation_loss=ablation_loss,
        relations=find_changed_relations(dataset, encoder, matrix, pairs),
        distributions=distributions,
        transform_distributions=compute_transform_distributions(dataset, encoder, matrix, evidence.column_shifts),
    )
