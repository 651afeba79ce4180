"""The rules that a comparison's settings must satisfy.

A rule is plain data with a `validate` method. Its `kind`, its fields and its two sentences are generated into
macros/comparisons/generated.sql, and macros/comparisons has one validator for each `kind`.
"""

import difflib
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dbt_holdout.core.errors import ComparisonError

MIN_NAME_SIMILARITY = 0.7
"""High enough that a typo gets a suggestion and an unrelated word does not."""


def make_setting_error(rule: str, value: object, fix: str) -> ComparisonError:
    """Build the error for an invalid setting or argument.

    Parameters
    ----------
    rule
        The violated requirement, as a clause that names the setting.
    value
        The invalid value. Its `repr` is truncated to 200 characters.
    fix
        A sentence that says what to change.

    Returns
    -------
    ComparisonError
        The error, for the caller to raise.
    """
    return ComparisonError(f"{rule}, got {value!r:.200}. {fix}")


def suggest_name(word: object, choices: Iterable[str]) -> str | None:
    """Suggest the choice that `word` most likely misspells, ignoring case.

    Parameters
    ----------
    word
        The unknown name.
    choices
        The valid names.

    Returns
    -------
    str or None
        A sentence such as "Did you mean folds?", or None if no choice is similar.
    """
    choices_by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower(), choices_by_lower_case, n=1, cutoff=MIN_NAME_SIMILARITY)
    if not matches:
        return None
    return f"Did you mean {choices_by_lower_case[matches[0]]}?"


class FieldRule(ABC):
    """Constrain and normalize the value of one setting."""

    kind: ClassVar[str]
    fix: ClassVar[str]

    @property
    @abstractmethod
    def requirement(self) -> str:
        """The phrase that follows "<setting> must be" in the error."""

    @abstractmethod
    def validate(self, name: str, value: Any) -> Any:
        """Return `value` in its normal form, or raise `ComparisonError`."""

    def make_error(self, name: str, value: Any, fix: str | None = None) -> ComparisonError:
        """Build this rule's error, with `fix` in place of the general one if it is given."""
        return make_setting_error(f"{name} must be {self.requirement}", value, fix or self.fix)


@dataclass(frozen=True)
class TextRule(FieldRule):
    """Accept a string that is not blank and, with `allows_number`, a number, which becomes a string."""

    allows_number: bool = False

    kind = "text"
    requirement = "text that is not blank"
    fix = "Write one value, in quotes."

    def validate(self, name: str, value: Any) -> str:
        """Return `value` as a string."""
        if self.allows_number and isinstance(value, numbers.Real):
            return str(value)
        if not isinstance(value, str) or not value.strip():
            raise self.make_error(name, value)
        return value


@dataclass(frozen=True)
class ScalarRule(FieldRule):
    """Accept one value of any type."""

    kind = "scalar"
    requirement = "a single value"
    fix = "For several, use train_where and test_where."

    def validate(self, name: str, value: Any) -> str:
        """Return `value` as canonical key text, which is how the split column is compared."""
        if isinstance(value, Iterable) and not isinstance(value, str):
            raise self.make_error(name, value)
        if isinstance(value, bool | np.bool):
            return str(value).lower()
        if isinstance(value, float | np.floating) and value.is_integer():
            return str(int(value))
        return str(value)


@dataclass(frozen=True)
class ColumnNamesRule(FieldRule):
    """Accept a column name or a collection of column names."""

    kind = "column_names"
    requirement = "a column name or a list of them"
    fix = "Put a name such as 2024 or no in quotes."

    def validate(self, name: str, value: Any) -> tuple[str, ...]:
        """Return the column names as a tuple."""
        is_collection = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        column_names = tuple(value) if is_collection else (value,)
        if not all(isinstance(column_name, str) and column_name for column_name in column_names):
            raise self.make_error(name, value)
        return column_names


@dataclass(frozen=True)
class CsvOptionsRule(FieldRule):
    """Accept a mapping whose keys are identifiers, because each is written into SQL unquoted."""

    key_pattern: str = r"[A-Za-z_][A-Za-z0-9_]*"

    kind = "csv_options"
    requirement = "a mapping of read_csv's options"
    fix = "Write, for example, {'delim': ';'}."

    def validate(self, name: str, value: Any) -> dict[str, Any]:
        """Return a copy of the mapping."""
        if not isinstance(value, Mapping):
            raise self.make_error(name, value)
        if not all(isinstance(key, str) and re.fullmatch(self.key_pattern, key) for key in value):
            raise self.make_error(name, value)
        return dict(value)


@dataclass(frozen=True)
class NumberRule(FieldRule):
    """Accept a number from `minimum` to `maximum`, inclusive."""

    minimum: float
    maximum: float
    is_integer: bool = False

    kind = "number"
    fix = "Choose one in that range, or leave it out."

    @property
    def requirement(self) -> str:
        """The type and the range."""
        noun = "whole number" if self.is_integer else "number"
        return f"a {noun} from {self.minimum} to {self.maximum}"

    def validate(self, name: str, value: Any) -> float:
        """Return `value` as a built-in int or float."""
        if isinstance(value, str):
            raise self.make_error(name, value, "Write it in digits, without quotes.")
        number_type = numbers.Integral if self.is_integer else numbers.Real
        if isinstance(value, bool) or not isinstance(value, number_type):
            raise self.make_error(name, value)
        return self._check_range(name, value)

    def _check_range(self, name: str, value: Any) -> float:
        """Return the number `value` if it is in range. The error recognizes a share written as a percentage."""
        if self.minimum <= value <= self.maximum:
            return int(value) if self.is_integer else float(value)
        is_percentage = self.maximum == 1 and max(1, 100 * self.minimum) < value < 100
        if is_percentage:
            raise self.make_error(name, value, f"For {value:g}%, write {value / 100:g}.")
        raise self.make_error(name, value)


@dataclass(frozen=True)
class ChoiceRule(FieldRule):
    """Accept one of `choices`."""

    choices: tuple[str, ...]

    kind = "choice"
    fix = "Write one of them."

    @property
    def requirement(self) -> str:
        """The list of choices."""
        return f"one of {', '.join(self.choices)}"

    def validate(self, name: str, value: Any) -> str:
        """Return `value` unchanged."""
        if not isinstance(value, str):
            raise self.make_error(name, value)
        if value not in self.choices:
            raise self.make_error(name, value, suggest_name(value, self.choices))
        return value


class CrossFieldRule(ABC):
    """Constrain several settings together."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def requirement(self) -> str:
        """The clause that starts the error."""

    @property
    @abstractmethod
    def fix(self) -> str:
        """The sentence that ends the error."""

    @abstractmethod
    def validate(self, values: Mapping[str, Any], given_names: Collection[str]) -> None:
        """Raise `ComparisonError` if `values`, of which the user set `given_names`, violate the rule."""


@dataclass(frozen=True)
class DependencyRule(CrossFieldRule):
    """Reject `setting` without `required`, where it would have no effect."""

    setting: str
    required: str
    alternative: str | None = None

    kind = "dependency"

    @property
    def requirement(self) -> str:
        """The two settings."""
        return f"{self.setting} needs {self.required}"

    @property
    def fix(self) -> str:
        """Set the one, or else remove or replace the other."""
        alternative = self.alternative or f"leave {self.setting} out"
        return f"Set {self.required} too, or {alternative}."

    def validate(self, values: Mapping[str, Any], given_names: Collection[str]) -> None:
        """Raise if `setting` is given and `required` is empty."""
        if self.setting in given_names and not values[self.required]:
            raise make_setting_error(self.requirement, values[self.setting], self.fix)


@dataclass(frozen=True)
class InequalityRule(CrossFieldRule):
    """Require `setting` and `other` to select different values of `column`, unless all of `unless` are set."""

    setting: str
    other: str
    column: str
    unless: tuple[str, ...]

    kind = "inequality"
    fix = "Name the two values of {column} to compare."

    @property
    def requirement(self) -> str:
        """The two settings."""
        return f"{self.setting} and {self.other} must differ"

    def validate(self, values: Mapping[str, Any], given_names: Collection[str]) -> None:
        """Raise if the two values are equal and nothing else separates the sides."""
        column_name = values[self.column]
        is_exempt = not column_name or all(values[name] for name in self.unless)
        if not is_exempt and values[self.setting] == values[self.other]:
            raise make_setting_error(self.requirement, values[self.other], self.fix.format(column=column_name))


@dataclass(frozen=True)
class DisjointRule(CrossFieldRule):
    """Reject a column name that is in both `setting` and `other`, ignoring case."""

    setting: str
    other: str

    kind = "disjoint"
    fix = "Remove it from one of them."

    @property
    def requirement(self) -> str:
        """The two settings."""
        return f"a column cannot be in both {self.setting} and {self.other}"

    def validate(self, values: Mapping[str, Any], given_names: Collection[str]) -> None:
        """Raise for the first column that is in both lists."""
        other_names = {column_name.lower() for column_name in values[self.other]}
        for column_name in values[self.setting]:
            if column_name.lower() in other_names:
                raise make_setting_error(self.requirement, column_name, self.fix)
