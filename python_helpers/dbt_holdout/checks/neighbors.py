"""Checks whether test rows are near copies of train rows, overlap their windows, or belong to the same entities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.leak_limits import (
    MIN_CHANCE_MULTIPLE,
    MIN_DUPLICATES,
    exceeds_leak_tolerance,
    get_leak_severity,
    is_significant_count,
)
from dbt_holdout.checks.neighbor_evidence import NeighborEvidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.settings import Settings
from dbt_holdout.inspection.memorization import LeakEffect
from dbt_holdout.inspection.near_duplicates import NearDuplicates

SYNTHETIC_CHANCE_SHARE = 0.015
"""Up to this share of independent rows are matched as synthetic, since their density is only estimated."""
MIN_SHIFTED_SHARE = 0.05
"""A split by time shares the windows at its cut, which are a smaller share of test."""
MIN_ADJACENT_SHARE = 0.5
"""In a shuffled series, a larger share of test rows are next to a train row."""
MIN_ERROR_RATIO = 1.1
"""A leak flatters a model if the error without it is this many times the error with it."""
MIN_CATEGORY_ERROR_RATIO = 2.0
"""The same, for entities that may be categories: an honest category lowers the error too."""
MIN_EFFECT_Z_SCORE = 2.0
"""The two errors must also differ by this many standard errors."""


def check_neighbors(evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding on near duplicates, and the most specific explanation of related rows on both sides."""
    leaks, neighbors, settings = evidence.leaks, evidence.neighbors, evidence.settings
    if leaks is None or neighbors is None:
        return
    shares_entities = leaks.overlap.shared_key_count or leaks.overlap.shared_group_count
    duplicates = []
    if not (leaks.design.expects_recurrence and shares_entities):
        duplicates = list(_check_near_duplicates(neighbors.near_duplicates, settings))
    yield from duplicates
    if shares_entities or any(finding.is_failure for finding in duplicates):
        return
    explanations = (
        _check_shifted_values(neighbors),
        _check_series(neighbors),
        _check_undeclared_entities(neighbors, settings),
        _check_synthetic_rows(neighbors),
    )
    findings = [finding for finding in explanations if finding]
    if findings:
        yield max(findings, key=lambda finding: finding.requires_decision)


def _check_near_duplicates(duplicates: NearDuplicates, settings: Settings) -> Iterator[Finding]:
    """Judge the test rows that nearly equal a train row, against the rate within each side."""
    if duplicates.match_count < MIN_DUPLICATES:
        return
    probability = MIN_CHANCE_MULTIPLE * duplicates.chance_share + 1 / duplicates.query_count
    if probability >= 1 or not is_significant_count(duplicates.match_count, duplicates.query_count, probability):
        return
    match_share = duplicates.match_count / duplicates.query_count
    excess_share = min((match_share - duplicates.chance_share) / duplicates.searched_train_share, 1.0)
    values = {"excess_share": excess_share, "chance_share": duplicates.chance_share}
    yield Finding(
        FindingCode.NEAR_DUPLICATE_ROWS, get_leak_severity(excess_share, settings), None, values, excess_share
    )


def _check_shifted_values(neighbors: NeighborEvidence) -> Finding | None:
    """Note test rows whose lagged values are in a train row far more often than by coincidence."""
    shifted = neighbors.shifted_values
    if shifted is None:
        return None
    share = (shifted.match_count - shifted.chance_count) / shifted.test_count
    # Both counts are random, so test how the matches divide between them.
    is_significant = is_significant_count(shifted.match_count, shifted.match_count + shifted.chance_count, 0.5)
    if share < MIN_SHIFTED_SHARE or not is_significant:
        return None
    values = {
        "test_share": share,
        "features": (shifted.source_feature, shifted.lagged_feature),
        "has_lags": True,
        "time_feature": neighbors.series.time_feature if neighbors.series else None,
    }
    return _make_note(FindingCode.OVERLAPPING_WINDOWS, None, values, neighbors.series_effect)


def _check_series(neighbors: NeighborEvidence) -> Finding | None:
    """Note a series whose rows alternate between the sides, unless a model is measured to gain nothing."""
    series, effect = neighbors.series, neighbors.series_effect
    if series is None or series.test_share < MIN_ADJACENT_SHARE or (effect and not _is_flattering(effect)):
        return None
    values = {
        "test_share": series.test_share,
        "features": series.gradual_features,
        "has_lags": False,
        "time_feature": series.time_feature,
    }
    return _make_note(FindingCode.OVERLAPPING_WINDOWS, None, values, effect)


def _check_undeclared_entities(neighbors: NeighborEvidence, settings: Settings) -> Finding | None:
    """Note entities with rows on both sides that no `group` names, unless a model is measured to gain nothing.

    With no target, the note requires a decision only if an entity's rows are alike in many ways.
    """
    entities, effect = neighbors.shared_entities, neighbors.entity_effect
    if entities is None or not exceeds_leak_tolerance(entities.test_share, settings):
        return None
    if effect is None and entities.may_be_category:
        return None
    min_ratio = MIN_CATEGORY_ERROR_RATIO if entities.may_be_category else MIN_ERROR_RATIO
    if effect and not _is_flattering(effect, min_ratio):
        return None
    values = {
        "test_share": entities.test_share,
        "id_features": entities.id_features,
        "is_prefix": entities.is_prefix,
        "is_measurement": entities.is_measurement,
        "traits": entities.traits,
    }
    note = _make_note(FindingCode.UNDECLARED_SHARED_ENTITIES, entities.id_features[0], values, effect)
    return replace(note, requires_decision=effect is not None or entities.is_pervasive)


def _check_synthetic_rows(neighbors: NeighborEvidence) -> Finding | None:
    """Note test rows that were interpolated between train rows, or that are closer to one than chance explains."""
    rows = neighbors.synthetic_rows
    if rows is None:
        return None
    for is_interpolated, is_matched in ((True, rows.is_interpolated), (False, rows.is_near_copy)):
        match_count = int(is_matched.sum())
        if match_count >= MIN_DUPLICATES and is_significant_count(match_count, len(is_matched), SYNTHETIC_CHANCE_SHARE):
            values = {"test_share": is_matched.mean(), "is_interpolated": is_interpolated}
            return _make_note(FindingCode.NEIGHBORING_ROWS, None, values, neighbors.synthetic_effect)
    return None


def _is_flattering(effect: LeakEffect, min_ratio: float = MIN_ERROR_RATIO) -> bool:
    """Return whether a model's error is materially and significantly lower with the leak."""
    is_significant = effect.clean_error - effect.leaked_error > MIN_EFFECT_Z_SCORE * effect.standard_error
    return bool(is_significant and effect.clean_error > min_ratio * effect.leaked_error)


def _make_note(code: FindingCode, feature: str | None, values: dict[str, Any], effect: LeakEffect | None) -> Finding:
    """Build a note that requires a decision, with `effect` among its values if it flatters a model."""
    values = values | {"effect": effect if effect and _is_flattering(effect) else None}
    return Finding(code, Severity.NOTE, feature, values, float(values["test_share"]), requires_decision=True)
