version: 2

data_tests:
  - name: holdout_comparisons_ran
    description: Fails for each comparison that could not run, with the cause in its message.
    config:
      enabled: &with_comparisons "{{ (project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) | as_bool }}"
  - name: holdout_drift_error
    description: >
      Fails for each drifted or leaked comparison with `on_drift: error`, and each harmful one with `on_harm: error`.
      That stops the models built on holdout_summary.
    config:
      enabled: *with_comparisons
  - name: holdout_drift_warning
    description: >
      Warns of each drifted or leaked comparison with `on_drift: warn`, and each harmful one with `on_harm: warn`.
      Also warns of each inconclusive comparison, unless it has `on_drift: ignore`.
    config:
      enabled: *with_comparisons
