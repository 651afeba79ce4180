"""Runs the pipeline directly, for tests of the findings' values and of what is fitted or cached."""

from dataclasses import replace

from dbt_holdout.api.session import RunOptions, open_session
from dbt_holdout.core.settings import Settings
from dbt_holdout.output.result_tables import build_tables
from dbt_holdout.pipeline.comparison import run_comparison


def run_pipeline(train, test=None, *, cached_tables=None, **settings):
    """Return the `ComparisonResult` and its tables. With no `test`, `train` holds both sides."""
    with open_session(RunOptions(n_jobs=1, verbose=False)) as session:
        train_source = session.engine.register_source("train", train)
        test_source = replace(train_source, name="test")
        if test is not None:
            test_source = session.engine.register_source("test", test)
        context = replace(session.context, cached_tables=cached_tables)
        result = run_comparison(session.engine, Settings.from_mapping(settings), train_source, test_source, context)
        return result, build_tables(result, {})


def get_finding(code, train, test=None, **settings):
    """Compare the sides, and return their one finding with `code`."""
    result, _ = run_pipeline(train, test, **settings)
    [finding] = (finding for finding in result.findings if finding.code == code)
    return finding


def record_calls(monkeypatch, module, name):
    """Wrap the function `name` of `module`, and return the list to which each call adds its positional arguments."""
    calls = []
    function = getattr(module, name)

    def record_call(*arguments, **keywords):
        calls.append(arguments)
        return function(*arguments, **keywords)

    monkeypatch.setattr(module, name, record_call)
    return calls
