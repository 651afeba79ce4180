"""Parses a delimited file into Parquet, and reports the lines that it skips."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.null_words import CSV_NULL_STRINGS
from dbt_holdout.sources.csv_format import DELIMITER_OPTIONS
from dbt_holdout.sources.csv_header import HeaderDecision, detect_header
from dbt_holdout.sources.csv_layout import CsvLayout
from dbt_holdout.sources.csv_skipped_lines import SkippedLineFinder, SkippedLines
from dbt_holdout.sources.csv_types import NAME_OPTIONS, build_read_csv, infer_schema
from dbt_holdout.sources.file_errors import make_file_error
from dbt_holdout.sources.parsed_table import ParsedTable, save_parquet
from dbt_holdout.sources.source import Source, restore_indices
from dbt_holdout.sources.text_file import BLOCK_SIZE, TextFile

DEFAULT_OPTIONS = {"nullstr": list(CSV_NULL_STRINGS), "sample_size": -1, "comment": ""}
"""Every row is sampled, since a type can change on any. DuckDB could take a `#` for a comment, and lose rows."""
ORIGINAL_FILE_OPTIONS = frozenset({*DELIMITER_OPTIONS, "encoding", "compression", "new_line", "auto_detect"})
"""These describe the original file, whereas DuckDB reads a clean copy."""
PARSE_ERRORS = (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException)
SAMPLE_LINE_COUNT = 100
"""The layout is detected from this many lines."""
MAX_LISTED_LINES = 5
"""A finding lists this many line numbers for each reason, which is enough to check it."""


@dataclass(frozen=True)
class CsvFile:
    """A delimited file whose layout is known, and whose rows are not yet parsed."""

    source: Source
    text: TextFile
    layout: CsvLayout

    @classmethod
    def from_text(cls, source: Source, text: TextFile) -> CsvFile:
        """Detect the layout of `text`, which is the decoded file of `source`."""
        skip_count = int(source.csv_options.get("skip", 0))
        with text.open() as file:
            lines = list(islice(file, skip_count + SAMPLE_LINE_COUNT))
        has_csv_extension = ".csv" in str(source.path).lower()
        layout = CsvLayout.from_lines(lines, source.csv_options, has_csv_extension)
        if not layout.rows:
            raise make_file_error(source, "is empty. Check that it has a header and rows")
        return cls(source, text, layout)

    def decide_header(self, other_names: Collection[str]) -> HeaderDecision:
        """Decide whether the file has a header, from its options or else from its rows and the other side's names."""
        declared = self.source.csv_options.get("header")
        if declared is not None:
            return HeaderDecision(has_header=bool(declared), is_certain=True)
        return detect_header(self.layout.rows, other_names, self.layout.is_first_row_short)

    def parse(
        self, cursor: Any, directory: Path, header: HeaderDecision, other: ParsedTable | None, keeps_null_rows: bool
    ) -> ParsedTable:
        """Convert the file to Parquet.

        Parameters
        ----------
        cursor
            A DuckDB cursor.
        directory
            An empty directory for the Parquet file.
        header
            The result of `decide_header`.
        other
            The other side, if it is already parsed. It resolves ambiguous dates and numbers.
        keeps_null_rows
            Whether a line of only delimiters is a row of nulls, as opposed to a spreadsheet's empty row.
        """
        csv_options = self.source.csv_options
        finder = SkippedLineFinder(self.text, self.layout, csv_options, header.has_header, keeps_null_rows)
        skipped_lines = finder.find_skipped_lines()
        table = self._parse_lines(cursor, directory, header.has_header, skipped_lines, other)
        return replace(
            table,
            has_names=header.has_header or any(option in csv_options for option in NAME_OPTIONS),
            findings=tuple(self._make_findings(header, skipped_lines)),
            skipped_row_indices=skipped_lines.row_indices,
        )

    def _parse_lines(
        self, cursor: Any, directory: Path, has_header: bool, skipped_lines: SkippedLines, other: ParsedTable | None
    ) -> ParsedTable:
        """Parse all lines but `skipped_lines` with DuckDB."""
        copy_path = directory / "table.csv"
        omitted_indices = {*range(self.layout.first_line_index), *skipped_lines.reasons}
        options = self._build_options(has_header)
        # DuckDB rejects mixed line endings. They are translated only then, since that also changes quoted text.
        for newline in ("", None):
            self._write_clean_copy(copy_path, has_header, omitted_indices, newline)
            try:
                table = self._convert_copy(cursor, copy_path, options, other)
            except duckdb.BinderException as error:
                cause = str(error).splitlines()[0].split("Error: ", 1)[-1].rstrip(". ")
                problem = f"has csv_options that DuckDB's read_csv rejects: {cause}"
                raise make_file_error(self.source, problem) from None
            except PARSE_ERRORS:
                continue
            copy_path.unlink()
            return table
        raise self._diagnose_failure(cursor, copy_path, options, omitted_indices)

    def _build_options(self, has_header: bool) -> dict[str, Any]:
        """Build the `read_csv` options for the clean copy."""
        csv_format = self.layout.csv_format
        declared = {name: value for name, value in self.source.csv_options.items() if name not in ORIGINAL_FILE_OPTIONS}
        detected = {"delim": csv_format.delimiter, "quote": csv_format.quote, "header": has_header, "skip": 0}
        return DEFAULT_OPTIONS | declared | detected

    def _write_clean_copy(self, path: Path, has_header: bool, omitted_indices: set[int], newline: str | None) -> None:
        """Copy the table to `path` in UTF-8, without the lines at `omitted_indices` and without padding."""
        csv_format = self.layout.csv_format
        is_header_pending = has_header
        start_index = 0
        with self.text.open(newline) as file, path.open("w", encoding="utf-8", newline="") as copy:
            while block := file.readlines(BLOCK_SIZE):
                lines = block
                if omitted_indices:
                    lines = [line for index, line in enumerate(block, start_index) if index not in omitted_indices]
                start_index += len(block)
                if is_header_pending and lines:
                    lines[0] = self.layout.complete_header(lines[0])
                    is_header_pending = False
                text = "".join(lines)
                copy.write(csv_format.remove_padding(text) if csv_format.is_padded else text)

    def _convert_copy(self, cursor: Any, path: Path, options: dict[str, Any], other: ParsedTable | None) -> ParsedTable:
        """Infer the types of the clean copy at `path`, and save its rows as Parquet."""
        schema = infer_schema(cursor, self.source, path, self.layout, options, other)
        if len(schema.types) < self.layout.width and not options.get("ignore_errors"):
            raise duckdb.InvalidInputException("The sniffer falls back to one column if rows differ in length.")
        row_bytes = sum(len("".join(row)) for row in self.layout.rows) / len(self.layout.rows)
        rows = build_read_csv(path, schema.options, schema.types)
        relation = save_parquet(cursor, rows, schema.types, path.parent, row_bytes)
        return ParsedTable(relation, schema.types, schema.date_formats)

    def _diagnose_failure(
        self, cursor: Any, path: Path, options: dict[str, Any], omitted_indices: set[int]
    ) -> ComparisonError:
        """Create the error for a copy that DuckDB cannot parse, by reading every column as text.

        The sniffer's error gives no cause, and the reader's error quotes the line.
        """
        text_types = {f"column{index}": "VARCHAR" for index in range(self.layout.width)}
        try:
            cursor.execute(f"select count(columns(*)) from {build_read_csv(path, options, text_types)}").fetchall()
        except duckdb.Error as error:
            return make_file_error(self.source, self._describe_syntax_error(str(error), omitted_indices))
        fix = f"Check the types and formats in {self.source.name}_csv_options"
        return make_file_error(self.source, f"has values that do not fit its options. {fix}")

    def _describe_syntax_error(self, error_text: str, omitted_indices: set[int]) -> str:
        """Describe DuckDB's `error_text` with its line number in the original file, and without the line's contents."""
        setting = f"{self.source.name}_csv_options"
        location = ""
        if line_match := re.search(r"Line: (\d+)", error_text):
            [line_index] = restore_indices(np.array([int(line_match[1]) - 1]), sorted(omitted_indices))
            location = f" on line {line_index + 1:,}"
        if width_match := re.search(r"Expected Number of Columns: \d+ Found: (\d+)", error_text):
            comparison = f"fields{location} than the {self.layout.width} of its first row"
            fix = f"Set {setting}: {{ignore_errors: true}} to skip such lines"
            if int(width_match[1]) > self.layout.width:
                return f"has more {comparison}. {fix}"
            return f"has fewer {comparison}. {fix}, or {{null_padding: true}} to fill them with nulls"
        if "Maximum line size" in error_text:
            return f"has a very long row{location}. Raise max_line_size in {setting}"
        return f"has a misplaced quote{location}. Set {setting}: {{strict_mode: false}}"

    def _make_findings(self, header: HeaderDecision, skipped_lines: SkippedLines) -> Iterator[Finding]:
        """Yield the notes on an uncertain header and on skipped lines. They have line numbers, but no contents."""
        file_values = {"side": self.source.name, "file": self.source.label}
        if not header.is_certain:
            header_values = {"has_header": header.has_header, "line_number": self.layout.first_line_index + 1}
            yield Finding(
                FindingCode.ASSUMED_HEADER, Severity.NOTE, values=file_values | header_values, requires_decision=True
            )
        line_numbers = defaultdict(list)
        for index, reason in skipped_lines.reasons.items():
            line_numbers[reason].append(index + 1)
        if line_numbers:
            groups = [
                {"reason": reason, "line_count": len(numbers), "line_numbers": numbers[:MAX_LISTED_LINES]}
                for reason, numbers in line_numbers.items()
            ]
            line_values = {"line_count": len(skipped_lines.reasons), "groups": groups}
            yield Finding(FindingCode.SKIPPED_LINES, Severity.NOTE, values=file_values | line_values)
