name: evalfarm gate
description: Run an eval, compare it with the pull request's base branch, and keep one comment up to date.

inputs:
  config:
    description: The eval's config, relative to the working directory.
    required: true
  args:
    description: More arguments for both sweeps, one on each line, such as --repeats=5.
    default: ""
  diff-args:
    description: More arguments for diff, one on each line, such as --rules=strict.
    default: ""
  reuse:
    description: Whether the pull request's sweep takes the baseline's results for work that is the same.
    default: "false"
  farm:
    description: A shared farm's address. Without one, the sweeps run on this runner.
    default: ""
  farm-token:
    description: A member's token for the farm.
    default: ""
  github-token:
    description: The token that writes the comment, which needs pull-requests write. If it is empty, there is no comment.
    default: ${{ github.token }}
  working-directory:
    description: A folder in the checked-out repository.
    default: .

outputs:
  result:
    description: passed, failed, or not_compared if there is no baseline.
    value: ${{ steps.gate.outputs.result }}
  report:
    description: The folder of the report, with its index.html. It holds every case and answer.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    - name: Build evalfarm
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        npm ci --include=dev --ignore-scripts --no-audit --no-fund
        bash scripts/build.sh
        bash scripts/build.sh scripts/action/main.ts dist/action.js

    # Inputs reach the program only as variables, so the shell never reads them.
    - name: Gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_CONFIG: ${{ inputs.config }}
        GATE_ARGS: ${{ inputs.args }}
        GATE_DIFF_ARGS: ${{ inputs.diff-args }}
        GATE_REUSE: ${{ inputs.reuse }}
        GATE_FARM: ${{ inputs.farm }}
        GATE_FARM_TOKEN: ${{ inputs.farm-token }}
        GATE_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: node "$GITHUB_ACTION_PATH/dist/action.js"
