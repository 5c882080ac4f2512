"""Ways for a pod to be away for the length of a `with` block."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from chaos.fleet import Fleet
from chaos.instance import Program

Outage = Callable[[Fleet, Program], AbstractContextManager[None]]


@contextmanager
def dead(_: Fleet, pod: Program) -> Iterator[None]:
    pod.kill()
    yield
    pod.start()


@contextmanager
def frozen(_: Fleet, pod: Program) -> Iterator[None]:
    """Only its agent: the ranks run on."""
    pod.process.send_signal(signal.SIGSTOP)
    yield
    pod.process.send_signal(signal.SIGCONT)


def cut_off(fleet: Fleet, pod: Program) -> AbstractContextManager[None]:
    return fleet.network.cut_off(pod.host)
