# Sourced by the scripts that try the deployments. They need root on Debian, micromamba, and no image registry.

source scripts/setup.sh
source scripts/deploy/stand-ins.sh

tools=$PWD/node_modules/.cache/evalfarm/deploy
debian_packages=(dockerd:docker.io redis-server:redis-server busybox:busybox-static /usr/bin/python3:python3
  openssl:openssl ip:iproute2 iptables:iptables pg_ctlcluster:postgresql)
unpacked_packages=(promtool:prometheus)
conda_packages=(docker-compose=5 kubernetes-server=1.34 kubernetes-client=1.34 etcd coredns actionlint)

# Unpacks a Debian package unless its program is there, since installing it would set up a system service.
unpack_debian() (
  local program=${1%:*} package=${1#*:}
  [[ ! -x $tools/debian/usr/bin/$program ]] || return 0
  mkdir -p "$tools/debian"
  cd "$tools/debian"
  download() { apt-get download -qq -o APT::Sandbox::User=root "$package"; }
  download 2>/dev/null || { apt-get update -qq && download; }
  dpkg-deb --extract "$package"_*.deb .
  rm "$package"_*.deb
)

install_conda_packages() {
  [[ $(cat "$tools/conda/wanted" 2>/dev/null) != "${conda_packages[*]}" ]] || return 0
  rm -rf "$tools/conda"
  micromamba create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge "${conda_packages[@]}"
  echo "${conda_packages[*]}" >"$tools/conda/wanted"
}

install_tools() {
  if [[ $(uname) != Linux ]] || ((EUID != 0)); then
    echo "This starts a Docker engine and a Kubernetes API server of its own, which takes root on Linux." >&2
    exit 2
  fi
  if ! type -P micromamba >/dev/null; then
    echo "micromamba is missing. Install it and try again: Compose and Kubernetes come from conda-forge." >&2
    exit 2
  fi
  install_missing "${debian_packages[@]}"
  # First, since `npm ci` empties the folder that the tools are kept in.
  build_evalfarm
  for pair in "${unpacked_packages[@]}"; do unpack_debian "$pair"; done
  install_conda_packages
  install_seaweedfs
}

remove_rig() {
  local status=$? name
  if ((status != 0)); then tail -n 4 "$EVALFARM_RIG"/*.log 2>/dev/null | cut -c -300 >&2 || true; fi
  for name in "${own_cgroups[@]}"; do
    find /sys/fs/cgroup -depth -type d -path "*/$name*" -delete || true
  done
  rm -rf --one-file-system "$EVALFARM_RIG"
}

# Runs the given script again as the first process of new namespaces, where this function returns.
# Every process, mount, bridge and firewall rule that it makes there ends with it.
enter_rig() {
  trap 'exit 130' INT TERM
  if (($$ != 1)) || [[ -z ${EVALFARM_RIG:-} ]]; then
    install_tools
    EVALFARM_RIG=$(mktemp -d /tmp/evalfarm_rig.XXXXXX)
    export EVALFARM_RIG
    own_cgroups=("${EVALFARM_RIG##*/}")
    # containerd puts pods there, and takes no other name.
    [[ -e /sys/fs/cgroup/k8s.io || -e /sys/fs/cgroup/cpu/k8s.io ]] || own_cgroups+=(k8s.io)
    trap remove_rig EXIT
    unshare --net --mount --pid --fork --kill-child --mount-proc bash "$@"
    exit
  fi
  rig=$EVALFARM_RIG
  umask 022
  ip link set lo up
  : >"$rig/resolv.conf"
  mount --bind "$rig/resolv.conf" /etc/resolv.conf
  mount -t tmpfs tmpfs /run
  # An image's build writes and deletes tens of thousands of files.
  for folder in docker roots; do mkdir "$rig/$folder" && mount -t tmpfs tmpfs "$rig/$folder"; done
  mount --make-rshared /
  unset DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH "${!COMPOSE_@}" "${!ANTHROPIC_@}" "${!OPENAI_@}" \
    "${!AWS_@}" "${!AZURE_@}" "${!GEMINI_@}" "${!GOOGLE_@}"
  export PATH=$tools/conda/bin:$tools/debian/usr/bin:$PATH
  export DOCKER_HOST=unix://$rig/docker.sock DOCKER_CONFIG=$rig/docker-config
  # Go's programs spend much of their CPU time on collecting small heaps.
  export GOGC=400
  export KUBECONFIG=$rig/kubeconfig KUBECACHEDIR=$rig/kube-cache
}

daemon() { "$@" </dev/null >"$rig/$1.log" 2>&1 & }

await() {
  local deadline=$((SECONDS + 90))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "Gave up waiting for: $*" >&2
      return 1
    fi
    sleep 0.2
  done
}

start_engine() {
  echo '{}' >"$rig/daemon.json"
  daemon dockerd --config-file "$rig/daemon.json" --host "$DOCKER_HOST" --data-root "$rig/docker" \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/${rig##*/}"
  await docker version
}

# The machine, as pods and the API server see it. The address exists only in the rig's network namespace.
node_address=10.200.0.1

start_api_server() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$rig/tokens.csv"
  openssl genrsa -out "$rig/accounts.key" 2048 2>/dev/null
  ip address add "$node_address/32" dev lo
  daemon etcd --data-dir /run/etcd
  api_server=($!)
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$rig/certificates" \
    --advertise-address "$node_address" --service-cluster-ip-range 10.201.0.0/24 --allow-privileged \
    --token-auth-file "$rig/tokens.csv" --kubelet-preferred-address-types InternalIP \
    --authorization-mode RBAC --service-account-issuer https://rig \
    --service-account-key-file "$rig/accounts.key" --service-account-signing-key-file "$rig/accounts.key"
  api_server+=($!)
  disown "${api_server[@]}"
  {
    kubectl config set-cluster rig --server https://127.0.0.1:6443 --insecure-skip-tls-verify
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context rig --cluster rig --user admin --namespace evalfarm
    kubectl config use-context rig
  } >/dev/null
  await kubectl get --raw /readyz
}
