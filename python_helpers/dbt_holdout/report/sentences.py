"""Finds the column names that a sentence marks with backticks, so that the page can show them as code."""

import re
from collections.abc import Iterable

QUOTED_VALUE_PATTERN = r"'.*?'"
PLAIN_NAME_PATTERN = r"[^`]+"
TOKEN_START = r"(?<![^\s(])"
TOKEN_END = r"(?![\w`])"
"""A quote or a backtick inside a word, as in "train's", neither opens nor closes a token."""


class SentenceSplitter:
    """Splits sentences at their marked column names. A backtick inside a quoted value is text.

    Parameters
    ----------
    column_names
        The names that may occur. Without them, a name that contains a backtick could not be delimited.
    """

    def __init__(self, column_names: Iterable[str]) -> None:
        """Compile the pattern that matches a quoted value or a marked name."""
        ambiguous_names = {name for name in column_names if "`" in name}
        # Longest first, because one name may be a prefix of another.
        name_patterns = [re.escape(name) for name in sorted(ambiguous_names, key=len, reverse=True)]
        name_pattern = "|".join([*name_patterns, PLAIN_NAME_PATTERN])
        token_pattern = f"{QUOTED_VALUE_PATTERN}|`(?P<name>{name_pattern})`"
        self._pattern = re.compile(f"{TOKEN_START}(?:{token_pattern}){TOKEN_END}")

    def split(self, sentence: str) -> tuple[str, ...]:
        """Split `sentence` into text at even indices, and column names without their backticks at odd indices."""
        parts: list[str] = []
        text_start = 0
        for match in self._pattern.finditer(sentence):
            if match["name"] is not None:
                parts.append(sentence[text_start : match.start()])
                parts.append(match["name"])
                text_start = match.end()
        parts.append(sentence[text_start:])
        return tuple(parts)
