"""Tests of the split macros on DuckDB. dbt renders them once, and each test runs that SQL on its own keys."""

import json
import zlib

import dbt_holdout
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dbt_holdout.splits.key_hash import compute_key_crc32, compute_key_hashes
from dbt_holdout.splits.key_text import compute_key_text
from dbt_project import Project
from hypothesis import given
from hypothesis import strategies as st
from split_cases import (
    BUCKET_OPTIONS,
    CALLS,
    CRC32_OPTIONS,
    LITERAL_PARSERS,
    SPECIAL_CHARACTER_TEXTS,
    assert_collation_is_ignored,
    assert_stored_keys_match_python,
    build_invalid_key_calls,
    build_macro_call,
    build_quoting_call,
    list_values,
    render_expressions,
)

# Multiplied by a million, each is an integer and a half, or is just below an integer in floating point.
ROUNDING_SHARES = [0.0000005, 0.0000015, 0.0000025, 0.1234565, 0.0079, 0.29, 1 / 3]
TRAIN_RANGES = [(0, 1_000_000), (0, 0), (1_000_000, 1_000_000), (5, 5), (5, 6), (200_000, 900_000), (1, 2**32 - 1)]
INT64_VALUES = st.integers(-(2**63), 2**63 - 1)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("splits"))


@pytest.fixture(scope="module")
def sql(shared_project):
    """Return the rendered SQL of each macro call that the tests use, by name."""
    expressions = {name: build_macro_call(macro, "k", **options) for name, (macro, options) in CALLS.items()}
    expressions |= {
        "md5": build_macro_call("split", "k"),
        "crc32": build_macro_call("split", "k", method="crc32"),
        "crc32_with_validation": build_macro_call("split", "k", **CRC32_OPTIONS),
        "crc32_value": "holdout.build_key_crc32('k')",
        "larger_test": build_macro_call("split", "k", test=0.5, validation=0.3),
        "larger_validation": build_macro_call("split", "k", test=0.3, validation=0.5),
        "pair": build_macro_call("hash_bucket", ["k", "j"], buckets=2**60),
        "text": build_macro_call("row_key", "k"),
        "text_of_list": build_macro_call("row_key", ["k"]),
        "pair_text": build_macro_call("row_key", ["k", "j"]),
        "digest": "holdout.row_key()",
        "alias_digest": "holdout.row_key(alias='t')",
        "subquery": build_macro_call("split", "select 42"),
        "window": build_macro_call("split", "row_number() over () + 41"),
        "key_text_vectors": "tojson(holdout.get_key_text_vectors())",
        "hash_vectors": "tojson(holdout.get_hash_vectors())",
        "crc32_vectors": "tojson(holdout.get_crc32_vectors())",
    }
    expressions |= {share: f"holdout.count_positions({share!r})" for share in ROUNDING_SHARES}
    expressions |= {(start, end): f"holdout.duckdb__split_label('k', {start}, {end})" for start, end in TRAIN_RANGES}
    expressions |= {("quoted", text): build_quoting_call(text) for text in SPECIAL_CHARACTER_TEXTS}
    return render_expressions(shared_project, expressions | build_invalid_key_calls())


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        connection.execute("set TimeZone = 'America/New_York'")
        yield connection


@pytest.fixture(scope="module")
def run_macro(sql, connection):
    """Return a function that runs `sql[name]` on `keys`, which is a list, an Arrow array or a query."""

    def run_macro(name, keys):
        if isinstance(keys, str):
            query = keys
        else:
            connection.register("input_keys", pa.table({"k": keys}))
            query = "from input_keys"
        rows = connection.execute(f"select {sql[name]} from ({query}) as t").fetchall()
        return [row[0] for row in rows]

    return run_macro


def parse_vector_key(type_name, literal):
    """Return the key of a test vector as a Series of one row."""
    value = None if literal is None else LITERAL_PARSERS[type_name](literal)
    return pd.Series([value], dtype=object)


def test_check_hash_passes(project):
    assert "checks passed on duckdb" in project.run_dbt("run-operation", "holdout.check_hash").output


def test_check_hash_fails_and_names_the_key_when_an_engine_disagrees(project):
    project.override_macros("""
        {% macro duckdb__key_text(key) %}cast({{ key }} as varchar){% endmacro %}
        {% macro duckdb__key_int64(key, text) %}cast({{ key }} as bigint){% endmacro %}
    """)
    output = project.run_dbt("run-operation", "holdout.check_hash", ok=False).output
    assert "text of cast('42.0' as double precision): expected '42', got '42.0'" in output


def test_stored_keys_of_every_type_match_python(shared_project):
    assert_stored_keys_match_python(shared_project)


def test_python_reproduces_the_key_text_vectors(sql):
    for type_name, literal, expected in json.loads(sql["key_text_vectors"]):
        assert compute_key_text(parse_vector_key(type_name, literal)).to_pylist() == [expected]


def test_python_reproduces_the_hash_vectors(sql):
    for parts, purpose, salt, expected in json.loads(sql["hash_vectors"]):
        columns = [pd.Series([part]) for part in parts]
        assert list_values(compute_key_hashes(purpose, salt, columns)) == [expected]


def test_python_reproduces_the_crc32_vectors(sql):
    for type_name, literal, expected in json.loads(sql["crc32_vectors"]):
        assert list_values(compute_key_crc32(parse_vector_key(type_name, literal))) == [expected]


@pytest.mark.parametrize("method", ["crc32", "md5"])
def test_first_1000_rows_keep_their_split_when_the_table_grows_to_1500(run_macro, method):
    before = run_macro(method, "select range as k from range(1000)")
    after = run_macro(method, "select range as k from range(1500)")
    assert after[:1000] == before
    assert after == list(dbt_holdout.split(pd.Series(range(1500)), method=method))


def test_crc32_reproduces_the_published_800_train_and_200_test_rows(run_macro):
    splits = run_macro("crc32", list(range(1000)))
    assert (splits.count("train"), splits.count("test")) == (800, 200)
    expected_is_test = [zlib.crc32(np.int64(key)) < 0.2 * 2**32 for key in range(1000)]
    assert [split == "test" for split in splits] == expected_is_test


@given(st.lists(INT64_VALUES, min_size=1))
def test_crc32_matches_zlib(run_macro, keys):
    assert run_macro("crc32_value", keys) == [zlib.crc32(np.int64(key)) for key in keys]
    expected = dbt_holdout.split(pd.Series(keys), **CRC32_OPTIONS)
    assert run_macro("crc32_with_validation", keys) == list(expected)


@pytest.mark.parametrize(
    "key", ["-range", "(-9223372036854775808)::bigint + range", "(1::hugeint << 126) + range", "range::hugeint << 64"]
)
def test_extreme_integers_get_the_requested_test_share(run_macro, key):
    splits = run_macro("md5", f"select {key} as k from range(20000)")
    assert splits.count("test") / len(splits) == pytest.approx(0.2, abs=0.01)


def test_sample_is_independent_of_the_split_and_the_folds(sql, run_macro):
    sampled_keys = f"from (select range as k from range(60000)) where {sql['sampled']}"
    test_share = pd.Series(run_macro("md5", sampled_keys)).eq("test").mean()
    fold_shares = pd.Series(run_macro("fold", sampled_keys)).value_counts(normalize=True)
    assert test_share == pytest.approx(0.2, abs=0.01)
    assert list(fold_shares) == pytest.approx([1 / 7] * 7, abs=0.01)


@pytest.mark.parametrize("name", ["bucket", "crc32"])
@pytest.mark.parametrize("sql_type", ["utinyint", "uhugeint", "bignum", "decimal(9, 2)", "double", "float", "varchar"])
def test_integer_has_the_same_assignment_in_any_type(run_macro, sql_type, name):
    assert run_macro(name, f"select range::{sql_type} as k from range(200)") == run_macro(name, list(range(200)))


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("'b'::enum('a', 'b')", "b"),
        ("'Ab' collate nocase", "Ab"),
        ("'2024-01-02 03:04:05'::timestamp_s", "2024-01-02 03:04:05"),
        ("'2024-01-02 03:04:05.100'::timestamp_ms", "2024-01-02 03:04:05.1"),
        ("'2024-01-02 00:00:00.000000010'::timestamp_ns", "2024-01-02 00:00:00.00000001"),
        ("340282366920938463463374607431768211455::uhugeint", str(2**128 - 1)),
        ("0::decimal(3, 3)", "0"),
    ],
)
def test_duckdb_specific_types_have_the_canonical_text(run_macro, key, text):
    query = f"select {key} as k"
    assert run_macro("text", query) == [text]
    assert run_macro("text_of_list", query) == [text]
    assert run_macro("bucket", query) == run_macro("bucket", [text])


@pytest.mark.parametrize("name", [*CALLS, "crc32", "text"])
def test_null_key_returns_null(run_macro, name):
    assert run_macro(name, pa.array([None], pa.int64())) == [None]
    assert run_macro(name, "select null as k") == [None]


def test_empty_string_is_a_valid_key(run_macro):
    splits = run_macro("md5", [""])
    assert splits == list(dbt_holdout.split(pd.Series([""])))
    assert splits != [None]


def test_composite_keys_with_the_same_concatenation_do_not_collide(run_macro):
    pairs = "from (values ('a-b', 'c'), ('a', 'b-c'), ('ab', ''), ('', 'ab'), ('a', null), (null, 'a')) as v (k, j)"
    assert run_macro("pair_text", pairs) == ["3:a-bc", "1:ab-c", "2:ab", "0:ab", None, None]
    hashes = run_macro("pair", pairs)
    assert len(set(hashes[:4])) == 4
    assert hashes[4:] == [None, None]


@pytest.mark.parametrize("case", build_invalid_key_calls(), ids=str)
def test_value_without_canonical_text_raises_an_error(sql, connection, case):
    *_, message = case
    with pytest.raises(duckdb.Error, match=f"^Conversion Error: [^\n]*holdout: [^\n]*{message}"):
        connection.execute(f"select {sql[case]}").fetchall()


@pytest.mark.parametrize(
    "key",
    [
        "[1]",
        "{'a': 1}",
        "'a'::blob",
        "'1'::json",
        "time '10:00:00'",
        "['a'::enum('a')]",
        "[1.5]",
        "'infinity'::date",
        "'-infinity'::timestamptz",
        "date '0001-01-01' - 1",
    ],
)
def test_duckdb_specific_value_without_canonical_text_raises_an_error(run_macro, key):
    with pytest.raises(duckdb.Error, match=r"^Conversion Error: [^\n]*holdout: a "):
        run_macro("md5", f"select {key} as k")


def test_crc32_rejects_an_integer_beyond_64_bits(run_macro):
    with pytest.raises(duckdb.Error, match=str(2**63)):
        run_macro("crc32", f"select {2**63}::ubigint as k")


@pytest.mark.parametrize("share", ROUNDING_SHARES)
def test_jinja_rounds_a_share_as_python_does(sql, share):
    assert int(sql[share]) == round(share * 1e6)


@pytest.mark.parametrize(("train_start", "train_end"), TRAIN_RANGES)
def test_positions_at_the_boundaries_of_train_get_the_correct_label(run_macro, train_start, train_end):
    expected = {}
    for boundary in (0, train_start, train_end):
        for position in range(max(boundary - 1, 0), boundary + 2):
            if position < train_start:
                expected[position] = "test"
            elif position < train_end:
                expected[position] = "train"
            else:
                expected[position] = "validation"
    assert run_macro((train_start, train_end), list(expected)) == list(expected.values())


@given(st.lists(st.text() | INT64_VALUES.map(str), min_size=1), st.lists(st.text()), st.randoms())
def test_insertion_deletion_and_reordering_move_no_key(run_macro, keys, new_keys, rng):
    before = dict(zip(keys, run_macro("split", keys), strict=True))
    kept_keys = rng.sample(keys, rng.randint(1, len(keys)))
    later_keys = kept_keys + new_keys
    rng.shuffle(later_keys)
    for key, split in zip(later_keys, run_macro("split", later_keys), strict=True):
        if key in before:
            assert split == before[key]


@pytest.mark.parametrize("enlarged_split", ["test", "validation"])
@given(keys=st.lists(INT64_VALUES, min_size=20))
def test_enlarging_one_share_takes_keys_only_from_train(run_macro, enlarged_split, keys):
    before = run_macro("split", keys)
    after = run_macro(f"larger_{enlarged_split}", keys)
    moves = {(old, new) for old, new in zip(before, after, strict=True) if old != new}
    assert moves <= {("train", enlarged_split)}


@pytest.mark.parametrize(
    ("strategy", "arrow_type"),
    [
        (INT64_VALUES, pa.int64()),
        (st.text(max_size=80), pa.string()),
        (st.integers(1 - 2**53, 2**53 - 1).map(float), pa.float64()),
        (st.decimals(-(10**20), 10**20, places=6), pa.decimal128(38, 6)),
        (st.dates(), pa.date32()),
        (st.datetimes(), pa.timestamp("us")),
        (st.integers(-(2**55), 2**55), pa.timestamp("us", "Asia/Kolkata")),
        (st.integers(-(2**62), 2**62), pa.timestamp("ns")),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
@given(data=st.data())
def test_sql_agrees_with_python(run_macro, strategy, arrow_type, data):
    values = data.draw(st.lists(strategy | st.none(), min_size=1))
    keys = pa.array(values, arrow_type)
    series = pd.Series(pd.arrays.ArrowExtensionArray(keys))
    buckets = run_macro("bucket", keys)
    assert buckets == list_values(dbt_holdout.hash_bucket(series, **BUCKET_OPTIONS))
    assert buckets == dbt_holdout.hash_bucket(keys, **BUCKET_OPTIONS).to_pylist()


@pytest.mark.parametrize(
    "query",
    [
        "select {0} from keys group by {0}",
        "select min({0}) from keys having min({0}) = 'validation'",
        "select {0} from keys where {0} = 'validation' order by {0}",
        "select side from keys join (select 'validation' as side) on {0} = side",
        "select {0} as side from keys where side = 'validation'",
        "select first({0}) over (partition by {0}) from keys",
    ],
)
def test_split_is_valid_in_any_clause(sql, connection, query):
    with_clause = "with keys as (select 42 as k, 1 as digest) "
    assert connection.execute(with_clause + query.format(sql["split"])).fetchall() == [("validation",)]


@pytest.mark.parametrize("name", ["subquery", "window"])
def test_key_can_be_a_subquery_or_a_window_function(run_macro, name):
    assert run_macro(name, [0]) == run_macro("md5", [42])


@pytest.mark.parametrize("sql_type", ["bigint", "varchar"])
def test_query_plan_hashes_once_and_has_no_type_branch(sql, connection, sql_type):
    connection.execute(f"create or replace table keys as select range::{sql_type} as k from range(10)")
    [(_, plan)] = connection.execute(f"explain (format json) from keys where {sql['split']} = 'test'").fetchall()
    assert plan.count("md5_number(") == 1
    assert "typeof" not in plan
    assert "CASE" not in plan


def test_row_digest_distinguishes_nearly_identical_rows(run_macro):
    rows = """from (values
        (1, null, [0], 0::hugeint, interval 1 day),
        (null, 1, [0], 0, interval 1 day),
        (1, null, [0, 0], 0, interval 1 day),
        (1, null, [], 0, interval 1 day),
        (1, null, null, 0, interval 1 day),
        (1, null, [0], -1, interval 1 day),
        (1, null, [0], 0, interval 1 month),
        (null, null, null, null, null),
        (1, null, [0], 0, interval 1 day))"""
    *digests, duplicate_digest = run_macro("digest", rows)
    assert len(set(digests) - {None}) == 8
    assert duplicate_digest == digests[0]


def test_row_digest_of_2000_columns_joins_through_an_alias(sql, connection):
    expressions = ["range", "range::varchar", "[range]", "{'a': range}", "map {range: 1}", "'a'::blob", "null"]
    columns = ", ".join(f"{expressions[index % len(expressions)]} as c{index}" for index in range(2000))
    connection.execute(f"create or replace table wide as select {columns} from range(5)")
    joined = connection.execute(f"""
        with scores as materialized (select {sql["digest"]} as row_key from wide)
        select c0 from wide as t join scores on scores.row_key = {sql["alias_digest"]} order by c0
    """)
    assert joined.fetchall() == [(index,) for index in range(5)]


def test_alias_that_is_also_a_column_name_is_rejected(run_macro):
    with pytest.raises(duckdb.Error, match=r"^Conversion Error: [^\n]*Choose another alias"):
        run_macro("alias_digest", "select 1 as t, 2 as other")


@pytest.mark.parametrize("text", SPECIAL_CHARACTER_TEXTS)
def test_special_characters_round_trip_in_literals_and_identifiers(sql, connection, text):
    result = connection.execute(sql["quoted", text])
    assert result.description[0][0] == "c" + text
    assert result.fetchall() == [(text,)]


def test_collation_is_ignored(project):
    assert_collation_is_ignored(project, "nocase")
