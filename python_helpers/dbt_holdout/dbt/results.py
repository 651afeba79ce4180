"""The model `holdout_results`: every comparison's scores and records in one table, so that all come from one run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from dbt_holdout.core.tables import Summary, Tables
from dbt_holdout.core.workers import Workers
from dbt_holdout.dbt.cancellation import Cancellation
from dbt_holdout.dbt.inputs import BuildInputs
from dbt_holdout.dbt.session import create_engine, create_staging_directory, log_message
from dbt_holdout.output.records import Record, Run, make_records, parse_row
from dbt_holdout.sources.engine import Engine

# It imports scikit-learn, which must wait until the workers have started to import it too.
lazy from dbt_holdout.dbt.batch import ComparisonRunner

RECORD_SCHEMA = pa.schema(dict.fromkeys(["run_id", "comparison", "record", "payload"], pa.string()))
MIN_PARALLEL_COMPARISONS = 4
"""Worker processes take over a second to start, which is more than they save on fewer comparisons."""


def build_results(inputs_frame: Any, session: Any, cancellation: Cancellation) -> Any:
    """Run every declared comparison, and log its verdict.

    Parameters
    ----------
    inputs_frame
        What `dbt.ref` returned for `holdout_inputs`.
    session
        The model's session.
    cancellation
        Stops the comparisons on Ctrl-C.

    Returns
    -------
    frame
        The rows of `holdout_results`.
    """
    engine = create_engine(session)
    input_rows = engine.collect(inputs_frame).to_pylist()
    if not input_rows:
        # Under `dbt build --empty`, the table gets its columns and no rows.
        return engine.create_frame(_build_empty_query(engine.store))

    inputs = BuildInputs.from_rows(input_rows)
    run = Run.start()
    engine.prepare(inputs.key_templates, partial(create_staging_directory, inputs.staging_root))
    runner = _create_runner(engine, inputs)
    cancellation.add_callback(runner.cancel)

    records: list[Record] = []
    score_queries = {}
    for comparison, output in zip(inputs.comparisons, runner.run_all(inputs.comparisons), strict=True):
        name = comparison.settings.name
        summary = replace(output.tables.summary[0], in_history=not inputs.is_sampled)
        _log_summary(name, summary)
        records += make_records(name, replace(output.tables, summary=[summary]), run)
        if output.scores_query:
            score_queries[name] = output.scores_query

    record_table = pa.Table.from_pylist([vars(record) for record in records], RECORD_SCHEMA)
    records_relation = engine.stage(record_table)
    return engine.create_frame(_build_results_query(engine.store, records_relation, score_queries))


def _create_runner(engine: Engine, inputs: BuildInputs) -> ComparisonRunner:
    """Create the runner, with worker processes if there are enough comparisons to benefit."""
    uses_processes = engine.is_concurrent and len(inputs.comparisons) >= MIN_PARALLEL_COMPARISONS
    workers = Workers(engine.cores, processes=uses_processes)
    workers.warm_up("dbt_holdout.pipeline.measurement")
    return ComparisonRunner(engine, workers, _fetch_cached_tables(engine, inputs))


def _fetch_cached_tables(engine: Engine, inputs: BuildInputs) -> dict[str, Tables]:
    """Fetch the periods that the previous build stored, by comparison name."""
    has_periods = any(comparison.settings.time for comparison in inputs.comparisons)
    if not (inputs.previous_results and has_periods):
        return {}
    query = (
        f"select comparison, record, payload from {inputs.previous_results} "
        "where record in ('periods', 'period_features')"
    )
    cached_tables: dict[str, Tables] = defaultdict(lambda: Tables(summary=[]))
    for record in engine.fetch(query).to_pylist():
        table_name = record["record"]
        row = parse_row(table_name, record["payload"])
        if row is not None:
            tables = cached_tables[record["comparison"]]
            getattr(tables, table_name).append(row)
    return cached_tables


def _log_summary(name: str, summary: Summary) -> None:
    """Log a comparison's verdict and message, and its action if that asks for anything."""
    period_text = f" The period starts on {summary.period}." if summary.period else ""
    log_message(f"{name}: {summary.verdict}. {summary.message}{period_text}")
    if summary.requires_action:
        log_message(f"{name}: next: {summary.action}")


def _build_empty_query(store: Engine) -> str:
    """Build a query that has the columns of `holdout_results` and no rows."""
    null_columns = ", ".join(f"cast(null as {store.text_type}) as {name}" for name in RECORD_SCHEMA.names)
    query = _build_results_query(store, f"(select {null_columns})", score_queries={})
    return f"{query} limit 0"


def _build_results_query(store: Engine, records_relation: str, score_queries: Mapping[str, str]) -> str:
    """Build the union of the records and of each comparison's scores. A row is null in the other kind's columns."""
    selects = [
        f"""select run_id, comparison, record, payload, cast(null as smallint) as place,
            cast(null as boolean) as is_test, cast(null as {store.text_type}) as row_key, cast(null as int) as fold,
            cast(null as double) as test_likeness, cast(null as double) as weight,
            cast(null as boolean) as is_validation, cast(null as boolean) as is_leaked
        from {records_relation} as records"""
    ]
    for index, (name, query) in enumerate(score_queries.items()):
        # Scores omit `run_id`: storing it in every row would take as long as storing the scores.
        name_literal = store.quote_literal(name)
        selects.append(
            f"select null, {name_literal}, null, null, cast({index} as smallint), * from ({query}) as scores"
        )
    return " union all ".join(selects)
