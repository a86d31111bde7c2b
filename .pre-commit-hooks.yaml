- id: ccb-review
  name: ccb review
  description: Have the other agent review what is about to be committed.
  entry: ccb review --staged --fail-on high
  language: python
  # pre-commit passes no deleted files, and skips a hook that has none to check.
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
