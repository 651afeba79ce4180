"""Detects the delimiter and the quoting of a delimited file, and splits its lines into records."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, module_from_spec
from statistics import mode
from typing import Any, NamedTuple

from dbt_holdout.sources.csv_header import detect_header, is_numeral

DELIMITERS = ",\t;|"
DELIMITER_OPTIONS = ("delim", "sep", "delimiter", "separator")
"""The synonyms that DuckDB accepts."""
UNIT_SEPARATOR = "\x1f"
"""Replaces a delimiter of several characters, which the csv module does not accept."""
QUOTED_TEXT = re.compile(r'"[^"]*"')
BACKSLASH_ESCAPED_QUOTE = re.compile(r'\\"\w')
DECIMAL_COMMA_WIDTH = 2
"""A single column of numbers such as `1,5` appears to have this many fields."""


class CsvRecord(NamedTuple):
    """One row of a delimited file. A quoted field can span several lines."""

    line_indices: range
    cells: list[str]


@dataclass(frozen=True, order=True)
class _DelimiterScore:
    """How well a delimiter splits a file. Scores are ordered by their fields, and higher is better."""

    regular_share: float = 0.0
    """The share of rows that have the most common number of fields."""
    is_consistent: bool = False
    """Whether every quote is next to a delimiter or, for a single column, whether no line has the delimiter."""
    numeral_share: float = 0.0
    """The share of the last row's cells that are numbers. It decides `1,5;2,5`, which two delimiters split evenly."""
    width: int = 0


@dataclass(frozen=True)
class CsvFormat:
    """The syntax of a delimited file."""

    delimiter: str = ","
    quote: str = '"'
    """Empty if fields are never quoted."""
    escape: str | None = None
    """The character that escapes a quote, unless quotes are doubled."""
    comment: str | None = None
    """The prefix of comment lines."""
    is_padded: bool = False
    """Whether spaces follow the delimiters. If the delimiter is a space, any run of spaces is one delimiter."""

    @classmethod
    def from_lines(cls, lines: Sequence[str], options: Mapping[str, Any], has_csv_extension: bool) -> CsvFormat:
        """Detect from a file's first `lines` whatever the user's `options` do not set."""
        comment = options.get("comment") or None
        lines = [line for line in lines if line.strip() and not (comment and line.startswith(comment))]
        if not lines:
            return cls(comment=comment)
        masked_lines = [QUOTED_TEXT.sub('"', line.rstrip()) for line in lines]
        declared_delimiter = _get_declared_delimiter(options)
        if not declared_delimiter and not has_csv_extension and _is_space_delimited(masked_lines):
            delimiter = " "
            is_padded = True
        else:
            delimiter = declared_delimiter or _detect_delimiter(lines)
            is_padded = _is_padded(masked_lines, delimiter)
        quote = options.get("quote", _detect_quote(lines[0], delimiter))
        escape = options.get("escape", "\\" if any(map(BACKSLASH_ESCAPED_QUOTE.search, lines)) else None)
        return cls(delimiter, quote, escape if escape and escape != quote else None, comment, is_padded)

    def read_records(self, lines: Iterable[str], first_index: int = 0) -> Iterator[CsvRecord]:
        """Parse `lines`, the first of which is at `first_index` in the file. Comment lines yield no record."""
        reader = _load_csv_module().reader(
            map(self._normalize_line, lines),
            delimiter=self.delimiter if len(self.delimiter) == 1 else UNIT_SEPARATOR,
            quotechar=self.quote or None,
            escapechar=self.escape,
            skipinitialspace=self.is_padded or self.delimiter != " ",
        )
        start = first_index
        for cells in reader:
            end = first_index + reader.line_num
            if cells != [self.comment]:
                yield CsvRecord(range(start, end), list(map(str.strip, cells)))
            start = end

    def remove_padding(self, text: str) -> str:
        """Remove the spaces around the delimiters and line breaks of `text`, except inside quotes."""
        quote = self.quote or "\0"
        parts = re.split(f"({quote}[^{quote}]*{quote})", text.lstrip(" "))
        padding = re.compile(f" *([\r\n]|{re.escape(self.delimiter)}) *")
        parts[::2] = [padding.sub(r"\1", unquoted_part) for unquoted_part in parts[::2]]
        return "".join(parts)

    def _normalize_line(self, line: str) -> str:
        """Rewrite `line` in a syntax that the csv module can parse."""
        if self.comment and line.startswith(self.comment):
            return f"{self.comment}\n"
        if len(self.delimiter) > 1:
            return line.replace(self.delimiter, UNIT_SEPARATOR)
        if self.delimiter == " " and self.is_padded:
            return line.strip(" \r\n") + "\n"
        return line


@cache
def _load_csv_module() -> Any:
    """Load a private instance of the csv module's parser, which has no limit on the size of a field.

    The default limit of 128 KB is module state, so `csv.field_size_limit` would change it for the whole process.
    """
    spec: Any = find_spec("_csv")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(min(sys.maxsize, 2**31 - 1))
    return module


def _get_declared_delimiter(options: Mapping[str, Any]) -> str | None:
    """Return the delimiter in `options` without its padding, or None if they set none."""
    for name in DELIMITER_OPTIONS:
        if name in options:
            delimiter = str(options[name]).replace("\\t", "\t")
            return delimiter.strip(" ") or delimiter[:1]
    return None


def _is_space_delimited(masked_lines: Sequence[str]) -> bool:
    """Return whether runs of spaces separate the fields, which DuckDB's sniffer does not try."""
    header_width, *row_widths = (len(line.split()) for line in masked_lines)
    if header_width == 1 or set(row_widths) not in ({header_width}, {header_width + 1}):
        return False
    text = "".join(masked_lines)
    has_other_delimiter = any(delimiter in text for delimiter in DELIMITERS)
    return not has_other_delimiter and any(map(is_numeral, masked_lines[-1].split()))


def _is_padded(masked_lines: Sequence[str], delimiter: str) -> bool:
    """Return whether, in most lines, a space follows every `delimiter` that precedes a value."""
    escaped = re.escape(delimiter)
    unpadded_delimiter = re.compile(f'{escaped}(?![ "]|{escaped}|$)')
    padded_count = sum(f"{delimiter} " in line and not unpadded_delimiter.search(line) for line in masked_lines)
    return 2 * padded_count > len(masked_lines)


def _detect_quote(first_line: str, delimiter: str) -> str:
    """Return an apostrophe if every field of `first_line` is in apostrophes, and otherwise a double quote."""
    is_single_quoted = re.fullmatch(rf"'[^']*'({re.escape(delimiter)} ?'[^']*')+\s*", first_line)
    return "'" if is_single_quoted else '"'


def _detect_delimiter(lines: Sequence[str]) -> str:
    """Return the one of `DELIMITERS` that splits `lines` best."""
    return max(DELIMITERS, key=lambda delimiter: _score_delimiter(lines, delimiter))


def _score_delimiter(lines: Sequence[str], delimiter: str) -> _DelimiterScore:
    """Measure how well `delimiter` splits `lines`."""
    rows = list(_load_csv_module().reader(lines, delimiter=delimiter, skipinitialspace=True))
    # A tie goes to the later rows, since the first may be a title.
    width = mode(map(len, reversed(rows)))
    regular_rows = [row for row in rows if len(row) == width]
    numeral_share = sum(map(is_numeral, regular_rows[-1])) / width
    # A first line of one field is either the header of a single column, or a title above a header.
    may_be_single_column = len(rows[0]) == 1 and (width == DECIMAL_COMMA_WIDTH or not numeral_share)
    if width == 1 or (may_be_single_column and not detect_header(regular_rows).has_header):
        return _DelimiterScore(is_consistent=all(len(row) == 1 for row in rows))
    return _DelimiterScore(len(regular_rows) / len(rows), _has_valid_quotes(lines, delimiter), numeral_share, width)


def _has_valid_quotes(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether a strict parser accepts `lines` with `delimiter`."""
    csv_module = _load_csv_module()
    try:
        list(csv_module.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv_module.Error:
        return False
    return True
