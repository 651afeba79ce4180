"""Answer comparisons with one peer at its defaults: answer.py PEER JOBS.json ANSWERS.jsonl.

This runs in the peer's environment, which has neither the other peers nor the rest of the benchmarks. That may be
Python 3.11, which has no `lazy import`, so each function imports its library.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Answer = dict[str, Any]
CHANCE_AUC = 0.5
AUC_TOLERANCE = 0.05
"""The article on adversarial validation gives no threshold. This is the one in its author's package, advertion."""
FOLD_COUNT = 5
MAX_ERROR_LENGTH = 300


def convert_dates_to_seconds(rows: pd.DataFrame) -> pd.DataFrame:
    """Replace each date or timestamp column with seconds since the epoch."""
    dates = rows.select_dtypes(["datetime", "datetimetz"])
    seconds = {name: dates[name].dt.as_unit("s").astype("int64") for name in dates}
    return rows.assign(**seconds)


def run_adversarial_validation(classifier: Any, train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Follow the article, with text as categories: concatenate, fit five stratified folds, and score every row."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    rows = convert_dates_to_seconds(pd.concat([train, test], ignore_index=True))
    for name in rows.select_dtypes(exclude=["number", "bool"]):
        rows[name] = rows[name].astype("str").astype("category")
    is_test = np.repeat([0, 1], [len(train), len(test)])
    scores = np.empty(len(rows))
    importances = np.zeros(rows.shape[1])
    fold_aucs = []
    splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    for fit_indices, held_out_indices in splitter.split(rows, is_test):
        classifier.fit(rows.iloc[fit_indices], is_test[fit_indices])
        scores[held_out_indices] = classifier.predict_proba(rows.iloc[held_out_indices])[:, 1]
        fold_aucs.append(roc_auc_score(is_test[held_out_indices], scores[held_out_indices]))
        importances += classifier.feature_importances_
    auc = float(np.mean(fold_aucs))
    return {
        "auc": auc,
        "drifted": abs(auc - CHANCE_AUC) > AUC_TOLERANCE,
        "top_feature": rows.columns[importances.argmax()],
    }


def run_xgboost(train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Run adversarial validation with XGBoost."""
    from xgboost import XGBClassifier

    return run_adversarial_validation(XGBClassifier(tree_method="hist", enable_categorical=True), train, test)


def run_lightgbm(train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Run adversarial validation with LightGBM."""
    from lightgbm import LGBMClassifier

    # The default `n_jobs` counts physical cores only, which could give it half the threads of the other tools.
    return run_adversarial_validation(LGBMClassifier(importance_type="gain", n_jobs=-1, verbose=-1), train, test)


def run_nannyml(train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Run NannyML's domain classifier, with all of `test` as one chunk."""
    from nannyml import DomainClassifierCalculator

    calculator = DomainClassifierCalculator(list(train), chunk_number=1).fit(convert_dates_to_seconds(train))
    result = calculator.calculate(convert_dates_to_seconds(test))
    chunk = result.filter(period="analysis").to_df()["domain_classifier_auroc"].iloc[0]
    return {"auc": float(chunk["value"]), "drifted": bool(chunk["alert"])}


def run_deepchecks(train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Run deepchecks' multivariate drift check."""
    from deepchecks.tabular import Dataset
    from deepchecks.tabular.checks import MultivariateDrift

    reference = Dataset(train)
    check = MultivariateDrift().add_condition_overall_drift_value_less_than()
    result = check.run(reference, Dataset(test, cat_features=reference.cat_features), with_display=False)
    importances = result.value["domain_classifier_feature_importance"]
    return {
        "auc": float(result.value["domain_classifier_auc"]),
        "drifted": not result.passed_conditions(),
        "top_feature": max(importances, key=importances.get, default=None),
    }


def run_evidently(train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Compute the verdict of Evidently's DataDriftPreset, without that preset's plot of every column."""
    from evidently import Report
    from evidently.metrics import DriftedColumnsCount

    metric = DriftedColumnsCount()
    snapshot = Report([metric]).run(current_data=test, reference_data=train)
    drifted_share = snapshot.dict()["metrics"][0]["value"]["share"]
    return {"drifted": bool(drifted_share >= metric.drift_share)}


def run_advertion(train: pd.DataFrame, test: pd.DataFrame) -> Answer:
    """Run advertion's adversarial validation."""
    from advertion import validate

    result = validate(train, test, random_state=0)
    return {
        "auc": float(result["mean_roc_auc"]),
        "drifted": not result["datasets_follow_same_distribution"],
        "top_feature": next(iter(result["adversarial_features"]), None),
    }


RUNNERS = {
    "advertion": run_advertion,
    "deepchecks": run_deepchecks,
    "evidently": run_evidently,
    "lightgbm": run_lightgbm,
    "nannyml": run_nannyml,
    "xgboost": run_xgboost,
}


def answer_job(peer: str, job: dict[str, str]) -> Answer:
    """Run `peer` on the columns that both sides have, apart from the key, the group and the target."""
    start = time.perf_counter()
    train = pd.read_parquet(job["train"])
    test = pd.read_parquet(job["test"])
    role_columns = [job.get(role) for role in ("key", "group", "target")]
    features = [name for name in train if name in test and name not in role_columns]
    # Rebind the names, so that the full tables do not count towards the peer's peak memory.
    train = train[features]
    test = test[features]
    try:
        answer = RUNNERS[peer](train, test)
    except ImportError:
        # A broken environment must stop the benchmark, and not count against the peer.
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        return {"error": message[:MAX_ERROR_LENGTH]}
    return answer | {"seconds": time.perf_counter() - start}


def main() -> None:
    """Append each job's answer to the answers file as soon as it is known."""
    peer, jobs_path, answers_path = sys.argv[1:]
    for job in json.loads(Path(jobs_path).read_text()):
        answer = {"case": job["name"], "digest": job.get("digest"), **answer_job(peer, job)}
        with Path(answers_path).open("a") as file:
            print(json.dumps(answer), file=file)


if __name__ == "__main__":
    main()
