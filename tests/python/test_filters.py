"""Only the columns that a filter reads from the compared relation are excluded from the features."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import compare
from dbt_holdout.sources.filters import find_filter_columns, has_subquery

REPOSITORY_ROOT = Path(__file__).parents[2]
DIALECTS = ["duckdb", "postgres", "snowflake", "spark", "trino"]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("day < date '2023-04-01' - interval '1' month", {"day"}),
        ("extract(year from sold) = 2023", {"sold"}),
        ("year (sold) = 2023", {"sold"}),
        ("cast(code as date) < current_date", {"code"}),
        ("case when a is null then true else b like 'end' end", {"a", "b"}),
        ("month = 3 -- not year", {"month"}),
        ("date > '2023-01-01' or Value < 0", {"date", "value"}),
        ("t.Amount > 0", {"amount"}),
        ("t > 0", {"t"}),
        ("device.os = 'ios' and t.home.town = 'Lyon'", {"device", "home"}),
        ("id in (select customer from orders where amount > 5)", {"id"}),
        ("exists (select 1 from orders as o where o.customer = t.id)", {"id"}),
        ("id in (select t.customer from orders as t)", {"id"}),
        ("id in (with big as (select amount from orders) select amount from big)", {"id"}),
        ("(select amount + 1) > 5", {"amount"}),
    ],
)
def test_only_the_relations_columns_are_found_in_every_dialect(where, expected, dialect):
    assert find_filter_columns(where, None, dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "where", "expected"),
    [
        ("duckdb", "day < date '2023-04-01' - interval 1 month", {"day"}),
        ("duckdb", "day < date '2023-04-01' - interval (lag) month", {"day", "lag"}),
        ("duckdb", '"The ""Stage""" = 1', {'the "stage"'}),
        ("duckdb", "len(list_filter(prices, lambda price: price > low)) > 0", {"prices", "low"}),
        ("duckdb", "len(list_filter(items, item -> item.price > 1)) > 0", {"items"}),
        ("duckdb", "len([price for price in prices if price > low]) > 0", {"prices", "low"}),
        ("duckdb", "exists (select 1 from unnest(tags) as u (tag) where tag = 'new')", {"tags"}),
        ("duckdb", "town.lower() = 'lyon'", {"town"}),
        ("duckdb", "device.os.lower() = 'ios'", {"device"}),
        ("duckdb", "device['os'] = 'ios'", {"device"}),
        ("duckdb", "lower(payload ->> 'os') = 'ios'", {"payload"}),
        ("duckdb", "json_type(payload -> 'os') = 'VARCHAR'", {"payload"}),
        ("duckdb", "struct_pack(amount := price) = limits", {"price", "limits"}),
        ("duckdb", "sold at time zone 'UTC' < localtimestamp", {"sold"}),
        ("postgres", "sold::date < now() - make_interval(days => lag)", {"sold", "lag"}),
        ("postgres", "(device).os = 'ios'", {"device"}),
        ("postgres", "jsonb_typeof(payload -> 'os') = 'string'", {"payload"}),
        ("snowflake", "sold < dateadd(month, -1, current_date)", {"sold"}),
        ("snowflake", "datediff(day, made, sold) > 3", {"made", "sold"}),
        ("snowflake", "date_trunc(month, sold) = last_day(made, year)", {"made", "sold"}),
        ("snowflake", "date_part(year, sold) = 2023", {"sold"}),
        ("snowflake", "payload:device.os::string = 'ios'", {"payload"}),
        ("spark", '`the stage` = "month"', {"the stage"}),
        ("spark", "timestampadd(month, 1, sold) < made", {"sold", "made"}),
        ("spark", "timestampdiff(day, made, sold) > 3", {"sold", "made"}),
        ("spark", "datediff(day, sold) > 3", {"day", "sold"}),
        ("spark", "exists(prices, price -> price > 1)", {"prices"}),
        ("trino", "any_match(prices, price -> price > low)", {"prices", "low"}),
    ],
)
def test_dialect_specific_syntax_is_parsed(dialect, where, expected):
    assert find_filter_columns(None, where, dialect) == expected


@pytest.mark.parametrize(
    ("train_where", "test_where", "expected"),
    [
        ("y > -9 and stage between 0 and 1", 'stage > 1 AND "Y" > -9 -- shared', {"stage"}),
        ("(a = 1 and (b = 2)) and c = 3", "c = 4 and b = 2 and a = 1", {"c"}),
        ("town = 'Lyon'", "town = 'lyon'", {"town"}),
        ("a = 1 and b = 2 or c = 3", "a = 1", {"a", "b", "c"}),
        ("a = 1", "a = 1", set()),
    ],
)
def test_a_conjunct_of_both_filters_is_ignored(train_where, test_where, expected):
    assert find_filter_columns(train_where, test_where, "duckdb") == expected


@pytest.mark.parametrize("where", ["amount > 0 and month = = 3", "amount > 0 and month = 'open", "(" * 5_000])
def test_an_unparsable_filter_excludes_no_column(where):
    assert find_filter_columns(where, "amount > 0", "duckdb") == set()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (None, False),
        ("note = 'select 1' and extract(year from sold) = 2023", False),
        ("id in (select id from ids)", True),
        ("id in (from ids)", True),
        ("a = 1 and exists (select 1)", True),
        ("a = = 1", True),
    ],
)
def test_subqueries_are_detected(where, expected):
    assert has_subquery(where, "duckdb") is expected


def test_sqlglot_is_not_imported_without_a_filter():
    script = """
import sys
from dbt_holdout.sources.filters import find_filter_columns, has_subquery
find_filter_columns(None, None, "duckdb")
has_subquery(None, "duckdb")
assert "sqlglot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY_ROOT / "python_helpers", check=True)


def test_a_feature_named_like_a_date_part_is_compared():
    random = np.random.default_rng(0)
    days = pd.date_range("2023-01-01", "2023-04-30").repeat(5)
    month = np.where(days < "2023-03-01", 3, 9) + random.normal(size=len(days))
    rows = pd.DataFrame({"day": days, "month": month, "usage": random.normal(size=len(days))})
    cutoff = "date '2023-04-01' - interval 1 month"
    result = compare(rows, train_where=f"day < {cutoff}", test_where=f"day >= {cutoff}", folds=2)
    statuses = result.features.set_index("feature").status
    assert result.verdict == "drifted"
    assert statuses.to_dict() == {"day": "excluded", "month": "used", "usage": "used"}
