"""Describes the reason for the harm, and other changes in the model's metric."""

from collections.abc import Callable, Mapping
from typing import Any

from dbt_holdout.core import formatting
from dbt_holdout.core.harm import HarmReason, HarmReasonCode
from dbt_holdout.performance.metrics import METRICS
from dbt_holdout.performance.prediction import PredictionFormat

MIN_WHOLE_VALUE = 100
"""From here on, three significant digits have no decimals, so the whole number is shown."""
MAX_LISTED_FEATURES = 2
"""A reason shares one short message with the verdict's cause."""
INVALID_PREDICTION_PHRASES = {
    PredictionFormat.NUMBER: "far outside the target's range",
    PredictionFormat.FINITE_NUMBER: "not a finite number",
    PredictionFormat.PROBABILITY: "outside 0 to 1",
    PredictionFormat.CLASS: "not one of the classes that it holds in train",
}


def describe_harm_reason(reason: HarmReason) -> str:
    """Describe why the harm is what it is.

    Parameters
    ----------
    reason
        Any reason.

    Returns
    -------
    str
        A clause with no full stop, such as `MAE is expected to go from 15 to 19`.
    """
    return _DESCRIBERS[reason.code](reason.values)


def describe_ablation_loss(values: Mapping[str, Any]) -> str:
    """Describe the loss from dropping features.

    Parameters
    ----------
    values
        The fields of an `AblationLoss`.

    Returns
    -------
    str
        A verb phrase, such as `would take the MAE from 15 to 35`.
    """
    determiner = "a stand-in model's" if values["uses_prediction"] else "the"
    change = _describe_change(values["full_value"], values["ablated_value"])
    return f"would take {determiner} {METRICS[values['metric']].label} {change}"


def describe_unusable_predictions(name: str | None, values: Mapping[str, Any]) -> str:
    """Describe the null and invalid values of the prediction `name`, from the fields of `UnusablePredictions`."""
    defects = []
    if values["has_nulls"]:
        defects.append("null")
    if values["has_invalid_values"]:
        defects.append(INVALID_PREDICTION_PHRASES[values["expected_format"]])
    share = formatting.format_percent(values["share"])
    return f"{formatting.format_name(name)} is {' or '.join(defects)} in {share} of test"


def format_metric_value(value: float) -> str:
    """Format a metric's value with at least three significant digits."""
    if MIN_WHOLE_VALUE <= abs(value) < formatting.MAX_FIXED_POINT:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def _describe_change(old_value: float, new_value: float) -> str:
    """Describe a metric's change, such as `from 15 to 35`."""
    return f"from {format_metric_value(old_value)} to {format_metric_value(new_value)}"


def _describe_metric(values: Mapping[str, Any]) -> str:
    """Name the metric and, if it is not the user's, the scored model."""
    label = METRICS[values["metric"]].label
    return label if values["uses_prediction"] else f"a stand-in model's {label}"


def _describe_actual_change(values: Mapping[str, Any]) -> str:
    """Describe the change that test's labels show."""
    clause = f"{_describe_metric(values)} went {_describe_change(values['train_value'], values['test_value'])}"
    if values["is_adjusted"]:
        clause += ", going by the labels so far"
    if values["is_uncertain"]:
        clause += ", on too few independent labels to be sure"
    return clause


def _describe_expected_change(values: Mapping[str, Any]) -> str:
    """Describe the change that is estimated from test's features."""
    change = _describe_change(values["train_value"], values["test_value"])
    clause = f"{_describe_metric(values)} is expected to go {change}"
    if values["is_uncertain"]:
        clause += ", on too few rows to be sure"
    return clause


def _describe_new_classes(values: Mapping[str, Any]) -> str:
    """Describe the errors on classes that train lacks."""
    share = formatting.format_percent(values["share"])
    return f"{share} of test's labels are of a class that train lacks, and are misclassified"


def _describe_single_class(values: Mapping[str, Any]) -> str:
    """Describe labels on which the metric is undefined."""
    return f"test's labels lack one of train's two classes, which gives no {METRICS[values['metric']].label}"


def _describe_uncovered_rows(values: Mapping[str, Any]) -> str:
    """Describe the share of test that train does not cover."""
    return f"train has next to no rows like {formatting.format_percent(values['share'])} of test"


def _describe_faulty_features(values: Mapping[str, Any]) -> str:
    """Name the relevant features that are missing or corrupted."""
    names = formatting.format_names(values["features"], MAX_LISTED_FEATURES)
    return f"the model may depend on {names}, which may be broken"


_DESCRIBERS: dict[HarmReasonCode, Callable[[Mapping[str, Any]], str]] = {
    HarmReasonCode.ACTUAL_CHANGE: _describe_actual_change,
    HarmReasonCode.EXPECTED_CHANGE: _describe_expected_change,
    HarmReasonCode.NEW_CLASSES: _describe_new_classes,
    HarmReasonCode.LEAK: lambda values: "a leak flatters the metric",
    HarmReasonCode.TARGET_NOT_MODELLED: lambda values: "the target cannot be modelled",
    HarmReasonCode.TOO_FEW_TRAIN_LABELS: lambda values: "train has too few labelled rows",
    HarmReasonCode.NO_USABLE_PREDICTIONS: lambda values: "test has no usable predictions",
    HarmReasonCode.UNUSABLE_PREDICTIONS: lambda values: describe_unusable_predictions(values["prediction"], values),
    HarmReasonCode.FAULTY_PREDICTIONS: lambda values: "test's predictions cannot be trusted",
    HarmReasonCode.IN_SAMPLE_PREDICTIONS: lambda values: "train's predictions seem to have been made in sample",
    HarmReasonCode.NO_SKILL: lambda values: f"{_describe_metric(values)} is no better than chance on train",
    HarmReasonCode.SINGLE_CLASS: _describe_single_class,
    HarmReasonCode.RECODED_CLASSES: lambda values: "test's labels have no class in common with train's",
    HarmReasonCode.UNCOVERED_ROWS: _describe_uncovered_rows,
    HarmReasonCode.FAULTY_FEATURES: _describe_faulty_features,
}
