"""Builds train and test pairs from a line or two of SQL, and compares them in this process."""

import dbt_holdout
import duckdb
import numpy as np
import pandas as pd

COMPARED_TABLES = ("summary", "problems", "features", "folds", "segments", "ablation")


def make_rows(row_count, seed, start=0):
    """Return a table of independent columns, keyed by `id` from `start`."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": start + np.arange(row_count),
            "x": random.normal(size=row_count),
            "y": random.normal(size=row_count),
            "z": random.normal(size=row_count),
            "u": random.random(row_count),
            "plan": random.choice(["basic", "plus", "pro"], row_count),
        }
    )


def make_sides(train="id, x, y, plan", test=None, sizes=(2000, 1000)):
    """Return both sides. Each is a query on the table `rows`, or only its select list. `test` defaults to `train`."""
    sides = []
    with duckdb.connect() as connection:
        for seed, (query, row_count) in enumerate(zip((train, test or train), sizes, strict=True)):
            connection.register("rows", make_rows(row_count, seed, start=seed * sizes[0]))
            if " from " not in query:
                query = f"select {query} from rows"
            sides.append(connection.sql(query).to_arrow_table())
    return sides


def compare_queries(train="id, x, y, plan", test=None, sizes=(2000, 1000), key="id", **settings):
    """Compare the sides of `make_sides`."""
    return dbt_holdout.compare(*make_sides(train, test, sizes), key=key, **settings)


def get_features(result):
    """Return the result's features, indexed by name."""
    return result.features.set_index("feature").fillna({"finding": ""})


def get_problems(result, kind, severity):
    """Return the result's problems of one kind and severity."""
    return result.problems[(result.problems.kind == kind) & (result.problems.severity == severity)]


def get_codes(result, severity=None):
    """Return `(code, feature)` for each of the result's problems, or for those of one severity, worst first."""
    problems = result.problems if severity is None else result.problems[result.problems.severity == severity]
    return list(zip(problems.code, problems.feature, strict=True))


def assert_same_tables(actual, expected, tables=COMPARED_TABLES):
    """Assert that two results agree exactly, apart from their run and their sources."""
    for name in tables:
        actual_table = getattr(actual, name).filter(regex="^(?!run_|.*_source)")
        expected_table = getattr(expected, name).filter(regex="^(?!run_|.*_source)")
        pd.testing.assert_frame_equal(actual_table, expected_table, check_exact=True, obj=name)
