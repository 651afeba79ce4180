"""Classification metrics and harm when classes are rare, new in test, or stored as categorical numbers."""

from dataclasses import replace

import numpy as np
import pytest
from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.performance.task import infer_task
from performance_cases import (
    assess_table,
    fit_default_train,
    fit_train,
    get_actual_values,
    get_impact,
    list_codes,
    make_table,
    make_train_table,
    score_with_sklearn,
)
from sklearn import metrics


def make_multiclass_table(class_count, row_count, seed):
    table = make_table("regression", row_count, seed)
    edges = np.linspace(-3, 3, class_count + 1)[1:-1]
    classes = np.array([f"class {index}" for index in range(class_count)])
    return table.assign(p=classes[np.digitize(table["p"], edges)], y=classes[np.digitize(table["y"], edges)])


def convert_to_text_classes(table):
    return table.assign(y=np.where(table["y"], "left", "stayed"), p=np.where(table["p"] > 0.5, "left", "stayed"))


def replace_labels(table, new_classes, step=3):
    """Give every `step`-th row one of `new_classes`, in turn."""
    return table.assign(y=table["y"].mask(table.index % step == 0, np.resize(np.repeat(new_classes, step), len(table))))


@pytest.mark.parametrize("has_prediction", [True, False])
@pytest.mark.parametrize(("class_count", "test_row_count"), [(3, 1000), (3, 8000), (6, 8000)])
def test_expected_macro_f1_without_drift_matches_the_actual(class_count, test_row_count, has_prediction):
    train = make_multiclass_table(class_count, 3000, seed=0)
    fitted = fit_train(train if has_prediction else train.drop(columns="p"), "f1")
    test = make_multiclass_table(class_count, test_row_count, seed=1)
    unlabelled = assess_table(fitted, test)
    labelled = assess_table(fitted, test, has_labels=True)
    row = get_impact(labelled, "f1")
    assert row.expected_value == pytest.approx(row.actual_value, abs=0.03)
    assert row.expected_value == pytest.approx(row.train_value, abs=0.03)
    assert unlabelled.harm == labelled.harm == "harmless"
    assert list_codes(labelled) == []


@pytest.mark.parametrize("rare_class_side", ["train", "test"])
def test_class_of_one_row_does_not_make_macro_f1_harmful(rare_class_side):
    tables = {"train": make_train_table("multiclass"), "test": make_table("multiclass", 3000)}
    tables[rare_class_side].loc[0, "y"] = "rare"
    assessment = assess_table(fit_train(tables["train"], "f1"), tables["test"], has_labels=True)
    assert get_actual_values(assessment) == pytest.approx(score_with_sklearn("multiclass", tables["test"]))
    assert assessment.harm != "harmful"
    assert "concept_drift" not in list_codes(assessment)


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "log_loss", "f1"])
@pytest.mark.parametrize("new_classes", [[2.0], [-1.0, 7.0]])
def test_new_class_is_scored_against_a_binary_probability(metric, new_classes):
    test = replace_labels(make_table("binary"), new_classes)
    assessment = assess_table(fit_train(make_train_table("binary"), metric), test, has_labels=True)
    classes = sorted([0.0, 1.0, *new_classes])
    probabilities = np.zeros((len(test), len(classes)))
    probabilities[:, classes.index(0)] = 1 - test["p"]
    probabilities[:, classes.index(1)] = test["p"]
    predicted_classes = (test["p"] >= 0.5).astype(float)
    expected = {
        "roc_auc": metrics.roc_auc_score(test["y"] == 1, test["p"]),
        "accuracy": metrics.accuracy_score(test["y"], predicted_classes),
        "log_loss": metrics.log_loss(test["y"], probabilities, labels=classes),
        "f1": metrics.f1_score(test["y"], predicted_classes, labels=[1], average="macro"),
    }
    assert get_actual_values(assessment) == pytest.approx(expected)
    assert assessment.rows[0].labelled_rows == len(test)
    assert assessment.harm == "harmful"
    assert assessment.reason.code == "actual_change"


@pytest.mark.parametrize("is_new_class_predicted", [False, True])
def test_new_class_is_scored_against_a_binary_class_prediction(is_new_class_predicted):
    train = convert_to_text_classes(make_table("binary", 2000, seed=0, signal=-0.1))
    test = replace_labels(convert_to_text_classes(make_table("binary")), ["paused"])
    if is_new_class_predicted:
        test["p"] = test["p"].mask(test["y"] == "paused", "paused")
    positive_class = train["y"].value_counts().idxmin()
    assessment = assess_table(fit_train(train, "accuracy"), test, has_labels=True)
    expected = {
        "roc_auc": metrics.roc_auc_score(test["y"] == positive_class, test["p"] == positive_class),
        "accuracy": metrics.accuracy_score(test["y"], test["p"]),
        "f1": metrics.f1_score(test["y"], test["p"], labels=[positive_class], average="macro"),
    }
    assert get_actual_values(assessment) == pytest.approx(expected)
    assert assessment.harm == ("harmless" if is_new_class_predicted else "harmful")


@pytest.mark.parametrize("is_new_class_predicted", [False, True])
@pytest.mark.parametrize("new_classes", [["a"], ["a", "b", "c"]])
def test_each_new_class_counts_in_multiclass_metrics(new_classes, is_new_class_predicted):
    test = replace_labels(make_table("multiclass"), new_classes)
    if is_new_class_predicted:
        test["p"] = test["p"].mask(test.index % 30 == 0, "a")
    assessment = assess_table(fit_default_train("multiclass"), test, has_labels=True)
    assert get_actual_values(assessment) == pytest.approx(score_with_sklearn("multiclass", test))
    assert assessment.harm == "harmful"


@pytest.mark.parametrize(("task", "new_class"), [("binary", 2.0), ("multiclass", "new")])
def test_new_class_is_an_error_of_the_stand_in(task, new_class):
    fitted = fit_default_train(task, has_prediction=False)
    test = make_table(task, 3000)
    original = assess_table(fitted, test, has_labels=True)
    changed = assess_table(fitted, replace_labels(test, [new_class]), has_labels=True)
    accuracy = get_impact(original, "accuracy").actual_value
    assert get_impact(changed, "accuracy").actual_value == pytest.approx(2 / 3 * accuracy, abs=0.02)
    assert [row.train_value for row in changed.rows] == pytest.approx([row.train_value for row in original.rows])
    assert [row.expected_value for row in changed.rows] == pytest.approx([row.expected_value for row in original.rows])
    assert changed.harm == "harmful"


@pytest.mark.parametrize("metric", ["roc_auc", "f1"])
@pytest.mark.parametrize(("step", "harm", "reason"), [(2, "harmful", "new_classes"), (20, "harmless", "actual_change")])
def test_new_class_among_the_negatives_is_harmful_above_max_loss(metric, step, harm, reason):
    original = make_table("binary", 2000)
    test = original.assign(y=original["y"].mask((original["y"] == 0) & (original.index % step == 0), 2.0))
    assessment = assess_table(fit_train(make_train_table("binary"), metric), test, has_labels=True)
    assert get_impact(assessment, metric).actual_value == pytest.approx(score_with_sklearn("binary", original)[metric])
    assert assessment.harm == harm
    assert assessment.reason.code == reason


def test_new_class_that_replaces_the_positive_one_is_harmful():
    test = make_table("binary")
    assessment = assess_table(fit_default_train("binary"), test.assign(y=2 * test["y"]), has_labels=True)
    assert get_impact(assessment, "roc_auc").actual_value is None
    assert assessment.harm == "harmful"
    assert assessment.reason.values["share"] == pytest.approx(test["y"].mean())


@pytest.mark.parametrize(("task", "recode"), [("binary", lambda y: y + 10), ("multiclass", lambda y: y.str.upper())])
def test_harm_is_unknown_if_the_target_is_recoded(task, recode):
    test = make_table(task)
    assessment = assess_table(fit_default_train(task), test.assign(y=recode(test["y"])), has_labels=True)
    assert assessment.harm == "unknown"
    assert assessment.reason.code == "recoded_classes"
    assert list_codes(assessment) == []


@pytest.mark.parametrize("classes", [np.arange(15.0), np.array([0.5, 1.5, 2.5])], ids=["integers", "fractions"])
@pytest.mark.parametrize("has_prediction", [False, True])
def test_numbers_of_a_categorical_type_are_classes(classes, has_prediction):
    target = Column("y", ColumnKind.NUMBER, np.tile(classes, 20))
    categorical_target = replace(target, is_categorical=True)
    prediction = replace(target, name="p") if has_prediction else None
    assert infer_task(target, prediction, None).metrics[0].name == "mae"
    assert infer_task(categorical_target, prediction, None).metrics[0].name == "accuracy"
    assert infer_task(categorical_target, prediction, "mae").is_regression
