"""Check that p-values are valid on clean pairs, and that test_likeness is calibrated on drifted ones.

The expected calibration error is the mean gap, over ten bins of test_likeness, between the mean score and the share
of test rows, with both sides weighted equally. Even true probabilities show a gap on one small pair, so "noise" gives
the error of the same scores with each row's side resampled from its score.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import TABLES, make_cases
from benchmarks.console import make_parser, print_table
from benchmarks.pairs import Pair, PairDirectory
from benchmarks.project import build_comparisons

CLEAN_KINDS = ["tiny", "lopsided", "grouped", "repeated_rows", "wide", "many_levels", "plain"]
DRIFTED_KINDS = ["mean_shift", "text_by_number", "many_faint_shifts", "sentinel"]
TARGET_AUCS = [0.6, 0.7, 0.8]
SIGNIFICANCE_LEVELS = [0.05, 0.01]
VERDICTS = ["same", "inconclusive", "drifted", "leaked", "error"]
BIN_COUNT = 10
SEED_STRIDE = 1_000_000
"""Each `--seed` has this many case seeds to itself, so that two runs share no pair."""
SCORES_QUERY = """
    select
        comparison,
        test_likeness as score,
        (side = 'test')::int as is_test,
        1 / count(*) over (partition by comparison, side) as weight
    from holdout_scores
    order by all
"""


type Figures = dict[str, float]


def make_clean_cases(seed: int) -> Iterator[tuple[str, Pair]]:
    """Yield small pairs without drift, indefinitely."""
    for case_seed in count(seed * SEED_STRIDE):
        yield from make_cases(TABLES, CLEAN_KINDS, [case_seed], train_row_count=600, test_row_count=300)


def make_drifted_cases(seed: int) -> Iterator[tuple[str, Pair]]:
    """Yield drifted pairs for each of `TARGET_AUCS`."""
    for target_auc in TARGET_AUCS:
        for case, pair in make_cases(TABLES, DRIFTED_KINDS, [seed], target_auc=target_auc):
            yield f"{case}_{round(100 * target_auc)}", replace(pair, truth=pair.truth | {"target_auc": target_auc})


def build_and_query(directory: PairDirectory, sql: str) -> pd.DataFrame:
    """Build every case in `directory`, and join the rows of `sql` with their cases' ground truth."""
    projects = build_comparisons(directory.list_comparisons(), directory.path)
    rows = pd.concat([project.run_query(sql) for project in projects], ignore_index=True)
    truth = pd.DataFrame.from_dict(directory.read_truth(), orient="index")
    return rows.join(truth, on="comparison")


def summarize_groups(rows: pd.DataFrame, column: str, summarize: Callable[[pd.DataFrame], Figures]) -> pd.DataFrame:
    """Apply `summarize` to the rows with each value of `column`, and to all rows."""
    figures = {str(value): summarize(group) for value, group in rows.groupby(column, sort=False)}
    figures["all"] = summarize(rows)
    return pd.DataFrame.from_dict(figures, orient="index")


def summarize_p_values(summaries: pd.DataFrame) -> Figures:
    """Compute the share of pairs below each significance level, and count each verdict."""
    figures: Figures = {"pairs": len(summaries)}
    for level in SIGNIFICANCE_LEVELS:
        figures[f"p < {level}"] = (summaries["p_value"] < level).mean()
    for verdict in VERDICTS:
        figures[verdict] = (summaries["verdict"] == verdict).sum()
    return figures


def compute_calibration_error(rows: pd.DataFrame, outcome_column: str) -> float:
    """Compute the weighted expected calibration error of `score` as a predictor of `outcome_column`."""
    bin_indices = np.minimum(rows["score"] * BIN_COUNT, BIN_COUNT - 1).astype(int)
    residuals = rows["weight"] * (rows["score"] - rows[outcome_column])
    bin_residuals = np.bincount(bin_indices, residuals)
    return float(np.abs(bin_residuals).sum() / rows["weight"].sum())


def summarize_calibration(rows: pd.DataFrame) -> Figures:
    """Compute the calibration error of the pooled `rows`, and its mean and maximum over their pairs."""
    pairs = [pair for _, pair in rows.groupby("comparison")]
    errors = [compute_calibration_error(pair, "is_test") for pair in pairs]
    resampled_errors = [compute_calibration_error(pair, "resampled_is_test") for pair in pairs]
    return {
        "pairs": len(pairs),
        "pooled error": compute_calibration_error(rows, "is_test"),
        "mean error of a pair": np.mean(errors),
        "noise": np.mean(resampled_errors),
        "worst pair": max(errors),
    }


def check_p_values(work_directory: Path, pair_count: int, seed: int) -> None:
    """Print the false positive rates and the verdicts of `pair_count` clean pairs."""
    directory = PairDirectory(work_directory / "clean")
    directory.write_pairs(islice(make_clean_cases(seed), pair_count))
    summaries = build_and_query(directory, "select comparison, verdict, p_value from holdout_summary")
    table = summarize_groups(summaries, "kind", summarize_p_values)
    print_table("Clean pairs", table.rename_axis("family"), digits=3)


def check_test_likeness(work_directory: Path, max_pair_count: int | None, seed: int) -> None:
    """Print the calibration error of `test_likeness` on drifted pairs."""
    directory = PairDirectory(work_directory / "drifted")
    directory.write_pairs(islice(make_drifted_cases(seed), max_pair_count))
    rows = build_and_query(directory, SCORES_QUERY)
    uniform = np.random.default_rng(seed).random(len(rows))
    rows["resampled_is_test"] = (uniform < rows["score"]).astype(int)
    table = summarize_groups(rows, "target_auc", summarize_calibration).sort_index()
    print_table("Expected calibration error of test_likeness", table.rename_axis("best possible AUC"), digits=3)


def main() -> None:
    """Run both checks."""
    parser = make_parser("calibration", __doc__)
    parser.add_argument("--clean-pairs", type=int, default=1050, help="0 skips the check of p-values")
    parser.add_argument("--drifted-pairs", type=int, help="the maximum to use; 0 skips the check of test_likeness")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.clean_pairs != 0:
        check_p_values(options.work, options.clean_pairs, options.seed)
    if options.drifted_pairs != 0:
        check_test_likeness(options.work, options.drifted_pairs, options.seed)


if __name__ == "__main__":
    main()
