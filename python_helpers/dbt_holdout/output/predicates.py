"""Writes a segment's conditions as a SQL predicate that is valid on both sides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.sources.engine import Engine, SqlColumn

FLOAT_TYPE_NAMES = ("float16", "float16", "double", "float", "real", "double precision")
"""The types that can hold NaN."""
COARSE_TIME_RESOLUTIONS = {"date": SECONDS_PER_DAY, "timestamp_s": 1}
"""In seconds. A comparison casts an untyped literal to the column's type, which would truncate a finer bound."""
MICROSECONDS_PER_SECOND = 1e6


@dataclass(frozen=True)
class ColumnLocation:
    """Where SQL finds a feature's values."""

    sql_columns: Sequence[SqlColumn]
    """The stored column, on each side that has it."""
    path: tuple[str, ...] = ()
    """The struct fields that lead from the stored column to the feature."""


def build_predicate(conditions: Iterable[Condition], locations: Mapping[str, ColumnLocation], engine: Engine) -> str:
    """Build the SQL predicate that selects the rows that satisfy all `conditions`.

    Parameters
    ----------
    conditions
        At least one.
    locations
        The location of each condition's feature, by name.
    engine
        The engine whose dialect to write.

    Returns
    -------
    str
        An expression for a `where` clause.
    """
    return " and ".join(_build_condition(condition, locations[condition.feature], engine) for condition in conditions)


def _build_condition(condition: Condition, location: ColumnLocation, engine: Engine) -> str:
    """Build the predicate for one condition."""
    operand = _build_operand(condition, location, engine)
    if not condition.includes_values:
        return f"{operand} is null"
    if condition.levels:
        comparison = _build_level_comparison(condition, operand, engine)
    else:
        is_zoned = any(column.is_zoned for column in location.sql_columns)
        comparison = _build_range_comparison(condition, operand, is_zoned, engine)
    return f"({operand} is null or {comparison})" if condition.includes_null else comparison


def _build_operand(condition: Condition, location: ColumnLocation, engine: Engine) -> str:
    """Build the expression that gives the feature's values as the condition interprets them."""
    first_column = location.sql_columns[0]
    type_names = [column.type_name for column in location.sql_columns]
    operand = ".".join(map(engine.quote_identifier, (first_column.name, *location.path)))
    if not location.path:
        is_stored_as_text = all(type_name.startswith(engine.text_type) for type_name in type_names)
        if condition.kind is ColumnKind.TEXT and not is_stored_as_text:
            return f"cast({operand} as {engine.text_type})"
        if condition.kind is ColumnKind.DURATION:
            return first_column.sql
    if condition.kind is ColumnKind.TIMESTAMP and _has_finer_bound(condition, location):
        return f"cast({operand} as timestamp)"
    # A condition treats NaN as null, whereas SQL sorts it above every number.
    can_hold_nan = any(type_name in FLOAT_TYPE_NAMES for type_name in type_names)
    if can_hold_nan and (condition.includes_null or condition.upper is None):
        return engine.build_nan_as_null(operand)
    return operand


def _has_finer_bound(condition: Condition, location: ColumnLocation) -> bool:
    """Return whether a bound lies between two values of the column's type, as noon does for a date."""
    if any(column.is_zoned for column in location.sql_columns):
        return False
    # A struct field's type is not known, and may be a date.
    type_names = ["date"] if location.path else [column.type_name for column in location.sql_columns]
    resolution = max(COARSE_TIME_RESOLUTIONS.get(type_name, 0) for type_name in type_names)
    bounds = [bound for bound in (condition.lower, condition.upper) if bound is not None and np.isfinite(bound)]
    return resolution > 0 and any(bound % resolution for bound in bounds)


def _build_level_comparison(condition: Condition, operand: str, engine: Engine) -> str:
    """Build the comparison of `operand` with the condition's levels."""
    literals = ", ".join(map(engine.quote_literal, condition.levels))
    if len(condition.levels) == 1:
        operator = "<>" if condition.excludes_levels else "="
        return f"{operand} {operator} {literals}"
    operator = "not in" if condition.excludes_levels else "in"
    return f"{operand} {operator} ({literals})"


def _build_range_comparison(condition: Condition, operand: str, is_zoned: bool, engine: Engine) -> str:
    """Build the comparison of `operand` with the condition's bounds."""
    lower, upper = (
        None if bound is None else _build_literal(bound, condition.kind, is_zoned, engine)
        for bound in (condition.lower, condition.upper)
    )
    if upper is None:
        return f"{operand} is not null" if lower is None else f"{operand} >= {lower}"
    if lower is None:
        return f"{operand} < {upper}" if condition.excludes_upper else f"{operand} <= {upper}"
    if condition.excludes_upper:
        return f"{operand} >= {lower} and {operand} < {upper}"
    return f"{operand} = {lower}" if lower == upper else f"{operand} between {lower} and {upper}"


def _build_literal(bound: float, kind: ColumnKind, is_zoned: bool, engine: Engine) -> str:
    """Build the literal for a bound on a column of this `kind`."""
    if kind is ColumnKind.BOOLEAN:
        return "true" if bound else "false"
    if not np.isfinite(bound):
        return f"cast('{bound}' as {engine.double_type})"
    if kind is not ColumnKind.TIMESTAMP:
        return repr(float(bound)).removesuffix(".0")
    timestamp = np.datetime64(round(bound * MICROSECONDS_PER_SECOND), "us")
    text = str(timestamp).replace("T", " ").removesuffix(".000000")
    return engine.build_time_literal(f"{text}+00:00" if is_zoned else text.removesuffix(" 00:00:00"))
