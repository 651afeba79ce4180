"""Assigns each stored column its role from the settings. Names match in any case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.formatting import format_list
from dbt_holdout.core.settings import Settings, suggest_name
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import FeatureStatus
from dbt_holdout.preprocessing.identifiers import is_time_name
from dbt_holdout.sources.engine import SqlColumn
from dbt_holdout.sources.filters import find_filter_columns
from dbt_holdout.sources.query import TableSchema

MAX_FEATURE_COLUMNS = 5_000
COLUMN_SETTINGS = ("split_column", "key", "group", "prediction", "by")
"""The settings whose columns both sides must have."""
PATH_SETTINGS = ("features", "exclude", "include")
"""The settings that may name a field inside a column, such as `device.os`."""
HEADER_FIX = "It is uncertain whether the file has a header. Set csv_options: {header: true} or {header: false}."

type ColumnsByName = Mapping[str, SqlColumn]


@dataclass(frozen=True)
class ColumnRole:
    """How one stored column is used."""

    name: str
    """The name as train spells it."""
    alias: str
    """Its name in our queries. A train column's alias does not depend on test."""
    status: FeatureStatus
    sql_columns: tuple[SqlColumn | None, ...]
    """By `Side`, with None where that side lacks it."""
    is_filter_column: bool = False
    """Whether it is excluded because `train_where` or `test_where` selects the sides by it."""

    @property
    def is_excluded_time(self) -> bool:
        """Whether it is not a feature, but may show that test is later than train."""
        if self.status not in (FeatureStatus.EXCLUDED, FeatureStatus.KEY) or not all(self.sql_columns):
            return False
        kinds = {column.kind for column in self.sql_columns if column}
        return kinds == {ColumnKind.TIMESTAMP} or (ColumnKind.NESTED not in kinds and is_time_name(self.name))

    @property
    def is_compared(self) -> bool:
        """Whether it is a feature, a target or the prediction."""
        return self.status in (FeatureStatus.USED, FeatureStatus.TARGET, FeatureStatus.PREDICTION)

    @property
    def is_selected(self) -> bool:
        """Whether its values are fetched."""
        return self.is_compared or self.is_excluded_time


def assign_roles(settings: Settings, schemas: Sequence[TableSchema], dialect: str) -> list[ColumnRole]:
    """Assign a role to every column of train, and then to those that only test has.

    Parameters
    ----------
    schemas
        Train's and test's, or train's alone.
    dialect
        The SQL dialect of the filters.

    Raises
    ------
    ComparisonError
        If a setting names a missing column, or if there are no feature columns or too many.
    """
    sides = [schema.columns_by_name for schema in schemas]
    train = sides[0]
    test = sides[-1]
    all_columns = train | test | train
    _validate_column_names(settings, schemas)

    declared_statuses = _get_declared_statuses(settings)
    listed_features = {_find_root_column(path, all_columns) for path in settings.features}
    filter_columns = find_filter_columns(settings.train_where, settings.test_where, dialect)
    filter_columns -= {name.lower() for name in settings.include} | declared_statuses.keys()

    roles = []
    for index, (name, column) in enumerate(all_columns.items()):
        if name in declared_statuses:
            status = declared_statuses[name]
        elif name in filter_columns or (listed_features and name not in listed_features):
            status = FeatureStatus.EXCLUDED
        elif name not in test:
            status = FeatureStatus.TRAIN_ONLY
        elif name not in train:
            status = FeatureStatus.TEST_ONLY
        else:
            status = FeatureStatus.USED
        sql_columns = tuple(side.get(name) for side in sides)
        roles.append(ColumnRole(column.name, f"holdout_{index}", status, sql_columns, name in filter_columns))
    _validate_feature_count(roles, schemas)
    return roles


def select_columns(roles: Sequence[ColumnRole], side: Side) -> dict[str, SqlColumn]:
    """Return the columns to fetch from `side`, by alias."""
    return {role.alias: column for role in roles if role.is_selected and (column := role.sql_columns[side])}


def validate_setting_columns(settings: Settings, setting: str, schemas: Sequence[TableSchema], location: str) -> None:
    """Raise a `ComparisonError` that names `location` if `setting` names a column that none of `schemas` has."""
    columns: dict[str, SqlColumn] = {}
    for schema in schemas:
        columns |= schema.columns_by_name
    value = getattr(settings, setting) or ()
    for name in [value] if isinstance(value, str) else value:
        is_path = setting in PATH_SETTINGS and _find_root_column(name, columns)
        if name.lower() in columns or is_path:
            continue
        names = [column.name for column in columns.values()]
        fix = suggest_name(name, names) or f"Name one of {format_list(names, 8)}."
        if any(schema.has_assumed_header for schema in schemas):
            fix = HEADER_FIX
        raise ComparisonError(f"{setting} names the column {name}, which is not in {location}. {fix}")


def _get_declared_statuses(settings: Settings) -> dict[str, FeatureStatus]:
    """Return the status that the settings give each column, by lower-case name. A later entry overrides an earlier."""
    names_by_status = {
        FeatureStatus.EXCLUDED: (*settings.exclude, settings.split_column, settings.time),
        FeatureStatus.PREDICTION: (settings.prediction,),
        FeatureStatus.GROUP: settings.group,
        FeatureStatus.KEY: settings.key,
        FeatureStatus.TARGET: settings.target,
    }
    statuses: dict[str, FeatureStatus] = {}
    for status, names in names_by_status.items():
        statuses |= {name.lower(): status for name in names if name}
    return statuses


def _find_root_column(path: str, columns: ColumnsByName) -> str | None:
    """Return the lower-case name of the column that `path` names or lies inside, if there is one."""
    parts = path.lower().split(".")
    prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next((prefix for prefix in prefixes if prefix in columns), None)


def _validate_column_names(settings: Settings, schemas: Sequence[TableSchema]) -> None:
    """Raise an error for the first setting that names a missing column. Some may name a column of test alone."""
    for setting in COLUMN_SETTINGS:
        for side, schema in zip(Side, schemas, strict=False):
            validate_setting_columns(settings, setting, [schema], f"the {side.label} side")
    if len(schemas) == len(Side):
        validate_setting_columns(settings, "time", [schemas[Side.TEST]], "the test side")
        for setting in ("target", *PATH_SETTINGS):
            validate_setting_columns(settings, setting, schemas, "either side")


def _validate_feature_count(roles: Sequence[ColumnRole], schemas: Sequence[TableSchema]) -> None:
    """Raise an error if there is no feature column, or more than `MAX_FEATURE_COLUMNS`."""
    train, test = schemas[0], schemas[-1]
    if train.columns_by_name.keys().isdisjoint(test.columns_by_name):
        if train.has_assumed_header or test.has_assumed_header:
            # The names may be one row's values, so they are not quoted.
            raise ComparisonError(f"The sides share no column. {HEADER_FIX}")
        train_names = format_list([column.name for column in train.columns], 3)
        test_names = format_list([column.name for column in test.columns], 3)
        raise ComparisonError(
            f"The sides share no column: train has {train_names}, and test has {test_names}. "
            "Give them the same column names."
        )
    feature_count = sum(role.status is FeatureStatus.USED for role in roles)
    if not feature_count:
        raise ComparisonError(
            "The sides share no column that can be compared: each is the key, the group, the target, excluded, "
            "or on one side only. Select the same features on both sides."
        )
    if feature_count > MAX_FEATURE_COLUMNS:
        raise ComparisonError(
            f"The comparison has {feature_count:,} feature columns; the maximum is {MAX_FEATURE_COLUMNS:,}. "
            "Set features or exclude, or divide the columns among several comparisons."
        )
