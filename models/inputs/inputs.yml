version: 2

models:
  - name: holdout_inputs
    description: >
      Internal. Each comparison's validated settings and where its sides are. It is the only model that refers to your
      data, and it copies none.
    config:
      enabled: "{{ (project_name == 'holdout' or (var('holdout_comparisons', none) or []) != []) | as_bool }}"
    columns:
      - name: position
        description: "The order of declaration."
      - name: kind
        description: "`comparison`, `ephemeral` (the SQL of an ephemeral input) or `run` (what all comparisons share)."
      - name: payload
        description: "{{ doc('holdout_payload') }}"
