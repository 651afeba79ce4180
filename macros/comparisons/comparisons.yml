macros:
  - name: show_summary
    description: |
      Prints each comparison's verdict, AUC and message from the last build.
      Run it with `dbt --quiet run-operation holdout.show_summary`.
