"""The HTTP API. A function's docstring is its entry in the OpenAPI document."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import UnreachableError
from nasion.daemon.client.cursor import Cursor
from nasion.daemon.dashboard import schemas
from nasion.daemon.dashboard.askers import Askers
from nasion.daemon.dashboard.csv_export import csv_text
from nasion.daemon.dashboard.event_stream import EventFilter, EventStream, position_of
from nasion.daemon.dashboard.metrics import metrics_text
from nasion.daemon.dashboard.openapi import openapi
from nasion.daemon.dashboard.pictures import PicturedResult, Pictures, pictured
from nasion.daemon.dashboard.routing import endpoint, json_response, read_body
from nasion.daemon.dashboard.security.tokens import Token, Tokens
from nasion.daemon.protocol import requests
from nasion.daemon.protocol.health import Health
from nasion.daemon.settings.model import Settings
from nasion.drivers.capture import ScanFile
from nasion.pipeline.errors import NasionError

LARGEST_UPLOAD_BYTES = 256 << 20
EDIT_TIMEOUT_S = 90.0


class Api:
    def __init__(self, settings: Settings) -> None:
        address = Address(settings.state)
        self._settings, self.tokens = settings, Tokens(settings.folder)
        # Pictures and edits can take a while, so each has threads of its own and holds up nothing else.
        self._readers, self._editors = Askers(address, threads=2), Askers(address, threads=3)
        self._pictures = Pictures(Askers(address, threads=1))
        self._upload_room = asyncio.Semaphore(2)
        self.feed = EventStream(address, self._readers, self._pictures.clear)

    @endpoint("GET", "/api/events", "read", "text/event-stream")
    async def events(self, request: Request, given: schemas.Listening, token: Token) -> Response:
        """Events as they happen, as server-sent events.

        Messages have no name, so `onmessage` gets them all; the `type` in the data tells them apart.
        """
        resumed = request.headers.get("last-event-id") or given.after
        position = position_of(resumed) if resumed else Cursor()
        if not resumed:
            with suppress(UnreachableError):
                page = await self._readers.ask(requests.Read(None, 0), 2.0)
                position = Cursor(page.head, page.journal_id)
        wish = EventFilter(given.source_id, frozenset(given.type))
        stream = self.feed.stream(position, wish, lambda: self.tokens.holder(token.text) is not None)
        return StreamingResponse(stream, media_type="text/event-stream", headers={"x-accel-buffering": "no"})

    @endpoint("GET", "/api/results", "read")
    async def results(self, given: schemas.Paging) -> schemas.Results:
        """Results, newest first."""
        page = await self._readers.ask(given.history(given.before, given.limit))
        return schemas.Results(page.events, page.cursor or None, f"{page.head}@{page.journal_id}")

    @endpoint("GET", "/api/results.csv", "read", "text/csv")
    async def export(self, given: schemas.Filters) -> Response:
        """Every result that passes the filters, newest first, with a row for each face."""

        async def pages(page: Any) -> AsyncIterator[str]:
            yield csv_text(page.events, heading=True)
            while page.cursor:
                page = await self._readers.ask(given.history(page.cursor, 250))
                yield csv_text(page.events, heading=False)

        headers = {"content-disposition": 'attachment; filename="results.csv"'}
        first = await self._readers.ask(given.history(None, 250))
        return StreamingResponse(pages(first), media_type="text/csv", headers=headers)

    @endpoint("GET", "/api/results/{seq}", "read")
    async def result(self, given: schemas.Looking, token: Token) -> PicturedResult:
        """One result, with its picture's address and its landmarks in that picture's pixels."""
        if given.keep and token.access != "admin":
            raise HTTPException(403, "`keep` needs an admin token")
        result, _ = await self._pictures.of(given.seq, given.keep)
        if result is None:
            raise HTTPException(404, f"the journal holds no result {given.seq}")
        return result

    @endpoint("GET", "/api/results/{seq}/picture", "read", "image/jpeg")
    async def picture(self, given: schemas.OneResult) -> Response:
        """A result's scan, shaded, for as long as it is kept."""
        _, jpeg = await self._pictures.of(given.seq)
        if not jpeg:
            raise HTTPException(404, f"no picture of result {given.seq} is kept")
        return Response(jpeg, media_type="image/jpeg")

    @endpoint("POST", "/api/scans", "admin")
    async def try_scan(self, request: Request, given: schemas.Upload) -> PicturedResult:
        """Examine a scan file without recording or publishing its result.

        The body is the file, then each `sidecar` in turn. The result's negative `seq` serves to enrol from it.
        """
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise NasionError("send the file itself as the body, not a form: with curl, --data-binary @FILE")
        async with self._upload_room:
            scan = _scan_file(await read_body(request, LARGEST_UPLOAD_BYTES), given)
            result, _ = await self._editors.run(lambda client: pictured(client, client.try_scan(given.name, scan)))
        assert result is not None
        return result

    @endpoint("GET", "/api/people", "read")
    async def people(self) -> requests.People:
        """Everyone who is enrolled, and the latest changes with who made them."""
        return await self._readers.ask(requests.ListPeople())

    @endpoint("POST", "/api/people", "admin")
    async def enroll(self, body: schemas.Enrolment, token: Token) -> requests.EnrollReply:
        """Enrol the face of a recent result or an upload, as a new person or as one more sample of a known one."""
        return await self._edit(requests.Enroll(name=body.name, seq=body.seq, face=body.face, force=body.force), token)

    @endpoint("GET", "/api/people/{person_id}", "read")
    async def person(self, given: schemas.OnePerson) -> requests.PersonEntry:
        """One person, with their samples."""
        try:
            (person,) = (await self._readers.ask(requests.ListPeople(given.person_id))).people
        except UnreachableError:
            raise
        except (NasionError, ValueError):
            raise HTTPException(404, "nobody is enrolled with that id") from None
        return person

    @endpoint("PATCH", "/api/people/{person_id}", "admin")
    async def rename(self, given: schemas.OnePerson, body: schemas.Naming, token: Token) -> None:
        """Rename a person, in past results too."""
        await self._edit(requests.Rename(person_id=given.person_id, name=body.name), token)

    @endpoint("DELETE", "/api/people/{person_id}", "admin")
    async def forget(self, given: schemas.OnePerson, token: Token) -> requests.Copies:
        """Erase a person and their pictures from the station. The answer lists the copies that it cannot reach."""
        return await self._edit(requests.Forget(person_id=given.person_id), token)

    @endpoint("DELETE", "/api/samples/{sample_id}", "admin")
    async def remove_sample(self, given: schemas.OneSample, token: Token) -> None:
        """Remove one of a person's samples, unless it is the last."""
        await self._edit(requests.RemoveSample(sample_id=given.sample_id), token)

    @endpoint("PUT", "/api/sources/{source_id}/expectation", "admin")
    async def expect(self, given: schemas.OneSource, body: schemas.Expectation, token: Token) -> None:
        """Check the source's next live scan against one person. Its result gives the answer in `expected`."""
        request = requests.Expect(source_id=given.source_id, person_id=body.person_id, seconds=body.seconds)
        await self._edit(request, token)

    @endpoint("GET", "/api/status", "read")
    async def status(self) -> Health:
        """The station's parts, with their rates, latency and drops."""
        return await self._readers.ask(requests.Status())

    @endpoint("GET", "/api/session", "read")
    async def session(self, token: Token) -> schemas.Session:
        """What this token may do, and how long the station keeps things."""
        journal, verdict_s = self._settings.journal, self._settings.dashboard.verdict_s
        kept = journal.keep_pictures_minutes, journal.keep_days
        return schemas.Session(token.name, token.access, verdict_s, *kept, LARGEST_UPLOAD_BYTES)

    @endpoint("GET", "/api/openapi.json", None)
    async def document(self) -> Response:
        """This description of the API."""
        return json_response(openapi())

    @endpoint("GET", "/metrics", "read", "text/plain")
    async def metrics(self) -> Response:
        """Figures for Prometheus."""
        text = metrics_text(await self._health(), self.feed.listeners)
        return Response(text, media_type="text/plain; version=0.0.4")

    @endpoint("GET", "/healthz", None, "text/plain")
    async def healthz(self) -> Response:
        """200 and `ok`, or 503 and `degraded` or `down`."""
        health = await self._health()
        word = "down" if health is None else "degraded" if health.problems else "ok"
        return Response(f"{word}\n", 200 if word == "ok" else 503, media_type="text/plain")

    async def _health(self) -> Health | None:
        with suppress(UnreachableError):
            return await self._readers.ask(requests.Status(), 5.0)
        return None

    async def _edit(self, request: requests.Edit, token: Token) -> Any:
        request.by = f"{token.name} (dashboard)"
        try:
            return await self._editors.ask(request, EDIT_TIMEOUT_S)
        finally:
            self._pictures.clear()


def _scan_file(body: bytearray, given: schemas.Upload) -> ScanFile:
    sidecars, end = {}, len(body)
    for entry in reversed(given.sidecar):
        name, _, size = entry.rpartition(":")
        if int(size) > end:
            raise NasionError("the sidecars' sizes add up to more than was sent")
        sidecars[name], end = bytes(body[end - int(size) : end]), end - int(size)
    if any("/" in name or "\0" in name or name in (".", "..") for name in (given.name, *sidecars)):
        raise NasionError("give each file's name without its folder")
    del body[end:]
    return ScanFile(bytes(body), sidecars)
