"""The model `holdout_report`, which renders the stored results as an HTML page."""

import json
from typing import Any

from dbt_holdout.dbt.session import create_engine, log_message
from dbt_holdout.output.records import Record, make_data_frames
from dbt_holdout.report.chart_data import HISTORY_COLUMNS
from dbt_holdout.report.page import render_page, save_page

PATH_RECORD = "path"
"""The record of `holdout_report_data` that holds the report's path, and not a result."""


def build_report(report_data: Any, history: Any, session: Any) -> Any:
    """Write the report's file.

    Parameters
    ----------
    report_data, history
        What `dbt.ref` returned for `holdout_report_data` and `holdout_history`.
    session
        The model's session.

    Returns
    -------
    frame
        One row with the file's `path` and the `run_id` that it shows, or no row if there are no results.
    """
    engine = create_engine(session)
    records = [Record(**row) for row in engine.collect(report_data).to_pylist()]
    tables = make_data_frames(record for record in records if record.record != PATH_RECORD)
    if tables["summary"].empty:
        # After `dbt build --empty`, keep the previous run's report.
        return engine.create_frame("select '' as path, '' as run_id limit 0")

    history_rows = engine.collect(history.select(*HISTORY_COLUMNS)).to_pandas()
    page = render_page(tables, history_rows)
    [requested_path] = [json.loads(record.payload) for record in records if record.record == PATH_RECORD]
    try:
        path = save_page(page, requested_path)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"{error} Set the var holdout_report to another file, or to false for no report.") from None
    log_message(f"report written to {path}")

    path_literal = engine.store.quote_literal(str(path))
    run_id_literal = engine.store.quote_literal(tables["summary"]["run_id"][0])
    return engine.create_frame(f"select {path_literal} as path, {run_id_literal} as run_id")
