"""Tables that grow period by period, with seasonality, noise between periods and an optional fault."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.pairs import KEY

START_DATE = "2022-01-03"
PLANS = ["basic", "plus", "pro"]
MODEL_COEFFICIENTS = {"x0": 0.5, "x3": 1, "x5": 0.8}
FIRST_STABLE_COLUMN = 5


@dataclass(frozen=True)
class Fault:
    """Name a column, and the function that corrupts its values."""

    column: str
    corrupt: Callable[[pd.Series, Generator], pd.Series]


def _sample_mask(values: pd.Series, rng: Generator, share: float) -> np.ndarray:
    """Select each of `values` with probability `share`."""
    return rng.random(len(values)) < share


FAULTS = {
    "zeroed": Fault("x3", lambda values, rng: values.mask(_sample_mask(values, rng, 0.27), 0)),
    "lost": Fault("x5", lambda values, rng: values.mask(_sample_mask(values, rng, 0.38))),
    "offset": Fault("x5", lambda values, rng: values + 0.58),
    "rescaled": Fault("x3", lambda values, rng: values * 1.47),
    "misjoined": Fault("x3", lambda values, rng: values.mask(_sample_mask(values, rng, 0.15), rng.permutation(values))),
    "seasonal_lost": Fault("x0", lambda values, rng: values.mask(_sample_mask(values, rng, 0.6))),
}
"""Each fault is sized to raise the model's MAE by about a tenth."""


def make_stream(
    seed: int,
    *,
    period_count: int,
    rows_per_period: int,
    feature_count: int,
    frequency: str = "MS",
    fault: Fault | None = None,
    first_faulty_period: int = 0,
    is_seasonal: bool = True,
) -> pd.DataFrame:
    """Generate a table with features, the label `y`, the prediction `p` and `time`, in periods of `frequency`."""
    rng = np.random.default_rng(seed)
    boundaries = pd.date_range(START_DATE, periods=period_count + 1, freq=frequency)
    periods = []
    for index in range(period_count):
        start = boundaries[index]
        duration = boundaries[index + 1] - start
        features = _sample_features(rng, start, rows_per_period, feature_count, is_seasonal)
        labels = _predict_labels(features) + rng.normal(size=rows_per_period)
        if fault and index >= first_faulty_period:
            features[fault.column] = fault.corrupt(features[fault.column], rng)
        offsets = rng.integers(duration.total_seconds(), size=rows_per_period)
        times = start + pd.to_timedelta(offsets, "s")
        periods.append(features.assign(y=labels, p=_predict_labels(features), time=times))
    return pd.concat(periods, ignore_index=True).rename_axis(KEY).reset_index()


def _sample_features(
    rng: Generator, start: pd.Timestamp, row_count: int, feature_count: int, is_seasonal: bool
) -> pd.DataFrame:
    """Sample one period: `x0` and `x1` may be seasonal, `x2` and `plan` vary at random, and the rest are stable."""
    numeric_count = feature_count - 1
    numbers = rng.normal(size=(row_count, numeric_count))
    phase = 2 * np.pi * start.dayofyear / 365
    numbers[:, 4] = 0.7 * numbers[:, 3] + 0.7 * numbers[:, 4]
    if is_seasonal:
        numbers[:, 0] += 1.2 * np.sin(phase)
        numbers[:, 1] += 0.5 * np.cos(phase)
    numbers[:, 2] += rng.normal(0, 0.15)
    numbers[:, FIRST_STABLE_COLUMN:] += rng.normal(0, 0.03, numeric_count - FIRST_STABLE_COLUMN)
    plan_weights = np.exp(rng.normal([1, 0.5, 0], 0.1))
    plans = rng.choice(PLANS, row_count, p=plan_weights / plan_weights.sum())
    return pd.DataFrame(numbers).add_prefix("x").assign(plan=plans)


def _predict_labels(features: pd.DataFrame) -> np.ndarray:
    """Apply the linear model that generates the labels, with nulls imputed as 0."""
    inputs = features[list(MODEL_COEFFICIENTS)].fillna(0)
    return inputs.to_numpy() @ list(MODEL_COEFFICIENTS.values())
