"""Chooses the format of each side's numbers or dates. A format applies to a whole column, never to one value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.finding import Change
from dbt_holdout.core.formatting import format_name
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing.format_notes import make_date_order_note, make_separator_note
from dbt_holdout.preprocessing.parsers import (
    BooleanParser,
    DateOrder,
    DateParser,
    DurationParser,
    NumberParser,
    Parser,
)
from dbt_holdout.preprocessing.text import extract_group, match_pattern

PARSERS: dict[ColumnKind, tuple[Parser, ...]] = {
    ColumnKind.NUMBER: (NumberParser("."), NumberParser(",")),
    ColumnKind.TIMESTAMP: tuple(DateParser(order) for order in DateOrder),
    ColumnKind.DURATION: (DurationParser(),),
    ColumnKind.BOOLEAN: (BooleanParser(),),
}
"""The candidate parsers of each kind, with the default first."""
MIN_AGREEMENT_MARGIN = 0.5
"""A date order is chosen only if its agreement with the other side, from 0 to 2, exceeds the next best by this much."""
MIN_PERCENT_MAGNITUDE_GAP = 1
"""Percentages are divided by 100 if they exceed the other side's numbers by more orders of magnitude than this."""

type DistinctValues = pa.Array | np.ndarray
"""A side's distinct labels if it stores text, and otherwise its distinct numbers."""


@dataclass(frozen=True)
class Interpretation:
    """A side's distinct values as `parser` parses them or, if that is None, as they are stored."""

    parser: Parser | None
    values: np.ndarray

    @property
    def finite_values(self) -> np.ndarray:
        """The values that were parsed to a finite number."""
        return self.values[np.isfinite(self.values)]

    @property
    def has_fractions(self) -> bool:
        """Whether any value is not an integer."""
        return bool((self.finite_values % 1).any())

    def compute_magnitude(self) -> float:
        """Return the mean base-10 logarithm of the absolute values, ignoring zeros."""
        values = self.finite_values
        sizes = np.abs(values[values != 0])
        # Sorting makes the rounding errors of the sum independent of the labels' order.
        return float(np.log10(np.sort(sizes)).mean()) if len(sizes) else 0.0

    def compute_dates(self) -> pd.DatetimeIndex:
        """Return the distinct dates of the values, which must be timestamps."""
        midnights = np.unique(self.finite_values // SECONDS_PER_DAY * SECONDS_PER_DAY)
        return pd.DatetimeIndex(midnights.astype("datetime64[s]"))


@dataclass(frozen=True)
class ParserChoice:
    """Each side's parser, which is None for a side that does not store text, and the notes on what was assumed."""

    parsers: tuple[Parser | None, ...]
    notes: tuple[Change, ...]


def choose_parsers(name: str, kind: ColumnKind, distinct_values: Sequence[DistinctValues]) -> ParserChoice:
    """Choose a parser of `kind` for each side of column `name` that stores text.

    Raises
    ------
    ComparisonError
        If one side's dates are ambiguous, and the other side's do not determine their order.
    """
    candidates = [_find_best_interpretations(kind, values) for values in distinct_values]
    ambiguous_sides = [Side(index) for index, options in enumerate(candidates) if len(options) > 1]
    notes = []
    # The less ambiguous side is resolved first, and then serves as the reference for the other.
    for side in sorted(ambiguous_sides, key=lambda side: len(candidates[side])):
        options = candidates[side]
        reference = _get_reference(candidates, side)
        if kind is ColumnKind.NUMBER:
            chosen = _resolve_number_format(options, distinct_values[side], reference)
            notes += _make_separator_notes(name, side, distinct_values[side], chosen, options[0], reference)
        elif reference is None:
            # Any order that both sides share compares them correctly. The one with the fewest years is the likeliest.
            chosen = min(options, key=lambda option: option.compute_dates().year.nunique())
            assert isinstance(chosen.parser, DateParser)
            notes.append(make_date_order_note(name, chosen.parser.order))
        else:
            chosen = _resolve_date_order(name, side, options, reference, distinct_values)
        candidates[side] = [chosen]

    interpretations = [options[0] for options in candidates]
    if kind is ColumnKind.NUMBER:
        parsers = _resolve_percent_value(interpretations, distinct_values)
    else:
        parsers = [interpretation.parser for interpretation in interpretations]
    return ParserChoice(tuple(parsers), tuple(notes))


def _find_best_interpretations(kind: ColumnKind, values: DistinctValues) -> list[Interpretation]:
    """Return the distinct interpretations that parse the most labels. Several mean that the text is ambiguous."""
    if isinstance(values, np.ndarray):
        return [Interpretation(None, values)]
    interpretations = [Interpretation(parser, parser.parse(values)) for parser in PARSERS[kind]]
    max_parsed_count = max(len(interpretation.finite_values) for interpretation in interpretations)
    best: list[Interpretation] = []
    for interpretation in interpretations:
        is_duplicate = any(np.array_equal(interpretation.values, other.values, equal_nan=True) for other in best)
        if len(interpretation.finite_values) == max_parsed_count and not is_duplicate:
            best.append(interpretation)
    return best


def _get_reference(candidates: Sequence[Sequence[Interpretation]], side: Side) -> Interpretation | None:
    """Return the interpretation of the side opposite to `side`, if it is unambiguous and has values."""
    if len(candidates) < len(Side):
        return None
    options = candidates[side.opposite]
    if len(options) == 1 and len(options[0].finite_values):
        return options[0]
    return None


def _resolve_number_format(
    options: Sequence[Interpretation], labels: pa.Array, reference: Interpretation | None
) -> Interpretation:
    """Choose between the interpretations of `1.234`, which differ a thousandfold, by the reference's magnitude."""
    default = options[0]
    if reference is None:
        return max(options, key=Interpretation.compute_magnitude) if _has_bare_integer(labels) else default
    if reference.has_fractions and not match_pattern(labels, ",").any():
        # Points between thousands would leave no fractions, so a difference in magnitude may be a change of unit.
        return default
    reference_magnitude = reference.compute_magnitude()
    return min(options, key=lambda option: abs(option.compute_magnitude() - reference_magnitude))


def _make_separator_notes(
    name: str,
    side: Side,
    labels: pa.Array,
    chosen: Interpretation,
    default: Interpretation,
    reference: Interpretation | None,
) -> list[Change]:
    """Return a note on the chosen meaning of a separator, or no note if it is the usual or the evident one."""
    separator = "," if match_pattern(labels, ",").any() else "."
    if chosen is default and (separator == "." or reference is not None):
        return []
    if not chosen.has_fractions and _has_bare_integer(labels):
        return []
    return [make_separator_note(name, side, separator, is_decimal=chosen.has_fractions)]


def _has_bare_integer(labels: pa.Array) -> bool:
    """Return whether a nonzero label has no separator.

    The other labels' separators then mark thousands, because a format with three decimals would write 543 as 543.000.
    """
    return bool(match_pattern(labels, r"^[^.,]*[1-9][^.,]*$").any())


def _resolve_percent_value(
    interpretations: Sequence[Interpretation], distinct_values: Sequence[DistinctValues]
) -> list[Parser | None]:
    """Return the parsers, set to parse `12%` as 0.12 if that matches a side with no percent signs."""
    parsers = [interpretation.parser for interpretation in interpretations]
    has_percent = [
        isinstance(values, pa.Array) and bool(match_pattern(values, "%").any()) for values in distinct_values
    ]
    if sorted(has_percent) != [False, True]:
        return parsers
    side = Side(has_percent.index(True))
    parser = parsers[side]
    magnitude_gap = interpretations[side].compute_magnitude() - interpretations[side.opposite].compute_magnitude()
    if isinstance(parser, NumberParser) and magnitude_gap > MIN_PERCENT_MAGNITUDE_GAP:
        parsers[side] = replace(parser, percent_value=0.01)
    return parsers


def _resolve_date_order(
    name: str,
    side: Side,
    options: Sequence[Interpretation],
    reference: Interpretation,
    distinct_values: Sequence[DistinctValues],
) -> Interpretation:
    """Choose the reference's date order if the sides share a format, and otherwise the one that fits its dates."""
    if _share_date_separators(distinct_values):
        for option in options:
            if option.parser == reference.parser:
                return option
    reference_dates = reference.compute_dates()
    agreements = [_compute_date_agreement(option.compute_dates(), reference_dates) for option in options]
    *_, second_best, best = sorted(agreements)
    if best - second_best >= MIN_AGREEMENT_MARGIN:
        return options[agreements.index(best)]
    raise ComparisonError(
        f"The order of day and month is ambiguous in column {format_name(name)} of {side.label}, as in 01/02/2024. "
        f"Cast the column to a date, or for a file set {side.label}_csv_options: {{dateformat: '%d/%m/%Y'}} "
        "or '%m/%d/%Y'."
    )


def _share_date_separators(distinct_values: Sequence[DistinctValues]) -> bool:
    """Return whether both sides store text, and use the same separators after a leading day or month."""
    separators = []
    for values in distinct_values:
        if isinstance(values, np.ndarray):
            return False
        matched = extract_group(values, r"^\s*\d\d?(?P<separator>[-/.])\d").drop_null()
        separators.append(set(pc.unique(matched).to_pylist()))
    return separators[Side.TRAIN] == separators[Side.TEST]


def _compute_date_agreement(dates: pd.DatetimeIndex, reference_dates: pd.DatetimeIndex) -> float:
    """Return the Jaccard index of the years plus that of the days of the month.

    Months are left out, because the first days of July, in the wrong order, fall in the first months of the year.
    """
    year_agreement = _compute_jaccard_index(set(dates.year), set(reference_dates.year))
    day_agreement = _compute_jaccard_index(set(dates.day), set(reference_dates.day))
    return year_agreement + day_agreement


def _compute_jaccard_index(first: set[int], second: set[int]) -> float:
    """Return the size of the intersection of two sets, divided by the size of their union."""
    return len(first & second) / len(first | second)
