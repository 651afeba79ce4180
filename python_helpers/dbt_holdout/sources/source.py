"""The location of a side's rows, and the relation that an engine opens there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.side import Side

type TextParser = Callable[[pa.ChunkedArray, Side], pa.Array]
"""Parses a batch of one side's text column into typed values."""
type TextParserPlanner = Callable[[str, Sequence[pa.ChunkedArray]], TextParser | None]
"""Takes a column's name and each side's distinct values. It returns None if the column should remain text."""


@dataclass(frozen=True)
class Source:
    """A table or a file that holds one side's rows."""

    name: str
    """The prefix of the settings that apply to it: `train`, `test` or `validation`."""
    label: str
    """The model, source or file, as the user wrote it."""
    relation: str | None = None
    """The SQL that follows `from`, unless the source is a file."""
    path: str | None = None
    csv_options: dict[str, Any] = field(default_factory=dict)
    conditions: tuple[str, ...] = ()
    """SQL predicates that each of its rows satisfies."""

    def shares_relation(self, other: Source) -> bool:
        """Return whether both sources name the same table or file."""
        return (self.relation, self.path) == (other.relation, other.path)


@dataclass(frozen=True)
class OpenedSource:
    """A source that an engine can query."""

    relation: str
    """The SQL that follows `from`."""
    findings: tuple[Finding, ...] = ()
    """Notes on how a file was read, such as the lines that were skipped."""
    skipped_row_indices: Sequence[int] = ()
    """The indices, in ascending order, of the rows that `pandas.read_csv` returns and `relation` omits."""


def restore_indices(indices: np.ndarray, removed_indices: Sequence[int]) -> np.ndarray:
    """Map `indices` into a sequence to what they were before the sorted `removed_indices` were removed from it."""
    kept_counts = np.asarray(removed_indices, np.int64) - np.arange(len(removed_indices))
    return indices + np.searchsorted(kept_counts, indices, side="right")
