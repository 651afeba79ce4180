"""Describes conditions on columns in prose."""

from collections.abc import Iterable, Mapping
from typing import Any

from dbt_holdout.core import formatting
from dbt_holdout.core.condition import Condition


def describe_conditions(conditions: Iterable[Condition | Mapping[str, Any]]) -> str:
    """Describe the rows that satisfy all `conditions`, as a clause that can follow "where".

    Parameters
    ----------
    conditions
        `Condition` objects, or their JSON form from `Finding.values`.

    Returns
    -------
    str
        Such as ``"`plan` is 'pro' and `age` is at least 55"``. Empty if there is no condition.
    """
    parsed = [item if isinstance(item, Condition) else Condition.from_mapping(item) for item in conditions]
    return " and ".join(map(_describe_condition, parsed))


def _describe_condition(condition: Condition) -> str:
    """Describe one condition, starting with its column's name."""
    name = formatting.format_name(condition.feature)
    if not condition.includes_values:
        return f"{name} is null"
    values = _describe_levels(condition) if condition.levels else _describe_bounds(condition)
    # In prose, "is not 'a'" already includes null.
    if condition.includes_null and not condition.excludes_levels:
        return f"{name} is null or {values}"
    return f"{name} is {values}"


def _describe_levels(condition: Condition) -> str:
    """Describe the texts that qualify, as a phrase that follows "is"."""
    labels = ", ".join(map(formatting.quote_label, condition.levels))
    phrase = labels if len(condition.levels) == 1 else f"in ({labels})"
    return f"not {phrase}" if condition.excludes_levels else phrase


def _describe_bounds(condition: Condition) -> str:
    """Describe the numbers or times that qualify, as a phrase that follows "is"."""
    lower, upper = (
        None if bound is None else formatting.format_exact_number(condition.kind, bound, condition.is_single_precision)
        for bound in (condition.lower, condition.upper)
    )
    if upper is None:
        return "not null" if lower is None else f"at least {lower}"
    if lower is None:
        return f"below {upper}" if condition.excludes_upper else f"at most {upper}"
    if condition.excludes_upper:
        return f"at least {lower} and below {upper}"
    return lower if condition.is_single_value else f"between {lower} and {upper}"
