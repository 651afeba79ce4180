"""A fitted reference gives what `compare()` gives, fits train once, and survives a round trip through a file."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from dbt_holdout import ComparisonError, compare, fit_reference, load_reference
from dbt_holdout.pipeline import reference_file, train_model
from dbt_holdout.pipeline.periods import period_loop
from dbt_project import REPOSITORY_ROOT
from hypothesis import given
from hypothesis import strategies as st
from pairs import COMPARED_TABLES, assert_same_tables, get_codes, make_rows, make_sides
from pipeline_runs import record_calls
from sklearn.linear_model import LogisticRegression

ALL_TABLES = (*COMPARED_TABLES, "impact", "distributions", "periods", "period_features", "scores")
MODEL = {"target": "sales", "prediction": "forecast"}
FORMAT_1 = REPOSITORY_ROOT / "tests/python/fixtures/reference_format_1.holdout"


def make_sales(row_count, seed, first_day="2023-01-01", day_count=120):
    rows = make_rows(row_count, seed, start=10_000 * seed)
    days = pd.Timestamp(first_day) + pd.to_timedelta(np.arange(row_count) % day_count, "D")
    return rows.assign(day=days, forecast=3 * rows.x, sales=3 * rows.x + rows.z).drop(columns="z")


def make_batch(seed):
    rows = make_sales(900, seed, "2023-05-01", day_count=61)
    return rows.assign(y=rows.y + 0.7)


def save_and_load(reference, directory, **options):
    return load_reference(reference.save(directory / "train.holdout"), **options)


def rewrite_manifest(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture(scope="module")
def saved_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "train.holdout"
    return fit_reference(make_rows(300, 0), key="id", max_fit_rows=100).save(path).read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"key": "id", **MODEL},
        {"exclude": "id", "target": "sales", "train_where": "u < 0.9", "test_where": "u < 0.9"},
        {"key": "id", "time": "day", "by": "plan", "folds": 2, **MODEL},
    ],
    ids=["keyed", "keyless_filtered", "monitored"],
)
def test_fitted_and_loaded_references_give_the_tables_of_compare(settings, tmp_path):
    train = make_sales(1500, 0)
    expected = compare(train, make_batch(2), **settings)
    reference = fit_reference(train, **settings)
    reference.compare(make_batch(1))
    assert_same_tables(reference.compare(make_batch(2)), expected, ALL_TABLES)
    assert_same_tables(save_and_load(reference, tmp_path).compare(make_batch(2)), expected, ALL_TABLES)


@pytest.mark.parametrize("key", ["id", None])
def test_a_sampled_reference_scores_every_train_row_and_ignores_later_changes_to_train(key):
    train = make_sales(3000, 0).astype({"day": "datetime64[s]"})
    expected = compare(train, make_batch(1), key=key, max_fit_rows=500, **MODEL)
    reference = fit_reference(train, key=key, max_fit_rows=500, **MODEL)
    train.loc[:, "x"] = 0.0
    assert_same_tables(reference.compare(make_batch(1)), expected, ALL_TABLES)


def test_a_small_reference_scores_a_batch_that_is_larger_than_its_sample(tmp_path):
    train, batch = make_sides("id, x, y, z, u, x * y as v, plan", sizes=(400, 2000))
    expected = compare(train, batch, key="id", max_fit_rows=500)
    reference = save_and_load(fit_reference(train, key="id", max_fit_rows=500), tmp_path)
    assert_same_tables(reference.compare(batch), expected, ALL_TABLES)


def test_nested_and_formatted_columns_survive_the_file(tmp_path):
    columns = "id, {a: x, b: [plan]} as s, [x, y, z] as vector, map {plan: u} as m, '$' || round(u * 900, 2) as price"
    train, batch = make_sides(columns, sizes=(600, 400))
    reference = save_and_load(fit_reference(train, key="id"), tmp_path)
    assert_same_tables(reference.compare(batch), compare(train, batch, key="id"), ALL_TABLES)


def test_a_reference_from_a_file_needs_the_file_no_longer_and_names_a_headerless_batch(tmp_path):
    train_path, batch_path = tmp_path / "train.csv", tmp_path / "batch.csv"
    make_rows(1200, 0).to_csv(train_path, index=False)
    make_rows(800, 1, 1200).to_csv(batch_path, index=False, header=False)
    expected = compare(train_path, batch_path, key="id", max_fit_rows=500)
    reference = fit_reference(train_path, key="id", max_fit_rows=500)
    train_path.unlink()
    assert_same_tables(reference.compare(batch_path), expected, ALL_TABLES)


def test_train_is_fitted_once_for_all_periods_and_batches(monkeypatch):
    model_fits = record_calls(monkeypatch, train_model, "fit_performance_reference")
    baseline_fits = record_calls(monkeypatch, period_loop, "measure_held_out_auc")
    reference = fit_reference(make_sales(1500, 0), key="id", time="day", folds=2, **MODEL)
    for seed in (1, 2):
        assert len(reference.compare(make_batch(seed)).periods) == 2
    assert len(model_fits) == 1
    assert len(baseline_fits) == 4


def test_train_is_fitted_once_for_test_and_validation_rows(monkeypatch):
    model_fits = record_calls(monkeypatch, train_model, "fit_performance_reference")
    compare(make_sales(1500, 0).assign(split=["train", "validation", "test"] * 500), split_column="split", **MODEL)
    assert len(model_fits) == 1


def test_one_reference_serves_several_threads():
    reference = fit_reference(make_rows(1500, 0), key="id", max_fit_rows=500)
    batch = make_rows(600, 1, 1500)
    with ThreadPoolExecutor(3) as executor:
        first, *others = executor.map(reference.compare, [batch] * 3)
    for other in others:
        assert_same_tables(other, first, ALL_TABLES)


@pytest.mark.parametrize("key", ["id", None])
def test_a_loaded_reference_scores_its_sample_and_finds_copies_of_every_train_row(key, tmp_path):
    train = make_sales(6000, 0)
    # The copies have a later date and new ids, which makes both columns identifiers for this batch.
    batch = pd.concat([train[:100], make_sales(900, 1)]).assign(
        id=range(20_000, 21_000), day=pd.Timestamp("2023-06-01")
    )
    result = save_and_load(fit_reference(train, key=key, max_fit_rows=300), tmp_path).compare(batch)
    summary = result.summary.iloc[0]
    assert (summary.verdict, summary.shared_rows, summary.train_rows) == ("leaked", 100, 6000)
    assert result.scores.side.value_counts().to_dict() == {"train": 300, "test": 1000}
    if key:
        scores = result.scores.query("side == 'train'")
        assert train.id.iloc[scores.row].astype(str).tolist() == scores.row_key.tolist()


def test_a_batch_that_lacks_a_feature_is_still_checked_for_copies_of_the_sample(tmp_path):
    train = make_rows(6000, 0)
    batch = pd.concat([train[:150], make_rows(850, 1)]).assign(id=range(20_000, 21_000)).drop(columns="z")
    result = save_and_load(fit_reference(train, key="id", max_fit_rows=600), tmp_path).compare(batch)
    assert get_codes(result, "fail") == [("duplicate_rows", None)]
    assert ("partial_leak_check", None) in get_codes(result, "note")


def test_the_file_holds_no_value_of_an_excluded_column_or_an_unsampled_row(tmp_path):
    path = fit_reference(make_rows(2000, 0), key="id", exclude="z", max_fit_rows=100).save(tmp_path / "train.holdout")
    with zipfile.ZipFile(path) as archive:
        tables = [reference_file._read_table(archive, name.removesuffix(".arrows")) for name in archive.namelist()[1:]]
    stored = np.concatenate([column for table in tables for column in table.columns if column.type == "double"])
    assert np.isin(make_rows(2000, 0).x, stored).sum() == 100
    assert not np.isin(make_rows(2000, 0).z, stored).any()


def test_a_reference_of_format_1_opens_and_finds_its_copies():
    """The fixture was fitted to `make_sales(600, 0)` with a sample of 200 rows."""
    copies = make_sales(600, 0)[:60].assign(day=pd.Timestamp("2023-05-15"))
    batch = pd.concat([copies, make_sales(540, 1, "2023-05-01", day_count=31)]).assign(id=range(5000, 5600))
    result = load_reference(FORMAT_1).compare(batch)
    summary = result.summary.iloc[0]
    assert (summary.verdict, summary.shared_rows, summary.train_rows, summary.fit_train_rows) == (
        "leaked",
        60,
        600,
        200,
    )
    assert summary.period == pd.Timestamp("2023-05-01")
    assert set(result.impact.model) == {"prediction"}


@given(data=st.data())
def test_a_damaged_file_is_refused_or_is_unaffected(saved_bytes, tmp_path_factory, data):
    offset = data.draw(st.integers(0, len(saved_bytes) - 1))
    flipped = saved_bytes[:offset] + bytes([saved_bytes[offset] ^ 0xFF]) + saved_bytes[offset + 1 :]
    path = tmp_path_factory.mktemp("damaged") / "train.holdout"
    path.write_bytes(saved_bytes[:offset])
    with pytest.raises(ComparisonError, match="is damaged"):
        load_reference(path)

    path.write_bytes(flipped)
    try:
        resaved_path = load_reference(path).save(path)
    except ComparisonError as error:
        assert "is damaged" in str(error)
    else:
        # The byte was in the archive's own metadata, such as a timestamp.
        path.with_suffix(".original").write_bytes(saved_bytes)
        with zipfile.ZipFile(resaved_path) as resaved, zipfile.ZipFile(path.with_suffix(".original")) as original:
            assert [member.CRC for member in resaved.infolist()] == [member.CRC for member in original.infolist()]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "has format 2, but holdout .* reads up to format 1. Upgrade"),
        ({"format": "another"}, "is not a holdout reference"),
        ({"columns": None}, "is damaged"),
        ({"settings": {"key": "id", "test_where": "id in (select 1 from 'other.csv')"}}, "no subquery"),
    ],
)
def test_an_unusable_manifest_is_refused_with_the_cause(saved_bytes, tmp_path, changes, message):
    path = tmp_path / "train.holdout"
    path.write_bytes(saved_bytes)
    rewrite_manifest(path, **changes)
    with pytest.raises(ComparisonError, match=message):
        load_reference(path)


def test_a_missing_file_is_refused_with_its_path(tmp_path):
    with pytest.raises(ComparisonError, match=r"absent\.holdout cannot be opened"):
        load_reference(tmp_path / "absent.holdout")


def test_a_failed_save_leaves_the_previous_file(saved_bytes, tmp_path, monkeypatch):
    def fail_to_write(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    path = tmp_path / "train.holdout"
    path.write_bytes(saved_bytes)
    reference = fit_reference(make_rows(100, 1))
    monkeypatch.setattr(reference_file.pa.ipc, "new_stream", fail_to_write)
    with pytest.raises(ComparisonError, match="No space left"):
        reference.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == saved_bytes


def test_an_estimator_must_be_passed_again_on_loading(tmp_path):
    train, batch = make_sides(sizes=(400, 300))
    reference = fit_reference(train, key="id", estimator=LogisticRegression())
    with pytest.raises(ComparisonError, match="estimator LogisticRegression"):
        save_and_load(reference, tmp_path)
    loaded = save_and_load(reference, tmp_path, estimator=LogisticRegression())
    assert_same_tables(loaded.compare(batch), reference.compare(batch), ALL_TABLES)


@pytest.mark.parametrize(
    ("settings", "message"), [({"target": "plam"}, "Did you mean plan"), ({"key": "plan"}, "unique")]
)
def test_a_bad_setting_is_refused_when_the_reference_is_fitted(settings, message):
    with pytest.raises(ComparisonError, match=message):
        fit_reference(make_rows(100, 0), **settings)
