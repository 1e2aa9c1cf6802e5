# Fails a pull request that makes an eval worse. See docs/guides/gate-a-change.md.
name: eval gate

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: eval-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # The pull request as merged, and its parents. The first is the base branch.
      - uses: actions/checkout@v5
        with:
          path: project
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.EVALFARM_REPOSITORY }}
          ref: ${{ vars.EVALFARM_REF }}
          path: evalfarm
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22

      - uses: ./evalfarm
        id: gate
        with:
          working-directory: project
          config: evals/eval.toml
          # Without these two, the sweeps run on this runner.
          farm: ${{ vars.EVALFARM_URL }}
          farm-token: ${{ secrets.EVALFARM_TOKEN }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

      # The report holds every case and answer. Remove this step where the repository's readers may not see them.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.gate.outputs.report != '' }}
        with:
          name: eval-report
          path: ${{ steps.gate.outputs.report }}
