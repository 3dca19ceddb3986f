"""Refuses requests from other web pages, by the Host and Origin headers, which a page cannot forge."""

import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nasion.daemon.dashboard.address import host_names, ip_of
from nasion.daemon.settings.dashboard import DashboardSettings, plain_origin, split_address

_POLICY = "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", _POLICY.encode()),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]
_PREFLIGHT = {
    "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
    "access-control-allow-headers": "authorization, content-type, last-event-id",
    "access-control-allow-private-network": "true",
    "access-control-max-age": "600",
}


class Guard:
    """ASGI middleware that checks each request's host and origin, and adds security headers to its answer."""

    def __init__(self, app: ASGIApp, settings: DashboardSettings) -> None:
        self._app = app
        self._on_network = settings.listen is not None
        self._hosts = set(host_names(settings))
        self._origins = set(map(plain_origin, settings.origins))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        origin = _requesting_origin(headers)
        added = _SECURITY_HEADERS
        app = self._app
        if not self._is_own(host):
            app = _refusal("this dashboard does not go by that host name: list it in `hosts` under [dashboard]")
        elif origin in self._origins:
            added = [*added, (b"access-control-allow-origin", str(origin).encode())]
            if scope["method"] == "OPTIONS":
                app = Response(status_code=204, headers=_PREFLIGHT)
        elif origin not in (None, f"{scope['scheme']}://{host.lower()}"):
            app = _refusal("another web page asked, and its origin is not listed in `origins` under [dashboard]")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *added]
            await send(message)

        await app(scope, receive, send_with_headers)

    def _is_own(self, host: str) -> bool:
        """Whether a Host header means this dashboard.

        Any port passes, for tunnels. On a network so does any IP address, since DNS rebinding needs a name.
        """
        try:
            name, _ = split_address(host)
        except ValueError:
            return False
        return name in self._hosts or (self._on_network and ip_of(name) is not None)


def _requesting_origin(headers: Headers) -> str | None:
    """The origin of the page behind a request. A picture or script on another site gives it only as the referrer."""
    if origin := headers.get("origin"):
        return origin
    if headers.get("sec-fetch-site") in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document":
        referrer = re.match(r"https?://[^/]+", headers.get("referer", ""))
        return referrer[0] if referrer else "null"
    return None


def _refusal(cause: str) -> Response:
    return JSONResponse({"error": cause}, 403)
