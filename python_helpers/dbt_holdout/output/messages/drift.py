"""Sentences for the findings on drift: in a column, and in all the features together."""

from dbt_holdout.checks.joint import Remedy
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.formatting import format_count, format_name, format_names, format_shares
from dbt_holdout.output.messages.changes import advise_on_change, describe_change
from dbt_holdout.output.messages.conditions import describe_conditions
from dbt_holdout.output.messages.harm import describe_ablation_loss
from dbt_holdout.output.messages.leaks import SET_GROUP_ACTION, describe_undeclared_group
from dbt_holdout.output.messages.wording import Wording

BEYOND_BASELINE = "beyond what train's own periods do"
UNUSUAL_ACTION = "Find what changed in {name} upstream. If the change is real, retrain."
REMEDIES = {
    Remedy.COLLECT_ROWS: "collect train rows like test's and retrain",
    Remedy.RETRAIN: "retrain with more rows like test's",
    Remedy.USE_WEIGHTS: "cross-validate with the scores' weight column as sample weights",
}
CHANGE_CODES = [
    code
    for code in FindingCode
    if code.kind is FindingKind.COLUMN and code not in (FindingCode.STUCK_VALUE, FindingCode.UNUSUAL_COLUMN)
]


def join_change(subject: str, phrase: str, finding: Finding) -> str:
    """Join a column and its change, and say so if the change is unusual for a period."""
    if "baseline_ratio" in finding.values:
        return f"{subject} changed {BEYOND_BASELINE}: it {phrase}."
    return f"{subject} {phrase}."


def _describe_column(finding: Finding) -> str:
    """Describe a feature's leading change."""
    assert finding.change is not None
    return join_change(format_name(finding.feature), describe_change(finding.change), finding)


def _advise_on_column(finding: Finding) -> str:
    """Return the action for a feature's leading change."""
    assert finding.change is not None
    return advise_on_change(finding.change)


def _describe_unusual_column(finding: Finding) -> str:
    """Describe a column that only the baseline shows to have changed."""
    values = finding.values
    sentence = f"{format_name(finding.feature)} changed {BEYOND_BASELINE}"
    if values["other_feature"] is None:
        return f"{sentence}."
    return (
        f"{sentence}: its rank correlation with {format_name(values['other_feature'])} "
        f"is {values['train_correlation']:z.2f} in train and {values['test_correlation']:z.2f} in test."
    )


def _format_leading_feature(finding: Finding) -> str:
    """Return the leading feature's name, or a general term if there is none."""
    return "the features" if finding.feature is None else format_name(finding.feature)


def _describe_joint_drift(finding: Finding) -> str:
    """Describe a significant AUC and its leading feature."""
    degree = " slightly" if finding.code is FindingCode.SLIGHT_DRIFT else ""
    sentence = f"Test differs{degree} from train (AUC {finding.values['auc']:.3f})"
    if finding.cause:
        return f"{sentence}. {describe_undeclared_group(finding.cause)}"
    if finding.feature is not None:
        adverb = "mostly" if finding.values["is_most_important"] else "most harmfully"
        sentence += f", {adverb} in {format_name(finding.feature)}"
    if finding.change:
        sentence += f" ({describe_change(finding.change)})"
    return f"{sentence}."


def _advise_on_joint_drift(finding: Finding) -> str:
    """Name the features to check, the remedy if their change is real, and the cost of dropping them."""
    if finding.cause:
        return SET_GROUP_ACTION
    values, feature = finding.values, _format_leading_feature(finding)
    if values["remedy"] == Remedy.NONE:
        return f"Check {feature} if anything else uses it. This model is not hurt, so it needs no change."
    if values["remedy"] == Remedy.SET_PREDICTION:
        return f"Check {feature} for a fault upstream. To see whether your own model is hurt, set prediction."
    other_features = values["other_features"]
    suspects = format_names([str(finding.feature), *other_features], 3) if other_features else feature
    action = f"Check {suspects} for a fault upstream. If the change is real, {REMEDIES[values['remedy']]}."
    if values["ablation_loss"]:
        action += f" Dropping {'them' if other_features else 'it'} {describe_ablation_loss(values['ablation_loss'])}."
    return action


def _describe_unusual_drift(finding: Finding) -> str:
    """Describe a period whose AUC is above that of train's own periods."""
    location = "" if finding.feature is None else f", mostly in {format_name(finding.feature)}"
    return f"The rows differ from train {BEYOND_BASELINE}{location}."


def _describe_uncovered_segment(finding: Finding) -> str:
    """Describe a segment of test that train hardly covers."""
    values = finding.values
    shares = format_shares(values["train_share"], values["test_share"])
    return f"Train hardly covers the rows where {describe_conditions(values['conditions'])}: {shares}."


def _advise_on_uncovered_segment(finding: Finding) -> str:
    """Advise checking the segment's rows."""
    conditions = describe_conditions(finding.values["conditions"])
    return f"Check the test rows where {conditions}. If they are real, collect train rows like them."


def _describe_no_drift(finding: Finding) -> str:
    """Describe sides that are alike."""
    values = finding.values
    if "usual_auc" in values:
        return f"Nothing changed {BEYOND_BASELINE}."
    relation = "differs from train too little to matter" if values["is_significant"] else "looks like train"
    return f"Test {relation} (AUC {values['auc']:.3f})."


def _advise_on_no_drift(finding: Finding) -> str:
    """Advise using the rows."""
    return f"Nothing: use the {'period' if 'usual_auc' in finding.values else 'test set'} as it is."


def _describe_insufficient_data(finding: Finding) -> str:
    """Describe an AUC whose interval is too wide for a verdict."""
    values = finding.values
    if "usual_auc" in values:
        noun = "groups" if values["is_grouped"] else "rows"
        return f"Too few {noun} to tell: the AUC may be as high as {values['auc_high']:.2f}."
    interval = f"the AUC is between {values['auc_low']:.2f} and {values['auc_high']:.2f}"
    if values["is_significant"]:
        return f"Test differs slightly from train, but {interval}, which may or may not exceed max_auc."
    noun = "group" if values["is_grouped"] else "distinct row"
    train_count, test_count = format_count(values["train_count"], noun), format_count(values["test_count"], noun)
    return f"Too little data to tell: train has {train_count} and test has {test_count}, so {interval}."


def _advise_on_insufficient_data(finding: Finding) -> str:
    """Advise enlarging the smaller side, or the period."""
    values = finding.values
    if "usual_auc" in values:
        return "Choose a longer period with every."
    noun = "groups" if values["is_grouped"] else "rows"
    smaller_side = "test" if values["test_count"] <= values["train_count"] else "train"
    return (
        f"Put more {noun} in {smaller_side}. "
        "If there are no more, a split by hash is still fair, but a score on it will be noisy."
    )


WORDINGS: dict[FindingCode, Wording] = {
    **dict.fromkeys(CHANGE_CODES, Wording(_describe_column, _advise_on_column)),
    FindingCode.UNUSUAL_COLUMN: Wording.from_templates(_describe_unusual_column, UNUSUAL_ACTION),
    FindingCode.JOINT_DRIFT: Wording(_describe_joint_drift, _advise_on_joint_drift),
    FindingCode.SLIGHT_DRIFT: Wording.from_templates(
        _describe_joint_drift, "Nothing, unless so small a change in {name} matters: then lower max_auc."
    ),
    FindingCode.UNUSUAL_DRIFT: Wording(
        _describe_unusual_drift, lambda finding: UNUSUAL_ACTION.format(name=_format_leading_feature(finding))
    ),
    FindingCode.UNCOVERED_SEGMENT: Wording(_describe_uncovered_segment, _advise_on_uncovered_segment),
    FindingCode.NO_DRIFT: Wording(_describe_no_drift, _advise_on_no_drift),
    FindingCode.INSUFFICIENT_DATA: Wording(_describe_insufficient_data, _advise_on_insufficient_data),
}
