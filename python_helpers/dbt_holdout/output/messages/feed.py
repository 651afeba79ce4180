"""Sentences for the findings on the feed and its periods."""

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_count, format_name, format_percent, quote_label
from dbt_holdout.output.messages.wording import Wording

WAIT_ACTION = "Wait until a period is over, or choose another length with every."


def _format_period(finding: Finding, key: str = "period") -> str:
    """Format a period by its length and its first day, such as `the week from 2024-01-01`."""
    every, period = finding.values["every"], finding.values[key]
    return f"the day {period}" if every == "day" else f"the {every} from {period}"


def _describe_row_count_drop(finding: Finding) -> str:
    """Describe a period that has under half its expected rows."""
    values = finding.values
    source = "earlier periods" if finding.is_failure else "train's periods"
    return (
        f"{_format_period(finding).capitalize()} has {format_count(values['row_count'], 'row')}, "
        f"where {source} imply about {values['expected_row_count']:,} rows."
    )


def _advise_on_row_count_drop(finding: Finding) -> str:
    """Advise finding the missing rows."""
    if finding.is_failure:
        return f"Find out why rows are missing from {_format_period(finding)}."
    return "Find out why rows are missing, unless test is a smaller sample than train on purpose."


def _format_segment(finding: Finding) -> str:
    """Format the condition for a segment's rows."""
    return f"{format_name(finding.feature)} is {quote_label(finding.values['segment'])}"


def _describe_missing_segment(finding: Finding) -> str:
    """Describe a value of `by` that has vanished."""
    values = finding.values
    counts = f"{values['row_count']:,} of about {values['expected_row_count']:,} expected"
    if values["period"] is None:
        return f"The rows where {_format_segment(finding)} have vanished: test has {counts}."
    return f"The rows where {_format_segment(finding)} have vanished: {counts} came, up to {_format_period(finding)}."


def _advise_on_missing_segment(finding: Finding) -> str:
    """Advise checking the source of the value's rows."""
    return f"Check the source of the rows where {_format_segment(finding)}. If it has closed, filter it out of train."


def _describe_missing_time(finding: Finding) -> str:
    """Describe the rows that are in no period."""
    row_count, train_share = finding.values["row_count"], finding.values["train_share"]
    verb, subject = ("has", "it is") if row_count == 1 else ("have", "they are")
    rows = format_count(row_count, "row" if train_share is None else "test row")
    sentence = f"{rows} {verb} a null or a placeholder in {format_name(finding.feature)}, so {subject} in no period."
    if not finding.is_failure:
        return sentence
    share = format_percent(finding.values["share"])
    if train_share is None:
        return f"{sentence} That is {share} of all rows."
    return f"{sentence} That is {share} of test, against {format_percent(train_share)} of train."


def _describe_future_time(finding: Finding) -> str:
    """Describe the test rows that are dated after today."""
    rows = format_count(finding.values["row_count"], "test row")
    return f"{format_name(finding.feature)} is after today in {rows}. A future period is not compared."


def _describe_missed_period(finding: Finding) -> str:
    """Describe a feed that has stopped."""
    periods = format_count(finding.values["period_count"], finding.values["every"])
    return f"The feed has stopped: it has had no rows for {periods}, starting on {finding.values['period']}."


def _describe_stale_data(finding: Finding) -> str:
    """Describe data that ends long before today."""
    period = _format_period(finding, "last_period")
    return f"{format_name(finding.feature)} ends with {period}, more than two {finding.values['every']}s ago."


def _describe_stale_periods(finding: Finding) -> str:
    """Describe the periods after the latest complete one."""
    return (
        f"The {finding.values['period_count']:,} periods after that of {finding.values['latest_period']} "
        "are too small to compare, or unfinished."
    )


WORDINGS = {
    FindingCode.ROW_COUNT_DROP: Wording(_describe_row_count_drop, _advise_on_row_count_drop),
    FindingCode.MISSING_SEGMENT: Wording(_describe_missing_segment, _advise_on_missing_segment),
    FindingCode.MISSING_TIME: Wording.from_templates(
        _describe_missing_time, "Check the upstream source of {name}, or filter out the rows that have none."
    ),
    FindingCode.FUTURE_TIME: Wording.from_templates(
        _describe_future_time, "Check the upstream source of {name}, or exclude future rows with test_where."
    ),
    FindingCode.MISSED_PERIOD: Wording.from_templates(
        _describe_missed_period,
        "Find out why the feed stopped. If it has ended for good, give test an end date in test_where.",
    ),
    FindingCode.STALE_DATA: Wording.from_templates(
        _describe_stale_data, "Check whether the feed has stopped, unless you are studying old data on purpose."
    ),
    FindingCode.NO_BASELINE: Wording.from_templates(
        "Train has too few periods for a baseline, so every change counts as drift, a seasonal one too.",
        "Widen train to at least three periods, or choose a shorter period with every.",
    ),
    FindingCode.NO_COMPLETE_PERIOD: Wording.from_templates("No period is complete yet.", WAIT_ACTION),
    FindingCode.STALE_PERIODS: Wording.from_templates(
        _describe_stale_periods,
        "Find out why the row count fell. If that is expected, choose a longer period with every.",
    ),
}
