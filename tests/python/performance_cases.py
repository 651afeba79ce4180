"""Synthetic tables with a target and a prediction, and helpers that assess them with an encoder fitted on train."""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
from datasets import make_dataset
from dbt_holdout.checks.concept import check_concept
from dbt_holdout.checks.coverage import check_coverage
from dbt_holdout.checks.labels import check_labels
from dbt_holdout.checks.prediction import check_prediction
from dbt_holdout.checks.stuck_value import check_stuck_values
from dbt_holdout.performance.assessment import assess_performance
from dbt_holdout.performance.reference import PerformanceReference, fit_performance_reference
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix
from scipy.special import expit
from sklearn import metrics

TASKS = ["regression", "binary", "multiclass"]
CHECKS = [check_prediction, check_stuck_values, check_concept, check_coverage, check_labels]
MAX_LOSS = 0.1


@dataclass(frozen=True)
class FittedTrain:
    table: pd.DataFrame
    encoder: Encoder
    reference: PerformanceReference | None


def make_table(task, row_count=1000, seed=1, signal=0.0, unused=0.0):
    """Make rows in which `p` is the best prediction of `y`. `signal` and `unused` are the means of those features.

    In regression, the noise grows with `signal`. Neither `unused` nor `region` affects `y`.
    """
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal([signal, 0, unused], 1, (row_count, 3)), columns=["signal", "other", "unused"])
    table["region"] = rng.choice(["north", "south", "east", "west"], row_count)
    mean = 2 * table["signal"] + table["other"]
    noise = rng.normal(size=row_count)
    if task == "regression":
        return table.assign(p=mean, y=mean + noise * np.exp(0.4 * table["signal"]))
    if task == "binary":
        return table.assign(p=expit(mean), y=(rng.random(row_count) < expit(mean)).astype(float))
    classes = np.array(["low", "middle", "high"])
    return table.assign(p=classes[np.digitize(mean, [-1, 1])], y=classes[np.digitize(mean + noise, [-1, 1])])


def make_train_table(task):
    return make_table(task, 2000, seed=0)


def make_labelled_dataset(train, test, **options):
    return make_dataset(train, test, target="y", prediction="p" if "p" in train else None, **options)


def encode_bins(encoder, dataset):
    return FeatureMatrix(encoder.compute_bins(dataset.features), ())


def fit_train(train, metric=None, **options):
    dataset = make_labelled_dataset(train, train[:0], **options)
    encoder = Encoder.fit(dataset)
    reference = fit_performance_reference(dataset, encoder, encode_bins(encoder, dataset), metric)
    return FittedTrain(train, encoder, reference)


@cache
def fit_default_train(task, has_prediction=True):
    train = make_train_table(task)
    return fit_train(train if has_prediction else train.drop(columns="p"))


def assess_dataset(fitted, dataset, log_odds, failing_features=()):
    matrix = encode_bins(fitted.encoder, dataset)
    return assess_performance(
        fitted.reference, dataset, matrix, log_odds, max_loss=MAX_LOSS, failing_features=failing_features
    )


def assess_table(fitted, test, has_labels=False, failing_features=(), shift=0.0, **options):
    """Assess `test`, with other folds than in the fit. `shift` is that of `signal`, and gives the true weights."""
    columns = fitted.table.columns if has_labels else fitted.table.columns.drop("y")
    dataset = make_labelled_dataset(fitted.table, test[columns], seed=7, **options)
    log_odds = shift * np.nan_to_num(dataset.features["signal"].values)
    return assess_dataset(fitted, dataset, log_odds, failing_features)


def run_checks(assessment):
    evidence = SimpleNamespace(performance=assessment, baseline=None, settings=SimpleNamespace(max_loss=MAX_LOSS))
    return [finding for check in CHECKS for finding in check(evidence)]


def list_codes(assessment):
    return [finding.code for finding in run_checks(assessment)]


def get_finding(assessment, code):
    [finding] = [finding for finding in run_checks(assessment) if finding.code == code]
    return finding


def get_impact(assessment, metric):
    [row] = [row for row in assessment.rows if row.metric == metric]
    return row


def get_actual_values(assessment):
    return {row.metric: row.actual_value for row in assessment.rows}


def score_with_sklearn(task, table):
    """Return scikit-learn's value of each metric, with the default one first."""
    y = table["y"]
    p = table["p"]
    if task == "regression":
        return {"mae": metrics.mean_absolute_error(y, p), "rmse": metrics.root_mean_squared_error(y, p)}
    if task == "multiclass":
        return {"accuracy": metrics.accuracy_score(y, p), "f1": metrics.f1_score(y, p, average="macro")}
    return {
        "roc_auc": metrics.roc_auc_score(y, p),
        "log_loss": metrics.log_loss(y, p),
        "accuracy": metrics.accuracy_score(y, p >= 0.5),
        "f1": metrics.f1_score(y, p >= 0.5),
    }
