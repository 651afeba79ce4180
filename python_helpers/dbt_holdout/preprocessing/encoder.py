"""Converts a table of columns to the matrices that a classifier takes.

The sides are pooled and row order is ignored, so that no bin or vocabulary can reveal a row's side. An encoder can also
be fitted on train alone, to serve many batches. It then keeps no level or term that may be frequent in train by chance.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from dbt_holdout.core.column import Column
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.partition import Partition
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.preprocessing import text
from dbt_holdout.preprocessing.binning import make_coarse_bin_map
from dbt_holdout.preprocessing.inputs import (
    ColumnInput,
    EncoderInput,
    GapInput,
    fit_feature_encoding,
    fit_gap_inputs,
    is_gap_candidate,
)
from dbt_holdout.preprocessing.transforms import PREVIEW_ROWS, select_spaced_rows
from dbt_holdout.preprocessing.vectorizers import Vectorizer

__all__ = ["ColumnInput", "Encoder", "EncoderInput", "FeatureMatrix", "GapInput"]

DESIGN_EFFECT_ROWS = 20_000
"""Design effects are estimated from whole CV groups that have about this many rows in all."""
MIN_UNGROUPED_SHARE = 0.99
"""With at least this many CV groups for each row, every design effect is taken to be 1."""


@dataclass(frozen=True)
class FeatureMatrix:
    """Some rows, encoded.

    Attributes
    ----------
    bins : uint8 array of shape (row_count, input_count)
        Each row's bin for each of `Encoder.inputs`, in column-major order.
    matrices
        One matrix for each of `Encoder.vectorizers`.
    """

    bins: np.ndarray
    matrices: tuple[sparse.csr_matrix | np.ndarray, ...]

    @classmethod
    def concatenate(cls, parts: Sequence[FeatureMatrix]) -> FeatureMatrix:
        """Stack the rows of several matrices.

        Parameters
        ----------
        parts
            One or more results of the same encoder.

        Returns
        -------
        FeatureMatrix
            What the encoder gives for all the parts' rows, in order.
        """
        row_count = sum(len(part.bins) for part in parts)
        bins = np.empty((row_count, parts[0].bins.shape[1]), np.uint8, order="F")
        np.concatenate([part.bins for part in parts], out=bins)
        blocks_by_vectorizer = zip(*(part.matrices for part in parts), strict=True)
        return cls(bins, tuple(_stack_rows(blocks) for blocks in blocks_by_vectorizer))

    def take(self, rows: np.ndarray) -> FeatureMatrix:
        """Select `rows`, given as indices or as a boolean mask."""
        bins = np.asfortranarray(self.bins[rows])
        return FeatureMatrix(bins, tuple(matrix[rows] for matrix in self.matrices))


@dataclass(frozen=True)
class Encoder:
    """Encodes features as bin indices, and as matrices where bins are too few.

    Attributes
    ----------
    inputs
        One for each column of `FeatureMatrix.bins`. Every feature has at least one, even if it is constant, and its
        first represents it as a whole.
    vectorizers
        One for each of `FeatureMatrix.matrices`.
    """

    inputs: tuple[EncoderInput, ...]
    vectorizers: tuple[Vectorizer, ...]

    @classmethod
    def fit(cls, dataset: Dataset, n_jobs: int = 1) -> Encoder:
        """Choose and fit the inputs and vectorizers of every feature.

        Parameters
        ----------
        dataset
            The rows of both sides, or of train alone.
        n_jobs
            The number of threads. The result does not depend on it.

        Returns
        -------
        Encoder
        """
        encodings = Parallel(n_jobs, prefer="threads")(
            delayed(fit_feature_encoding)(column, dataset.identifiers.get(name), dataset.partition)
            for name, column in dataset.features.items()
        )
        column_inputs = tuple(*encoding.inputs for encoding in encodings)
        vectorizers = tuple(*encoding.vectorizers for encoding in encodings)
        encoder = cls(column_inputs, vectorizers)
        return encoder._add_gap_inputs(dataset)._add_design_effects(dataset)

    @cached_property
    def inputs_by_feature(self) -> dict[str, dict[int, ColumnInput]]:
        """For each feature, the inputs that read it alone, by their index in `inputs`."""
        inputs: dict[str, dict[int, ColumnInput]] = {}
        for index, encoder_input in enumerate(self.inputs):
            if isinstance(encoder_input, ColumnInput):
                inputs.setdefault(encoder_input.sources[0], {})[index] = encoder_input
        return inputs

    @cached_property
    def vectorizer_indices_by_feature(self) -> dict[str, list[int]]:
        """For each feature that has vectorizers, their indices in `vectorizers`."""
        indices: dict[str, list[int]] = {}
        for index, vectorizer in enumerate(self.vectorizers):
            indices.setdefault(vectorizer.source, []).append(index)
        return indices

    def get_primary_input(self, name: str) -> tuple[int, ColumnInput]:
        """Return the index and the input that represent feature `name` as a whole."""
        return next(iter(self.inputs_by_feature[name].items()))

    def compute_bins(
        self, columns: Mapping[str, Column], inputs: Sequence[int] | None = None, n_jobs: int = 1
    ) -> np.ndarray:
        """Compute each row's bin for some of the inputs.

        Parameters
        ----------
        columns
            By name, at least the features that those inputs read.
        inputs
            Indices into `self.inputs`. The default is all of them.
        n_jobs
            The number of threads.

        Returns
        -------
        uint8 array of shape (row_count, input_count), in column-major order
            Bin 0 is null. An ordered input's bins rise with its value, and levels come in descending frequency.
        """
        input_indices = range(len(self.inputs)) if inputs is None else inputs
        gap_inputs: dict[int, GapInput] = {}
        column_input_indices: list[int] = []
        for index in input_indices:
            encoder_input = self.inputs[index]
            if isinstance(encoder_input, GapInput):
                gap_inputs[index] = encoder_input
                column_input_indices.extend(encoder_input.parents)
            else:
                column_input_indices.append(index)

        bins_by_input = self._compute_column_bins(columns, column_input_indices, n_jobs)
        for index, gap_input in gap_inputs.items():
            first, second = gap_input.parents
            bins_by_input[index] = gap_input.table[bins_by_input[first], bins_by_input[second]]
        row_count = len(next(iter(columns.values()), ()))
        bins = np.array([bins_by_input[index] for index in input_indices], np.uint8)
        return bins.reshape(len(input_indices), row_count).T

    def transform(self, columns: Mapping[str, Column], n_jobs: int = 1) -> FeatureMatrix:
        """Encode some rows with every input and vectorizer.

        Parameters
        ----------
        columns
            By name, at least the features that the encoder was fitted on.
        n_jobs
            The number of threads.

        Returns
        -------
        FeatureMatrix
        """
        bins = self.compute_bins(columns, n_jobs=n_jobs)
        matrices = Parallel(n_jobs, prefer="threads")(
            delayed(vectorizer.transform)(columns[vectorizer.source]) for vectorizer in self.vectorizers
        )
        return FeatureMatrix(bins, tuple(matrices))

    def _compute_column_bins(
        self, columns: Mapping[str, Column], input_indices: Sequence[int], n_jobs: int
    ) -> dict[int, np.ndarray]:
        """Compute the bins of the `ColumnInput`s at `input_indices`, with one job for each feature."""
        selected_inputs: dict[str, dict[int, ColumnInput]] = defaultdict(dict)
        for index in input_indices:
            name = self.inputs[index].sources[0]
            selected_inputs[name][index] = self.inputs_by_feature[name][index]
        results = Parallel(n_jobs, prefer="threads")(
            delayed(_bin_feature)(columns[name], inputs) for name, inputs in selected_inputs.items()
        )
        return {**feature_bins for feature_bins in results}

    def _add_gap_inputs(self, dataset: Dataset) -> Encoder:
        """Return a copy with a `GapInput` for each pair of strongly correlated features."""
        candidate_indices = [index for index, candidate in enumerate(self.inputs) if is_gap_candidate(candidate)]
        if len(candidate_indices) <= 1:
            return self
        sample = dataset.take(select_spaced_rows(len(dataset.partition), PREVIEW_ROWS))
        bins = self.compute_bins(sample.features, candidate_indices)
        gap_inputs = fit_gap_inputs(self.inputs, candidate_indices, bins.T)
        return replace(self, inputs=(*self.inputs, *gap_inputs))

    def _add_design_effects(self, dataset: Dataset) -> Encoder:
        """Return a copy whose inputs have their design effects.

        Only this step uses the sides, because a CV group that spans both adds less noise to their difference.
        """
        row_count = len(dataset.partition)
        group_count = dataset.partition.group.max(initial=0) + 1
        if group_count >= MIN_UNGROUPED_SHARE * row_count:
            return self
        # Groups are numbered in the order of their hashes, so the first ones are a random sample.
        sampled_group_count = group_count * DESIGN_EFFECT_ROWS / row_count
        sample = dataset.take(np.flatnonzero(dataset.partition.group < sampled_group_count))
        partition = sample.partition
        if not partition.group_counts.all():
            # With one side only, alternate groups stand in for the two sides.
            partition = Partition(partition.group % 2 == 1, partition.fold, partition.group, partition.fold_count)
        if not partition.group_counts.all():
            return self

        inputs = []
        for encoder_input, bins in zip(self.inputs, self.compute_bins(sample.features).T, strict=True):
            coarse_bin_map = make_coarse_bin_map(np.bincount(bins, minlength=BIN_COUNT), encoder_input.categorical)
            design_effect = partition.compute_binned_design_effect(coarse_bin_map[bins])
            inputs.append(replace(encoder_input, design_effect=design_effect))
        return replace(self, inputs=tuple(inputs))


def _bin_feature(column: Column, inputs: Mapping[int, ColumnInput]) -> dict[int, np.ndarray]:
    """Compute the bins of several inputs of one feature, preparing its labels only once."""
    prepared = text.prepare_labels(column, any(column_input.masked for column_input in inputs.values()))
    bins = {}
    for index, column_input in inputs.items():
        values = column_input.transform.apply(prepared)
        bins[index] = column_input.binning.transform(values)
    return bins


def _stack_rows(blocks: Sequence[sparse.csr_matrix | np.ndarray]) -> sparse.csr_matrix | np.ndarray:
    """Concatenate the rows of matrices that are all sparse or all dense."""
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, format="csr")
    return np.concatenate(blocks)
