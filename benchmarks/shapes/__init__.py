"""Large synthetic pairs for timing, with a known density ratio and therefore a known best AUC."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from benchmarks.pairs import KEY, PairDirectory, Truth
from benchmarks.ranks import compute_auc
from benchmarks.shapes import tuned, untuned
from benchmarks.shapes.batch import Batch

CELLS_PER_BATCH = 12_500_000
"""This bounds the generator's memory: 100 MB of doubles."""
SCHEMA_ROW_COUNT = 100
TRAIN_SHARE = 0.7


@dataclass(frozen=True)
class Shape:
    """Describe a synthetic pair by its batch generator, the row count of both sides together, and its key column."""

    make_batch: Callable[[Generator, int, bool], Batch]
    row_count: int
    key: str | None = KEY

    def write_pair(self, directory: PairDirectory, case: str, seed: int) -> Truth:
        """Write both sides of `case` in batches, and return its ground truth."""
        directory.path.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(seed)
        schema = self._build_table(self.make_batch(rng, SCHEMA_ROW_COUNT, False), first_key=0).schema
        max_batch_size = CELLS_PER_BATCH // len(schema)
        train_row_count = round(self.row_count * TRAIN_SHARE)
        keys_by_side = {"train": range(train_row_count), "test": range(train_row_count, self.row_count)}
        log_ratios: dict[str, list[np.ndarray]] = {"train": [], "test": []}
        for side, keys in keys_by_side.items():
            next_key = keys.start
            with pq.ParquetWriter(directory.get_path(case, side), schema) as writer:
                # Rejection sampling can return fewer rows than were requested.
                while next_key < keys.stop:
                    batch = self.make_batch(rng, min(max_batch_size, keys.stop - next_key), side == "test")
                    writer.write_table(self._build_table(batch, next_key))
                    log_ratios[side].append(batch.log_ratio)
                    next_key += len(batch.log_ratio)
        oracle_auc = compute_auc(np.concatenate(log_ratios["train"]), np.concatenate(log_ratios["test"]))
        return {"key": self.key, "oracle_auc": oracle_auc}

    def _build_table(self, batch: Batch, first_key: int) -> pa.Table:
        """Convert `batch` to a table, with consecutive keys from `first_key` if the shape has a key."""
        if self.key is None:
            return pa.table(batch.columns)
        keys = first_key + np.arange(len(batch.log_ratio))
        return pa.table({self.key: keys} | batch.columns)


SHAPES = {
    "mixed": Shape(tuned.make_mixed, 1_000_000),
    "faint": Shape(tuned.make_faint, 1_000_000),
    "nonlinear": Shape(tuned.make_nonlinear, 1_000_000),
    "no_key": Shape(tuned.make_events, 1_000_000, key=None),
    "clusters": Shape(tuned.make_clusters, 1_000_000),
    "policy": Shape(tuned.make_policy, 1_000_000),
    "sensors": Shape(tuned.make_sensors, 1_000_000),
    "orders": Shape(tuned.make_orders, 1_000_000),
    "rules": Shape(tuned.make_rules, 1_000_000),
    "trips": Shape(untuned.make_trips, 1_000_000),
    "patients": Shape(untuned.make_patients, 1_000_000),
    "accounts": Shape(untuned.make_accounts, 1_000_000),
    "wide": Shape(tuned.make_wide, 20_000),
    "text": Shape(tuned.make_many_levels, 200_000),
    "ten_million": Shape(tuned.make_mixed, 10_000_000),
}
