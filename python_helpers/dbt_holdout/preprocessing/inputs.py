"""The inputs of an encoder, each of which is one column of its matrix of bins, and how they are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.core.partition import Partition
from dbt_holdout.estimators.binning import BIN_COUNT, COARSE_BIN_COUNT, compute_normal_scores
from dbt_holdout.preprocessing import text
from dbt_holdout.preprocessing.binning import LevelBinning, RangeBinning
from dbt_holdout.preprocessing.transforms import Component, Transform, Value, select_transforms
from dbt_holdout.preprocessing.vectorizers import (
    ExactValueVectorizer,
    HashedValueVectorizer,
    TermVectorizer,
    Vectorizer,
    WhiteningVectorizer,
)

MAX_BINNED_ONLY_VALUES = 2 * COARSE_BIN_COUNT
"""A feature with more distinct values than this is also one-hot encoded, because its bins may merge them."""
MAX_DISTINCT_SHARE = 0.98
"""With more distinct values than this share of the rows, too few recur to learn from."""
BUCKETS_PER_VALUE = 8
"""With this many hash buckets for each of train's values, most values have a bucket to themselves."""
BINNED_COMPONENT_COUNT = 4
"""This many leading principal components of an embedding are also inputs."""
MAX_GAP_INPUTS = 24
"""Bounds the number of inputs that a table with many correlated features adds."""
MIN_GAP_CORRELATION = 0.6
"""The difference between two less correlated features shows little that the features themselves do not."""
CORRELATION_DECIMALS = 4
"""Correlations are rounded before they are ranked, so that floating-point noise does not decide their order."""
MIN_SCORE_NORM = 1e-6
"""Guards the division by the norm of a constant feature's scores."""


@dataclass(frozen=True, eq=False)
class EncoderInput:
    """One column of the matrix of bins."""

    sources: tuple[str, ...]
    """The names of the features that it is computed from."""
    categorical: bool
    """Whether its bins are unordered."""
    derived: bool
    """False for a feature's values or levels, and for whether it is null."""
    design_effect: float
    """The number of rows that carry the information of one independent observation."""


@dataclass(frozen=True, eq=False)
class ColumnInput(EncoderInput):
    """An input that bins one transform of one feature."""

    transform: Transform
    binning: RangeBinning | LevelBinning
    masked: bool
    """Whether the ids in each text are masked before the transform."""

    def compute_values(self, column: Column) -> Column:
        """Return the transformed values that are binned."""
        return self.transform.apply(text.prepare_labels(column, self.masked))


@dataclass(frozen=True, eq=False)
class GapInput(EncoderInput):
    """An input that bins the difference between two correlated features, which can change while neither does."""

    parents: tuple[int, int]
    """The indices of the two features' inputs."""
    table: np.ndarray
    """Its bin for each pair of its parents' bins."""


@dataclass(frozen=True)
class FeatureEncoding:
    """The inputs and vectorizers that read one feature alone."""

    inputs: list[ColumnInput]
    vectorizers: list[Vectorizer]


def fit_feature_encoding(column: Column, identifier: IdentifierKind | None, partition: Partition) -> FeatureEncoding:
    """Choose and fit one feature's transforms, binnings and vectorizers."""
    masked = identifier == IdentifierKind.NUMBERED_TEXT
    train_only = not partition.is_test.any()
    prepared = text.prepare_labels(column, masked)
    distinct_count = _count_distinct_values(prepared)
    transforms = list(select_transforms(prepared, identifier, distinct_count, train_only))
    vectorizers = _fit_vectorizers(column, identifier, distinct_count, train_only)
    # Rows spread wider along the components that were fitted to them, which would reveal train's rows.
    if not train_only:
        transforms += _make_component_transforms(vectorizers)

    inputs: list[ColumnInput] = []
    for index, transform in enumerate(transforms):
        values = transform.apply(prepared)
        # The first input represents the feature, and what is constant in train may vary in a later batch.
        if index > 0 and not train_only and not _is_informative(values, prepared):
            continue
        binning = _fit_binning(values, partition.group, train_only)
        column_input = ColumnInput(
            sources=(column.name,),
            categorical=binning.categorical,
            derived=transform.title is not None,
            design_effect=1.0,
            transform=transform,
            binning=binning,
            masked=masked,
        )
        inputs.append(column_input)
    return FeatureEncoding(inputs, vectorizers)


def is_gap_candidate(encoder_input: EncoderInput) -> bool:
    """Return whether an input holds a feature's untransformed numbers, in enough bins to take differences."""
    return (
        isinstance(encoder_input, ColumnInput)
        and isinstance(encoder_input.transform, Value)
        and isinstance(encoder_input.binning, RangeBinning)
        and len(encoder_input.binning.edges) > COARSE_BIN_COUNT
    )


def fit_gap_inputs(
    inputs: Sequence[EncoderInput], candidate_indices: Sequence[int], bins: np.ndarray
) -> list[GapInput]:
    """Fit an input for each strongly correlated pair of candidates.

    `bins` has a row for each of `candidate_indices`, which index `inputs`, and a column for each sampled row.
    """
    bin_counts = (np.bincount(input_bins, minlength=BIN_COUNT) for input_bins in bins)
    score_tables = np.array([compute_normal_scores(counts) for counts in bin_counts], np.float32)
    correlations = _compute_correlations(np.take_along_axis(score_tables, bins, axis=1))
    # The gap is null if either parent is.
    score_tables[:, 0] = np.nan

    gap_inputs = []
    for first, second in _select_correlated_pairs(correlations):
        sign = np.sign(correlations[first, second])
        gaps = np.subtract.outer(score_tables[first], sign * score_tables[second], dtype=float)
        binning = RangeBinning.fit(Column("", ColumnKind.NUMBER, gaps[bins[first], bins[second]]))
        parents = (candidate_indices[first], candidate_indices[second])
        gap_input = GapInput(
            sources=inputs[parents[0]].sources + inputs[parents[1]].sources,
            categorical=False,
            derived=True,
            design_effect=1.0,
            parents=parents,
            table=binning.transform(Column("", ColumnKind.NUMBER, gaps)),
        )
        gap_inputs.append(gap_input)
    return gap_inputs


def _count_distinct_values(column: Column) -> int:
    """Count a column's distinct values other than null. A text column must be compact, and an embedding gives 0."""
    if column.kind is ColumnKind.TEXT:
        return len(column.labels)
    if column.kind is ColumnKind.EMBEDDING:
        return 0
    sorted_values = np.sort(column.values[~column.is_null])
    return int(np.count_nonzero(sorted_values[1:] != sorted_values[:-1])) + 1


def _fit_vectorizers(
    column: Column, identifier: IdentifierKind | None, distinct_count: int, train_only: bool
) -> list[Vectorizer]:
    """Fit the vectorizers that capture what a feature's bins cannot."""
    vectorizers: list[Vectorizer | None] = []
    if column.kind is ColumnKind.EMBEDDING:
        vectorizers.append(WhiteningVectorizer.fit(column))
    max_distinct_count = MAX_DISTINCT_SHARE * np.count_nonzero(~column.is_null)
    if identifier is None and MAX_BINNED_ONLY_VALUES < distinct_count <= max_distinct_count:
        if train_only:
            vectorizers.append(HashedValueVectorizer(column.name, BUCKETS_PER_VALUE * distinct_count))
        else:
            vectorizers.append(ExactValueVectorizer.fit(column))
    masked = identifier == IdentifierKind.NUMBERED_TEXT
    has_many_levels = identifier is None and distinct_count > BIN_COUNT
    if column.kind is ColumnKind.TEXT and (masked or has_many_levels):
        vectorizers.append(TermVectorizer.fit(column, masked, train_only))
    return [vectorizer for vectorizer in vectorizers if vectorizer is not None]


def _make_component_transforms(vectorizers: Sequence[Vectorizer]) -> list[Transform]:
    """Build a transform for each leading principal component of a whitened embedding, if there is one."""
    transforms: list[Transform] = []
    for vectorizer in vectorizers:
        if isinstance(vectorizer, WhiteningVectorizer):
            components = vectorizer.components[:BINNED_COMPONENT_COUNT]
            transforms += [Component(component / vectorizer.scale) for component in components]
    return transforms


def _fit_binning(values: Column, group: np.ndarray, train_only: bool) -> RangeBinning | LevelBinning:
    """Fit the binning that suits the kind of `values`."""
    if values.kind is ColumnKind.TEXT:
        return LevelBinning.fit(values, group, train_only)
    return RangeBinning.fit(values)


def _is_informative(values: Column, column: Column) -> bool:
    """Return whether `values`, a transform of `column`, shows more than whether `column` is null."""
    if values.is_constant:
        return False
    is_inherited_null = values.is_null & column.is_null
    return not values.take(~is_inherited_null).is_constant


def _compute_correlations(scores: np.ndarray) -> np.ndarray:
    """Return the correlations between the rows of `scores`, with zeros on the diagonal. This overwrites `scores`."""
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), MIN_SCORE_NORM)
    correlations = scores @ scores.T
    np.fill_diagonal(correlations, 0)
    return correlations


def _select_correlated_pairs(correlations: np.ndarray) -> list[tuple[int, int]]:
    """Pair each candidate with its most correlated one, and return the strongest pairs in descending order."""
    strengths = {}
    for index, partner in enumerate(np.abs(correlations).argmax(axis=1).tolist()):
        pair = (min(index, partner), max(index, partner))
        strengths[pair] = round(abs(float(correlations[pair])), CORRELATION_DECIMALS)
    strong_pairs = [pair for pair, strength in strengths.items() if strength > MIN_GAP_CORRELATION]
    return sorted(strong_pairs, key=lambda pair: (-strengths[pair], pair))[:MAX_GAP_INPUTS]
