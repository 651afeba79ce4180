"""Python equivalents of the split macros: a key gets the same assignment here as in SQL."""

from dbt_holdout.splits.assignment import fold, hash_bucket, sample, split

__all__ = ["fold", "hash_bucket", "sample", "split"]
