"""Opens sources that may be files. Parquet is queried directly, and any other file is parsed once into Parquet."""

import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt_holdout.sources.column_matching import match_by_index, match_by_name, normalize_name
from dbt_holdout.sources.csv_file import CsvFile
from dbt_holdout.sources.csv_types import get_declared_types
from dbt_holdout.sources.duckdb_sql import quote_identifier
from dbt_holdout.sources.file_errors import translate_file_errors
from dbt_holdout.sources.file_formats import get_file_format, open_file
from dbt_holdout.sources.parsed_table import ParsedTable, fetch_types
from dbt_holdout.sources.source import OpenedSource, Source, TextParserPlanner
from dbt_holdout.sources.typed_columns import parse_text_columns

GENERATED_NAME = re.compile(r"column\d+")
"""DuckDB's name for a column that has none."""
TEXT_TYPE_NAMES = ("varchar", "text", "string")


def is_text_file(source: Source) -> bool:
    """Return whether `source` is a file whose column types are inferred from text."""
    return source.path is not None and get_file_format(source) != "parquet"


def is_declared_text(source: Source, name: str) -> bool:
    """Return whether `csv_options` declares the column `name` as text, which is then compared verbatim."""
    return get_declared_types(source).get(normalize_name(name)) in TEXT_TYPE_NAMES


def open_files(
    cursor: Any,
    sources: Sequence[Source],
    directory: Path,
    typed_names: Collection[str],
    text_parser: TextParserPlanner,
) -> list[OpenedSource]:
    """Make each source queryable on a DuckDB cursor.

    Parameters
    ----------
    cursor
        A DuckDB cursor.
    sources
        One source, or train's and test's. Each is a file or a relation.
    directory
        The directory for the parsed rows.
    typed_names, text_parser
        As in `Engine.open_sources`.

    Returns
    -------
    list of OpenedSource
        One for each of `sources`. If both are the same file, only the first has the findings.
    """
    if not any(map(is_text_file, sources)):
        return [OpenedSource(_open_typed_source(cursor, source, directory)) for source in sources]
    directory.mkdir(parents=True, exist_ok=True)
    first, *others = sources
    if all(first.shares_relation(other) and first.csv_options == other.csv_options for other in others):
        [opened] = _open_distinct_sources(cursor, [first], directory)
        opened_sources = [opened, *(replace(opened, findings=()) for _ in others)]
    else:
        opened_sources = _open_distinct_sources(cursor, sources, directory)

    filter_texts = list(typed_names)
    for source in sources:
        filter_texts += source.conditions
    relations = [opened.relation for opened in opened_sources]
    column_names = [
        _find_filtered_text_columns(cursor, source, relation, " ".join(filter_texts))
        for source, relation in zip(sources, relations, strict=True)
    ]
    relations = parse_text_columns(cursor, sources, relations, column_names, directory, text_parser)
    return [replace(opened, relation=relation) for opened, relation in zip(opened_sources, relations, strict=True)]


def _open_typed_source(cursor: Any, source: Source, directory: Path) -> str:
    """Return the SQL that follows `from` for a relation or a Parquet file."""
    if source.path is None:
        return str(source.relation)
    table = open_file(cursor, source, directory)
    assert isinstance(table, ParsedTable)
    return table.relation


def _open_distinct_sources(cursor: Any, sources: Sequence[Source], directory: Path) -> list[OpenedSource]:
    """Parse each source, and rename the columns of text files to match the other side's."""
    tables = _parse_sources(cursor, sources, directory)
    # Settings use train's names, unless train has no header or is the only text file.
    naming_index = min(
        range(len(tables)), key=lambda index: (not tables[index].has_names, is_text_file(sources[index]))
    )
    opened_sources = []
    for source, table in zip(sources, tables, strict=True):
        relation = table.relation
        if is_text_file(source):
            new_names = _match_columns(source, table, tables[naming_index], tables)
            columns = [f"{quote_identifier(old)} as {quote_identifier(new)}" for old, new in new_names.items()]
            relation = f"(select {', '.join(columns)} from {relation} as t)"
        opened_sources.append(OpenedSource(relation, table.findings, table.skipped_row_indices))
    return opened_sources


def _parse_sources(cursor: Any, sources: Sequence[Source], directory: Path) -> list[ParsedTable]:
    """Parse each source. Delimited files are parsed last, so that the other side can resolve their ambiguities."""
    directories = [Path(tempfile.mkdtemp(dir=directory)) for _ in sources]
    contents: list[ParsedTable | CsvFile] = []
    for source, source_directory in zip(sources, directories, strict=True):
        if source.path is None:
            contents.append(ParsedTable.from_relation(cursor, str(source.relation)))
        else:
            contents.append(open_file(cursor, source, source_directory))
    tables = {index: content for index, content in enumerate(contents) if isinstance(content, ParsedTable)}
    csv_files = {index: content for index, content in enumerate(contents) if isinstance(content, CsvFile)}
    keeps_null_rows = bool(csv_files) and any(_has_null_row(cursor, table) for table in tables.values())
    for index, file in csv_files.items():
        header = file.decide_header(_get_other_names(file, contents))
        other_table = next(iter(tables.values()), None)
        with translate_file_errors(file.source, get_file_format(file.source)):
            tables[index] = file.parse(cursor, directories[index], header, other_table, keeps_null_rows)
    return [tables[index] for index in range(len(sources))]


def _has_null_row(cursor: Any, table: ParsedTable) -> bool:
    """Return whether `table` has a row in which every column is null."""
    return bool(cursor.execute(f"from {table.relation} as t where columns(*) is null limit 1").fetchall())


def _get_other_names(file: CsvFile, contents: Sequence[ParsedTable | CsvFile]) -> Sequence[str]:
    """Return the column names or the first row of the side other than `file`, if they can confirm a header."""
    for content in contents:
        if isinstance(content, ParsedTable):
            return list(content.types)
        # Files that share their second row too may be copies, whose first rows match even if they are data.
        if content.layout.rows[:2] != file.layout.rows[:2]:
            return content.layout.rows[0]
    return ()


def _match_columns(
    source: Source, table: ParsedTable, naming_table: ParsedTable, tables: Sequence[ParsedTable]
) -> dict[str, str]:
    """Map each column to keep of the text file's `table` to its name in `naming_table`."""
    names = list(table.types)
    reference_names = list(naming_table.types)
    if not naming_table.has_names:
        return {name: name for name in names}
    if not table.has_names:
        return match_by_index(source, names, reference_names)
    # An unnamed column on one side only is a data frame's index, or follows a delimiter that ends each line.
    shared_names = set.intersection(*(set(other.types) for other in tables))
    kept_names = [name for name in names if name in shared_names or not GENERATED_NAME.fullmatch(name)]
    return match_by_name(kept_names or names, reference_names)


def _find_filtered_text_columns(cursor: Any, source: Source, relation: str, filter_text: str) -> list[str]:
    """Find the columns of a text file that DuckDB left as text, and whose names occur in `filter_text`.

    The search is lexical, because a column that is parsed needlessly keeps its values, whereas one that is missed
    would be compared as text.
    """
    if not filter_text or not is_text_file(source):
        return []
    unescaped_text = filter_text.replace('""', '"')
    names = []
    for name, type_name in fetch_types(cursor, relation).items():
        is_mentioned = re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", unescaped_text)
        if type_name == "VARCHAR" and is_mentioned and not is_declared_text(source, name):
            names.append(name)
    return names
