"""Estimate test metrics with NannyML's CBPE or DLE at their defaults: estimate.py DIRECTORY ANSWERS.json.

This runs in NannyML's environment. CASE.train.parquet has the label `y`, and both sides have the prediction `p`.
"""

import json
import sys
from pathlib import Path

import nannyml
import pandas as pd

DECISION_THRESHOLD = 0.5
BINARY_CLASS_COUNT = 2


def add_decision(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the predicted class as the column `decision`."""
    return rows.assign(decision=(rows["p"] >= DECISION_THRESHOLD).astype(int))


def estimate_metrics(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """Estimate two metrics on all of `test` as one chunk: by CBPE for a binary label, and otherwise by DLE."""
    if train["y"].nunique() == BINARY_CLASS_COUNT:
        metrics = ["roc_auc", "accuracy"]
        train = add_decision(train)
        test = add_decision(test)
        estimator = nannyml.CBPE(
            metrics,
            y_pred_proba="p",
            y_pred="decision",
            y_true="y",
            problem_type="classification_binary",
            chunk_number=1,
        )
    else:
        metrics = ["mae", "rmse"]
        features = list(test.columns.drop(["row_key", "p"]))
        estimator = nannyml.DLE(features, y_pred="p", y_true="y", metrics=metrics, chunk_number=1)
    result = estimator.fit(train).estimate(test)
    chunk = result.filter(period="analysis").to_df().iloc[0]
    return {metric: float(chunk[metric, "value"]) for metric in metrics}


def main() -> None:
    """Write the estimates for every case in the directory."""
    directory, answers_path = map(Path, sys.argv[1:])
    estimates = {}
    for train_path in sorted(directory.glob("*.train.parquet")):
        case = train_path.name.removesuffix(".train.parquet")
        test_path = directory / f"{case}.test.parquet"
        estimates[case] = estimate_metrics(pd.read_parquet(train_path), pd.read_parquet(test_path))
    answers_path.write_text(json.dumps(estimates))


if __name__ == "__main__":
    main()
