#!/usr/bin/env bash
# Tests the Kubernetes driver on real pods, in a cluster of one node that lasts as long as this script.
# Arguments go to vitest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/deploy/rig.sh
source scripts/deploy/node.sh

enter_rig scripts/test-pods.sh "$@"
start_engine
import_stand_ins sandbox pause
start_api_server
start_node stand-in/sandbox
ctr --namespace k8s.io images tag docker.io/{stand-in/sandbox:built,library/evalfarm-test:latest} >/dev/null
start_registry

# The tests' workers run beside the node, with the token that a worker's pod would have.
account=/var/run/secrets/kubernetes.io/serviceaccount
kubectl apply -f k8s/namespace.yaml -f k8s/sandboxes.yaml -f k8s/tasks.yaml >/dev/null
mkdir -p "$account"
kubectl create token worker --duration 4h >"$account/token"
cp "$rig/certificates/apiserver.crt" "$account/ca.crt"
for namespace in sandboxes tasks; do await kubectl get serviceaccount default --namespace "evalfarm-$namespace"; done

# One file at a time, since some open the network.
EVALFARM_TEST_ENGINES=$rig node_modules/.bin/vitest run --project pods --no-file-parallelism "$@"
