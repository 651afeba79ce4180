"""The clauses that describe a column's format notes."""

from collections.abc import Mapping
from typing import Any

from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_name
from dbt_holdout.preprocessing.format_notes import FormatAspect
from dbt_holdout.preprocessing.numeric_dates import DateEncoding

DATE_ENCODING_PHRASES = {
    DateEncoding.DIGITS: "digits such as 20241231",
    DateEncoding.SPREADSHEET_DAYS: "a spreadsheet's day numbers",
    DateEncoding.UNIX_DAYS: "days since 1970",
    DateEncoding.UNIX_SECONDS: "seconds since 1970",
    DateEncoding.UNIX_MILLISECONDS: "milliseconds since 1970",
    DateEncoding.UNIX_MICROSECONDS: "microseconds since 1970",
    DateEncoding.UNIX_NANOSECONDS: "nanoseconds since 1970",
}


def describe_format_note(change: Change) -> str:
    """Describe one of a reader's format notes.

    Parameters
    ----------
    change
        An entry of `ColumnReader.format_notes`.

    Returns
    -------
    str
        A clause that can follow the column's name and a colon, such as `type changed from date to varchar`.
    """
    clause = _describe_values(change.code, change.values)
    path = change.values.get("path")
    if path:
        return f"in {format_name('.'.join(path))}, {clause}"
    return clause


def _describe_values(code: FindingCode, values: Mapping[str, Any]) -> str:
    """Describe a note, without the field that it concerns."""
    match code:
        case FindingCode.TYPE_CHANGE:
            return f"type changed from {values['train_type']} to {values['test_type']}"
        case FindingCode.FORMAT_DIFFERENCE | FindingCode.ASSUMED_FORMAT:
            return _describe_aspect(values)
        case FindingCode.UNPARSED_VALUES:
            text_column = format_name(values["text_column"])
            return f"text that is not a {values['kind']} counts as null here, and is compared in {text_column}"
        case FindingCode.OMITTED_FIELDS if values["field_count"] == 1:
            return "1 of its fields was not compared; select it as a column to compare it"
        case FindingCode.OMITTED_FIELDS:
            return f"{values['field_count']:,} of its fields were not compared; select them as columns to compare them"
    raise ValueError(f"change.code must be the code of a format note, got {code}.")


def _describe_aspect(values: Mapping[str, Any]) -> str:
    """Describe a difference between the sides' formats, or an assumption about one."""
    match FormatAspect(values["aspect"]):
        case FormatAspect.NUMERIC_DATES:
            return f"dates are written as {DATE_ENCODING_PHRASES[values['encoding']]} in {values['side']}"
        case FormatAspect.DECOMPOSED_ACCENTS:
            return f"accents are separate characters in {values['side']}"
        case FormatAspect.UNIT:
            return "only one side writes a unit or a currency beside its numbers"
        case FormatAspect.SPELLING:
            return "the same values are written differently in train and test"
        case FormatAspect.NUMBER_SEPARATOR:
            meaning = "1.234" if values["is_decimal"] else "1234"
            return (
                f"numbers such as 1{values['separator']}234 in {values['side']} were read as {meaning}; "
                "if that is wrong, cast the column or set decimal_separator in csv_options"
            )
        case FormatAspect.DATE_ORDER:
            return (
                f"dates such as 01/02/03 were read with the {values['order']} first; "
                "if that is wrong, cast the column or set dateformat in csv_options"
            )
