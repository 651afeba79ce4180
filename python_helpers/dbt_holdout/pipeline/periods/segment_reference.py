"""Builds what a period of one segment is compared with: train's rows of that segment, and their baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.partition import Partition
from dbt_holdout.inspection.baseline import MIN_BASELINE_PERIODS, Baseline, UsualAuc
from dbt_holdout.inspection.period_patterns import (
    MIN_ORDINARY_PERIODS,
    Pattern,
    PatternKind,
    TrainPeriod,
    find_patterns,
    list_excluded_days,
)
from dbt_holdout.inspection.profile import Profiler
from dbt_holdout.model_selection.crossfit import cross_fit
from dbt_holdout.performance.task import infer_task
from dbt_holdout.pipeline.fitted_batch import BatchInfo, FittedBatch
from dbt_holdout.pipeline.layout import assign_folds
from dbt_holdout.pipeline.periods.calendar import MIN_PERIOD_ROWS, compute_end_day
from dbt_holdout.pipeline.periods.plan import PeriodPlan
from dbt_holdout.pipeline.reference import MIN_SEGMENT_ROWS
from dbt_holdout.pipeline.table_reader import ParsedRows, TableReader, pool_rows
from dbt_holdout.pipeline.train_model import TrainModel
from dbt_holdout.preprocessing import text
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MAX_AUC_PERIODS = 8
"""The usual AUC takes one cross-fit for each."""
MIN_MEDIAN_SIZE_SHARE = 0.25
"""A train period with less than this share of the median size is a fragment, as the first and the last often are."""
MIN_PARTIAL_PERIOD_ROWS = 10
"""In place of `MIN_PERIOD_ROWS`, for the days of a train period that a partial period covers."""
MIN_RETAINED_SHARE = 0.5
"""Train's periods with an incident are dropped only while this share of its rows remains."""


@dataclass(frozen=True)
class EncodedRows:
    """Parsed rows of one side, with their encoding by train's encoder."""

    rows: ParsedRows
    matrix: FeatureMatrix

    def take(self, indices: np.ndarray) -> EncodedRows:
        """Return the rows at `indices`, without unused labels, which would be pickled for every task."""
        rows = self.rows.take(indices)
        columns = {
            name: text.compact(column) if column.kind is ColumnKind.TEXT else column
            for name, column in rows.columns.items()
        }
        return EncodedRows(replace(rows, columns=columns), self.matrix.take(indices))


@dataclass(frozen=True)
class TargetBaseline:
    """A target's baseline, over the train rows that have a label."""

    baseline: Baseline
    labelled_share: float


@dataclass(frozen=True)
class Baselines:
    """The baselines of some of train's rows."""

    features: Baseline
    targets: dict[str, TargetBaseline]

    @property
    def patterns(self) -> list[Pattern]:
        """Those of the features and of every target."""
        baselines = [self.features, *(target.baseline for target in self.targets.values())]
        return [pattern for baseline in baselines for pattern in baseline.patterns]

    @property
    def incidents(self) -> dict[str, list[int]]:
        """The start days of each column's incidents, in order."""
        start_days: dict[str, list[int]] = {}
        for pattern in self.patterns:
            if pattern.timing.kind is PatternKind.INCIDENT:
                start_days[pattern.feature] = sorted([*start_days.get(pattern.feature, ()), *pattern.timing.start_days])
        return start_days


@dataclass(frozen=True)
class SegmentReference:
    """What each period of one segment, or of all rows, is compared with. It can be pickled.

    Attributes
    ----------
    train
        As many of the segment's train rows as are sampled from a period, without the periods that have an incident.
    test_count
        The number of segments that are tested in each period, counting all rows as one.
    usual_auc
        None if the segment has too few train periods, and so no baseline.
    is_partial
        Whether `baselines` describe only some days of each train period.
    """

    info: BatchInfo
    reader: TableReader
    model: TrainModel
    segment: str | None
    train: EncodedRows
    baselines: Baselines
    test_count: int
    usual_auc: UsualAuc | None = None
    is_partial: bool = False

    def fit_batch(self, train: EncodedRows, test: EncodedRows, *, uses_train_encoder: bool) -> FittedBatch:
        """Pool `train` and `test`, and cross-fit the quick classifier."""
        rows = pool_rows(train.rows, test.rows)
        folded = assign_folds(rows, self.model.layout, self.info.settings)
        if uses_train_encoder:
            encoder = self.model.encoder
            matrix = FeatureMatrix.concatenate([train.matrix, test.matrix]).take(rows.stacked_index)
        else:
            encoder = Encoder.fit(folded.dataset)
            matrix = encoder.transform(folded.dataset.features)
        fit = cross_fit(encoder, matrix, folded.dataset.partition, estimator=self.info.estimator, quick=True)
        return FittedBatch(self.info, self.reader, rows, folded, encoder, matrix, fit, self.model)


@dataclass(frozen=True)
class EncodedTrain:
    """Train's whole sample, encoded and ready to be divided by segment and by period."""

    info: BatchInfo
    plan: PeriodPlan
    model: TrainModel
    encoded: EncodedRows
    feature_profiler: Profiler
    target_profilers: dict[str, Profiler]

    @classmethod
    def from_plan(cls, info: BatchInfo, plan: PeriodPlan, model: TrainModel, n_jobs: int) -> EncodedTrain:
        """Encode train's sample, and fit a profiler for the features and for each target that has labels."""
        dataset = assign_folds(plan.train_rows, model.layout, info.settings).dataset
        matrix = model.encoder.transform(dataset.features, n_jobs)
        target_profilers = {
            name: _fit_target_profiler(target, dataset.partition)
            for name, target in dataset.targets.items()
            if not target.is_null.all()
        }
        encoded = EncodedRows(plan.train_rows, matrix)
        return cls(info, plan, model, encoded, Profiler.fit(model.encoder, matrix.bins), target_profilers)

    @cached_property
    def overall_baselines(self) -> Baselines:
        """The baselines of all rows."""
        return self._fit_baselines(self._find_segment_rows(None), None)

    @cached_property
    def _class_targets(self) -> set[str]:
        """The targets whose values are classes."""
        columns = self.plan.train_rows.columns
        targets = (columns[name].take(~columns[name].is_null) for name in self.target_profilers)
        tasks = {target.name: infer_task(target, None, None) for target in targets}
        return {name for name, task in tasks.items() if task and not task.is_regression}

    def build_segment_reference(self, segment: str | None, row_limit: int, test_count: int) -> SegmentReference:
        """Fit the baselines of `segment`. The caller adds the usual AUC."""
        indices = self._find_segment_rows(segment)
        baselines = self.overall_baselines
        if len(indices) < len(self.plan.train_rows):
            baselines = self._fit_baselines(indices, baselines)
        return SegmentReference(
            info=self.info,
            reader=self.plan.reader,
            model=self.model,
            segment=segment,
            train=self.encoded.take(self._drop_incidents(indices, baselines)[:row_limit]),
            baselines=baselines,
            test_count=test_count,
        )

    def restrict_to_offsets(self, reference: SegmentReference, day_offsets: range | None) -> SegmentReference:
        """Return `reference` for a period that covers only `day_offsets`, with the baselines of those days."""
        if day_offsets is None:
            return reference
        indices = self._find_segment_rows(reference.segment)
        indices = indices[self.plan.select_train_rows(day_offsets)[indices]]
        if len(self._group_by_period(indices, MIN_PARTIAL_PERIOD_ROWS)) < MIN_BASELINE_PERIODS:
            return reference
        baselines = self._fit_baselines(indices, reference.baselines, MIN_PARTIAL_PERIOD_ROWS)
        return replace(reference, baselines=baselines, is_partial=True)

    def hold_out_periods(
        self, reference: SegmentReference, row_limit: int
    ) -> Iterator[tuple[EncodedRows, EncodedRows]]:
        """Yield the rest of train and one of its periods, for a few ordinary periods that are spread over train."""
        indices = self._drop_incidents(self._find_segment_rows(reference.segment), reference.baselines)
        periods = self._group_by_period(indices)
        # Every incident leaves ordinary periods, so train had enough periods if it has one.
        if len(periods) < (MIN_ORDINARY_PERIODS if reference.baselines.incidents else MIN_BASELINE_PERIODS):
            return
        excluded_days = set(list_excluded_days(reference.baselines.features.patterns))
        ordinary_periods = [period for period in periods if period.days.start not in excluded_days]
        if len(ordinary_periods) >= MIN_BASELINE_PERIODS:
            periods = ordinary_periods
        for period in _select_evenly(periods, MAX_AUC_PERIODS):
            other_indices = np.delete(indices, period.rows)
            yield self.encoded.take(other_indices[:row_limit]), self.encoded.take(indices[period.rows][:row_limit])

    def _fit_baselines(
        self, indices: np.ndarray, parent: Baselines | None, min_row_count: int = MIN_PERIOD_ROWS
    ) -> Baselines:
        """Fit the baselines of the rows at `indices`, which are among those of `parent` if it is given."""
        columns = self.plan.train_rows.columns
        targets = {}
        for name, profiler in self.target_profilers.items():
            labelled = indices[~columns[name].is_null[indices]]
            if len(labelled) >= MIN_PERIOD_ROWS:
                target = {name: columns[name].take(labelled)}
                periods = self._group_by_period(labelled, min_row_count)
                parent_baseline = parent.targets[name].baseline if parent else None
                bins = profiler.encoder.compute_bins(target)
                baseline = _fit_baseline(profiler, bins, target, periods, parent_baseline)
                baseline = replace(baseline, has_classes=name in self._class_targets)
                targets[name] = TargetBaseline(baseline, len(labelled) / len(indices))
        features = {name: columns[name].take(indices) for name in self.feature_profiler.primary_inputs}
        periods = self._group_by_period(indices, min_row_count)
        bins = self.encoded.matrix.bins[indices]
        parent_baseline = parent.features if parent else None
        return Baselines(_fit_baseline(self.feature_profiler, bins, features, periods, parent_baseline), targets)

    def _drop_incidents(self, indices: np.ndarray, baselines: Baselines) -> np.ndarray:
        """Return `indices` without the periods in which a column has an incident, unless too few would remain."""
        incident_days = [day for start_days in baselines.incidents.values() for day in start_days]
        retained = indices[~np.isin(self.plan.train_periods[indices], incident_days)]
        has_enough_periods = len(self._group_by_period(retained)) >= MIN_ORDINARY_PERIODS
        return retained if has_enough_periods and len(retained) >= MIN_RETAINED_SHARE * len(indices) else indices

    def _find_segment_rows(self, segment: str | None) -> np.ndarray:
        """Return the indices of the segment's rows, or of all rows if it has fewer than `MIN_SEGMENT_ROWS`."""
        all_indices = np.arange(len(self.plan.train_rows))
        if segment is None:
            return all_indices
        indices = all_indices[self.plan.train_segments == segment]
        return indices if len(indices) >= MIN_SEGMENT_ROWS else all_indices

    def _group_by_period(self, indices: np.ndarray, min_row_count: int = MIN_PERIOD_ROWS) -> list[TrainPeriod]:
        """Return each period that is not a fragment, with the positions in `indices` of its rows."""
        start_days = self.plan.train_periods[indices]
        order = np.argsort(start_days, kind="stable")[: np.count_nonzero(~np.isnan(start_days))]
        groups = np.split(order, np.flatnonzero(np.diff(start_days[order])) + 1)
        min_size = max(min_row_count, MIN_MEDIAN_SIZE_SHARE * np.median([len(rows) for rows in groups]))
        periods = []
        for rows in groups:
            if len(rows) >= min_size:
                start_day = int(start_days[rows[0]])
                periods.append(
                    TrainPeriod(range(start_day, compute_end_day(start_day, self.info.settings.every)), rows)
                )
        return periods


def _fit_baseline(
    profiler: Profiler,
    bins: np.ndarray,
    columns: Mapping[str, Column],
    periods: Sequence[TrainPeriod],
    parent: Baseline | None,
) -> Baseline:
    """Find the patterns of some rows and fit their baseline. `parent` is that of a superset of the rows."""
    if len(periods) < MIN_BASELINE_PERIODS:
        return Baseline.fit(profiler, bins, periods)
    patterns = find_patterns(profiler, bins, columns, periods, parent.patterns if parent else ())
    baseline = Baseline.fit(profiler, bins, periods, patterns)
    return baseline.raise_variance(parent) if parent else baseline


def _fit_target_profiler(target: Column, partition: Partition) -> Profiler:
    """Fit an encoder and a profiler to the target's labelled rows."""
    dataset = Dataset({target.name: target}, partition).take(np.flatnonzero(~target.is_null))
    encoder = Encoder.fit(dataset)
    return Profiler.fit(encoder, encoder.compute_bins(dataset.features))


def _select_evenly(periods: Sequence[TrainPeriod], limit: int) -> list[TrainPeriod]:
    """Return up to `limit` evenly spaced periods."""
    indices = np.linspace(0, len(periods) - 1, min(limit, len(periods))).round().astype(int)
    return [periods[index] for index in indices]
