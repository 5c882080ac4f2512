"""Runs in a cluster's network, and sends a new TCP socket to each caller of a Unix socket.

A socket stays in the network where it was made, whichever process then uses it.
"""

import socket
import sys


def serve(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        print("listening", flush=True)
        while True:
            caller, _ = listener.accept()
            with caller, socket.socket() as made:
                socket.send_fds(caller, [b"."], [made.fileno()])


if __name__ == "__main__":
    serve(sys.argv[1])
