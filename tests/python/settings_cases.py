"""Valid and invalid values of `holdout_comparisons`, and a way to have dbt validate many in one command."""

import json

TWO_RELATIONS = {"name": "churn", "train": "november", "test": "december"}
ONE_RELATION = {"name": "churn", "relation": "november", "split_column": "split"}

INVALID_SETTINGS = [
    ({"exlude": "id"}, "every setting must be a known one, got 'exlude'. Did you mean exclude?"),
    ({"fold": 3}, "Did you mean folds?"),
    ({"maxAUC": 0.6}, "Did you mean max_auc?"),
    ({"on-drift": "warn"}, "Did you mean on_drift?"),
    ({"severity": 1}, "got 'severity'. The settings are name, "),
    ({"sample": 1}, "got 'sample'. The settings are name, "),
    ({"description": 1}, "got 'description'. The settings are name, "),
    ({"meta": 1}, "got 'meta'. The settings are name, "),
    ({"name": " "}, "name must be text that is not blank, got ' '."),
    ({"metric": "mae"}, "metric needs target, got 'mae'. Set target too, or leave metric out."),
    ({"prediction": "p"}, "prediction needs target"),
    ({"every": "day"}, "every needs time"),
    ({"every": "month"}, "every needs time"),
    ({"train_value": "a"}, "train_value needs split_column, got 'a'. Set split_column too, or use train_where"),
    ({"test_value": "test"}, "test_value needs split_column, got 'test'. Set split_column too, or use test_where"),
    (
        {"time": "at", "every": "monthly"},
        "every must be one of day, week, month, quarter, year, got 'monthly'. Did you mean month?",
    ),
    ({"max_loss": 10}, "For 10%, write 0.1."),
    ({"on_drift": "eror"}, "on_drift must be one of ignore, warn, error, got 'eror'. Did you mean error?"),
    ({"on_drift": False}, "on_drift must be one of ignore, warn, error, got False. Write one of them."),
    ({"folds": 21}, "folds must be a whole number from 2 to 20, got 21. Choose one in that range"),
    ({"folds": 1}, "from 2 to 20, got 1"),
    ({"folds": 2.5}, "whole number from 2 to 20, got 2.5"),
    ({"folds": "5"}, "got '5'. Write it in digits, without quotes."),
    ({"seed": True}, "seed must be a whole number"),
    ({"seed": -1}, "seed must be a whole number from 0"),
    ({"max_auc": 55}, "max_auc must be a number from 0.5 to 1, got 55. For 55%, write 0.55."),
    ({"max_auc": 20}, "got 20. Choose one in that range"),
    ({"max_auc": 0.4}, "from 0.5 to 1, got 0.4"),
    ({"max_auc": float("nan")}, "from 0.5 to 1, got nan"),
    ({"validation_share": 20}, "For 20%, write 0.2."),
    ({"max_fit_rows": 5}, "max_fit_rows must be a whole number from 100"),
    ({"key": 2024}, "key must be a column name or a list of them, got 2024. Put a name such as 2024 or no in quotes."),
    ({"exclude": ["a", ["b"]]}, "exclude must be a column name or a list of them"),
    ({"group": {"a": 1}}, "group must be a column name or a list of them"),
    ({"target": ""}, "target must be a column name or a list of them"),
    ({"key": "id", "include": "ID"}, "a column cannot be in both include and key, got 'ID'"),
    ({"exclude": ["a", "B"], "include": "b"}, "a column cannot be in both include and exclude, got 'b'"),
    ({"train_where": " "}, "train_where must be text that is not blank"),
    ({"by": 2024}, "by must be text that is not blank, got 2024. Write one value, in quotes."),
    ({"csv_options": "delim=';'"}, "csv_options must be a mapping of read_csv's options"),
    ({"csv_options": {"skip=1) --": 1}}, "csv_options must be a mapping of read_csv's options"),
    ({"csv_options": {"skip\ndelim": 1}}, "csv_options must be a mapping of read_csv's options"),
    (
        {"split_column": "split", "test_value": "train"},
        "train_value and test_value must differ, got 'train'. Name the two values of split to compare.",
    ),
    (
        {"split_column": "split", "test_value": "train", "train_where": "a"},
        "train_value and test_value must differ",
    ),
    ({"split_column": "split", "test_value": ["a", "b"]}, "test_value must be a single value"),
]
"""Settings that dbt and Python both reject, each with a part of the message."""

INVALID_SIDES = [
    ({"train": ["a", "b"]}, "comparison churn: train must be text"),
    ({"test": None}, "it needs train and test, or else relation and split_column, got ['train']"),
    ({"relation": "november"}, "it needs train and test, or else relation and split_column"),
    ({"train": "data/train.pdf"}, "a side must be a model, a ref(), a source() or a file, got 'data/train.pdf'"),
    ({"train": "source('crm')"}, "a side must be a model"),
    ({"train": "(select 1)"}, "a side must be a model"),
    ({"name": None}, "comparison number 1: a comparison must be a mapping with a name"),
    ({"name": ["a"]}, "a comparison must be a mapping with a name"),
]

VALID_SETTINGS = {
    "defaults": {},
    "nulls": {"key": None, "folds": None, "every": None, "train_value": None, "csv_options": None},
    "minimums": {"folds": 2, "seed": 0, "max_auc": 0.5, "max_fit_rows": 100, "validation_share": 0, "max_loss": 0},
    "maximums": {"folds": 20, "seed": 2**32, "max_auc": 1, "max_fit_rows": 5_000_000, "validation_share": 1},
    "yaml_types": {"name": 2024, "split_column": "split", "train_value": 1.0, "test_value": True, "key": "id"},
    "fractions": {"split_column": "split", "train_value": 0.5, "test_value": 0},
    "two_filters": {"split_column": "split", "test_value": "train", "train_where": "a", "test_where": "b"},
    "impact": {"target": ["y", "z"], "prediction": "p", "metric": "f1", "on_harm": "error"},
    "monitoring": {"time": "at", "every": "week", "by": "country", "on_drift": "ignore", "score_rows": "sample"},
    "columns": {"key": "a", "group": ["b", "c"], "features": [], "exclude": "d", "include": "e"},
    "files": {"csv_options": {"delim": ";"}, "test_csv_options": {"skip": 1, "nullstr": ["?"]}},
}


def add_sides(settings):
    sides = ONE_RELATION if "split_column" in settings else TWO_RELATIONS
    return sides | settings


INVALID_DECLARATIONS = [
    *(([add_sides(settings)], message) for settings, message in INVALID_SETTINGS + INVALID_SIDES),
    (TWO_RELATIONS, "holdout_comparisons: it must be a list, got {"),
    ("churn", "it must be a list"),
    ([TWO_RELATIONS, "other"], "comparison number 2: a comparison must be a mapping with a name"),
    ([TWO_RELATIONS, TWO_RELATIONS], "name must be unique"),
    ([TWO_RELATIONS | {"name": f"c{index}"} for index in range(501)], "it may hold at most 500 comparisons, got 501"),
]
"""Values of `holdout_comparisons` that dbt rejects, each with a part of the message."""

# Validation waits until the model runs, so that one invalid declaration does not stop the command.
MODEL = """
{% if execute %}
    {% set comparisons = holdout.validate_comparisons(fromyaml(DECLARATION)) %}
    {% for comparison in comparisons if RESOLVES_SIDES %}
        {% do holdout.build_comparison_input(comparison) %}
    {% endfor %}
    select {{ holdout.text_literal(tojson(comparisons)) }} as comparisons
{% endif %}
"""


def write_validating_model(project, name, declaration, resolves_sides=False):
    """Write a model that validates `declaration`, and selects the comparisons as JSON."""
    declaration_yaml = json.dumps(declaration).replace("NaN", ".nan")
    sql = MODEL.replace("RESOLVES_SIDES", str(resolves_sides)).replace("DECLARATION", repr(declaration_yaml))
    project.write(f"models/{name}.sql", sql)


def read_comparisons(project, name):
    return json.loads(project.query(f'from "{name}"').comparisons[0])


def remove_sides(comparison):
    return {name: value for name, value in comparison.items() if name not in ("train", "test", "relation")}
