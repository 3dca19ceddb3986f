"""The `[dashboard]` table of the settings."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import replace

_HOST = r"[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]"
_Port = Annotated[int, Meta(ge=1, le=65535)]
_HostName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]+$")]


class DashboardSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How the dashboard is served: as plain HTTP on loopback, or with `listen` over TLS on that address."""

    enabled: Annotated[bool, Meta(description="Whether `nasion run` starts the dashboard.")] = True
    listen: Annotated[str | None, Meta(description="HOST or HOST:PORT to serve with TLS.")] = None
    port: Annotated[_Port | None, Meta(description="By default the port of the last run, or a free one.")] = None
    hosts: Annotated[tuple[_HostName, ...], Meta(description="More host names that browsers may use.")] = ()
    origins: Annotated[tuple[str, ...], Meta(description="Other web pages that may use the HTTP API.")] = ()
    certificate: Annotated[Path | None, Meta(description="A PEM file, in place of a self-signed certificate.")] = None
    private_key: Annotated[Path | None, Meta(description="A PEM file, unless the key is with the certificate.")] = None
    verdict_s: Annotated[float, Meta(ge=0.5, le=3600, description="Seconds for which a verdict is shown.")] = 8.0

    def __post_init__(self) -> None:
        if self.listen is not None:
            split_address(self.listen)
        if self.private_key and not self.certificate:
            raise ValueError("private_key needs its certificate")
        for origin in self.origins:
            plain_origin(origin)

    def at(self, listen: str | None, port: int | None) -> Self:
        """These settings with the command line's --listen and --port. A port within `listen` counts too."""
        port = port or (split_address(listen)[1] if listen else None) or self.port
        return replace(self, listen=listen or self.listen, port=port)


def split_address(text: str) -> tuple[str, int | None]:
    """The host and the port, if any, of `HOST` or `HOST:PORT`."""
    found = re.fullmatch(rf"({_HOST})(?::([0-9]{{1,5}}))?", text)
    if not found or found[1].isdigit() or (found[2] and not 0 < int(found[2]) < 65536):
        raise ValueError(f"{text!r} is not an address such as 0.0.0.0, 192.168.1.20:8420 or [::]")
    return found[1].strip("[]").lower(), int(found[2]) if found[2] else None


def plain_origin(text: str) -> str:
    """An origin as a browser spells it: in lower case, with no default port and no closing slash."""
    if not re.fullmatch(rf"https?://({_HOST})(:[0-9]{{1,5}})?/?", text, re.IGNORECASE):
        raise ValueError(f"{text!r} is not an origin such as https://wall.example:3000")
    parts = urlsplit(text.lower())
    return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}"
