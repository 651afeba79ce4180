"""Decides whether the first row of a delimited file is a header, and whether the second is a row of units.

A row of data that is taken for a header is lost, and its values are disclosed as column names. So a row is a header
only on positive evidence.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

from dbt_holdout.core.null_words import AMBIGUOUS_NULL_WORDS, SPREADSHEET_ERRORS, is_null_cell
from dbt_holdout.sources.column_matching import normalize_name

type CsvRows = Sequence[Sequence[str]]

NUMERAL = re.compile(r"[-+($€£ ]*[.,]?\d[-+\d.,:/'%$€£)\sTZeE]*")
"""A number or a date."""
YEAR = re.compile(r"(19|20)\d\d")
EMAIL_OR_URL = re.compile(r"\S@\S+\.[a-zA-Z]{2}|\w://\S")
MISSING_VALUE_WORDS = frozenset({"unknown", "missing", "undefined", *AMBIGUOUS_NULL_WORDS, *SPREADSHEET_ERRORS})
"""Above a column of numbers, these are more likely a value than a name."""
UNIT = re.compile(
    r"""(?x)
    [kcmµμn]?(m|g|s|l|L|mol)[23²³]? | [kMGhm]?(W|Wh|V|Hz|Pa|J|bar) | [kMGT]B | m?A | d[lLB] | k?cal | mmHg
    | h | hr | min | sec | d | yr | t | ha | K | °[CF]? | deg\ ?[CF]? | ft | in | mi | lbs? | oz | gal
    | mph | kph | rpm | bpm | psi | pp[mb] | % | ‰ | [$€£¥] | USD | EUR | GBP | JPY | CHF | CAD | AUD | CNY | INR
    | (?i: pcs | percent | count
        | (piece|unit|year|month|week|day|hour|minute|second|degree|meter|metre|gram|liter|litre|dollar|euro)s? )
    """
)
MIN_ROWS_BELOW_UNITS = 2
"""Fewer rows do not show that a column is numeric."""
MIN_SEQUENCE_LENGTH = 3
"""Fewer numbers are often in ascending order by chance."""
MAX_DATA_PROBABILITY = 0.01
"""A row of text is a header if a row of data would be so unlike the others with at most this probability."""


@dataclass(frozen=True)
class HeaderDecision:
    """Whether a file's first row is read as its header."""

    has_header: bool
    is_certain: bool


@dataclass(frozen=True)
class _TopCell:
    """A non-empty cell of the first row, with the non-null cells below it."""

    text: str
    values: list[str]

    @property
    def is_recurring(self) -> bool:
        """Whether the cell occurs again in its column."""
        return self.text in self.values

    @property
    def is_missing_value(self) -> bool:
        """Whether the cell is a word for null."""
        return is_null_cell(self.text) or self.text.lower() in MISSING_VALUE_WORDS

    @property
    def is_above_numerals(self) -> bool:
        """Whether most values of the column are numbers or dates."""
        return _is_majority(sum(map(is_numeral, self.values)), len(self.values))

    @property
    def is_address(self) -> bool:
        """Whether the cell and another value of its column are email addresses or URLs."""
        return bool(EMAIL_OR_URL.search(self.text)) and any(map(EMAIL_OR_URL.search, self.values))


def is_numeral(cell: str) -> bool:
    """Return whether `cell` is written like a number or a date."""
    return NUMERAL.fullmatch(cell) is not None


def detect_header(rows: CsvRows, other_names: Collection[str] = (), is_first_row_short: bool = False) -> HeaderDecision:
    """Decide whether the first of `rows` is a header.

    Parameters
    ----------
    rows
        A table's first rows.
    other_names
        The other side's column names or, if it is a delimited file, its first row. Names match these, whereas
        values seldom do.
    is_first_row_short
        Whether the first row has one field fewer than the others, as in the files that R writes.
    """
    cells = _collect_top_cells(rows)
    numerals = [cell.text for cell in cells if cell.is_above_numerals and is_numeral(cell.text)]
    names_above_numerals = [cell for cell in cells if cell.is_above_numerals and _may_be_name(cell)]
    recurring_count = sum(cell.is_recurring for cell in cells)
    normalized_names = set(map(normalize_name, other_names))
    shared_cells = [cell for cell in cells if normalize_name(cell.text) in normalized_names]
    is_contradicted = bool(other_names) and not shared_cells
    no_header = HeaderDecision(has_header=False, is_certain=bool(numerals) and not names_above_numerals)

    if any(cell.is_address for cell in cells) or (is_contradicted and recurring_count):
        return no_header
    value_count = len(numerals) + recurring_count
    is_r_header = is_first_row_short and not value_count
    if is_r_header or len(names_above_numerals) > value_count or _is_confirmed(cells, shared_cells):
        return HeaderDecision(has_header=True, is_certain=True)
    if numerals:
        if is_contradicted or not _are_numeric_names(numerals, has_other_names=bool(names_above_numerals)):
            return no_header
        return HeaderDecision(has_header=True, is_certain=len(shared_cells) == len(cells))
    if is_contradicted or recurring_count:
        return no_header
    if prod(map(_estimate_data_probability, cells)) <= MAX_DATA_PROBABILITY:
        return HeaderDecision(has_header=True, is_certain=True)
    return no_header


def has_recurring_cell(rows: CsvRows) -> bool:
    """Return whether a cell of the first of `rows` occurs again in its column."""
    return any(cell.is_recurring for cell in _collect_top_cells(rows))


def is_units_row(rows: CsvRows) -> bool:
    """Return whether the first of `rows` has units such as `kg` above columns of numbers, and no values."""
    cells = [cell for cell in _collect_top_cells(rows) if not is_null_cell(cell.text) and cell.text != "-"]
    if len(rows) <= MIN_ROWS_BELOW_UNITS:
        return False
    if not all(cell.is_above_numerals and _may_be_name(cell) for cell in cells):
        return False
    units = [cell.text for cell in cells if _is_unit(cell.text)]
    # Statistical tables flag missing and suppressed values with single letters.
    are_all_letters = all(len(unit) == 1 and unit.isalpha() for unit in units)
    return _is_majority(len(units), len(cells)) and not are_all_letters


def _collect_top_cells(rows: CsvRows) -> list[_TopCell]:
    """Pair each non-empty cell of the first of `rows` with the values below it."""
    # Concatenated files repeat their header, which does not make its names values.
    other_rows = [row for row in rows[1:] if row != rows[0]]
    cells = []
    for index, text in enumerate(rows[0] if rows else ()):
        if text:
            values = [row[index] for row in other_rows if index < len(row) and not is_null_cell(row[index])]
            cells.append(_TopCell(text, values))
    return cells


def _may_be_name(cell: _TopCell) -> bool:
    """Return whether `cell` is a word that is neither null nor another value of its column."""
    return not (is_numeral(cell.text) or cell.is_missing_value or cell.is_recurring)


def _is_confirmed(cells: Sequence[_TopCell], shared_cells: Sequence[_TopCell]) -> bool:
    """Return whether the other side has so many of the first row's `cells` that they must be names."""
    if len(shared_cells) == len(cells) and not any(cell.is_recurring for cell in cells):
        return not all(cell.is_missing_value for cell in cells)
    return _is_majority(sum(map(_may_be_name, shared_cells)), len(cells))


def _are_numeric_names(numerals: Sequence[str], has_other_names: bool) -> bool:
    """Return whether a row's `numerals` are years, pandas' 0, 1, 2 or, next to other names, any ascending numbers."""
    try:
        steps = [second - first for first, second in pairwise(map(float, numerals))]
    except ValueError:
        # Dates in ISO format sort as text.
        return has_other_names and len(numerals) >= MIN_SEQUENCE_LENGTH and list(numerals) == sorted(set(numerals))
    are_years = all(map(YEAR.fullmatch, numerals))
    is_long = len(numerals) >= MIN_SEQUENCE_LENGTH
    if has_other_names:
        return are_years or (is_long and min(steps) > 0)
    return is_long and set(steps) == {1} and (are_years or numerals[0] == "0")


def _estimate_data_probability(cell: _TopCell) -> float:
    """Estimate the probability that a value of the column is as unlike the others as `cell`, in text or in shape."""
    if not _may_be_name(cell):
        return 1.0
    shapes = [_compute_shape(value) for value in cell.values]
    text_probability = _estimate_novelty_probability(cell.text, cell.values)
    shape_probability = _estimate_novelty_probability(_compute_shape(cell.text), shapes)
    return min(text_probability, shape_probability)


def _estimate_novelty_probability(value: Hashable, sample: Sequence[Hashable]) -> float:
    """Return the Good-Turing probability of a value that is not in `sample`, or 1 if `value` is in it."""
    counts = Counter(sample)
    if value in counts:
        return 1.0
    singleton_count = sum(count == 1 for count in counts.values())
    return (singleton_count + 1) / (len(sample) + 1)


def _compute_shape(text: str) -> tuple[bool, ...]:
    """Summarise how `text` is written: its case, and whether it has spaces, digits or an at sign."""
    return text.islower(), text.isupper(), " " in text, any(map(str.isdigit, text)), "@" in text


def _is_unit(text: str) -> bool:
    """Return whether `text` is a unit of measurement or a ratio of units, such as `[km/h]`."""
    return all(UNIT.fullmatch(part.strip()) for part in text.strip("[]()").split("/"))


def _is_majority(count: int, total_count: int) -> bool:
    """Return whether `count` is more than half of `total_count`."""
    return 2 * count > total_count
