{# Resolve a relative path against the root project's directory, whatever dbt's working directory is. #}
{% macro resolve_project_path(path) %}
    {% set is_absolute = modules.re.match('[/\\\\~]|[A-Za-z]:[/\\\\]|\\w+://', path) %}
    {% set project_directory = invocation_args_dict.get('project_dir') or '.' %}
    {% do return(path if is_absolute else project_directory ~ '/' ~ path) %}
{% endmacro %}


{# Resolve `path` against this package's directory under dbt's target path. #}
{% macro resolve_target_path(path) %}
    {% set target_directory = invocation_args_dict.get('target_path') or 'target' %}
    {% do return(holdout.resolve_project_path(target_directory ~ '/holdout/' ~ path)) %}
{% endmacro %}


{# Return the report's path, from the var holdout_report if that is one. #}
{% macro get_report_path() %}
    {% set value = var('holdout_report', true) %}
    {% if value is string %}
        {% do return(holdout.resolve_project_path(value)) %}
    {% elif value and value is not true %}
        {% do exceptions.raise_compiler_error(
            'holdout_report must be a path, or false for no report, got ' ~ value ~ '. '
            ~ 'Write, for example, reports/drift.html.'
        ) %}
    {% endif %}
    {% do return(holdout.resolve_target_path('report.html')) %}
{% endmacro %}
