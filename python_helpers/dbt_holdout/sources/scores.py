"""Aggregates every row's score in SQL, so that no side is ever held in memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dbt_holdout.sources.engine import Engine

SCORE_SCHEMA = pa.schema(
    {
        "row_key": pa.string(),
        "row_id": pa.int64(),
        "entity": pa.int64(),
        # Equal for rows with equal features.
        "feature_hash": pa.int64(),
        "fold": pa.int8(),
        # Uniform between 0 and 1, and equal within a CV group.
        "group_random": pa.float64(),
        "test_likeness": pa.float64(),
        "score_bin": pa.int16(),
        # 0 for a row outside the sample.
        "checksum": pa.int32(),
    }
)
BLOCKS_PER_FOLD = 64
"""CV groups are pooled into this many independent blocks, which is enough to estimate a variance."""
WEIGHT_UNIT = 2**20
"""Weights are summed as integer multiples of its inverse, because a floating-point sum depends on the row order."""
PRIORITY_STEPS = 2_000
"""The validation rows are cut from a histogram of log priorities, which has this many bins for each factor of e."""
LAST_PRIORITY_OFFSET = 100
"""Larger than any log priority, so that adding it moves a group to the end of the order."""


@dataclass(frozen=True)
class WeightedScores:
    """The final scores of both sides."""

    query: str
    """Selects `is_test`, `row_key`, `fold`, `test_likeness`, `weight`, `is_validation` and `is_leaked` on the store."""
    effective_row_count: int
    """Kish's effective sample size of train's weights."""


@dataclass(frozen=True)
class StagedScores:
    """Two tables of `SCORE_SCHEMA` on `store`, each given as the SQL that follows `from`."""

    store: Engine
    train_table: str
    test_table: str

    def fetch_score_counts(self) -> pa.Table:
        """Count the rows by `fold`, `block`, `is_test` and `score_bin`, as `row_count`."""
        block = f"cast(floor(group_random * {BLOCKS_PER_FOLD}) as int)"
        queries = [
            f"""select fold, {block} as block, {is_test} as is_test, score_bin, count(*) as row_count
            from {table} group by 1, 2, 4"""
            for is_test, table in ((False, self.train_table), (True, self.test_table))
        ]
        return self.store.fetch(f"{' union all '.join(queries)} order by 3, 1, 2, 4")

    def add_weights(
        self,
        weight_cap: float,
        validation_share: float,
        max_probability: float,
        is_grouped: bool,
        copied_ids: str | None,
    ) -> WeightedScores:
        """Weight each train row by its density ratio, and draw the validation rows by that weight.

        Parameters
        ----------
        weight_cap
            The largest weight before normalisation. With 1, all rows have the same weight.
        validation_share
            The share of train rows to mark `is_validation`.
        max_probability
            The highest probability with which any CV group is drawn.
        is_grouped
            Whether the rows of one CV group can differ in weight, and so need their mean.
        copied_ids
            The relation of the `row_id`s to mark `is_leaked`, or None if there are none.
        """
        weighted_rows = self._build_weighted_rows(weight_cap, max_probability, is_grouped)
        histogram = self.store.fetch(f"""
            select priority, count(*) as row_count, cast(sum(ratio) as double) as ratio_sum,
                cast(sum(ratio * ratio / {WEIGHT_UNIT}e0) as double) as square_sum
            from {weighted_rows} group by priority order by priority""")
        row_counts = histogram["row_count"].to_numpy()
        ratio_sum = histogram["ratio_sum"].to_numpy().sum()
        square_sum = histogram["square_sum"].to_numpy().sum()
        last_priority = _find_last_priority(histogram["priority"].to_numpy(), row_counts, validation_share)
        is_leaked = "copied.row_id is not null" if copied_ids else "false"
        join = f"left join {copied_ids} as copied on test.row_id = copied.row_id" if copied_ids else ""
        query = f"""
            select false as is_test, row_key, cast(fold as int) as fold, test_likeness,
                ratio / {ratio_sum / row_counts.sum():.17e} as weight, priority <= {last_priority} as is_validation,
                false as is_leaked
            from {weighted_rows}
            union all
            select true, row_key, cast(fold as int), test_likeness, null, false, {is_leaked}
            from {self.test_table} as test {join}"""
        return WeightedScores(query, round(ratio_sum**2 / square_sum / WEIGHT_UNIT))

    def _build_weighted_rows(self, weight_cap: float, max_probability: float, is_grouped: bool) -> str:
        """Build train's scores with `ratio`, in `WEIGHT_UNIT`s, and `priority` for the validation draw."""
        ratio = f"least(test_likeness / (1 - test_likeness), {weight_cap:e})" if weight_cap > 1 else "1"
        group_ratio = "avg(ratio) over (partition by group_random)" if is_grouped else "ratio"
        offset = f"case when group_random > {max_probability:e} then {LAST_PRIORITY_OFFSET} else 0 end"
        return f"""(
            select *, cast(floor((ln(group_random / {group_ratio}) + {offset}) * {PRIORITY_STEPS}) as int) as priority
            from (select *, cast(ceil({ratio} * {WEIGHT_UNIT}) as bigint) as ratio from {self.train_table}) as ratios
        ) as weighted"""


def _find_last_priority(priorities: np.ndarray, row_counts: np.ndarray, share: float) -> int:
    """Return the priority up to which the rows come nearest to `share` of all, and are at least one if it is not 0."""
    cumulative_counts = np.r_[0, row_counts.cumsum()]
    bin_count = int(np.abs(cumulative_counts - share * cumulative_counts[-1]).argmin())
    if not share:
        return int(priorities[0]) - 1
    return int(priorities[max(bin_count, 1) - 1])
