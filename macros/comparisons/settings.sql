{# Return the declared comparisons, validated and with their defaults. As the root project, default to the demo's. #}
{% macro get_comparisons() %}
    {% set default_comparisons = var('holdout_demo') if project_name == 'holdout' else [] %}
    {% set declared = var('holdout_comparisons', default_comparisons) %}
    {% if declared and not dbt_version.startswith('1.') %}
        {% do holdout.raise_comparison_error(none,
            'comparisons need dbt 1, which runs their Python models', 'dbt ' ~ dbt_version,
            'The split macros and tests work here without them: remove the var, or build the comparisons with dbt 1.') %}
    {% endif %}
    {% do return(holdout.validate_comparisons(declared or [])) %}
{% endmacro %}


{# Validate the value of the var holdout_comparisons, and return each comparison with its defaults. #}
{% macro validate_comparisons(declared) %}
    {# The largest count that is tested. Each comparison adds a branch to two `union all` queries. #}
    {% set max_comparison_count = 500 %}
    {% if declared is string or declared is mapping or declared is not iterable %}
        {% do holdout.raise_comparison_error(none, 'it must be a list', declared,
            'Start each comparison with "- name:".') %}
    {% elif declared | length > max_comparison_count %}
        {% do holdout.raise_comparison_error(none,
            'it may hold at most ' ~ max_comparison_count ~ ' comparisons', declared | length,
            'Divide them among several builds.') %}
    {% endif %}

    {% set schema = holdout.get_settings_schema() %}
    {% set comparisons = [] %}
    {% set names = [] %}
    {% for given in declared %}
        {% set comparison = holdout.validate_comparison(given, loop.index, schema) %}
        {% if comparison.name in names %}
            {% do holdout.raise_comparison_error(comparison.name, 'name must be unique', comparison.name ~ ' twice',
                'Rename one.') %}
        {% endif %}
        {% do names.append(comparison.name) %}
        {% do comparisons.append(comparison) %}
    {% endfor %}
    {% do return(comparisons) %}
{% endmacro %}


{# Validate one comparison against `schema`, and return every setting. `position` identifies one that has no name. #}
{% macro validate_comparison(given, position, schema) %}
    {% set name = given.get('name') if given is mapping else none %}
    {% if not (name is string or name is number) or name == '' %}
        {% do holdout.raise_comparison_error('number ' ~ position, 'a comparison must be a mapping with a name', given,
            'Write, for example, {name: churn, train: november, test: december}.') %}
    {% endif %}

    {% for setting in given if setting not in schema.fields %}
        {% set setting_names = schema.fields | list %}
        {% set fix = holdout.suggest_name(setting, setting_names) %}
        {% do holdout.raise_comparison_error(name, 'every setting must be a known one', setting,
            fix or 'The settings are ' ~ setting_names | join(', ') ~ '.') %}
    {% endfor %}

    {% set comparison = {} %}
    {% set given_names = [] %}
    {% for setting, field in schema.fields.items() %}
        {% if given.get(setting) is none %}
            {% do comparison.update({setting: field['default']}) %}
        {% else %}
            {% do comparison.update({setting: holdout.validate_field(name, setting, given[setting], field.rule)}) %}
            {% do given_names.append(setting) %}
        {% endif %}
    {% endfor %}

    {% do holdout.check_sides(comparison, given_names) %}
    {% for rule in schema.cross_field_rules %}
        {% do holdout.check_cross_field_rule(comparison, given_names, rule) %}
    {% endfor %}
    {% do return(comparison) %}
{% endmacro %}


{# Raise unless the settings define both sides. In Python the sides are arguments, so `Settings` has no such rule. #}
{% macro check_sides(comparison, given_names) %}
    {% set side_settings = ['train', 'test', 'relation', 'split_column'] | select('in', given_names) | list %}
    {% set is_filtered = comparison.train_where and (comparison.test_where or comparison.time) %}
    {% set is_complete = side_settings == ['train', 'test']
        or side_settings == ['relation', 'split_column']
        or (side_settings == ['relation'] and is_filtered) %}
    {% if not is_complete %}
        {% do holdout.raise_comparison_error(comparison.name,
            'it needs train and test, or else relation and split_column', side_settings,
            'A relation may have train_where with test_where or time in place of split_column.') %}
    {% endif %}
{% endmacro %}
