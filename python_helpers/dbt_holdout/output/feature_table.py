"""Builds `holdout_features`, which has a row for every column of either side."""

from collections.abc import Iterator

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import Feature, FeatureStatus
from dbt_holdout.output.messages.changes import describe_change
from dbt_holdout.output.messages.formats import describe_format_note
from dbt_holdout.output.messages.performance import describe_stuck_value
from dbt_holdout.output.messages.schema import describe_identifier
from dbt_holdout.output.messages.targets import describe_target_change
from dbt_holdout.pipeline.comparison import ComparisonResult
from dbt_holdout.pipeline.roles import ColumnRole


def build_feature_table(result: ComparisonResult) -> list[Feature]:
    """Return the rows of `holdout_features`, most important first."""
    features = [feature for role in result.info.roles for feature in _build_rows(role, result)]
    return sorted(features, key=lambda row: (-(row.importance or 0), row.status is not FeatureStatus.USED))


def _build_rows(role: ColumnRole, result: ComparisonResult) -> Iterator[Feature]:
    """Yield a row for each column that is parsed out of the stored column `role`."""
    if not role.is_compared:
        yield Feature(role.name, role.status)
        return
    evidence = result.evidence
    relevance = evidence.performance.relevance if evidence.performance else {}
    reader = result.measurement.reader.readers[role.alias]
    for name in reader.names:
        phrases = _describe_changes(name, result)
        status = _get_status(role, name, result, has_changed=bool(phrases) or name in evidence.importance)
        if name in evidence.dataset.identifiers:
            phrases.append(describe_identifier(evidence.dataset.identifiers[name]))
        if name == reader.names[0]:
            phrases += map(describe_format_note, reader.format_notes)
        is_used = status is FeatureStatus.USED
        null_shares = result.measurement.null_shares[name]
        yield Feature(
            feature=name,
            status=status,
            importance=evidence.importance.get(name, 0.0) if is_used else None,
            solo_auc=evidence.solo_aucs.get(name, 0.5) if is_used else None,
            relevance=relevance.get(name),
            train_null_share=null_shares[Side.TRAIN],
            test_null_share=null_shares[Side.TEST],
            finding="; ".join(phrases) or None,
        )


def _describe_changes(name: str, result: ComparisonResult) -> list[str]:
    """Return a phrase for each of the column's changes or, if it has none, for its leading finding."""
    if changes := result.evidence.get_changes(name):
        return [describe_change(change) for change in changes]
    findings = [finding for finding in result.findings if finding.feature == name]
    phrases = (_describe_finding(finding) for finding in findings if not finding.values.get("is_validation"))
    return [phrase for phrase in phrases if phrase][:1]


def _describe_finding(finding: Finding) -> str | None:
    """Return a phrase for a finding on how a column changed, or None for any other finding."""
    if finding.code in (FindingCode.TARGET_SHIFT, FindingCode.TARGET_RECODED):
        return describe_target_change(finding)
    if finding.change is None or finding.code.kind is not FindingKind.COLUMN:
        return None
    if finding.code is FindingCode.STUCK_VALUE:
        return describe_stuck_value(finding.change)
    return describe_change(finding.change)


def _get_status(role: ColumnRole, name: str, result: ComparisonResult, has_changed: bool) -> FeatureStatus:
    """Return the status of the parsed column `name`. An identifier whose nulls or format changed counts as used."""
    dataset = result.evidence.dataset
    if role.status is not FeatureStatus.USED:
        return role.status
    if name not in dataset.features:
        return FeatureStatus.EXCLUDED
    if name in dataset.identifiers and not has_changed:
        return FeatureStatus.IDENTIFIER
    return FeatureStatus.CONSTANT if dataset.features[name].is_constant else FeatureStatus.USED
