"""Compares the complete periods of every segment, on the workers or from the cache."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, groupby

import numpy as np
import pyarrow as pa

from dbt_holdout.core.progress import Step
from dbt_holdout.core.tables import Period
from dbt_holdout.inspection.baseline import UsualAuc
from dbt_holdout.pipeline.context import Context
from dbt_holdout.pipeline.fitted_batch import BatchInfo
from dbt_holdout.pipeline.periods.period_cache import PeriodCache
from dbt_holdout.pipeline.periods.period_comparison import (
    PeriodResult,
    compare_periods,
    list_period_days,
    measure_held_out_auc,
)
from dbt_holdout.pipeline.periods.plan import PeriodPlan, plan_periods
from dbt_holdout.pipeline.periods.schedule import ScheduledSlice, SliceKey
from dbt_holdout.pipeline.periods.segment_reference import EncodedTrain, SegmentReference
from dbt_holdout.pipeline.reference import Reference
from dbt_holdout.pipeline.train_model import get_or_fit_train_model
from dbt_holdout.sources.periods import (
    draw_slice_samples,
)
from dbt_holdout.sources.query import SideQuery
from dbt_holdout.sources.sampling import RawSample, SideSize, compute_sample_size

SHORT_PERIOD_ROWS = {"day": 5_000, "week": 5_000}
LONG_PERIOD_ROWS = 10_000
"""The rows that are sampled from each period, and from train for it. Short periods are many, so they get fewer."""
MIN_PROCESS_TASKS = 12
"""With this many periods to compare, worker processes repay their start-up time."""
ROWS_PER_TASK = 20_000
"""Small periods share a task, so that the reference is pickled less often."""


@dataclass(frozen=True)
class PeriodLoop:
    """The state that the comparisons of all periods share."""

    reference: Reference
    query: SideQuery
    info: BatchInfo
    context: Context
    plan: PeriodPlan
    cache: PeriodCache
    row_limit: int

    @classmethod
    def start(
        cls,
        reference: Reference,
        query: SideQuery,
        info: BatchInfo,
        context: Context,
        slices: Sequence[ScheduledSlice],
        placeholder_days: np.ndarray,
    ) -> PeriodLoop:
        """Plan the formats and the layout from train and the first of `slices`."""
        row_bytes = reference.sample.size.row_bytes
        period_limit = SHORT_PERIOD_ROWS.get(reference.settings.every, LONG_PERIOD_ROWS)
        row_limit = min(period_limit, compute_sample_size(query, row_bytes))
        [rows] = draw_slice_samples(query, [slices[0].rows], row_limit, row_bytes)
        first_period = RawSample(rows, SideSize(slices[0].rows.row_count, row_bytes), query.schema)
        plan = plan_periods(info, reference.sample, first_period, placeholder_days)
        cache = PeriodCache.from_plan(reference, info, plan, context.cached_tables)
        reference.cache.usual_aucs.update(cache.find_usual_aucs())
        return cls(reference, query, info, context, plan, cache, row_limit)

    def compare_slices(self, slices: Sequence[ScheduledSlice]) -> dict[SliceKey, PeriodResult]:
        """Return the result of each of `slices`, from the cache where it can."""
        results = self.cache.find_results([self._make_row(scheduled) for scheduled in slices])
        # The full comparison of the latest period needs its measurement against the baseline, which is not stored.
        latest = next(scheduled for scheduled in reversed(slices) if scheduled.rows.segment is None)
        pending = [scheduled for scheduled in slices if scheduled is latest or scheduled.key not in results]

        workers = self.context.workers
        workers = replace(workers, processes=workers.processes or len(pending) >= MIN_PROCESS_TASKS)
        workers.warm_up(__name__)
        loop = replace(self, context=replace(self.context, workers=workers))
        for done_count, result in enumerate(loop._compare_pending(pending), 1):
            results[result.row.period, result.row.segment] = result
            self.context.report_step(Step("comparing periods", done_count, len(pending)))
        return results

    def _compare_pending(self, slices: Sequence[ScheduledSlice]) -> Iterator[PeriodResult]:
        """Compare `slices`, which are ordered by segment, on the workers."""
        train = self._encode_train()
        workers, row_bytes = self.context.workers, self.reference.sample.size.row_bytes
        for segment, group in groupby(slices, lambda scheduled: scheduled.rows.segment):
            segment_slices = list(group)
            segment_reference = self._build_segment_reference(train, segment)
            period_slices = [scheduled.rows for scheduled in segment_slices]
            samples = draw_slice_samples(self.query, period_slices, self.row_limit, row_bytes)
            periods = zip(map(self._make_row, segment_slices), samples, strict=True)

            # Each core gets at least two tasks, so that none waits long for the last.
            sample_size = min(period_slices[0].row_count, self.row_limit)
            task_size = max(min(ROWS_PER_TASK // sample_size, len(period_slices) // (2 * workers.cores)), 1)
            for results in workers.map(self._make_tasks(train, segment_reference, periods, task_size)):
                yield from results

    def _make_tasks(
        self, train: EncodedTrain, reference: SegmentReference, periods: Iterable[tuple[Period, pa.Table]], size: int
    ) -> Iterator[partial[list[PeriodResult]]]:
        """Yield tasks that compare up to `size` periods each. A partial period gets a reference for its own days."""
        every = self.reference.settings.every

        def find_offsets(period: tuple[Period, pa.Table]) -> range | None:
            """Return the day offsets that a partial period covers."""
            row, sample = period
            return self.plan.find_covered_offsets(sample, list_period_days(row, every), every)

        for day_offsets, group in groupby(periods, find_offsets):
            group_reference = train.restrict_to_offsets(reference, day_offsets)
            for batch in batched(group, size, strict=False):
                yield partial(compare_periods, group_reference, batch)

    def _encode_train(self) -> EncodedTrain:
        """Fit the train model, unless the reference has it, and encode train's sample."""
        reference, plan, n_jobs = self.reference, self.plan, self.context.workers.cores
        reference.cache.train_model = model = get_or_fit_train_model(
            reference.cache.train_model,
            plan.train_rows,
            plan.layout,
            reference.settings,
            is_complete=reference.sample.is_complete,
            n_jobs=n_jobs,
        )
        return EncodedTrain.from_plan(self.info, plan, model, n_jobs)

    def _build_segment_reference(self, train: EncodedTrain, segment: str | None) -> SegmentReference:
        """Build the segment's reference, with its usual AUC from the cache where it can."""
        # Besides train's segments, each period has a row for all rows and one for the other values.
        test_count = len(self.reference.segments) + 2 if self.reference.settings.by else 1
        segment_reference = train.build_segment_reference(segment, self.row_limit, test_count)
        usual_aucs, key = self.reference.cache.usual_aucs, (self.cache.shared_fingerprint, segment)
        if key not in usual_aucs:
            self.context.report_step(Step("measuring the variation between train's own periods"))
            pairs = train.hold_out_periods(segment_reference, self.row_limit)
            aucs = list(
                self.context.workers.map(partial(measure_held_out_auc, segment_reference, *pair) for pair in pairs)
            )
            usual_aucs[key] = UsualAuc.from_aucs(aucs, test_count) if aucs else None
        return replace(segment_reference, usual_auc=usual_aucs[key])

    def _make_row(self, scheduled: ScheduledSlice) -> Period:
        """Return the slice's row with its fingerprint."""
        return replace(scheduled.make_row(), fingerprint=self.cache.get_fingerprint(scheduled))
