"""Fixes the formats and the identifiers for all periods, from train and the first complete period."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.core.side import Side
from dbt_holdout.pipeline.fitted_batch import BatchInfo
from dbt_holdout.pipeline.layout import Layout, validate_paths
from dbt_holdout.pipeline.periods.calendar import MAX_DAYS_PER_PERIOD, compute_start_days
from dbt_holdout.pipeline.table_reader import ParsedRows, TableReader, pool_rows
from dbt_holdout.preprocessing.identifiers import is_time_name
from dbt_holdout.sources.periods import SEGMENT_COLUMN, TIME_COLUMN
from dbt_holdout.sources.sampling import RawSample

MAX_DISAGREEMENT_RATIO = 0.4
"""A column restates the date if rows of one day disagree on it at most this often, relative to unrelated rows.

The ratio is far from 0 because a local date differs from the date in UTC for some hours of each day.
"""
MIN_COVERED_SHARE = 0.95
"""A period is partial if its days hold less than this share of the rows in train's periods."""


@dataclass(frozen=True)
class PeriodPlan:
    """How every period is parsed, and train's parsed sample.

    Attributes
    ----------
    train_days, train_periods
        Each train row's day and the start day of its period, or NaN if the row has no time.
    train_segments
        Each train row's segment, if `by` is set.
    """

    reader: TableReader
    layout: Layout
    train_rows: ParsedRows
    train_days: np.ndarray
    train_periods: np.ndarray
    train_segments: np.ndarray | None

    @cached_property
    def has_days_within_periods(self) -> bool:
        """Whether train's periods have rows on several days, unlike snapshots and daily periods."""
        return len(np.unique(self.train_days)) > len(np.unique(self.train_periods))

    def select_train_rows(self, day_offsets: range) -> np.ndarray:
        """Return which train rows lie `day_offsets` days after the start of their period."""
        offsets = self.train_days - self.train_periods
        return (offsets >= day_offsets.start) & (offsets < day_offsets.stop)

    def find_covered_offsets(self, sample: pa.Table, days: range, every: str) -> range | None:
        """Return the offsets in `days` from the first row of `sample` to its last, or None if that is nearly all."""
        if not days or not self.has_days_within_periods:
            return None
        sample_days = _get_days(sample, np.zeros(0))
        first_offset = int(sample_days.min()) - days.start
        last_offset = int(sample_days.max()) - days.start
        # Rows on the last day of a short month also cover the further days of a long one.
        end_offset = MAX_DAYS_PER_PERIOD[every] if last_offset == len(days) - 1 else last_offset + 1
        offsets = range(first_offset, end_offset)
        covered_share = self.select_train_rows(offsets).sum() / np.count_nonzero(~np.isnan(self.train_days))
        return offsets if covered_share < MIN_COVERED_SHARE else None


def plan_periods(
    info: BatchInfo, train: RawSample, first_period: RawSample, placeholder_days: np.ndarray
) -> PeriodPlan:
    """Choose the formats and the layout, in which columns that restate the date are identifiers."""
    settings = info.settings
    reader = TableReader.from_samples(info.roles, (train, first_period))
    validate_paths(settings, info.roles, reader)
    train_rows = reader.read_rows(train.rows, Side.TRAIN)
    test_rows = reader.read_rows(first_period.rows, Side.TEST)
    rows = pool_rows(train_rows, test_rows)
    layout = Layout.from_rows(rows, reader, settings)

    train_days = _get_days(train.rows, placeholder_days)
    if settings.time:
        days = np.r_[train_days, _get_days(first_period.rows, placeholder_days)][rows.stacked_index]
        date_parts = [name for name in layout.features if _restates_date(rows.columns[name], days)]
        identifiers = dict.fromkeys(date_parts, IdentifierKind.PART_OF_DATE) | layout.identifiers
        layout = Layout.from_rows(rows, reader, settings, identifiers)

    start_days = compute_start_days(np.nan_to_num(train_days).astype(np.int64), settings.every)
    train_periods = np.where(np.isnan(train_days), np.nan, start_days)
    train_segments = train.rows[SEGMENT_COLUMN].to_numpy() if settings.by else None
    train_rows = train_rows.add_missing_columns(test_rows)
    return PeriodPlan(reader, layout, train_rows, train_days, train_periods, train_segments)


def _get_days(rows: pa.Table, placeholder_days: np.ndarray) -> np.ndarray:
    """Return each row's day since 1970, or NaN if it has no real time."""
    if TIME_COLUMN not in rows.column_names:
        return np.full(len(rows), np.nan)
    days = np.floor(rows[TIME_COLUMN].to_numpy() / SECONDS_PER_DAY)
    return np.where(np.isin(days, placeholder_days), np.nan, days)


def _restates_date(column: Column, days: np.ndarray) -> bool:
    """Return whether `column` is named like a time and is determined by the day, as a column of months is."""
    if not is_time_name(column.name) or column.kind is ColumnKind.EMBEDDING:
        return False
    is_known = ~np.isnan(days) & ~column.is_null
    values = column.values[is_known]
    _, first_indices, day_indices = np.unique(days[is_known], return_index=True, return_inverse=True)
    # With one day, or with fewer than two rows a day, any column would seem to be determined.
    if not 1 < len(first_indices) <= len(values) / 2:
        return False
    disagreement = np.mean(values != values[first_indices][day_indices])
    chance_disagreement = np.mean(values != np.roll(values, 1))
    return bool(disagreement <= MAX_DISAGREEMENT_RATIO * chance_disagreement)
