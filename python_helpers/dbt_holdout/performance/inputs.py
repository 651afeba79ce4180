"""The binned inputs from which the stand-in, the surrogate and the outcome models predict."""

from dataclasses import dataclass

import numpy as np

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.estimators.binning import BIN_COUNT
from dbt_holdout.performance.task import MAX_MAGNITUDE
from dbt_holdout.preprocessing.binning import RangeBinning, make_coarse_bin_map
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix
from dbt_holdout.preprocessing.inputs import EncoderInput
from dbt_holdout.preprocessing.vectorizers import WhiteningVectorizer

EMBEDDING_COMPONENT_COUNT = 4
"""The principal components of each embedding that become inputs. More would displace other features' inputs."""


@dataclass(frozen=True)
class EmbeddingComponent:
    """A binned principal component of an embedding. An encoder that is fitted on train alone has no such input."""

    feature: str
    direction: np.ndarray
    binning: RangeBinning

    @classmethod
    def fit(cls, column: Column, direction: np.ndarray) -> EmbeddingComponent:
        """Fit the bins of the projection of `column` on `direction`."""
        return cls(column.name, direction, RangeBinning.fit(_project_embedding(column, direction)))

    def compute_bins(self, dataset: Dataset) -> np.ndarray:
        """Return each row's bin."""
        return self.binning.transform(_project_embedding(dataset.features[self.feature], self.direction))


@dataclass(frozen=True)
class InputLayout:
    """The columns of the models' bin matrix: some of the encoder's inputs, and then the embeddings' components."""

    encoder_indices: np.ndarray
    components: tuple[EmbeddingComponent, ...]
    features: np.ndarray
    """The name of each input's feature."""
    is_categorical: np.ndarray
    is_derived: np.ndarray
    """Whether each input is a transform of its feature, such as a text's length, rather than its values."""

    @classmethod
    def fit(cls, train: Dataset, encoder: Encoder, matrix: FeatureMatrix) -> InputLayout:
        """Select the inputs that vary in train and that a model of the target might use."""
        varying_indices = np.flatnonzero(matrix.bins.min(axis=0) < matrix.bins.max(axis=0))
        indices = [index for index in varying_indices if _is_predictor(encoder.inputs[index], train)]
        selected = [encoder.inputs[index] for index in indices]
        components = _fit_embedding_components(train, encoder)
        features = [item.sources[0] for item in selected] + [component.feature for component in components]
        padding = (0, len(components))
        return cls(
            encoder_indices=np.array(indices, np.intp),
            components=components,
            features=np.array(features, object),
            is_categorical=np.pad(np.array([item.categorical for item in selected], bool), padding),
            is_derived=np.pad(np.array([item.derived for item in selected], bool), padding, constant_values=True),
        )

    def compute_bins(self, dataset: Dataset, matrix: FeatureMatrix, rows: np.ndarray) -> np.ndarray:
        """Return the bin matrix of `rows`, with one column for each input."""
        bins = matrix.bins[:, self.encoder_indices][rows]
        if not self.components:
            return bins
        component_bins = [component.compute_bins(dataset)[rows] for component in self.components]
        return np.column_stack([bins, *component_bins])


@dataclass(frozen=True)
class ModelInputs:
    """The columns of a bin matrix that one model may use."""

    indices: np.ndarray
    is_categorical: np.ndarray
    bin_means: np.ndarray
    """For each input and bin, the standardised mean of the feature's values. It is 0 unless the feature is a number."""

    @classmethod
    def from_layout(cls, layout: InputLayout, train: Dataset, rows: np.ndarray, bins: np.ndarray) -> ModelInputs:
        """Describe every input of `layout`, given the `bins` of train's `rows`."""
        bin_means = np.zeros((len(layout.features), BIN_COUNT))
        for index, name in enumerate(layout.features):
            column = train.features[name]
            if column.kind is ColumnKind.NUMBER:
                bin_means[index] = compute_bin_means(bins[:, index], column.values[rows])
        return cls(np.arange(len(layout.features)), layout.is_categorical, bin_means)

    def take(self, selection: np.ndarray) -> ModelInputs:
        """Return the inputs that a mask or an index array selects."""
        return ModelInputs(self.indices[selection], self.is_categorical[selection], self.bin_means[selection])

    def append_number(self, index: int, bin_means: np.ndarray) -> ModelInputs:
        """Return these inputs and the numeric one in column `index` of the bin matrix."""
        return ModelInputs(
            indices=np.append(self.indices, index),
            is_categorical=np.append(self.is_categorical, False),
            bin_means=np.vstack([self.bin_means, bin_means]),
        )


def compute_bin_means(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the standardised mean of `values` in each bin. Empty bins are interpolated, and the null bin is 0."""
    is_valid = np.abs(values) < MAX_MAGNITUDE
    bins = bins[is_valid]
    values = values[is_valid]
    if not len(values) or not values.std():
        return np.zeros(BIN_COUNT)
    counts = np.bincount(bins)
    sums = np.bincount(bins, (values - values.mean()) / values.std())
    occupied_bins = np.flatnonzero(counts)
    means = sums[occupied_bins] / counts[occupied_bins]
    return np.r_[0, np.interp(np.arange(1, BIN_COUNT), occupied_bins, means)]


def coarsen_bins(bins: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Merge one input's bins into a few of similar size, and return each row's merged bin."""
    bin_map = make_coarse_bin_map(np.bincount(bins, minlength=BIN_COUNT), is_categorical)
    return bin_map.astype(np.intp)[bins]


def _is_predictor(encoder_input: EncoderInput, train: Dataset) -> bool:
    """Return whether an input may predict the target. A number's precision and the gaps serve only to detect drift."""
    name = encoder_input.sources[0]
    is_derived_from_number = encoder_input.derived and train.features[name].kind is ColumnKind.NUMBER
    return name not in train.identifiers and not is_derived_from_number


def _fit_embedding_components(train: Dataset, encoder: Encoder) -> tuple[EmbeddingComponent, ...]:
    """Bin the leading principal components that `encoder` found for each embedding."""
    components = []
    for vectorizer in encoder.vectorizers:
        if isinstance(vectorizer, WhiteningVectorizer):
            column = train.features[vectorizer.source]
            directions = vectorizer.components[:EMBEDDING_COMPONENT_COUNT] / vectorizer.scale
            components += [EmbeddingComponent.fit(column, direction) for direction in directions]
    return tuple(components)


def _project_embedding(column: Column, direction: np.ndarray) -> Column:
    """Project an embedding on `direction`. Unlike a matrix product, einsum gives a row the same result in any batch."""
    return Column(column.name, ColumnKind.NUMBER, np.einsum("ij,j->i", column.values, direction).astype(float))
