"""The expected and actual metrics, the harm, and the faults and concept drift that explain it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.performance.ablation import estimate_ablation_loss
from dbt_holdout.performance.metrics import ACCURACY, BINARY_F1, LOG_LOSS, MACRO_F1, ROC_AUC, compute_influence
from dbt_holdout.performance.target_leakage import find_target_leakage
from dbt_holdout.preprocessing.encoder import Encoder
from hypothesis import given
from hypothesis import strategies as st
from performance_cases import (
    TASKS,
    assess_dataset,
    assess_table,
    encode_bins,
    fit_default_train,
    fit_train,
    get_actual_values,
    get_finding,
    get_impact,
    list_codes,
    make_labelled_dataset,
    make_table,
    make_train_table,
    run_checks,
    score_with_sklearn,
)
from scipy.special import expit
from sklearn import ensemble


def compute_interval_width(row):
    return row.expected_high - row.expected_low


def list_segment_levels(finding):
    return [(condition["feature"], condition["levels"]) for condition in finding.values["segment"]]


# Metrics and their estimates


@pytest.mark.parametrize("task", TASKS)
def test_train_and_actual_values_equal_sklearn(task):
    test = make_table(task)
    assessment = assess_table(fit_default_train(task), test, has_labels=True)
    train_values = {row.metric: row.train_value for row in assessment.rows}
    expected = score_with_sklearn(task, test)
    assert train_values == pytest.approx(score_with_sklearn(task, make_train_table(task)))
    assert get_actual_values(assessment) == pytest.approx(expected)
    assert [row.metric for row in assessment.rows if row.decides_harm] == [next(iter(expected))]


@given(st.sampled_from([ROC_AUC, ACCURACY, LOG_LOSS, BINARY_F1, MACRO_F1]), st.integers(2, 4), st.integers(0, 1000))
def test_influence_equals_the_finite_difference(metric, class_count, seed):
    rng = np.random.default_rng(seed)
    predictions, outcomes = rng.dirichlet(np.ones(class_count), (2, 80))
    linearization = metric.linearize(predictions, np.arange(80), outcomes)
    step = 1e-7 * rng.normal(size=outcomes.shape)
    step -= step.mean(axis=1, keepdims=True)
    difference = metric.score(predictions, outcomes + step) - linearization.value
    assert difference == pytest.approx(compute_influence(linearization.gradient, step).mean(), rel=1e-3, abs=1e-12)


@pytest.mark.parametrize("task", TASKS)
def test_covariate_shift_is_estimated_and_is_not_concept_drift(task):
    test = make_table(task, 2000, signal=0.9)
    unlabelled = assess_table(fit_default_train(task), test, shift=0.9)
    labelled = assess_table(fit_default_train(task), test, has_labels=True, shift=0.9)
    assert [row.expected_value for row in unlabelled.rows] == [row.expected_value for row in labelled.rows]
    assert all(row.expected_low < row.actual_value < row.expected_high for row in labelled.rows)
    assert any(not row.expected_low < row.train_value < row.expected_high for row in unlabelled.rows)
    assert not run_checks(labelled)
    assert not unlabelled.rows[0].by_labels
    assert labelled.rows[0].by_labels


@pytest.mark.parametrize("task", TASKS)
def test_expected_interval_has_its_nominal_coverage(task):
    rows = []
    for train_seed in range(10):
        fitted = fit_train(make_table(task, 1500, train_seed))
        for test_index in range(20):
            test = make_table(task, 300, seed=100 + 20 * train_seed + test_index)
            rows += assess_table(fitted, test, has_labels=True).rows
    for metric, values in pd.DataFrame(rows).groupby("metric"):
        is_covered = values["actual_value"].between(values["expected_low"], values["expected_high"])
        half_widths = compute_interval_width(values) / 2
        scaled_errors = (values["actual_value"] - values["expected_value"]) / half_widths
        # In 200 trials, a coverage of 95% has a standard error of 1.5%.
        assert is_covered.mean() >= 0.92, metric
        # A calibrated interval gives 1 / 1.96 = 0.51. The bounds correspond to a coverage of 99% and of 91%.
        assert 0.39 < np.sqrt(np.mean(scaled_errors**2)) < 0.59, metric


def test_shift_into_a_region_of_high_error_is_expected_to_be_harmful():
    def degrade_high_signals(table):
        return table.assign(p=expit(2 * table["signal"].where(table["signal"] < 1, -1) + table["other"]))

    fitted = fit_train(degrade_high_signals(make_train_table("binary")), "accuracy")
    test = degrade_high_signals(make_table("binary", signal=1.0))
    assessment = assess_table(fitted, test)
    accuracy = get_impact(assessment, "accuracy")
    assert accuracy.decides_harm
    assert accuracy.expected_value == pytest.approx(score_with_sklearn("binary", test)["accuracy"], abs=0.05)
    assert assessment.harm == "harmful"


def test_cost_goes_to_the_relevant_feature_rather_than_the_most_shifted():
    test = make_table("regression", signal=0.8, unused=6)
    assessment = assess_table(fit_default_train("regression"), test, failing_features=["signal", "unused"], shift=0.8)
    assert assessment.harm == "harmful"
    assert assessment.costs["signal"] == pytest.approx(assessment.loss, rel=0.2)
    assert assessment.costs["unused"] < 0.01
    assert assessment.relevance["unused"] < 0.01
    assert assessment.relevance["signal"] > assessment.relevance["other"] > 0.1


@pytest.mark.parametrize("task", TASKS)
def test_shift_in_an_irrelevant_feature_is_harmless(task):
    fitted = fit_default_train(task, has_prediction=False)
    assessment = assess_table(fitted, make_table(task, unused=6), failing_features=["unused"])
    assert assessment.harm == "harmless"
    assert assessment.rows[0].model == "stand_in"


def test_stand_in_is_scored_out_of_sample_after_folds_are_reassigned():
    fitted = fit_default_train("regression", has_prediction=False)
    rows = fitted.reference.models.rows
    held_out_error = np.abs(rows.labels - rows.stand_in_predictions[:, 0]).mean()
    assert assess_table(fitted, make_table("regression")).rows[0].train_value == pytest.approx(held_out_error)


def test_duplicate_rows_do_not_narrow_the_intervals():
    def compute_widths(copy_count):
        train = pd.concat([make_table("regression", 300, 0).assign(owner=np.arange(300))] * copy_count)
        test = pd.concat([make_table("regression", 300, 1).assign(owner=np.arange(300, 600))] * copy_count)
        row = assess_table(fit_train(train, group="owner"), test, has_labels=True, group="owner").rows[0]
        return np.array([compute_interval_width(row), row.actual_high - row.actual_low])

    assert compute_widths(5) == pytest.approx(compute_widths(1), rel=0.3)


def test_assessment_is_small_and_picklable():
    test = make_table("regression", 3000)
    test.loc[test["region"] == "west", "signal"] = 0
    assessment = assess_table(fit_default_train("regression", has_prediction=False), test, has_labels=True)
    assert assessment.stuck_values
    assert len(pickle.dumps(assessment)) < 4000
    assert pickle.loads(pickle.dumps(assessment)) == assessment


# Concept drift


def compute_detection_rate(task, change_labels, seed_count):
    """Return the share of shifted test tables that get a concept drift finding, with an uninformative drift score."""
    detections = []
    for seed in range(1, seed_count + 1):
        test = make_table(task, 1500, seed, signal=0.5, unused=4)
        assessment = assess_table(fit_default_train(task), test.assign(y=change_labels(test["y"])), has_labels=True)
        detections.append("concept_drift" in list_codes(assessment))
    return np.mean(detections)


@pytest.mark.parametrize("task", TASKS)
def test_concept_drift_is_located_in_its_segment(task):
    test = make_table(task)
    is_north = test["region"] == "north"
    test.loc[is_north, "y"] = test.loc[is_north, "y"].to_numpy()[::-1]
    finding = get_finding(assess_table(fit_default_train(task), test, has_labels=True), "concept_drift")
    assert list_segment_levels(finding)[0] == ("region", ["north"])
    assert finding.severity == "note"
    assert finding.feature == "y"


@pytest.mark.parametrize("task", TASKS)
def test_covariate_shift_is_seldom_reported_as_concept_drift(task):
    assert compute_detection_rate(task, lambda y: y, seed_count=25) <= 0.04


@pytest.mark.parametrize(
    ("task", "change_labels"),
    [
        pytest.param("regression", lambda y: y + 0.5, id="offset"),
        pytest.param("regression", lambda y: y.mask(y.index % 100 == 0, y + 30), id="outliers"),
        pytest.param("binary", lambda y: y.mask(y.index % 20 == 0, 1 - y), id="flipped"),
        pytest.param("multiclass", lambda y: y.mask(y.index % 5 == 0, y.to_numpy()[::-1]), id="shuffled"),
    ],
)
def test_small_concept_drift_is_almost_always_detected(task, change_labels):
    assert compute_detection_rate(task, change_labels, seed_count=10) >= 0.9


def test_sampling_where_the_model_is_biased_is_not_concept_drift():
    def make_biased_table(seed, row_count):
        table = make_table("regression", row_count, seed)
        skewed = np.random.default_rng(seed + 99).lognormal(size=row_count)
        return table.assign(skewed=skewed, y=table["y"] + skewed, p=table["p"] + 1.6)

    fitted = fit_train(make_biased_table(0, 2000))
    for seed in range(1, 6):
        population = make_biased_table(seed, 6000)
        weights = (population["skewed"] - 1.6).abs().rank() ** 2
        rows = np.random.default_rng(seed).choice(6000, 1500, replace=False, p=weights / weights.sum())
        assert "concept_drift" not in list_codes(assess_table(fitted, population.iloc[rows], has_labels=True))


def test_drift_score_that_separates_the_sides_does_not_mask_concept_drift():
    fitted = fit_default_train("binary")
    test = make_table("binary", 1500, unused=10)
    test["y"] = test["y"].mask(test.index % 15 == 0, 1 - test["y"])
    dataset = make_labelled_dataset(fitted.table, test)
    log_odds = np.where(dataset.partition.is_test, 8.0, -8.0)
    assert "concept_drift" in list_codes(assess_dataset(fitted, dataset, log_odds))


def test_uniform_concept_drift_has_no_segment():
    test = make_table("regression")
    test["y"] += 1
    finding = get_finding(assess_table(fit_default_train("regression"), test, has_labels=True), "concept_drift")
    assert finding.values["segment"] == []
    assert finding.values["actual_value"] == pytest.approx(score_with_sklearn("regression", test)["mae"])
    assert not finding.values["is_within_max_loss"]
    assert not finding.values["is_improvement"]


# Labels


def test_labels_on_the_hardest_rows_are_nonrandom_and_harmless():
    test = make_table("regression", 2000)
    test["y"] = test["y"].where(test["signal"] > 0.5)
    assessment = assess_table(fit_default_train("regression"), test, has_labels=True)
    [finding] = run_checks(assessment)
    assert assessment.rows[0].actual_value > 1.3 * assessment.rows[0].train_value
    assert assessment.harm == "harmless"
    assert finding.code == "nonrandom_labels"
    assert finding.size == pytest.approx(test["y"].isna().mean())


def test_loss_on_nonrandom_labels_is_measured_against_their_expectation():
    test = make_table("regression", 2000)
    test["y"] = (test["y"] + 1).where(test["signal"] > 0.5)
    assessment = assess_table(fit_default_train("regression"), test, has_labels=True)
    row = assessment.rows[0]
    assert assessment.harm == "harmful"
    assert assessment.reason.values["is_adjusted"]
    assert row.train_value < assessment.reason.values["test_value"] < row.actual_value


def test_random_sample_of_labels_yields_no_finding():
    test = make_table("regression", 2000)
    test["y"] = test["y"].where(test.index % 3 == 0)
    assert not run_checks(assess_table(fit_default_train("regression"), test, has_labels=True))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("row_count", [1, 7])
def test_harm_is_unknown_for_a_few_test_rows(task, row_count):
    assert assess_table(fit_default_train(task), make_table(task, row_count), has_labels=True).harm == "unknown"


def test_harm_is_unknown_if_labels_have_one_class():
    assessment = assess_table(fit_default_train("binary"), make_table("binary").assign(y=1.0), has_labels=True)
    assert assessment.harm == "unknown"
    assert assessment.reason.code == "single_class"


def test_twenty_labels_suffice_for_a_very_large_loss():
    test = make_table("regression")
    test["y"] = (test["y"] + 10).where(test.index < 20)
    assert assess_table(fit_default_train("regression"), test, has_labels=True).harm == "harmful"


def test_expected_value_never_overrules_complete_labels():
    fitted = fit_default_train("regression")
    test = make_table("regression", 80, signal=1.2)
    assert assess_table(fitted, test, shift=1.2).harm == "harmful"
    errors = test["y"] - test["p"]
    test["y"] = test["p"] + 0.92 * errors / errors.abs().mean()
    assessment = assess_table(fitted, test, has_labels=True, shift=1.2)
    assert assessment.harm == "unknown"
    assert assessment.rows[0].by_labels


# Coverage and faults


def test_harm_is_unknown_outside_the_range_of_train_until_there_are_labels():
    fitted = fit_default_train("regression")
    test = make_table("regression", signal=5)
    covered = assess_table(fitted, make_table("regression"))
    uncovered = assess_table(fitted, test)
    assert covered.harm == "harmless"
    assert uncovered.harm == "unknown"
    assert uncovered.reason.code == "uncovered_rows"
    assert compute_interval_width(uncovered.rows[0]) > 1 > 5 * compute_interval_width(covered.rows[0])
    assert get_finding(uncovered, "uncovered_rows").feature == "signal"
    assert assess_table(fitted, test, has_labels=True).harm == "harmful"


@pytest.mark.parametrize(
    "corrupt_values",
    [
        pytest.param(lambda x: x.mask(x.index % 10 == 0), id="nulls"),
        pytest.param(lambda x: x.mask(x.index % 10 == 0, -999), id="placeholder"),
        pytest.param(lambda x: x.mask(x.index % 10 == 0, 0), id="placeholder_within_range"),
        pytest.param(lambda x: x * 1.7, id="larger_unit"),
        pytest.param(lambda x: x / 1.7, id="smaller_unit"),
    ],
)
def test_harm_is_unknown_only_if_a_corrupted_feature_is_relevant(corrupt_values):
    fitted = fit_default_train("regression", has_prediction=False)
    test = make_table("regression")
    relevant = assess_table(fitted, test.assign(signal=corrupt_values(test["signal"])), failing_features=["signal"])
    irrelevant = assess_table(fitted, test.assign(unused=corrupt_values(test["unused"])), failing_features=["unused"])
    assert relevant.harm == "unknown"
    assert relevant.reason.values == {"features": ["signal"]}
    assert irrelevant.harm == "harmless"


@pytest.mark.parametrize(
    ("codes", "new_code"),
    [
        pytest.param([10, 20, 30, 40], 25, id="number_between_codes"),
        pytest.param([10, 20, 30, 40], 99, id="number_above_codes"),
        pytest.param(list("abcd"), "z", id="few_levels"),
        pytest.param([f"level {index}" for index in range(18)], "z", id="rare_levels"),
        pytest.param([f"level {index}" for index in range(60)], "z", id="many_levels"),
    ],
)
def test_unknown_code_is_a_fault_and_a_change_of_mix_is_not(codes, new_code):
    def make_coded_table(seed, decay):
        table = make_table("regression", 2000, seed).drop(columns="p")
        weights = np.exp(-decay * np.linspace(0, 1, len(codes)))
        indices = np.random.default_rng(seed).choice(len(codes), 2000, p=weights / weights.sum())
        return table.assign(code=np.array(codes)[indices], y=table["y"] + 4 * (indices % 2))

    decay = 7 if len(codes) == 18 else 1
    fitted = fit_train(make_coded_table(0, decay))
    remixed = make_coded_table(1, decay + 1)
    corrupted = make_coded_table(1, decay)
    corrupted["code"] = corrupted["code"].mask(corrupted.index % 12 == 0, new_code)
    assert assess_table(fitted, corrupted, failing_features=["code"]).reason.values == {"features": ["code"]}
    assert assess_table(fitted, remixed, failing_features=["code"]).harm == "harmless"


def test_renaming_of_many_levels_is_a_fault():
    def make_coded_table(seed):
        table = make_table("regression", 2000, seed)
        levels = np.random.default_rng(seed).integers(60, size=2000)
        effects = 4 * (levels % 2)
        return table.assign(code=[f"level {level}" for level in levels], y=table["y"] + effects, p=table["p"] + effects)

    fitted = fit_train(make_coded_table(0))
    test = make_coded_table(1)
    renamed = assess_table(fitted, test.assign(code=test["code"].str.upper()), failing_features=["code"])
    assert renamed.fault_costs["code"] > 0.1
    assert renamed.harm == "unknown"


def test_harm_is_unknown_if_test_lacks_a_feature():
    assessment = assess_table(fit_default_train("regression"), make_table("regression"), failing_features=["missing"])
    assert assessment.harm == "unknown"
    assert assessment.reason.values == {"features": ["missing"]}


@pytest.mark.parametrize(("has_labels", "harm"), [(False, "unknown"), (True, "harmful")])
def test_stuck_value_is_reported_with_its_segment_and_cost(has_labels, harm):
    fitted = fit_default_train("regression", has_prediction=False)
    test = make_table("regression", unused=3)
    test.loc[test["region"] == "west", "signal"] = 0
    assessment = assess_table(fitted, test, has_labels, failing_features=["unused"])
    finding = get_finding(assessment, "stuck_value")
    assert finding.severity == "fail"
    assert finding.feature == "signal"
    assert list_segment_levels(finding) == [("region", ["west"])]
    assert finding.values["value"]["lower"] == finding.values["value"]["upper"] == 0
    assert finding.values["train_share"] == 0
    assert finding.values["test_share"] == 1
    assert finding.change.values == finding.values
    assert 0.15 < finding.cost == max(assessment.costs.values()) < 0.4
    assert assessment.harm == harm


def test_concept_drift_that_a_stuck_value_explains_names_its_feature():
    test = make_table("regression", 2000)
    is_west = test["region"] == "west"
    test.loc[is_west, "signal"] = 0
    test.loc[is_west, "p"] = test["other"]
    assessment = assess_table(fit_default_train("regression"), test, has_labels=True)
    finding = get_finding(assessment, "concept_drift")
    assert finding.values["faulty_feature"] == "signal"
    assert finding.cost < 0.25 * get_finding(assessment, "stuck_value").cost


# Disclosure


def test_level_of_few_groups_is_never_disclosed():
    def add_owners(table, first_owner):
        regions = table["region"].mask(table.index < 250, "Ada Lovelace")
        return table.assign(owner=first_owner + table.index // 50, region=regions)

    fitted = fit_train(add_owners(make_train_table("regression"), 0), group="owner")
    test = add_owners(make_table("regression", 2000), 100)
    test.loc[:249, "signal"] = 0
    test.loc[:249, "y"] = 30
    assert "Ada" not in repr(assess_table(fitted, test, has_labels=True, group="owner"))


def test_segment_threshold_is_no_stored_value():
    test = make_table("regression", 2000)
    test["y"] = test["y"].where(test["signal"] > 0.5)
    finding = get_finding(assess_table(fit_default_train("regression"), test, has_labels=True), "nonrandom_labels")
    [condition] = finding.values["segment"]
    assert condition["lower"] == pytest.approx(0.5, abs=0.15)
    assert condition["lower"] not in test[condition["feature"]].to_numpy()


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_range_of_a_rejected_prediction_is_rounded_outwards(task):
    train = make_table(task, 200)
    train["p"] = (train["p"] * 100_000).round()
    finding = get_finding(assess_table(fit_train(train), train), "unusable_train_prediction")
    ranges = {"p": finding.values["prediction_range"]}
    if task == "regression":
        ranges["y"] = finding.values["target_range"]
    for name, value_range in ranges.items():
        assert value_range["low"] < train[name].min()
        assert value_range["high"] > train[name].max()
        assert value_range["high"] - value_range["low"] < 2 * np.ptp(train[name])


def test_rare_class_of_a_reversed_prediction_is_not_disclosed():
    train = make_table("binary", 300)
    is_rare = train["p"].rank() > 294
    train = train.assign(y=np.where(is_rare, 987_654.0, 5.0), p=1 - train["p"])
    finding = get_finding(assess_table(fit_train(train), train), "reversed_prediction")
    assert finding.values["lower_class"] == 5
    assert finding.values["higher_class"] is None


# The prediction column


@pytest.mark.parametrize(("has_labels", "symptom"), [(False, "fits_noise"), (True, "advantage_only_on_train")])
def test_in_sample_predictions_are_detected(has_labels, symptom):
    train = make_table("regression", 1500, 0)
    test = make_table("regression")
    features = ["signal", "other", "unused"]
    forest = ensemble.RandomForestRegressor(10, random_state=0).fit(train[features], train["y"])
    train["p"] = forest.predict(train[features])
    test["p"] = forest.predict(test[features])
    assessment = assess_table(fit_train(train), test, has_labels)
    assert assessment.harm == "unknown"
    assert list_codes(assessment) == ["in_sample_prediction"]
    assert assessment.in_sample_symptom == symptom


def test_copy_of_the_target_is_an_in_sample_prediction():
    train = make_table("regression", 500, 0)
    assessment = assess_table(fit_train(train.assign(p=train["y"])), make_table("regression"))
    assert assessment.in_sample_symptom == "copies_target"


def test_model_with_additional_features_is_not_in_sample():
    train = make_train_table("regression").drop(columns="other")
    assert not run_checks(assess_table(fit_train(train), make_table("regression"), has_labels=True))


@pytest.mark.parametrize(
    ("task", "corrupt_values", "cause"),
    [
        ("regression", lambda p: p * 100, "wrong_scale"),
        ("regression", lambda p: p * np.inf, "wrong_scale"),
        ("regression", lambda p: p.astype(str), "not_numeric"),
        ("regression", lambda p: np.nan, "null"),
        ("binary", lambda p: p * 100, "not_probability"),
        ("multiclass", lambda p: 0.5, "not_class"),
    ],
)
def test_invalid_train_prediction_is_replaced_by_the_stand_in(task, corrupt_values, cause):
    train = make_table(task, 200)
    train["p"] = corrupt_values(train["p"])
    assessment = assess_table(fit_train(train), train)
    *test_findings, finding = run_checks(assessment)
    is_test_missing = not np.isfinite(train["p"].astype(float)).any()
    assert [other.code for other in test_findings] == ["unusable_test_prediction"] * int(is_test_missing)
    assert not assessment.uses_prediction
    assert finding.code == "unusable_train_prediction"
    assert finding.requires_decision
    assert finding.values["cause"] == cause


@pytest.mark.parametrize(("factor", "has_nulls"), [(100, False), (np.nan, True)])
def test_invalid_test_predictions_make_harm_unknown(factor, has_nulls):
    test = make_table("binary")
    assessment = assess_table(fit_default_train("binary"), test.assign(p=test["p"] * factor))
    [finding] = run_checks(assessment)
    assert assessment.harm == "unknown"
    assert finding.code == "unusable_test_prediction"
    assert finding.values["has_nulls"] is has_nulls
    assert finding.values["has_invalid_values"] is not has_nulls


@pytest.mark.parametrize("classes", [("stay", "go"), ("go", "stay")])
def test_probability_belongs_to_the_text_class_that_it_ranks_higher(classes):
    table = make_table("binary", 300)
    train = table.assign(y=np.where(table["y"], *classes))
    train_value = assess_table(fit_train(train), train).rows[0].train_value
    assert train_value == pytest.approx(score_with_sklearn("binary", table)["roc_auc"])


# The reference


@pytest.mark.parametrize(
    "labels",
    [1.0, [f"note {index}" for index in range(200)], [1.0, 2.0, 3.5] + [np.nan] * 197],
    ids=["constant", "free_text", "three_labels"],
)
def test_target_that_cannot_be_modelled_gives_no_reference(labels):
    assert fit_train(make_table("regression", 200).assign(y=labels)).reference is None


def test_inapplicable_metric_raises_an_error_that_lists_the_applicable_ones():
    with pytest.raises(ComparisonError, match=r"holds 3 classes.*accuracy, f1"):
        fit_train(make_table("multiclass", 200), "roc_auc")


def test_identifiers_are_not_inputs():
    train = make_table("regression", 300).drop(columns="p")
    train["serial"] = train["y"].rank()
    assert fit_train(train, identifiers={"serial": IdentifierKind.SERIAL_NUMBER}).reference.relevance["serial"] == 0


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_wide_table_is_screened_for_relevant_features(task):
    noise = pd.DataFrame(np.random.default_rng(5).normal(size=(500, 60))).add_prefix("noise_")
    relevance = fit_train(make_table(task, 500).drop(columns="p").join(noise)).reference.relevance
    assert max(relevance, key=relevance.get) == "signal"


def test_stand_in_learns_from_the_direction_of_an_embedding():
    def make_embedded_table(seed):
        table = make_table("binary", 1000, seed).drop(columns="p")
        vectors = table["signal"].to_numpy()[:, None] + np.random.default_rng(seed + 50).normal(size=(1000, 16))
        return table.assign(vector=list(vectors), signal=0.0)

    assessment = assess_table(fit_train(make_embedded_table(0)), make_embedded_table(1), has_labels=True)
    assert assessment.relevance["vector"] > 0.5
    assert assessment.rows[0].actual_value > 0.8
    assert assessment.harm == "harmless"


def test_ablation_loss_is_estimated_after_pickling():
    reference = pickle.loads(pickle.dumps(fit_default_train("regression", has_prediction=False).reference))
    loss = estimate_ablation_loss(reference, ["signal", "unused"])
    assert loss.ablated_value > 1.8 * loss.full_value
    assert estimate_ablation_loss(reference, ["unused"]) is None
    assert estimate_ablation_loss(reference, list(reference.relevance)).ablated_value > loss.ablated_value


@pytest.mark.parametrize("task", TASKS)
def test_target_leakage_is_found_only_in_a_feature_that_determines_the_target(task):
    def find_leakage(train):
        dataset = make_labelled_dataset(train, train[:0])
        encoder = Encoder.fit(dataset)
        return find_target_leakage(dataset, encoder, encode_bins(encoder, dataset))

    train = make_train_table(task)
    [leakage] = find_leakage(train.assign(outcome=train["y"]))
    assert leakage.target == "y"
    assert leakage.feature == "outcome"
    assert leakage.explained_share > 0.99
    assert find_leakage(train) == []
