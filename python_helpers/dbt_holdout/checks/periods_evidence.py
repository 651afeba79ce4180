"""The evidence for the checks of the feed, the earlier periods and the segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from dbt_holdout.core.decision import Decision


@dataclass(frozen=True)
class RowShortfall:
    """A period, or a value of `by` in it, that has far fewer rows than the earlier periods imply."""

    period: date | None
    row_count: int
    expected_row_count: int
    segment: str | None = None


@dataclass(frozen=True)
class Outage:
    """The whole periods without rows that follow the last row of a feed that an earlier build saw up to date."""

    first_period: date
    period_count: int


@dataclass(frozen=True)
class TimeCounts:
    """How many rows of each side have no usable `time`.

    Attributes
    ----------
    is_cut_by_time
        Whether the filters divide one relation by `time`. A row with no time then says nothing by the side it is on.
    period_row_count
        The median over test's periods that have rows.
    """

    train_row_count: int
    train_undated_count: int
    test_row_count: int
    test_undated_count: int
    test_future_count: int
    period_row_count: float
    is_cut_by_time: bool


@dataclass(frozen=True)
class FeedEvidence:
    """How test's rows have arrived.

    Attributes
    ----------
    shortfalls
        Those of every finished period, in time order.
    current_shortfalls
        Those that the feed has not recovered from, or that are of the latest complete period.
    smaller_opening
        Test's only period so far, if it has under half the rows of train's, and test may be a table of another size.
    stale_period
        The period of the last row, if the data ends more than two periods before today.
    is_live
        Whether this build or an earlier one saw the feed up to date.
    """

    shortfalls: Sequence[RowShortfall] = ()
    current_shortfalls: Sequence[RowShortfall] = ()
    smaller_opening: RowShortfall | None = None
    outage: Outage | None = None
    stale_period: date | None = None
    is_live: bool = False
    time_counts: TimeCounts | None = None


@dataclass(frozen=True)
class EarlierAlert:
    """A period, or a segment of one, that alerts and that was completed since the last build."""

    period: date
    segment: str | None
    decision: Decision


@dataclass(frozen=True)
class PeriodsEvidence:
    """What all the periods and segments add to the comparison of the latest one."""

    latest_period: date | None
    """The start of the latest complete period."""
    stale_period_count: int
    """The periods after the latest complete one, if the first few of them are all too small to compare."""
    segment_decisions: Mapping[str, Decision]
    """For the latest complete period."""
    feed: FeedEvidence
    earlier_alerts: Sequence[EarlierAlert] = ()
