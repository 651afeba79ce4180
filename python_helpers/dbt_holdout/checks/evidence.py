"""The measurements that every check receives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from dbt_holdout.checks.baseline_evidence import BaselineEvidence
from dbt_holdout.checks.leak_evidence import LeakEvidence
from dbt_holdout.checks.neighbor_evidence import NeighborEvidence
from dbt_holdout.checks.periods_evidence import PeriodsEvidence
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.finding import Change, Finding
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.tables import AblationStep, Bin, Harm
from dbt_holdout.inspection.column_shift import ColumnShift
from dbt_holdout.inspection.entities import UndeclaredGroup
from dbt_holdout.inspection.relations import Relations
from dbt_holdout.inspection.segments import Rule
from dbt_holdout.inspection.target_shift import TargetShift
from dbt_holdout.model_selection.auc import Auc
from dbt_holdout.performance.ablation import AblationLoss
from dbt_holdout.performance.assessment import Assessment
from dbt_holdout.performance.target_leakage import TargetLeakage

MIN_MATERIAL_COST = 0.02
"""A smaller loss in the model's metric is within the noise of attributing it to one column."""


@dataclass(frozen=True)
class SchemaEvidence:
    """How the sides' columns and files differ."""

    train_only_columns: Sequence[str] = ()
    test_only_columns: Sequence[str] = ()
    filter_columns: Sequence[str] = ()
    """The columns that are not compared because the filters select the sides by them."""
    format_notes: Sequence[Change] = ()
    file_findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Explanation:
    """The costly descriptions of drift, which only the reported comparison gets."""

    rules: list[Rule]
    ablation: list[AblationStep]
    """From step 1, since step 0 is the comparison itself."""
    ablation_loss: AblationLoss | None
    relations: Relations
    distributions: list[Bin]
    transform_distributions: list[Bin]


@dataclass(frozen=True)
class Evidence:
    """Everything that was measured on one batch and its reference.

    A batch is a whole test side, a period, a segment or the validation rows.

    Attributes
    ----------
    dataset
        The samples of both sides.
    auc
        Of the classifier that distinguishes the sides.
    importance
        The features with a positive permutation importance for that classifier, largest first.
    undeclared_group
        Signs that `group` should have been set.
    leaks, neighbors
        None for a segment, because leaks are searched for over all of a period's rows.
    performance
        None if there is no target, or if it cannot be modelled.
    baseline
        None unless the batch is a period and train has enough periods of its own.
    test_count
        The number of segments that are tested together, for the multiple-testing correction.
    periods, explanation
        None unless the batch is the one that the summary reports.
    has_reliable_weights
        Whether train covers test well enough for importance weights to be recommended.
    """

    settings: Settings
    schema: SchemaEvidence
    dataset: Dataset
    auc: Auc
    importance: Mapping[str, float]
    solo_aucs: Mapping[str, float]
    column_shifts: Mapping[str, ColumnShift]
    target_shifts: Mapping[str, TargetShift]
    target_leakage: Sequence[TargetLeakage]
    undeclared_group: UndeclaredGroup | None
    leaks: LeakEvidence | None
    neighbors: NeighborEvidence | None
    performance: Assessment | None
    baseline: BaselineEvidence | None = None
    test_count: int = 1
    periods: PeriodsEvidence | None = None
    explanation: Explanation | None = None
    has_reliable_weights: bool = False

    @property
    def awaits_complete_period(self) -> bool:
        """Whether `time` is set and no period is complete yet."""
        return bool(self.settings.time and self.periods and not self.periods.latest_period)

    @property
    def costs(self) -> Mapping[str, float]:
        """The loss that is attributed to each feature. Empty if the model is not harmed, because it is then noise."""
        if self.performance is None or self.performance.harm is Harm.HARMLESS:
            return {}
        return self.performance.costs

    @property
    def leading_feature(self) -> str | None:
        """The changed feature with the largest material cost or, if there is none, the most important feature."""
        costs = self.costs
        costly_features = [name for name, cost in costs.items() if cost >= MIN_MATERIAL_COST and self.get_changes(name)]
        return max(costly_features, key=costs.__getitem__, default=next(iter(self.importance), None))

    def get_changes(self, feature: str) -> list[Change]:
        """Return the ways in which `feature` changed, strongest first."""
        changes = list(self.column_shifts[feature].all_changes) if feature in self.column_shifts else []
        if self.explanation and feature in self.explanation.relations.changes:
            changes.append(self.explanation.relations.changes[feature])
        return changes


type Check = Callable[[Evidence], Iterable[Finding]]
