"""Findings as data: a code and values. `output.messages` turns them into sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from dbt_holdout.core.finding_code import FindingCode


class Severity(StrEnum):
    """How a finding affects the verdict. Worst first."""

    FAIL = auto()
    """The verdict is `leaked` or `drifted`."""
    UNCERTAIN = auto()
    """The verdict is `inconclusive` at best. `holdout_problems` lists it as a note."""
    NOTE = auto()
    """The verdict is unaffected."""
    PASS = auto()
    """The reason for the verdict `same`. `holdout_problems` omits it."""


def convert_to_json_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert NumPy values, enums, tuples and dataclasses to the types that a JSON round trip preserves."""

    def convert_numpy_value(value: np.generic | np.ndarray) -> Any:
        """Convert a NumPy scalar or array to Python values."""
        return value.tolist()

    return to_jsonable_python(dict(values), fallback=convert_numpy_value, inf_nan_mode="constants")


@dataclass(frozen=True)
class Change:
    """One way in which a column differs between the sides.

    Attributes
    ----------
    code
        The kind of change.
    feature
        The column's name.
    values
        The figures that describe the change, as JSON types. They are safe to show: none is one row's value.
    """

    code: FindingCode
    feature: str
    values: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", convert_to_json_values(self.values))


@dataclass(frozen=True)
class Finding:
    """One result of a check.

    Attributes
    ----------
    code
        What was found.
    severity
        How it affects the verdict.
    feature
        The column that it concerns, if any.
    values
        The figures that describe it, as JSON types. They are safe to show: none is one row's value.
    size
        From 0 to 1: the share of rows affected or, for a classifier, twice its AUC's excess over 0.5.
    cost
        The loss in the model's metric that is attributed to it, on the scale of `max_loss`.
    change
        How `feature` changed, if the finding is about that.
    cause
        The finding that this one follows from, if any.
    requires_decision
        Whether a note asks the user to decide something. It then leads the action, even if the verdict is `same`.
    """

    code: FindingCode
    severity: Severity
    feature: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    size: float = 0.0
    cost: float | None = None
    change: Change | None = None
    cause: Finding | None = None
    requires_decision: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", convert_to_json_values(self.values))

    @property
    def is_failure(self) -> bool:
        """Whether the finding fails the comparison."""
        return self.severity is Severity.FAIL

    @property
    def requires_action(self) -> bool:
        """Whether the user should act on it: it affects the verdict, or it is a note that requires a decision."""
        if self.severity in (Severity.FAIL, Severity.UNCERTAIN):
            return True
        return self.requires_decision and not self.is_discounted

    @property
    def is_discounted(self) -> bool:
        """Whether it is drift that train's own periods show too, or drift in a period that is not complete."""
        return bool(self.values.get("is_usual") or self.values.get("is_provisional"))
