name: Test
on:
  push:
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true
jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make lint
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep line ends as committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Let Codex's sandbox start, and install tmux
        if: runner.os == 'Linux'
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get -qq update
          sudo apt-get -qq install --yes tmux
      - if: runner.os == 'macOS'
        run: brew install tmux
      - name: Install ccb and the pinned CLIs
        run: |
          python -m venv .venv
          bin=.venv/bin
          [[ $RUNNER_OS != Windows ]] || bin=.venv/Scripts
          echo "BIN=$bin" >> "$GITHUB_ENV"
          "$bin/python" -m pip install --quiet 'pip>=25.1'
          "$bin/python" -m pip install --quiet --editable . --group dev
      # Without the pinned ones, the tests take the CLIs from PATH.
      - name: Take the newest CLIs instead
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: |
          "$BIN/python" -m pip uninstall --yes claude-agent-sdk openai-codex-cli-bin
          npm install --global @anthropic-ai/claude-code@latest @openai/codex@latest
          claude --version
          codex --version
      - run: '"$BIN/python" -m pytest -n auto'
