"""Test's predictions fail if they are missing, impossible or inconsistent with train's, and pass an honest shift."""

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare
from performance_cases import (
    TASKS,
    assess_table,
    fit_default_train,
    fit_train,
    get_finding,
    list_codes,
    make_table,
    make_train_table,
    run_checks,
)
from pipeline_runs import run_pipeline
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

FEATURES = ["signal", "other", "unused"]


def shuffle_predictions(test):
    return np.roll(test["p"], 1)


def list_failures(assessment):
    return [finding for finding in run_checks(assessment) if finding.is_failure]


@pytest.mark.parametrize(
    ("task", "corrupt_predictions", "symptom"),
    [
        ("binary", lambda test: 1 - test["p"], "inverted"),
        ("binary", lambda test: test["p"] / 2, "rescaled"),
        ("binary", lambda test: 0.5, "constant"),
        ("binary", lambda test: test["p"].mask(test.index < 120, 1 - test["p"]), "outliers"),
        ("regression", shuffle_predictions, "unrelated"),
        ("regression", lambda test: test["p"] + 1, "shifted"),
        ("regression", lambda test: test["p"] * 100, "rescaled"),
        ("regression", lambda test: test["p"].mask(test["region"] == "west", 0), "constant"),
        ("multiclass", shuffle_predictions, "unrelated"),
        ("multiclass", lambda test: test["p"].replace({"low": "high", "high": "low"}), "inverted"),
        ("multiclass", lambda test: "low", "constant"),
    ],
)
def test_inconsistent_prediction_fails_and_is_not_harmless(task, corrupt_predictions, symptom):
    assessment = assess_table(fit_default_train(task), make_table(task).assign(p=corrupt_predictions))
    finding = get_finding(assessment, "inconsistent_prediction")
    assert finding.is_failure
    assert finding.feature == "p"
    assert finding.values["symptom"] == symptom
    assert assessment.harm != "harmless"


@pytest.mark.parametrize("task", TASKS)
def test_copy_of_the_label_fails(task):
    test = make_table(task)
    assessment = assess_table(fit_default_train(task), test.assign(p=test["y"]), has_labels=True)
    assert list_codes(assessment) == ["prediction_copies_label"]
    assert assessment.harm == "unknown"


@pytest.mark.parametrize(("value", "row_count", "is_failure"), [(np.nan, 5, False), (np.nan, 40, True), (7, 15, True)])
def test_unusable_predictions_fail_if_they_surely_exceed_those_of_train(value, row_count, is_failure):
    test = make_table("binary")
    test["p"] = test["p"].mask(test.index < row_count, value)
    assessment = assess_table(fit_default_train("binary"), test)
    assert get_finding(assessment, "unusable_test_prediction").is_failure is is_failure
    assert assessment.harm == ("unknown" if is_failure else "harmless")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("shift", [1.5, 4, 30])
def test_covariate_shift_and_extrapolation_pass(task, shift):
    assert not list_failures(assess_table(fit_default_train(task), make_table(task, signal=shift)))


@pytest.mark.parametrize(("factor", "is_failure"), [(1, False), (-1, True)])
def test_extrapolation_in_a_weak_feature_passes_unless_the_defect_is_gross(factor, is_failure):
    test = make_table("regression", unused=20)
    test["p"] = factor * (test["p"] + 0.05 * test["unused"])
    assert bool(list_failures(assess_table(fit_default_train("regression"), test))) is is_failure


@pytest.mark.parametrize(("shift", "has_labels"), [(0.4, False), (1.5, True)])
def test_shift_of_a_feature_that_is_not_compared_passes_if_it_is_small_or_labels_confirm_it(shift, has_labels):
    fitted = fit_train(make_train_table("regression").drop(columns="other"))
    test = make_table("regression")
    test[["p", "y"]] += shift
    assert not list_failures(assess_table(fitted, test, has_labels))


@pytest.mark.parametrize("is_in_sample", [False, True])
def test_refitted_forest_passes(is_in_sample):
    train = make_table("binary", 1500, 0)
    test = make_table("binary")
    forest = RandomForestClassifier(10, random_state=0).fit(train[FEATURES], train["y"])
    test["p"] = forest.predict_proba(test[FEATURES])[:, 1]
    train["p"] = forest.predict_proba(train[FEATURES])[:, 1]
    if not is_in_sample:
        train["p"] = cross_val_predict(forest, train[FEATURES], train["y"], cv=2, method="predict_proba")[:, 1]
    findings = run_checks(assess_table(fit_train(train), test, has_labels=True))
    expected = [("in_sample_prediction", True)] if is_in_sample else []
    assert [(finding.code, finding.requires_decision) for finding in findings] == expected


@pytest.mark.parametrize(
    ("factor", "expected_codes"), [(1, []), (-1, ["inconsistent_prediction"]), (np.nan, ["unusable_test_prediction"])]
)
def test_prediction_is_checked_although_the_target_cannot_be_modelled(factor, expected_codes):
    train = make_table("regression", 600, 0).assign(y=1.0)
    test = make_table("regression", 300).drop(columns="y")
    result, _ = run_pipeline(train, test.assign(p=test["p"] * factor), target="y", prediction="p", folds=2)
    assert [finding.code for finding in result.findings if finding.is_failure] == expected_codes


def test_rejected_prediction_is_still_compared_between_the_sides():
    train = make_table("binary", 600, 0)
    test = make_table("binary", 600)
    assessment = assess_table(fit_train(train.assign(p=100 * train["p"])), test)
    assert list_codes(assessment) == ["inconsistent_prediction", "unusable_train_prediction"]
    assert assessment.harm == "unknown"


def test_text_in_place_of_numbers_fails():
    test = make_table("binary", 200).assign(p="timeout")
    result, _ = run_pipeline(make_table("binary", 400, 0), test, target="y", prediction="p", folds=2)
    assert [finding.code for finding in result.findings if finding.is_failure] == ["unusable_test_prediction"]
    assert result.evidence.performance.harm == "unknown"


def test_each_period_is_checked():
    rows = make_table("binary", 1800).assign(day=pd.date_range("2024-01-01", "2024-06-30", periods=1800).normalize())
    rows["p"] = rows["p"].mask(rows["day"].dt.month == 5, 1 - rows["p"])
    is_test = rows["day"] >= "2024-05-01"
    result = compare(rows[~is_test], rows[is_test], target="y", prediction="p", time="day", n_jobs=1, verbose=False)
    assert result.periods["verdict"].eq("drifted").tolist() == [True, False]
