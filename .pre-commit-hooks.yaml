- id: ccb-review
  name: ccb review
  description: Have the other agent review what is about to be committed.
  entry: ccb review --base HEAD --fail-on high
  language: python
  require_serial: true
  stages: [pre-commit]
