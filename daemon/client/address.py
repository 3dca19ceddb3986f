"""Reaching the bus: through the sockets in a state folder, or over TCP with a key file."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import zmq

from nasion.daemon.protocol.wire import Role, may_act_as
from nasion.daemon.storage.keys import KeyFile
from nasion.daemon.storage.state_folder import StateFolder, default_state, private_folder
from nasion.pipeline.errors import NasionError

AnySocket = TypeVar("AnySocket", bound="zmq.Socket[Any]")
DEAD_LINK_S = 10


def local_endpoint(state: StateFolder, name: str) -> str:
    """The address of one of the sockets in a state folder."""
    path = state.sockets.absolute() / name
    if len(os.fsencode(path)) > zmq.IPC_PATH_MAX_LEN or not str(path).isascii():
        path = _short_path(path.parent, os.getpid()) / name
    return f"ipc://{path}"


@cache
def _short_path(folder: Path, _pid: int) -> Path:
    """A socket's path holds about 100 bytes, so a deep folder is named through a descriptor that stays open."""
    return Path(f"/proc/self/fd/{os.open(private_folder(folder), os.O_PATH)}")


def notice_dead_links(socket: "zmq.Socket[Any]") -> None:
    """Drop a TCP connection that has been dead for ten seconds. By default that takes a quarter of an hour."""
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 2
    socket.tcp_keepalive_intvl = 2
    socket.tcp_maxrt = DEAD_LINK_S * 1000
    socket.connect_timeout = 2000


@dataclass(frozen=True)
class Address:
    """Where a station is: in `state` on this host, or where `key_file` says. With neither, the default folder."""

    state: Path | str | None = None
    key_file: Path | str | None = None

    @property
    def folder(self) -> StateFolder:
        return StateFolder(Path(self.state or default_state()))

    def __str__(self) -> str:
        return KeyFile.read(Path(self.key_file)).endpoint if self.key_file else str(self.folder.path)

    def connect(self, socket: AnySocket, role: Role) -> AnySocket:
        """Connect a socket, plain or asyncio. It reconnects by itself."""
        socket.linger = 0
        # A DEALER then queues nothing while the bus is away. On a SUB, a disconnection between the two parts of a
        # message would make libzmq abort the process.
        socket.immediate = socket.type == zmq.DEALER
        if not self.key_file:
            socket.connect(local_endpoint(self.folder, role))
            return socket
        key = KeyFile.read(Path(self.key_file))
        if not may_act_as(key.role, role):
            raise NasionError(f"{self.key_file}: this key has the role {key.role}, but {role} is needed")
        socket.curve_serverkey = key.station.encode()
        socket.curve_publickey = key.key.public.encode()
        socket.curve_secretkey = key.key.secret.encode()
        socket.ipv6 = "[" in key.endpoint
        notice_dead_links(socket)
        socket.connect(key.endpoint)
        return socket

    def dealer(self, role: Role, queued: int = 1000) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        socket.sndhwm = queued
        try:
            return self.connect(socket, role)
        except BaseException:
            socket.close()
            raise
