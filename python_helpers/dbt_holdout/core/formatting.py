"""Formats numbers, labels and lists for findings, chart labels and error messages."""

from collections.abc import Sequence

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind

MAX_LABEL_LENGTH = 60
LABEL_SUFFIX_LENGTH = 10
"""A truncated label keeps its end, because two labels may differ only there."""
MIN_PRINTED_SHARE = 0.0005
"""A smaller share would be rounded to 0.0%."""
WHOLE_PERCENT_RANGE = (0.095, 0.99)
"""Shares outside this range keep one decimal, because a whole percentage would hide their size."""
MAX_TIMESTAMP_SECONDS = 1e12
"""Larger values lie tens of thousands of years away, and are printed as numbers."""
MAX_FIXED_POINT = 1e15
"""From here on a double does not hold every integer, so scientific notation is used."""
DOUBLE_PRECISION_DIGITS = 10
SINGLE_PRECISION_DIGITS = 7
"""The significant digits of a stored value that are shown. Further ones are usually floating-point noise."""
MAX_ROUND_NUMBER_DIGITS = 13
"""A double that this many significant digits reproduce is a decimal number free of noise, and is shown in full."""


def format_percent(share: float) -> str:
    """Format a share from 0 to 1 as a percentage, such as `6.5%` or `42%`."""
    if 0 < share < MIN_PRINTED_SHARE:
        return "under 0.1%"
    low, high = WHOLE_PERCENT_RANGE
    if 0 < share < low or high < share < 1:
        return f"{share:.1%}".replace(".0%", "%")
    return f"{share:.0%}"


def format_shares(train_share: float, test_share: float) -> str:
    """Format both sides' shares, such as `2% of train and 30% of test`."""
    return f"{format_percent(train_share)} of train and {format_percent(test_share)} of test"


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, such as `1 row` or `2,000 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(items: Sequence[str], limit: int = 5) -> str:
    """Join `items` as `a, b and c`, and replace those beyond `limit` with their count."""
    shown = list(items[:limit])
    if len(items) > limit:
        shown.append(f"{len(items) - limit:,} more")
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def format_name(name: str | None) -> str:
    """Mark `name` as a column's name, in backticks."""
    return f"`{name}`"


def format_names(names: Sequence[str], limit: int = 5) -> str:
    """Join column names as `format_list` does, each in backticks."""
    return format_list([format_name(name) for name in names], limit)


def quote_label(label: str) -> str:
    """Quote `label`, truncated to `MAX_LABEL_LENGTH`, with its unprintable characters escaped."""
    if len(label) > MAX_LABEL_LENGTH:
        prefix_length = MAX_LABEL_LENGTH - LABEL_SUFFIX_LENGTH - 1
        label = f"{label[:prefix_length]}…{label[-LABEL_SUFFIX_LENGTH:]}"
    characters = (character if character.isprintable() else repr(character)[1:-1] for character in label)
    return f"'{''.join(characters)}'"


def format_exact_number(kind: ColumnKind, value: float, single_precision: bool = False) -> str:
    """Format a stored value, or a result of `ValueRounder.round`, with every digit that is not floating-point noise.

    Parameters
    ----------
    kind
        The column's kind, which must not be text.
    value
        A number on the column's scale.
    single_precision
        Whether the column was stored as 32-bit floats.

    Returns
    -------
    str
        For example, `40.7125`, `true`, `90 s` or `2024-01-31`.
    """
    if kind == ColumnKind.BOOLEAN and value in (0, 1):
        return "true" if value else "false"
    if kind == ColumnKind.TIMESTAMP and abs(value) < MAX_TIMESTAMP_SECONDS:
        return _format_timestamp(value)
    number = _format_decimal(value, SINGLE_PRECISION_DIGITS if single_precision else DOUBLE_PRECISION_DIGITS)
    return f"{number} s" if kind == ColumnKind.DURATION else number


def format_exact_value(column: Column, value: float) -> str:
    """Format one entry of `column.values` with all its stored digits, so that a user can search for it."""
    if column.kind is ColumnKind.TEXT:
        return quote_label(column.strings[int(value)])
    return format_exact_number(column.kind, value, column.single_precision)


def _format_timestamp(seconds: float) -> str:
    """Format seconds since 1970, without a fraction or a time of day that is zero."""
    timestamp = str(np.datetime64(round(seconds * 1000), "ms"))
    return timestamp.removesuffix(".000").removesuffix("T00:00:00").replace("T", " ")


def _format_decimal(value: float, digits: int) -> str:
    """Format `value` in full if it is round or its integer part has `digits` digits, and otherwise to `digits`."""
    is_round = float(f"{value:.{MAX_ROUND_NUMBER_DIGITS}g}") == value
    if is_round or abs(value) >= 10 ** (digits - 1):
        # Adding zero turns -0.0 into 0.0.
        return repr(float(value) + 0.0).removesuffix(".0")
    return f"{value:.{digits}g}"
