"""The sink `webhook`: one signed HTTP POST for each event, in the form of the Standard Webhooks specification."""

import base64
import binascii
import hmac
import http.client
import secrets
import socket
import ssl
import string
import time
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

import msgspec

from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.wire import doc
from nasion.daemon.settings.sinks import Secret
from nasion.daemon.sinks.network import NetworkSettings
from nasion.daemon.sinks.sink import RefusedEventError, Sink, SinkContext
from nasion.daemon.storage.json_files import write_private
from nasion.pipeline.errors import NasionError

# These client errors are about the address, the credentials or the moment. Skipping would lose every later event too.
_RETRIED_CLIENT_ERRORS = {401, 403, 404, 405, 407, 408, 421, 425, 426, 429}
_KEY_PREFIX = "whsec_"
# A connection that has been idle for longer is not used again, since a router may have dropped it without a word.
_IDLE_S = 1.0
# An answer's body is of no use, so one that is longer or slower than this is not worth keeping the connection for.
_LONGEST_BODY_BYTES = 4096
_BODY_WAIT_S = 0.02


class WebhookSettings(NetworkSettings, frozen=True, kw_only=True):
    """The settings of a sink of the kind `webhook`."""

    scheme = "http"

    secret: Annotated[Secret | None, doc("The signing key. Without one, the station makes one")] = None
    authorization: Annotated[Secret | None, doc("The value of an Authorization header")] = None


class Webhook(Sink):
    """Posts each event as JSON. `http.client` follows no redirect and uses no proxy.

    Events in quick succession share a connection, since a TLS handshake costs several times as much as a post.
    """

    Settings = WebhookSettings

    def __init__(self, settings: WebhookSettings, context: SinkContext) -> None:
        super().__init__(settings, context)
        self._address = settings.address()
        self._timeout_s = settings.timeout_s
        host = self._address.netloc
        # Once closed, a connection opens again by itself for the next request.
        self._connection: http.client.HTTPConnection
        if tls := settings.tls_context():
            self._connection = http.client.HTTPSConnection(host, timeout=self._timeout_s, context=tls)
        else:
            self._connection = http.client.HTTPConnection(host, timeout=self._timeout_s)
        self._answered_at = 0.0
        self._key = _signing_key((settings.secret or self._own_secret()).read())
        self._headers: dict[str, str | bytes] = {"content-type": "application/json", "user-agent": "nasion"}
        if settings.authorization:
            self._headers["authorization"] = settings.authorization.read().encode()

    def send(self, event: Event, event_id: str) -> None:
        body = msgspec.json.encode(event)
        timestamp = str(int(time.time()))
        digest = hmac.digest(self._key, f"{event_id}.{timestamp}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(digest).decode()}"
        status = self._post(
            body, {"webhook-id": event_id, "webhook-timestamp": timestamp, "webhook-signature": signature}
        )
        answer = f"{self._address.hostname} answered {status} {http.client.responses.get(status, '')}".strip()
        if 300 <= status < 400:
            raise NasionError(f"{answer}; a redirect is not followed, so set the url to where it leads")
        if 400 <= status < 500 and status not in _RETRIED_CLIENT_ERRORS:
            raise RefusedEventError(answer)
        if not 200 <= status < 300:
            raise NasionError(answer)

    def keep_alive(self, station_answers: bool) -> None:
        self._close_if_idle()

    def close(self) -> None:
        self._connection.close()

    def _close_if_idle(self) -> None:
        if time.monotonic() - self._answered_at > _IDLE_S:
            self.close()

    def _post(self, body: bytes, headers: dict[str, str]) -> int:
        address = self._address
        self._close_if_idle()
        try:
            if self._connection.sock:
                # The receiver may have closed the connection since its last answer, which is no failure.
                with suppress(ConnectionError, ssl.SSLError):
                    return self._exchange(body, headers)
            return self._exchange(body, headers)
        except OSError as error:
            raise NasionError(f"{address.hostname} cannot be reached: {error.strerror or error}") from error
        except http.client.HTTPException as error:
            raise NasionError(f"{address.hostname} did not answer in HTTP") from error

    def _exchange(self, body: bytes, headers: dict[str, str]) -> int:
        """Send one request and give its status. The connection stays open only if it is ready for the next."""
        address = self._address
        target = quote((address.path or "/") + (address.query and f"?{address.query}"), safe=string.punctuation)
        is_ready = False
        try:
            self._connection.request("POST", target, body, {**self._headers, **headers})
            with self._connection.getresponse() as response:
                self._answered_at = time.monotonic()
                is_ready = not response.will_close and self._skip_body(response)
                return response.status
        finally:
            if not is_ready:
                self.close()

    def _skip_body(self, response: http.client.HTTPResponse) -> bool:
        """Read past an answer's body, and say whether its end was reached."""
        link = self._connection.sock
        try:
            # Some servers hold the body back until the headers are acknowledged, which Linux would put off for 40 ms.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            link.settimeout(_BODY_WAIT_S)
            response.read(_LONGEST_BODY_BYTES)
            link.settimeout(self._timeout_s)
        except (OSError, http.client.HTTPException):
            return False
        return response.isclosed()

    def _own_secret(self) -> Secret:
        file = self.context.folder / "secret"
        if not file.exists():
            write_private(file, _KEY_PREFIX.encode() + base64.b64encode(secrets.token_bytes(32)) + b"\n")
        return Secret(file=file)


def _signing_key(secret: str) -> bytes:
    """The specification's secrets are base64 behind a prefix. Any other text is the key as it stands."""
    if not secret.startswith(_KEY_PREFIX):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix(_KEY_PREFIX).encode(), validate=True)
    except binascii.Error:
        raise NasionError(f"a secret that starts with {_KEY_PREFIX} has to go on in base64") from None
