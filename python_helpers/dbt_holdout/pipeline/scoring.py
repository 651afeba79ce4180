"""Scores every row of a side, a bounded batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy

from dbt_holdout.core.column import Column, hash_rows
from dbt_holdout.core.hashing import hash_to_uniform, mix_bits
from dbt_holdout.core.side import Side
from dbt_holdout.model_selection.crossfit import FoldEnsemble
from dbt_holdout.model_selection.folds import FoldAssignment, FoldPlan
from dbt_holdout.pipeline.fitted_batch import FittedBatch
from dbt_holdout.pipeline.layout import Layout
from dbt_holdout.pipeline.table_reader import TableReader, get_hashes
from dbt_holdout.sources.engine import Engine
from dbt_holdout.sources.sampling import RawSample, make_changed_side_error, make_duplicate_key_error
from dbt_holdout.sources.scores import SCORE_SCHEMA

SCORE_BIN_COUNT = 255
"""The AUC of all rows is computed from their counts in this many quantile bins of the score."""
ENGINE_DIGEST_COLUMN = "holdout_digest"
CHECKSUM_SHIFT = 40
"""Leaves 24 bits of a hash, so that the sum over a sample fits in any engine's integers."""
IDENTITY_BYTES = 64
"""About the memory that a row's key and hashes take."""


@dataclass(frozen=True)
class Scorer:
    """Turns any batch of one side's rows into rows of `SCORE_SCHEMA`.

    It holds no sample, so that Spark can send it to its executors.

    Attributes
    ----------
    signature_features
        The features that decide a row's fold.
    parsed_features
        The other content features that need parsing, and so must be hashed in Python.
    digested_aliases
        The remaining content features, which the engine hashes so that they need not be fetched.
    score_edges
        The edges between the score bins, in log odds.
    max_sampled_priority
        Rows up to this priority are in the sample, and get a checksum.
    """

    reader: TableReader
    plan: FoldPlan
    classifier: FoldEnsemble
    signature_features: list[str]
    parsed_features: list[str]
    digested_aliases: list[str]
    score_edges: np.ndarray
    side: Side = Side.TRAIN
    max_sampled_priority: float = np.inf

    @classmethod
    def from_batch(cls, batch: FittedBatch, layout: Layout) -> Scorer:
        """Return the scorer for the batch's classifier and folds."""
        reader, folded = batch.reader, batch.folded
        parsed_features, digested_aliases = [], []
        for name in layout.content_features:
            if name in folded.signature_features:
                continue
            alias = reader.roles[name].alias
            if reader.readers[alias].is_verbatim:
                digested_aliases.append(alias)
            else:
                parsed_features.append(name)
        return cls(
            reader=reader,
            plan=folded.plan,
            classifier=batch.fit.classifier,
            signature_features=folded.signature_features,
            parsed_features=parsed_features,
            digested_aliases=digested_aliases,
            score_edges=_compute_score_edges(batch.fit.log_odds),
        )

    @property
    def features(self) -> list[str]:
        """The parsed columns that scoring needs."""
        return list(dict.fromkeys([*self.signature_features, *self.parsed_features, *self.classifier.columns]))

    @property
    def aliases(self) -> list[str]:
        """The stored columns that a batch must include."""
        return list(dict.fromkeys(self.reader.roles[name].alias for name in self.features))

    def compute_checksums(self, rows: pa.Table) -> np.ndarray:
        """Hash each row's values and identity. The sum over the sample changes if the side changes between reads."""
        columns = self.reader.read_columns(rows, self.side, self.features)
        hashes = _hash_features(columns, self.features, len(rows))
        hashes = mix_bits(mix_bits(hashes + get_hashes(rows, "row_id")) + get_hashes(rows, "entity"))
        return (hashes >> CHECKSUM_SHIFT).astype(np.int64)

    def __call__(self, rows: pa.Table) -> pa.Table:
        """Score `rows`, each with the model that was fitted without its fold."""
        columns = self.reader.read_columns(rows, self.side, self.features)
        signature = _hash_features(columns, self.signature_features, len(rows))
        feature_hash = signature + _hash_features(columns, self.parsed_features, len(rows))
        if self.digested_aliases:
            feature_hash += mix_bits(get_hashes(rows, ENGINE_DIGEST_COLUMN))

        checksum = np.zeros(len(rows), np.int32)
        is_sampled = rows["priority"].to_numpy() <= self.max_sampled_priority
        if is_sampled.any():
            checksum[is_sampled] = self.compute_checksums(rows.filter(is_sampled))

        assignment = self.plan.assign(get_hashes(rows, "entity"), signature)
        log_odds = self.classifier.predict_log_odds(columns, assignment.fold)
        identities = {name: rows[name] for name in ("row_key", "row_id", "entity")}
        return _make_score_table(identities, feature_hash, assignment, log_odds, self.score_edges, checksum)


def make_sample_scores(batch: FittedBatch, samples: Sequence[RawSample]) -> list[pa.Table]:
    """Return each side's scores from the cross-fit itself, by `Side`."""
    rows, log_odds = batch.rows, batch.fit.log_odds
    key_chunks = [chunk for sample in samples for chunk in sample.rows["row_key"].cast(pa.string()).chunks]
    identities = {
        "row_key": pa.chunked_array(key_chunks).take(rows.stacked_index),
        "row_id": rows.row_id.view(np.int64),
        "entity": rows.entity.view(np.int64),
    }
    edges = _compute_score_edges(log_odds)
    checksum = np.zeros(len(rows), np.int32)
    scores = _make_score_table(
        identities, batch.folded.feature_hash, batch.folded.assignment, log_odds, edges, checksum
    )
    return [scores.filter(~rows.is_test), scores.filter(rows.is_test)]


def score_side(engine: Engine, scorer: Scorer, sample: RawSample, side: Side) -> str:
    """Score the side of `sample`, or only the sample if it has no query, and return the staged table.

    Raises
    ------
    ComparisonError
        If the key is not unique, or if the side has changed since it was sampled.
    """
    scorer = replace(scorer, side=side, max_sampled_priority=sample.rows["priority"].to_numpy().max())
    row_bytes = IDENTITY_BYTES + sample.rows.select(scorer.aliases).nbytes / len(sample.rows)
    query = sample.query
    if query is None:
        return engine.map_batches(_build_sample_select(engine, scorer, sample), scorer, SCORE_SCHEMA, row_bytes)

    expressions = {}
    if scorer.digested_aliases:
        digested_columns = [query.selected_columns[alias] for alias in scorer.digested_aliases]
        expressions[ENGINE_DIGEST_COLUMN] = query.build_digest(digested_columns)
    table = engine.map_batches(query.build_select(scorer.aliases, **expressions), scorer, SCORE_SCHEMA, row_bytes)

    aggregates = "count(*) as row_count, count(distinct row_id) as key_count, sum(checksum) as checksum"
    [totals] = engine.store.fetch(f"select {aggregates} from {table}").to_pylist()
    if query.settings.key and totals["key_count"] < totals["row_count"]:
        raise make_duplicate_key_error(query)
    expected_checksum = int(scorer.compute_checksums(sample.rows).sum())
    if totals["row_count"] != sample.size.row_count or totals["checksum"] != expected_checksum:
        raise make_changed_side_error(query)
    return table


def _build_sample_select(engine: Engine, scorer: Scorer, sample: RawSample) -> str:
    """Stage train's sample, and build the query that gives it the engine's digest, as its table would."""
    select_list = "*"
    if scorer.digested_aliases:
        kinds = {role.alias: column.kind for role in scorer.reader.roles.values() if (column := role.sql_columns[0])}
        digest = engine.build_digest([(alias, kinds[alias]) for alias in scorer.digested_aliases])
        select_list += f", {digest} as {ENGINE_DIGEST_COLUMN}"
    return f"select {select_list} from {engine.stage(sample.rows)}"


def _hash_features(columns: dict[str, Column], names: Sequence[str], row_count: int) -> np.ndarray:
    """Hash each row's values in the columns `names`."""
    return hash_rows([columns[name] for name in names], row_count)


def _compute_score_edges(log_odds: np.ndarray) -> np.ndarray:
    """Return the edges of `SCORE_BIN_COUNT` quantile bins."""
    return np.unique(np.quantile(log_odds, np.arange(1, SCORE_BIN_COUNT) / SCORE_BIN_COUNT, method="lower"))


def _make_score_table(
    identities: dict[str, pa.ChunkedArray | np.ndarray],
    feature_hash: np.ndarray,
    assignment: FoldAssignment,
    log_odds: np.ndarray,
    score_edges: np.ndarray,
    checksum: np.ndarray,
) -> pa.Table:
    """Assemble a table of `SCORE_SCHEMA`. `identities` has its columns `row_key`, `row_id` and `entity`."""
    columns = identities | {
        "feature_hash": feature_hash.view(np.int64),
        "fold": assignment.fold,
        "group_random": hash_to_uniform(assignment.group, "validation"),
        "test_likeness": scipy.special.expit(log_odds.astype(float)),
        "score_bin": np.searchsorted(score_edges, log_odds).astype(np.int16),
        "checksum": checksum,
    }
    return pa.table(columns).cast(SCORE_SCHEMA)
