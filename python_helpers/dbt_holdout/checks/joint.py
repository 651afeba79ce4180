"""Checks whether a classifier can distinguish the sides."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum, auto
from typing import Any

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import Harm
from dbt_holdout.inspection.baseline import FALSE_ALARM_RATE

MAX_POCKET_SHARE = 0.5
"""An uncovered segment that holds more of test is the drift itself, which `joint_drift` already reports."""


class Remedy(StrEnum):
    """What to do if the drift is real."""

    NONE = auto()
    """The user's model is not harmed."""
    SET_PREDICTION = auto()
    """A proxy model is not harmed, but the user's own may be."""
    COLLECT_ROWS = auto()
    RETRAIN = auto()
    USE_WEIGHTS = auto()


def check_joint_drift(evidence: Evidence) -> Iterator[Finding]:
    """Yield the findings on the AUC, on an undeclared group and on a segment that train hardly covers."""
    auc = evidence.auc
    group_finding = _check_undeclared_group(evidence)
    is_drifted = _is_drifted(evidence)
    if is_drifted or (auc.is_significant and evidence.leading_feature):
        yield _make_drift_finding(evidence, is_drifted, group_finding)
    if group_finding:
        yield group_finding
    yield from _check_uncovered_segment(evidence)

    # With a baseline, the AUC is judged against that of train's own periods instead.
    if is_drifted or evidence.baseline:
        return
    if auc.is_within(evidence.settings.max_auc):
        yield Finding(
            FindingCode.NO_DRIFT, Severity.PASS, values={"auc": auc.value, "is_significant": auc.is_significant}
        )
        return
    group_counts = evidence.dataset.partition.group_counts
    values = {
        "auc_low": auc.low,
        "auc_high": auc.high,
        "is_significant": auc.is_significant,
        "is_grouped": bool(evidence.settings.group),
        "train_count": group_counts[Side.TRAIN],
        "test_count": group_counts[Side.TEST],
    }
    yield Finding(FindingCode.INSUFFICIENT_DATA, Severity.UNCERTAIN, values=values)


def _is_drifted(evidence: Evidence) -> bool:
    """Return whether the AUC exceeds `max_auc`, with Bonferroni's correction where several segments are tested."""
    if evidence.test_count > 1 and evidence.auc.p_value >= FALSE_ALARM_RATE / evidence.test_count:
        return False
    return evidence.auc.exceeds(evidence.settings.max_auc)


def _make_drift_finding(evidence: Evidence, is_drifted: bool, group_finding: Finding | None) -> Finding:
    """Return the failure for an AUC above `max_auc`, or the note for a significant AUC that is not."""
    feature = evidence.leading_feature
    change = next(iter(evidence.get_changes(feature)), None) if feature else None
    size = 2 * evidence.auc.value - 1
    values: dict[str, Any] = {
        "auc": evidence.auc.value,
        "is_most_important": feature == next(iter(evidence.importance), None),
    }
    if not is_drifted:
        return Finding(FindingCode.SLIGHT_DRIFT, Severity.NOTE, feature, values, size, change=change)
    values |= {"remedy": _choose_remedy(evidence)} | _get_ablation_values(evidence, feature)
    return Finding(FindingCode.JOINT_DRIFT, Severity.FAIL, feature, values, size, change=change, cause=group_finding)


def _choose_remedy(evidence: Evidence) -> Remedy:
    """Choose the remedy from the harm, and from how well train covers test."""
    performance = evidence.performance
    if performance and performance.harm is Harm.HARMLESS:
        return Remedy.NONE if performance.uses_prediction else Remedy.SET_PREDICTION
    if not evidence.has_reliable_weights:
        return Remedy.COLLECT_ROWS
    if performance and performance.harm is Harm.HARMFUL:
        return Remedy.RETRAIN
    return Remedy.USE_WEIGHTS


def _get_ablation_values(evidence: Evidence, feature: str | None) -> dict[str, Any]:
    """Return the features that explain the drift together with `feature`, and the loss from dropping them all."""
    explanation = evidence.explanation
    dropped_features = [step.dropped_feature for step in explanation.ablation] if explanation else []
    if not explanation or feature not in dropped_features or explanation.ablation[-1].auc > evidence.settings.max_auc:
        return {"other_features": [], "ablation_loss": None}
    other_features = [name for name in dropped_features if name != feature]
    return {"other_features": other_features, "ablation_loss": explanation.ablation_loss}


def _check_undeclared_group(evidence: Evidence) -> Finding | None:
    """Return a note if the rows come in sets that each keep to one side."""
    group = evidence.undeclared_group
    if group is None:
        return None
    values = {"agreeing_features": group.agreeing_features, "entity_count": group.entity_count}
    # Between periods, sets of rows such as a day's are expected to keep to one side.
    requires_decision = not evidence.settings.time
    return Finding(
        FindingCode.UNDECLARED_GROUP, Severity.NOTE, group.feature, values, requires_decision=requires_decision
    )


def _check_uncovered_segment(evidence: Evidence) -> Iterator[Finding]:
    """Yield a note for the first small segment of test that train hardly covers."""
    for rule in evidence.explanation.rules if evidence.explanation else ():
        if rule.is_pocket and rule.test_share < MAX_POCKET_SHARE:
            values = {"conditions": rule.conditions, "train_share": rule.train_share, "test_share": rule.test_share}
            feature = rule.conditions[0].feature
            note = Finding(FindingCode.UNCOVERED_SEGMENT, Severity.NOTE, feature, values, rule.test_share)
            # A season can cause such a segment, so with `time` the baseline decides.
            yield replace(note, requires_decision=not evidence.settings.time)
            return
