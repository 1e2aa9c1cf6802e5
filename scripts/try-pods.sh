#!/usr/bin/env bash
# Runs k8s/ on real pods, in a cluster of one node that lasts as long as this script. Arguments go to vitest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/deploy/rig.sh
source scripts/deploy/node.sh

enter_rig scripts/try-pods.sh "$@"
start_engine
import_stand_ins node python redis pause
NODE_IMAGE=stand-in/node PYTHON_IMAGE=stand-in/python docker-compose --file compose.yaml build >"$rig/build.log" 2>&1
start_api_server
start_node evalfarm evalfarm-sandbox stand-in/redis
ctr --namespace k8s.io images tag docker.io/library/{evalfarm-sandbox:built,node:22-bookworm,node:22-slim} >/dev/null
start_services
node_modules/.bin/vitest run --project deploy pods.test.ts "$@"
