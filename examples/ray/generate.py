"""Places the ranks of `tandem-worker generate` on a Ray cluster, one in each bundle.

    python generate.py --ranks 2 -- --model m.gguf --input prompts.jsonl --output answers.jsonl

Every node needs tandem-worker, and the model at the same absolute path. Rank 0 reads and writes
the files on its node. RAY_ADDRESS names the cluster; without it, Ray starts one on this machine.
"""

import argparse
import os
import socket
import subprocess
import sys
from typing import Any

import ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

PLACEMENT_TIMEOUT_SECONDS = 600


class Rank:
    """Runs in a bundle, whose CPUs and GPU are its process's."""

    def free_address(self) -> tuple[str, int]:
        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as listener:
            return host, listener.getsockname()[1]

    def run(self, command: list[str], variables: dict[str, str]) -> int:
        return subprocess.run(command, env=os.environ | variables, check=False).returncode


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--cpus", type=int, default=1, help="for each rank")
    parser.add_argument("--gpus", type=int, choices=(0, 1), default=0, help="for each rank")
    parser.add_argument("--worker", default="tandem-worker", help="the program on each node")
    parser.add_argument("flags", nargs="+", help="for tandem-worker generate, after --")
    return parser.parse_args()


def place_ranks(count: int, cpus: int, gpus: int) -> list[Any]:
    """All or none, and on as few nodes as will do: ranks exchange sums in every layer."""
    group = placement_group([{"CPU": cpus, "GPU": gpus}] * count, strategy="PACK")
    ray.get(group.ready(), timeout=PLACEMENT_TIMEOUT_SECONDS)
    actor = ray.remote(num_cpus=cpus, num_gpus=gpus)(Rank)
    return [
        actor.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, index)).remote()
        for index in range(count)
    ]


def main() -> int:
    arguments = parse_arguments()
    ray.init()
    ranks = place_ranks(arguments.ranks, arguments.cpus, arguments.gpus)
    addresses = ray.get([rank.free_address.remote() for rank in ranks])
    hosts = [host for host, _ in addresses]
    command = [arguments.worker, "generate", f"--threads={arguments.cpus}", *arguments.flags]
    command.append("--rendezvous={}:{}".format(*addresses[0]))
    runs = []
    for index, (rank, host) in enumerate(zip(ranks, hosts, strict=True)):
        place = {
            "RANK": index,
            "WORLD_SIZE": len(ranks),
            "LOCAL_RANK": hosts[:index].count(host),
            "LOCAL_WORLD_SIZE": hosts.count(host),
        }
        runs.append(rank.run.remote(command, {name: str(value) for name, value in place.items()}))
    return 1 if any(ray.get(runs)) else 0


if __name__ == "__main__":
    sys.exit(main())
