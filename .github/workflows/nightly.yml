name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly
jobs:
  nightly:
    runs-on: ubuntu-24.04
    timeout-minutes: 195
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
      - uses: actions/cache/restore@v6
        with:
          path: reports
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      - name: Keep the last 30 runs
        run: |
          mkdir -p reports
          find reports -mindepth 1 -maxdepth 1 -type d | sort | head -n -30 | xargs -r rm -r
      - run: make test ARGS="-q -m slow"
        timeout-minutes: 30
      - run: make nightly
        if: always()
        timeout-minutes: 150
      - name: Fail also on checks that no longer run
        if: always()
        run: .venv/bin/kernelproof report reports --fail-on regression
      - if: always() && hashFiles('reports/summary.md') != ''
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/cache/save@v6
        with:
          path: reports
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: reports/latest/
