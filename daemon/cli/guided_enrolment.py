"""`nasion enroll NAME --source ID`: showing the station's instructions while it enrols somebody at a camera."""

import time
from contextlib import suppress
from pathlib import Path

from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.output import print_lines
from nasion.daemon.cli.station_options import running_station, unwinding_on_signals
from nasion.daemon.client.address import Address
from nasion.daemon.protocol.enrolment import EnrolmentProgress, FollowEnrolment, StartEnrolment
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import Enrolled

_ASK_EVERY_S = 0.2


def enrol_at_source(state: Path, name: str, source_id: str, force: bool = False) -> Enrolled:
    """Enrol whoever stands before a stream's camera, printing each instruction on standard error."""
    with running_station(Address(state)) as client, unwinding_on_signals():
        progress = client.ask(StartEnrolment(source_id, name, force=force, by=operator()))
        shown = ""
        try:
            while progress.state == "capturing":
                if (line := _line(progress)) != shown:
                    shown = line
                    print_lines([line], err=True)
                time.sleep(_ASK_EVERY_S)
                progress = client.ask(FollowEnrolment(progress.enrolment_id), timeout_s=60)
        finally:
            if progress.state in ("capturing", "refused"):
                with suppress(NasionError):
                    client.ask(FollowEnrolment(progress.enrolment_id, cancel=True), timeout_s=2)
    if (done := progress.enrolled) is None:
        raise NasionError(progress.instruction + (" (--force enrols all the same)" if progress.gates else ""))
    return Enrolled(done.person, done.person_id, done.sample_id, done.samples, done.added)


def _line(progress: EnrolmentProgress) -> str:
    done = sum(pose.done for pose in progress.poses)
    return f"[{done} of {len(progress.poses)} poses] {progress.instruction}"
