#!/usr/bin/env bash
# Runs the quick tests, or those that vitest's arguments choose, after installing and starting all that they need.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

provide_engines
build_evalfarm
if (($# == 0)); then
  set -- --project unit --project slow-unit --project core
elif [[ " $* " != *" --project"* ]]; then
  set -- --project unit --project slow-unit --project core --project system "$@"
fi
node_modules/.bin/vitest run "$@"
