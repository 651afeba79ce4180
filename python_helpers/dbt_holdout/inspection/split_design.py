"""Infers how the sides were made, which decides whether the rows that they share are a leak."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset, IdentifierKind
from dbt_holdout.core.settings import Settings
from dbt_holdout.inspection.entities import are_snapshots

MIN_ROWS_PER_PERIOD_LABEL = 10
"""Text with fewer rows for each value is not a period: any text that never repeats differs between the sides."""
MIN_MULTI_DATE_SHARE = 0.5
"""A column dates the rows, rather than their groups, if this share of rows is in a group with several dates."""
MAX_MEAN_RANK_DIFFERENCE = 0.1
"""Sides whose dates differ by less than this in mean percentile rank cover the same period."""


@dataclass(frozen=True)
class SplitDesign:
    """How the sides were made.

    Attributes
    ----------
    shares_relation
        Whether both are parts of one table.
    is_divided_by_time
        Whether one follows the other in time.
    covers_same_period
        Whether a date shows that the rows of a `group` fall on both sides within one period.
    has_snapshots
        Whether test holds train's entities in a later state.
    """

    shares_relation: bool
    is_divided_by_time: bool
    covers_same_period: bool
    has_snapshots: bool

    @property
    def expects_recurrence(self) -> bool:
        """Whether train's entities are meant to appear again in test."""
        return self.is_divided_by_time or (self.has_snapshots and not self.shares_relation)


def infer_split_design(
    dataset: Dataset,
    excluded_times: Sequence[Column],
    row_id: np.ndarray,
    entity: np.ndarray,
    settings: Settings,
    *,
    shares_relation: bool,
) -> SplitDesign:
    """Infer the design from the samples.

    Parameters
    ----------
    excluded_times
        The columns that are not features but may hold each row's time.
    row_id, entity
        The hash of each row's key, and of its group.
    """
    is_test = dataset.partition.is_test
    time_kinds = {IdentifierKind.DIVIDING_TIME, IdentifierKind.PART_OF_DATE}
    has_time_identifier = not time_kinds.isdisjoint(dataset.identifiers.values())
    columns = [*excluded_times, *dataset.features.values()] if settings.group else []
    has_entities = bool(settings.key or settings.group)
    return SplitDesign(
        shares_relation=shares_relation,
        is_divided_by_time=has_time_identifier or any(_divides_sides(time, is_test) for time in excluded_times),
        covers_same_period=any(_shows_same_period(column, entity, is_test) for column in columns),
        has_snapshots=has_entities and are_snapshots(dataset, row_id if settings.key else entity),
    )


def _divides_sides(time: Column, is_test: np.ndarray) -> bool:
    """Return whether the sides hold different periods, sharing at most the moment of the cut."""
    train = time.values[~is_test & ~time.is_null]
    test = time.values[is_test & ~time.is_null]
    if not len(train) or not len(test):
        return False
    if time.kind is ColumnKind.TEXT:
        return len(time.labels) <= len(time) / MIN_ROWS_PER_PERIOD_LABEL and not np.isin(test, train).any()

    def precedes(earlier: np.ndarray, later: np.ndarray) -> bool:
        """Return whether `earlier` ends where `later` starts, or before."""
        return bool(earlier.max() <= later.min() and earlier.min() < later.max())

    return precedes(train, test) or precedes(test, train)


def _shows_same_period(time: Column, entity: np.ndarray, is_test: np.ndarray) -> bool:
    """Return whether `time` dates each row of a group, and has the same range on both sides."""
    if time.kind is not ColumnKind.TIMESTAMP:
        return False
    rows = pd.DataFrame({"time": time.values, "entity": entity, "is_test": is_test}).dropna()
    date_counts = rows.groupby("entity")["time"].transform("nunique")
    mean_ranks = rows["time"].rank(pct=True).groupby(rows["is_test"]).mean()
    dates_each_row = (date_counts > 1).mean() > MIN_MULTI_DATE_SHARE
    return bool(dates_each_row and mean_ranks.diff().abs().max() < MAX_MEAN_RANK_DIFFERENCE)
