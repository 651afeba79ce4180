{{ config(severity='error') }}

select
    comparison,
    auc,
    message
from {{ ref('holdout', 'holdout_summary') }}
where
    (verdict in ('drifted', 'leaked') and on_drift = 'error')
    or (harm = 'harmful' and on_harm = 'error')
