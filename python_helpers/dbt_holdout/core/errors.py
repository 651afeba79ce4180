"""The error that invalid input raises, and descriptions of other errors that quote no row's value."""

import re
from enum import StrEnum

MAX_ERROR_LENGTH = 400
"""An engine's error can include a whole query or hundreds of column names."""
ROW_INDEPENDENT_ERROR = re.compile(
    r"(Binder|Parser|Catalog|IO|HTTP|Permission|Out of Memory|Connection) Error|.{0,30}OutOfMemoryError"
    r"|\[(UNRESOLVED_|PARSE_|TABLE_OR_VIEW|AMBIGUOUS_|DATATYPE_MISMATCH|FAILED_READ_FILE|PATH_NOT_FOUND|INSUFFICIENT_)"
)
"""DuckDB's and Spark's errors about a query's text, a file or a resource."""
ERROR_KIND = re.compile(r"[A-Z][A-Za-z ]{1,20} Error|\[[A-Z_.]+\]")
"""The prefix with which DuckDB or Spark classifies an error."""
KEY_RULE = re.compile(r"a (floating-point |date or timestamp )?key must [^:]{10,120}?(?=, got )")
"""The rule, without the value, in an error that the key macros raise inside a query."""


class ComparisonError(ValueError):
    """A comparison cannot run. The text names the cause and the fix, and quotes no row's value."""


class Fix(StrEnum):
    """The advice for each kind of failed query."""

    QUERY = "Check that each side can be queried as it is, and any train_where or test_where."
    PRIVILEGE = "Grant the profile's role the right to read each side, and to create tables in holdout's schema."
    CONNECTION = "Check the connection to the warehouse, and build again."
    RESOURCES = "Raise the warehouse's limit, or compare fewer rows or columns."


class WarehouseError(Exception):
    """A query failed on a warehouse.

    Parameters
    ----------
    kind
        The error's class or code.
    text
        The warehouse's message.
    fix
        The advice, if the error is of a kind that quotes no row. If it is None, `text` is redacted.
    """

    def __init__(self, kind: str, text: str, fix: Fix | None) -> None:
        self.fix = fix or Fix.QUERY
        text = _collapse_whitespace(text)
        super().__init__(_truncate_text(text) if fix else _redact_text(kind, text))


def describe_failure(error: BaseException) -> str:
    """Describe an error of an engine or of the operating system with its cause and a fix, and with no row's value."""
    if isinstance(error, WarehouseError):
        cause = str(error)
        fix = str(error.fix)
    elif isinstance(error, MemoryError) or "out of memory" in str(error).lower():
        cause = redact_error(error)
        fix = "Raise the engine's memory limit, or lower max_fit_rows."
    elif isinstance(error, OSError) and error.errno:
        cause = str(error.strerror)
        fix = "Check that the target directory is writable and has free space."
    else:
        cause = redact_error(error)
        fix = Fix.QUERY
    return f"The comparison stopped: {cause}. {fix}"


def redact_error(error: BaseException) -> str:
    """Return the cause of `error` or, if its text may quote a row, only its kind."""
    # Engines follow the cause with a blank line, and then the query or a stack trace.
    first_paragraph = str(error).strip().partition("\n\n")[0]
    text = _collapse_whitespace(first_paragraph)
    if ROW_INDEPENDENT_ERROR.match(text):
        return _truncate_text(text)
    kind_match = ERROR_KIND.match(text)
    return _redact_text(kind_match[0] if kind_match else type(error).__name__, text)


def _redact_text(kind: str, text: str) -> str:
    """Replace an error's `text` with the key rule that it cites, or else with its `kind`."""
    if rule_match := KEY_RULE.search(text):
        return f"{rule_match[0]}. Cast the key to such a type"
    return f"{kind}, whose text is left out as it may quote a row"


def _collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace in `text` with one space."""
    return " ".join(text.split())


def _truncate_text(text: str) -> str:
    """Truncate `text` to `MAX_ERROR_LENGTH`, without a final full stop."""
    return text[:MAX_ERROR_LENGTH].rstrip(".")
