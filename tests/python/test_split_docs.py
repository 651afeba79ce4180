"""Tests of the examples and figures in docs/splits.md."""

import hashlib
import re

import dbt_holdout
import pandas as pd
from dbt_project import REPOSITORY_ROOT

PAGE = (REPOSITORY_ROOT / "docs/splits.md").read_text(encoding="utf-8")


def find_code_blocks(language):
    """Return the page's fenced code blocks in `language`."""
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_examples_run_and_agree_across_languages(project):
    project.write("models/customers.sql", "select 'a' as shop_id, range as customer_id from range(42, 44)")
    for index, sql in enumerate(find_code_blocks("sql")):
        project.write(f"models/example_{index}.sql", sql)
    project.run_dbt("run", "--warn-error")
    sql_splits = project.query("from example_0 order by customer_id").split

    namespace = {}
    exec("\n".join(find_code_blocks("python")), namespace)
    assert list(sql_splits) == list(namespace["customers"].split[:2])


def test_documented_hashes_are_correct():
    rows = re.findall(r"\| `(\d:.*)` \| (\d+) \|", PAGE)
    documented_hashes = {text: int(digits) for text, digits in rows}
    assert len(documented_hashes) == 6
    for text, documented_hash in documented_hashes.items():
        assert int(hashlib.md5(text.encode()).hexdigest()[:15], 16) == documented_hash
    assert dbt_holdout.fold(pd.Series([42]), 2**60)[0] == documented_hashes["4:fold0:42"]
