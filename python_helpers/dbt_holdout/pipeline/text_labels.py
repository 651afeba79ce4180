"""Reads a target of numbered classes as text when some of its labels are not numbers.

Parsing `0`, `1` and `paused` as numbers would turn the third class into nulls, which count as unknown labels.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dbt_holdout.core.column import Column, ColumnKind
from dbt_holdout.core.formatting import format_exact_number
from dbt_holdout.performance.task import MAX_INTEGER_CLASSES


def find_text_label_columns(sides: Sequence[Mapping[str, Column]], target: str, prediction: str | None) -> list[str]:
    """Return the columns to read as text: none, the target, or the target and a prediction of its classes.

    Parameters
    ----------
    sides
        Each side's parsed columns of the target and of the prediction.
    """
    labels = _get_distinct_numbers(sides, target)
    has_unparsed_text = any(column.unparsed_from == target for columns in sides for column in columns.values())
    if not has_unparsed_text or labels is None or len(labels) > MAX_INTEGER_CLASSES:
        return []
    predictions = _get_distinct_numbers(sides, prediction) if prediction else None
    if prediction and predictions is not None and np.isin(predictions, labels).all():
        return [target, prediction]
    return [target]


def convert_to_text_labels(columns: Mapping[str, Column], name: str) -> Column:
    """Return the column `name` as text, with its unparsed text in place of the nulls that stand for it."""
    column = columns[name]
    numbers, number_indices = np.unique(column.values, return_inverse=True)
    texts = [None if np.isnan(number) else format_exact_number(column.kind, number) for number in numbers]
    labels = np.array(texts, object)[number_indices]
    for unparsed in columns.values():
        if unparsed.unparsed_from == name:
            labels[~unparsed.is_null] = unparsed.strings[unparsed.values[~unparsed.is_null]]
    return Column.from_text(name, pa.array(labels, pa.string()))


def _get_distinct_numbers(sides: Sequence[Mapping[str, Column]], name: str) -> np.ndarray | None:
    """Return the column's distinct values other than null, or None if it holds neither numbers nor booleans."""
    columns = [columns[name] for columns in sides if name in columns]
    if not columns or columns[0].kind not in (ColumnKind.NUMBER, ColumnKind.BOOLEAN):
        return None
    return np.unique(np.concatenate([column.values[~column.is_null] for column in columns]))
