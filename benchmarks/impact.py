"""Score holdout's estimates of a model's test metric, beside NannyML's CBPE and DLE.

error        how far the estimate is from the true test metric, in standard errors of that metric
covered      how often the 95% interval contains the true test metric
false alarms how often `concept` is reported, when only the features shifted
caught       how often it is reported when 2,500 labels follow a changed relation that costs 10% of the metric

With --flights, a model of arrival delays is fitted to January to March of nycflights13 and followed through the year.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dbt_holdout
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.console import make_parser, print_table, resolve_path
from benchmarks.impact_cases import add_concept_drift, read_labelled_pair, write_cases
from benchmarks.pairs import KEY, Pair, PairDirectory
from benchmarks.peers import Peer, add_environments_option
from benchmarks.tables import load_table

CONCEPT_SHIFTS = ("none", "one_column")
"""Concept drift is added to the cases with these shifts."""
CONCEPT_SHARES = {"caught everywhere": 1.0, "caught in a segment": 0.3}
FLIGHT_FEATURES = ["dep_delay", "sched_dep_time", "sched_arr_time", "carrier", "origin", "dest", "distance"]
LAST_TRAIN_MONTH = 3

type EstimatesByCase = dict[str, dict[str, float]]


def estimate_with_nannyml(directory: PairDirectory, environments_directory: Path) -> EstimatesByCase:
    """Return NannyML's estimates, which are cached in `directory` until its cases are written again."""
    answers_path = directory.path / "nannyml.json"
    is_cached = answers_path.exists() and answers_path.stat().st_mtime >= directory.truth_path.stat().st_mtime
    if not is_cached:
        nannyml = Peer("nannyml", environments_directory)
        nannyml.run_script("estimate.py", [directory.path, answers_path], directory.path / "nannyml.log")
    return json.loads(answers_path.read_text())


def compare_sides(train: pd.DataFrame, test: pd.DataFrame) -> dbt_holdout.Result:
    """Compare two sides with the label `y` and the prediction `p`."""
    return dbt_holdout.compare(train, test, key=KEY, target="y", prediction="p")


def has_concept_drift(result: dbt_holdout.Result) -> bool:
    """Return whether `result` reports concept drift."""
    return bool((result.problems["kind"] == "concept").any())


def detect_added_concept_drift(pair: Pair, seed: int) -> dict[str, bool]:
    """Add concept drift to each of `CONCEPT_SHARES` of test, and return whether holdout reports it."""
    detections = {}
    for measure, share in CONCEPT_SHARES.items():
        drifted_test = add_concept_drift(pair, share, np.random.default_rng(seed))
        detections[measure] = has_concept_drift(compare_sides(pair.train, drifted_test))
    return detections


def score_cases(directory: PairDirectory, nannyml_estimates: EstimatesByCase) -> Iterator[dict[str, Any]]:
    """Yield the scores of each case and metric in `directory`."""
    for index, (case, truth) in enumerate(directory.read_truth().items()):
        pair = read_labelled_pair(directory, case)
        # The expected value never reads test's labels, so one comparison with labels serves for all measures.
        result = compare_sides(pair.train, pair.test)
        concept_scores = {"false alarms": has_concept_drift(result)}
        if truth["shift"] in CONCEPT_SHIFTS:
            concept_scores |= detect_added_concept_drift(pair, seed=index)

        impact = result.impact.set_index("metric")
        for metric, (true_value, standard_error) in truth["metrics"].items():
            row = impact.loc[metric]
            estimates = {
                "holdout": row["expected_value"],
                "NannyML": nannyml_estimates[case][metric] if nannyml_estimates else np.nan,
                "train value": row["train_value"],
            }
            scores = {tool: abs(estimate - true_value) / standard_error for tool, estimate in estimates.items()}
            scores["covered"] = row["expected_low"] <= true_value <= row["expected_high"]
            scores["half width"] = (row["expected_high"] - row["expected_low"]) / 2 / standard_error
            # Count the concept scores once for each case.
            if row["decides_harm"]:
                scores |= concept_scores
            yield {"metric": metric, "shift": truth["shift"], **scores}


def print_scores(rows: pd.DataFrame) -> None:
    """Print the mean scores by shift and by metric."""
    scores = rows.drop(columns=["metric", "shift"]).astype(float)
    for column in ("shift", "metric"):
        table = scores.groupby(rows[column], sort=False).mean()
        table.loc["all"] = scores.mean()
        table.insert(2, "ratio", table["holdout"] / table["NannyML"])
        print_table(f"Error, coverage and concept by {column}", table, digits=3)


def make_flight_pairs() -> dict[str, Pair]:
    """Return a pair for each month after train. Train's predictions are out of fold."""
    flights = load_table("nycflights13/flights").dropna(subset="arr_delay")
    rows = flights[FLIGHT_FEATURES].assign(**{KEY: flights.index}, y=flights["arr_delay"], p=np.nan)
    features = rows[FLIGHT_FEATURES].astype(dict.fromkeys(["carrier", "origin", "dest"], "category"))
    is_train = flights["month"] <= LAST_TRAIN_MONTH
    train_labels = rows.loc[is_train, "y"]
    model = HistGradientBoostingRegressor(random_state=0)
    folds = KFold(5, shuffle=True, random_state=0)
    rows.loc[is_train, "p"] = cross_val_predict(model, features[is_train], train_labels, cv=folds)
    rows.loc[~is_train, "p"] = model.fit(features[is_train], train_labels).predict(features[~is_train])
    train = rows[is_train]
    return {f"{month:02}": Pair(train, test) for month, test in rows[~is_train].groupby(flights["month"])}


def benchmark_flights(directory: PairDirectory, environments_directory: Path) -> None:
    """Print each month's estimated and actual MAE of arrival delays."""
    pairs = make_flight_pairs()
    directory.path.mkdir(parents=True, exist_ok=True)
    for month, pair in pairs.items():
        pair.train.to_parquet(directory.get_path(month, "train"))
        pair.test.drop(columns="y").to_parquet(directory.get_path(month, "test"))
    directory.write_truth({})
    nannyml_estimates = estimate_with_nannyml(directory, environments_directory)

    rows = {}
    for month, pair in pairs.items():
        unlabelled = compare_sides(pair.train, pair.test.drop(columns="y"))
        labelled = compare_sides(pair.train, pair.test)
        expected = unlabelled.impact.set_index("metric").loc["mae"]
        actual = labelled.impact.set_index("metric").loc["mae"]
        rows[month] = {
            "drift AUC": unlabelled.auc,
            **expected[["train_value", "expected_value", "expected_low", "expected_high"]],
            "NannyML": nannyml_estimates[month]["mae"],
            "actual_value": actual["actual_value"],
            "harm before labels": unlabelled.harm,
            "harm after": labelled.harm,
            "concept": has_concept_drift(labelled),
        }
    print_table("MAE of arrival delays, in minutes", pd.DataFrame.from_dict(rows, orient="index").rename_axis("month"))


def parse_options() -> argparse.Namespace:
    """Parse the command line."""
    parser = make_parser("impact", __doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--pairs", type=resolve_path, nargs="+", help="score these directories, and write no cases")
    parser.add_argument("--flights", action="store_true", help="follow one model through a year of flights")
    parser.add_argument("--alone", action="store_true", help="score the cases without NannyML, which is slow")
    add_environments_option(parser)
    return parser.parse_args()


def main() -> None:
    """Write the cases, and print the scores of each tool's estimates."""
    options = parse_options()
    if options.flights:
        benchmark_flights(PairDirectory(options.work / "flights"), options.environments)
        return
    if not options.pairs:
        write_cases(PairDirectory(options.work), options.seeds)
    rows: list[dict[str, Any]] = []
    for path in options.pairs or [options.work]:
        directory = PairDirectory(path)
        nannyml_estimates = {} if options.alone else estimate_with_nannyml(directory, options.environments)
        rows.extend(score_cases(directory, nannyml_estimates))
    print_scores(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
