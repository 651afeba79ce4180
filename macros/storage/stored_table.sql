{# Return the current model's table, or none before its first build. is_incremental() is false under a full refresh. #}
{% macro get_stored_table() %}
    {% set relation = adapter.get_relation(this.database, this.schema, this.identifier) if execute else none %}
    {% do return(relation if relation and not relation.is_view else none) %}
{% endmacro %}


{# Return the comma-separated columns of `stored_table`, followed by any of `added_columns` that it lacks. #}
{% macro list_stored_columns(stored_table, added_columns) %}
    {% set columns = adapter.get_columns_in_relation(stored_table) %}
    {% set stored_names = columns | map(attribute='name') | map('lower') | list %}
    {% if 'format_version' not in stored_names %}
        {% do exceptions.raise_compiler_error(
            'holdout: ' ~ stored_table ~ ' must be a table that holdout wrote, but it has no format_version column. '
            ~ 'Drop or rename that table, or give the model another name. Nothing was changed.'
        ) %}
    {% endif %}
    {% set quoted_names = columns | map(attribute='quoted') | list %}
    {% set missing_names = added_columns | reject('in', stored_names) | list %}
    {% do return((quoted_names + missing_names) | join(', ')) %}
{% endmacro %}


{# Build the pre-hook that adds a column to a table of an older format. It rewrites no row, so a crash loses none. #}
{% macro add_column_if_missing(name, type) -%}
    {%- set stored_table = holdout.get_stored_table() -%}
    {%- if stored_table -%}
        {%- set columns = adapter.get_columns_in_relation(stored_table) -%}
        {%- if name not in columns | map(attribute='name') | map('lower') -%}
            alter table {{ stored_table }} add column {{ name }} {{ type }}
        {%- endif -%}
    {%- endif -%}
{%- endmacro %}


{# Raise an error if `stored_table` has rows of a format newer than `format_version`. #}
{% macro check_stored_format(stored_table, format_version) %}
    {% set stored_version = run_query('select max(format_version) as newest from ' ~ stored_table).rows[0][0] %}
    {% if stored_version is not none and stored_version > format_version %}
        {% do exceptions.raise_compiler_error(
            'holdout: this release reads ' ~ stored_table ~ ' up to format ' ~ format_version
            ~ ', but it holds rows of format ' ~ stored_version
            ~ '. Upgrade holdout in packages.yml and run dbt deps. Nothing was changed.'
        ) %}
    {% endif %}
{% endmacro %}
