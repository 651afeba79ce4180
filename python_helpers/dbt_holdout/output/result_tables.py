"""Builds the result tables from a comparison's result."""

from dataclasses import replace

from dbt_holdout.checks.joint import Remedy
from dbt_holdout.core.finding import Severity
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import (
    AblationStep,
    Feature,
    Fold,
    Period,
    Problem,
    RocPoint,
    Segment,
    Summary,
    Tables,
    Verdict,
)
from dbt_holdout.output.feature_table import build_feature_table
from dbt_holdout.output.messages.conditions import describe_conditions
from dbt_holdout.output.messages.decisions import (
    advise_on_decision,
    advise_on_problem,
    describe_decision,
    describe_period,
)
from dbt_holdout.output.messages.findings import describe_finding
from dbt_holdout.output.predicates import ColumnLocation, build_predicate
from dbt_holdout.output.records import serialize_row
from dbt_holdout.pipeline.comparison import ComparisonResult
from dbt_holdout.pipeline.periods.period_comparison import PeriodResult
from dbt_holdout.pipeline.sides import describe_side
from dbt_holdout.sources.source import Source

LEADING_FEATURE_COUNT = 5
"""The history keeps this many rows of `holdout_features`."""


def build_tables(result: ComparisonResult, source_labels: dict[str, str | None]) -> Tables:
    """Build every table but the scores. `source_labels` come from `get_source_labels`."""
    evidence, explanation = result.evidence, result.evidence.explanation
    assert explanation is not None
    auc = evidence.auc
    is_drifted = auc.exceeds(evidence.settings.max_auc)
    features = build_feature_table(result)
    first_ablation_step = AblationStep(0, None, auc.value, auc.low, auc.high, Verdict.DRIFTED)
    periods = result.monitoring.results if result.monitoring else []
    return Tables(
        summary=[_build_summary(result, features, source_labels)],
        problems=_build_problems(result),
        impact=evidence.performance.rows if evidence.performance else [],
        features=features,
        distributions=explanation.distributions,
        segments=_build_segments(result, is_drifted),
        ablation=[first_ablation_step, *explanation.ablation] if is_drifted else [],
        folds=[Fold(fold.fold, fold.auc, fold.train_rows, fold.test_rows) for fold in auc.folds],
        roc=[RocPoint(fold.fold, *point) for fold in auc.folds for point in fold.roc.tolist()],
        periods=[_build_period(period) for period in periods],
        period_features=[feature for period in periods for feature in period.features],
        transform_distributions=explanation.transform_distributions,
        joint_distributions=explanation.relations.cells,
        score_histogram=result.measurement.score_histogram,
    )


def build_error_tables(settings: Settings, train: Source, test: Source, message: str) -> Tables:
    """Build the tables of a comparison that could not run: a summary with the verdict `error`."""
    summary = Summary(
        verdict=Verdict.ERROR,
        message=message,
        on_drift=settings.on_drift,
        on_harm=settings.on_harm,
        max_auc=settings.max_auc,
        settings=settings.to_json(**get_source_labels(train, test)),
        train_source=describe_side(settings, Side.TRAIN, train, test),
        test_source=describe_side(settings, Side.TEST, train, test),
    )
    return Tables([summary])


def get_source_labels(train: Source, test: Source) -> dict[str, str | None]:
    """Return the settings `train`, `test` and `relation` as the user wrote them."""
    if train.shares_relation(test):
        return {"train": None, "test": None, "relation": train.label}
    return {"train": train.label, "test": test.label}


def _build_summary(result: ComparisonResult, features: list[Feature], source_labels: dict[str, str | None]) -> Summary:
    """Build the row of `holdout_summary`."""
    evidence, decision, monitoring = result.evidence, result.decision, result.monitoring
    settings, auc = evidence.settings, evidence.auc
    assert evidence.leaks is not None
    leading_features = [serialize_row(feature) for feature in features[:LEADING_FEATURE_COUNT] if feature.importance]
    advice = decision.advice
    return Summary(
        verdict=decision.verdict,
        message=describe_decision(decision),
        on_drift=settings.on_drift,
        on_harm=settings.on_harm,
        max_auc=settings.max_auc,
        settings=settings.to_json(**source_labels),
        train_source=result.train.schema.description,
        test_source=result.test.schema.description,
        action=advise_on_decision(decision),
        harm=decision.harm,
        period=monitoring.evidence.latest_period if monitoring else None,
        since=monitoring.find_alert_start(decision) if monitoring else None,
        auc=auc.value,
        auc_low=auc.low,
        auc_high=auc.high,
        p_value=auc.p_value,
        top_feature=decision.top_feature,
        train_rows=result.train.size.row_count,
        test_rows=result.test.size.row_count,
        shared_rows=evidence.leaks.overlap.copied_count,
        effective_train_rows=result.scores.effective_row_count,
        fit_train_rows=len(result.train.rows),
        fit_test_rows=len(result.test.rows),
        leading_features=f"[{', '.join(leading_features)}]",
        recommends_weights=bool(advice and not advice.cause and advice.values.get("remedy") == Remedy.USE_WEIGHTS),
        requires_action=decision.requires_action,
    )


def _build_problems(result: ComparisonResult) -> list[Problem]:
    """Build the rows of `holdout_problems`, numbered from 1 for the worst."""
    findings = [finding for finding in result.findings if finding.severity is not Severity.PASS]
    return [
        Problem(
            kind=finding.code.kind,
            code=finding.code,
            feature=finding.feature,
            severity=Severity.FAIL if finding.is_failure else Severity.NOTE,
            finding=describe_finding(finding),
            action=advise_on_problem(finding, result.decision),
            cost=finding.cost,
            problem=rank,
        )
        for rank, finding in enumerate(findings, 1)
    ]


def _build_segments(result: ComparisonResult, is_drifted: bool) -> list[Segment]:
    """Build the rows of `holdout_segments`. Without drift, only a pocket is worth listing."""
    assert result.evidence.explanation is not None
    reader = result.measurement.reader
    rules = [rule for rule in result.evidence.explanation.rules if is_drifted or rule.is_pocket]
    segments = []
    for number, rule in enumerate(rules, 1):
        locations = {}
        for name in {condition.feature for condition in rule.conditions}:
            sql_columns = [column for column in reader.roles[name].sql_columns if column]
            locations[name] = ColumnLocation(sql_columns, reader.get_path(name) or ())
        segment = Segment(
            segment=number,
            predicate=build_predicate(rule.conditions, locations, result.engine),
            description=describe_conditions(rule.conditions),
            direction="over" if rule.test_share > rule.train_share else "under",
            train_share=rule.train_share,
            test_share=rule.test_share,
            is_pocket=rule.is_pocket,
        )
        segments.append(segment)
    return segments


def _build_period(period: PeriodResult) -> Period:
    """Complete a row of `holdout_periods` with its message and its serialised decision."""
    decision_json = period.decision.to_json() if period.decision else None
    return replace(period.row, message=describe_period(period.row, period.decision), decision=decision_json)
