def model(dbt, session):
    """Write the HTML report."""
    from dbt_holdout.dbt.report import build_report

    # Not holdout_summary: a failing drift test skips its downstream models, and the report is most needed then.
    report_data = dbt.ref("holdout", "holdout_report_data")
    history = dbt.ref("holdout", "holdout_history")
    return build_report(report_data, history, session)
