"""The sentences for a change in one column."""

import pytest
from column_cases import CHANGE_CASES
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode, FindingKind
from dbt_holdout.core.formatting import quote_label
from dbt_holdout.inspection.column_shift import measure_column_shifts
from dbt_holdout.output.messages.changes import advise_on_change, describe_change
from dbt_holdout.preprocessing.transforms import TransformTitle
from hypothesis import given, settings
from hypothesis import strategies as st

SHARES = {"train_share": 0.1, "test_share": 0.3}
SHARES_TEXT = "in 10% of train and 30% of test"
DEFAULT_ADVICE = "Find out why `c` changed upstream, and fix it or retrain on rows like test's."
LEVEL_ADVICE = "Find out why the mix of `c` changed, and fix it upstream or retrain on rows like test's."
TEXT_ADVICE = "Check that `c` comes from the same source, in the same format, on both sides."
PRECISION_ADVICE = "Check that `c` is measured and rounded the same way on both sides."
NEW_VALUES_ADVICE = "Map the new values of `c` to those of train, or retrain on rows that have them."
NULL_ADVICE = "Find where `c` is lost upstream of test."

EXPECTED_TEXTS = {
    "more nulls": ("is null in 0% of train and 6% of test", NULL_ADVICE),
    "fewer nulls": ("is null in 6% of train and 0% of test", "Find where `c` is lost upstream of train."),
    "sentinel": (
        "is exactly -999 in 0% of train and 4% of test",
        "Find where test gets its rows whose `c` is exactly -999.",
    ),
    "zeros": ("is exactly 0 in 0% of train and 20% of test", "Find where test gets its rows whose `c` is exactly 0."),
    "imputed mean": ("is exactly 0.0123456 in", "Find where test gets its rows whose `c` is exactly 0.0123456."),
    "boolean": ("is true in 7% of train and 0% of test", "Find out why test lacks rows whose `c` is true."),
    "lost tail": (
        "is at least 1.51 in 6% of train and 0% of test",
        "Find out why test lacks rows whose `c` is at least 1.51.",
    ),
    "other unit": ("shifted up: median", "Check that `c` has one unit on both sides."),
    "wider spread": ("has a wider spread: the middle 80% is", DEFAULT_ADVICE),
    "more decimals": ("has decimals in 0% of train", PRECISION_ADVICE),
    "perturbation": ("lies only about 1e-06 from one of train's values in 100% of test", PRECISION_ADVICE),
    "new level": ("has the new level 'team' in 5% of test and none of train", NEW_VALUES_ADVICE),
    "lost level": ("has lost the level 'pro', which held", "Find out why test lacks some of train's values of `c`."),
    "hidden character": (r"has the new level 'pro\xa0' in", NEW_VALUES_ADVICE),
    "many new levels": ("has 90 new levels in 6% of test", NEW_VALUES_ADVICE),
    "constant date": ("is 1970-01-01 in", "Find where test gets its rows whose `c` is 1970-01-01."),
    "lost weekends": ("falls on a Saturday to Sunday in", DEFAULT_ADVICE),
    "lost time of day": ("is a date with no time of day in", "Find where `c` loses its time of day upstream."),
    "placeholder date": ("is a placeholder such as", "Find where `c` gets its placeholder upstream."),
    "null identifiers": ("is null in 0% of train and 9% of test", NULL_ADVICE),
    "identifier format": ("has the format 'A-9'", TEXT_ADVICE),
    "host": ("has the host 'pro.com'", TEXT_ADVICE),
    "upper case": ("has the shape 'A'", TEXT_ADVICE),
    "coordinate": ("shifted up in its second number: median", TEXT_ADVICE),
    "new word": ("contains 'awful'", TEXT_ADVICE),
    "embedding": (
        "moved as a whole",
        "Check that one model made `c` on both sides, and then what changed in its inputs.",
    ),
}

SENTENCE_CASES = [
    (
        FindingCode.UNPARSED_TEXT_CHANGE,
        SHARES | {"parsed_feature": "kg", "has_leading_zeros": False, "example": "Medium"},
        f"holds text such as 'Medium' {SHARES_TEXT}",
        "Write the values of `kg` the same way on both sides.",
    ),
    (
        FindingCode.LEVEL_MIX_CHANGE,
        SHARES | {"kind": "text", "value": "{pro}"},
        f"changed its mix: it is '{{pro}}' {SHARES_TEXT}",
        LEVEL_ADVICE,
    ),
    (
        FindingCode.VALUE_SHARE_CHANGE,
        SHARES | {"kind": "text", "value": None},
        f"has one value, which too few rows or groups hold to quote, {SHARES_TEXT}",
        LEVEL_ADVICE,
    ),
    (
        FindingCode.VALUE_SHARE_CHANGE,
        SHARES | {"kind": "text", "value_count": 7, "levels": ["a", "b", "d"]},
        f"is one of 7 levels, such as 'a' and 'b', {SHARES_TEXT}",
        LEVEL_ADVICE,
    ),
    (
        FindingCode.NEW_VALUES,
        {
            "kind": "text",
            "test_share": 0.3,
            "chance_share": 0,
            "value_count": 2,
            "levels": ["A", "B"],
            "lost_levels": ["a", "b", "d"],
            "lost_level_count": 5,
        },
        "has the new levels 'A' and 'B' in 30% of test and none of train, and has lost 'a', 'b' and 3 more",
        NEW_VALUES_ADVICE,
    ),
    (
        FindingCode.LOCATION_SHIFT,
        {
            "kind": "number",
            "train_median": 2_000_000_000.5,
            "test_median": 40.7125,
            "exceeding_rows": {"values": SHARES | {"kind": "number", "low": None, "high": 41}},
        },
        f"shifted down: median 2000000000.5 in train and 40.7125 in test; it is at most 41 {SHARES_TEXT}",
        DEFAULT_ADVICE,
    ),
    (
        FindingCode.RELATION_CHANGE,
        {"other_feature": "b", "train_correlation": 0.9, "test_correlation": -0.001},
        "changed its relation to `b`: rank correlation 0.90 in train and 0.00 in test",
        "Check how `c` and `b` are computed and joined upstream.",
    ),
    (
        FindingCode.RELATION_CHANGE,
        SHARES
        | {
            "other_feature": "b",
            "cell": [
                {"feature": "b", "label": "pro", "level": "pro"},
                {"feature": "c", "label": "1 to 2", "level": None},
            ],
        },
        f"changed its relation to `b`: `b` is 'pro' and `c` is 1 to 2 {SHARES_TEXT}",
        "Check how `c` and `b` are computed and joined upstream.",
    ),
]


@pytest.mark.parametrize("name", CHANGE_CASES)
def test_measured_change_has_the_expected_phrase_and_advice(name):
    change = measure_column_shifts(*CHANGE_CASES[name].encode(), 0.55)["c"].change
    expected_start, expected_advice = EXPECTED_TEXTS[name]
    assert describe_change(change).startswith(expected_start)
    assert advise_on_change(change) == expected_advice


@pytest.mark.parametrize(("code", "values", "expected_phrase", "expected_advice"), SENTENCE_CASES)
def test_change_has_the_expected_phrase_and_advice(code, values, expected_phrase, expected_advice):
    change = Change(code, "c", values)
    assert describe_change(change) == expected_phrase
    assert advise_on_change(change) == expected_advice


def test_cases_cover_every_code_of_a_column_change():
    covered_codes = {case.code for case in CHANGE_CASES.values()} | {case[0] for case in SENTENCE_CASES}
    column_codes = {code for code in FindingCode if code.kind is FindingKind.COLUMN}
    assert column_codes - covered_codes == {FindingCode.STUCK_VALUE, FindingCode.UNUSUAL_COLUMN}


@pytest.mark.parametrize(
    ("transform", "kind", "low", "high", "expected"),
    [
        (None, "timestamp", 86_400, None, "is 1970-01-02 or later"),
        (None, "timestamp", None, 90_000, "is 1970-01-02 01:00:00 or earlier"),
        (None, "duration", 5, 60, "is between 5 s and 60 s"),
        ("length", "number", 12, None, "is at least 12 characters long"),
        ("month", "number", None, 2, "falls in January to March"),
        ("hour of the day", "number", 22, None, "falls between 22:00 and 23:59"),
        ("decimal places", "number", None, 2, "has at most 2 decimals"),
        ("decimal places", "number", 3, None, "has more than 2 decimals"),
        ("decimal places", "number", None, 0, "is a whole number"),
        ("decimal places", "number", None, -3, "is a multiple of 100 other than 0"),
        ("decimal places", "number", -1, None, "is 0 or not a multiple of 10"),
    ],
)
def test_range_is_described_on_its_scale(transform, kind, low, high, expected):
    values = SHARES | {"transform": transform, "kind": kind, "low": low, "high": high}
    assert describe_change(Change(FindingCode.RANGE_SHARE_CHANGE, "c", values)) == f"{expected} {SHARES_TEXT}"


@pytest.mark.parametrize("transform", TransformTitle)
def test_advice_for_every_transform_names_the_column(transform):
    change = Change(FindingCode.VALUE_SHARE_CHANGE, "c", SHARES | {"transform": transform})
    assert "`c`" in advise_on_change(change)


@settings(max_examples=50, derandomize=True)
@given(st.text(max_size=100))
def test_quoted_label_is_printable_and_keeps_a_trailing_space(text):
    assert quote_label(text).isprintable()
    assert quote_label(text + " ").endswith(" '")
