"""Which ranks a node holds, and where it meets the leader."""

from argparse import Namespace
from dataclasses import dataclass

from mindie_double.checks import require


@dataclass(frozen=True)
class Layout:
    dp: int
    tp: int
    # This node's workers, numbered dp rank * tp + tp rank.
    workers: range
    # The leader's address and port for nodes that run engines, and for those with workers only.
    rpc: tuple[str, int]
    master: tuple[str, int]

    @property
    def engines(self) -> list[int]:
        """The data-parallel ranks whose scheduler runs here."""
        return [worker // self.tp for worker in self.workers if worker % self.tp == 0]

    @property
    def has_remote_engines(self) -> bool:
        return len(self.engines) < self.dp


def layout_of(flags: Namespace) -> Layout:
    dp, tp = flags.data_parallel_size, flags.tensor_parallel_size
    local, start = flags.data_parallel_size_local, flags.data_parallel_start_rank
    require(
        flags.headless or start is None,
        "--data-parallel-start-rank without --headless is hybrid balancing, which is not modelled",
    )
    require(local is None or 0 < local <= dp, f"data_parallel_size_local must be in [1, {dp}]")
    if flags.nnodes > 1:
        workers = _workers_by_node_rank(flags)
    else:
        workers = range((start or 0) * tp, ((start or 0) + (local or dp)) * tp)
    require(workers.stop <= dp * tp, f"this node's ranks go beyond data_parallel_size {dp}")
    if flags.headless:
        require(workers.start > 0, "a headless node holds rank 0, which is the leader's")
    else:
        require(workers.start == 0, "a node other than the first must use --headless")

    rpc_address = flags.data_parallel_address or flags.master_addr
    layout = Layout(
        dp,
        tp,
        workers,
        rpc=(rpc_address, flags.data_parallel_rpc_port),
        master=(flags.master_addr, flags.master_port),
    )
    require(
        rpc_address or not layout.has_remote_engines,
        "without --data-parallel-address each node would look for the leader at 127.0.0.1",
    )
    return layout


def _workers_by_node_rank(flags: Namespace) -> range:
    nodes, tp = flags.nnodes, flags.tensor_parallel_size
    world = flags.data_parallel_size * tp
    require(flags.data_parallel_backend == "mp", "--nnodes requires --data-parallel-backend mp")
    require(world % nodes == 0, f"--nnodes {nodes} must evenly divide the world size ({world})")
    require(0 <= flags.node_rank < nodes, f"--node-rank must be between 0 and {nodes - 1}")
    require(flags.master_addr, "without --master-addr each node would look at 127.0.0.1")
    each = world // nodes
    require(each % tp == 0 or tp % each == 0, f"{each} ranks a node do not fit tp {tp}")
    first = flags.node_rank * each
    require(
        flags.data_parallel_size_local in (None, max(each // tp, 1)),
        "--data-parallel-size-local disagrees with --nnodes",
    )
    require(
        flags.data_parallel_start_rank in (None, 0, first // tp),
        "--data-parallel-start-rank disagrees with --node-rank",
    )
    return range(first, first + each)
