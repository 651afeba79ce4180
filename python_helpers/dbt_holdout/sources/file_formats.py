"""Opens one file according to its extension."""

import glob
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.sources.csv_file import CsvFile
from dbt_holdout.sources.csv_layout import MAX_TITLE_ROWS
from dbt_holdout.sources.duckdb_sql import build_literal, build_read_parquet
from dbt_holdout.sources.file_errors import make_file_error, translate_file_errors
from dbt_holdout.sources.json_file import parse_json
from dbt_holdout.sources.parsed_table import ParsedTable
from dbt_holdout.sources.source import Source
from dbt_holdout.sources.text_file import TextFile

FILE_EXTENSION = re.compile(r"(?i)\.(?:(csv|tsv|txt|data|dat|json|jsonl|ndjson)(?:\.gz)?|(parquet|xlsx))$")
RELATIVE_PATH_HINT = "In dbt, paths are relative to the directory of dbt_project.yml"


def get_file_format(source: Source) -> str:
    """Return the extension of the file of `source` without `.gz`, or `csv` if it is not a known one."""
    extension_match = FILE_EXTENSION.search(str(source.path))
    return (extension_match[1] or extension_match[2]).lower() if extension_match else "csv"


def open_file(cursor: Any, source: Source, directory: Path) -> ParsedTable | CsvFile:
    """Open the file of `source`, writing any copies to `directory`.

    A delimited file or a workbook is returned unparsed, because its header and its types depend on the other side.
    """
    location = str(source.path)
    path = Path(location).expanduser()
    is_remote = "://" in location
    is_pattern = glob.has_magic(location) and not path.is_file()
    if not (is_remote or is_pattern or path.is_file()):
        raise make_file_error(source, f"does not exist. {RELATIVE_PATH_HINT}")
    file_format = get_file_format(source)
    with translate_file_errors(source, file_format):
        if file_format == "parquet":
            if is_pattern and not cursor.execute("select 1 from glob(?) limit 1", [location]).fetchall():
                raise make_file_error(source, f"matches no file. {RELATIVE_PATH_HINT}")
            relation = build_read_parquet(path) if path.is_file() else f"read_parquet({build_literal(location)})"
            return ParsedTable.from_relation(cursor, relation)
        if is_pattern:
            raise ComparisonError(
                f"The {source.name} side must be one file, got {source.label}. Combine the files in a model."
            )
        if is_remote:
            path = _download_file(cursor, location, directory)
        if file_format == "xlsx":
            return _convert_workbook(source, path, directory)
        text = TextFile.from_path(source, path)
        if "json" in file_format:
            return ParsedTable.from_relation(cursor, parse_json(cursor, source, text, directory))
        return CsvFile.from_text(source, text)


def _download_file(cursor: Any, url: str, directory: Path) -> Path:
    """Copy the file at `url` to `directory` through DuckDB, which has the user's credentials."""
    path = directory / f"downloaded{Path(url).suffix}"
    content = cursor.execute("select content from read_blob(?)", [url]).fetchall()[0][0]
    path.write_bytes(content)
    return path


def _convert_workbook(source: Source, path: Path, directory: Path) -> CsvFile:
    """Export the table of the workbook at `path` as CSV, so that its layout is detected like any other."""
    csv_path = directory / "sheet.csv"
    _read_first_table(path).to_csv(csv_path, sep=";", header=False, index=False)
    csv_source = replace(source, csv_options=source.csv_options | {"delim": ";", "quote": '"'})
    return CsvFile.from_text(csv_source, TextFile(csv_path, "utf_8"))


def _read_first_table(path: Path) -> pd.DataFrame:
    """Read the cells of the first sheet that has several columns, since a cover sheet has one, or else of the first."""
    with pd.ExcelFile(path, engine="openpyxl") as workbook:
        read_sheet = partial(pd.read_excel, workbook, header=None, dtype=object, na_filter=False)
        for sheet_name in workbook.sheet_names:
            if len(read_sheet(sheet_name, nrows=MAX_TITLE_ROWS).columns) > 1:
                return read_sheet(sheet_name)
        return read_sheet(0)
