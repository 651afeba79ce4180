"""Reports test rows that lie where train has almost none, in the features that are relevant to the model."""

from collections.abc import Iterator

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.harm import HarmReasonCode


def check_coverage(evidence: Evidence) -> Iterator[Finding]:
    """Yield an UNCOVERED_ROWS note if too much of test has no counterpart in train.

    Parameters
    ----------
    evidence
        Its `performance` is read.

    Yields
    ------
    Finding
        On the feature, or the prediction, that contributes most to separating those rows from train.
    """
    assessment = evidence.performance
    if assessment is None or assessment.uncovered is None or not assessment.uncovered.is_excessive:
        return
    uncovered = assessment.uncovered
    stuck_features = {stuck.feature for stuck in assessment.stuck_values}
    # The advice is to collect such rows, which is wrong if a defect produced them.
    if assessment.audit.unusable or assessment.audit.inconsistency or uncovered.feature in stuck_features:
        return
    values = {"share": uncovered.share}
    # Labels settle the harm without more rows, and a baseline judges whether such rows are usual.
    requires_decision = assessment.reason.code is HarmReasonCode.UNCOVERED_ROWS and evidence.baseline is None
    yield Finding(
        FindingCode.UNCOVERED_ROWS,
        Severity.NOTE,
        uncovered.feature,
        values,
        size=uncovered.share,
        requires_decision=requires_decision,
    )
