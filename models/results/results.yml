version: 2

models:
  - name: holdout_summary
    description: >
      Start here. One row per comparison: can the test set be trusted, is the model hurt, and what to do next. Make a
      model depend on this one to have drift stop it.
    config:
      enabled: &with_comparisons "{{ (project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) | as_bool }}"
    columns:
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
      - name: fit_train_rows
        description: >
          The train rows in the sample that the classifier was fitted on. Raise `max_fit_rows` to use more. Every row is
          scored either way.
      - name: fit_test_rows
        description: "The test rows in that sample."
      - name: max_auc
        description: >
          The largest AUC that still counts as the same. Raise the setting of this name to tolerate more drift, in
          single columns too.
      - name: on_drift
        description: >
          What a `drifted` or `leaked` verdict does to the build: `ignore`, `warn` or `error`. `inconclusive` warns
          unless this is `ignore`. Change it in the comparison's settings.
      - name: run_at
        description: "{{ doc('holdout_run_at') }}"
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"
      - name: action
        description: >
          The one thing to do next. It starts with "Nothing" only if no problem asks for a decision. `holdout_problems`
          has an action for everything else that was found.
      - name: harm
        description: "{{ doc('holdout_harm') }}"
      - name: on_harm
        description: >
          What `harmful` does to the build: `ignore`, `warn` or `error`. Change it in the comparison's settings.
      - name: period
        description: "{{ doc('holdout_latest_period') }}"
      - name: since
        description: >
          With `time`, the first period of the unbroken run of the problem that `message` names: look for what changed
          then. NULL if the summary raises no alert, or the problem has no period.
      - name: train_source
        description: "The table or file of the train side, with its filters. Check it if a result surprises you."
      - name: test_source
        description: "The table or file of the test side, with its filters."

  - name: holdout_folds
    description: "One row per fold of each comparison. Read it to see whether the folds agree on the AUC."
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: fold
        description: "{{ doc('holdout_fold') }}"
      - name: auc
        description: >
          The AUC on this fold's rows, from the classifier that never saw them. Wide gaps between folds mean few rows or
          groups. NULL if the fold lacks a side.
      - name: train_rows
        description: "The train rows in the fold. Folds are uneven when a few groups are large."
      - name: test_rows
        description: "The test rows in the fold."
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_roc
    description: >
      Up to about 100 points of each fold's ROC curve. Plot one line per fold: on the diagonal, the sides look alike.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: fold
        description: "{{ doc('holdout_fold') }}"
      - name: false_positive_rate
        description: "The share of train rows whose score is at or above a threshold. Plot it on the x axis."
      - name: true_positive_rate
        description: >
          The share of test rows at or above the same threshold. Plot it on the y axis: a steep start means that some
          test rows are unlike any in train.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_features
    description: >
      One row per column of either side: whether it was compared, how much it matters, and how it moved. Read it to find
      the cause of a drift.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: feature
        description: "{{ doc('holdout_feature') }}"
      - name: status
        description: >
          `used` if it was compared as a feature. Otherwise, why not: `key`, `group`, `target`, `prediction`,
          `excluded`, `identifier` (it only names, numbers or dates the rows; list it under `include` to compare it),
          `constant`, `train_only` or `test_only`.
      - name: importance
        description: >
          The fall in held-out AUC when the column is shuffled, with related columns ranked together. Sort by it to see
          where the drift lies. 0 without evidence of a difference.
      - name: solo_auc
        description: >
          The held-out AUC of this column alone. Near 0.5 it has not moved by itself; if it is still important, its
          relation to another column changed.
      - name: train_null_share
        description: "The share of sampled train rows that are NULL or NaN."
      - name: test_null_share
        description: >
          The share of sampled test rows that are NULL or NaN. A rise over `train_null_share` often means a broken join
          or feed.
      - name: finding
        description: >
          How the column moved, in words that follow its name. NULL if no change stands out, so filter on it to list
          what moved.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"
      - name: relevance
        description: >
          With a `target`, the share of the model's reliance that falls on this column, from 0 to 1. Drift matters most
          where this is high.

  - name: holdout_scores
    description: >
      One row per input row, on both sides: how much it looks like test, and its weight. Join it to your rows to
      validate a model as if on test.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: side
        description: "`train` or `test`. Filter on it before you join, since a key may be on both sides."
      - name: row_key
        description: "{{ doc('holdout_row_key') }}"
      - name: fold
        description: "{{ doc('holdout_fold') }}"
      - name: test_likeness
        description: "{{ doc('holdout_test_likeness') }}"
      - name: likeness_rank
        description: >
          For train rows, 1 is the most test-like. Use it to inspect rows; to validate, use `weight`. NULL for test
          rows.
      - name: weight
        description: "{{ doc('holdout_weight') }}"
      - name: is_validation
        description: "{{ doc('holdout_is_validation') }}"
      - name: is_leaked
        description: "{{ doc('holdout_is_leaked') }}"
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_distributions
    description: >
      For each compared column and the target, each side's share of the sampled rows in each bin or level. Plot it to
      see how a column moved.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: feature
        description: "{{ doc('holdout_feature') }}"
      - name: bin
        description: "The bin's place, from 0. Sort by it to plot."
      - name: label
        description: >
          The range or level, `(null)`, or `(other)` for the rarer levels together. Use it on a chart's axis.
      - name: lowest
        description: >
          The bin's inclusive lower bound, with times in seconds since 1970. A value that fewer than ten rows or groups
          hold is rounded outwards. NULL for text and nulls.
      - name: highest
        description: >
          The bin's inclusive upper bound. Bins differ in width, so divide a share by the width to draw a density.
      - name: train_share
        description: "The share of train rows in the bin. A column's shares sum to 1."
      - name: test_share
        description: "The share of test rows in the bin. Plot it beside `train_share`."
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_segments
    description: >
      A few short rules for where test has more or fewer rows than train. Use one to pull out the rows that differ.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: segment
        description: "The order in which the rules were found, from 1. Read the first one first."
      - name: predicate
        description: "The rule as SQL. Paste it into a `where` clause on either side."
      - name: description
        description: "The rule in a short form for people. Its numbers may be rounded, so select rows with `predicate`."
      - name: direction
        description: "`over` if test has more than its share of these rows, and otherwise `under`."
      - name: train_share
        description: "The share of train rows that match."
      - name: test_share
        description: "The share of test rows that match. Set it against `train_share` for the size of the change."
      - name: is_pocket
        description: >
          True if these test rows have next to no similar rows in train. Weights cannot make up for that, so collect
          train rows like them.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_ablation
    description: >
      For a comparison whose AUC shows drift, the AUC as the leading features are dropped one by one, until it is at
      most `max_auc` or five are gone. It shows whether a few columns hold all the drift.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: step
        description: "How many features are gone. Sort by it; step 0 is the comparison itself."
      - name: dropped_feature
        description: >
          The feature dropped at this step, besides those before it. Check its `relevance` in `holdout_features` before
          you drop it from your model.
      - name: auc
        description: "The AUC without those features. Once it is near 0.5, they hold all the drift."
      - name: auc_low
        description: "{{ doc('holdout_auc_low') }}"
      - name: auc_high
        description: "{{ doc('holdout_auc_high') }}"
      - name: verdict
        description: >
          `drifted`, `inconclusive` or `same`, by this step's AUC alone. The other checks are not run again.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_problems
    description: >
      One row for each thing that a check found, worst first, with what to do about it. Read it when a verdict is not
      `same`.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: problem
        description: "The rank within the comparison, from 1 for the worst. Sort by it."
      - name: kind
        description: >
          The check that found it: `leak` (test is not independent of train), `schema` (the sides have different
          columns), `column` (one column changed), `joint` (the columns together tell the sides apart), `target` (the
          target moved), `concept` (the target depends on the features differently), `prediction` (the predictions
          cannot be relied on) or `feed` (rows are not arriving as they did). Use it to route an alert.
      - name: code
        description: >
          A stable identifier of what was found, such as `null_share_increase`. Filter on it rather than on the text of
          `finding`, which can change between releases. The package's docs/problems.md lists every code.
      - name: feature
        description: "The column at fault, or NULL if it is no single one. It joins `holdout_features`."
      - name: severity
        description: "`fail` decides the verdict, and `note` is only worth knowing. Filter on `fail` for alerts."
      - name: finding
        description: "What was found, in a sentence with sizes that you can check against your data."
      - name: action
        description: "What to do about it."
      - name: cost
        description: >
          With a `target`, how much of the model's worsening is put down to it: 0.2 is 20% of the metric on train.
          Compare it with `max_loss`, and fix the costliest first.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_impact
    description: >
      With a `target`, one row per comparison and metric: the model's score on train, the score to expect on test, and
      the actual one where test has labels. Read it to decide whether to retrain.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: metric
        description: "{{ doc('holdout_metric') }}"
      - name: model
        description: >
          `prediction` if your model's output was measured, or `stand_in` if holdout fitted a model of the target. Set
          `prediction` to get figures for your own model.
      - name: decides_harm
        description: >
          True for the one metric that decides `harm`. Filter on it for one row per comparison, and choose it with the
          setting `metric`.
      - name: train_value
        description: "{{ doc('holdout_train_value') }}"
      - name: expected_value
        description: "{{ doc('holdout_expected_value') }}"
      - name: expected_low
        description: "{{ doc('holdout_expected_low') }}"
      - name: expected_high
        description: "{{ doc('holdout_expected_high') }}"
      - name: actual_value
        description: "{{ doc('holdout_actual_value') }}"
      - name: actual_low
        description: "{{ doc('holdout_actual_low') }}"
      - name: actual_high
        description: "{{ doc('holdout_actual_high') }}"
      - name: labelled_rows
        description: "{{ doc('holdout_labelled_rows') }}"
      - name: by_labels
        description: >
          True if `harm` goes by `actual_value`, and false if it goes by `expected_value`, as it does until enough
          labels have come.
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_periods
    description: >
      With `time` or `by`, one row per comparison, period and segment, each compared with train. Chart it to see when
      and where trouble began.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: period
        description: "{{ doc('holdout_period') }}"
      - name: segment
        description: "{{ doc('holdout_segment') }}"
      - name: rows
        description: "The test rows in this period and segment. A sudden fall may mean a failed load."
      - name: status
        description: >
          `complete`, or why the period was not judged: `unfinished`, `too_small` or `empty`. Filter on `complete` for a
          dashboard.
      - name: verdict
        description: >
          As in `holdout_summary`, but a period is `drifted` only beyond what train's own periods do among themselves,
          where train has enough of them to tell.
      - name: message
        description: "{{ doc('holdout_message') }}"
      - name: harm
        description: "{{ doc('holdout_harm') }}"
      - name: auc
        description: "{{ doc('holdout_auc') }}"
      - name: usual_auc
        description: >
          What one of train's own periods typically scores against the rest of train. Judge `auc` against it rather than
          against 0.5. NULL if train has too few periods.
      - name: usual_auc_low
        description: "The lower end of the usual range. Draw the range as a band behind `auc`."
      - name: usual_auc_high
        description: "The upper end of the usual range. An `auc` above it is more than train's own periods explain."
      - name: top_feature
        description: "{{ doc('holdout_top_feature') }}"
      - name: metric
        description: "{{ doc('holdout_metric') }}"
      - name: train_value
        description: "{{ doc('holdout_train_value') }}"
      - name: expected_value
        description: "{{ doc('holdout_expected_value') }}"
      - name: expected_low
        description: "{{ doc('holdout_expected_low') }}"
      - name: expected_high
        description: "{{ doc('holdout_expected_high') }}"
      - name: actual_value
        description: "{{ doc('holdout_actual_value') }}"
      - name: actual_low
        description: "{{ doc('holdout_actual_low') }}"
      - name: actual_high
        description: "{{ doc('holdout_actual_high') }}"
      - name: labelled_rows
        description: "{{ doc('holdout_labelled_rows') }}"
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"

  - name: holdout_period_features
    description: >
      With `time` or `by`, one row per comparison, period, segment and column: how far the column is from train. Chart
      it to see which column moved, and when.
    config:
      enabled: *with_comparisons
    columns:
      - name: comparison
        description: "{{ doc('holdout_comparison') }}"
      - name: period
        description: "{{ doc('holdout_period') }}"
      - name: segment
        description: "{{ doc('holdout_segment') }}"
      - name: feature
        description: "{{ doc('holdout_feature') }}"
      - name: drift
        description: >
          The share of rows that would have to change for the column to be distributed as in train, from 0 to 1. Use it
          as the colour of a heat map.
      - name: usual_drift
        description: >
          The largest drift of this column among train's own periods. Draw it as a reference line: it is high for a
          seasonal column and low for a steady one.
      - name: is_unusual
        description: >
          True if the drift is beyond what chance and train's own periods explain. Filter on it to list what moved.
      - name: null_share
        description: "The share of the period's sampled rows that are NULL or NaN. Chart it to see when a feed broke."
      - name: train_null_share
        description: "The same share in train, as a baseline for `null_share`."
      - name: run_id
        description: "{{ doc('holdout_run_id') }}"
