"""`Settings`, the macros that are generated from it, and the docs agree."""

import json
import re

import generated_macros
import numpy as np
import pandas as pd
import pytest
from dbt_holdout.core.settings import Settings
from dbt_project import REPOSITORY_ROOT, Project
from pydantic import ValidationError
from settings_cases import (
    TWO_RELATIONS,
    VALID_SETTINGS,
    add_sides,
    read_comparisons,
    remove_sides,
    write_validating_model,
)

SETTINGS_PAGES = ["comparisons.md", "impact.md", "monitoring.md"]
SETTINGS_TABLE = re.compile(r"^\| Setting \| Meaning \| Default \|\n.*\n((?:\|.*\n)+)", re.MULTILINE)
LITERAL = re.compile(r"`\w+`|[\d.]+")


@pytest.fixture(scope="module")
def validated_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("valid_settings"))
    for case, settings in VALID_SETTINGS.items():
        write_validating_model(project, case, [add_sides(settings)])
    write_validating_model(project, "many", [TWO_RELATIONS | {"name": f"c{index}"} for index in range(500)])
    project.run_dbt("run")
    return project


def read_documented_defaults():
    """Return the default of each setting in the docs' tables, or None where the docs give no literal."""
    defaults = {}
    for page in SETTINGS_PAGES:
        [table] = SETTINGS_TABLE.findall((REPOSITORY_ROOT / "docs" / page).read_text(encoding="utf-8"))
        for row in table.splitlines():
            name_cell, _, default_cell = row.strip("|").split("|")
            names = re.findall(r"`(\w+)`", name_cell)
            literals = default_cell.strip().split(", ")
            if all(LITERAL.fullmatch(literal) for literal in literals):
                defaults.update(zip(names, [literal.strip("`") for literal in literals], strict=True))
            else:
                defaults = dict.fromkeys(names) | defaults
    return defaults


def test_generated_files_are_current():
    for path, expected in generated_macros.render_files().items():
        assert path.read_text(encoding="utf-8") == expected, f"{path} is stale. Run python tests/python/interface.py."


@pytest.mark.parametrize("case", VALID_SETTINGS)
def test_dbt_and_python_normalize_settings_identically(validated_project, case):
    [comparison] = read_comparisons(validated_project, case)
    expected = Settings.from_mapping(remove_sides(add_sides(VALID_SETTINGS[case])))
    assert remove_sides(comparison) == json.loads(expected.to_json())
    assert Settings(**remove_sides(comparison)) == expected


def test_yaml_numbers_and_booleans_become_text(validated_project):
    [comparison] = read_comparisons(validated_project, "yaml_types")
    expected = {"name": "2024", "train_value": "1", "test_value": "true", "key": ["id"]}
    assert comparison.items() >= expected.items()


def test_the_maximum_number_of_comparisons_is_accepted(validated_project):
    assert len(read_comparisons(validated_project, "many")) == 500


def test_the_docs_list_every_setting_with_its_default():
    expected = {"train": None, "test": None, "relation": None}
    for name, field in Settings.model_fields.items():
        is_empty = field.default in (None, (), {})
        expected[name] = None if is_empty else str(field.default)
    # The docs give dbt's behaviour, where the name is required.
    expected["name"] = None
    assert read_documented_defaults() == expected


def test_every_setting_has_a_description():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []


def test_numpy_and_pandas_values_become_builtin_types():
    given = {
        "folds": np.int64(3),
        "max_auc": np.float32(0.75),
        "exclude": pd.Index(["a", "b"]),
        "split_column": "split",
        "train_value": np.False_,
        "test_value": np.float32(1),
    }
    expected = {"folds": 3, "max_auc": 0.75, "exclude": ["a", "b"], "train_value": "false", "test_value": "1"}
    assert json.loads(Settings.from_mapping(given).to_json()).items() >= expected.items()


@pytest.mark.parametrize("values", [{"folds": 1}, {"every": "day"}, {"train_value": "a"}, {"unknown": 1}])
def test_the_constructor_validates_too(values):
    with pytest.raises(ValidationError):
        Settings(**values)


def test_settings_are_immutable():
    with pytest.raises(ValidationError, match="frozen"):
        Settings().folds = 3
