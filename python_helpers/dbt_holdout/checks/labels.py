"""Reports that test's labelled rows are not a random sample of test."""

from collections.abc import Iterator
from dataclasses import asdict

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode


def check_labels(evidence: Evidence) -> Iterator[Finding]:
    """Yield a NONRANDOM_LABELS note if one segment of test has labels more often than the other rows.

    Parameters
    ----------
    evidence
        Its `performance` is read.

    Yields
    ------
    Finding
        On the target. Its size is the share of test that has no label.
    """
    assessment = evidence.performance
    if assessment is None or assessment.nonrandom_labels is None:
        return
    labels = assessment.nonrandom_labels
    yield Finding(
        FindingCode.NONRANDOM_LABELS,
        Severity.NOTE,
        assessment.target_name,
        asdict(labels),
        size=labels.unlabelled_share,
    )
