"""The errors for a file that cannot be read. They name the file and the fix, and quote none of its values."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.sources.source import Source

ACCESS_ERRORS = (duckdb.IOException, duckdb.HTTPException, PermissionError)
CONTENT_ERRORS = (duckdb.Error, OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error)
JSON_ERROR_LINE = re.compile(r"at byte \d+ in (?:line|record/value) (\d+)")
JSON_REPEATED_KEY = re.compile(r'Duplicate name "(.*)" in struct')


def make_file_error(source: Source, problem: str) -> ComparisonError:
    """Create the error for the file of `source`. `problem` continues a sentence whose subject is the file."""
    return ComparisonError(f"The {source.name} file {source.label} {problem}.")


def make_encoding_error(source: Source) -> ComparisonError:
    """Create the error for a file that none of the candidate encodings can decode."""
    encoding = source.csv_options.get("encoding", "Windows-1252")
    fix = f"Save it as UTF-8, or name its encoding, as in {source.name}_csv_options: {{encoding: shift_jis}}"
    return make_file_error(source, f"is not in UTF-8, UTF-16 or {encoding}. {fix}")


@contextmanager
def translate_file_errors(source: Source, file_format: str) -> Iterator[None]:
    """Raise the libraries' errors, which may quote the contents of the file of `source`, as `ComparisonError`."""
    try:
        yield
    except ComparisonError:
        raise
    except UnicodeError:
        raise make_encoding_error(source) from None
    except ACCESS_ERRORS as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise make_file_error(source, f"cannot be opened: {cause}") from None
    except CONTENT_ERRORS as error:
        if key_match := JSON_REPEATED_KEY.search(str(error)):
            problem = f"has two keys named `{key_match[1].lower()}`, ignoring case"
            raise make_file_error(source, f"{problem}. Rename one of them") from None
        line_match = JSON_ERROR_LINE.search(str(error))
        location = f" near line {line_match[1]}" if line_match else ""
        problem = f"is damaged{location}, or is not in the format of its extension ({file_format})"
        raise make_file_error(source, f"{problem}. Save it again, or correct its extension") from None
