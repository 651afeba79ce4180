version: 2

models:
  - name: holdout_results
    description: >
      Internal. Trains the classifiers and scores every row. All results are in this one table, so that they come from
      one run; the tables built on it are the ones to query.
    config:
      # tests/python/interface.py writes this list of adapters, from sources/adapters.py.
      materialized: &python_materialization "{{ 'holdout_python' if target.type in ['postgres', 'trino', 'snowflake'] else 'table' }}"
      enabled: "{{ (project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) | as_bool }}"
    columns:
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: record
        description: "{{ doc('holdout_record') }}"
      - name: payload
        description: "{{ doc('holdout_payload') }}"
      - name: place
        description: "For a score, a number for its comparison. DuckDB ranks within one much faster than within a name."
      - name: is_test
        description: "For a score, whether its row is on the test side. NULL for other records."
      - name: row_key
        description: "{{ doc('holdout_row_key') }}"
      - name: fold
        description: "{{ doc('holdout_fold') }}"
      - name: test_likeness
        description: "{{ doc('holdout_test_likeness') }}"
      - name: weight
        description: "{{ doc('holdout_weight') }}"
      - name: is_validation
        description: "{{ doc('holdout_is_validation') }}"
      - name: is_leaked
        description: "{{ doc('holdout_is_leaked') }}"

  - name: holdout_report
    description: >
      Writes the report, even when a drift test fails. Its one row says where the page is and which run it shows.
    config:
      materialized: *python_materialization
      enabled: &with_report "{{ ((project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) and var('holdout_report', true) != false) | as_bool }}"
    columns:
      - name: path
        description: "The file that was written, on the machine that ran the model."
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

exposures:
  - name: holdout_report_page
    label: Holdout report
    type: dashboard
    description: >
      One offline page with each comparison's verdict, harm, next step and evidence. It is `target/holdout/report.html`
      unless the var `holdout_report` moves it.
    config:
      enabled: *with_report
    owner:
      name: holdout
    depends_on:
      - ref('holdout', 'holdout_report')
