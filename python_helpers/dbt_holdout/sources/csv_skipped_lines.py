"""Finds the lines of a delimited file that are not data. A line that may be data is never one of them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from itertools import count, islice
from typing import Any

from dbt_holdout.core.null_words import is_null_cell
from dbt_holdout.sources.csv_format import CsvRecord
from dbt_holdout.sources.csv_header import is_numeral, is_units_row
from dbt_holdout.sources.csv_layout import CsvLayout
from dbt_holdout.sources.text_file import TextFile

TOTAL_LABEL = re.compile(r"\W?(grand )?(totals?|sum)\b\W{0,2}", re.IGNORECASE)
TOTAL_TOLERANCE = 1e-4
"""A total may differ from the sum of the rounded values above it by this share."""
MIN_TOTALLED_ROWS = 2
"""A row that equals the only row above it is no evidence of a sum."""


class SkipReason(StrEnum):
    """Why a line is not read as data."""

    TITLE = auto()
    UNITS = auto()
    BLANK = auto()
    MALFORMED = auto()
    """It has the wrong number of fields, and `ignore_errors` is set."""
    TOTALS = auto()
    FOOTER = auto()


@dataclass(frozen=True, slots=True)
class _SkippedRecord:
    """A record inside the table that is not data."""

    line_indices: range
    reason: SkipReason
    field_count: int
    row_index: int | None = None
    """Its index in the frame that pandas reads, if that shifts the index of a row of data."""


@dataclass(frozen=True)
class SkippedLines:
    """The lines of a file that are not data."""

    reasons: dict[int, SkipReason]
    """By the line's index in the file, in ascending order."""
    row_indices: list[int]
    """The indices that `pandas.read_csv` gives to the skipped rows above the last row of data, in ascending order."""

    @classmethod
    def from_records(cls, records: Sequence[_SkippedRecord]) -> SkippedLines:
        """Collect the lines and the row indices of `records`."""
        reasons: dict[int, SkipReason] = {}
        for record in records:
            reasons |= dict.fromkeys(record.line_indices, record.reason)
        row_indices = [record.row_index for record in records if record.row_index is not None]
        return cls(dict(sorted(reasons.items())), row_indices)


@dataclass(frozen=True)
class _Outline:
    """What one pass over a file's lines shows, without parsing their fields."""

    end_index: int
    """The index that follows the table's last line."""
    last_line: str
    has_inner_blank_line: bool
    """It may be inside a quoted field."""
    trailing_reasons: dict[int, SkipReason]


@dataclass
class _ColumnSummary:
    """The statistics of a table's rows that show whether a blank row or a row of totals may be data."""

    has_totals_label: bool
    """Whether the last row starts with a word such as `Total`. Sums are computed only then."""
    row_count: int = 0
    nullable_indices: set[int] = field(default_factory=set)
    sums: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    first_column_words: set[str] = field(default_factory=set)
    """Up to one word of the first column that is not a label of totals, and every label."""

    def add_row(self, cells: list[str]) -> None:
        """Include a non-blank row in the statistics."""
        self.row_count += 1
        if "" in cells:
            self.nullable_indices.update(index for index, cell in enumerate(cells) if not cell)
        if not self.has_totals_label:
            return
        for index, number in _parse_numbers(cells):
            self.sums[index] += number
        is_word = not is_numeral(cells[0]) and not is_null_cell(cells[0])
        if is_word and (not self.first_column_words or TOTAL_LABEL.fullmatch(cells[0])):
            self.first_column_words.add(cells[0])

    def is_totals_row(self, cells: list[str]) -> bool:
        """Return whether `cells` has a label of totals and either sums the added rows or labels a numeric column."""
        if not TOTAL_LABEL.fullmatch(cells[0]) or self.row_count < MIN_TOTALLED_ROWS:
            return False
        if any(map(TOTAL_LABEL.fullmatch, self.first_column_words)):
            return False
        if not self.first_column_words:
            return True
        totals = dict(_parse_numbers(cells))
        are_sums = (math.isclose(total, self.sums[index], rel_tol=TOTAL_TOLERANCE) for index, total in totals.items())
        return any(totals.values()) and all(are_sums)


@dataclass(frozen=True)
class SkippedLineFinder:
    """Classifies the lines of one delimited file."""

    text: TextFile
    layout: CsvLayout
    options: Mapping[str, Any]
    """The user's `csv_options`."""
    has_header: bool
    keeps_null_rows: bool
    """Whether a row of only delimiters is data, because the other side has rows of only nulls."""

    def find_skipped_lines(self) -> SkippedLines:
        """Find the titles, units, blank rows, totals and footers."""
        reasons: dict[int, SkipReason] = {}
        for record in self.layout.leading_records:
            reasons |= dict.fromkeys(record.line_indices, SkipReason.TITLE if any(record.cells) else SkipReason.BLANK)
        if self.layout.width == 1:
            # In a single column, a blank line is a null and any other line is a value.
            return SkippedLines(reasons, [])
        outline = self._read_outline()
        has_totals_label = TOTAL_LABEL.match(outline.last_line.lstrip()) is not None
        row_indices = []
        # Parsing every record in Python is slow, and a clean file does not need it.
        if outline.has_inner_blank_line or has_totals_label or self._has_units() or self._drops_malformed_rows():
            inner_lines = self._classify_records(outline.end_index, has_totals_label)
            reasons |= inner_lines.reasons
            row_indices = inner_lines.row_indices
        return SkippedLines(reasons | outline.trailing_reasons, row_indices)

    def _has_units(self) -> bool:
        """Return whether the row below the header has units of measurement."""
        return self.has_header and is_units_row(self.layout.rows[1:])

    def _drops_malformed_rows(self) -> bool:
        """Return whether the options ask for rows with the wrong number of fields to be dropped."""
        return bool(self.options.get("ignore_errors") and self.options.get("strict_mode", True))

    def _read_outline(self) -> _Outline:
        """Find the end of the table, and whether a blank line precedes it."""
        csv_format = self.layout.csv_format
        delimiter = csv_format.delimiter
        blank_characters = f" \t\r\n{delimiter}{csv_format.quote}"
        has_inner_blank_line = False
        trailing_reasons: dict[int, SkipReason] = {}
        with self.text.open() as file:
            last_index = self.layout.first_line_index
            last_line = next(islice(file, last_index, None))
            for index, line in enumerate(file, last_index + 1):
                has_values = delimiter in line and line.lstrip(blank_characters)
                if not has_values and (reason := self._classify_trailing_line(line)):
                    trailing_reasons[index] = reason
                    continue
                if trailing_reasons:
                    has_inner_blank_line |= SkipReason.BLANK in trailing_reasons.values()
                    trailing_reasons = {}
                last_index = index
                last_line = line
        return _Outline(last_index + 1, last_line, has_inner_blank_line, trailing_reasons)

    def _classify_trailing_line(self, line: str) -> SkipReason | None:
        """Return why a `line` with no delimiter or no values would be skipped below the table, if it would be."""
        csv_format = self.layout.csv_format
        cells = [cell.strip() for cell in line.split(csv_format.delimiter)]
        if all(cell in ("", csv_format.quote * 2) for cell in cells):
            return None if self.keeps_null_rows and len(cells) == self.layout.width else SkipReason.BLANK
        # A line with a quote may end a quoted field. With null_padding, a line of one field is a row.
        may_be_data = (csv_format.quote and csv_format.quote in line) or self.options.get("null_padding")
        return None if may_be_data else SkipReason.FOOTER

    def _read_records(self, end_index: int) -> Iterator[CsvRecord]:
        """Parse the records that follow the header and precede the line at `end_index`."""
        first_index = self.layout.first_line_index
        with self.text.open() as file:
            records = self.layout.csv_format.read_records(islice(file, first_index, end_index), first_index)
            yield from islice(records, int(self.has_header), None)

    def _classify_records(self, end_index: int, has_totals_label: bool) -> SkippedLines:
        """Find the units, blank rows, malformed rows and totals inside the table."""
        summary = _ColumnSummary(has_totals_label)
        skipped_records = []
        is_units_pending = self._has_units()
        last_record = None
        row_indices = count()
        for record in self._read_records(end_index):
            row_index = next(row_indices) if self._is_pandas_row(record) else None
            reason = self._classify_record(record)
            if is_units_pending and reason is not SkipReason.BLANK:
                reason = SkipReason.UNITS
                is_units_pending = False
            if reason:
                skipped_records.append(_SkippedRecord(record.line_indices, reason, len(record.cells), row_index))
                continue
            # The summary lags by one row, so that the last row can be compared with all the others.
            if last_record:
                summary.add_row(last_record.cells)
            last_record = record
        if last_record and summary.is_totals_row(last_record.cells):
            skipped_records.append(_SkippedRecord(last_record.line_indices, SkipReason.TOTALS, len(last_record.cells)))
        elif last_record:
            summary.add_row(last_record.cells)
        # If every column has nulls, a row can have only nulls by chance.
        if self.keeps_null_rows or len(summary.nullable_indices) >= self.layout.width:
            skipped_records = [record for record in skipped_records if not self._is_null_row(record)]
        return SkippedLines.from_records(skipped_records)

    def _classify_record(self, record: CsvRecord) -> SkipReason | None:
        """Return whether `record` is blank or malformed, or None if it is neither."""
        if not any(record.cells):
            return SkipReason.BLANK
        if self._is_too_long(record) or self._is_too_short(record):
            return SkipReason.MALFORMED
        return None

    def _is_pandas_row(self, record: CsvRecord) -> bool:
        """Return whether `pandas.read_csv` returns a row for `record`, given `on_bad_lines="skip"`."""
        is_empty_line = len(record.cells) <= 1 and not any(record.cells)
        return not is_empty_line and not self._is_too_long(record)

    def _is_null_row(self, record: _SkippedRecord) -> bool:
        """Return whether `record` has an empty field for every column."""
        return record.reason is SkipReason.BLANK and record.field_count == self.layout.width

    def _is_too_long(self, record: CsvRecord) -> bool:
        """Return whether `record` is dropped for having values beyond the last column."""
        return any(record.cells[self.layout.width :]) and self._drops_malformed_rows()

    def _is_too_short(self, record: CsvRecord) -> bool:
        """Return whether `record` is dropped for having too few fields."""
        is_short = len(record.cells) < self.layout.width
        return is_short and self._drops_malformed_rows() and not self.options.get("null_padding")


def _parse_numbers(cells: Iterable[str]) -> Iterator[tuple[int, float]]:
    """Yield the index and the value of each of `cells` that is a finite number."""
    for index, cell in enumerate(cells):
        try:
            number = float(cell)
        except ValueError:
            continue
        if math.isfinite(number):
            yield index, number
