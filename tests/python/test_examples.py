"""The examples in the README and in docs/comparisons.md, run as they stand."""

import re

import pytest
import yaml
from dbt_project import REPOSITORY_ROOT
from pairs import make_rows

CUSTOMERS = "select id as customer_id, x, plan, u < 0.2 as churned {} from 'data/{}.csv'"


def get_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "split_column"),
    [("README.md", ""), ("docs/comparisons.md", ", if(z < 0, 'train', 'test') as split")],
)
def test_the_examples_of_a_page_build(project, page, split_column):
    for seed, side in enumerate(["train", "test"]):
        project.write(f"data/{side}.csv", make_rows(4000, seed, start=4000 * seed).to_csv(index=False))
    project.write("models/customers.sql", CUSTOMERS.format(split_column, "train"))
    project.write("models/churn_november.sql", CUSTOMERS.format("", "train"))
    project.write("models/churn_december.sql", CUSTOMERS.format("", "test"))
    (model,) = get_code_blocks(page, "sql")
    project.write("models/customer_splits.sql", model)
    (settings,) = (block for block in map(yaml.safe_load, get_code_blocks(page, "yaml")) if "vars" in block)
    project.configure(**settings)
    project.configure(models={"shop": {"+materialized": "table"}})
    project.run_dbt("build", "--warn-error")
    verdicts = project.query("select verdict from holdout_summary").verdict.tolist()
    assert verdicts == ["same"] * len(settings["vars"]["holdout_comparisons"])
    assert project.query("select count(*) as n from customer_splits").n[0] == 4000
