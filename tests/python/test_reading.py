"""Values in text and nested values are compared by value, and reading them loses no information."""

import json
import os
import pickle
import subprocess
import sys
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import dbt_holdout
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dbt_holdout.core.column import ColumnKind, hash_rows
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.null_words import is_null_cell
from dbt_holdout.core.side import Side
from dbt_holdout.preprocessing import nested_readers, scalars
from dbt_holdout.preprocessing.conversion import convert_to_stored
from dbt_holdout.preprocessing.nested_planning import MAX_DEPTH, MAX_FIELDS
from dbt_holdout.preprocessing.parsers import DateOrder, DateParser, DurationParser, NumberParser
from dbt_holdout.preprocessing.reading import StoredColumn, plan_reader
from hypothesis import given, settings
from hypothesis import strategies as st
from reader_cases import FINGERPRINT_CASES, MAP_TYPE, compute_fingerprints, make_stored_column, plan_test_reader

FAST_SETTINGS = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def convert_to_list(column):
    """Return a column's values as Python objects, with None for null."""
    values = column.values
    if column.kind is ColumnKind.TEXT:
        values = np.append(column.strings, None)[values]
    return [None if is_null else value for value, is_null in zip(values.tolist(), column.is_null, strict=True)]


def read_values(*sides, **options):
    """Plan and pickle a reader, and return each side's values for each of its columns, by name."""
    stored_columns = [make_stored_column(values, **options) for values in sides]
    reader = pickle.loads(pickle.dumps(plan_reader("x", stored_columns)))
    values = {name: [] for name in reader.names}
    kinds = set()
    for side, stored in zip(Side, stored_columns, strict=False):
        columns = reader.read(stored.values, side)
        assert tuple(column.name for column in columns) == reader.names
        kinds.add(tuple(column.kind for column in columns))
        for column in columns:
            values[column.name].append(convert_to_list(column))
    assert len(kinds) == 1
    return values


def compute_seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("parser", "expected"),
    [
        (NumberParser(), {"$1,618.02": 1618.02, "-$5": -5, "(1,200)": -1200, "12%": 12, "4.5 kg": 4.5, " 1e3 ": 1000}),
        (NumberParser(), {"1'200": 1200, "1,23,456": 123456, "\uff11\uff12": 12, "\u22123": -3, "EUR 5": 5, "7-": -7}),
        (NumberParser(), dict.fromkeys(["A12", "1,5", "1.2.3", "18-24", "(5", "-", "", "1 2", "--1"], np.nan)),
        (NumberParser(","), {"1\u202f618,02 €": 1618.02, "1.618,02": 1618.02, ",5": 0.5, "1.5": np.nan}),
        (DateParser(), dict.fromkeys(["4/1/2023", "April 01, 2023"], compute_seconds(2023, 4, 1))),
        (DateParser(), dict.fromkeys(["Sat, 1st Apr 23", "01APR2023"], compute_seconds(2023, 4, 1))),
        (DateParser(DateOrder.DAY), {"1.4.2023 12:05 AM": compute_seconds(2023, 4, 1, 0, 5)}),
        (
            DateParser(DateOrder.DAY),
            {"Dec-2011": compute_seconds(2011, 12, 1), "2024-01-02": compute_seconds(2024, 1, 2)},
        ),
        (DateParser(), {"2023-04-01T10:00:00.5+02:00": compute_seconds(2023, 4, 1, 8) + 0.5}),
        (DateParser(), {"12/31/24 9:30 PM -05:30": compute_seconds(2025, 1, 1, 3)}),
        (DateParser(), dict.fromkeys(["1.2.10", "5", "2024", "31/12/2024"], np.nan)),
        (DateParser(), {"9999-12-31": compute_seconds(9999, 12, 31), "1 Sept 2020": compute_seconds(2020, 9, 1)}),
        (DurationParser(), {"9:30 pm": 77_400, "01:00:01": 3601, "2 days 00:00:01": 172_801, "soon": np.nan}),
    ],
)
def test_parsers_accept_common_formats(parser, expected):
    np.testing.assert_array_equal(parser.parse(pa.array(expected.keys())), list(expected.values()))


@FAST_SETTINGS
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_amounts_round_trip(cents, separators):
    numbers = [cent / 100 for cent in cents]
    translation = str.maketrans(",.", separators)
    texts = [f"{number:,.2f} €".translate(translation) for number in numbers]
    assert read_values(numbers, texts) == {"x": [numbers, numbers]}


@pytest.mark.parametrize(
    "values", [[1.5, None], ["Köln", "NULL", None], ["1", "2"] * 5, ["007", "123"], [str(10**17), "1"]]
)
def test_plain_column_is_read_verbatim(values):
    reader = plan_test_reader(values, values)
    assert reader.is_verbatim
    assert reader.format_notes == ()
    assert reader.get_path("x") == ()
    assert read_values(values, values) == {"x": [values, values]}


@pytest.mark.parametrize(
    ("train", "test", "expected_notes"),
    [
        ([date(2024, 12, 31), None], ["12/31/2024", None], ["type_change"]),
        ([date(2024, 12, 31), date(2023, 1, 5)], [20241231, 20230105], ["type_change", "numeric_dates"]),
        ([45657, 44931], [date(2024, 12, 31), date(2023, 1, 5)], ["type_change", "numeric_dates"]),
        ([date(2024, month, 1) for month in (2, 3, 4)], ["01/02/2024", "01/03/2024", "01/04/2024"], ["type_change"]),
        (["1.5", "2.25"] * 5, ["1,5", "2,25"] * 5, ["spelling"]),
        ([1234, 5678], ["1.234", "5.678"], ["type_change", "number_separator"]),
        ([1.234, 5.678], ["1,234", "5,678"], ["type_change", "number_separator"]),
        (["1,234", "5,678"], ["1.234", "5.678"], ["number_separator", "number_separator", "spelling"]),
        ([0.25, 0.5], ["25%", "50%"], ["type_change", "unit"]),
        ([25, 50], ["25%", "50%"], ["type_change", "unit"]),
        (["$5", "$7"], ["5 USD", "7 USD"], ["spelling"]),
        ([True, False], ["Yes", "no"], ["type_change"]),
        (["Y", "N"], ["true", "false"], ["spelling"]),
        ([time(21, 30)], ["9:30 PM"], ["type_change"]),
        (pa.array([0.1, 0.7], pa.float32()), [0.1, 0.7], ["type_change"]),
        (pa.array([0.1, 0.7], pa.float16()), [0.1, 0.7], ["type_change"]),
        (pa.array([0.1, 0.7], pa.float32()), pa.array([0.1, 0.7], pa.float16()), ["type_change"]),
        (pa.array([0.1, 0.7], pa.float16()), ["0.1", "0.7"], ["type_change"]),
        (["Köln", "한국"], [unicodedata.normalize("NFD", text) for text in ("Köln", "한국")], ["decomposed_accents"]),
    ],
)
def test_different_format_gives_equal_values_and_a_note(train, test, expected_notes):
    values = read_values(train, test)
    assert list(values) == ["x"]
    assert values["x"][Side.TRAIN] == values["x"][Side.TEST]
    reader = plan_test_reader(train, test)
    assert [note.values.get("aspect", note.code) for note in reader.format_notes] == expected_notes
    assert not reader.is_verbatim
    assert reader.get_path("x") is None


@pytest.mark.parametrize(
    ("train", "test", "name", "expected"),
    [
        (["00123", "456"], ["123", "456"], "x (text)", [["00123", None], [None, None]]),
        ([1.5, 2.5, None], ["1.5", "2.5", "Medium"], "x (text)", [[None] * 3, [None, None, "Medium"]]),
        ([1.5, 2.5, None], ["1.5", "2.5", "N/A"], "x (text)", [[None] * 3, [None, None, "N/A"]]),
        (["$5.50", "$6"], ["€5.50", "€6"], "x (unit)", [["$", "$"], ["€", "€"]]),
        ([5, 6], ["5 kg", "6 lb"], "x (unit)", [[None, None], ["kg", "lb"]]),
        ([1, 2], ["one", "two"], "x", [["1", "2"], ["one", "two"]]),
        ([1234.5, 5678.5], ["1.234", "5.678"], "x", [[1234.5, 5678.5], [1.234, 5.678]]),
        (["1.1", "1.10"] * 2, ["1.1"] * 2, "x", [["1.1", "1.10"] * 2, ["1.1"] * 2]),
        ([{"a": 1}] * 10, ['{"a": 1}'] * 2 + ["{oops"], "x (text)", [[None] * 10, [None, None, "{oops"]]),
        ([[1.5, 2.5]], [[1.5, None]], "x (nulls)", [[0], [1]]),
        ([[1.5, 2.5]], [[1.5, 2.5, 3.5]], "x (length)", [[2], [3]]),
        ([b"abc", None], [b""], "x (length)", [[3, None], [0]]),
    ],
)
def test_real_difference_is_preserved(train, test, name, expected):
    assert read_values(train, test)[name] == expected


def test_ambiguous_dates_against_real_dates_raise_an_error():
    first_half_year = [date(2024, 1, 1) + timedelta(day) for day in range(180)]
    with pytest.raises(ComparisonError, match="ambiguous in column `x` of test"):
        plan_test_reader(first_half_year, [f"07/0{day}/2024" for day in range(1, 7)])


def test_dates_that_are_ambiguous_on_both_sides_share_an_assumed_order():
    dates = ["01/02/2024"]
    assert read_values(dates, dates)["x"] == [[compute_seconds(2024, 1, 2)]] * 2
    [note] = plan_test_reader(dates, dates).format_notes
    assert note.code is FindingCode.ASSUMED_FORMAT
    assert note.values == {"aspect": "date_order", "order": "month"}


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([1.5, None], ["1.5", "-"], [[1.5, None]] * 2),
        (["a", None], ["a", "NULL"], [["a", None]] * 2),
        (["a", None], ["a", "None"], [["a", None]] * 2),
        (["a", "NA", ""], ["a", None, None], [["a", None, None]] * 2),
        (["None", None], [None, None], [["None", None], [None, None]]),
        (["a", None], ["None", None], [["a", None], ["None", None]]),
    ],
)
def test_null_words_of_a_text_file_are_null_but_its_levels_are_not(train, test, expected):
    assert read_values(train, make_stored_column(test, from_text_file=True))["x"] == expected


def test_declared_text_keeps_its_null_words():
    test = make_stored_column(["a", "NULL"], from_text_file=True, is_declared_text=True)
    assert read_values(["a", None], test)["x"][Side.TEST] == ["a", "NULL"]


def test_only_unambiguous_words_are_null_cells():
    assert all(map(is_null_cell, ["", "NA", "N/A", "?", "NULL", "NaN", "nan", "\\N", " null "]))
    assert not any(map(is_null_cell, ["Na", "None", "-", "0", "name"]))


def test_one_sided_reader_reads_either_side():
    stored = make_stored_column(["$1.50", "$2.50"])
    reader = plan_reader("x", [stored])
    for side in Side:
        assert convert_to_list(reader.read(stored.values, side)[0]) == [1.5, 2.5]


def test_struct_map_and_json_text_give_the_same_columns():
    rows = [{"os": "ab"[i % 2], "on": i > 3, "cell": {"level": i / 4}, "apps": ["x"] * i} for i in range(10)]
    rows.append(None)
    expected = read_values(rows, rows)
    assert set(expected) == {"x.os", "x.on", "x.cell.level", "x.apps (length)", "x.apps (items)"}
    reader = plan_test_reader(rows, rows)
    assert reader.get_path("x.cell.level") == ("cell", "level")
    assert reader.get_path("x.apps (length)") is None
    for serialize in (json.dumps, repr):
        texts = [None if row is None else serialize(row) for row in rows]
        assert read_values(rows, texts) == expected
        assert read_values(texts, texts) == expected
        assert plan_test_reader(rows, texts).get_path("x.os") is None
    counts = [{"a": i, "b": -i} for i in range(10)]
    assert read_values(counts, pa.array(counts, MAP_TYPE)) == read_values(counts, counts)


def test_field_is_read_like_a_column_of_its_type():
    row = {"d": Decimal("0.07"), "t": datetime(2024, 1, 1, 6), "day": date(1970, 1, 2), "span": timedelta(minutes=1)}
    first_values = {name: sides[0][0] for name, sides in read_values([row] * 10).items()}
    assert first_values == {"x.d": 0.07, "x.t": compute_seconds(2024, 1, 1, 6), "x.day": 86_400, "x.span": 60}


def test_rare_key_is_compared_but_never_named():
    rows = [{"common": 1, f"user{i}": i} for i in range(20)]
    for values in (pa.array(rows, MAP_TYPE), list(map(json.dumps, rows))):
        reader = plan_test_reader(values, values)
        assert "user" not in str((reader.names, reader.format_notes))
        assert read_values(values, values)["x.* (max)"][Side.TRAIN] == list(range(20))


def test_key_that_repeats_within_one_row_is_never_named():
    items = [{"secret": 1}] * 50
    reader = plan_test_reader([items], [json.dumps(items)])
    assert "secret" not in str((reader.names, reader.format_notes))


def test_field_count_is_bounded():
    rows = [dict.fromkeys(map(str, range(3 * MAX_FIELDS)), 1)] * 10
    assert MAX_FIELDS < len(plan_test_reader(pa.array(rows, MAP_TYPE)).names) < MAX_FIELDS + 10
    struct_reader = plan_test_reader(rows)
    assert len(struct_reader.names) == MAX_FIELDS
    [note] = struct_reader.format_notes
    assert note.code is FindingCode.OMITTED_FIELDS
    assert note.values == {"field_count": 2 * MAX_FIELDS}


def test_values_beyond_the_maximum_depth_are_read_as_text():
    row = {"b": 1}
    for _ in range(MAX_DEPTH):
        row = {"a": row}
    assert read_values([row] * 10) == {"x" + ".a" * MAX_DEPTH: [["{'b': 1}"] * 10]}


def test_note_on_a_field_has_the_stored_name_and_the_path():
    rows = [{"cart": {"total": f"{i}.5"}} for i in range(10)] + [{"cart": {"total": "unknown"}}]
    [note] = plan_test_reader(rows, rows).format_notes
    assert note.code is FindingCode.UNPARSED_VALUES
    assert note.feature == "x"
    assert note.values == {"kind": "number", "text_column": "x.cart.total (text)", "path": ["cart", "total"]}


@pytest.mark.parametrize("float_type", [pa.float16(), pa.float32(), pa.float64()], ids=str)
def test_lists_of_one_length_are_an_embedding_however_they_are_stored(float_type):
    vectors = np.random.default_rng(0).normal(size=(30, 8)).astype(np.float16).tolist()
    texts = [None, *map(json.dumps, vectors)]
    for list_type in (pa.list_(float_type, 8), pa.list_(float_type)):
        assert read_values(pa.array([None, *vectors], list_type), texts) == {"x": [[None, *vectors]] * 2}
    assert read_values(vectors, [*vectors, []])["x (length)"][Side.TEST][-1] == 0


def test_half_precision_field_equals_the_same_numbers_in_double_precision():
    rows = [{"a": i / 10} for i in range(10)]
    half_rows = pa.array(rows, pa.struct({"a": pa.float16()}))
    expected = (np.arange(10) / 10).astype(np.float16).tolist()
    assert read_values(half_rows, rows) == {"x.a": [expected, expected]}


def test_half_precision_values_are_read_without_prior_conversion():
    values = pa.chunked_array([pa.array([0.1, None], pa.float16())])
    stored = StoredColumn(ColumnKind.NUMBER, "halffloat", values)
    expected = float(np.float16(0.1))
    assert read_values(stored, stored) == {"x": [[expected, None]] * 2}
    assert read_values(stored, ["low", "high"]) == {"x": [[str(expected), None], ["low", "high"]]}


@pytest.mark.parametrize(
    "rows", [[[1, 2], [2, 1], [1], [], None], [[0.5, 1.5], [1.5, 0.5], [1.0]], [["a", "b"], ["b", "a"]]]
)
def test_different_lists_have_different_row_hashes(rows):
    stored = make_stored_column(rows)
    columns = plan_reader("x", [stored]).read(stored.values, Side.TRAIN)
    assert len(set(hash_rows(columns, len(rows)))) == len(rows)


def find_unparsed_columns(train, test):
    """Return `unparsed_from` for each column that has it, which must be the same on both sides."""
    reader = plan_test_reader(train, test)
    results = []
    for side, values in zip(Side, (train, test), strict=True):
        columns = reader.read(make_stored_column(values).values, side)
        results.append({column.name: column.unparsed_from for column in columns if column.unparsed_from})
    assert results[Side.TRAIN] == results[Side.TEST]
    return results[Side.TRAIN]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ([1.5, 2.5], ["1.5", "2.5", "unknown"]),
        ([{"a": 1}] * 10, ['{"a": 1}', "unknown"]),
        ([[1], [1, 2, 3], []], ["[1]", "unknown"]),
        ([[1.5, 2.5]], ["[1.5, 2.5]", "unknown"]),
    ],
    ids=["scalar", "struct", "list", "embedding"],
)
def test_unparsed_text_column_names_its_origin(train, test):
    assert find_unparsed_columns(train, test) == {"x (text)": "x"}


def test_field_named_like_unparsed_text_stays_an_ordinary_column():
    amounts = [f"{i}.5" for i in range(10)] + ["unknown"]
    rows = [{"a": amount, "a (text)": "comment", "a (text) (2)": "reply"} for amount in amounts]
    first_values = {name: sides[0][0] for name, sides in read_values(rows, rows).items()}
    assert first_values == {"x.a": 0.5, "x.a (text)": None, "x.a (text) (3)": "comment", "x.a (text) (2)": "reply"}
    assert find_unparsed_columns(rows, rows) == {"x.a (text)": "x.a"}


def test_unparsed_text_refers_to_its_renamed_column():
    amounts = [f"{i}.5" for i in range(10)] + ["unknown"]
    rows = [{"a": {"b": 1}, "a.b": amount} for amount in amounts]
    assert find_unparsed_columns(rows, rows) == {"x.a.b (text)": "x.a.b (2)"}


def test_column_named_like_unparsed_text_is_compared_as_an_ordinary_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"Answer": rng.normal(size=600), "Answer (text)": "fine"})
    test = table[300:].assign(**{"Answer (text)": None})
    problems = dbt_holdout.compare(table[:300], test).problems
    assert set(problems.feature) == {"Answer (text)"}
    assert problems[problems.kind == "column"].severity.tolist() == ["fail"]


def test_column_named_like_existing_unparsed_text_raises_an_error_that_names_it():
    answers = [f"{i}.5" for i in range(60)] + ["unknown"]
    table = pd.DataFrame({"Answer": answers, "Answer (text)": "fine"})
    with pytest.raises(ComparisonError, match=r"Answer \(text\)"):
        dbt_holdout.compare(table, table)


def test_fingerprint_cases_cover_every_reader_class():
    members = [*vars(scalars).values(), *vars(nested_readers).values()]
    reader_classes = {
        member for member in members if hasattr(member, "__dataclass_fields__") and hasattr(member, "read")
    }
    assert {type(plan_test_reader(*sides).reader) for sides in FINGERPRINT_CASES.values()} == reader_classes


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_fingerprint_does_not_depend_on_the_hash_seed(hash_seed):
    script = "import json, reader_cases; print(json.dumps(reader_cases.compute_fingerprints()))"
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=os.environ | {"PYTHONHASHSEED": hash_seed}
    )
    assert json.loads(output) == compute_fingerprints()


def test_readers_that_read_differently_have_different_fingerprints():
    assert len(set(compute_fingerprints().values())) == len(FINGERPRINT_CASES)


def test_fingerprint_does_not_depend_on_the_sampled_values():
    first = plan_test_reader(["$1.50", "$2.50"], ["$3.50"])
    second = plan_test_reader(["$7.25"], ["$8.75", "$9.00"])
    assert first.compute_fingerprint() == second.compute_fingerprint()


TRICKY_TEXTS = st.sampled_from(
    ["1", "1,5", "1.234", "007", "$3", "31/12/2024", "NULL", "yes", "9:30", "", "é", "[1]", "{"]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | TRICKY_TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "a.b"]), inner),
    max_leaves=5,
)


def make_array_strategy(elements, arrow_type):
    """Generate arrays whose values repeat, so that their keys are common enough to be read separately."""
    lists = st.lists(st.none() | elements, min_size=1, max_size=6)
    return lists.map(lambda values: pa.array(values * 5, arrow_type))


ARRAYS = st.one_of(
    make_array_strategy(TRICKY_TEXTS | st.text(max_size=5), pa.string()),
    make_array_strategy(JSON_VALUES.map(json.dumps), pa.string()),
    make_array_strategy(st.floats(), pa.float64()),
    make_array_strategy(st.floats(width=16), pa.float16()),
    make_array_strategy(st.booleans(), pa.bool_()),
    make_array_strategy(st.dates(), pa.date32()),
    make_array_strategy(st.binary(max_size=3), pa.binary()),
    make_array_strategy(st.lists(st.none() | st.floats(), max_size=3), pa.list_(pa.float64())),
    make_array_strategy(st.dictionaries(TRICKY_TEXTS, st.integers(0, 9), max_size=2), MAP_TYPE),
    make_array_strategy(st.fixed_dictionaries({"a": st.none() | TRICKY_TEXTS}), pa.struct({"a": pa.string()})),
)


@FAST_SETTINGS
@given(ARRAYS, ARRAYS, st.booleans())
def test_reading_does_not_depend_on_row_order_or_batches(train, test, from_text_file):
    try:
        reader = plan_test_reader(train, test, from_text_file=from_text_file)
    except ComparisonError:
        return
    expected = read_values(train, test, from_text_file=from_text_file)
    reversed_values = read_values(train[::-1], test[::-1], from_text_file=from_text_file)
    assert reversed_values.keys() == expected.keys()
    for name, sides in reversed_values.items():
        assert [values[::-1] for values in sides] == expected[name]
    test_values, _ = convert_to_stored(test)
    for start, size in ((0, 0), (1, 1), (2, 3)):
        for column in reader.read(test_values.slice(start, size), Side.TEST):
            assert convert_to_list(column) == expected[column.name][Side.TEST][start : start + size]
