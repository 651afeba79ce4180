{# Build the SQL that casts `expression` to a double. dbt.type_float() is single precision on DuckDB and Spark. #}
{% macro cast_to_double(expression) -%}
    cast({{ expression }} as {{ adapter.dispatch('type_double', 'holdout')() }})
{%- endmacro %}

{% macro default__type_double() %}double{% endmacro %}
{% macro postgres__type_double() %}double precision{% endmacro %}
{% macro bigquery__type_double() %}float64{% endmacro %}


{# Build the SQL for the exponent of Chernoff's bound.

   The mean of `sample_size` values between 0 and 1, drawn with or without replacement, deviates from `expected` to
   `observed` or beyond with probability at most exp(-exponent). Unlike a normal approximation, the bound holds for
   every sample size. The floor of 1e-30 keeps each logarithm finite. #}
{% macro build_chernoff_exponent(sample_size, observed, expected) -%}
    {{ sample_size }} * (
        {{ observed }} * ln(greatest({{ observed }}, 1e-30) / greatest({{ expected }}, 1e-30))
        + (1 - {{ observed }}) * ln(greatest(1 - {{ observed }}, 1e-30) / greatest(1 - {{ expected }}, 1e-30))
    )
{%- endmacro %}


{# Build the SQL for the exponent of Bernstein's bound, which is tighter than Chernoff's when `variance` is small.

   `deviation` is that of the sample's mean from its expectation, and `max_deviation` bounds that of a single value.
   The floor of 1e-12 avoids division by zero. #}
{% macro build_bernstein_exponent(sample_size, deviation, variance, max_deviation) -%}
    {{ sample_size }} * {{ deviation }} * {{ deviation }}
        / greatest(2 * {{ variance }} + 2 * {{ max_deviation }} * {{ deviation }} / 3, 1e-12)
{%- endmacro %}


{# Build the SQL for the exponent above which a check fails.
   By Bonferroni's correction for `check_count` two-sided checks, under 1 in 10,000 correct splits exceed it in any. #}
{% macro build_exponent_threshold(check_count) -%}
    ln(2 * 10000 * {{ holdout.cast_to_double(check_count) }})
{%- endmacro %}
