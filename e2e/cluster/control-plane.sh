# shellcheck shell=bash
# Part of e2e/local-cluster: the hub, which runs the control plane and joins the nodes' networks.

write_credentials() (
  umask 077
  cd "$STATE/pki" || exit
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
  local leaf=(req -x509 "${key[@]}" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
  openssl req -x509 "${key[@]}" -subj /CN=local-cluster -keyout ca.key -out ca.crt
  openssl "${leaf[@]}" -subj /CN=apiserver -keyout server.key -out server.crt \
    -addext "subjectAltName=IP:$HUB,IP:10.202.0.1,DNS:kubernetes.default.svc"
  openssl "${leaf[@]}" -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt
  openssl genrsa -out sa.key 2048
  kubectl config set-cluster local --embed-certs \
    --server "https://$HUB:6443" --certificate-authority ca.crt
  kubectl config set-credentials admin --embed-certs \
    --client-certificate admin.crt --client-key admin.key
  kubectl config set-context local --cluster local --user admin
  kubectl config use-context local
  chown "${SUDO_UID:-0}" "$KUBECONFIG"
)

hub_start_api_server() {
  local pki=$STATE/pki
  [[ ! -e $STATE/apiserver.pid ]] || fail "the API server is already running"
  spawn apiserver kube-apiserver \
    --etcd-servers http://127.0.0.1:2379 --advertise-address "$HUB" \
    --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" \
    --client-ca-file "$pki/ca.crt" --authorization-mode RBAC --allow-privileged \
    --kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key" \
    --kubelet-preferred-address-types InternalIP --service-cluster-ip-range 10.202.0.0/16 \
    --service-account-key-file "$pki/sa.key" --service-account-signing-key-file "$pki/sa.key" \
    --service-account-issuer https://kubernetes.default.svc \
    --requestheader-client-ca-file "$pki/ca.crt" --requestheader-allowed-names admin \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --proxy-client-cert-file "$pki/admin.crt" --proxy-client-key-file "$pki/admin.key" \
    --enable-aggregator-routing
  echo $! >"$STATE/apiserver.pid"
  await "the API server" kubectl get --raw /readyz
}

hub_kill_api_server() {
  [[ -e $STATE/apiserver.pid ]] || fail "the API server is not running"
  local pid
  pid=$(<"$STATE/apiserver.pid")
  rm "$STATE/apiserver.pid"
  kill -KILL "$pid"
  await "the API server to stop" test ! -e "/proc/$pid"
}

start_dns() {
  cat >"$STATE/Corefile" <<END
.:53 {
  bind $HUB
  cache 30
  kubernetes cluster.local {
    kubeconfig "$KUBECONFIG" local
  }
}
END
  spawn coredns coredns -conf "$STATE/Corefile"
}

hub_init() {
  ip link set lo up
  # Otherwise a bridge takes a port's address, and changes it when that node goes.
  ip link add hub address 02:00:00:00:00:00 type bridge
  ip addr add "$HUB/24" dev hub
  ip link set hub up
  sysctl -qw net.ipv4.ip_forward=1
  mount -t tmpfs tmpfs "$STATE/etcd"
  spawn etcd etcd --data-dir "$STATE/etcd/data" --logger zap
  hub_start_api_server
  spawn controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" \
    --leader-elect=false --secure-port 0 --flex-volume-plugin-dir "$STATE/flex" \
    --horizontal-pod-autoscaler-sync-period 2s \
    --root-ca-file "$STATE/pki/ca.crt" --service-account-private-key-file "$STATE/pki/sa.key"
  spawn scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  start_dns
  act_as_init
}

# Service addresses exist only in the nodes' firewalls, so the hub reaches them through a live node.
route_services() {
  local folder
  for folder in "$STATE"/node*; do
    if running "$folder/pid"; then
      ip route replace 10.202.0.0/16 via "$(node_address "${folder##*node}")"
      return
    fi
  done
}

hub_start_node() {
  local n=$1 folder=$STATE/node$1
  if running "$folder/pid"; then fail "node $n is already running"; fi
  write_node_config "$n"
  spawn "node$n" setsid unshare --net --pid --mount --uts --ipc --fork --kill-child --mount-proc \
    "$SELF" node-init "$n"
  echo $! >"$folder/pid"
  await "node $n" init_of "$folder/pid"
  ip link del "node$n" 2>/dev/null || true # left by an earlier life of the node
  ip link add "node$n" type veth \
    peer name eth0 address "02:00:00:00:00:0$n" netns "$(init_of "$folder/pid")"
  ip link set "node$n" master hub up
  ip route replace "10.201.$n.0/24" via "$(node_address "$n")"
  route_services
}

hub_kill_node() {
  local pid_file=$STATE/node$1/pid
  running "$pid_file" || fail "node $1 is not running"
  # The link goes first, since a machine that loses power closes no connection.
  ip link set "node$1" down
  kill -KILL "$(init_of "$pid_file")"
  rm "$pid_file"
  route_services
}

hub_on_node() {
  local pid_file=$STATE/node$1/pid
  running "$pid_file" || fail "node $1 is not running"
  nsenter --target "$(init_of "$pid_file")" --net --mount --pid "${@:2}"
}

hub_load() {
  local pid_file job imports=()
  for pid_file in "$STATE"/node*/pid; do
    running "$pid_file" || continue
    nsenter --target "$(init_of "$pid_file")" --mount --pid ctr -n k8s.io images import "$1" &
    imports+=($!)
  done
  for job in "${imports[@]}"; do wait "$job"; done
}
