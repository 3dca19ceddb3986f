"""Endpoints for the enrolled people, their samples, and the log of changes."""

from typing import Annotated

from msgspec import Meta, Struct, field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from nasion.daemon.client.connection import RefusedError
from nasion.daemon.dashboard.backend import Backend
from nasion.daemon.dashboard.routing import Input, Router
from nasion.daemon.dashboard.security.tokens import Token, TokenChange
from nasion.daemon.protocol import requests
from nasion.daemon.protocol.enrolment import EnrollReply, Gates
from nasion.daemon.protocol.maintenance import Copies, Forget
from nasion.daemon.protocol.wire import Count, Label, Number, PersonId, doc
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import folded_words

router = Router()


class Search(Input, frozen=True):
    search: Annotated[Label, doc("Only names that hold each of these words, in any order and spelling")] = ""


@router.route("GET", "/api/people", "read")
async def people(backend: Backend, params: Search) -> requests.People:
    """Everyone who is enrolled, and the latest changes with who made them."""
    reply = await backend.bus.ask(requests.ListPeople())
    if text := params.search.strip():
        words = folded_words(text) or [text]
        reply.people = [person for person in reply.people if _holds(person.name, words)]
    return reply


def _holds(name: str, words: list[str]) -> bool:
    folded = "".join(folded_words(name))
    return all(word in folded or word in name for word in words)


class Enrollee(Input, frozen=True):
    """Whom to enrol."""

    name: Annotated[Label, doc("The name of a new or an enrolled person")] = ""
    person_id: Annotated[Label | None, doc("In place of a name: an enrolled person, who gets another sample")] = None

    def __post_init__(self) -> None:
        if self.name and self.person_id:
            raise NasionError("give either `name` or `person_id`")


class Enrolment(Enrollee, frozen=True, kw_only=True):
    """Which face to enrol, and as whom."""

    seq: Annotated[Number, doc("The number of a recent result, or of a tried scan")]
    face: Annotated[Count | None, doc("Which of several faces, counting from 0")] = None
    override: Gates = field(default_factory=list)
    force: Annotated[bool, doc("Take the best face, and override every gate")] = False


@router.route("POST", "/api/people", "admin")
async def enroll(backend: Backend, body: Enrolment, token: Token) -> EnrollReply:
    """Enrol the face of a recent result or an upload, as a new person or as one more sample of a known one.

    A refusal lists every failed gate in `gates`. To enrol anyway, send those in `override`.
    """
    request = requests.Enroll(body.name, body.seq, body.face, body.force, body.person_id, body.override)
    return await backend.edit(request, token)


class OnePerson(Input, frozen=True):
    person_id: PersonId


@router.route("GET", "/api/people/{person_id}", "read")
async def person(backend: Backend, params: OnePerson) -> requests.PersonEntry:
    """One person, with their samples."""
    try:
        return (await backend.bus.ask(requests.ListPeople(params.person_id))).people[0]
    except RefusedError:
        raise HTTPException(404, "nobody is enrolled with that id") from None


class Naming(Input, frozen=True):
    name: Annotated[Label, doc("The new name")]


@router.route("PATCH", "/api/people/{person_id}", "admin")
async def rename(backend: Backend, params: OnePerson, body: Naming, token: Token) -> None:
    """Rename a person, in past results too."""
    await backend.edit(requests.Rename(person_id=params.person_id, name=body.name), token)


@router.route("DELETE", "/api/people/{person_id}", "admin")
async def forget(backend: Backend, params: OnePerson, token: Token) -> Copies:
    """Erase a person and their pictures from the station. The answer lists the copies that it cannot reach."""
    return await backend.edit(Forget(person_id=params.person_id), token)


class OneSample(Input, frozen=True):
    sample_id: Annotated[Count, doc("The sample's number")]


@router.route("GET", "/api/samples/{sample_id}/picture", "read", "image/jpeg")
async def sample_picture(backend: Backend, params: OneSample) -> Response:
    """The surface that the gallery keeps of a sample, shaded."""
    if (jpeg := await backend.pictures.of_sample(params.sample_id)) is None:
        raise HTTPException(404, "there is no such sample, or it is damaged")
    return Response(jpeg, media_type="image/jpeg")


@router.route("DELETE", "/api/samples/{sample_id}", "admin")
async def remove_sample(backend: Backend, params: OneSample, token: Token) -> None:
    """Remove one of a person's samples, unless it is the last."""
    await backend.edit(requests.RemoveSample(sample_id=params.sample_id), token)


class LogPaging(Input, frozen=True):
    before: Annotated[Count | None, doc("The `before` of the previous page")] = None
    limit: Annotated[int, Meta(ge=1, le=1000), doc("The most edits on the page")] = 100


class Changes(Struct):
    """One page of the log of changes."""

    changes: Annotated[list[requests.LogEntry], doc("Edits to the gallery, newest first")]
    before: Annotated[int | None, doc("The `before` that asks for the next page, or null at the end")]
    token_changes: Annotated[list[TokenChange], doc("For an admin token, every grant and revocation")]


@router.route("GET", "/api/changes", "read")
async def changes(backend: Backend, params: LogPaging, token: Token) -> Changes:
    """Who enrolled, renamed or forgot whom, and who granted or revoked which token."""
    log = await backend.bus.ask(requests.ReadGalleryLog(params.before, params.limit))
    return Changes(log.entries, log.cursor or None, backend.tokens.changes() if token.access == "admin" else [])
