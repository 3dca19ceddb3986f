"""The sink `webhook`: one signed HTTP POST for each event, in the form of the Standard Webhooks specification."""

import base64
import binascii
import hmac
import http.client
import secrets
import string
import time
from contextlib import closing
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


class WebhookSettings(NetworkSettings, frozen=True, kw_only=True):
    """The settings of a sink of the kind `webhook`."""

    scheme = "http"

    secret: Annotated[Secret | None, doc("The signing key. Without one, the station makes one")] = None
    authorization: Annotated[Secret | None, doc("The value of an Authorization header")] = None


class Webhook(Sink):
    """Posts each event as JSON. `http.client` follows no redirect and uses no proxy."""

    Settings = WebhookSettings

    def __init__(self, settings: WebhookSettings, context: SinkContext) -> None:
        super().__init__(settings, context)
        self._address = settings.address()
        self._tls = settings.tls_context()
        self._timeout_s = settings.timeout_s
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

    def _post(self, body: bytes, headers: dict[str, str]) -> int:
        address = self._address
        connection: http.client.HTTPConnection
        if self._tls:
            connection = http.client.HTTPSConnection(address.netloc, timeout=self._timeout_s, context=self._tls)
        else:
            connection = http.client.HTTPConnection(address.netloc, timeout=self._timeout_s)
        target = quote((address.path or "/") + (address.query and f"?{address.query}"), safe=string.punctuation)
        try:
            with closing(connection):
                connection.request("POST", target, body, {**self._headers, **headers})
                return connection.getresponse().status
        except OSError as error:
            raise NasionError(f"{address.hostname} cannot be reached: {error.strerror or error}") from error
        except http.client.HTTPException as error:
            raise NasionError(f"{address.hostname} did not answer in HTTP") from error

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
