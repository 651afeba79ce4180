"""The prose for conditions on columns."""

import pytest
from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.finding import convert_to_json_values
from dbt_holdout.output.messages.conditions import describe_conditions

NUMBER = ColumnKind.NUMBER
TEXT = ColumnKind.TEXT


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (Condition("x", NUMBER, includes_null=True, includes_values=False), "`x` is null"),
        (Condition("x", NUMBER), "`x` is not null"),
        (Condition("x", NUMBER, lower=0, upper=0), "`x` is 0"),
        (Condition("x", NUMBER, lower=1234.5), "`x` is at least 1234.5"),
        (Condition("x", NUMBER, upper=0, includes_null=True), "`x` is null or at most 0"),
        (Condition("x", NUMBER, upper=3, excludes_upper=True), "`x` is below 3"),
        (Condition("x", NUMBER, lower=-1, upper=3), "`x` is between -1 and 3"),
        (Condition("x", NUMBER, lower=0.699999988079071, is_single_precision=True), "`x` is at least 0.7"),
        (Condition("x", ColumnKind.BOOLEAN, lower=1, upper=1), "`x` is true"),
        (Condition("x", ColumnKind.TIMESTAMP, lower=86_400), "`x` is at least 1970-01-02"),
        (Condition("x", TEXT, levels=("",)), "`x` is ''"),
        (Condition("x", TEXT, levels=("a", "b")), "`x` is in ('a', 'b')"),
        (Condition("x", TEXT, levels=("a",), excludes_levels=True, includes_null=True), "`x` is not 'a'"),
    ],
)
def test_a_condition_and_its_json_form_have_the_same_description(condition, expected):
    values = convert_to_json_values({"conditions": [condition, condition]})
    assert describe_conditions([condition]) == expected
    assert describe_conditions(values["conditions"]) == f"{expected} and {expected}"
