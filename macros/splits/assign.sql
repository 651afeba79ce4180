{# Build the SQL that assigns `key` to 'train', 'validation' or 'test'. #}
{% macro split(key, test=0.2, validation=0, salt='', method='md5') -%}
    {%- set parts = holdout.validate_key('split', key) -%}
    {%- set salt = holdout.validate_salt('split', salt) -%}
    {%- do holdout.check_split_shares('split', test, validation) -%}
    {%- do holdout.check_method('split', method, parts, salt) -%}

    {%- if method == 'crc32' -%}
        {%- set position = holdout.build_key_crc32(parts[0]) -%}
        {#- An integer is below x exactly when it is below ceil(x). -#}
        {%- set train_start = (test * 2 ** 32) | round(0, 'ceil') | int -%}
        {%- set validation_size = (validation * 2 ** 32) | int -%}
        {%- set train_end = [2 ** 32 - validation_size, train_start] | max -%}
    {%- else -%}
        {%- set position = holdout.build_key_position('split', salt, parts) -%}
        {%- set train_start = holdout.count_positions(test) -%}
        {%- set train_end = holdout.count_positions(1) - holdout.count_positions(validation) -%}
    {%- endif -%}
    {{- return(adapter.dispatch('split_label', 'holdout')(position, train_start, train_end)) -}}
{%- endmacro %}


{# Build the SQL that assigns `key` to a fold from 0 to `folds - 1`. #}
{% macro fold(key, folds=5, salt='') -%}
    {%- set parts = holdout.validate_key('fold', key) -%}
    {%- set salt = holdout.validate_salt('fold', salt) -%}
    {%- do holdout.check_count('fold', 'folds', folds, 2) -%}
    mod({{ holdout.build_key_hash('fold', salt, parts) }}, {{ folds }})
{%- endmacro %}


{# Build the SQL condition that holds for about `fraction` of the distinct keys. #}
{% macro sample(key, fraction, salt='') -%}
    {%- set parts = holdout.validate_key('sample', key) -%}
    {%- set salt = holdout.validate_salt('sample', salt) -%}
    {%- do holdout.check_share('sample', 'fraction', fraction) -%}
    ({{ holdout.build_key_position('sample', salt, parts) }} < {{ holdout.count_positions(fraction) }})
{%- endmacro %}


{# Build the SQL that assigns `key` to a bucket from 0 to `buckets - 1`. #}
{% macro hash_bucket(key, buckets, salt='') -%}
    {%- set parts = holdout.validate_key('hash_bucket', key) -%}
    {%- set salt = holdout.validate_salt('hash_bucket', salt) -%}
    {%- do holdout.check_count('hash_bucket', 'buckets', buckets, 1) -%}
    mod({{ holdout.build_key_hash('bucket', salt, parts) }}, {{ buckets }})
{%- endmacro %}
