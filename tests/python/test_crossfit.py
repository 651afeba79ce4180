"""Cross-fitting has no leakage, its interval is calibrated, and importance and ablation name the changed columns."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from datasets import make_dataset
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.partition import Partition
from dbt_holdout.core.tables import Verdict
from dbt_holdout.inspection.ablation import classify_auc, run_ablation
from dbt_holdout.inspection.importance import compute_importances, find_interacting_pairs
from dbt_holdout.inspection.permutation import compute_permutation_losses
from dbt_holdout.inspection.solo import compute_solo_aucs
from dbt_holdout.model_selection.auc import Auc
from dbt_holdout.model_selection.crossfit import cross_fit, predict_held_out
from dbt_holdout.model_selection.custom_estimator import validate_estimator
from dbt_holdout.model_selection.out_of_fold import fit_per_fold, predict_out_of_fold
from dbt_holdout.preprocessing.encoder import Encoder
from scipy.stats import norm
from sklearn.base import BaseEstimator
from sklearn.ensemble import IsolationForest, RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

pytestmark = pytest.mark.filterwarnings("error")

MAX_AUC = 0.55


@dataclass(frozen=True)
class Experiment:
    """A dataset and the options of `cross_fit`, with each result computed on demand."""

    dataset: Dataset
    estimator: BaseEstimator | None = None
    quick: bool = False

    @cached_property
    def arguments(self):
        encoder = Encoder.fit(self.dataset)
        return encoder, encoder.transform(self.dataset.features), self.dataset.partition

    @cached_property
    def fit(self):
        return cross_fit(*self.arguments, estimator=self.estimator, quick=self.quick)

    @cached_property
    def solo_aucs(self):
        return compute_solo_aucs(*self.arguments)

    @cached_property
    def importance(self):
        return compute_importances(self.fit.classifier.models, *self.arguments, self.solo_aucs)

    @cached_property
    def interacting_pairs(self):
        return find_interacting_pairs(self.fit, *self.arguments)

    @cached_property
    def ablation(self):
        return run_ablation(*self.arguments, self.importance, self.solo_aucs, MAX_AUC, self.estimator)


def measure_quick_auc(train, test):
    return Experiment(make_dataset(train, test), quick=True).fit.auc


def make_normal_frame(rng, row_count, column_count):
    return pd.DataFrame(rng.standard_normal((row_count, column_count))).add_prefix("x")


def make_mixed_frame(rng, row_count, shift=0.0):
    """Draw columns of several types. `shift` changes the mean of `price` and the shares of 300 shops."""
    shop_weights = np.exp(shift * np.random.default_rng(5).standard_normal(300))
    return make_normal_frame(rng, row_count, 3).assign(
        price=rng.normal(shift, size=row_count),
        rating=np.where(rng.random(row_count) < 0.3, np.nan, rng.integers(1, 6, row_count)),
        plan=rng.choice(["free", "basic", "pro"], row_count),
        shop=rng.choice(300, row_count, p=shop_weights / shop_weights.sum()).astype(str),
    )


def randomize_sides(partition, rng):
    """Assign each CV group to a random side."""
    is_test_group = rng.random(len(partition)) < 0.4
    return replace(partition, is_test=is_test_group[partition.group])


@pytest.fixture(scope="module")
def drifted():
    rng = np.random.default_rng(0)
    train = make_mixed_frame(rng, 1_500)
    test = make_mixed_frame(rng, 1_000, shift=1.0)
    return Experiment(make_dataset(train, test))


@pytest.mark.parametrize("group_size", [1, 5])
def test_identical_distributions_do_not_exceed_max_auc_and_mostly_tie(group_size):
    rng = np.random.default_rng(1)
    entities = make_mixed_frame(rng, 300).assign(entity=range(300))
    frame = entities.loc[entities.index.repeat(group_size)].assign(x0=rng.random(300 * group_size))
    boundary = 150 * group_size
    dataset = make_dataset(frame[:boundary], frame[boundary:], group="entity")
    encoder, matrix, partition = Experiment(dataset).arguments
    aucs = [cross_fit(encoder, matrix, randomize_sides(partition, rng)).auc for _ in range(20)]
    assert not any(auc.exceeds(MAX_AUC) for auc in aucs)
    assert sum(auc.value == 0.5 for auc in aucs) >= 14


def test_interval_covers_the_auc_of_a_known_shift():
    rng = np.random.default_rng(2)
    true_auc = norm.cdf(0.7 / np.sqrt(2))
    aucs = []
    for _ in range(30):
        train = make_normal_frame(rng, 300, 1)
        test = make_normal_frame(rng, 200, 1) + 0.7
        aucs.append(measure_quick_auc(train, test))
    assert all(auc.high - auc.low < 0.16 for auc in aucs)
    assert sum(auc.low < true_auc < auc.high for auc in aucs) >= 28


@pytest.mark.parametrize(
    ("value", "low", "high", "expected"),
    [
        (0.60, 0.51, 0.69, Verdict.DRIFTED),
        (0.60, 0.50, 0.70, Verdict.INCONCLUSIVE),
        (0.55, 0.53, 0.57, Verdict.INCONCLUSIVE),
        (0.53, 0.51, 0.55, Verdict.SAME),
    ],
)
def test_auc_is_classified_by_its_value_and_interval(value, low, high, expected):
    auc = Auc(value, low, high, p_value=0.5, folds=[])
    assert classify_auc(auc, MAX_AUC) is expected


@pytest.mark.parametrize("fold_count", [2, 5])
def test_fold_model_does_not_depend_on_the_sides_of_its_held_out_rows(drifted, fold_count):
    encoder, matrix, original = drifted.arguments
    partition = Partition(original.is_test, original.fold % fold_count, original.group, fold_count)
    is_held_out = partition.fold == 1
    flipped_partition = replace(partition, is_test=partition.is_test ^ is_held_out)
    models = cross_fit(encoder, matrix, partition).classifier.models
    flipped_models = cross_fit(encoder, matrix, flipped_partition).classifier.models
    score = predict_held_out(models, matrix, partition.fold)
    flipped_score = predict_held_out(flipped_models, matrix, partition.fold)
    assert models[1].used_encodings
    assert np.array_equal(score[is_held_out], flipped_score[is_held_out])
    assert not np.array_equal(score[~is_held_out], flipped_score[~is_held_out])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_row_is_predicted_by_the_model_without_its_fold(n_jobs):
    fold = np.array([0, 1, 2, 0, 1, 2])
    response = np.array([[1, 10], [2, 20], [3, 30]] * 2)
    means = fit_per_fold(lambda held_out_fold: response[fold != held_out_fold].mean(axis=0), range(3), n_jobs)
    predictions = predict_out_of_fold(means, fold, lambda mean, rows: np.tile(mean, (len(rows), 1)), (2,))
    assert predictions.tolist() == [[2.5, 25], [2, 20], [1.5, 15]] * 2


def test_scores_are_calibrated_for_sides_of_equal_weight(drifted):
    is_test = drifted.dataset.partition.is_test
    odds = np.exp(drifted.fit.log_odds)
    probability = odds / (1 + odds)
    train_mean = probability[~is_test].mean()
    test_mean = probability[is_test].mean()
    assert (train_mean + test_mean) / 2 == pytest.approx(0.5, abs=0.01)
    assert test_mean - train_mean > 0.25


def test_pickled_classifier_reproduces_held_out_scores_in_any_batch(drifted):
    dataset = drifted.dataset
    classifier = pickle.loads(pickle.dumps(drifted.fit.classifier))
    assert {"price", "shop"} <= set(classifier.columns) < set(dataset.features)
    for rows in (np.arange(len(dataset.partition)), np.arange(7, 40), np.array([3]), np.arange(0)):
        columns = {name: dataset.features[name].take(rows) for name in classifier.columns}
        log_odds = classifier.predict_log_odds(columns, dataset.partition.fold[rows])
        assert np.array_equal(log_odds, drifted.fit.log_odds[rows])


def test_result_does_not_depend_on_n_jobs(drifted):
    assert np.array_equal(cross_fit(*drifted.arguments, n_jobs=2).log_odds, drifted.fit.log_odds)


def test_result_does_not_depend_on_column_names_or_order():
    rng = np.random.default_rng(3)
    frames = [make_mixed_frame(rng, 600), make_mixed_frame(rng, 400, shift=1.0)]
    new_names = {name: f"z{-index}" for index, name in enumerate(frames[0])}
    renamed_frames = [frame.iloc[:, ::-1].rename(columns=new_names) for frame in frames]
    original = Experiment(make_dataset(*frames))
    renamed = Experiment(make_dataset(*renamed_frames))
    assert np.array_equal(renamed.fit.log_odds, original.fit.log_odds)
    assert list(renamed.importance.values()) == list(original.importance.values())


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), RandomForestClassifier(15, min_samples_leaf=5), SVC()], ids=str
)
def test_any_scikit_learn_classifier_can_replace_the_default(estimator):
    rng = np.random.default_rng(4)
    train = make_mixed_frame(rng, 300)
    test = make_mixed_frame(rng, 200).eval("price = price + 1.5")
    dataset = make_dataset(train, test)
    experiment = Experiment(dataset, estimator)
    fit = experiment.fit
    assert 0.75 < fit.auc.value < 0.9
    assert max(experiment.importance, key=experiment.importance.get) == "price"
    assert experiment.ablation[0].auc < 0.58
    assert np.array_equal(fit.log_odds, cross_fit(*experiment.arguments, estimator=estimator).log_odds)
    assert np.array_equal(fit.log_odds, fit.classifier.predict_log_odds(dataset.features, dataset.partition.fold))
    assert not hasattr(estimator, "classes_")


class UntypedClassifier(BaseEstimator):
    """A classifier that does not inherit from ClassifierMixin."""

    def fit(self, X, y):
        self.coefficients_ = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        return self

    def decision_function(self, X):
        return X @ self.coefficients_


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        SVC(),
        UntypedClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"max_iter": [50]}, cv=2),
        VotingClassifier([("linear", LogisticRegression())], voting="soft"),
        StackingClassifier([("linear", LogisticRegression())], cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_valid_estimator_is_accepted_and_detects_a_shift(estimator):
    validate_estimator(estimator)
    rng = np.random.default_rng(13)
    dataset = make_dataset(make_normal_frame(rng, 100, 1), make_normal_frame(rng, 100, 1) + 3)
    assert Experiment(dataset, estimator).fit.auc.value > 0.9


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (LinearRegression(), "classifier, got the regressor LinearRegression"),
        (make_pipeline(StandardScaler(), LinearRegression()), "classifier, got the regressor Pipeline"),
        (GridSearchCV(LinearRegression(), {}), "classifier, got the regressor GridSearchCV"),
        (IsolationForest(), "classifier, got the outlier detector IsolationForest"),
        (GaussianMixture(), "classifier, got the density estimator GaussianMixture"),
        (LogisticRegression, "classifier, got the class LogisticRegression"),
        ("forest", "classifier, got a value of type str"),
        (VotingClassifier([("linear", LogisticRegression())]), "decision_function, got VotingClassifier"),
        (StandardScaler(), "decision_function, got StandardScaler"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_estimator_raises_an_error_that_names_it(estimator, expected):
    with pytest.raises(ComparisonError, match=f"^estimator must .*{expected}"):
        validate_estimator(estimator)


@pytest.mark.parametrize(("train_size", "test_size"), [(1, 1), (3, 40), (5, 5), (6, 200), (10, 10)])
@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=str)
def test_tiny_sides_give_finite_results(train_size, test_size, estimator):
    rng = np.random.default_rng(5)
    train = make_mixed_frame(rng, train_size)
    test = make_mixed_frame(rng, test_size, shift=9)
    experiment = Experiment(make_dataset(train, test), estimator)
    assert np.isfinite(experiment.fit.log_odds).all()
    assert np.isfinite(list(experiment.solo_aucs.values())).all()
    assert np.isfinite([step.auc for step in experiment.ablation]).all()
    assert all(set(pair) <= set(train) for pair in experiment.interacting_pairs)


def test_small_shift_in_every_dimension_of_an_embedding_is_detected():
    rng = np.random.default_rng(6)
    train = pd.DataFrame({"vector": list(rng.normal(0, size=(1_000, 768)))})
    test = pd.DataFrame({"vector": list(rng.normal(0.05, size=(1_000, 768)))})
    assert measure_quick_auc(train, test).value > 0.72


def test_values_too_rare_to_learn_are_detected_by_their_frequency():
    rng = np.random.default_rng(7)
    labels = np.array([rng.bytes(4).hex() for _ in range(50_000)])
    train_codes, test_codes = rng.integers(400, size=(2, 2_000))
    test_codes[:600] = rng.integers(400, len(labels), 600)
    train = pd.DataFrame({"product": labels[train_codes]})
    test = pd.DataFrame({"product": labels[test_codes]})
    assert measure_quick_auc(train, test).value > 0.62


def test_change_in_word_frequencies_is_detected():
    rng = np.random.default_rng(8)
    words = np.array(["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(300)])

    def make_reviews(odd_word_log_weight):
        weights = np.exp(odd_word_log_weight * (np.arange(300) % 2))
        sentences = rng.choice(words, (1_000, 12), p=weights / weights.sum())
        return pd.DataFrame({"review": map(" ".join, sentences)})

    assert measure_quick_auc(make_reviews(0), make_reviews(0.7)).value > 0.7


def test_interaction_without_marginal_shift_is_detected_among_hundreds_of_columns():
    rng = np.random.default_rng(12)
    train = make_normal_frame(rng, 400, 202)
    test = make_normal_frame(rng, 400, 202)
    test["x201"] = test.x200.abs() * rng.choice([-1, 1], len(test))
    assert measure_quick_auc(train, test).value > 0.75


@pytest.mark.parametrize("max_batch_cells", [1, 1_000])
def test_permutation_loss_increases_only_for_used_features(monkeypatch, max_batch_cells):
    monkeypatch.setattr("dbt_holdout.inspection.permutation.MAX_BATCH_CELLS", max_batch_cells)
    features = np.array([[0, 5], [1, 6], [3, 7]])
    baseline_loss, loss_increases = compute_permutation_losses(
        predict=lambda rows: rows[:, 0],
        compute_loss=lambda prediction: (prediction - features[:, 0]) ** 2 + 1,
        features=features,
        feature_sets=[[0], [1], [0, 1]],
        row_order=np.array([1, 2, 0]),
    )
    assert baseline_loss.tolist() == [1, 1, 1]
    assert loss_increases.tolist() == [[1, 4, 9], [0, 0, 0], [1, 4, 9]]


@pytest.mark.parametrize("is_correlated", [True, False])
def test_least_shifted_column_ranks_below_eight_correlated_columns(is_correlated):
    rng = np.random.default_rng(9)

    def make_side(shift):
        frame = 0.4 * make_normal_frame(rng, 2_000, 9).add(2.3 * rng.standard_normal(2_000), axis=0)
        if not is_correlated:
            frame["x8"] = rng.standard_normal(2_000)
        return frame + np.append(np.full(8, shift), shift / 2)

    importance = Experiment(make_dataset(make_side(0), make_side(0.6))).importance
    assert min(importance, key=importance.get) == "x8"


def test_changed_correlation_is_attributed_to_both_columns_and_has_no_solo_auc():
    rng = np.random.default_rng(10)
    train = make_normal_frame(rng, 1_500, 6)
    test = make_normal_frame(rng, 1_500, 6).eval("x4 = .6 * x1 + .8 * x4")
    experiment = Experiment(make_dataset(train, test))
    assert {name for name, decrease in experiment.importance.items() if decrease > 0.02} == {"x1", "x4"}
    assert [set(pair) for pair in experiment.interacting_pairs] == [{"x1", "x4"}]
    assert max(experiment.solo_aucs.values()) < 0.54


def test_independently_shifted_columns_do_not_interact_and_are_dropped_in_order(drifted):
    assert drifted.interacting_pairs == []
    assert drifted.solo_aucs["price"] == pytest.approx(0.76, abs=0.02)
    assert drifted.solo_aucs["shop"] > 0.68
    assert [(step.step, step.dropped_feature, step.verdict) for step in drifted.ablation] == [
        (1, "price", Verdict.DRIFTED),
        (2, "shop", Verdict.SAME),
    ]


def test_ablation_finds_a_shift_that_a_stronger_one_masks():
    rng = np.random.default_rng(11)
    train = make_normal_frame(rng, 1_000, 4)
    test = make_normal_frame(rng, 1_000, 4) + np.array([50, 0, 0.6, 0])
    experiment = Experiment(make_dataset(train, test))
    assert experiment.fit.auc.value > 0.99
    assert [step.dropped_feature for step in experiment.ablation] == ["x0", "x2"]
