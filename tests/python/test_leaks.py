"""Test must be independent of train, beyond what chance or the design of the sides explains."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare
from numpy.random import default_rng
from pairs import get_codes, get_features, get_problems, make_rows
from pipeline_runs import get_finding, run_pipeline


def make_keyless_rows(row_count, seed):
    return make_rows(row_count, seed).drop(columns="id")


def make_discrete_rows(row_count, seed):
    table = make_keyless_rows(row_count, seed)
    return pd.DataFrame({"plan": table.plan, "stars": (table.u * 5).astype(int), "calls": table.x.round().clip(-2, 2)})


def make_visits(person_count=500, seed=0):
    """Each person has a few rows, on any day of a year."""
    table = make_rows(person_count, seed).rename(columns={"id": "person"})
    table = table.loc[table.index.repeat(default_rng(seed).integers(2, 9, person_count))].reset_index(drop=True)
    days = pd.to_timedelta(default_rng(seed + 1).integers(365, size=len(table)), "D")
    return table.assign(spend=default_rng(seed + 2).normal(size=len(table)), seen=pd.Timestamp("2025-01-01") + days)


def add_split(table, is_test):
    return table.assign(split=np.where(is_test, "test", "train"))


def make_later_snapshot(november, share):
    changed = default_rng(5).random(len(november)) < share
    return november.assign(z=november.z.mask(changed, default_rng(6).normal(size=len(november))))


LEAKED = {
    "itself": lambda: compare(table := make_rows(300, 0), table, key="id"),
    "itself_of_few_values": lambda: compare(make_discrete_rows(3000, 0), make_discrete_rows(3000, 0)),
    "a_twentieth_under_new_keys": lambda: compare(
        make_rows(2000, 0),
        pd.concat([make_rows(950, 1), make_rows(2000, 0)[:50]]).assign(id=range(5000, 6000)),
        key="id",
    ),
    "copies_under_row_numbers": lambda: compare(
        make_rows(2000, 0), pd.concat([make_rows(2000, 0)[:200], make_rows(1000, 1)[200:]]), key="id"
    ),
    "rounded_copies": lambda: compare(
        make_keyless_rows(2000, 0), pd.concat([make_keyless_rows(800, 1), make_keyless_rows(2000, 0)[:200].round(3)])
    ),
    "jittered_under_their_keys": lambda: compare(
        make_rows(2000, 0), make_rows(2000, 0)[:900].eval("x = x + u / 1000"), key="id"
    ),
    "copies_beyond_the_sample": lambda: compare(
        make_keyless_rows(9000, 0),
        pd.concat([make_keyless_rows(4000, 1), make_keyless_rows(9000, 0)[:400]]),
        max_fit_rows=500,
    ),
    "overlapping_filters": lambda: compare(make_rows(3000, 0), key="id", train_where="u < 0.7", test_where="u > 0.69"),
    "groups_cut_by_a_row_split": lambda: compare(
        add_split(table := make_visits(), table.spend > 0.5).drop(columns="spend"), split_column="split", group="person"
    ),
}
BY_DESIGN = {
    "snapshots": lambda: compare(make_rows(2000, 0), make_later_snapshot(make_rows(2000, 0), 1), key="id"),
    "snapshots_mostly_unchanged": lambda: compare(
        make_rows(2000, 0), make_later_snapshot(make_rows(2000, 0), 0.05), key="id"
    ),
    "snapshots_by_group": lambda: compare(make_rows(2000, 0), make_later_snapshot(make_rows(2000, 0), 0.5), group="id"),
    "snapshots_in_one_table": lambda: compare(
        pd.concat(
            [make_rows(2000, 0).assign(month="nov"), make_later_snapshot(make_rows(2000, 0), 0.3).assign(month="dec")]
        ),
        train_where="month = 'nov'",
        test_where="month = 'dec'",
        key="id",
    ),
    "a_split_by_an_excluded_time": lambda: compare(
        add_split(table := make_visits(2000), table.seen > "2025-09-01"),
        split_column="split",
        group="person",
        exclude="seen",
    ),
}


LEAK_CODES = {
    "itself": {"identical_sides", "shared_entities"},
    "itself_of_few_values": {"identical_sides"},
    "a_twentieth_under_new_keys": {"duplicate_rows"},
    "copies_under_row_numbers": {"duplicate_rows"},
    "rounded_copies": {"near_duplicate_rows"},
    "jittered_under_their_keys": {"near_duplicate_rows"},
    "copies_beyond_the_sample": {"duplicate_rows"},
    "overlapping_filters": {"shared_entities", "duplicate_rows"},
    "groups_cut_by_a_row_split": {"shared_entities"},
}


@pytest.mark.parametrize("name", LEAKED)
def test_a_leak_is_the_verdict(name):
    result = LEAKED[name]()
    assert (result.verdict, result.problems.kind[0]) == ("leaked", "leak"), result.message
    assert set(get_problems(result, "leak", "fail").code) == LEAK_CODES[name]


def test_a_finding_of_duplicates_counts_them():
    train = make_keyless_rows(2000, 0)
    finding = get_finding("duplicate_rows", train, pd.concat([make_keyless_rows(900, 1), train[:100]]))
    assert (finding.values["copied_count"], finding.values["test_row_count"]) == (100, 1000)
    assert (finding.size, finding.values["train_duplicate_share"]) == (0.1, 0)


@pytest.mark.parametrize("name", BY_DESIGN)
def test_entities_that_recur_later_are_only_a_note(name):
    result = BY_DESIGN[name]()
    assert result.verdict == "same", result.message
    assert get_problems(result, "leak", "note").code.tolist() == ["recurring_entities"]


def test_two_tables_that_share_groups_are_judged_by_their_dates():
    table = make_visits(2000)
    is_random_test, is_later = default_rng(9).random(len(table)) < 0.3, table.seen > "2025-09-01"
    assert compare(table[~is_random_test], table[is_random_test], group="person").verdict == "leaked"
    assert compare(table[~is_later], table[is_later], group="person").verdict == "same"
    undated_result = compare(
        *(table[side].drop(columns="seen") for side in (~is_random_test, is_random_test)), group="person"
    )
    assert undated_result.verdict == "inconclusive"
    assert get_codes(undated_result)[0] == ("ambiguous_shared_groups", "person")


def duplicate_rows(table, counts):
    return table.loc[table.index.repeat(counts)]


COPY_COUNTS = {
    "once": lambda row_count, seed: 1,
    "thrice": lambda row_count, seed: 3,
    "uneven": lambda row_count, seed: default_rng(seed).zipf(2.5, row_count).clip(max=25),
    "heavy_tail": lambda row_count, seed: default_rng(seed).zipf(2, row_count).clip(max=900),
}


@pytest.mark.parametrize(
    ("make_table", "counts"),
    [*product([make_discrete_rows], list(COPY_COUNTS)[:3]), *product([make_keyless_rows], list(COPY_COUNTS)[1:])],
)
def test_copies_within_each_side_raise_no_alarm(make_table, counts):
    for seed in (0, 2):
        sides = (
            duplicate_rows(make_table(2000, side_seed), COPY_COUNTS[counts](2000, side_seed))
            for side_seed in (seed, seed + 1)
        )
        result = compare(*sides)
        assert result.verdict in ("same", "inconclusive"), result.message


def test_one_common_row_leaves_the_other_copies_together():
    sides = [duplicate_rows(make_keyless_rows(3000, seed), 3).reset_index(drop=True) for seed in (0, 1)]
    result = compare(sides[0].reindex(range(9045)), sides[1].reindex(range(9135)))
    assert result.verdict == "same", result.message
    train = result.scores.query("side == 'train' and row < 9000")
    assert train.groupby(train.row // 3).fold.nunique().max() == 1


def test_many_more_blank_rows_are_drift_and_not_a_leak():
    assert (
        compare(make_keyless_rows(2000, 0).reindex(range(2010)), make_keyless_rows(700, 1).reindex(range(1000))).verdict
        == "drifted"
    )


def test_entities_on_both_sides_with_no_group_are_a_note_that_leads_the_action():
    table = make_visits().drop(columns="seen").assign(name=lambda rows: "p" + rows.person.astype(str))
    result = compare(add_split(table, default_rng(3).random(len(table)) < 0.4), split_column="split")
    assert result.verdict == "same"
    assert (result.problems.code[0], result.problems.action[0]) == ("undeclared_shared_entities", result.action)


@pytest.mark.parametrize("shop", ["(u * 12) // 1", "(u ** 4 * 200) // 1"])
def test_a_category_that_determines_other_columns_is_not_taken_for_an_entity(shop):
    train, test = (make_rows(2000, seed).eval(f"shop = {shop}\ntown = -shop\nsize = shop % 3") for seed in (0, 1))
    assert get_problems(compare(train, test, exclude="id"), "leak", "note").empty


def test_a_leaked_split_is_never_called_harmless():
    table = make_visits(2000).eval("spend = spend / 4 + x")
    settings = {"split_column": "split", "group": "person", "target": "spend"}
    assert compare(add_split(table, table.person % 2 == 0), **settings).harm == "harmless"
    result = compare(add_split(table, table.index % 2 == 0), **settings)
    assert (result.verdict, result.harm) == ("leaked", "unknown")


@pytest.mark.parametrize("settings", [{"exclude": "person"}, {}])
@pytest.mark.parametrize(
    "extra_columns", [{}, {"name": lambda rows: "p" + rows.person.astype(str)}], ids=["plain", "named"]
)
def test_an_undeclared_group_is_recognised_from_the_rows(settings, extra_columns):
    table = make_visits().drop(columns="seen").assign(**extra_columns)
    result, _ = run_pipeline(add_split(table, table.person % 3 == 0), split_column="split", **settings)
    assert result.decision.advice.cause.code == "undeclared_group"
    assert result.decision.advice.cause.values["entity_count"] == 500


def test_a_shifted_column_and_its_double_are_not_taken_for_entities():
    train, test = (
        make_rows(2000, seed).eval(f"n = (u * 50) // 1 + {60 * seed}").eval("twice = 2 * n") for seed in (0, 1)
    )
    result = compare(train, test, exclude=["id", "u"])
    assert result.verdict == "drifted"
    assert "undeclared_group" not in set(result.problems.code)


def test_a_filter_column_is_excluded_unless_both_sides_share_the_condition():
    table = make_rows(4000, 0).assign(**{"The Stage": lambda rows: rows.id % 4})
    table["y"] += table["The Stage"] >= 2
    filters = {"train_where": """y > -9 and "the stage" between 0 and 1""", "test_where": '"The Stage" > 1 AND y > -9'}
    result = compare(table, key="id", **filters)
    assert get_features(result).status[["The Stage", "y"]].tolist() == ["excluded", "used"]
    assert result.summary.top_feature[0] == "y"


def test_broken_validation_rows_are_drift():
    table = make_rows(4500, 0).assign(split=["train", "validation", "test"] * 1500)
    assert compare(table, split_column="split", key="id").verdict == "same"
    result = compare(table.assign(x=table.x.mask(table.split == "validation")), split_column="split", key="id")
    assert result.verdict == "drifted"
    finding = get_finding(
        "null_share_increase", table.assign(x=table.x.mask(table.split == "validation")), split_column="split", key="id"
    )
    assert (finding.feature, finding.values["is_validation"]) == ("x", True)
    assert len(result.scores) == 3000
