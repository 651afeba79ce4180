{# Print each comparison's verdict, message and action. `dbt show` would truncate each to 20 characters. #}
{% macro show_summary() %}
    {% set summary = ref('holdout', 'holdout_summary') %}
    {% set query = 'select comparison, verdict, auc, harm, message, action from ' ~ summary ~ ' order by comparison' %}
    {% for comparison, verdict, auc, harm, message, action in run_query(query) %}
        {% set auc_text = '' if auc is none else ', AUC %.3f' | format(auc) %}
        {% set harm_text = ', harm: ' ~ harm if harm else '' %}
        {% do holdout.print_escaped('\n' ~ comparison ~ ': ' ~ verdict ~ auc_text ~ harm_text) %}
        {% do holdout.print_paragraph(message) %}
        {% if action %}
            {% do holdout.print_paragraph('Next: ' ~ action) %}
        {% endif %}
    {% endfor %}
{% endmacro %}


{# Print `text` indented, and wrapped to fit a terminal of 100 columns. #}
{% macro print_paragraph(text) %}
    {% do holdout.print_escaped(text | wordwrap(96, break_on_hyphens=false) | indent(2, first=true)) %}
{% endmacro %}


{# Print `text`, escaped to ASCII unless the output is Unicode. dbt prints a traceback for a line it cannot encode. #}
{% macro print_escaped(text) %}
    {% set is_unicode = 'utf' in holdout.infer_output_encoding() | lower %}
    {% do print(text if is_unicode else text.encode('ascii', 'backslashreplace').decode()) %}
{% endmacro %}


{# Return the encoding or locale of standard output. Jinja can read only the environment variables that set it. #}
{% macro infer_output_encoding() %}
    {% if env_var('PYTHONIOENCODING', '') %}
        {% do return(env_var('PYTHONIOENCODING')) %}
    {% elif env_var('PYTHONUTF8', '') != '0' %}
        {# UTF-8 mode is the default, and overrides the locale. #}
        {% do return('utf-8') %}
    {% endif %}
    {% do return(env_var('LC_ALL', '') or env_var('LC_CTYPE', '') or env_var('LANG', '') or 'ascii') %}
{% endmacro %}
