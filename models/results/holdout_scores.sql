with run as (
    select max(run_id) as run_id
    from {{ ref('holdout', 'holdout_results') }}
    where record = 'summary'
),

ranked as (
    select
        comparison,
        'train' as side,
        row_key,
        fold,
        test_likeness,
        cast(
            row_number() over (
                partition by place order by test_likeness desc, row_key asc, fold asc, is_validation asc
            ) as bigint
        ) as likeness_rank,
        weight,
        is_validation,
        is_leaked
    from {{ ref('holdout', 'holdout_results') }}
    where not is_test

    union all

    select
        comparison,
        'test' as side,
        row_key,
        fold,
        test_likeness,
        null as likeness_rank,
        weight,
        is_validation,
        is_leaked
    from {{ ref('holdout', 'holdout_results') }}
    where is_test
)

select
    ranked.*,
    run.run_id
from ranked
cross join run
