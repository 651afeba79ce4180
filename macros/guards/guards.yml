macros:
  - name: ledger
    description: |
      The whole body of a model that records each key's first split. Records are never changed or removed, also under
      `--full-refresh`. A build that would fail `holdout.no_key_moved` records nothing.
    arguments:
      - name: relation
        type: relation
        description: A `ref()` or `source()` that holds the keys and their splits.
      - name: key
        type: any
        description: The SQL expression, or list of them, that identifies an entity.
      - name: split_column
        type: string
        description: The column or SQL expression that holds the split. By default, `split`.
      - name: edition
        type: integer
        description: Raising it accepts a re-split; every key is recorded afresh beside the old records. By default, 1.
      - name: min_overlap
        type: float
        description: |
          The least share of the present keys, or of the recorded ones if those are fewer, that must be in both sets.
          It catches keys that changed their spelling; 0 turns that check off. By default, 0.5.

  - name: split_by_time
    description: |
      SQL that gives `'test'` from a cut-off on, `'train'` up to a gap before it, and `'unused'` in the gap. With a
      key, a row is used only where its time agrees with the key's hash split, so test is later and of unseen entities.
      A NULL time or key gives NULL. The session's time zone has no effect.
    arguments:
      - name: time
        type: string
        description: A SQL expression that gives a date or timestamp. One without a zone is read as UTC.
      - name: cutoff
        type: any
        description: The start of test, as ISO text or a Jinja date or datetime; UTC unless it has an offset.
      - name: gap_days
        type: float
        description: The days left unused before each cut-off; set it to the label's horizon. By default, 0.
      - name: validation_cutoff
        type: any
        description: The start of a validation period between train and test. By default there is none.
      - name: key
        type: any
        description: A SQL expression, or a list of them, by which to split entities as well. By default there is none.
      - name: test
        type: float
        description: With a key, the share of keys kept for test. By default, 0.2.
      - name: validation
        type: float
        description: With a key, the share of keys kept for validation. By default, 0.
      - name: salt
        type: string
        description: With a key, the salt of its hash. Changing it reassigns every key.
