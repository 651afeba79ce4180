"""Drift from pipeline faults: both sides have the same distribution, and then test's values are altered."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from benchmarks.cases.sampler import CaseSampler, PairFactory, UnsuitableColumnsError
from benchmarks.pairs import Pair
from benchmarks.ranks import CHANCE_AUC, compute_auc

MAX_AUC_GAP = 0.01
"""The bounds on the best AUC must be this close for the upper one to serve as the ground truth."""
MIN_CLIPPED_FRACTION = 0.8
"""Ties at the cap reduce the clipped share. It must reach this fraction of the intended share."""
QUADRATURE_POINT_COUNT = 200

type Columns = dict[str, ArrayLike]


def _replace_columns(
    sampler: CaseSampler,
    train_columns: Columns,
    test_columns: Columns,
    score_rows: Callable[[pd.DataFrame], ArrayLike],
    changed_columns: list[str],
) -> Pair:
    """Sample a pair with different columns on each side. `score_rows` ranks rows as the density ratio does."""
    train_indices, test_indices = sampler.sample_indices()
    train = sampler.table.assign(**train_columns).iloc[train_indices]
    test = sampler.table.assign(**test_columns).iloc[test_indices]
    oracle_auc = compute_auc(score_rows(train), score_rows(test))
    return Pair(train, test, {"oracle_auc": oracle_auc, "culprits": changed_columns})


def _corrupt_column(sampler: CaseSampler, name: str, corrupted: pd.Series, *, all_rows: bool = False) -> Pair:
    """Sample a pair in which some test rows, or all, take the `corrupted` value of the column `name`.

    The best AUC lies between that of the column's density ratio and that of knowing which rows were changed.
    Only a column for which the two agree is used, and the higher is recorded.
    """
    values = sampler.table[name].astype(corrupted.dtype)
    is_eligible = (values.notna() & (corrupted != values)).to_numpy()
    share = 1 if all_rows else (2 * sampler.target_auc - 1) / max(is_eligible.mean(), 1e-9)
    if share > 1:
        raise UnsuitableColumnsError
    is_changed = is_eligible & sampler.sample_mask(share)
    test_values = values.mask(is_changed, corrupted)
    train_indices, test_indices = sampler.sample_indices()

    unchanged_ratio = np.where(is_eligible, 1 - share, 1)
    row_ratio = np.where(is_changed, np.inf, unchanged_ratio)
    upper_auc = compute_auc(unchanged_ratio[train_indices], row_ratio[test_indices])
    value_ratio = _compute_value_ratios(values, corrupted, share)
    train_scores = values.iloc[train_indices].map(value_ratio).fillna(1)
    test_scores = test_values.iloc[test_indices].map(value_ratio).fillna(1)
    if upper_auc - compute_auc(train_scores, test_scores) > MAX_AUC_GAP:
        raise UnsuitableColumnsError

    train = sampler.table.assign(**{name: values}).iloc[train_indices]
    test = sampler.table.assign(**{name: test_values}).iloc[test_indices]
    return Pair(train, test, {"oracle_auc": upper_auc, "culprits": [name]})


def _compute_value_ratios(values: pd.Series, corrupted: pd.Series, share: float) -> pd.Series:
    """Compute each value's expected count, after `share` of the rows are corrupted, over its original count."""
    original_counts = values.value_counts()
    corrupted_counts = corrupted[values.notna()].value_counts()
    expected_counts = (original_counts * (1 - share)).add(corrupted_counts * share, fill_value=0)
    # Round, so that floating-point error does not break ties.
    return expected_counts.div(original_counts, fill_value=0).round(9)


def _choose_float_column(sampler: CaseSampler) -> pd.Series:
    """Choose a numeric column, and return it as floats."""
    [name] = sampler.choose_numeric_columns(1)
    return sampler.table[name].astype(float)


def _sample_correlated(sampler: CaseSampler, normal_scores: np.ndarray, correlation: float) -> np.ndarray:
    """Sample a column with a known correlation to `normal_scores`, since the real columns' relations are unknown."""
    noise = sampler.rng.normal(size=len(sampler.table))
    return correlation * normal_scores + np.sqrt(1 - correlation**2) * noise


def _compute_conditional_density(values: ArrayLike, normal_scores: np.ndarray, correlation: float) -> np.ndarray:
    """Compute the density of `values` from `_sample_correlated`, given `normal_scores`."""
    return stats.norm.pdf(values, correlation * normal_scores, np.sqrt(1 - correlation**2))


def clip_values(sampler: CaseSampler) -> Pair:
    """Cap a numeric column at a high quantile."""
    values = _choose_float_column(sampler)
    intended_share = sampler.target_auc - CHANCE_AUC
    cap = values.quantile(1.5 - sampler.target_auc, interpolation="lower")
    if (values > cap).mean() < MIN_CLIPPED_FRACTION * intended_share:
        raise UnsuitableColumnsError
    return _corrupt_column(sampler, values.name, values.clip(upper=cap), all_rows=True)


def round_values(sampler: CaseSampler) -> Pair:
    """Round some numbers to the power of ten below half their standard deviation."""
    values = _choose_float_column(sampler)
    exponent = int(np.floor(np.log10(values.std() / 2)))
    return _corrupt_column(sampler, values.name, values.round(-exponent))


def insert_default_value(sampler: CaseSampler) -> Pair:
    """Replace some numbers with one value from the middle of their range."""
    values = _choose_float_column(sampler)
    default = values.quantile(sampler.rng.uniform(0.3, 0.7), interpolation="lower")
    return _corrupt_column(sampler, values.name, values.where(values.isna(), default))


def insert_sentinel(sampler: CaseSampler) -> Pair:
    """Replace some numbers with -999."""
    values = _choose_float_column(sampler)
    return _corrupt_column(sampler, values.name, values.where(values.isna(), -999))


def change_unit(sampler: CaseSampler) -> Pair:
    """Multiply some numbers by 100."""
    values = _choose_float_column(sampler)
    return _corrupt_column(sampler, values.name, values * 100)


def insert_new_levels(sampler: CaseSampler) -> Pair:
    """Replace some text with hundreds of new levels, each too rare to learn individually."""
    [name] = sampler.choose_text_columns(1)
    codes = sampler.rng.integers(0, 500, len(sampler.table))
    levels = pd.Series(sampler.label_codes(codes), dtype=sampler.table[name].dtype)
    return _corrupt_column(sampler, name, levels)


def swap_letter_case(sampler: CaseSampler) -> Pair:
    """Swap the letter case of some text."""
    [name] = sampler.choose_text_columns(1)
    return _corrupt_column(sampler, name, sampler.table[name].str.swapcase())


def append_trailing_space(sampler: CaseSampler) -> Pair:
    """Append a space to some text."""
    [name] = sampler.choose_text_columns(1)
    return _corrupt_column(sampler, name, sampler.table[name] + " ")


def change_correlation(sampler: CaseSampler) -> Pair:
    """Weaken the correlation of two columns, and keep their marginal distributions."""
    [name] = sampler.choose_numeric_columns(1)
    normal_scores = sampler.compute_normal_scores(name)
    train_correlation = 0.7
    test_correlation = 0.3

    def score_rows(rows: pd.DataFrame) -> np.ndarray:
        """Compute the density ratio of `rows`."""
        train_density = _compute_conditional_density(rows["rating"], normal_scores[rows.index], train_correlation)
        test_density = _compute_conditional_density(rows["rating"], normal_scores[rows.index], test_correlation)
        return test_density / train_density

    train_columns = {"rating": _sample_correlated(sampler, normal_scores, train_correlation)}
    test_columns = {"rating": _sample_correlated(sampler, normal_scores, test_correlation)}
    return _replace_columns(sampler, train_columns, test_columns, score_rows, [name, "rating"])


def shuffle_column(sampler: CaseSampler) -> Pair:
    """Join one column to the wrong rows, so that it keeps its values and loses its correlation."""
    [name] = sampler.choose_numeric_columns(1)
    normal_scores = sampler.compute_normal_scores(name)
    correlation = 0.5
    rating = _sample_correlated(sampler, normal_scores, correlation)
    quantiles = np.quantile(normal_scores, np.arange(0.5, QUADRATURE_POINT_COUNT) / QUADRATURE_POINT_COUNT)

    def score_rows(rows: pd.DataFrame) -> np.ndarray:
        """Compute the density ratio of `rows`."""
        marginal_density = _compute_conditional_density(rows[["rating"]], quantiles, correlation).mean(axis=1)
        return marginal_density / _compute_conditional_density(rows["rating"], normal_scores[rows.index], correlation)

    shuffled = sampler.rng.permutation(rating)
    return _replace_columns(sampler, {"rating": rating}, {"rating": shuffled}, score_rows, [name, "rating"])


def corrupt_lookup(sampler: CaseSampler) -> Pair:
    """Give a text column that is a function of another some other row's value, in part of the test rows."""
    [name] = sampler.choose_text_columns(1)
    desk = np.where(sampler.sample_level_mask(name, 0.5), "east", "west")
    is_stale = sampler.sample_mask(4 * sampler.target_auc - 2)
    stale_desk = np.where(is_stale, sampler.rng.permutation(desk), desk)

    def score_rows(rows: pd.DataFrame) -> pd.Series:
        """Mark the rows that violate the lookup."""
        return rows["desk"] != desk[rows.index]

    return _replace_columns(sampler, {"desk": desk}, {"desk": stale_desk}, score_rows, [name, "desk"])


def align_nulls(sampler: CaseSampler) -> Pair:
    """Keep the null shares of two columns, but put their nulls in the same rows."""
    null_share = 0.15
    complete_columns = [name for name in sampler.list_numeric_columns() if not sampler.table[name].hasnans]
    names = sampler.choose_columns(complete_columns, 2)
    shared_mask = sampler.sample_mask(null_share)
    train_columns = {name: sampler.table[name].mask(sampler.sample_mask(null_share)) for name in names}
    test_columns = {name: sampler.table[name].mask(shared_mask) for name in names}
    # The density ratio is 1 / 0.85 with no null, 0 with one, and 1 / 0.15 with two.
    rank_by_null_count = np.array([1, 0, 2])

    def score_rows(rows: pd.DataFrame) -> np.ndarray:
        """Rank `rows` by their density ratio."""
        return rank_by_null_count[rows[names].isna().sum(axis=1)]

    return _replace_columns(sampler, train_columns, test_columns, score_rows, names)


def concentrate_nulls(sampler: CaseSampler) -> Pair:
    """Keep a column's null share, but put its nulls only where another column is high."""
    null_share = 0.2
    name, condition_name = sampler.choose_numeric_columns(2)
    values = sampler.table[name]
    if values.hasnans:
        raise UnsuitableColumnsError
    is_high = sampler.compute_normal_scores(condition_name) > 0
    high_null_share = null_share / is_high.mean()
    train_values = values.mask(sampler.sample_mask(null_share))
    test_values = values.mask(is_high & sampler.sample_mask(high_null_share))

    def score_rows(rows: pd.DataFrame) -> np.ndarray:
        """Compute the density ratio of `rows`."""
        test_null_share = np.where(is_high[rows.index], high_null_share, 0)
        null_ratio = test_null_share / null_share
        non_null_ratio = (1 - test_null_share) / (1 - null_share)
        return np.where(rows[name].isna(), null_ratio, non_null_ratio)

    return _replace_columns(sampler, {name: train_values}, {name: test_values}, score_rows, [name, condition_name])


KINDS: dict[str, PairFactory] = {
    "clipping": clip_values,
    "rounding": round_values,
    "default_value": insert_default_value,
    "sentinel": insert_sentinel,
    "unit_change": change_unit,
    "new_levels": insert_new_levels,
    "letter_case": swap_letter_case,
    "trailing_space": append_trailing_space,
    "changed_correlation": change_correlation,
    "shuffled_column": shuffle_column,
    "stale_lookup": corrupt_lookup,
    "joint_nulls": align_nulls,
    "selective_nulls": concentrate_nulls,
}
