"""Measures what a model gains from test rows that it has already seen in train."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from dbt_holdout.core.dataset import Dataset
from dbt_holdout.performance.batch import PredictedBatch
from dbt_holdout.performance.reference import PerformanceReference
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix

MIN_SCORED_ROWS = 20
"""A metric on fewer rows is noise, and could disclose their labels."""
MAX_LOOKUP_ROWS = 2_000
MAX_FOREST_TEST_ROWS = 4_000
MAX_FOREST_TRAIN_ROWS = 4_000
"""These bound the cost. The forest also gets a train row for each leaked test row."""
FOREST_TREE_COUNT = 30


@dataclass(frozen=True)
class LookupGain:
    """The mean squared errors on copied test rows, of looking the label up in train and of predicting it.

    Attributes
    ----------
    model_error
        That of the cross-fitted stand-in, which has seen no copy of the row.
    constant_error
        That of train's mean label, on train.
    z_score
        Of the difference between `model_error` and `lookup_error`, with equal rows as one observation.
    """

    lookup_error: float
    model_error: float
    constant_error: float
    z_score: float


@dataclass(frozen=True)
class LeakImpact:
    """The metric on test's labelled rows, with and without the leaked ones.

    Attributes
    ----------
    metric_without_leak
        None if too few rows remain.
    uses_prediction
        Whether the user's prediction was scored, rather than a forest that was fitted to train's sample.
    """

    metric: str
    metric_with_leak: float
    metric_without_leak: float | None
    uses_prediction: bool


@dataclass(frozen=True)
class MemorizationProbe:
    """Scores the sampled rows in `dataset` with train's `reference` and `encoder`."""

    reference: PerformanceReference
    encoder: Encoder
    dataset: Dataset

    def measure_lookup_gain(self, feature_hash: np.ndarray, is_candidate: np.ndarray) -> LookupGain | None:
        """Measure the gain on the test rows in `is_candidate`, or return None if too few have labelled copies."""
        task = self.reference.task
        labels = self._encode_labels()
        is_test = self.dataset.partition.is_test
        is_labelled = ~np.isnan(labels)
        is_train = is_labelled & ~is_test
        is_scored = is_candidate & is_labelled & np.isin(feature_hash, feature_hash[is_train])
        rows = np.flatnonzero(is_scored)[:MAX_LOOKUP_ROWS]
        if len(np.unique(feature_hash[rows])) < MIN_SCORED_ROWS:
            return None
        batch = self._predict_rows(rows)
        rows = rows[batch.dataset_indices]
        if len(rows) < MIN_SCORED_ROWS:
            return None

        train_labels = task.make_perfect_predictions(labels[is_train])
        label_means = pd.DataFrame(train_labels).groupby(feature_hash[is_train]).mean()
        lookup_errors = task.compute_squared_errors(labels[rows], label_means.loc[feature_hash[rows]].to_numpy())
        model_errors = task.compute_squared_errors(labels[rows], batch.rows.stand_in_predictions)
        gains = pd.Series(model_errors - lookup_errors).groupby(feature_hash[rows]).sum()
        standard_error = np.linalg.norm(gains)
        return LookupGain(
            lookup_error=float(lookup_errors.mean()),
            model_error=float(model_errors.mean()),
            constant_error=float(train_labels.var(axis=0).sum()),
            z_score=float(gains.sum() / standard_error) if standard_error else 0.0,
        )

    def measure_leak_impact(
        self, identity: np.ndarray, is_leaked: np.ndarray, *, has_exact_copies: bool
    ) -> LeakImpact | None:
        """Score test with and without its leaked rows, or return None if too few rows have labels.

        Parameters
        ----------
        identity
            A hash that each leaked test row shares with some train row, which need not be in the sample.
        is_leaked
            For each row of `dataset`, whether it is a leaked test row.
        has_exact_copies
            Whether a leaked row can substitute for its train row in the forest's fit, if the sample lacks that row.
        """
        is_test = self.dataset.partition.is_test
        is_labelled = ~np.isnan(self._encode_labels())
        uses_prediction = self.reference.uses_prediction
        test_rows = np.flatnonzero(is_test & is_labelled)[: None if uses_prediction else MAX_FOREST_TEST_ROWS]
        if len(test_rows) < MIN_SCORED_ROWS:
            return None
        batch = self._predict_rows(test_rows)
        test_rows = test_rows[batch.dataset_indices]
        predictions = batch.rows.predictions
        if not uses_prediction:
            train_rows = np.flatnonzero(~is_test & is_labelled)
            leaked_rows = test_rows[is_leaked[test_rows]]
            candidates = np.concatenate([train_rows, leaked_rows]) if has_exact_copies else train_rows
            candidates = candidates[np.isin(identity[candidates], identity[leaked_rows])]
            _, first_indices = np.unique(identity[candidates], return_index=True)
            fitted_rows = np.union1d(train_rows[:MAX_FOREST_TRAIN_ROWS], candidates[first_indices])
            predictions = self._predict_with_forest(fitted_rows, batch)

        outcomes = batch.task.compute_outcomes(batch.rows.labels, predictions)
        is_clean = ~is_leaked[test_rows]
        metric_with_leak = self._compute_metric(predictions, outcomes)
        if metric_with_leak is None:
            return None
        metric_without_leak = self._compute_metric(predictions[is_clean], outcomes[is_clean])
        return LeakImpact(self.reference.metric.name, metric_with_leak, metric_without_leak, uses_prediction)

    def _encode_labels(self) -> np.ndarray:
        """Return each row's label, or NaN if it has none or a class that train lacks."""
        return self.reference.task.encode_labels(self.dataset.targets[self.reference.target_name])

    def _predict_rows(self, rows: np.ndarray) -> PredictedBatch:
        """Encode `rows` of the dataset, and predict them with the stand-in."""
        dataset = self.dataset.take(rows)
        matrix = FeatureMatrix(self.encoder.compute_bins(dataset.features), ())
        return PredictedBatch.from_dataset(self.reference, dataset, matrix)

    def _predict_with_forest(self, fitted_rows: np.ndarray, batch: PredictedBatch) -> np.ndarray:
        """Fit fully grown trees, which can memorize rows, to `fitted_rows`, and predict `batch`."""
        fitted = self._predict_rows(fitted_rows).rows
        if not fitted.bins.shape[1]:
            return batch.rows.predictions
        responses = self.reference.task.make_perfect_predictions(fitted.labels)
        forest = ExtraTreesRegressor(FOREST_TREE_COUNT, max_features="sqrt", random_state=0)
        forest.fit(fitted.bins, responses[:, 0] if self.reference.task.is_regression else responses)
        predictions = forest.predict(batch.rows.bins).reshape(len(batch.rows.bins), -1)
        if self.reference.task.is_regression:
            return predictions
        # The class shares count as one more tree, so that no probability is 0 and the log loss is finite.
        return (FOREST_TREE_COUNT * predictions + responses.mean(axis=0)) / (FOREST_TREE_COUNT + 1)

    def _compute_metric(self, predictions: np.ndarray, outcomes: np.ndarray) -> float | None:
        """Return the deciding metric, or None if it is undefined or there are fewer than `MIN_SCORED_ROWS` rows."""
        if len(outcomes) < MIN_SCORED_ROWS:
            return None
        value = self.reference.metric.score(predictions, outcomes)
        return None if np.isnan(value) else value
