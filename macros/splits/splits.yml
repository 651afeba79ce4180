version: 2

macros:
  - name: split
    description: >
      SQL that gives 'train', 'validation' or 'test' from a hash of the key, so that a row keeps its side however the
      table grows. A NULL in any part of the key gives NULL.
    arguments:
      - &key
        name: key
        type: any
        description: A SQL expression, or a list of them, whose value never changes for an entity.
      - name: test
        type: float
        description: The share of keys in test, from 0 to 1. Raising it takes keys only from train. Default 0.2.
      - name: validation
        type: float
        description: The share of keys in validation, from 0 to 1. Raising it takes keys only from train. Default 0.
      - &salt
        name: salt
        type: string
        description: Text that is hashed with the key. Changing it reassigns every row. Default empty.
      - name: method
        type: string
        description: >
          'md5', the default, or 'crc32' to reproduce a split made with `zlib.crc32(numpy.int64(key))`.
          'crc32' takes one integer key and no salt.

  - name: fold
    description: SQL that gives a cross-validation fold from 0 to `folds - 1`, independent of the key's split.
    arguments:
      - *key
      - name: folds
        type: integer
        description: How many folds, at least 2. Changing it reassigns most rows. Default 5.
      - *salt

  - name: sample
    description: SQL that is true for a stable share of the keys, independent of their split and fold.
    arguments:
      - *key
      - name: fraction
        type: float
        description: The share of keys to keep, from 0 to 1. A larger sample holds every key of a smaller one.
      - *salt

  - name: hash_bucket
    description: SQL that gives a bucket from 0 to `buckets - 1`, independent of the key's split, fold and sample.
    arguments:
      - *key
      - name: buckets
        type: integer
        description: How many buckets, from 1 to 2^60. Changing it reassigns most rows.
      - *salt

  - name: row_key
    description: SQL that gives a row's text in `holdout_scores.row_key`, for joining scores back to their rows.
    arguments:
      - name: key
        type: any
        description: >
          The comparison's key, as a SQL expression or a list of them. Leave it out if the comparison has none: the
          result is then a digest of all the row's columns, on DuckDB, Spark and Databricks.
      - name: alias
        type: optional[string]
        description: With no key, the alias of the relation to digest. Needed when the query reads several.

  - name: check_hash
    description: >
      `dbt run-operation holdout.check_hash` hashes known keys of every type on your warehouse, and fails if any answer
      differs from the other engines'. It reads and writes no table.

  - name: text_literal
    description: SQL for a text value, whatever quotes, backslashes or line breaks it holds.
    arguments:
      - name: value
        type: string
        description: The text.

  - name: quote_name
    description: A column's name, quoted for the adapter, whatever characters it holds.
    arguments:
      - name: name
        type: string
        description: The name, without quotes.
