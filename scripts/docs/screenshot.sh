#!/usr/bin/env bash
# Redraws the README's picture: the report of examples/ticket-router's sweep, run on the mock provider.
set -euo pipefail
cd "$(dirname "$0")/../.."

output=$(mktemp -d)
trap 'rm -rf "$output"' EXIT
bash scripts/mock.sh sweep examples/ticket-router/sweep.toml --output "$output/run" --driver bubblewrap
chromium --headless --no-sandbox --hide-scrollbars --user-data-dir="$output/profile" --window-size=1200,900 \
  --virtual-time-budget=5000 --screenshot=docs/report.png "file://$output/run/index.html"
