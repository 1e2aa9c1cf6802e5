# Sourced by the scripts that must work on a fresh clone.

PATH=$PATH:/usr/sbin:/sbin

# Installs the npm packages where they are missing or out of date, and builds the command, unless the caller has.
build_evalfarm() {
  [[ -z ${EVALFARM_IS_BUILT:-} ]] || return 0
  if [[ package-lock.json -nt node_modules/.package-lock.json ]]; then
    npm ci --include=dev --no-audit --no-fund
  else
    bash scripts/build.sh
  fi
}

# Takes PROGRAM:PACKAGE pairs, and installs the Debian package of each program that is missing.
# Without root, it prints the one command to run and exits.
install_missing() {
  local pair packages=()
  for pair in "$@"; do
    type -P "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
  done
  ((${#packages[@]} > 0)) || return 0

  if ! type -P apt-get >/dev/null; then
    echo "Install these with your system's package manager, then try again: ${packages[*]}" >&2
    exit 2
  fi
  if ((EUID != 0)); then
    echo "Some programs are missing, and installing them takes root. Run this, then try again:" >&2
    echo "  sudo sh -c 'apt-get update && apt-get install -y ${packages[*]}'" >&2
    exit 2
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

install_test_packages() {
  install_missing dockerd:docker.io bwrap:bubblewrap redis-server:redis-server busybox:busybox-static \
    /usr/bin/python3:python3 /usr/bin/pytest-3:python3-pytest git:git openssl:openssl prometheus:prometheus \
    /usr/bin/chromium-headless-shell:chromium-headless-shell /usr/bin/pip3:python3-pip \
    pg_ctlcluster:postgresql
}

# Installs the pinned promptfoo into a cache folder, unless it is there already.
install_promptfoo() {
  local pinned=test/tools/promptfoo folder=node_modules/.cache/evalfarm/promptfoo libsql
  local flags=(--prefix "$folder" --omit=optional --ignore-scripts --no-audit --no-fund --loglevel=error)
  if cmp -s "$pinned/package-lock.json" "$folder/installed.json"; then return 0; fi
  mkdir -p "$folder"
  cp "$pinned"/package*.json "$folder"
  # The sandbox's user must be able to read it.
  (
    umask 022
    npm ci "${flags[@]}"
    # Its optional packages are browsers and cloud SDKs, but for this one: its database's binary.
    libsql=$(node -p "\`@libsql/linux-\${process.arch}-gnu@\${require('./$folder/node_modules/libsql/package.json').version}\`")
    npm install --save-prod "${flags[@]}" "$libsql"
  )
  cp "$pinned/package-lock.json" "$folder/installed.json"
}

# Installs the Python packages that test/tools/$1 pins into a cache folder, unless they are there already.
install_python_tool() {
  local pinned=test/tools/$1/requirements.txt folder=node_modules/.cache/evalfarm/$1
  if cmp -s "$pinned" "$folder/installed.txt"; then return 0; fi
  install_missing /usr/bin/pip3:python3-pip
  rm -rf "$folder"
  PIP_ROOT_USER_ACTION=ignore /usr/bin/pip3 install --quiet --no-compile --no-deps --only-binary :all: \
    --target "$folder" --requirement "$pinned"
  cp "$pinned" "$folder/installed.txt"
}

# Installs SeaweedFS, the S3 server of the tests, into a cache folder, unless it is there already.
install_seaweedfs() (
  local folder=$PWD/node_modules/.cache/evalfarm/seaweedfs
  mkdir -p "${folder%/*}"
  exec 9>"$folder.lock"
  flock 9
  [[ ! -e $folder/installed ]] || return 0
  if ! type -P micromamba >/dev/null; then
    echo "micromamba is missing. Install it and try again: SeaweedFS comes from conda-forge." >&2
    exit 2
  fi
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge seaweedfs=4.18 &&
    touch "$folder/installed"
)

# Sets EVALFARM_TEST_ENGINES to a folder with two private Docker engines, which root starts for this shell's life.
provide_engines() {
  [[ -z ${EVALFARM_TEST_ENGINES:-} ]] || return 0
  if [[ $(uname) != Linux ]]; then
    echo "The tests run real sandboxes on both drivers, which takes Linux." >&2
    exit 2
  fi
  if ((EUID == 0)); then
    install_test_packages
    EVALFARM_TEST_ENGINES=$(mktemp -d /tmp/evalfarm_engines.XXXXXX)
    bash scripts/engines.sh start "$EVALFARM_TEST_ENGINES"
    trap 'bash scripts/engines.sh stop "$EVALFARM_TEST_ENGINES"' EXIT
  else
    EVALFARM_TEST_ENGINES=/tmp/evalfarm_engines.$EUID
    if ! docker --host "unix://$EVALFARM_TEST_ENGINES/blind.sock" version >/dev/null 2>&1; then
      echo "This needs two private Docker engines, and starting them takes root. Run this, then try again:" >&2
      printf '  sudo bash %q\n' "$PWD/scripts/prepare-tests.sh" >&2
      exit 2
    fi
  fi
  export EVALFARM_TEST_ENGINES
}
