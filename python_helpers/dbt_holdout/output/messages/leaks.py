"""Sentences for the findings of the leak check."""

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_name, format_names, format_percent
from dbt_holdout.output.messages.harm import format_metric_value
from dbt_holdout.output.messages.wording import Wording
from dbt_holdout.performance.metrics import METRICS

SET_GROUP_ACTION = "Set group to the column that names the entity, and compare again."
MIN_CERTAIN_SHARE = 0.8
"""If a smaller share of the equal rows are surely copies, the sentence gives both figures."""


def _format_entity_columns(finding: Finding) -> str:
    """Format the key or group columns that the finding is about."""
    return ", ".join(map(format_name, finding.values.get("columns", [finding.feature])))


def _format_test_rows(count: int, test_row_count: int) -> str:
    """Format a count of test rows with its share, such as `50 of 1,000 test rows (5%)`."""
    return f"{count:,} of {test_row_count:,} test rows ({format_percent(count / test_row_count)})"


def _format_copied_rows(finding: Finding) -> str:
    """Format the count and the share of the test rows that equal a train row."""
    return _format_test_rows(finding.values["copied_count"], finding.values["test_row_count"])


def _format_marked_rows(finding: Finding) -> str:
    """Name the rows that have a copy in train. Validation rows are not scored, and so are not marked."""
    if finding.values.get("is_validation"):
        return "the validation rows that equal a train row"
    return "the test rows that holdout_scores.is_leaked marks"


def _format_impact(finding: Finding) -> str:
    """Format the metric with and without the leaked rows as a final clause, or return an empty string."""
    values = finding.values
    if "metric_with_leak" not in values:
        return ""
    owner = "the prediction's" if values["uses_prediction"] else "a forest's"
    clause = (
        f"; {owner} {METRICS[values['metric']].label} is {format_metric_value(values['metric_with_leak'])} with them"
    )
    if values["metric_without_leak"] is None:
        return clause
    return f"{clause} and {format_metric_value(values['metric_without_leak'])} without"


def _describe_duplicates(finding: Finding) -> str:
    """Describe the test rows that are copies of train rows."""
    rows, impact = _format_copied_rows(finding), _format_impact(finding)
    copied_share = finding.values["copied_count"] / finding.values["test_row_count"]
    if finding.size >= MIN_CERTAIN_SHARE * copied_share:
        return f"{rows} are copies of train rows{impact}."
    return f"{rows} equal a train row, and at least {format_percent(finding.size)} of test are copies{impact}."


def _advise_on_duplicates(finding: Finding) -> str:
    """Advise splitting again, removing the copies or, if no entity is declared, declaring one."""
    # Removing oversampled rows would leave test with almost none of their class.
    action = f"If rows were oversampled, split before that. Otherwise remove {_format_marked_rows(finding)}"
    return f"{action}." if finding.values["has_entities"] else f"{action} or, if the sides are snapshots, set key."


def _describe_ambiguous_duplicates(finding: Finding) -> str:
    """Describe equal rows that may be copies or coincidences."""
    return (
        f"{_format_copied_rows(finding)} equal a train row, and may be copies or coincidences{_format_impact(finding)}."
    )


def _advise_on_ambiguous_duplicates(finding: Finding) -> str:
    """Advise checking the equal rows, unless their labels show that they flatter no model."""
    if not finding.requires_decision:
        return "Nothing: the labels of the equal train rows predict them no better than a model does."
    return f"Check whether {_format_marked_rows(finding)} are the same records as in train, and remove them if so."


def _describe_unchanged_snapshot(finding: Finding) -> str:
    """Describe a later snapshot that repeats train."""
    return (
        f"{_format_copied_rows(finding)} repeat the train row of their {_format_entity_columns(finding)} "
        f"with only a later time, so they are copies{_format_impact(finding)}."
    )


def _describe_shared_entities(finding: Finding) -> str:
    """Describe the test rows whose key or group is in train."""
    rows = _format_test_rows(finding.values["shared_count"], finding.values["test_row_count"])
    return f"{rows} have their {_format_entity_columns(finding)} in train too{_format_impact(finding)}."


def _advise_on_recurring_entities(finding: Finding) -> str:
    """Advise splitting by entity only if the model must serve new ones."""
    columns = _format_entity_columns(finding)
    return f"Nothing, if the model will meet the same {columns} again. If it must serve new ones, split by {columns}."


def _describe_ambiguous_groups(finding: Finding) -> str:
    """Describe groups that two undated tables share."""
    return (
        f"{format_percent(finding.size)} of test rows have their {_format_entity_columns(finding)} in train too, "
        f"which is a leak unless test is later{_format_impact(finding)}."
    )


def describe_undeclared_group(finding: Finding) -> str:
    """Describe sets of rows that each keep to one side."""
    names = format_names([str(finding.feature), *finding.values["agreeing_features"]], 3)
    count = finding.values["entity_count"]
    return f"It seems that group is not set: {count:,} sets of rows agree on {names}, each on one side."


def _describe_partial_check(finding: Finding) -> str:
    """Describe a search for copies that covered only a saved reference's sample."""
    return (
        f"Copies were searched for in only {format_percent(finding.values['searched_train_share'])} of train, "
        "because the reference was saved with other features or formats than this batch is compared on."
    )


WORDINGS = {
    FindingCode.IDENTICAL_SIDES: Wording(
        lambda finding: f"Test holds exactly the rows of train{_format_impact(finding)}.", _advise_on_duplicates
    ),
    FindingCode.DUPLICATE_ROWS: Wording(_describe_duplicates, _advise_on_duplicates),
    FindingCode.AMBIGUOUS_DUPLICATE_ROWS: Wording(_describe_ambiguous_duplicates, _advise_on_ambiguous_duplicates),
    FindingCode.UNCHANGED_SNAPSHOT: Wording(
        _describe_unchanged_snapshot,
        lambda finding: f"Check that test was refreshed, not loaded again, or remove {_format_marked_rows(finding)}.",
    ),
    FindingCode.SHARED_ENTITIES: Wording(
        _describe_shared_entities,
        lambda finding: (
            f"Split by {_format_entity_columns(finding)}, as holdout.split does, so that each is on one side only."
        ),
    ),
    FindingCode.RECURRING_ENTITIES: Wording(_describe_shared_entities, _advise_on_recurring_entities),
    FindingCode.AMBIGUOUS_SHARED_GROUPS: Wording(
        _describe_ambiguous_groups,
        lambda finding: (
            "If test is a later period, add the rows' date to both sides. "
            f"If not, split by {_format_entity_columns(finding)}."
        ),
    ),
    FindingCode.UNDECLARED_GROUP: Wording(describe_undeclared_group, lambda _: SET_GROUP_ACTION),
    FindingCode.PARTIAL_LEAK_CHECK: Wording(
        _describe_partial_check,
        lambda _: "Fit the reference again, with target, features or exclude set to match the batch's columns.",
    ),
}
