"""One small table, and the ways in which users save it to a file."""

import csv
import gzip
import io
import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

ROW_COUNT = 120
EXCEL_EPOCH_ORDINAL = 693_594


def make_table(seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(ROW_COUNT) + seed * ROW_COUNT,
            "unit price": random.lognormal(7, 1, ROW_COUNT).round(2),
            "stock": random.integers(200, 90_000, ROW_COUNT),
            "rooms": random.choice([1, 2, 3, np.nan], ROW_COUNT),
            "town": random.choice(["Zürich", "Lyon", "'s-Hertogenbosch", "#1 Hill", "Œuvre €", None], ROW_COUNT),
            "sold": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 365, ROW_COUNT), "D"),
            "new": random.choice(["yes", "no"], ROW_COUNT),
        }
    )


def make_csv_encoder(*, transform=None, edit=None, encoding="utf-8", **to_csv_options):
    """Return a function from a table to bytes. `transform` changes the table first, and `edit` the text afterwards."""
    options = {"index": False, "lineterminator": "\n"} | to_csv_options

    def encode(table):
        if transform:
            table = transform(table)
        text = table.to_csv(**options)
        if edit:
            text = edit(text)
        return text.encode(encoding)

    return encode


def format_columns(**formatters):
    """Return a transform that applies each formatter to the non-null values of the column of its name."""

    def transform(table):
        columns = {name: table[name].map(formatter, na_action="ignore") for name, formatter in formatters.items()}
        return table.assign(**columns)

    return transform


def group_digits(thousands, decimal):
    """Return a transform that writes the numeric columns with these separators."""

    def format_number(number):
        return f"{number:,}".translate({ord(","): thousands, ord("."): decimal})

    return format_columns(**dict.fromkeys(["unit price", "stock", "rooms"], format_number))


def reverse_and_pad_names(table):
    return table.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")


def format_mixed_date(day):
    return f"{day:%d/%m/%Y}" if day.day % 2 else f"{day:%F}"


def encode_workbook(table):
    file = io.BytesIO()
    table.to_excel(file, index=False, startrow=2)
    return file.getvalue()


def format_records(table, **options):
    return table.to_json(orient="records", date_format="iso", **options)


encode_clean = make_csv_encoder()
encode_european = make_csv_encoder(sep=";", decimal=",")
make_days_ambiguous = format_columns(sold=lambda day: day.replace(day=day.day % 12 + 1))


@dataclass(frozen=True)
class FileCase:
    """A way to save a table, with the `csv_options` to read it."""

    encode: object
    suffix: str = ".csv"
    options: dict = field(default_factory=dict)
    expected_error: str = ""
    """A part of the error's message, if the file cannot be read."""


def make_csv_case(suffix=".csv", options=None, expected_error="", **encoder_options):
    return FileCase(make_csv_encoder(**encoder_options), suffix, options or {}, expected_error)


CLEAN = FileCase(encode_clean)
PARQUET = FileCase(pd.DataFrame.to_parquet, ".parquet")
READABLE = {
    "tabs": make_csv_case(sep="\t", suffix=".TSV"),
    "gzip": FileCase(lambda table: gzip.compress(encode_clean(table)), ".csv.gz"),
    "windows": make_csv_case(encoding="utf-8-sig", lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "mixed_line_ends": make_csv_case(edit=lambda text: text.replace("\n", "\r\n", 9)),
    "blank_rows": make_csv_case(edit=lambda text: text.replace("no\n", "no\n\n  \n,,,,,,\n")),
    "title": make_csv_case(edit=lambda text: "Sales, 2023\n\n" + text),
    "padded_title": make_csv_case(edit=lambda text: "Sales,,,,,,\nMade on,2024-01-05,,,,,\n,,,,,,\n" + text),
    "units_row": make_csv_case(edit=lambda text: text.replace("new\n", "new\n,EUR,pieces,,,,\n")),
    "footer": make_csv_case(edit=lambda text: text + "Total,9,9,9,,,\n\n120 rows\n"),
    "headers": make_csv_case(transform=reverse_and_pad_names),
    "underscores": make_csv_case(edit=lambda text: text.replace("unit price", "Unit_Price")),
    "no_header": make_csv_case(header=False, suffix=".data"),
    "no_header_and_decimal_commas": make_csv_case(header=False, sep=";", decimal=","),
    "row_names": make_csv_case(index=True, index_label=False),
    "trailing_delimiters": make_csv_case(edit=lambda text: text.replace("\n", ",,\n")),
    "single_quotes": make_csv_case(quotechar="'", quoting=csv.QUOTE_ALL),
    "space_after_comma": make_csv_case(edit=lambda text: text.replace(",", ", "), suffix=".txt"),
    "runs_of_spaces": make_csv_case(
        sep=" ", na_rep="NA", edit=lambda text: text.replace(" 2023", "   2023"), suffix=".dat"
    ),
    "decimal_commas": FileCase(encode_european),
    "thousands": make_csv_case(transform=group_digits(",", ".")),
    "thousands_spaces": make_csv_case(transform=group_digits("\N{NO-BREAK SPACE}", ","), sep=";"),
    "all_at_once": make_csv_case(transform=group_digits(".", ","), sep=";", na_rep="N/A", date_format="%d %b %Y"),
    "currency": make_csv_case(transform=format_columns(stock="${:,}".format)),
    "null_word": make_csv_case(na_rep="\\N"),
    "windows_1252": make_csv_case(encoding="cp1252"),
    "utf_16": make_csv_case(encoding="utf-16", sep="\t", suffix=".txt"),
    "split_accents": make_csv_case(edit=lambda text: unicodedata.normalize("NFD", text)),
    "day_first": make_csv_case(date_format="%d.%m.%Y"),
    "month_names": make_csv_case(date_format="%B %d, %Y"),
    "minutes": make_csv_case(date_format="%m/%d/%Y %I:%M %p"),
    "compact_dates": make_csv_case(date_format="%Y%m%d"),
    "short_years": make_csv_case(date_format="%d/%m/%y"),
    "spreadsheet_days": make_csv_case(transform=format_columns(sold=lambda day: day.toordinal() - EXCEL_EPOCH_ORDINAL)),
    "mixed_dates": make_csv_case(transform=format_columns(sold=format_mixed_date)),
    "json_lines": FileCase(lambda table: format_records(table, lines=True).encode(), ".jsonl"),
    "wrapped_json": FileCase(lambda table: f'{{"data": {format_records(table)}}}'.encode("utf-16"), ".json"),
    "workbook": FileCase(encode_workbook, ".xlsx"),
}
NAMES = list(make_table(0).columns)
READABLE_WITH_OPTIONS = {
    "numbers": make_csv_case(
        transform=group_digits(".", ","), sep=";", options={"decimal_separator": ",", "thousands": ".", "sep": ";"}
    ),
    "nulls": make_csv_case(na_rep="unknown", options={"nullstr": ["", "unknown"]}),
    "dates": make_csv_case(date_format="%j of %Y", options={"dateformat": "%j of %Y"}),
    "encoding": make_csv_case(encoding="gb18030", options={"encoding": "gb18030"}),
    "needless_encoding": FileCase(encode_clean, options={"encoding": "latin-1"}),
    "no_byte_order_mark": make_csv_case(encoding="utf-16-le", options={"encoding": "utf-16-le"}),
    "named_utf_16": make_csv_case(encoding="utf-16", options={"encoding": "utf-16"}),
    "skip": make_csv_case(edit=lambda text: "a,b,c,d,e,f,g\n" + text, options={"skip": 1}),
    "names": make_csv_case(header=False, options={"header": False, "names": NAMES}),
    "padding": make_csv_case(edit=lambda text: text.replace(",", ", "), options={"delim": ", "}),
    "long_delimiter": make_csv_case(edit=lambda text: text.replace(",", "::"), options={"delim": "::"}),
    "one_space": make_csv_case(sep=" ", options={"delim": " "}),
    "short_rows": make_csv_case(
        columns=[*NAMES[:4], *NAMES[5:], "town"],
        edit=lambda text: text.replace(",\n", "\n"),
        options={"null_padding": True},
    ),
    "long_row": make_csv_case(
        edit=lambda text: text + "999,1,1,1,Lyon,secret,2023-01-01,no\n", options={"ignore_errors": True}
    ),
}
UNREADABLE = {
    "empty": FileCase(lambda table: b"", expected_error="is empty"),
    "unknown_option": FileCase(encode_clean, options={"delimeter": ";"}, expected_error="delimeter"),
    "wrong_type": FileCase(
        encode_clean, options={"types": {"town": "int"}}, expected_error="types and formats in test_csv_options"
    ),
    "short_rows": FileCase(READABLE_WITH_OPTIONS["short_rows"].encode, expected_error="null_padding: true"),
    "long_row": FileCase(
        READABLE_WITH_OPTIONS["long_row"].encode, expected_error=f"more fields on line {ROW_COUNT + 2}"
    ),
    "no_header_and_a_column_less": make_csv_case(
        header=False, columns=NAMES[:-1], expected_error="header: false, names"
    ),
    "another_encoding": FileCase(
        lambda table: encode_clean(table) + "1,1,1,1,、,,no\n".encode("shift_jis"), expected_error="encoding:"
    ),
    "json_keys_differ_in_case": FileCase(
        lambda table: b'[{"user": {"id": 1}}, {"user": {"ID": 2}}]', ".json", expected_error="two keys named `id`"
    ),
    "json_by_columns": FileCase(
        lambda table: table.to_json(date_format="iso").encode(), ".json", expected_error="orient='records'"
    ),
    **{
        f"not{suffix}": FileCase(encode_clean, suffix, expected_error="is damaged")
        for suffix in (".parquet", ".xlsx", ".json", ".csv.gz")
    },
}
