"""Drift from selection bias: test rows are real rows, sampled with a weight that depends on their values.

The weight is the density ratio, so no classifier can expect to rank the rows better than it does.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.cases.sampler import CaseSampler, PairFactory, UnsuitableColumnsError
from benchmarks.pairs import Pair
from benchmarks.ranks import CHANCE_AUC, compute_auc

STRENGTHS = np.arange(0.1, 4, 0.02)
"""Candidate log weights per standard deviation of a score."""
TAIL_NORMAL_SCORE = 1.5
CENTRE_NORMAL_SCORE = 0.45
RING_RADIUS = 1.2
RING_HALF_WIDTH = 0.35
FIRST_RARE_CODE = 200
SATURDAY = 5
NIGHT_END_HOUR = 7
SECONDS_PER_DAY = 86_400
TEST_ROWS_PER_POCKET_ROW = 50


def _sample_biased_pair(
    sampler: CaseSampler, scores: ArrayLike, changed_columns: list[str], **added_columns: ArrayLike
) -> Pair:
    """Sample test rows with weight exp(strength * `scores`), at the lowest strength that reaches the target AUC."""
    scores = np.asarray(scores, float)
    if not scores.std():
        raise UnsuitableColumnsError
    scores = scores / scores.std()
    strength = _find_strength(scores, sampler.target_auc)
    train_indices, test_indices = sampler.sample_indices(strength * scores)
    table = sampler.table.assign(**added_columns)
    truth = {"oracle_auc": compute_auc(scores[train_indices], scores[test_indices]), "culprits": changed_columns}
    return Pair(table.iloc[train_indices], table.iloc[test_indices], truth)


def _find_strength(scores: np.ndarray, target_auc: float) -> float:
    """Find the lowest of `STRENGTHS` at which the expected AUC of `scores` reaches `target_auc`."""
    percentiles = (pd.Series(scores).rank().to_numpy() - 0.5) / len(scores)
    for strength in STRENGTHS:
        expected_auc = np.average(percentiles, weights=np.exp(strength * scores))
        if expected_auc >= target_auc:
            return strength
    raise UnsuitableColumnsError


def _convert_to_signs(mask: np.ndarray) -> np.ndarray:
    """Map true to 1 and false to -1."""
    return np.where(mask, 1, -1)


def _sample_timestamps(sampler: CaseSampler) -> pd.DatetimeIndex:
    """Sample a timestamp for each row, uniformly over 104 whole weeks."""
    seconds = sampler.rng.integers(0, 728 * SECONDS_PER_DAY, len(sampler.table))
    return pd.Timestamp("2022-01-03") + pd.to_timedelta(seconds, unit="s")


def shift_mean(sampler: CaseSampler) -> Pair:
    """Oversample the high values of a numeric column."""
    [name] = sampler.choose_numeric_columns(1)
    return _sample_biased_pair(sampler, sampler.compute_normal_scores(name), [name])


def oversample_tails(sampler: CaseSampler) -> Pair:
    """Oversample both tails of a numeric column."""
    [name] = sampler.choose_numeric_columns(1)
    is_in_tail = np.abs(sampler.compute_normal_scores(name)) > TAIL_NORMAL_SCORE
    return _sample_biased_pair(sampler, is_in_tail, [name])


def undersample_centre(sampler: CaseSampler) -> Pair:
    """Undersample the middle third of a numeric column."""
    [name] = sampler.choose_numeric_columns(1)
    is_outside_centre = np.abs(sampler.compute_normal_scores(name)) > CENTRE_NORMAL_SCORE
    return _sample_biased_pair(sampler, is_outside_centre, [name])


def oversample_ring(sampler: CaseSampler) -> Pair:
    """Oversample an annulus in the plane of two numeric columns."""
    first, second = sampler.choose_numeric_columns(2)
    radius = np.hypot(sampler.compute_normal_scores(first), sampler.compute_normal_scores(second))
    return _sample_biased_pair(sampler, np.abs(radius - RING_RADIUS) < RING_HALF_WIDTH, [first, second])


def shift_number_by_level(sampler: CaseSampler) -> Pair:
    """Raise a numeric column in some levels of a text column, and lower it in the others."""
    [text_name] = sampler.choose_text_columns(1)
    [numeric_name] = sampler.choose_numeric_columns(1)
    direction = _convert_to_signs(sampler.sample_level_mask(text_name, 0.5))
    scores = direction * sampler.compute_normal_scores(numeric_name).clip(-2, 2)
    return _sample_biased_pair(sampler, scores, [text_name, numeric_name])


def shift_level_combinations(sampler: CaseSampler) -> Pair:
    """Oversample the exclusive or of level sets in two text columns."""
    first, second = sampler.choose_text_columns(2)
    is_selected = sampler.sample_level_mask(first, 0.5) ^ sampler.sample_level_mask(second, 0.5)
    return _sample_biased_pair(sampler, is_selected, [first, second])


def oversample_three_way_box(sampler: CaseSampler) -> Pair:
    """Oversample the conjunction of conditions on a text column and two numeric columns."""
    [text_name] = sampler.choose_text_columns(1)
    high_name, low_name = sampler.choose_numeric_columns(2)
    is_selected = sampler.sample_level_mask(text_name, 0.5)
    is_high = sampler.compute_normal_scores(high_name) > 0
    is_low = sampler.compute_normal_scores(low_name) < 0
    return _sample_biased_pair(sampler, is_selected & is_high & is_low, [text_name, high_name, low_name])


def oversample_three_way_parity(sampler: CaseSampler) -> Pair:
    """Oversample the rows in which an odd number of three numeric columns are above their medians."""
    names = sampler.choose_numeric_columns(3)
    signs = [_convert_to_signs(sampler.compute_normal_scores(name) > 0) for name in names]
    return _sample_biased_pair(sampler, np.prod(signs, axis=0), names)


def remove_levels(sampler: CaseSampler) -> Pair:
    """Remove some levels of a text column from test."""
    [name] = sampler.choose_text_columns(1)
    is_kept = ~sampler.sample_level_mask(name, 2 * sampler.target_auc - 1)
    train_indices, test_indices = sampler.sample_indices(np.where(is_kept, 0, -np.inf))
    truth = {"oracle_auc": compute_auc(is_kept[train_indices], is_kept[test_indices]), "culprits": [name]}
    return Pair(sampler.table.iloc[train_indices], sampler.table.iloc[test_indices], truth)


def oversample_long_tail(sampler: CaseSampler) -> Pair:
    """Oversample all the rare levels of a text column."""
    codes = sampler.sample_zipf_codes(5000)
    return _sample_biased_pair(sampler, codes >= FIRST_RARE_CODE, ["product"], product=sampler.label_codes(codes))


def oversample_rare_levels(sampler: CaseSampler) -> Pair:
    """Oversample fifty rare levels of a text column."""
    codes = sampler.sample_zipf_codes(600)
    selected_codes = sampler.rng.choice(np.arange(60, 300), 50, replace=False)
    is_selected = np.isin(codes, selected_codes)
    return _sample_biased_pair(sampler, is_selected, ["product"], product=sampler.label_codes(codes))


def oversample_level_prefixes(sampler: CaseSampler) -> Pair:
    """Oversample the levels with certain prefixes, in a text column whose levels are all rare."""
    areas = sampler.rng.choice(["AB", "EH", "LS", "NW", "SE", "YO"], len(sampler.table))
    districts = sampler.rng.integers(100, 400, len(areas))
    postcodes = np.char.add(areas, districts.astype(str))
    return _sample_biased_pair(sampler, np.isin(areas, ["EH", "SE"]), ["postcode"], postcode=postcodes)


def oversample_weekends(sampler: CaseSampler) -> Pair:
    """Oversample the weekends of a date column."""
    dates = _sample_timestamps(sampler).normalize()
    return _sample_biased_pair(sampler, dates.dayofweek >= SATURDAY, ["ordered_on"], ordered_on=dates)


def oversample_nights(sampler: CaseSampler) -> Pair:
    """Oversample the night hours of a timestamp column."""
    timestamps = _sample_timestamps(sampler)
    return _sample_biased_pair(sampler, timestamps.hour < NIGHT_END_HOUR, ["ordered_at"], ordered_at=timestamps)


def shift_one_column_table(sampler: CaseSampler) -> Pair:
    """Shift the mean of a table's only column."""
    names = sampler.choose_numeric_columns(1)
    return shift_mean(replace(sampler, table=sampler.table[names]))


def shift_two_column_table(sampler: CaseSampler) -> Pair:
    """Shift a number by level, in a table of only those two columns."""
    names = sampler.choose_text_columns(1) + sampler.choose_numeric_columns(1)
    return shift_number_by_level(replace(sampler, table=sampler.table[names]))


def shift_one_of_many_columns(sampler: CaseSampler) -> Pair:
    """Shift the mean of one column among 150 columns of noise."""
    [name] = sampler.choose_numeric_columns(1)
    wide_sampler = replace(sampler, table=sampler.table.join(sampler.sample_noise(150)))
    return _sample_biased_pair(wide_sampler, sampler.compute_normal_scores(name), [name])


def shift_many_columns_slightly(sampler: CaseSampler) -> Pair:
    """Spread the drift equally over twelve columns."""
    noise = sampler.sample_noise(12)
    wide_sampler = replace(sampler, table=sampler.table.join(noise))
    return _sample_biased_pair(wide_sampler, noise.sum(axis=1), list(noise))


def shift_small_test_side(sampler: CaseSampler) -> Pair:
    """Shift a mean in only 150 test rows, by more than usual so that it stays detectable."""
    return shift_mean(replace(sampler, train_row_count=5000, test_row_count=150, target_auc=sampler.target_auc + 0.08))


def shift_groups(sampler: CaseSampler) -> Pair:
    """Shift a mean among entities that have five rows each."""
    entity_sampler = replace(sampler, train_row_count=600, test_row_count=300, target_auc=sampler.target_auc + 0.04)
    entities = shift_mean(entity_sampler)
    train = sampler.repeat_entities(entities.train, 5)
    test = sampler.repeat_entities(entities.test, 5)
    return Pair(train, test, entities.truth | {"group": "entity"})


def insert_pocket(sampler: CaseSampler) -> Pair:
    """Put 2% of test in a box with no train rows: too few to move the AUC, so a segment must identify them."""
    first, second = sampler.choose_numeric_columns(2)
    table = sampler.table
    bounds = {name: table[name].quantile(0.75) for name in (first, second)}
    is_inside = (table[first] > bounds[first]) & (table[second] > bounds[second])
    pocket_row_count = sampler.test_row_count // TEST_ROWS_PER_POCKET_ROW
    # The box needs enough rows to sample from, and must be a small part of the table.
    if not 2 * pocket_row_count < is_inside.sum() < len(table) / 10:
        raise UnsuitableColumnsError
    outside_row_count = sampler.test_row_count - pocket_row_count
    outside = replace(sampler, table=table[~is_inside], test_row_count=outside_row_count).sample_pair()
    pocket_rows = table[is_inside].sample(pocket_row_count, random_state=sampler.rng)
    test = pd.concat([outside.test, pocket_rows])
    truth = {
        "oracle_auc": CHANCE_AUC + pocket_row_count / len(test) / 2,
        "culprits": [first, second],
        "pocket": " and ".join(f'"{name}" > {bound}' for name, bound in bounds.items()),
    }
    return Pair(outside.train, test, truth)


KINDS: dict[str, PairFactory] = {
    "mean_shift": shift_mean,
    "tails": oversample_tails,
    "hollow_middle": undersample_centre,
    "ring": oversample_ring,
    "text_by_number": shift_number_by_level,
    "text_by_text": shift_level_combinations,
    "three_way_pocket": oversample_three_way_box,
    "three_way_parity": oversample_three_way_parity,
    "vanished_levels": remove_levels,
    "longer_tail": oversample_long_tail,
    "rare_levels": oversample_rare_levels,
    "level_prefix": oversample_level_prefixes,
    "weekday": oversample_weekends,
    "hour_of_day": oversample_nights,
    "one_column_table": shift_one_column_table,
    "two_column_table": shift_two_column_table,
    "needle_in_wide_table": shift_one_of_many_columns,
    "many_faint_shifts": shift_many_columns_slightly,
    "small_test_side": shift_small_test_side,
    "shifted_groups": shift_groups,
    "pocket": insert_pocket,
}
