macros:
  - name: append_only
    description: |
      Wraps a model's query in a `call` block and makes the model a table that only gains rows. It adds a
      `format_version` column, appends the rows that are not yet stored, and refuses a table of a newer format.
      Stored rows survive `--full-refresh`, `--empty` and a failed build. A project-wide setting that would lose
      them stops the model before it runs.
    docs:
      show: false
    arguments:
      - name: unique_by
        type: any
        description: A column, or a list of columns, never NULL. A row is left out when a stored row has its values.
      - name: format_version
        type: integer
        description: The version of the rows that the query gives.
      - name: added_columns
        type: list[string]
        description: Columns that an older format's table lacks, and that a pre-hook adds before the rows go in.
