"""The evidence for the check of a period against train's own periods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from dbt_holdout.inspection.baseline import Anomaly, UsualAuc
from dbt_holdout.model_selection.auc import Auc


@dataclass(frozen=True)
class BaselineEvidence:
    """A period measured against the variation between train's own periods."""

    anomalies: Mapping[str, Anomaly]
    """By feature or target."""
    auc: Auc
    """Fitted in the same way as `usual_auc`, which makes the two comparable."""
    usual_auc: UsualAuc
    is_auc_unusual: bool
    top_feature: str | None
    """The feature that contributes most to an unusual AUC."""
    row_count: int
    is_auc_comparable: bool = True
    """False in a season, at a peak and for part of a period, because `usual_auc` is that of whole, ordinary periods."""
    incidents: Mapping[str, Sequence[date]] = field(default_factory=dict)
    """By feature or target, the starts of the train periods in which it is null, stuck or in another unit."""
