# Stand-ins for the published base images, made of this machine's programs and named stand-in/NAME.
# Each stand_in_NAME fills the folder $root, and may set `changes` to the image's own Dockerfile lines.

add_libraries() {
  { ldd "$@" 2>/dev/null || true; } | awk '/^\t/' | { grep -o '/[^ ]*' || true; } | sort -u |
    xargs -r -I{} install -D {} "$root{}"
}

add_programs() {
  local name path
  for name in "$@"; do
    path=$(PATH=/usr/sbin:/usr/bin:$PATH type -P "$name")
    cp --dereference --remove-destination "$path" "$root/usr/local/bin/"
    add_libraries "$path"
  done
}

# A shell and the usual commands, as every base image has.
add_base() {
  mkdir -p "$root"/{etc,tmp,run,var,usr/{bin,lib,lib64,local/{bin,lib}}}
  chmod 1777 "$root/tmp"
  ln -s usr/bin usr/lib usr/lib64 "$root"
  ln -s ../run "$root/var/run"
  printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"$root/etc/passwd"
  printf 'root:x:0:\nnogroup:x:65534:\n' >"$root/etc/group"
  cp "$(type -P busybox)" "$root/usr/bin/"
  busybox --list | grep -vx busybox | xargs -I{} ln -s busybox "$root/usr/bin/{}"
}

add_debian_commands() {
  add_programs dash bash cp tar install
  ln -sf ../local/bin/dash "$root/usr/bin/sh"
}

# The rig has no network, so its npm installs from a copy of this machine's cache. After ENOTCACHED, run `npm ci`.
stand_in_node() {
  local npm
  npm=$(realpath "$(dirname "$(realpath "$(type -P npm)")")/..")
  add_debian_commands
  add_programs "$(node -p process.execPath)"
  add_libraries node_modules/@libsql/linux-*-gnu/index.node
  cp -rL "$npm" "$root/usr/local/lib/npm"
  ln -s ../lib/npm/bin/npm-cli.js "$root/usr/local/bin/npm"
  mkdir "$root/root"
  printf 'offline=true\nupdate-notifier=false\nregistry=%s\n' "$(npm config get registry)" >"$root/root/.npmrc"
  node scripts/deploy/copy-npm-cache.mjs "$npm" "$(npm config get cache)" "$root/root/.npm"
}

stand_in_python() {
  local stdlib
  stdlib=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
  add_debian_commands
  add_programs python3
  tar -c --exclude='config-*' --exclude=test -C / "${stdlib#/}" | tar -x -C "$root"
  # Debian's images have the C++ library that Node needs.
  add_libraries "$stdlib"/lib-dynload/*.so "$(node -p process.execPath)"
}

# Runs the tests of the Kubernetes driver, as the image of sandboxes, tasks and the relay.
stand_in_sandbox() {
  stand_in_python
  add_programs "$(node -p process.execPath)" cat chmod chroot env find grep head ln mkdir rm setpriv setsid sleep touch truncate
  ln -s ../local/bin/bash "$root/usr/bin/"
  echo 'tester:x:2000:3000::/home/tester:/bin/sh' >>"$root/etc/passwd"
}

stand_in_redis() {
  add_programs redis-server redis-cli
  install -d -o 999 -g 999 "$root/data"
  changes=('VOLUME /data' 'WORKDIR /data')
}

stand_in_postgres() {
  local home name
  home=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -n 1)
  tar -c --exclude='*llvmjit*' --exclude=bitcode --exclude=man -C / "${home#/}" "usr/share/postgresql/${home##*/}" |
    tar -x -C "$root"
  mkdir -p "$root/usr/share/zoneinfo"
  for name in initdb postgres pg_isready; do
    ln -s "$home/bin/$name" "$root/usr/local/bin/"
    add_libraries "$home/bin/$name"
  done
  echo 'postgres:x:999:999::/var/lib/postgresql:/bin/sh' >>"$root/etc/passwd"
  install -d -o 999 -g 999 "$root/var/lib/postgresql/data"
}

stand_in_seaweedfs() {
  add_programs "$PWD/node_modules/.cache/evalfarm/seaweedfs/bin/weed"
  # It needs the loader, though no library.
  add_libraries /bin/sh
}

stand_in_prometheus() {
  add_programs "$tools/debian/usr/bin/prometheus"
  install -d -o 65534 -g 65534 "$root/prometheus"
  changes=('USER nobody' 'ENTRYPOINT ["prometheus"]')
}

stand_in_pause() {
  changes=('ENTRYPOINT ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]')
}

import_stand_in() {
  local root=$rig/roots/$1 changes=()
  add_base
  "stand_in_$1"
  changes+=('ENV PATH=/usr/local/bin:/usr/bin')
  tar -c -C "$root" . | docker import "${changes[@]/#/--change=}" - "stand-in/$1" >/dev/null
  rm -r "$root"
}

import_stand_ins() {
  local name pid pids=()
  for name in "$@"; do
    import_stand_in "$name" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}
