{# Raise if the project's adapter or configuration would stop the comparisons from running or from failing the build. #}
{% macro check_project(comparisons) %}
    {% if comparisons %}
        {% do holdout.check_adapter() %}
    {% endif %}
    {# The root project's configuration overrides the package's, and the result is known only after parsing. #}
    {% if execute %}
        {% set nodes = graph.nodes.values() | selectattr('package_name', 'eq', 'holdout') | list %}
        {% do holdout.check_materializations(nodes | selectattr('resource_type', 'eq', 'model')) %}

        {% set drift_levels = comparisons | map(attribute='on_drift') | list %}
        {% set harm_levels = comparisons | map(attribute='on_harm') | list %}
        {% if 'error' in drift_levels or 'error' in harm_levels %}
            {% set test_names = ['holdout_drift_error', 'holdout_comparisons_ran'] %}
            {% do holdout.check_severities(nodes | selectattr('name', 'in', test_names)) %}
        {% endif %}
    {% endif %}
{% endmacro %}


{# Raise unless comparisons run on the target's adapter. #}
{% macro check_adapter() %}
    {# These adapters run Python models themselves. #}
    {% set adapters = {'duckdb': 'DuckDB', 'spark': 'Spark', 'databricks': 'Databricks'} %}
    {% do adapters.update(holdout.get_in_process_adapters()) %}
    {% if target.type not in adapters %}
        {% set titles = adapters.values() | list %}
        {% do holdout.raise_comparison_error(none,
            'comparisons run on ' ~ titles[:-1] | join(', ') ~ ' and ' ~ titles[-1], target.type,
            'The split macros and tests work here without them: remove the var, '
            ~ 'or set it only for a target that can run it.') %}
    {% endif %}
{% endmacro %}


{# Raise if a model's materialization was overridden: a view cannot run Python, and an incremental table mixes runs. #}
{% macro check_materializations(models) %}
    {% set python_materialization = 'holdout_python' if holdout.runs_python_in_process() else 'table' %}
    {# append_only checks the history's materialization. #}
    {% for node in models if node.fqn[1] not in ('history', 'demo') %}
        {% set expected = python_materialization if node.language == 'python' else 'table' %}
        {% set actual = node.config.materialized %}
        {% set is_result_view = node.fqn[1] == 'results' and actual == 'view' %}
        {% if actual != expected and not is_result_view %}
            {% set rule = 'its models must be tables' if expected == 'table'
                else "its Python models must be '" ~ expected ~ "' here" %}
            {% do holdout.raise_project_error(
                rule ~ ", but a project-wide setting makes them '" ~ actual ~ "'",
                holdout.list_materialization_lines(python_materialization)
            ) %}
        {% endif %}
    {% endfor %}
{% endmacro %}


{# Return the lines of dbt_project.yml that restore the package's materializations. #}
{% macro list_materialization_lines(python_materialization) %}
    {% set lines = [
        'models:',
        '  holdout:',
        '    +materialized: table',
        '    history:',
        '      +materialized: incremental',
    ] %}
    {% if python_materialization != 'table' %}
        {% do lines.extend([
            '    adversary:',
            '      +materialized: ' ~ python_materialization,
            '    report:',
            '      holdout_report:',
            '        +materialized: ' ~ python_materialization,
        ]) %}
    {% endif %}
    {% do return(lines) %}
{% endmacro %}


{# Raise if one of `tests` has a severity that cannot fail the build. #}
{% macro check_severities(tests) %}
    {% set lines = [
        'data_tests:',
        '  holdout:',
        '    +severity: error',
        '    holdout_drift_warning:',
        '      +severity: warn',
    ] %}
    {% for node in tests if node.config.severity | lower != 'error' %}
        {% do holdout.raise_project_error(
            'on_drift: error must fail the build, as must on_harm: error, '
            ~ "but a project-wide setting gives its tests the severity '" ~ node.config.severity ~ "'",
            lines
        ) %}
    {% endfor %}
{% endmacro %}


{# Raise an error that gives `cause`, and the `lines` to add to dbt_project.yml. #}
{% macro raise_project_error(cause, lines) %}
    {% set message = 'holdout: ' ~ cause ~ '. Add this to your dbt_project.yml:\n\n' ~ lines | join('\n') ~ '\n' %}
    {# dbt does not print an ephemeral model's error. #}
    {% if config.get('materialized') == 'ephemeral' %}
        {% do log(message, info=true) %}
    {% endif %}
    {% do exceptions.raise_compiler_error(message) %}
{% endmacro %}
