"""Reports a change in how the target depends on the features."""

from collections.abc import Iterator

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode

MIN_EXPLAINED_SHARE = 0.5
"""If faults cost more than this share of the gap, fixing them comes before retraining."""


def check_concept(evidence: Evidence) -> Iterator[Finding]:
    """Yield a CONCEPT_DRIFT note if test's labels depend on the features differently from train's.

    Parameters
    ----------
    evidence
        Its `performance` and `settings.max_loss` are read.

    Yields
    ------
    Finding
        Its cost is the part of the gap from the expected to the actual value that no fault explains.
    """
    assessment = evidence.performance
    if assessment is None or assessment.concept_drift is None:
        return
    drift = assessment.concept_drift
    fault_costs = assessment.fault_costs
    total_fault_cost = sum(fault_costs.values())
    faulty_feature = None
    if total_fault_cost > MIN_EXPLAINED_SHARE * drift.gap > 0:
        faulty_feature = max(fault_costs, key=fault_costs.__getitem__)
    max_loss = evidence.settings.max_loss
    is_large_loss = drift.gap > 0 and drift.total_loss > max_loss
    # An improvement of this size suggests that test's features reveal its labels.
    is_large_improvement = drift.gap < -max_loss
    values = {
        "metric": drift.metric,
        "actual_value": drift.actual_value,
        "expected_value": drift.expected_value,
        "segment": drift.segment,
        "labelled_share": drift.labelled_share,
        "is_improvement": drift.gap < 0,
        "is_within_max_loss": drift.total_loss <= max_loss,
        "faulty_feature": faulty_feature,
    }
    yield Finding(
        FindingCode.CONCEPT_DRIFT,
        Severity.NOTE,
        assessment.target_name,
        values,
        size=drift.labelled_share,
        cost=max(drift.gap - total_fault_cost, 0.0),
        requires_decision=is_large_loss or is_large_improvement,
    )
