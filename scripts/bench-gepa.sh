#!/usr/bin/env bash
# Runs the benchmark of climbs beside the gepa package. Arguments go to it.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

install_python_tool gepa
exec bash scripts/run-ts.sh bench/gepa/main.ts "$@"
