"""Each kind of drift is found nearly in full, and is not when the component that finds it is disabled."""

import numpy as np
import pandas as pd
import pytest
from dbt_holdout.estimators import forward_selection, residual_learners, screening, stacking
from dbt_holdout.estimators.forward_selection import ForwardSelection
from dbt_holdout.estimators.gam import SparseGAMClassifier
from patterns import draw_pattern
from sklearn.metrics import roc_auc_score

HELD_OUT_ROW_COUNT = 3_000


def return_no_candidates(*_):
    return []


@pytest.mark.parametrize(
    ("name", "row_count", "min_signal_share", "disabling_patch"),
    [
        ("stripes", 1_000, 0.7, (ForwardSelection, "screen", return_no_candidates)),
        ("fine stripes", 4_000, 0.85, (ForwardSelection, "_refine_surface", lambda self, model, index: model)),
        ("parity", 1_000, 0.85, (screening, "MAX_TRIPLE_FEATURES", 2)),
        ("pocket", 1_000, 0.93, (forward_selection, "fit_boxes", return_no_candidates)),
        ("faint shifts", 1_000, 0.75, (forward_selection, "make_ridge_designs", return_no_candidates)),
        ("rules", 5_000, 0.965, (stacking, "MIN_GAM_GAIN", np.inf)),
        ("shell", 6_000, 0.88, (residual_learners, "MIN_NETWORK_FEATURES", np.inf)),
    ],
)
def test_a_pattern_is_found_only_with_its_component(name, row_count, min_signal_share, disabling_patch, monkeypatch):
    sample = draw_pattern(name, row_count + HELD_OUT_ROW_COUNT)
    rows = pd.concat([sample.train, sample.test], ignore_index=True)
    x = rows.drop(columns="id").to_numpy()
    y = rows.index >= len(sample.train)
    is_fitted = np.r_[: len(sample.train), : len(sample.test)] < row_count

    def measure_signal_share():
        classifier = stacking.StackedGAMClassifier().fit(x[is_fitted], y[is_fitted])
        auc = roc_auc_score(y[~is_fitted], classifier.decision_function(x[~is_fitted]))
        return (auc - 0.5) / (sample.best_auc - 0.5)

    assert min_signal_share < measure_signal_share() < 1.1
    monkeypatch.setattr(*disabling_patch)
    assert measure_signal_share() < min_signal_share


@pytest.mark.parametrize(("first", "second"), [(0, 1), (77, 201), (200, 201)])
def test_a_pair_with_no_marginal_or_correlation_change_is_found_at_any_index(first, second):
    random = np.random.default_rng(0)
    x = random.standard_normal((1_200, 202))
    y = np.arange(len(x)) % 2 == 1
    x[y, second] = np.abs(x[y, first]) * random.choice([-1, 1], y.sum())
    assert SparseGAMClassifier().fit(x, y).used_features_.tolist() == [first, second]


def test_the_screen_of_triples_keeps_the_features_with_most_evidence(monkeypatch):
    monkeypatch.setattr(screening, "MAX_TRIPLE_FEATURES", 4)
    random = np.random.default_rng(0)
    x = random.standard_normal((4_000, 30))
    log_odds = 1.5 * np.sign(x[:, 27:].prod(axis=1)) + 0.2 * x[:, 27:].sum(axis=1)
    y = random.logistic(size=len(x)) < log_odds
    terms = SparseGAMClassifier().fit(x, y).terms_
    assert [27, 28, 29] in [sorted(term.features) for term in terms]
