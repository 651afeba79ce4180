"""`compare()`: one comparison from Python, with no dbt."""

from dataclasses import replace
from typing import Any

from dbt_holdout.api.result import Result
from dbt_holdout.api.session import RunOptions, open_session
from dbt_holdout.api.signature import document_settings
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.side import Side
from dbt_holdout.output.result_tables import get_source_labels
from dbt_holdout.pipeline.comparison import run_comparison


@document_settings
def compare(
    train: Any = None,
    test: Any = None,
    *,
    relation: Any = None,
    estimator: Any = None,
    n_jobs: int | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Result:
    """Check whether `test` can be trusted as a test set for `train`, and whether any drift hurts the model.

    Parameters
    ----------
    train, test
        Each a pandas, Polars or Arrow table, or a file's path.
    relation
        One table that holds both sides. Divide it with `split_column`, with `train_where` and `test_where`, or with
        `train_where` and `time`. It may also be passed as the only positional argument.
    estimator
        A scikit-learn classifier to distinguish the sides, in place of the default.
    n_jobs
        The number of cores to use, or -1 for all. The default is all, up to 8. It does not affect the result.
    verbose
        Whether to show progress on standard error once the comparison has run for two seconds.
    **settings

    Returns
    -------
    Result
        The verdict, the action and the result tables.

    Raises
    ------
    ComparisonError
        A `ValueError` that names the cause and the fix.

    Examples
    --------
    >>> result = compare(train, test, key="customer_id", target="churned")  # doctest: +SKIP
    >>> result.verdict  # doctest: +SKIP
    'same'
    """
    parsed_settings = Settings.from_mapping(settings)
    tables = [table for table in (train, test, relation) if table is not None]
    _validate_table_count(len(tables), relation is not None, parsed_settings)
    with open_session(RunOptions(estimator, n_jobs, verbose)) as session:
        train_source = session.engine.register_source(Side.TRAIN.label, tables[0])
        if tables[-1] is tables[0]:
            test_source = replace(train_source, name=Side.TEST.label)
        else:
            test_source = session.engine.register_source(Side.TEST.label, tables[-1])
        comparison = run_comparison(session.engine, parsed_settings, train_source, test_source, session.context)
        return session.build_result(comparison, get_source_labels(train_source, test_source))


def _validate_table_count(table_count: int, has_relation: bool, settings: Settings) -> None:
    """Raise an error unless there are two tables, or one table and settings that divide it."""
    is_divided = settings.split_column or (settings.train_where and (settings.test_where or settings.time))
    has_two_sides = table_count == len(Side) and not has_relation and not settings.split_column
    if not has_two_sides and not (table_count == 1 and is_divided):
        raise ComparisonError(
            "compare needs train and test, or else one table and a way to divide it. Write compare(train, test), "
            "compare(rows, split_column='split'), or compare(rows, train_where=..., test_where=...)."
        )
