"""Hashes of every train row, with which a saved reference finds leaks although it holds only a sample.

They are computed in Python from parsed values, because an engine's own hash may change between its releases.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from dbt_holdout.core.column import Column
from dbt_holdout.core.hashing import hash_text, mix_bits
from dbt_holdout.core.side import Side
from dbt_holdout.pipeline.layout import list_feature_names
from dbt_holdout.pipeline.roles import assign_roles
from dbt_holdout.pipeline.table_reader import TableReader
from dbt_holdout.preprocessing.identifiers import is_time_name, may_be_identifier
from dbt_holdout.sources.overlap import Overlap, build_copied_ids, count_overlap
from dbt_holdout.sources.sampling import RawSample

MAX_SEPARATE_FEATURES = 16
"""Each costs 8 bytes a row in the file."""

type FeatureGroups = Sequence[Sequence[str]]


@dataclass(frozen=True)
class RowDigests:
    """Each train row's identity, and one hash for each group of features.

    The hashes of disjoint groups add up to the hash of their union. A feature that some batch could set aside as an
    identifier has a group of its own, so that it can be left out of the sum.

    Attributes
    ----------
    rows
        The columns `row_id`, `entity`, and `hash_<i>` for each of `feature_groups`.
    sample_checksums
        The sum of each group's hashes over the sample. It shows whether a batch parses train in the same way.
    """

    feature_groups: list[list[str]]
    rows: pa.Table
    sample_checksums: list[int]


@dataclass(frozen=True)
class Matches:
    """What test shares with train, and which rows."""

    overlap: Overlap
    copied_ids: str
    """The result of `build_copied_ids`, on the engine's store."""


def compute_row_digests(sample: RawSample) -> RowDigests:
    """Hash every row of the train side that `sample` was drawn from."""
    query = sample.query
    assert query is not None
    roles = assign_roles(query.settings, [sample.schema], query.engine.dialect)
    reader = TableReader.from_samples(roles, [sample])
    columns = reader.read_columns(sample.rows, Side.TRAIN)
    names = list_feature_names(reader, query.settings)
    separate_names = [name for name in names if may_be_identifier(columns[name]) or is_time_name(name)]
    separate_names = separate_names[:MAX_SEPARATE_FEATURES]
    feature_groups = [[name for name in names if name not in separate_names], *([name] for name in separate_names)]

    table = _stage_hashes(sample, reader, Side.TRAIN, feature_groups)
    checksums = [_compute_checksum(columns, group, len(sample.rows)) for group in feature_groups]
    return RowDigests(feature_groups, query.engine.fetch(f"select * from {table}"), checksums)


def match_with_digests(
    digests: RowDigests,
    train: RawSample,
    test: RawSample,
    reader: TableReader,
    content_features: Sequence[str],
    sample_matches: Matches,
) -> Matches:
    """Count what every test row shares with every train row.

    If the digests cover other features than `content_features`, only keys and groups can be matched. The duplicates
    then come from `sample_matches`, which matched test against train's sample.
    """
    assert test.query is not None
    engine, settings = test.query.engine, test.query.settings
    group_indices = _find_usable_groups(digests, train, reader, content_features)
    features = [name for index in group_indices for name in digests.feature_groups[index]]

    feature_hash = np.zeros(len(digests.rows), np.int64)
    for index in group_indices:
        feature_hash += digests.rows[f"hash_{index}"].to_numpy()
    train_table = engine.stage(digests.rows.select(["row_id", "entity"]).append_column("feature_hash", [feature_hash]))
    test_hashes = _stage_hashes(test, reader, Side.TEST, [features])
    test_table = f"(select row_id, entity, hash_0 as feature_hash from {test_hashes})"
    overlap = count_overlap(engine.store.fetch, train_table, test_table, settings)
    if features:
        return Matches(overlap, build_copied_ids(train_table, test_table))
    partial_overlap = replace(
        sample_matches.overlap,
        shared_key_count=overlap.shared_key_count,
        shared_group_count=overlap.shared_group_count,
        searched_train_share=len(train.rows) / train.size.row_count,
    )
    return replace(sample_matches, overlap=partial_overlap)


def _find_usable_groups(
    digests: RowDigests, train: RawSample, reader: TableReader, content_features: Sequence[str]
) -> list[int]:
    """Return the groups that make up `content_features`, or none if a group is split or is now parsed differently."""
    columns = reader.read_columns(train.rows, Side.TRAIN, content_features)
    indices = []
    for index, group in enumerate(digests.feature_groups):
        used_count = len(set(group) & set(content_features))
        if not used_count:
            continue
        if used_count < len(group):
            return []
        if _compute_checksum(columns, group, len(train.rows)) != digests.sample_checksums[index]:
            return []
        indices.append(index)
    return indices


def _stage_hashes(sample: RawSample, reader: TableReader, side: Side, feature_groups: FeatureGroups) -> str:
    """Hash every row of the sample's side, and return the staged table with the columns of `RowDigests.rows`."""
    query = sample.query
    assert query is not None
    aliases = dict.fromkeys(reader.roles[name].alias for group in feature_groups for name in group)
    names = ["row_id", "entity", *(f"hash_{index}" for index in range(len(feature_groups)))]
    schema = pa.schema(dict.fromkeys(names, pa.int64()))
    transform = partial(_hash_batch, reader, side, feature_groups, schema)
    return query.engine.map_batches(query.build_select(aliases), transform, schema, sample.size.row_bytes)


def _hash_batch(
    reader: TableReader, side: Side, feature_groups: FeatureGroups, schema: pa.Schema, rows: pa.Table
) -> pa.Table:
    """Return the identities and hashes of one batch of rows."""
    columns = reader.read_columns(rows, side, [name for group in feature_groups for name in group])
    hashes = [_hash_group(columns, group, len(rows)).view(np.int64) for group in feature_groups]
    return pa.table([rows["row_id"], rows["entity"], *hashes], schema=schema)


def _hash_group(columns: Mapping[str, Column], names: Sequence[str], row_count: int) -> np.ndarray:
    """Return the sum of one hash for each of the features `names`. Saved references depend on this formula."""
    total = np.zeros(row_count, np.uint64)
    for name in names:
        total += mix_bits(columns[name].hash_values() ^ hash_text(name))
    return total


def _compute_checksum(columns: Mapping[str, Column], names: Sequence[str], row_count: int) -> int:
    """Return the sum of a group's hashes over some rows."""
    return int(_hash_group(columns, names, row_count).sum())
