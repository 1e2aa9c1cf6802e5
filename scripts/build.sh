#!/usr/bin/env bash
# Bundles the command, the built-in proposer, the coordinator's threads and the pages into dist/, or else the program $1 into the file $2.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($# > 0)); then
  node scripts/bundle.js "$2" "$1"
else
  # Built aside and moved in, so that a command that starts meanwhile finds whole files.
  mkdir -p dist/browser
  fresh=$(mktemp -d dist/.fresh-XXXXXX)
  trap 'rm -rf "$fresh"' EXIT
  node scripts/bundle.js "$fresh/evalfarm.js" apps/cli/src/main.ts script
  node scripts/bundle.js "$fresh/proposer.js" packages/proposer/src/main.ts
  node scripts/bundle.js "$fresh/thread.js" apps/coordinator/src/threads/main.ts
  node_modules/.bin/esbuild report=packages/ui/src/browser/offline/main.tsx dashboard=apps/dashboard/src/main.tsx \
    --outdir="$fresh/browser" --bundle --minify --target=es2023 --log-level=warning
  mv "$fresh"/browser/* dist/browser
  mv "$fresh"/{proposer,thread,evalfarm}.* dist
fi
