"""Only the columns that clearly identify or date their rows are set aside."""

import uuid

import numpy as np
import pandas as pd
import pytest
from datasets import make_column, make_dataset
from dbt_holdout.core.dataset import IdentifierKind
from dbt_holdout.preprocessing.identifiers import find_identifiers, may_be_identifier

ROW_COUNT = 400
TRAIN_INDICES = np.arange(ROW_COUNT)
TEST_INDICES = TRAIN_INDICES + ROW_COUNT


def make_dates(first, last):
    return pd.date_range(first, last, periods=ROW_COUNT).normalize()


def make_numbered_labels(train_template, test_template=None):
    test_template = test_template or train_template
    train = [train_template.format(index) for index in TRAIN_INDICES]
    test = [test_template.format(index) for index in TEST_INDICES]
    return train, test


def make_random_labels(make_label):
    rng = np.random.default_rng(0)
    train = [make_label(rng) for _ in TRAIN_INDICES]
    test = [make_label(rng) for _ in TEST_INDICES]
    return train, test


def find_table_identifiers(train, test):
    dataset = make_dataset(train, test)
    return find_identifiers(list(dataset.features.values()), dataset.partition.is_test)


CASES = [
    ("n", (TRAIN_INDICES, TEST_INDICES), IdentifierKind.SERIAL_NUMBER),
    ("order_id", (TRAIN_INDICES**3, TEST_INDICES**3), IdentifierKind.SERIAL_NUMBER),
    ("cents", (TRAIN_INDICES**3, TEST_INDICES**3), None),
    ("ref", make_numbered_labels("TRAIN_{:05}", "TEST_{:05}"), IdentifierKind.UNIQUE_LABEL),
    ("ref", make_numbered_labels("A{}", "B{}"), IdentifierKind.UNIQUE_LABEL),
    ("ref", make_random_labels(lambda rng: str(uuid.UUID(bytes=rng.bytes(16)))), IdentifierKind.UNIQUE_LABEL),
    ("url", make_numbered_labels("https://shop.com/item/{}"), IdentifierKind.NUMBERED_TEXT),
    ("address", make_numbered_labels("{} Oak Street"), IdentifierKind.NUMBERED_TEXT),
    ("location", make_random_labels(lambda rng: f"POINT({rng.normal():.7f} {rng.integers(10**7)})"), None),
    ("at", (make_dates("2020", "2023"), make_dates("2023", "2023-06")), IdentifierKind.DIVIDING_TIME),
    ("at", (make_dates("2023", "2023-06"), make_dates("2020", "2023")), IdentifierKind.DIVIDING_TIME),
    ("at", (make_dates("2024", "2026"), make_dates("2026-01-02", "2026-01-02")), IdentifierKind.DIVIDING_TIME),
    ("at", (make_dates("2023-11", "2023-11"), make_dates("2024-11", "2024-11")), IdentifierKind.DIVIDING_TIME),
    ("year", (2015 + TRAIN_INDICES % 5, np.full(ROW_COUNT, 2020)), IdentifierKind.DIVIDING_TIME),
    ("weight", (2015 + TRAIN_INDICES % 5, np.full(ROW_COUNT, 2020)), None),
    ("at", (make_dates("2020", "2023"), make_dates("2022", "2024")), None),
    ("at", (make_dates("1940", "2024"), make_dates("2025", "2025")), None),
    ("at", (make_dates("2005", "2020"), make_dates("2026", "2026")), None),
    ("at", (make_dates("1940", "1970"), make_dates("1995", "2005")), None),
    ("at", (make_dates("1971", "1975"), make_dates("1970", "1970")), None),
    ("at", (make_dates("2020", "2023"), make_dates("2199", "2199")), None),
    ("birth_date", (make_dates("2015", "2024"), make_dates("2025", "2025")), None),
]


@pytest.mark.parametrize(("name", "sides", "expected"), CASES)
def test_only_clear_identifiers_are_found(name, sides, expected):
    train, test = (pd.DataFrame({name: values}) for values in sides)
    assert find_table_identifiers(train, test).get(name) == expected


@pytest.mark.parametrize(("names", "expected"), [(["n", "x"], {"n": IdentifierKind.SERIAL_NUMBER}), (["n", "one"], {})])
def test_repeated_number_is_an_identifier_only_if_the_other_columns_show_copied_rows(names, expected):
    table = pd.DataFrame({"n": np.arange(2 * ROW_COUNT), "x": np.random.default_rng(0).random(2 * ROW_COUNT), "one": 1})
    train = pd.concat([table[names][:ROW_COUNT]] * 3)
    test = pd.concat([table[names][ROW_COUNT:]] * 3)
    assert find_table_identifiers(train, test) == expected


@pytest.mark.parametrize("copy_count", [1, 3])
@pytest.mark.parametrize(("name", "train"), [(name, sides[0]) for name, sides, kind in CASES if kind is not None])
def test_every_identifier_is_possible_from_train_alone(name, train, copy_count):
    values = pd.Series(train, name=name).repeat(copy_count)
    assert may_be_identifier(make_column(values))


@pytest.mark.parametrize(
    ("name", "train"),
    [
        ("income", TRAIN_INDICES + 0.5),
        ("rooms", TRAIN_INDICES % 7),
        ("plan", ["basic", "plus"] * 50),
        ("is_new", [True, False]),
        ("vector", list(np.eye(3))),
        ("order_id", [np.nan] * 20),
        ("birth_date", make_dates("2015", "2024")),
        ("at", make_dates("1970", "1970")),
    ],
)
def test_ordinary_feature_is_ruled_out_from_train_alone(name, train):
    assert not may_be_identifier(make_column(pd.Series(train, name=name)))
