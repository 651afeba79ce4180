"""The limits that the checks of copies and of neighbors share."""

import math

import scipy

from dbt_holdout.core.finding import Severity
from dbt_holdout.core.settings import Settings
from dbt_holdout.inspection.tolerance import compute_tolerated_share

SIGNIFICANCE_LEVEL = 1e-4
MIN_DUPLICATES = 5
MIN_DETAILED_COPIES = 3
"""Fewer distinct rows than `MIN_DUPLICATES` suffice if each is too detailed to coincide."""
MIN_CHANCE_MULTIPLE = 2
"""Test must have this many times the share of duplicates that train has within itself."""


def is_significant_count(success_count: int, trial_count: int, probability: float) -> bool:
    """Return whether a binomial variable rarely reaches `success_count`."""
    return bool(scipy.special.bdtrc(success_count - 1, trial_count, probability) < SIGNIFICANCE_LEVEL)


def exceeds_leak_tolerance(share: float, settings: Settings) -> bool:
    """Return whether `share` of test is too much to leak."""
    # A high `max_auc` accepts drift but not leaks, so the default is the upper limit.
    max_auc = min(settings.max_auc, Settings.model_fields["max_auc"].default)
    limit = compute_tolerated_share(max_auc)
    return share >= limit or math.isclose(share, limit)


def get_leak_severity(share: float, settings: Settings) -> Severity:
    """Return the severity of a leak in `share` of test."""
    return Severity.FAIL if exceeds_leak_tolerance(share, settings) else Severity.NOTE
