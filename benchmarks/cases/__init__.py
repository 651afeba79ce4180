"""Train and test pairs with a known ground truth, generated from real tables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from benchmarks.cases import faults, no_drift, shifts
from benchmarks.cases.sampler import CaseSampler, PairFactory, UnsuitableColumnsError
from benchmarks.pairs import Pair
from benchmarks.tables import load_table

KINDS: dict[str, PairFactory] = {**shifts.KINDS, **faults.KINDS, **no_drift.KINDS}
"""A kind's name is part of its cases' random seed, so renaming one changes its data."""
TABLES = [
    "Ecdat/DoctorContacts",
    "Ecdat/HI",
    "modeldata/hotel_rates",
    "openintro/loans_full_schema",
    "ratdat/complete",
]
MAX_ATTEMPTS = 30
"""Each attempt chooses columns at random. After this many, the table is assumed to have no suitable ones."""


def make_cases(
    tables: Iterable[str], kinds: Iterable[str], seeds: Iterable[int], **sampler_options: Any
) -> Iterator[tuple[str, Pair]]:
    """Yield a named pair for each seed, table and kind, unless the table has no columns that suit the kind."""
    for seed, table, kind in product(seeds, tables, kinds):
        item = table.split("/")[1]
        case = f"{item}_{kind}_{seed}".lower()
        rng = np.random.default_rng(list(case.encode()))
        pair = _try_factory(KINDS[kind], CaseSampler(load_table(table), rng, **sampler_options))
        if pair is not None:
            truth = {"kind": kind, "drifted": "oracle_auc" in pair.truth, **pair.truth}
            yield case, replace(pair, truth=truth)


def _try_factory(make_pair: PairFactory, sampler: CaseSampler) -> Pair | None:
    """Call `make_pair` until it chooses suitable columns, or return None after `MAX_ATTEMPTS`."""
    for _ in range(MAX_ATTEMPTS):
        try:
            return make_pair(sampler)
        except UnsuitableColumnsError:
            continue
    return None
