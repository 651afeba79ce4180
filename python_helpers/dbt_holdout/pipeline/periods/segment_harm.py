"""Corrects a segment's harm for the number of segments that are tested together."""

import math
from dataclasses import replace

import scipy

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.harm import HarmReasonCode
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import Harm, Impact
from dbt_holdout.inspection.baseline import FALSE_ALARM_RATE
from dbt_holdout.performance.estimate import DEFAULT_CONFIDENCE, Estimate

ESTIMATED_CHANGE_CODES = (HarmReasonCode.ACTUAL_CHANGE, HarmReasonCode.EXPECTED_CHANGE)
"""Harm for these reasons rests on a test at `DEFAULT_CONFIDENCE`, which one of many segments passes by chance."""


def correct_segment_harm(evidence: Evidence) -> Evidence:
    """Return `evidence` with unknown harm, if its loss is not significant after Bonferroni's correction."""
    performance = evidence.performance
    if performance is None or performance.harm is not Harm.HARMFUL:
        return evidence
    if performance.reason.code not in ESTIMATED_CHANGE_CODES:
        return evidence
    impact = next(row for row in performance.rows if row.decides_harm)
    train_count, test_count = evidence.dataset.partition.group_counts[[Side.TRAIN, Side.TEST]].tolist()
    values = performance.reason.values
    # Train's metric has the variance of test's, in inverse proportion to the sizes.
    standard_error = _get_standard_error(impact) * math.sqrt(1 + test_count / train_count)
    change = Estimate(abs(values["test_value"] - values["train_value"]), standard_error, test_count)
    if change.is_significantly_above(0, 1 - FALSE_ALARM_RATE / evidence.test_count):
        return evidence
    reason = replace(performance.reason, values={**values, "is_uncertain": True})
    return replace(evidence, performance=replace(performance, harm=Harm.UNKNOWN, reason=reason))


def _get_standard_error(impact: Impact) -> float:
    """Return the standard error of the test value that decides the harm, from the width of its interval."""
    low, high = impact.expected_low, impact.expected_high
    if impact.by_labels:
        low, high = impact.actual_low, impact.actual_high
    assert low is not None
    assert high is not None
    return float((high - low) / 2 / scipy.special.ndtri(DEFAULT_CONFIDENCE))
