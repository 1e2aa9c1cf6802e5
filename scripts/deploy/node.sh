# Sourced after rig.sh: the rest of a cluster, so that the API server's pods run.

debian_packages+=(/usr/lib/cni/bridge:containernetworking-plugins)
unpacked_packages+=(docker-registry:docker-registry)

# The bridge plugin enforces no NetworkPolicy. So pods of the sandboxes' namespaces get a bridge of their own, which
# `firewall-sandboxes -I` closes and `-D` opens, in the rig's network namespace.
set_up_pod_network() {
  mkdir "$rig/cni" "$rig/bin"
  cat >"$rig/cni/pods.conflist" <<END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [{ "type": "by-namespace", "bridge": "pods", "isGateway": true,
  "ipam": { "type": "host-local", "subnet": "10.202.0.0/24", "routes": [{ "dst": "0.0.0.0/0" }] } }] }
END
  cat >"$rig/bin/by-namespace" <<'END'
#!/bin/sh
case $CNI_ARGS in *K8S_POD_NAMESPACE=evalfarm-*) change='s/"pods"/"sandboxes"/g; s/10\.202\./10.203./g' ;; esac
sed "${change:-}" | /usr/lib/cni/bridge
END
  printf '#!/bin/sh\niptables -t raw "$1" PREROUTING -i sandboxes -j DROP\n' >"$rig/bin/firewall-sandboxes"
  chmod +x "$rig"/bin/*
  ln -s /usr/lib/cni/{host-local,loopback} "$rig/bin"
  PATH=$PATH:$rig/bin
  firewall-sandboxes -I
}

# Loads the given images from the engine, as NAME:built. Not `latest`, which a kubelet always pulls.
start_containerd() {
  local image
  cat >"$rig/containerd.toml" <<END
version = 2
root = "$rig/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "stand-in/pause:built"
restrict_oom_score_adj = true
cni = { bin_dir = "$rig/bin", conf_dir = "$rig/cni" }
END
  daemon containerd --config "$rig/containerd.toml"
  await ctr version
  for image in "$@"; do docker tag "$image" "$image:built"; done
  docker save "${@/%/:built}" | ctr --namespace k8s.io images import - >/dev/null
}

# The kubelet insists on these. It is shown plain files, so that the machine's settings stay as they are.
feign_kernel_settings() {
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"$rig/setting"
    mount --bind "$rig/setting" "/proc/sys/${setting%=*}"
    rm "$rig/setting"
  done
}

start_kubelet() {
  cat >"$rig/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
protectKernelDefaults: true
failSwapOn: false
volumePluginDir: $rig/flex
kubeAPIQPS: 500
kubeAPIBurst: 500
evictionHard: { nodefs.available: 1Gi }
imageGCHighThresholdPercent: 100
clusterDNS: [$node_address]
clusterDomain: cluster.local
END
  daemon kubelet --config "$rig/kubelet.yaml" --kubeconfig "$KUBECONFIG" --root-dir "$rig/kubelet" \
    --hostname-override rig --node-ip "$node_address" --housekeeping-interval 1m
}

# Arguments: the images that the node has.
start_node() {
  mount -t tmpfs tmpfs /var/lib
  mount -t tmpfs tmpfs /var/log
  feign_kernel_settings
  set_up_pod_network
  start_containerd stand-in/pause "$@"
  # Docker has told the namespace's firewall to drop what it does not know.
  iptables --policy FORWARD ACCEPT
  start_kubelet
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --flex-volume-plugin-dir "$rig/flex" --root-ca-file "$rig/certificates/apiserver.crt"
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  await kubectl wait --for condition=Ready node/rig --timeout 1s
}

# What Services and their names need.
start_services() {
  # Without a route, a connection to a Service fails before kube-proxy's rules see it.
  ip route add 10.201.0.0/24 dev docker0 src "$node_address"
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override rig --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  printf 'cluster.local {\n bind %s\n kubernetes {\n  kubeconfig %s rig\n }\n}\n' "$node_address" "$KUBECONFIG" >"$rig/Corefile"
  daemon coredns -conf "$rig/Corefile"
}

# An empty image registry, at the one address for which containerd needs no TLS.
start_registry() {
  printf 'version: 0.1\nstorage: { inmemory: {} }\nhttp: { addr: "127.0.0.1:5000" }\n' >"$rig/registry.yaml"
  daemon docker-registry serve "$rig/registry.yaml"
}
