"""Measure how well each kind of validation set predicts a model's error on a shifted test set.

Each table gives six shifted test sets: rows sampled towards either end of each of three columns. The figure is
|estimated MAE - test MAE| / test MAE, where the test MAE is that of a gradient-boosted model fitted on all of train.
The cost of a validation set is the relative increase in test MAE of the model that was fitted without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import dbt_holdout
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.cases.sampler import CaseSampler
from benchmarks.console import make_parser, print_table
from benchmarks.pairs import Pair
from benchmarks.tables import load_table

TRAIN_ROW_COUNT = 12_000
TEST_ROW_COUNT = 4000


@dataclass(frozen=True)
class ShiftTask:
    """Name a table, its target, and the columns to shift."""

    table: str
    target: str
    shifted_columns: list[str]


@dataclass(frozen=True)
class ModelErrors:
    """Hold a model's absolute error on each held-out train row, and its MAE on test."""

    held_out_errors: np.ndarray
    test_mae: float


TASKS = {
    "diamonds": ShiftTask("ggplot2/diamonds", "price", ["carat", "x", "table"]),
    "movies": ShiftTask("ggplot2movies/movies", "rating", ["votes", "length", "year"]),
    "wages": ShiftTask("stevedata/gss_wages", "realrinc", ["prestg10", "age", "year"]),
    "rodents": ShiftTask("ratdat/complete", "weight", ["hindfoot_length", "year", "plot_id"]),
}


def make_pairs(name: str, strength: float, seed: int) -> Iterator[Pair]:
    """Yield a pair for each shifted column of the task `name`, in each direction."""
    task = TASKS[name]
    table = load_table(task.table).dropna(subset=task.target)
    for index, (column, direction) in enumerate(product(task.shifted_columns, (1, -1))):
        rng = np.random.default_rng([*name.encode(), index, seed])
        sampler = CaseSampler(table, rng, TRAIN_ROW_COUNT, TEST_ROW_COUNT)
        log_ratio = direction * strength * sampler.compute_normal_scores(column)
        train_indices, test_indices = sampler.sample_indices(log_ratio)
        yield Pair(table.iloc[train_indices], table.iloc[test_indices])


def evaluate_model(pair: Pair, target: str, is_held_out: np.ndarray) -> ModelErrors:
    """Fit a model on the train rows that are not held out, and measure its errors."""
    features = pd.concat([pair.train, pair.test], ignore_index=True)
    labels = features.pop(target).to_numpy()
    for name in features.select_dtypes(exclude="number"):
        features[name] = features[name].astype("category").cat.codes
    fit_indices = np.flatnonzero(~is_held_out)
    model = HistGradientBoostingRegressor(random_state=0).fit(features.iloc[fit_indices], labels[fit_indices])
    errors = np.abs(model.predict(features) - labels)
    train_errors, test_errors = np.split(errors, [len(pair.train)])
    return ModelErrors(train_errors[is_held_out], test_errors.mean())


def score_validation_sets(pair: Pair, target: str) -> dict[str, float]:
    """Compute the relative error of each estimate of the test MAE, and the cost of each validation set."""
    scores = dbt_holdout.compare(pair.train, pair.test, exclude=target).scores.query("side == 'train'")
    test_mae = evaluate_model(pair, target, np.zeros(len(pair.train), bool)).test_mae

    folds = scores["fold"].to_numpy()
    errors_by_fold = {fold: evaluate_model(pair, target, folds == fold) for fold in np.unique(folds)}
    out_of_fold_errors = np.zeros(len(pair.train))
    for fold, errors in errors_by_fold.items():
        out_of_fold_errors[folds == fold] = errors.held_out_errors

    errors_by_set = {
        "a random set": errors_by_fold[folds.max()],
        "is_validation": evaluate_model(pair, target, scores["is_validation"].to_numpy(bool)),
    }
    estimates = {name: errors.held_out_errors.mean() for name, errors in errors_by_set.items()}
    estimates["weighted cross-validation"] = np.average(out_of_fold_errors, weights=scores["weight"])
    relative_errors = {name: abs(estimate / test_mae - 1) for name, estimate in estimates.items()}
    costs = {f"cost of {name}": errors.test_mae / test_mae - 1 for name, errors in errors_by_set.items()}
    return relative_errors | costs


def main() -> None:
    """Print the mean errors and costs for each table."""
    parser = make_parser("remedy", __doc__)
    parser.add_argument("--tables", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--strength", type=float, default=1, help="log weight per standard deviation of the column")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rows = []
    for name in options.tables:
        for pair in make_pairs(name, options.strength, options.seed):
            rows.append({"table": name, **score_validation_sets(pair, TASKS[name].target)})
    scores = pd.DataFrame(rows).set_index("table")
    table = scores.groupby("table", sort=False).mean()
    table.loc["all"] = scores.mean()
    print_table("Error of the estimated test MAE, and the cost of holding rows out, in %", 100 * table, digits=1)


if __name__ == "__main__":
    main()
