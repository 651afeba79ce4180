"""The sentences for the notes on how a file was read."""

from collections.abc import Mapping
from typing import Any

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_count, format_list
from dbt_holdout.output.messages.wording import Wording

LINE_NOUNS = {
    "title": "title line",
    "units": "units line",
    "blank": "blank line",
    "malformed": "malformed line",
    "totals": "totals line",
    "footer": "footer line",
}
"""By `SkipReason`."""


def describe_skipped_lines(finding: Finding) -> str:
    """Describe which lines of a file were skipped, and why."""
    groups = [_describe_line_group(group) for group in finding.values["groups"]]
    listed_groups = format_list(groups, limit=len(groups))
    return f"Reading {_name_file(finding)} skipped {listed_groups}."


def advise_on_skipped_lines(finding: Finding) -> str:
    """Advise checking the skipped lines."""
    return f"Check that those lines of {finding.values['file']} are not data, and remove them to silence this note."


def describe_assumed_header(finding: Finding) -> str:
    """Describe how a line that may or may not be a header was read."""
    line = f"Line {finding.values['line_number']:,} of {_name_file(finding)}"
    if finding.values["has_header"]:
        return f"{line} may be data, but was read as the header."
    return f"{line} may be a header, but was read as data, so columns are matched by position."


def advise_on_assumed_header(finding: Finding) -> str:
    """Advise declaring whether the file has a header."""
    setting = f"{finding.values['side']}_csv_options"
    return f"Set {setting}: {{header: true}} if that line has column names, or {{header: false}} if it is data."


def _name_file(finding: Finding) -> str:
    """Name the file that `finding` is about, with its side."""
    return f"the {finding.values['side']} file {finding.values['file']}"


def _describe_line_group(group: Mapping[str, Any]) -> str:
    """Describe the lines that were skipped for one reason, such as `2 title lines (lines 1 and 2)`."""
    line_count = group["line_count"]
    items = [str(number) for number in group["line_numbers"]]
    if line_count > len(items):
        items.append(f"{line_count - len(items):,} more")
    noun = "line" if line_count == 1 else "lines"
    return f"{format_count(line_count, LINE_NOUNS[group['reason']])} ({noun} {format_list(items, limit=len(items))})"


WORDINGS = {
    FindingCode.SKIPPED_LINES: Wording(describe_skipped_lines, advise_on_skipped_lines),
    FindingCode.ASSUMED_HEADER: Wording(describe_assumed_header, advise_on_assumed_header),
}
