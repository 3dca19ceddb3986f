"""Where a dashboard listens, and the links that lead there."""

import errno
import ipaddress
import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from nasion.daemon.settings.dashboard import DashboardSettings, split_address
from nasion.daemon.storage.json_files import read_stored, write_stored
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError

USUAL_PORTS = range(8420, 8440)


class DashboardAddress(msgspec.Struct, frozen=True):
    """Where a dashboard listens. `fingerprint` is its TLS certificate's, or None for plain HTTP."""

    host: str
    port: int
    fingerprint: str | None = None
    version: int = 1

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.fingerprint else 'http'}://{host}:{self.port}/"

    def link(self, token_text: str) -> str:
        return f"{self.url}?token={token_text}"

    def keep(self, state: StateFolder) -> None:
        """Store the address, for `nasion dashboard link` and for the next start."""
        write_stored(_file(state), self)

    @classmethod
    def last(cls, state: StateFolder) -> "DashboardAddress | None":
        """Where the folder's dashboard listens or last listened."""
        return read_stored(_file(state), cls, "a dashboard's address") if _file(state).exists() else None


def _file(state: StateFolder) -> Path:
    return state.dashboard / "address.json"


def ip_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The host as an IP address, or None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def host_names(settings: DashboardSettings) -> list[str]:
    """The names and addresses under which browsers may reach this dashboard. Its link uses the first."""
    loopback = ["127.0.0.1", "localhost", "::1"]
    given = [host.lower() for host in settings.hosts]
    if settings.listen is None:
        return [*loopback, *given]
    bound, _ = split_address(settings.listen)
    machine = socket.gethostname().lower()
    ip = ip_of(bound)
    own = [] if ip and ip.is_unspecified else [bound]
    return list(dict.fromkeys([*given, *own, machine, f"{machine.partition('.')[0]}.local", *loopback]))


def open_port(settings: DashboardSettings, state: StateFolder) -> socket.socket:
    """Listen on the port in the settings.

    If they name none, take the port of the last run, so that open pages recover, or else the next free one.
    """
    host, port = split_address(settings.listen or "127.0.0.1")
    ports = [*USUAL_PORTS, 0]
    if port := settings.port or port:
        ports = [port]
    else:
        with suppress(NasionError):
            if last := DashboardAddress.last(state):
                ports.insert(0, last.port)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
            # Connections inherit this. Without it a small answer's body waits 40 ms for its header's acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
        except OSError as error:
            failure = error
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                break
    cause = str(failure.strerror).partition(" (")[0]
    raise NasionError(f"the dashboard cannot listen on {host}, port {port}: {cause}") from failure
