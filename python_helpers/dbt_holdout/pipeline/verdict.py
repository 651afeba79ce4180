"""Ranks the findings, and decides the verdict. Every comparison, period and segment is decided here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dbt_holdout.checks.evidence import MIN_MATERIAL_COST, Evidence
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.harm import HarmReason, HarmReasonCode
from dbt_holdout.core.tables import Harm, Verdict
from dbt_holdout.performance.relevance import MIN_RELEVANCE_SHARE

FUNDAMENTAL_KINDS = (FindingKind.LEAK, FindingKind.SCHEMA)
"""Until a failure of these kinds is fixed, no other figure is reliable."""
COPY_CODES = (FindingCode.IDENTICAL_SIDES, FindingCode.DUPLICATE_ROWS, FindingCode.UNCHANGED_SNAPSHOT)
NEIGHBOR_CODES = (FindingCode.NEAR_DUPLICATE_ROWS, FindingCode.NEIGHBORING_ROWS, FindingCode.OVERLAPPING_WINDOWS)


def prioritize_findings(findings: Sequence[Finding], evidence: Evidence) -> list[Finding]:
    """Drop redundant findings, attribute the costs, and rank the result."""
    findings = assign_costs(_drop_redundant_findings(findings), evidence.costs)
    return _attribute_concept_cost(rank_findings(findings, evidence.settings.target), evidence)


def assign_costs(findings: Sequence[Finding], costs: Mapping[str, float]) -> list[Finding]:
    """Give each feature's cost to one of its findings: a failure if there is one, and the most specific."""
    priced_features = {finding.feature for finding in findings if finding.cost is not None}
    unassigned_costs = {feature: cost for feature, cost in costs.items() if feature not in priced_features}
    priced = []
    for finding in sorted(
        findings, key=lambda finding: (not finding.is_failure, finding.code.kind is FindingKind.JOINT)
    ):
        if finding.size and finding.code.kind not in FUNDAMENTAL_KINDS and finding.feature in unassigned_costs:
            finding = replace(finding, cost=unassigned_costs.pop(finding.feature))
        priced.append(finding)
    return priced


def rank_findings(findings: Sequence[Finding], targets: Sequence[str] = ()) -> list[Finding]:
    """Sort worst first: failures, then by cost to the model, then those that require an action, then by size."""
    target_names = {name.lower() for name in targets}

    def get_rank(finding: Finding) -> tuple[bool | float, ...]:
        """Return the sort key."""
        # An undeclared group makes many columns look drifted, and a faulty feature can shift the target.
        is_undeclared_group = (finding.cause or finding).code is FindingCode.UNDECLARED_GROUP
        baseline_ratio = finding.values.get("baseline_ratio", 0)
        is_unusual_target = bool(baseline_ratio) and str(finding.feature).lower() in target_names
        return (
            not finding.is_failure,
            not _is_fundamental_failure(finding),
            -_get_material_cost(finding),
            not finding.requires_action,
            finding.is_discounted,
            not is_undeclared_group,
            is_unusual_target,
            -baseline_ratio,
            -finding.size,
        )

    return sorted(findings, key=get_rank)


def decide_verdict(findings: Sequence[Finding], evidence: Evidence) -> Decision:
    """Decide the verdict, the harm, and which of the ranked `findings` the message and the action report."""
    verdict, cause = _find_cause(findings)
    failures = tuple((finding.code, finding.feature) for finding in findings if finding.is_failure)
    harm, harm_reason = _decide_harm(findings, evidence)
    if harm is not Harm.HARMFUL and (alert := _find_earlier_harm(findings)):
        harm, harm_reason = Harm.HARMFUL, HarmReason.from_values(alert.values["harm_reason"])
        # The latest period's findings do not explain an earlier period's harm.
        cause = cause if verdict is Verdict.LEAKED else alert
        return Decision(verdict, cause, cause, None, harm, harm_reason, cause.feature, failures)

    advice: Finding | None = cause if cause.is_failure else _find_passing_advice(findings, cause)
    top_feature = cause.feature if verdict is Verdict.DRIFTED else None
    if harm is Harm.HARMFUL and not _is_fundamental_failure(cause):
        costliest = max(findings, key=_get_material_cost)
        if _get_material_cost(costliest) or cause.is_failure:
            cause = advice = costliest
            top_feature = costliest.feature
        elif advice and not advice.requires_action:
            advice = None

    # With a baseline, the most important feature is usually just the most seasonal one.
    leading_feature = None if evidence.baseline else evidence.leading_feature
    return Decision(
        verdict=verdict,
        cause=cause,
        advice=advice,
        note=_find_leading_note(findings, verdict, cause, advice),
        harm=harm,
        harm_reason=harm_reason,
        top_feature=top_feature or leading_feature,
        failures=failures,
    )


def _find_cause(findings: Sequence[Finding]) -> tuple[Verdict, Finding]:
    """Return the verdict and the first finding that explains it."""
    failures = [finding for finding in findings if finding.is_failure]
    for finding in failures:
        if _is_leak(finding):
            return Verdict.LEAKED, finding
    if failures:
        return Verdict.DRIFTED, failures[0]
    for finding in findings:
        if finding.severity is Severity.UNCERTAIN:
            return Verdict.INCONCLUSIVE, finding
    return Verdict.SAME, next(finding for finding in findings if finding.severity is Severity.PASS)


def _find_passing_advice(findings: Sequence[Finding], cause: Finding) -> Finding:
    """Return the first finding that requires an action, or else `cause`. Collecting more rows comes last."""
    for finding in findings:
        if finding.requires_action and finding.code is not FindingCode.INSUFFICIENT_DATA:
            return finding
    return cause


def _decide_harm(findings: Sequence[Finding], evidence: Evidence) -> tuple[Harm | None, HarmReason | None]:
    """Return the assessed harm and its reason, unless a leak or an unfinished period makes it unknown."""
    if not evidence.settings.target:
        return None, None
    if evidence.awaits_complete_period:
        return Harm.UNKNOWN, None
    if evidence.performance is None:
        return Harm.UNKNOWN, HarmReason(HarmReasonCode.TARGET_NOT_MODELLED)
    if evidence.performance.harm is Harm.HARMLESS and any(map(_may_flatter_model, findings)):
        return Harm.UNKNOWN, HarmReason(HarmReasonCode.LEAK)
    return evidence.performance.harm, evidence.performance.reason


def _find_earlier_harm(findings: Sequence[Finding]) -> Finding | None:
    """Return the alert of a harmful period that no build has reported. As in the latest, segments do not count."""
    for finding in findings:
        is_whole_period = finding.code is FindingCode.EARLIER_PERIOD_ALERT and finding.values["segment"] is None
        if is_whole_period and finding.values["harm"] == Harm.HARMFUL:
            return finding
    return None


def _may_flatter_model(finding: Finding) -> bool:
    """Return whether `finding` is a leak, certain or suspected, that could hide a loss on test."""
    # An undeclared group keeps to one side, so the model has not seen test's groups.
    return _is_leak(finding) and finding.requires_action and finding.code is not FindingCode.UNDECLARED_GROUP


def _is_leak(finding: Finding) -> bool:
    """Return whether `finding` is of the kind `leak`, or reports an earlier period that leaked."""
    return finding.code.kind is FindingKind.LEAK or finding.values.get("verdict") == Verdict.LEAKED


def _find_leading_note(
    findings: Sequence[Finding], verdict: Verdict, cause: Finding, advice: Finding | None
) -> Finding | None:
    """Return the finding that the action is about or, with the verdict `same`, the first note that has a size."""
    if advice and advice is not cause:
        return advice
    if verdict is not Verdict.SAME:
        return None
    for finding in findings:
        is_news = finding.severity is Severity.NOTE and finding.size and not finding.is_discounted
        if is_news and finding.code.kind is not FindingKind.JOINT:
            return None if finding is cause else finding
    return None


def _drop_redundant_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Drop a stuck column's general finding, and the findings on neighbors if test fails for exact copies."""
    stuck_features = {finding.feature for finding in findings if finding.code is FindingCode.STUCK_VALUE}
    has_copies = any(finding.is_failure and finding.code in COPY_CODES for finding in findings)

    def is_redundant(finding: Finding) -> bool:
        """Return whether another finding says the same more precisely."""
        if finding.code in NEIGHBOR_CODES:
            return has_copies
        is_general = finding.code not in (FindingCode.STUCK_VALUE, FindingCode.UNUSUAL_COLUMN)
        return is_general and finding.code.kind is FindingKind.COLUMN and finding.feature in stuck_features

    return [finding for finding in findings if not is_redundant(finding)]


def _attribute_concept_cost(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """Give the cost of concept drift to a period's leading failure too, if the model relies on its feature.

    A fault in such a feature looks like a changed relation with the target.
    """
    if not evidence.baseline or not evidence.performance or not findings[0].is_failure:
        return findings
    leader, *others = findings
    costs = [finding.cost or 0 for finding in findings if finding.code is FindingCode.CONCEPT_DRIFT]
    is_relevant = evidence.performance.relevance.get(leader.feature or "", 0) >= MIN_RELEVANCE_SHARE
    if not is_relevant or leader.code.kind in FUNDAMENTAL_KINDS or max(costs, default=0) <= (leader.cost or 0):
        return findings
    return [replace(leader, cost=max(costs)), *others]


def _is_fundamental_failure(finding: Finding) -> bool:
    """Return whether `finding` is a failure of one of `FUNDAMENTAL_KINDS`."""
    return finding.is_failure and finding.code.kind in FUNDAMENTAL_KINDS


def _get_material_cost(finding: Finding) -> float:
    """Return the finding's cost, or 0 if it is below `MIN_MATERIAL_COST`."""
    return finding.cost if finding.cost and finding.cost >= MIN_MATERIAL_COST else 0.0
