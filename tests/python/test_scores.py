from functools import cache

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare
from pairs import assert_same_tables, make_rows
from sklearn.metrics import auc, roc_auc_score

SIZES = {"whole": (6000, 3000, None), "sampled": (20000, 10000, 4000)}


def make_shifted_rows(row_count, seed, start, shift=0.7):
    return make_rows(row_count, seed, start).eval(f"x = x + {shift}")


@cache
def compute_scores(name):
    train_rows, test_rows, limit = SIZES[name]
    train = make_rows(train_rows, 0)
    result = compare(train, make_shifted_rows(test_rows, 1, train_rows), key="id", max_fit_rows=limit)
    return result, result.scores.query("side == 'train'").assign(x=train.x)


def test_planted_test_like_rows_rank_first():
    train = make_rows(2000, 4)
    planted_rows = list(range(100, 2000, 100))
    train.loc[planted_rows, "x"] = 6 + train.x / 2
    top = compare(train, make_rows(1000, 5, 2000).eval("x = 6 + x / 2"), key="id").scores.nsmallest(19, "likeness_rank")
    assert len(set(top.row) & set(planted_rows)) >= 18


@pytest.mark.parametrize("settings", [{"key": "id", "max_fit_rows": 700}, {"key": ["plan", "id"]}, {"exclude": "id"}])
def test_the_order_of_rows_and_the_order_and_names_of_columns_change_nothing(settings):
    train, test = (
        pd.concat([side, side[:50].eval("id = -id - 1")])
        for side in (make_rows(1200, 0), make_shifted_rows(800, 1, 1200))
    )
    first = compare(train, test, **settings)
    assert_same_tables(first, compare(train[::-1], test.sample(frac=1, random_state=0), **settings))
    renamed = compare(*(side.iloc[:, ::-1].rename(columns={"x": "zz", "z": "a"}) for side in (train, test)), **settings)
    assert sorted(renamed.scores.test_likeness) == sorted(first.scores.test_likeness)


@pytest.mark.parametrize("name", SIZES)
def test_the_aucs_are_those_of_the_scores(name):
    result = compute_scores(name)[0]
    scores, summary = result.scores, result.summary.iloc[0]
    assert scores.row_key.nunique() == len(scores) == summary.train_rows + summary.test_rows
    for fold in result.folds.itertuples():
        fold_scores = scores[scores.fold == fold.fold]
        assert len(fold_scores) == fold.train_rows + fold.test_rows
        assert fold.auc == pytest.approx(roc_auc_score(fold_scores.side == "test", fold_scores.test_likeness), abs=1e-4)
        curve = result.roc[result.roc.fold == fold.fold]
        assert auc(curve.false_positive_rate, curve.true_positive_rate) == pytest.approx(fold.auc, abs=1e-3)
    assert summary.auc == pytest.approx(result.folds.auc.mean())
    assert summary.auc_low < 0.69 < summary.auc_high  # A shift of 0.7 standard deviations allows 0.69.


@pytest.mark.parametrize("name", SIZES)
def test_likeness_is_the_true_probability(name):
    train = compute_scores(name)[1]
    assert np.abs(train.test_likeness - 1 / (1 + np.exp(0.245 - 0.7 * train.x))).mean() < 0.02


@pytest.mark.parametrize("name", SIZES)
def test_weights_make_train_match_test(name):
    result, train = compute_scores(name)
    assert train.weight.mean() == pytest.approx(1)
    assert np.average(train.x, weights=train.weight) == pytest.approx(0.7, abs=0.08)
    effective_row_count = train.weight.sum() ** 2 / (train.weight**2).sum()
    assert result.summary.effective_train_rows[0] == pytest.approx(effective_row_count, abs=1)


@pytest.mark.parametrize("name", SIZES)
def test_the_validation_set_is_shifted_towards_test_and_leaves_most_test_like_rows_to_train_on(name):
    train = compute_scores(name)[1]
    assert train.is_validation.mean() == pytest.approx(0.2, abs=0.002)
    assert train.x[train.is_validation].mean() > 0.45
    assert train.nsmallest(len(train) // 20, "likeness_rank").is_validation.mean() < 0.47


def test_score_rows_sample_scores_only_the_sample_and_still_counts_every_row():
    result = compare(
        make_rows(3000, 0), make_shifted_rows(2000, 1, 3000), key="id", max_fit_rows=500, score_rows="sample"
    )
    assert (len(result.scores), result.summary.train_rows[0], result.verdict) == (1000, 3000, "drifted")
