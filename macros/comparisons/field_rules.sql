{# One validator for each kind of `FieldRule` in core/setting_rules.py. The rules themselves are in generated.sql. #}

{# Return the value of `setting` in its normal form, or raise. `name` is the comparison's name. #}
{% macro validate_field(name, setting, value, rule) %}
    {% set validators = {
        'text': holdout.validate_text,
        'scalar': holdout.validate_scalar,
        'column_names': holdout.validate_column_names,
        'csv_options': holdout.validate_csv_options,
        'number': holdout.validate_number,
        'choice': holdout.validate_choice,
    } %}
    {% set validate = validators[rule.kind] %}
    {% do return(validate(name, setting, value, rule)) %}
{% endmacro %}


{# Raise the error of `rule`, with `fix` in place of its general one if that is given. #}
{% macro raise_field_error(name, setting, value, rule, fix=none) %}
    {% do holdout.raise_comparison_error(name, setting ~ ' must be ' ~ rule.requirement, value, fix or rule.fix) %}
{% endmacro %}


{# Return a string that is not blank. #}
{% macro validate_text(name, setting, value, rule) %}
    {% set text = value | string if rule.allows_number and value is number else value %}
    {% if text is not string or not text.strip() %}
        {% do holdout.raise_field_error(name, setting, value, rule) %}
    {% endif %}
    {% do return(text) %}
{% endmacro %}


{# Return a single value as canonical key text, which is how the split column is compared. #}
{% macro validate_scalar(name, setting, value, rule) %}
    {% if value is iterable and value is not string %}
        {% do holdout.raise_field_error(name, setting, value, rule) %}
    {% elif value is boolean %}
        {% do return('true' if value else 'false') %}
    {% elif value is float and value % 1 == 0 %}
        {% do return(value | int | string) %}
    {% endif %}
    {% do return(value | string) %}
{% endmacro %}


{# Return a list of column names. #}
{% macro validate_column_names(name, setting, value, rule) %}
    {% set is_list = value is iterable and value is not string and value is not mapping %}
    {% set column_names = value if is_list else [value] %}
    {% for column_name in column_names if column_name is not string or not column_name %}
        {% do holdout.raise_field_error(name, setting, value, rule) %}
    {% endfor %}
    {% do return(column_names) %}
{% endmacro %}


{# Return a mapping whose keys are identifiers, because each is written into SQL unquoted. #}
{% macro validate_csv_options(name, setting, value, rule) %}
    {% if value is not mapping %}
        {% do holdout.raise_field_error(name, setting, value, rule) %}
    {% endif %}
    {% for key in value if key is not string or not modules.re.fullmatch(rule.key_pattern, key) %}
        {% do holdout.raise_field_error(name, setting, value, rule) %}
    {% endfor %}
    {% do return(value) %}
{% endmacro %}


{# Return a number in the rule's range. The error recognizes a share written as a percentage. #}
{% macro validate_number(name, setting, value, rule) %}
    {% set has_number_type = (value is integer) if rule.is_integer else (value is number) %}
    {% if value is string %}
        {% do holdout.raise_field_error(name, setting, value, rule, 'Write it in digits, without quotes.') %}
    {% elif value is boolean or not has_number_type %}
        {% do holdout.raise_field_error(name, setting, value, rule) %}
    {% elif not holdout.is_between(value, rule.minimum, rule.maximum) %}
        {% set is_percentage = rule.maximum == 1 and value > 1 and value > 100 * rule.minimum and value < 100 %}
        {% set fix = 'For ' ~ value ~ '%, write ' ~ (value / 100) | round(8) ~ '.' if is_percentage else none %}
        {% do holdout.raise_field_error(name, setting, value, rule, fix) %}
    {% endif %}
    {% do return(value) %}
{% endmacro %}


{# Return one of the rule's choices. #}
{% macro validate_choice(name, setting, value, rule) %}
    {% if value not in rule.choices %}
        {% set fix = holdout.suggest_name(value, rule.choices) if value is string else none %}
        {% do holdout.raise_field_error(name, setting, value, rule, fix) %}
    {% endif %}
    {% do return(value) %}
{% endmacro %}
