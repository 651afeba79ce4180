"""Matches scores to the positions of their rows in the input, for sides that a local DuckDB reads."""

from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from dbt_holdout.core.side import Side
from dbt_holdout.sources.frames import FrameEngine
from dbt_holdout.sources.query import SideQuery


def fetch_row_positions(engine: FrameEngine, query: SideQuery) -> pa.Table:
    """Fetch `row_key` and `row`, the position in the unfiltered input, for each of the side's rows."""
    engine.session.execute("set session preserve_insertion_order = true")
    select_list = f"{query.build_condition()} as is_selected, {query.build_row_key()} as row_key"
    rows = engine.fetch(f"select {select_list} from {query.relation} as t")
    positions = pa.table({"row_key": rows["row_key"], "row": engine.compute_row_indices(query.relation, len(rows))})
    return positions.filter(rows["is_selected"])


def fetch_aligned_scores(
    engine: FrameEngine, scores_query: str, positions: Mapping[Side, pa.Table], has_key: bool
) -> pd.DataFrame:
    """Fetch the columns of `holdout_scores`, with `row` from `positions`, in input order.

    Identical keyless rows are interchangeable, so their scores are matched to their positions by occurrence.
    """

    def build_occurrence(order: str) -> str:
        """Build the expression that numbers the rows of one key in `order`."""
        return "1" if has_key else f"row_number() over (partition by row_key order by {order})"

    queries = []
    for side, side_positions in positions.items():
        engine.session.register(f"{side.label}_positions", side_positions)
        queries.append(f"""
            select '{side.label}' as side, row, row_key, fold, test_likeness, weight, is_validation, is_leaked
            from (select *, {build_occurrence("row")} as occurrence from {side.label}_positions)
            join (
                select *, {build_occurrence("fold, is_validation")} as occurrence
                from ({scores_query}) where is_test = {side is Side.TEST}
            ) using (row_key, occurrence)""")
    return engine.session.sql(f"""
        select side, row, row_key, fold, test_likeness,
            case when side = 'train' then row_number() over (
                partition by side order by test_likeness desc, row_key, fold, is_validation, row
            ) end as likeness_rank,
            weight, is_validation, is_leaked
        from ({" union all ".join(queries)}) order by side desc, row""").df()
