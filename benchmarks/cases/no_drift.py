"""Pairs without drift, each with a property that commonly causes false alarms."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.cases.sampler import CaseSampler, PairFactory
from benchmarks.pairs import Pair


def _reduce_row_counts(sampler: CaseSampler, divisor: int) -> CaseSampler:
    """Return a sampler whose row counts are divided by `divisor`."""
    return replace(
        sampler, train_row_count=sampler.train_row_count // divisor, test_row_count=sampler.test_row_count // divisor
    )


def _sample_with_columns(sampler: CaseSampler, **columns: ArrayLike) -> Pair:
    """Add `columns` to the table, and sample a pair from it."""
    return replace(sampler, table=sampler.table.assign(**columns)).sample_pair()


def _sample_with_sequence(sampler: CaseSampler, name: str, values: ArrayLike) -> Pair:
    """Sample a pair with a column `name`, in which train has the first `values` and test the next."""
    pair = sampler.sample_pair()
    train_values, remaining = np.split(np.asarray(values), [len(pair.train)])
    test_values = remaining[: len(pair.test)]
    return Pair(pair.train.assign(**{name: train_values}), pair.test.assign(**{name: test_values}))


def sample_small_sides(sampler: CaseSampler) -> Pair:
    """Sample a few dozen rows for each side."""
    train_row_count = int(sampler.rng.integers(30, 150))
    test_row_count = int(sampler.rng.integers(20, 60))
    return replace(sampler, train_row_count=train_row_count, test_row_count=test_row_count).sample_pair()


def sample_imbalanced_sides(sampler: CaseSampler) -> Pair:
    """Sample one large side and one small side, in random order."""
    row_counts = [3 * sampler.train_row_count, int(sampler.rng.integers(30, 100))]
    train_row_count, test_row_count = sampler.rng.permutation(row_counts)
    return replace(sampler, train_row_count=train_row_count, test_row_count=test_row_count).sample_pair()


def sample_uneven_groups(sampler: CaseSampler) -> Pair:
    """Sample entities whose row counts are log-normal."""

    def repeat_unevenly(entities: pd.DataFrame) -> pd.DataFrame:
        """Repeat each entity a random number of times."""
        row_counts = np.ceil(sampler.rng.lognormal(1.5, 1, len(entities)))
        return sampler.repeat_entities(entities, row_counts.astype(int))

    pair = _reduce_row_counts(sampler, 8).sample_pair()
    return Pair(repeat_unevenly(pair.train), repeat_unevenly(pair.test), {"group": "entity"})


def sample_with_replacement(sampler: CaseSampler) -> Pair:
    """Sample both sides from the same small population, with very unequal weights."""
    population = sampler.table.sample(sampler.train_row_count // 5, random_state=sampler.rng)
    weights = sampler.rng.exponential(size=len(population))
    train = population.sample(sampler.train_row_count, replace=True, weights=weights, random_state=sampler.rng)
    test = population.sample(sampler.test_row_count, replace=True, weights=weights, random_state=sampler.rng)
    return Pair(train, test)


def duplicate_rows(sampler: CaseSampler) -> Pair:
    """Repeat every row within its side, and declare no group."""
    copy_count = 4
    pair = _reduce_row_counts(sampler, copy_count).sample_pair()
    return Pair(pd.concat([pair.train] * copy_count), pd.concat([pair.test] * copy_count))


def add_many_columns(sampler: CaseSampler) -> Pair:
    """Add 120 columns of noise to a quarter of the usual rows."""
    wide_sampler = replace(sampler, table=sampler.table.join(sampler.sample_noise(120)))
    return _reduce_row_counts(wide_sampler, 4).sample_pair()


def add_many_levels(sampler: CaseSampler) -> Pair:
    """Add two text columns of high cardinality."""
    shop_codes = sampler.rng.integers(0, sampler.train_row_count // 2, len(sampler.table))
    products = sampler.label_codes(sampler.sample_zipf_codes(5000))
    return _sample_with_columns(sampler, product=products, shop=sampler.label_codes(shop_codes))


def add_sparse_columns(sampler: CaseSampler) -> Pair:
    """Add twenty columns that are 99% null."""
    noise = sampler.sample_noise(20)
    columns = {name: values.where(sampler.sample_mask(0.01)) for name, values in noise.items()}
    return _sample_with_columns(sampler, **columns)


def add_heavy_tails(sampler: CaseSampler) -> Pair:
    """Add five columns of cubed Cauchy values."""
    columns = {f"claim_{index}": sampler.rng.standard_cauchy(len(sampler.table)) ** 3 for index in range(5)}
    return _sample_with_columns(sampler, **columns)


def keep_two_text_columns(sampler: CaseSampler) -> Pair:
    """Keep two text columns, so that each distinct row has hundreds of copies on both sides."""
    return replace(sampler, table=sampler.table[sampler.choose_text_columns(2)]).sample_pair()


def reverse_test_order(sampler: CaseSampler) -> Pair:
    """Order the rows and the columns of the two sides in opposite directions."""
    pair = sampler.sample_pair()
    sort_columns = sampler.choose_text_columns(1) + sampler.choose_numeric_columns(1)
    test = pair.test.sort_values(sort_columns, ascending=False)
    return Pair(pair.train.sort_values(sort_columns), test.iloc[:, ::-1])


def change_storage_types(sampler: CaseSampler) -> Pair:
    """Store test's integers as floats, and two of its text columns as categoricals."""
    pair = sampler.sample_pair()
    float_types = dict.fromkeys(pair.test.select_dtypes("integer"), "float64")
    category_types = dict.fromkeys(sampler.choose_text_columns(2), "category")
    return Pair(pair.train, pair.test.astype(float_types | category_types))


def add_train_label(sampler: CaseSampler) -> Pair:
    """Add a label column to train only."""
    pair = sampler.sample_pair()
    labels = sampler.rng.integers(0, 2, len(pair.train))
    return Pair(pair.train.assign(outcome=labels), pair.test)


def add_serial_number(sampler: CaseSampler) -> Pair:
    """Add an increasing integer identifier with gaps."""
    increments = sampler.rng.integers(1, 6, len(sampler.table))
    return _sample_with_sequence(sampler, "ticket", 70_000 + increments.cumsum())


def add_serial_text(sampler: CaseSampler) -> Pair:
    """Add an increasing identifier that is stored as text."""
    invoices = [f"INV-{index:06}" for index in range(len(sampler.table))]
    return _sample_with_sequence(sampler, "invoice", invoices)


def add_random_token(sampler: CaseSampler) -> Pair:
    """Add a random hexadecimal identifier."""
    tokens = [sampler.rng.bytes(8).hex() for _ in range(len(sampler.table))]
    return _sample_with_sequence(sampler, "token", tokens)


def add_load_timestamp(sampler: CaseSampler) -> Pair:
    """Add an increasing timestamp."""
    seconds = sampler.rng.integers(1, 4000, len(sampler.table)).cumsum()
    timestamps = pd.Timestamp("2023-05-01") + pd.to_timedelta(seconds, unit="s")
    return _sample_with_sequence(sampler, "written", timestamps)


KINDS: dict[str, PairFactory] = {
    "plain": CaseSampler.sample_pair,
    "tiny": sample_small_sides,
    "lopsided": sample_imbalanced_sides,
    "grouped": sample_uneven_groups,
    "repeated_rows": sample_with_replacement,
    "loaded_twice": duplicate_rows,
    "wide": add_many_columns,
    "many_levels": add_many_levels,
    "mostly_null": add_sparse_columns,
    "heavy_tails": add_heavy_tails,
    "few_values": keep_two_text_columns,
    "sorted_sides": reverse_test_order,
    "other_types": change_storage_types,
    "label_in_train": add_train_label,
    "serial_with_gaps": add_serial_number,
    "serial_as_text": add_serial_text,
    "random_label": add_random_token,
    "clock": add_load_timestamp,
}
