"""A private network with a namespace for each pod, any of which can be cut off."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from harness.cluster import run_command

PROBE_PORT = 8471

_SUBNET = "10.203.0"
_ISOLATED = "TANDEM_TEST_ISOLATED"
# Packets vanish on the bridge, so that no sender is told. The probes get through, to watch with.
_FIREWALL = f"""
table bridge pods {{
  set cut_off {{ type ipv4_addr; }}
  chain from_pod {{
    type filter hook prerouting priority 0;
    tcp sport {PROBE_PORT} accept
    ip saddr @cut_off drop
  }}
  chain to_pod {{
    type filter hook postrouting priority 0;
    tcp dport {PROBE_PORT} accept
    ip daddr @cut_off drop
  }}
}}
"""


def isolate_this_program() -> None:
    """Starts the program afresh in its own user, network, mount and PID namespaces, unless it is.

    It then needs no root, has no route out, sees only its own processes and leaves none behind.
    """
    if _ISOLATED in os.environ:
        return
    environment = {
        name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
    }
    environment |= {_ISOLATED: "1", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    # The shell stays, as PID 1, and reaps orphans.
    init = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "init"]
    os.execvpe("unshare", [*unshare, *init, sys.executable, *sys.orig_argv[1:]], environment)


class Network:
    """A bridge, for the length of a `with` block. This process is on it too."""

    def __init__(self, folder: Path) -> None:
        if _ISOLATED not in os.environ:
            raise RuntimeError("call isolate_this_program() first: this is the machine's network")
        self._folder = folder
        self._hosts = 1
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        bridge = f"link add pods up type bridge\naddress add {_SUBNET}.1/24 dev pods\n"
        run_command(["ip", "-batch", "-"], input=bridge)
        self._cleanup.callback(run_command, ["ip", "link", "delete", "pods"])
        run_command(["nft", "--file", "-"], input=_FIREWALL)
        self._cleanup.callback(run_command, ["nft", "delete table bridge pods"])
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add_host(self) -> str:
        """Makes a namespace on the bridge, and returns its address."""
        self._hosts += 1
        address, link = f"{_SUBNET}.{self._hosts}", f"pod{self._hosts}"
        namespace = self._namespace(address)
        namespace.touch()
        run_command(["unshare", f"--net={namespace}", "true"])
        self._cleanup.callback(run_command, ["umount", namespace])
        veth = f"link add {link} up master pods type veth peer name eth0 netns {namespace}\n"
        run_command(["ip", "-batch", "-"], input=veth)
        self._cleanup.callback(run_command, ["ip", "link", "delete", link])
        inside = f"link set lo up\nlink set eth0 up\naddress add {address}/24 dev eth0\n"
        run_command([*self.launcher(address), "ip", "-batch", "-"], input=inside)
        return address

    def launcher(self, address: str) -> list[str]:
        """A command that becomes the one after it, on that host."""
        return ["nsenter", f"--net={self._namespace(address)}"]

    @contextmanager
    def cut_off(self, address: str) -> Iterator[None]:
        element = f"element bridge pods cut_off {{ {address} }}"
        run_command(["nft", f"add {element}"])
        try:
            yield
        finally:
            run_command(["nft", f"delete {element}"])

    def _namespace(self, address: str) -> Path:
        return self._folder / f"{address}.net"
