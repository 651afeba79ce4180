select
    comparison,
    {{ holdout.record_field('step', 'int') }},
    {{ holdout.record_field('dropped_feature') }},
    {{ holdout.record_field('auc', 'double') }},
    {{ holdout.record_field('auc_low', 'double') }},
    {{ holdout.record_field('auc_high', 'double') }},
    {{ holdout.record_field('verdict') }},
    run_id
from {{ ref('holdout', 'holdout_results') }}
where record = 'ablation'
