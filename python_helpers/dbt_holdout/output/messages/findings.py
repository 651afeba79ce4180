"""Writes any finding as two sentences: what was found, and what to do."""

from dbt_holdout.checks.evidence import MIN_MATERIAL_COST
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.formatting import format_name, quote_label
from dbt_holdout.core.harm import HarmReason
from dbt_holdout.core.tables import Harm
from dbt_holdout.output.messages import baseline, drift, feed, files, leaks, neighbors, performance, schema, targets
from dbt_holdout.output.messages.harm import describe_harm_reason
from dbt_holdout.output.messages.wording import Wording

RETRAIN_ACTION = "Retrain the model on rows like test's."
"""For harm that no finding explains."""
HARM_LABELS = {Harm.HARMFUL: "Harmful", Harm.HARMLESS: "Harmless", Harm.UNKNOWN: "Harm unknown"}


def describe_finding(finding: Finding) -> str:
    """Return `holdout_problems.finding`."""
    sentence = WORDINGS[finding.code].describe(finding)
    if finding.severity is Severity.UNCERTAIN and finding.code.kind in (FindingKind.COLUMN, FindingKind.TARGET):
        sentence += " More rows would show if that is past the limit."
    if finding.values.get("is_validation"):
        return f"With the validation rows as test: {sentence}"
    return sentence


def advise_on_finding(finding: Finding) -> str:
    """Return what to do about `finding`. Drift that costs the model keeps its own action, however usual it is."""
    if finding.is_discounted and (finding.cost or 0) < MIN_MATERIAL_COST:
        return "Nothing: train's own periods differ as much." if finding.values.get("is_usual") else feed.WAIT_ACTION
    return WORDINGS[finding.code].advise(finding)


def describe_harm(harm: Harm, reason: HarmReason) -> str:
    """Return a sentence with the harm and its reason."""
    return f"{HARM_LABELS[harm]}: {describe_harm_reason(reason)}."


def _format_segment(finding: Finding) -> str:
    """Format the condition for a segment's rows."""
    return f"{format_name(finding.values['by'])} is {quote_label(finding.values['segment'])}"


def _describe_segment(finding: Finding) -> str:
    """Describe the cause of a segment's verdict, and its harm."""
    assert finding.cause is not None
    sentence = f"Where {_format_segment(finding)}: {describe_finding(finding.cause)}"
    if reason := finding.values["harm_reason"]:
        harm_reason = HarmReason.from_values(reason)
        sentence += f" {describe_harm(finding.values['harm'], harm_reason)}"
    return sentence


def _advise_on_segment(finding: Finding) -> str:
    """Advise checking the segment's leading feature."""
    subject = "the rows" if finding.feature is None else format_name(finding.feature)
    return f"Check {subject} where {_format_segment(finding)}."


def _describe_earlier_period(finding: Finding) -> str:
    """Describe the alert of a period that was completed since the last build, but is not the latest."""
    assert finding.cause is not None
    return f"In the period from {finding.values['period']}: {describe_finding(finding.cause)}"


def _advise_on_earlier_period(finding: Finding) -> str:
    """Return the action for the earlier period's own cause."""
    assert finding.cause is not None
    return RETRAIN_ACTION if finding.cause.severity is Severity.PASS else advise_on_finding(finding.cause)


WORDINGS: dict[FindingCode, Wording] = {
    **baseline.WORDINGS,
    **drift.WORDINGS,
    **feed.WORDINGS,
    **files.WORDINGS,
    **neighbors.WORDINGS,
    **targets.WORDINGS,
    **leaks.WORDINGS,
    **performance.WORDINGS,
    **schema.WORDINGS,
    FindingCode.EARLIER_PERIOD_ALERT: Wording(_describe_earlier_period, _advise_on_earlier_period),
    FindingCode.SEGMENT_DRIFT: Wording(_describe_segment, _advise_on_segment),
    FindingCode.SEGMENT_HARM: Wording(_describe_segment, _advise_on_segment),
}
