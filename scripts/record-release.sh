#!/usr/bin/env bash
# Records what a release promises in test/released/: its public names, and in VERSION.tar.gz a store and one of
# each kind of folder.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

build_evalfarm
archive=$PWD/test/released/$(node -p 'require("./package.json").version').tar.gz
if [[ -e $archive ]]; then
  echo "$archive represents data that users have stored, so it is never overwritten." >&2
  exit 2
fi

EVALFARM_RECORD_RELEASE=1 bash scripts/test.sh test/released/surface.test.ts

work=$(mktemp -d)
services=()
trap 'kill "${services[@]}" 2>/dev/null; wait; rm -rf "$work"' EXIT
bash scripts/build.sh examples/mock-provider/main.ts "$work/mock.mjs"
cp -R examples/{quickstart,triage-climb,ticket-router} "$work"
PATH=$PWD/node_modules/.bin:$PATH
cd "$work"
mkdir stored

redis-server --port 0 --unixsocket "$work/redis.sock" --save "" >/dev/null &
services+=($!)
export EVALFARM_REDIS_URL=$work/redis.sock EVALFARM_LOG=warn EVALFARM_TOKEN
EVALFARM_TOKEN=$(evalfarm token create --store store --name released --role admin)
echo "$EVALFARM_TOKEN" >stored/token.txt
until [[ -S redis.sock ]]; do sleep 0.1; done
EVALFARM_TOKEN= evalfarm coordinator --store store --port 7499 &
coordinator=$!
services+=($!)
farm=(--farm http://127.0.0.1:7499)
until evalfarm runs list "${farm[@]}" >/dev/null 2>&1; do kill -0 $coordinator; done

# The mock provider and its worker last as long as this one command.
node mock.mjs bash -ec '
  evalfarm worker "$@" --driver bubblewrap --allow-host-image &
  trap "kill $!; wait" EXIT
  evalfarm sweep ticket-router/sweep.toml --limit 3 --output stored/farm-sweep "$@"
  evalfarm hillclimb-run triage-climb/hillclimb.toml --output stored/farm-climb "$@"' - "${farm[@]}"
evalfarm sweep quickstart/sweep.toml --detach "${farm[@]}"
kill $coordinator
wait $coordinator
mv store stored/store

unset EVALFARM_REDIS_URL EVALFARM_TOKEN
evalfarm sweep quickstart/sweep.toml --output stored/sweep --driver bubblewrap
cd stored
results=(farm-climb/results/{00-baseline,05}.json)
evalfarm diff "${results[@]}" --output diff
evalfarm eval-health sweep --output health
evalfarm hillclimb-review "${results[@]}" --held-out farm-climb/split.json --output review
evalfarm judge-packet pairwise "${results[@]}" --output packet
echo 'command = ["echo", "{\"verdict\": \"A\"}"]
model = "scripted"
sandbox.driver = "bubblewrap"' >../judge.toml
evalfarm judge-run packet --config ../judge.toml --output verdicts.json
evalfarm judge-score packet verdicts.json --output judging
tar --create --gzip --file "$archive" --owner 0 --group 0 --exclude log.jsonl .
