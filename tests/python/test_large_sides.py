"""A side larger than its sample is scored from a few of its columns, and the engine digests the others."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare

ROW_COUNT = 4_000
SAMPLE_SIZE = 300
COPY_COUNT = 100
# The same values in other forms: NaN for null, a negative zero, fewer digits, and a number as text.
FORMS = [
    "if(a > 1, null, if(a < -1, 0, late)) as late, single, amount",
    "if(late = 0.5, 0.5, if(a > 1, 'NaN', if(a < -1, '-0.0', late))) as late, single::float as single, "
    "amount::varchar as amount",
]


def make_table(row_count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(row_count, 6)), columns=[*"abcd", "late", "single"])
    return frame.assign(
        id=seed * ROW_COUNT + np.arange(row_count), word="low", amount=random.integers(0, 999, row_count)
    )


@pytest.mark.parametrize("test_rows", [ROW_COUNT, SAMPLE_SIZE])
def test_shared_rows_are_the_copies_by_value_and_not_rows_that_differ_in_one_column(test_rows):
    train, test = make_table(ROW_COUNT, 0), make_table(test_rows, 1)
    test.loc[: 2 * COPY_COUNT - 1, test.columns != "id"] = train.loc[: 2 * COPY_COUNT - 1, train.columns != "id"]
    for start, (name, value) in enumerate({"late": 0.5, "single": 0.5, "word": "LOW", "amount": 1_000}.items()):
        test.loc[COPY_COUNT + start : 2 * COPY_COUNT - 1 : 4, name] = value
    sides = (
        duckdb.from_df(side).project(f"id, a, b, c, d, word, {form}").to_arrow_table()
        for side, form in zip((train, test), FORMS, strict=True)
    )
    result = compare(*sides, key="id", max_fit_rows=SAMPLE_SIZE)
    assert (result.summary.shared_rows[0], result.verdict) == (COPY_COUNT, "leaked")


def test_copies_stay_together_beyond_the_sample():
    twice = pd.concat([make_table(ROW_COUNT, 0)] * 2).assign(id=np.arange(2 * ROW_COUNT))
    train = compare(twice, make_table(ROW_COUNT, 2), key="id", max_fit_rows=SAMPLE_SIZE).scores.query("side == 'train'")
    assert (train.groupby(train.row % ROW_COUNT)[["fold", "is_validation"]].nunique() == 1).all(axis=None)
    assert train.is_validation.mean() == pytest.approx(0.2, abs=0.01)


def test_rows_that_agree_only_in_a_few_columns_are_not_kept_together():
    flags = {f"flag_{i}": lambda rows, i=i: np.random.default_rng(i).random(len(rows)) < 0.5 for i in range(40)}
    sides = [make_table(ROW_COUNT + seed, seed)[["id", "a"]].assign(**flags) for seed in (0, 1)]
    train = compare(*sides, key="id", max_fit_rows=SAMPLE_SIZE).scores.query("side == 'train'")
    assert train.fold.value_counts(normalize=True).between(0.17, 0.23).all()


def test_the_sample_is_bounded_by_bytes(monkeypatch):
    monkeypatch.setattr("dbt_holdout.sources.sampling.SAMPLE_BYTES", 2**21)
    sides = [make_table(3000, seed).assign(word="word " * 200) for seed in (0, 1)]
    result = compare(*sides, key="id")
    assert (result.summary.fit_train_rows[0], len(result.scores)) == (1024, 6000)
