"""Locates the table in a delimited file.

DuckDB's sniffer silently takes a padded title for the header, a header of years for data, decimal commas for
delimiters, and every line above one long line for a title. So the layout is detected here and passed to it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any

from dbt_holdout.sources.csv_format import CsvFormat, CsvRecord
from dbt_holdout.sources.csv_header import CsvRows, detect_header, has_recurring_cell

MAX_TITLE_ROWS = 20
"""The header is searched for among this many rows."""
MAX_TITLE_CELLS = 2
"""A title line such as `Made on,2024-01-05` has up to this many cells, even above a narrow table."""


@dataclass(frozen=True)
class CsvLayout:
    """A delimited file's format, and its first records."""

    csv_format: CsvFormat
    leading_records: Sequence[CsvRecord]
    """The title lines and blank lines above the table, apart from those that the `skip` option covers."""
    first_line_index: int
    """The index of the table's first line."""
    rows: CsvRows
    """The table's first non-blank rows, including any header."""

    @classmethod
    def from_lines(cls, lines: Sequence[str], options: Mapping[str, Any], has_csv_extension: bool) -> CsvLayout:
        """Detect from a file's first `lines` whatever the user's `options` do not set."""
        skip_count = int(options.get("skip", 0))
        csv_format = CsvFormat.from_lines(lines[skip_count:], options, has_csv_extension)
        records = list(csv_format.read_records(lines[skip_count:], skip_count))
        filled_records = [record for record in records if any(record.cells)]
        if not filled_records:
            return cls(csv_format, [], skip_count, [])
        rows = [record.cells for record in filled_records]
        title_count = 0 if "skip" in options else _count_title_rows(rows, bool(options.get("null_padding")))
        first_line_index = filled_records[title_count].line_indices.start
        leading_records = [record for record in records if record.line_indices.start < first_line_index]
        return cls(csv_format, leading_records, first_line_index, rows[title_count:])

    @cached_property
    def is_first_row_short(self) -> bool:
        """Whether the first row has one field fewer than most rows."""
        return len(self.rows) > 1 and mode(map(len, self.rows[1:])) == len(self.rows[0]) + 1

    @cached_property
    def width(self) -> int:
        """The number of fields in a row."""
        return len(self.rows[0]) + 1 if self.is_first_row_short else len(self.rows[0])

    def complete_header(self, header_line: str) -> str:
        """Add an empty name to `header_line` if it has one field fewer than the rows."""
        if not self.is_first_row_short:
            return header_line
        delimiter = self.csv_format.delimiter
        if any(row[-1] for row in self.rows[1:] if len(row) >= self.width):
            # R writes no name above its row names.
            return f"{self.csv_format.quote * 2}{delimiter}{header_line}"
        # A delimiter ends every line but the header.
        names = header_line.rstrip("\r\n")
        line_ending = header_line.removeprefix(names)
        return f"{names}{delimiter}{line_ending}"


def _count_title_rows(rows: CsvRows, allows_short_rows: bool) -> int:
    """Count the title rows, which have fewer fields than the table or, in a spreadsheet's export, fill few of them."""
    width = mode(map(len, reversed(rows)))
    sparse_count = _count_sparse_rows(rows, width)
    # The header of an R file has one field fewer than its rows.
    min_width = width - 1 if width > MAX_TITLE_CELLS else width
    short_count = next(index for index, row in enumerate(rows) if len(row) >= min_width)
    # A row of data with many nulls is sparse too, so a sparse row is a title only if a header follows it.
    if sparse_count and detect_header(rows[sparse_count:]).has_header and (short_count or not has_recurring_cell(rows)):
        return sparse_count
    return 0 if allows_short_rows else min(sparse_count, short_count)


def _count_sparse_rows(rows: CsvRows, width: int) -> int:
    """Count the leading rows that fill too few cells to be the header, or return 0 if all candidates do."""
    used_indices: set[int] = set()
    for row in rows[1:]:
        used_indices.update(index for index, cell in enumerate(row) if cell)
    used_count = len(used_indices)
    for index, row in enumerate(rows[: min(MAX_TITLE_ROWS, len(rows) - 1)]):
        filled_count = sum(map(bool, row))
        # pandas writes no name above its index.
        name_count = used_count if row[0] else used_count - 1
        if 2 * filled_count > used_count and (filled_count > MAX_TITLE_CELLS or filled_count >= name_count):
            return index
        may_be_r_header = filled_count == len(row) == width - 1 and filled_count > 1
        if may_be_r_header and not detect_header(rows[index + 1 :]).has_header:
            return index
    return 0
