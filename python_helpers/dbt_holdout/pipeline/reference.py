"""The reference: everything that a comparison needs from train, gathered once for any number of batches."""

from dataclasses import dataclass, field

import pandas as pd

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.settings import Settings
from dbt_holdout.inspection.baseline import UsualAuc
from dbt_holdout.pipeline.row_digests import RowDigests
from dbt_holdout.pipeline.sides import OpenedSide, prepare_train_query
from dbt_holdout.pipeline.train_model import TrainModel
from dbt_holdout.sources.periods import (
    add_period_expressions,
    fetch_commonest_values,
    fetch_day_counts,
    fetch_frequent_segments,
)
from dbt_holdout.sources.query import SideQuery
from dbt_holdout.sources.sampling import RawSample, compute_sample_size, draw_sample, measure_side

MAX_SEGMENTS = 200
MIN_SEGMENT_ROWS = 200
"""A segment with fewer sampled train rows is compared with all of train."""
SEGMENT_ROW_MARGIN = 1.25
"""A value of `by` needs this multiple of `MIN_SEGMENT_ROWS` in expectation, so that its sample rarely falls short."""
MAX_COUNTED_VALUES = 500
"""This many values of `by` are counted by day, so that one that vanishes is noticed even if it is no segment."""
MIN_COUNTED_VALUE_ROWS = 10
"""A finding names the value, so at least this many rows or groups must hold it."""


@dataclass
class ModelCache:
    """The models that were fitted to train.

    They are fitted at the first batch, because a column's format is chosen from both sides. A later batch reuses them
    if it parses train in the same way.
    """

    train_model: TrainModel | None = None
    usual_aucs: dict[tuple[str, str | None], UsualAuc | None] = field(default_factory=dict)
    """By the periods' shared fingerprint and the segment."""


@dataclass(frozen=True)
class Reference:
    """Train, sampled and counted.

    Attributes
    ----------
    segments
        The values of `by` that are segments of their own. Only train decides them, so earlier periods never change.
    day_counts
        Train's rows by day, segment and value of `by`, if `time` or `by` is set.
    file_findings
        Notes on how the train file was read.
    digests
        Hashes of every train row, if only the sample of them can be read.
    """

    settings: Settings
    sample: RawSample
    segments: list[str]
    day_counts: pd.DataFrame | None
    file_findings: tuple[Finding, ...]
    digests: RowDigests | None = None
    cache: ModelCache = field(default_factory=ModelCache)


def build_reference(train: OpenedSide) -> Reference:
    """Sample and count train's rows.

    Raises
    ------
    ComparisonError
        If train is empty or has an invalid key, or if `by` has more than `MAX_SEGMENTS` frequent values.
    """
    query = prepare_train_query(train.query)
    settings = query.settings
    segments = _find_segments(query) if settings.by else []
    day_counts = None
    if settings.time or settings.by:
        query = add_period_expressions(query, segments)
        values = fetch_commonest_values(query, MIN_COUNTED_VALUE_ROWS, MAX_COUNTED_VALUES) if settings.by else []
        day_counts = fetch_day_counts(query, sorted({*segments, *values}))
    return Reference(settings, draw_sample(query), segments, day_counts, train.file_findings)


def _find_segments(query: SideQuery) -> list[str]:
    """Return the values of `by` that will have enough rows in train's sample."""
    size = measure_side(query)
    rows_per_sampled_row = max(size.row_count / compute_sample_size(query, size.row_bytes), 1)
    min_row_count = SEGMENT_ROW_MARGIN * MIN_SEGMENT_ROWS * rows_per_sampled_row
    segments = fetch_frequent_segments(query, min_row_count, MAX_SEGMENTS + 1)
    if len(segments) > MAX_SEGMENTS:
        raise ComparisonError(f"by gives more than {MAX_SEGMENTS} segments, the limit. Choose a coarser column.")
    return segments
