"""The sentences on the model's performance."""

from dataclasses import asdict

import numpy as np
import pytest
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.harm import HarmReason, HarmReasonCode
from dbt_holdout.output.messages.harm import describe_ablation_loss, describe_harm_reason
from dbt_holdout.output.messages.performance import WORDINGS, describe_stuck_value
from dbt_holdout.performance.ablation import AblationLoss
from performance_cases import assess_table, fit_default_train, fit_train, get_finding, make_table

METRIC_VALUES = {"metric": "mae", "uses_prediction": True, "train_value": 15.04, "test_value": 1234.5}
HARM_REASONS = {
    "actual_change": (
        METRIC_VALUES | {"is_adjusted": True, "is_uncertain": False},
        "MAE went from 15 to 1,234, going by the labels so far",
    ),
    "expected_change": (
        METRIC_VALUES | {"uses_prediction": False, "is_uncertain": True},
        "a stand-in model's MAE is expected to go from 15 to 1,234, on too few rows to be sure",
    ),
    "new_classes": ({"share": 0.3}, "30% of test's labels are of a class that train lacks, and are misclassified"),
    "leak": ({}, "a leak flatters the metric"),
    "target_not_modelled": ({}, "the target cannot be modelled"),
    "too_few_train_labels": ({}, "train has too few labelled rows"),
    "no_usable_predictions": ({}, "test has no usable predictions"),
    "unusable_predictions": (
        {"prediction": "p", "share": 0.2, "has_nulls": True, "has_invalid_values": True, "expected_format": "number"},
        "`p` is null or far outside the target's range in 20% of test",
    ),
    "faulty_predictions": ({}, "test's predictions cannot be trusted"),
    "in_sample_predictions": ({}, "train's predictions seem to have been made in sample"),
    "no_skill": ({"metric": "roc_auc", "uses_prediction": True}, "ROC AUC is no better than chance on train"),
    "single_class": ({"metric": "roc_auc"}, "test's labels lack one of train's two classes, which gives no ROC AUC"),
    "recoded_classes": ({}, "test's labels have no class in common with train's"),
    "uncovered_rows": ({"share": 0.4}, "train has next to no rows like 40% of test"),
    "faulty_features": (
        {"features": ["a", "b", "c"]},
        "the model may depend on `a`, `b` and 1 more, which may be broken",
    ),
}


def render_finding(finding):
    wording = WORDINGS[finding.code]
    return f"{wording.describe(finding)} {wording.advise(finding)}"


@pytest.mark.parametrize("code", HarmReasonCode)
def test_harm_reason(code):
    values, expected = HARM_REASONS[code]
    assert describe_harm_reason(HarmReason(code, values)) == expected


@pytest.mark.parametrize(("uses_prediction", "determiner"), [(False, "the"), (True, "a stand-in model's")])
def test_ablation_loss(uses_prediction, determiner):
    values = asdict(AblationLoss("mae", 15.0, 35.0, uses_prediction))
    assert describe_ablation_loss(values) == f"would take {determiner} MAE from 15 to 35"


@pytest.mark.parametrize(("value", "text"), [(0, "0"), (np.nan, "null")])
def test_stuck_value(value, text):
    test = make_table("regression")
    test.loc[test["region"] == "west", "signal"] = value
    finding = get_finding(assess_table(fit_default_train("regression", has_prediction=False), test), "stuck_value")
    predicate = f"is {text} in 0% of train and 100% of test"
    assert render_finding(finding) == (
        f"Where `region` is 'west', `signal` {predicate}. Fix `signal` where `region` is 'west'."
    )
    assert describe_stuck_value(finding.change) == f"{predicate} where `region` is 'west'"


@pytest.mark.parametrize(
    ("changed_values", "action"),
    [
        ({}, "Retrain on recent rows with labels of `y`, above all where `plan` is 'pro'."),
        ({"is_within_max_loss": True}, "Do nothing yet: the loss in MAE is within max_loss."),
        ({"faulty_feature": "x"}, "Fix `x`, which explains most of this."),
        ({"is_improvement": True}, "Check that no feature gives `y` away in test. If none does, do nothing."),
    ],
)
def test_concept_drift(changed_values, action):
    values = {
        "metric": "mae",
        "actual_value": 1.77,
        "expected_value": 1.26,
        "segment": [{"feature": "plan", "kind": "text", "levels": ["pro"]}],
        "labelled_share": 0.2,
        "is_improvement": False,
        "is_within_max_loss": False,
        "faulty_feature": None,
    }
    assert render_finding(Finding(FindingCode.CONCEPT_DRIFT, Severity.NOTE, "y", values | changed_values)) == (
        "`y` depends on the features differently in test, chiefly where `plan` is 'pro' (20% of labelled rows): "
        f"MAE is 1.77, and 1.26 was expected. {action}"
    )


def test_uncovered_rows():
    assert render_finding(Finding(FindingCode.UNCOVERED_ROWS, Severity.NOTE, "x", {"share": 0.34})) == (
        "Train has next to no rows like 34% of test, chiefly in `x`. "
        "If test's values of `x` are right, collect labelled rows like them and retrain."
    )


def test_nonrandom_labels():
    test = make_table("regression")
    test["y"] = test["y"].where(test["region"] == "west")
    finding = get_finding(assess_table(fit_default_train("regression"), test, has_labels=True), "nonrandom_labels")
    assert render_finding(finding) == (
        "The labelled test rows are not a random sample: `y` is known for 100% of the rows where `region` is 'west', "
        "and for 0% of the rest. "
        "Wait for more labels of `y`, or label a random sample, before relying on the actual value."
    )


@pytest.mark.parametrize(
    ("task", "predictions", "defect", "action"),
    [
        (
            "binary",
            np.resize([0, 50, 100], 300),
            "runs from 0 to 100, which no probability does",
            "Make `p` a prediction of `y`: one of its classes, or a probability from 0 to 1.",
        ),
        ("multiclass", 0.5, "does not hold the classes of `y`", "Make `p` a prediction of `y`: one of its classes."),
        ("regression", "high", "is not a number", "Make `p` a prediction of `y`: a number in its units."),
        (
            "regression",
            np.nan,
            "is null in all or nearly all labelled train rows",
            "Fill `p` in train with out-of-sample predictions.",
        ),
    ],
)
def test_unusable_train_prediction(task, predictions, defect, action):
    train = make_table(task, 300).assign(p=predictions)
    finding = get_finding(assess_table(fit_train(train), train), "unusable_train_prediction")
    assert render_finding(finding) == f"`p` {defect}, so a stand-in model answers. {action}"


def test_prediction_on_another_scale():
    train = make_table("regression", 300).assign(y=np.resize([1.5, 2, 4], 300), p=np.resize([150, 200, 400], 300))
    finding = get_finding(assess_table(fit_train(train), train), "unusable_train_prediction")
    assert render_finding(finding).startswith("`p` runs from 150 to 400, while `y` runs from 1.5 to 4, so")


def test_reversed_prediction():
    train = make_table("binary", 300)
    train["p"] = 1 - train["p"]
    assert render_finding(get_finding(assess_table(fit_train(train), train), "reversed_prediction")) == (
        "`p` is higher where `y` is 0, so it is read as the probability of that. "
        "Check that `p` is not meant to be the probability of 1."
    )


def test_unusable_test_prediction():
    test = make_table("binary")
    test["p"] = test["p"].mask(test.index % 5 == 0, 2)
    finding = get_finding(assess_table(fit_default_train("binary"), test), "unusable_test_prediction")
    assert render_finding(finding) == "`p` is outside 0 to 1 in 20% of test. Fix how `p` is made for test."


def test_in_sample_prediction():
    finding = Finding(FindingCode.IN_SAMPLE_PREDICTION, Severity.NOTE, "p", {"target": "y", "symptom": "fits_noise"})
    assert render_finding(finding) == (
        "`p` follows the noise in `y` on train, and is far smoother on test: it seems to have been made in sample, or "
        "by folds that separate related rows. Fill `p` in train with cross-validated predictions. "
        "If the rows have dates or groups, cut the folds by those."
    )
