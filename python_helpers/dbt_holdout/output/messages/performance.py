"""The sentences of the findings on concept drift, stuck values, coverage, labels and the prediction column."""

from collections.abc import Mapping
from typing import Any

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.finding import Change, Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_exact_number, format_name, format_percent, format_shares
from dbt_holdout.output.messages.conditions import describe_conditions
from dbt_holdout.output.messages.harm import describe_unusable_predictions, format_metric_value
from dbt_holdout.output.messages.wording import Wording
from dbt_holdout.performance.consistency import InconsistencySymptom
from dbt_holdout.performance.in_sample import InSampleSymptom
from dbt_holdout.performance.metrics import METRICS
from dbt_holdout.performance.prediction import PredictionFormat, RejectionCause

REJECTION_TEMPLATES = {
    RejectionCause.NULL: "is null in all or nearly all labelled train rows",
    RejectionCause.NOT_NUMERIC: "is not a number",
    RejectionCause.WRONG_SCALE: "runs {prediction_range}, while {target} runs {target_range}",
    RejectionCause.NOT_PROBABILITY: "runs {prediction_range}, which no probability does",
    RejectionCause.NOT_CLASS: "does not hold the classes of {target}",
}
EXPECTED_FORMAT_PHRASES = {
    PredictionFormat.NUMBER: "a number in its units",
    PredictionFormat.CLASS: "one of its classes",
    PredictionFormat.CLASS_OR_PROBABILITY: "one of its classes, or a probability from 0 to 1",
}
IN_SAMPLE_TEMPLATES = {
    InSampleSymptom.COPIES_TARGET: "repeats {target} on train, which the features do not determine",
    InSampleSymptom.ADVANTAGE_ONLY_ON_TRAIN: "beats a cross-fitted model by far on train, and not on test",
    InSampleSymptom.FITS_NOISE: "follows the noise in {target} on train, and is far smoother on test",
}
INCONSISTENCY_TEMPLATES = {
    InconsistencySymptom.COPIES_LABEL: "equals {target} in {shares}",
    InconsistencySymptom.CONSTANT: "has one value in {test_share} of test, whatever the features",
    InconsistencySymptom.INVERTED: "is inverted in test: it falls with the features that raise it in train",
    InconsistencySymptom.UNRELATED: "follows the features in train, and hardly at all in test",
    InconsistencySymptom.RESCALED: "varies {test_value} times as much with the features in test as in train",
    InconsistencySymptom.SHIFTED: "averages {train_value} in train and {test_value} in test, for similar rows",
    InconsistencySymptom.OUTLIERS: "is far from what the features imply in {shares}",
}


def describe_stuck_value(change: Change) -> str:
    """Describe a stuck value.

    Parameters
    ----------
    change
        Of the code STUCK_VALUE.

    Returns
    -------
    str
        A phrase that follows the column's name, such as "is 0 in 0% of train and 100% of test where `plan` is 'pro'".
    """
    values = change.values
    predicate = describe_conditions([values["value"]]).removeprefix(f"{format_name(change.feature)} ")
    shares = format_shares(values["train_share"], values["test_share"])
    return f"{predicate} in {shares} where {describe_conditions(values['segment'])}"


def _describe_stuck_finding(finding: Finding) -> str:
    """Describe a stuck value, starting with its segment."""
    values = finding.values
    shares = format_shares(values["train_share"], values["test_share"])
    return f"Where {describe_conditions(values['segment'])}, {describe_conditions([values['value']])} in {shares}."


def _advise_on_stuck_value(finding: Finding) -> str:
    """Advise fixing the feature in its segment."""
    return f"Fix {format_name(finding.feature)} where {describe_conditions(finding.values['segment'])}."


def _describe_concept_drift(finding: Finding) -> str:
    """Describe concept drift, with its segment and the actual and expected values."""
    values = finding.values
    location = ""
    if values["segment"]:
        share = format_percent(values["labelled_share"])
        location = f", chiefly where {describe_conditions(values['segment'])} ({share} of labelled rows)"
    return (
        f"{format_name(finding.feature)} depends on the features differently in test{location}: "
        f"{METRICS[values['metric']].label} is {format_metric_value(values['actual_value'])}, "
        f"and {format_metric_value(values['expected_value'])} was expected."
    )


def _advise_on_concept_drift(finding: Finding) -> str:
    """Advise retraining, unless the metric improved, a fault explains the loss, or the loss is tolerable."""
    values = finding.values
    target = format_name(finding.feature)
    if values["is_improvement"]:
        return f"Check that no feature gives {target} away in test. If none does, do nothing."
    if values["faulty_feature"] is not None:
        return f"Fix {format_name(values['faulty_feature'])}, which explains most of this."
    if values["is_within_max_loss"]:
        return f"Do nothing yet: the loss in {METRICS[values['metric']].label} is within max_loss."
    location = f", above all where {describe_conditions(values['segment'])}" if values["segment"] else ""
    return f"Retrain on recent rows with labels of {target}{location}."


def _describe_uncovered_rows(finding: Finding) -> str:
    """Describe the share of test that train does not cover."""
    share = format_percent(finding.values["share"])
    return f"Train has next to no rows like {share} of test, chiefly in {format_name(finding.feature)}."


def _advise_on_uncovered_rows(finding: Finding) -> str:
    """Advise collecting rows like the uncovered ones."""
    name = format_name(finding.feature)
    return f"If test's values of {name} are right, collect labelled rows like them and retrain."


def _describe_nonrandom_labels(finding: Finding) -> str:
    """Describe the segment that has labels more often."""
    values = finding.values
    return (
        f"The labelled test rows are not a random sample: {format_name(finding.feature)} is known for "
        f"{format_percent(values['segment_labelled_share'])} of the rows where "
        f"{describe_conditions(values['segment'])}, "
        f"and for {format_percent(values['other_labelled_share'])} of the rest."
    )


def _advise_on_nonrandom_labels(finding: Finding) -> str:
    """Advise obtaining representative labels."""
    target = format_name(finding.feature)
    return f"Wait for more labels of {target}, or label a random sample, before relying on the actual value."


def _describe_range(value_range: Mapping[str, float] | None) -> str:
    """Describe a `RoundedRange`, such as `from 0 to 100`, or return an empty string for None."""
    if value_range is None:
        return ""
    low = format_exact_number(ColumnKind.NUMBER, value_range["low"])
    high = format_exact_number(ColumnKind.NUMBER, value_range["high"])
    return f"from {low} to {high}"


def _describe_rejected_prediction(finding: Finding) -> str:
    """Describe why train's predictions cannot be used."""
    values = finding.values
    defect = REJECTION_TEMPLATES[values["cause"]].format(
        target=format_name(values["target"]),
        prediction_range=_describe_range(values["prediction_range"]),
        target_range=_describe_range(values["target_range"]),
    )
    return f"{format_name(finding.feature)} {defect}, so a stand-in model answers."


def _advise_on_rejected_prediction(finding: Finding) -> str:
    """Advise filling the prediction column, or correcting its format."""
    values = finding.values
    name = format_name(finding.feature)
    if values["cause"] == RejectionCause.NULL:
        return f"Fill {name} in train with out-of-sample predictions."
    expected_format = EXPECTED_FORMAT_PHRASES[values["expected_format"]]
    return f"Make {name} a prediction of {format_name(values['target'])}: {expected_format}."


def _describe_class(values: Mapping[str, Any], key: str, fallback: str) -> str:
    """Format the class under `key`, or return `fallback` if it is too rare to show."""
    if values[key] is None:
        return fallback
    return format_exact_number(ColumnKind(values["target_kind"]), values[key])


def _describe_reversed_prediction(finding: Finding) -> str:
    """Describe a probability of the lower class."""
    target = format_name(finding.values["target"])
    lower_class = _describe_class(finding.values, "lower_class", "the lower class")
    name = format_name(finding.feature)
    return f"{name} is higher where {target} is {lower_class}, so it is read as the probability of that."


def _advise_on_reversed_prediction(finding: Finding) -> str:
    """Advise checking which class the probability is for."""
    higher_class = _describe_class(finding.values, "higher_class", "the higher class")
    return f"Check that {format_name(finding.feature)} is not meant to be the probability of {higher_class}."


def _describe_unusable_predictions(finding: Finding) -> str:
    """Describe test's null and invalid predictions."""
    return f"{describe_unusable_predictions(finding.feature, finding.values)}."


def _advise_on_unusable_predictions(finding: Finding) -> str:
    """Advise fixing test's predictions."""
    return f"Fix how {format_name(finding.feature)} is made for test."


def _describe_inconsistency(finding: Finding) -> str:
    """Describe how test's predictions differ from train's."""
    values = finding.values
    symptom = INCONSISTENCY_TEMPLATES[values["symptom"]].format(
        target=format_name(values["target"]),
        shares=format_shares(values["train_value"], values["test_value"]),
        test_share=format_percent(values["test_value"]),
        train_value=format_metric_value(values["train_value"]),
        test_value=format_metric_value(values["test_value"]),
    )
    return f"The prediction {format_name(finding.feature)} {symptom}."


def _describe_in_sample_prediction(finding: Finding) -> str:
    """Describe the evidence that train's predictions were made in sample."""
    symptom = IN_SAMPLE_TEMPLATES[finding.values["symptom"]].format(target=format_name(finding.values["target"]))
    name = format_name(finding.feature)
    return f"{name} {symptom}: it seems to have been made in sample, or by folds that separate related rows."


def _advise_on_in_sample_prediction(finding: Finding) -> str:
    """Advise cross-validating train's predictions."""
    return (
        f"Fill {format_name(finding.feature)} in train with cross-validated predictions. "
        "If the rows have dates or groups, cut the folds by those."
    )


WORDINGS: dict[FindingCode, Wording] = {
    FindingCode.STUCK_VALUE: Wording(_describe_stuck_finding, _advise_on_stuck_value),
    FindingCode.CONCEPT_DRIFT: Wording(_describe_concept_drift, _advise_on_concept_drift),
    FindingCode.UNCOVERED_ROWS: Wording(_describe_uncovered_rows, _advise_on_uncovered_rows),
    FindingCode.NONRANDOM_LABELS: Wording(_describe_nonrandom_labels, _advise_on_nonrandom_labels),
    FindingCode.UNUSABLE_TRAIN_PREDICTION: Wording(_describe_rejected_prediction, _advise_on_rejected_prediction),
    FindingCode.REVERSED_PREDICTION: Wording(_describe_reversed_prediction, _advise_on_reversed_prediction),
    FindingCode.UNUSABLE_TEST_PREDICTION: Wording(_describe_unusable_predictions, _advise_on_unusable_predictions),
    FindingCode.INCONSISTENT_PREDICTION: Wording.from_templates(
        _describe_inconsistency, "Check that the same model, inputs and scale make {name} in test as in train."
    ),
    FindingCode.PREDICTION_COPIES_LABEL: Wording.from_templates(
        _describe_inconsistency, "Fill {name} in test with the output of a model that has not seen test's labels."
    ),
    FindingCode.IN_SAMPLE_PREDICTION: Wording(_describe_in_sample_prediction, _advise_on_in_sample_prediction),
}
