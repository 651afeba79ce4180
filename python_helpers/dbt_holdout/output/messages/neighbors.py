"""Sentences for the findings on near copies, overlapping windows and undeclared entities."""

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_name, format_names, format_percent
from dbt_holdout.output.messages.wording import Wording


def _describe_near_duplicates(finding: Finding) -> str:
    """Describe the test rows that nearly equal a train row."""
    return (
        f"About {format_percent(finding.values['excess_share'])} of test rows are near copies of train rows, "
        f"while {format_percent(finding.values['chance_share'])} of rows have one on their own side."
    )


def _describe_effect(finding: Finding, leaked_rows: str, clean_rows: str) -> str:
    """Describe a forest's error on `leaked_rows` and on `clean_rows`, or return "" if it was not measured."""
    effect = finding.values["effect"]
    if effect is None:
        return ""
    errors = (effect["leaked_error"], effect["clean_error"])
    if effect["is_error_rate"]:
        metric = "error rate"
        leaked_error, clean_error = map(format_percent, errors)
    else:
        metric = "mean absolute error"
        leaked_error, clean_error = (f"{float(f'{error:.2g}'):,.12g}" for error in errors)
    return (
        f" A small forest's {metric} for {format_name(effect['target'])} is {leaked_error} on {leaked_rows} "
        f"and {clean_error} on {clean_rows}."
    )


def _describe_neighboring_rows(finding: Finding) -> str:
    """Describe the test rows that were interpolated, or that are very close to a train row."""
    relation = "are far closer to a train row than independent rows would be, as noisy copies or repeated readings are"
    if finding.values["is_interpolated"]:
        relation = "lie on a line through two train rows, as rows interpolated by SMOTE do"
    effect = _describe_effect(finding, "them", "the other rows")
    return f"At least {format_percent(finding.values['test_share'])} of test rows {relation}.{effect}"


def _advise_on_neighboring_rows(finding: Finding) -> str:
    """Advise on the order of splitting and resampling."""
    action = "Split the original rows first, then resample or augment train alone."
    if finding.values["is_interpolated"]:
        return action
    return f"{action} If the rows are repeated readings, split by their entity and set group, or by time with a gap."


def _describe_overlapping_windows(finding: Finding) -> str:
    """Describe lags that both sides share, or a series whose rows alternate between the sides."""
    values = finding.values
    names = format_names(values["features"], 2)
    relation = f"share part of their window with a train row: {names} hold the same values in different rows"
    if not values["has_lags"]:
        relation = (
            f"are next to a train row in {format_name(values['time_feature'])}, along which {names} change slowly"
        )
    effect = _describe_effect(finding, "shuffled rows", "unseen periods")
    return f"{format_percent(values['test_share'])} of test rows {relation}.{effect}"


def _advise_on_overlapping_windows(finding: Finding) -> str:
    """Advise a split by time, with the time's column if it is known."""
    time_feature = finding.values["time_feature"]
    time = format_name(time_feature) if time_feature else "time"
    return f"Split by {time} rather than at random, with a gap of one window between train and test."


def _format_entity_id(finding: Finding) -> str:
    """Name the columns that identify an entity."""
    names = format_names(finding.values["id_features"])
    return f"prefix of {names}" if finding.values["is_prefix"] else names


def _describe_undeclared_entities(finding: Finding) -> str:
    """Describe the columns that identify entities with rows on both sides."""
    effect = _describe_effect(finding, "entities that it has seen", "unseen ones")
    return (
        f"{format_percent(finding.values['test_share'])} of test rows have their {_format_entity_id(finding)} in train "
        f"too, and such rows are alike in {format_names(finding.values['traits'], 2)}.{effect}"
    )


def _advise_on_undeclared_entities(finding: Finding) -> str:
    """Advise a split by the entity."""
    entity_id = _format_entity_id(finding)
    if finding.values["is_prefix"]:
        return f"If the model must serve new entities, split by a column with the {entity_id} and set group to it."
    if finding.values["is_measurement"]:
        return (
            f"Split by the entity that {entity_id} describes and set group to it or, "
            "if the rows are sliding windows, split by time with a gap."
        )
    pronoun = "it" if len(finding.values["id_features"]) == 1 else "them"
    return f"If the model must serve a new {entity_id}, split by {entity_id} and set group to {pronoun}."


WORDINGS = {
    FindingCode.NEAR_DUPLICATE_ROWS: Wording(
        _describe_near_duplicates,
        lambda _: "Remove the near copies from test, or split by the entity that they come from and set group to it.",
    ),
    FindingCode.NEIGHBORING_ROWS: Wording(_describe_neighboring_rows, _advise_on_neighboring_rows),
    FindingCode.OVERLAPPING_WINDOWS: Wording(_describe_overlapping_windows, _advise_on_overlapping_windows),
    FindingCode.UNDECLARED_SHARED_ENTITIES: Wording(_describe_undeclared_entities, _advise_on_undeclared_entities),
}
