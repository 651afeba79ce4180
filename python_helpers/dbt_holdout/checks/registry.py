"""The list of checks. To add one, write its module and add it to `CHECKS`."""

from dbt_holdout.checks.baseline import apply_baseline, check_baseline
from dbt_holdout.checks.column import check_columns
from dbt_holdout.checks.concept import check_concept
from dbt_holdout.checks.coverage import check_coverage
from dbt_holdout.checks.evidence import Check, Evidence
from dbt_holdout.checks.feed import check_feed
from dbt_holdout.checks.joint import check_joint_drift
from dbt_holdout.checks.labels import check_labels
from dbt_holdout.checks.leak import check_leaks
from dbt_holdout.checks.neighbors import check_neighbors
from dbt_holdout.checks.periods import check_periods
from dbt_holdout.checks.prediction import check_prediction
from dbt_holdout.checks.schema import check_schema
from dbt_holdout.checks.stuck_value import check_stuck_values
from dbt_holdout.checks.target import check_targets
from dbt_holdout.core.finding import Finding

CHECKS: tuple[Check, ...] = (
    check_leaks,
    check_neighbors,
    check_joint_drift,
    check_schema,
    check_columns,
    check_targets,
    check_stuck_values,
    check_prediction,
    check_concept,
    check_coverage,
    check_labels,
    check_baseline,
    check_feed,
    check_periods,
)
"""Findings that rank equally keep this order."""


def run_checks(evidence: Evidence) -> list[Finding]:
    """Run every check, and discount the drift that the baseline explains."""
    findings = [finding for check in CHECKS for finding in check(evidence)]
    return apply_baseline(findings, evidence)
