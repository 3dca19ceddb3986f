"""Endpoints for sittings, and for the study that they add up to."""

from typing import Annotated

from starlette.responses import Response

from nasion.daemon.dashboard.api.sources import OneSource
from nasion.daemon.dashboard.backend import Backend, operator_of
from nasion.daemon.dashboard.routing import Input, Router, csv_response
from nasion.daemon.dashboard.security.tokens import Token
from nasion.daemon.protocol.sittings import EndSitting, GetStudy, Retake, ShotName, StartSitting, Study
from nasion.daemon.protocol.wire import Label, doc
from nasion.daemon.study import study_csv

router = Router()


@router.route("GET", "/api/study", "read")
async def study(backend: Backend) -> Study:
    """The shot list, the open sittings, and every participant's scans."""
    return await backend.bus.ask(GetStudy())


@router.route("GET", "/api/study.csv", "read", "text/csv")
async def export_study(backend: Backend) -> Response:
    """The table of participants by shots."""
    return csv_response("study.csv", [study_csv(await backend.bus.ask(GetStudy()))])


class SittingStart(Input, frozen=True):
    name: Annotated[Label, doc("Somebody who is enrolled, or a new participant")]


@router.route("PUT", "/api/sources/{source_id}/sitting", "admin")
async def start_sitting(backend: Backend, params: OneSource, body: SittingStart, token: Token) -> Study:
    """Check every later scan of a source against one participant, ending any sitting there."""
    return await backend.bus.ask(StartSitting(params.source_id, body.name, by=operator_of(token)))


@router.route("DELETE", "/api/sources/{source_id}/sitting", "admin")
async def end_sitting(backend: Backend, params: OneSource) -> Study:
    """End the sitting at a source."""
    return await backend.bus.ask(EndSitting(params.source_id))


class NextShot(Input, frozen=True):
    shot: ShotName


@router.route("PUT", "/api/sources/{source_id}/sitting/next-shot", "admin")
async def retake(backend: Backend, params: OneSource, body: NextShot) -> Study:
    """Make one shot the next that is due, whether or not it has been taken."""
    return await backend.bus.ask(Retake(params.source_id, body.shot))
