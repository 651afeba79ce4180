"""Sentences for the findings on columns and their formats."""

from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_name, format_names
from dbt_holdout.output.messages.formats import describe_format_note
from dbt_holdout.output.messages.wording import Wording

IDENTIFIER_DESCRIPTIONS = {
    IdentifierKind.SERIAL_NUMBER: "a serial number",
    IdentifierKind.UNIQUE_LABEL: "a unique label",
    IdentifierKind.NUMBERED_TEXT: "text with an id in it",
    IdentifierKind.DIVIDING_TIME: "a time that divides the sides",
    IdentifierKind.PART_OF_DATE: "derived from the date",
}
FORMAT_CODES = (
    FindingCode.TYPE_CHANGE,
    FindingCode.FORMAT_DIFFERENCE,
    FindingCode.ASSUMED_FORMAT,
    FindingCode.UNPARSED_VALUES,
)
INCLUDE_ACTION = "Nothing, unless the model uses {name}: then list it under include."


def describe_identifier(kind: IdentifierKind) -> str:
    """Return a phrase for why an identifier is not compared."""
    return f"{IDENTIFIER_DESCRIPTIONS[kind]}, so its values are set aside"


def _describe_missing_column(finding: Finding) -> str:
    """Describe a train column that test lacks, and name the new columns, one of which may be it."""
    sentence = f"{format_name(finding.feature)} is in train but missing from test"
    other_count = finding.values["missing_count"] - 1
    if other_count:
        sentence += f", as {'is' if other_count == 1 else 'are'} {other_count:,} more"
    if test_only_columns := finding.values["test_only_columns"]:
        return f"{sentence}. Only test has {format_names(test_only_columns, 3)}."
    return f"{sentence}."


def _describe_constant_features(finding: Finding) -> str:
    """Describe sides in which no feature varies."""
    names = format_names(finding.values["features"], 3)
    return f"Nothing but constants is left to compare: every row has the same value in {names}."


def _describe_identifier_column(finding: Finding) -> str:
    """Describe a column that is set aside as an identifier."""
    return f"{format_name(finding.feature)} is {describe_identifier(finding.values['identifier_kind'])}."


def _describe_format(finding: Finding) -> str:
    """Describe a column whose type or format needed attention."""
    assert finding.change is not None
    return f"{format_name(finding.feature)}: {describe_format_note(finding.change)}."


WORDINGS = {
    FindingCode.MISSING_COLUMN: Wording.from_templates(
        _describe_missing_column,
        "Add {name} to test under that name, or list it under exclude if the model does not use it.",
    ),
    FindingCode.ASSUMED_LABEL: Wording.from_templates(
        "{name} is only in train, and is taken for the label.",
        "Set target to {name} if it is the label. If not, add it to test.",
    ),
    FindingCode.TEST_ONLY_COLUMN: Wording.from_templates(
        "{name} is only in test, so it is not compared.", "Nothing, unless the model needs {name}."
    ),
    FindingCode.CONSTANT_FEATURES: Wording.from_templates(
        _describe_constant_features, "Check that the features were loaded, and that exclude and features leave them in."
    ),
    FindingCode.FILTER_COLUMN: Wording.from_templates(
        "{name} is used by a filter to choose the sides, so it is not compared.", INCLUDE_ACTION
    ),
    FindingCode.IDENTIFIER_COLUMN: Wording.from_templates(_describe_identifier_column, INCLUDE_ACTION),
    FindingCode.OMITTED_FIELDS: Wording.from_templates(
        _describe_format, "Select the fields of {name} that the model uses as columns of their own."
    ),
    **dict.fromkeys(FORMAT_CODES, Wording.from_templates(_describe_format, "Store {name} in one form on both sides.")),
}
