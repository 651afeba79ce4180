"""Tests of the split macros' SQL for warehouses that the tests cannot reach.

sqlglot parses the SQL in each dialect, and DuckDB runs the parts that transpile faithfully. Canonical key text is not
among them, since it depends on how each engine names and formats its types.
"""

import json
import zlib

import dbt_holdout
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from dbt_project import Project
from dialect_cases import ANONYMOUS_FUNCTIONS, DIALECTS, SPLIT_MACROS, build_dialect_overrides
from split_cases import (
    CALLS,
    SPECIAL_CHARACTER_TEXTS,
    build_macro_call,
    format_jinja_literal,
    list_values,
    make_random_keys,
    render_expressions,
)
from sqlglot import exp

# DuckDB definitions of the functions that sqlglot does not transpile.
FUNCTION_DEFINITIONS = """
    create macro from_base(digits, base) as if(base = 16, ('0x' || digits)::bigint, error('base'));
    create macro conv(digits, base, new_base) as from_base(digits, base);
    create macro elt(number, first, second, third) as [first, second, third][number];
    create macro length(bytes blob) as system.main.octet_length(bytes);
    create macro octet_length(text varchar) as strlen(text), (bytes blob) as system.main.octet_length(bytes);
"""


@pytest.fixture(scope="module")
def sql(tmp_path_factory):
    """Return the rendered SQL of each macro call, by dialect and name."""
    text_key_calls = {name: build_macro_call(macro, ["k", "j"], **options) for name, (macro, options) in CALLS.items()}
    text_key_calls["crc32"] = "holdout.build_key_crc32('k')"
    for text in SPECIAL_CHARACTER_TEXTS:
        text_key_calls["literal", text] = f"holdout.text_literal({format_jinja_literal(text)})"
        text_key_calls["name", text] = f"holdout.quote_name({format_jinja_literal('c' + text)})"
    any_key_calls = {
        "md5_split": build_macro_call("split", ["k", "j"], validation=0.1),
        "crc32_split": build_macro_call("split", "k", method="crc32"),
        "types": "tojson(adapter.dispatch('vector_types', 'holdout')())",
    }

    expressions = {}
    for dialect in DIALECTS:
        for name, macro_call in (text_key_calls | any_key_calls).items():
            key_is_text = name in text_key_calls
            expressions[dialect, name] = f"(select_dialect('{dialect}', {key_is_text}) ~ ({macro_call})) if execute"
    project = Project(tmp_path_factory.mktemp("dialects"))
    project.override_macros(build_dialect_overrides(SPLIT_MACROS))
    return render_expressions(project, expressions)


def parse_sql(text, dialect):
    """Parse one statement or expression in `dialect`."""
    # sqlglot parses Redshift's XOR operator as the start of a temporary table's name. PostgreSQL has the same operator.
    if dialect == "redshift" and " # " in text:
        dialect = "postgres"
    return sqlglot.parse_one(text, dialect)


def replace_hex_to_number(node):
    """Replace Snowflake's hexadecimal to_number(), which sqlglot does not transpile, with from_base()."""
    if isinstance(node, exp.ToNumber) and node.args["format"].name == "X" * 15:
        return exp.Anonymous(this="from_base", expressions=[node.this, exp.Literal.number(16)])
    return node


def run_transpiled(expression, dialect, **columns):
    """Transpile `expression` from `dialect` to DuckDB, and return its value for each row of `columns`."""
    tree = parse_sql(expression, dialect).transform(replace_hex_to_number)
    transpiled = tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)
    with duckdb.connect() as connection:
        connection.execute(FUNCTION_DEFINITIONS)
        connection.register("keys", pa.table(columns))
        return [row[0] for row in connection.execute(f"select {transpiled} from keys").fetchall()]


@pytest.mark.parametrize("name", ["md5_split", "crc32_split"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_parses_and_calls_only_known_functions(sql, dialect, name):
    tree = parse_sql(f"select {sql[dialect, name]} from keys", dialect)
    assert {column.name for column in tree.find_all(exp.Column)} <= {"k", "j"}
    assert {function.name.lower() for function in tree.find_all(exp.Anonymous)} <= ANONYMOUS_FUNCTIONS[dialect]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_vector_types_exist_in_the_dialect(sql, dialect):
    sql_types = json.loads(sql[dialect, "types"]).values()
    for sql_type in filter(None, sql_types):
        assert exp.DataType.build(sql_type, dialect=dialect).this != exp.DataType.Type.USERDEFINED


def test_snowflake_regex_functions_never_receive_a_collated_key(sql):
    tree = parse_sql(f"select {sql['snowflake', 'crc32_split']} from keys", "snowflake")
    regex_functions = (exp.RegexpLike, exp.RegexpFullMatch, exp.RegexpReplace, exp.RegexpExtract, exp.RegexpInstr)
    key_references = []
    for regex_call in tree.find_all(*regex_functions):
        key_references += regex_call.find_all(exp.Column)
    assert key_references
    # A variant and the result of IS NULL have no collation.
    assert all(key.find_ancestor(exp.Collate, exp.ToVariant, exp.Is) for key in key_references)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_assignment_of_canonical_text_matches_python(sql, dialect, name):
    texts = list(make_random_keys()["text"])
    keys = {"k": texts, "j": texts[::-1]}
    function_name, options = CALLS[name]
    expected = getattr(dbt_holdout, function_name)(pd.DataFrame(keys), **options)
    assert run_transpiled(sql[dialect, name], dialect, **keys) == list_values(expected)


# Databricks and Trino call a built-in CRC-32 function, which DuckDB lacks.
@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "redshift"])
def test_crc32_matches_zlib(sql, dialect):
    keys = [*make_random_keys()["bigint"], -(2**63), 2**63 - 1]
    texts = [None if key is None else str(key) for key in keys]
    expected = [None if key is None else zlib.crc32(np.int64(key)) for key in keys]
    assert run_transpiled(sql[dialect, "crc32"], dialect, k=texts) == expected


@pytest.mark.parametrize("dialect", DIALECTS)
def test_special_characters_round_trip_in_literals_and_identifiers(sql, dialect):
    for text in SPECIAL_CHARACTER_TEXTS:
        assert run_transpiled(sql[dialect, ("literal", text)], dialect, k=[1]) == [text]
        column = parse_sql(sql[dialect, ("name", text)], dialect)
        if isinstance(column, exp.Anonymous) and column.name == "identifier":
            column = parse_sql(column.expressions[0].name, dialect)
        assert column.name == "c" + text
