{# The payloads of the model holdout_inputs. dbt/inputs.py reads them. #}

{# Return one comparison's settings and sides. Its calls of ref() and source() record the lineage. #}
{% macro build_comparison_input(comparison) %}
    {% do return({
        'settings': comparison,
        'train': holdout.build_side_input(comparison, 'train'),
        'test': holdout.build_side_input(comparison, 'test'),
    }) %}
{% endmacro %}


{# Return what all comparisons share. Python substitutes a column for the placeholder in each template. #}
{% macro build_run_input() %}
    {# Each target stages its scores separately, so that builds of different targets can run concurrently. #}
    {% set target_identity = [target.name, target.get('path'), target.get('database'), target.schema] %}
    {% set target_digest = local_md5(target_identity | string)[:12] %}
    {% do return({
        'staging_root': holdout.resolve_target_path('scores/' ~ target_digest),
        'templates': {
            'key_text': holdout.row_key('holdout_placeholder'),
            'byte_length': adapter.dispatch('byte_length_text', 'holdout')('holdout_placeholder'),
            'row_digest': none if holdout.runs_python_in_process() else holdout.row_key(),
        },
        'is_sampled': true if invocation_args_dict.get('sample') else false,
        'previous_results': none if flags.FULL_REFRESH else holdout.find_previous_results(),
    }) %}
{% endmacro %}


{# Return the last build's holdout_results, which caches unchanged periods, or none. A ref() would be a cycle. #}
{% macro find_previous_results() %}
    {% set node = graph.nodes.get('model.holdout.holdout_results') if execute else none %}
    {% set relation = adapter.get_relation(node.database, node.schema, node.alias) if node else none %}
    {% do return(relation | string if relation else none) %}
{% endmacro %}


{# Return the label of `side`, and either its relation or its file's path. #}
{% macro build_side_input(comparison, side) %}
    {% set label = comparison[side] or comparison.relation %}
    {% set file_pattern = '(?i)\\.((csv|tsv|txt|data|dat|json|jsonl|ndjson)(\\.gz)?|parquet|xlsx)$' %}
    {% if not modules.re.search(file_pattern, label) %}
        {% set relation = holdout.resolve_relation(comparison.name, label) %}
        {% do return({'label': label, 'relation': relation | string, 'path': none}) %}
    {% elif target.type != 'duckdb' %}
        {% do holdout.raise_comparison_error(comparison.name, 'files can be compared only on DuckDB', label,
            'Load the file into a table, and name its model or source.') %}
    {% endif %}
    {% do return({'label': label, 'relation': none, 'path': holdout.resolve_project_path(label)}) %}
{% endmacro %}


{# Resolve a model's name, a ref() or a source(). dbt does not render a call inside a list var, so it arrives as text. #}
{% macro resolve_relation(comparison_name, text) %}
    {% set model_name_pattern = '[^()/\\\\{}\'"]+' %}
    {% if modules.re.fullmatch(model_name_pattern, text) %}
        {% do return(ref(project_name, text)) %}
    {% endif %}

    {% set argument_pattern = '\\s*["\']([^"\']+)["\']\\s*' %}
    {% set version_pattern = '\\s*(?:v|version)\\s*=\\s*["\']?([\\w.]+)["\']?\\s*' %}
    {% set call_pattern = '(ref|source)\\('
        ~ argument_pattern ~ '(?:,' ~ argument_pattern ~ ')?(?:,' ~ version_pattern ~ ')?\\)' %}
    {% set match = modules.re.fullmatch('\\s*(?:\\{\\{)?\\s*' ~ call_pattern ~ '\\s*(?:\\}\\})?\\s*', text) %}
    {% if match %}
        {% set function_name = match[1] %}
        {% set first_argument = match[2] %}
        {% set second_argument = match[3] %}
        {% set version = match[4] %}
        {% if function_name == 'source' and second_argument %}
            {% do return(source(first_argument, second_argument)) %}
        {% elif function_name == 'ref' and second_argument %}
            {% do return(ref(first_argument, second_argument, version=version)) %}
        {% elif function_name == 'ref' %}
            {% do return(ref(project_name, first_argument, version=version)) %}
        {% endif %}
    {% endif %}
    {% do holdout.raise_comparison_error(comparison_name, 'a side must be a model, a ref(), a source() or a file', text,
        'Write customers, "ref(\'customers\')", "source(\'crm\', \'customers\')", '
        ~ 'or a path to a .csv, .txt, .json, .xlsx or .parquet file.') %}
{% endmacro %}


{# Insert each ephemeral input's SQL. This is a post-hook, since dbt renders that SQL only after the model itself. #}
{% macro store_ephemeral_inputs() %}
    {%- if execute and model.extra_ctes -%}
        insert into {{ this }}
        {% for cte in model.extra_ctes %}
            {{ 'union all' if not loop.first }}
            select {{ loop.index }}, 'ephemeral', {{ holdout.text_literal(tojson(cte.sql)) }}
        {% endfor %}
    {%- endif -%}
{% endmacro %}
