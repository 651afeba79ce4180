"""The stable identifiers in `holdout_problems.code`, grouped by `holdout_problems.kind`."""

from enum import StrEnum, auto


class FindingKind(StrEnum):
    """The check that a finding belongs to."""

    LEAK = auto()
    SCHEMA = auto()
    TARGET = auto()
    CONCEPT = auto()
    COLUMN = auto()
    JOINT = auto()
    PREDICTION = auto()
    FEED = auto()


class FindingCode(StrEnum):
    """What was found. docs/problems.md describes each code, and a released code is never renamed."""

    kind: FindingKind

    def __new__(cls, value: str, kind: FindingKind = FindingKind.COLUMN) -> FindingCode:
        code = str.__new__(cls, value)
        code._value_ = value
        code.kind = kind
        return code

    IDENTICAL_SIDES = "identical_sides", FindingKind.LEAK
    DUPLICATE_ROWS = "duplicate_rows", FindingKind.LEAK
    AMBIGUOUS_DUPLICATE_ROWS = "ambiguous_duplicate_rows", FindingKind.LEAK
    UNCHANGED_SNAPSHOT = "unchanged_snapshot", FindingKind.LEAK
    NEAR_DUPLICATE_ROWS = "near_duplicate_rows", FindingKind.LEAK
    NEIGHBORING_ROWS = "neighboring_rows", FindingKind.LEAK
    OVERLAPPING_WINDOWS = "overlapping_windows", FindingKind.LEAK
    SHARED_ENTITIES = "shared_entities", FindingKind.LEAK
    RECURRING_ENTITIES = "recurring_entities", FindingKind.LEAK
    AMBIGUOUS_SHARED_GROUPS = "ambiguous_shared_groups", FindingKind.LEAK
    UNDECLARED_SHARED_ENTITIES = "undeclared_shared_entities", FindingKind.LEAK
    UNDECLARED_GROUP = "undeclared_group", FindingKind.LEAK
    PARTIAL_LEAK_CHECK = "partial_leak_check", FindingKind.LEAK

    MISSING_COLUMN = "missing_column", FindingKind.SCHEMA
    ASSUMED_LABEL = "assumed_label", FindingKind.SCHEMA
    TEST_ONLY_COLUMN = "test_only_column", FindingKind.SCHEMA
    CONSTANT_FEATURES = "constant_features", FindingKind.SCHEMA
    FILTER_COLUMN = "filter_column", FindingKind.SCHEMA
    IDENTIFIER_COLUMN = "identifier_column", FindingKind.SCHEMA
    TYPE_CHANGE = "type_change", FindingKind.SCHEMA
    FORMAT_DIFFERENCE = "format_difference", FindingKind.SCHEMA
    ASSUMED_FORMAT = "assumed_format", FindingKind.SCHEMA
    UNPARSED_VALUES = "unparsed_values", FindingKind.SCHEMA
    OMITTED_FIELDS = "omitted_fields", FindingKind.SCHEMA
    SKIPPED_LINES = "skipped_lines", FindingKind.SCHEMA
    ASSUMED_HEADER = "assumed_header", FindingKind.SCHEMA
    NO_BASELINE = "no_baseline", FindingKind.SCHEMA
    NO_COMPLETE_PERIOD = "no_complete_period", FindingKind.SCHEMA

    TARGET_SHIFT = "target_shift", FindingKind.TARGET
    TARGET_RECODED = "target_recoded", FindingKind.TARGET
    ABSENT_CLASSES = "absent_classes", FindingKind.TARGET
    TARGET_LEAKAGE = "target_leakage", FindingKind.TARGET
    NONRANDOM_LABELS = "nonrandom_labels", FindingKind.TARGET

    CONCEPT_DRIFT = "concept_drift", FindingKind.CONCEPT
    SEGMENT_HARM = "segment_harm", FindingKind.CONCEPT

    NULL_SHARE_INCREASE = "null_share_increase", FindingKind.COLUMN
    NULL_SHARE_DECREASE = "null_share_decrease", FindingKind.COLUMN
    UNPARSED_TEXT_CHANGE = "unparsed_text_change", FindingKind.COLUMN
    VALUE_SHARE_CHANGE = "value_share_change", FindingKind.COLUMN
    RANGE_SHARE_CHANGE = "range_share_change", FindingKind.COLUMN
    TERM_SHARE_CHANGE = "term_share_change", FindingKind.COLUMN
    NEW_VALUES = "new_values", FindingKind.COLUMN
    LOST_VALUES = "lost_values", FindingKind.COLUMN
    LEVEL_MIX_CHANGE = "level_mix_change", FindingKind.COLUMN
    LOCATION_SHIFT = "location_shift", FindingKind.COLUMN
    SPREAD_CHANGE = "spread_change", FindingKind.COLUMN
    EMBEDDING_SHIFT = "embedding_shift", FindingKind.COLUMN
    VALUE_PERTURBATION = "value_perturbation", FindingKind.COLUMN
    RELATION_CHANGE = "relation_change", FindingKind.COLUMN
    STUCK_VALUE = "stuck_value", FindingKind.COLUMN
    UNUSUAL_COLUMN = "unusual_column", FindingKind.COLUMN

    JOINT_DRIFT = "joint_drift", FindingKind.JOINT
    SLIGHT_DRIFT = "slight_drift", FindingKind.JOINT
    UNUSUAL_DRIFT = "unusual_drift", FindingKind.JOINT
    SEGMENT_DRIFT = "segment_drift", FindingKind.JOINT
    EARLIER_PERIOD_ALERT = "earlier_period_alert", FindingKind.JOINT
    UNCOVERED_SEGMENT = "uncovered_segment", FindingKind.JOINT
    UNCOVERED_ROWS = "uncovered_rows", FindingKind.JOINT
    INSUFFICIENT_DATA = "insufficient_data", FindingKind.JOINT
    NO_DRIFT = "no_drift", FindingKind.JOINT

    UNUSABLE_TRAIN_PREDICTION = "unusable_train_prediction", FindingKind.PREDICTION
    UNUSABLE_TEST_PREDICTION = "unusable_test_prediction", FindingKind.PREDICTION
    REVERSED_PREDICTION = "reversed_prediction", FindingKind.PREDICTION
    IN_SAMPLE_PREDICTION = "in_sample_prediction", FindingKind.PREDICTION
    INCONSISTENT_PREDICTION = "inconsistent_prediction", FindingKind.PREDICTION
    PREDICTION_COPIES_LABEL = "prediction_copies_label", FindingKind.PREDICTION

    ROW_COUNT_DROP = "row_count_drop", FindingKind.FEED
    MISSING_SEGMENT = "missing_segment", FindingKind.FEED
    MISSING_TIME = "missing_time", FindingKind.FEED
    FUTURE_TIME = "future_time", FindingKind.FEED
    MISSED_PERIOD = "missed_period", FindingKind.FEED
    STALE_DATA = "stale_data", FindingKind.FEED
    STALE_PERIODS = "stale_periods", FindingKind.FEED
    BASELINE_INCIDENT = "baseline_incident", FindingKind.FEED
