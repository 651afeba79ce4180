"""Parses the engine's rows into the columns that are compared."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from dbt_holdout.core.column import Column, ColumnKind, hash_rows, sort_by_content
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.hashing import hash_text, mix_bits
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import FeatureStatus
from dbt_holdout.pipeline.roles import ColumnRole
from dbt_holdout.pipeline.text_labels import convert_to_text_labels, find_text_label_columns
from dbt_holdout.preprocessing.reading import ColumnReader, StoredColumn, plan_reader
from dbt_holdout.sources.sampling import RawSample

UNUSED_HASH_BITS = np.uint64(4)
"""An engine's hashes have 60 bits, and ids that are computed here keep to that range."""


@dataclass(frozen=True)
class ParsedRows:
    """Sampled rows of one side or of both, with every selected column parsed."""

    columns: dict[str, Column]
    row_id: np.ndarray
    entity: np.ndarray
    """The hash of each row's group, or else its `row_id`."""
    is_test: np.ndarray
    sample_index: np.ndarray
    """Each row's index in its side's sample."""

    def __len__(self) -> int:
        return len(self.row_id)

    @property
    def stacked_index(self) -> np.ndarray:
        """Each row's index in train's sample followed by test's."""
        return self.sample_index + self.is_test * np.count_nonzero(~self.is_test)

    def take(self, indices: np.ndarray) -> ParsedRows:
        """Return the rows at `indices`."""
        return ParsedRows(
            columns={name: column.take(indices) for name, column in self.columns.items()},
            row_id=self.row_id[indices],
            entity=self.entity[indices],
            is_test=self.is_test[indices],
            sample_index=self.sample_index[indices],
        )

    def add_missing_columns(self, other: ParsedRows) -> ParsedRows:
        """Return these rows with a null column for each that only `other` has."""
        columns = dict(self.columns)
        for name, template in other.columns.items():
            if name not in columns:
                null_value = -1 if template.kind is ColumnKind.TEXT else np.nan
                nulls = np.full((len(self), *template.values.shape[1:]), null_value, template.values.dtype)
                columns[name] = replace(template, values=nulls)
        return replace(self, columns=columns)

    def identify_by_content(self, seed: int) -> ParsedRows:
        """Replace each `row_id` with a hash of the row's parsed values, and sort by it.

        Every engine and file format agrees on a keyless row's values, but not on its digest.
        """
        content = hash_rows(sort_by_content(self.columns.values()), len(self)) + self.is_test
        occurrence = pd.Series(content).groupby(content).cumcount().to_numpy(np.uint64)
        row_id = mix_bits(mix_bits(content ^ hash_text(str(seed))) + occurrence) >> UNUSED_HASH_BITS
        entity = np.where(self.entity == self.row_id, row_id, self.entity)
        return replace(self, row_id=row_id, entity=entity).take(np.argsort(row_id, kind="stable"))


@dataclass(frozen=True)
class TableReader:
    """Parses any batch of either side in the formats that were chosen from the samples."""

    readers: Mapping[str, ColumnReader]
    """By the stored column's alias."""
    roles: Mapping[str, ColumnRole]
    """By the parsed column's name. One stored column can yield several."""
    text_label_names: Sequence[str] = ()
    """The target and the prediction, if they are numbered classes of which some are text."""

    @classmethod
    def from_samples(cls, roles: Sequence[ColumnRole], samples: Sequence[RawSample]) -> TableReader:
        """Choose each selected column's format from `samples`: train's and test's, or train's alone."""
        readers = {}
        parsed_roles: dict[str, ColumnRole] = {}
        used_names = {role.name for role in roles if not role.is_selected}
        for role in roles:
            if not role.is_selected:
                continue
            reader = plan_reader(role.name, _get_stored_columns(role, samples))
            if clashes := used_names.intersection(reader.names):
                raise ComparisonError(
                    f"Two columns would be named {min(clashes)}, one of them inside another. Rename one."
                )
            used_names.update(reader.names)
            readers[role.alias] = reader
            parsed_roles |= dict.fromkeys(reader.names, role)
        return cls(readers, parsed_roles)._with_text_labels(samples)

    def read_columns(self, rows: pa.Table, side: Side, names: Collection[str] | None = None) -> dict[str, Column]:
        """Parse at least the columns `names`, or by default all, of those that `side` has."""
        roles = [self.roles[name] for name in (self.roles if names is None else names)]
        columns = {}
        for alias, role in {role.alias: role for role in roles}.items():
            if not role.sql_columns[side]:
                continue
            # A reader that was planned on one side knows it as its first.
            planned_side = side if all(role.sql_columns) else Side.TRAIN
            is_categorical = any(column.is_categorical for column in role.sql_columns[:1] if column)
            for column in self.readers[alias].read(rows[alias], planned_side):
                columns[column.name] = replace(column, is_categorical=True) if is_categorical else column
        for name in columns.keys() & self.text_label_names:
            columns[name] = convert_to_text_labels(columns, name)
        return columns

    def read_rows(self, rows: pa.Table, side: Side) -> ParsedRows:
        """Parse a sample of `side`."""
        return ParsedRows(
            columns=self.read_columns(rows, side),
            row_id=get_hashes(rows, "row_id"),
            entity=get_hashes(rows, "entity"),
            is_test=np.full(len(rows), side is Side.TEST),
            sample_index=np.arange(len(rows)),
        )

    def get_path(self, name: str) -> tuple[str, ...] | None:
        """Return the struct fields that lead to the parsed column `name`, if plain SQL gives its values."""
        return self.readers[self.roles[name].alias].get_path(name)

    def get_primary_names(self, stored_names: Sequence[str]) -> list[str]:
        """Return the first parsed column of each of `stored_names`."""
        primary_names: dict[str, str] = {}
        for name, role in self.roles.items():
            primary_names.setdefault(role.name.lower(), name)
        return [primary_names[name.lower()] for name in stored_names if name.lower() in primary_names]

    def _with_text_labels(self, samples: Sequence[RawSample]) -> TableReader:
        """Return this reader with `text_label_names` chosen from `samples`."""

        def get_names_by_status(status: FeatureStatus) -> list[str]:
            """Return the first parsed column of each stored column with `status`."""
            stored_names = dict.fromkeys(role.name for role in self.roles.values() if role.status is status)
            return self.get_primary_names(list(stored_names))

        predictions = get_names_by_status(FeatureStatus.PREDICTION)
        names = []
        for target in get_names_by_status(FeatureStatus.TARGET):
            # Unparsed text is a second parsed column, so a target with only one needs no look at its values.
            if len(self.readers[self.roles[target].alias].names) > 1:
                read_names = [target, *predictions]
                sides = [
                    self.read_columns(sample.rows, side, read_names)
                    for side, sample in zip(Side, samples, strict=False)
                ]
                names += find_text_label_columns(sides, target, next(iter(predictions), None))
        return replace(self, text_label_names=names)


def get_hashes(rows: pa.Table, name: str) -> np.ndarray:
    """Return the bigint column `name` as unsigned hashes."""
    return rows[name].to_numpy().view(np.uint64)


def pool_rows(train: ParsedRows, test: ParsedRows) -> ParsedRows:
    """Concatenate both sides, and sort them by `row_id`."""
    train, test = train.add_missing_columns(test), test.add_missing_columns(train)
    row_id = np.r_[train.row_id, test.row_id]
    order = np.argsort(row_id, kind="stable")
    # Sorting each column as it is concatenated avoids holding two copies of all of them.
    columns = {
        name: Column.concatenate([train.columns[name], test.columns[name]]).take(order) for name in train.columns
    }
    return ParsedRows(
        columns=columns,
        row_id=row_id[order],
        entity=np.r_[train.entity, test.entity][order],
        is_test=order >= len(train),
        sample_index=np.r_[np.arange(len(train)), np.arange(len(test))][order],
    )


def _get_stored_columns(role: ColumnRole, samples: Sequence[RawSample]) -> list[StoredColumn]:
    """Return the column's sampled values for each side that has it."""
    stored_columns = []
    for column, sample in zip(role.sql_columns, samples, strict=True):
        if column:
            stored_column = StoredColumn(
                kind=column.kind,
                type_name=column.type_name,
                values=sample.rows[role.alias],
                from_text_file=sample.schema.is_text_file,
                is_declared_text=column.name in sample.schema.declared_text_names,
            )
            stored_columns.append(stored_column)
    return stored_columns
