"""Pairs of train and test columns with a known change, and the helpers that generate and encode them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from datasets import make_dataset
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.preprocessing.encoder import Encoder
from dbt_holdout.preprocessing.identifiers import find_identifiers
from pytest import approx

ROW_COUNT = 1500
FILLER_WORDS = ["the", "item", "was", "and", "very", "it", "we", "this", "so"]


def encode_dataset(dataset):
    encoder = Encoder.fit(dataset)
    return dataset, encoder, encoder.transform(dataset.features)


def encode_sides(train, test, detect_identifiers=True, **roles):
    """Return the dataset, encoder and matrix of two data frames, or of two sequences as the column `c`."""
    frames = [side if isinstance(side, pd.DataFrame) else pd.DataFrame({"c": side}) for side in (train, test)]
    dataset = make_dataset(*frames, **roles)
    if detect_identifiers:
        identifiers = find_identifiers(list(dataset.features.values()), dataset.partition.is_test)
        dataset = replace(dataset, identifiers=identifiers)
    return encode_dataset(dataset)


def replace_head(values, share, replacement):
    """Replace the first `share` of `values`."""
    values = pd.Series(values)
    return values.mask(np.arange(len(values)) < share * len(values), replacement)


def draw_normal(random, count=ROW_COUNT):
    return random.normal(size=count)


def draw_normal_below(random, limit):
    values = draw_normal(random)
    return np.resize(values[values < limit], ROW_COUNT) + draw_normal(random) / 1e6


def draw_amounts(random, sigma, decimals):
    return random.lognormal(9, sigma, ROW_COUNT).round(decimals)


def draw_plans(random, shares=(0.5, 0.3, 0.2)):
    return random.choice(["basic", "plus", "pro"], ROW_COUNT, p=shares)


def draw_timestamps(random, start, day_count):
    return pd.Timestamp(start) + pd.to_timedelta(random.integers(day_count * 86_400, size=ROW_COUNT), "s")


def draw_weekday_timestamps(random):
    timestamps = draw_timestamps(random, "2020", 900)
    return timestamps[timestamps.day_of_week < 5]


def draw_names(random, count=ROW_COUNT):
    return ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (count, 8))]


def draw_reviews(random, word):
    return [" ".join(words) for words in random.choice([word, *FILLER_WORDS], (ROW_COUNT, 8))]


def draw_points(random, y_offset):
    return [f"POINT({x:.6f} {y + y_offset:.6f})" for x, y in random.random((ROW_COUNT, 2))]


def draw_vectors(random, mean):
    return list(random.normal(mean, size=(ROW_COUNT, 64)))


def format_serials(template, parts=("",) * ROW_COUNT, start=0):
    return [template.format(serial=serial, part=part) for serial, part in enumerate(parts, start)]


@dataclass(frozen=True)
class ChangeCase:
    """How to generate each side from a random generator, and the change that is expected."""

    make_train: Callable
    make_test: Callable
    code: FindingCode
    values: dict

    def encode(self):
        random = np.random.default_rng(0)
        return encode_sides(self.make_train(random), self.make_test(random))


CHANGE_CASES = {
    "more nulls": ChangeCase(
        draw_normal,
        lambda random: replace_head(draw_normal(random), 0.06, np.nan),
        FindingCode.NULL_SHARE_INCREASE,
        {"train_share": 0, "test_share": 0.06},
    ),
    "fewer nulls": ChangeCase(
        lambda random: replace_head(draw_normal(random), 0.06, np.nan),
        draw_normal,
        FindingCode.NULL_SHARE_DECREASE,
        {"train_share": 0.06, "test_share": 0},
    ),
    "sentinel": ChangeCase(
        draw_normal,
        lambda random: replace_head(draw_normal(random), 0.04, -999),
        FindingCode.VALUE_SHARE_CHANGE,
        {"value": -999, "train_share": 0, "test_share": 0.04},
    ),
    "zeros": ChangeCase(
        lambda random: draw_amounts(random, 1, 0),
        lambda random: replace_head(draw_amounts(random, 1, 0), 0.2, 0),
        FindingCode.VALUE_SHARE_CHANGE,
        {"value": 0, "train_share": 0, "test_share": 0.2},
    ),
    "imputed mean": ChangeCase(
        draw_normal,
        lambda random: replace_head(draw_normal(random), 0.05, 0.0123456),
        FindingCode.VALUE_SHARE_CHANGE,
        {"value": 0.0123456},
    ),
    "boolean": ChangeCase(
        lambda random: np.arange(ROW_COUNT) < 105,
        lambda random: np.zeros(ROW_COUNT, bool),
        FindingCode.VALUE_SHARE_CHANGE,
        {"kind": "boolean", "value": 1, "train_share": 0.07, "test_share": 0},
    ),
    "lost tail": ChangeCase(
        draw_normal,
        lambda random: draw_normal_below(random, 1.5),
        FindingCode.RANGE_SHARE_CHANGE,
        {"low": approx(1.5, abs=0.05), "high": None, "test_share": 0},
    ),
    "other unit": ChangeCase(
        lambda random: draw_amounts(random, 0.6, 2),
        lambda random: 100 * draw_amounts(random, 0.6, 2),
        FindingCode.LOCATION_SHIFT,
        {"train_median": approx(8100, rel=0.1), "test_median": approx(810_000, rel=0.1), "is_rescaled": True},
    ),
    "wider spread": ChangeCase(
        draw_normal,
        lambda random: 1.7 * draw_normal(random),
        FindingCode.SPREAD_CHANGE,
        {"is_wider": True, "train_high": approx(1.28, rel=0.1), "test_high": approx(2.18, rel=0.1)},
    ),
    "more decimals": ChangeCase(
        lambda random: (20 * draw_normal(random)).round(),
        lambda random: (20 * draw_normal(random)).round(1),
        FindingCode.RANGE_SHARE_CHANGE,
        {"transform": "decimal places", "low": 1, "high": None, "train_share": 0},
    ),
    "perturbation": ChangeCase(
        lambda random: random.choice([0.1, 0.25], ROW_COUNT),
        lambda random: random.choice([0.1, 0.25], ROW_COUNT) + 1e-6,
        FindingCode.VALUE_PERTURBATION,
        {"distance": 1e-6, "test_share": 1},
    ),
    "new level": ChangeCase(
        draw_plans,
        lambda random: replace_head(draw_plans(random), 0.05, "team"),
        FindingCode.NEW_VALUES,
        {"levels": ["team"], "value_count": 1, "test_share": 0.05},
    ),
    "lost level": ChangeCase(
        draw_plans,
        lambda random: draw_plans(random, (0.6, 0.4, 0)),
        FindingCode.LOST_VALUES,
        {"levels": ["pro"], "value_count": 1},
    ),
    "hidden character": ChangeCase(
        draw_plans,
        lambda random: replace_head(draw_plans(random), 0.1, "pro\xa0"),
        FindingCode.NEW_VALUES,
        {"levels": ["pro\xa0"]},
    ),
    "many new levels": ChangeCase(
        draw_plans,
        lambda random: replace_head(draw_plans(random), 0.06, pd.Series(draw_names(random))),
        FindingCode.NEW_VALUES,
        {"levels": [], "value_count": 90, "test_share": 0.06},
    ),
    "constant date": ChangeCase(
        lambda random: draw_timestamps(random, "2020", 900),
        lambda random: [pd.Timestamp(0)] * ROW_COUNT,
        FindingCode.VALUE_SHARE_CHANGE,
        {"kind": "timestamp", "value": 0},
    ),
    "lost weekends": ChangeCase(
        lambda random: draw_timestamps(random, "2020", 900),
        draw_weekday_timestamps,
        FindingCode.RANGE_SHARE_CHANGE,
        {"transform": "day of the week", "low": 5, "high": None},
    ),
    "lost time of day": ChangeCase(
        lambda random: draw_timestamps(random, "2020", 365),
        lambda random: draw_timestamps(random, "2021", 30).normalize(),
        FindingCode.VALUE_SHARE_CHANGE,
        {"transform": "time of day", "value": 1},
    ),
    "placeholder date": ChangeCase(
        lambda random: draw_timestamps(random, "2020", 365),
        lambda random: replace_head(draw_timestamps(random, "2021", 30), 0.1, pd.Timestamp(0)),
        FindingCode.VALUE_SHARE_CHANGE,
        {"transform": "placeholder dates", "value": 1},
    ),
    "null identifiers": ChangeCase(
        lambda random: np.arange(ROW_COUNT),
        lambda random: replace_head(np.arange(ROW_COUNT) + ROW_COUNT, 0.09, np.nan),
        FindingCode.NULL_SHARE_INCREASE,
        {"train_share": 0, "test_share": 0.09},
    ),
    "identifier format": ChangeCase(
        lambda random: format_serials("ORD-{serial}"),
        lambda random: format_serials("{serial}", start=ROW_COUNT),
        FindingCode.VALUE_SHARE_CHANGE,
        {"transform": "format", "value": "A-9"},
    ),
    "host": ChangeCase(
        lambda random: format_serials("user{serial}@{part}.com", draw_plans(random)),
        lambda random: format_serials("user{serial}@{part}.com", draw_plans(random, (0.3, 0.1, 0.6)), ROW_COUNT),
        FindingCode.VALUE_SHARE_CHANGE,
        {"transform": "host", "value": "pro.com"},
    ),
    "upper case": ChangeCase(
        draw_names,
        lambda random: replace_head(draw_names(random), 0.06, pd.Series(draw_names(random)).str.upper()),
        FindingCode.VALUE_SHARE_CHANGE,
        {"transform": "shape", "value": "A"},
    ),
    "coordinate": ChangeCase(
        lambda random: draw_points(random, 0),
        lambda random: draw_points(random, 0.3),
        FindingCode.LOCATION_SHIFT,
        {"transform": "second number", "train_median": approx(0.5, abs=0.05), "test_median": approx(0.8, abs=0.05)},
    ),
    "new word": ChangeCase(
        lambda random: draw_reviews(random, "so"),
        lambda random: draw_reviews(random, "awful"),
        FindingCode.TERM_SHARE_CHANGE,
        {"term": "awful"},
    ),
    "embedding": ChangeCase(
        lambda random: draw_vectors(random, 0),
        lambda random: draw_vectors(random, 0.15),
        FindingCode.EMBEDDING_SHIFT,
        {"standardized_distance": approx(1.1, abs=0.3)},
    ),
}
