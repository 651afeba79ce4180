"""Instants around a cutoff of 2024-03-10 and a gap of two days, when daylight saving time starts in New York."""

EXPECTED_SPLITS = {
    "1969-12-31 23:59:59.5": "train",
    "2024-03-07 23:59:59.999999": "train",
    "2024-03-08 00:00:00": "unused",
    "2024-03-09 23:59:59.999999": "unused",
    "2024-03-10 00:00:00": "test",
    "2024-03-10 02:30:00": "test",
    "2099-01-01 00:00:00": "test",
    "9999-12-31 00:00:00": "test",
}


def build_instants_model(naive_type="timestamp", zoned_type="timestamptz"):
    """Build a model that splits each instant as a date, a naive timestamp and a zoned one, and also a row of NULLs."""
    selects = []
    for index, instant in enumerate(EXPECTED_SPLITS):
        date = f"date '{instant[:10]}'"
        naive_time = f"{naive_type} '{instant}'"
        zoned_time = f"{zoned_type} '{instant}+00:00'"
        selects.append(f"select {index} as n, {date} as d, {naive_time} as naive, {zoned_time} as zoned")
    selects.append("select 99, null, null, null")
    splits = ", ".join(
        f"{{{{ holdout.split_by_time('{column}', '2024-03-10', gap_days=2) }}}} as by_{column}"
        for column in ("d", "naive", "zoned")
    )
    return f"select n, {splits} from ({' union all '.join(selects)}) as instants"


def assert_instant_splits(rows):
    """Assert that the `rows` of the instants model have the expected split in all three columns."""
    splits = rows.sort_values("n").drop(columns="n").fillna("NULL")
    expected = [[split] * 3 for split in [*EXPECTED_SPLITS.values(), "NULL"]]
    assert splits.to_numpy().tolist() == expected
