"""Fits the classifier to two samples and collects the evidence. It needs no engine, so any process can run it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy

from dbt_holdout.checks.baseline_evidence import BaselineEvidence
from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.memory import release_memory
from dbt_holdout.core.partition import count_by_side
from dbt_holdout.core.progress import ProgressCallback, Step, ignore_step
from dbt_holdout.core.side import Side
from dbt_holdout.core.tables import ScoreBin
from dbt_holdout.model_selection.crossfit import cross_fit
from dbt_holdout.model_selection.weights import compute_uncovered_share, compute_weight_cap
from dbt_holdout.pipeline.evidence_collection import collect_evidence
from dbt_holdout.pipeline.fitted_batch import BatchInfo, FittedBatch
from dbt_holdout.pipeline.layout import Layout, assign_folds, validate_paths
from dbt_holdout.pipeline.scoring import Scorer, make_sample_scores
from dbt_holdout.pipeline.table_reader import TableReader, pool_rows
from dbt_holdout.pipeline.train_model import TrainModel, get_or_fit_train_model
from dbt_holdout.preprocessing.encoder import Encoder
from dbt_holdout.sources.sampling import RawSample

HISTOGRAM_BIN_COUNT = 40
MIN_THREADED_CELLS = 1_000_000
"""On smaller samples, threads lose more by waiting for the interpreter lock than they gain."""


@dataclass(frozen=True)
class MeasurementTask:
    """Everything that `measure_batch` needs. It can be pickled.

    Attributes
    ----------
    cached_model
        The reference's train model, which is reused if this batch parses train in the same way.
    identifiers
        The identifier columns, if an earlier period has already settled them.
    is_reported
        Whether the summary reports this batch, which then gets explanations and scores.
    """

    info: BatchInfo
    train: RawSample
    test: RawSample
    cached_model: TrainModel | None = None
    identifiers: Mapping[str, IdentifierKind] | None = None
    baseline: BaselineEvidence | None = None
    is_reported: bool = True
    progress: ProgressCallback = ignore_step

    @property
    def is_complete(self) -> bool:
        """Whether the samples hold every row of both sides."""
        return self.train.is_complete and self.test.is_complete

    @property
    def needs_scorer(self) -> bool:
        """Whether rows outside the samples are to be scored."""
        return self.is_reported and not self.is_complete and self.info.settings.score_rows == "all"


@dataclass(frozen=True)
class Measurement:
    """The result of `measure_batch`.

    Attributes
    ----------
    scorer
        Set if rows outside the samples are to be scored. Otherwise `sample_scores` holds each side's scores.
    null_shares
        Each parsed column's share of nulls, by `Side`.
    uncovered_share
        The share of test that capped weights on train cannot make up.
    """

    evidence: Evidence
    model: TrainModel | None
    reader: TableReader
    layout: Layout
    scorer: Scorer | None
    sample_scores: list[pa.Table]
    null_shares: dict[str, list[float]]
    uncovered_share: float
    score_histogram: list[ScoreBin]


def measure_batch(task: MeasurementTask, n_jobs: int = 1) -> Measurement:
    """Parse and pool the samples, cross-fit the classifier, and collect the evidence."""
    samples = (task.train, task.test)
    cell_count = sum(len(sample.rows) * sample.rows.num_columns for sample in samples)
    n_jobs = n_jobs if cell_count > MIN_THREADED_CELLS else 1

    batch, layout = _fit_batch(task, n_jobs)
    release_memory()
    task.progress(Step("checking and explaining"))
    evidence = collect_evidence(batch, baseline=task.baseline, explain=task.is_reported, n_jobs=n_jobs)

    is_test, log_odds = batch.rows.is_test, batch.fit.log_odds
    null_shares = {}
    for name, column in batch.rows.columns.items():
        null_counts = count_by_side(column.is_null, is_test, 2)
        null_shares[name] = (null_counts[:, 1] / null_counts.sum(axis=1)).tolist()
    return Measurement(
        evidence=evidence,
        model=batch.model,
        reader=batch.reader,
        layout=layout,
        scorer=Scorer.from_batch(batch, layout) if task.needs_scorer else None,
        sample_scores=[] if task.needs_scorer else make_sample_scores(batch, samples),
        null_shares=null_shares,
        uncovered_share=compute_uncovered_share(log_odds[is_test], compute_weight_cap(task.info.train_row_count)),
        score_histogram=_compute_score_histogram(log_odds, is_test),
    )


def _fit_batch(task: MeasurementTask, n_jobs: int) -> tuple[FittedBatch, Layout]:
    """Choose the formats and the layout from both samples, and fit the encoder and the classifier."""
    info, settings = task.info, task.info.settings
    reader = TableReader.from_samples(info.roles, (task.train, task.test))
    validate_paths(settings, info.roles, reader)
    rows = pool_rows(reader.read_rows(task.train.rows, Side.TRAIN), reader.read_rows(task.test.rows, Side.TEST))
    if task.is_complete and not settings.key:
        rows = rows.identify_by_content(settings.seed)
    layout = Layout.from_rows(rows, reader, settings, task.identifiers)

    model = None
    if layout.targets:
        task.progress(Step("modelling the target"))
        train_rows = rows.take(np.flatnonzero(~rows.is_test))
        model = get_or_fit_train_model(
            task.cached_model, train_rows, layout, settings, is_complete=task.train.is_complete, n_jobs=n_jobs
        )
        del train_rows

    task.progress(Step(f"fitting on {len(task.train.rows):,} train and {len(task.test.rows):,} test rows"))
    folded = assign_folds(rows, layout, settings, short_signature=task.needs_scorer)
    encoder = Encoder.fit(folded.dataset, n_jobs)
    matrix = encoder.transform(folded.dataset.features, n_jobs)
    fit = cross_fit(encoder, matrix, folded.dataset.partition, estimator=info.estimator, n_jobs=n_jobs)
    return FittedBatch(info, reader, rows, folded, encoder, matrix, fit, model), layout


def _compute_score_histogram(log_odds: np.ndarray, is_test: np.ndarray) -> list[ScoreBin]:
    """Return each side's share of rows in equal ranges of `test_likeness`."""
    bins = (scipy.special.expit(log_odds) * HISTOGRAM_BIN_COUNT).astype(np.intp).clip(max=HISTOGRAM_BIN_COUNT - 1)
    counts = count_by_side(bins, is_test, HISTOGRAM_BIN_COUNT)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return [
        ScoreBin(index / HISTOGRAM_BIN_COUNT, (index + 1) / HISTOGRAM_BIN_COUNT, train_share, test_share)
        for index, (train_share, test_share) in enumerate(shares.T.tolist())
    ]
