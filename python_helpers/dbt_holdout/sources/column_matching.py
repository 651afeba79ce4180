"""Matches the column names of a text file with those of the other side."""

import re
import unicodedata
from collections.abc import Sequence

from dbt_holdout.sources.file_errors import make_file_error
from dbt_holdout.sources.source import Source

SEPARATOR = re.compile(r"[\s._-]")


def normalize_name(name: str) -> str:
    """Convert `name` to lower case, and remove its spaces, dots, dashes and underscores."""
    return SEPARATOR.sub("", unicodedata.normalize("NFC", name).lower())


def match_by_name(names: Sequence[str], reference_names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to the one of `reference_names` that differs only in separators, or else to itself."""
    lower_names = {name.lower() for name in names}
    lower_reference_names = {name.lower() for name in reference_names}
    unmatched = {normalize_name(name): name for name in reference_names if name.lower() not in lower_names}
    new_names = {}
    for name in names:
        if name.lower() in lower_reference_names:
            new_names[name] = name
        else:
            new_names[name] = unmatched.pop(normalize_name(name), name)
    return new_names


def match_by_index(source: Source, names: Sequence[str], reference_names: Sequence[str]) -> dict[str, str]:
    """Map the generated `names` of a `source` that has no header to `reference_names`, in order."""
    if len(names) != len(reference_names):
        raise make_file_error(
            source,
            f"seems to have no header, and has {len(names):,} columns where the other side has "
            f"{len(reference_names):,}. Name them in {source.name}_csv_options, as in "
            "{header: false, names: [id, price]}, or set header: true",
        )
    return dict(zip(names, reference_names, strict=True))
