"""Transforms, binning, vectorizers, and the encoder that combines them."""

import pickle
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import make_column, make_dataset
from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.estimators.binning import COARSE_BIN_COUNT
from dbt_holdout.preprocessing import transforms
from dbt_holdout.preprocessing.binning import LevelBinning, RangeBinning
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix, GapInput
from dbt_holdout.preprocessing.vectorizers import TermVectorizer, WhiteningVectorizer
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

ROW_COUNT = 400


def make_test_column(values):
    return make_column(pd.Series(values, name="c"))


def parse_times(*texts):
    return pd.to_datetime(list(texts), format="ISO8601")


def convert_to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def make_table(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROW_COUNT)
    return pd.DataFrame(
        {
            "x": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, x),
            "y": (x + rng.normal(0, 0.3, ROW_COUNT)).round(1),
            "plan": rng.choice(["basic", "plus", "pro"], ROW_COUNT, p=[0.6, 0.3, 0.1]),
            "note": [" ".join(rng.choice(["red", "green", "blue", "grey", "pink"], 6)) for _ in x],
            "day": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=ROW_COUNT), "D"),
            "vector": list(rng.normal(size=(ROW_COUNT, 40))),
        }
    )


def assert_matrices_equal(actual, expected):
    np.testing.assert_array_equal(actual.bins, expected.bins, strict=True)
    for actual_matrix, expected_matrix in zip(actual.matrices, expected.matrices, strict=True):
        assert type(actual_matrix) is type(expected_matrix)
        # A matrix product's last digits depend on the batch size.
        np.testing.assert_allclose(
            convert_to_dense(actual_matrix), convert_to_dense(expected_matrix), atol=1e-5, strict=True
        )


@pytest.fixture(scope="module")
def dataset():
    return make_dataset(make_table(0), make_table(1))


@pytest.fixture(scope="module")
def encoder(dataset):
    return Encoder.fit(dataset)


@pytest.mark.parametrize(
    ("transform", "values", "expected"),
    [
        (transforms.Null(), [1, None], [0, 1]),
        (transforms.Precision(), [0, 3, 15, 70, 3000, 0.25, 0.1 + 0.2, np.pi], [0, 0, -1, -2, -4, 2, 1, 7]),
        (transforms.Weekday(), parse_times("2024-01-01", "1969-12-28 23:00"), [0, 6]),
        (transforms.Month(), parse_times("2024-01-31", "1969-12-31"), [0, 11]),
        (transforms.Hour(), parse_times("2024-01-01 13:59", "1950-01-01 01:00"), [13, 1]),
        (transforms.Midnight(), parse_times("2024-01-01", "2024-01-01 00:00:01"), [1, 0]),
        (transforms.Placeholder(), parse_times("1970-01-01", "1900-01-01", "2099-12-31", "1969-06-01"), [1, 1, 1, 0]),
        (transforms.Length(), ["größe", ""], [5, 0]),
        (transforms.TextShape(), ["SW1A 1AA", "", "Köln ", "aa", "a"], ["A9A 9A", "", "Aua ", "a", "a"]),
        (
            transforms.Format(),
            ["TRAIN_001", "test_9", "5f3a9c", str(uuid.UUID(int=1))],
            ["A_9", "A_9", "#", "#-#-#-#-#"],
        ),
        (transforms.Prefix(), ["größe"], ["gr"]),
        (transforms.Suffix(), ["größe"], ["öße"]),
        (transforms.Host(), ["https://a.org:80/x", "ann@b.com", "at @home"], ["a.org", "b.com", None]),
        (transforms.FirstNumber(), ["POINT(-2.5 48)", "A-7", "none"], [-2.5, 7, None]),
        (transforms.SecondNumber(), ["POINT(2.5 -48.1)", "2.5", "3-4"], [-48.1, None, 4]),
        (transforms.ThirdNumber(), ["1.5 2.5 3.5", "1.5 2.5"], [3.5, None]),
        (transforms.Norm(), [np.array([3.0, 4.0]), np.full(2, np.nan)], [5, None]),
        (transforms.Component(np.array([1, -1], "f")), [np.array([3.0, 4.0])], [-1]),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, transforms.Transform) else "",
)
def test_transform_computes_the_expected_values(transform, values, expected):
    result = transform.apply(make_test_column(values))
    actual = result.strings[result.values] if result.kind is ColumnKind.TEXT else result.values
    assert [None if is_null else value for value, is_null in zip(actual, result.is_null, strict=True)] == expected


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(), min_size=1, max_size=30), st.lists(st.floats(), max_size=30))
def test_range_bins_are_monotonic_and_reserve_zero_for_null(seen_values, unseen_values):
    values = np.sort(seen_values + unseen_values)
    binning = RangeBinning.fit(make_test_column(seen_values))
    bins = binning.transform(make_test_column(values)).astype(int)
    assert ((bins == 0) == np.isnan(values)).all()
    assert (np.diff(bins[bins > 0]) >= 0).all()


def test_frequent_value_and_out_of_range_values_get_separate_bins():
    column = make_test_column(np.append(np.random.default_rng(0).normal(size=5000), np.zeros(100)))
    binning = RangeBinning.fit(column)
    bins = binning.transform(column)
    zero_bin, low_bin, high_bin = binning.transform(make_test_column([0.0, -999, 999]))
    assert (bins == zero_bin).sum() == 100
    assert low_bin < bins.min() <= bins.max() < high_bin


def test_level_bins_descend_in_frequency_with_unseen_levels_last():
    binning = LevelBinning.fit(make_test_column(["a", "b", "b"]), np.arange(3))
    assert binning.transform(make_test_column(["b", "a", "new", None])).tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("level_count", [200, 600, 2000])
def test_levels_chosen_on_train_alone_are_as_frequent_in_test(level_count):
    train = make_test_column(np.random.default_rng(0).integers(level_count, size=5000).astype(str))
    test = make_test_column(np.random.default_rng(1).integers(level_count, size=5000).astype(str))
    binning = LevelBinning.fit(train, np.arange(5000), train_only=True)
    for last_bin in (min(COARSE_BIN_COUNT - 1, len(binning.levels)), len(binning.levels)):
        train_share = np.mean(binning.transform(train) <= last_bin)
        test_share = np.mean(binning.transform(test) <= last_bin)
        assert train_share == pytest.approx(test_share, abs=0.025)


def test_encoder_fitted_on_train_alone_keeps_inputs_that_are_constant_there():
    dataset = make_dataset(pd.DataFrame({"n": np.arange(ROW_COUNT) % 5.0}), pd.DataFrame({"n": [2.25, np.nan]}))
    encoder = Encoder.fit(dataset.take(np.flatnonzero(~dataset.partition.is_test)))
    bins = encoder.compute_bins({"n": make_test_column([2.0, 2.25, np.nan])})
    assert len(np.unique(bins, axis=0)) == 3


def test_encoding_does_not_depend_on_sides_row_order_threads_or_batches(dataset, encoder):
    expected = encoder.transform(dataset.features)
    rows = np.arange(2 * ROW_COUNT)
    reordered = dataset.take(rows[::-1])
    reordered = replace(reordered, partition=replace(reordered.partition, is_test=rows % 2 == 0))
    refitted = pickle.loads(pickle.dumps(Encoder.fit(reordered, n_jobs=2)))
    batch = refitted.transform(dataset.take(rows[:7]).features, n_jobs=2)
    # The randomized SVD of an embedding depends on the row order.
    is_exact = [encoder_input.sources != ("vector",) for encoder_input in refitted.inputs]
    assert (batch.bins[:, is_exact] == expected.bins[:7, is_exact]).all()
    for vectorizer, actual, matrix in zip(refitted.vectorizers, batch.matrices, expected.matrices, strict=True):
        assert isinstance(vectorizer, WhiteningVectorizer) or (actual != matrix[:7]).nnz == 0


def test_gap_input_needs_only_its_two_features(encoder):
    [gap_index] = [index for index, candidate in enumerate(encoder.inputs) if isinstance(candidate, GapInput)]
    columns = {"x": make_test_column([0.0, 1.5, -1.5, np.nan]), "y": make_test_column([0.0, -1.5, 1.5, 0.0])}
    equal_bin, *opposite_bins, null_bin = encoder.compute_bins(columns, [gap_index])[:, 0]
    assert min(opposite_bins) < 10 < equal_bin < 190 < max(opposite_bins)
    assert null_bin == 0


@pytest.mark.parametrize("row_count", [0, 1, 2])
def test_small_batch_is_encoded_like_the_same_rows_of_a_large_one(dataset, encoder, row_count):
    rows = np.arange(row_count)
    batch = encoder.transform(dataset.take(rows).features)
    assert batch.bins.shape == (row_count, len(encoder.inputs))
    assert_matrices_equal(batch, encoder.transform(dataset.features).take(rows))


@pytest.mark.parametrize("row_count", [1, 2])
def test_encoder_fitted_on_few_rows_separates_their_values(dataset, row_count):
    sample = dataset.take(np.flatnonzero(~dataset.features["x"].is_null)[:row_count])
    encoder = Encoder.fit(sample)
    matrix = encoder.transform(sample.features)
    assert list(encoder.inputs_by_feature) == list(dataset.features)
    assert matrix.bins.shape == (row_count, len(encoder.inputs))
    index, _ = encoder.get_primary_input("x")
    # Bin 0 is for null, and bin 1 for numbers below all that were fitted.
    expected_bins = 2 + np.argsort(sample.features["x"].values)
    assert matrix.bins[:, index].tolist() == expected_bins.tolist()


def test_concatenated_batches_equal_the_whole_matrix(dataset, encoder):
    expected = encoder.transform(dataset.features)
    assert {sparse.issparse(matrix) for matrix in expected.matrices} == {False, True}
    batches = np.split(np.arange(2 * ROW_COUNT), [1, 1, 300])
    matrix = FeatureMatrix.concatenate([encoder.transform(dataset.take(rows).features) for rows in batches])
    assert_matrices_equal(matrix, expected)
    assert matrix.bins.flags.f_contiguous


def test_design_effect_is_large_only_for_a_feature_that_is_constant_within_groups():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(2000) // 10, "per_row": rng.normal(size=2000)})
    table["per_group"] = rng.normal(size=200)[table.g]
    encoder = Encoder.fit(make_dataset(table[:1000], table[1000:], group="g"))
    assert encoder.get_primary_input("per_group")[1].design_effect > 8
    assert encoder.get_primary_input("per_row")[1].design_effect < 1.5


@pytest.mark.parametrize(
    ("texts", "term"),
    [
        ([f"बहुत अच्छा {i}" for i in range(50)], "अच्छा"),
        ([f"{chr(0x4E00 + i)}很好{chr(0x5E00 + i)}" for i in range(50)], "很好"),
        ([f"{i} {'filler ' * 2000}last" for i in range(50)], "last"),
    ],
    ids=["words", "no spaces", "long"],
)
def test_terms_are_found_in_any_script(texts, term):
    vectorizer = TermVectorizer.fit(make_test_column(texts), masked=False, train_only=False)
    matrix = vectorizer.transform(Column.from_text("c", pa.array([texts[0], "?", None])))
    term_index = vectorizer.counter.vocabulary.index(term)
    assert matrix[:, term_index].toarray().ravel().tolist() == [1, 0, 0]


def test_whitening_shrinks_a_dominant_direction():
    rng = np.random.default_rng(0)
    column = make_test_column(list(rng.normal(size=(1000, 50)) + 5 * rng.normal(size=(1000, 1))))
    whitened = WhiteningVectorizer.fit(column).transform(column)
    singular_values = np.linalg.svd(whitened, compute_uv=False)
    assert singular_values[0] < 2 * singular_values[40]
