"""The sentences that describe format notes."""

import unicodedata
from datetime import date

import pytest
from dbt_holdout.core.side import Side
from dbt_holdout.output.messages.formats import describe_format_note
from dbt_holdout.preprocessing.format_notes import make_numeric_dates_note, make_omitted_fields_note
from dbt_holdout.preprocessing.numeric_dates import DateEncoding
from reader_cases import plan_test_reader

NESTED_ROWS = [{"cart": {"total": total}} for total in [*(f"{i}.5" for i in range(10)), "unknown"]]


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([1], [1.5], "type changed from int64 to double"),
        ([date(2024, 12, 31)], [20241231], "dates are written as digits such as 20241231 in test"),
        ([unicodedata.normalize("NFD", "ö")], ["ö"], "accents are separate characters in train"),
        ([5], ["$5"], "only one side writes a unit or a currency beside its numbers"),
        (["$5"], ["5 USD"], "the same values are written differently in train and test"),
        (
            [1234],
            ["1.234"],
            "numbers such as 1.234 in test were read as 1234; "
            "if that is wrong, cast the column or set decimal_separator in csv_options",
        ),
        (
            ["1,234"],
            [1.5],
            "numbers such as 1,234 in train were read as 1.234; "
            "if that is wrong, cast the column or set decimal_separator in csv_options",
        ),
        (
            ["01/02/2024"],
            ["01/02/2024"],
            "dates such as 01/02/03 were read with the month first; "
            "if that is wrong, cast the column or set dateformat in csv_options",
        ),
        (
            NESTED_ROWS,
            NESTED_ROWS,
            "in `cart.total`, text that is not a number counts as null here, and is compared in `x.cart.total (text)`",
        ),
    ],
)
def test_format_note_is_described(train, test, expected):
    note = plan_test_reader(train, test).format_notes[-1]
    assert describe_format_note(note) == expected


@pytest.mark.parametrize(
    ("field_count", "expected"),
    [
        (1, "1 of its fields was not compared; select it as a column to compare it"),
        (1200, "1,200 of its fields were not compared; select them as columns to compare them"),
    ],
)
def test_omitted_fields_are_counted(field_count, expected):
    assert describe_format_note(make_omitted_fields_note("x", field_count)) == expected


def test_every_date_encoding_has_a_distinct_description():
    notes = [make_numeric_dates_note("x", Side.TEST, encoding) for encoding in DateEncoding]
    assert len({describe_format_note(note) for note in notes}) == len(DateEncoding)
