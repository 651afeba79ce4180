"""Splits on which the generic tests must pass or fail, in SQL that every engine runs."""

from pathlib import Path

DIGITS_SQL = "(" + " union all ".join(f"select {digit} as n" for digit in range(10)) + ")"
NUMBERS_MODEL = f"""
{{{{ config(materialized='table') }}}}
select a.n + 10 * b.n + 100 * c.n + 1000 * d.n as n
from {DIGITS_SQL} as a cross join {DIGITS_SQL} as b cross join {DIGITS_SQL} as c cross join {DIGITS_SQL} as d
"""

# 2,000 customers with five orders each.
ORDERS_MODEL = """
{{ config(materialized='table') }}
with orders as (
    select n, mod(n, 2000) as id, {{ holdout.split('mod(n, 2000)', validation=0.1) }} as split from {{ ref('numbers') }}
)
select
    *,
    case when n <> 7 then id end as nullable_id,
    case when n = 42 then 'test' else split end as leaky,
    case when id <> 7 then split end as nullable_split,
    case when id = 7 then 'Test' else split end as misspelt,
    case when n < 1000 then 'unused' else split end as with_unused,
    mod(id, 3) = 0 as churned,
    mod(id, 3) = 0 or (split = 'test' and mod(id, 2) = 0) as skewed,
    case when split <> 'test' or mod(id, 5) > 0 then 'eu' end as region,
    case when mod(n, 7) < (case when split = 'test' then 2 else 3 end) then 'yes' else 'no' end as returned,
    split = 'train' and id < 9 as rare,
    case when id <> 7 then mod(id, 2) end as one_null_label
from orders
"""

SHARE_ARGUMENTS = {"key": "id", "validation": 0.1}
# Each case has the name of a generic test and its arguments.
PASSING_CASES = {
    "leakage_none": ("no_leakage", {"key": "id"}),
    "leakage_composite": ("no_leakage", {"key": ["id", "n"], "split_column": "leaky"}),
    "leakage_unused": ("no_leakage", {"key": "id", "split_column": "with_unused"}),
    "shares_correct": ("split_shares", SHARE_ARGUMENTS),
    "balance_even": ("split_balance", {"key": "id", "column_name": "churned"}),
    "balance_tolerated": ("split_balance", {"key": "id", "column_name": "skewed", "tolerance": 0.4}),
    "balance_one_null_label": ("split_balance", {"key": "id", "column_name": "one_null_label", "min_keys": 50}),
    "balance_rare_of_many": ("split_balance", {"key": "id", "column_name": "least(id, 2)"}),
    "balance_rare_allowed": ("split_balance", {"key": "id", "column_name": "rare", "min_keys": 0}),
}
FAILING_CASES = {
    "leakage_one_row": ("no_leakage", {"key": "id", "split_column": "leaky"}),
    "leakage_null_key": ("no_leakage", {"key": ["id", "nullable_id"]}),
    "shares_wrong": ("split_shares", SHARE_ARGUMENTS | {"test": 0.3}),
    "shares_null": ("split_shares", SHARE_ARGUMENTS | {"split_column": "nullable_split"}),
    "shares_null_key": ("split_shares", SHARE_ARGUMENTS | {"key": "nullable_id"}),
    "shares_unknown": ("split_shares", SHARE_ARGUMENTS | {"split_column": "misspelt"}),
    "shares_unexpected_validation": ("split_shares", {"key": "id"}),
    "shares_missing": ("split_shares", SHARE_ARGUMENTS | {"split_column": "replace(split, 'validation', 'train')"}),
    "balance_skewed": ("split_balance", {"key": "id", "column_name": "skewed"}),
    "balance_null": ("split_balance", {"key": "id", "column_name": "region"}),
    "balance_within_keys": ("split_balance", {"key": "id", "column_name": "returned"}),
    "balance_no_positive": ("split_balance", {"key": "id", "column_name": "rare", "tolerance": 1}),
    "balance_too_few": ("split_balance", {"key": "id", "column_name": "mod(id, 3)", "min_keys": 100}),
    "balance_continuous": ("split_balance", {"key": "id", "column_name": "n"}),
}
EXPECTED_STATUSES = dict.fromkeys(PASSING_CASES, "pass") | dict.fromkeys(FAILING_CASES, "fail")


def declare_test(name, generic_test, arguments, **config):
    """Return the YAML entry for a data test called `name` that applies `holdout.<generic_test>`."""
    return {f"holdout.{generic_test}": {"name": name, "arguments": arguments, "config": config}}


def write_cases(project):
    """Write the model `orders`, with a data test for each passing and failing case."""
    project.write("models/numbers.sql", NUMBERS_MODEL)
    project.write("models/orders.sql", ORDERS_MODEL)
    cases = PASSING_CASES | FAILING_CASES
    project.write_data_tests("orders", [declare_test(name, *case) for name, case in cases.items()])


def write_ledger(project, name, query, arguments="'id'", ledger_config=None):
    """Write the model `name`, its ledger `<name>_ledger`, and their test `<name>_stays`.

    `arguments` follow the relation in the call of holdout.ledger, and `ledger_config` holds the arguments of config().
    """
    project.write(f"models/{name}.sql", query)
    ledger_model = f"{{{{ holdout.ledger(ref('{name}'), {arguments}) }}}}"
    if ledger_config:
        ledger_model += f"{{{{ config({ledger_config}) }}}}"
    project.write(f"models/{name}_ledger.sql", ledger_model)
    data_test = declare_test(f"{name}_stays", "no_key_moved", {"ledger": f"ref('{name}_ledger')"})
    project.write_data_tests(name, [data_test])


def load_ledger_fixture(project, table):
    """Create `table` with keys 0 to 19, as release 0.1.0 recorded them. Every later release must read it unchanged."""
    fixture_path = Path(__file__).parent / "fixtures" / "ledger_format_1.csv"
    types = "{'format_version': 'integer', 'edition': 'integer'}"
    project.query(f"create table {table} as from read_csv(?, all_varchar = true, types = {types})", str(fixture_path))
