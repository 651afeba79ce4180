{# Select the keys of `model` whose split differs from the one that `ledger` recorded. #}
{% test no_key_moved(model, ledger) %}

{%- if execute %}
    {%- set settings = holdout.get_ledger_settings(ledger) %}
    {#- dbt compile and dbt docs generate compile this test before the ledger exists. #}
    {%- if load_relation(ledger) %}
        {%- do holdout.check_stored_format(ledger, holdout.get_ledger_format_version()) %}
    {%- endif %}
    {{ holdout.build_ledger_audit(model, ledger, settings) }}
    select * from problems
{%- endif %}

{% endtest %}
