"""Run NannyML's domain classifier and performance estimate for each month: monitor.py STREAM.parquet FIRST_TEST_DAY.

This runs in NannyML's environment.
"""

import sys

import nannyml
import pandas as pd

MONTHLY_CHUNKS = {"timestamp_column_name": "time", "chunk_period": "M"}


def main() -> None:
    """Fit both calculators on the rows before the first test day, and apply them to the rest."""
    stream_path, first_test_day = sys.argv[1:]
    rows = pd.read_parquet(stream_path)
    train = rows[rows["time"] < first_test_day]
    test = rows[rows["time"] >= first_test_day]
    features = list(rows.columns.drop(["row_key", "y", "p", "time"]))
    nannyml.DomainClassifierCalculator(features, **MONTHLY_CHUNKS).fit(train).calculate(test)
    nannyml.DLE(features, y_pred="p", y_true="y", metrics=["mae"], **MONTHLY_CHUNKS).fit(train).estimate(test)


if __name__ == "__main__":
    main()
