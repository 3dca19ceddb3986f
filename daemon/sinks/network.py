"""What the sinks that use the network share: checking the receiver's address, and TLS."""

import ipaddress
import ssl
from pathlib import Path
from typing import Annotated, ClassVar
from urllib.parse import SplitResult, urlsplit

from msgspec import Meta

from nasion.daemon.protocol.wire import doc
from nasion.daemon.settings.sinks import Secret, SinkSettings
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors


class NetworkSettings(SinkSettings, frozen=True, kw_only=True):
    """Where a sink's receiver is, and how to trust it."""

    # The scheme without TLS. The one with TLS adds an s.
    scheme: ClassVar[str]

    url: Annotated[str | Secret, doc("The receiver's address; a secret if the address is one")]
    ca_file: Annotated[Path | None, doc("Certificates to trust in place of the system's")] = None
    allow_unencrypted: Annotated[bool, doc("Send names to another host without TLS")] = False
    timeout_s: Annotated[float, Meta(gt=0, le=20, description="How long to wait for the receiver")] = 10.0

    def __post_init__(self) -> None:
        if isinstance(self.url, str):
            self._checked(self.url)

    def address(self) -> SplitResult:
        """The parts of the url. Only its host may be shown, since its path may be a secret."""
        try:
            return self._checked(self.url if isinstance(self.url, str) else self.url.read())
        except ValueError as error:
            raise NasionError(str(error)) from None

    def tls_context(self) -> ssl.SSLContext | None:
        """The TLS settings for reaching the receiver, or None for an address without TLS."""
        if self.address().scheme == self.scheme:
            return None
        with file_errors(self.ca_file or "the system's certificates"):
            return ssl.create_default_context(cafile=self.ca_file)

    def _checked(self, url: str) -> SplitResult:
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in (self.scheme, f"{self.scheme}s") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not url.isprintable():
            raise ValueError(f"`url` has to look like {self.scheme}s://HOST or {self.scheme}://HOST:PORT")
        if parts.username is not None:
            raise ValueError("`url` may hold no user or password: give them as a secret, from a file")
        if parts.scheme == self.scheme and not (self.allow_unencrypted or _is_loopback(parts.hostname or "")):
            raise ValueError(
                f"{self.scheme}:// would send names across the network unencrypted: "
                f"use {self.scheme}s://, or set allow_unencrypted = true"
            )
        return parts


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
