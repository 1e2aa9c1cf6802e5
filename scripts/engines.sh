#!/usr/bin/env bash
# Starts or stops the two private Docker engines that the tests use. Needs root, and no registry.
#   DIR/docker.sock  an ordinary engine
#   DIR/blind.sock   one that cannot see the checkout, temp folders or home folders, like a remote engine.
#                    It has a network namespace of its own, so tests may create networks on it.
# With EVALFARM_ENGINES_IN_MEMORY set, DIR is a tmpfs, which makes containers cheaper but suits only small images.
# With EVALFARM_ENGINES_UNTUNED set, they run with Go's defaults, as a user's engine does.
# Debian packages: docker.io busybox-static redis-server python3
set -euo pipefail

if [[ $# -ne 2 || ! $1 =~ ^(start|restart|stop)$ ]]; then
  echo "Usage: $0 start|restart|stop DIR" >&2
  exit 2
fi
if [[ $EUID -ne 0 ]]; then
  echo "A Docker engine needs root. Run: sudo bash $0 $*" >&2
  exit 2
fi

PATH=$PATH:/usr/sbin:/sbin
dir=$(realpath -m "$2")
checkout=$(realpath "$(dirname "$0")/..")
engines=(docker blind)
unset DOCKER_HOST DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH

client() { docker --host "unix://$dir/$1.sock" "${@:2}"; }

# Runs in a mount namespace of its own, so that the engine's mounts end with it.
serve() {
  local dir=$1 name=$2 folder
  cd "$dir"
  # Hiding the system's containerd makes the engine start its own, in this namespace.
  for folder in /run/containerd "${@:3}"; do
    if [[ -d $folder ]]; then mount -t tmpfs tmpfs "$folder"; fi
  done
  if [[ ! -d $dir ]]; then
    mkdir -p "$dir"
    mount --no-canonicalize --bind . "$dir"
  fi
  if [[ $name == blind ]]; then busybox ip link set lo up; fi
  cd /
  # The tests start thousands of containers, and Go's defaults make each cost a tenth more.
  if [[ -z ${EVALFARM_ENGINES_UNTUNED:-} ]]; then export GOGC=800 GOMAXPROCS=1; fi
  exec env -u TMPDIR dockerd --config-file "$dir/daemon.json" --host "unix://$dir/$name.sock" \
    --data-root "$dir/$name/data" --exec-root "$dir/$name/exec" --pidfile "$dir/$name.pid" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false
}

launch() {
  local namespaces=(--mount)
  if [[ $1 == blind ]]; then namespaces+=(--net); fi
  setsid unshare "${namespaces[@]}" --propagation slave bash -ec "$(declare -f serve); serve \"\$@\"" serve "$dir" "$@" \
    </dev/null >"$dir/$1.log" 2>&1 &
}

await_engine() {
  local deadline=$((SECONDS + 60))
  until client "$1" version >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "The engine at $dir/$1.sock did not start:" >&2
      tail -n 20 "$dir/$1.log" >&2
      return 1
    fi
    sleep 0.1
  done
}

new_root() {
  mkdir -p "$1"/{etc,tmp,usr/{bin,sbin,lib,lib64}}
  chmod 1777 "$1/tmp"
  for link in bin sbin lib lib64; do ln -s "usr/$link" "$1/$link"; done
  printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n' >"$1/etc/passwd"
}

copy_libraries() {
  ldd "${@:2}" | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | sort -u |
    while read -r library; do install -D "$library" "$1$library"; done
}

copy_programs() {
  local program paths=()
  for program in "${@:2}"; do paths+=("$(PATH=/usr/bin:/bin:/usr/sbin type -P "$program")"); done
  cp -L "${paths[@]}" "$1/usr/bin/"
  copy_libraries "$1" "${paths[@]}"
}

build_test_root() {
  local stdlib
  stdlib=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
  new_root "$1"
  copy_programs "$1" sh bash tar python3 cat chmod chroot cp cut dd echo env false find grep head id ln ls mkdir mkfifo \
    mv printf readlink rm sed seq setsid sleep sort tail touch tr true truncate wc yes
  tar -c --exclude='config-*' --exclude=test -C / "${stdlib#/}" | tar -x -C "$1"
  copy_libraries "$1" "$stdlib"/lib-dynload/*.so
}

build_redis_root() {
  new_root "$1"
  copy_programs "$1" redis-server
  cp "$(type -P busybox)" "$1/usr/bin/"
  for applet in $(busybox --list); do
    [[ -e $1/usr/bin/$applet ]] || ln -s busybox "$1/usr/bin/$applet"
  done
  mkdir "$1/data"
}

import_images() {
  tar -c -C "$dir/roots/test" . | client "$1" import - evalfarm-test:latest
  tar -c -C "$dir/roots/redis" . |
    client "$1" import --change 'VOLUME /data' --change 'WORKDIR /data' - evalfarm-test-redis:latest
}

start() {
  for program in dockerd docker busybox redis-server /usr/bin/python3; do
    if ! type -P "$program" >/dev/null; then
      echo "$program is missing. Run: sudo apt-get install docker.io busybox-static redis-server python3" >&2
      exit 2
    fi
  done
  if [[ -n $(ls -A "$dir" 2>/dev/null) ]]; then
    echo "$dir is not empty. Choose another folder, or run: sudo bash $0 stop $dir" >&2
    exit 2
  fi
  umask 022
  mkdir -p "$dir"
  if [[ -n ${EVALFARM_ENGINES_IN_MEMORY:-} ]]; then
    mount -t tmpfs -o mode="$(stat -c %a "$dir")" tmpfs "$dir"
    touch "$dir/.in-memory"
  fi
  echo '{}' >"$dir/daemon.json"
  touch "$dir/.evalfarm-engines" "$dir/blind.own-network"
  trap stop EXIT

  launch docker
  launch blind "$checkout" "${TMPDIR:-/tmp}" /tmp /var/tmp /home /root
  build_test_root "$dir/roots/test"
  build_redis_root "$dir/roots/redis"
  local imports=()
  for name in "${engines[@]}"; do
    await_engine "$name"
    chown "${SUDO_UID:-0}" "$dir/$name.sock"
    import_images "$name" >/dev/null &
    imports+=($!)
  done
  for import in "${imports[@]}"; do wait "$import"; done
  rm -r "$dir/roots"
  trap - EXIT
}

# A pid file can outlive its engine, and the pid may then be another program's.
is_engine() { grep -qsF -- "$dir/daemon.json" "/proc/$1/cmdline"; }

# Restarts the ordinary engine as a service manager would, with its containers still running.
restart() {
  local pid
  pid=$(cat "$dir/docker.pid")
  is_engine "$pid"
  kill "$pid"
  while is_engine "$pid"; do sleep 0.1; done
  launch docker
  await_engine docker
}

stop() {
  [[ -e $dir ]] || return 0
  if [[ ! -e $dir/.evalfarm-engines ]]; then
    echo "$dir was not made by this script, so it is left alone." >&2
    exit 2
  fi
  local pid pids=() deadline=$((SECONDS + 30))
  for name in "${engines[@]}"; do
    pid=$(cat "$dir/$name.pid" 2>/dev/null) && is_engine "$pid" || continue
    client "$name" ps --quiet | xargs -r docker --host "unix://$dir/$name.sock" kill >/dev/null || true
    kill "$pid"
    pids+=("$pid")
  done
  for pid in "${pids[@]}"; do
    while is_engine "$pid"; do
      if ((SECONDS > deadline)); then kill -KILL "$pid"; fi
      sleep 0.1
    done
  done
  if [[ -e $dir/.in-memory ]]; then umount --lazy "$dir"; fi
  rm -rf --one-file-system "$dir"
}

"$1"
