"""A condition on one column. A segment is the set of rows that satisfy a list of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from dbt_holdout.core.column import ColumnKind


@dataclass(frozen=True)
class Condition:
    """A predicate on one column. It holds no column data, and no value that could identify a row.

    A null satisfies it if `includes_null` is set. Any other value satisfies it if `includes_values` is set and the
    value is among `levels`, for text, or within the bounds, for other kinds. With neither, every value does.

    Attributes
    ----------
    feature, kind
        The column's name and kind.
    includes_null, includes_values
        Whether null qualifies, and whether any other value can.
    levels
        The texts that qualify or, if `excludes_levels` is set, the only ones that do not.
    lower, upper
        The bounds in the units of `Column.values`, or None for an open end. They are inclusive, unless
        `excludes_upper` is set.
    is_single_precision
        Whether the column is stored as float32, which limits the digits that a message shows.
    """

    feature: str
    kind: ColumnKind
    includes_null: bool = False
    includes_values: bool = True
    levels: tuple[str, ...] = ()
    excludes_levels: bool = False
    lower: float | None = None
    upper: float | None = None
    excludes_upper: bool = False
    is_single_precision: bool = False

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild a condition from its JSON form, as `Finding.values` holds it."""
        converted = {"kind": ColumnKind(values["kind"]), "levels": tuple(values.get("levels", ()))}
        return cls(**{**values, **converted})

    @property
    def is_single_value(self) -> bool:
        """Whether the bounds admit exactly one number."""
        return self.lower is not None and self.lower == self.upper
