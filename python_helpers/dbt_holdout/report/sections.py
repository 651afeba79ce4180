"""Collects what the templates show of each comparison from the result tables."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any
from urllib.parse import quote

import pandas as pd

from dbt_holdout.core.finding import Severity
from dbt_holdout.core.tables import AblationStep, FeatureStatus, Harm, Impact, Problem, Segment, Summary, Verdict
from dbt_holdout.output.records import ROW_TYPES

MAX_LEADING_COLUMNS = 6
"""Two rows of charts are shown at once. The other columns are found by search."""
MONTHS_PER_QUARTER = 3


@dataclass(frozen=True)
class Section:
    """The content of one comparison's part of the page."""

    name: str
    summary: Summary
    settings: dict[str, Any]
    failures: list[Problem]
    notes: list[Problem]
    impact: list[Impact]
    """The metric that decides harm comes first."""
    segments: list[Segment]
    ablation: list[AblationStep]
    column_count: int
    compared_column_count: int
    leading_columns: list[str]
    chart_tables: set[str]
    """The tables of chart data that have rows for this comparison."""

    @property
    def anchor(self) -> str:
        """The element's id. It depends only on `name`, so that a saved link still works after another build."""
        return f"comparison-{quote(self.name, safe='', errors='replace')}"

    def format_period(self, first_day: date) -> str:
        """Name the period that starts on `first_day`, such as `Q2 2024` or `the week from 1 April 2024`."""
        day = f"{first_day.day} {first_day:%B %Y}"
        match self.settings.get("every") or "period":
            case "day":
                return day
            case "month":
                return f"{first_day:%B %Y}"
            case "quarter":
                return f"Q{math.ceil(first_day.month / MONTHS_PER_QUARTER)} {first_day.year}"
            case "year":
                return str(first_day.year)
            case unit:
                return f"the {unit} from {day}"


def build_sections(tables: Mapping[str, pd.DataFrame], chart_data: Mapping[str, pd.DataFrame]) -> list[Section]:
    """Build a section for each comparison, worst first. Engines return rows in any order, so all are sorted here."""
    summaries = _group_rows(tables, "summary", sort_columns=[])
    problems = _group_rows(tables, "problems", sort_columns=["problem", "finding"])
    impact = _group_rows(tables, "impact", sort_columns=["metric"])
    segments = _group_rows(tables, "segments", sort_columns=["segment"])
    ablation = _group_rows(tables, "ablation", sort_columns=["step"])

    features = chart_data["features"]
    column_counts = features["comparison"].value_counts()
    compared_counts = features.loc[features["status"] == FeatureStatus.USED, "comparison"].value_counts()
    leading_features = features[features["is_changed"]].groupby("comparison").head(MAX_LEADING_COLUMNS)
    leading_columns = leading_features.groupby("comparison")["feature"].agg(list)
    comparisons_by_table = {table: set(rows["comparison"].unique()) for table, rows in chart_data.items()}

    sections = []
    for name, [summary] in summaries.items():
        section = Section(
            name=name,
            summary=summary,
            settings=json.loads(summary.settings),
            failures=[problem for problem in problems[name] if problem.severity == Severity.FAIL],
            notes=[problem for problem in problems[name] if problem.severity == Severity.NOTE],
            impact=sorted(impact[name], key=lambda row: not row.decides_harm),
            segments=segments[name],
            ablation=ablation[name],
            column_count=column_counts.get(name, 0),
            compared_column_count=compared_counts.get(name, 0),
            leading_columns=leading_columns.get(name, []),
            chart_tables={table for table, names in comparisons_by_table.items() if name in names},
        )
        sections.append(section)
    return sorted(sections, key=_get_sort_key)


def _get_sort_key(section: Section) -> tuple[bool, bool, int, str]:
    """Order errors first, then harm, which can occur without drift, and then the other verdicts from the worst."""
    summary = section.summary
    is_error = summary.verdict == Verdict.ERROR
    is_harmful = summary.harm == Harm.HARMFUL
    return not is_error, not is_harmful, list(Verdict).index(summary.verdict), section.name


def _group_rows(
    tables: Mapping[str, pd.DataFrame], table_name: str, sort_columns: list[str]
) -> defaultdict[str, list[Any]]:
    """Convert one table to its row type, with None for nulls, and group the sorted rows by comparison."""
    frame = tables[table_name].sort_values(["comparison", *sort_columns]).drop(columns="run_id").astype(object)
    row_type = ROW_TYPES[table_name]
    rows_by_comparison = defaultdict(list)
    for values in frame.where(frame.notna(), None).to_dict("records"):
        comparison_name = values.pop("comparison")
        rows_by_comparison[comparison_name].append(row_type(**values))
    return rows_by_comparison
