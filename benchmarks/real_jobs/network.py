"""A link that is really slow: the kernel paces the TCP connections that gloo opened in this process."""

import os
import socket
import stat
from contextlib import suppress
from pathlib import Path

import torch.distributed as dist

_SO_MAX_PACING_RATE = 47
"""Linux's option, which Python's socket module does not name."""


def own_sockets():
    """This process's socket descriptors. Those that appear while a group is made are that group's."""
    descriptors = set()
    for entry in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(int(entry.name)).st_mode):
                descriptors.add(int(entry.name))
    return descriptors


def throttle(descriptors, ranks, bytes_per_second):
    """Slow those of a group's connections that have both ends among `ranks`. Every rank must call this."""
    connections = {}
    for descriptor in descriptors if dist.get_rank() in ranks else ():
        connection = socket.socket(fileno=os.dup(descriptor))
        with suppress(OSError):  # A listening socket has no peer.
            connections[connection.getsockname(), connection.getpeername()] = connection
    ends_by_rank = [None] * dist.get_world_size()
    dist.all_gather_object(ends_by_rank, list(connections))
    ends = {end for ends in ends_by_rank for end in ends}
    chosen = [connection for (here, there), connection in connections.items() if (there, here) in ends]
    if dist.get_rank() in ranks and not chosen:
        raise RuntimeError(f"gloo has no connection between ranks {ranks}")
    for connection in chosen:
        connection.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, int(bytes_per_second))
