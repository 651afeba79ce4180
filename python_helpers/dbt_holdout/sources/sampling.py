"""Draws a bounded sample of a side by hash, so that it depends on neither the row order nor the engine."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.memory import release_memory
from dbt_holdout.sources.query import HASH_RANGE, SideQuery, TableSchema

SAMPLE_CELLS = 2_500_000
"""Rows times columns. A narrow table gets more rows, which a column of many levels needs."""
SAMPLE_ROW_RANGE = (10_000, 60_000)
SAMPLE_BYTES = 2**26
MIN_SAMPLE_ROWS = 1_000
"""The sample keeps this many rows even if they exceed `SAMPLE_BYTES`."""
BYTES_PER_VALUE = 8
MAX_UNNUMBERED_DUPLICATES = 50
"""Numbering duplicates sorts the side, so a large side is numbered only if sampling all or none would bias it."""
DOMINANT_GROUP_SHARE = 0.05
"""A group with a larger share of its side would displace the others from the sample."""
THINNED_GROUP_MULTIPLE = 10
THINNED_GROUP_SHARE = 0.01
"""A dominant group is thinned to that multiple of the other groups' mean size, or to this share of their rows."""
PRIORITY_MARGIN = 8
"""In standard deviations of the number of rows below a priority bound, so that the bound practically never is short."""
MAX_FETCH_MULTIPLE = 3
"""Only a key that repeats puts this many times the sample size below the priority bound."""


@dataclass(frozen=True)
class SideSize:
    """The size of a whole side."""

    row_count: int
    row_bytes: float
    """The mean memory that one row's selected columns take."""


@dataclass(frozen=True)
class RawSample:
    """A side's sampled rows as the engine returned them."""

    rows: pa.Table
    """The columns of `SideQuery.build_select`, in order of priority."""
    size: SideSize
    schema: TableSchema
    query: SideQuery | None = None
    """The query for all the side's rows, or None if only the sample is available."""

    @property
    def is_complete(self) -> bool:
        """Whether the sample holds every row of its side."""
        return len(self.rows) == self.size.row_count

    def detach(self) -> RawSample:
        """Return the sample without its query, so that it can be pickled and can outlive its engine."""
        return replace(self, query=None)


@dataclass(frozen=True)
class _FrequentValues:
    """The most frequent values of an expression."""

    values: list[int]
    row_counts: np.ndarray
    distinct_count: int


def draw_sample(query: SideQuery) -> RawSample:
    """Sample the rows of lowest priority.

    Raises
    ------
    ComparisonError
        If the side is empty or changes between reads, or if its key is null or repeats.
    """
    size = measure_side(query)
    if not size.row_count:
        raise make_empty_side_error(query)
    limit = compute_sample_size(query, size.row_bytes)
    is_sampled = size.row_count > limit
    if not query.settings.key:
        duplicate_count = _fetch_frequent_values(query, query.build_row_key()).row_counts.max()
        allowed_count = MAX_UNNUMBERED_DUPLICATES if is_sampled else 1
        query = replace(query, numbers_duplicates=bool(duplicate_count > allowed_count))

    effective_row_count = float(size.row_count)
    if query.settings.group and is_sampled:
        query, effective_row_count = _thin_dominant_groups(query, size.row_count)
    where_clause = f"where priority < {compute_priority_bound(limit, effective_row_count):e}" if is_sampled else ""
    select = query.build_select(query.selected_columns, **query.extra_expressions)
    rows = query.engine.fetch(f"select * from ({select}) as drawn {where_clause} limit {MAX_FETCH_MULTIPLE * limit}")

    _validate_fetched_rows(query, rows, size, limit)
    rows = take_lowest_priorities(rows, limit)
    release_memory()
    return RawSample(rows, size, query.schema, query)


def count_rows(query: SideQuery) -> int:
    """Count the side's rows."""
    return query.engine.fetch(f"select count(*) as total from {query.build_from_clause()}")[0][0].as_py()


def measure_side(query: SideQuery) -> SideSize:
    """Count the side's rows, and estimate the memory that one takes."""
    selected = query.selected_columns.values()
    variable_width = [column for column in selected if column.kind in (ColumnKind.TEXT, ColumnKind.NESTED)]
    aggregates = ["count(*) as total"]
    for index, column in enumerate(variable_width):
        aggregates.append(f"sum({query.engine.build_size(column)}) as size_{index}")
    [totals] = query.engine.fetch(f"select {', '.join(aggregates)} from {query.build_from_clause()}").to_pylist()
    row_count, *byte_counts = totals.values()

    variable_bytes = 0.0
    for column, byte_count in zip(variable_width, byte_counts, strict=True):
        # Text is held twice: as it was fetched, and as the parsed column's labels.
        copy_count = 2 if column.kind is ColumnKind.TEXT else 1
        variable_bytes += copy_count * float(byte_count or 0)
    return SideSize(row_count, BYTES_PER_VALUE * len(selected) + variable_bytes / max(row_count, 1))


def compute_sample_size(query: SideQuery, row_bytes: float) -> int:
    """Return `max_fit_rows`, or by default as many rows as the limits on cells and bytes allow."""
    cell_limit = int(np.clip(SAMPLE_CELLS // len(query.selected_columns), *SAMPLE_ROW_RANGE))
    # Rounding to a power of two lets engines that measure a value slightly differently draw the same rows.
    rounded_row_bytes = 2 ** round(np.log2(row_bytes))
    byte_limit = max(SAMPLE_BYTES // rounded_row_bytes, MIN_SAMPLE_ROWS)
    return query.settings.max_fit_rows or min(cell_limit, byte_limit)


def compute_priority_bound(limit: int, row_count: float) -> float:
    """Return a bound below which the `limit` lowest of `row_count` uniform priorities lie."""
    return HASH_RANGE * (limit + PRIORITY_MARGIN * limit**0.5) / row_count


def take_lowest_priorities(rows: pa.Table, limit: int) -> pa.Table:
    """Return up to `limit` rows in order of priority."""
    priority = rows["priority"].to_numpy()
    order = np.argsort(priority, kind="stable")
    if len(rows) > limit:
        # Rows that tie with the first excluded row are excluded too, so that the engine's row order has no effect.
        untied_count = np.searchsorted(priority[order], priority[order[limit]])
        order = order[: untied_count or limit]
    return rows.take(order)


def make_empty_side_error(query: SideQuery) -> ComparisonError:
    """Return the error for a side with no rows."""
    source = query.source
    fix = f"Check {source.name}_where and {source.name}_value." if source.conditions else "Load its rows first."
    return ComparisonError(f"The {source.name} side, {source.label}, has no rows. {fix}")


def make_changed_side_error(query: SideQuery) -> ComparisonError:
    """Return the error for a side whose rows differ between two reads."""
    return ComparisonError(
        f"The {query.source.name} side, {query.source.label}, gave different rows when it was read again. "
        "Materialise it as a table, and do not write to it during the comparison."
    )


def make_duplicate_key_error(query: SideQuery) -> ComparisonError:
    """Return the error for a key that is not unique or, if it now is, for a side that changed."""
    duplicate_count = _fetch_frequent_values(query, query.build_row_key()).row_counts.max(initial=0)
    if duplicate_count <= 1:
        return make_changed_side_error(query)
    return ComparisonError(
        f"The key ({', '.join(query.settings.key)}) must be unique, but one value is in {duplicate_count:,} "
        f"{query.source.name} rows. If it names an entity with several rows, write group instead of key."
    )


def _validate_fetched_rows(query: SideQuery, rows: pa.Table, size: SideSize, limit: int) -> None:
    """Raise an error if `rows` show a null key, a duplicate key, or a side that changed after it was counted."""
    name = query.source.name
    if rows["row_key"].null_count:
        raise ComparisonError(
            f"The key ({', '.join(query.settings.key)}) is NULL in some {name} rows. "
            f"Exclude them with {name}_where, or choose a key that every row has."
        )
    if size.row_count <= limit and len(rows) != size.row_count:
        raise make_changed_side_error(query)
    has_plausible_count = 0 < len(rows) < MAX_FETCH_MULTIPLE * limit
    has_duplicate_key = query.settings.key and len(rows["row_id"].unique()) < len(rows)
    if has_duplicate_key or not has_plausible_count:
        raise make_duplicate_key_error(query)


def _fetch_frequent_values(query: SideQuery, expression: str) -> _FrequentValues:
    """Fetch enough of the most frequent values of `expression` to include every dominant one."""
    rows = query.engine.fetch(f"""
        select holdout_value, count(*) as total, count(*) over () as distinct_count
        from (select {expression} as holdout_value from {query.build_from_clause()}) as stored
        where holdout_value is not null
        group by holdout_value order by total desc, holdout_value limit {round(1 / DOMINANT_GROUP_SHARE)}""")
    distinct_count = rows[2][0].as_py() if len(rows) else 0
    return _FrequentValues(rows[0].to_pylist(), rows[1].to_numpy(), distinct_count)


def _thin_dominant_groups(query: SideQuery, row_count: int) -> tuple[SideQuery, float]:
    """Return the query with its dominant groups thinned, and the number of rows that it then amounts to."""
    groups = _fetch_frequent_values(query, query.build_group_hash())
    is_dominant = groups.row_counts > DOMINANT_GROUP_SHARE * row_count
    other_row_count = row_count - groups.row_counts[is_dominant].sum()
    if not other_row_count:
        return query, row_count
    mean_size = other_row_count / max(groups.distinct_count - is_dominant.sum(), 1)
    thinned_size = max(THINNED_GROUP_MULTIPLE * mean_size, THINNED_GROUP_SHARE * other_row_count)

    thinning = {}
    for group, size in zip(groups.values, groups.row_counts * is_dominant, strict=True):
        # Thinning by less than half is not worth a branch in the query.
        if size > 2 * thinned_size:
            thinning[group] = size / thinned_size
    removed_count = sum((factor - 1) * thinned_size for factor in thinning.values())
    return replace(query, group_thinning=thinning), row_count - removed_count
