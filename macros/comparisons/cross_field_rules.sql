{# One check for each kind of `CrossFieldRule` in core/setting_rules.py. The rules themselves are in generated.sql. #}

{# Raise if `comparison`, in which the user set `given_names`, violates `rule`. #}
{% macro check_cross_field_rule(comparison, given_names, rule) %}
    {% if rule.kind == 'dependency' %}
        {% do holdout.check_dependency(comparison, given_names, rule) %}
    {% elif rule.kind == 'inequality' %}
        {% do holdout.check_inequality(comparison, rule) %}
    {% elif rule.kind == 'disjoint' %}
        {% do holdout.check_disjoint(comparison, rule) %}
    {% else %}
        {% do exceptions.raise_compiler_error('holdout: no macro checks a rule of kind ' ~ rule.kind ~ '.') %}
    {% endif %}
{% endmacro %}


{# Raise if `rule.setting` is given and `rule.required` is empty. #}
{% macro check_dependency(comparison, given_names, rule) %}
    {% if rule.setting in given_names and not comparison[rule.required] %}
        {% do holdout.raise_comparison_error(comparison.name, rule.requirement, comparison[rule.setting], rule.fix) %}
    {% endif %}
{% endmacro %}


{# Raise if two settings select the same value of `rule.column`, unless all of `rule.unless` are set. #}
{% macro check_inequality(comparison, rule) %}
    {% set column_name = comparison[rule.column] %}
    {% set unset_names = [] %}
    {% for setting in rule.unless if not comparison[setting] %}
        {% do unset_names.append(setting) %}
    {% endfor %}
    {% if column_name and unset_names and comparison[rule.setting] == comparison[rule.other] %}
        {% do holdout.raise_comparison_error(comparison.name, rule.requirement, comparison[rule.other],
            rule.fix | replace('{column}', column_name)) %}
    {% endif %}
{% endmacro %}


{# Raise for the first column that is in both `rule.setting` and `rule.other`, ignoring case. #}
{% macro check_disjoint(comparison, rule) %}
    {% set other_names = comparison[rule.other] | map('lower') | list %}
    {% for column_name in comparison[rule.setting] if column_name | lower in other_names %}
        {% do holdout.raise_comparison_error(comparison.name, rule.requirement, column_name, rule.fix) %}
    {% endfor %}
{% endmacro %}
