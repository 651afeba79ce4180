"""The sentences for a change in one column."""

import calendar
from collections.abc import Callable, Mapping
from typing import Any

from dbt_holdout.core.column import ColumnKind
from dbt_holdout.core.finding import Change
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import (
    format_count,
    format_exact_number,
    format_list,
    format_name,
    format_percent,
    format_shares,
    quote_label,
)
from dbt_holdout.preprocessing.transforms import Midnight, Placeholder, TransformTitle, format_precision

MAX_EXAMPLE_LEVELS = 2
"""Levels that are too many to list are illustrated by this many."""
MIN_FAULT_RATIO = 5
"""Shares this far apart suggest a fault in those rows, rather than a change in the population."""
MIN_MENTIONED_CHANCE_FRACTION = 0.05
"""The share of new or lost values that chance would give is mentioned if it exceeds this fraction of the real one."""
LAST_WEEKDAY = 6
LAST_MONTH = 11
LAST_HOUR = 23
WITHHELD_CLAUSE = "which too few rows or groups hold to quote"

PREDICATE_TEMPLATES: dict[str | None, str] = {
    None: "is {}",
    TransformTitle.LENGTH: "is {} characters long",
    TransformTitle.SHAPE: "has the shape {} (A and a are letters, 9 digits, u non-ASCII)",
    TransformTitle.FORMAT: "has the format {} (A is letters, 9 digits, # a mix)",
    TransformTitle.PREFIX: "starts with {}",
    TransformTitle.SUFFIX: "ends with {}",
    TransformTitle.HOST: "has the host {}",
    TransformTitle.FIRST_NUMBER: "has a first number of {}",
    TransformTitle.SECOND_NUMBER: "has a second number of {}",
    TransformTitle.THIRD_NUMBER: "has a third number of {}",
    TransformTitle.NORM: "has a norm of {}",
    TransformTitle.COMPONENT: "has a principal component of {}",
}
"""For each transform, what is said of rows with a given level or range."""

DEFAULT_ADVICE = "Find out why {name} changed upstream, and fix it or retrain on rows like test's."
LEVEL_ADVICE = "Find out why the mix of {name} changed, and fix it upstream or retrain on rows like test's."
TEXT_ADVICE = "Check that {name} comes from the same source, in the same format, on both sides."
TRANSFORM_ADVICE: dict[str, str] = {
    TransformTitle.PRECISION: "Check that {name} is measured and rounded the same way on both sides.",
    TransformTitle.WEEKDAY: DEFAULT_ADVICE,
    TransformTitle.MONTH: DEFAULT_ADVICE,
    TransformTitle.HOUR: "Check that {name} has the same time zone and precision on both sides.",
    TransformTitle.MIDNIGHT: "Find where {name} loses its time of day upstream.",
    TransformTitle.PLACEHOLDER: "Find where {name} gets its placeholder upstream.",
    TransformTitle.LENGTH: TEXT_ADVICE,
    TransformTitle.SHAPE: TEXT_ADVICE,
    TransformTitle.FORMAT: TEXT_ADVICE,
    TransformTitle.PREFIX: TEXT_ADVICE,
    TransformTitle.SUFFIX: TEXT_ADVICE,
    TransformTitle.HOST: TEXT_ADVICE,
    TransformTitle.FIRST_NUMBER: TEXT_ADVICE,
    TransformTitle.SECOND_NUMBER: TEXT_ADVICE,
    TransformTitle.THIRD_NUMBER: TEXT_ADVICE,
    TransformTitle.TERMS: TEXT_ADVICE,
    TransformTitle.NORM: "Check that one model, with the same scaling, made {name} on both sides.",
    TransformTitle.COMPONENT: "Check that one model made {name} on both sides, and then what changed in its inputs.",
}
CODE_ADVICE = {
    FindingCode.NULL_SHARE_INCREASE: "Find where {name} is lost upstream of test.",
    FindingCode.NULL_SHARE_DECREASE: "Find where {name} is lost upstream of train.",
    FindingCode.NEW_VALUES: "Map the new values of {name} to those of train, or retrain on rows that have them.",
    FindingCode.LOST_VALUES: "Find out why test lacks some of train's values of {name}.",
    FindingCode.EMBEDDING_SHIFT: TRANSFORM_ADVICE[TransformTitle.COMPONENT],
    FindingCode.VALUE_PERTURBATION: TRANSFORM_ADVICE[TransformTitle.PRECISION],
}
"""The advice that depends on the code alone."""

type ChangeValues = Mapping[str, Any]


def describe_change(change: Change) -> str:
    """Describe a change in a phrase that follows the column's name.

    Parameters
    ----------
    change
        A change with any code of kind COLUMN but STUCK_VALUE and UNUSUAL_COLUMN.

    Returns
    -------
    str
        For example, `is null in 0% of train and 6% of test`.
    """
    phrase = _DESCRIBERS[change.code](change.values)
    exceeding_rows = change.values.get("exceeding_rows")
    if exceeding_rows is None:
        return phrase
    return f"{phrase}; it {_describe_share_change(exceeding_rows['values'])}"


def advise_on_change(change: Change) -> str:
    """Recommend what to do about a change.

    Parameters
    ----------
    change
        A change with any code of kind COLUMN but STUCK_VALUE and UNUSUAL_COLUMN.

    Returns
    -------
    str
        An imperative sentence that names the column.
    """
    name = format_name(change.feature)
    values = change.values
    if change.code in CODE_ADVICE:
        return CODE_ADVICE[change.code].format(name=name)
    if change.code is FindingCode.UNPARSED_TEXT_CHANGE:
        return f"Write the values of {format_name(values['parsed_feature'])} the same way on both sides."
    if change.code is FindingCode.RELATION_CHANGE:
        return f"Check how {name} and {format_name(values['other_feature'])} are computed and joined upstream."
    if values.get("is_rescaled"):
        return f"Check that {name} has one unit on both sides."
    if values.get("transform"):
        return TRANSFORM_ADVICE[values["transform"]].format(name=name)
    if _suggests_faulty_rows(values):
        rows = f"rows whose {name} {_describe_rows(values).rstrip(',')}"
        if values["test_share"] > values["train_share"]:
            return f"Find where test gets its {rows}."
        return f"Find out why test lacks {rows}."
    template = LEVEL_ADVICE if values["kind"] == ColumnKind.TEXT else DEFAULT_ADVICE
    return template.format(name=name)


def _suggests_faulty_rows(values: ChangeValues) -> bool:
    """Return whether one value or range is `MIN_FAULT_RATIO` times as common on one side."""
    if "value" not in values and "low" not in values:
        return False
    smaller_share, larger_share = sorted([values["train_share"], values["test_share"]])
    return larger_share >= MIN_FAULT_RATIO * smaller_share


def _append_shares(predicate: str, values: ChangeValues) -> str:
    """Append both sides' shares to what is said of some rows."""
    return f"{predicate} in {format_shares(values['train_share'], values['test_share'])}"


def _format_number(values: ChangeValues, number: float) -> str:
    """Format a number on the scale that `values` specifies."""
    return format_exact_number(ColumnKind(values["kind"]), number, values.get("single_precision", False))


def _quote_levels(levels: list[str]) -> list[str]:
    """Quote each of `levels`."""
    return [quote_label(level) for level in levels]


def _format_examples(levels: list[str]) -> str:
    """Return `, such as 'a' and 'b',` or, if no level may be shown, an empty string."""
    return f", such as {format_list(_quote_levels(levels[:MAX_EXAMPLE_LEVELS]))}," if levels else ""


def _describe_rows(values: ChangeValues) -> str:
    """Describe the value, the levels or the range that some rows have."""
    if "levels" in values:
        return _describe_level_union(values)
    if values["kind"] == ColumnKind.TEXT:
        return _describe_level(values)
    if "value" not in values:
        return _describe_range(values, values["low"], values["high"])
    if values.get("transform") is None and values["kind"] == ColumnKind.NUMBER:
        return f"is exactly {_format_number(values, values['value'])}"
    return _describe_range(values, values["value"], values["value"])


def _describe_level_union(values: ChangeValues) -> str:
    """Describe rows that have one of several levels."""
    levels = values["levels"]
    if len(levels) == values["value_count"]:
        return f"is {' or '.join(_quote_levels(levels))}"
    return f"is one of {values['value_count']:,} levels{_format_examples(levels)}"


def _describe_level(values: ChangeValues) -> str:
    """Describe rows that have one level, or any of the rare levels."""
    transform = values.get("transform")
    noun = transform or "value"
    if "common_level_count" in values:
        return f"has a {noun} other than its {values['common_level_count']:,} commonest"
    if values["value"] is None:
        return f"has one {noun}, {WITHHELD_CLAUSE},"
    return PREDICATE_TEMPLATES[transform].format(quote_label(values["value"]))


def _describe_range(values: ChangeValues, low: float | None, high: float | None) -> str:
    """Describe rows from `low` to `high` on the scale that `values` specifies. None is an open end."""
    transform = values.get("transform")
    if transform in PREDICATE_TEMPLATES:
        return PREDICATE_TEMPLATES[transform].format(_format_interval(values, low, high))
    first = 0 if low is None else int(low)
    match transform:
        case TransformTitle.PRECISION:
            return _describe_min_precision(first) if high is None else _describe_max_precision(int(high))
        case TransformTitle.WEEKDAY:
            last = LAST_WEEKDAY if high is None else int(high)
            return f"falls on a {_join_ends(calendar.day_name[first], calendar.day_name[last])}"
        case TransformTitle.MONTH:
            last = LAST_MONTH if high is None else int(high)
            return f"falls in {_join_ends(calendar.month_name[first + 1], calendar.month_name[last + 1])}"
        case TransformTitle.HOUR:
            last = LAST_HOUR if high is None else int(high)
            return f"falls between {first:02}:00 and {last:02}:59"
        case TransformTitle.MIDNIGHT:
            return f"is {Midnight.labels[first]}"
        case TransformTitle.PLACEHOLDER:
            return f"is {Placeholder.labels[first]}"
    raise ValueError(f"The transform {transform!r} has no wording for a range. Add it to PREDICATE_TEMPLATES.")


def _join_ends(first: str, last: str) -> str:
    """Return `first to last`, or one of them if they are equal."""
    return first if first == last else f"{first} to {last}"


def _format_interval(values: ChangeValues, low: float | None, high: float | None) -> str:
    """Format an interval of numbers or times, of which at most one end is None."""
    is_time = values["kind"] == ColumnKind.TIMESTAMP
    ends = [_format_number(values, end) for end in (low, high) if end is not None]
    if low is None:
        return f"{ends[0]} or earlier" if is_time else f"at most {ends[0]}"
    if high is None:
        return f"{ends[0]} or later" if is_time else f"at least {ends[0]}"
    return ends[0] if ends[0] == ends[1] else f"between {ends[0]} and {ends[1]}"


def _describe_max_precision(decimals: int) -> str:
    """Describe numbers for which `Precision` gives at most `decimals`."""
    precision = format_precision(decimals)
    if decimals > 0:
        return f"has at most {precision}"
    return f"is a {precision}" if decimals == 0 else f"is a {precision} other than 0"


def _describe_min_precision(decimals: int) -> str:
    """Describe numbers for which `Precision` gives at least `decimals`."""
    if decimals == 1:
        return "has decimals"
    excluded_precision = format_precision(decimals - 1)
    return f"has more than {excluded_precision}" if decimals > 1 else f"is 0 or not a {excluded_precision}"


def _describe_share_change(values: ChangeValues) -> str:
    """Describe a change in the share of a value, of several levels or of a range."""
    return _append_shares(_describe_rows(values), values)


def _describe_null_change(values: ChangeValues) -> str:
    """Describe a change in the share of nulls."""
    return _append_shares("is null", values)


def _describe_unparsed_text(values: ChangeValues) -> str:
    """Describe a change in the share of text that could not be parsed."""
    if values["has_leading_zeros"]:
        return _append_shares("has leading zeros", values)
    if values["example"] is None:
        return _append_shares("holds text that cannot be parsed", values)
    return _append_shares(f"holds text such as {quote_label(values['example'])}", values)


def _describe_term_change(values: ChangeValues) -> str:
    """Describe a change in the share of rows that contain a word."""
    term = f"one word, {WITHHELD_CLAUSE}," if values["term"] is None else quote_label(values["term"])
    return _append_shares(f"contains {term}", values)


def _format_unshared_values(values: ChangeValues, adjective: str = "") -> str:
    """List the values that one side lacks, or count them and give examples."""
    noun = adjective + ("level" if values["kind"] == ColumnKind.TEXT else "value")
    levels = values["levels"]
    if len(levels) != values["value_count"]:
        return format_count(values["value_count"], noun) + _format_examples(levels)
    inflected_noun = noun if len(levels) == 1 else f"{noun}s"
    return f"the {inflected_noun} {format_list(_quote_levels(levels))}"


def _format_chance_share(values: ChangeValues, share: float) -> str:
    """Return a parenthesis with the share that chance would give or, if that is negligible, an empty string."""
    if values["chance_share"] <= MIN_MENTIONED_CHANCE_FRACTION * share:
        return ""
    return f" (chance would give {format_percent(values['chance_share'])})"


def _describe_new_values(values: ChangeValues) -> str:
    """Describe the values that only test has, and the lost levels that they may replace."""
    share = values["test_share"]
    phrase = f"has {_format_unshared_values(values, 'new ')} in {format_percent(share)} of test and none of train"
    chance = _format_chance_share(values, share)
    if chance or not values["lost_levels"]:
        return phrase + chance
    lost_levels = _quote_levels(values["lost_levels"][:MAX_EXAMPLE_LEVELS])
    unlisted_count = values["lost_level_count"] - len(lost_levels)
    if unlisted_count:
        lost_levels.append(f"{unlisted_count:,} more")
    return f"{phrase}, and has lost {format_list(lost_levels)}"


def _describe_lost_values(values: ChangeValues) -> str:
    """Describe the values that only train has."""
    share = values["train_share"]
    lost_values = _format_unshared_values(values).rstrip(",")
    return f"has lost {lost_values}, which held {format_percent(share)} of train{_format_chance_share(values, share)}"


def _describe_mix_change(values: ChangeValues) -> str:
    """Describe a change in the mix of levels, by the level that moved most."""
    return f"changed its mix: it {_describe_share_change(values)}"


def _format_transform_suffix(values: ChangeValues) -> str:
    """Return ` in its length` or the like or, for a column's own values, an empty string."""
    return f" in its {values['transform']}" if values.get("transform") else ""


def _describe_location_shift(values: ChangeValues) -> str:
    """Describe a shift by the sides' medians."""
    direction = "up" if values["test_median"] > values["train_median"] else "down"
    train_median = _format_number(values, values["train_median"])
    test_median = _format_number(values, values["test_median"])
    medians = f"median {train_median} in train and {test_median} in test"
    return f"shifted {direction}{_format_transform_suffix(values)}: {medians}"


def _describe_spread_change(values: ChangeValues) -> str:
    """Describe a change in spread by each side's middle 80%."""
    comparative = "wider" if values["is_wider"] else "narrower"
    train_range = f"{_format_number(values, values['train_low'])} to {_format_number(values, values['train_high'])}"
    test_range = f"{_format_number(values, values['test_low'])} to {_format_number(values, values['test_high'])}"
    ranges = f"the middle 80% is {train_range} in train and {test_range} in test"
    return f"has a {comparative} spread{_format_transform_suffix(values)}: {ranges}"


def _describe_embedding_shift(values: ChangeValues) -> str:
    """Describe a shift of the mean vector."""
    distance = values["standardized_distance"]
    return f"moved as a whole: the sides' means are about {distance:.2g} standard deviations apart"


def _describe_perturbation(values: ChangeValues) -> str:
    """Describe test values that lie very close to train's."""
    share = format_percent(values["test_share"])
    return f"lies only about {values['distance']:.1g} from one of train's values in {share} of test"


def _describe_relation_change(values: ChangeValues) -> str:
    """Describe a changed relation by its rank correlations, or else by the cell of its grid that changed most."""
    if "cell" in values:
        detail = _append_shares(" and ".join(map(_describe_grid_bin, values["cell"])), values)
    else:
        train_correlation = values["train_correlation"]
        test_correlation = values["test_correlation"]
        detail = f"rank correlation {train_correlation:z.2f} in train and {test_correlation:z.2f} in test"
    return f"changed its relation to {format_name(values['other_feature'])}: {detail}"


def _describe_grid_bin(grid_bin: ChangeValues) -> str:
    """Describe one column's bin in a cell of a grid."""
    label = grid_bin["label"] if grid_bin["level"] is None else quote_label(grid_bin["level"])
    return f"{format_name(grid_bin['feature'])} is {label}"


_DESCRIBERS: dict[FindingCode, Callable[[ChangeValues], str]] = {
    FindingCode.NULL_SHARE_INCREASE: _describe_null_change,
    FindingCode.NULL_SHARE_DECREASE: _describe_null_change,
    FindingCode.UNPARSED_TEXT_CHANGE: _describe_unparsed_text,
    FindingCode.VALUE_SHARE_CHANGE: _describe_share_change,
    FindingCode.RANGE_SHARE_CHANGE: _describe_share_change,
    FindingCode.TERM_SHARE_CHANGE: _describe_term_change,
    FindingCode.NEW_VALUES: _describe_new_values,
    FindingCode.LOST_VALUES: _describe_lost_values,
    FindingCode.LEVEL_MIX_CHANGE: _describe_mix_change,
    FindingCode.LOCATION_SHIFT: _describe_location_shift,
    FindingCode.SPREAD_CHANGE: _describe_spread_change,
    FindingCode.EMBEDDING_SHIFT: _describe_embedding_shift,
    FindingCode.VALUE_PERTURBATION: _describe_perturbation,
    FindingCode.RELATION_CHANGE: _describe_relation_change,
}
