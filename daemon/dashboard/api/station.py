"""Endpoints for the station's health, and for what a client has to know of the API."""

from contextlib import suppress
from typing import Annotated

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from nasion.daemon.client.connection import UnreachableError
from nasion.daemon.dashboard.backend import Backend
from nasion.daemon.dashboard.metrics import metrics_text
from nasion.daemon.dashboard.openapi import openapi
from nasion.daemon.dashboard.routing import Router, json_response
from nasion.daemon.dashboard.security.tokens import Access, Token
from nasion.daemon.dashboard.uploads import LARGEST_UPLOAD_BYTES
from nasion.daemon.protocol.health import Health
from nasion.daemon.protocol.requests import Status
from nasion.daemon.protocol.wire import doc

MONITORING_TIMEOUT_S = 5.0
router = Router()


@router.route("GET", "/api/status", "read")
async def status(backend: Backend) -> Health:
    """The station's problems, and its parts with their rates, latency and drops."""
    return await backend.bus.ask(Status())


class Session(Struct):
    """The token in use, and the settings that a page has to know."""

    name: Annotated[str, doc("The token's name")]
    access: Annotated[Access, doc("What it may do")]
    verdict_s: Annotated[float, doc("How long a verdict is shown")]
    keep_pictures_minutes: Annotated[float, doc("How long a result's picture is kept")]
    keep_days: Annotated[float, doc("How long a result is kept")]
    largest_upload_bytes: Annotated[int, doc("The most that /api/scans takes")]


@router.route("GET", "/api/session", "read")
async def session(backend: Backend, token: Token) -> Session:
    """What this token may do, and how long the station keeps things."""
    settings = backend.settings
    return Session(
        name=token.name,
        access=token.access,
        verdict_s=settings.dashboard.verdict_s,
        keep_pictures_minutes=settings.journal.keep_pictures_minutes,
        keep_days=settings.journal.keep_days,
        largest_upload_bytes=LARGEST_UPLOAD_BYTES,
    )


@router.route("GET", "/api/openapi.json", None)
async def document(request: Request) -> Response:
    """This description of the API."""
    return json_response(openapi(request.app.state.endpoints))


@router.route("GET", "/metrics", "read", "text/plain")
async def metrics(backend: Backend) -> Response:
    """Figures for Prometheus."""
    text = metrics_text(await _health(backend), backend.events.listeners)
    return Response(text, media_type="text/plain; version=0.0.4")


@router.route("GET", "/healthz", None, "text/plain")
async def healthz(backend: Backend) -> Response:
    """200 and `ok`, or 503 and `degraded` or `down`."""
    health = await _health(backend)
    word = "down" if health is None else "degraded" if health.problems else "ok"
    return Response(f"{word}\n", 200 if word == "ok" else 503, media_type="text/plain")


async def _health(backend: Backend) -> Health | None:
    with suppress(UnreachableError):
        return await backend.bus.ask(Status(), MONITORING_TIMEOUT_S)
    return None
