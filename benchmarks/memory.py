"""Measure the peak memory of a whole `dbt build` on large rows: long texts, and embeddings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from benchmarks.console import make_parser, print_table
from benchmarks.pairs import KEY, SIDES, PairDirectory
from benchmarks.project import Project

ROW_GROUP_SIZE = 20_000
VOCABULARY_SIZE = 20_000
WORDS_PER_TEXT = 1_000
CHANGED_WORD_SHARE = 0.2
EMBEDDING_SIZE = 768
EMBEDDING_SHIFT = 0.03


@dataclass(frozen=True)
class LargeColumn:
    """Hold the generator of a column with large values, and the row count of both sides together."""

    make_values: Callable[[Generator, int, bool], pa.Array]
    row_count: int


def make_texts(rng: Generator, row_count: int, is_test: bool) -> pa.Array:
    """Generate texts of about 10 KB. Test replaces some words with the next in the vocabulary."""
    vocabulary = np.array([f"word{index:05}" for index in range(VOCABULARY_SIZE)], dtype=object)
    shape = (row_count, WORDS_PER_TEXT)
    word_indices = rng.zipf(1.3, shape)
    is_changed = rng.random(shape) < CHANGED_WORD_SHARE
    if is_test:
        word_indices[is_changed] += 1
    return pa.array([" ".join(words) for words in vocabulary[word_indices % VOCABULARY_SIZE]])


def make_embeddings(rng: Generator, row_count: int, is_test: bool) -> pa.Array:
    """Generate standard normal vectors. Test is shifted in every dimension."""
    values = rng.standard_normal(row_count * EMBEDDING_SIZE, np.float32)
    if is_test:
        values += np.float32(EMBEDDING_SHIFT)
    return pa.FixedSizeListArray.from_arrays(values, EMBEDDING_SIZE)


CASES = {"texts": LargeColumn(make_texts, 60_000), "embeddings": LargeColumn(make_embeddings, 1_000_000)}


def write_case(directory: PairDirectory, case: str) -> None:
    """Write both sides of `case`, one row group at a time."""
    column = CASES[case]
    rng = np.random.default_rng(0)
    side_row_count = column.row_count // 2
    directory.path.mkdir(parents=True, exist_ok=True)
    schema = pa.schema({KEY: pa.int64(), "amount": pa.float64(), case: column.make_values(rng, 1, False).type})
    for side in SIDES:
        is_test = side == "test"
        first_key = column.row_count if is_test else 0
        with pq.ParquetWriter(directory.get_path(case, side), schema, use_dictionary=False) as writer:
            for start in range(0, side_row_count, ROW_GROUP_SIZE):
                row_count = min(ROW_GROUP_SIZE, side_row_count - start)
                keys = first_key + start + np.arange(row_count)
                amounts = rng.normal(size=row_count)
                values = column.make_values(rng, row_count, is_test)
                writer.write_table(pa.table([keys, amounts, values], schema=schema))
    directory.write_truth({case: {}})


def main() -> None:
    """Print the time, peak memory and verdict of each case's build."""
    parser = make_parser("memory", __doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    options = parser.parse_args()
    figures = {}
    for case in options.cases:
        directory = PairDirectory(options.work / case)
        if not directory.truth_path.exists():
            write_case(directory, case)
        project = Project(directory.path / "project")
        project.declare_comparisons(directory.list_comparisons())
        usage = project.run_dbt("build")
        summary = project.run_query("select verdict, auc, fit_train_rows from holdout_summary").iloc[0]
        figures[case] = {"seconds": usage.seconds, "peak MB": round(usage.peak_mb), **summary}
    print_table("Large rows", pd.DataFrame(figures).T.rename_axis("case"))


if __name__ == "__main__":
    main()
