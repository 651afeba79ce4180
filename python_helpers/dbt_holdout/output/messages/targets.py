"""Sentences for the findings on the target."""

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_name, format_names, format_percent
from dbt_holdout.output.messages.changes import describe_change
from dbt_holdout.output.messages.drift import join_change
from dbt_holdout.output.messages.wording import Wording
from dbt_holdout.performance.pure_sets import LeakagePattern

MAX_LISTED_FEATURES = 10
"""Each further feature still has a problem of its own."""
LEAKAGE_PHRASES = {
    LeakagePattern.NULL: "it is null",
    LeakagePattern.NOT_NULL: "it is filled",
    LeakagePattern.VALUES: "it has certain values",
}


def describe_target_change(finding: Finding) -> str:
    """Return a phrase for how a target changed, to follow its name."""
    if finding.code is FindingCode.TARGET_RECODED:
        return "has no label in common between train and test"
    phrase = describe_change(finding.change) if finding.change else "moved"
    auc = finding.values["auc"]
    return phrase if auc is None else f"{phrase} (AUC {auc:.3f} on its own)"


def _describe_target(finding: Finding) -> str:
    """Describe a target's change, and how much of test has labels if many are missing."""
    subject = f"The target {format_name(finding.feature)}"
    if finding.values["is_partly_labelled"]:
        share = format_percent(finding.values["labelled_share"])
        subject = f"Going by the {share} of test that has labels, the target {format_name(finding.feature)}"
    return join_change(subject, describe_target_change(finding), finding)


def _describe_absent_classes(finding: Finding) -> str:
    """Describe how many of train's classes test lacks."""
    values = finding.values
    return (
        f"Test has no label of {values['absent_count']:,} of the {values['class_count']:,} classes of "
        f"{format_name(finding.feature)}, with {format_percent(values['train_share'])} of train's labels."
    )


def _describe_target_leakage(finding: Finding) -> str:
    """Describe a feature that determines the target, or one of its classes."""
    values = finding.values
    name = format_name(finding.feature)
    target = format_name(values["target"])
    share = format_percent(values["explained_share"])
    if values["pattern"] == LeakagePattern.WHOLE_TARGET:
        return f"{name} alone gives away the target {target}: it explains {share} of it."
    return (
        f"{name} gives away the target {target}: {LEAKAGE_PHRASES[values['pattern']]} in {share} of the rows with "
        "one outcome, and in next to no others."
    )


def _advise_on_target_leakage(finding: Finding) -> str:
    """Advise checking when each feature that reveals the target becomes known."""
    features = finding.values["features"]
    names = format_names(features, MAX_LISTED_FEATURES)
    target = format_name(finding.values["target"])
    if len(features) == 1:
        return f"Check that {names} is known before {target} is. If not, take it out of the model."
    return f"Check that {names} are known before {target} is. Take any that is not out of the model."


WORDINGS = {
    FindingCode.TARGET_SHIFT: Wording.from_templates(
        _describe_target,
        "Check how {name} is labelled in test. If the change is real, retrain or recalibrate on recent rows.",
    ),
    FindingCode.TARGET_RECODED: Wording.from_templates(_describe_target, "Code {name} in the same way on both sides."),
    FindingCode.ABSENT_CLASSES: Wording.from_templates(
        _describe_absent_classes, "To measure the model on every class of {name}, add labelled rows of those to test."
    ),
    FindingCode.TARGET_LEAKAGE: Wording(_describe_target_leakage, _advise_on_target_leakage),
}
