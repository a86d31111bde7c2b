name: ccb review
description: Have Codex or Claude Code review a pull request, with annotations and a job summary.
inputs:
  base:
    description: What to compare with.
    default: ${{ github.event.pull_request.base.sha }}
  reviewer:
    description: codex, claude or both.
    default: codex
  fail-on:
    description: The least severity that fails the job.
    default: high
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/ccb"
        "$RUNNER_TEMP/ccb/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - shell: bash
      env:
        BASE: ${{ inputs.base }}
        REVIEWER: ${{ inputs.reviewer }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        "$RUNNER_TEMP/ccb/bin/ccb" review ${BASE:+"--base=$BASE"} \
          --reviewer="$REVIEWER" --fail-on="$FAIL_ON" --format=github
