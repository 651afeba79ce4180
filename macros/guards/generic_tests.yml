# The arguments are in the descriptions: dbt cannot see those of a test in tests/generic, and warns of any listed.
macros:
  - name: test_no_leakage
    description: |
      `holdout.no_leakage` fails when a key has rows in more than one split, or when a row has a split but no key.
      Rows whose split is NULL or `'unused'` are in no split.

      - `key` (any): The SQL expression, or list of them, that identifies an entity.
      - `split_column` (string): The column or SQL expression that holds the split. By default, `split`.

  - name: test_split_shares
    description: |
      `holdout.split_shares` fails when the splits' shares of distinct keys stray further from those asked for than
      chance can explain, or when a key is NULL or its split is NULL or unknown. A right split fails less than once
      in 10,000, at any size.

      - `key` (any): The SQL expression, or list of them, that identifies an entity.
      - `split_column` (string): The column or SQL expression that holds the split. By default, `split`.
      - `test` (float): The share of keys asked for in test. By default, 0.2.
      - `validation` (float): The share of keys asked for in validation. By default, 0.

  - name: test_split_balance
    description: |
      `holdout.split_balance` fails when a value of a label or segment is commoner or rarer in one split than chance
      can explain, which befalls a right split less than once in 10,000. It also fails when a split lacks one of a
      two-valued label's values. Each key weighs the same, however many rows it has.

      - `column_name` (string): The label or segment, as a column or SQL expression. dbt sets it when the test is on a
        column.
      - `key` (any): The SQL expression, or list of them, that identifies an entity.
      - `split_column` (string): The column or SQL expression that holds the split. By default, `split`.
      - `tolerance` (float): The gap between a value's share in a split and overall that counts as balanced. By default, 0.
      - `min_keys` (integer): The fewest keys that each split must have with each value. By default, 1 for a two-valued
        label and 0 for any other.

  - name: test_no_key_moved
    description: |
      `holdout.no_key_moved` fails when a key's split differs from the one in its ledger, or when the keys no longer
      look like the recorded ones. It takes its settings from the ledger model.

      - `ledger` (relation): A `ref()` to the model that calls `holdout.ledger`.
