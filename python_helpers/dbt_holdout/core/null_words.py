"""The words that text files write in place of null.

The sets hold lower-case words. Trim a value and convert it to lower case before looking it up.
"""

CSV_NULL_STRINGS = ("", "NA")
"""The exact fields that the CSV reader converts to null, unless `csv_options` sets `nullstr`."""
NULL_WORDS = frozenset({"null", "(null)", "\\n", "n/a", "#n/a", "<na>", "nan", "nat", "?"})
"""Null in any column of a text file."""
AMBIGUOUS_NULL_WORDS = frozenset({"", "na", "n.a.", "none", "nil", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."})
"""Null among a text file's numbers or dates, but possibly a level of a categorical column."""
SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"})
"""The results of failed formulas. They are null among a text file's numbers or dates."""


def is_null_cell(cell: str) -> bool:
    """Return whether a field of a text file stands for null, whatever its column's type."""
    return cell in CSV_NULL_STRINGS or cell.strip().lower() in NULL_WORDS
