version: 2

models:
  - name: holdout_history
    description: >
      One row per comparison and run, only ever added to. It survives `--full-refresh`. Query it to see how verdicts
      changed from build to build.
    config:
      enabled: "{{ (project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) | as_bool }}"
    data_tests:
      # dbt compiles an ephemeral model only for something that reads it, so this also makes that setting an error.
      - unique:
          name: holdout_history_has_each_run_once
          arguments:
            column_name: "run_id || ' ' || comparison"
          config:
            severity: warn
    columns:
      - name: format_version
        description: >
          The version of the stored format that the row was written in. Check it in tools that read this table.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"
      - name: run_at
        description: "{{ doc('holdout_run_at') }}"
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: verdict
        description: "{{ doc('holdout_verdict') }}"
      - name: auc
        description: "{{ doc('holdout_auc') }}"
      - name: auc_low
        description: "{{ doc('holdout_auc_low') }}"
      - name: auc_high
        description: "{{ doc('holdout_auc_high') }}"
      - name: p_value
        description: "{{ doc('holdout_p_value') }}"
      - name: top_feature
        description: "{{ doc('holdout_top_feature') }}"
      - name: train_rows
        description: "{{ doc('holdout_train_rows') }}"
      - name: test_rows
        description: "{{ doc('holdout_test_rows') }}"
      - name: shared_rows
        description: "{{ doc('holdout_shared_rows') }}"
      - name: effective_train_rows
        description: "{{ doc('holdout_effective_train_rows') }}"
      - name: message
        description: "{{ doc('holdout_message') }}"
      - name: leading_features
        description: >
          Up to five rows of `holdout_features`, most important first, as a JSON array. Compare two runs' to see what is
          new.
      - name: settings
        description: >
          The comparison's settings with their defaults, as JSON. Check it when a verdict changes and the data did not.
      - name: package_version
        description: "The version of holdout that ran it. Figures may shift a little between versions."
      - name: harm
        description: "{{ doc('holdout_harm') }}"
      - name: period
        description: "{{ doc('holdout_latest_period') }}"
