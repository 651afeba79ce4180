"""The evidence for the check of near copies, overlapping windows and undeclared entities."""

from dataclasses import dataclass

from dbt_holdout.inspection.memorization import LeakEffect
from dbt_holdout.inspection.near_duplicates import NearDuplicates
from dbt_holdout.inspection.series import Series
from dbt_holdout.inspection.shared_entities import SharedEntities
from dbt_holdout.inspection.synthetic_rows import SyntheticRows
from dbt_holdout.inspection.windows import ShiftedValues


@dataclass(frozen=True)
class NeighborEvidence:
    """The test rows that are related to train rows without being copies of them.

    Only `near_duplicates` is measured if train's entities are meant to appear again in test.
    """

    near_duplicates: NearDuplicates
    synthetic_rows: SyntheticRows | None = None
    synthetic_effect: LeakEffect | None = None
    shifted_values: ShiftedValues | None = None
    series: Series | None = None
    series_effect: LeakEffect | None = None
    shared_entities: SharedEntities | None = None
    """Entities on both sides that no `group` declares."""
    entity_effect: LeakEffect | None = None
