"""The sampled rows of both sides, as one table of columns."""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

import numpy as np

from dbt_holdout.core.column import Column
from dbt_holdout.core.partition import Partition


class IdentifierKind(StrEnum):
    """Why a column identifies or dates its row, rather than describing it."""

    SERIAL_NUMBER = auto()
    UNIQUE_LABEL = auto()
    NUMBERED_TEXT = auto()
    """Text that contains an id, such as a URL or an address. The rest of the text is compared."""
    DIVIDING_TIME = auto()
    """A time whose ranges in train and in test barely overlap."""
    PART_OF_DATE = auto()
    """A function of such a time, such as its year."""


@dataclass(frozen=True)
class Dataset:
    """The features, targets and prediction of the sampled rows, with each row's side, fold and CV group."""

    features: dict[str, Column]
    """The compared columns by name, in the order of `sort_by_content`."""
    partition: Partition
    identifiers: dict[str, IdentifierKind] = field(default_factory=dict)
    """The features that identify or date their rows. Their exact values and their order are not compared."""
    targets: dict[str, Column] = field(default_factory=dict)
    """A target is null in every row of a side that lacks the column."""
    prediction: Column | None = None

    @property
    def descriptive_features(self) -> list[Column]:
        """The features that are not identifiers."""
        return [column for name, column in self.features.items() if name not in self.identifiers]

    def take(self, rows: np.ndarray) -> Dataset:
        """Select rows by index or by boolean mask."""
        return replace(
            self,
            features={name: column.take(rows) for name, column in self.features.items()},
            partition=self.partition.take(rows),
            targets={name: column.take(rows) for name, column in self.targets.items()},
            prediction=None if self.prediction is None else self.prediction.take(rows),
        )
