"""Finds test rows that lie too close to a train row, or to a line through two, to be independent of them.

Resampling before a split gives train such neighbors too. So chance is computed for each row, from the density and the
dimension of the train rows around it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.inspection.row_vectors import MAX_COLUMNS, MAX_MAGNITUDE, select_numeric_columns

MAX_TRAIN_ROWS = 10_000
"""Bounds the cost of the search, with `MAX_QUERY_ROWS`."""
MAX_QUERY_ROWS = 300
"""Enough to detect neighbors in about 4% of test."""
MAX_COORDINATES = 16
"""Bounds the cost on wide tables. Copies and lines remain so in any subset of the columns."""
MIN_TRAIN_ROWS = 100
"""Fewer rows cannot show a local density."""
MIN_DISTINCT_VALUES = 20
"""Rows often coincide in a column with fewer values."""
MAX_SCALED_VALUE = 1e4
"""As a multiple of a column's range. A larger value would cost the distances their precision."""
SCALE_QUANTILES = (0.05, 0.5, 0.95)
"""The centre, and a range that ignores outliers."""
REGION_SAMPLE_ROWS = 500
"""Bounds the cost of estimating the dimension around each row."""
REGION_ROWS = 24
"""A row's region is this many nearest of `REGION_SAMPLE_ROWS` train rows: wider than any one row's copies."""
MAX_COPY_SHARE = 0.015
"""A tight cluster with a larger share of train is a mode of the distribution, rather than one row's copies."""
MIN_COPY_RANK = 12
"""In a small table, the density is still measured up to this neighbor."""
MAX_COPY_DISTANCE_RATIO = 0.5
"""A copy is closer than this fraction of the distance at which the density is measured."""
LINE_NEIGHBOR_COUNT = 24
"""Lines through each pair of this many nearest train rows are tried."""
MAX_LINE_SINE = 0.1
"""A row at a larger angle to a line is not on it, in any dimension."""
MIN_LINE_SINE = 1e-7
"""Smaller angles are floating-point error."""
MIN_LINE_COLUMNS = 2
"""All rows are collinear in one column."""
MAX_FINE_STEP = 1e-3
"""As a share of a column's range. Coarser rounding moves an interpolated row off its line."""
MIN_PARTIAL_LINE_COLUMNS = 3
"""Rows that tie in some columns must differ in this many: one product's quantities and totals are collinear too."""
MAX_CLASS_COUNT = 5
"""Bounds the cost of searching each class."""
MIN_CLASS_BALANCE = 0.85
"""With no target, a column may be an oversampled label if its values' counts are within this ratio."""
MIN_TARGET_BALANCE = 0.1
"""The same for the target. One that is still less balanced has not been oversampled."""
MAX_CLASS_ROWS = 2_500
"""Bounds the cost of searching a class, whose oversampled rows remain clustered in a sample."""
MAX_CLUSTER_SHARE = 0.1
"""Within a class, the density is measured over this share of its rows."""
CLUSTER_RANKS = np.array([4, 8, 16, 32])
"""The sizes at which a cluster of copies is sought."""
MIN_CLUSTER_DENSITY_RATIO = 3
"""A cluster is this many times as dense as the rows around it."""
MIN_CLUSTERED_SHARE = 0.25
"""In an oversampled class, at least this share of rows are in small clusters."""
MAX_CLEAN_CLASS_RATIO = 0.15
"""In some other class, the share is at most this fraction of that."""
MIN_CLASS_QUERIES = 20
"""Fewer rows cannot estimate a class's share."""
MAX_CHANCE = 0.005
"""A row is matched if an independent row would be as close with at most this probability."""


@dataclass(frozen=True)
class SyntheticRows:
    """The result of `find_synthetic_rows`. Each mask has an entry for each of `query_rows`."""

    query_rows: np.ndarray
    is_near_copy: np.ndarray
    """Whether a train row is far closer than the density around the row explains."""
    is_interpolated: np.ndarray
    """Whether the row is on a line through two train rows."""


def find_synthetic_rows(dataset: Dataset) -> SyntheticRows | None:
    """Match the first `MAX_QUERY_ROWS` test rows, or return None if there are too few rows or numeric columns."""
    is_test = dataset.partition.is_test
    train_rows = np.flatnonzero(~is_test)[:MAX_TRAIN_ROWS]
    query_rows = np.flatnonzero(is_test)[:MAX_QUERY_ROWS]
    if len(train_rows) < MIN_TRAIN_ROWS or not len(query_rows):
        return None
    points, steps = _scale_columns(dataset, np.concatenate([train_rows, query_rows]))
    if len(steps) < MIN_LINE_COLUMNS:
        return None
    search = _search_neighbors(points, steps, len(train_rows))
    if search is None:
        return None
    is_interpolated = search.match_lines()
    is_fine = steps < MAX_FINE_STEP
    if MIN_LINE_COLUMNS <= is_fine.sum() < len(steps):
        fine_search = _search_neighbors(points[:, is_fine], steps[is_fine], len(train_rows))
        if fine_search:
            is_interpolated |= fine_search.match_lines()
    is_near_copy = search.match_copies()
    classes = _find_classes(dataset, np.concatenate([train_rows, query_rows]))
    if classes is not None:
        is_near_copy |= _match_oversampled_classes(points, steps, classes, len(train_rows))
    return SyntheticRows(query_rows, is_near_copy, is_interpolated)


@dataclass(frozen=True)
class _Neighborhoods:
    """The train rows around each queried row."""

    distances: np.ndarray
    """To the nearest train rows, ascending. Of shape (queries, neighbors)."""
    offsets: np.ndarray
    """To the `LINE_NEIGHBOR_COUNT` nearest. Of shape (queries, neighbors, columns)."""
    dimensions: np.ndarray
    """The number of directions in which train varies in each row's region."""
    resolution: float
    """The distance that rounding alone can hide."""

    def match_copies(self) -> np.ndarray:
        """Return whether each row's nearest neighbor is closer than its further ones imply."""
        distances = np.hypot(self.distances, self.resolution)
        ratios = distances[:, :1] / distances
        ranks = np.arange(1, ratios.shape[1] + 1)
        # A tie is no coincidence, since values may have a point mass or follow from a category.
        different_counts = np.count_nonzero(self.offsets[:, 0], axis=1)
        chances = ranks * ratios ** np.minimum(self.dimensions, different_counts)[:, None]
        is_close = (chances < MAX_CHANCE) & (ratios < MAX_COPY_DISTANCE_RATIO)
        return is_close.any(axis=1) & (2 * different_counts > self.offsets.shape[2])

    def match_clusters(self) -> np.ndarray:
        """Return whether each row is in a cluster that is much denser than the rows up to its furthest neighbor."""
        distances = np.hypot(self.distances, self.resolution)
        ratios = distances[:, np.minimum(CLUSTER_RANKS, distances.shape[1]) - 1] / distances[:, -1:]
        dimensions = np.minimum(self.dimensions, np.count_nonzero(self.offsets[:, 0], axis=1))
        expected_counts = distances.shape[1] * ratios ** dimensions[:, None]
        is_dense = MIN_CLUSTER_DENSITY_RATIO * expected_counts < CLUSTER_RANKS
        return (is_dense & (scipy.special.gammainc(CLUSTER_RANKS, expected_counts) < MAX_CHANCE)).any(axis=1)

    def match_lines(self) -> np.ndarray:
        """Return whether each row forms a flatter triangle with two neighbors than chance explains."""
        first, second = np.triu_indices(LINE_NEIGHBOR_COUNT, 1)
        products = self.offsets @ self.offsets.transpose(0, 2, 1)
        near_squares = products[:, first, first]
        far_squares = products[:, second, second]
        cross_products = products[:, first, second]
        between_squares = near_squares + far_squares - 2 * cross_products
        with np.errstate(divide="ignore", invalid="ignore"):
            height_squares = (near_squares * far_squares - cross_products**2) / np.maximum(far_squares, between_squares)
            sine_squares = np.maximum(height_squares, self.resolution**2) / np.minimum(near_squares, between_squares)
        is_different = (self.offsets != 0).astype(float)
        different_counts = (is_different @ is_different.transpose(0, 2, 1))[:, first, second]
        is_valid = (sine_squares > 0) & (different_counts >= min(MIN_PARTIAL_LINE_COLUMNS, self.offsets.shape[2]))
        sines = np.sqrt(np.where(is_valid, sine_squares, 1).min(axis=1)).clip(MIN_LINE_SINE, 1)
        chances = len(first) * sines ** (self.dimensions - 1)
        return (chances < MAX_CHANCE) & (sines < MAX_LINE_SINE)


def _find_classes(dataset: Dataset, rows: np.ndarray) -> np.ndarray | None:
    """Encode the target's few classes or, with no target, those of the column that is most evenly balanced."""
    best_codes = None
    best_balance = MIN_TARGET_BALANCE if dataset.targets else MIN_CLASS_BALANCE
    for column in dataset.targets.values() or dataset.descriptive_features[-MAX_COLUMNS:]:
        if column.kind is ColumnKind.EMBEDDING:
            continue
        codes, _ = pd.factorize(column.values[rows])
        counts = np.bincount(codes[codes >= 0])
        if 1 < len(counts) <= MAX_CLASS_COUNT and counts.min() / counts.max() > best_balance:
            best_codes = codes
            best_balance = counts.min() / counts.max()
    return best_codes


def _match_oversampled_classes(
    points: np.ndarray, steps: np.ndarray, classes: np.ndarray, train_count: int
) -> np.ndarray:
    """Match the queried rows in many small clusters of one class, if another class has no such clusters."""
    train_classes, query_classes = np.split(classes, [train_count])
    is_matched = np.zeros(len(query_classes), bool)
    shares = {}
    for code in range(classes.max() + 1):
        train_indices = np.flatnonzero(train_classes == code)[:MAX_CLASS_ROWS]
        query_indices = np.flatnonzero(query_classes == code)
        if len(query_indices) < MIN_CLASS_QUERIES:
            continue
        class_points = points[np.concatenate([train_indices, train_count + query_indices])]
        if search := _search_neighbors(class_points, steps, len(train_indices), MAX_CLUSTER_SHARE):
            is_matched[query_indices] = search.match_clusters()
            shares[code] = is_matched[query_indices].mean()
    min_share = max(MIN_CLUSTERED_SHARE, min(shares.values(), default=1) / MAX_CLEAN_CLASS_RATIO)
    return is_matched & np.isin(query_classes, [code for code, share in shares.items() if share >= min_share])


def _scale_columns(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale the many-valued numeric features linearly, which preserves lines, and return each one's rounding step."""
    coordinates = []
    steps = []
    for column in select_numeric_columns(dataset.descriptive_features):
        values = column.values[rows].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        known_values = values[~np.isnan(values)]
        distinct_values = np.unique(known_values)
        if len(distinct_values) < MIN_DISTINCT_VALUES:
            continue
        low, median, high = np.quantile(known_values, SCALE_QUANTILES)
        scale = high - low if high > low else np.ptp(distinct_values)
        coordinates.append(np.nan_to_num((values - median) / scale).clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE))
        steps.append(np.diff(distinct_values).min() / scale)
        if len(steps) == MAX_COORDINATES:
            break
    return np.transpose(coordinates), np.array(steps)


def _search_neighbors(
    points: np.ndarray, steps: np.ndarray, train_count: int, max_share: float = MAX_COPY_SHARE
) -> _Neighborhoods | None:
    """Search the first `train_count` of `points` for the others, or return None if too few are distinct."""
    train_points, queries = np.split(points, [train_count])
    _, first_indices = np.unique(train_points @ np.random.default_rng(0).random(len(steps)), return_index=True)
    train_points = train_points[np.sort(first_indices)]
    if len(train_points) < MIN_TRAIN_ROWS:
        return None
    copy_rank = max(MIN_COPY_RANK, round(max_share * len(train_points)))
    index = NearestNeighbors(n_neighbors=max(copy_rank, LINE_NEIGHBOR_COUNT), algorithm="brute").fit(train_points)
    distances, neighbors = index.kneighbors(queries)
    return _Neighborhoods(
        distances=distances[:, :copy_rank],
        offsets=train_points[neighbors[:, :LINE_NEIGHBOR_COUNT]] - queries[:, None],
        dimensions=_estimate_dimensions(train_points[:REGION_SAMPLE_ROWS], queries),
        resolution=float(np.linalg.norm(steps) / 2),
    )


def _estimate_dimensions(sample: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Estimate the dimension of each query's region, as the participation ratio of its covariance."""
    nearest = np.argpartition(euclidean_distances(queries, sample), REGION_ROWS, axis=1)[:, :REGION_ROWS]
    regions = sample[nearest]
    regions -= regions.mean(axis=1, keepdims=True)
    products = regions.transpose(0, 2, 1) @ regions
    return np.trace(products, axis1=1, axis2=2) ** 2 / (products**2).sum(axis=(1, 2))
