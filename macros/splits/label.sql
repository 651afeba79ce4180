{# split_label builds the SQL that maps `position` to 'test', 'train' or 'validation'. Train is the range
   train_start <= position < train_end.

   Each implementation references `position` once, since an engine would recompute the hash for each reference. #}

{% macro default__split_label(position, train_start, train_end) -%}
    {%- set sign = holdout.build_split_sign(position, train_start, train_end, 'double precision') -%}
    {{- return(holdout.build_label_case(sign)) -}}
{%- endmacro %}


{% macro bigquery__split_label(position, train_start, train_end) -%}
    {%- set sign = holdout.build_split_sign(position, train_start, train_end, 'float64') -%}
    {{- return(holdout.build_label_case(sign)) -}}
{%- endmacro %}


{# DuckDB and Spark copy the operand of a simple CASE into each WHEN. #}
{% macro duckdb__split_label(position, train_start, train_end) -%}
    {%- set sign = holdout.build_split_sign(position, train_start, train_end, 'double') -%}
    list_extract(['test', 'train', 'validation'], 2 + cast({{ sign }} as int))
{%- endmacro %}


{% macro spark__split_label(position, train_start, train_end) -%}
    {%- set sign = holdout.build_split_sign(position, train_start, train_end, 'double') -%}
    elt(2 + cast({{ sign }} as int), 'test', 'train', 'validation')
{%- endmacro %}


{# Build the CASE expression that maps the result of build_split_sign to a label. #}
{% macro build_label_case(sign) -%}
    case {{ sign }} when -1 then 'test' when 0 then 'train' when 1 then 'validation' end
{%- endmacro %}


{# Build the SQL that is -1 for a test position, 0 for train and 1 for validation.

   The offset from `train_start`, divided by train's width, is negative for test and at least 1 for validation. Adding
   0.5 keeps rounding errors away from both boundaries. An empty train gets a width of 0.25, to avoid dividing by 0. #}
{% macro build_split_sign(position, train_start, train_end, double_type) -%}
    {%- set train_width = [train_end - train_start, 0.25] | max -%}
    sign(floor((cast({{ position }} as {{ double_type }}) - {{ train_start }} + 0.5) / {{ train_width }}))
{%- endmacro %}
