{#
    epoch_seconds builds the SQL for the seconds since 1970 of a date or timestamp, which is read as UTC if it has no
    zone. Comparing the column with a timestamp literal instead would convert one of the two in the session's zone.
#}

{% macro default__epoch_seconds(time) -%}
    extract(epoch from {{ time }})
{%- endmacro %}


{% macro spark__epoch_seconds(time) -%}
    {%- set naive_time = 'cast(' ~ time ~ ' as timestamp_ntz)' -%}
    case
        when typeof({{ time }}) = 'timestamp' then unix_seconds(cast({{ time }} as timestamp))
        when typeof({{ time }}) in ('date', 'timestamp_ntz')
            then cast(unix_date(cast({{ naive_time }} as date)) as bigint) * 86400
                + hour({{ naive_time }}) * 3600 + minute({{ naive_time }}) * 60 + second({{ naive_time }})
        else raise_error('holdout.split_by_time: time must be a date or a timestamp, got ' || typeof({{ time }})
            || '. Cast it to one.')
    end
{%- endmacro %}


{% macro snowflake__epoch_seconds(time) -%}
    date_part(epoch_second, {{ time }})
{%- endmacro %}


{# Redshift's extract() returns a 32-bit integer, which overflows in 2038. date_part() returns a double. #}
{% macro redshift__epoch_seconds(time) -%}
    date_part('epoch', {{ time }})
{%- endmacro %}


{# JSON formats a TIMESTAMP in UTC with a Z, a DATE or DATETIME without conversion, and NULL as the text 'null'. #}
{% macro bigquery__epoch_seconds(time) -%}
    unix_seconds(timestamp(trim(nullif(to_json_string({{ time }}), 'null'), '"Z'), 'UTC'))
{%- endmacro %}


{# A cast to a lower precision, or to a double, would round the last instant before a cutoff up to the cutoff. #}
{% macro trino__epoch_seconds(time) -%}
    to_unixtime(date_trunc('second', case
        when typeof({{ time }}) like '%with time zone' then cast({{ time }} as timestamp(12) with time zone)
        else with_timezone(cast({{ time }} as timestamp(12)), 'UTC')
    end))
{%- endmacro %}
