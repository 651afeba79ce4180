{# Select the values of `column_name` that a split lacks, or whose share differs significantly between splits. #}
{% test split_balance(model, column_name, key, split_column='split', tolerance=0, min_keys=none) %}

{%- set label = holdout.validate_expression('split_balance', 'column_name', column_name, 'churned') %}
{%- set rows = holdout.build_split_rows('split_balance', model, key, split_column, label) %}
{%- do holdout.check_share('split_balance', 'tolerance', tolerance) %}
{%- if min_keys is not none %}
    {%- do holdout.check_count('split_balance', 'min_keys', min_keys, 0) %}
{%- endif %}
{%- set binary_min_keys = 1 if min_keys is none else min_keys %}
{#- A label is taken to be continuous if, among this many keys, nearly all have a value that no other key has. #}
{%- set continuous_min_key_count = 100 %}
{%- set continuous_singleton_share = 0.9 %}

with assigned as ({{ rows.query }}),

{# The split samples keys, not rows, so each key has a total weight of 1, divided among the labels of its rows. -#}
weights as (
    select
        split,
        label,
        {{ holdout.cast_to_double('count(*)') }}
            / sum(count(*)) over (partition by {{ rows.key_partition }}, split) as weight
    from assigned
    where has_key and split <> {{ holdout.get_unused_label() }}
    group by {{ rows.key_columns }}, split, label
),

{# Labels are joined by number, since NULL is a label too and would not match itself. -#}
cells as (
    select
        split,
        label,
        dense_rank() over (order by label) as label_number,
        count(*) as labelled_key_count,
        sum(weight) as weight_sum,
        sum(weight * weight) as square_sum,
        min(weight) as min_weight,
        max(weight) as max_weight
    from weights
    group by split, label
),

splits as (
    select split, round(sum(weight_sum)) as key_count from cells group by split
),

totals as (
    select count(*) as split_count, sum(key_count) as total_keys from splits
),

labels as (
    select
        label,
        label_number,
        total_keys,
        split_count * count(*) over () as check_count,
        {#- NULL is a class only if there is exactly one other value. Otherwise it marks an unlabelled row. #}
        case
            when count(*) over () = 2 then {{ binary_min_keys }}
            when label is null then 0
            when count(label) over () = 2 then {{ binary_min_keys }}
            else {{ min_keys or 0 }}
        end as min_keys,
        sum(weight_sum) / total_keys as overall_share,
        sum(square_sum) / total_keys as mean_square,
        case when sum(labelled_key_count) = total_keys then min(min_weight) else 0 end as min_weight,
        max(max_weight) as max_weight,
        sum(case when sum(labelled_key_count) = 1 then sum(weight_sum) else 0 end) over ()
            / total_keys as singleton_share
    from cells
    cross join totals
    group by label, label_number, total_keys, split_count
),

shares as (
    select
        labels.*,
        splits.split,
        splits.key_count,
        coalesce(cells.labelled_key_count, 0) as keys_with_value,
        coalesce(cells.weight_sum, 0) / splits.key_count as share_in_split
    from labels
    cross join splits
    left join cells on cells.label_number = labels.label_number and cells.split = splits.split
),

deviations as (
    select
        shares.*,
        abs(share_in_split - overall_share) as deviation,
        mean_square - overall_share * overall_share as weight_variance,
        case
            when share_in_split > overall_share then max_weight - overall_share
            else overall_share - min_weight
        end as max_deviation
    from shares
),

checked as (
    select
        label,
        split,
        key_count,
        keys_with_value,
        share_in_split,
        overall_share,
        case
            when total_keys >= {{ continuous_min_key_count }}
                and singleton_share > {{ continuous_singleton_share }}
                and label_number = 1
                then 'Nearly every key has a value of its own, so balance cannot be judged. Group them into bands.'
            when keys_with_value = 0 and min_keys > 0
                then 'No key in this split has this value, so a model cannot be trained or judged on it here. '
                    || 'Give the split a larger share, or gather more keys.'
            when keys_with_value < min_keys
                then 'Fewer than min_keys keys in this split have this value. '
                    || 'Give the split a larger share, or gather more keys.'
            {#- The margin keeps rounding errors from counting as a deviation. #}
            when deviation > {{ tolerance }} + 1e-9 and greatest(
                {{ holdout.build_chernoff_exponent('key_count', 'share_in_split', 'overall_share') }},
                {{ holdout.build_bernstein_exponent('key_count', 'deviation', 'weight_variance', 'max_deviation') }}
            ) > {{ holdout.build_exponent_threshold('check_count') }}
                then case
                    when share_in_split > overall_share
                        then 'This value is commoner in this split than chance can explain.'
                    else 'This value is rarer in this split than chance can explain.'
                end
        end as problem
    from deviations
)

select * from checked where problem is not null

{% endtest %}
