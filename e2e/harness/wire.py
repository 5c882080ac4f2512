"""A relay on loopback that stands for the network in front of one agent, and fails on request."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

_READ_BYTES = 1 << 16


class Wire:
    """Give a router `port` instead of the agent's. Decode then pulls a prefill's KV through it too.

    `tamper` is given each piece that the agent sends, and the count of the bytes before it on that
    connection. It returns what to pass on, or None to break the connection. `tamper_with_calls`
    does the same for what the agent is sent.
    """

    def __init__(self, agent_port: int) -> None:
        self.tamper: Callable[[bytes, int], bytes | None] = lambda piece, _: piece
        self.tamper_with_calls = self.tamper
        self.takes_connections = True
        self._agent_port = agent_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._flowing = threading.Event()
        self._flowing.set()
        self._connecting = threading.Event()
        self._connecting.set()
        # Held while a connection is let in, so that a later reset cannot miss it.
        self._ends_lock = threading.Lock()
        self._ends: set[socket.socket] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self) -> None:
        """Breaks the connections that are open."""
        with self._ends_lock:
            _shut(*self._ends)

    def silent(self) -> AbstractContextManager[None]:
        """Holds everything back, as a lost route does, and delivers it late."""
        return _cleared(self._flowing)

    def delaying_connections(self) -> AbstractContextManager[None]:
        """Holds back new connections only, such as a decode's first to a prefill."""
        return _cleared(self._connecting)

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()
        self.reset()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[caller], daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        self._connecting.wait()
        with caller, socket.socket() as agent:
            with self._ends_lock:
                if not self.takes_connections or agent.connect_ex(("127.0.0.1", self._agent_port)):
                    return
                self._ends.update((caller, agent))
            calls = threading.Thread(target=self._pump, args=[caller, agent], daemon=True)
            calls.start()
            self._pump(agent, caller, from_agent=True)
            calls.join()
            with self._ends_lock:
                self._ends.difference_update((caller, agent))

    def _pump(self, source: socket.socket, sink: socket.socket, from_agent: bool = False) -> None:
        passed = 0
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(_READ_BYTES):
                self._flowing.wait()
                forwarded = (self.tamper if from_agent else self.tamper_with_calls)(piece, passed)
                if forwarded is None:
                    break
                sink.sendall(forwarded)
                passed += len(piece)
        self._flowing.wait()
        _shut(source, sink)


@contextmanager
def _cleared(event: threading.Event) -> Iterator[None]:
    event.clear()
    try:
        yield
    finally:
        event.set()


def _shut(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
