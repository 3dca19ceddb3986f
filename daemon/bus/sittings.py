"""Running a study's sittings: enrolling new participants, and deciding which scans tick off which shots."""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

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
from nasion.daemon.protocol.wire import Buffer
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.sittings import Sitting, SittingStore
from nasion.daemon.study import make_study, next_shot
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Pose
from nasion.pipeline.gallery.enrolment import EnrolmentRefusedError, ScannedFace, enrol
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import clean_name, name_key
from nasion.pipeline.report import FaceReport, Identity

# A shot that is turned further than this may show too little of the face to recognise.
_TURNED_DEGREES = 25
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
        self._scans = self._store.scans()
        self._open = self._store.open_sittings()
        for source_id, sitting in list(self._open.items()):
            if sitting.person_id and sitting.person_id not in self._gallery.names():
                self._set(source_id, None)

    def sitting_at(self, source_id: str) -> Sitting | None:
        return self._open.get(source_id)

    def handle(self, request: SittingRequest, is_stream: bool) -> Study:
        """Carry out an operator's request. `is_stream` says that its source is a camera."""
        match request:
            case StartSitting():
                if is_stream:
                    raise NasionError(f"{request.source_id} is a stream, and a sitting needs one scan for each shot")
                name = clean_name(request.name)
                person_id = self._gallery.id_of(name)
                self._set(request.source_id, Sitting(time.time(), request.by, person_id, None if person_id else name))
            case EndSitting():
                self._open_sitting(request.source_id)
                self._set(request.source_id, None)
            case Retake():
                sitting = self._open_sitting(request.source_id)
                self._set(request.source_id, replace(sitting, retake=self._shot_named(request.shot)))
        return make_study(self._shots, self._gallery.names(), self._open, self._scans)

    def judge(self, result: Result, faces: Sequence[ScannedFace], frame: Buffer, seq: int) -> Result:
        """Add the sitting's verdict to a result that is about to be committed as `seq`, and keep an accepted scan."""
        sitting = self._open[result.source_id]
        self._discard_earlier_copies(sitting, result)
        due = next_shot(self._shots, sitting, self._scans.get(sitting.person_id or "", []))
        check = check_scan(result, self._shots, due, is_enrolled=sitting.person_id is not None)
        if check.verdict == "accepted" and sitting.person_id is None:
            try:
                result, sitting = self._enrol(result, faces, sitting)
                check = replace(check, enrolled=True)
            except EnrolmentRefusedError as refusal:
                check = _refusal_of_enrolment(refusal, due)
        if check.verdict == "accepted":
            self._keep(result, frame, seq, check, sitting)
            result = replace(result, faces=[_without_pose_advice(face) for face in result.faces])
        return replace(result, sitting=check)

    def _enrol(self, result: Result, faces: Sequence[ScannedFace], sitting: Sitting) -> tuple[Result, Sitting]:
        origin = result.source.rpartition("/")[2]
        person_id = enrol(self._gallery, sitting.new_name, faces, origin=origin, by=sitting.by).person_id
        sitting = replace(sitting, person_id=person_id, new_name=None)
        self._set(result.source_id, sitting)
        face = replace(result.faces[0], identity=Identity(decision="match", person_id=person_id))
        return replace(result, faces=[face], person_id=person_id, expected=Check(person_id, passed=True)), sitting

    def _keep(self, result: Result, frame: Buffer, seq: int, check: SittingCheck, sitting: Sitting) -> None:
        assert sitting.person_id is not None
        scan = StudyScan(
            seq, check.shot, result.source_id, result.frame_id, result.source, result.captured_at, check.confirmed
        )
        self._store.keep(sitting.person_id, scan, frame)
        self._scans.setdefault(sitting.person_id, []).append(scan)
        if sitting.retake and sitting.retake == check.shot:
            self._set(result.source_id, replace(sitting, retake=None))

    def _discard_earlier_copies(self, sitting: Sitting, result: Result) -> None:
        """A scan comes twice if the bus died before its commit, or if its file grew. It must tick off one shot."""
        scans = self._scans.get(sitting.person_id or "", [])
        for scan in list(scans):
            if scan.seq == result.replaces or (scan.source_id, scan.frame_id) == (result.source_id, result.frame_id):
                self._store.discard(sitting.person_id or "", scan)
                scans.remove(scan)

    def _set(self, source_id: str, sitting: Sitting | None) -> None:
        self._store.set_sitting(source_id, sitting)
        self._open = self._store.open_sittings()

    def _open_sitting(self, source_id: str) -> Sitting:
        if source_id not in self._open:
            raise NasionError(f"there is no sitting at {source_id}")
        return self._open[source_id]

    def _shot_named(self, name: str) -> str:
        for shot in self._shots:
            if name_key(shot.name) == name_key(name):
                return shot.name
        listed = ", ".join(shot.name for shot in self._shots) or "none"
        raise NasionError(f'there is no shot "{name}"; the settings list: {listed}')


def check_scan(result: Result, shots: Sequence[Shot], due: Shot | None, is_enrolled: bool) -> SittingCheck:
    """Whether a scan shows the participant, in a pose that is asked for, and is fit for study."""
    due_name = due.name if due else None
    if not result.faces:
        return SittingCheck("no_face", due_name, ["scan again"])
    if len(result.faces) > 1:
        return SittingCheck("unfit", due_name, ["scan the participant alone"])
    (face,) = result.faces
    decision = face.identity.decision if face.identity else "undecided"
    if is_enrolled and (decision == "unknown" or (result.expected and result.expected.seen_person_id)):
        return SittingCheck("other_person", due_name, ["check who the participant is"])
    shot = _shot_shown(face.pose, shots, due)
    if due and not shot:
        return SittingCheck("other_pose", due_name, _turn_towards(due, face.pose))
    if face.quality.fitness and not face.quality.fitness.fit:
        return SittingCheck("unfit", due_name, [_DEFECT_ADVICE[defect] for defect in face.quality.fitness.defects])
    confirmed = decision == "match" or not is_enrolled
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
