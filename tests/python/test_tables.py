"""Tables that have broken other tools."""

import pytest
from dbt_holdout import ComparisonError
from pairs import compare_queries, get_codes, get_features, get_problems, make_sides
from pipeline_runs import get_finding

EVERY_TYPE = """id,
    if(u < 0.2, null, (x * 10)::integer) as nullable, (y * 100)::decimal(12, 2) as amount, x > 0 as flag,
    plan::enum('basic', 'plus', 'pro') as tier, md5(plan)::uuid as tenant, to_seconds((u * 500)::int) as wait,
    time '00:00' + to_minutes((u * 1400)::int) as opened, date '1960-01-01' + (u * 9000)::int as born,
    to_timestamp(1e9 + x * 1e7) as seen, z::float as single, (x * 1e30)::hugeint as huge,
    case when u < 0.05 then 'inf'::double when u < 0.1 then '-inf'::double when u < 0.15 then 'nan'::double else z end
        as extreme,
    if(u < 0.1, 'infinity'::date, date '2020-01-01') as ends,
    if(u < 0.1, 'infinity', '2020-01-01')::timestamp as expires
"""
NESTED = "id, x, [x, y] as list, {a: x} as struct, map {plan: 1} as map, to_json({p: plan}) as json, plan::blob as blob"
ODD_NAMES = ["select", "1st Floor", "Jitter(%)", 'a"b', "größe", "side", "fold", "row_key", "priority", "t", "row"]
ODD_COLUMNS = ", ".join(f"""x + {i} * z as "{name.replace('"', '""')}" """ for i, name in enumerate(ODD_NAMES))
VISITS = "select id as visit, id // 20 as person, hash(id // 20) % 1000 / 7 as height, x from rows"
PAGES = "id, x, 'v' || if(u < {}, hash(x) % 20, 20 + hash(y) % 100000) as page"
DOMINANT_GROUP = "id, if(u < 0.97, -1, id) as shop, x"
BY_SHOP = {"sizes": (30000, 1000), "group": "shop", "max_fit_rows": 1000}
KEYLESS = {"key": None, "max_fit_rows": 600}
RARE = "id, md5((hash(x) % 1500 * {})::varchar) as page"
IDENTIFIERS = (
    "id * 3 as n, 'R-' || id as label, date '2020-01-01' + (id // 20)::int as day, 2020 + id // 1000 as year, x"
)

DRIFTED = {
    "many_levels": ("page", PAGES.format(0.5), PAGES.format(0.25), {"sizes": (8000, 8000)}),
    "rare_levels": ("page", RARE.format(1), RARE.format(2), {"sizes": (6000,) * 2}),
    "more_nulls": ("x", "id, if(u < 0.05, null, x) as x", "id, if(u < 0.3, null, x) as x", {}),
    "new_level": ("plan", "id, x, plan", "id, x, if(u < 0.2, 'team', plan) as plan", {}),
    "one_text_column": ("plan", "id, plan", "id, if(u < 0.3, 'pro', plan) as plan", {}),
    "one_integer_column": ("n", "id, (u * 50)::int as n", "id, (u * 60)::int as n", {}),
    "new_unit": ("grams", "id, (5000 + x * 300)::int as grams, y", "id, (50000 + x * 3000)::int as grams, y", {}),
    "lost_dates": ("day", "id, x, date '2020-01-01' + (u * 300)::int as day", "id, x, date '1970-01-01' as day", {}),
    "lost_labels": ("email", *(f"id, x, if(u < {n}, null, md5(id::varchar)) as email" for n in (0, 0.3)), {}),
    "included": ("id", "id, x", None, {"key": None, "include": "id"}),
    "blank_rows": ("x|y", "x, y", "if(u < 0.08, null, x) as x, if(u < 0.08, null, y) as y", {"key": None}),
    "rare_flag_of_few_rows": ("flag", "plan, u < 0.07 as flag", "plan, false as flag", {"key": None}),
    "dominant_group": ("x", DOMINANT_GROUP, "id, id as shop, x + 1 as x", BY_SHOP),
    "keyless_repeats": ("member", "plan, u < 0.5 as member", "plan, u < 0.8 as member", KEYLESS),
}  # fmt: skip
IDENTICALLY_DISTRIBUTED = {
    "constant": ("id, x, 7 as seven, null::int as nothing", None),
    "integer_and_text": ("id, (x * 9)::int as n, y", "id, (x * 9)::int::varchar as n, y"),
    "single_and_double": ("id, round(x, 1)::float as x, y", "id, round(x, 1) as x, y"),
    "every_type": (EVERY_TYPE, None),
    "nested": (NESTED, None),
    "odd_names": (f"id as ID, {ODD_COLUMNS}", f"id, {ODD_COLUMNS}"),
}


@pytest.mark.parametrize("name", DRIFTED)
def test_drift_is_caught_and_named(name):
    expected_features, train, test, settings = DRIFTED[name]
    result = compare_queries(train, test, **settings)
    assert result.verdict == "drifted", result.message
    assert result.summary.top_feature[0] in expected_features.split("|")
    assert result.summary.top_feature[0] in result.message
    assert len(result.message) <= 240


@pytest.mark.parametrize("name", IDENTICALLY_DISTRIBUTED)
def test_identical_distributions_are_the_same_whatever_their_types(name):
    result = compare_queries(*IDENTICALLY_DISTRIBUTED[name])
    assert result.verdict == "same", result.message
    assert len(result.scores) == 3000
    assert set(result.features.status) <= {"key", "used", "constant"}


def test_a_much_copied_row_is_sampled_in_proportion():
    train = "if(u < 0.33, 0.5, x) as x, if(u < 0.33, 0.5, y) as y"
    result = compare_queries(train, "x, y", sizes=(9000, 9000), key=None, max_fit_rows=500)
    assert result.auc == pytest.approx(0.5 + 0.33 / 2, abs=0.02)


@pytest.mark.parametrize(
    ("train_extra", "test_extra", "status"), [(", z as extra", "", "train_only"), ("", ", z as extra", "test_only")]
)
def test_a_skipped_column_has_a_status_and_a_note(train_extra, test_extra, status):
    columns = f"{IDENTIFIERS}, 7 as seven"
    result = compare_queries(columns + train_extra, columns + test_extra, key=None)
    skipped_statuses = dict.fromkeys(["n", "label", "day", "year"], "identifier") | {"extra": status}
    assert result.verdict == "same"
    assert get_features(result).status.to_dict() == {"x": "used", "seven": "constant"} | skipped_statuses
    assert set(get_problems(result, "schema", "note").feature) == set(skipped_statuses)


@pytest.mark.parametrize(
    ("train", "test", "settings", "code", "feature"),
    [
        ("id, x, y, z", "id, x", {}, "missing_column", "y"),
        ("id, x, y, u < 0.3 as sold", "id, x, y as why", {"target": "sold"}, "missing_column", "y"),
        ("id, 7 as seven, 'a' as letter", None, {}, "constant_features", None),
    ],
)
def test_a_lost_column_or_nothing_to_compare_is_drift(train, test, settings, code, feature):
    result = compare_queries(train, test, **settings)
    assert (result.verdict, get_codes(result)[0]) == ("drifted", (code, feature))


def test_features_limits_the_columns_and_the_fields_that_are_compared():
    table = "id, x + {0} as x, y, z, {{'a': u, 'b': z + {0}}} as s"
    result = compare_queries(table.format(0), table.format(2).replace(" z,", ""), features=["y", "s.a"])
    statuses = get_features(result).status
    assert (result.verdict, set(statuses[statuses == "used"].index)) == ("same", {"y", "s.a"})


def test_a_changed_type_is_a_note():
    assert get_codes(compare_queries(*IDENTICALLY_DISTRIBUTED["integer_and_text"])) == [("type_change", "n")]


def test_both_copies_of_a_drifted_column_show_it():
    result = compare_queries("id, x, x as copy, y", "id, x + 1 as x, x + 1 as copy, y")
    assert get_features(result).solo_auc[["x", "copy"]].min() > 0.72


def test_a_shift_too_small_to_matter_is_the_same_with_a_small_p_value():
    summary = compare_queries("id, x", "id, x + 0.04 as x", sizes=(150000, 150000), max_fit_rows=20000).summary.iloc[0]
    assert (summary.verdict, summary.train_rows, summary.fit_train_rows) == ("same", 150000, 20000)
    assert summary.p_value < 0.01


@pytest.mark.parametrize("sizes", [(2, 1), (100, 50)])
def test_too_few_rows_are_inconclusive(sizes):
    result = compare_queries(sizes=sizes)
    assert result.verdict == "inconclusive"
    values = get_finding("insufficient_data", *make_sides(sizes=sizes), key="id").values
    assert (values["train_count"], values["test_count"]) == sizes


def test_groups_are_counted_and_stay_in_one_fold():
    result = compare_queries(VISITS, key="visit", group="person")
    assert result.verdict == "inconclusive"
    values = get_finding("insufficient_data", *make_sides(VISITS), key="visit", group="person").values
    assert (values["train_count"], values["test_count"]) == (100, 50)
    by_person = result.scores.groupby(result.scores.row_key.astype(int) // 20)
    assert by_person[["fold", "is_validation"]].nunique().max(axis=None) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"test": "select id, x from rows where false"}, "has no rows"),
        ({"train": "x", "test": "y", "key": None}, "share no column"),
        ({"train": "id // 2 as id, x"}, "write group instead of key"),
        ({"train": "if(id = 1999, 1, id) as id, x", "max_fit_rows": 100}, "write group instead of key"),
        ({"train": "nullif(id, 5) as id, x"}, "is NULL in some train rows"),
        ({"train": "x as id, y"}, "a floating-point key must be whole"),
        ({"exclude": ["plam"]}, r"Did you mean plan\?"),
        ({"train": "id, {abc: x} as s", "exclude": "s.abd"}, r"Did you mean s.abc\?"),
        ({"train_where": "nonsense > 0"}, "nonsense"),
        ({"train": "id, id as number"}, "Nothing is left to compare"),
    ],
)
def test_a_comparison_that_cannot_run_names_the_cause(arguments, cause):
    with pytest.raises(ComparisonError, match=cause):
        compare_queries(**arguments)
