"""Writes the message and the action of a summary or a period."""

from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.tables import Period, PeriodStatus
from dbt_holdout.output.messages.findings import RETRAIN_ACTION, advise_on_finding, describe_finding, describe_harm
from dbt_holdout.pipeline.periods.calendar import MIN_PERIOD_ROWS

MAX_MESSAGE_LENGTH = 240
ELLIPSIS = "..."
NO_ACTION = "Nothing"
UNCOMPARED_PERIOD_MESSAGES = {
    PeriodStatus.EMPTY: "There are no rows.",
    PeriodStatus.TOO_SMALL: f"There are fewer than {MIN_PERIOD_ROWS} rows, too few to compare.",
    PeriodStatus.UNFINISHED: "The period is not over, so it is not compared yet.",
}


def describe_decision(decision: Decision) -> str:
    """Return `holdout_summary.message`: the cause, the harm and the leading note.

    If both sentences do not fit, the message keeps the one that the action is about.
    """
    message = _append_harm(describe_finding(decision.cause), decision)
    if decision.note is None:
        return message
    message_with_note = f"{message} Note: {describe_finding(decision.note)}"
    if len(message_with_note) <= MAX_MESSAGE_LENGTH:
        return message_with_note
    return _append_harm(describe_finding(decision.note), decision) if decision.note.requires_action else message


def advise_on_decision(decision: Decision) -> str:
    """Return `holdout_summary.action`."""
    return advise_on_finding(decision.advice) if decision.advice else RETRAIN_ACTION


def advise_on_problem(finding: Finding, decision: Decision) -> str:
    """Return `holdout_problems.action`. If the summary asks for nothing, every note's action is optional."""
    action = advise_on_finding(finding)
    if decision.requires_action or action.startswith(NO_ACTION):
        return action
    return f"{NO_ACTION}, unless this is unexpected: then {action[0].lower()}{action[1:]}"


def describe_period(row: Period, decision: Decision | None) -> str:
    """Return `holdout_periods.message`."""
    if decision is None:
        return UNCOMPARED_PERIOD_MESSAGES[row.status]
    cause = describe_finding(decision.cause)
    if row.usual_auc is not None and decision.cause.code in (FindingCode.UNUSUAL_DRIFT, FindingCode.NO_DRIFT):
        cause += f" The AUC is {row.auc:.3f}, and usually {row.usual_auc:.3f}."
    elif row.usual_auc is None and row.auc is not None and row.period is not None:
        cause += " Train has too few periods for a baseline."
    return _append_harm(cause, decision)


def _append_harm(cause: str, decision: Decision) -> str:
    """Append the harm to `cause`, within `MAX_MESSAGE_LENGTH`, of which the harm takes at most half."""
    harm = ""
    if decision.harm and decision.harm_reason:
        harm = _truncate(f" {describe_harm(decision.harm, decision.harm_reason)}", MAX_MESSAGE_LENGTH // 2)
    return _truncate(cause, MAX_MESSAGE_LENGTH - len(harm)) + harm


def _truncate(text: str, length: int) -> str:
    """Cut `text` at a space. Unlike `textwrap.shorten`, this keeps the whitespace inside a quoted value."""
    if len(text) <= length:
        return text
    return text[: length - len(ELLIPSIS)].rsplit(" ", 1)[0] + ELLIPSIS
