"""Feature transforms. Each turns a column into one number or level a row, in which a change may show."""

import calendar
import math
import string
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.dates import SECONDS_PER_DAY, is_placeholder_date
from dbt_holdout.core.formatting import MAX_TIMESTAMP_SECONDS, format_exact_value
from dbt_holdout.estimators.binning import COARSE_BIN_COUNT
from dbt_holdout.preprocessing import text

PREVIEW_ROWS = 2_000
"""Enough rows to decide whether a costly transform is worth applying to all."""
MAX_DECIMALS = 6
"""Numbers with more decimal places count as unrounded."""
MAX_PRECISION_MAGNITUDE = 1e15
"""A larger double cannot hold decimal places, so it says nothing about rounding."""
ROUND_MULTIPLES = (5, 10, 100, 1000)
"""The steps to which whole numbers are commonly rounded."""
DOUBLE_PRECISION_TOLERANCE = (1e-9, 1e-6)
SINGLE_PRECISION_TOLERANCE = (1.2e-7, 0.01)
"""The relative and absolute error that upstream arithmetic may leave, as in 33.2879999997 for 33.288."""
SHAPE_CHARACTERS = 40
"""Beyond this length, nearly every text would have a shape of its own."""
PREFIX_LENGTH = 2
SUFFIX_LENGTH = 3
"""Enough for a country code at the start and a file extension at the end."""
NORM_DECIMALS = 3
"""Of the mantissa. Vectors that are scaled to unit length differ in their norms by rounding alone."""
MAX_CHANCE_MIDNIGHT_SHARE = 0.01
"""Below this share of midnights, train has real times of day, which later rows may lose."""
EPOCH_WEEKDAY = calendar.THURSDAY.value
SECONDS_PER_HOUR = 3_600
HOURS_PER_DAY = 24
DAYS_PER_WEEK = 7
MONTHS_PER_YEAR = 12


class TransformTitle(StrEnum):
    """What a derived input measures. The values are stored in `holdout_transform_distributions.transform`."""

    PRECISION = "decimal places"
    WEEKDAY = "day of the week"
    MONTH = "month"
    HOUR = "hour of the day"
    MIDNIGHT = "time of day"
    PLACEHOLDER = "placeholder dates"
    LENGTH = "length"
    SHAPE = "shape"
    FORMAT = "format"
    PREFIX = "prefix"
    SUFFIX = "suffix"
    HOST = "host"
    FIRST_NUMBER = "first number"
    SECOND_NUMBER = "second number"
    THIRD_NUMBER = "third number"
    NORM = "norm"
    COMPONENT = "principal component"
    TERMS = "words"


@dataclass(frozen=True)
class Transform:
    """A function of one column, with the properties that decide how a change in its result is reported."""

    title: ClassVar[TransformTitle | None] = None
    """None for the column's own values, and for whether it is null."""
    priority: ClassVar[float] = 1.0
    """One change shows in several transforms. It is reported through the one whose evidence times this is greatest."""
    is_measurement: ClassVar[bool] = False
    """Whether its median and spread are meaningful."""
    is_nested: ClassVar[bool] = False
    """Whether each value implies the higher ones, so that only one-sided ranges are meaningful."""
    is_identifying: ClassVar[bool] = False
    """Whether one of its numbers could identify a row, so that a rare one must be rounded before it is shown."""

    def apply(self, column: Column) -> Column:
        """Return a number or a level for each row of `column`."""
        raise NotImplementedError

    def format_label(self, transformed: Column, value: float) -> str:
        """Format one value of the `transformed` column as a chart label."""
        return format_exact_value(transformed, value)


class Value(Transform):
    """The column's own numbers, times or booleans."""

    priority = 1.5
    is_measurement = True
    is_identifying = True

    def apply(self, column: Column) -> Column:
        """Return `column` unchanged."""
        return column


class Level(Transform):
    """The column's own text, as categories."""

    priority = 1.5

    def apply(self, column: Column) -> Column:
        """Return `column` unchanged."""
        return column


class Flag(Transform):
    """A transform to 0 or 1."""

    labels: ClassVar[tuple[str, str]]

    def format_label(self, transformed: Column, value: float) -> str:
        """Return the label of 0 or of 1."""
        return self.labels[int(value)]


class Null(Flag):
    """Whether a row is null."""

    labels = ("not null", "null")

    def apply(self, column: Column) -> Column:
        """Return 1 for null rows and 0 for the others."""
        return Column(column.name, ColumnKind.NUMBER, column.is_null.astype(float))


class Precision(Transform):
    """Decimal places. A multiple of 5, 10, 100 or 1,000 has -1, -2, -3 or -4, but zero is only a whole number."""

    title = TransformTitle.PRECISION
    is_nested = True

    def apply(self, column: Column) -> Column:
        """Return the fewest decimal places that reproduce each number, or null if it is too large to have any."""
        tolerance = SINGLE_PRECISION_TOLERANCE if column.single_precision else DOUBLE_PRECISION_TOLERANCE
        relative_tolerance, absolute_tolerance = tolerance
        decimals = np.where(column.values == 0, 0.0, np.nan)
        rows = np.flatnonzero((np.abs(column.values) < MAX_PRECISION_MAGNITUDE) & (column.values != 0))
        values = column.values[rows]
        max_decimals = 0 if (values == np.rint(values)).all() else MAX_DECIMALS
        min_decimals = -len(ROUND_MULTIPLES)
        # Each pass keeps only the rows that are exact with one decimal place fewer.
        for candidate in range(max_decimals, min_decimals - 1, -1):
            scale = 10.0**candidate if candidate >= 0 else 1 / ROUND_MULTIPLES[-candidate - 1]
            scaled = values * scale
            max_error = np.minimum(relative_tolerance * np.abs(scaled), absolute_tolerance * scale)
            is_exact = np.abs(scaled - np.rint(scaled)) <= max_error
            if not is_exact.all():
                decimals[rows] = candidate + 1
                rows = rows.compress(is_exact)
                values = values.compress(is_exact)
        decimals[rows] = min_decimals
        return Column(column.name, ColumnKind.NUMBER, decimals)

    def format_label(self, transformed: Column, value: float) -> str:
        """Format a number of decimal places."""
        return format_precision(int(value))


class Weekday(Transform):
    """The day of the week, from 0 for Monday."""

    title = TransformTitle.WEEKDAY

    def apply(self, column: Column) -> Column:
        """Return each timestamp's day of the week."""
        days = _to_whole_seconds(column) // SECONDS_PER_DAY
        return _replace_values(column, (days + EPOCH_WEEKDAY) % DAYS_PER_WEEK)

    def format_label(self, transformed: Column, value: float) -> str:
        """Return the day's name."""
        return calendar.day_name[int(value)]


class Month(Transform):
    """The month of the year, from 0 for January."""

    title = TransformTitle.MONTH

    def apply(self, column: Column) -> Column:
        """Return each timestamp's month."""
        months = _to_whole_seconds(column).astype("datetime64[s]").astype("datetime64[M]")
        return _replace_values(column, months.astype(np.int64) % MONTHS_PER_YEAR)

    def format_label(self, transformed: Column, value: float) -> str:
        """Return the month's name."""
        return calendar.month_name[int(value) + 1]


class Hour(Transform):
    """The hour of the day, in UTC."""

    title = TransformTitle.HOUR

    def apply(self, column: Column) -> Column:
        """Return each timestamp's hour."""
        return _replace_values(column, _to_whole_seconds(column) // SECONDS_PER_HOUR % HOURS_PER_DAY)


class Midnight(Flag):
    """Whether a timestamp is a date without a time of day."""

    title = TransformTitle.MIDNIGHT
    labels = ("timed", "a date with no time of day")

    def apply(self, column: Column) -> Column:
        """Return 1 for timestamps at midnight and 0 for the others."""
        return _replace_values(column, _to_whole_seconds(column) % SECONDS_PER_DAY == 0)


class Placeholder(Flag):
    """Whether a timestamp stands for null."""

    title = TransformTitle.PLACEHOLDER
    labels = ("a real date", "a placeholder such as 1970-01-01 or 9999-12-31")

    def apply(self, column: Column) -> Column:
        """Return 1 for placeholder dates and 0 for the others."""
        return _replace_values(column, is_placeholder_date(column.values))


class Length(Transform):
    """The length of a text."""

    title = TransformTitle.LENGTH
    priority = 0.8
    is_measurement = True

    def apply(self, column: Column) -> Column:
        """Return each text's number of characters."""
        return text.replace_labels_with_numbers(column, pc.utf8_length(column.labels))


def _make_symbol_table(upper_case: str, lower_case: str, digit: str, non_ascii: str) -> np.ndarray:
    """Return a table from each byte to the symbol of its class. Punctuation maps to itself."""
    classes = [
        (string.ascii_uppercase.encode(), upper_case),
        (string.ascii_lowercase.encode(), lower_case),
        (string.digits.encode(), digit),
        (range(128, 256), non_ascii),
    ]
    table = np.arange(256, dtype=np.uint8)
    for members, symbol in classes:
        table[list(members)] = ord(symbol)
    return table


class TextShape(Transform):
    """The runs of character classes in a text: `SW1A 1AA` has the shape `A9A 9A`."""

    title = TransformTitle.SHAPE
    symbols = _make_symbol_table("A", "a", "9", "u")

    def apply(self, column: Column) -> Column:
        """Return the shape of each text's first `SHAPE_CHARACTERS` characters."""
        heads = pc.utf8_slice_codeunits(column.labels, 0, SHAPE_CHARACTERS)
        return text.replace_labels(column, text.compute_shapes(heads, self.symbols))


class Format(TextShape):
    """An identifier's shape, without what may reveal its order or side: letter case, and the runs within a hash."""

    title = TransformTitle.FORMAT
    symbols = _make_symbol_table("A", "A", "9", "A")

    def apply(self, column: Column) -> Column:
        """Return each text's shape, with `#` for each random token."""
        labels = text.truncate_middle(column.labels)
        labels = pc.replace_substring_regex(labels, text.UUID, "#-#-#-#-#")
        labels = pc.replace_substring_regex(labels, text.RANDOM_TOKEN, "#")
        return super().apply(text.replace_labels(column, labels))


class Prefix(Transform):
    """The start of a text."""

    title = TransformTitle.PREFIX

    def apply(self, column: Column) -> Column:
        """Return each text's first `PREFIX_LENGTH` characters."""
        return text.replace_labels(column, pc.utf8_slice_codeunits(column.labels, 0, PREFIX_LENGTH))


class Suffix(Transform):
    """The end of a text."""

    title = TransformTitle.SUFFIX

    def apply(self, column: Column) -> Column:
        """Return each text's last `SUFFIX_LENGTH` characters."""
        return text.replace_labels(column, pc.utf8_slice_codeunits(column.labels, -SUFFIX_LENGTH))


class Host(Transform):
    """The host of a URL or an e-mail address."""

    title = TransformTitle.HOST
    priority = 1.2

    def apply(self, column: Column) -> Column:
        """Return each text's first host, or null if it has none."""
        hosts = text.extract_group(text.truncate_middle(column.labels), r"(?:://|\S@)(?P<host>[^/\s:?@>,]+)")
        return text.replace_labels(column, hosts)


class NumberInText(Transform):
    """One of the numbers within a text, such as a coordinate."""

    is_measurement = True
    is_identifying = True
    skipped_count: ClassVar[int]

    def apply(self, column: Column) -> Column:
        """Return the number that follows `skipped_count` others in each text, or null if there is none."""
        number = r"\d+(?:\.\d+)?"
        skipped_numbers = rf"\D*{number}(?:[^\d.]|\.\D)" * self.skipped_count
        # A hyphen after a letter or a digit joins two parts, and is not a minus sign.
        pattern = rf"^{skipped_numbers}\D*?(?P<number>(?:\B-)?{number})"
        numbers = text.extract_group(text.truncate_middle(column.labels), pattern)
        return text.replace_labels_with_numbers(column, numbers)


class FirstNumber(NumberInText):
    """The first number within a text."""

    title = TransformTitle.FIRST_NUMBER
    skipped_count = 0


class SecondNumber(NumberInText):
    """The second number within a text."""

    title = TransformTitle.SECOND_NUMBER
    skipped_count = 1


class ThirdNumber(NumberInText):
    """The third number within a text."""

    title = TransformTitle.THIRD_NUMBER
    skipped_count = 2


class Norm(Transform):
    """An embedding's Euclidean norm."""

    title = TransformTitle.NORM
    is_measurement = True
    is_identifying = True

    def apply(self, column: Column) -> Column:
        """Return each vector's norm, with its mantissa rounded to `NORM_DECIMALS`."""
        squared_norms = np.einsum("ij,ij->i", column.values, column.values, dtype=float)
        mantissa, exponent = np.frexp(np.sqrt(squared_norms))
        return _replace_values(column, np.ldexp(mantissa.round(NORM_DECIMALS), exponent))


@dataclass(frozen=True, eq=False)
class Component(Transform):
    """An embedding's position along one of its principal components."""

    direction: np.ndarray

    title = TransformTitle.COMPONENT
    priority = 0.4
    is_measurement = True
    is_identifying = True

    def apply(self, column: Column) -> Column:
        """Project each vector on `direction`."""
        # Unlike a matrix product, einsum gives a row the same result in any batch.
        positions = np.einsum("ij,j->i", column.values, self.direction)
        return _replace_values(column, positions.astype(float))


def select_transforms(
    column: Column, identifier: IdentifierKind | None, distinct_count: int, train_only: bool
) -> Iterator[Transform]:
    """Yield the transforms that may show a change in `column`. The first represents the column as a whole.

    Parameters
    ----------
    column
        The rows that the encoder is fitted on.
    identifier
        Why the column identifies its rows, if it does. Its own values are then not compared.
    distinct_count
        The number of distinct values in `column`.
    train_only
        Whether `column` has no test rows, so that what is constant in it may still vary later.
    """
    if identifier is None and column.kind is not ColumnKind.EMBEDDING:
        yield Level() if column.kind is ColumnKind.TEXT else Value()
    yield Null()

    has_many_values = distinct_count > COARSE_BIN_COUNT
    if identifier == IdentifierKind.UNIQUE_LABEL:
        yield Format()
    elif column.kind is ColumnKind.TEXT:
        if identifier or has_many_values:
            yield from _select_text_transforms(column)
    elif column.kind is ColumnKind.EMBEDDING:
        yield Norm()
    elif column.kind is ColumnKind.TIMESTAMP and identifier:
        yield Placeholder()
        if _has_date_only_days(column) or (train_only and _has_few_midnights(column)):
            yield Midnight()
    elif column.kind is ColumnKind.TIMESTAMP:
        yield from (Weekday(), Month(), Hour(), Midnight())
    elif not identifier and column.kind is not ColumnKind.BOOLEAN and (train_only or has_many_values):
        yield Precision()


def select_spaced_rows(row_count: int, limit: int) -> np.ndarray:
    """Return up to `limit` evenly spaced row indices. A prefix would favour the side that was sampled more thinly."""
    step = max(math.ceil(row_count / limit), 1)
    return np.arange(0, row_count, step)


def format_precision(decimals: int) -> str:
    """Format a result of `Precision`, such as `2 decimals` or `multiple of 100`."""
    if decimals < 0:
        return f"multiple of {ROUND_MULTIPLES[-decimals - 1]:,}"
    if decimals == 0:
        return "whole number"
    if decimals > MAX_DECIMALS:
        return f"over {MAX_DECIMALS} decimals"
    return "1 decimal" if decimals == 1 else f"{decimals} decimals"


def _select_text_transforms(column: Column) -> Iterator[Transform]:
    """Yield the transforms that capture what rare levels have in common."""
    yield from (Length(), TextShape(), Prefix(), Suffix())
    preview = text.compact(column.take(select_spaced_rows(len(column), PREVIEW_ROWS)))
    for transform in (Host(), FirstNumber(), SecondNumber(), ThirdNumber()):
        if not transform.apply(preview).is_null.all():
            yield transform


def _has_date_only_days(column: Column) -> bool:
    """Return whether several days have no time but midnight. One such day may be the end of a short period."""
    days, times = np.divmod(_to_whole_seconds(column)[~column.is_null], SECONDS_PER_DAY)
    date_only_days = np.setdiff1d(days[times == 0], days[times != 0])
    return len(date_only_days) > 1


def _has_few_midnights(column: Column) -> bool:
    """Return whether the share of timestamps at midnight is below `MAX_CHANCE_MIDNIGHT_SHARE`."""
    return np.mean(Midnight().apply(column).values == 1) < MAX_CHANCE_MIDNIGHT_SHARE


def _replace_values(column: Column, values: np.ndarray) -> Column:
    """Return a numeric column of `values` that is null wherever `column` is."""
    return Column(column.name, ColumnKind.NUMBER, np.where(column.is_null, np.nan, values))


def _to_whole_seconds(column: Column) -> np.ndarray:
    """Convert timestamps to integers, with 0 for null."""
    return np.nan_to_num(column.values).clip(-MAX_TIMESTAMP_SECONDS, MAX_TIMESTAMP_SECONDS).astype(np.int64)
