name: Push
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
      - run: make lint
      # The runner has Chrome. Since CI is set, the page's tests would fail without it.
      - run: make test ARGS=--kp-report=reports/push
      - if: always() && hashFiles('reports/push/summary.md') != ''
        run: cat reports/push/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: reports/push/
  lowest-versions:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          cache: ""
      - name: Install the lowest versions that pyproject.toml allows
        run: |
          python -m venv "$RUNNER_TEMP/lowest"
          export PATH="$RUNNER_TEMP/lowest/bin:$PATH" VIRTUAL_ENV="$RUNNER_TEMP/lowest"
          pip install uv
          uv pip install --resolution lowest-direct --requirements pyproject.toml --extra bench
          uv pip install --no-deps .
          echo "$VIRTUAL_ENV/bin" >> "$GITHUB_PATH"
      - name: Run the smoke tier, and each command that needs other packages
        working-directory: ${{ runner.temp }}
        run: bash "$GITHUB_WORKSPACE/.github/try_commands.sh"
