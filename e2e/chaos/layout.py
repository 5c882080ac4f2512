"""The shape of an instance, and which of its ranks depend on which."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    dp: int
    tp: int
    # The device of each of a pod's ranks. Every pod has devices of its own, under the same names.
    devices: tuple[str, ...]

    @property
    def ranks(self) -> range:
        return range(self.dp * self.tp)

    @property
    def pods(self) -> range:
        return range(len(self.ranks) // len(self.devices))

    def pod_of(self, rank: int) -> int:
        return rank // len(self.devices)

    def group_of(self, rank: int) -> int:
        return rank // self.tp

    def device_of(self, rank: int) -> str:
        return self.devices[rank % len(self.devices)]

    def ranks_in(self, pod: int) -> list[int]:
        return [rank for rank in self.ranks if self.pod_of(rank) == pod]

    def ranks_on_device_of(self, rank: int) -> list[int]:
        neighbours = self.ranks_in(self.pod_of(rank))
        return [other for other in neighbours if self.device_of(other) == self.device_of(rank)]

    def whole_groups_of(self, ranks: Iterable[int]) -> list[int]:
        groups = {self.group_of(rank) for rank in ranks}
        return [rank for rank in self.ranks if self.group_of(rank) in groups]


# Each role of a fleet has one instance of each layout. A resumed answer is exact only if all of
# them have the same tp, because prefill then computes the KV that decode had computed.
FLEETS = {
    "dp": (Layout(dp=3, tp=1, devices=("0", "0", "1")), Layout(dp=2, tp=1, devices=("0",))),
    "tp": (Layout(dp=1, tp=2, devices=("0", "1")), Layout(dp=1, tp=2, devices=("0",))),
}
