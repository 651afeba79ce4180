"""`compare()` as a notebook calls it."""

import inspect
import logging
import re
import subprocess
import sys

import dbt_holdout
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dbt_holdout import ComparisonError, compare, fit_reference
from dbt_holdout.core import progress
from dbt_holdout.core.settings import Settings
from dbt_project import REPOSITORY_ROOT
from pairs import assert_same_tables, compare_queries, get_codes, get_features, make_rows
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

SECRET = "Patient Ada Example has a rare illness and lives at 5 Elm Row"


def make_pair():
    return make_rows(1000, 0), make_rows(600, 1, 1000).eval("x = x + 1")


@pytest.mark.parametrize("key", ["id", None])
def test_every_kind_of_input_gives_the_same_tables(key, tmp_path):
    def save_parquet(table):
        path = tmp_path / f"{len(table)}.parquet"
        table.to_parquet(path)
        return path

    expected = compare(*make_pair(), key=key)
    for convert in (pl.from_pandas, pa.table, save_parquet, lambda table: table.astype({"plan": "category"})):
        assert_same_tables(compare(*map(convert, make_pair()), key=key), expected)


def test_scores_align_with_keyless_rows_through_copies_a_filter_and_any_index():
    train, test = (side.drop(columns="id") for side in make_pair())
    train = pd.concat([train, train[:100]]).sample(frac=1, random_state=0)
    scores = compare(train, test, train_where="u < 0.9").scores.query("side == 'train'")
    assert scores.row.tolist() == np.flatnonzero(train.u < 0.9).tolist()
    assert np.corrcoef(train.x.iloc[scores.row], scores.test_likeness)[0, 1] > 0.9


def test_a_named_index_is_a_column_and_mixed_types_are_read():
    train, test = (side.set_index("id").astype({"y": object}) for side in make_pair())
    test.loc[test.index % 3 == 0, "y"] = "unknown"
    result = compare(train, test.eval("x = x - 1"), key="id")
    assert result.verdict == "drifted"
    assert ("unparsed_text_change", "y") in get_codes(result, "fail")


def test_another_estimator_keeps_the_folds_and_the_explanations():
    default = compare(*make_pair(), key="id")
    custom = compare(*make_pair(), key="id", estimator=LogisticRegression())
    assert custom.scores.fold.equals(default.scores.fold)
    assert not custom.scores.test_likeness.equals(default.scores.test_likeness)
    assert custom.auc == pytest.approx(default.auc, abs=0.02)
    assert get_features(custom).importance.idxmax() == "x"


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((np.zeros((3, 2)), make_rows(3, 0)), {}, "train must be a pandas, Polars or Arrow table"),
        ((make_rows(3, 0),), {}, "needs train and test"),
        ((make_rows(3, 0).assign(X=1), make_rows(3, 0)), {}, "two columns named `x`"),
        (("absent.csv", make_rows(3, 0)), {}, "does not exist"),
        (make_pair(), {"exlude": "x"}, r"Did you mean exclude\?"),
        (make_pair(), {"max_auc": 55}, "write 0.55"),
        (make_pair(), {"prediction": "x"}, "prediction needs target"),
        (make_pair(), {"estimator": LogisticRegression}, "estimator must be"),
        (make_pair(), {"estimator": LinearRegression()}, "estimator must be"),
        (make_pair(), {"n_jobs": 0}, "n_jobs must be"),
        (make_pair(), {"time": "x"}, "time must name a date"),
    ],
)
def test_bad_input_names_the_cause(arguments, settings, message):
    with pytest.raises(ComparisonError, match=message):
        compare(*arguments, **settings)


def test_text_that_few_rows_hold_is_in_no_table_and_not_on_the_page(tmp_path):
    def build_select_list(prefix):
        return f"id, x, if(id % 1000 < 3, '{SECRET}', '{prefix} ' || md5(x::varchar) || ' says so') as note"

    result = compare_queries(build_select_list("Agent"), build_select_list("Patient"))
    assert result.verdict == "drifted"
    tables = [table.to_csv() for table in result._tables.values()]
    page = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search("Ada Example|Elm Row|[0-9a-f]{32} says", " ".join([*tables, page]))


@pytest.mark.parametrize("where", ["note::int > 0", "error(note) is null", "strptime(note, '%Y') is null"])
def test_an_engine_error_quotes_no_row(where):
    with pytest.raises(ComparisonError, match="The comparison stopped") as raised:
        compare(make_rows(9, 0).assign(note=SECRET), make_rows(9, 1).assign(note=SECRET), train_where=where)
    assert "Ada" not in str(raised.value)


def test_it_runs_in_a_jupyter_kernel_that_has_no_widgets():
    """DuckDB then refuses any setting of its progress bar."""
    kernel = """
import sys, types
shell = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules.update(IPython=types.SimpleNamespace(get_ipython=lambda: shell), ipywidgets=None)
import pathlib, dbt_holdout.sources.frames
dbt_holdout.sources.frames.FrameEngine(pathlib.Path())
"""
    subprocess.run([sys.executable, "-c", kernel], cwd=REPOSITORY_ROOT / "python_helpers", check=True)


def test_the_documented_examples_run_without_dbt(tmp_path):
    blocks = [
        block
        for page in ("README.md", "docs/python.md")
        for block in re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    ]
    for name, side in zip(("train", "test"), make_pair(), strict=True):
        side.rename(columns={"id": "customer_id"}).eval("churned = y > z").to_csv(tmp_path / f"{name}.csv", index=False)
    prelude = f"import sys; sys.modules['dbt'] = None; sys.path.insert(0, {str(REPOSITORY_ROOT / 'python_helpers')!r})"
    script = "\n".join([prelude, *blocks, "assert '<iframe' in result._repr_html_()"])
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(blocks) > 2
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("function", [compare, fit_reference])
def test_help_shows_every_setting(function):
    parameters = inspect.signature(function).parameters
    assert {*Settings.model_fields, "estimator", "n_jobs", "verbose"} <= parameters.keys()
    assert parameters["max_auc"].default == 0.55
    for name, field in Settings.model_fields.items():
        assert f"{name} {field.description}" in " ".join(function.__doc__.split())


def test_the_result_does_not_depend_on_n_jobs():
    assert_same_tables(compare(*make_pair(), key="id", n_jobs=1), compare(*make_pair(), key="id", n_jobs=-1))


@pytest.mark.parametrize("verbose", [True, False])
def test_progress_is_always_logged_and_is_shown_only_if_verbose(verbose, monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e-6)
    with caplog.at_level(logging.INFO, "dbt_holdout"):
        compare(*make_pair(), key="id", verbose=verbose)
    assert "scoring every row" in caplog.messages
    assert ("holdout: " in capsys.readouterr().err) == verbose


def test_importing_the_package_loads_no_library():
    script = "import sys, dbt_holdout; dbt_holdout.plugins; print(*sorted(sys.modules))"
    modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=REPOSITORY_ROOT / "python_helpers", text=True
    ).split()
    assert "dbt_holdout" in modules
    assert not {"numpy", "pandas", "duckdb", "pyarrow", "pydantic"} & set(modules)


def test_a_categorical_target_of_many_integers_is_classified():
    train, test = (side.assign(grade=(side.u * 12).astype(int)) for side in make_pair())
    assert "mae" in set(compare(train, test, key="id", target="grade").impact.metric)
    train, test = (side.astype({"grade": "category"}) for side in (train, test))
    assert set(compare(train, test, key="id", target="grade").impact.metric) == {"accuracy", "log_loss", "f1"}


def test_sql_keywords_in_a_filter_exclude_no_feature():
    table = pd.concat(make_pair()).rename(columns={"x": "month"})
    table["day"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(table.id // 20, "D")
    cutoff = "date '2023-03-20' - interval 1 month"
    result = compare(table, key="id", train_where=f"day < {cutoff}", test_where=f"day >= {cutoff}")
    assert (result.verdict, result.summary.top_feature[0]) == ("drifted", "month")
    assert get_features(result).status["day"] == "excluded"


@pytest.mark.parametrize("predicts_class", [True, False], ids=["classes", "probabilities"])
def test_a_text_class_among_numbered_classes_counts_as_an_error(predicts_class):
    train, test = (
        side.assign(label=(side.y + side.z / 2 > 0).astype(int), score=expit(3 * side.y)) for side in make_pair()
    )
    if predicts_class:
        train, test = (side.assign(score=side.score.round().astype(int)) for side in (train, test))
    test["label"] = test.label.astype(str).mask(test.u < 0.3, "paused")
    result = compare(train, test, key="id", target="label", prediction="score", metric="accuracy")
    impact = result.impact.set_index("metric").loc["accuracy"]
    expected_accuracy = (test.label == test.score.round().astype(int).astype(str)).mean()
    assert (impact.model, impact.labelled_rows, result.harm) == ("prediction", len(test), "harmful")
    assert impact.actual_value == pytest.approx(expected_accuracy)


def test_half_precision_against_double_precision_is_a_changed_type_and_no_drift():
    result = compare(make_rows(3000, 0), make_rows(3000, 1, 3000).astype({"x": "float16"}), key="id")
    assert (result.verdict, get_codes(result)) == ("same", [("type_change", "x")])


def test_a_missing_column_in_a_file_with_a_doubtful_header_names_the_option_and_no_value(tmp_path):
    paths = [tmp_path / "train.csv", tmp_path / "test.csv"]
    for seed, path in enumerate(paths):
        path.write_text("".join(f"Ada Example{seed}{index},{index} Elm Row\n" for index in range(50)))
    with pytest.raises(ComparisonError, match="header: true") as raised:
        compare(*paths, key="name")
    assert "Elm" not in str(raised.value)


@pytest.mark.parametrize("name", dbt_holdout.__all__)
def test_the_api_reference_gives_each_public_name_and_its_parameters(name):
    page = (REPOSITORY_ROOT / "docs/api.md").read_text(encoding="utf-8")
    [parameter_list] = re.findall(rf"^### `{name}(?:\((.*)\))?`", page, re.MULTILINE)
    member = getattr(dbt_holdout, name)
    if inspect.isfunction(member):
        parameters = [
            key
            for key in inspect.signature(member).parameters
            if key not in Settings.model_fields or name not in ("compare", "fit_reference")
        ]
        assert re.findall(r"(?:^|, )(\w+)", parameter_list) == parameters
