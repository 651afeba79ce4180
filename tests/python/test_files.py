"""However a file was saved, it gives the clean file's values, or an error that names the cause and the fix."""

import csv
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from dbt_holdout import ComparisonError, compare
from dbt_holdout.core.side import Side
from dbt_holdout.pipeline.text_parser import plan_text_parser
from dbt_holdout.preprocessing.conversion import convert_to_stored
from dbt_holdout.preprocessing.reading import StoredColumn, plan_reader
from dbt_holdout.sources import csv_file, text_file
from dbt_holdout.sources.files import is_text_file, open_files
from dbt_holdout.sources.source import Source, restore_indices
from file_cases import (
    CLEAN,
    PARQUET,
    READABLE,
    READABLE_WITH_OPTIONS,
    ROW_COUNT,
    UNREADABLE,
    FileCase,
    encode_european,
    format_columns,
    make_csv_case,
    make_days_ambiguous,
    make_table,
)

MANUAL = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
TABLES = make_table(0), make_table(1)
CURSOR = duckdb.connect(config={"threads": 1})


def write_files(directory, *cases, tables=TABLES, conditions=()):
    sources = []
    for side, case, table in zip(Side, cases, tables, strict=False):
        path = directory / f"{side.label}{case.suffix}"
        path.write_bytes(case.encode(table))
        sources.append(Source(side.label, path.name, path=str(path), csv_options=case.options, conditions=conditions))
    return sources


def make_text_case(text, encoding="utf-8", **options):
    return FileCase(lambda table: text.encode(encoding), options=options)


def open_sources(directory, sources):
    return open_files(CURSOR, sources, directory, (), plan_text_parser)


def open_texts(directory, *texts, **options):
    cases = [make_text_case(text, **options) for text in texts]
    return open_sources(directory, write_files(directory, *cases))


def fetch_frame(opened):
    return CURSOR.sql(f"from {opened.relation}").df()


def fetch_rows(directory, sources, columns="*"):
    """Select `columns` from the last of `sources`."""
    relation = open_sources(directory, sources)[-1].relation
    return CURSOR.execute(f"select {columns} from {relation} as t").fetchall()


def hash_columns(directory, *cases):
    """Save both sides, and return the hashes of each compared column's values on each side."""
    sources = write_files(directory, *cases)
    sides = []
    for source, opened in zip(sources, open_sources(directory, sources), strict=True):
        table = CURSOR.sql(f"from {opened.relation}").to_arrow_table()
        stored_columns = {}
        for name in table.column_names:
            values, kind = convert_to_stored(table[name])
            stored_columns[name.lower()] = StoredColumn(kind, "", values, is_text_file(source))
        sides.append(stored_columns)
    train, test = sides
    assert train.keys() == test.keys()
    hashes = {}
    for name in train:
        reader = plan_reader(name, [train[name], test[name]])
        train_columns = reader.read(train[name].values, Side.TRAIN)
        test_columns = reader.read(test[name].values, Side.TEST)
        for pair in zip(train_columns, test_columns, strict=True):
            hashes[pair[0].name] = [column.hash_values().tolist() for column in pair]
    return hashes


def get_skipped_lines(opened):
    """Return the listed line numbers by reason."""
    line_numbers = {}
    for finding in opened.findings:
        if finding.code == "skipped_lines":
            line_numbers |= {group["reason"]: group["line_numbers"] for group in finding.values["groups"]}
    return line_numbers


def get_header_assumptions(opened):
    return [finding.values["has_header"] for finding in opened.findings if finding.code == "assumed_header"]


def make_people(start, *names):
    """Return the lines of a file with only text, and no header."""
    indices = range(start, start + 200)
    people = pd.DataFrame(
        {
            "name": [f"Person{index} Doe" for index in indices],
            "email": [f"user{index}@mail.example" for index in indices],
            "street": [f"{index} Hill Road" for index in indices],
            "country": ["US", "DE"] * 100,
        }
    )
    return people[list(names)].to_csv(index=False, header=False)


@pytest.fixture(scope="module")
def clean_hashes(tmp_path_factory):
    return hash_columns(tmp_path_factory.mktemp("clean"), CLEAN, CLEAN)


def test_a_clean_file_gives_the_saved_values(tmp_path, clean_hashes):
    parquet = FileCase(lambda table: table.assign(new=table.new == "yes").to_parquet(), ".parquet")
    assert hash_columns(tmp_path, parquet, parquet) == clean_hashes


@pytest.mark.parametrize(
    "case", [*READABLE.values(), *READABLE_WITH_OPTIONS.values()], ids=[*READABLE, *READABLE_WITH_OPTIONS]
)
def test_a_variant_on_one_side_gives_the_clean_values(tmp_path, clean_hashes, case):
    assert hash_columns(tmp_path, CLEAN, case) == clean_hashes


@pytest.mark.parametrize("name", ["all_at_once", "padded_title", "short_years", "space_after_comma", "no_header"])
def test_a_variant_on_both_sides_gives_the_clean_values(tmp_path, clean_hashes, name):
    hashes = hash_columns(tmp_path, READABLE[name], READABLE[name])
    assert list(hashes.values()) == list(clean_hashes.values())


@pytest.mark.parametrize("case", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_file_raises_an_error_with_its_cause_and_no_cell(tmp_path, case):
    with pytest.raises(ComparisonError, match=r"^The test file test\.") as error:
        hash_columns(tmp_path, CLEAN, case)
    assert case.expected_error in str(error.value)
    assert not re.search("Lyon|Zürich|secret|Hill", str(error.value))


def test_an_errors_line_number_counts_the_skipped_lines(tmp_path):
    text = "Sales\n\na,b\n1,2\n\n,\n3,4\n5,6\n7,8,9\n1,2\n"
    with pytest.raises(ComparisonError, match="more fields on line 9 "):
        open_texts(tmp_path, text)


def test_an_ambiguous_order_of_day_and_month_is_not_guessed(tmp_path):
    ambiguous = make_csv_case(transform=make_days_ambiguous, date_format="%m/%d/%Y")
    with pytest.raises(ComparisonError, match=r"test_csv_options: \{dateformat"):
        hash_columns(tmp_path, CLEAN, ambiguous)
    expected = hash_columns(tmp_path, CLEAN, make_csv_case(transform=make_days_ambiguous))
    assert hash_columns(tmp_path, make_csv_case(date_format="%m/%d/%Y"), ambiguous) == expected


def test_three_decimals_in_a_comma_delimited_file_are_not_thousands(tmp_path):
    case = make_csv_case(transform=format_columns(stock=lambda stock: f"{stock / 1000 + 1:.3f}"))
    assert fetch_rows(tmp_path, write_files(tmp_path, CLEAN, case), "max(stock) < 100") == [(True,)]


@pytest.mark.parametrize(
    ("text", "names", "row_count", "assumptions"),
    [
        ("land,2020,2021,2022\nno,5,1,2\nse,3,4,4\n", ["land", "2020", "2021", "2022"], 2, [True]),
        ("id,400.5,401,401.5\n1,5,1,2\n2,3,4,4\n", ["id", "400.5", "401", "401.5"], 2, [True]),
        ("0,1,2\n5,6,7\n8,9,9\n", ["0", "1", "2"], 2, [True]),
        ("1,2,3\n5,6,7\n8,9,9\n", ["column0", "column1", "column2"], 3, []),
        ("town,plan\n" + "Lyon,pro\nBern,pro\n" * 10, ["town", "plan"], 20, []),
        ("town,plan\nLyon,pro\nBern,pro\n", ["column0", "column1"], 3, [False]),
        ("Lyon,pro\nBern,pro\nLyon,plus\n", ["column0", "column1"], 3, [False]),
        ("unknown,unknown\n" + "1,2\n" * 200, ["column0", "column1"], 201, [False]),
        ("Ann,refused,US\n" + "Bob,30,US\n" * 200, ["column0", "column1", "column2"], 201, [False]),
        ("A17,22,7.5\n113,38,71.2\n114,26,7.9\n", ["column0", "column1", "column2"], 3, [False]),
        (",price\n0,5\n1,7\n", ["column0", "price"], 2, []),
        ("price\n1,5\n2,25\n3\n", ["price"], 3, []),
        ("1,,,\n2,5,6,7\n3,5,6,7\n", ["column0", "column1", "column2", "column3"], 3, []),
        ("sex,n\nTotal,5\nMale,2\nTotal,7\n", ["sex", "n"], 3, []),
        ("sep=;\na;b\n1,5;2\n3,5;4\n", ["a", "b"], 2, []),
        ("a,b\n1,2,\n3,4,\n", ["a", "b", "column2"], 2, []),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_the_header_is_detected_from_the_rows(tmp_path, text, names, row_count, assumptions):
    [opened] = open_texts(tmp_path, text)
    frame = fetch_frame(opened)
    assert list(frame.columns) == names
    assert len(frame) == row_count
    assert get_header_assumptions(opened) == assumptions


@pytest.mark.parametrize("starts", [[0], [0, 200], [0, 0]], ids=["one_file", "two_files", "copies"])
@pytest.mark.parametrize("names", [["name", "email", "country"], ["name", "street"], ["name"]], ids="-".join)
def test_a_row_of_text_never_becomes_column_names(tmp_path, starts, names):
    for opened in open_texts(tmp_path, *(make_people(start, *names) for start in starts)):
        frame = fetch_frame(opened)
        assert list(frame.columns) == [f"column{index}" for index in range(len(names))]
        assert len(frame) == 200
        assert get_header_assumptions(opened) == [False]
        assert "Doe" not in repr(opened.findings)


@pytest.mark.parametrize("starts", [[0], [0, 200], [0, 0]], ids=["one_file", "two_files", "copies"])
@pytest.mark.parametrize("names", [["name", "email", "country"], ["name", "street"]], ids="-".join)
def test_a_header_above_only_text_is_found(tmp_path, starts, names):
    header = ",".join(names)
    for opened in open_texts(tmp_path, *(f"{header}\n{make_people(start, *names)}" for start in starts)):
        assert list(fetch_frame(opened).columns) == names
        assert not opened.findings


def test_the_other_side_confirms_a_header_that_resembles_the_rows(tmp_path):
    for opened in open_texts(tmp_path, "First,Last\nAnn,Doe\nBob,Roe\n", "Last,First\nPoe,Cy\nLee,Di\n"):
        assert set(fetch_frame(opened).columns) == {"First", "Last"}
        assert not opened.findings


@pytest.mark.parametrize("has_header", [True, False])
def test_a_declared_header_is_not_noted(tmp_path, has_header):
    [opened] = open_texts(tmp_path, "First,Last\nAnn,Doe\nBob,Roe\n", header=has_header)
    assert len(fetch_frame(opened)) == (2 if has_header else 3)
    assert not opened.findings


def test_an_error_about_a_missing_header_quotes_no_row(tmp_path):
    with pytest.raises(ComparisonError, match="no header") as error:
        open_texts(tmp_path, "id,a,b\n1,2,3\n", make_people(0, "name", "street"))
    assert "Doe" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nunknown,unknown\n1,2\n3,4\n5,6\n",
        "a,b\nrefused,not asked\n1,2\n3,4\n5,6\n",
        "a,b\n(blank),(blank)\n1,2\n3,4\n5,6\n",
        "a,b\ns,s\n1,2\n3,4\n5,6\n",
        "op,n\nmean,1\nmax,2\nmin,4\nsum,3\n",
        "word,kind\n" + "add,verb\nred,adjective\n" * 10 + "total,noun\n",
        "op,a,b\nmean,1,1\nmax,2,1\nsum,3,9\n",
        "a,b\n1,2\nNA,NA\n3,4\nNA,NA\n",
        "a,b\n1,\n,\n,4\n5,6\n",
        'a,b\n1,"x\n\n,\ny"\n2,z\n',
        'a,b\n1,x\n2,"y\n"\n',
    ],
)
def test_a_row_that_may_be_data_is_kept(tmp_path, text):
    [opened] = open_texts(tmp_path, text)
    expected = pd.read_csv(tmp_path / "train.csv")
    assert fetch_frame(opened).to_csv(float_format="%g") == expected.astype(object).to_csv().replace(".0", "")
    assert not opened.findings


def test_a_blank_line_inside_text_with_escaped_quotes_is_kept(tmp_path):
    [opened] = open_texts(tmp_path, 'a,b\n1,"say \\"hi\\"\n\nnow"\n2,z\n')
    assert fetch_frame(opened).b.tolist() == ['say "hi"\n\nnow', "z"]
    assert not opened.findings


def test_with_null_padding_a_short_last_line_is_a_row(tmp_path):
    [opened] = open_texts(tmp_path, "a,b\n1,2\n3,4\n5\n", null_padding=True)
    assert fetch_frame(opened).a.tolist() == [1, 3, 5]


def test_json_objects_of_only_nulls_are_kept(tmp_path):
    case = FileCase(lambda table: b'[{"a": 1, "b": 2}, {"a": null, "b": null}]', ".json")
    assert fetch_rows(tmp_path, write_files(tmp_path, case)) == [(1, 2), (None, None)]


def test_rows_of_nulls_are_kept_if_the_other_sides_table_has_them(tmp_path):
    table = pd.DataFrame({"a": [1, np.nan] * 5, "b": [2, np.nan] * 5})
    sources = write_files(tmp_path, PARQUET, CLEAN, tables=[table, table])
    assert len(fetch_rows(tmp_path, sources)) == 10


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "expected", "options", "pandas_options"),
    [
        ("Sales\n\nid,b\n1,5\n2,5\n3,5\n", {"title": [1], "blank": [2]}, {}, {"skiprows": 2}),
        ("id,b\n-,$\n1,5\n2,5\n3,5\n", {"units": [2]}, {}, {}),
        ("id,b\n[s],km/h\n1,5\n2,5\n3,5\n", {"units": [2]}, {}, {}),
        ("id,b\n1,5\n\n  \n2,5\n,\n,\n3,5\n,\n\n", {"blank": [3, 4, 6, 7, 9]}, {}, {}),
        ('id,b\n1,"x\n\ny"\n"",""\n2,z\n3,z\n', {"blank": [5]}, {}, {}),
        ("id,b\n1,5\n2,5\n3,5\nTotal,9\n\n3 rows\n", {"totals": [5], "blank": [6], "footer": [7]}, {}, {}),
        ("town,id\nLyon,1\nBern,2\nOslo,3\nSum:,6\n", {"totals": [5]}, {}, {}),
        ("id,b\n1,5\n# a, b\n,\n2,5\n3,5\n", {"blank": [4]}, {"comment": "#"}, {"comment": "#"}),
        ("id,b\n1,5\n7,7,7\n8\n2,5\n3,5\n", {"malformed": [3, 4]}, {"ignore_errors": True}, {"on_bad_lines": "skip"}),
    ],
)
def test_skipped_lines_are_noted_and_rows_keep_their_pandas_index(
    tmp_path, monkeypatch, text, expected, options, pandas_options, line_ending
):
    monkeypatch.setattr(csv_file, "BLOCK_SIZE", 8)
    [opened] = open_texts(tmp_path, text.replace("\n", line_ending), **options)
    assert fetch_frame(opened).id.tolist() == [1, 2, 3]
    assert get_skipped_lines(opened) == expected
    indices = restore_indices(np.arange(3), opened.skipped_row_indices)
    pandas_frame = pd.read_csv(tmp_path / "train.csv", **pandas_options)
    assert pandas_frame.id.iloc[indices].astype(int).tolist() == [1, 2, 3]


def test_a_file_that_holds_both_sides_is_noted_once_with_all_its_lines_counted(tmp_path):
    [source] = write_files(tmp_path, make_text_case("a,b\n" + "1,2\n\n" * 8))
    train, test = open_sources(tmp_path, [source, Source("test", source.label, path=source.path)])
    [finding] = train.findings
    assert finding.values == {
        "side": "train",
        "file": "train.csv",
        "line_count": 8,
        "groups": [{"reason": "blank", "line_count": 8, "line_numbers": [3, 5, 7, 9, 11]}],
    }
    assert not test.findings


def test_scores_row_selects_the_scored_rows_from_pandas(tmp_path):
    def add_units_and_blank_rows(text):
        return text.replace("new\n", "new\n,EUR,pieces,,,,\n").replace("no\n", "no\n\n,,,,,,\n")

    train, test = write_files(tmp_path, make_csv_case(edit=add_units_and_blank_rows), CLEAN)
    scores = compare(train.path, test.path, key="id", folds=2).scores.query("side == 'train'")
    ids = pd.read_csv(train.path).id.iloc[scores.row]
    assert len(scores) == ROW_COUNT
    assert ids.tolist() == scores.row_key.astype(int).tolist()


def test_a_long_cell_is_read_without_changing_the_csv_modules_limit(tmp_path):
    limit = csv.field_size_limit()
    cell = "x" * (limit + 1)
    [opened] = open_texts(tmp_path, f"a,b\n1,{cell}\n\n2,y\n")
    assert fetch_frame(opened).b.tolist() == [cell, "y"]
    assert csv.field_size_limit() == limit


def test_the_last_row_can_decide_the_types_and_the_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_SIZE", 1000)
    text = "size,town\n" + "1,Lyon\n" * 30_000 + '"2.5",Zürich\n'
    sources = write_files(tmp_path, make_text_case(text, "cp1252"))
    assert fetch_rows(tmp_path, sources)[-1] == (2.5, "Zürich")


def test_the_manuals_read_csv_gives_the_same_rows_and_types(tmp_path):
    days = TABLES[0].sold.dt.strftime("%d/%m/%Y")
    table = TABLES[0].drop(columns="sold").assign(note='a "b",\r\nc ', big=2**100 + 1, price="$5", day=days)
    sources = write_files(tmp_path, CLEAN, tables=[table])
    read_csv = re.search(r"read_csv\(.*\)", MANUAL)[0].replace("data/train.csv", sources[0].path)
    digest = "hash(create_sort_key(row(*columns(*)), 'asc nulls last'))"
    assert fetch_rows(tmp_path, sources, digest) == CURSOR.execute(f"select {digest} from {read_csv}").fetchall()


@pytest.mark.parametrize("side_count", [1, 2])
@pytest.mark.parametrize(
    ("condition", "select_rows"),
    [
        (
            "sold > '2023-06-01' and \"unit price\" > 900",
            lambda table: (table.sold > "2023-06-01") & (table["unit price"] > 900),
        ),
        ("rooms is null or town is null", lambda table: table.rooms.isna() | table.town.isna()),
        ("sold like '% Jan %'", lambda table: table.sold.dt.month == 1),
    ],
)
def test_a_filter_selects_the_same_rows_however_values_are_formatted(tmp_path, condition, select_rows, side_count):
    cases = [READABLE["all_at_once"]] * side_count
    sources = write_files(tmp_path, *cases, conditions=(condition,))
    expected_count = select_rows(TABLES[side_count - 1]).sum()
    assert fetch_rows(tmp_path, sources, f"count(*) filter ({condition})") == [(expected_count,)]


def test_a_path_may_have_special_characters_or_be_a_parquet_pattern(tmp_path):
    directory = tmp_path / "it's [1] día" / "split=train"
    directory.mkdir(parents=True)
    for case in (FileCase(encode_european), PARQUET):
        rows = fetch_rows(directory, write_files(directory, case, case))
        assert np.shape(rows) == TABLES[1].shape
    pattern = Source("train", "", path=str(tmp_path / "*" / "*" / "t*.parquet"))
    assert fetch_rows(directory, [pattern], "count(*), min(split)") == [(2 * ROW_COUNT, "train")]


@pytest.mark.parametrize(
    ("name", "expected"), [("a.csv", "not exist"), ("*.csv", "one file"), ("*.parquet", "no file")]
)
def test_a_missing_file_raises_an_error(tmp_path, name, expected):
    with pytest.raises(ComparisonError, match=expected):
        open_sources(tmp_path, [Source("train", name, path=str(tmp_path / name))])


def test_a_messy_file_gives_the_clean_files_result(tmp_path):
    tables = [TABLES[0], TABLES[1].eval("stock = stock * 3")]

    def compare_with(case):
        train, test = write_files(tmp_path, CLEAN, case, tables=tables)
        return compare(train.path, test.path, key="id", folds=2, test_where="sold > '2023-02-01'")

    expected = compare_with(CLEAN)
    result = compare_with(READABLE["all_at_once"])
    assert result.verdict == expected.verdict == "drifted"
    assert result.auc == expected.auc
    assert result.message == expected.message
    assert result.scores.test_likeness.tolist() == expected.scores.test_likeness.tolist()


def test_declared_text_is_compared_verbatim(tmp_path):
    case = make_csv_case(transform=lambda table: table.fillna({"town": "N/A"}))
    train, test = write_files(tmp_path, CLEAN, case)
    result = compare(train.path, test.path, features=["town"], folds=2, csv_options={"types": {"town": "varchar"}})
    assert result.verdict == "drifted"


@pytest.mark.parametrize("text", ["°C°C", "℃ ℃", "Ã©"])
def test_unusual_utf_8_is_not_decoded_as_another_encoding(tmp_path, text):
    sources = write_files(tmp_path, make_text_case(f"a,b\n0,{text}\n"))
    assert fetch_rows(tmp_path, sources) == [(0, text)]
