"""A directory of pairs: CASE.train.parquet, CASE.test.parquet, and truth.json with each case's ground truth."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

KEY = "row_key"
SIDES = ("train", "test")

type Truth = dict[str, Any]
"""One case's entry in truth.json, such as its `oracle_auc` (the best possible AUC) and its `culprits`."""
type Comparison = dict[str, Any]
"""The settings of one comparison, as `holdout_comparisons` and `compare()` take them."""


@dataclass(frozen=True)
class Pair:
    """Hold a train table, a test table and the ground truth of their difference."""

    train: pd.DataFrame
    test: pd.DataFrame
    truth: Truth = field(default_factory=dict)


@dataclass(frozen=True)
class PairDirectory:
    """Read and write the pairs in the directory `path`."""

    path: Path

    @property
    def truth_path(self) -> Path:
        """Return the path of truth.json."""
        return self.path / "truth.json"

    def get_path(self, case: str, side: str) -> Path:
        """Return the path of the Parquet file with one side of `case`."""
        return self.path / f"{case}.{side}.parquet"

    def read_truth(self) -> dict[str, Truth]:
        """Read the ground truth of every case."""
        return json.loads(self.truth_path.read_text())

    def write_truth(self, truth_by_case: dict[str, Truth]) -> None:
        """Write the ground truth of every case."""
        self.truth_path.write_text(json.dumps(truth_by_case, indent=1))

    def write_pairs(self, pairs: Iterable[tuple[str, Pair]]) -> None:
        """Write each named pair with a key column, and then their ground truth."""
        self.path.mkdir(parents=True, exist_ok=True)
        truth_by_case = {}
        for case, pair in pairs:
            # Shuffle the keys, so that they are independent of the side.
            rng = np.random.default_rng(list(case.encode()))
            keys = rng.permutation(len(pair.train) + len(pair.test))
            train_keys, test_keys = np.split(keys, [len(pair.train)])
            pair.train.assign(**{KEY: train_keys}).to_parquet(self.get_path(case, "train"), index=False)
            pair.test.assign(**{KEY: test_keys}).to_parquet(self.get_path(case, "test"), index=False)
            truth_by_case[case] = pair.truth
        self.write_truth(truth_by_case)

    def list_comparisons(self) -> list[Comparison]:
        """Return a comparison for each case, which sets only its files and the roles of its columns."""
        comparisons = []
        for case, truth in self.read_truth().items():
            paths = {side: str(self.get_path(case, side)) for side in SIDES}
            roles = {"key": truth.get("key", KEY), "group": truth.get("group"), "target": truth.get("target")}
            declared_roles = {role: column for role, column in roles.items() if column}
            comparisons.append({"name": case, **paths, **declared_roles})
        return comparisons
