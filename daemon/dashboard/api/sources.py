"""Endpoints that act on one source: checks, retries, and enrolling at a camera."""

from typing import Annotated

from msgspec import Meta

from nasion.daemon.dashboard.api.people import Enrollee
from nasion.daemon.dashboard.backend import EDIT_TIMEOUT_S, Backend
from nasion.daemon.dashboard.routing import Input, Router
from nasion.daemon.dashboard.security.tokens import Token
from nasion.daemon.protocol.enrolment import EnrolmentProgress, FollowEnrolment, Gates, StartEnrolment
from nasion.daemon.protocol.requests import Expect, ListSources, Retry, SourceIds
from nasion.daemon.protocol.wire import Label, SourceId, doc

router = Router()


class OneSource(Input, frozen=True):
    source_id: SourceId


@router.route("GET", "/api/sources", "read")
async def sources(backend: Backend) -> SourceIds:
    """The name of every source in the settings or the journal, also of those that are gone."""
    return await backend.bus.ask(ListSources())


class Expectation(Input, frozen=True):
    person_id: Annotated[Label | None, doc("Who is expected. Null cancels the source's check")]
    seconds: Annotated[float, Meta(gt=0, le=86400), doc("How long to wait for the scan")] = 60.0


@router.route("PUT", "/api/sources/{source_id}/expectation", "admin")
async def expect(backend: Backend, params: OneSource, body: Expectation, token: Token) -> None:
    """Check the source's next live scan against one person. Its result gives the answer in `expected`."""
    await backend.edit(Expect(source_id=params.source_id, person_id=body.person_id, seconds=body.seconds), token)


@router.route("POST", "/api/sources/{source_id}/retry", "admin")
async def retry(backend: Backend, params: OneSource) -> None:
    """Have a source send its rejected scans again."""
    await backend.bus.ask(Retry(params.source_id))


@router.route("POST", "/api/sources/{source_id}/enrolment", "admin")
async def start_enrolment(backend: Backend, params: OneSource, body: Enrollee, token: Token) -> EnrolmentProgress:
    """Begin to enrol whoever stands alone before a stream's camera, through a few poses."""
    return await backend.edit(StartEnrolment(params.source_id, body.name, body.person_id), token)


class OneEnrolment(Input, frozen=True):
    enrolment_id: Annotated[Label, doc("The id that starting it gave")]


@router.route("GET", "/api/enrolments/{enrolment_id}", "admin")
async def enrolment(backend: Backend, params: OneEnrolment) -> EnrolmentProgress:
    """How an enrolment at a camera goes. One that nobody asks about for ten seconds is cancelled."""
    return await backend.bus.ask(FollowEnrolment(params.enrolment_id))


class Overriding(Input, frozen=True):
    override: Gates


@router.route("PATCH", "/api/enrolments/{enrolment_id}", "admin")
async def override_gates(backend: Backend, params: OneEnrolment, body: Overriding) -> EnrolmentProgress:
    """Let a refused enrolment at a camera past the gates that it failed."""
    return await backend.bus.ask(FollowEnrolment(params.enrolment_id, override=body.override), EDIT_TIMEOUT_S)


@router.route("DELETE", "/api/enrolments/{enrolment_id}", "admin")
async def cancel_enrolment(backend: Backend, params: OneEnrolment) -> None:
    """End an enrolment at a camera, and enrol nobody."""
    await backend.bus.ask(FollowEnrolment(params.enrolment_id, cancel=True))
