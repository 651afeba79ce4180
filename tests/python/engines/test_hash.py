"""Tests of the split macros on Spark and PostgreSQL, with session settings that affect how values are formatted."""

import pandas as pd
import psycopg2
import pytest
from split_cases import (
    SPECIAL_CHARACTER_TEXTS,
    assert_collation_is_ignored,
    assert_stored_keys_match_python,
    build_invalid_key_calls,
    build_macro_call,
    build_quoting_call,
    render_expressions,
)

ENGINE_ERRORS = (RuntimeError, psycopg2.Error)


@pytest.fixture(scope="module")
def spark(new_spark_project):
    project = new_spark_project()
    project.query("set spark.sql.session.timeZone = America/New_York")
    yield project
    project.query("set spark.sql.session.timeZone = UTC")


@pytest.fixture(scope="module")
def postgres(new_postgres_project):
    project = new_postgres_project()
    project.query("alter role holdout set timezone = 'America/New_York'")
    yield project
    project.query("alter role holdout reset all")


@pytest.fixture(scope="module", params=["postgres", "spark"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def sql(engine):
    quoting_calls = {text: build_quoting_call(text) for text in SPECIAL_CHARACTER_TEXTS}
    return render_expressions(engine, build_invalid_key_calls() | quoting_calls)


@pytest.fixture(scope="module")
def spark_sql(spark):
    calls = {
        "text": build_macro_call("row_key", "k"),
        "crc32": build_macro_call("split", "k", method="crc32"),
        "split": build_macro_call("split", "k"),
        "digest": "holdout.row_key()",
        "alias_digest": "holdout.row_key(alias='t')",
    }
    return render_expressions(spark, calls)


@pytest.fixture(scope="module")
def postgres_sql(postgres):
    calls = {"text": build_macro_call("row_key", "k"), "literal": build_macro_call("row_key", "'abc'")}
    return render_expressions(postgres, calls)


def test_check_hash_passes(engine):
    assert "checks passed" in engine.run_dbt("run-operation", "holdout.check_hash").output


def test_stored_keys_of_every_type_match_python(engine):
    assert_stored_keys_match_python(engine)


@pytest.mark.parametrize("case", build_invalid_key_calls(), ids=str)
def test_value_without_canonical_text_raises_an_error(engine, sql, case):
    *_, message = case
    with pytest.raises(ENGINE_ERRORS, match=f'^[^\n]*(\\] |: ")holdout: [^\n]*{message}'):
        engine.query(f"select {sql[case]} as side")


@pytest.mark.parametrize("text", SPECIAL_CHARACTER_TEXTS)
def test_special_characters_round_trip_in_literals_and_identifiers(engine, sql, text):
    assert engine.query(sql[text]).to_dict("list") == {"c" + text: [text]}


def test_spark_returns_the_same_text_and_errors_outside_ansi_mode(spark, spark_sql):
    decimals = "values (0.00000001), (0), (-0.00000012), (10.5) as t (k)"
    spark.query("set spark.sql.ansi.enabled = false")
    try:
        texts = spark.query(f"select {spark_sql['text']} as text from {decimals}").text
        with pytest.raises(RuntimeError, match="needs an integer key"):
            spark.query(f"select {spark_sql['crc32']} from values ('{2**63}') as t (k)")
    finally:
        spark.query("reset spark.sql.ansi.enabled")
    assert list(texts) == ["0.00000001", "0", "-0.00000012", "10.5"]


def test_spark_query_plan_hashes_once_and_has_no_type_branch(spark, spark_sql):
    plan = spark.query(f"explain select {spark_sql['split']} as side from (select id as k from range(9))").plan[0]
    assert plan.count("md5(") == 1
    assert "CASE" not in plan


def test_spark_row_digest_distinguishes_nearly_identical_rows_and_joins(spark, spark_sql):
    rows = """values
        (1, null, map('a', 1), timestamp '2024-11-03 01:30:00-04:00'),
        (null, 1, map('a', 1), timestamp '2024-11-03 01:30:00-04:00'),
        (1, null, map('a', 2), timestamp '2024-11-03 01:30:00-04:00'),
        (1, null, map('a', 1), timestamp '2024-11-03 01:30:00-05:00'),
        (1, null, map('a', 1), timestamp '2024-11-03 01:30:00.000001-04:00'),
        (null, null, null, null) as t (a, b, c, d)"""
    joined = spark.query(f"""
        with scores as (select {spark_sql["digest"]} as row_key from {rows}),
        keyed as (select {spark_sql["alias_digest"]} as row_key from {rows} cross join range(1))
        select row_key from keyed join scores using (row_key)
    """)
    assert len(joined) == joined.row_key.nunique() == 6


def test_spark_row_digest_supports_2000_columns(spark, spark_sql, tmp_path):
    # Each of the ten rows has its only non-null value in a different one of the last ten columns.
    columns = {}
    for column_index in range(2000):
        columns[f"c{column_index}"] = [1 if index == column_index else None for index in range(1990, 2000)]
    pd.DataFrame(columns, dtype="Int32").to_parquet(tmp_path / "wide.parquet")
    # Earlier tests leave little free memory in the small heaps.
    spark.server.restart()
    digests = spark.query(f"select {spark_sql['digest']} as digest from parquet.`{tmp_path / 'wide.parquet'}`")
    assert digests.digest.nunique() == 10


def test_postgres_accepts_enums_domains_and_untyped_literals(postgres, postgres_sql):
    postgres.query("create type mood as enum ('glad'); create domain price as numeric(9, 2)")
    for key, text in {"'glad'::mood": "glad", "1.50::price": "1.5", "'ab'::char(5)": "ab"}.items():
        rows = postgres.query(f"select {postgres_sql['text']} as text from (select {key} as k) t")
        assert list(rows.text) == [text]
    assert list(postgres.query(f"select {postgres_sql['literal']} as text").text) == ["abc"]


def test_postgres_ignores_the_session_date_style(postgres, postgres_sql):
    query = f"select {postgres_sql['text']} as text from (select timestamptz '2024-01-02 03:04:05+00' as k) t"
    assert list(postgres.query(f"set datestyle = 'German'; {query}").text) == ["2024-01-02 03:04:05"]


def test_postgres_rejects_floats_that_the_session_would_round(postgres, postgres_sql):
    with pytest.raises(psycopg2.Error, match='"holdout: extra_float_digits'):
        postgres.query(f"set extra_float_digits = 0; select {postgres_sql['text']} from (select 1::float8 as k) t")


def test_redshift_sql_passes_check_hash_on_postgres_9(redshift_project):
    assert "checks passed" in redshift_project.run_dbt("run-operation", "holdout.check_hash").output
    assert "strtol(" in (redshift_project.path / "logs/dbt.log").read_text(encoding="utf-8")


def test_postgres_ignores_collation(postgres):
    postgres.query("create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    assert_collation_is_ignored(postgres, "nocase")


def test_spark_ignores_collation(spark):
    assert_collation_is_ignored(spark, "unicode_ci")
