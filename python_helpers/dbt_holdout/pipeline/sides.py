"""Opens a comparison's sources, and applies the settings that select each side's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.side import Side
from dbt_holdout.pipeline.roles import ColumnRole, assign_roles, select_columns
from dbt_holdout.pipeline.text_parser import plan_text_parser
from dbt_holdout.sources.engine import Engine
from dbt_holdout.sources.files import is_declared_text, is_text_file
from dbt_holdout.sources.query import SideQuery, TableSchema
from dbt_holdout.sources.source import OpenedSource, Source

VALIDATION_VALUE = "validation"
"""The rows with this value in `split_column` are checked against train too."""


@dataclass(frozen=True)
class Batch:
    """A test side that is ready to be compared with a reference.

    Attributes
    ----------
    roles
        The role of every column of either side.
    validation_query
        The rows that `split_column` marks for validation, if it can mark any.
    shares_relation
        Whether train and test are parts of one table.
    file_findings
        Notes on how the test file was read.
    """

    query: SideQuery
    roles: list[ColumnRole]
    validation_query: SideQuery | None = None
    shares_relation: bool = False
    file_findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class OpenedSide:
    """A side with its filters applied, before its columns have roles."""

    query: SideQuery
    file_findings: tuple[Finding, ...]


def open_sides(engine: Engine, settings: Settings, train: Source, test: Source | None = None) -> list[OpenedSide]:
    """Open `train`, and `test` if it is given. Files are opened together, so each can settle the other's format."""
    sources = [_apply_settings(train, Side.TRAIN, settings, settings.train_where)]
    descriptions = [describe_side(settings, Side.TRAIN, train, train)]
    if test:
        sources.append(_apply_settings(test, Side.TEST, settings, _build_test_filter(settings, train, test)))
        descriptions.append(describe_side(settings, Side.TEST, train, test))
    return _open_sources(engine, settings, sources, descriptions)


def open_test_side(engine: Engine, settings: Settings, train_relation: str, test: Source) -> OpenedSide:
    """Open `test` beside `train_relation`, which has train's column names and types, and is already filtered."""
    train = Source(Side.TRAIN.label, Side.TRAIN.label, relation=train_relation)
    sources = [train, _apply_settings(test, Side.TEST, settings, settings.test_where)]
    descriptions = [train.label, describe_side(settings, Side.TEST, train, test)]
    return _open_sources(engine, settings, sources, descriptions)[Side.TEST]


def prepare_train_query(query: SideQuery) -> SideQuery:
    """Return the query for train's rows, with every column that any batch could be compared on."""
    roles = assign_roles(query.settings, [query.schema], query.engine.dialect)
    query = replace(query, selected_columns=select_columns(roles, Side.TRAIN))
    return _restrict_to_split(query, query.settings.train_value)


def prepare_batch(train_schema: TableSchema, test: OpenedSide, shares_relation: bool) -> Batch:
    """Assign the roles of both sides' columns, and return the queries for the test and validation rows."""
    query = test.query
    settings = query.settings
    roles = assign_roles(settings, [train_schema, query.schema], query.engine.dialect)
    query = replace(query, selected_columns=select_columns(roles, Side.TEST))

    validation_query = None
    if settings.split_column and VALIDATION_VALUE not in (settings.train_value, settings.test_value):
        # Only a filter that both sides share applies to the validation rows.
        conditions = query.source.conditions if settings.train_where == settings.test_where else ()
        source = replace(query.source, name=VALIDATION_VALUE, conditions=conditions)
        validation_query = _restrict_to_split(replace(query, source=source), VALIDATION_VALUE)
    test_query = _restrict_to_split(query, settings.test_value)
    return Batch(test_query, roles, validation_query, shares_relation, test.file_findings)


def describe_side(settings: Settings, side: Side, train: Source, test: Source) -> str:
    """Return the side's table or file and its filters, as `holdout_summary` shows them."""
    is_test = side is Side.TEST
    conditions = []
    if is_test and _is_complement_of_train(settings, train, test):
        conditions.append(f"not ({settings.train_where})")
    if where := settings.test_where if is_test else settings.train_where:
        conditions.append(where)
    if settings.split_column:
        split_value = settings.test_value if is_test else settings.train_value
        conditions.append(f"{settings.split_column} = '{split_value}'")
    label = test.label if is_test else train.label
    return f"{label} where {' and '.join(conditions)}" if conditions else label


def _is_complement_of_train(settings: Settings, train: Source, test: Source) -> bool:
    """Return whether test is every row of train's relation that `train_where` excludes."""
    return train.shares_relation(test) and bool(settings.time and settings.train_where and not settings.split_column)


def _build_test_filter(settings: Settings, train: Source, test: Source) -> str | None:
    """Build the predicate for test's rows."""
    if not _is_complement_of_train(settings, train, test):
        return settings.test_where
    # The line breaks end a trailing comment in a user's filter.
    complement = f"not coalesce(({settings.train_where}\n), false)"
    return f"{complement} and ({settings.test_where}\n)" if settings.test_where else complement


def _apply_settings(source: Source, side: Side, settings: Settings, where: str | None) -> Source:
    """Return `source` with the side's CSV options and with the filter `where`."""
    side_options = settings.test_csv_options if side is Side.TEST else settings.train_csv_options
    csv_options = {**settings.csv_options, **side_options}
    return replace(source, csv_options=csv_options, conditions=(where,) if where else ())


def _open_sources(
    engine: Engine, settings: Settings, sources: Sequence[Source], descriptions: Sequence[str]
) -> list[OpenedSide]:
    """Open `sources` on `engine`, and read their schemas."""
    typed_names = [settings.time] if settings.time else []
    opened_sources = engine.open_sources(sources, typed_names, plan_text_parser)
    sides = []
    for source, opened, description in zip(sources, opened_sources, descriptions, strict=True):
        schema = _read_schema(engine, source, opened, description)
        sides.append(OpenedSide(SideQuery(engine, settings, source, opened.relation, schema), opened.findings))
    return sides


def _read_schema(engine: Engine, source: Source, opened: OpenedSource, description: str) -> TableSchema:
    """Read the names and types of the source's columns."""
    columns = tuple(engine.describe_columns(opened.relation))
    declared_text_names = tuple(column.name for column in columns if is_declared_text(source, column.name))
    has_assumed_header = any(finding.code is FindingCode.ASSUMED_HEADER for finding in opened.findings)
    return TableSchema(description, columns, is_text_file(source), declared_text_names, has_assumed_header)


def _restrict_to_split(query: SideQuery, value: str) -> SideQuery:
    """Restrict `query` to the rows that have `value` in `split_column`, if that is set."""
    if not query.settings.split_column:
        return query
    [column] = query.get_columns([query.settings.split_column])
    return query.add_conditions(f"{query.engine.build_key_text(column)} = {query.engine.quote_literal(value)}")
