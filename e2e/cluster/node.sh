# shellcheck shell=bash
# Part of e2e/local-cluster: one node, with its containerd, kubelet and kube-proxy.

node_address() { echo "10.200.0.$((10 + $1))"; }

# Every pod needs a sandbox image; this one is busybox asleep, and doubles as a debugging image
# (its `wget -T` crashes: use `timeout`).
build_pause_image() {
  local buildah=(buildah --root "$STATE/buildah" --runroot "$STATE/buildah-run" --storage-driver vfs)
  local container root
  container=$("${buildah[@]}" from scratch)
  root=$("${buildah[@]}" mount "$container")
  mkdir "$root/bin"
  cp /bin/busybox "$root/bin/"
  chroot "$root" /bin/busybox --install -s /bin
  "${buildah[@]}" config --env PATH=/bin --user 65535 --entrypoint '["/bin/sleep","inf"]' \
    "$container"
  "${buildah[@]}" commit "$container" "docker-archive:$STATE/images/pause.tar:localhost/pause:1"
}

write_node_config() {
  local n=$1 folder=$STATE/node$1
  mkdir -p "$folder/cni"
  printf '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n' >"$folder/runtime"
  chmod +x "$folder/runtime"
  cat >"$folder/containerd.toml" <<END
version = 2
root = "$folder/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$folder/cni" }
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    options = { BinaryName = "$folder/runtime" }
END
  cat >"$folder/cni/10-pods.conflist" <<END
{
  "cniVersion": "0.4.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge", "bridge": "pods", "isGateway": true, "hairpinMode": true,
    "ipam": {"type": "host-local", "subnet": "10.201.$n.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}
END
  cat >"$folder/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "$STATE/pki/ca.crt"}}
clusterDNS: [$HUB]
clusterDomain: cluster.local
resolvConf: ""
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: "$folder/flex"
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
END
}

isolate_node_from_host() {
  local folder=$STATE/node$1 path
  # The kubelet tunes these machine-wide settings: give it private copies to write to.
  for path in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} \
    kernel/keys/root_max{keys,bytes}; do
    cat "/proc/sys/$path" >"$folder/${path##*/}"
    mount --bind "$folder/${path##*/}" "/proc/sys/$path"
  done
  # crun refuses a host that mounts both cgroup versions: show the node one.
  if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
  for path in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do
    mount -o remount,bind,ro "$path"
  done
  for path in /run /var/lib /var/log; do
    mount -t tmpfs tmpfs $path
  done
  mount --make-rshared /
}

node_init() {
  local n=$1 folder=$STATE/node$1 address archive
  address=$(node_address "$n")
  hostname "node$n"
  await "the node's link" ip link show eth0
  ip link set lo up
  ip addr add "$address/24" dev eth0
  ip link set eth0 up
  ip route add default via "$HUB"
  sysctl -qw net.ipv4.ip_forward=1
  isolate_node_from_host "$n"
  spawn "containerd$n" containerd --config "$folder/containerd.toml"
  await containerd ctr version
  for archive in "$STATE"/images/*.tar; do
    ctr -n k8s.io images import "$archive"
  done
  spawn "kubelet$n" kubelet --config "$folder/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
    --node-ip "$address"
  spawn "kube-proxy$n" kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.201.0.0/16 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0
  act_as_init
}
