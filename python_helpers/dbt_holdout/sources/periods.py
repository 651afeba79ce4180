"""Counts and samples a side by period and by segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import pandas as pd
import pyarrow as pa

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.dates import SECONDS_PER_DAY
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.sources.query import SideQuery
from dbt_holdout.sources.sampling import compute_priority_bound, take_lowest_priorities

TIME_COLUMN = "holdout_time"
"""Seconds since 1970 in UTC, whatever the session's time zone."""
SEGMENT_COLUMN = "holdout_segment"
VALUE_COLUMN = "holdout_value"
OTHER_SEGMENT = "(other)"
NULL_SEGMENT = "(null)"
CHECKSUM_MODULUS = 1_000_000_007
"""Small enough that the sum over any side fits in a bigint."""
MAX_FETCHED_BYTES = 2**27
MAX_CASE_BRANCHES = 100
"""Some engines run a longer CASE slowly, or reject it."""
DAY_COUNT_TYPES = {
    "day": "float64",
    "segment": "object",
    "value": "object",
    "row_count": "int64",
    "first_time": "float64",
    "last_time": "float64",
    "checksum": "int64",
}


@dataclass(frozen=True)
class PeriodSlice:
    """The rows of one period and one segment."""

    start_day: int | None
    """Days since 1970, or None if the comparison has no `time`."""
    end_day: int | None
    """The first day of the next period."""
    segment: str | None
    """A value of `by`, or None for all rows."""
    row_count: int


def fetch_frequent_segments(query: SideQuery, min_row_count: float, limit: int) -> list[str]:
    """Fetch up to `limit` of the values of `by` that at least `min_row_count` rows hold, sorted."""
    rows = query.engine.fetch(f"""
        select {SEGMENT_COLUMN}
        from (select {_build_segment_value(query)} as {SEGMENT_COLUMN} from {query.build_from_clause()}) as stored
        group by {SEGMENT_COLUMN} having count(*) >= {min_row_count:e} limit {limit}""")
    return sorted(rows[0].to_pylist())


def fetch_commonest_values(query: SideQuery, min_count: int, limit: int) -> list[str]:
    """Fetch the `limit` commonest values of `by`, of those that at least `min_count` rows, or groups, hold."""
    group = query.settings.group
    group_digest = query.build_digest(query.get_columns(group)) if group else "0"
    count = "count(distinct group_digest)" if group else "count(*)"
    # With a having clause, Spark can sort only by an aggregate that is selected.
    rows = query.engine.fetch(f"""
        select {VALUE_COLUMN}, count(*) as row_count
        from (
            select {_build_segment_value(query)} as {VALUE_COLUMN}, {group_digest} as group_digest
            from {query.build_from_clause()}
        ) as stored
        group by {VALUE_COLUMN} having {count} >= {min_count} order by row_count desc, {VALUE_COLUMN} limit {limit}""")
    return rows[0].to_pylist()


def add_period_expressions(query: SideQuery, segments: Sequence[str]) -> SideQuery:
    """Return `query` with `TIME_COLUMN` if the side has the `time` column, and with `SEGMENT_COLUMN` if `by` is set.

    Raises
    ------
    ComparisonError
        If `time` names a column that is not a date or a timestamp.
    """
    expressions = {}
    if time_column := query.schema.columns_by_name.get((query.settings.time or "").lower()):
        if time_column.kind is not ColumnKind.TIMESTAMP:
            raise ComparisonError(
                f"time must name a date or a timestamp, but {time_column.name} is {time_column.type_name}. "
                "Convert it first, with a cast in a model or with pandas.to_datetime."
            )
        expressions[TIME_COLUMN] = time_column.sql
    if query.settings.by:
        expressions[SEGMENT_COLUMN] = _build_pooled_value(query, segments)
    return replace(query, extra_expressions=expressions)


def fetch_day_counts(query: SideQuery, values: Sequence[str]) -> pd.DataFrame:
    """Fetch the columns of `DAY_COUNT_TYPES` for each day, segment and value.

    `day` is NaN for rows with no time. `value` is that of `by` if it is one of `values`, and else `OTHER_SEGMENT`.
    """
    engine = query.engine
    time = query.extra_expressions.get(TIME_COLUMN, f"cast(null as {engine.double_type})")
    segment = query.extra_expressions.get(SEGMENT_COLUMN, f"cast(null as {engine.text_type})")
    value = _build_pooled_value(query, values) if query.settings.by else segment
    rows = engine.fetch(f"""
        select holdout_day, {SEGMENT_COLUMN}, {VALUE_COLUMN}, count(*) as total,
            min({TIME_COLUMN}) as earliest, max({TIME_COLUMN}) as latest, cast(sum(checksum) as bigint) as checksum
        from (
            select floor(({time}) / {SECONDS_PER_DAY}) as holdout_day, {time} as {TIME_COLUMN},
                {segment} as {SEGMENT_COLUMN}, {value} as {VALUE_COLUMN},
                mod({_build_row_checksum(query)}, {CHECKSUM_MODULUS}) as checksum
            from {query.build_from_clause()}
        ) as stored group by holdout_day, {SEGMENT_COLUMN}, {VALUE_COLUMN}""")
    return rows.rename_columns(list(DAY_COUNT_TYPES)).to_pandas().astype(DAY_COUNT_TYPES)


def restrict_to_slices(query: SideQuery, slices: Sequence[PeriodSlice]) -> SideQuery:
    """Restrict `query` to the span of `slices`, which are of one segment and in time order."""
    conditions = []
    if TIME_COLUMN in query.extra_expressions:
        conditions.append(_build_time_range(query.extra_expressions[TIME_COLUMN], slices[0], slices[-1]))
    if (segment := slices[0].segment) is not None:
        conditions.append(f"{query.extra_expressions[SEGMENT_COLUMN]} = {query.engine.quote_literal(segment)}")
    return query.add_conditions(*conditions)


def draw_slice_samples(
    query: SideQuery, slices: Sequence[PeriodSlice], limit: int, row_bytes: float
) -> Iterator[pa.Table]:
    """Yield up to `limit` rows of each of `slices`, which are of one segment and in time order."""
    # Duplicates are always numbered, so that a slice's sample does not depend on which others share its query.
    query = replace(query, numbers_duplicates=not query.settings.key)
    has_time = TIME_COLUMN in query.extra_expressions
    slices_per_query = int(np.clip(MAX_FETCHED_BYTES / (limit * row_bytes), 1, MAX_CASE_BRANCHES))
    for batch in batched(slices, slices_per_query, strict=False):
        select = restrict_to_slices(query, batch).build_select(query.selected_columns, **query.extra_expressions)
        bound = _build_priority_bounds(batch, limit, has_time)
        rows = query.engine.fetch(f"select * from ({select}) as drawn where priority < {bound}")
        if not has_time:
            yield take_lowest_priorities(rows, limit)
            continue
        days = rows[TIME_COLUMN].to_numpy() // SECONDS_PER_DAY
        for period_slice in batch:
            is_inside = (days >= period_slice.start_day) & (days < period_slice.end_day)
            yield take_lowest_priorities(rows.filter(is_inside), limit)


def _build_segment_value(query: SideQuery) -> str:
    """Build the expression for the `by` column as text, with `NULL_SEGMENT` for null."""
    engine = query.engine
    [column] = query.get_columns([str(query.settings.by)])
    text = f"cast({engine.quote_identifier(column.name)} as {engine.text_type})"
    return f"coalesce({text}, {engine.quote_literal(NULL_SEGMENT)})"


def _build_pooled_value(query: SideQuery, values: Sequence[str]) -> str:
    """Build the expression for the `by` column as text, with `OTHER_SEGMENT` for all but `values`."""
    value = _build_segment_value(query)
    other = query.engine.quote_literal(OTHER_SEGMENT)
    value_list = ", ".join(map(query.engine.quote_literal, values)) or other
    return f"case when {value} in ({value_list}) then {value} else {other} end"


def _build_row_checksum(query: SideQuery) -> str:
    """Build a digest of every value that can affect a period's result."""
    settings = query.settings
    if not settings.key:
        # A keyless row's hash, and so the sample, depends on every column.
        return query.build_digest(query.schema.columns)
    names = [*settings.key, *settings.group, settings.time or ""]
    present_names = [name for name in names if name.lower() in query.schema.columns_by_name]
    return query.build_digest([*query.selected_columns.values(), *query.get_columns(present_names)])


def _build_time_range(time: str, first: PeriodSlice, last: PeriodSlice) -> str:
    """Build the predicate that `time` lies from the start of `first` to the end of `last`."""
    assert first.start_day is not None and last.end_day is not None
    return f"{time} >= {first.start_day * SECONDS_PER_DAY} and {time} < {last.end_day * SECONDS_PER_DAY}"


def _build_priority_bounds(slices: Sequence[PeriodSlice], limit: int, has_time: bool) -> str:
    """Build the expression for the priority bound of each row's slice."""
    if not has_time:
        return f"{compute_priority_bound(limit, slices[0].row_count):e}"
    branches = []
    for period_slice in slices:
        condition = _build_time_range(TIME_COLUMN, period_slice, period_slice)
        branches.append(f"when {condition} then {compute_priority_bound(limit, period_slice.row_count):e}")
    return f"case {' '.join(branches)} end"
