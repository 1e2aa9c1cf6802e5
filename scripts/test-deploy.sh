#!/usr/bin/env bash
# Runs compose.yaml, sends k8s/ to a real API server as a dry run, tests the alert rules and lints the action.
# Arguments go to vitest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/deploy/rig.sh

enter_rig scripts/test-deploy.sh "$@"
start_engine
import_stand_ins node python redis prometheus postgres seaweedfs
start_api_server
EVALFARM_API_SERVER_PIDS=${api_server[*]} node_modules/.bin/vitest run --project deploy --exclude '**/pods.test.ts' "$@"
