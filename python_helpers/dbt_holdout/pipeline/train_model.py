"""Fits the models that depend on train alone, once for any number of batches."""

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np

from dbt_holdout.core.column import sort_by_content
from dbt_holdout.core.hashing import mix_bits
from dbt_holdout.core.settings import Settings
from dbt_holdout.performance.reference import PerformanceReference, fit_performance_reference
from dbt_holdout.performance.target_leakage import TargetLeakage, find_target_leakage
from dbt_holdout.pipeline.layout import Layout, assign_folds
from dbt_holdout.pipeline.table_reader import ParsedRows
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

FINGERPRINT_LENGTH = 16
"""In hexadecimal digits."""


@dataclass(frozen=True)
class TrainModel:
    """What is learnt from train's parsed sample.

    Attributes
    ----------
    fingerprint
        Identifies the parsed sample and its layout. A batch in another format can change how train is parsed.
    layout
        With the features in an order that depends on train alone.
    performance
        None if there is no target, or if it cannot be modelled.
    """

    fingerprint: str
    layout: Layout
    encoder: Encoder
    performance: PerformanceReference | None
    target_leakage: list[TargetLeakage]


def compute_fingerprint(*fields: object) -> str:
    """Hash JSON-serialisable `fields`, with the same result in every process."""
    text = json.dumps(fields, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:FINGERPRINT_LENGTH]


def compute_train_fingerprint(train: ParsedRows, layout: Layout) -> str:
    """Hash train's parsed values, whatever their row order, and the use of each column."""
    names = [*layout.features, *layout.targets, *filter(None, [layout.prediction])]
    columns = {}
    for name in names:
        column = train.columns[name]
        columns[name] = (column.kind, column.single_precision, int(mix_bits(column.hash_values()).sum()))
    return compute_fingerprint(columns, layout.identifiers, layout.targets, layout.prediction)


def get_or_fit_train_model(
    cached: TrainModel | None, train: ParsedRows, layout: Layout, settings: Settings, *, is_complete: bool, n_jobs: int
) -> TrainModel:
    """Return `cached` if it was fitted to the same values and layout, and otherwise fit a new model.

    Parameters
    ----------
    train
        Train's parsed sample, in any order.
    is_complete
        Whether the sample holds every train row.
    """
    fingerprint = compute_train_fingerprint(train, layout)
    if cached and cached.fingerprint == fingerprint:
        return cached

    if is_complete and not settings.key:
        # Only the fingerprinted columns may affect the fit, so that a cached model equals a new one.
        names = [*layout.features, *layout.targets, *filter(None, [layout.prediction])]
        train = replace(train, columns={name: train.columns[name] for name in names})
        train = train.identify_by_content(settings.seed)
    else:
        train = train.take(np.argsort(train.row_id, kind="stable"))
    features = sort_by_content(train.columns[name] for name in sorted(layout.features))
    layout = replace(layout, features=[column.name for column in features])

    dataset = assign_folds(train, layout, settings).dataset
    encoder = Encoder.fit(dataset, n_jobs)
    if not dataset.targets:
        return TrainModel(fingerprint, layout, encoder, None, [])
    matrix = FeatureMatrix(encoder.compute_bins(dataset.features, n_jobs=n_jobs), ())
    performance = fit_performance_reference(dataset, encoder, matrix, settings.metric)
    return TrainModel(fingerprint, layout, encoder, performance, find_target_leakage(dataset, encoder, matrix))
