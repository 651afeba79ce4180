{# Build the SQL that assigns a row to a split by `time` and, if `key` is given, also by the key's hash. #}
{% macro split_by_time(time, cutoff, gap_days=0, validation_cutoff=none, key=none, test=none, validation=0, salt='') -%}
    {%- set time = holdout.validate_expression('split_by_time', 'time', time, 'ordered_at') -%}
    {%- set windows = holdout.compute_time_windows(cutoff, gap_days, validation_cutoff) -%}
    {%- set seconds = adapter.dispatch('epoch_seconds', 'holdout')(time) -%}
    {%- set conditions = {} -%}
    {%- for name, (start, end) in windows.items() -%}
        {%- set bounds = [] -%}
        {%- if start is not none -%}
            {%- do bounds.append(seconds ~ ' >= ' ~ start) -%}
        {%- endif -%}
        {%- if end is not none -%}
            {%- do bounds.append(seconds ~ ' < ' ~ end) -%}
        {%- endif -%}
        {%- do conditions.update({name: bounds | join(' and ')}) -%}
    {%- endfor -%}

    {%- if key is none -%}
        {%- if test is not none or validation or salt -%}
            {%- do holdout.raise_argument_error('split_by_time', 'test, validation and salt need a key', key,
                "Add one, such as key='customer_id', or leave them out.") -%}
        {%- endif -%}
        {{- holdout.build_window_case(conditions, seconds) -}}
    {%- else -%}
        {%- set test = 0.2 if test is none else test -%}
        {%- do holdout.validate_key('split_by_time', key) -%}
        {%- do holdout.validate_salt('split_by_time', salt) -%}
        {%- do holdout.check_split_shares('split_by_time', test, validation) -%}
        {%- if validation_cutoff is not none and not validation -%}
            {%- set rule = 'with a key, validation_cutoff needs a validation share' -%}
            {%- do holdout.raise_argument_error('split_by_time', rule, validation,
                'Add one, such as validation=0.1.') -%}
        {%- endif -%}
        case {{ holdout.split(key, test, validation, salt) }}
            {%- for name in ['train', 'validation', 'test'] %}
            {#- Without a validation_cutoff, validation keys take their rows from train's window. #}
            {%- set condition = conditions.get(name, conditions.train) %}
            when '{{ name }}' then {{ holdout.build_window_case({name: condition}, seconds) }}
            {%- endfor %}
        end
    {%- endif -%}
{%- endmacro %}


{# Build the CASE expression for the first matching split in `conditions`, or 'unused' for another non-NULL time. #}
{% macro build_window_case(conditions, seconds) -%}
    case
        {%- for name, condition in conditions.items() %}
        when {{ condition }} then '{{ name }}'
        {%- endfor %}
        when {{ seconds }} is not null then {{ holdout.get_unused_label() }}
    end
{%- endmacro %}


{# Return each split's start (inclusive) and end (exclusive) in seconds since 1970. An unbounded end is none. #}
{% macro compute_time_windows(cutoff, gap_days, validation_cutoff) %}
    {% if gap_days is not number or gap_days is boolean or not holdout.is_between(gap_days, 0, 36500) %}
        {% do holdout.raise_argument_error('split_by_time', 'gap_days must be a number from 0 to 36500', gap_days,
            'For a label that takes 30 days to settle, write gap_days=30.') %}
    {% endif %}
    {% set gap_seconds = holdout.round_half_even(gap_days * 86400) %}
    {% set test_start = holdout.parse_cutoff('cutoff', cutoff) %}
    {% if validation_cutoff is none %}
        {% do return({'train': (none, test_start - gap_seconds), 'test': (test_start, none)}) %}
    {% endif %}

    {% set validation_start = holdout.parse_cutoff('validation_cutoff', validation_cutoff) %}
    {% if cutoff and validation_cutoff and validation_start >= test_start - gap_seconds %}
        {% do holdout.raise_argument_error('split_by_time',
            'validation_cutoff must be more than gap_days before the cutoff, ' ~ cutoff, validation_cutoff | string,
            'Move it earlier.') %}
    {% endif %}
    {% do return({
        'train': (none, validation_start - gap_seconds),
        'validation': (validation_start, test_start - gap_seconds),
        'test': (test_start, none),
    }) %}
{% endmacro %}


{# Parse the argument `name`, an ISO 8601 date or time, into seconds since 1970.
   datetime.fromisoformat() is not used, since Jinja cannot catch its error, which would not name the argument. #}
{% macro parse_cutoff(name, cutoff) %}
    {#- A cutoff that a query supplies is empty until dbt has finished parsing. #}
    {% if not execute and not cutoff %}
        {% do return(0) %}
    {% endif %}
    {% set hour_pattern = '([01][0-9]|2[0-3])' %}
    {% set minute_pattern = '([0-5][0-9])' %}
    {% set second_pattern = '([0-5][0-9])(?:[.][0-9]+)?' %}
    {% set date_pattern = '(?!0000)([0-9]{4})-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])' %}
    {% set time_pattern = hour_pattern ~ ':' ~ minute_pattern ~ '(?::' ~ second_pattern ~ ')?' %}
    {% set zone_pattern = '(?:Z|([+-])' ~ hour_pattern ~ '(?::?' ~ minute_pattern ~ ')?)?' %}
    {% set pattern = date_pattern ~ '(?:[T ]' ~ time_pattern ~ zone_pattern ~ ')?$' %}
    {% set match = modules.re.match(pattern, cutoff | string | trim) %}
    {% if match %}
        {% set year, month, day, hour, minute, second, _, zone_hour, zone_minute = match.groups('0') | map('int') %}
        {% set date = modules.datetime.date(year, month, 1) + modules.datetime.timedelta(day - 1) %}
        {% set zone_sign = -1 if match.group(7) == '-' else 1 %}
        {% set zone_offset_minutes = zone_sign * (zone_hour * 60 + zone_minute) %}
        {#- A day that does not exist, such as 30 February, has overflowed into the next month. #}
        {% if date.month == month %}
            {% set epoch_days = (date - modules.datetime.date(1970, 1, 1)).days %}
            {% set epoch_minutes = (epoch_days * 24 + hour) * 60 + minute - zone_offset_minutes %}
            {% do return(epoch_minutes * 60 + second) %}
        {% endif %}
    {% endif %}
    {% set rule = name ~ ' must be a real date or time in ISO form, not SQL' %}
    {% do holdout.raise_argument_error('split_by_time', rule, cutoff,
        "Write, for example, '2024-07-01' or '2024-07-01 00:00:00+02:00'.") %}
{% endmacro %}
