"""Ports on loopback that nothing else on the machine is given."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reserved_port(unbound: socket.socket | None = None) -> Iterator[int]:
    """Refuses connections, except while a server that was told its number listens there.

    Linux lets such a server bind a port that has no listener, and never picks a bound one for
    anybody else. With `unbound`, which this closes, the port is on that socket's network.
    """
    with unbound or socket.socket() as holder:
        # Servers set the one or the other.
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            holder.setsockopt(socket.SOL_SOCKET, option, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
