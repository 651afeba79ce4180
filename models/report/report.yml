version: 2

models:
  - name: holdout_report_data
    description: >
      Internal. What the report shows, and where it goes.
    config:
      enabled: "{{ ((project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) and var('holdout_report', true) != false) | as_bool }}"
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: record
        description: "{{ doc('holdout_record') }}"
      - name: payload
        description: "{{ doc('holdout_payload') }}"
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"
