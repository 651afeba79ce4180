"""An invalid setting gets the same message from dbt and from Python: the rule, the value and the fix."""

import json

import pytest
from dbt_holdout import ComparisonError
from dbt_holdout.core.settings import Settings
from dbt_project import Project
from settings_cases import INVALID_DECLARATIONS, INVALID_SETTINGS, TWO_RELATIONS, write_validating_model

ON_BIGQUERY = "{% if execute %}{% do target.update(type='bigquery') %}{% do holdout.check_project([{}]) %}{% endif %}"


@pytest.fixture(scope="module")
def dbt_messages(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("invalid_settings"))
    for index, (declaration, _) in enumerate(INVALID_DECLARATIONS):
        write_validating_model(project, f"invalid_{index}", declaration, resolves_sides=True)
    project.write("models/on_bigquery.sql", ON_BIGQUERY)
    project.run_dbt("run", ok=False)
    results = json.loads((project.path / "target/run_results.json").read_text())["results"]
    return {result["unique_id"].split(".")[-1]: result["message"] for result in results}


@pytest.mark.parametrize(("index", "expected"), [(index, case[1]) for index, case in enumerate(INVALID_DECLARATIONS)])
def test_dbt_rejects_an_invalid_declaration(dbt_messages, index, expected):
    assert expected in dbt_messages[f"invalid_{index}"]


@pytest.mark.parametrize(("settings", "expected"), INVALID_SETTINGS)
def test_python_rejects_an_invalid_setting_with_the_same_message(settings, expected):
    with pytest.raises(ComparisonError) as error:
        Settings.from_mapping(settings)
    assert expected in str(error.value)


def test_an_unsupported_adapter_is_rejected(dbt_messages):
    assert "got 'bigquery'. The split macros and tests work here without them" in dbt_messages["on_bigquery"]


def test_a_misspelled_setting_stops_the_parse(project):
    project.configure(vars={"holdout_comparisons": [TWO_RELATIONS | {"gruop": "id"}]})
    output = project.run_dbt("parse", ok=False).output
    assert "comparison churn: every setting must be a known one, got 'gruop'. Did you mean group?" in output
