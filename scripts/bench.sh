#!/usr/bin/env bash
# Runs the benchmark bench/$1.ts on a private engine. Further arguments go to it.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

EVALFARM_ENGINES_UNTUNED=1 provide_engines
build_evalfarm
[[ $1 != targets/main ]] || install_promptfoo
DOCKER_HOST=unix://$EVALFARM_TEST_ENGINES/docker.sock bash scripts/run-ts.sh "bench/$1.ts" "${@:2}"
