"""Compares a batch with a reference, step by step. `compare()`, a fitted reference and dbt's model all call this."""

from dataclasses import dataclass, replace
from functools import partial

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.registry import run_checks
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.progress import LocalCallback, Step
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.side import Side
from dbt_holdout.model_selection.auc import HeldOutScores, measure_auc
from dbt_holdout.model_selection.weights import (
    MAX_UNCOVERED_SHARE,
    MIN_EFFECTIVE_ROWS,
    compute_max_validation_probability,
    compute_weight_cap,
)
from dbt_holdout.pipeline.context import Context
from dbt_holdout.pipeline.fitted_batch import BatchInfo
from dbt_holdout.pipeline.leak_measurement import add_leak_impact, extend_leaks
from dbt_holdout.pipeline.measurement import Measurement, MeasurementTask, measure_batch
from dbt_holdout.pipeline.periods.monitor import MonitoringResult, monitor_periods
from dbt_holdout.pipeline.reference import Reference, build_reference
from dbt_holdout.pipeline.row_digests import Matches, match_with_digests
from dbt_holdout.pipeline.scoring import score_side
from dbt_holdout.pipeline.sides import Batch, open_sides, prepare_batch
from dbt_holdout.pipeline.verdict import decide_verdict, prioritize_findings
from dbt_holdout.sources.engine import Engine
from dbt_holdout.sources.overlap import build_copied_ids, count_overlap
from dbt_holdout.sources.query import SideQuery
from dbt_holdout.sources.sampling import RawSample, count_rows, draw_sample
from dbt_holdout.sources.scores import StagedScores, WeightedScores
from dbt_holdout.sources.source import Source


@dataclass(frozen=True)
class ComparisonResult:
    """Everything that a comparison found, as data.

    Attributes
    ----------
    evidence
        That of `measurement`, with the AUC and the overlap taken over all scored rows.
    findings
        Worst first.
    monitoring
        Every period and segment, if `time` or `by` is set. The other attributes then describe the latest period.
    """

    engine: Engine
    info: BatchInfo
    train: RawSample
    test: RawSample
    measurement: Measurement
    evidence: Evidence
    findings: list[Finding]
    decision: Decision
    scores: WeightedScores
    monitoring: MonitoringResult | None


def run_comparison(
    engine: Engine, settings: Settings, train: Source, test: Source, context: Context
) -> ComparisonResult:
    """Open both sources on `engine`, build the reference from `train`, and compare `test` with it."""
    train_side, test_side = open_sides(engine, settings, train, test)
    batch = prepare_batch(train_side.query.schema, test_side, train.shares_relation(test))
    context.report_step(Step("sampling"))
    return compare_batch(build_reference(train_side), batch, context)


def compare_batch(reference: Reference, batch: Batch, context: Context) -> ComparisonResult:
    """Measure `batch` against `reference`, score its rows, run the checks and decide the verdict."""
    settings, engine = reference.settings, batch.query.engine
    # One file that holds both sides has the same notes on each.
    file_findings = reference.file_findings + (() if batch.shares_relation else batch.file_findings)
    train_row_count = reference.sample.size.row_count
    info = BatchInfo(settings, batch.roles, batch.shares_relation, file_findings, train_row_count, context.estimator)

    monitoring = monitor_periods(reference, batch.query, info, context) if settings.time or settings.by else None
    test = draw_sample(monitoring.latest_query if monitoring else batch.query)
    task = MeasurementTask(info, reference.sample.detach(), test.detach())
    if monitoring:
        task = replace(task, identifiers=monitoring.identifiers, baseline=monitoring.latest_baseline)
    measurement = _measure(reference, task, context)

    context.report_step(Step("scoring every row"))
    staged_scores = _stage_scores(engine, reference.sample, test, measurement)
    evidence, matches = _extend_to_all_rows(measurement, staged_scores, reference, test)
    scores = _weight_scores(staged_scores, evidence, reference.sample, matches)
    covers_test = measurement.uncovered_share <= MAX_UNCOVERED_SHARE
    evidence = replace(
        evidence,
        periods=monitoring.evidence if monitoring else None,
        has_reliable_weights=covers_test and scores.effective_row_count >= MIN_EFFECTIVE_ROWS,
    )

    findings = add_leak_impact(run_checks(evidence), evidence, measurement.model)
    if batch.validation_query and count_rows(batch.validation_query):
        findings += _check_validation_rows(reference, batch.validation_query, info, context)
    findings = prioritize_findings(findings, evidence)
    decision = decide_verdict(findings, evidence)
    if monitoring:
        monitoring = monitoring.adopt_latest_decision(evidence)
    return ComparisonResult(
        engine, info, reference.sample, test, measurement, evidence, findings, decision, scores, monitoring
    )


def _measure(reference: Reference, task: MeasurementTask, context: Context) -> Measurement:
    """Run `task` on a free worker, with the reference's train model, and keep that model for the next batch."""
    task = replace(task, cached_model=reference.cache.train_model, progress=LocalCallback(context.report_step))
    measurement = context.workers.call(partial(measure_batch, task))
    reference.cache.train_model = measurement.model or reference.cache.train_model
    return measurement


def _stage_scores(engine: Engine, train: RawSample, test: RawSample, measurement: Measurement) -> StagedScores:
    """Stage the scores of every row or, with no scorer, those of the samples."""
    if measurement.scorer is None:
        train_table, test_table = map(engine.stage, measurement.sample_scores)
    else:
        train_table = score_side(engine, measurement.scorer, train, Side.TRAIN)
        test_table = score_side(engine, measurement.scorer, test, Side.TEST)
    return StagedScores(engine.store, train_table, test_table)


def _extend_to_all_rows(
    measurement: Measurement, scores: StagedScores, reference: Reference, test: RawSample
) -> tuple[Evidence, Matches]:
    """Replace the samples' AUC and overlap with those of all scored rows, and return the matches too."""
    evidence, leaks = measurement.evidence, measurement.evidence.leaks
    assert leaks is not None
    copied_ids = build_copied_ids(scores.train_table, scores.test_table)
    if measurement.scorer is None:
        return evidence, Matches(leaks.overlap, copied_ids)
    overlap = count_overlap(scores.store.fetch, scores.train_table, scores.test_table, reference.settings)
    counts = scores.fetch_score_counts()
    columns = (counts[name].to_numpy() for name in ("fold", "block", "is_test", "score_bin", "row_count"))
    auc = measure_auc(HeldOutScores(*columns), overlap.copied_share)
    matches = Matches(overlap, copied_ids)
    if reference.digests:
        features = measurement.layout.content_features
        matches = match_with_digests(reference.digests, reference.sample, test, measurement.reader, features, matches)
    leaks = extend_leaks(leaks, evidence.dataset, measurement.model, matches, scores.store)
    return replace(evidence, auc=auc, leaks=leaks), matches


def _weight_scores(scores: StagedScores, evidence: Evidence, train: RawSample, matches: Matches) -> WeightedScores:
    """Weight train's rows, equally unless the AUC is significant, draw the validation rows and mark copies."""
    settings = evidence.settings
    scores_all_rows = train.query is not None and settings.score_rows == "all"
    scored_row_count = train.size.row_count if scores_all_rows else len(train.rows)
    return scores.add_weights(
        weight_cap=compute_weight_cap(scored_row_count) if evidence.auc.is_significant else 1,
        validation_share=settings.validation_share,
        max_probability=compute_max_validation_probability(settings.validation_share),
        is_grouped=bool(settings.group),
        copied_ids=matches.copied_ids if matches.overlap.copied_count else None,
    )


def _check_validation_rows(reference: Reference, query: SideQuery, info: BatchInfo, context: Context) -> list[Finding]:
    """Run the checks with the validation rows as test, and return their failures."""
    task = MeasurementTask(info, reference.sample.detach(), draw_sample(query).detach(), is_reported=False)
    measurement = _measure(reference, task, context)
    evidence = replace(measurement.evidence, has_reliable_weights=measurement.uncovered_share <= MAX_UNCOVERED_SHARE)
    failures = [finding for finding in prioritize_findings(run_checks(evidence), evidence) if finding.is_failure]
    # Their cost is not to the model's metric on test.
    return [replace(finding, values={**finding.values, "is_validation": True}, cost=0.0) for finding in failures]
