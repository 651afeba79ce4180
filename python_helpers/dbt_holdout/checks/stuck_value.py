"""Reports a relevant feature that is stuck on one value in a segment of test."""

from collections.abc import Iterator
from dataclasses import asdict

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Change, Finding, Severity
from dbt_holdout.core.finding_code import FindingCode


def check_stuck_values(evidence: Evidence) -> Iterator[Finding]:
    """Yield a STUCK_VALUE failure for each feature whose stuck value is costly to the model.

    Parameters
    ----------
    evidence
        Its `performance` is read.

    Yields
    ------
    Finding
        With the feature's whole cost, and a `change` that has the same values.
    """
    assessment = evidence.performance
    if assessment is None:
        return
    for stuck in assessment.stuck_values:
        change = Change(FindingCode.STUCK_VALUE, stuck.feature, asdict(stuck))
        yield Finding(
            change.code,
            Severity.FAIL,
            stuck.feature,
            change.values,
            size=stuck.affected_share,
            cost=assessment.costs[stuck.feature],
            change=change,
        )
