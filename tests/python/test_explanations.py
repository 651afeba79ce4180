"""What a user reads about drift, through the whole comparison."""

import duckdb
import numpy as np
import pytest
from dbt_holdout import compare
from pairs import compare_queries, get_features, get_problems, make_rows, make_sides
from pipeline_runs import get_finding, run_pipeline

COLUMNS = "id, x, y, z, plan"
TYPED = """id, date '1970-01-01' + ((x + {0}) * 900)::int as born, if(u < 0.1, 'nan'::double, y + {0}) as score,
    to_seconds(((z + {0}) * 50)::int) as wait"""
SHIFT = "id, x + 0.8 as x, y + 0.5 as y, z, plan"
CHANGES = {
    "vanished": (COLUMNS, "id, x, y, z, replace(plan, 'pro', 'plus') as plan"),
    "text_by_number": (COLUMNS, "id, x + if(plan = 'pro', 1, -0.5) as x, y, z, plan"),
    "typed": (TYPED.format(0), TYPED.format(0.7)),
    "field": ("id, y, {'a b': x} as s", "id, y, {'a b': x + 1} as s"),
    "spaces": ("id, x, 'New York' as town", "id, x, if(u < 0.3, 'New  York ', 'New York') as town"),
}


@pytest.fixture(scope="module")
def shifted_result():
    return compare_queries(COLUMNS, SHIFT)


def test_identical_distributions_yield_no_findings():
    result = compare_queries(COLUMNS)
    assert set(get_features(result).finding) == {""}
    assert result.features.importance.max() == 0
    assert result.segments.empty and result.ablation.empty and result.problems.empty
    assert set(result.scores.weight.dropna()) == {1}


def test_a_changed_relation_names_both_columns():
    result, _ = run_pipeline(*make_sides(COLUMNS, "id, x, 0.6 * x + 0.8 * y as y, z, plan"), key="id")
    changes = result.evidence.explanation.relations.changes
    assert {name: change.values["other_feature"] for name, change in changes.items()} == {"x": "y", "y": "x"}


@pytest.mark.parametrize("name", CHANGES)
def test_segments_are_sql_that_picks_the_stated_shares(name):
    train, test = make_sides(*CHANGES[name])
    segments = compare(train, test, key="id").segments
    assert len(segments)
    for segment in segments.itertuples():
        for side, share in [(train, segment.train_share), (test, segment.test_share)]:
            assert len(duckdb.from_arrow(side).filter(segment.predicate)) / len(side) == pytest.approx(share)


def test_a_small_pocket_shows_although_the_auc_is_low():
    train, test = (make_rows(*size).eval("y = 0.9 * x + 0.4 * y") for size in [(2000, 0), (1000, 1, 2000)])
    test.loc[:19, ["x", "y"]] = np.random.default_rng(0).normal([1.2, -1.2], 0.15, (20, 2))
    result = compare(train, test, key="id")
    assert result.auc < 0.55
    (predicate,) = result.segments.predicate
    assert len(duckdb.from_df(test[:20]).filter(predicate)) >= 14
    assert "uncovered_segment" in set(get_problems(result, "joint", "note").code)


def test_ablation_names_what_to_check_and_leaves_the_headline(shifted_result):
    assert shifted_result.ablation.dropped_feature.tolist()[1:] == ["x", "y"]
    assert shifted_result.ablation.auc[0] == shifted_result.auc
    assert shifted_result.ablation.verdict.iloc[-1] == "same"
    finding = get_finding("joint_drift", *make_sides(COLUMNS, SHIFT), key="id")
    assert (finding.feature, finding.values["other_features"]) == ("x", ["y"])


@pytest.mark.parametrize(("test", "remedy"), [(SHIFT, "use_weights"), ("id, x + 5 as x, y, z, plan", "collect_rows")])
def test_weights_are_advised_only_where_train_covers_test(test, remedy):
    assert get_finding("joint_drift", *make_sides(COLUMNS, test), key="id").values["remedy"] == remedy


def test_a_harmful_column_outranks_a_larger_harmless_change():
    table = "id, {} as x, z + {} as z, plan, 3 * x + y as sales"
    result = compare_queries(
        table.format("x", 0), table.format("if(u < 0.2, 0, x)", 1.5), sizes=(3000, 2000), target="sales"
    )
    features = get_features(result)
    assert features.importance["z"] > features.importance["x"]
    assert (result.harm, result.summary.top_feature[0], result.problems.feature[0]) == ("harmful", "x", "x")


def test_the_loss_from_dropping_a_drifted_feature_is_reported():
    table = "id, x + {} as x, z, plan, 3 * (x + {}) + y as sales"
    train, test = make_sides(table.format(0, 0), table.format(1, 1))
    loss = get_finding("joint_drift", train, test, key="id", target="sales").values["ablation_loss"]
    # The target's noise has a standard deviation of 1, and without `x` one of the root of 10.
    assert loss["full_value"] == pytest.approx(0.8, abs=0.15)
    assert loss["ablated_value"] == pytest.approx(0.8 * 10**0.5, abs=0.3)
