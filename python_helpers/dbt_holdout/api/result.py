"""The object that `compare()` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import pandas as pd

from dbt_holdout.output.records import INTERNAL_COLUMNS, Record, make_data_frames
lazy from dbt_holdout.report.page import embed_page, render_page, save_page


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The result of a comparison. In a notebook, it displays its report.

    Each data frame is the table that dbt builds as `holdout_<name>`. `scores` has train's rows and then test's, each
    in input order, and its column `row` is the position in the input.
    """

    summary: pd.DataFrame
    problems: pd.DataFrame
    impact: pd.DataFrame
    features: pd.DataFrame
    distributions: pd.DataFrame
    segments: pd.DataFrame
    ablation: pd.DataFrame
    folds: pd.DataFrame
    roc: pd.DataFrame
    periods: pd.DataFrame
    period_features: pd.DataFrame
    scores: pd.DataFrame
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def from_records(cls, records: Sequence[Record], scores: pd.DataFrame) -> Result:
        """Build the result from one comparison's records and scores."""
        tables = make_data_frames(records)
        attribute_names = {attribute.name for attribute in fields(cls)}
        public_tables = {
            name: table.drop(columns=INTERNAL_COLUMNS.get(name, []))
            for name, table in tables.items()
            if name in attribute_names
        }
        scores.insert(0, "comparison", records[0].comparison)
        return cls(**public_tables, scores=scores.assign(run_id=records[0].run_id), _tables=tables)

    @property
    def verdict(self) -> str:
        """`same`, `inconclusive`, `drifted` or `leaked`."""
        return self.summary["verdict"][0]

    @property
    def auc(self) -> float:
        """How well a classifier distinguishes the sides, where 0.5 is chance."""
        return float(self.summary["auc"][0])

    @property
    def message(self) -> str:
        """The cause of the verdict, and the harm."""
        return self.summary["message"][0]

    @property
    def action(self) -> str:
        """The one thing to do next."""
        return self.summary["action"][0]

    @property
    def harm(self) -> str | None:
        """`harmful`, `harmless` or `unknown`, or None with no `target`."""
        return self.summary["harm"][0]

    def report(self, path: str | Path = "report.html") -> Path:
        """Write the report to `path` as one HTML file that needs no network, and return its absolute path."""
        return save_page(render_page(self._tables), path)

    def _repr_html_(self) -> str:
        """Return the report in a frame, for a notebook."""
        return embed_page(render_page(self._tables))

    def __repr__(self) -> str:
        return f"{self.verdict}: {self.message}\nNext: {self.action}"
