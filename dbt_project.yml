name: holdout
version: 0.6.0
config-version: 2
require-dbt-version: [">=1.12.0", "<3.0.0"]
profile: holdout

flags:
  send_anonymous_usage_stats: false

# dbt 2 validates disabled Python models too, and rejects their materialization, so only dbt 1 may find them.
model-paths: [models, "{{ 'python_models' if dbt_version.startswith('1.') else 'no_python_models' }}"]

clean-targets: [target]

models:
  holdout:
    +materialized: table

vars:
  # Compared only when this package is the root project and holdout_comparisons is not set.
  holdout_demo:
    - name: planes_by_hash
      relation: demo_planes_split
      split_column: split
      key: tailnum
    - name: weather_by_time
      relation: demo_weather_split
      split_column: split
      target: temp_max
      prediction: forecast
      on_drift: ignore
    - name: weather_by_quarter
      relation: demo_weather_split
      train_where: date < '2013-01-01'
      time: date
      every: quarter
      target: temp_max
      prediction: forecast
      exclude: split
      on_drift: ignore
