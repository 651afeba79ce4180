"""A batch with its fitted classifier, from which the evidence is collected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.settings import Settings
from dbt_holdout.model_selection.crossfit import CrossFit
from dbt_holdout.pipeline.layout import FoldedRows
from dbt_holdout.pipeline.roles import ColumnRole
from dbt_holdout.pipeline.table_reader import ParsedRows, TableReader
from dbt_holdout.pipeline.train_model import TrainModel
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix


@dataclass(frozen=True)
class BatchInfo:
    """What is known about a batch besides its rows."""

    settings: Settings
    roles: Sequence[ColumnRole]
    shares_relation: bool
    file_findings: Sequence[Finding]
    train_row_count: int
    estimator: Any = None
    """The user's classifier, in place of the default."""


@dataclass(frozen=True)
class FittedBatch:
    """The pooled samples of both sides, and the classifier that was cross-fitted to them.

    `encoder` is fitted to both sides, except for a period with a baseline, which reuses that of `model`.
    """

    info: BatchInfo
    reader: TableReader
    rows: ParsedRows
    folded: FoldedRows
    encoder: Encoder
    matrix: FeatureMatrix
    fit: CrossFit
    model: TrainModel | None
    """None if nothing needs it: there is neither a target nor a baseline."""

    @property
    def dataset(self) -> Dataset:
        """The features, targets and folds."""
        return self.folded.dataset

    @property
    def uses_train_encoder(self) -> bool:
        """Whether `encoder` was fitted to train alone."""
        return self.model is not None and self.encoder is self.model.encoder
