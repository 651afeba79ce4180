"""A batch of one side's rows, and the sampling functions that the shapes share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.random import Generator

type Columns = dict[str, np.ndarray | pa.Array]


@dataclass(frozen=True)
class Batch:
    """Hold generated rows of one side."""

    columns: Columns
    log_ratio: np.ndarray
    """The log of test's density over train's at each row, up to a constant."""


def label_codes(codes: np.ndarray, prefix: str = "level_") -> pa.Array:
    """Convert integer `codes` to text labels."""
    labels = pa.array([f"{prefix}{code}" for code in range(codes.max() + 1)])
    return labels.take(codes)


def name_columns(numbers: Iterable[np.ndarray], codes: Iterable[np.ndarray]) -> Columns:
    """Name the numeric columns n0, n1, ..., and convert `codes` to the text columns c0, c1, ...."""
    numeric_columns = {f"n{index}": values for index, values in enumerate(numbers)}
    text_columns = {f"c{index}": label_codes(values) for index, values in enumerate(codes)}
    return numeric_columns | text_columns


def sample_codes(rng: Generator, row_count: int, weights: np.ndarray) -> np.ndarray:
    """Sample a code for each row, in proportion to `weights`."""
    return rng.choice(len(weights), row_count, p=weights / weights.sum())


def sample_shifted_codes(
    rng: Generator, row_count: int, weights: np.ndarray, log_ratio: np.ndarray, is_test: bool
) -> np.ndarray:
    """Sample codes in proportion to `weights`, which are multiplied by exp(`log_ratio`) on the test side."""
    if is_test:
        weights = weights * np.exp(log_ratio)
    return sample_codes(rng, row_count, weights)


def count_candidates(row_count: int) -> int:
    """Return how many candidates rejection sampling needs for `row_count` rows, at an acceptance rate of 1/8."""
    return 8 * row_count + 1000


def accept_candidates(rng: Generator, log_probability: np.ndarray, row_count: int, is_test: bool) -> np.ndarray:
    """Return the indices of up to `row_count` candidates, by rejection sampling on the test side.

    Accepting each candidate with a probability proportional to its density ratio samples test exactly.
    """
    log_uniform = np.log(rng.random(len(log_probability)))
    threshold = log_probability if is_test else 0
    return np.flatnonzero(log_uniform < threshold)[:row_count]
