"""Why the harm is what it is, as data. `output.messages.harm` turns it into a clause."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from dbt_holdout.core.finding import convert_to_json_values


class HarmReasonCode(StrEnum):
    """The evidence that decided the harm, or the reason why it is unknown."""

    ACTUAL_CHANGE = auto()
    """The metric was measured on test's labels."""
    EXPECTED_CHANGE = auto()
    """The metric was estimated from test's features."""
    NEW_CLASSES = auto()
    """More than `max_loss` of test is misclassified because train lacks its class."""
    LEAK = auto()
    """The metric shows no loss, but a leak inflates it."""
    TARGET_NOT_MODELLED = auto()
    """The target is constant, free text or almost unlabelled."""
    TOO_FEW_TRAIN_LABELS = auto()
    NO_USABLE_PREDICTIONS = auto()
    UNUSABLE_PREDICTIONS = auto()
    """Too many of test's predictions are null or invalid."""
    FAULTY_PREDICTIONS = auto()
    """Test's predictions fail their check, so a metric that shows no loss proves nothing."""
    IN_SAMPLE_PREDICTIONS = auto()
    NO_SKILL = auto()
    """The model is no better than chance on train."""
    SINGLE_CLASS = auto()
    """The metric is undefined, because test's labels are all positive or all negative."""
    RECODED_CLASSES = auto()
    """Test's labels have several classes, and train has none of them."""
    UNCOVERED_ROWS = auto()
    """Too much of test lies where train has almost no rows."""
    FAULTY_FEATURES = auto()
    """A relevant feature is missing from test, or its values look corrupted."""


@dataclass(frozen=True)
class HarmReason:
    """The reason for a comparison's harm.

    Attributes
    ----------
    code
        The kind of reason.
    values
        The figures that describe it, as JSON types. They are safe to show: none is one row's value.
    """

    code: HarmReasonCode
    values: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", convert_to_json_values(self.values))

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> HarmReason:
        """Restore a reason that a finding holds in its `values`, as JSON types."""
        return cls(HarmReasonCode(values["code"]), values["values"])
