"""Random choices of columns and rows from a real table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.pairs import Pair
from benchmarks.ranks import compute_normal_scores

# A numeric column must be nearly continuous, or ties and nulls would absorb a shift in its ranks.
MIN_NON_NULL_SHARE = 0.85
MIN_DISTINCT_COUNT = 12
MAX_MODE_SHARE = 0.35
# A text column must be categorical: neither a constant nor an identifier.
MIN_LEVEL_COUNT = 2
MAX_LEVEL_COUNT = 60


class UnsuitableColumnsError(Exception):
    """Signal that the chosen columns cannot produce this kind of case."""


@dataclass(frozen=True)
class CaseSampler:
    """Sample the columns and rows of a case from `table`. A drifted case aims at a best AUC of `target_auc`."""

    table: pd.DataFrame
    rng: np.random.Generator
    train_row_count: int = 2000
    test_row_count: int = 1000
    target_auc: float = 0.62

    def choose_columns(self, names: list[str], count: int) -> list[str]:
        """Choose `count` of `names` without replacement."""
        if len(names) < count:
            raise UnsuitableColumnsError
        return [str(name) for name in self.rng.choice(names, count, replace=False)]

    def list_numeric_columns(self) -> list[str]:
        """List the numeric columns that are nearly continuous."""
        numeric = self.table.select_dtypes("number")
        return [name for name, values in numeric.items() if _is_continuous(values)]

    def choose_numeric_columns(self, count: int) -> list[str]:
        """Choose `count` numeric columns that are nearly continuous."""
        return self.choose_columns(self.list_numeric_columns(), count)

    def choose_text_columns(self, count: int) -> list[str]:
        """Choose `count` categorical text columns."""
        text = self.table.select_dtypes(exclude=["number", "bool"])
        names = [name for name in text if MIN_LEVEL_COUNT <= text[name].nunique() <= MAX_LEVEL_COUNT]
        return self.choose_columns(names, count)

    def compute_normal_scores(self, name: str) -> np.ndarray:
        """Map the ranks of the column `name` to standard normal quantiles."""
        return compute_normal_scores(self.table[name])

    def sample_level_mask(self, name: str, share: float) -> np.ndarray:
        """Select the rows of random levels of the column `name`, which total `share` of the table within a third."""
        level_shares = self.table[name].value_counts(normalize=True)
        cumulative_shares = level_shares.sample(frac=1, random_state=self.rng).cumsum()
        errors = (cumulative_shares - share).abs()
        if errors.min() > share / 3:
            raise UnsuitableColumnsError
        levels = cumulative_shares.index[: int(errors.argmin()) + 1]
        return self.table[name].isin(levels).to_numpy()

    def sample_mask(self, share: float) -> np.ndarray:
        """Select each row with probability `share`."""
        return self.rng.random(len(self.table)) < share

    def sample_noise(self, column_count: int) -> pd.DataFrame:
        """Sample `column_count` independent standard normal columns."""
        values = self.rng.normal(size=(len(self.table), column_count))
        return pd.DataFrame(values.round(3)).add_prefix("sensor_")

    def sample_zipf_codes(self, level_count: int) -> np.ndarray:
        """Sample a level for each row, where the k-th most frequent has a share proportional to 1/k."""
        weights = 1 / np.arange(1, level_count + 1)
        return self.rng.choice(level_count, len(self.table), p=weights / weights.sum())

    def label_codes(self, codes: np.ndarray) -> np.ndarray:
        """Map each code to a text label that is independent of the code's order."""
        shuffled = self.rng.permutation(codes.max() + 1)
        return np.char.add("p", shuffled.astype(str))[codes]

    def sample_indices(self, log_ratio: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Sample train's row indices uniformly, and test's from the remaining rows with weight exp(`log_ratio`)."""
        train_indices, remaining = np.split(self.rng.permutation(len(self.table)), [self.train_row_count])
        # The Gumbel top-k method samples without replacement.
        priority = log_ratio + self.rng.gumbel(size=len(self.table))
        highest = np.argsort(-priority[remaining])[: self.test_row_count]
        return train_indices, self.rng.permutation(remaining[highest])

    def sample_pair(self) -> Pair:
        """Sample disjoint train and test rows from the same distribution."""
        train_indices, test_indices = self.sample_indices()
        return Pair(self.table.iloc[train_indices], self.table.iloc[test_indices])

    def repeat_entities(self, entities: pd.DataFrame, row_counts: ArrayLike) -> pd.DataFrame:
        """Repeat each row of `entities`, with its index as `entity` and a new random `reading` in each copy."""
        rows = entities.assign(entity=entities.index).loc[entities.index.repeat(row_counts)]
        return rows.assign(reading=self.rng.normal(size=len(rows)))


type PairFactory = Callable[[CaseSampler], Pair]


def _is_continuous(values: pd.Series) -> bool:
    """Return whether `values` are mostly non-null and varied, with no dominant value."""
    if values.count() <= MIN_NON_NULL_SHARE * len(values):
        return False
    shares = values.value_counts(normalize=True)
    return len(shares) >= MIN_DISTINCT_COUNT and shares.max() < MAX_MODE_SHARE
