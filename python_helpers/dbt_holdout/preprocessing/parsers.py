"""Parsers of numbers, dates, durations and booleans in text. Each returns NaN for a label that it cannot parse."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.preprocessing.text import match_pattern, normalize_unicode

SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 3_600
MICROSECONDS_PER_SECOND = 1e6
HOURS_PER_HALF_DAY = 12

CURRENCY_SIGNS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}
CURRENCY = r"[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?"
LETTER = r"[A-Za-z\x{80}-\x{ffff}]"
"""A letter, or a sign such as € or °. Unicode's class of letters is slow to compile, which Arrow does at each call."""
UNIT = rf"[%$]|{LETTER}{{1,12}}(?:/{LETTER}{{1,6}})?[23.]?"
AMOUNT = (
    rf"^(?P<outer_sign>[-+(]?) ?(?P<currency>{CURRENCY})? ?(?P<inner_sign>[-+(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?) ?(?P<unit>{UNIT})?(?P<trailing_sign>[-)]?)$"
)
PLAIN_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
PLAIN_INTEGER = r"^[-+]?\d+$"

TIME_OF_DAY = r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>[ap])?(?:\.?m\.?)?"
TIME_ZONE = r"(?:z|utc|gmt)? ?(?:(?P<offset_sign>[-+])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?"
TIMESTAMP = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<date>[\da-z][-\da-z/., ]*?[\d.])"
    rf"(?:(?:t|,? | at ){TIME_OF_DAY} ?{TIME_ZONE})?$"
)
TIME_SPAN = r"\d ?(day|h|min|s)|:\d\d:"
MONTH_OR_WEEKDAY = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
VALUE_START = rf"^[^A-Za-z]*({CURRENCY}|(?i:{MONTH_OR_WEEKDAY})\D*)?[^A-Za-z]*[\d\x{{ff10}}-\x{{ff19}}]"
"""Matches the start of every number, date and duration."""
BOOLEAN_VALUES = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "0"], 0.0),
}


class DateOrder(StrEnum):
    """The part that comes first in a date such as 01/02/03."""

    MONTH = auto()
    DAY = auto()
    YEAR = auto()


UNAMBIGUOUS_DATE_FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%b %Y", "%Y %m", "%m %Y"),
)
DATE_FORMATS_BY_ORDER = {
    DateOrder.MONTH: ("%m %d %Y", "%m %d %y"),
    DateOrder.DAY: ("%d %m %Y", "%d %m %y"),
    DateOrder.YEAR: ("%y %m %d",),
}
DIRECTIVE_PATTERNS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[a-z]{3}"}
DATE_SUBSTITUTIONS = (
    (r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$|^\d+[.,]\d+$", ""),  # Version numbers and decimals are not dates.
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    (r"([a-z]{3})(r?uary|ch|il|ust|t?ember|ober|[ety])?", r" \1 "),
    (r"[-/., ]+", " "),
)
"""Applied in order, these reduce a date to numbers and three-letter months, separated by single spaces."""


class Parser(Protocol):
    """Converts labels to numbers. A label's result does not depend on the other labels."""

    def parse(self, labels: pa.Array) -> np.ndarray:
        """Return each label's value, or NaN if it cannot be parsed."""


@dataclass(frozen=True)
class Amounts:
    """The numbers in some labels, and the unit or currency beside each. The empty string stands for no unit."""

    numbers: np.ndarray
    units: pa.Array


@dataclass(frozen=True)
class NumberParser:
    """Parses `-1,618.02`, `(1 618.02)`, `$5` and `4.5 kg` or, with a decimal comma, `1.618,02`."""

    decimal_separator: str = "."
    percent_value: float = 1.0
    """The value of `1%`."""

    def parse(self, labels: pa.Array) -> np.ndarray:
        """Return each label's number, or NaN if it cannot be parsed."""
        return self.parse_amounts(labels).numbers

    def parse_amounts(self, labels: pa.Array) -> Amounts:
        """Return each label's number and unit."""
        labels = _clean_labels(labels)
        is_plain = match_pattern(labels, PLAIN_NUMBER if self.decimal_separator == "." else PLAIN_INTEGER)
        plain_numbers = _cast_to_floats(pc.if_else(is_plain, labels, None))
        if is_plain.all():
            return Amounts(plain_numbers, pa.repeat("", len(labels)))

        groups = _extract_groups(pc.if_else(is_plain, None, labels), AMOUNT)
        units = pc.utf8_lower(_concatenate_strings(groups["currency"], groups["unit"])).fill_null("")
        units = pc.coalesce(_look_up_keys(units, CURRENCY_SIGNS), units)
        scale = np.where(match_pattern(units, "^%$"), self.percent_value, 1)
        numbers = np.where(is_plain, plain_numbers, self._parse_signed_digits(groups) * scale)
        return Amounts(numbers, units)

    def _parse_signed_digits(self, groups: Mapping[str, pa.Array]) -> np.ndarray:
        """Combine the digits and signs that `AMOUNT` matched into numbers, with NaN where either is malformed."""
        thousands_separator = "[,' ]" if self.decimal_separator == "." else "[.' ]"
        # No grouping, groups of three digits, or the Indian grouping of 1,23,456.
        integer_part = rf"\d*|[1-9]\d{{0,2}}({thousands_separator}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
        number = rf"^({integer_part})([{self.decimal_separator}]\d*)?([eE][-+]?\d+)?$"
        digits = pc.replace_substring_regex(groups["digits"], thousands_separator, "")
        digits = pc.replace_substring(digits, self.decimal_separator, ".")
        signs = _concatenate_strings(groups["outer_sign"], groups["inner_sign"], groups["trailing_sign"])

        is_valid = match_pattern(groups["digits"], number)
        is_valid &= match_pattern(signs, r"^([-+]?|\(\))$")
        is_valid &= match_pattern(digits, PLAIN_NUMBER)
        magnitudes = _cast_to_floats(pc.if_else(is_valid, digits, None))
        return magnitudes * np.where(match_pattern(signs, "[-(]"), -1, 1)


@dataclass(frozen=True)
class DateParser:
    """Parses `2024-12-31T09:30Z`, `31 Dec 2024` and `12/31/24 9:30 PM`. A time with no zone is in UTC.

    pandas' `guess_datetime_format` cannot replace the lists of formats. It finds none for two-digit years, `9:30 PM`
    or `Dec-2011`, takes `2024` for a date, and with `dayfirst` reads `2024-01-02` as the first of February.
    """

    order: DateOrder = DateOrder.MONTH

    def parse(self, labels: pa.Array) -> np.ndarray:
        """Return each label's seconds since 1970, or NaN if it cannot be parsed."""
        # Arrow parses ISO 8601 many times faster, but raises an error if any label has another format.
        with suppress(pa.ArrowInvalid):
            microseconds = labels.cast(pa.timestamp("us")).cast(pa.int64())
            return _cast_to_floats(microseconds) / MICROSECONDS_PER_SECOND
        groups = _extract_groups(pc.utf8_lower(_clean_labels(labels)), TIMESTAMP)
        dates = groups["date"].fill_null("").dictionary_encode()
        midnights = self._parse_dates(dates.dictionary)[dates.indices.to_numpy()]
        return midnights + _compute_time_of_day(groups) - _compute_utc_offset(groups)

    def _parse_dates(self, dates: pa.Array) -> np.ndarray:
        """Return the seconds from 1970 to the start of each lower-case date, or NaN."""
        for pattern, replacement in DATE_SUBSTITUTIONS:
            dates = pc.replace_substring_regex(dates, pattern, replacement)
        dates = pc.utf8_trim_whitespace(dates)
        seconds = np.full(len(dates), np.nan)
        for date_format in (*UNAMBIGUOUS_DATE_FORMATS, *DATE_FORMATS_BY_ORDER[self.order]):
            # Without this filter, strptime would accept 24 as a year of the first century.
            pattern = " ".join(DIRECTIVE_PATTERNS[directive] for directive in date_format.split())
            has_format = match_pattern(dates, f"^{pattern}$")
            if has_format.any():
                timestamps = pc.strptime(pc.filter(dates, has_format), date_format, "s", error_is_null=True)
                seconds[has_format] = _cast_to_floats(timestamps.cast(pa.int64()))
        return seconds


@dataclass(frozen=True)
class DurationParser:
    """Parses `9:30 PM`, `01:30:00` and `2 days 01:30:00`."""

    def parse(self, labels: pa.Array) -> np.ndarray:
        """Return each label's length in seconds, or NaN if it cannot be parsed."""
        labels = pc.utf8_lower(_clean_labels(labels))
        groups = _extract_groups(labels, f"^{TIME_OF_DAY}$")
        seconds = np.where(match_pattern(groups["hour"], "."), _compute_time_of_day(groups), np.nan)
        is_span = np.isnan(seconds) & match_pattern(labels, TIME_SPAN)
        spans = pc.filter(labels, is_span).to_numpy(zero_copy_only=False)
        seconds[is_span] = pd.to_timedelta(spans, errors="coerce").total_seconds()
        return seconds


@dataclass(frozen=True)
class BooleanParser:
    """Parses the keys of `BOOLEAN_VALUES`, in any letter case."""

    def parse(self, labels: pa.Array) -> np.ndarray:
        """Return 1 for true, 0 for false, and NaN for any other label."""
        words = pc.utf8_lower(pc.utf8_trim_whitespace(labels))
        return _cast_to_floats(_look_up_keys(words, BOOLEAN_VALUES))


def _clean_labels(labels: pa.Array) -> pa.Array:
    """Trim labels, and convert full-width digits and typographic spaces, minus signs and apostrophes to ASCII."""
    labels = labels.cast(pa.string())
    needs_conversion = match_pattern(labels, r"[^\x00-\x7f€£]")
    if needs_conversion.any():
        labels = normalize_unicode(labels, "NFKC", needs_conversion)
        labels = pc.replace_substring(labels, "\N{MINUS SIGN}", "-")
        labels = pc.replace_substring(labels, "\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return pc.utf8_trim_whitespace(labels)


def _extract_groups(labels: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return what each named group of `pattern` matches, which is null for a label that does not match."""
    names = re.findall(r"\?P<(\w+)>", pattern)
    return dict(zip(names, pc.extract_regex(labels, pattern).flatten(), strict=True))


def _concatenate_strings(*parts: pa.Array) -> pa.Array:
    """Concatenate arrays of strings element by element."""
    return pc.binary_join_element_wise(*parts, "")


def _look_up_keys(keys: pa.Array, table: Mapping[str, Any]) -> pa.Array:
    """Return the value in `table` for each of `keys`, or null if it has none."""
    indices = pc.index_in(keys, pa.array(table.keys(), keys.type))
    return pa.array(table.values()).take(indices)


def _cast_to_floats(values: pa.Array) -> np.ndarray:
    """Cast an Arrow array to a NumPy array of doubles, with NaN for null."""
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parse_optional_digits(digits: pa.Array) -> np.ndarray:
    """Parse what an optional group matched. The empty string is zero."""
    return _cast_to_floats(pc.utf8_lpad(digits, 1, "0"))


def _compute_time_of_day(groups: Mapping[str, pa.Array]) -> np.ndarray:
    """Return the seconds since midnight, from the groups of `TIME_OF_DAY`."""
    hours = _parse_optional_digits(groups["hour"])
    minutes = _parse_optional_digits(groups["minute"])
    seconds = _parse_optional_digits(groups["second"])
    has_meridiem = match_pattern(groups["meridiem"], ".")
    afternoon_offset = np.where(match_pattern(groups["meridiem"], "p"), HOURS_PER_HALF_DAY, 0)
    hours = np.where(has_meridiem, hours % HOURS_PER_HALF_DAY + afternoon_offset, hours)
    return SECONDS_PER_HOUR * hours + SECONDS_PER_MINUTE * minutes + seconds


def _compute_utc_offset(groups: Mapping[str, pa.Array]) -> np.ndarray:
    """Return the seconds by which each time zone is ahead of UTC, from the groups of `TIME_ZONE`."""
    hours = _parse_optional_digits(groups["offset_hours"])
    minutes = _parse_optional_digits(groups["offset_minutes"])
    offset = SECONDS_PER_HOUR * hours + SECONDS_PER_MINUTE * minutes
    return np.where(match_pattern(groups["offset_sign"], "-"), -offset, offset)
