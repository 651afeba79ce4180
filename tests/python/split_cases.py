"""Keys of every type, and assertions about the split macros that hold on any engine."""

import datetime
import decimal
import hashlib
import json
import random
import uuid

import dbt_holdout
import pandas as pd

SEPARATOR = "\n-- next --\n"
NULL_SHARE = 0.05

SPECIAL_CHARACTER_TEXTS = [
    "",
    "it's",
    'a"b`c',
    "back\\slash\\",
    "\\'; drop table keys; --",
    "two\nlines\r\n\tand a tab\u2028",
    "größe 日本 🙂",
    "${env:HOME} $$ {{ 1 }} {% raw %} 100%s \\u0041",
]

# Each case has the name of a macro and of its Python function, and the arguments that both take after the key.
CALLS = {
    "split": ("split", {"test": 0.3, "validation": 0.3}),
    "salted": ("split", {"test": 0.5, "salt": "Zoë's\\\n${env:HOME}"}),
    "fold": ("fold", {"folds": 7}),
    "sampled": ("sample", {"fraction": 0.5}),
    "bucket": ("hash_bucket", {"buckets": 2**31 - 1}),
}
BUCKET_OPTIONS = CALLS["bucket"][1]
CRC32_OPTIONS = CALLS["split"][1] | {"method": "crc32"}

# Each case has the key's type as the test vectors name it, its value, and part of the expected error message.
INVALID_KEYS = [
    ("double", "1.5", "floating-point key must be whole"),
    ("double", "NaN", "floating-point key must be whole"),
    ("double", "-Infinity", "floating-point key must be whole"),
    ("double", str(2**53), "floating-point key must be whole"),
    ("float", str(2**24), "floating-point key must be whole"),
    ("date", "10000-01-01", "years 1 to 9999"),
]

# For each type of the test vectors, the function that converts a literal to a Python value.
LITERAL_PARSERS = {
    **dict.fromkeys(["integer", "bigint", "decimal38", "int128"], int),
    **dict.fromkeys(["decimal", "fraction"], decimal.Decimal),
    **dict.fromkeys(["double", "exact_double", "float"], float),
    **dict.fromkeys(["timestamp", "timestamptz"], datetime.datetime.fromisoformat),
    "text": str,
    "uuid": uuid.UUID,
    "boolean": json.loads,
    "date": datetime.date.fromisoformat,
}


def format_jinja_literal(value):
    """Format `value` as a Jinja literal, with special characters escaped."""
    return json.dumps(value, ensure_ascii=False)


def build_macro_call(macro, key, **arguments):
    """Build the Jinja expression that calls `holdout.<macro>` with `key` and keyword `arguments`."""
    options = "".join(f", {name}={format_jinja_literal(value)}" for name, value in arguments.items())
    return f"holdout.{macro}({format_jinja_literal(key)}{options})"


def render_expressions(project, expressions):
    """Evaluate a dict of Jinja expressions in one dbt command, and return their text under the same keys."""
    blocks = ["{{ " + expression + " }}" for expression in expressions.values()]
    project.write("analyses/rendered.sql", SEPARATOR.join(blocks))
    project.run_dbt("compile", "--select", "rendered")
    # read_text() would translate line endings.
    compiled = (project.path / "target/compiled/shop/analyses/rendered.sql").read_bytes().decode()
    return dict(zip(expressions, compiled.split(SEPARATOR), strict=True))


def list_values(series):
    """Return the values of `series` as a list, with None for every kind of null."""
    return [None if pd.isna(value) else value for value in series]


def compute_expected_hashes(*texts):
    """Return the unsalted `hash_bucket` hash of each canonical text, computed with hashlib."""
    hashes = []
    for text in texts:
        if text is None:
            hashes.append(None)
        else:
            digest = hashlib.md5(f"6:bucket0:{text}".encode()).hexdigest()
            hashes.append(int(digest[:15], 16))
    return hashes


def make_random_keys(row_count=200):
    """Return a data frame with some nulls, and a column of each common type that is named after that type."""
    rng = random.Random(0)

    def draw_integer(max_bits):
        sign = rng.choice([-1, 1])
        return sign * rng.getrandbits(rng.randint(1, max_bits))

    def draw_timestamp():
        resolution = rng.choice([1, 1000, 10**6, 86_400 * 10**6])
        microseconds = draw_integer(52) // resolution * resolution
        return datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=microseconds)

    def draw_time_zone():
        return datetime.timezone(datetime.timedelta(hours=rng.randint(-9, 9)))

    generators = {
        "integer": lambda: draw_integer(31),
        "bigint": lambda: draw_integer(63),
        "decimal38": lambda: draw_integer(126),
        "decimal": lambda: decimal.Decimal(draw_integer(36)).scaleb(-rng.randint(0, 9)),
        "double": lambda: float(draw_integer(53)),
        "float": lambda: float(draw_integer(24)),
        "text": lambda: "".join(rng.choices("ab :-0.é日🙂", k=rng.randint(0, 40))),
        "boolean": lambda: rng.random() < 0.5,
        "date": lambda: draw_timestamp().date(),
        "timestamp": draw_timestamp,
        "timestamptz": lambda: draw_timestamp().replace(tzinfo=draw_time_zone()),
    }
    columns = {}
    for type_name, draw_value in generators.items():
        columns[type_name] = [draw_value() if rng.random() > NULL_SHARE else None for _ in range(row_count)]
    return pd.DataFrame(columns, dtype=object)


def format_sql_literal(value):
    """Format a value of `make_random_keys` as a SQL string literal, or as null."""
    if value is None:
        return "null"
    if isinstance(value, decimal.Decimal):
        return f"'{value:f}'"
    return f"'{value}'"


def write_keys_model(project, keys):
    """Write the table model `keys`, with the row number `n` and a column `k_<type>` for each column of `keys`."""
    rows = []
    for index, *values in keys.itertuples():
        literals = ", ".join(map(format_sql_literal, values))
        rows.append(f"({index}, {literals})")
    names = ", ".join(f"k_{type_name}" for type_name in keys)
    casts = ", ".join(f"cast(k_{type_name} as {{{{ types['{type_name}'] }}}}) as k_{type_name}" for type_name in keys)
    header = "{{ config(materialized='table') }} {% set types = adapter.dispatch('vector_types', 'holdout')() %}"
    values_sql = ",\n".join(rows)
    project.write("models/keys.sql", f"{header} select n, {casts} from (values {values_sql}) as listed (n, {names})")


def list_stored_key_cases(type_names, max_part_count):
    """Return, by result column, a macro's name, the types of its key's parts, and its other arguments."""
    cases = {f"of_{type_name}": ("hash_bucket", [type_name], BUCKET_OPTIONS) for type_name in type_names}
    cases |= {name: (macro, ["bigint"], options) for name, (macro, options) in CALLS.items()}
    cases["composite"] = ("hash_bucket", type_names[:max_part_count], BUCKET_OPTIONS)
    for type_name in ("integer", "bigint", "double"):
        cases[f"crc32_{type_name}"] = ("split", [type_name], CRC32_OPTIONS)
    return cases


def assert_stored_keys_match_python(project, max_part_count=None):
    """Assert that the macros and the Python functions agree on stored columns of every common type.

    The test vectors do not cover this, since an engine evaluates their constants while it plans the query.
    """
    keys = make_random_keys()
    write_keys_model(project, keys)
    cases = list_stored_key_cases(list(keys), max_part_count)
    columns = []
    for name, (macro, type_names, options) in cases.items():
        macro_call = build_macro_call(macro, [f"k_{type_name}" for type_name in type_names], **options)
        columns.append(f"{{{{ {macro_call} }}}} as {name}")
    query = f"select n, {', '.join(columns)} from {{{{ ref('keys') }}}}"
    project.write("models/assigned.sql", "{{ config(materialized='table') }} " + query)
    project.run_dbt("run", "--select", "+assigned")

    assigned = project.query("select * from assigned order by n")
    for name, (macro, type_names, options) in cases.items():
        expected = getattr(dbt_holdout, macro)(keys[type_names], **options)
        assert list_values(assigned[name]) == list_values(expected), name


def build_invalid_key_calls():
    """Return macro calls whose SQL must fail. Each is keyed by its type, its value and part of the error message."""
    calls = {}
    for type_name, value, message in INVALID_KEYS:
        calls[type_name, value, message] = f"holdout.split(holdout.build_vector_key('{type_name}', '{value}'))"
    calls["interval", "", "must be a number, text"] = build_macro_call("split", "interval '1' day")
    for value in ("'042'", "'abc'", "1.5", "true"):
        calls["crc32", value, "needs an integer key"] = build_macro_call("split", value, method="crc32")
    return calls


def build_quoting_call(text):
    """Build the Jinja expression for a query that returns `text` in a column named `c<text>`."""
    name = f"holdout.quote_name({format_jinja_literal('c' + text)})"
    literal = f"holdout.text_literal({format_jinja_literal(text)})"
    return f"'select ' ~ {name} ~ ' from (select ' ~ {literal} ~ ' as ' ~ {name} ~ ') as quoted'"


def assert_collation_is_ignored(project, collation):
    """Assert that hashes do not depend on `collation`, under which 'a' equals 'A'."""
    keys = f"(select k collate {collation} as k from (values ('42'), ('a'), ('A')) as listed (k)) as keys"
    calls = {
        "bucket": build_macro_call("hash_bucket", ["k", "k"], buckets=2**31),
        "crc32": "holdout.build_key_crc32('k')",
    }
    sql = render_expressions(project, calls)
    rows = project.query(f"select k, {sql['bucket']} as bucket from {keys}")
    assert list(rows.bucket) == list(dbt_holdout.hash_bucket(rows[["k", "k"]], 2**31))
    assert list(project.query(f"select {sql['crc32']} as crc from {keys} where k = '42'").crc) == [227844599]
