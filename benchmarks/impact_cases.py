"""Cases for `benchmarks.impact`: real tables with a fitted model, a shifted test side, and known test metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import optimize, stats
from sklearn import ensemble, linear_model, metrics

from benchmarks.cases.sampler import CaseSampler
from benchmarks.pairs import KEY, Pair, PairDirectory, Truth
from benchmarks.ranks import CHANCE_AUC, compute_normal_scores
from benchmarks.tables import load_table

FIT_ROW_COUNT = 2000
TRAIN_ROW_COUNT = 5000
TEST_ROW_COUNT = 2500
BOOTSTRAP_COUNT = 60
DECISION_THRESHOLD = 0.5
BINARY_CLASS_COUNT = 2
CONCEPT_LOSS = 0.1
"""The relative loss of the metric that simulated concept drift causes."""
SHIFTS = ["none", "one_column", "two_columns", "segment", "blind_spot"]

type Metric = Callable[[np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class Task:
    """Name a table, the pandas expression for its target, and the columns that would leak the target."""

    table: str
    target: str
    leaking_columns: list[str]


TASKS = [
    Task("modeldata/hotel_rates", "avg_price_per_room", ["avg_price_per_room", "arrival_date"]),
    Task("Ecdat/HI", "whrswk", ["whrswk"]),
    Task("Ecdat/DoctorContacts", "mdu", ["mdu"]),
    Task("Ecdat/HI", "whi == 'yes'", ["whi"]),
    Task("Ecdat/DoctorContacts", "mdu > 1", ["mdu"]),
    Task("AER/CPSSW8", "earnings > 20", ["earnings"]),
]


def write_cases(directory: PairDirectory, seeds: list[int]) -> None:
    """Write a case for each seed, task, model and shift. Test's labels go into a separate file."""
    directory.path.mkdir(parents=True, exist_ok=True)
    truth_by_case: dict[str, Truth] = {}
    for seed, task_index in product(seeds, range(len(TASKS))):
        truth_by_case |= _write_task(directory, task_index, seed)
    directory.write_truth(truth_by_case)


def read_labelled_pair(directory: PairDirectory, case: str) -> Pair:
    """Read both sides of `case`, with test's labels."""
    train = pd.read_parquet(directory.get_path(case, "train"))
    test = pd.read_parquet(directory.get_path(case, "test"))
    test_labels = pd.read_parquet(directory.get_path(case, "labels"))
    return Pair(train, test.merge(test_labels, on=KEY))


def add_concept_drift(pair: Pair, share: float, rng: Generator) -> pd.DataFrame:
    """Return test with its labels offset or flipped in the top `share` of one column, to lose `CONCEPT_LOSS`."""
    labels = pair.test["y"].to_numpy()
    predictions = pair.test["p"].to_numpy()
    is_binary = pair.train["y"].nunique() == BINARY_CLASS_COUNT
    [name] = CaseSampler(pair.train.drop(columns=[KEY, "y", "p"]), rng).choose_numeric_columns(1)
    normal_scores = compute_normal_scores(pair.test[name])
    is_affected = normal_scores >= np.quantile(normal_scores, 1 - share)
    uniform = rng.random(len(labels))

    def change_labels(strength: float) -> np.ndarray:
        """Flip the affected labels with probability `strength`, or offset them by up to ten standard deviations."""
        if is_binary:
            return np.where(is_affected & (uniform < strength), 1 - labels, labels)
        return labels + np.where(is_affected, strength * 10 * labels.std(), 0)

    def compute_excess_loss(strength: float) -> float:
        """Compute the relative loss at `strength`, minus `CONCEPT_LOSS`."""
        metric = metrics.roc_auc_score if is_binary else metrics.mean_absolute_error
        change = metric(change_labels(strength), predictions) - metric(labels, predictions)
        train_value = metric(pair.train["y"], pair.train["p"])
        loss = -change / (train_value - CHANCE_AUC) if is_binary else change / train_value
        return loss - CONCEPT_LOSS

    strength = optimize.brentq(compute_excess_loss, 0, 1, xtol=1e-4)
    return pair.test.assign(y=change_labels(strength))


def _write_task(directory: PairDirectory, task_index: int, seed: int) -> dict[str, Truth]:
    """Write one task's cases, and return their ground truth."""
    task = TASKS[task_index]
    table = load_table(task.table)
    labels = table.eval(task.target).to_numpy()
    features = table.drop(columns=task.leaking_columns)
    rng = np.random.default_rng([seed, task_index])
    boundaries = [FIT_ROW_COUNT, FIT_ROW_COUNT + TRAIN_ROW_COUNT]
    fit_indices, train_indices, candidates = np.split(rng.permutation(len(table)), boundaries)
    predictions_by_model = _fit_and_predict(features, labels, fit_indices)
    disagreement = np.abs(predictions_by_model["linear"] - predictions_by_model["forest"])
    numeric_labels = labels.astype(int) if labels.dtype == bool else labels

    truth_by_case = {}
    for (model, predictions), shift in product(predictions_by_model.items(), SHIFTS):
        case = f"task{task_index}_{model}_{shift}_{seed}"
        log_odds = _compute_selection_log_odds(shift, CaseSampler(features, rng), disagreement)
        odds = np.exp(log_odds)[candidates]
        test_indices = rng.choice(candidates, TEST_ROW_COUNT, replace=False, p=odds / odds.sum())
        rows = features.assign(**{KEY: np.arange(len(labels))}, y=numeric_labels, p=predictions)
        test = rows.iloc[test_indices]
        rows.iloc[train_indices].to_parquet(directory.get_path(case, "train"), index=False)
        test.drop(columns="y").to_parquet(directory.get_path(case, "test"), index=False)
        test[[KEY, "y"]].to_parquet(directory.get_path(case, "labels"), index=False)
        test_metrics = _bootstrap_metrics(labels[test_indices], predictions[test_indices], rng)
        truth_by_case[case] = {"shift": shift, "metrics": test_metrics}
    return truth_by_case


def _fit_and_predict(features: pd.DataFrame, labels: np.ndarray, fit_indices: np.ndarray) -> dict[str, np.ndarray]:
    """Fit a linear model and a random forest on `fit_indices`, and return their predictions for every row."""
    encoded = pd.get_dummies(features, dtype=float)
    standardized = (encoded - encoded.mean()) / encoded.std()
    matrix = standardized.fillna(0).to_numpy()
    is_binary = labels.dtype == bool
    forest_type = ensemble.RandomForestClassifier if is_binary else ensemble.RandomForestRegressor
    models = {
        "linear": linear_model.LogisticRegression(max_iter=300) if is_binary else linear_model.Ridge(),
        "forest": forest_type(n_estimators=50, min_samples_leaf=3, max_features=0.3, random_state=0),
    }
    predictions = {}
    for name, model in models.items():
        model.fit(matrix[fit_indices], labels[fit_indices])
        predictions[name] = model.predict_proba(matrix)[:, 1] if is_binary else model.predict(matrix)
    return predictions


def _compute_selection_log_odds(shift: str, sampler: CaseSampler, disagreement: np.ndarray) -> np.ndarray:
    """Compute each row's log odds of being sampled for test. `blind_spot` favours rows where the models disagree."""
    scores = []
    for name in sampler.choose_numeric_columns(2):
        direction = sampler.rng.choice([-1, 1])
        scores.append(direction * sampler.compute_normal_scores(name).clip(-2.5, 2.5))
    first, second = scores
    log_odds_by_shift = {
        "none": np.zeros(len(first)),
        "one_column": 1.2 * first,
        "two_columns": 0.9 * (first + second),
        "segment": np.where(first > 0.5, 3.0, 0) + np.where(second > 0, 1.0, 0),
        "blind_spot": 5 * stats.rankdata(disagreement) / len(first),
    }
    return log_odds_by_shift[shift]


def _compute_accuracy(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Compute the accuracy of `probabilities` at `DECISION_THRESHOLD`."""
    return np.mean((probabilities >= DECISION_THRESHOLD) == labels)


def _bootstrap_metrics(labels: np.ndarray, predictions: np.ndarray, rng: Generator) -> dict[str, list[float]]:
    """Compute each of the task's metrics, as a list of its value and its bootstrap standard error."""
    metric_by_name: dict[str, Metric]
    if labels.dtype == bool:
        metric_by_name = {"roc_auc": metrics.roc_auc_score, "accuracy": _compute_accuracy}
    else:
        metric_by_name = {"mae": metrics.mean_absolute_error, "rmse": metrics.root_mean_squared_error}
    resamples = rng.choice(len(labels), (BOOTSTRAP_COUNT, len(labels)))
    results = {}
    for name, metric in metric_by_name.items():
        resampled_values = [metric(labels[indices], predictions[indices]) for indices in resamples]
        results[name] = [float(metric(labels, predictions)), float(np.std(resampled_values))]
    return results
