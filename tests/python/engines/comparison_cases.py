"""Parquet files, and comparisons of them, that can run on any engine."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

MAX_FIT_ROWS = 2_000
THREE_DAYS_MICROSECONDS = 3 * 86_400 * 10**6

# Names and values whose special characters need quoting.
SPECIAL_KEY = "order id"
SPECIAL_COLUMN = 'it\'s `a` "b".c ${env:HOME} 100%'
SPECIAL_CATEGORY = "o'k\\ ${x} é\n;--"
SPECIAL_NAME = "o'clock ${x} \\ é"

TYPED = {"name": "typed", "train": "typed_train", "test": "typed_test", "key": "id"}
DRIFTED_COLUMNS = {"single", "amount", "city", "day", "clock", "instant", "seconds", "wait"}
# These exclude every other drifted column, so their segments' predicates must use the temporal ones.
TEMPORAL = [
    TYPED | {"name": "_".join(kept_columns), "exclude": sorted(DRIFTED_COLUMNS - set(kept_columns))}
    for kept_columns in [("clock", "instant"), ("day", "wait")]
]
LARGE = {"name": "large", "relation": "large", "split_column": "split", "key": "id", "max_fit_rows": MAX_FIT_ROWS}
# The table is larger than its sample, so that the engine's executors score rows with nested values.
NESTED = LARGE | {"name": "nested", "relation": "nested", "max_fit_rows": 1_000}
MONITORED = {
    "name": "monitored",
    "relation": "deliveries",
    "key": "id",
    "train_where": "sent < date '2024-05-01'",
    "time": "sent",
    "by": "depot",
    "target": "minutes",
    "prediction": "promised",
}
GROUPED = {"name": "grouped", "relation": "visits", "split_column": "split", "key": ["id", "shop"], "group": "shop"}
SPECIAL = {"name": SPECIAL_NAME, "relation": "ref('special')", "split_column": "split", "key": SPECIAL_KEY}
KEYLESS = {"name": "keyless", "relation": "copies", "split_column": "split"}
SAMPLED_KEYLESS = LARGE | {"name": "sampled_keyless", "key": None, "exclude": "id"}

KEYED_COMPARISONS = [TYPED, *TEMPORAL, LARGE, GROUPED, SPECIAL, NESTED, MONITORED]
COMPARISONS = [*KEYED_COMPARISONS, KEYLESS, SAMPLED_KEYLESS]


def make_typed_frame(rng, row_count, first_id, is_drifted):
    """Return a column of each common type. With `is_drifted`, several columns each get a segment of a new value."""
    segment_share = 0.08 if is_drifted else 0
    amount_mean = 0.3 if is_drifted else 0

    def inject_value(values, new_value):
        return np.where(rng.random(row_count) < segment_share, new_value, values)

    def draw_times(start):
        return np.datetime64(start, "us") + rng.integers(0, THREE_DAYS_MICROSECONDS, row_count)

    columns = {
        "tiny": rng.integers(-100, 100, row_count).astype(np.int8),
        "whole": rng.integers(0, 1_000, row_count),
        "single": inject_value(rng.random(row_count), 2.1).astype(np.float32),
        "amount": rng.normal(amount_mean, 1, row_count),
        "price": [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(0, 10_000, row_count)],
        "flag": rng.random(row_count) < 0.3,
        "city": inject_value(rng.choice(["Oslo", "Zürich", "東京", ""], row_count), "Lima"),
        "day": (np.datetime64("1969-12-01") + inject_value(rng.integers(0, 60, row_count), 90)).tolist(),
        # Daylight saving time starts in New York within these three days.
        "clock": inject_value(draw_times("2024-03-09"), np.datetime64("2024-03-14T02:30:00.000001")),
        "instant": pd.to_datetime(inject_value(draw_times("2024-11-02"), np.datetime64("2024-11-07")), utc=True),
        "seconds": inject_value(rng.integers(0, 3_600, row_count), 7_200),
        "tags": [[1, 2]] * row_count,
    }
    frame = pd.DataFrame(columns).astype({"tiny": "Int8", "whole": "Int64", "flag": "boolean", "seconds": "Int64"})
    is_null = rng.random(frame.shape) < 0.03
    return frame.mask(is_null).assign(id=first_id + np.arange(row_count))


def make_split_frame(rng, row_count, shift):
    """Return train and test rows in one frame. The mean of `amount` is `shift` higher in test."""
    is_test = rng.random(row_count) < 0.4
    columns = {
        "id": rng.permutation(row_count),
        "split": np.where(is_test, "test", "train"),
        "amount": rng.normal(np.where(is_test, shift, 0)),
        "plan": rng.choice(["free", "plus", "team"], row_count),
    }
    for index in range(5):
        columns[f"noise_{index}"] = rng.normal(size=row_count)
    return pd.DataFrame(columns)


def make_nested_table(rng, row_count=2_600):
    """Return struct, list and map columns. Test rows have a lower `device.battery`, and one more tag."""
    is_test = rng.random(row_count) < 0.5
    battery_levels = rng.normal(np.where(is_test, 45, 60), 10)
    vectors = rng.normal(size=(row_count, 4))
    tag_counts = [rng.integers(1, 3) + extra_count for extra_count in is_test.astype(int)]
    tags = [["a", "b", "c"][:tag_count] for tag_count in tag_counts]
    counts = [[("clicks", int(clicks))] for clicks in rng.poisson(4, row_count)]
    return pa.table(
        {
            "id": np.arange(row_count),
            "split": np.where(is_test, "test", "train"),
            "device": [{"os": rng.choice(["ios", "android"]), "battery": level} for level in battery_levels],
            "tags": pa.array(tags, mask=rng.random(row_count) < 0.05),
            "counts": pa.array(counts, pa.map_(pa.string(), pa.int64())),
            "vector": list(vectors),
        }
    )


def make_deliveries_frame(rng, row_count=6_000):
    """Return six months of rows with predictions. In June, `distance` changes its unit and the predictions degrade."""
    sent = np.datetime64("2024-01-01") + rng.integers(0, 182, row_count)
    true_distance = rng.gamma(4, 2, row_count)
    load = rng.random(row_count)
    minutes = 3 * true_distance + 10 * load + rng.normal(size=row_count)
    distance = np.where(sent >= np.datetime64("2024-06-01"), 1.6 * true_distance, true_distance)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "sent": sent.tolist(),
            "depot": rng.choice(["north", "south"], row_count),
            "distance": distance,
            "load": load,
            "minutes": minutes,
            "promised": 3 * distance + 10 * load,
        }
    )


def write_files(directory):
    """Write each model's Parquet file to `directory`, and return the paths by model name."""
    rng = np.random.default_rng(6)
    visits = make_split_frame(rng, 2_000, shift=0)
    copies = make_split_frame(rng, 1_000, shift=1)
    special = make_split_frame(rng, 1_000, shift=0)
    shops = rng.integers(0, 200, len(visits))
    has_new_category = (special.split == "test") & (rng.random(len(special)) < 0.4)
    special["plan"] = special.plan.mask(has_new_category, SPECIAL_CATEGORY)
    frames = {
        "typed_train": make_typed_frame(rng, 2_000, first_id=0, is_drifted=False),
        "typed_test": make_typed_frame(rng, 1_500, first_id=10_000, is_drifted=True),
        "large": make_split_frame(rng, 12_000, shift=0.7),
        "visits": visits.assign(
            shop=shops, split=np.where(shops % 3 == 0, "test", "train"), area=rng.normal(size=200)[shops]
        ),
        "copies": pd.concat([copies, copies[:100]]).drop(columns="id"),
        "special": special.rename(columns={"id": SPECIAL_KEY, "plan": SPECIAL_COLUMN, "amount": "select"}),
        "deliveries": make_deliveries_frame(rng),
    }
    paths = {name: directory / f"{name}.parquet" for name in [*frames, "nested"]}
    for name, frame in frames.items():
        frame.to_parquet(paths[name], index=False)
    pq.write_table(make_nested_table(rng), paths["nested"])
    return paths


def write_models(project, paths, reader_template, interval_sql):
    """Write a model for each of `paths`.

    `reader_template` is the engine's SQL for a file's rows, and `interval_sql` converts `seconds` to an interval.
    """
    for name, path in paths.items():
        columns = f"*, {interval_sql} as wait" if name.startswith("typed") else "*"
        config = "{{ config(materialized='ephemeral') }}" if name == "special" else ""
        project.write(f"models/{name}.sql", f"{config} select {columns} from {reader_template.format(path)}")
