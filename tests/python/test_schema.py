"""A column that test lacks fails, unless it may be the undeclared label."""

import numpy as np
import pandas as pd
import pytest
from pipeline_runs import get_finding


def make_sides():
    random = np.random.default_rng(0)
    return [pd.DataFrame(random.normal(size=(200, 3)), columns=["usage", "age", "income"]) for _ in range(2)]


def test_single_missing_column_is_an_assumed_label_that_requires_a_decision():
    train, test = make_sides()
    finding = get_finding("assumed_label", train, test.drop(columns="income"), folds=2)
    assert finding.feature == "income"
    assert finding.requires_decision
    assert not finding.is_failure


def test_renamed_column_fails():
    train, test = make_sides()
    finding = get_finding("missing_column", train, test.rename(columns={"income": "salary"}), folds=2)
    assert finding.is_failure
    assert finding.values["test_only_columns"] == ["salary"]


@pytest.mark.parametrize("settings", [{"time": "day"}, {"target": "age"}])
def test_missing_column_fails_if_it_cannot_be_the_label(settings):
    train, test = make_sides()
    if "time" in settings:
        train["day"] = pd.date_range("2024-01-01", "2024-01-31", periods=200).normalize()
        test["day"] = pd.date_range("2024-02-01", "2024-02-29", periods=200).normalize()
    assert get_finding("missing_column", train, test.drop(columns="income"), folds=2, **settings).is_failure
