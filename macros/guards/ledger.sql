{# Build an append-only model that records the split in which each key of `relation` was first seen. #}
{% macro ledger(relation, key, split_column='split', edition=1, min_overlap=0.5) -%}
    {%- if relation is undefined or relation is none or relation is string -%}
        {%- do holdout.raise_argument_error('ledger', 'relation must be a ref() or a source()', relation,
            "Write, for example, ref('customers').") -%}
    {%- endif -%}
    {%- do holdout.validate_key('ledger', key) -%}
    {%- do holdout.build_split_text('ledger', split_column) -%}
    {%- do holdout.check_count('ledger', 'edition', edition, 1) -%}
    {%- do holdout.check_share('ledger', 'min_overlap', min_overlap) -%}
    {%- set key_parts = [key] if key is string or key is integer else key -%}
    {%- set settings = {
        'key': key_parts | map('trim') | list,
        'split_column': split_column,
        'edition': edition,
        'min_overlap': min_overlap,
    } -%}
    {#- no_key_moved reads the settings from here, so that the two cannot disagree. -#}
    {%- do config(meta={'holdout_ledger': settings}) -%}
    {%- do holdout.warn_if_ledger_is_untested() -%}
    {%- set stored_table = holdout.get_stored_table() -%}
    {%- set cast_text = adapter.dispatch('ledger_text', 'holdout') -%}
    {%- set format_version = holdout.get_ledger_format_version() -%}

    {%- call holdout.append_only(unique_by=['edition', 'row_key'], format_version=format_version) %}
        {{ holdout.build_ledger_audit(relation, stored_table, settings) }}
        {#- An uncast literal is untyped on Redshift. On Snowflake and Trino, it is too narrow for later values. #}
        select
            cast({{ edition }} as {{ dbt.type_int() if edition < 2 ** 31 else dbt.type_bigint() }}) as edition,
            row_key,
            split,
            {{ cast_text(holdout.build_ledger_key_literal(settings), stored_table) }} as key_expression,
            {{ cast_text(run_started_at.strftime("'%Y-%m-%dT%H:%M:%SZ'"), stored_table) }} as recorded_at,
            {{ cast_text("'" ~ invocation_id ~ "'", stored_table) }} as invocation_id
        from current_keys
        {#- A build that moved an old key may have assigned the new ones wrongly too, so it records nothing. #}
        where split is not null and (select count(*) from problems) = 0
    {% endcall -%}
{%- endmacro %}


{# Return the version of the ledger's stored format. #}
{% macro get_ledger_format_version() %}
    {% do return(1) %}
{% endmacro %}


{# Build the SQL that casts `literal` to the type of the ledger's text columns. `stored_table` is none at first. #}
{% macro default__ledger_text(literal, stored_table) -%}
    cast({{ literal }} as {{ dbt.type_string() }})
{%- endmacro %}


{# A new table gets wide columns. An existing one may have narrow ones, which dbt would widen by adding, filling and
   dropping a column. Many of Trino's connectors cannot do that, and on Redshift it drops the views on the table. #}
{% macro trino__ledger_text(literal, stored_table) -%}
    {{ literal if stored_table else 'cast(' ~ literal ~ ' as varchar)' }}
{%- endmacro %}


{% macro redshift__ledger_text(literal, stored_table) -%}
    cast({{ literal }} as {{ 'varchar' if stored_table else 'varchar(65535)' }})
{%- endmacro %}


{# Build the SQL string literal that records the key's expressions in the ledger. #}
{% macro build_ledger_key_literal(settings) -%}
    {{ holdout.text_literal(settings.key | join(', ')) }}
{%- endmacro %}


{# Warn unless a no_key_moved test depends on the current model. #}
{% macro warn_if_ledger_is_untested() %}
    {# dbt 2 also runs this branch while it parses, before there is a graph. #}
    {% if execute and graph.get('nodes') %}
        {% set tested_node_ids = [] %}
        {% for node in graph.nodes.values() if node.get('test_metadata', {}).get('name') == 'no_key_moved' %}
            {% do tested_node_ids.extend(node.depends_on.nodes) %}
        {% endfor %}
        {% if model.unique_id not in tested_node_ids %}
            {% do exceptions.warn(
                'holdout.ledger: nothing checks ' ~ model.name ~ ', so a moved key would go unreported. Add the test '
                ~ "holdout.no_key_moved, with the argument ledger: ref('" ~ model.name ~ "'), to the split model."
            ) %}
        {% endif %}
    {% endif %}
{% endmacro %}


{# Return the settings of the `ledger` model on which the current test depends. #}
{% macro get_ledger_settings(ledger) %}
    {% for node_id in model.depends_on.nodes if node_id in graph.nodes and node_id != model.attached_node %}
        {% set meta = graph.nodes[node_id].config.meta %}
        {% if 'holdout_ledger' in meta %}
            {% do return(meta.holdout_ledger) %}
        {% endif %}
    {% endfor %}
    {% do holdout.raise_argument_error('no_key_moved', 'ledger must be a ref() to a model that calls holdout.ledger',
        ledger | string, "Put the test on the split model, with, for example, ledger: ref('customer_ledger').") %}
{% endmacro %}
