"""The sentences of the notes on how a file was read."""

import pytest
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.output.messages.files import LINE_NOUNS, WORDINGS
from dbt_holdout.sources.csv_skipped_lines import SkipReason


def make_note(code, **values):
    return Finding(code, Severity.NOTE, values={"side": "test", "file": "b.csv", **values})


def test_every_skip_reason_has_a_noun():
    assert LINE_NOUNS.keys() == set(SkipReason)


def test_skipped_lines_are_listed_by_reason():
    groups = [
        {"reason": "title", "line_count": 1, "line_numbers": [1]},
        {"reason": "blank", "line_count": 1_002, "line_numbers": [2, 9]},
    ]
    note = make_note(FindingCode.SKIPPED_LINES, line_count=1_003, groups=groups)
    wording = WORDINGS[note.code]
    assert wording.describe(note) == (
        "Reading the test file b.csv skipped 1 title line (line 1) and 1,002 blank lines (lines 2, 9 and 1,000 more)."
    )
    assert wording.advise(note).startswith("Check that those lines of b.csv are not data")


@pytest.mark.parametrize(
    ("has_header", "expected"),
    [
        (True, "may be data, but was read as the header."),
        (False, "may be a header, but was read as data, so columns are matched by position."),
    ],
)
def test_an_assumed_header_names_the_line_and_the_option(has_header, expected):
    note = make_note(FindingCode.ASSUMED_HEADER, has_header=has_header, line_number=3)
    wording = WORDINGS[note.code]
    assert wording.describe(note) == f"Line 3 of the test file b.csv {expected}"
    assert wording.advise(note).startswith("Set test_csv_options: {header: true}")
