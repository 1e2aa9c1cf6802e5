# Fails a pull request that makes an eval worse. See docs/guides/gate-a-change.md.
name: eval gate

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: eval-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  EVAL_CONFIG: evals/eval.toml
  EVAL_WORKSPACE: evals/workspace

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
        working-directory: project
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

      - name: Install evalfarm
        working-directory: evalfarm
        run: |
          sudo apt-get update && sudo apt-get install -y redis-server
          npm ci
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$PWD/node_modules/.bin/evalfarm" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Sweep both versions
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          evalfarm sweep "$EVAL_CONFIG" --output ../current
          git restore --source=HEAD^1 -- "$EVAL_WORKSPACE"
          evalfarm sweep "$EVAL_CONFIG" --output ../baseline

      - name: Gate
        working-directory: .
        run: evalfarm diff baseline current --output gate --markdown "$GITHUB_STEP_SUMMARY"

      # A fork's token cannot comment. The job's summary has the same text.
      - name: Post the summary
        if: ${{ !cancelled() && hashFiles('gate/summary.md') != '' && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file ../gate/summary.md --edit-last --create-if-none

      # The report holds every case and answer. Remove this step where the repository's readers may not see them.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: eval-report
          path: gate
