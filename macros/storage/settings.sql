{# Return the model configuration under which dbt appends to a table and never replaces it. #}
{% macro get_append_only_config() %}
    {# BigQuery has no append strategy; its merge appends when there is no unique_key. #}
    {% do return({
        'materialized': 'incremental',
        'full_refresh': false,
        'incremental_strategy': 'merge' if target.type == 'bigquery' else 'append',
        'unique_key': none,
    }) %}
{% endmacro %}


{# Return whether dbt will replace the table, so that the query must also select the stored rows.

   A root project's configuration overrides an installed model's own, so this reads the effective one, and raises an
   error if it would lose rows. dbt compiles a model before it materialises it, so the table stays unchanged. #}
{% macro should_rewrite_stored_rows() %}
    {% set materialized = config.get('materialized') %}
    {% set strategy = config.get('incremental_strategy') %}
    {% set unique_key = config.get('unique_key') %}

    {% if materialized == 'table' or (materialized == 'incremental' and should_full_refresh()) %}
        {% if not holdout.is_table_replacement_atomic() %}
            {% set setting = 'materialized: table' if materialized == 'table' else 'full_refresh: true' %}
            {% do holdout.raise_unsafe_config_error(setting) %}
        {% endif %}
        {% do return(true) %}
    {% elif materialized != 'incremental' %}
        {% do holdout.raise_unsafe_config_error('materialized: ' ~ materialized) %}
    {% elif strategy not in ['append', 'merge', 'delete+insert'] %}
        {% do holdout.raise_unsafe_config_error('incremental_strategy: ' ~ strategy) %}
    {% elif strategy != 'append' and unique_key %}
        {% set setting = 'incremental_strategy: ' ~ strategy ~ ' with unique_key: ' ~ unique_key %}
        {% do holdout.raise_unsafe_config_error(setting) %}
    {% endif %}
    {% do return(false) %}
{% endmacro %}


{# Return whether dbt builds the new table alongside the old one, and swaps them in one transaction. #}
{% macro is_table_replacement_atomic() %}
    {% if target.type != 'duckdb' %}
        {% do return(target.type == 'postgres') %}
    {% endif %}
    {# In an attached catalog, such as DuckLake or Iceberg, dbt may drop the old table first. #}
    {% set native_databases = run_query("select database_name from duckdb_databases() where type = 'duckdb'") %}
    {% do return(this.database in native_databases.columns[0].values()) %}
{% endmacro %}


{# Raise the error for a `setting` that would lose stored rows, with the configuration that fixes it. #}
{% macro raise_unsafe_config_error(setting) %}
    {% set fix_lines = [] %}
    {% if model.package_name == project_name %}
        {% do fix_lines.append("Remove that setting from the model's config().") %}
    {% else %}
        {% do fix_lines.append('Add this to your dbt_project.yml:\n') %}
        {% set path = ['models'] + model.fqn %}
        {% for name in path %}
            {% do fix_lines.append('  ' * loop.index0 ~ name ~ ':') %}
        {% endfor %}
        {% for name, value in holdout.get_append_only_config().items() %}
            {% do fix_lines.append('  ' * path | length ~ '+' ~ name ~ ': ' ~ tojson(value)) %}
        {% endfor %}
    {% endif %}
    {% do exceptions.raise_compiler_error(
        'holdout: ' ~ model.name ~ ' only ever adds rows, but it is configured with ' ~ setting
        ~ ', which would lose the stored ones. Nothing was changed. ' ~ fix_lines | join('\n') ~ '\n'
    ) %}
{% endmacro %}
