"""Stable hash splits, and checks that a test set can be trusted.

dbt imports every top-level `dbt_*` module on each command, so every import here is lazy.
"""

import sys

lazy from dbt_holdout.api.comparison import compare
lazy from dbt_holdout.api.reference import FittedReference, fit_reference, load_reference
lazy from dbt_holdout.api.result import Result
lazy from dbt_holdout.core.errors import ComparisonError
lazy from dbt_holdout.dbt import in_process, spark_session
lazy from dbt_holdout.splits import fold, hash_bucket, sample, split

__all__ = [
    "ComparisonError",
    "FittedReference",
    "Result",
    "compare",
    "fit_reference",
    "fold",
    "hash_bucket",
    "load_reference",
    "sample",
    "split",
]
__version__ = "0.6.0"
INTERFACE = "0.6.0+b678a85c"
"""The version, and a digest of the dbt package that this works with. tests/python/interface.py writes it."""

# dbt loads its adapter before it imports this package, so the adapter can be extended now.
if "dbt.adapters.spark.impl" in sys.modules:
    spark_session.install()


def __getattr__(name: str) -> list[object]:
    """Extend the adapter when dbt asks for this module's `plugins`, which it does on every command."""
    if name != "plugins":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    in_process.install()
    return []
