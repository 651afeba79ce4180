-- The scores are omitted, so that no row key can reach the report.
select
    comparison,
    record,
    payload,
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record is not null

union all

select
    null as comparison,
    'path' as record,
    {{ holdout.text_literal(tojson(holdout.get_report_path())) }} as payload,
    null as run_id
