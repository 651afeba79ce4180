"""Compares one period of one segment with train."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pyarrow as pa

from dbt_holdout.checks.baseline_evidence import BaselineEvidence
from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.registry import run_checks
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding_code import FindingKind
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import Period, PeriodFeature
from dbt_holdout.inspection.baseline import FALSE_ALARM_RATE, Anomaly, Baseline, UsualAuc
from dbt_holdout.inspection.profile import Profile
from dbt_holdout.inspection.target_shift import MIN_LABELLED_SHARE
from dbt_holdout.performance.relevance import MIN_RELEVANCE_SHARE
from dbt_holdout.pipeline.evidence_collection import collect_evidence, measure_importance
from dbt_holdout.pipeline.fitted_batch import FittedBatch
from dbt_holdout.pipeline.periods.calendar import EPOCH, MIN_PERIOD_ROWS, compute_end_day
from dbt_holdout.pipeline.periods.segment_harm import correct_segment_harm
from dbt_holdout.pipeline.periods.segment_reference import EncodedRows, SegmentReference
from dbt_holdout.pipeline.verdict import decide_verdict, prioritize_findings

METRIC_COLUMNS = (
    "metric",
    "train_value",
    "expected_value",
    "expected_low",
    "expected_high",
    "actual_value",
    "actual_low",
    "actual_high",
    "labelled_rows",
)
"""A period copies these from the row of `holdout_impact` that decides the harm."""


@dataclass(frozen=True)
class PeriodResult:
    """One period of one segment.

    Attributes
    ----------
    row
        Its row of `holdout_periods`, which `output` completes from `decision`.
    decision
        None if it was not compared.
    baseline
        Its measurement against train's own periods, if it was just compared and has a baseline.
    """

    row: Period
    features: Sequence[PeriodFeature] = ()
    decision: Decision | None = None
    baseline: BaselineEvidence | None = None

    def with_decision(self, decision: Decision) -> PeriodResult:
        """Return this result with `decision`, and with the row's columns that follow from it."""
        row = replace(self.row, verdict=decision.verdict, harm=decision.harm, top_feature=decision.top_feature)
        return replace(self, row=row, decision=decision)


def list_period_days(row: Period, every: str) -> range:
    """Return the period's days since 1970, or none if the comparison has no `time`."""
    if row.period is None:
        return range(0)
    start_day = (row.period - EPOCH).days
    return range(start_day, compute_end_day(start_day, every))


def measure_held_out_auc(reference: SegmentReference, others: EncodedRows, period: EncodedRows, n_jobs: int) -> float:
    """Return the AUC of one of train's own periods against `others`. Tasks are single-threaded, whatever `n_jobs`."""
    return reference.fit_batch(others, period, uses_train_encoder=True).fit.auc.value


def compare_periods(
    reference: SegmentReference, periods: Sequence[tuple[Period, pa.Table]], n_jobs: int
) -> list[PeriodResult]:
    """Compare each period, given as its row and its sample. Tasks are single-threaded, whatever `n_jobs`."""
    return [compare_period(reference, row, sample) for row, sample in periods]


def compare_period(reference: SegmentReference, row: Period, sample: pa.Table) -> PeriodResult:
    """Collect the evidence on one period's `sample`, run the checks, and decide its verdict."""
    rows = reference.reader.read_rows(sample, Side.TEST)
    period = EncodedRows(rows, reference.model.encoder.transform(rows.columns))
    profiles = _compute_profiles(reference, period)
    usual_auc = reference.usual_auc
    batch = reference.fit_batch(reference.train, period, uses_train_encoder=usual_auc is not None)

    days = list_period_days(row, reference.info.settings.every)
    baseline = _measure_against_baseline(reference, usual_auc, batch, profiles, days) if usual_auc else None
    segment_test_count = None if reference.segment is None else reference.test_count
    evidence = collect_evidence(batch, baseline=baseline, segment_test_count=segment_test_count)
    findings = run_checks(evidence)
    if segment_test_count and not any(finding.is_failure for finding in findings):
        evidence = correct_segment_harm(evidence)
    findings = prioritize_findings(findings, evidence)

    drift_kinds = (FindingKind.COLUMN, FindingKind.TARGET)
    failing_columns = {
        finding.feature for finding in findings if finding.is_failure and finding.code.kind in drift_kinds
    }
    features = []
    for column_baseline, profile in profiles:
        drifts = column_baseline.profiler.measure_drift(profile.counts, column_baseline.train_profile.counts)
        for name, drift in drifts.items():
            feature = PeriodFeature(
                period=row.period,
                segment=row.segment,
                feature=name,
                drift=drift,
                usual_drift=column_baseline.usual_drift.get(name),
                is_unusual=name in failing_columns,
                null_share=float(rows.columns[name].is_null.mean()),
                train_null_share=float(reference.train.rows.columns[name].is_null.mean()),
            )
            features.append(feature)
    result = PeriodResult(_add_figures(row, evidence), features, baseline=baseline)
    return result.with_decision(decide_verdict(findings, evidence))


def _compute_profiles(reference: SegmentReference, period: EncodedRows) -> list[tuple[Baseline, Profile]]:
    """Profile the features, and each target that has nearly as many labels as in train, each with its baseline."""
    feature_baseline = reference.baselines.features
    profiles = [(feature_baseline, feature_baseline.profiler.compute_profile(period.matrix.bins))]
    for name, target_baseline in reference.baselines.targets.items():
        if name not in period.rows.columns:
            continue
        target = period.rows.columns[name]
        labelled = np.flatnonzero(~target.is_null)
        expected_label_count = target_baseline.labelled_share * len(period.rows)
        if len(labelled) >= max(MIN_PERIOD_ROWS, MIN_LABELLED_SHARE * expected_label_count):
            profiler = target_baseline.baseline.profiler
            bins = profiler.encoder.compute_bins({name: target.take(labelled)})
            profiles.append((target_baseline.baseline, profiler.compute_profile(bins)))
    return profiles


def _measure_against_baseline(
    reference: SegmentReference,
    usual_auc: UsualAuc,
    batch: FittedBatch,
    profiles: Sequence[tuple[Baseline, Profile]],
    days: range,
) -> BaselineEvidence:
    """Find the period's unusual columns, and test its AUC against `usual_auc`."""
    max_auc = reference.info.settings.max_auc
    relevance = reference.model.performance.relevance if reference.model.performance else {}
    relevant_features = {name for name, share in relevance.items() if share >= MIN_RELEVANCE_SHARE}
    anomalies: dict[str, Anomaly] = {}
    for baseline, profile in profiles:
        anomalies |= baseline.find_anomalies(profile, days, max_auc, reference.test_count, relevance, relevant_features)

    auc = batch.fit.auc
    is_significant = auc.low > usual_auc.high and auc.p_value < FALSE_ALARM_RATE / reference.test_count
    is_auc_comparable = not reference.is_partial and not reference.baselines.features.find_seasons(days)
    is_auc_unusual = is_auc_comparable and auc.value > max_auc and is_significant
    top_feature = None
    if is_auc_unusual and not anomalies:
        _, importance = measure_importance(batch)
        usual_drift = reference.baselines.features.usual_drift
        # A feature that drifts in every period is always important. A drift of d alone adds about d / 2 to the AUC.
        top_feature = max(importance, key=lambda name: importance[name] - usual_drift.get(name, 0) / 2, default=None)
    row_count = int(batch.rows.is_test.sum())
    incidents = reference.baselines.incidents
    return BaselineEvidence(
        anomalies=anomalies,
        auc=auc,
        usual_auc=usual_auc,
        is_auc_unusual=is_auc_unusual,
        top_feature=top_feature,
        row_count=row_count,
        is_auc_comparable=is_auc_comparable,
        incidents={name: [EPOCH + timedelta(day) for day in start_days] for name, start_days in incidents.items()},
    )


def _add_figures(row: Period, evidence: Evidence) -> Period:
    """Return `row` with the period's AUC, the usual AUC and the model's metric."""
    row = replace(row, auc=evidence.auc.value)
    if evidence.baseline:
        usual_auc = evidence.baseline.usual_auc
        row = replace(row, usual_auc=usual_auc.value, usual_auc_low=usual_auc.low, usual_auc_high=usual_auc.high)
    for impact in evidence.performance.rows if evidence.performance else ():
        if impact.decides_harm:
            row = replace(row, **{name: getattr(impact, name) for name in METRIC_COLUMNS})
    return row
