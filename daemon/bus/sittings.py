"""Running a study's sittings: enrolling new participants, and deciding which scans tick off which shots."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from nasion.daemon.bus.queues import Task
from nasion.daemon.protocol.events import Check, Result
from nasion.daemon.protocol.sittings import (
    EndSitting,
    Retake,
    Shot,
    SittingCheck,
    SittingRequest,
    StartSitting,
    Study,
    StudyScan,
)
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.sittings import Sitting, SittingList, SittingStore, oldest_first, read_frame
from nasion.daemon.study import make_study, next_shot
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Pose
from nasion.pipeline.gallery.enrolment import EnrolmentRefusedError, ScannedFace, enrol
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import clean_name, name_key
from nasion.pipeline.report import FaceReport, Identity

# A shot that is turned further than this may show too little of the face to recognise.
_TURNED_DEGREES = 25
# An ended sitting is kept this long, for its scans that are still waiting or that are tried again.
_ENDED_KEPT_S = 7 * 86400
_MADE_EARLIER = "this scan is a copy, or was made before the sitting began: scan again"
_POSE_ADVICE = {"turn left", "turn right", "chin up", "chin down"}
_DEFECT_ADVICE = {
    "holes": "the scan has holes: adjust the light or the distance",
    "cover": "uncover your face",
    "movement": "hold still",
    "scale": "check the scanner's units and camera file",
}


class Sittings:
    """The sittings of a running station. Whatever it knows is also in the `SittingStore`."""

    def __init__(self, settings: Settings, gallery: Gallery) -> None:
        self._shots = settings.shots
        self._gallery = gallery
        self._store = SittingStore(settings.folder)
        self.reload()

    def reload(self) -> None:
        """Read the store again, after a forget, an erasure or a restore."""
        self._store.damage.clear()
        self._scans = self._store.scans()
        sittings = self._store.read_list().sittings
        names = self._gallery.names() if sittings or self._scans else {}
        self._sittings = [sitting for sitting in sittings if sitting.person_id is None or sitting.person_id in names]
        self._not_enrolled = sorted(self._scans.keys() - names.keys())

    def problems(self) -> list[str]:
        """A sentence for each damaged file, and for each participant whom a restore has taken out of the gallery."""
        folders = [self._store.folder / person_id for person_id in self._not_enrolled]
        advice = "holds scans of somebody who is not enrolled: restore a backup that has them, or delete the folder"
        damage = [sentence for file, sentence in self._store.damage.items() if file.exists()]
        return damage + [f"{folder} {advice}" for folder in folders if folder.exists()]

    def expire(self) -> None:
        """Drop the sittings that ended long ago."""
        too_old = time.time() - _ENDED_KEPT_S
        kept = [sitting for sitting in self._sittings if (sitting.ended_at or math.inf) > too_old]
        if len(kept) < len(self._sittings):
            self._save(kept)

    def sitting_at(self, source_id: str) -> Sitting | None:
        """The sitting that is open at a source."""
        return next((one for one in self._sittings if one.source_id == source_id and one.ended_at is None), None)

    def sitting_of(self, task: Task) -> Sitting | None:
        """The sitting during which a scan was made. It may have ended while the scan waited."""
        if not self._sittings or not _may_be_in_a_sitting(task):
            return None
        at_source = (one for one in reversed(self._sittings) if one.source_id == task.frame.source_id)
        sitting = next((one for one in at_source if one.started_at <= task.made_at), None)
        if sitting is None or task.made_at >= (sitting.ended_at or math.inf):
            return None
        if self._is_a_copy(task, sitting):
            return None
        return self._with_person_id(sitting)

    def handle(self, request: SittingRequest, is_stream: bool) -> Study:
        """Carry out an operator's request. `is_stream` says that its source is a camera."""
        now = time.time()
        match request:
            case StartSitting():
                if is_stream:
                    raise NasionError(f"{request.source_id} is a stream, and a sitting needs one scan for each shot")
                name = clean_name(request.name)
                person_id = self._gallery.id_of(name)
                earlier = self.sitting_at(request.source_id)
                sittings = [replace(one, ended_at=now) if one is earlier else one for one in self._sittings]
                started = Sitting(request.source_id, now, request.by, person_id, None if person_id else name)
                self._save([*sittings, started])
            case EndSitting():
                self._change(replace(self._open_sitting(request.source_id), ended_at=now))
            case Retake():
                sitting = self._open_sitting(request.source_id)
                self._change(replace(sitting, retake=self._shot_named(request.shot), retake_at=now))
        return make_study(self._shots, self._gallery.names(), self._sittings, self._scans)

    def judge(self, result: Result, task: Task, sitting: Sitting | None, seq: int) -> Result:
        """Add the verdict of the task's sitting to a result that will be committed as `seq`. Keep an accepted scan."""
        if sitting is None:
            is_left_out = self.sitting_at(result.source_id) and _may_be_in_a_sitting(task)
            return replace(result, sitting=SittingCheck("unfit", None, [_MADE_EARLIER])) if is_left_out else result
        # A scan that was already waiting is not the retake that was asked for since.
        retake = sitting.retake if task.received_at >= sitting.retake_at else None
        retake = self._discard_earlier_copies(sitting, result) or retake
        due = next_shot(self._shots, retake, self._scans.get(sitting.person_id or "", []))
        check = check_scan(result, self._shots, due, sitting.person_id)
        if check.verdict == "accepted" and sitting.person_id is None:
            try:
                result, sitting = self._enrol(result, task.faces, sitting)
                check = replace(check, enrolled=True)
            except EnrolmentRefusedError as refusal:
                check = _refusal_of_enrolment(refusal, due)
        if check.verdict == "other_person" or (sitting.person_id and result.person_id == sitting.person_id):
            sitting = replace(sitting, is_confirmed=check.verdict != "other_person")
        if check.verdict == "accepted" and not sitting.is_confirmed:
            # This scan shows too little to tell, so only an earlier one can say that the participant is there.
            check = SittingCheck("unfit", due.name if due else None, ["take a scan from the front first"])
        if check.verdict == "accepted":
            self._keep(result, task, seq, check, sitting)
            if sitting.retake == check.shot and task.received_at >= sitting.retake_at:
                sitting = replace(sitting, retake=None)
            result = replace(result, faces=[_without_pose_advice(face) for face in result.faces])
        self._change(sitting)
        return replace(result, sitting=check)

    def _with_person_id(self, sitting: Sitting) -> Sitting:
        """A new participant may have been enrolled meanwhile: in another sitting, by hand, or just before a kill."""
        if sitting.new_name and (person_id := self._gallery.id_of(sitting.new_name)):
            return replace(sitting, person_id=person_id, new_name=None)
        return sitting

    def _is_a_copy(self, task: Task, sitting: Sitting) -> bool:
        """Whether the sitting has this scan already. A scan that is saved again keeps the time when it was made."""
        for scan in self._scans.get(sitting.person_id or "", []):
            if scan.made_at == task.made_at and scan.frame_id not in (task.frame.frame_id, task.frame.replaces):
                with suppress(NasionError):
                    _, buffers = read_frame(self._store.frame_file(sitting.person_id or "", scan))
                    if buffers[:1] == list(task.buffers[:1]):
                        return True
        return False

    def _enrol(self, result: Result, faces: Sequence[ScannedFace], sitting: Sitting) -> tuple[Result, Sitting]:
        origin = result.source.rpartition("/")[2]
        person_id = enrol(self._gallery, sitting.new_name, faces, origin=origin, by=sitting.by).person_id
        face = replace(result.faces[0], identity=Identity(decision="match", person_id=person_id))
        result = replace(result, faces=[face], person_id=person_id, expected=Check(person_id, passed=True))
        return result, self._with_person_id(sitting)

    def _keep(self, result: Result, task: Task, seq: int, check: SittingCheck, sitting: Sitting) -> None:
        person_id = sitting.person_id
        assert person_id is not None
        origin = result.source_id, result.frame_id, result.source, result.captured_at
        scan = StudyScan(seq, check.shot, *origin, check.confirmed, task.made_at)
        self._store.keep(person_id, scan, task.data)
        self._scans[person_id] = oldest_first([*self._scans.get(person_id, []), scan])

    def _discard_earlier_copies(self, sitting: Sitting, result: Result) -> str | None:
        """A scan comes twice if the bus died before its commit, or if its file grew. Gives the shot that it was for."""
        scans = self._scans.get(sitting.person_id or "", [])
        shot = None
        for scan in list(scans):
            if scan.seq == result.replaces or (scan.source_id, scan.frame_id) == (result.source_id, result.frame_id):
                self._store.discard(sitting.person_id or "", scan)
                scans.remove(scan)
                shot = scan.shot
        return shot

    def _change(self, changed: Sitting) -> None:
        key = changed.source_id, changed.started_at
        self._save([changed if (one.source_id, one.started_at) == key else one for one in self._sittings])

    def _save(self, sittings: list[Sitting]) -> None:
        sittings = list(map(self._with_person_id, sittings))
        if sittings != self._sittings:
            self._store.write_list(SittingList(sittings, list(self._shots)))
            self._sittings = sittings

    def _open_sitting(self, source_id: str) -> Sitting:
        if (sitting := self.sitting_at(source_id)) is None:
            raise NasionError(f'the source "{source_id}" has no sitting')
        return sitting

    def _shot_named(self, name: str) -> str:
        for shot in self._shots:
            if name_key(shot.name) == name_key(name):
                return shot.name
        listed = ", ".join(shot.name for shot in self._shots) or "none"
        raise NasionError(f'there is no shot "{name}"; the settings list: {listed}')


def _may_be_in_a_sitting(task: Task) -> bool:
    return not (task.requester or task.is_stream or task.frame.origin == "replay")


def check_scan(result: Result, shots: Sequence[Shot], due: Shot | None, person_id: str | None) -> SittingCheck:
    """Whether a scan shows the participant, in a pose that is asked for, and is fit for study. A new one has no id."""
    due_name = due.name if due else None
    if not result.faces:
        return SittingCheck("no_face", due_name, ["scan again"])
    if len(result.faces) > 1:
        return SittingCheck("unfit", due_name, ["scan the participant alone"])
    (face,) = result.faces
    decision = face.identity.decision if face.identity else "undecided"
    matches_another = decision == "match" and result.person_id != person_id
    if person_id and (decision == "unknown" or matches_another or (result.expected and result.expected.seen_person_id)):
        return SittingCheck("other_person", due_name, ["check who the participant is"])
    shot = _shot_shown(face.pose, shots, due)
    if due and not shot:
        return SittingCheck("other_pose", due_name, _turn_towards(due, face.pose))
    if face.quality.fitness and not face.quality.fitness.fit:
        return SittingCheck("unfit", due_name, [_DEFECT_ADVICE[defect] for defect in face.quality.fitness.defects])
    confirmed = decision == "match" or person_id is None
    if not (confirmed or (shot and math.hypot(shot.yaw, shot.pitch) > _TURNED_DEGREES)):
        return SittingCheck("unfit", due_name, face.quality.advice or ["scan again"])
    return SittingCheck("accepted", shot.name if shot else None, confirmed=confirmed)


def _shot_shown(pose: Pose, shots: Sequence[Shot], due: Shot | None) -> Shot | None:
    """The shot that is due, or the only one with this pose. Pose cannot tell a smile from a straight face."""
    fitting = [shot for shot in shots if not _turn_towards(shot, pose)]
    if due in fitting:
        return due
    return fitting[0] if len(fitting) == 1 else None


def _turn_towards(shot: Shot, pose: Pose) -> list[str]:
    """What would bring a pose within a shot's tolerance."""
    advice = []
    if abs(pose.yaw - shot.yaw) > shot.tolerance:
        advice.append("turn left" if pose.yaw < shot.yaw else "turn right")
    if abs(pose.pitch - shot.pitch) > shot.tolerance:
        advice.append("chin up" if pose.pitch < shot.pitch else "chin down")
    return advice


def _refusal_of_enrolment(refusal: EnrolmentRefusedError, due: Shot | None) -> SittingCheck:
    """The gates' own messages are left out, since they hold names and the journal must not."""
    due_name = due.name if due else None
    if any(failed.gate in ("someone_else", "unlike_person") for failed in refusal.gates):
        return SittingCheck("other_person", due_name, ["this face is enrolled as somebody else"])
    return SittingCheck("unfit", due_name, ["take a clear scan from the front first, to enrol the participant"])


def _without_pose_advice(face: FaceReport) -> FaceReport:
    advice = [advice for advice in face.quality.advice if advice not in _POSE_ADVICE]
    return replace(face, quality=replace(face.quality, advice=advice))
