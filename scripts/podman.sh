#!/usr/bin/env bash
# Runs a command beside a private Podman service from conda-forge, whose address it gets in EVALFARM_TEST_PODMAN.
# The service has its own folders, network, mounts and processes, which all end with the command. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

prefix=$PWD/node_modules/.cache/evalfarm/podman

serve() {
  local prefix=$1 dir=$2
  # Podman keeps a few files in these, whatever its flags say.
  for folder in /run /var/lib /var/cache /dev/shm; do mount -t tmpfs tmpfs "$folder"; done
  cat >"$dir/containers.conf" <<END
[containers]
seccomp_profile = "$prefix/share/containers/seccomp.json"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
helper_binaries_dir = ["$prefix/lib/podman", "$prefix/libexec/podman"]
END
  mkdir -p "$dir/.config/containers"
  cp "$prefix/etc/containers/policy.json" "$dir/.config/containers"
  cd "$dir"
  # This shell stays as the first process, which reaps the containers' monitors.
  HOME=$dir CONTAINERS_CONF=$dir/containers.conf PATH=$prefix/bin:$PATH podman --root "$dir/root" \
    --runroot "$dir/run" --tmpdir "$dir/tmp" --storage-driver overlay \
    system service --time 0 "unix://$dir/podman.sock" &
  wait
}

stop() {
  kill -KILL "$service" 2>/dev/null || true
  wait "$service" 2>/dev/null || true
  rm -rf --one-file-system "$dir"
  rmdir /sys/fs/cgroup/{,*/}libpod_parent/{conmon,} 2>/dev/null || true
}

if ((EUID != 0)) || ! type -P micromamba >/dev/null; then
  echo "This needs root, and micromamba to install Podman from conda-forge." >&2
  exit 2
fi
# In a shell of its own, so that each of the two has its trap.
if [[ -z ${EVALFARM_TEST_ENGINES:-} ]]; then
  provide_engines
  bash scripts/podman.sh "$@"
  exit
fi
# First, since `npm ci` empties the folder that Podman is kept in.
build_evalfarm
[[ -x $prefix/bin/podman ]] ||
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge podman=5

dir=$(mktemp -d /tmp/evalfarm_podman.XXXXXX)
unshare --net --mount --pid --fork --kill-child --mount-proc --propagation slave \
  bash -ec "$(declare -f serve); serve \"\$@\"" serve "$prefix" "$dir" </dev/null >"$dir/log" 2>&1 &
service=$!
trap stop EXIT

export EVALFARM_TEST_PODMAN=unix://$dir/podman.sock
until [[ -S $dir/podman.sock ]]; do
  kill -0 "$service" 2>/dev/null || { cat "$dir/log" >&2 && exit 1; }
  sleep 0.1
done
docker --host "unix://$EVALFARM_TEST_ENGINES/docker.sock" save evalfarm-test:latest evalfarm-test-redis:latest |
  docker --host "$EVALFARM_TEST_PODMAN" load --quiet >/dev/null
EVALFARM_IS_BUILT=1 "$@"
