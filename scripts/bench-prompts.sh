#!/usr/bin/env bash
# Runs the benchmark of prompts, which needs its two peers and no Docker engine. Arguments go to it.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

install_missing redis-server:redis-server
build_evalfarm
install_promptfoo
install_python_tool inspect
exec bash scripts/run-ts.sh bench/prompts/main.ts "$@"
