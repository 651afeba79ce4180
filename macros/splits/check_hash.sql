{# Run the test vectors on the target, and raise an error that lists each wrong result. #}
{% macro check_hash() -%}
    {%- set queries = holdout.build_hash_check_queries() -%}
    {%- set failures = [] -%}
    {%- for query in queries -%}
        {%- set row = run_query(query.sql).rows[0] -%}
        {%- for check in query.checks -%}
            {%- set actual = row[loop.index0] -%}
            {%- if actual != check.expected -%}
                {%- set failure = check.name ~ ': expected ' ~ check.expected | pprint ~ ', got ' ~ actual | pprint -%}
                {%- do failures.append(failure) -%}
            {%- endif -%}
        {%- endfor -%}
    {%- endfor -%}
    {%- set check_count = queries | map(attribute='checks') | map('length') | sum -%}
    {%- if failures -%}
        {%- do exceptions.raise_compiler_error(
            'holdout.check_hash: ' ~ failures | length ~ ' of ' ~ check_count ~ ' checks failed on ' ~ target.type
            ~ '. Such keys would be split differently here than on other engines: cast them to text.\n'
            ~ failures | join('\n')
        ) -%}
    {%- endif -%}
    {%- do log('holdout.check_hash: all ' ~ check_count ~ ' checks passed on ' ~ target.type ~ '.', info=true) -%}
{%- endmacro %}


{# Build one-row queries with a column for each check. A check has a `name`, its `sql` and the `expected` result. #}
{% macro build_hash_check_queries() -%}
    {#- Warehouses limit the length of a query, and each CRC check can embed eight lookup tables. -#}
    {%- set key_text_batches = holdout.build_key_text_checks() | batch(50) | list -%}
    {%- set crc32_batches = holdout.build_crc32_checks() | batch(6) | list -%}
    {%- set queries = [] -%}
    {%- for checks in key_text_batches + [holdout.build_hash_checks()] + crc32_batches -%}
        {%- set sql -%}
            select
            {%- for check in checks %}
                {{ check.sql }} as check_{{ loop.index }}{{ ',' if not loop.last }}
            {%- endfor %}
        {%- endset -%}
        {%- do queries.append({'sql': sql, 'checks': checks}) -%}
    {%- endfor -%}
    {{- return(queries) -}}
{%- endmacro %}


{# Build the SQL that casts `literal` to `vector_type`. Return none if this engine lacks that type. #}
{% macro build_vector_key(vector_type, literal) -%}
    {%- set sql_type = adapter.dispatch('vector_types', 'holdout')()[vector_type] -%}
    {%- if not sql_type -%}
        {{- return(none) -}}
    {%- endif -%}
    {%- set value = 'null' if literal is none else holdout.text_literal(literal) -%}
    {{- return('cast(' ~ value ~ ' as ' ~ sql_type ~ ')') -}}
{%- endmacro %}


{# Build the checks of each key's canonical text, and of the hash of that text. #}
{% macro build_key_text_checks() -%}
    {%- set checks = [] -%}
    {%- for vector_type, literal, text in holdout.get_key_text_vectors() -%}
        {%- set key = holdout.build_vector_key(vector_type, literal) -%}
        {%- if key -%}
            {%- set hash = none if text is none else local_md5('6:bucket0:' ~ text)[:15] | int(base=16) -%}
            {%- set hash_sql = holdout.hash_bucket(key, 2 ** 60) -%}
            {%- do checks.append({'name': 'text of ' ~ key, 'sql': holdout.row_key(key), 'expected': text}) -%}
            {%- do checks.append({'name': 'hash of ' ~ key, 'sql': hash_sql, 'expected': hash}) -%}
        {%- endif -%}
    {%- endfor -%}
    {{- return(checks) -}}
{%- endmacro %}


{# Build the checks of salts, composite keys and the boundaries between splits. #}
{% macro build_hash_checks() -%}
    {%- set checks = [] -%}
    {%- for parts, purpose, salt, hash in holdout.get_hash_vectors() -%}
        {%- set key = [] -%}
        {%- for part in parts -%}
            {%- do key.append(holdout.build_vector_key('text' if part is string else 'integer', part)) -%}
        {%- endfor -%}
        {%- do checks.append({
            'name': purpose ~ ' hash of ' ~ parts ~ ' with salt ' ~ salt | pprint,
            'sql': holdout.build_key_hash(purpose, salt, key),
            'expected': hash,
        }) -%}
    {%- endfor -%}

    {#- The key 42 has position 993703, so these shares end exactly on either side of it. -#}
    {%- for test, validation, label in [
        (0.993704, 0, 'test'),
        (0.993703, 0.006296, 'train'),
        (0, 0.006297, 'validation'),
        (0.993703, 0.006297, 'validation'),
    ] -%}
        {%- do checks.append({
            'name': 'split(42, test=' ~ test ~ ', validation=' ~ validation ~ ')',
            'sql': holdout.split(42, test, validation),
            'expected': label,
        }) -%}
    {%- endfor -%}

    {%- set null_part = holdout.build_vector_key('text', none) -%}
    {%- do checks.append({'name': 'split([NULL, 42])', 'sql': holdout.split([null_part, 42]), 'expected': none}) -%}
    {{- return(checks) -}}
{%- endmacro %}


{# Build the checks of the crc32 method. #}
{% macro build_crc32_checks() -%}
    {%- set checks = [] -%}
    {%- for vector_type, literal, crc in holdout.get_crc32_vectors() -%}
        {%- set key = holdout.build_vector_key(vector_type, literal) -%}
        {%- do checks.append({'name': 'crc32 of ' ~ key, 'sql': holdout.build_key_crc32(key), 'expected': crc}) -%}
    {%- endfor -%}
    {{- return(checks) -}}
{%- endmacro %}
