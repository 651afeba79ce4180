"""Reuses the periods that the previous build stored, where nothing that they depend on has changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout import __version__
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.tables import Period, Tables
from dbt_holdout.inspection.baseline import UsualAuc
from dbt_holdout.pipeline.fitted_batch import BatchInfo
from dbt_holdout.pipeline.periods.period_comparison import PeriodResult
from dbt_holdout.pipeline.periods.plan import PeriodPlan
from dbt_holdout.pipeline.periods.schedule import ScheduledSlice, SliceKey
from dbt_holdout.pipeline.reference import Reference
from dbt_holdout.pipeline.train_model import compute_fingerprint


@dataclass(frozen=True)
class PeriodCache:
    """The previous build's periods, and the part of the fingerprint that all current periods share."""

    shared_fingerprint: str
    tables: Tables

    @classmethod
    def from_plan(cls, reference: Reference, info: BatchInfo, plan: PeriodPlan, tables: Tables | None) -> PeriodCache:
        """Fingerprint the version, the settings, train's rows, and how each column is parsed and used."""
        assert reference.day_counts is not None
        shared_fingerprint = compute_fingerprint(
            __version__,
            reference.settings.to_json(),
            reference.sample.size.row_count,
            int(reference.day_counts["checksum"].sum()),
            int(np.isnan(plan.train_periods).sum()),
            info.shares_relation,
            {role.name: role.status for role in info.roles},
            {alias: reader.compute_fingerprint() for alias, reader in plan.reader.readers.items()},
            plan.reader.text_label_names,
            plan.layout.identifiers,
        )
        return cls(shared_fingerprint, tables or Tables([]))

    def get_fingerprint(self, scheduled: ScheduledSlice) -> str:
        """Return the fingerprint of everything that the slice's result depends on."""
        return f"{self.shared_fingerprint}-{scheduled.rows.row_count}-{scheduled.checksum}"

    def find_results(self, rows: Sequence[Period]) -> dict[SliceKey, PeriodResult]:
        """Return the stored results of those `rows` whose fingerprint is unchanged."""
        fingerprints = {(row.period, row.segment): row.fingerprint for row in rows}
        features = defaultdict(list)
        for feature in self.tables.period_features:
            features[feature.period, feature.segment].append(feature)
        results = {}
        for row in self.tables.periods:
            key = (row.period, row.segment)
            if row.decision and row.fingerprint and row.fingerprint == fingerprints.get(key):
                results[key] = PeriodResult(row, features[key], Decision.from_json(row.decision))
        return results

    def find_usual_aucs(self) -> dict[tuple[str, str | None], UsualAuc]:
        """Return the stored usual AUCs that still hold, keyed like `ModelCache.usual_aucs`."""
        usual_aucs = {}
        for row in self.tables.periods:
            is_current = (row.fingerprint or "").startswith(self.shared_fingerprint)
            if is_current and row.usual_auc and row.usual_auc_low and row.usual_auc_high:
                usual_auc = UsualAuc(row.usual_auc, row.usual_auc_low, row.usual_auc_high)
                usual_aucs[self.shared_fingerprint, row.segment] = usual_auc
        return usual_aucs
