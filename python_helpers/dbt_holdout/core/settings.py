"""A comparison's settings: the one definition of their names, defaults and rules.

dbt validates the same settings while it parses, from macros/comparisons/generated.sql. After a change here, run
`python tests/python/interface.py` to regenerate that file.
"""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from dbt_holdout.core.setting_rules import (
    ChoiceRule,
    ColumnNamesRule,
    CrossFieldRule,
    CsvOptionsRule,
    DependencyRule,
    DisjointRule,
    FieldRule,
    InequalityRule,
    NumberRule,
    ScalarRule,
    TextRule,
    make_setting_error,
    suggest_name,
)

__all__ = ["CROSS_FIELD_RULES", "Settings", "make_setting_error", "suggest_name"]

ALERT_LEVELS = ("ignore", "warn", "error")
METRIC_NAMES = ("roc_auc", "accuracy", "log_loss", "f1", "mae", "rmse")
PERIOD_UNITS = ("day", "week", "month", "quarter", "year")

# Not `type` statements: pydantic exposes a field's metadata only through a plain alias.
OptionalText = Annotated[str | None, TextRule()]
SplitValue = Annotated[str, ScalarRule()]
ColumnNames = Annotated[tuple[str, ...], ColumnNamesRule()]
CsvOptions = Annotated[Mapping[str, Any], CsvOptionsRule()]
Share = Annotated[float, NumberRule(0, 1)]
AlertLevel = Annotated[str, ChoiceRule(ALERT_LEVELS)]

CROSS_FIELD_RULES: tuple[CrossFieldRule, ...] = (
    DependencyRule("train_value", required="split_column", alternative="use train_where instead"),
    DependencyRule("test_value", required="split_column", alternative="use test_where instead"),
    DependencyRule("prediction", required="target"),
    DependencyRule("metric", required="target"),
    DependencyRule("every", required="time"),
    InequalityRule("train_value", "test_value", column="split_column", unless=("train_where", "test_where")),
    DisjointRule("include", "key"),
    DisjointRule("include", "group"),
    DisjointRule("include", "target"),
    DisjointRule("include", "exclude"),
)


class Settings(BaseModel):
    """Hold a comparison's validated settings. None stands for a setting's default.

    Use `from_mapping` for what a user wrote. The constructor also accepts a complete set of values with the defaults
    filled in, as `to_json` and the macros produce. `model_copy(update=...)` gives a modified copy.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Annotated[str, TextRule(allows_number=True)] = Field(
        default="comparison", description="Identifies the comparison in the result tables."
    )
    split_column: OptionalText = Field(default=None, description="The column that divides one table into the sides.")
    train_value: SplitValue = Field(default="train", description="The value of `split_column` in train rows.")
    test_value: SplitValue = Field(default="test", description="The value of `split_column` in test rows.")
    train_where: OptionalText = Field(default=None, description="A SQL filter that selects the train rows.")
    test_where: OptionalText = Field(default=None, description="A SQL filter that selects the test rows.")
    key: ColumnNames = Field(
        default=(), description="The columns that identify a row within a side. By default, a hash of the whole row."
    )
    group: ColumnNames = Field(
        default=(), description="The columns that identify an entity with several rows. By default, the key."
    )
    target: ColumnNames = Field(default=(), description="The label columns. The first is the one that is predicted.")
    features: ColumnNames = Field(default=(), description="The only columns to compare. By default, all.")
    exclude: ColumnNames = Field(default=(), description="Columns that are not compared.")
    include: ColumnNames = Field(
        default=(), description="Columns to compare that would otherwise be skipped, such as an identifier."
    )
    csv_options: CsvOptions = Field(default={}, description="Options of DuckDB's `read_csv`, for both sides' files.")
    train_csv_options: CsvOptions = Field(default={}, description="Options of `read_csv` for the train file only.")
    test_csv_options: CsvOptions = Field(default={}, description="Options of `read_csv` for the test file only.")
    folds: Annotated[int, NumberRule(2, 20, is_integer=True)] = Field(
        default=5, description="The number of cross-validation folds."
    )
    seed: Annotated[int, NumberRule(0, 2**32, is_integer=True)] = Field(
        default=0, description="The random seed of the sample, the folds and the validation set."
    )
    max_auc: Annotated[float, NumberRule(0.5, 1)] = Field(
        default=0.55, description="The highest AUC that counts as `same`. It also scales the other checks' thresholds."
    )
    max_fit_rows: Annotated[int | None, NumberRule(100, 5_000_000, is_integer=True)] = Field(
        default=None,
        description="The most rows sampled from each side for fitting. By default, it depends on the column count.",
    )
    score_rows: Annotated[str, ChoiceRule(("all", "sample"))] = Field(
        default="all", description="`all`, or `sample` to score only the fitted rows."
    )
    validation_share: Share = Field(default=0.2, description="The share of train rows marked `is_validation`.")
    on_drift: AlertLevel = Field(
        default="warn", description="What `drifted` or `leaked` does to a dbt build: `ignore`, `warn` or `error`."
    )
    prediction: OptionalText = Field(
        default=None, description="The column with the model's output. On train, it must be out of sample."
    )
    metric: Annotated[str | None, ChoiceRule(METRIC_NAMES)] = Field(
        default=None, description="The metric that decides `harm`. By default, it depends on the target."
    )
    max_loss: Share = Field(
        default=0.1, description="The largest tolerable worsening of the metric, relative to its value on train."
    )
    on_harm: AlertLevel = Field(
        default="warn", description="What `harmful` does to a dbt build: `ignore`, `warn` or `error`."
    )
    time: OptionalText = Field(default=None, description="The date or timestamp column that divides test into periods.")
    every: Annotated[str, ChoiceRule(PERIOD_UNITS)] = Field(
        default="month", description="The length of a period: `day`, `week`, `month`, `quarter` or `year`."
    )
    by: OptionalText = Field(default=None, description="A column by whose values the results are broken down.")

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> Self:
        """Validate the settings that a user wrote.

        Parameters
        ----------
        given
            Values by setting name. A setting that is absent or None takes its default.

        Returns
        -------
        Settings
            The normalized values.

        Raises
        ------
        ComparisonError
            If a name is unknown or a value is invalid. The message gives the rule, the value and the fix.
        """
        for name in given:
            cls._check_name(name)
        try:
            settings = cls(**given)
        except ValidationError as error:
            # pydantic wraps the ComparisonError that a rule raises.
            raise error.errors()[0]["ctx"]["error"] from None
        settings._check_cross_field_rules([name for name, value in given.items() if value is not None])
        return settings

    @classmethod
    def get_rule(cls, name: str) -> FieldRule:
        """Return the rule that validates the setting `name`."""
        [rule] = cls.model_fields[name].metadata
        return rule

    def to_json(self, **extra: Any) -> str:
        """Serialize every setting, defaults included.

        Parameters
        ----------
        **extra
            Further entries of the object, such as the sides' labels.

        Returns
        -------
        str
            A JSON object.
        """
        return json.dumps(dict(self) | extra, default=str)

    @classmethod
    def _check_name(cls, name: str) -> None:
        """Raise `ComparisonError` unless `name` is a setting."""
        if name in cls.model_fields:
            return
        # A typo rarely changes the first letter, whereas an unrelated word often resembles a setting by its ending.
        initial = str(name)[:1].lower()
        candidates = [candidate for candidate in cls.model_fields if candidate[0] == initial]
        fix = suggest_name(name, candidates) or f"The settings are {', '.join(cls.model_fields)}."
        raise make_setting_error("every setting must be a known one", name, fix)

    @field_validator("*", mode="before")
    @classmethod
    def _validate_field(cls, value: Any, info: ValidationInfo) -> Any:
        """Replace None with the field's default, and apply the field's rule to any other value."""
        name = str(info.field_name)
        if value is None:
            return cls.model_fields[name].get_default()
        return cls.get_rule(name).validate(name, value)

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        """Apply the cross-field rules, counting a setting as given if it differs from its default."""
        fields = type(self).model_fields
        self._check_cross_field_rules([name for name, value in self if value != fields[name].default])
        return self

    def _check_cross_field_rules(self, given_names: Collection[str]) -> None:
        """Raise `ComparisonError` for the first cross-field rule that is violated."""
        values = dict(self)
        for rule in CROSS_FIELD_RULES:
            rule.validate(values, given_names)
