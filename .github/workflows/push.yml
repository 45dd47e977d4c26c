name: Push
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - run: make lint
      # The runner has Chrome. Since CI is set, the page's tests would fail without it.
      - run: make test ARGS=--kp-report=reports/push
      - if: always() && hashFiles('reports/push/summary.md') != ''
        run: cat reports/push/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: reports/push/
