{{ config(severity='warn') }}

select
    comparison,
    auc,
    message
from {{ ref('holdout', 'holdout_summary') }}
where
    (verdict in ('drifted', 'leaked') and on_drift = 'warn')
    or (verdict = 'inconclusive' and on_drift != 'ignore')
    or (harm = 'harmful' and on_harm = 'warn')
