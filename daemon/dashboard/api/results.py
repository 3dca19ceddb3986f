"""Endpoints for events, results, visits and tried scans."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from nasion.daemon.client.connection import UnreachableError
from nasion.daemon.client.cursor import Cursor
from nasion.daemon.dashboard.backend import EDIT_TIMEOUT_S, Backend
from nasion.daemon.dashboard.csv_export import RESULT_COLUMNS, VISIT_COLUMNS, CsvExport
from nasion.daemon.dashboard.event_stream import EventFilter, cursor_of
from nasion.daemon.dashboard.history_query import Filters, Paging
from nasion.daemon.dashboard.pictures import PicturedResult
from nasion.daemon.dashboard.routing import Input, Router, csv_response, read_body
from nasion.daemon.dashboard.security.tokens import Token
from nasion.daemon.dashboard.uploads import LARGEST_UPLOAD_BYTES, Upload, split_upload
from nasion.daemon.protocol.content import pack
from nasion.daemon.protocol.events import Left, Result
from nasion.daemon.protocol.requests import HistoryView, Read, Try
from nasion.daemon.protocol.wire import Label, Number, doc
from nasion.pipeline.errors import NasionError

EXPORT_PAGE_EVENTS = 250
EventType = Literal["result", "entered", "identified", "left", "person_changed", "erased"]
_Show = Annotated[HistoryView, doc("Every result; an overview, with visits in place of a stream's frames; or visits")]
_Before = Annotated[int | None, doc("The `before` that asks for the next page, or null at the end")]
router = Router()


class Listening(Input, frozen=True):
    after: Annotated[str | None, doc("Start after this event's id or number. Last-Event-ID counts first")] = None
    source_id: Annotated[Label | None, doc("Leave out other sources' events")] = None
    type: Annotated[list[EventType], doc("Only events of these types")] = field(default_factory=list)


@router.route("GET", "/api/events", "read", "text/event-stream")
async def events(backend: Backend, request: Request, params: Listening, token: Token) -> Response:
    """Events as they happen, as server-sent events.

    Messages have no name, so `onmessage` gets them all; the `type` in the data tells them apart.
    """
    resumed = request.headers.get("last-event-id") or params.after
    cursor = cursor_of(resumed) if resumed else Cursor()
    if not resumed:
        with suppress(UnreachableError):
            page = await backend.bus.ask(Read(None, 0), 2.0)
            cursor = Cursor(page.head, page.journal_id)
    wanted = EventFilter(params.source_id, frozenset(params.type))
    messages = backend.events.listen(cursor, wanted, lambda: backend.tokens.verify(token.text) is not None)
    return StreamingResponse(messages, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


class Results(Struct):
    """One page of results."""

    results: Annotated[list[Result], doc("Newest first")]
    before: _Before
    event_id: Annotated[str, doc("Given to /api/events as `after`, it goes on from the moment of this answer")]


@router.route("GET", "/api/results", "read")
async def results(backend: Backend, params: Paging) -> Results:
    """Every result, newest first, with a stream's frames and those that a later result replaces."""
    page = await backend.bus.ask(params.history("results", params.before, params.limit, hide_replaced=False))
    found = [event for event in page.events if isinstance(event, Result)]
    return Results(found, page.cursor or None, f"{page.head}@{page.journal_id}")


class HistoryPaging(Paging, frozen=True):
    show: _Show = "overview"
    count: Annotated[bool, doc("Also count the matches on all pages")] = False


class HistoryPage(Struct):
    """One page of results and visits."""

    events: Annotated[list[Result | Left], doc("Newest first. A visit is the event that ended it")]
    before: _Before
    total: Annotated[int | None, doc("With `count`, how many match on all pages")]


@router.route("GET", "/api/history", "read")
async def history(backend: Backend, params: HistoryPaging) -> HistoryPage:
    """Scans and visits, newest first, with each scan once."""
    request = params.history(params.show, params.before, params.limit)
    request.count = params.count
    page = await backend.bus.ask(request)
    found = [event for event in page.events if isinstance(event, Result | Left)]
    return HistoryPage(found, page.cursor or None, page.total)


class Export(Filters, frozen=True):
    time_zone: Annotated[Label | None, doc("Such as Europe/Oslo. By default the station's")] = None

    def zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.time_zone) if self.time_zone else None
        except (LookupError, ValueError, OSError):
            raise NasionError("`time_zone` is the name of a zone, such as Europe/Oslo") from None


class ResultExport(Export, frozen=True):
    show: _Show = "results"
    first_face: Annotated[int, Meta(ge=0, le=1), doc("The number of a scan's first face")] = 0


@router.route("GET", "/api/results.csv", "read", "text/csv")
async def export(backend: Backend, params: ResultExport) -> Response:
    """Every result that passes the filters, newest first, with a row for each face."""
    table = CsvExport(RESULT_COLUMNS, params.person_id, params.zone(), params.first_face)
    return csv_response("results.csv", await _csv_pages(backend, params, params.show, table))


@router.route("GET", "/api/visits.csv", "read", "text/csv")
async def export_visits(backend: Backend, params: Export) -> Response:
    """Every visit that passes the filters, newest first."""
    table = CsvExport(VISIT_COLUMNS, params.person_id, params.zone())
    return csv_response("visits.csv", await _csv_pages(backend, params, "visits", table))


async def _csv_pages(backend: Backend, filters: Filters, show: HistoryView, table: CsvExport) -> AsyncIterator[str]:
    # The first page is fetched before the response begins, while a failure can still get its own status.
    first = await backend.bus.ask(filters.history(show, None, EXPORT_PAGE_EVENTS))

    async def pages() -> AsyncIterator[str]:
        page = first
        yield table.heading() + table.text(page.events)
        while page.cursor:
            page = await backend.bus.ask(filters.history(show, page.cursor, EXPORT_PAGE_EVENTS))
            yield table.text(page.events)

    return pages()


class OneResult(Input, frozen=True):
    seq: Annotated[Number, doc("The result's number")]


class KeptResult(OneResult, frozen=True):
    keep: Annotated[bool, doc("Hold a stream's frame as long as a file's scan, to enrol from it")] = False


@router.route("GET", "/api/results/{seq}", "read")
async def result(backend: Backend, params: KeptResult, token: Token) -> PicturedResult:
    """One result, with its picture's address and its landmarks in that picture's pixels."""
    if params.keep and token.access != "admin":
        raise HTTPException(403, "`keep` needs an admin token")
    drawing = await backend.pictures.of_number(params.seq, params.keep)
    if drawing.result is None:
        raise HTTPException(404, f"the journal holds no result {params.seq}")
    return drawing.result


@router.route("GET", "/api/results/{seq}/picture", "read", "image/jpeg")
async def picture(backend: Backend, params: OneResult) -> Response:
    """A result's scan, shaded, for as long as it is kept."""
    drawing = await backend.pictures.of_number(params.seq)
    if not drawing.jpeg:
        raise HTTPException(404, f"no picture of result {params.seq} is kept")
    return Response(drawing.jpeg, media_type="image/jpeg")


@router.route("POST", "/api/scans", "admin")
async def try_scan(backend: Backend, request: Request, params: Upload) -> PicturedResult:
    """Examine a scan file without recording or publishing its result.

    The body is the file, then each `sidecar` in turn. The result's negative `seq` serves to enrol from it.
    """
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise NasionError("send the file itself as the body, not a form: with curl, --data-binary @FILE")
    async with backend.upload_slots:
        name, scan = split_upload(await read_body(request, LARGEST_UPLOAD_BYTES), params)
        layout, buffers = pack(scan)
        tried, _ = await backend.bus.exchange(Try(name, layout), buffers, EDIT_TIMEOUT_S)
    drawing = await backend.pictures.of_result(tried.result)
    assert drawing.result is not None
    return drawing.result
