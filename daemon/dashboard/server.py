"""The dashboard's process."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from nasion.daemon.client.connection import RefusedError, UnreachableError
from nasion.daemon.dashboard.address import DashboardAddress, host_names, open_port
from nasion.daemon.dashboard.api import ENDPOINTS
from nasion.daemon.dashboard.backend import Backend
from nasion.daemon.dashboard.routing import Problem, json_response
from nasion.daemon.dashboard.security.guard import Guard
from nasion.daemon.dashboard.security.tokens import Token, Tokens
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.state_folder import exclusive
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.allocator import keep_freed_memory

_PAGE = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def serve(settings: Settings) -> None:
    """Print the dashboard's link, and serve until SIGTERM or SIGINT."""
    keep_freed_memory()
    stop = Stop()
    own = settings.dashboard
    folder = settings.folder.dashboard
    with (
        exclusive(folder / "lock", f"a dashboard is already running on {settings.state}", patience_s=2.0),
        open_port(own, settings.folder) as listener,
    ):
        tls: dict[str, Any] = {}
        fingerprint = None
        if own.listen is not None or own.certificate:
            from nasion.daemon.dashboard.security.tls import certificate_files

            tls["ssl_certfile"], tls["ssl_keyfile"], fingerprint = certificate_files(own, folder)
        token = Tokens(settings.folder).first()
        address = DashboardAddress(host_names(own)[0], listener.getsockname()[1], fingerprint)
        address.keep(settings.folder)
        # Whoever started the station may have stopped reading, which is no reason to go without a dashboard.
        with suppress(OSError):
            _announce(address, token)
        # A lower priority lets the workers go first when cores are short.
        with suppress(OSError):
            os.nice(10)
        asyncio.run(_Server(settings, stop, tls).serve([listener]))


def _announce(address: DashboardAddress, token: Token) -> None:
    """Print the link, without its token if it goes to systemd's journal, which many people can read."""
    output = os.fstat(1)
    # Terminals that a desktop starts inherit the variable too, so it is compared with the actual output.
    logged = os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}"
    link = f"{address.url} (`nasion dashboard link` adds the token)" if logged else address.link(token.text)
    certificate = f"\nCertificate: SHA-256 {address.fingerprint}" if address.fingerprint else ""
    print(f"Dashboard: {link}{certificate}", flush=True)


def application(backend: Backend) -> ASGIApp:
    """The API and the page's files, behind the checks on host and origin."""
    routes = [Route(each.path, partial(each.answer, backend), methods=[each.method]) for each in ENDPOINTS]
    # The page's own files hold no data, so they need no token.
    for file in _PAGE.iterdir():
        if file.suffix in _MEDIA_TYPES:
            response = Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])
            routes.append(Route("/" + file.name.removesuffix("index.html"), response, methods=["GET"]))
    handlers = dict.fromkeys([HTTPException, NasionError, ClientDisconnect], _refuse)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.state.endpoints = ENDPOINTS
    return Guard(app, backend.settings.dashboard)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response(Problem(error.detail), error.status_code, error.headers)
    gates = error.gates if isinstance(error, RefusedError) else []
    return json_response(Problem(str(error), gates), 503 if isinstance(error, UnreachableError) else 400)


class _Server(uvicorn.Server):
    """uvicorn, run as a part of a station: it reports to its supervisor, and stops when `stop` says so."""

    def __init__(self, settings: Settings, stop: Stop, tls: dict[str, Any]) -> None:
        self._backend = Backend(settings)
        self._stop = stop
        # A log of requests would hold tokens and file names.
        quiet: dict[str, Any] = {"access_log": False, "log_config": None, "log_level": logging.ERROR}
        config = uvicorn.Config(
            application(self._backend),
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
            timeout_keep_alive=30,
            **quiet,
            **tls,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Follow the journal until told to stop. uvicorn's own loop would wake ten times a second while idle."""
        notifier = Notifier()
        loop = asyncio.get_running_loop()
        following = asyncio.create_task(self._backend.events.follow(notifier.progress))
        loop.add_reader(self._stop.fileno(), following.cancel)
        notifier.ready()
        with suppress(asyncio.CancelledError):
            await following
        loop.remove_reader(self._stop.fileno())
        notifier.stopping()
        self._backend.events.close()
