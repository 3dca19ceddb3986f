"""Enrolling at a camera: asking a person for a few poses, and enrolling the best frame of each."""

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.enrolling import FaceEnroller, failed_gates
from nasion.daemon.bus.recent_scans import EnrollableFace, camera_origin
from nasion.daemon.bus.tracking import TrackedFrame
from nasion.daemon.protocol.enrolment import (
    EnrollReply,
    EnrolmentProgress,
    EnrolmentState,
    FollowEnrolment,
    PoseProgress,
    StartEnrolment,
)
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.wire import FailedGate
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import FIT_TO_ENROL, GATES, EnrolmentRefusedError
from nasion.pipeline.report import FaceReport


class AskedPose(NamedTuple):
    """A pose that the person is asked for, and the degrees of yaw that count as it."""

    name: str
    instruction: str
    least_yaw: float
    most_yaw: float


POSES = (
    AskedPose("front", "Look straight at the camera.", -10, 10),
    AskedPose("left", "Turn your head a little to your left.", 12, 35),
    AskedPose("right", "Turn your head a little to your right.", -35, -12),
)
# After a pose's first good frame, a better one is looked for this long.
HOLD_S = 0.7
# Somebody who stays in view and gives no further pose for this long is enrolled with the poses that they gave.
POSE_PATIENCE_S = 8.0
# An enrolment that nobody asks about for this long is cancelled, so that it cannot take whoever comes next.
ABANDONED_AFTER_S = 10.0
# It fails once the person has been out of view for this long.
GONE_AFTER_S = 5.0
_WAITING_FOR_A_FACE = "Stand in front of the camera."


@dataclass
class GuidedEnrolment:
    """One enrolment at a camera. Its times are by the steady clock, except `ends_at`."""

    enrolment_id: str
    request: StartEnrolment
    ends_at: float
    asked_at: float
    state: EnrolmentState = "capturing"
    instruction: str = _WAITING_FOR_A_FACE
    # The first good face that was seen, which fixes who is being enrolled, with its track and when that was last seen.
    first_face: DescribedFace | None = None
    track: int | None = None
    seen_at: float = 0.0
    # By the pose's name: its best frame, and when its first came.
    best: dict[str, EnrollableFace] = field(default_factory=dict)
    first_at: dict[str, float] = field(default_factory=dict)
    gates: list[FailedGate] = field(default_factory=list)
    enrolled: EnrollReply | None = None

    def is_done(self, pose: AskedPose, now: float) -> bool:
        return pose.name in self.best and (self.state != "capturing" or now - self.first_at[pose.name] >= HOLD_S)

    def end(self, state: EnrolmentState, instruction: str) -> None:
        self.state = state
        self.instruction = instruction


class GuidedEnrolments:
    """The enrolments at cameras, at most one for each source. Every kept frame is of the first person seen."""

    def __init__(
        self, enroller: FaceEnroller, is_same_face: Callable[[DescribedFace, DescribedFace], bool], clock: Clock
    ) -> None:
        self._is_same_face = is_same_face
        self._enroller = enroller
        self._clock = clock
        self._by_id: dict[str, GuidedEnrolment] = {}

    def is_capturing(self, source_id: str) -> bool:
        return self._capturing_at(source_id) is not None

    def start(self, request: StartEnrolment) -> EnrolmentProgress:
        if self.is_capturing(request.source_id):
            raise NasionError(f"somebody is already being enrolled at {request.source_id}")
        self._enroller.check_person(request)
        ends_at = self._clock.wall() + request.seconds
        enrolment = GuidedEnrolment(uuid.uuid4().hex, request, ends_at, self._clock.steady())
        self._by_id[enrolment.enrolment_id] = enrolment
        return self._progress(enrolment)

    def follow(self, request: FollowEnrolment) -> EnrolmentProgress:
        enrolment = self._by_id.get(request.enrolment_id)
        if enrolment is None:
            raise NasionError("the enrolment has ended, since the station restarted or nobody followed it: start again")
        enrolment.asked_at = self._clock.steady()
        if request.cancel and enrolment.state in ("capturing", "refused"):
            enrolment.end("cancelled", "The enrolment was cancelled.")
        elif request.override and enrolment.state == "refused":
            self._enrol(enrolment, request.override)
        elif enrolment.state == "capturing":
            self._finish_if_due(enrolment)
        return self._progress(enrolment)

    def see(self, result: Result, seq: int, faces: Sequence[DescribedFace], tracked: TrackedFrame) -> None:
        """Take in a stream's frame."""
        enrolment = self._capturing_at(result.source_id)
        if enrolment is None or self._has_all_poses(enrolment):
            return
        now = self._clock.steady()
        if enrolment.track in tracked.restarted:
            enrolment.track = None
        if any(face.track == enrolment.track for face in result.faces):
            enrolment.seen_at = now
        if len(result.faces) != 1:
            enrolment.instruction = "Only one person may be in view." if result.faces else _WAITING_FOR_A_FACE
            return
        (report,) = result.faces
        is_good = report.track in tracked.confirmed and report.quality.score >= FIT_TO_ENROL
        if enrolment.first_face and report.track != enrolment.track:
            # A new track is either the same person, who looked away, or the next in the queue.
            known = [enrolment.first_face, *(kept.face for kept in enrolment.best.values())]
            if not (is_good and any(self._is_same_face(faces[0], face) for face in known)):
                enrolment.instruction = "The person who began has to come back, and look at the camera."
                return
        if is_good:
            enrolment.first_face = enrolment.first_face or faces[0]
            enrolment.track = report.track
            enrolment.seen_at = now
        pose = next((pose for pose in POSES if pose.least_yaw <= report.pose.yaw <= pose.most_yaw), None)
        if pose and is_good and not enrolment.is_done(pose, now) and (pose is POSES[0] or "front" in enrolment.best):
            enrolment.first_at.setdefault(pose.name, now)
            best = enrolment.best.get(pose.name)
            if best is None or report.quality.score > best.face.quality.score:
                enrolment.best[pose.name] = EnrollableFace(faces[0], seq, camera_origin(result.source_id))
        due = next((pose for pose in POSES if not enrolment.is_done(pose, now)), POSES[-1])
        enrolment.instruction = _instruction(due, report, is_in_pose=pose is due, is_good=is_good)

    def tick(self) -> None:
        now = self._clock.steady()
        self._by_id = {key: e for key, e in self._by_id.items() if now - e.asked_at < ABANDONED_AFTER_S}

    def drop_frames(self) -> None:
        """Drop every kept frame, since it may show somebody who has just been forgotten."""
        for enrolment in self._by_id.values():
            has_frames = enrolment.first_face is not None
            enrolment.first_face = None
            enrolment.best.clear()
            if has_frames and enrolment.state in ("capturing", "refused"):
                enrolment.end("cancelled", "The enrolment was cancelled, since somebody was forgotten meanwhile.")

    def _capturing_at(self, source_id: str) -> GuidedEnrolment | None:
        found = (e for e in self._by_id.values() if e.request.source_id == source_id and e.state == "capturing")
        return next(found, None)

    def _has_all_poses(self, enrolment: GuidedEnrolment) -> bool:
        return all(enrolment.is_done(pose, self._clock.steady()) for pose in POSES)

    def _finish_if_due(self, enrolment: GuidedEnrolment) -> None:
        """Somebody who only glanced at the camera and walked on is never enrolled."""
        now = self._clock.steady()
        is_over = self._clock.wall() >= enrolment.ends_at
        is_still_there = enrolment.is_done(POSES[0], now) and now - enrolment.seen_at < 1.0
        is_stuck = now - max(enrolment.first_at.values(), default=now) >= POSE_PATIENCE_S
        if self._has_all_poses(enrolment) or (is_still_there and (is_over or is_stuck)):
            self._enrol(enrolment, ())
        elif enrolment.first_face and now - enrolment.seen_at > GONE_AFTER_S:
            enrolment.end("failed", "The person left before the enrolment was done.")
        elif is_over:
            last = f" The last instruction was: {enrolment.instruction}"
            enrolment.end("failed", f"Nobody stayed and looked at the camera long enough to be enrolled.{last}")

    def _enrol(self, enrolment: GuidedEnrolment, override: Collection[str]) -> None:
        frames = [enrolment.best[pose.name] for pose in POSES if pose.name in enrolment.best]
        request = enrolment.request
        allowed = GATES if request.force else override
        try:
            enrolment.enrolled = self._enroller.enrol(request, frames[:1], allowed, frames[1:])
            enrolment.gates = []
            enrolment.end("enrolled", "Done. Thank you.")
        except EnrolmentRefusedError as refusal:
            enrolment.gates = failed_gates(refusal)
            enrolment.end("refused", str(refusal))
        except NasionError as error:
            enrolment.end("failed", str(error))

    def _progress(self, enrolment: GuidedEnrolment) -> EnrolmentProgress:
        now = self._clock.steady()
        return EnrolmentProgress(
            enrolment.enrolment_id,
            enrolment.request.source_id,
            enrolment.state,
            enrolment.instruction,
            [PoseProgress(pose.name, enrolment.is_done(pose, now)) for pose in POSES],
            enrolment.ends_at,
            enrolment.gates,
            enrolment.enrolled,
        )


def _instruction(due: AskedPose, face: FaceReport, is_in_pose: bool, is_good: bool) -> str:
    if face.quality.fault:
        return face.quality.fault.message
    if not is_in_pose:
        return due.instruction
    if is_good or not face.quality.advice:
        return "Hold still."
    return f"{', '.join(face.quality.advice).capitalize()}."
