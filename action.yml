name: ccb review
description: Have Codex or Claude Code review a pull request, with annotations and a job summary.
inputs:
  base:
    description: What to compare with. By default, what the pull request would be merged into.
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
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        REVIEWER: ${{ inputs.reviewer }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        # The event's base can be older than the merge that is checked out, which would add other people's commits.
        if [[ -z $BASE && -n $PULL_HEAD && $(git rev-parse -q --verify 'HEAD^2') == "$PULL_HEAD" ]]; then
          BASE=$(git rev-parse 'HEAD^1')
        fi
        BASE=${BASE:-$PULL_BASE}
        "$RUNNER_TEMP/ccb/bin/ccb" review ${BASE:+"--base=$BASE"} \
          --reviewer="$REVIEWER" --fail-on="$FAIL_ON" --format=github
