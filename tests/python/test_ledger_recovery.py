"""Tests that a ledger loses no row when its build is killed or the disk is full."""

import resource
import time

import pandas as pd
import pytest
from guard_cases import load_ledger_fixture, write_ledger

KEY_COUNT = 130_000
MAX_FILE_BYTES = 2_500_000
POLL_SECONDS = 0.02
# The new keys are digests, so that compression cannot fit them within MAX_FILE_BYTES.
CUSTOMERS_MODEL = f"""
select id, {{{{ holdout.split('id') }}}} as split
from (select if(range < 20, range::varchar, md5(range::varchar)) as id from range({KEY_COUNT}))
"""
LEDGER_CONFIGS = {"appended": None, "replaced": "materialized='table'"}


def kill_before_commit(project):
    """Run the models, and kill dbt once each ledger has written its rows but has not committed them."""
    marker_hook = "copy (select 1) to '{{ this.name }}.written'"
    blocking_hook = "select max(hash(range)) from range(10000000000000)"
    configs = {f"{name}_ledger": {"+post-hook": [marker_hook, blocking_hook]} for name in LEDGER_CONFIGS}
    project.configure(models={"shop": configs})
    process = project.start("run")
    while process.is_alive() and len(list(project.path.glob("*.written"))) < len(LEDGER_CONFIGS):
        time.sleep(POLL_SECONDS)
    assert process.is_alive()
    process.kill()
    process.join()
    project.configure(models={})


def run_with_full_disk(project):
    """Run each ledger under a file size limit, and assert that it fails on that limit."""
    for name in LEDGER_CONFIGS:
        process = project.start("run", "--select", f"{name}_ledger")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
        process.join()
        assert process.exitcode != 0
        output = (project.path / "output.log").read_text()
        assert "File too large" in output
        assert "warehouse.duckdb" in output


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process's file sizes")
def test_ledger_survives_a_kill_and_a_full_disk_and_the_next_build_completes_it(project):
    for name, config in LEDGER_CONFIGS.items():
        write_ledger(project, name, CUSTOMERS_MODEL, ledger_config=config)
        load_ledger_fixture(project, f"{name}_ledger")
    before = project.query("from appended_ledger order by row_key")

    for inject_fault in (kill_before_commit, run_with_full_disk):
        inject_fault(project)
        for name in LEDGER_CONFIGS:
            pd.testing.assert_frame_equal(project.query(f"from {name}_ledger order by row_key"), before)

    project.run_dbt("build")
    for name in LEDGER_CONFIGS:
        after = project.query(f"from {name}_ledger")
        assert len(after) == KEY_COUNT
        assert after["row_key"].nunique() == KEY_COUNT
        assert len(after.merge(before)) == 20
