"""One table of every common type, as each warehouse and DuckDB would store it, and comparisons to run on it."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psycopg2
import pyarrow as pa
import snowflake.connector
import trino
from dbt_holdout.sources.warehouse_postgres import Postgres
from dbt_holdout.sources.warehouse_snowflake import Snowflake
from dbt_holdout.sources.warehouse_trino import Trino

ADAPTERS = ["postgres", "trino", "snowflake"]
ROW_COUNT = 3_000
THREE_DAYS_MICROSECONDS = 3 * 86_400 * 10**6
# A name and a value whose special characters need quoting.
SPECIAL_COLUMN = 'it\'s "b".c 100%'
SPECIAL_CATEGORY = 'o\'k\\ "é",\n%s;--'
# The city of exactly one row, which no message or log may disclose.
RARE_CITY = "Quetzal"

# The SQL for each typed column, in terms of the table of text.
CASTS = {
    "id": "cast(id as bigint)",
    "split": "split",
    "shop": "cast(shop as integer)",
    "single": "cast(single as real)",
    "amount": "cast(amount as double precision)",
    "price": "cast(price as decimal(10, 2))",
    "flag": "cast(flag as boolean)",
    SPECIAL_COLUMN: "plan",
    "city": "city",
    "day": "cast(day as date)",
    "clock": "cast(clock as timestamp(6))",
    "instant": "cast(instant as timestamptz)",
}
ADAPTER_CASTS = {
    "duckdb": {"tags": "cast(tags as integer[])", "device": "cast(device as json)", "photo": "encode(city)"},
    "postgres": {
        "tags": "cast(translate(tags, '[]', '{}') as integer[])",
        "device": "cast(device as jsonb)",
        "photo": "convert_to(city, 'UTF8')",
    },
    "trino": {
        "instant": "cast(instant as timestamp(6) with time zone)",
        "tags": "cast(json_parse(tags) as array(integer))",
        "device": "cast(json_parse(device) as row(battery integer, os varchar))",
        "photo": "to_utf8(city)",
    },
    "snowflake": {"tags": "parse_json(tags)", "device": "parse_json(device)", "photo": "to_binary(city, 'UTF-8')"},
}

TYPED_SIDES = {"relation": "typed", "split_column": "split"}
TWO_FEATURES = {"features": ["amount", "flag"]}
MONTHLY = {
    "name": "monthly",
    "relation": "typed",
    "train_where": "split = 'train'",
    "key": "id",
    "time": "day",
    "every": "month",
    "by": "flag",
    "features": ["amount", "price"],
}
# Comparisons whose results must equal DuckDB's.
PARITY_COMPARISONS = [
    TYPED_SIDES | {"name": "o'clock \\ é", "key": "id", "max_fit_rows": 1_000},
    TYPED_SIDES | {"name": "times", "key": "id", "features": ["day", "clock", "instant"]},
    TYPED_SIDES | TWO_FEATURES | {"name": "grouped", "key": ["id", "city"], "group": "shop", "max_fit_rows": 1_000},
    TYPED_SIDES | {"name": "keyless", "relation": "copies"},
    MONTHLY,
]
SAMPLING_COMPARISONS = [
    TYPED_SIDES | {"name": "sampled_keyless", "relation": "copies", "max_fit_rows": 1_000},
    TYPED_SIDES | TWO_FEATURES | {"name": "sample_scored", "key": "id", "max_fit_rows": 1_000, "score_rows": "sample"},
]
# This fails on the row of RARE_CITY. The literal is split, so that the logged query does not itself contain the value.
FAILING_FILTER = f"city <> '{RARE_CITY[:2]}' || '{RARE_CITY[2:]}' or cast(city as integer) > 0"
FAILING_COMPARISONS = [
    TYPED_SIDES | {"name": "bad_value", "train_where": FAILING_FILTER},
    TYPED_SIDES | {"name": "bad_name", "train_where": "no_such_column > 0"},
]


def connect_engine(adapter, project):
    """Return the library's engine for `adapter`, on a new connection to the server of `project`."""
    login = project.server.login
    if adapter == "postgres":
        connection = psycopg2.connect(**login)
        connection.autocommit = True
        return Postgres(connection, "")
    if adapter == "trino":
        return Trino(SimpleNamespace(handle=trino.dbapi.connect(**login, catalog="memory")), "")
    return Snowflake(snowflake.connector.connect(**login, schema=project.schema), "")


def draw_features(rng, is_test):
    """Return the values of each feature. Several each have a new value in some test rows, so segments cover them."""

    def inject_value(values, new_value):
        return np.where(is_test & (rng.random(ROW_COUNT) < 0.1), new_value, values)

    def draw_times(start, new_time):
        times = np.datetime64(start, "us") + rng.integers(0, THREE_DAYS_MICROSECONDS, ROW_COUNT)
        return inject_value(times, np.datetime64(new_time))

    systems = inject_value(rng.choice(["ios", "android"], ROW_COUNT), "beos")
    return {
        "single": inject_value(rng.integers(0, 64, ROW_COUNT) / 64, 2.5),
        "amount": inject_value(rng.normal(np.where(is_test, 0.5, 0)), np.nan),
        "price": rng.integers(0, 10_000, ROW_COUNT) / 100,
        "flag": np.where(rng.random(ROW_COUNT) < 0.5, "true", "false"),
        "plan": inject_value(rng.choice(["free", "plus", ""], ROW_COUNT), SPECIAL_CATEGORY),
        "day": np.datetime64("2024-01-01") + rng.integers(0, 60, ROW_COUNT) + np.where(is_test, 60, 0),
        # Daylight saving time starts in New York within these three days.
        "clock": draw_times("2024-03-09", "2024-03-14T02:30:00.000001"),
        "instant": [f"{time}+00:00" for time in draw_times("2024-11-02", "2024-11-07")],
        "tags": [json.dumps(rng.integers(0, 5, size).tolist()) for size in rng.integers(0, 4, ROW_COUNT)],
        "device": [json.dumps({"battery": int(rng.integers(100)), "os": system}) for system in systems],
    }


def make_text_table():
    """Return the rows as an Arrow table in which every column is text."""
    rng = np.random.default_rng(6)
    is_test = np.arange(ROW_COUNT) % 5 < 2
    text_columns = {}
    for name, values in draw_features(rng, is_test).items():
        text_columns[name] = [str(value).replace("T", " ") for value in values]
    frame = pd.DataFrame(text_columns, dtype=object).replace({"nan": "NaN"})
    is_null = rng.random(frame.shape) < 0.02
    frame = frame.mask(is_null, None).assign(
        id=np.arange(ROW_COUNT).astype(str),
        split=np.where(is_test, "test", "train"),
        # Test shops are odd and train shops even, so no shop is on both sides.
        shop=(rng.integers(0, 300, ROW_COUNT) * 2 + is_test.astype(int)).astype(str),
        city=[*rng.choice(["Oslo", "Zürich", "東京"], ROW_COUNT - 1), RARE_CITY],
    )
    return pa.table({name: pa.array(list(frame[name]), pa.string(), from_pandas=True) for name in frame})


def quote_if_needed(name):
    """Quote `name` unless it is a plain identifier, which keeps each warehouse's own case folding."""
    if name.isidentifier():
        return name
    return '"' + name.replace('"', '""') + '"'


def write_models(project, adapter, text_relation):
    """Write the table model `typed`, which casts `text_relation`, and `copies`, which repeats 100 of its rows."""
    casts = CASTS | ADAPTER_CASTS[adapter]
    columns = ", ".join(f"{sql} as {quote_if_needed(name)}" for name, sql in casts.items())
    project.write("models/typed.sql", f"{{{{ config(materialized='table') }}}} select {columns} from {text_relation}")
    rows = "select split, amount, price, city from {{ ref('typed') }}"
    copies_query = f"{rows} union all {rows} where id < 100"
    project.write("models/copies.sql", "{{ config(materialized='ephemeral') }} " + copies_query)
