# shellcheck shell=bash
# Part of e2e/local-cluster: starting, finding and waiting for processes.

fail() {
  echo "local-cluster: $*" >&2
  exit 1
}

# spawn LOG COMMAND...
spawn() {
  local log=$1
  shift
  "$@" >"$STATE/log/$log.log" 2>&1 </dev/null &
}

# await WHAT COMMAND...: repeats COMMAND until it succeeds.
await() {
  local what=$1 deadline=$((SECONDS + 240))
  shift
  while ((SECONDS < deadline)); do
    if ("$@") >/dev/null 2>&1; then return; fi
    sleep 0.5
  done
  fail "timed out waiting for $what; see $STATE/log"
}

# The PID, as the caller sees it, of the init process of the namespace whose launcher is in file $1.
# The command line is matched too, since after a reboot the file names an unrelated process.
init_of() {
  [[ -s $1 ]] && pgrep --parent "$(<"$1")" --full 'local-cluster (hub|node)-init'
}

running() { init_of "$1" >/dev/null; }

# Keeps a namespace alive and reaps its orphans.
act_as_init() {
  while :; do
    sleep 3600 &
    wait
  done
}
