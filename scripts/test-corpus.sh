#!/usr/bin/env bash
# Runs the tests on what is kept outside the repository: public data sets, other tools' result files, promptfoo and SciPy.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

if [[ ! -d ../shared ]]; then
  echo "This suite needs the ../shared folder, which has the data sets and other tools' result files." >&2
  exit 2
fi
# First, since `npm ci` empties the folder that these tools are kept in.
build_evalfarm
[[ -z ${EVALFARM_TEST_FULL:-} ]] || install_promptfoo
install_python_tool oracles
exec bash scripts/test.sh --project corpus "$@"
