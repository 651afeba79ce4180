"""The result tables. Each class is a row of one, and is the only place where Python lists its columns."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from dbt_holdout.core.finding import Severity
from dbt_holdout.core.finding_code import FindingCode, FindingKind


class Verdict(StrEnum):
    """Whether a test set can be trusted. Worst first."""

    ERROR = "error"
    LEAKED = "leaked"
    DRIFTED = "drifted"
    INCONCLUSIVE = "inconclusive"
    SAME = "same"


class Harm(StrEnum):
    """Whether the model's metric worsens by more than `max_loss`."""

    HARMFUL = "harmful"
    UNKNOWN = "unknown"
    HARMLESS = "harmless"


class FeatureStatus(StrEnum):
    """How a column is used in a comparison."""

    USED = "used"
    KEY = "key"
    GROUP = "group"
    TARGET = "target"
    PREDICTION = "prediction"
    EXCLUDED = "excluded"
    IDENTIFIER = "identifier"
    CONSTANT = "constant"
    TRAIN_ONLY = "train_only"
    TEST_ONLY = "test_only"


class PeriodStatus(StrEnum):
    """Whether a period can be compared."""

    COMPLETE = "complete"
    UNFINISHED = "unfinished"
    TOO_SMALL = "too_small"
    EMPTY = "empty"


@dataclass(frozen=True)
class Summary:
    """A row of `holdout_summary`."""

    verdict: Verdict
    message: str
    on_drift: str
    on_harm: str
    max_auc: float
    settings: str
    """The settings, as JSON."""
    train_source: str
    """The table or file, and its filters."""
    test_source: str
    action: str | None = None
    harm: Harm | None = None
    period: date | None = None
    """With `time`, the latest complete period, which every table but the two of periods describes."""
    since: date | None = None
    auc: float | None = None
    auc_low: float | None = None
    auc_high: float | None = None
    p_value: float | None = None
    top_feature: str | None = None
    train_rows: int | None = None
    test_rows: int | None = None
    shared_rows: int | None = None
    effective_train_rows: int | None = None
    fit_train_rows: int | None = None
    fit_test_rows: int | None = None
    leading_features: str = "[]"
    run_at: datetime | None = None
    package_version: str | None = None
    in_history: bool = True
    recommends_weights: bool = False
    """Whether `action` is to cross-validate with the scores' weights."""
    requires_action: bool = False
    """Whether `action` asks the user to fix or decide anything."""


@dataclass(frozen=True)
class Problem:
    """A row of `holdout_problems`: a `Finding`, written as sentences."""

    kind: FindingKind
    code: FindingCode
    feature: str | None
    severity: Severity
    finding: str
    """One whole sentence that names its column, with sizes that a person can check."""
    action: str
    """One imperative sentence that names its object."""
    cost: float | None = None
    """The worsening of the model's metric that is attributed to it, on the scale of `max_loss`."""
    problem: int = 0
    """Its rank, from 1 for the worst."""


@dataclass(frozen=True)
class Feature:
    """A row of `holdout_features`."""

    feature: str
    status: FeatureStatus
    importance: float | None = None
    solo_auc: float | None = None
    relevance: float | None = None
    train_null_share: float | None = None
    test_null_share: float | None = None
    finding: str | None = None


@dataclass(frozen=True)
class Impact:
    """A row of `holdout_impact`."""

    metric: str
    model: str
    decides_harm: bool
    train_value: float
    expected_value: float | None
    expected_low: float | None
    expected_high: float | None
    actual_value: float | None = None
    actual_low: float | None = None
    actual_high: float | None = None
    labelled_rows: int = 0
    by_labels: bool = False
    """Whether `harm` is decided by the actual value rather than the expected one."""


@dataclass(frozen=True)
class Fold:
    """A row of `holdout_folds`."""

    fold: int
    auc: float | None
    train_rows: int
    test_rows: int


@dataclass(frozen=True)
class RocPoint:
    """A row of `holdout_roc`."""

    fold: int
    false_positive_rate: float
    true_positive_rate: float


@dataclass(frozen=True)
class Bin:
    """A row of `holdout_distributions`."""

    feature: str
    bin: int
    label: str
    lowest: float | None
    highest: float | None
    train_share: float
    test_share: float
    kind: str = "number"
    """The `ColumnKind` of what is binned."""
    transform: str | None = None
    """What is binned, such as `decimal places`, if not the column's own values."""


@dataclass(frozen=True)
class Cell:
    """One cell of a coarse grid over two columns whose relation changed."""

    feature: str
    other_feature: str
    bin: int
    label: str
    other_bin: int
    other_label: str
    train_share: float
    test_share: float


@dataclass(frozen=True)
class Segment:
    """A row of `holdout_segments`."""

    segment: int
    predicate: str
    description: str
    direction: str
    train_share: float
    test_share: float
    is_pocket: bool


@dataclass(frozen=True)
class AblationStep:
    """A row of `holdout_ablation`."""

    step: int
    dropped_feature: str | None
    auc: float
    auc_low: float
    auc_high: float
    verdict: Verdict


@dataclass(frozen=True)
class ScoreBin:
    """A bar of the report's histogram of `test_likeness`."""

    lowest: float
    highest: float
    train_share: float
    test_share: float


@dataclass(frozen=True)
class Period:
    """A row of `holdout_periods`."""

    period: date | None
    """Its first day. None with `by` and no `time`."""
    segment: str | None
    """A value of `by`, `(other)` for the small ones together, `(null)`, or None for all rows."""
    rows: int
    status: PeriodStatus
    verdict: Verdict
    message: str
    harm: Harm | None = None
    auc: float | None = None
    usual_auc: float | None = None
    """What one of train's own periods typically scores against the rest. None with no baseline."""
    usual_auc_low: float | None = None
    usual_auc_high: float | None = None
    top_feature: str | None = None
    metric: str | None = None
    train_value: float | None = None
    expected_value: float | None = None
    expected_low: float | None = None
    expected_high: float | None = None
    actual_value: float | None = None
    actual_low: float | None = None
    actual_high: float | None = None
    labelled_rows: int | None = None
    decision: str | None = None
    """The `Decision` as JSON, from which a later build restores a period that it does not recompute."""
    fingerprint: str | None = None
    """A hash of all that the row depends on. A later build keeps the rows whose fingerprint is unchanged."""


@dataclass(frozen=True)
class PeriodFeature:
    """A row of `holdout_period_features`."""

    period: date | None
    segment: str | None
    feature: str
    drift: float
    """From 0 to 1: the share of rows that would have to move for the column to be distributed as in train."""
    usual_drift: float | None
    """The most that chance and train's own periods explain."""
    is_unusual: bool
    null_share: float
    train_null_share: float


@dataclass(frozen=True)
class Tables:
    """Every result of one comparison except its scores."""

    summary: list[Summary]
    problems: list[Problem] = field(default_factory=list)
    impact: list[Impact] = field(default_factory=list)
    features: list[Feature] = field(default_factory=list)
    distributions: list[Bin] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    ablation: list[AblationStep] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
    roc: list[RocPoint] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)
    period_features: list[PeriodFeature] = field(default_factory=list)
    # Only the report uses the remaining tables.
    transform_distributions: list[Bin] = field(default_factory=list)
    joint_distributions: list[Cell] = field(default_factory=list)
    score_histogram: list[ScoreBin] = field(default_factory=list)
