"""Convert keys to the same canonical text as the macros do. docs/splits.md defines it."""

import datetime
import decimal
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dbt_holdout.splits.key_storage import convert_to_arrow, normalize_storage

TEXT_TYPE = pa.large_string()
# The years that every engine formats with four digits.
MIN_YEAR = 1
MAX_YEAR = 9999
# A double holds every integer of up to this many bits. No engine has a wider float.
MAX_SIGNIFICAND_BITS = 53
# Every integer of up to 18 digits fits in 64 bits. One of 19 digits may or may not.
SHORT_INTEGER_PATTERN = "^(0|-?[1-9][0-9]{0,17})$"
LONG_INTEGER_PATTERN = "-?[1-9][0-9]{18}"
INT64_RANGE = range(-(2**63), 2**63)


def compute_key_text(column: pd.Series) -> pa.LargeStringArray:
    """Convert each value of a key column to its canonical text.

    Parameters
    ----------
    column : pandas.Series
        One part of a key, in any dtype.

    Returns
    -------
    pyarrow.LargeStringArray
        The text of each value, or null where the value is missing.

    Raises
    ------
    ValueError
        If a value has no canonical text. The message names the column.
    """
    try:
        return _format_column(normalize_storage(column))
    except UnicodeEncodeError:
        rule = "a text key must be valid Unicode"
        raise _make_key_error(column, rule, "a lone surrogate", "Read the source with its correct encoding.") from None


def convert_key_to_int64(column: pd.Series) -> pa.Int64Array:
    """Convert a key column to the integers that the crc32 method hashes.

    42, 42.0 and '42' are the same key. '042' raises ValueError, since it is not an integer's canonical text.
    """
    column = normalize_storage(column)
    if column.dtype.kind == "i":
        return convert_to_arrow(column).cast(pa.int64())
    texts = compute_key_text(column)
    is_short_integer = pc.match_substring_regex(texts, SHORT_INTEGER_PATTERN)
    for text in texts.filter(pc.invert(is_short_integer)).to_pylist():
        if not re.fullmatch(LONG_INTEGER_PATTERN, text) or int(text) not in INT64_RANGE:
            rule = "the crc32 method needs an integer key that fits 64 bits"
            raise _make_key_error(column, rule, f"another value of type {column.dtype}", "Use the default method, md5.")
    return texts.cast(pa.int64())


def _format_column(column: pd.Series) -> pa.LargeStringArray:
    """Format a column with the rule for its dtype."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _format_categories(column)
    if column.dtype.kind in "iub" or pd.api.types.infer_dtype(column) == "string":
        return convert_to_arrow(column).cast(TEXT_TYPE)
    if column.dtype.kind == "f":
        return _format_floats(column)
    if column.dtype.kind == "M":
        return _format_times(column)
    return _format_objects(column)


def _format_categories(column: pd.Series) -> pa.LargeStringArray:
    """Format each category that occurs once, and look up each row's text by its code."""
    categorical = column.cat.remove_unused_categories().cat
    categories = pd.Series(categorical.categories, dtype=categorical.categories.dtype, name=column.name)
    codes = categorical.codes.to_numpy()
    return compute_key_text(categories).take(pa.array(codes, mask=codes < 0))


def _format_floats(column: pd.Series) -> pa.LargeStringArray:
    """Format floats as integers, or raise ValueError if one is not exactly an integer."""
    float_type = np.dtype(f"f{column.dtype.itemsize}")
    significand_bits = min(np.finfo(float_type).nmant + 1, MAX_SIGNIFICAND_BITS)
    values = column.to_numpy(dtype=np.promote_types(float_type, np.float64), na_value=np.nan)
    is_missing = np.isnan(values)
    rule = "a floating-point key must be whole and below 2^53 (2^24 in single precision, 2^11 in half precision)"
    fix = "Read it as an integer, a Decimal or text."
    # From this magnitude up, adjacent integers share one float, so an id may already have lost its last digits.
    if np.any(np.abs(values) >= 2.0**significand_bits):
        raise _make_key_error(column, rule, f"a {float_type} of magnitude 2^{significand_bits} or more", fix)
    if np.any(~is_missing & (values != np.floor(values))):
        raise _make_key_error(column, rule, "a value with a fractional part", fix)
    integers = np.where(is_missing, 0, values).astype(np.int64)
    return pa.array(integers, mask=is_missing).cast(TEXT_TYPE)


def _format_times(column: pd.Series) -> pa.LargeStringArray:
    """Format dates and timestamps in UTC, without trailing zeros in the fraction or a time of midnight."""
    times = convert_to_arrow(column)
    if pa.types.is_timestamp(times.type):
        # Arrow stores UTC, so removing the time zone converts to UTC.
        times = times.cast(pa.timestamp(times.type.unit))
    years = pc.year(times)
    is_out_of_range = pc.or_(pc.less(years, MIN_YEAR), pc.greater(years, MAX_YEAR))
    if pc.any(is_out_of_range).as_py():
        rule = f"a date or timestamp key must lie in the years {MIN_YEAR} to {MAX_YEAR}"
        raise _make_key_error(column, rule, "a year outside that range", "Convert it to text.")

    texts = times.cast(TEXT_TYPE)
    has_fraction = pc.match_substring(texts, ".")
    trimmed_texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    texts = pc.if_else(has_fraction, trimmed_texts, texts)
    is_midnight = pc.ends_with(texts, " 00:00:00")
    return pc.if_else(is_midnight, pc.replace_substring(texts, " 00:00:00", ""), texts)


def _format_objects(column: pd.Series) -> pa.LargeStringArray:
    """Format Python objects one type at a time, since converting a mixed column would turn integers into floats."""
    values = column.to_numpy(dtype=object)
    texts = np.full(len(values), None, dtype=object)
    non_null_indices = np.flatnonzero(~pd.isna(values))
    get_types = np.frompyfunc(type, 1, 1)
    type_codes, value_types = pd.factorize(get_types(values[non_null_indices]))
    for type_code, value_type in enumerate(value_types):
        indices = non_null_indices[type_codes == type_code]
        texts[indices] = _format_objects_of_type(column, value_type, values[indices])
    return pa.array(texts, TEXT_TYPE)


def _format_objects_of_type(column: pd.Series, value_type: type, values: np.ndarray) -> list[str]:
    """Format the `values` of `column` whose Python type is `value_type`."""
    if issubclass(value_type, str):
        return list(values)
    if issubclass(value_type, bool | np.bool_):
        return ["true" if value else "false" for value in values]
    # NumPy's timedelta64 is a subclass of its integer type.
    if issubclass(value_type, int | np.integer) and value_type is not np.timedelta64:
        return [str(int(value)) for value in values]
    if issubclass(value_type, uuid.UUID):
        return [str(value) for value in values]
    if issubclass(value_type, decimal.Decimal):
        return [_format_decimal(column, value) for value in values]
    if issubclass(value_type, float | np.floating):
        floats = pd.Series(values.astype(value_type), name=column.name)
        return _format_floats(floats).to_pylist()
    if issubclass(value_type, pd.Timestamp | np.datetime64):
        times = pd.Series(pd.to_datetime(values, utc=True), name=column.name)
        return _format_times(times).to_pylist()
    if issubclass(value_type, datetime.date):
        arrow_type = pa.timestamp("us") if issubclass(value_type, datetime.datetime) else pa.date32()
        times = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, arrow_type)), name=column.name)
        return _format_times(times).to_pylist()
    raise _make_type_error(column, value_type.__name__)


def _format_decimal(column: pd.Series, value: decimal.Decimal) -> str:
    """Format a decimal of `column` without an exponent or trailing zeros in the fraction."""
    if not value.is_finite():
        raise _make_type_error(column, str(value))
    # Decimal.normalize() would round to the context's 28 digits.
    text = format(value, "f") if value else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _make_type_error(column: pd.Series, type_name: str) -> ValueError:
    """Build the error for a value of `column` whose type has no canonical text."""
    rule = "a key must be a number, text, UUID, boolean, date or timestamp"
    return _make_key_error(column, rule, type_name, "Convert it to one of these.")


def _make_key_error(column: pd.Series, rule: str, description: str, fix: str) -> ValueError:
    """Build the error for a value of `column` that violates `rule`. `description` must not quote the value."""
    location = "holdout" if column.name is None else f"holdout, column {column.name!r}"
    return ValueError(f"{location}: {rule}, got {description}. {fix}")
