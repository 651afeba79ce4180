"""Selects and compresses the rows that the page's scripts draw, within limits that keep the file under 10 MB."""

import base64
import gzip
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.finding import Severity
from dbt_holdout.core.tables import FeatureStatus
from dbt_holdout.output.records import INTERNAL_COLUMNS
from dbt_holdout.performance.metrics import METRICS
from dbt_holdout.report.sentences import SentenceSplitter

MAX_RUN_COUNT = 60
"""More runs of one comparison would overlap in the history chart."""
MAX_CHARTED_COLUMNS = 6000
"""In the whole page, at about 400 bytes each. Every comparison keeps its highest-ranked columns."""
MAX_HEAT_MAP_COLUMNS = 40
"""A heat map has a row for each column, and is not legible with more."""
MAX_HEAT_MAP_CELLS = 400_000
"""In the whole page, at about 5 bytes each."""
HEAT_MAP_DECIMALS = 3
"""A heat map's shares are shown to a tenth of a percent."""
DECIMALS = 5
"""Shares and AUCs are shown to three decimals at most, and two more keep a second rounding from changing them."""
METRIC_SIGNIFICANT_DIGITS = 5
BIN_EDGE_DIGITS = 2
"""A bin's edges are rounded to a hundredth of its width. Further digits are invisible, and would double the data."""
COMPRESSION_LEVEL = 5
"""Higher levels take much longer for little gain."""

METRIC_COLUMNS = ["train_value", "expected_value", "expected_low", "expected_high", "actual_value"]
BIN_EDGE_COLUMNS = ["lowest", "highest"]
UNBOUNDED_COLUMNS = frozenset([*METRIC_COLUMNS, *BIN_EDGE_COLUMNS])
"""These are in the user's units and may have any magnitude, so `DECIMALS` does not apply to them."""
SENTENCE_COLUMNS = frozenset(["finding", "message"])
HISTORY_COLUMNS = ["comparison", "run_id", "run_at", "verdict", "harm", "auc", "auc_low", "auc_high", "top_feature"]
"""The columns of `holdout_history` that the page uses."""
COMPARED_STATUSES = [FeatureStatus.USED, FeatureStatus.TARGET, FeatureStatus.PREDICTION]
BIN_TABLES = ("distributions", "transform_distributions")
SORT_COLUMNS = {
    "joint_distributions": ["feature", "other_feature", "bin", "other_bin"],
    "folds": ["fold"],
    "roc": ["fold", "false_positive_rate", "true_positive_rate"],
    "score_histogram": ["lowest"],
}
"""The order of each table that is included whole."""


def select_chart_data(tables: Mapping[str, pd.DataFrame], history: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Select the rows to draw from the result `tables` and `history`, each table sorted by comparison first."""
    selected = {name: tables[name].sort_values(["comparison", *columns]) for name, columns in SORT_COLUMNS.items()}
    features = _rank_features(tables["features"], tables["problems"])
    charted_features = features.sort_values(["rank", "comparison"]).head(MAX_CHARTED_COLUMNS)
    for name in BIN_TABLES:
        bins = tables[name].merge(charted_features[["comparison", "feature"]])
        selected[name] = _round_bin_edges(bins.sort_values(["comparison", "feature", "transform", "bin"]))
    selected["features"] = features
    if not tables["periods"].empty:
        selected["periods"] = _prepare_periods(tables["periods"])
        selected["period_features"] = _select_heat_map_cells(tables["period_features"])
    if history is not None:
        is_current = history["comparison"].isin(tables["summary"]["comparison"])
        selected["history"] = _select_latest_runs(history[is_current])
    return {name: rows.drop(columns="run_id") for name, rows in selected.items()}


def encode_chart_data(tables: Mapping[str, pd.DataFrame], splitter: SentenceSplitter) -> str:
    """Encode `tables` for data.js, as gzipped JSON in base64. The JSON is columnar, which compresses best."""
    encoded_tables = {}
    for table_name, rows in tables.items():
        if not rows.empty:
            encoded_tables[table_name] = {name: _encode_column(rows[name], splitter) for name in rows}
    text = json.dumps(encoded_tables, separators=(",", ":"), allow_nan=False)
    compressed = gzip.compress(text.encode(), compresslevel=COMPRESSION_LEVEL, mtime=0)
    return base64.b64encode(compressed).decode()


def _encode_column(column: pd.Series, splitter: SentenceSplitter) -> list[float | None] | dict[str, list[Any]]:
    """Encode numbers as a list, and other values as a dictionary of `codes` and `labels`, with -1 for null."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(float, na_value=np.nan)
        if column.name not in UNBOUNDED_COLUMNS:
            numbers = numbers.round(DECIMALS)
        return np.ma.masked_invalid(numbers).tolist()
    codes, unique_values = pd.factorize(column)
    labels = unique_values.astype(str).tolist()
    if column.name in SENTENCE_COLUMNS:
        labels = [splitter.split(sentence) for sentence in labels]
    return {"codes": codes.tolist(), "labels": labels}


def _rank_features(features: pd.DataFrame, problems: pd.DataFrame) -> pd.DataFrame:
    """Add `is_changed` and `rank`: failing columns first, in the order of their problems, and then by importance."""
    failures = problems[problems["severity"] == Severity.FAIL]
    worst_failures = failures.groupby(["comparison", "feature"], as_index=False)["problem"].min()
    rows = features.merge(worst_failures, how="left")
    has_evidence = rows["problem"].notna() | (rows["importance"] > 0) | rows["finding"].notna()
    rows["is_changed"] = rows["status"].isin(COMPARED_STATUSES) & has_evidence
    is_ascending = {
        "comparison": True,
        "problem": True,
        "is_changed": False,
        "importance": False,
        "solo_auc": False,
        "feature": True,
    }
    rows = rows.sort_values(list(is_ascending), ascending=list(is_ascending.values()))
    return rows.assign(rank=rows.groupby("comparison").cumcount())


def _round_bin_edges(bins: pd.DataFrame) -> pd.DataFrame:
    """Round each bin's edges relative to its width, but leave timestamps, so that dates stay whole days."""
    widths = (bins["highest"] - bins["lowest"]).where(bins["kind"] != ColumnKind.TIMESTAMP).tolist()
    rounded = {name: list(map(_round_edge, bins[name].tolist(), widths, strict=True)) for name in BIN_EDGE_COLUMNS}
    return bins.assign(**rounded)


def _round_edge(edge: float, width: float) -> float:
    """Round `edge` to `BIN_EDGE_DIGITS` digits below the magnitude of `width`, if that is positive and finite."""
    if not 0 < width < math.inf:
        return edge
    return round(edge, BIN_EDGE_DIGITS - math.floor(math.log10(width)))


def _prepare_periods(periods: pd.DataFrame) -> pd.DataFrame:
    """Drop the periods' internal and unused columns, round their metric, and add its label and direction."""
    rows = periods.drop(columns=[*INTERNAL_COLUMNS["periods"], "actual_low", "actual_high"])
    rows = rows.sort_values(["comparison", "segment", "period"])
    for name in METRIC_COLUMNS:
        rows[name] = [float(f"{value:.{METRIC_SIGNIFICANT_DIGITS}g}") for value in rows[name]]
    loss_names = [name for name, metric in METRICS.items() if metric.is_loss]
    labels = {name: metric.label for name, metric in METRICS.items()}
    return rows.assign(is_loss=rows["metric"].isin(loss_names), metric=rows["metric"].map(labels))


def _select_heat_map_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of `period_features` for each comparison's most unusual columns."""
    features = cells.groupby(["comparison", "feature"], as_index=False).agg(
        unusual_count=("is_unusual", "sum"), max_drift=("drift", "max"), cell_count=("drift", "size")
    )
    features = features.sort_values(["unusual_count", "max_drift", "feature"], ascending=[False, False, True])
    features["rank"] = features.groupby("comparison").cumcount()
    features = features.sort_values(["rank", "comparison"])
    fits_chart = features["rank"] < MAX_HEAT_MAP_COLUMNS
    fits_page = features["cell_count"].cumsum() <= MAX_HEAT_MAP_CELLS
    rows = cells.merge(features.loc[fits_chart & fits_page, ["comparison", "feature", "rank"]])
    rows = rows.sort_values(["comparison", "segment", "rank", "period"]).drop(columns=["rank", "train_null_share"])
    return rows.round(dict.fromkeys(["drift", "usual_drift", "null_share"], HEAT_MAP_DECIMALS))


def _select_latest_runs(history: pd.DataFrame) -> pd.DataFrame:
    """Keep the latest runs of each comparison that has at least two, with `run_at` as text in UTC."""
    runs = history.reindex(columns=HISTORY_COLUMNS).sort_values(["comparison", "run_at", "run_id"])
    runs = runs.groupby("comparison").tail(MAX_RUN_COUNT)
    runs = runs[runs["comparison"].duplicated(keep=False)]
    # Spark returns `run_at` shifted by its session's time zone, so prefer the UTC time that starts the run's id.
    id_prefixes = runs["run_id"].astype(str).str.replace(r"-.*", "", regex=True)
    id_times = pd.to_datetime(id_prefixes, format="%Y%m%dT%H%M%S", errors="coerce")
    stored_times = pd.to_datetime(runs["run_at"], utc=True).dt.tz_localize(None)
    return runs.assign(run_at=id_times.fillna(stored_times).dt.strftime("%Y-%m-%d %H:%M:%S"))
