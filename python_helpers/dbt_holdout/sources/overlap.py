"""Counts the rows, keys and groups that the sides share, in SQL."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
lazy import duckdb

from dbt_holdout.core.settings import Settings

CHECKSUM_MODULUS = 1_000_003
"""Small enough that the sum over any side fits in a bigint."""

type Fetch = Callable[[str], pa.Table]


@dataclass(frozen=True)
class DuplicateCounts:
    """How often one side's rows repeat, judged by their features."""

    row_count: int
    distinct_count: int
    unique_count: int
    """The rows whose features no other row of the side has."""
    checksum: int
    """Equal for two sides that hold the same rows."""

    @property
    def duplicate_share(self) -> float:
        """The share of rows whose features another row of the side has."""
        return 1 - self.unique_count / self.row_count


@dataclass(frozen=True)
class Overlap:
    """What test shares with train. Each count is of test rows.

    Attributes
    ----------
    copied_count
        The rows whose features equal those of some train row.
    distinct_copied_count
        The distinct feature vectors among those rows.
    shared_key_count, shared_group_count
        The rows whose key, and whose group, is in train.
    unchanged_count
        The rows whose features equal those of the same entity in train.
    searched_train_share
        Less than 1 if all of test was matched against only this share of train.
    """

    train: DuplicateCounts
    test: DuplicateCounts
    copied_count: int
    distinct_copied_count: int
    shared_key_count: int
    shared_group_count: int
    unchanged_count: int
    searched_train_share: float = 1.0

    @property
    def copied_share(self) -> float:
        """The share of test rows that have a copy in train."""
        return self.copied_count / self.test.row_count


def count_overlap(fetch: Fetch, train_table: str, test_table: str, settings: Settings) -> Overlap:
    """Count the overlap of two tables that have the columns `row_id`, `entity` and `feature_hash`.

    Each count is a separate query, because DuckDB can spill one large hash table to disk but not several at once.
    """

    def count_matches(*columns: str, counted: str = "*") -> int:
        """Count the test rows that equal a train row in `columns`."""
        condition = " and ".join(f"a.{column} = b.{column}" for column in columns)
        matches = f"{test_table} as a semi join {train_table} as b on {condition}"
        return fetch(f"select count({counted}) from {matches}")[0][0].as_py()

    copied_count = count_matches("feature_hash")
    unchanged_count = 0
    if copied_count and (settings.key or settings.group):
        unchanged_count = count_matches("row_id" if settings.key else "entity", "feature_hash")
    return Overlap(
        train=_count_duplicates(fetch, train_table),
        test=_count_duplicates(fetch, test_table),
        copied_count=copied_count,
        distinct_copied_count=count_matches("feature_hash", counted="distinct feature_hash") if copied_count else 0,
        shared_key_count=count_matches("row_id") if settings.key else 0,
        shared_group_count=count_matches("entity") if settings.group else 0,
        unchanged_count=unchanged_count,
    )


def build_copied_ids(train_table: str, test_table: str) -> str:
    """Build the relation of the distinct `row_id`s of the test rows that have a copy in train."""
    matches = f"{test_table} as a semi join {train_table} as b on a.feature_hash = b.feature_hash"
    return f"(select distinct row_id from {matches})"


def count_overlap_in_memory(train_hashes: pa.Table, test_hashes: pa.Table, settings: Settings) -> Overlap:
    """Run `count_overlap` on two Arrow tables, in a DuckDB of this process."""
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, hashes in (("train_hashes", train_hashes), ("test_hashes", test_hashes)):
            # Scanning Arrow costs more than these small queries do, so each table is scanned once.
            connection.from_arrow(hashes).create(name)

        def fetch(query: str) -> pa.Table:
            """Run `query` on the local connection."""
            return connection.sql(query).to_arrow_table()

        return count_overlap(fetch, "train_hashes", "test_hashes", settings)


def _count_duplicates(fetch: Fetch, table: str) -> DuplicateCounts:
    """Count one side's rows by `feature_hash`."""
    [counts] = fetch(f"""
        select cast(sum(copies) as bigint) as row_count, count(*) as distinct_count,
            count(case when copies = 1 then 1 end) as unique_count,
            cast(sum(copies * (feature_hash % {CHECKSUM_MODULUS})) as bigint) as checksum
        from (select feature_hash, count(*) as copies from {table} group by feature_hash) as counts""").to_pylist()
    return DuplicateCounts(**counts)
