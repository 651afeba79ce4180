"""Judges whether the test rows that equal a train row are copies or coincidences."""

from enum import IntEnum

import numpy as np
import scipy

from dbt_holdout.checks.leak_evidence import CopyEvidence, LeakEvidence
from dbt_holdout.checks.leak_limits import (
    MIN_CHANCE_MULTIPLE,
    MIN_DETAILED_COPIES,
    MIN_DUPLICATES,
    SIGNIFICANCE_LEVEL,
    exceeds_leak_tolerance,
    get_leak_severity,
    is_significant_count,
)
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.settings import Settings
from dbt_holdout.performance.memorization import LookupGain
from dbt_holdout.sources.overlap import DuplicateCounts

MIN_NOVELTY_RATIO = 10
"""Where most train rows have duplicates, test must instead have this many times fewer rows that are new."""
TRAIN_RATE_CONFIDENCE = 0.99
"""A rate from a few duplicates can be well below the true one."""
MAX_COARSENESS_RATIO = 1.25
"""Train's own rate of duplicates is no guide for test rows that are this much likelier to coincide."""

CERTAIN_RATIO = 100
"""Rows that have this many times the copies that coincidence explains are too detailed to coincide."""
LIKELY_RATIO = 10
MIN_LIKELY_SHARE = 0.6
"""So are those with `LIKELY_RATIO`, if they are this share of all copies, rather than the tail of a coarse table."""
SUSPICIOUS_RATIO = 3
"""The probability of a coincidence omits interactions, so a smaller ratio is within its error."""

MAX_CATEGORY_COUNT = 100
MIN_ROWS_PER_CATEGORY = 10
"""Few distinct rows that each occur this often may be the levels of a category, joined to their attributes."""
MIN_CATEGORY_DUPLICATE_SHARE = 0.9
"""So may any number of distinct rows, if this share of train has duplicates and equal rows differ in their labels."""

MAX_LOOKUP_ERROR_RATIO = 0.5
"""On coincidences, looking the label up in train does no better than a model, and on copies it makes no error."""
MIN_LOOKUP_GAIN = 0.05
"""As a share of the label's variance. A model that is almost perfect gains nothing from copies."""
MIN_LOOKUP_Z_SCORE = 3


class _Certainty(IntEnum):
    """How sure it is that equal rows are copies."""

    COINCIDENCE = 0
    AMBIGUOUS = 1
    COPY = 2


def check_copies(leaks: LeakEvidence, settings: Settings) -> Finding | None:
    """Judge the test rows whose features equal a train row's."""
    overlap, copies = leaks.overlap, leaks.copies
    train, test = overlap.train, overlap.test
    expects_recurrence = leaks.design.expects_recurrence
    has_entities = bool(settings.key or settings.group)

    # In a table of few distinct rows every row has duplicates, and only equal counts show that a side was copied.
    is_identical = (train.row_count, train.checksum) == (test.row_count, test.checksum)
    if is_identical and not expects_recurrence and test.distinct_count >= MIN_DUPLICATES:
        return Finding(FindingCode.IDENTICAL_SIDES, Severity.FAIL, values={"has_entities": has_entities}, size=1.0)
    copied_count = overlap.copied_count - overlap.unchanged_count if expects_recurrence else overlap.copied_count
    values = {
        "copied_count": copied_count,
        "test_row_count": test.row_count,
        "train_duplicate_share": train.duplicate_share,
        "has_entities": has_entities,
    }
    excess_share = _compute_excess_over_train(leaks, copied_count)
    # Entities that recur unchanged equal their own train rows, however detailed those are.
    if copies and copied_count == overlap.copied_count:
        certainty, share = _judge_coincidences(leaks, copies, settings)
        if certainty is _Certainty.COPY:
            excess_share = max(excess_share, share)
        elif certainty is _Certainty.AMBIGUOUS and not exceeds_leak_tolerance(excess_share, settings):
            is_refuted = copies.lookup_gain is not None and not _has_material_gain(copies.lookup_gain)
            code = FindingCode.AMBIGUOUS_DUPLICATE_ROWS
            return Finding(code, Severity.NOTE, None, values, share, requires_decision=not is_refuted)
    if not excess_share:
        return None
    return Finding(FindingCode.DUPLICATE_ROWS, get_leak_severity(excess_share, settings), None, values, excess_share)


def _compute_excess_over_train(leaks: LeakEvidence, copied_count: int) -> float:
    """Return the share of test with copies beyond train's own rate of duplicates, or 0 unless that is far exceeded."""
    overlap, copies = leaks.overlap, leaks.copies
    train, test = overlap.train, overlap.test
    copied_share = copied_count / test.row_count
    if copies:
        is_coarser = copies.test_coincidence_share > MAX_COARSENESS_RATIO * copies.train_coincidence_share
        if is_coarser and copied_share < LIKELY_RATIO * copies.test_coincidence_share:
            return 0.0

    train_share = train.duplicate_share
    is_far_above_chance = (
        copied_share > MIN_CHANCE_MULTIPLE * train_share or 1 - copied_share < (1 - train_share) / MIN_NOVELTY_RATIO
    )
    probability = _bound_duplicate_share(train)
    is_significant = is_significant_count(round(copied_share * test.distinct_count), test.distinct_count, probability)
    # One common row, such as a blank one, can reach any share without a leak, so distinct rows are counted too.
    distinct_count = min(copied_count, overlap.distinct_copied_count)
    distinct_share = distinct_count / test.distinct_count
    is_widespread = distinct_count >= MIN_DUPLICATES and distinct_share > train_share / MIN_CHANCE_MULTIPLE
    if not (is_far_above_chance and is_significant and is_widespread):
        return 0.0
    excess_share = min((copied_share - train_share) / (1 - train_share), distinct_share)
    return min(excess_share / overlap.searched_train_share, 1.0)


def _bound_duplicate_share(train: DuplicateCounts) -> float:
    """Return an upper confidence bound of train's share of duplicates, whose independent events are sets of rows."""
    set_count = train.distinct_count - train.unique_count + 1
    inflation = scipy.special.gammaincinv(set_count, TRAIN_RATE_CONFIDENCE) / set_count
    # Laplace's rule keeps the odds positive and finite.
    odds = inflation * (train.row_count - train.unique_count + 1) / (train.unique_count + 1)
    return float(odds / (1 + odds))


def _judge_coincidences(leaks: LeakEvidence, copies: CopyEvidence, settings: Settings) -> tuple[_Certainty, float]:
    """Return how sure it is that test has copies, whatever train's own duplicates, and the share of test concerned."""
    overlap = leaks.overlap
    copied_share = min(overlap.copied_share / overlap.searched_train_share, 1.0)
    certain_share, likely_share, suspicious_share, repeated_share = (
        copied_share * _find_unexplained_share(copies, ratio)
        for ratio in (CERTAIN_RATIO, LIKELY_RATIO, SUSPICIOUS_RATIO, 0)
    )
    detailed_share = likely_share if likely_share >= MIN_LIKELY_SHARE * repeated_share else certain_share
    is_memorized = copies.lookup_gain is not None and _is_memorized(copies.lookup_gain)

    if leaks.design.expects_recurrence or _has_category_rows(leaks.overlap.train, copies.lookup_gain):
        # Equal rows are then as likely to be one entity or category, seen again.
        is_ambiguous = exceeds_leak_tolerance(detailed_share, settings)
        return (_Certainty.AMBIGUOUS, detailed_share) if is_ambiguous else (_Certainty.COINCIDENCE, 0.0)
    if exceeds_leak_tolerance(detailed_share, settings):
        return _Certainty.COPY, detailed_share
    if exceeds_leak_tolerance(suspicious_share, settings):
        return _Certainty.COPY if is_memorized else _Certainty.AMBIGUOUS, suspicious_share
    if is_memorized and exceeds_leak_tolerance(repeated_share, settings):
        return _Certainty.AMBIGUOUS, repeated_share
    return _Certainty.COPY if certain_share else _Certainty.COINCIDENCE, certain_share


def _has_category_rows(train: DuplicateCounts, gain: LookupGain | None) -> bool:
    """Return whether the features may describe a category that many records share, rather than one record."""
    if train.distinct_count < min(MAX_CATEGORY_COUNT, train.row_count / MIN_ROWS_PER_CATEGORY):
        return True
    if gain is None or train.duplicate_share < MIN_CATEGORY_DUPLICATE_SHARE:
        return False
    return gain.lookup_error > max(MAX_LOOKUP_ERROR_RATIO * gain.model_error, MIN_LOOKUP_GAIN * gain.constant_error)


def _find_unexplained_share(copies: CopyEvidence, ratio: float) -> float:
    """Return the share of the copied rows that are in the largest set of detailed rows with an excess of copies.

    The set must have `ratio` times the copies that coincidence explains. With a `ratio` of 0, it holds all rows.
    """
    copied_weights = copies.weights * copies.is_copied
    observed = copied_weights.cumsum()
    expected = (copies.weights * copies.coincidence_probabilities).cumsum()
    distinct_counts = copies.is_copied.cumsum()
    is_excess = (distinct_counts >= MIN_DETAILED_COPIES) & (observed >= ratio * expected)
    if ratio:
        is_excess &= scipy.special.pdtrc(observed - 1, expected) < SIGNIFICANCE_LEVEL
    if not is_excess.any():
        return 0.0
    end = np.flatnonzero(is_excess)[-1] + 1
    row_counts = (copies.row_counts * copies.is_copied)[:end]
    # A few common rows, such as blank ones, count no more than the next commonest copy does.
    max_count = np.sort(row_counts)[-MIN_DUPLICATES] if distinct_counts[end - 1] >= MIN_DUPLICATES else 1
    return float(copied_weights[:end] @ np.minimum(row_counts, max_count) / (copied_weights @ copies.row_counts))


def _has_material_gain(gain: LookupGain) -> bool:
    """Return whether looking the labels up in train beats a model by enough to flatter a metric."""
    return gain.model_error - gain.lookup_error >= MIN_LOOKUP_GAIN * gain.constant_error


def _is_memorized(gain: LookupGain) -> bool:
    """Return whether train's labels surely predict those of the equal test rows far better than a model does."""
    is_far_better = gain.lookup_error < MAX_LOOKUP_ERROR_RATIO * gain.model_error
    return is_far_better and _has_material_gain(gain) and gain.z_score >= MIN_LOOKUP_Z_SCORE
