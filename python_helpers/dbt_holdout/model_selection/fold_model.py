"""One fold's classifier, which is fitted and selected on the other folds' rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from sklearn.base import BaseEstimator

from dbt_holdout.core.partition import Partition
from dbt_holdout.core.threads import limit_openmp_threads
from dbt_holdout.estimators.binning import COARSE_BIN_COUNT
from dbt_holdout.estimators.gam import SparseGAMClassifier
from dbt_holdout.estimators.stacking import StackedGAMClassifier
from dbt_holdout.model_selection.custom_estimator import fit_custom_estimator
from dbt_holdout.model_selection.target_encoding import EncodedFeature, EncodingStatistics, InnerFolds, TargetEncoding
from dbt_holdout.preprocessing.encoder import Encoder, EncoderInput, FeatureMatrix

DERIVED_WEIGHT = 0.22
"""The prior probability of drift in an input derived from a column, relative to drift in the column's values."""
MIN_DERIVED_SHARE = 0.01
"""A derived input that varies in a smaller share of a side's rows could add at most half of this to the AUC."""
MIN_PROBABILITY = 1e-3
"""Keeps the log odds finite where all the trees of a forest agree."""
MAX_BATCH_ROWS = 32_768
"""Bounds the memory that an estimator allocates for each row that it scores."""
MAX_BATCH_CELLS = 1_000_000
"""An estimator may convert every cell that it scores to several floats."""
QUICK_GAM_PARAMETERS = {"max_iter": 2, "n_pairs": 6, "screen_width": 600}
"""A narrower search, for the many fits of ablation and monitoring."""


@dataclass(frozen=True)
class FoldModel:
    """A fitted classifier, whose features are some of the encoder's inputs followed by its target encodings."""

    input_indices: np.ndarray
    """The index among the encoder's inputs of each leading feature."""
    encodings: tuple[TargetEncoding, ...]
    sources: tuple[tuple[str, ...], ...]
    """The names of the columns that each feature is computed from."""
    used_features: np.ndarray
    """The indices of the features that the scores depend on."""
    estimator: Any = None

    @classmethod
    def make_constant(cls) -> FoldModel:
        """Build a model without features, which scores every row as 0."""
        no_indices = np.zeros(0, np.intp)
        return cls(input_indices=no_indices, encodings=(), sources=(), used_features=no_indices)

    @property
    def is_constant(self) -> bool:
        """Whether it uses no feature."""
        return not len(self.used_features)

    @property
    def used_inputs(self) -> np.ndarray:
        """The indices of the encoder's inputs that the scores depend on."""
        is_input = self.used_features < len(self.input_indices)
        return self.input_indices[self.used_features[is_input]]

    @property
    def used_encodings(self) -> list[TargetEncoding]:
        """The target encodings that the scores depend on."""
        input_count = len(self.input_indices)
        return [self.encodings[feature - input_count] for feature in self.used_features if feature >= input_count]

    @property
    def used_features_by_column(self) -> dict[str, list[int]]:
        """The indices of the used features, by the name of each column that they are computed from."""
        features_by_column: dict[str, list[int]] = {}
        for feature in self.used_features:
            for name in self.sources[feature]:
                features_by_column.setdefault(name, []).append(feature)
        return features_by_column

    def build_features(self, matrix: FeatureMatrix, rows: np.ndarray) -> np.ndarray:
        """Build the bins of `rows`, of shape (rows, features) in column-major order. Unused features are 0."""
        input_count = len(self.input_indices)
        features = np.zeros((len(rows), len(self.sources)), np.uint8, order="F")
        for feature in self.used_features:
            if feature < input_count:
                # With the default mode, `take` would write to a buffer first.
                matrix.bins[:, self.input_indices[feature]].take(rows, out=features[:, feature], mode="wrap")
            else:
                encoding = self.encodings[feature - input_count]
                features[:, feature] = encoding.transform(matrix.matrices[encoding.vectorizer_index][rows])
        return features

    def predict_scores(self, features: np.ndarray) -> np.ndarray:
        """Predict an uncalibrated score for each row of `features`, which is higher for rows more like test."""
        score = np.zeros(len(features))
        if self.is_constant:
            return score
        batch_size = min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // len(self.used_features) + 1)
        with limit_openmp_threads():
            for start in range(0, len(score), batch_size):
                batch = slice(start, start + batch_size)
                # Round to single precision, because the last digits of a matrix product depend on the batch size.
                score[batch] = self._predict_batch(features[batch]).astype(np.float32)
        return score

    def _predict_batch(self, features: np.ndarray) -> np.ndarray:
        """Call the estimator's `decision_function`, or convert its probabilities to log odds."""
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(features)
        probability = self.estimator.predict_proba(features)[:, 1]
        return scipy.special.logit(MIN_PROBABILITY + (1 - 2 * MIN_PROBABILITY) * probability)


@dataclass(frozen=True)
class Trainer:
    """Fits fold models from the data that they share.

    Only `statistics` depends on which side a row is on, and it is kept separately for each fold.
    """

    encoder: Encoder
    matrix: FeatureMatrix
    partition: Partition
    input_indices: np.ndarray
    """The encoder's inputs that are candidate features."""
    statistics: dict[int, EncodingStatistics]
    """By the index of the vectorizer."""

    @classmethod
    def from_partition(cls, encoder: Encoder, matrix: FeatureMatrix, partition: Partition) -> Trainer:
        """Select the inputs that vary, and compute the statistics of the target encodings."""
        inner_folds = InnerFolds.from_partition(partition)
        statistics = {
            index: EncodingStatistics.from_matrix(matrix.matrices[index], inner_folds, vectorizer.one_hot)
            for index, vectorizer in enumerate(encoder.vectorizers)
        }
        return cls(encoder, matrix, partition, _select_varying_inputs(encoder, matrix, partition), statistics)

    def drop_column(self, name: str) -> Trainer:
        """Return a trainer without the features that are computed from the column `name`."""
        input_indices = [index for index in self.input_indices if name not in self.encoder.inputs[index].sources]
        statistics = {
            index: self.statistics[index] for index in self.statistics if self.encoder.vectorizers[index].source != name
        }
        return replace(self, input_indices=np.array(input_indices, np.intp), statistics=statistics)

    def fit(self, held_out_fold: int, estimator: BaseEstimator | None, quick: bool) -> FoldModel:
        """Fit a classifier on the rows outside `held_out_fold`. `estimator` and `quick` are as for `cross_fit`."""
        rows = np.flatnonzero(self.partition.fold != held_out_fold)
        training = self.partition.take(rows)
        if self.partition.is_too_small or not training.group_counts.all():
            return FoldModel.make_constant()
        encoded_features = []
        for index, statistics in self.statistics.items():
            encoded_features += statistics.fit_encodings(index, held_out_fold, rows)
        inputs = [self.encoder.inputs[index] for index in self.input_indices]
        inputs += [self._describe_encoding(feature, training) for feature in encoded_features]
        if not inputs:
            return FoldModel.make_constant()

        features = self._build_training_features(rows, encoded_features)
        with limit_openmp_threads():
            if estimator is None:
                fitted = _make_default_classifier(inputs, quick)
                fitted.fit(features, training.is_test, training.weight, training.group)
                used_features = fitted.used_features_
            else:
                fitted = fit_custom_estimator(estimator, features, _get_categorical_mask(inputs), training)
                used_features = np.arange(len(inputs))
        return FoldModel(
            input_indices=self.input_indices,
            encodings=tuple(feature.encoding for feature in encoded_features),
            sources=tuple(encoder_input.sources for encoder_input in inputs),
            used_features=used_features,
            estimator=fitted,
        )

    def _build_training_features(self, rows: np.ndarray, encoded_features: Sequence[EncodedFeature]) -> np.ndarray:
        """Build the bins of the training rows, of shape (rows, features) in column-major order."""
        columns = [self.matrix.bins[:, index].take(rows) for index in self.input_indices]
        columns += [feature.training_bins for feature in encoded_features]
        return np.array(columns).T

    def _describe_encoding(self, feature: EncodedFeature, training: Partition) -> EncoderInput:
        """Describe a target encoding as an ordered, derived input with its design effect."""
        bins = feature.training_bins
        coarse_bins = bins.astype(np.intp) * COARSE_BIN_COUNT // (int(bins.max()) + 1)
        source = self.encoder.vectorizers[feature.encoding.vectorizer_index].source
        return EncoderInput(
            sources=(source,),
            categorical=False,
            derived=True,
            design_effect=training.compute_binned_design_effect(coarse_bins),
        )


def _select_varying_inputs(encoder: Encoder, matrix: FeatureMatrix, partition: Partition) -> np.ndarray:
    """Return the indices of the inputs that are not constant, less the derived ones under `MIN_DERIVED_SHARE`."""
    mode_counts = np.array([np.bincount(bins, minlength=1).max() for bins in matrix.bins.T])
    varying_counts = len(matrix.bins) - mode_counts
    smaller_side_size = np.bincount(partition.is_test, minlength=2).min()
    is_derived = np.array([encoder_input.derived for encoder_input in encoder.inputs], bool)
    min_counts = np.where(is_derived, MIN_DERIVED_SHARE * smaller_side_size, 0)
    return np.flatnonzero(varying_counts > min_counts)


def _get_categorical_mask(inputs: Sequence[EncoderInput]) -> np.ndarray:
    """Return whether each input's bins are unordered."""
    return np.array([encoder_input.categorical for encoder_input in inputs])


def _make_default_classifier(inputs: Sequence[EncoderInput], quick: bool) -> SparseGAMClassifier | StackedGAMClassifier:
    """Build the unfitted default classifier: a stacked GAM or, if `quick`, a GAM with a narrower search."""
    gam = SparseGAMClassifier(
        categorical_features=_get_categorical_mask(inputs),
        feature_weights=np.array([DERIVED_WEIGHT if encoder_input.derived else 1.0 for encoder_input in inputs]),
        design_effects=np.array([encoder_input.design_effect for encoder_input in inputs]),
    )
    if quick:
        return gam.set_params(**QUICK_GAM_PARAMETERS)
    return StackedGAMClassifier(gam)
