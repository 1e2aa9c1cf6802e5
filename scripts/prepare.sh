#!/usr/bin/env bash
# What npm runs after an install in a clone, and before it packs one.
set -euo pipefail
cd "$(dirname "$0")/.."

# npx links a clone's own command by installing the clone, each time.
# It hides what this script prints, so where there are no tools to build with, the command itself says so.
if [[ ${npm_command:-} == exec && (-f dist/evalfarm.js || ! -d node_modules/esbuild) ]]; then exit; fi

[[ -z ${EVALFARM_IS_BUILT:-} ]] || exit 0

bash scripts/build.sh
bash scripts/build-library.sh
