"""Tests of the examples in docs/guards.md and docs/ledger.md."""

import re

from dbt_project import REPOSITORY_ROOT

ORDERS_MODEL = """
{{ config(materialized='ephemeral') }}
select range % 1000 as customer_id, range % 4 = 0 as churned, date '2024-01-01' + (range % 365)::int as ordered_at
from range(5000)
"""
# A code block whose first line is a comment with the file's path.
EXAMPLE_FILE_PATTERN = re.compile(r"```\w+\n(?:--|#) (models/\S+)\n(.*?)```", re.DOTALL)


def test_examples_build_without_a_warning(project):
    project.write("models/orders.sql", ORDERS_MODEL)
    project.write("models/customers.sql", "select distinct customer_id from {{ ref('orders') }}")
    for page in ("guards", "ledger"):
        text = (REPOSITORY_ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
        for name, content in EXAMPLE_FILE_PATTERN.findall(text):
            project.write(name, content)
    project.configure(models={"shop": {"customers_split": {"+materialized": "ephemeral"}}})
    project.configure(flags={"validate_macro_args": True})
    statuses = project.run_dbt("build", "--warn-error").statuses
    assert list(statuses.values()).count("pass") == 4
    assert statuses["training_rows"] == statuses["orders_by_time"] == "success"
    assert len(project.query("from customer_ledger")) == 1000
