"""Decides which parsed columns are features and identifiers, and assigns the rows to folds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbt_holdout.core.column import Column, hash_rows, sort_by_content
from dbt_holdout.core.dataset import Dataset, IdentifierKind
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.formatting import format_list
from dbt_holdout.core.partition import Partition
from dbt_holdout.core.settings import Settings, suggest_name
from dbt_holdout.core.tables import FeatureStatus
from dbt_holdout.model_selection.folds import FoldAssignment, FoldPlan, plan_folds
from dbt_holdout.pipeline.roles import ColumnRole
from dbt_holdout.pipeline.table_reader import ParsedRows, TableReader
from dbt_holdout.preprocessing.identifiers import find_identifiers

MIN_SIGNATURE_FEATURES = 4
"""A signature of fewer features could distinguish all sampled rows and still confuse rows outside the sample."""


@dataclass(frozen=True)
class Layout:
    """The use of each parsed column."""

    features: list[str]
    """In an order that depends only on their values."""
    identifiers: dict[str, IdentifierKind]
    targets: list[str]
    prediction: str | None

    @classmethod
    def from_rows(
        cls,
        rows: ParsedRows,
        reader: TableReader,
        settings: Settings,
        identifiers: Mapping[str, IdentifierKind] | None = None,
    ) -> Layout:
        """Apply the settings to the parsed columns, and search for identifiers unless `identifiers` are given.

        Raises
        ------
        ComparisonError
            If every feature is an identifier.
        """
        names = list_feature_names(reader, settings)
        features = sort_by_content(rows.columns[name] for name in names)
        if identifiers is None:
            identifiers = find_identifiers(features, rows.is_test)
        layout = cls(
            features=[column.name for column in features],
            identifiers={
                name: identifiers[name]
                for name in names
                if name in identifiers and not _matches_any_path(name, reader.roles[name], settings.include)
            },
            targets=reader.get_primary_names(settings.target),
            prediction=next(iter(reader.get_primary_names([settings.prediction or ""])), None),
        )
        if not layout.content_features:
            raise ComparisonError(
                f"Nothing is left to compare once {format_list(names or ['every column'])} is set aside. "
                "Add features to both sides, or name an identifier under include."
            )
        return layout

    @property
    def content_features(self) -> list[str]:
        """The features on which two rows must agree to be duplicates."""
        return [name for name in self.features if self.identifiers.get(name) in (None, IdentifierKind.NUMBERED_TEXT)]


@dataclass(frozen=True)
class FoldedRows:
    """Parsed rows as a `Dataset`, with what is needed to assign further rows to the same folds."""

    dataset: Dataset
    plan: FoldPlan
    assignment: FoldAssignment
    feature_hash: np.ndarray
    """Each row's hash of all its content features."""
    signature_features: list[str]
    """Enough content features that two sampled rows which agree on them agree on all."""


def list_feature_names(reader: TableReader, settings: Settings) -> list[str]:
    """Return the parsed columns that `features` and `exclude` leave to be compared."""
    names = []
    for name, role in reader.roles.items():
        is_listed = not settings.features or _matches_any_path(name, role, settings.features)
        if role.status is FeatureStatus.USED and is_listed and not _matches_any_path(name, role, settings.exclude):
            names.append(name)
    return names


def validate_paths(settings: Settings, roles: Sequence[ColumnRole], reader: TableReader) -> None:
    """Raise a `ComparisonError` if a setting names a nested field that neither side has."""
    stored_names = {role.name.lower() for role in roles}
    for path in (*settings.features, *settings.exclude, *settings.include):
        is_parsed = any(_matches_any_path(name, role, [path]) for name, role in reader.roles.items())
        if path.lower() not in stored_names and not is_parsed:
            fix = suggest_name(path, reader.roles) or "Name the whole column, or one of its fields."
            raise ComparisonError(f"The settings name the field {path}, which neither side has. {fix}")


def assign_folds(rows: ParsedRows, layout: Layout, settings: Settings, *, short_signature: bool = False) -> FoldedRows:
    """Assign `rows` to folds that keep groups and duplicates together.

    With `short_signature`, duplicates are recognised by few features, so that scoring all rows fetches few columns.
    """
    columns = sorted((rows.columns[name] for name in layout.content_features), key=lambda column: column.is_constant)
    feature_hash = hash_rows(columns, len(rows))
    signature_columns = _shorten_signature(columns, feature_hash) if short_signature else columns
    signature = feature_hash if len(signature_columns) == len(columns) else hash_rows(signature_columns, len(rows))

    has_shared_keys = bool(settings.key) and len(pd.unique(rows.entity)) < len(rows)
    plan = plan_folds(
        rows.entity,
        signature,
        rows.is_test,
        columns,
        folds=settings.folds,
        seed=settings.seed,
        grouped=bool(settings.group) or has_shared_keys,
    )
    assignment = plan.assign(rows.entity, signature)
    dataset = Dataset(
        features={name: rows.columns[name] for name in layout.features},
        partition=Partition.from_group_hashes(rows.is_test, assignment.fold, assignment.group, settings.folds),
        identifiers=layout.identifiers,
        targets={name: rows.columns[name] for name in layout.targets},
        prediction=rows.columns[layout.prediction] if layout.prediction else None,
    )
    return FoldedRows(dataset, plan, assignment, feature_hash, [column.name for column in signature_columns])


def _shorten_signature(columns: list[Column], feature_hash: np.ndarray) -> list[Column]:
    """Return a short prefix of `columns` that distinguishes as many rows as all of them do."""
    distinct_count = len(pd.unique(feature_hash))
    length = MIN_SIGNATURE_FEATURES
    while length < len(columns) and len(pd.unique(hash_rows(columns[:length], len(feature_hash)))) < distinct_count:
        length *= 2
    return columns[:length]


def _matches_any_path(name: str, role: ColumnRole, paths: Collection[str]) -> bool:
    """Return whether the parsed column `name` is one of `paths`, or was parsed out of one."""
    name = name.lower()
    # A path that is shorter than the stored column's name refers to another column.
    candidates = (path.lower() for path in paths if len(path) >= len(role.name))
    return any(name == path or name.startswith((f"{path}.", f"{path} (")) for path in candidates)
