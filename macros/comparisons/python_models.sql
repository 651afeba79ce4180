{# Return whether the package's Python models run in dbt's own process on this adapter. See dbt/in_process.py. #}
{% macro runs_python_in_process() %}
    {% do return(target.type in holdout.get_in_process_adapters()) %}
{% endmacro %}


{# Build a table from one of the package's Python models. The existing table stays until the new one is complete. #}
{% materialization holdout_python, default, supported_languages=['python'] %}
    {% if adapter.holdout_run_model is not defined %}
        {% do exceptions.raise_compiler_error(
            "holdout: comparisons need this release of the package's Python library. In your project, with dbt's "
            ~ "Python environment active, run: pip install './dbt_packages/holdout[" ~ target.type ~ "]'"
        ) %}
    {% endif %}
    {% set existing_relation = load_cached_relation(this) %}
    {% set target_relation = this.incorporate(type='table') %}
    {% set intermediate_relation = make_intermediate_relation(target_relation) %}
    {% set original_query_tag = set_query_tag() if target.type == 'snowflake' else none %}
    {% do drop_relation_if_exists(load_cached_relation(intermediate_relation)) %}
    {{ run_hooks(pre_hooks, inside_transaction=false) }}
    {{ run_hooks(pre_hooks, inside_transaction=true) }}

    {% set md5_prefix = adapter.dispatch('md5_prefix', 'holdout')('holdout_placeholder') %}
    {% call(empty_query) holdout.run_python_model(compiled_code, md5_prefix, intermediate_relation) %}
        {% call statement('create') %}{{ create_table_as(false, intermediate_relation, empty_query) }}{% endcall %}
    {% endcall %}
    {% do holdout.replace_table(existing_relation, target_relation, intermediate_relation) %}

    {{ run_hooks(post_hooks, inside_transaction=true) }}
    {% set revokes_grants = should_revoke(existing_relation, full_refresh_mode=true) %}
    {% do apply_grants(target_relation, config.get('grants'), should_revoke=revokes_grants) %}
    {% do persist_docs(target_relation, model) %}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}
    {% if target.type == 'snowflake' %}
        {% do unset_query_tag(original_query_tag) %}
    {% endif %}
    {% do return({'relations': [target_relation]}) %}
{% endmaterialization %}


{# Run a Python model, and load its rows into `relation`. The call block creates that table from a query. #}
{% macro run_python_model(code, md5_prefix, relation) %}
    {% set row_count = adapter.holdout_run_model(code, md5_prefix, caller, relation | string) %}
    {% do store_raw_result('main', message='OK', code='OK', rows_affected=row_count) %}
{% endmacro %}


{# Replace `existing_relation`, if there is one, with the rows of `intermediate_relation`. #}
{% macro replace_table(existing_relation, target_relation, intermediate_relation) %}
    {# Snowflake replaces a table atomically, with no drop or rename. #}
    {% set has_create_or_replace = target.type == 'snowflake' %}
    {% if existing_relation and not (has_create_or_replace and existing_relation.type == 'table') %}
        {% do adapter.drop_relation(existing_relation) %}
    {% endif %}
    {# Some of Trino's catalogs cannot rename a table. Their users set on_table_exists. #}
    {% if not has_create_or_replace and config.get('on_table_exists', 'rename') == 'rename' %}
        {% do adapter.rename_relation(intermediate_relation, target_relation) %}
    {% else %}
        {% call statement('replace') %}
            {{ create_table_as(false, target_relation, 'select * from ' ~ intermediate_relation) }}
        {% endcall %}
        {% do adapter.drop_relation(intermediate_relation) %}
    {% endif %}
{% endmacro %}
