"""A data frame of any library is read with its values, or rejected with an error that names the column."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dbt_holdout import ComparisonError, compare
from dbt_holdout.sources.frames import FrameEngine

HALF_FLOATS = np.array([0.5, 1.5], dtype="float16")
SURROGATE = "caf\udce9"
ESCAPED_SURROGATE = "caf\\udce9"


@pytest.fixture
def engine(tmp_path):
    engine = FrameEngine(tmp_path, n_jobs=1)
    yield engine
    engine.close()


def read_frame(engine, frame):
    source = engine.register_source("train", frame)
    return engine.fetch(f"from {source.relation}").to_pydict()


def make_object_frame(*values):
    return pd.DataFrame({"x": pd.Series(values, dtype=object)})


@pytest.mark.parametrize("name", ["collect", "to_arrow", "__arrow_c_stream__", "__narwhals_dataframe__"])
def test_a_pandas_column_may_be_named_like_a_method(engine, name):
    assert read_frame(engine, pd.DataFrame({name: [1, 2]})) == {name: [1, 2]}


@pytest.mark.parametrize(
    "make_frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: duckdb.connect().from_arrow(pa.table(columns)),
    ],
)
def test_each_kind_of_frame_is_read(engine, make_frame):
    columns = {"size": [1, 2], "town": ["Lyon", None]}
    assert read_frame(engine, make_frame(columns)) == columns


@pytest.mark.parametrize("value", [np.eye(2), {"a": [1]}, pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]])])
def test_a_value_that_is_not_a_table_is_rejected(engine, value):
    with pytest.raises(ComparisonError, match=f"^train must be .* got {type(value).__name__}"):
        read_frame(engine, value)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"x": HALF_FLOATS}), [0.5, 1.5]),
        (pd.DataFrame({"x": np.array([np.nan, 1], dtype="float16")}), [None, 1]),
        (pa.table({"x": HALF_FLOATS}), [0.5, 1.5]),
        (pl.DataFrame({"x": HALF_FLOATS}), [0.5, 1.5]),
        (make_object_frame(HALF_FLOATS, None), [[0.5, 1.5], None]),
        (make_object_frame({"vector": HALF_FLOATS}), [{"vector": [0.5, 1.5]}]),
        (pl.DataFrame({"x": HALF_FLOATS[None]}), [[0.5, 1.5]]),
        (pl.DataFrame({"x": [[0.5, 1.5]]}, schema={"x": pl.List(pl.Float16)}), [[0.5, 1.5]]),
        (pa.table({"x": pa.MapArray.from_arrays([0, 2], ["a", "b"], HALF_FLOATS)}), [[("a", 0.5), ("b", 1.5)]]),
    ],
)
def test_half_precision_floats_keep_their_values(engine, frame, expected):
    assert read_frame(engine, frame) == {"x": expected}


@pytest.mark.parametrize("dtype", ["complex64", "complex128", object])
def test_a_complex_number_is_read_as_its_two_parts(engine, dtype):
    frame = pd.DataFrame({"x": pd.Series([1 + 2j, np.nan], dtype=dtype)})
    assert read_frame(engine, frame) == {"x": [{"real": 1, "imag": 2}, None]}


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (make_object_frame(SURROGATE, None), [ESCAPED_SURROGATE, None]),
        (make_object_frame(SURROGATE, 12.5, None), [ESCAPED_SURROGATE, "12.5", None]),
        (make_object_frame([SURROGATE]), [[ESCAPED_SURROGATE]]),
        (make_object_frame({SURROGATE: SURROGATE}), [{ESCAPED_SURROGATE: ESCAPED_SURROGATE}]),
        (pd.DataFrame({"x": pd.Categorical.from_codes([0], pd.Index([SURROGATE], dtype=object))}), [ESCAPED_SURROGATE]),
    ],
)
def test_a_lone_surrogate_in_a_value_is_escaped(engine, frame, expected):
    assert read_frame(engine, frame) == {"x": expected}


def test_a_lone_surrogate_in_a_name_is_escaped(engine):
    frame = pd.DataFrame([[1]], columns=pd.Index([SURROGATE], dtype=object))
    frame.index = pd.Index([7], name=f"{SURROGATE}_id")
    assert read_frame(engine, frame) == {f"{ESCAPED_SURROGATE}_id": [7], ESCAPED_SURROGATE: [1]}


def test_polars_types_that_arrow_lacks_keep_their_values(engine):
    frame = pl.DataFrame(
        {"name": pl.Series(["a", "b"], dtype=pl.Object), "big": pl.Series([2**100, 1], dtype=pl.Int128)}
    )
    assert read_frame(engine, frame) == {"name": ["a", "b"], "big": [str(2**100), "1"]}


def test_named_index_levels_are_columns(engine):
    index = pd.MultiIndex.from_arrays([[7], [8], [9]], names=["id", None, "x"])
    assert read_frame(engine, pd.DataFrame({"x": [1]}, index=index)) == {"id": [7], "x": [1]}


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"x": [1]}, index=pd.MultiIndex.from_arrays([[1], [2]], names=["id", "id"])), "named `id`"),
        (pd.DataFrame({"ID": [1]}, index=pd.Index([1], name="id")), "named `id`"),
        (pa.table([[1], [2]], names=["id", "id"]), "named `id`"),
        (make_object_frame({"id": 1}, {"ID": 2}), "column `x` has two keys named `id`"),
        (make_object_frame([{"user": {"id": 1, "ID": 2}}]), "column `x` has two keys named `id`"),
        (pl.DataFrame({"x": [{"id": 1, "ID": 2}]}), "column `x` has two keys named `id`"),
        (pa.table({"a": [1], "x": pa.array([1], pa.decimal256(50))}), "column `x` has the type decimal256"),
        (pd.DataFrame(index=range(3)), "no columns"),
    ],
)
def test_an_unreadable_frame_is_rejected_with_the_columns_name(engine, frame, expected):
    with pytest.raises(ComparisonError, match=expected):
        read_frame(engine, frame)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"tier": pd.Categorical([3, 1]), "size": [3, 1]}),
        pd.DataFrame({"size": [3, 1]}, index=pd.CategoricalIndex(["a", "b"], name="tier")),
        pl.DataFrame({"tier": ["a"], "size": ["a"]}, schema_overrides={"tier": pl.Categorical}),
        pl.DataFrame({"tier": ["a"], "size": ["a"]}, schema_overrides={"tier": pl.Enum(["a"])}),
        pa.table({"tier": pa.array([3, 1]).dictionary_encode(), "size": [3, 1]}),
    ],
)
def test_a_frames_categorical_columns_are_marked(engine, frame):
    columns = engine.describe_columns(engine.register_source("train", frame).relation)
    assert {column.name: column.is_categorical for column in columns} == {"tier": True, "size": False}


def test_an_enum_is_marked_as_categorical(engine):
    columns = engine.describe_columns("(select cast('a' as enum('a', 'b')) as tier, 'a' as town)")
    assert [column.is_categorical for column in columns] == [True, False]


def test_n_jobs_sets_the_thread_count(tmp_path):
    assert FrameEngine(tmp_path, n_jobs=3).cores == 3


def test_drift_in_unusual_types_is_found():
    random = np.random.default_rng(0)

    def make_side(mean):
        return pd.DataFrame(
            {
                "vector": list(random.normal(mean, size=(300, 8)).astype("float16")),
                "signal": random.normal(size=300) + 1j * random.normal(mean, size=300),
                "town": pd.Series(random.choice(["Lyon", SURROGATE], 300), dtype=object),
                "empty": [{}] * 300,
            }
        )

    result = compare(make_side(0), make_side(2), folds=2)
    assert result.verdict == "drifted"
    assert {"vector", "signal.imag"} <= set(result.problems.feature)
