"""Measures the exact copies, keys and groups that the samples share, and what they are worth to a model."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.checks.leak_evidence import CopyEvidence, LeakEvidence, RowIdentities
from dbt_holdout.checks.leak_limits import MIN_DETAILED_COPIES
from dbt_holdout.core.dataset import Dataset, IdentifierKind
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.hashing import hash_to_uniform
from dbt_holdout.inspection.coincidences import estimate_match_probabilities
from dbt_holdout.inspection.split_design import infer_split_design
from dbt_holdout.performance.memorization import MemorizationProbe
from dbt_holdout.pipeline.fitted_batch import FittedBatch
from dbt_holdout.pipeline.row_digests import Matches
from dbt_holdout.pipeline.train_model import TrainModel
from dbt_holdout.sources.engine import Engine
from dbt_holdout.sources.overlap import Overlap, count_overlap_in_memory

MAX_COPIED_ROWS = 3_000
MAX_OTHER_ROWS = 7_000
"""The distinct rows, with and without a copy, from which the probability of a coincidence is estimated."""
MAX_UNLIKELY_PROBABILITY = 0.3
"""Labels are compared first on copies below this probability of a coincidence, since the rest dilute the gain."""
COPY_CODES = (
    FindingCode.IDENTICAL_SIDES,
    FindingCode.DUPLICATE_ROWS,
    FindingCode.AMBIGUOUS_DUPLICATE_ROWS,
    FindingCode.UNCHANGED_SNAPSHOT,
)
ENTITY_CODES = (FindingCode.SHARED_ENTITIES, FindingCode.AMBIGUOUS_SHARED_GROUPS)


def measure_leaks(batch: FittedBatch) -> LeakEvidence:
    """Measure what the samples share, and infer how the sides were made."""
    rows, dataset, info = batch.rows, batch.dataset, batch.info
    identities = RowIdentities(rows.row_id, rows.entity, batch.folded.feature_hash)
    hash_table = pa.table({name: values.view(np.int64) for name, values in vars(identities).items()})
    overlap = count_overlap_in_memory(hash_table.filter(~rows.is_test), hash_table.filter(rows.is_test), info.settings)
    excluded_times = [rows.columns[name] for name, role in batch.reader.roles.items() if role.is_excluded_time]
    design = infer_split_design(
        dataset, excluded_times, rows.row_id, rows.entity, info.settings, shares_relation=info.shares_relation
    )
    is_copied = _match_train_rows(identities.feature_hash, rows.is_test)
    copies = _measure_copies(dataset, batch.model, identities.feature_hash, is_copied, overlap)
    return LeakEvidence(overlap, design, identities, is_copied, copies)


def extend_leaks(
    leaks: LeakEvidence, dataset: Dataset, model: TrainModel | None, matches: Matches, store: Engine
) -> LeakEvidence:
    """Return `leaks` with the `matches` among all rows: a sampled test row's copy need not be in train's sample."""
    if not matches.overlap.copied_count:
        return replace(leaks, overlap=matches.overlap)
    is_test = dataset.partition.is_test
    row_id = leaks.identities.row_id.view(np.int64)
    sample_table = store.stage(pa.table({"row_id": row_id[is_test]}))
    join = f"{sample_table} as a semi join {matches.copied_ids} as b on a.row_id = b.row_id"
    is_copied = is_test & np.isin(row_id, store.fetch(f"select row_id from {join}")["row_id"].to_numpy())
    copies = _measure_copies(dataset, model, leaks.identities.feature_hash, is_copied, matches.overlap)
    return replace(leaks, overlap=matches.overlap, is_copied=is_copied, copies=copies)


def _measure_copies(
    dataset: Dataset, model: TrainModel | None, feature_hash: np.ndarray, is_copied: np.ndarray, overlap: Overlap
) -> CopyEvidence | None:
    """Estimate how likely the test rows in `is_copied` are to be coincidences, or return None if they are too few."""
    if len(np.unique(feature_hash[is_copied])) < MIN_DETAILED_COPIES:
        return None
    is_test = dataset.partition.is_test
    hashes, first_rows, distinct_indices = np.unique(feature_hash, return_index=True, return_inverse=True)
    test_counts = np.bincount(distinct_indices[is_test], minlength=len(hashes))
    train_counts = np.bincount(distinct_indices[~is_test], minlength=len(hashes))
    has_copy = np.bincount(distinct_indices[is_copied], minlength=len(hashes)) > 0

    sampling_rates = np.where(has_copy, MAX_COPIED_ROWS / has_copy.sum(), MAX_OTHER_ROWS / max((~has_copy).sum(), 1))
    drawn = np.flatnonzero(hash_to_uniform(hashes, "coincidences") < sampling_rates)
    columns = [
        column.take(first_rows[drawn])
        for name, column in dataset.features.items()
        if dataset.identifiers.get(name) in (None, IdentifierKind.NUMBERED_TEXT)
    ]
    match_probabilities = estimate_match_probabilities(columns, (train_counts + test_counts)[drawn])
    probabilities = np.ones(len(hashes))
    probabilities[drawn] = -np.expm1(-overlap.train.distinct_count * match_probabilities)
    weights = np.zeros(len(hashes))
    weights[drawn] = np.maximum(1 / sampling_rates[drawn], 1)

    lookup_gain = None
    if probe := _make_probe(dataset, model):
        is_unlikely = is_copied & (probabilities[distinct_indices] < MAX_UNLIKELY_PROBABILITY)
        lookup_gain = probe.measure_lookup_gain(feature_hash, is_unlikely)
        lookup_gain = lookup_gain or probe.measure_lookup_gain(feature_hash, is_copied)

    order = drawn[np.argsort(probabilities[drawn], kind="stable")]
    order = order[test_counts[order] > 0]
    return CopyEvidence(
        coincidence_probabilities=probabilities[order],
        is_copied=has_copy[order],
        row_counts=test_counts[order],
        weights=weights[order],
        train_coincidence_share=float(probabilities @ (weights * train_counts) / max(weights @ train_counts, 1)),
        test_coincidence_share=float(np.average(probabilities, weights=weights * test_counts)),
        lookup_gain=lookup_gain,
    )


def add_leak_impact(findings: Sequence[Finding], evidence: Evidence, model: TrainModel | None) -> list[Finding]:
    """Add the fields of `LeakImpact` to the values of each finding on copies, keys or groups that needs an action."""
    probe = _make_probe(evidence.dataset, model)
    leaks = evidence.leaks
    if probe is None or leaks is None:
        return list(findings)

    def add_impact(finding: Finding) -> Finding:
        """Return `finding` with its impact, if it has one."""
        if finding.severity is Severity.NOTE and not finding.requires_decision:
            return finding
        identities = leaks.identities
        if finding.code in COPY_CODES:
            impact = probe.measure_leak_impact(
                identities.feature_hash, leaks.is_copied, has_exact_copies=finding.is_failure
            )
        elif finding.code in ENTITY_CODES:
            is_by_key = tuple(finding.values["columns"]) == tuple(evidence.settings.key)
            identity = identities.row_id if is_by_key else identities.entity
            is_shared = _match_train_rows(identity, evidence.dataset.partition.is_test)
            impact = probe.measure_leak_impact(identity, is_shared, has_exact_copies=False)
        else:
            return finding
        return replace(finding, values={**finding.values, **asdict(impact)}) if impact else finding

    return [add_impact(finding) for finding in findings]


def _match_train_rows(hashes: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """Return, for each row, whether it is a test row whose hash a train row has too."""
    return is_test & np.isin(hashes, hashes[~is_test])


def _make_probe(dataset: Dataset, model: TrainModel | None) -> MemorizationProbe | None:
    """Return the probe, or None if there is no target that can be modelled."""
    if model is None or model.performance is None:
        return None
    return MemorizationProbe(model.performance, model.encoder, dataset)
